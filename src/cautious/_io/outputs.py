"""The table of results, and the files that a command writes."""

import codecs
import errno
import os
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from .._persistence.atomic import replacing
from .._utils.messages import warn
from .._utils.values import object_array
from ..kernels._structures import Array, Flags, Floats
from .batches import BATCH_ROWS, joined, take
from .delimited import CsvWriter
from .extras import import_extra
from .json_lines import JsonLinesWriter
from .label_cells import tags_cell
from .parquet import ParquetWriter
from .sources import STANDARD_OUTPUT, naming
from .table import Column, key_of, quoted, typed_cell
from .workbooks import WorkbookWriter, check_sheet_rows

_FIRST_COLUMNS = "id", "label", "confidence", "abstain", "given"
_CELLS_AT_ONCE = 2**13  # that a writer is given, unless one row has more


class Writer(Protocol):
    """Writes a table in one format. It is made from an open file, and that file's name."""

    def begin(self, header: Sequence[str], /) -> None: ...

    def write(self, columns: Sequence[Column], kept: Sequence[Sequence[str]] = ()) -> None:
        """Write some rows: the plain values of `columns`, and then the input's cells in `kept`."""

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


def write_rows(writer: Writer, rows: Iterable[Sequence[Any]], n_kept: int = 0) -> None:
    """Write rows of plain values, of which each ends with `n_kept` of the input's cells."""
    rows = iter(rows)
    while columns := list(zip(*islice(rows, BATCH_ROWS), strict=True)):
        n_plain = len(columns) - n_kept
        writer.write(columns[:n_plain], columns[n_plain:])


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


class ResultColumns(NamedTuple):
    """The same for several rows, as arrays."""

    labels: Array
    confidence: Floats
    abstained: Flags
    scores: Floats  # (rows, classes), for the classes that have a column
    reasons: Array
    runner_ups: Array
    evidence: Array
    sources: Array

    @classmethod
    def of_rows(cls, rows: Sequence[ResultRow], classes: Sequence[Any]) -> Self:
        columns = list(zip(*rows, strict=True)) or [()] * len(cls._fields)
        labels, confidence, abstained, scores, *others = columns
        probabilities = [row.get(label, 0) for row in scores for label in classes]
        return cls(
            object_array(labels),
            np.array(confidence, np.float64),
            np.array(abstained, np.bool_),
            np.array(probabilities, np.float64).reshape(len(rows), len(classes)),
            *map(object_array, others),
        )


#: A row's id, its result or else the labels that it came with, and its cells by key.
OutputRow: TypeAlias = tuple[str, ResultRow | Sequence[Any], Mapping[str, str]]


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
        self.on_screen = file.isatty()
        self.n_given = self.n_filled_in = self.n_abstained = 0
        self.reasons: Counter[str] = Counter()
        self._writer = writer
        self._file = file
        self._pending: list[OutputRow] = []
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

    def write(
        self,
        ids: Sequence[str],
        given: Sequence[Sequence[Any] | None],
        predicted: ResultColumns | None,
        cells: Sequence[Mapping[str, str]] | None,
    ) -> None:
        """Write a batch of rows.

        `given` has the labels that each row came with, or None, and `predicted` has the results of
        the latter. `cells` are needed only if columns are kept.
        """
        self.begin()
        is_given = np.array([labels is not None for labels in given])
        parts = []
        if predicted is not None:
            self._count(predicted.reasons.tolist(), int(predicted.abstained.sum()))
            parts.append(predicted)
        if is_given.any():
            rows = [self._given_row(labels) for labels in given if labels is not None]
            self.n_given += len(rows)
            parts.append(ResultColumns.of_rows(rows, self.classes))
        results = parts[0]
        if len(parts) > 1:
            results = take(joined(parts), is_given.argsort(kind="stable").argsort())

        n_columns = len(_FIRST_COLUMNS) + len(self.classes) + len(self._kept)
        step = max(_CELLS_AT_ONCE // n_columns, 1)
        for start in range(0, len(ids), step):
            part = slice(start, start + step)
            columns = self._columns(ids[part], take(results, part), is_given[part])
            self._writer.write(columns, self._kept_columns(cells[part]) if cells else ())

    def write_rows(self, rows: Iterable[OutputRow]) -> None:
        """Write rows that come one at a time. Those before an error are written too."""
        try:
            for row in rows:
                self._pending.append(row)
                if len(self._pending) == BATCH_ROWS:
                    self._write_pending()
        finally:
            self._write_pending()

    def flush(self) -> None:
        """Send on every row so far, as before a wait for more input."""
        self._write_pending()
        self._file.flush()

    def left_out(self, n_given: int, reasons: Sequence[str | None]) -> None:
        """Count rows that are not written. `reasons` has an entry for each prediction."""
        self.n_given += n_given
        self._count(reasons, sum(map(bool, reasons)))

    def _count(self, reasons: Sequence[str | None], n_abstained: int) -> None:
        self.n_filled_in += len(reasons)
        self.n_abstained += n_abstained
        self.reasons.update(filter(None, reasons))

    def _write_pending(self) -> None:
        rows, self._pending = self._pending, []
        if rows:
            ids, outcomes, cells = zip(*rows, strict=True)
            given = [None if type(outcome) is ResultRow else outcome for outcome in outcomes]
            predicted = [outcome for outcome in outcomes if type(outcome) is ResultRow]
            self.write(ids, given, ResultColumns.of_rows(predicted, self.classes), cells)

    def _given_row(self, labels: Sequence[Any]) -> ResultRow:
        label: Any
        if self._are_tags:
            label = labels
        elif len(labels) > 1:
            names = list(map(str, labels))
            label = typed_cell("|".join(names), names)
        else:
            label = str(labels[0])
        return ResultRow(label, 1.0, False, dict.fromkeys(labels, 1.0), source="given")

    def _columns(self, ids: Sequence[str], results: ResultColumns, is_given: Flags) -> list[Column]:
        columns: list[Any] = [ids, self._label_cells(results.labels), results.confidence]
        columns += [results.abstained.tolist(), is_given.tolist()]
        if self._has_sources:
            columns.append(results.sources.tolist())
        if self._why:
            runner_ups = self._label_cells(results.runner_ups)
            columns += [results.reasons.tolist(), runner_ups, results.evidence.tolist()]
        return [*columns, *results.scores.T]

    def _label_cells(self, labels: Array) -> list[str | None]:
        if self._are_tags:
            cell_of = cache(tags_cell)  # many rows have the same tags
            return [None if tags is None else cell_of(tuple(tags)) for tags in labels.tolist()]
        return [
            label if label is None or isinstance(label, str) else str(label)
            for label in labels.tolist()
        ]

    def _kept_columns(self, rows: Sequence[Mapping[str, str]]) -> list[list[str]]:
        for cells in rows if self._input_keys is not None else ():
            if self._input_keys is not None and not cells.keys() <= self._input_keys:
                new = quoted(min(cells.keys() - self._input_keys))
                warn(f"--keep leaves out {new}, and any other key that the first row lacks")
                self._input_keys = None
        return [[cells.get(key, "") for cells in rows] for key in self._kept]
