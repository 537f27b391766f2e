"""The sparse layout of a table of terms, for a text model that has many classes.

In it, a term lists only the classes that it has met. The kernels change the lists one document at a
time. This module builds, compacts and saves them whole.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._online.fitted_state import MAX_CLASSES
from .._persistence import schema
from ..kernels._reference.text.lists import entries_of, room_for
from ..kernels._structures import Array, Int32s, Int64s
from ..kernels._tables import Lists

#: The bounds of a table's saved numbers, in either layout. The roots in a profile get squared.
MAX_VALUE = 1e25
MAX_ROOT = 1e15
_ROWS_PER_BLOCK = 2**14  # so that no temporary array is as large as the table


class Entries(NamedTuple):
    """A table's lists, one row's after another, with no spare room."""

    lengths: Int32s  # (rows,)
    classes: Int32s  # (entries,), rising within a row
    values: Array  # (entries, 2) of float32: a linear weight, and the root of a profile's mass


def entries_from_cells(cells: Array) -> Entries:
    """Return the numbers of a dense table, for each term and class where they are not both zero."""
    rows, classes = np.nonzero(cells[:, :, 1:].any(axis=1))
    lengths = np.bincount(rows, minlength=len(cells)).astype(np.int32)
    return Entries(lengths, classes.astype(np.int32), cells[rows, :, 1 + classes])


def entries_from_lists(lists: Lists, n_rows: int) -> Entries:
    spans = lists.spans[:n_rows]
    positions = entries_of(spans)
    return Entries(spans[:, 1].copy(), lists.classes[positions], lists.values[positions])


def lists_from_entries(entries: Entries, row_room: int, max_entries: int) -> Lists:
    lists = _zeros(entries.lengths, row_room, 0, max_entries)
    positions = entries_of(lists.spans)
    lists.classes[positions] = entries.classes
    lists.values[positions] = entries.values
    return lists


def compacted(
    lists: Lists, rows: Int64s | slice, row_room: int, entry_room: int, max_entries: int
) -> Lists:
    """Return a copy of some rows' lists, without the gaps that growing has left."""
    old_spans = lists.spans[rows]
    compact = _zeros(old_spans[:, 1], row_room, entry_room, max_entries)
    # An entry's two float32 values move faster as one int64.
    old_pairs = lists.values.view(np.int64)[:, 0]
    new_pairs = compact.values.view(np.int64)[:, 0]
    for start in range(0, len(old_spans), _ROWS_PER_BLOCK):
        block = slice(start, min(start + _ROWS_PER_BLOCK, len(old_spans)))
        old_positions = entries_of(old_spans[block])
        new_positions = entries_of(compact.spans[block])
        compact.classes[new_positions] = lists.classes[old_positions]
        new_pairs[new_positions] = old_pairs[old_positions]
    return compact


def regrouped(entries: Entries, new_numbers: Int64s) -> Entries:
    """Return entries in which class k is `new_numbers[k]`, or is gone if that is -1.

    The profiles of classes that merge add up. A term's linear weight is the mean of those classes
    that have met it, by its mass in each, or else the plain mean of them all. A sum would make the
    merged class far too confident.
    """
    n_rows = len(entries.lengths)
    rows = np.repeat(np.arange(n_rows), entries.lengths)
    classes = new_numbers[entries.classes]
    is_kept = classes >= 0

    # Sort by row and new class, so that the entries which merge are neighbours.
    sort_keys = (rows * MAX_CLASSES + classes)[is_kept]
    order = np.argsort(sort_keys, kind="stable")
    sort_keys = sort_keys[order]
    values = entries.values[is_kept][order]
    starts = np.flatnonzero(np.diff(sort_keys, prepend=-1))
    merged_rows, merged_classes = np.divmod(sort_keys[starts], MAX_CLASSES)

    weights = values[:, 0]
    masses = np.square(values[:, 1], dtype=np.float64)
    merged_masses = np.add.reduceat(masses, starts)
    n_merging = np.bincount(new_numbers[new_numbers >= 0], minlength=1)
    merged_weights = np.add.reduceat(weights, starts) / n_merging[merged_classes]
    weighted_sums = np.add.reduceat(weights * masses, starts)
    np.divide(weighted_sums, merged_masses, out=merged_weights, where=merged_masses > 0)
    return Entries(
        lengths=np.bincount(merged_rows, minlength=n_rows).astype(np.int32),
        classes=merged_classes.astype(np.int32),
        values=np.c_[merged_weights, np.sqrt(merged_masses)].astype(np.float32),
    )


def dump(entries: Entries) -> schema.State:
    return {
        "list_lengths": entries.lengths,
        "list_classes": entries.classes,
        "list_values": entries.values,
    }


def load(saved: Any, n_rows: int, n_classes: int) -> Entries:
    """Validate what `dump` gave, and return the entries."""
    lengths = schema.array(np.int32, n_rows, low=0).load(saved["list_lengths"], {})
    n_entries = int(lengths.sum(dtype=np.int64))
    classes_field = schema.array(np.int32, n_entries, low=0, high=n_classes - 1)
    classes = classes_field.load(saved["list_classes"], {})
    values_field = schema.array(np.float32, n_entries, 2, low=-MAX_VALUE, high=MAX_VALUE)
    values = values_field.load(saved["list_values"], {})
    schema.within(values[:, 1], 0, MAX_ROOT)

    indptr = np.r_[0, lengths.cumsum()]
    matrix = sparse.csr_array((values[:, 0], classes, indptr), (n_rows, MAX_CLASSES))
    # Classes rise within each list, and the row of unseen terms has none.
    schema.expect(matrix.has_canonical_format and not lengths[0], "a list is out of order")
    return Entries(lengths, classes, values)


def _zeros(lengths: Array, row_room: int, entry_room: int, max_entries: int) -> Lists:
    """Return lists of these lengths, laid end to end, with room for `entry_room` or more."""
    rooms = room_for(lengths)
    spans = np.zeros((row_room, 2), np.int32)
    spans[: len(lengths)] = np.c_[rooms.cumsum() - rooms, lengths]
    n_held = int(rooms.sum())
    size = max(entry_room, n_held) + 1
    return Lists(
        spans=spans,
        classes=np.zeros(size, np.int32),
        values=np.zeros((size, 2), np.float32),
        counters=np.array([n_held, n_held, max_entries], np.int64),
    )
