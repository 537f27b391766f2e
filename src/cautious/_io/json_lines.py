"""JSON Lines, with one object on each line, and JSON arrays of objects, bare or in an object."""

import itertools
import json
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, BinaryIO

from ..kernels._unicode import MAX_CHARACTERS
from .table import (
    MAX_BREAKS,
    OVER_THE_LIMIT,
    Column,
    Need,
    NoHeaderError,
    NumberedRow,
    Table,
    as_cell,
    check_size,
    count_needs_met,
    key_of,
    listed,
    meets_needs,
    quoted,
    typed_cell,
    value_of,
    values_in,
)

_FIRST_WINDOW = 1024  # characters, which hold most items of an array
_FEWEST_COLUMN_ROWS = 10  # for objects with the same keys to be columns, and not a row's parts
_BLANK = object()  # in place of a line's value
_END = object()
_LONGEST_NUMBER = 100  # digits; a longer one is slow to convert, and is surely an id
#: What `json` leaves as it is, though it could steer a terminal or is not valid in UTF-8.
_UNSAFE = re.compile("[\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")


class _NumberText(str):
    """A JSON number, as it was written."""

    __slots__ = ()


_DECODER = json.JSONDecoder(
    parse_int=_NumberText, parse_float=_NumberText, parse_constant=lambda _: None
)
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)


def _parse_numbers(value: Any) -> Any:
    """Convert numbers at any depth. One that Python would spell differently keeps its text."""
    if isinstance(value, list):
        return [_parse_numbers(item) for item in value]
    if isinstance(value, dict):
        return {key: _parse_numbers(item) for key, item in value.items()}
    if not isinstance(value, _NumberText):
        return value
    if len(value) > _LONGEST_NUMBER:
        return str(value)
    number = int(value) if value.lstrip("-").isdecimal() else float(value)
    return number if repr(number).removesuffix(".0") == value else typed_cell(value, number)


def _cell(value: Any) -> str:
    return value if type(value) is str else as_cell(_parse_numbers(value))


def read_objects(
    name: str,
    lines: Iterator[str],
    n_above: int,
    is_wanted: Callable[[str], bool],
    is_row: Callable[[Collection[str]], bool] = lambda _: True,
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each line's number, and its cells by name. Those that are not wanted are blank.

    `is_row` tells from an object's names whether it is a row, or may be a page that lists the rows.
    Objects that are not one to a line are numbered from 1.
    """
    first_line = next(lines, "")
    lines = itertools.chain(filter(None, [first_line]), lines)
    values: Iterator[Any]
    if first_line.lstrip().startswith("["):
        values, n_above = _Values(lines).of_array(), 0
    elif first_line.strip() == "{":
        values, n_above = _without_pages(_Values(lines).in_turn(), is_row), 0
    else:
        values = _without_pages(map(_decode_line, lines), is_row)
    for number in itertools.count(n_above + 1):
        try:
            record = next(values, _END)
        except _BadJsonError as error:
            raise ValueError(f"{name} line {number}: {error}") from None
        if record is _END:
            return
        if record is _BLANK:
            continue
        try:
            if not isinstance(record, dict):
                raise ValueError("not a JSON object")
            cells = {key: _cell(value) if is_wanted(key) else "" for key, value in record.items()}
            check_size(list(cells.values()))
        except RecursionError as error:
            raise ValueError(f"{name} line {number}: {_problem_of(error)}") from None
        except ValueError as error:
            raise ValueError(f"{name} line {number}: {error}") from None
        yield number, cells


def _without_pages(
    values: Iterator[Any], is_row: Callable[[Collection[str]], bool]
) -> Iterator[Any]:
    """Yield the values or, if they are pages such as ``{"issues": [...]}``, their rows."""
    first = next(values, _END)
    key = _key_of_rows(first, is_row) if isinstance(first, dict) else None
    values = itertools.chain([first], values)
    if key is None:
        yield from values
        return
    for page in values:
        if isinstance(page, dict) and isinstance(page.get(key), list):
            yield from page[key]
        elif page is not _BLANK:
            raise _BadJsonError(f"this page has no list {quoted(key)}, as the first has")


def _key_of_rows(page: dict[str, Any], is_row: Callable[[Collection[str]], bool]) -> str | None:
    """Return the key under which an object lists rows, or None if it is no such page."""
    columns = [value.keys() for value in page.values() if isinstance(value, dict)]
    is_by_column = len(columns) == len(page) > 1 and columns.count(columns[0]) == len(columns)
    is_split = page.keys() - {"index"} == {"columns", "data"}
    if is_split or (is_by_column and len(columns[0]) >= _FEWEST_COLUMN_ROWS):
        raise _BadJsonError(
            "the table is not written as an object for each row; in pandas, use orient='records'"
        )
    if is_row(page):
        return None
    keys = [
        key
        for key, rows in page.items()
        if isinstance(rows, list) and rows and isinstance(rows[0], dict) and is_row(rows[0])
    ]
    if len(keys) > 1:
        raise _BadJsonError(f"each of {listed(keys)} may list the rows; keep only one of them")
    return keys[0] if keys else None


class _BadJsonError(ValueError):
    """A value cannot be decoded. The message does not yet say where it is."""


def _problem_of(error: Exception, *, is_one_line: bool = True) -> str:
    line = getattr(error, "lineno", 1)
    where = f", on its line {line}" if line > 1 and not is_one_line else ""
    return f"not one JSON object ({getattr(error, 'msg', 'too deep')}{where})"


def _decode_line(line: str) -> Any:
    if line.isspace():
        return _BLANK
    if line.count(",") > MAX_BREAKS:
        raise _BadJsonError(OVER_THE_LIMIT)
    try:
        return _DECODER.decode(line)
    except (json.JSONDecodeError, RecursionError) as error:
        raise _BadJsonError(_problem_of(error)) from None


class _Values:
    """JSON values that span lines, decoded one at a time so that each is held to a row's limits."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self._text = ""
        self._position = 0

    def in_turn(self) -> Iterator[Any]:
        """Yield values that follow each other, as jq prints them."""
        while self._next_character():
            yield self._decode_item()

    def of_array(self) -> Iterator[Any]:
        self._take("[")
        while not self._take("]"):
            yield self._decode_item()
            if not self._take(",") and self._next_character() != "]":
                raise _BadJsonError("the JSON array has no comma or closing bracket before this")
        if self._next_character():
            raise _BadJsonError("there is more after the JSON array; write one object on each line")

    def _peek(self, size: int) -> str:
        """Return the next `size` characters, or all that are left."""
        n_held = len(self._text) - self._position
        if n_held < size:
            parts = [self._text[self._position :]]
            while n_held < size and (line := next(self._lines, "")):
                parts.append(line)
                n_held += len(line)
            self._text = "".join(parts)
            self._position = 0
        return self._text[self._position : self._position + size]

    def _next_character(self) -> str:
        while (window := self._peek(_FIRST_WINDOW)).isspace():
            self._position += len(window)
        self._position += len(window) - len(window.lstrip())
        return self._peek(1)

    def _take(self, mark: str) -> bool:
        """Move past the next character if it is `mark`, and return whether it was."""
        if self._next_character() != mark:
            return False
        self._position += 1
        return True

    def _decode_item(self) -> Any:
        """Decode from a window that doubles until it holds the whole item."""
        size = _FIRST_WINDOW
        while True:
            window = self._peek(size)
            try:
                item, length = _DECODER.raw_decode(window)
            except (json.JSONDecodeError, RecursionError) as error:
                if len(window) < size:
                    raise _BadJsonError(_problem_of(error, is_one_line=False)) from None
                if size > MAX_CHARACTERS or window.count(",") > MAX_BREAKS:
                    raise _BadJsonError(f"{_problem_of(error)}, or {OVER_THE_LIMIT}") from None
                size *= 2
            else:
                self._position += length
                return item


def nested_cell(cells: Mapping[str, str], path: str) -> str | None:
    """Return the cell that a key such as "data.text" names, or None if there is no such value."""
    root, *steps = path.split(".")
    value = getattr(cells.get(root), "value", None)
    for step in steps:
        by_key = {key_of(key): item for key, item in value.items()} if type(value) is dict else {}
        if step not in by_key:
            return None
        value = by_key[step]
    return as_cell(value)


def read_json_lines(name: str, lines: Iterator[str], needs: Sequence[Need], n_above: int) -> Table:
    """Open a table whose columns are the keys of all the objects, so it is held in memory."""

    def is_row(names: Collection[str]) -> bool:
        return not needs or count_needs_met(needs, list(names)) > 0

    objects = list(read_objects(name, lines, n_above, lambda _: True, is_row))
    columns = dict.fromkeys(column for _, cells in objects for column in cells)
    key_by_column = {column: key_of(column) for column in columns}
    column_by_key = {key: column for column, key in key_by_column.items()}
    header = list(column_by_key.values())
    if not meets_needs(needs, header):
        raise NoHeaderError(name, [header], needs)

    def rows() -> Iterator[NumberedRow]:
        for number, cells in objects:
            by_key = {key_by_column[column]: cell for column, cell in cells.items()}
            yield number, [by_key.get(key, "") for key in column_by_key]

    return Table(name, (n_above + 1, header), rows(), needs)


class JsonLinesWriter:
    """Writes an object for each row, in which the cells of the input keep their types."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file

    def begin(self, header: Sequence[str]) -> None:
        self._header = header

    def write(self, columns: Sequence[Column], kept: Sequence[Sequence[str]] = ()) -> None:
        values = [_json_values(values_in(column)) for column in (*columns, *kept)]
        records = (dict(zip(self._header, row, strict=True)) for row in zip(*values, strict=True))
        lines = "".join([f"{_ENCODER.encode(record)}\n" for record in records])
        self._file.write(_UNSAFE.sub(lambda match: json.dumps(match[0])[1:-1], lines).encode())

    def finish(self) -> None:
        pass

    def close(self) -> None:
        pass


def _json_values(cells: Sequence[Any]) -> Sequence[Any]:
    if set(map(type, cells)) == {bool}:
        return cells
    return [cell or None if type(cell) is str else _json_value(cell) for cell in cells]


def _json_value(cell: Any) -> Any:
    """Return a cell's value if JSON has its type, or else its text, with None for a blank."""
    value = value_of(cell)
    if isinstance(value, Decimal) and Decimal(repr(float(value))) == value:
        return float(value)
    if isinstance(value, list | dict):  # in which NaN, which JSON lacks, becomes null
        return json.loads(json.dumps(value, default=str), parse_constant=lambda _: None)
    is_native = isinstance(value, int | None)
    if is_native or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(cell) or None
