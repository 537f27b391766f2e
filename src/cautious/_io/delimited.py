"""CSV, read as people and spreadsheets save it, and written so that it is safe to open."""

import csv
import importlib.util
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from .._utils.messages import printable
from ..kernels._unicode import MAX_CHARACTERS
from .table import (
    MAX_BREAKS,
    MAX_TITLE_ROWS,
    OVER_THE_LIMIT,
    Column,
    Need,
    NoHeaderError,
    NumberedRow,
    Table,
    meets_needs,
    probability_cells,
)

DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # for a file of one column: a character that no text holds
_MAX_WRAPPED_HEADER = 10_000  # characters, past which a header takes no further line
_IF_UNQUOTED = "If quotes are ordinary characters in this file, add --no-quoting"
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_ANY_FORMULA = re.compile(f"\0{_FORMULA.pattern}")  # among cells that each follow a null
_BREAK_OR_TAB = re.compile(r"(\r?\n|\t)")


def _private_parser() -> Any:
    """Return our own instance of the parser behind `csv`, with room for the longest row.

    Its limit on a field belongs to the module, so raising that of `csv` would change it for the
    user's whole program.
    """
    spec: Any = importlib.util.find_spec("_csv")
    module: Any = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_CHARACTERS)
    return module


_PARSER = _private_parser()


def escape_formula(text: str) -> str:
    """Put a ' in front if a spreadsheet would run it, or if reading it back would drop one."""
    return f"'{text}" if _FORMULA.match(text) and not _is_number(text) else text


def unescape_formula(text: str) -> str:
    """Undo `escape_formula`."""
    is_escaped = text.startswith("'") and _FORMULA.match(text) and not _is_number(text[1:])
    return text[1:] if is_escaped else text


def _is_number(text: str) -> bool:
    return bool(_PLAIN_NUMBER.fullmatch(text))


def split_rows(
    name: str,
    lines: Iterator[str],
    delimiter: str,
    n_above: int = 0,
    n_fields: int = 0,
    *,
    is_quoted: bool = True,
) -> Iterator[NumberedRow]:
    """Yield the rows of some lines, leaving out empty lines.

    `n_above` lines came before these, and the header has `n_fields` fields, where that is known.
    """
    number = n_above
    start = size = n_breaks = 0  # the first line, characters and breaks of the row being read

    def within_limits() -> Iterator[str]:
        nonlocal number, start, size, n_breaks
        for line in lines:
            number += 1
            if not size:
                if line.isspace():
                    continue
                start = number
            size += len(line)
            n_breaks += line.count(delimiter) + 1
            if size > MAX_CHARACTERS or n_breaks > MAX_BREAKS:
                raise ValueError(f"{name} line {start}: {OVER_THE_LIMIT}")
            yield line

    try:
        for row in _reader(within_limits(), delimiter, is_quoted=is_quoted):
            if delimiter == "\t" and any(_hides_rows(cell, n_fields) for cell in row):
                problem = 'a field starts with " and runs over whole rows; put quotes around it'
                raise ValueError(f"{name} line {start}: {problem}. {_IF_UNQUOTED}")
            size = n_breaks = 0
            if "'" in "".join(row):
                row = [unescape_formula(cell) if cell[:1] == "'" else cell for cell in row]
            yield start, row
    except _PARSER.Error as error:
        raise ValueError(
            f'{name} line {start}: bad quoting ({error}); a field that starts with " must end with '
            f'one, and a " inside it is written "". {_IF_UNQUOTED}'
        ) from None


def _reader(lines: Any, delimiter: str, *, is_quoted: bool = True) -> Iterator[list[str]]:
    quoting = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    return _PARSER.reader(
        lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
    )


def _hides_rows(cell: str, width: int) -> bool:
    """Return whether a cell holds just the tabs and line breaks of whole rows.

    Tab-separated files often have no quoting, so a text that opens with a quote can run on.
    """
    return "\n" in cell and 0 < cell.count("\t") == (width - 1) * cell.count("\n")


def _first_row(lines: Iterator[str], delimiter: str, *, is_quoted: bool = True) -> list[str]:
    """Return the first row of some lines, or an empty list if it could not be a header."""

    def header_lines() -> Iterator[str]:
        size = 0
        while size < _MAX_WRAPPED_HEADER and (line := next(lines, "")):
            if line.count(delimiter) > MAX_BREAKS:
                return
            yield line
            size += len(line)

    try:
        return next(_reader(header_lines(), delimiter, is_quoted=is_quoted), [])
    except _PARSER.Error:
        return []


def split_line(line: str, delimiter: str) -> list[str]:
    """Return the cells of one line, or an empty list if it is not a whole row."""
    return _first_row(iter([line]), delimiter)


def read_csv(
    name: str,
    lines: Iterator[str],
    needs: Sequence[Need],
    n_above: int = 0,
    *,
    is_quoted: bool = True,
) -> Table:
    """Open a table. Its header is the first row that has the needed columns, by any delimiter."""
    titles: list[tuple[int, str]] = []
    tried: list[list[str]] = []
    size = 0
    while len(titles) < MAX_TITLE_ROWS and size < MAX_BREAKS and (line := next(lines, "")):
        n_above += 1
        if line.isspace():
            continue
        if max(map(line.count, DELIMITERS)) > MAX_BREAKS:
            raise ValueError(f"{name} line {n_above}: {OVER_THE_LIMIT}")
        for delimiter in DELIMITERS:
            lines, trial = itertools.tee(lines)
            header = _first_row(itertools.chain([line], trial), delimiter, is_quoted=is_quoted)
            if not meets_needs(needs, header):
                tried.append(header)
                continue
            if len(header) == 1:  # there is nothing to split, whatever the texts hold
                delimiter = _NO_DELIMITER
            width = max(place for place, cell in enumerate(header, 1) if cell.strip())
            lines = itertools.chain([line], lines)
            rows = split_rows(name, lines, delimiter, n_above - 1, width, is_quoted=is_quoted)
            above = [(number, split_line(title, delimiter)) for number, title in titles]
            return Table(name, next(rows), rows, needs, above=above, delimiter=delimiter)
        titles.append((n_above, line))
        size += len(line)
    if titles:
        _, first_line = titles[0]
        tried.append([first_line.strip()])  # unsplit, in case its quotes are bad
    raise NoHeaderError(name, tried, needs)


class CsvWriter:
    """Writes UTF-8 that a spreadsheet will not run, nor a terminal obey."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file

    def begin(self, header: Sequence[str]) -> None:
        self.write([[name] for name in header])

    def write(self, columns: Sequence[Column], kept: Sequence[Sequence[str]] = ()) -> None:
        cells = [*map(_result_cells, columns), *map(_kept_cells, kept)]
        self._file.write(_csv_lines(cells).encode())

    def finish(self) -> None:
        pass

    def close(self) -> None:
        pass


def _csv_lines(columns: Sequence[Sequence[str]]) -> str:
    """Return rows as CSV. Where no cell needs quotes, a join is five times as quick as `csv`."""
    n_rows = len(columns[0])
    text = "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"
    n_separators = text.count(",") + text.count("\n")
    if n_separators == n_rows * len(columns) and '"' not in text:
        return text
    lines = io.StringIO()
    csv.writer(lines, lineterminator="\n").writerows(zip(*columns, strict=True))
    return lines.getvalue()


def _are_safe(cells: Sequence[str]) -> bool:
    """Return whether cells surely need no escaping, which is quick to tell of many at once."""
    return "".join(cells).isprintable() and not _ANY_FORMULA.search("\0".join(["", *cells]))


def _result_cells(column: Column) -> Sequence[str]:
    if isinstance(column, np.ndarray):
        return probability_cells(column)
    types = set(map(type, column))
    if all(issubclass(kind, str) for kind in types) and _are_safe(column):
        return column
    if types <= {bool, type(None)} or types == {str, type(None)}:  # flags, or a few reasons
        cell_of = {value: _result_cell(value) for value in set(column)}
        return list(map(cell_of.__getitem__, column))
    return list(map(_result_cell, column))


def _kept_cells(cells: Sequence[str]) -> Sequence[str]:
    return cells if _are_safe(cells) else list(map(_kept_cell, cells))


def _result_cell(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else escape_formula(printable(value))


def _kept_cell(cell: str) -> str:
    """Return a cell of the input, made safe but with its line breaks and tabs."""
    parts = _BREAK_OR_TAB.split(cell)
    parts[::2] = map(printable, parts[::2])
    return escape_formula("".join(parts))
