"""Key cells that hold several values, such as the products of an order.

Such a cell has one number among a row's slots, as any other has, which stands for its items' slots.
The row is added to the sums of each item. Each of its summaries is the highest among its items, so
one risky item is not diluted by the others, and their order does not matter.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from .._io.frames import Items
from ..kernels import _backend
from ..kernels._structures import Array, Int32s, Int64s, Reads, Sums, Writes

MAX_KEYS = 16
MOST_ROLES = 3  # keys that draw on the same ids
#: The numbers of lists start here, beyond any slot. A list has one for each role.
FIRST_LIST = 2**30


class KeyLists:
    """The lists that a history has met, each with the first slot of each of its items."""

    def __init__(self) -> None:
        self.numbers: dict[tuple[int, Items], int] = {}  # by domain and items
        # The first places, one for each key, are for the lists of a row that is not kept.
        self._slots: list[Sequence[int]] = [()] * MAX_KEYS
        self._is_used = False

    def copy(self) -> "KeyLists":
        twin = KeyLists()
        twin.numbers, twin._slots = self.numbers.copy(), self._slots.copy()
        twin._is_used = self._is_used
        return twin

    def add(self, domain: int, items: Items, slots: Sequence[int]) -> int:
        """Keep a new list, and return its number."""
        self._slots.append(())
        self.numbers[domain, items] = self.put(len(self._slots) - 1, slots)
        return self.numbers[domain, items]

    def put(self, place: int, slots: Sequence[int]) -> int:
        """Hold a list until another takes its place, and return its number."""
        self._slots[place] = slots
        self._is_used = True
        return FIRST_LIST + MOST_ROLES * place

    def are_among(self, slots: Int32s) -> bool:
        return self._is_used and slots.max(initial=0) >= FIRST_LIST

    def expanded(self, slots: Int32s) -> tuple[Int64s, Int32s]:
        """Return each row of `slots` once for each item of its longest list, with its position.

        A key that has no further item is negative there.
        """
        if not self.are_among(slots):
            return np.arange(len(slots)), slots
        rows, columns = np.nonzero(slots >= FIRST_LIST)
        places, roles = np.divmod(slots[rows, columns] - FIRST_LIST, MOST_ROLES)
        lists = list(map(self._slots.__getitem__, places.tolist()))
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
        heights = np.ones(len(slots), np.int64)
        np.maximum.at(heights, rows, lengths)
        starts = heights.cumsum() - heights

        expanded = np.full((heights.sum(), slots.shape[1]), -1, np.int32)
        expanded[starts] = slots
        items = np.fromiter(chain.from_iterable(lists), np.int32) + roles.repeat(lengths)
        offsets = (starts[rows] - (lengths.cumsum() - lengths)).repeat(lengths)
        expanded[offsets + np.arange(len(items)), columns.repeat(lengths)] = items
        return np.arange(len(slots)).repeat(heights), expanded

    def decayed_sums(
        self, sums: Sums, writes: Writes | None, reads: Reads | None, out: Array, column: int
    ) -> bool:
        """Do what the kernel of this name does, for rows that may hold lists."""
        run = _backend.active.decayed_sums
        if writes is not None and self.are_among(writes.slots):
            rows, slots = self.expanded(writes.slots)
            writes = Writes(writes.times[rows], slots, writes.values[rows])
        if reads is None or not self.are_among(reads.slots):
            return run(sums, writes, reads, out, column)

        rows, slots = self.expanded(reads.slots)
        starts = rows.searchsorted(np.arange(len(reads.times)))
        slots = np.where(slots < 0, slots[starts[rows]], slots)  # a repeat changes no maximum
        width = slots.shape[1] * sums.width
        of_items = np.empty((len(rows), width), np.float32)
        is_in_order = run(
            sums, writes, Reads(reads.times[rows], slots, reads.cutoffs[rows]), of_items, 0
        )
        out[: len(starts), column : column + width] = np.maximum.reduceat(of_items, starts)
        return is_in_order
