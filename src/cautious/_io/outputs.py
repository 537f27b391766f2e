"""The table of results, and the files that a command writes."""

import codecs
import errno
import os
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol

from .._persistence.atomic import replacing
from .._utils.messages import warn
from .delimited import CsvWriter
from .extras import import_extra
from .json_lines import JsonLinesWriter
from .label_cells import tags_cell
from .parquet import ParquetWriter
from .sources import STANDARD_OUTPUT, naming
from .table import key_of, quoted, typed_cell
from .workbooks import WorkbookWriter, check_sheet_rows

_FIRST_COLUMNS = "id", "label", "confidence", "abstain", "given"


class Writer(Protocol):
    """Writes a table in one format. It is made from an open file, and that file's name."""

    def begin(self, header: Sequence[str], /) -> None: ...

    def write(self, row: Sequence[Any], kept: Sequence[str] = ()) -> None:
        """Write one row: the plain values of `row`, and then the input's cells in `kept`."""

    def finish(self) -> None:
        """Write what is still held."""

    def close(self) -> None:
        """Release temporary files, finished or not."""


_WRITERS: dict[str, Callable[[BinaryIO, str], Writer]] = {
    ".jsonl": JsonLinesWriter,
    ".xlsx": WorkbookWriter,
    ".parquet": ParquetWriter,
}
_LIBRARIES = {".xlsx": "xlsxwriter", ".parquet": "pyarrow.parquet"}


@contextmanager
def writing(path: str | None, *, is_private: bool = False) -> Iterator[BinaryIO]:
    """Yield a file that appears only once it is complete, or standard output for None or "-"."""
    if path is not None and path != "-":
        with naming(path), replacing(path, is_private=is_private) as file:
            yield file
        return
    if sys.stdout is None:
        raise OSError(errno.EBADF, "it is closed", STANDARD_OUTPUT)
    with naming(STANDARD_OUTPUT):
        try:
            yield sys.stdout.buffer
        finally:
            sys.stdout.buffer.flush()


def show(*lines: str) -> None:
    """Write lines to standard output."""
    with writing(None) as out:
        out.write("".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))


@contextmanager
def writing_table(
    path: str | None, *, is_private: bool = False, encoding: str = "utf-8"
) -> Iterator[tuple[Writer, BinaryIO]]:
    """Yield a writer and its file. The format is CSV unless the name ends as another's does."""
    writer_class = _WRITERS.get(Path(path or "").suffix.lower(), CsvWriter)
    with writing(path, is_private=is_private) as file:
        encoded: Any = file
        if encoding != "utf-8" and writer_class in (CsvWriter, JsonLinesWriter):
            encoded = codecs.EncodedFile(file, "utf-8", encoding)
        with closing(writer_class(encoded, path or "")) as writer:
            yield writer, file
            writer.finish()


def limits_rows(path: str | None) -> bool:
    """Return whether a table's format holds only so many rows."""
    return Path(path or "").suffix.lower() == ".xlsx"


def check_row_count(path: str | None, n_rows: int) -> None:
    """Raise, before a model is trained, if the table's format cannot hold so many rows."""
    if path and limits_rows(path):
        check_sheet_rows(path, n_rows)


def check_library(path: str | None) -> None:
    """Raise, before any work is done, if the library that writes this table is not installed."""
    if path and (module := _LIBRARIES.get(Path(path).suffix.lower())):
        import_extra(module, path)


def check_outputs(inputs: Sequence[str | None], outputs: Mapping[str, str | None]) -> None:
    """Raise, before any work is done, if an output cannot be written or would replace a file.

    `outputs` maps each option to its path. None may be an input, or another output.
    """
    taken = [Path(path) for path in inputs if path not in (None, "-")]
    for option, name in outputs.items():
        if name in (None, "-"):
            continue
        path = Path(name)
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise ValueError(f"{name}: {option} needs a file in a folder that exists")
        if path.exists() and not path.is_file():  # a device or a pipe
            continue
        if not os.access(path.resolve().parent, os.W_OK):
            raise ValueError(f"{name}: {option} cannot write to that folder")
        if any(_is_same(path, other) for other in taken):
            raise ValueError(f"{name}: {option} would overwrite another file of this command")
        taken.append(path)


def _is_same(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


class ResultRow(NamedTuple):
    """What is written of a row that had no label. `reason` and the next two are for --why."""

    label: Any  # or the tags
    confidence: float
    abstain: bool
    scores: Mapping[Any, float]
    reason: str | None = None
    runner_up: Any = None  # or the tags that are uncertain
    evidence: str = ""
    source: str = "model"


class Results:
    """The table of results, and counts of its rows for the summary.

    Each of `classes` gets a column of probabilities, and `why` adds the columns of reasons.
    `has_sources` adds one that says whether a label is a person's, a teacher's or the model's.
    """

    def __init__(
        self,
        writer: Writer,
        file: BinaryIO,
        classes: Sequence[Any] = (),
        *,
        why: bool = False,
        are_tags: bool = False,
        has_sources: bool = False,
    ) -> None:
        self.classes = classes
        self.flush = file.flush
        self.on_screen = file.isatty()
        self.n_given = self.n_filled_in = self.n_abstained = 0
        self.reasons: Counter[str] = Counter()
        self._writer = writer
        self._why = why
        self._are_tags = are_tags
        self._has_sources = has_sources
        self._has_begun = False
        self._kept: dict[str, str] = {}  # the names of the input's columns to write, by key
        self._input_keys: set[str] | None = None  # until a row has been seen to have others

    def keep(self, names: Mapping[str, str], roles: Collection[str]) -> None:
        """Add the input's columns, whose names are given by key.

        `roles` are the keys of its id and label, which need no second column of the same name.
        """
        already_written = set(roles) & set(_FIRST_COLUMNS)
        self._kept = {key: name for key, name in names.items() if key not in already_written}
        self._input_keys = set(names)

    def begin(self) -> None:
        """Write the header. It waits for a row, so that an input refused at once leaves nothing."""
        if self._has_begun:
            return
        header = list(_FIRST_COLUMNS)
        if self._has_sources:
            header.append("source")
        if self._why:
            header += ["reason", "doubtful" if self._are_tags else "runner_up", "evidence"]
        header += [f"p_{label}" for label in self.classes]
        taken = set(map(key_of, header))
        for name in self._kept.values():
            while key_of(name) in taken:
                name = f"input_{name}"
            header.append(name)
            taken.add(key_of(name))
        self._writer.begin(header)
        self._has_begun = True

    def given(self, id: str, labels: Sequence[Any], cells: Mapping[str, str]) -> None:
        """Write a row that came with its labels."""
        self.n_given += 1
        label: Any
        if self._are_tags:
            label = labels
        elif len(labels) > 1:
            names = list(map(str, labels))
            label = typed_cell("|".join(names), names)
        else:
            label = str(labels[0])
        self._write(id, ResultRow(label, 1.0, False, dict.fromkeys(labels, 1.0)), cells, given=True)

    def write_predicted(self, id: str, result: ResultRow, cells: Mapping[str, str]) -> None:
        """Write a row whose label the model has predicted."""
        self.n_filled_in += 1
        if result.abstain:
            self.n_abstained += 1
        if result.reason:
            self.reasons[result.reason] += 1
        self._write(id, result, cells, given=False)

    def left_out(self, n_given: int, reasons: Sequence[str | None]) -> None:
        """Count rows that are not written. `reasons` has an entry for each prediction."""
        self.n_given += n_given
        self.n_filled_in += len(reasons)
        abstentions = [reason for reason in reasons if reason]
        self.n_abstained += len(abstentions)
        self.reasons.update(abstentions)

    def _label_cell(self, label: Any) -> str | None:
        if label is None or isinstance(label, str):
            return label
        return tags_cell(label) if self._are_tags else str(label)

    def _write(self, id: str, result: ResultRow, cells: Mapping[str, str], *, given: bool) -> None:
        self.begin()
        if self._input_keys is not None and not cells.keys() <= self._input_keys:
            new = quoted(min(cells.keys() - self._input_keys))
            warn(f"--keep leaves out {new}, and any other key that the first row lacks")
            self._input_keys = None
        label = self._label_cell(result.label)
        row = [id, label, _rounded(result.confidence), bool(result.abstain), given]
        if self._has_sources:
            row.append("given" if given else result.source)
        if self._why:
            row += [result.reason, self._label_cell(result.runner_up), result.evidence]
        row += [_rounded(result.scores.get(name, 0)) for name in self.classes]
        self._writer.write(row, [cells.get(key, "") for key in self._kept])


def _rounded(probability: float) -> float:
    return float(f"{probability:.6g}")
