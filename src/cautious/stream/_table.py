"""What the tables of all stream models share: their limits, and their saved form."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .._storage.schema import array, expect
from ..kernels._structures import Array
from ..kernels._tables import SEEN, Table

MAX_CLASSES = 2**16
MAX_COUNT = 2**62


class GrowingTable(Table, ABC):
    def check_room(self, n_classes: int) -> None:
        if n_classes > MAX_CLASSES:
            raise ValueError(
                f"a model holds at most {MAX_CLASSES:,} classes; is y a column of ids?"
            )

    def cover(self, n_columns: int) -> None:
        """Make columns below `n_columns` learnable."""

    @abstractmethod
    def reserve_classes(self, n_classes: int) -> None:
        """Make room for `n_classes` in all."""

    @abstractmethod
    def to_state(self) -> dict[str, Any]: ...

    @abstractmethod
    def restore(self, saved: Any, n_classes: int) -> None:
        """Check what `to_state` gave, and take it up."""


def packed(state: dict[str, Any]) -> dict[str, Any]:
    """Most cells are zero, so a bit for each says which are stored."""
    is_stored = state["cells"] != 0
    return state | {
        "shape": np.array(is_stored.shape, np.int64),
        "stored": np.packbits(is_stored, bitorder="little"),
        "cells": state["cells"][is_stored],
        "counters": state["counters"][SEEN:],
    }


def unpacked(
    saved: Any, n_classes: int, row: tuple[int, int], dtype: Any, keys: str
) -> dict[str, Any]:
    """`row` is the shape of a row of cells, and `keys` the field that names the rows."""

    def read(name: str, *form: Any, low: float = 0, high: float = MAX_COUNT) -> Array:
        return array(*form, low=low, high=high).load(saved[name], {})

    shape = read("shape", np.int64, 3, high=2**31).tolist()
    expect(shape[0] > 0 and tuple(shape[1:]) == row, "the table has the wrong shape")
    size = math.prod(shape)
    bits = read("stored", np.uint8, -(-size // 8))
    is_stored = np.unpackbits(bits, count=size, bitorder="little").view(np.bool_).reshape(shape)
    cells = np.zeros(shape, dtype)
    cells[is_stored] = read("cells", dtype, int(is_stored.sum()), low=-1e308, high=1e308)
    expect(not cells[0].any(), "the row of unseen words is not zero")
    names = read(keys, np.int32, shape[0], low=-(2**31))
    expect(np.diff(np.sort(names[1:])).all(), "a word has two rows")
    return {
        "cells": cells,
        keys: names,
        "sizes": read("sizes", np.float64, n_classes),
        "declared": read("declared", np.bool_, n_classes),
        "counters": np.r_[shape[0], n_classes, read("counters", np.int64, 2)],
    }
