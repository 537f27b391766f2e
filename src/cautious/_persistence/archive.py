"""A model's state in one file: JSON and named arrays, between a header and a checksum.

In the JSON, anything but null, a boolean, a finite number, a string or a list is an object with one
key, its tag. Reading builds only the types that are listed here.
"""

import math
import os
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from operator import attrgetter
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from .._utils.values import object_array
from ..kernels._structures import Array
from .atomic import replacing

MAGIC = b"CAUTIOUS"
VERSION = 3
_HEADER = struct.Struct("<8sIIQ")  # magic, version, number of arrays, size of the file
_ENTRY = struct.Struct("<32s4sI3Q")  # name, type, dimensions, shape
_CHECKSUM = struct.Struct("<I")
_TYPES = "b1", "u1", "i4", "i8", "f4", "f8"  # NumPy's codes: a kind, and a size in bytes
_MAX_NAME = 31  # characters, since an entry's name ends in a zero byte
_MAX_DIMENSIONS = 3  # that an entry has room for
_MAX_LENGTH = 2**40  # of a dimension, which an empty array's size does not bound
_ALIGNMENT = 8  # bytes, so that any array can be read in place


# The file


def write(
    path: str | os.PathLike[str], arrays: Mapping[str, Array], *, is_private: bool = False
) -> None:
    """Write named arrays in the current format, replacing any older file in one step."""
    pieces = [piece for name, array in arrays.items() for piece in _array_pieces(name, array)]
    size = _HEADER.size + sum(map(len, pieces)) + _CHECKSUM.size
    checksum = 0
    with replacing(path, is_private=is_private) as file:
        for piece in (_HEADER.pack(MAGIC, VERSION, len(arrays), size), *pieces):
            file.write(piece)
            checksum = zlib.crc32(piece, checksum)
        file.write(_CHECKSUM.pack(checksum))


def _array_pieces(name: str, array: Array) -> Iterator[Any]:
    """Yield the bytes of an array's entry, of its values and of the padding after them."""
    dtype = array.dtype.str[1:]
    if dtype not in _TYPES or array.ndim > _MAX_DIMENSIONS or len(name) > _MAX_NAME:
        raise TypeError(f"{name}, a {array.ndim}-D array of {array.dtype}, has no saved form")
    padded_shape = array.shape + (1,) * (_MAX_DIMENSIONS - array.ndim)
    yield _ENTRY.pack(name.encode(), dtype.encode(), array.ndim, *padded_shape)
    yield np.ascontiguousarray(array, f"<{dtype}").reshape(-1).view(np.uint8).data
    yield bytes(_padding(array.nbytes))


def _padding(n_bytes: int) -> int:
    return -n_bytes % _ALIGNMENT


def read(path: str | os.PathLike[str]) -> tuple[int, dict[str, Array]]:
    """Return a file's format, and its arrays as read-only views of its bytes."""
    with open(path, "rb") as file:
        header = file.read(_HEADER.size)
        if not header or not MAGIC.startswith(header[: len(MAGIC)]):
            raise ValueError("it is not a model saved by cautious")
        if len(header) < _HEADER.size:
            raise ValueError("it is cut short")
        _, version, n_arrays, stated_size = _HEADER.unpack(header)
        if version > VERSION:
            problem = f"it has the newer format {version}, and this release reads up to {VERSION}"
            raise ValueError(f"{problem}; upgrade cautious")
        rest = memoryview(file.read())
    size = len(header) + len(rest)
    if size < stated_size or len(rest) < _CHECKSUM.size:
        raise ValueError(f"it is cut short: it has {size:,} bytes of {stated_size:,}")
    body = rest[: -_CHECKSUM.size]
    (checksum,) = _CHECKSUM.unpack(rest[-_CHECKSUM.size :])
    if version == 0 or size != stated_size or zlib.crc32(body, zlib.crc32(header)) != checksum:
        raise ValueError("it is damaged or was altered: its checksum does not match")
    return version, _read_arrays(body, n_arrays)


def _read_arrays(body: memoryview, n_arrays: int) -> dict[str, Array]:
    arrays = {}
    offset = 0
    while offset + _ENTRY.size <= len(body):
        raw_name, raw_dtype, ndim, *shape = _ENTRY.unpack_from(body, offset)
        offset += _ENTRY.size
        name = raw_name.rstrip(b"\0").decode("latin-1")
        dtype = raw_dtype.rstrip(b"\0").decode("latin-1")
        count = math.prod(shape[:ndim])
        is_possible = dtype in _TYPES and ndim <= _MAX_DIMENSIONS and max(shape) <= _MAX_LENGTH
        if not is_possible or count * int(dtype[1]) > len(body) - offset:
            raise ValueError(f"it is damaged: the array {name!r} is malformed")
        if dtype == "b1":  # NumPy assumes that a boolean's byte is 0 or 1
            values = np.frombuffer(body, np.uint8, count, offset) != 0
        else:
            values = np.frombuffer(body, f"<{dtype}", count, offset).astype(dtype, copy=False)
        arrays[name] = values.reshape(shape[:ndim])
        offset += values.nbytes + _padding(values.nbytes)
    if offset != len(body) or len(arrays) != n_arrays:
        raise ValueError("it is damaged: its arrays do not fill it")
    return arrays


# The JSON


class _Scalar(NamedTuple):
    """A type that JSON lacks, and its conversions to plain values and back."""

    cls: type
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _numpy_time(cls: type) -> _Scalar:
    """Return the conversions of `datetime64` or `timedelta64`, to a count and a unit."""
    return _Scalar(
        cls,
        lambda value: [int(value.astype(np.int64)), np.datetime_data(value.dtype)[0]],
        lambda saved: cls(int(saved[0]), str(saved[1])),
    )


#: By tag, the other types that a label, an id or a category may have.
_SCALARS = {
    "float": _Scalar(float, str, float),
    "bytes": _Scalar(bytes, bytes.hex, bytes.fromhex),
    "decimal": _Scalar(Decimal, str, lambda saved: Decimal(str(saved))),
    "uuid": _Scalar(UUID, str, UUID),
    "datetime": _Scalar(datetime, datetime.isoformat, datetime.fromisoformat),
    "date": _Scalar(date, date.isoformat, date.fromisoformat),
    "time": _Scalar(time, time.isoformat, time.fromisoformat),
    "timedelta": _Scalar(
        timedelta, attrgetter("days", "seconds", "microseconds"), lambda saved: timedelta(*saved)
    ),
    "datetime64": _numpy_time(np.datetime64),
    "timedelta64": _numpy_time(np.timedelta64),
}
_COLLECTIONS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "frozenset": frozenset,
    "objects": object_array,
}


def to_json(value: Any, arrays: dict[str, Array], name: str = "") -> Any:
    """Return a value as JSON data.

    Each array in it is added to `arrays`, under the `name` of its field if that is free.
    """
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    cls = type(value)
    if value is None or cls in (bool, int, str) or (cls is float and math.isfinite(value)):
        return value
    if cls is list:
        return [to_json(item, arrays) for item in value]
    if cls in (tuple, frozenset):
        return {cls.__name__: to_json(list(value), arrays)}
    if cls is dict and all(type(key) is str for key in value):
        return {"record": {key: to_json(item, arrays, key) for key, item in value.items()}}
    if cls is dict:
        return {"dict": to_json([list(value), list(value.values())], arrays)}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": to_json(value.tolist(), arrays)}
    if isinstance(value, np.ndarray):
        if not name.isidentifier() or name in arrays:
            name = str(len(arrays))
        arrays[name] = value
        return {"array": name}
    for tag, scalar in _SCALARS.items():
        if isinstance(value, scalar.cls):
            saved = scalar.write(value)
            if cls is float or scalar.read(saved) == value:  # NaN does not equal itself
                return {tag: saved}
    raise ValueError(f"{value!r}, of type {cls.__name__}, has no saved form; use pickle")


def from_json(saved: Any, arrays: dict[str, Array]) -> Any:
    """Return the value that `to_json` described.

    Each array is taken out of `arrays`, so that a small file cannot fill memory by repeating one.
    """
    if isinstance(saved, list):
        return [from_json(item, arrays) for item in saved]
    if not isinstance(saved, dict):
        return saved
    ((tag, content),) = saved.items()
    if tag in _SCALARS:
        return _SCALARS[tag].read(content)
    if tag == "array":
        return arrays.pop(content)
    if tag == "record":
        return {key: from_json(item, arrays) for key, item in content.items()}
    items = from_json(list(content), arrays)
    if tag == "dict":
        return dict(zip(*items, strict=True))
    return _COLLECTIONS[tag](items)
