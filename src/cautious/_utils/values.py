"""Users' values and sequences, whether from Python, NumPy or pandas."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..kernels._structures import Array


def is_missing(value: Any) -> bool:
    """Whether a label, id or attribute is None, NaN, NaT or pandas' NA."""
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT))


def plain(value: Any) -> Any:
    """A NumPy number or string as Python's own."""
    return value.item() if isinstance(value, np.number | np.bool_ | np.character) else value


def as_frame(table: Any) -> Any:
    """A pyarrow table, whose `columns` are no names, as a DataFrame. Anything else as it is."""
    if type(table).__module__.startswith("pyarrow") and hasattr(table, "column_names"):
        return table.to_pandas(integer_object_nulls=True)
    return table


def as_objects(values: Any) -> Array:
    """A column or table as an array, with integers beside a missing value still integers."""
    if hasattr(values, "null_count") and not hasattr(values, "columns"):  # polars and pyarrow
        return object_array(
            values.to_pylist() if hasattr(values, "to_pylist") else values.to_list()
        )
    return np.asarray(values.astype(object) if hasattr(values, "isna") else values, dtype=object)


def as_list(values: Any, name: str) -> list[Any]:
    """The items of an ordered sequence."""
    if isinstance(values, str | bytes):
        raise ValueError(f"{name} must be a sequence, not a single string; put it in a list")
    if hasattr(values, "__array__") and not isinstance(values, np.ndarray):
        values = as_objects(values)
    if isinstance(values, np.ndarray) and values.ndim:
        return list(values) if values.dtype.kind in "mM" else values.tolist()
    has_no_order = isinstance(values, Mapping | set | frozenset | np.ndarray)
    if has_no_order or not isinstance(values, Iterable):
        raise ValueError(f"{name} must be a sequence in row order, not {type(values).__name__}")
    return list(values)


def object_array(values: Sequence[Any]) -> Array:
    """A 1-D array of the values, even if they are tuples."""
    return np.fromiter(values, dtype=object, count=len(values))
