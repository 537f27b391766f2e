"""CSV, read as people and spreadsheets save it, and written so that it is safe to open."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from .._utils.messages import printable
from ..kernels._unicode import MAX_CHARACTERS
from .table import MOST_BREAKS, OVER_THE_LIMIT, TITLE_ROWS, Need, NoHeaderError, Row, Table, n_met

DELIMITERS, _NO_DELIMITER = ",;\t|", "\x1f"
_WRAPPED_HEADER = 10_000  # characters, past which a header takes no further line
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_LAYOUT = re.compile(r"(\r?\n|\t)")


def guarded(text: str) -> str:
    """With a ' in front if a spreadsheet would run it, or if `unguarded` would take one away."""
    return f"'{text}" if _FORMULA.match(text) and not _is_number(text) else text


def unguarded(text: str) -> str:
    is_guarded = text.startswith("'") and _FORMULA.match(text) and not _is_number(text[1:])
    return text[1:] if is_guarded else text


def _is_number(text: str) -> bool:
    return bool(_PLAIN_NUMBER.fullmatch(text))


def split_rows(
    name: str, lines: Iterator[str], delimiter: str, n_above: int = 0, n_fields: int = 0
) -> Iterator[Row]:
    """The rows, but for empty lines. `n_fields` is the header's, where it is known."""
    number, start, size, n_breaks = n_above, 0, 0, 0

    def within_limits() -> Iterator[str]:
        nonlocal number, start, size, n_breaks
        for line in lines:
            number += 1
            if not size:
                if line.isspace():
                    continue
                start = number
            size, n_breaks = size + len(line), n_breaks + line.count(delimiter) + 1
            if size > MAX_CHARACTERS or n_breaks > MOST_BREAKS:
                raise ValueError(f"{name} line {start}: {OVER_THE_LIMIT}")
            yield line

    csv.field_size_limit(MAX_CHARACTERS)
    try:
        for row in _reader(within_limits(), delimiter):
            if delimiter == "\t" and any(_hides_rows(cell, n_fields) for cell in row):
                problem = 'a field starts with " and runs over whole rows; put quotes around it'
                raise ValueError(f"{name} line {start}: {problem}")
            size = n_breaks = 0
            yield start, [*map(unguarded, row)] if "'" in "".join(row) else row
    except csv.Error as error:
        raise ValueError(
            f'{name} line {start}: bad quoting ({error}); a field that starts with " must end with '
            'one, and a " inside it is written ""'
        ) from None


def _reader(lines: Any, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _hides_rows(cell: str, width: int) -> bool:
    """Tab-separated files often have no quoting, so a text that opens with a quote can run on."""
    return "\n" in cell and 0 < cell.count("\t") == (width - 1) * cell.count("\n")


def first_row(lines: Iterator[str], delimiter: str) -> list[str]:
    """It is empty if the lines do not start with a row that could be a header."""

    def few() -> Iterator[str]:
        size = 0
        while size < _WRAPPED_HEADER and (line := next(lines, "")):
            if line.count(delimiter) > MOST_BREAKS:
                return
            yield line
            size += len(line)

    csv.field_size_limit(MAX_CHARACTERS)
    try:
        return next(_reader(few(), delimiter), [])
    except csv.Error:
        return []


def read_csv(name: str, lines: Iterator[str], needs: Sequence[Need], n_above: int = 0) -> Table:
    """The header is the first row that holds the needed columns, in any case."""
    titles: list[tuple[int, str]] = []
    tried: list[list[str]] = []
    size = 0
    while len(titles) < TITLE_ROWS and size < MOST_BREAKS and (line := next(lines, "")):
        n_above += 1
        if line.isspace():
            continue
        if max(map(line.count, DELIMITERS)) > MOST_BREAKS:
            raise ValueError(f"{name} line {n_above}: {OVER_THE_LIMIT}")
        for delimiter in DELIMITERS:
            lines, trial = itertools.tee(lines)
            tried.append(header := first_row(itertools.chain([line], trial), delimiter))
            if n_met(needs, header) == len(needs):
                # A file of one column has nothing to split, whatever its texts hold.
                delimiter = delimiter if len(header) > 1 else _NO_DELIMITER
                width = max(place for place, cell in enumerate(header, 1) if cell.strip())
                lines = itertools.chain([line], lines)
                rows = split_rows(name, lines, delimiter, n_above - 1, width)
                above = [(n, first_row(iter([own]), delimiter)) for n, own in titles]
                return Table(name, next(rows), rows, needs, above=above, delimiter=delimiter)
        titles.append((n_above, line))
        size += len(line)
    tried += [[line.strip()] for _, line in titles[:1]]  # in case its quotes are bad
    raise NoHeaderError(name, tried, needs)


class CsvWriter:
    """UTF-8 that a spreadsheet will not run, nor a terminal obey."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._line = file, io.StringIO()
        self._writer = csv.writer(self._line, lineterminator="\n")

    def write(self, row: Sequence[Any], kept: Sequence[str] = ()) -> None:
        self._writer.writerow([*map(_own_cell, row), *map(_kept_cell, kept)])
        self._file.write(self._line.getvalue().encode())
        self._line.seek(0)
        self._line.truncate()

    begin = write

    def finish(self) -> None:
        pass

    close = finish


def _own_cell(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else guarded(printable(value))


def _kept_cell(cell: str) -> str:
    """It keeps its line breaks and tabs."""
    parts = _LAYOUT.split(cell)
    parts[::2] = map(printable, parts[::2])
    return guarded("".join(parts))
