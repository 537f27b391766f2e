"""Users' values and sequences, whether from Python, NumPy or pandas."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..kernels._structures import Array, Flags


def is_missing(value: Any) -> bool:
    """Return whether a label, id or attribute is None, NaN, NaT or pandas' NA."""
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT))


def plain(value: Any) -> Any:
    """Return a NumPy number or string as the built-in type, and anything else as it is."""
    return value.item() if isinstance(value, np.number | np.bool_ | np.character) else value


def as_frame(table: Any) -> Any:
    """Convert a pyarrow table, whose `columns` are not names, to pandas. Leave anything else."""
    if type(table).__module__.startswith("pyarrow") and hasattr(table, "column_names"):
        return table.to_pandas(integer_object_nulls=True)
    return table


def as_objects(values: Any) -> Array:
    """Return a column or table as objects, so that integers beside a missing value stay so."""
    if hasattr(values, "null_count") and not hasattr(values, "columns"):  # polars and pyarrow
        items = values.to_pylist() if hasattr(values, "to_pylist") else values.to_list()
        return object_array(items)
    if hasattr(values, "isna"):  # pandas
        values = values.astype(object)
    return np.asarray(values, dtype=object)


def as_list(values: Any, name: str) -> list[Any]:
    """Return the items of an ordered sequence. `name` is the argument's, for errors."""
    if isinstance(values, str | bytes):
        raise ValueError(f"{name} must be a sequence, not a single string; put it in a list")
    if hasattr(values, "__array__") and not isinstance(values, np.ndarray):
        values = as_objects(values)
    if isinstance(values, np.ndarray) and values.ndim:
        are_times = values.dtype.kind in "mM"  # which `tolist` may turn into integers
        return list(values) if are_times else values.tolist()
    has_no_order = isinstance(values, Mapping | set | frozenset | np.ndarray)
    if has_no_order or not isinstance(values, Iterable):
        raise ValueError(f"{name} must be a sequence in row order, not {type(values).__name__}")
    return list(values)


def are_present(values: Array) -> Flags:
    """Return whether each of an array's objects is other than None."""
    return np.not_equal(values, np.array(None))


def object_array(values: Sequence[Any]) -> Array:
    """Return a 1-D array of the values, even if they are tuples."""
    return np.fromiter(values, dtype=object, count=len(values))
