"""Python values as JSON, with their arrays kept beside it.

Anything but null, a boolean, a finite number, a string or a list is an object with one key, its
tag. Reading builds only the types that are listed here or in a table of records, and runs none of
a record's code.
"""

import math
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from scipy import sparse

from .._matrices import sparse_rows
from .._values import object_array
from ..kernels._structures import Array


class Record(NamedTuple):
    """A class that is saved as these attributes, in this order."""

    kind: type
    fields: str  # split by spaces


def _numpy_time(kind: type) -> tuple[type, Callable[[Any], Any], Callable[[Any], Any]]:
    return (
        kind,
        lambda value: [int(value.astype(np.int64)), np.datetime_data(value.dtype)[0]],
        lambda saved: kind(int(saved[0]), str(saved[1])),
    )


#: The labels, ids and categories that JSON lacks: each tag's type, writer and reader.
_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, str, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, lambda saved: Decimal(str(saved))),
    "uuid": (UUID, str, UUID),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (
        timedelta,
        lambda value: [value.days, value.seconds, value.microseconds],
        lambda saved: timedelta(*saved),
    ),
    "datetime64": _numpy_time(np.datetime64),
    "timedelta64": _numpy_time(np.timedelta64),
}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "frozenset": frozenset}


class Tree:
    """Writes values, adding to `arrays`, or reads them back."""

    def __init__(self, arrays: dict[str, Array], records: Mapping[str, Record]) -> None:
        self.arrays, self.records = arrays, records
        self.tags = {record.kind: tag for tag, record in records.items()}

    def write(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind not in "mM":
            value = value.item()
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [self.write(item) for item in value]
        if kind in (tuple, frozenset):
            return {kind.__name__: self.write(list(value))}
        if kind is dict:
            return {"dict": self.write([list(value), list(value.values())])}
        if kind in self.tags:
            fields = self.records[self.tags[kind]].fields.split()
            return {self.tags[kind]: {name: self.write(getattr(value, name)) for name in fields}}
        if isinstance(value, np.ndarray):
            return self._write_array(value)
        if sparse.issparse(value):
            rows = value.tocsr()
            return {"csr": self.write([rows.data, rows.indices, rows.indptr, list(rows.shape)])}
        for tag, (scalar, write, read) in _SCALARS.items():
            if isinstance(value, scalar) and (kind is float or read(write(value)) == value):
                return {tag: write(value)}
        raise ValueError(f"{value!r}, of type {kind.__name__}, has no saved form; use pickle")

    def _write_array(self, array: Array) -> Any:
        if array.dtype == object:
            return {"objects": self.write(array.tolist())}
        name = str(len(self.arrays))
        as_int64 = array.dtype.kind in "iu" and array.dtype != np.int32  # ids of any width
        self.arrays[name] = array.astype(np.int64, copy=False) if as_int64 else array
        return {"array": name}

    def read(self, saved: Any) -> Any:
        if isinstance(saved, list):
            return [self.read(item) for item in saved]
        if not isinstance(saved, dict):
            return saved
        ((tag, content),) = saved.items()
        if tag in _SCALARS:
            return _SCALARS[tag][2](content)
        if tag in self.records:
            return self._read_record(self.records[tag], content)
        if tag == "array":  # each is used once, so that a small file cannot fill memory
            return finite(self.arrays.pop(content)).copy()
        items = self.read(list(content))
        if tag == "csr":
            data, indices, indptr, shape = items
            matrix = sparse_rows(sparse.csr_array((data, indices, indptr), tuple(shape)), tag)
            return matrix.astype(np.float64)
        if tag == "dict":
            return dict(zip(*items, strict=True))
        return object_array(items) if tag == "objects" else _COLLECTIONS[tag](items)

    def _read_record(self, record: Record, content: Any) -> Any:
        fields = {name: self.read(content[name]) for name in record.fields.split()}
        if issubclass(record.kind, tuple):
            return record.kind(**fields)
        value: Any = object.__new__(record.kind)
        vars(value).update(fields)
        return value


def finite(array: Array) -> Array:
    expect(array.dtype.kind != "f" or np.isfinite(array).all(), "an array is not finite")
    return array


def expect(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def shaped(array: Any, dtype: Any, *shape: int | None) -> Array:
    """An array that compiled code can trust to have this type and shape. None is any length."""
    expect(
        isinstance(array, np.ndarray)
        and array.dtype == dtype
        and array.ndim == len(shape)
        and all(n in (None, have) for n, have in zip(shape, array.shape, strict=True)),
        "an array has the wrong type or shape",
    )
    return finite(array)


def within(array: Array, low: float, high: float) -> Array:
    expect(((low <= array) & (array <= high)).all(), "an array is out of range")
    return array
