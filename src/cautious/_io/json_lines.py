"""JSON Lines: one object on each line."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO

from .table import (
    MAX_BREAKS,
    OVER_THE_LIMIT,
    Need,
    NoHeaderError,
    NumberedRow,
    Table,
    as_cell,
    check_size,
    key_of,
    meets_needs,
    typed_cell,
    value_of,
)

_LONGEST_NUMBER = 100  # digits; a longer one is slow to convert, and is surely an id
#: What `json` leaves as it is, though it could steer a terminal or is not valid in UTF-8.
_UNSAFE = re.compile("[\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")


class _NumberText(str):
    """A JSON number, as it was written."""

    __slots__ = ()


_DECODER = json.JSONDecoder(
    parse_int=_NumberText, parse_float=_NumberText, parse_constant=lambda _: None
)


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


def read_objects(
    name: str, lines: Iterator[str], n_above: int, is_wanted: Callable[[str], bool]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each line's number, and its cells by name. Those that are not wanted are blank."""
    for number, line in enumerate(lines, n_above + 1):
        if line.isspace():
            continue
        try:
            if line.count(",") > MAX_BREAKS:
                raise ValueError(OVER_THE_LIMIT)
            record = _DECODER.decode(line)
            if not isinstance(record, dict):
                raise ValueError("not a JSON object")
            cells = {
                key: as_cell(_parse_numbers(value)) if is_wanted(key) else ""
                for key, value in record.items()
            }
            check_size(list(cells.values()))
        except (json.JSONDecodeError, RecursionError) as error:
            problem = f"not one JSON object ({getattr(error, 'msg', 'too deep')})"
            raise ValueError(f"{name} line {number}: {problem}") from None
        except ValueError as error:
            raise ValueError(f"{name} line {number}: {error}") from None
        yield number, cells


def read_json_lines(name: str, lines: Iterator[str], needs: Sequence[Need], n_above: int) -> Table:
    """Open a table whose columns are the keys of all the objects, so it is held in memory."""
    objects = list(read_objects(name, lines, n_above, lambda _: True))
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

    def write(self, row: Sequence[Any], kept: Sequence[str] = ()) -> None:
        record = dict(zip(self._header, map(_json_value, [*row, *kept]), strict=True))
        line = json.dumps(record, ensure_ascii=False, default=str)
        safe_line = _UNSAFE.sub(lambda match: json.dumps(match[0])[1:-1], line)
        self._file.write(f"{safe_line}\n".encode())

    def finish(self) -> None:
        pass

    def close(self) -> None:
        pass


def _json_value(cell: Any) -> Any:
    """Return a cell's value if JSON has its type, or else its text, with None for a blank."""
    value = value_of(cell)
    is_native = isinstance(value, int | list | dict | None)
    if is_native or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(cell) or None
