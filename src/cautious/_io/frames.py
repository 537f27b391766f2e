"""Users' frames and records as named columns, with the types that Python gives them."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.times import timestamp_of
from .._utils.values import is_missing, object_array, plain
from ..kernels import _backend
from ..kernels._structures import Array, Floats, Int64s
from .table import most_repeated
from .vectors import are_written_vectors, components, starts_with_vector

Kind: TypeAlias = Literal["text", "category", "number", "date"]
_FIGURES = re.compile(r"\d[\d.:/-]*")  # an address or a code is one word
_LONGEST_CATEGORY = 3  # words, on average; longer strings are texts however often they repeat


class Series(NamedTuple):
    """A column's values, and what their type says of them."""

    #: An array of numbers, with NaN where one is missing, or of objects, with None. A date is in
    #: seconds.
    values: Array
    #: "strings" may be texts or categories, and None is a column with no value.
    type: Literal["strings", "mixed", "category", "number", "date", "vector"] | None
    notation: str | None = None  # the decimal mark or the date order of the file that it came from


@dataclass(frozen=True, eq=False)
class Frame:
    """Columns of one length, by name. Indexing it takes rows."""

    columns: dict[Any, Series]
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, rows: slice | Int64s) -> "Frame":
        columns = {
            name: Series(series.values[rows], series.type, series.notation)
            for name, series in self.columns.items()
        }
        taken = range(self.n_rows)[rows] if isinstance(rows, slice) else rows
        return Frame(columns, len(taken))


class Items(tuple[Any, ...]):
    """A key's cell that is a list of values. A plain tuple is one value, of several parts."""

    __slots__ = ()


def with_items(cell: Any) -> Any:
    """Return a key's cell as `Items` if it is a list, and otherwise as it is."""
    if isinstance(cell, set):
        return Items(sorted(cell, key=ascii))
    return Items(cell) if isinstance(cell, list | np.ndarray) else cell


def is_frame(table: Any) -> bool:
    return nw.dependencies.is_into_dataframe(table)


def column_names(table: Any) -> Any:
    """Return the names of a table's columns. In pyarrow, `columns` are the values."""
    return table.column_names if hasattr(table, "column_names") else table.columns


def read_frame(table: Any, what: str, keys: Collection[Any] = ()) -> Frame:
    """Read a table of pandas, polars, pyarrow or the like.

    `what` names it in errors. The columns `keys` may hold lists of values.
    """
    if repeated := most_repeated(column_names(table)):
        name, times = repeated
        raise ValueError(f"{what} has {times} columns named {name!r}")
    frame = nw.from_native(table, eager_only=True)
    columns = {
        plain(series.name): _read_series(series, what, is_key=series.name in keys)
        for series in frame.iter_columns()
    }
    return Frame(columns, len(frame))


def read_records(rows: Sequence[Mapping[Any, Any]], what: str, keys: Collection[Any] = ()) -> Frame:
    """Read dicts from a column's name to its value. One that lacks a column is missing there."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {
        name: _series_of([row.get(name) for row in rows], name, what, is_key=name in keys)
        for name in names
    }
    return Frame(columns, len(rows))


def _read_series(series: Any, what: str, *, is_key: bool) -> Series:
    """Read a narwhals series, with no loop in Python where its dtype allows."""
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        values, _ = _with_none(series.to_list())
        return Series(values, "category")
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
    if dtype == nw.String:
        values = series.to_numpy()
        if values.dtype == object:
            values = values.copy()
            types = set(map(type, values.tolist()))
            if types != {str}:
                values[series.is_null().to_numpy()] = None
                types = _types_in(values.tolist())
            if types == {str}:  # pandas may have others
                return Series(values, "strings")
    return _series_of(series.to_list(), series.name, what, is_key=is_key)


def _types_in(values: list[Any]) -> set[type]:
    return set(map(type, values)) - {type(None)}


def _with_none(values: list[Any]) -> tuple[Array, set[type]]:
    """Return plain values with None for whatever is missing, and the types of the others."""
    types = _types_in(values)
    if not types <= {str}:
        values = [value if type(value) is str else _plain_or_none(value) for value in values]
        types = _types_in(values)
    return object_array(values), types


def _plain_or_none(value: Any) -> Any:
    return None if is_missing(value) else plain(value)


def _series_of(cells: list[Any], name: Any, what: str, *, is_key: bool = False) -> Series:
    """Return Python values as a column, whose type follows from theirs."""
    values, types = _with_none(cells)
    if types <= {str}:
        return Series(values, "strings" if types else None)
    if is_key and any(cls.__hash__ is None for cls in types):
        values, types = _with_none([*map(with_items, values.tolist())])
    if types <= {int, float} or all(issubclass(cls, Real | Decimal) for cls in types):
        return Series(values, "number")
    if all(issubclass(cls, date | timedelta | np.datetime64) for cls in types):
        seconds = np.array([np.nan if value is None else seconds_of(value) for value in values])
        return Series(seconds, "number" if types == {timedelta} else "date")
    if types & {list, np.ndarray} and starts_with_vector(values):
        return Series(values, "vector")
    for cls in types:
        if cls.__hash__ is None or cls is complex:
            advice = "a value is a real number, a date, a category, a text or a vector of numbers"
            raise ValueError(f"column {name!r} of {what} holds {cls.__name__}; {advice}")
    return Series(values, "mixed")


def holds_vectors(series: Series) -> bool:
    """Return whether a column holds vectors, as lists or arrays or written as strings."""
    is_written = series.type == "strings" and are_written_vectors(series.values)
    return is_written or series.type == "vector"


def with_components(frame: Frame, lengths: Mapping[Any, int | None]) -> Frame:
    """Return a frame with a column for each component of these vectors. None takes any length."""
    columns: dict[Any, Series] = {}
    for name, series in frame.columns.items():
        parts = {name: series}
        if name in lengths:
            numbers = components(series.values, name, lengths[name])
            series_type: Any = series.type and "number"
            parts = {part: Series(values, series_type) for part, values in numbers.items()}
        for part, values in parts.items():
            if part not in columns or columns[part].type is None:
                columns[part] = values
            elif values.type is not None:
                raise ValueError(f"{part!r} is both a column and a part of a column of vectors")
    return Frame(columns, len(frame))


def with_typed_components(frame: Frame) -> Frame:
    """Do what `with_components` does, for the columns of lists and arrays."""
    names = [name for name, series in frame.columns.items() if series.type == "vector"]
    return with_components(frame, dict.fromkeys(names))


def unexpected_vector_error(name: Any) -> ValueError:
    return ValueError(f"column {name!r} holds lists, but the model does not read it as vectors")


def seconds_of(value: date | timedelta | np.datetime64) -> float:
    """Return a duration in seconds, or a moment in seconds since 1970. No time zone means UTC."""
    if isinstance(value, np.datetime64):
        return float((value - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    if isinstance(value, timedelta):
        return value.total_seconds()
    return timestamp_of(value if isinstance(value, datetime) else datetime.combine(value, time()))


def as_floats(series: Series, name: Any) -> Floats:
    try:
        return series.values.astype(np.float64)
    except OverflowError:
        raise ValueError(f"column {name!r} holds a number too large for a float") from None


def count_words(values: Sequence[str]) -> list[int]:
    """Return the number of words in each string.

    It uses tokenizer 1, which reads no mark as a word, so that a column's type never changes.
    """
    return [1 if _FIGURES.fullmatch(v) else len(_backend.active.tokenize(v, 1)) for v in values]


def are_texts(
    mean_words: float, n_distinct: int, n_present: int, min_distinct_share: float = 0.5
) -> bool:
    """Return whether strings are texts: they are long, or have several words and seldom repeat.

    `mean_words` is the mean over the distinct strings.
    """
    if mean_words > _LONGEST_CATEGORY:
        return True
    return mean_words > 1 and n_distinct > min_distinct_share * n_present
