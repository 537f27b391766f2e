"""Validation of users' arguments. It runs before either backend, so both give the same errors.

A function here returns the value in the form that the kernels take, or raises a ValueError that
calls the argument by `name`.
"""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from ._structures import Array, Floats

#: The largest count or weight taken, far enough from overflow that sums and squares are safe.
MAX_VALUE = 1e100
MAX_INT32 = 2**31 - 1


def whole_number(value: Any, name: str, low: int, high: float = math.inf) -> int:
    """Return an integer from `low` to `high`. A bool is refused."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be an integer {limits}, not {value!r}")
    return int(value)


def real_number(value: Any, name: str, low: float, high: float = math.inf) -> float:
    """Return a number from `low` to `high`. A bool or NaN is refused."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        limits = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a number {limits}, not {value!r}")
    return float(value)


def switch(value: Any, name: str) -> bool:
    """Return a Python or NumPy bool as a Python bool."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(value: Any, name: str, *choices: str) -> str:
    """Return a string that is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def same_length(**sequences: Any) -> None:
    """Require sequences of one length. The keywords name them in the error."""
    lengths = {name: len(sequence) for name, sequence in sequences.items()}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(f"lengths differ: {listed}")


def _array(values: Any, name: str, ndim: int, kinds: str, wanted: str) -> Array:
    """Return an array whose dtype is of one of NumPy's `kinds`, which `wanted` puts in words."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a {ndim}-D array of {wanted}: {error}") from error
    if array.ndim != ndim:
        raise ValueError(f"{name} must be {ndim}-D, but has shape {array.shape}")
    if not array.size and array.dtype.kind not in kinds:
        return np.zeros(array.shape, np.int64)
    if array.dtype.kind not in kinds:
        raise ValueError(f"{name} must hold {wanted}, not {array.dtype.name}")
    return array


def packed(array: Array, dtype: Any) -> Array:
    """Return a contiguous, aligned array of `dtype`, as C takes it. It is copied only if needed."""
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    return np.array(array, dtype, order="C")


def integers(values: Any, name: str, low: int, high: int) -> Array:
    """Return a packed 1-D array of int32 or int64, all from `low` to `high`."""
    array = _array(values, name, 1, "iu", "integers")
    if low == 0 and array.dtype in (np.int32, np.int64) and high <= np.iinfo(array.dtype).max:
        # Without its sign, a negative number is huge: one pass finds both faults.
        is_outside = array.size and array.view(f"u{array.itemsize}").max() > high
    else:
        is_outside = array.size and (array.min() < low or array.max() > high)
    if is_outside:
        first = np.flatnonzero((array < low) | (array > high))[0]
        raise ValueError(f"{name}[{first}] is {array[first]}, out of the range {low} to {high}")
    return packed(array, np.int32 if array.dtype == np.int32 else np.int64)


def offsets(values: Any, name: str, n_entries: int) -> Array:
    """Return the `indptr` of a compressed sparse matrix that has `n_entries`."""
    array = integers(values, name, 0, n_entries)
    if not array.size or array[0] != 0 or array[-1] != n_entries:
        raise ValueError(f"{name} must start at 0 and end at the length of indices, {n_entries}")
    if (array[1:] < array[:-1]).any():
        raise ValueError(f"{name} must not decrease")
    return array


def floats(values: Any, name: str, ndim: int = 1) -> Floats:
    """Return a packed float64 array of any numbers, NaN and infinity included."""
    return packed(_array(values, name, ndim, "biuf", "numbers"), np.float64)


def amounts(values: Any, name: str, ndim: int = 1, high: float = MAX_VALUE) -> Floats:
    """Return a packed float64 array of counts, weights or probabilities, from 0 to `high`."""
    array = floats(values, name, ndim)
    # As integers, the bits of NaN and of negative numbers are above those of any limit.
    if array.size and array.view(np.uint64).max() > np.float64(high).view(np.uint64):
        smallest, largest = array.min(), array.max()
        if math.isnan(smallest):
            raise ValueError(f"{name} contains NaN")
        if math.isinf(smallest) or math.isinf(largest):
            raise ValueError(f"{name} contains infinity")
        if smallest < 0:  # scikit-learn's checks look for the first four words
            raise ValueError(f"Negative values in data: {name} has the negative value {smallest:g}")
        if largest > high:
            raise ValueError(f"{name} contains {largest:g}, out of the range 0 to {high:g}")
    return array
