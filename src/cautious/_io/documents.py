"""Texts or records and their labels, from a table, JSON Lines or fastText's format."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._utils.messages import warn
from .cells import Cells, Style
from .json_lines import read_objects
from .labels import NO_TAGS, SEPARATORS, labels_in, review
from .sources import Source, name_of
from .table import (
    LONGEST_NAME,
    TITLE_ROWS,
    Need,
    NoHeaderError,
    Table,
    check_size,
    clean_label,
    key_of,
    keys_in,
    listed,
    quoted,
    single,
    trimmed,
    typed,
)

ALL = "all", "*"  # what --use takes for every other column
_FASTTEXT = re.compile(r"(?<!\S)__label__(\S+)")
_key_of = lru_cache(1024)(key_of)  # every object repeats its keys


class Document(NamedTuple):
    line: int
    id: str
    text: str  # all the text columns
    labels: tuple[Any, ...]
    cells: Mapping[str, str] = {}  # by key
    is_untagged: bool = False  # it is labelled, as having no tags

    @property
    def is_labelled(self) -> bool:
        return bool(self.labels) or self.is_untagged


class TextFile(NamedTuple):
    """A file of texts, and how to read it. The fields are the command's options."""

    documents: str
    encoding: str = "utf-8"
    sheet: str | None = None
    text: Sequence[str] = ()
    use: Sequence[str] = ()
    label: str | None = None
    id: str | None = None
    tags: bool = False
    tag_separator: str | None = None
    categorical: Sequence[str] = ()
    ignore: Sequence[str] = ()
    decimal: str | None = None
    date_order: str | None = None
    keep: bool = False


class Documents:
    """One for each row that is not blank. Without ids, they are numbered from 1.

    What is known of the columns grows as it is read, since any line of JSON may bring a new key.
    """

    def __init__(
        self, file: TextFile, *, needs_labels: bool, on_wait: Callable[[], object] = str
    ) -> None:
        self.file, self.name, self._on_wait = file, name_of(file.documents), on_wait
        self._needs_labels = needs_labels
        self.names: dict[str, str] = {}  # of the columns, by key
        self.texts: list[str] = []  # the keys of the text columns
        self.delimiter, self.categories = "", set[str]()
        self.id = key_of(file.id or "id")
        self.labels = [key_of(file.label or "label")]  # the first that is filled counts
        self.labels += ["labels", *["tags"] * file.tags] * (not file.label)
        self._has_hinted = False
        texts = (key for own in file.text or ["text"] for key in (key_of(own), *keys_in(own, ())))
        self._roles = {"given", self.id, *self.labels, *texts}

    def _is_wanted(self, name: str) -> bool:
        return self.file.keep or bool(self.file.use) or _key_of(name) in self._roles

    def __iter__(self) -> Iterator[Document]:
        file, number, n_guessed, counts = self.file, 0, 0, Counter[str]()
        with Source(file.documents, file.encoding, file.sheet, self._on_wait) as source:
            for number, (line, cells) in enumerate(self._rows(source), 1):
                try:
                    document = self._document(line, number, cells)
                except ValueError as error:
                    raise ValueError(f"{self.name} line {line}: {error}") from None
                for label in document.labels:
                    counts[label] += 1
                    if counts[label] == 1 or len(document.labels) > 1:
                        self._hint(document)
                if document.is_labelled and "abstain" in cells:
                    n_guessed += cells.get("given", "").lower() == "false"
                yield document
        if n_guessed and "label" in self.labels:
            warn(
                f"{self.name} looks like results, so {n_guessed:,} of its labels may be guesses; "
                "blank those that nobody has checked"
            )
        if file.label and self.labels[0] not in self.names:
            raise ValueError(
                f"{self.name}: no object has {quoted(file.label)}, which --label names"
            )
        review(self.name, counts, number, is_delimited=bool(self.delimiter))

    def _document(self, line: int, number: int, cells: dict[str, str]) -> Document:
        are_tags, separators = self.file.tags, self.file.tag_separator or SEPARATORS
        given = (cells.get(key, "") for key in self.labels)
        found = (labels_in(cell, are_tags=are_tags, separators=separators) for cell in given)
        labels = next((own for own in found if own is not None), None)
        id = trimmed(single(cells.get(self.id, str(number)), "the id"))
        text = "\n".join(single(cells.get(key, ""), "the text") for key in self.texts)
        return Document(line, id, text, labels or (), cells, labels == ())

    def _hint(self, document: Document) -> None:
        if self._has_hinted:
            return
        first, place = document.labels[0], f"{self.name} line {document.line}"
        if self.file.tags:
            odd = [tag for tag in document.labels if "," in tag]
            if not odd or self.file.tag_separator:
                return
            warn(f"{place}: {quoted(odd[0])} counts as one tag; --tag-separator , would split it")
        elif len(document.labels) > 1:
            warn(f"{place}: of several labels, any one counts as right; --tags predicts them all")
        elif {*SEPARATORS} & {*first} or first.startswith(("['", '["')):
            warn(f"{place}: {quoted(first)} counts as one label; --tags reads it as several")
        else:
            return
        self._has_hinted = True

    def _rows(self, source: Source) -> Iterator[tuple[int, dict[str, str]]]:
        if source.format == "jsonl":
            return self._objects(source)
        if _FASTTEXT.search(source.first_line):
            return self._fasttext(source.lines(), source.n_above)
        try:
            return self._table_rows(source.table(self._needs(), self._is_wanted))
        except NoHeaderError:
            head = list(itertools.islice(source.lines(), TITLE_ROWS))
            if not any(map(_FASTTEXT.search, head)):
                raise
            return self._fasttext(itertools.chain(head, source.lines()), source.n_above)

    def _needs(self) -> list[Need]:
        file = self.file
        needs = [Need("--text", (name,)) for name in file.text or ["text"] * (not file.use)]
        needs += [Need("--use", (name,)) for name in file.use if name not in ALL]
        if self._needs_labels or file.label or not needs:
            needs.append(Need("--label", tuple(self.labels)))
        return needs

    def _table_rows(self, table: Table) -> Iterator[tuple[int, dict[str, str]]]:
        file = self.file
        table.warn_of_rows_above()
        self.name, self.delimiter, self.categories = table.name, table.delimiter, table.categories
        self.names, keys = table.names, [*table.names]
        is_plain = not (self._needs_labels or file.tags)
        self.labels = [key for key in self.labels[: 1 if is_plain else None] if key in keys][:1]
        default = ["text"] * ("text" in keys)
        self.texts = [*dict.fromkeys(table.chosen(file.text or default))]
        if file.id:
            table.position(file.id)
        if {*self.labels} & {*self.texts}:
            table.fail("the text and the label cannot be one column")
        for row in table.rows(may_lack=keys.index(self.labels[0]) if self.labels else None):
            yield table.line, dict(zip(keys, row, strict=True))

    def _objects(self, source: Source) -> Iterator[tuple[int, dict[str, str]]]:
        file = self.file
        for line, named in read_objects(self.name, source.lines(), source.n_above, self._is_wanted):
            cells = {_key_of(name): cell for name, cell in named.items()}
            if not cells.keys() <= self.names.keys() or not self.names:
                self.names |= {key_of(n): n for n in named if key_of(n) not in self.names}
                default = ["text"] * ("text" in self.names or not file.use)
                found = (key for own in file.text or default for key in keys_in(own, self.names))
                self.texts = [*dict.fromkeys(found)]
            # A record may lack some of its columns, but one without any is of another kind.
            if not file.use and not any(key in cells for key in self.texts):
                raise ValueError(
                    f"{self.name} line {line}: the object has no {quoted(self.texts[0])}"
                )
            if file.id and self.id not in cells:
                raise ValueError(f"{self.name} line {line}: the object has no {quoted(self.id)}")
            yield line, cells

    def _fasttext(self, lines: Iterator[str], n_above: int) -> Iterator[tuple[int, dict[str, str]]]:
        file = self.file
        if file.use or file.id or file.label or [*file.text] not in ([], ["text"]):
            raise ValueError(f"{self.name} is in fastText's format, which has no columns to name")
        self.names, self.texts = {"text": "text", "label": "label"}, ["text"]
        for number, line in enumerate(lines, n_above + 1):
            if line.strip().strip("\x1a"):
                try:
                    check_size([line])
                except ValueError as error:
                    raise ValueError(f"{self.name} line {number}: {error}") from None
                labels = _FASTTEXT.findall(line)
                tags = [own for own in labels if not (file.tags and own in NO_TAGS)]
                cell = typed("|".join(labels), tags)
                yield number, {"text": _FASTTEXT.sub("", line).strip(), "label": cell}


SAMPLE = 20_000  # rows that decide what the columns are
_FEWEST_ROWS = 10  # with a label and without, to tell that a column differs between them


def with_columns_of(file: TextFile, saved: Mapping[Any, str]) -> TextFile:
    """The options that read a saved model's columns. Those that were given must be among them."""
    used = {key_of(str(name)): kind for name, kind in saved.items() if kind != "ignore"}
    for name in (*file.text, *(own for own in file.use if own not in ALL)):
        for key in keys_in(name, used):
            if key not in used:
                columns = listed([*used], 12)
                raise ValueError(f"the model has no column {quoted(key)}; it reads {columns}")
    texts = [key for key, kind in used.items() if kind == "text"]
    return file._replace(text=texts, use=[ALL[0]] if texts else [*used])


class RecordReader:
    """Reads documents for a model. `kinds` is None if that takes plain texts."""

    def __init__(
        self,
        documents: Documents,
        sample: Iterable[Document],
        saved: Mapping[Any, str] | None,
        *,
        is_plain: bool,
    ) -> None:
        """A saved model's columns keep their kinds. For a new one, the sample decides them."""
        self._documents, file = documents, documents.file
        #: By the model's name for each, its key in the file and a sample of its cells.
        self._columns: dict[Any, tuple[str, Cells]] = {}
        self._are_labelled: list[bool] = []  # the rows of the sample
        self.kinds: dict[Any, str] | None = None
        ignored = self._chosen("--ignore", file.ignore)
        if read := {*documents.texts, *(key_of(str(name)) for name in saved or ())} & {*ignored}:
            raise ValueError(f"--ignore names {quoted(min(read))}, which the model reads")
        self._uses = dict.fromkeys(documents.texts, "text") | dict.fromkeys(ignored, "ignored")
        categorical = {*self._chosen("--categorical", file.categorical), *documents.categories}
        if saved is None and (is_plain or not (file.use or len(documents.texts) > 1)):
            return
        if saved is None:
            names = {key: documents.names.get(key, key) for key in self._used()}
        else:
            names = {key_of(str(name)): name for name, kind in saved.items() if kind != "ignore"}
        self._take(names, sample)
        columns = [cells for _, cells in self._columns.values()]
        self._style = Style(file.decimal, file.date_order, documents.delimiter).shown_by(columns)
        for name, (key, cells) in self._columns.items():
            if saved is not None:
                self._uses[key] = saved[name]
            elif key not in documents.texts:
                self._uses[key] = cells.kind(self._style, is_category=key in categorical)
                self._warn_if_late(cells)
        self.kinds = {name: self._uses[key] for name, (key, _) in self._columns.items()}
        self.kinds = {name: kind for name, kind in self.kinds.items() if kind != "empty"}
        if not self.kinds:
            raise ValueError(f"{documents.name}: no column is left to learn from")

    def _chosen(self, option: str, given: Iterable[str]) -> list[str]:
        names = self._documents.names
        keys = [key for name in given for key in keys_in(name, names)]
        for key in keys:
            if key not in names:
                raise ValueError(
                    f"{self._documents.name}: {option} names {quoted(key)}, but the columns are "
                    f"{listed([*names.values()], 12)}"
                )
        return keys

    def _others(self) -> list[str]:
        """The keys of the named columns that are neither the id nor the label."""
        documents = self._documents
        roles = {documents.id, *documents.labels}
        return [key for key in documents.names if key not in roles and not key.startswith(" ")]

    def _used(self) -> list[str]:
        documents, use = self._documents, self._documents.file.use
        named = [name for name in use if name not in ALL or name in documents.names]
        keys = [*documents.texts, *self._chosen("--use", named)]
        if {*keys} & {*documents.labels}:
            raise ValueError(f"{documents.name}: --use cannot take the column of labels")
        if len(named) < len(use):
            keys += self._others()
        return [key for key in dict.fromkeys(keys) if self._uses.get(key) != "ignored"]

    def _take(self, names: Mapping[str, Any], sample: Iterable[Document]) -> None:
        lines: list[int] = []
        cells: dict[str, list[str]] = {key: [] for key in names}
        sampled = [key for key in names if key not in self._documents.texts]
        for document in sample if sampled else ():
            lines.append(document.line)
            self._are_labelled.append(document.is_labelled)
            for key in sampled:
                cell = document.cells.get(key, "")
                cells[key].append(cell if len(cell) <= LONGEST_NAME else cell[:LONGEST_NAME])
        for key, name in names.items():
            self._columns[name] = key, Cells(self._documents.name, str(name), cells[key], lines)

    def _warn_if_late(self, column: Cells) -> None:
        """A column such as "solved by" comes with the label, so the model cannot count on it."""
        is_filled = np.array(column.cells, object) != ""
        is_labelled = np.array(self._are_labelled, bool)
        if min(is_labelled.sum(), (~is_labelled).sum()) < _FEWEST_ROWS:
            return
        if is_filled[is_labelled].mean() > 0.5 > 10 * is_filled[~is_labelled].mean():
            warn(
                f"{column.file}: column {quoted(column.name)} is filled in where the label is, and "
                "hardly elsewhere, so the estimates may be too good; leave it out with --ignore"
            )

    def __call__(self, document: Document) -> Any:
        if self.kinds is None:
            return document.text
        if not document.cells:  # an answer that was logged for a model of plain texts
            first = next((name for name, kind in self.kinds.items() if kind == "text"), None)
            return {name: document.text if name == first else None for name in self.kinds}
        return {name: self._value(name, kind, document) for name, kind in self.kinds.items()}

    def _value(self, name: Any, kind: str, document: Document) -> Any:
        key, column = self._columns[name]
        if not (cell := trimmed(document.cells.get(key, ""))):
            return None
        if kind == "number":
            number = column.number(cell, self._style, line=document.line)
            return number if number == number else None
        if kind == "date":
            return column.date(cell, self._style, document.line)
        return clean_label(cell) if kind == "category" else str(cell)

    def shown(self, document: Document) -> str:
        """The row for a person to read."""
        if self.kinds is None:
            return document.text
        cells = {name: document.cells.get(self._columns[name][0], "") for name in self.kinds}
        return "\n".join(f"{name}: {' '.join(own.split())}" for name, own in cells.items() if own)

    def reduced(self, document: Document) -> Document:
        """With only the cells that the model reads, and with all of those in its text."""
        keys = [self._columns[name][0] for name in self.kinds or ()]
        cells = {key: document.cells.get(key, "") for key in keys}
        return document._replace(text=self.shown(document), cells=cells)

    def uses(self) -> dict[str, str]:
        """How each column was read. It is empty for a file that has just its one text.

        Call it once the file is read: it warns of the columns that never came.
        """
        documents = self._documents
        if lacking := [key for key in self._uses if key not in documents.names and documents.names]:
            warn(f"{documents.name} has no column {listed(lacking)}, so that counts as missing")
        is_saved = self.kinds is not None and ALL[0] in documents.file.use
        rest = "not in the model" if is_saved else "left out (see --use)"
        uses = self._uses | {key: rest for key in self._others() if key not in self._uses}
        named = {documents.names[key]: use for key, use in uses.items() if key in documents.names}
        return named if self.kinds or len(named) > 1 else {}
