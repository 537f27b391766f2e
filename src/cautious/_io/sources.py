"""A user's file or standard input, opened in the format that its content shows."""

import errno
import gzip
import io
import itertools
import re
import sys
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from .._utils.messages import warn
from ..kernels._unicode import MAX_CHARACTERS
from .delimited import read_csv
from .json_lines import read_json_lines
from .parquet import read_parquet
from .table import TITLE_ROWS, Need, NoHeaderError, Row, Table, listed, n_met, quoted
from .workbooks import Workbook

STANDARD_OUTPUT = "standard output"
#: How a workbook or another zip archive starts, and how Parquet does.
ZIP, PARQUET = b"PK\x03\x04", re.compile(rb"PAR1[^ -~\s]")
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"


@contextmanager
def naming(name: str) -> Iterator[None]:
    """An error in reading or writing an open file does not say which file it is."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = name
        raise


def name_of(path: str) -> str:
    return "standard input" if path == "-" else path


class _Source(io.RawIOBase):
    """Calls `on_wait` before any read that could block, so that results need not wait for input."""

    def __init__(self, file: Any, name: str, on_wait: Callable[[], object]) -> None:
        self.file, self.name, self.on_wait = file, name, on_wait

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.on_wait()
        with naming(self.name):
            return self.file.readinto1(buffer)


def read_lines(
    path: str, encoding: str, on_wait: Callable[[], object]
) -> Generator[str, None, None]:
    """With their line ends, unzipped, and without a byte-order mark."""
    name, number = name_of(path), 0
    if path == "-" and sys.stdin is None:
        raise OSError(errno.EBADF, "it is closed", name)
    with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
        stream: Any = io.BufferedReader(_Source(file, name, on_wait))
        if stream.peek(2).startswith(b"\x1f\x8b"):
            stream = gzip.GzipFile(fileobj=stream)
        elif stream.peek(4).startswith(_OLD_WORKBOOK):
            raise ValueError(f"{name} is an old or a locked workbook; save it as .xlsx or as CSV")
        elif stream.peek(4).startswith(ZIP) or PARQUET.match(stream.peek(5)):
            raise ValueError(f"{name}: a workbook or Parquet cannot be piped; name its file")
        text = io.TextIOWrapper(stream, encoding, newline="")
        try:
            for number, line in enumerate(iter(partial(text.readline, MAX_CHARACTERS), ""), 1):
                if len(line) == MAX_CHARACTERS:
                    raise ValueError(f"{name} line {number}: over {MAX_CHARACTERS:,} characters")
                yield line.lstrip("\ufeff") or "\n"
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):  # which comes a block ahead of its line
                number += error.object[: error.start].count(b"\n")
            raise ValueError(
                f"{name} line {number + 1}: not {encoding} text; name the file's encoding with "
                "--encoding, such as cp1252 or utf-16"
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{name} line {number + 1}: damaged gzip: {error}") from None


class Source(ExitStack):
    """An open file. Its `format` is "xlsx", "parquet", "jsonl" or "text"."""

    def __init__(
        self, path: str, encoding: str, sheet: str | None, on_wait: Callable[[], object] = str
    ) -> None:
        super().__init__()
        self.path, self.name, self._sheet = path, name_of(path), sheet
        self._reading = path, encoding, on_wait
        self._lines: Iterator[str] = iter(())
        self.first_line, self.n_above = "", 0  # the first that is not blank, and those before it

    def __enter__(self) -> Any:
        start = b""
        if self.path != "-" and Path(self.path).is_file():  # a pipe can be read only once
            with open(self.path, "rb") as file:
                start = file.read(5)
        self.format = "xlsx" if start[:4] == ZIP else "parquet" if PARQUET.match(start) else "text"
        if self._sheet is not None and self.format != "xlsx":
            raise ValueError(f"{self.name} is no workbook, so it has no sheet to choose")
        if self.format == "text":
            self._lines = self.enter_context(closing(read_lines(*self._reading)))
            filled = ((n, line) for n, line in enumerate(self._lines) if not line.isspace())
            self.n_above, self.first_line = next(filled, (0, ""))
            self._lines = itertools.chain(filter(None, [self.first_line]), self._lines)
            first = self.first_line.lstrip()
            if first.startswith("[") and first.lstrip("[ \t\r\n")[:1] in ("", "{"):
                self.close()
                problem = "a JSON array; write one object on each line"
                raise ValueError(f"{self.name} line {self.n_above + 1}: {problem}")
            self.format = "jsonl" if first.startswith("{") else "text"
        return self

    def lines(self) -> Iterator[str]:
        """From the first that is not blank. They can be had again after `NoHeaderError`."""
        return self._lines

    def table(
        self, needs: Sequence[Need], is_wanted: Callable[[str], bool] = lambda _: True
    ) -> Table:
        """`is_wanted` spares the work on columns that nobody reads, such as long vectors."""
        if self.format == "xlsx":
            return self._sheet_with(needs)
        if self.format == "parquet":
            return read_parquet(self.path, needs, self, is_wanted)
        if self.format == "jsonl":
            return read_json_lines(self.name, self._lines, needs, self.n_above)
        lines, self._lines = itertools.tee(self._lines)
        table = read_csv(self.name, lines, needs, self.n_above)
        self._lines = iter(())  # or it would keep every line
        return table

    def sheets(self) -> Iterator[tuple[str, str, Iterator[Row]]]:
        """The title, the name for messages and the rows of each sheet that may be meant."""
        book = Workbook(self.path, self)
        return ((own, book.name_of(own), book.rows(own)) for own in book.sheets(self._sheet))

    def _sheet_with(self, needs: Sequence[Need]) -> Table:
        found: dict[str, Table] = {}
        tried: list[Row] = []
        for title, name, rows in self.sheets():
            above: list[Row] = []
            for row in itertools.islice(rows, TITLE_ROWS):
                if n_met(needs, row[1]) == len(needs):
                    found[title] = Table(name, row, rows, needs, above=above)
                    break
                above.append(row)
            tried += above
        if not found:
            raise NoHeaderError(self.name, (cells for _, cells in tried), needs)
        first, *others = found
        if others:
            warn(
                f"{self.name}: read the sheet {quoted(first)}, and not {listed(others)}; "
                "--sheet chooses one"
            )
        return found[first]
