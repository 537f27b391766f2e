"""Users' frames and records as named columns, and the one place that says what a column is."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.values import is_missing, object_array, plain
from ..kernels import _backend
from ..kernels._structures import Array, Floats, Int64s

Kind: TypeAlias = Literal["text", "category", "number", "date"]
_NONE = type(None)
_FIGURES = re.compile(r"\d[\d.:/-]*")  # an address or a code is one word


class Series(NamedTuple):
    """A column's values, and what their type says of them."""

    #: An array of numbers, with NaN where one is missing, or of objects, with None. A date is in
    #: seconds.
    values: Array
    #: "strings" may be texts or categories, and None is a column with no value.
    type: Literal["strings", "mixed", "category", "number", "date"] | None


@dataclass(frozen=True, eq=False)
class Frame:
    columns: dict[Any, Series]
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, rows: slice | Int64s) -> "Frame":
        columns = {
            name: own._replace(values=own.values[rows]) for name, own in self.columns.items()
        }
        return Frame(columns, len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows))


def is_frame(table: Any) -> bool:
    return nw.dependencies.is_into_dataframe(table)


def read_frame(table: Any, what: str) -> Frame:
    """A table of pandas, polars, pyarrow or the like."""
    names = table.column_names if hasattr(table, "column_names") else table.columns
    for name, times in Counter(names).most_common(1):
        if times > 1:
            raise ValueError(f"{what} has {times} columns named {name!r}")
    frame = nw.from_native(table, eager_only=True)
    return Frame({plain(own.name): _read(own, what) for own in frame.iter_columns()}, len(frame))


def read_records(rows: Sequence[Mapping[Any, Any]], what: str) -> Frame:
    """Dicts from a column's name to its value. One that lacks a column is missing there."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: series_of([row.get(name) for row in rows], name, what) for name in names}
    return Frame(columns, len(rows))


def _read(series: Any, what: str) -> Series:
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        return Series(_with_none(series.to_list())[0], "category")
    if dtype == nw.Datetime and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    # Beside a null, NumPy would round an integer, which may be meant as a category.
    if dtype.is_float() or dtype.is_temporal() or (dtype.is_integer() and not series.null_count()):
        array = series.to_numpy()
        if array.dtype.kind in "iuf":
            return Series(array, "number")
        if array.dtype.kind in "mM":
            seconds = (array - np.zeros((), array.dtype)) / np.timedelta64(1, "s")
            return Series(seconds, "date" if array.dtype.kind == "M" else "number")
    if dtype == nw.String and (values := series.to_numpy()).dtype == object:
        values = (
            np.where(series.is_null().to_numpy(), np.array(None), values)
            if series.null_count()
            else values
        )
        if {*map(type, values.tolist())} - {_NONE} == {str}:  # pandas may have others
            return Series(values.copy(), "strings")
    return series_of(series.to_list(), series.name, what)


def _with_none(values: list[Any]) -> tuple[Array, set[type]]:
    """With None for whatever is missing. And the types of the others."""
    if not (types := {*map(type, values)} - {_NONE}) <= {str}:
        values = [v if type(v) is str else None if is_missing(v) else plain(v) for v in values]
        types = {*map(type, values)} - {_NONE}
    return object_array(values), types


def series_of(cells: list[Any], name: Any, what: str) -> Series:
    values, types = _with_none(cells)
    if types <= {str}:
        return Series(values, "strings" if types else None)
    if types <= {int, float} or all(issubclass(own, Real | Decimal) for own in types):
        return Series(values, "number")
    if all(issubclass(own, date | timedelta | np.datetime64) for own in types):
        seconds = np.array([np.nan if value is None else seconds_of(value) for value in values])
        return Series(seconds, "number" if types == {timedelta} else "date")
    for own in types:
        if own.__hash__ is None or own is complex:
            advice = "a value is a real number, a date, a category or a text"
            raise ValueError(f"column {name!r} of {what} holds {own.__name__}; {advice}")
    return Series(values, "mixed")


def seconds_of(value: date | timedelta | np.datetime64) -> float:
    if isinstance(value, np.datetime64):
        return float((value - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    if isinstance(value, timedelta):
        return value.total_seconds()
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def as_floats(series: Series, name: Any) -> Floats:
    try:
        return series.values.astype(np.float64)
    except OverflowError:
        raise ValueError(f"column {name!r} holds a number too large for a float") from None


def count_words(values: Sequence[str]) -> list[int]:
    """By tokenizer 1, which reads no mark as a word, so that a column's type never changes."""
    return [1 if _FIGURES.fullmatch(v) else len(_backend.active.tokenize(v, 1)) for v in values]


def are_texts(words: float, n_distinct: int, n_present: int, distinct: float = 0.5) -> bool:
    """Strings are texts if they are long, or have several words and seldom repeat.

    `words` is the mean over the distinct ones, and `distinct` the share that they must pass.
    """
    return words > 3 or (words > 1 and n_distinct > distinct * n_present)
