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
from pathlib import Path
from typing import Any

from .._utils.messages import warn
from ..kernels._unicode import MAX_CHARACTERS
from .delimited import read_csv
from .json_lines import read_json_lines
from .parquet import read_parquet
from .table import (
    MAX_TITLE_ROWS,
    Need,
    NoHeaderError,
    NumberedRow,
    Table,
    listed,
    meets_needs,
    quoted,
)
from .workbooks import Workbook

STANDARD_OUTPUT = "standard output"

# How the files of each format start.
_ZIP = b"PK\x03\x04"  # a workbook, or any other zip archive
_PARQUET = re.compile(rb"PAR1[^ -~\s]")
_GZIP = b"\x1f\x8b"
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_ARROW = b"ARROW1\0"
_OTHER_FORMATS = {
    "a JSON array of arrays": re.compile(r"\s*\[\s*\["),
    "YAML": re.compile(r"%YAML|(---|nlu:|version: \S+)\s*$"),
    "XML or HTML": re.compile(r"\s*<(\?xml|!doctype|html|table)", re.IGNORECASE),
}


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put a file's name on an OSError, which has none if it comes from reading or writing."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = name
        raise


def do_nothing() -> None:
    """The default for `on_wait`."""


def name_of(path: str) -> str:
    return "standard input" if path == "-" else path


class _WaitingReader(io.RawIOBase):
    """Calls `on_wait` before any read that could block, so that results need not wait for input."""

    def __init__(self, file: Any, name: str, on_wait: Callable[[], object]) -> None:
        self.file = file
        self.name = name
        self.on_wait = on_wait

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.on_wait()
        with naming(self.name):
            return self.file.readinto1(buffer)


def _read_lines(
    path: str, encoding: str, on_wait: Callable[[], object]
) -> Generator[str, None, None]:
    """Yield a text file's lines: unzipped, with their line ends, and with no byte-order mark."""
    name = name_of(path)
    is_stdin = path == "-"
    if is_stdin and sys.stdin is None:
        raise OSError(errno.EBADF, "it is closed", name)
    with open(sys.stdin.fileno() if is_stdin else path, "rb", closefd=not is_stdin) as file:
        stream: Any = io.BufferedReader(_WaitingReader(file, name, on_wait))
        if stream.peek(2).startswith(_GZIP):
            stream = gzip.GzipFile(fileobj=stream)
        elif stream.peek(4).startswith(_OLD_WORKBOOK):
            raise ValueError(f"{name} is an old or a locked workbook; save it as .xlsx or as CSV")
        elif stream.peek(7).startswith(_ARROW):
            raise ValueError(f"{name} is an Arrow or Feather file; save it as Parquet")
        elif stream.peek(4).startswith(_ZIP) or _PARQUET.match(stream.peek(5)):
            raise ValueError(f"{name}: a workbook or Parquet cannot be piped; name its file")
        text = io.TextIOWrapper(stream, encoding, newline="")
        number = 0
        try:
            while line := text.readline(MAX_CHARACTERS):
                number += 1
                if len(line) == MAX_CHARACTERS:
                    raise ValueError(f"{name} line {number}: over {MAX_CHARACTERS:,} characters")
                yield (line.lstrip("\ufeff") or "\n") if line[0] == "\ufeff" else line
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
    """A file that is open for reading, inside a `with` statement.

    Attributes
    ----------
    format : str
        "xlsx", "parquet", "jsonl" or "text". A JSON array of objects counts as "jsonl".
    first_line : str
        Of a text file or JSON Lines, the first line that is not blank.
    n_above : int
        The blank lines before that one.
    """

    def __init__(
        self,
        path: str,
        encoding: str,
        sheet: str | None,
        on_wait: Callable[[], object] = do_nothing,
        *,
        is_quoted: bool = True,
    ) -> None:
        super().__init__()
        self.path = path
        self.name = name_of(path)
        self.is_quoted = is_quoted
        self.first_line = ""
        self.n_above = 0
        self._encoding = encoding
        self._sheet = sheet
        self._on_wait = on_wait
        self._lines: Iterator[str] = iter(())

    def __enter__(self) -> Any:
        self.format = self._binary_format() or "text"
        if self._sheet is not None and self.format != "xlsx":
            raise ValueError(f"{self.name} is no workbook, so it has no sheet to choose")
        if self.format == "text":
            self._open_lines()
        return self

    def _binary_format(self) -> str | None:
        if self.path not in ("", "-") and Path(self.path).is_dir():
            return "parquet"
        if self.path == "-" or not Path(self.path).is_file():  # a pipe can be read only once
            return None
        with open(self.path, "rb") as file:
            start = file.read(5)
        if start.startswith(_ZIP):
            return "xlsx"
        return "parquet" if _PARQUET.match(start) else None

    def _open_lines(self) -> None:
        """Read up to the first line that is not blank, which shows whether this is JSON Lines."""
        lines = self.enter_context(closing(_read_lines(self.path, self._encoding, self._on_wait)))
        for n_above, line in enumerate(lines):
            if not line.isspace():
                self.n_above = n_above
                self.first_line = line
                self._lines = itertools.chain([line], lines)
                break
        start = self.first_line.lstrip()
        is_array = start.startswith("[") and start.lstrip("[ \t\r\n")[:1] in ("", "{")
        if is_array or start.startswith("{"):
            self.format = "jsonl"

    def lines(self) -> Iterator[str]:
        """Return the lines from `first_line` on. They are still there after a `NoHeaderError`."""
        return self._lines

    def table(
        self, needs: Sequence[Need], is_wanted: Callable[[str], bool] = lambda _: True
    ) -> Table:
        """Open the table that has the needed columns.

        `is_wanted` takes a column's name, and spares the work on those that nobody reads, such as
        long vectors.
        """
        if self.format == "xlsx":
            return self._sheet_with(needs)
        if self.format == "parquet":
            return read_parquet(self.path, needs, self, is_wanted)
        if self.format == "jsonl":
            return read_json_lines(self.name, self._lines, needs, self.n_above)
        lines, self._lines = itertools.tee(self._lines)
        try:
            table = read_csv(self.name, lines, needs, self.n_above, is_quoted=self.is_quoted)
        except NoHeaderError as error:
            if kind := self._other_format():
                error.args = (f"{self.name} looks like {kind}; convert it to CSV or JSON Lines",)
            raise
        self._lines = iter(())  # or it would keep every line
        return table

    def _other_format(self) -> str | None:
        """Return the name of a format that is not a table, if the file seems to be in one."""
        if self.path.lower().endswith((".yml", ".yaml")):
            return "YAML"
        matches = (name for name, start in _OTHER_FORMATS.items() if start.match(self.first_line))
        return next(matches, None)

    def sheets(self) -> Iterator[tuple[str, str, Iterator[NumberedRow]]]:
        """Return the title, the name for messages and the rows of each sheet that may be meant."""
        book = Workbook(self.path, self)
        titles = book.sheets(self._sheet)
        return ((title, book.name_of(title), book.rows(title)) for title in titles)

    def _sheet_with(self, needs: Sequence[Need]) -> Table:
        """Return the first sheet that has the needed columns, and warn of any other."""
        tables: dict[str, Table] = {}
        tried: list[NumberedRow] = []
        for title, name, rows in self.sheets():
            above: list[NumberedRow] = []
            for line, cells in itertools.islice(rows, MAX_TITLE_ROWS):
                if meets_needs(needs, cells):
                    tables[title] = Table(name, (line, cells), rows, needs, above=above)
                    break
                above.append((line, cells))
            tried += above
        if not tables:
            raise NoHeaderError(self.name, (cells for _, cells in tried), needs)
        first, *others = tables
        if others:
            warn(
                f"{self.name}: read the sheet {quoted(first)}, and not {listed(others)}; "
                "--sheet chooses one"
            )
        return tables[first]
