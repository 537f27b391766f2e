"""A model's state in one file: JSON and named arrays, between a header and a checksum.

Anything but null, a boolean, a finite number, a string or a list is an object with one key, its
tag. Reading builds only the types that are listed here.
"""

import math
import os
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from operator import attrgetter
from typing import Any
from uuid import UUID

import numpy as np

from .._utils.values import object_array
from ..kernels._structures import Array
from .atomic import replacing


def _numpy_time(kind: type) -> tuple[type, Callable[[Any], Any], Callable[[Any], Any]]:
    return (
        kind,
        lambda value: [int(value.astype(np.int64)), np.datetime_data(value.dtype)[0]],
        lambda saved: kind(int(saved[0]), str(saved[1])),
    )


_timedelta_parts = attrgetter("days", "seconds", "microseconds")
#: The labels, ids and categories that JSON lacks: each tag's type, writer and reader.
_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, str, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, lambda saved: Decimal(str(saved))),
    "uuid": (UUID, str, UUID),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (timedelta, _timedelta_parts, lambda saved: timedelta(*saved)),
    "datetime64": _numpy_time(np.datetime64),
    "timedelta64": _numpy_time(np.timedelta64),
}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "frozenset": frozenset}


def to_json(value: Any, arrays: dict[str, Array], name: str = "") -> Any:
    """An array is added to `arrays`, under the name of its field if that is free."""
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return [to_json(item, arrays) for item in value]
    if kind in (tuple, frozenset):
        return {kind.__name__: to_json(list(value), arrays)}
    if kind is dict and all(type(key) is str for key in value):
        return {"record": {key: to_json(item, arrays, key) for key, item in value.items()}}
    if kind is dict:
        return {"dict": to_json([list(value), list(value.values())], arrays)}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": to_json(value.tolist(), arrays)}
    if isinstance(value, np.ndarray):
        name = name if name.isidentifier() and name not in arrays else str(len(arrays))
        arrays[name] = value
        return {"array": name}
    for tag, (scalar, write, read) in _SCALARS.items():
        if isinstance(value, scalar) and (kind is float or read(write(value)) == value):
            return {tag: write(value)}
    raise ValueError(f"{value!r}, of type {kind.__name__}, has no saved form; use pickle")


def from_json(saved: Any, arrays: dict[str, Array]) -> Any:
    """Each array is taken out of `arrays`, so that a small file cannot fill memory."""
    if isinstance(saved, list):
        return [from_json(item, arrays) for item in saved]
    if not isinstance(saved, dict):
        return saved
    ((tag, content),) = saved.items()
    if tag in _SCALARS:
        return _SCALARS[tag][2](content)
    if tag == "array":
        return arrays.pop(content)
    if tag == "record":
        return {key: from_json(item, arrays) for key, item in content.items()}
    items = from_json(list(content), arrays)
    if tag == "dict":
        return dict(zip(*items, strict=True))
    return object_array(items) if tag == "objects" else _COLLECTIONS[tag](items)


MAGIC, VERSION = b"CAUTIOUS", 3
_HEADER = struct.Struct("<8sIIQ")  # magic, version, number of arrays, size of the file
_ENTRY = struct.Struct("<32s4sI3Q")  # name, type, dimensions, shape
_CHECKSUM = struct.Struct("<I")
_TYPES = "b1", "u1", "i4", "i8", "f4", "f8"


def _pieces(name: str, array: Array) -> Iterator[Any]:
    kind = array.dtype.str[1:]
    if kind not in _TYPES or array.ndim > 3 or len(name) > 31:
        raise TypeError(f"{name}, a {array.ndim}-D array of {array.dtype}, has no saved form")
    yield _ENTRY.pack(name.encode(), kind.encode(), array.ndim, *(*array.shape, 1, 1, 1)[:3])
    yield np.ascontiguousarray(array, f"<{kind}").reshape(-1).view(np.uint8).data
    yield bytes(-array.nbytes % 8)


def write(path: str | os.PathLike[str], arrays: Mapping[str, Array]) -> None:
    pieces = [piece for name, array in arrays.items() for piece in _pieces(name, array)]
    size = _HEADER.size + sum(map(len, pieces)) + _CHECKSUM.size
    checksum = 0
    with replacing(path) as file:
        for piece in (_HEADER.pack(MAGIC, VERSION, len(arrays), size), *pieces):
            file.write(piece)
            checksum = zlib.crc32(piece, checksum)
        file.write(_CHECKSUM.pack(checksum))


def read(path: str | os.PathLike[str]) -> tuple[int, dict[str, Array]]:
    """The format, and the arrays as read-only views of the file's bytes."""
    with open(path, "rb") as file:
        header = file.read(_HEADER.size)
        if not header or not MAGIC.startswith(header[: len(MAGIC)]):
            raise ValueError("it is not a model saved by cautious")
        if len(header) < _HEADER.size:
            raise ValueError("it is cut short")
        _, version, n_arrays, size = _HEADER.unpack(header)
        if version > VERSION:
            problem = f"it has the newer format {version}, and this release reads up to {VERSION}"
            raise ValueError(f"{problem}; upgrade cautious")
        body = memoryview(file.read())
    if len(body) < max(size - _HEADER.size, _CHECKSUM.size):
        raise ValueError(f"it is cut short: it has {len(header) + len(body):,} bytes of {size:,}")
    body, (checksum,) = body[: -_CHECKSUM.size], _CHECKSUM.unpack(body[-_CHECKSUM.size :])
    is_whole = version > 0 and size == len(header) + len(body) + _CHECKSUM.size
    if not is_whole or zlib.crc32(body, zlib.crc32(header)) != checksum:
        raise ValueError("it is damaged or was altered: its checksum does not match")
    return version, _entries(body, n_arrays)


def _entries(body: memoryview, n_arrays: int) -> dict[str, Array]:
    arrays, at = {}, 0
    while at + _ENTRY.size <= len(body):
        name, kind, ndim, *shape = _ENTRY.unpack_from(body, at)
        name, kind = (text.rstrip(b"\0").decode("latin-1") for text in (name, kind))
        at, count = at + _ENTRY.size, math.prod(shape[:ndim])
        is_possible = kind in _TYPES and ndim <= 3 and max(shape) <= 2**40
        if not is_possible or count * int(kind[1]) > len(body) - at:
            raise ValueError(f"it is damaged: the array {name!r} is malformed")
        flat = np.frombuffer(body, "u1" if kind == "b1" else f"<{kind}", count, at)
        values = flat != 0 if kind == "b1" else flat.astype(kind, copy=False)
        arrays[name] = values.reshape(shape[:ndim])
        at += -(-flat.nbytes // 8) * 8
    if at != len(body) or len(arrays) != n_arrays:
        raise ValueError("it is damaged: its arrays do not fill it")
    return arrays
