"""JSON Lines: one object on each line."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO

from .table import (
    MOST_BREAKS,
    OVER_THE_LIMIT,
    Need,
    NoHeaderError,
    Table,
    as_cell,
    check_size,
    key_of,
    n_met,
    typed,
    value_of,
)

_LONGEST_NUMBER = 100  # digits; a longer one is slow to convert, and is surely an id
#: What `json` leaves as it is, though it could steer a terminal or is not valid in UTF-8.
_UNSAFE = re.compile("[\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")


class _Number(str):
    """As it was written."""

    __slots__ = ()


_DECODER = json.JSONDecoder(parse_int=_Number, parse_float=_Number, parse_constant=lambda _: None)


def _typed(value: Any) -> Any:
    """Numbers stay as they are written, at any depth."""
    if isinstance(value, list):
        return [*map(_typed, value)]
    if isinstance(value, dict):
        return {key: _typed(own) for key, own in value.items()}
    if not isinstance(value, _Number):
        return value
    if len(value) > _LONGEST_NUMBER:
        return str(value)
    number = int(value) if value.lstrip("-").isdecimal() else float(value)
    return number if repr(number).removesuffix(".0") == value else typed(value, number)


def read_objects(
    name: str, lines: Iterator[str], n_above: int, is_wanted: Callable[[str], bool]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each line's number, and its cells by name. Those that are not wanted are blank."""
    for number, line in enumerate(lines, n_above + 1):
        if line.isspace():
            continue
        try:
            if line.count(",") > MOST_BREAKS:
                raise ValueError(OVER_THE_LIMIT)
            if not isinstance(record := _DECODER.decode(line), dict):
                raise ValueError("not a JSON object")
            cells = {
                key: as_cell(_typed(value)) if is_wanted(key) else ""
                for key, value in record.items()
            }
            check_size([*cells.values()])
        except (json.JSONDecodeError, RecursionError) as error:
            problem = f"not one JSON object ({getattr(error, 'msg', 'too deep')})"
            raise ValueError(f"{name} line {number}: {problem}") from None
        except ValueError as error:
            raise ValueError(f"{name} line {number}: {error}") from None
        yield number, cells


def read_json_lines(name: str, lines: Iterator[str], needs: Sequence[Need], n_above: int) -> Table:
    """Its columns are the keys of all the objects, so it is held in memory."""
    objects = list(read_objects(name, lines, n_above, lambda _: True))
    keys = {own: key_of(own) for own in dict.fromkeys(own for _, cells in objects for own in cells)}
    names = {key: own for own, key in keys.items()}
    if n_met(needs, header := [*names.values()]) < len(needs):
        raise NoHeaderError(name, [header], needs)
    keyed = ((n, {keys[own]: cell for own, cell in cells.items()}) for n, cells in objects)
    rows = ((number, [cells.get(key, "") for key in names]) for number, cells in keyed)
    return Table(name, (n_above + 1, header), rows, needs)


class JsonLinesWriter:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file

    def begin(self, header: Sequence[str]) -> None:
        self._header = header

    def write(self, row: Sequence[Any], kept: Sequence[str] = ()) -> None:
        record = dict(zip(self._header, map(_json_value, [*row, *kept]), strict=True))
        line = json.dumps(record, ensure_ascii=False, default=str)
        self._file.write(_UNSAFE.sub(lambda own: json.dumps(own[0])[1:-1], f"{line}\n").encode())

    def finish(self) -> None:
        pass

    close = finish


def _json_value(cell: Any) -> Any:
    value = value_of(cell)
    is_native = isinstance(value, int | list | dict | None)
    if is_native or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(cell) or None
