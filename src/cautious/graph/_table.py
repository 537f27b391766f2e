"""One table of records, as ids, attributes and keys."""

from collections import Counter
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from .._base.values import plain
from .._tables.attributes import Attributes, dates_of, read_attributes, read_column
from .._tables.frames import Frame, is_frame, read_frame, read_records
from .._tables.names import listed
from ..kernels._structures import Array
from ._ids import id_array
from ._keys import Key


class Records(NamedTuple):
    ids: Array | None
    attributes: Attributes
    keys: dict[Any, Key]


def read_table(table: Any, keys: Any, id: Any) -> Records:
    frame = _read_frame(table)
    is_one = isinstance(keys, str | bytes) or not isinstance(keys, Iterable)
    names = [] if keys is None else [keys] if is_one else [*map(plain, keys)]
    for name in names:
        _check_name(name, "keys", frame)
    for name, times in Counter(names).most_common(1):
        if times > 1:
            raise ValueError(f"keys has {name!r} {times} times")
    columns, ids = dict(frame.columns), None
    if id is not None:
        _check_name(id, "id", frame)
        if id in names:
            raise ValueError(f"{id!r} is the id, which no two rows share, so it cannot be a key")
        ids = id_array(columns.pop(id).values, f"the column {id!r}")
    found = {name: Key.of(columns[name], name) for name in sorted(names, key=ascii)}
    read = (
        (name, found[name].column() if name in found else read_column(series, name))
        for name, series in columns.items()
    )
    attributes = Attributes.of_columns(read, len(frame), dates_of(frame))
    return Records(ids, read_attributes(attributes), found)


def _read_frame(table: Any) -> Frame:
    if is_frame(table):
        return read_frame(table, "table")
    wanted = "table must be a pandas, polars or pyarrow table, or a list of dicts"
    if not isinstance(table, list | tuple):
        advice = "; call its collect()" * hasattr(table, "collect")
        raise ValueError(f"{wanted}, not {type(table).__name__}{advice}")
    for place, row in enumerate(table):
        if not isinstance(row, Mapping):
            raise ValueError(f"{wanted}, but row {place} is a {type(row).__name__}")
    return read_records(table, "table")


def _check_name(name: Any, argument: str, frame: Frame) -> None:
    if type(name).__hash__ is None:
        raise ValueError(f"{argument} takes the name of a column, not a {type(name).__name__}")
    if name not in frame.columns:
        close = get_close_matches(str(name), [*map(str, frame.columns)], 1)
        advice = f"did you mean {close[0]!r}?" if close else f"it has {listed([*frame.columns])}"
        raise ValueError(f"{argument} names {name!r}, but the table has no such column; {advice}")
