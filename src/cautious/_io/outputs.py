"""The table of results, and the files that a command writes."""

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
from .extras import library
from .json_lines import JsonLinesWriter
from .labels import tags_cell
from .parquet import ParquetWriter
from .sources import STANDARD_OUTPUT, naming
from .table import key_of, quoted, typed
from .workbooks import WorkbookWriter


class Writer(Protocol):
    def begin(self, header: Sequence[str], /) -> None: ...

    def write(self, row: Sequence[Any], kept: Sequence[str] = ()) -> None:
        """`row` has plain values, and `kept` cells of the input."""

    def finish(self) -> None:
        """Write what is still held."""

    def close(self) -> None:
        """Let go of temporary files, finished or not."""


_WRITERS: dict[str, Callable[[BinaryIO, str], Writer]] = {
    ".jsonl": JsonLinesWriter,
    ".xlsx": WorkbookWriter,
    ".parquet": ParquetWriter,
}
_LIBRARIES = {".xlsx": "xlsxwriter", ".parquet": "pyarrow.parquet"}


@contextmanager
def writing(path: str | None) -> Iterator[BinaryIO]:
    """A file that appears only once it is whole, or standard output."""
    if path is not None and path != "-":
        with naming(path), replacing(path) as file:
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
    """On standard output."""
    with writing(None) as out:
        out.write("".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))


@contextmanager
def writing_table(path: str | None) -> Iterator[tuple[Writer, BinaryIO]]:
    """It is CSV unless the name ends as another format's does."""
    kind = _WRITERS.get(Path(path or "").suffix.lower(), CsvWriter)
    with writing(path) as file, closing(kind(file, path or "")) as writer:
        yield writer, file
        writer.finish()


def check_library(path: str | None) -> None:
    """Before the work, that what writes this table is installed."""
    if path and (module := _LIBRARIES.get(Path(path).suffix.lower())):
        library(module, path)


def check_outputs(inputs: Sequence[str | None], outputs: Mapping[str, str | None]) -> None:
    """Before the work, and not after it."""
    taken = [Path(path) for path in inputs if path not in (None, "-")]
    for option, name in outputs.items():
        if name in (None, "-"):
            continue
        path = Path(name)
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise ValueError(f"{name}: {option} needs a file in a folder that exists")
        if path.exists() and not path.is_file():
            continue
        if not os.access(path.resolve().parent, os.W_OK):
            raise ValueError(f"{name}: {option} cannot write to that folder")
        if any(_is_same(path, other) for other in taken):
            raise ValueError(f"{name}: {option} would overwrite another file of this command")
        taken.append(path)


def _is_same(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


_USUAL = "id", "label", "confidence", "abstain", "given"


class ResultRow(NamedTuple):
    """What is written of a row that had no label. The last three are the columns of `why`."""

    label: Any  # or the tags
    confidence: float
    abstain: bool
    scores: Mapping[Any, float]
    reason: str | None = None
    runner_up: Any = None  # or the tags that are in doubt
    evidence: str = ""


class Results:
    """With `classes`, each has a column of probabilities."""

    def __init__(
        self,
        writer: Writer,
        file: BinaryIO,
        classes: Sequence[Any] = (),
        *,
        why: bool = False,
        are_tags: bool = False,
    ) -> None:
        self._writer, self.classes, self._are_tags = writer, classes, are_tags
        self.flush, self.on_screen = file.flush, file.isatty()
        self.n_given = self.n_guessed = self.n_abstained = 0
        self.reasons: Counter[str] = Counter()
        self._why = ("reason", "doubtful" if are_tags else "runner_up", "evidence") * why
        self._has_begun, self._kept = False, dict[str, str]()
        self._known: set[str] | None = None

    def keep(self, names: Mapping[str, str], roles: Collection[str]) -> None:
        """Add the input's columns, whose names are given by key.

        `roles` are the keys of its id and label, which need no second column of the same name.
        """
        self._kept = {key: own for key, own in names.items() if key not in {*roles} & {*_USUAL}}
        self._known = {*names}

    def begin(self) -> None:
        """The header waits for the first row, so that an input refused at once leaves nothing."""
        if self._has_begun:
            return
        header = [*_USUAL, *self._why, *(f"p_{label}" for label in self.classes)]
        taken = {*map(key_of, header)}
        for name in self._kept.values():
            while key_of(name) in taken:
                name = f"input_{name}"
            header.append(name)
            taken.add(key_of(name))
        self._writer.begin(header)
        self._has_begun = True

    def given(self, id: str, labels: Sequence[Any], cells: Mapping[str, str]) -> None:
        self.n_given += 1
        names = [*map(str, labels)]
        label = (
            labels if self._are_tags else typed("|".join(names), names) if names[1:] else names[0]
        )
        self._write(id, ResultRow(label, 1.0, False, dict.fromkeys(labels, 1.0)), cells, given=True)

    def guessed(self, id: str, guess: ResultRow, cells: Mapping[str, str]) -> None:
        self.n_guessed += 1
        self.n_abstained += guess.abstain
        if guess.reason:
            self.reasons[guess.reason] += 1
        self._write(id, guess, cells, given=False)

    def left_out(self, n_given: int, reasons: Sequence[str | None]) -> None:
        """Count rows that are not written. `reasons` has an entry for each guess among them."""
        self.n_given += n_given
        self.n_guessed += len(reasons)
        self.n_abstained += sum(map(bool, reasons))
        self.reasons.update(filter(None, reasons))

    def _name(self, label: Any) -> str | None:
        if label is None or isinstance(label, str):
            return label
        return tags_cell(label) if self._are_tags else str(label)

    def _write(self, id: str, guess: ResultRow, cells: Mapping[str, str], *, given: bool) -> None:
        self.begin()
        if self._known is not None and not cells.keys() <= self._known:
            new = quoted(min(cells.keys() - self._known))
            warn(f"--keep leaves out {new}, and any other key that the first row lacks")
            self._known = None
        why = (guess.reason, self._name(guess.runner_up), guess.evidence)[: len(self._why)]
        shares = [_rounded(guess.scores.get(label, 0)) for label in self.classes]
        verdict = self._name(guess.label), _rounded(guess.confidence), bool(guess.abstain), given
        self._writer.write([id, *verdict, *why, *shares], [cells.get(k, "") for k in self._kept])


def _rounded(share: float) -> float:
    return float(f"{share:.6g}")
