"""A text or record as the store holds it, and the key that its copies share."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ..._io.frames import is_frame
from ..._utils.values import as_list, is_missing, plain
from ..questions import text_key


def rows_of(X: Any) -> list[Any]:
    """Return a user's texts, records or table as a list of strings, or of dicts."""
    if is_frame(X):
        return list(nw.from_native(X, eager_only=True).iter_rows(named=True))
    rows = as_list(X, "X")
    if all(isinstance(row, Mapping) for row in rows):
        return [dict(row) for row in rows]
    for position, row in enumerate(rows):
        if not isinstance(row, str) and not is_missing(row):
            raise ValueError(
                f"a teacher needs rows that are all texts or all records, and row {position} is "
                f"{row!r:.50}"
            )
    return [str(row) if isinstance(row, str) else "" for row in rows]


def as_json(x: Any) -> Any:
    """Return a text or record in a form that JSON can hold."""
    if not isinstance(x, dict):
        return str(x)
    return {name: _json_value(plain(value)) for name, value in x.items()}


def _json_value(value: Any) -> Any:
    if is_missing(value):
        return None
    if isinstance(value, int | float):
        return value
    if isinstance(value, np.ndarray | list):  # a vector, which a model also reads as a string
        return str(np.asarray(value).tolist())
    return str(value).removesuffix(" 00:00:00")  # a date needs no time


def as_record(x: Any) -> dict[str, Any]:
    return {"text": x} if type(x) is str else x


def row_key(x: Any) -> str:
    """Return a hash of a stored row. Spacing, blank fields and their order do not change it."""
    fields = []
    for name, value in as_record(x).items():
        if type(value) is float and value.is_integer():
            value = int(value)
        if value is not None and (words := text_key(str(value))):
            fields.append((str(name), words))
    return hashlib.sha256(json.dumps(sorted(fields)).encode()).hexdigest()[:24]


#: The key of a blank text or record, about which no teacher is asked.
BLANK_KEY = row_key("")
