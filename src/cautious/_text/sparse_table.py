"""Whole tables as lists of classes, for a text model that has many."""

from typing import Any

import numpy as np
from scipy import sparse

from .._persistence import schema
from ..kernels._reference.text.lists import entries_of, room_for
from ..kernels._structures import Array, Int32s, Int64s
from ..kernels._tables import Lists

#: Each row's length, then the classes and the values of one row after another.
Entries = tuple[Int32s, Int32s, Array]
SAVED = "list_lengths", "list_classes", "list_values"  # their names in a file
_BLOCK = 2**14  # rows at a time, so that no temporary array is as large as the table


def _empty(lengths: Array, n_rows: int, n_entries: int, most: int) -> Lists:
    rooms, spans = room_for(lengths), np.zeros((n_rows, 2), np.int32)
    spans[: len(lengths)] = np.c_[rooms.cumsum() - rooms, lengths]
    held = int(rooms.sum())
    size, counters = max(n_entries, held) + 1, np.array([held, held, most], np.int64)
    return Lists(spans, np.zeros(size, np.int32), np.zeros((size, 2), np.float32), counters)


def from_entries(entries: Entries, n_rows: int, most: int) -> Lists:
    lengths, classes, values = entries
    lists = _empty(lengths, n_rows, 0, most)
    places = entries_of(lists.spans)
    lists.classes[places], lists.values[places] = classes, values
    return lists


def to_entries(lists: Lists, n_rows: int) -> Entries:
    places = entries_of(lists.spans[:n_rows])
    return lists.spans[:n_rows, 1].copy(), lists.classes[places], lists.values[places]


def of_cells(cells: Array) -> Entries:
    """The numbers of a dense table that are not zero."""
    rows, classes = np.nonzero(cells[:, :, 1:].any(axis=1))
    lengths = np.bincount(rows, minlength=len(cells)).astype(np.int32)
    return lengths, classes.astype(np.int32), cells[rows, :, 1 + classes]


def moved(lists: Lists, rows: Int64s | slice, n_rows: int, n_entries: int, most: int) -> Lists:
    """These rows, without the gaps that growing has left, and with room for so many of each."""
    spans = lists.spans[rows]
    new = _empty(spans[:, 1], n_rows, n_entries, most)
    pairs, old_pairs = new.values.view(np.int64)[:, 0], lists.values.view(np.int64)[:, 0]
    for start in range(0, len(spans), _BLOCK):
        block = spans[start : start + _BLOCK]
        old, places = entries_of(block), entries_of(new.spans[start : start + len(block)])
        new.classes[places], pairs[places] = lists.classes[old], old_pairs[old]
    return new


def regrouped(entries: Entries, numbers: Int64s) -> Entries:
    """Class k becomes `numbers[k]`, or goes if that is -1.

    The profiles of classes that merge add up. A term's linear weight is that of those which have
    met it, by its mass in each, or else the mean of all. A sum would make the class far too bold.
    """
    lengths, classes, values = entries
    is_kept = numbers[classes] >= 0
    cells = (np.repeat(np.arange(len(lengths)), lengths) << 32 | numbers[classes])[is_kept]
    order = np.argsort(cells, kind="stable")
    cells, values = cells[order], values[is_kept][order]
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    linear, masses = values[:, 0], np.square(values[:, 1], dtype=np.float64)
    sums, weighted, masses = (np.add.reduceat(x, starts) for x in (linear, linear * masses, masses))
    cells = cells[starts]
    means = sums / np.bincount(numbers[numbers >= 0], minlength=1)[cells & 2**32 - 1]
    linear = np.divide(weighted, masses, means, where=masses > 0)
    values = np.c_[linear, np.sqrt(masses)].astype(np.float32)
    lengths = np.bincount(cells >> 32, minlength=len(lengths)).astype(np.int32)
    return lengths, (cells & 2**32 - 1).astype(np.int32), values


def restored(saved: Any, n_rows: int, n_classes: int) -> Entries:
    lengths = schema.array(np.int32, n_rows, low=0).load(saved["list_lengths"], {})
    n = int(lengths.sum(dtype=np.int64))
    classes = schema.array(np.int32, n, low=0, high=n_classes - 1).load(saved["list_classes"], {})
    values = schema.array(np.float32, n, 2, low=-1e25, high=1e25).load(saved["list_values"], {})
    schema.within(values[:, 1], 0, 1e15)
    pattern = sparse.csr_array((values[:, 0], classes, np.r_[0, lengths.cumsum()]), (n_rows, 2**17))
    schema.expect(pattern.has_canonical_format and not lengths[0], "a list is out of order")
    return lengths, classes, values
