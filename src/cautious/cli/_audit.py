"""An audit: random rows that --audit writes for a person to label, and --calibrate takes back."""

import shlex
import warnings
from argparse import Namespace
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from unicodedata import normalize

from .._io.documents import Document, Documents, RecordReader
from .._io.labels import Classes
from .._io.outputs import Writer, write_rows
from .._io.table import key_of, quoted
from .._utils.labels import tag_rows
from .._utils.messages import warn
from ._text_files import documents_for, records_for, weak_labels_of

#: The rows that serve a target of 5% or more. With under half as many, the user is told.
USUAL_AUDIT = 200
_MANY_UNKNOWN = 0.1  # of the rows; with more, missing classes alone use up a usual target


def check_audit(options: Namespace, model: Any) -> None:
    """Before any work, refuse what conflicts with --audit or --calibrate."""
    if (options.audit or options.calibrate) and not model._capabilities.has_targets:
        flag = "--audit" if options.audit else "--calibrate"
        raise ValueError(f"{flag} needs the default model: {type(model).__name__} has no targets")
    if options.audit:
        for name in ("scores", "why", "report"):
            if getattr(options, name):
                raise ValueError(f"--audit writes rows to label and no results; leave out --{name}")
        if _has_labels(options, model):
            raise ValueError(
                f"{options.output} has labels, which --audit would overwrite; give -o another name"
            )
    if options.calibrate == "-":
        raise ValueError("--calibrate needs the name of a file")
    if options.calibrate and options.documents == "-" and not options.load:
        raise ValueError("--calibrate needs a file of texts to learn from, or --load")
    if options.calibrate and Path(options.calibrate).resolve() == Path(options.documents).resolve():
        raise ValueError(
            f"{options.calibrate} cannot be both learned and an audit; to calibrate a saved model, "
            "leave out DOCS and give --load and --save"
        )


def _has_labels(options: Namespace, model: Any) -> bool:
    """Return whether the file of -o is there already, with somebody's work in it."""
    if options.output in (None, "-") or not Path(options.output).is_file():
        return False
    with suppress(ValueError, ImportError), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return any(row.is_labelled for row in _reader(options.output, options, model))
    return False


def _reader(path: str, options: Namespace, model: Any) -> Documents:
    """Return a reader of an audit. It has the input's columns, but perhaps not its format."""
    changes = {"documents": path, "sheet": None, "no_quoting": False, "blank_label": ()}
    changes |= {"expects_blanks": False}
    changes |= {"ignore": (), "categorical": ()}  # the model knows its columns by then
    if options.label and "," in options.label:
        changes["label"] = None  # `write_audit` puts one column in place of several
    return documents_for(model, Namespace(**vars(options) | changes), needs_labels=True)


def write_audit(writer: Writer, documents: Documents, rows: Iterable[Document]) -> str:
    """Write rows with their ids, their columns and an empty label. Returns that column's name."""
    names = documents.names
    label_name = next(
        (names[key] for key in documents.labels if key in names), documents.file.label or "label"
    )
    if "," in (documents.file.label or ""):
        label_name = "label"
    roles = {documents.id, key_of(label_name), *documents.labels}
    keys = [key for key in names if key not in roles and not key.startswith(" ")]
    writer.begin([names.get(documents.id, "id"), label_name, *(names[key] for key in keys)])

    def cells_of(row: Document) -> list[Any]:
        # Left in, the mark of an earlier prediction or rejection would void the person's label.
        status_key = documents.label_reader.disowning_key(row.cells, [key_of(label_name)])
        cells = [row.cells.get(key, "") if key != status_key else "" for key in keys]
        return [row.id, None, *cells]

    write_rows(writer, map(cells_of, rows), n_kept=len(keys))
    return label_name


def describe_next_steps(options: Namespace, n_rows: int, n_blank: int, column: str) -> list[str]:
    """Return the summary of --audit."""
    path = "FILE" if options.output in (None, "-") else shlex.quote(options.output)
    if options.tags:
        hint = "write - for a row that has no tags"
    else:
        hint = "where no class fits, write a new name, such as other"
    return [
        f"Audit: wrote {n_rows:,} of the {n_blank:,} blank rows, drawn at random",
        f"  fill in the column {quoted(column)} of every row; {hint}",
        f"  then run this command with --calibrate {path} in place of --audit, and another -o",
    ]


def _id_of(document: Document) -> str:
    return document.id.lstrip("0")  # a spreadsheet drops leading zeros


class Audit:
    """The file of --calibrate. It is read and checked at once, before the model is trained."""

    def __init__(self, options: Namespace, model: Any) -> None:
        self._documents = _reader(options.calibrate, options, model)
        self._rows = list(self._documents)
        self.name = self._documents.name
        #: The model's input and the labels of each row, once `calibrate` has run.
        self.X: list[Any] = []
        self.y: list[list[Any]] = []
        self.weak_labels: list[Any] | None = None
        self._by_id: dict[str, tuple[Document, list[Any]]] = {}
        self._check_labelled(are_tags=options.tags)

    def _check_labelled(self, *, are_tags: bool) -> None:
        blank_lines = [row.line for row in self._rows if not row.is_labelled]
        if len(blank_lines) == len(self._rows):
            raise ValueError(
                f"{self.name}: no row of the audit has a label; fill them in, and save the file"
            )
        if blank_lines:
            fallback = "- for no tags" if are_tags else "a new name where no class fits"
            raise ValueError(
                f"{self.name} line {blank_lines[0]}: {len(blank_lines):,} of the audit's "
                f"{len(self._rows):,} rows have no label. Skipping hard rows would hide errors, so "
                f"label each, with {fallback}; if you stopped early, delete the rows after that"
            )

    def calibrate(self, model: Any) -> None:
        """Rest a trained model's thresholds on these rows."""
        records = records_for(model, self._documents, self._rows)
        classes = Classes(self.name, model.classes_.tolist())
        self.X = list(map(records, self._rows))
        self.y = [[classes(label, row.line) for label in row.labels] for row in self._rows]
        records.uses()  # which warns of a column that the audit lacks
        for row, labels in zip(self._rows, self.y, strict=True):
            self._by_id[_id_of(row)] = row, labels
        evidence = {}
        if self._documents.file.weak_label:
            evidence["weak_labels"] = self.weak_labels = weak_labels_of(self._rows, classes)
        try:
            model.calibrate(self.X, self.y, **evidence)
        except ValueError as error:
            raise ValueError(f"{self.name}: cannot calibrate on this audit: {error}") from None

        n_rows = len(self._rows)
        n_learned = model._count_learned(model._as_rows(self.X, self.y), tag_rows(self.y))
        if n_learned > n_rows / 2:
            warn(
                f"the model has learned {n_learned:,} of the {n_rows:,} rows of {self.name}, so "
                "they say little about new ones; keep an audit's labels out of the training file"
            )
        if n_rows < USUAL_AUDIT / 2:
            warn(
                f"{self.name} has only {n_rows:,} rows, so little may be answered; about "
                f"{USUAL_AUDIT} serve a target of 5% or more"
            )

    def labels_of(self, document: Document, records: RecordReader) -> list[Any] | None:
        """Return the labels of a row that was audited, going by both its id and its content."""
        if _id_of(document) not in self._by_id:
            return None
        audited, labels = self._by_id[_id_of(document)]
        words = [normalize("NFC", records.shown(row)).split() for row in (document, audited)]
        return labels if words[0] == words[1] else None

    def describe(self, classes: Sequence[Any]) -> list[str]:
        lines = [f"Audit: the thresholds rest on the {len(self.y):,} rows of {self.name}"]
        known = set(classes)
        n_unknown = sum(1 for labels in self.y if labels and known.isdisjoint(labels))
        if n_unknown:
            lines.append(
                f"  {n_unknown:,} have a label that the model lacks, so any answer to them is wrong"
            )
        if n_unknown > _MANY_UNKNOWN * len(self.y):
            lines.append("  to answer more, label rows of those classes in the training file")
        return lines
