"""The names of a graph's nodes."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from .._utils.labels import label_array
from .._utils.messages import warn
from .._utils.values import as_list, is_missing, object_array, plain
from ..kernels._structures import Array, Int64s


def id_array(values: Any, name: str) -> Array:
    """Return ids as integers if they all are, and otherwise as objects. `name` is for errors."""
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and np.ndim(values) == 1:
        array = np.asarray(values)
        if dtype.kind == "i" or (dtype.kind == "u" and array.max(initial=0) < 2**63):
            return array
    items = as_list(values, name)
    if not set(map(type, items)) <= {int, str}:
        items = _checked_ids(items, name)
    if not items:
        return np.zeros(0, np.int64)
    if set(map(type, items)) == {int} and min(items) >= -(2**63) and max(items) < 2**63:
        return label_array(items)
    return object_array(items)


def _checked_ids(items: list[Any], name: str) -> list[Any]:
    """Return ids of any types as plain Python values, and refuse any that cannot name a node."""
    ids = [plain(item) for item in items]
    # pandas and text files turn integers into floats, which equal them as dict keys do.
    ids = [int(id) if isinstance(id, float) and id.is_integer() else id for id in ids]
    for row, id in enumerate(ids):
        if is_missing(id):
            raise ValueError(f"{name} has a missing id ({id!r}) in row {row}")
        try:
            hash(id)
        except TypeError:
            raise ValueError(f"{name} has {id!r} in row {row}, which is no id") from None
    return ids


def warn_if_reordered(table: Any, ids: Array, name: str) -> None:
    """Warn if a pandas index has the ids in another order, since rows are matched by position."""
    if not hasattr(table, "loc") or type(table.index).__name__ == "RangeIndex":
        return
    index = table.index.tolist()
    wanted = ids.tolist()
    if index != wanted and set(index) == set(wanted):
        warn(
            f"the index of {name} holds the nodes' ids in another order, but rows are matched by "
            f"position; to match them by id, pass {name}.loc[ids]"
        )


class Ids:
    """Node ids, and their positions. `values` is None where each id is its position."""

    def __init__(self, n: int, values: Array | None = None) -> None:
        self.n = n
        self.values = values

    @classmethod
    def read(cls, ids: Any) -> "Ids":
        values = id_array(ids, "ids").copy()
        if values.dtype != object and np.array_equal(values, np.arange(len(values))):
            return cls(len(values))
        result = cls(len(values), values)
        if len(result.positions) < len(values):
            repeated, times = Counter(values.tolist()).most_common(1)[0]
            raise ValueError(f"ids must be distinct, but {repeated!r} is repeated {times} times")
        return result

    @cached_property
    def positions(self) -> dict[Any, int]:
        """Each id's position. It is large, so it is made on first use and never pickled."""
        return dict(zip(self.at(np.arange(self.n)).tolist(), range(self.n), strict=True))

    def at(self, positions: Array) -> Array:
        """Return the ids at some positions."""
        return positions.copy() if self.values is None else self.values[positions]

    def find(self, ids: Array) -> Int64s:
        """Return the position of each id, or -1 where it is not a node."""
        has_objects = self.values is not None and self.values.dtype == object
        if has_objects or ids.dtype == object or not self.n:
            return np.array([self.positions.get(i, -1) for i in ids.tolist()], np.int64)
        ids = ids.astype(np.int64, copy=False)
        if self.values is None:
            return np.where((ids >= 0) & (ids < self.n), ids, -1)
        order = np.argsort(self.values)
        nearest = order[np.minimum(np.searchsorted(self.values[order], ids), self.n - 1)]
        return np.where(self.values[nearest] == ids, nearest, -1)

    def __getstate__(self) -> dict[str, Any]:
        return {"n": self.n, "values": self.values}
