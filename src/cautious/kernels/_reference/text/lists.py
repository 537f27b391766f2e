"""A term's cells for each class, in the dense layout of the table or the sparse one.

Among many classes, most terms meet few. So in the sparse layout a term lists only the classes that
it was learned under, and learns nothing against the others. Once it lists a good share of the
classes up to its highest, it lists them all, so that it can be read straight through.
"""

from typing import Any

import numpy as np

from ..._structures import Array, Int32s, Int64s
from ..._tables import HELD, MOST, USED, Lists, TermArrays

#: A list is filled in once it is this long, and has over one in FILL_RATIO of the classes up to its
#: highest. A scattered entry takes about as long to read as four in a row.
MIN_FILLED_LENGTH = 32
FILL_RATIO = 4


def cells_of(table: TermArrays, rows: Int32s) -> Array:
    """Return a copy of some rows' cells, shaped (rows, planes, classes), with 0 where unlisted."""
    if table.lists is None:
        return table.cells[rows, :, 1 : table.n_classes + 1]
    entries, owners, classes = _listed(table.lists, rows)
    cells = np.zeros((len(rows), 2, table.n_classes), np.float32)
    cells[owners, :, classes] = table.lists.values[entries]
    return cells


def store(table: TermArrays, rows: Int32s, cells: Array) -> None:
    """Write back what `cells_of` gave, but for the cells of classes that are not listed."""
    if table.lists is None:
        table.cells[rows, :, 1 : table.n_classes + 1] = cells
    else:
        entries, owners, classes = _listed(table.lists, rows)
        table.lists.values[entries] = cells[owners, :, classes]


def room_for(lengths: Any) -> Int64s:
    """Return the power of two that holds each length, or 0 for an empty list."""
    return np.where(lengths > 0, np.int64(1) << np.frexp(lengths - 1)[1], 0)


def entries_of(spans: Array) -> Int64s:
    """Return the positions of some lists' entries, given each list's (start, length)."""
    starts, lengths = spans.T.astype(np.int64)
    return np.arange(lengths.sum()) + np.repeat(starts - lengths.cumsum() + lengths, lengths)


def entries_needed(lists: Lists, rows: Int32s, labels: list[int]) -> int:
    """Return the new room for the lists that have to move if these rows get the labels."""
    lengths = [len(_with_labels(_classes_of(lists, row), labels)) for row in rows.tolist()]
    room_before = room_for(lists.spans[rows, 1])
    room_after = room_for(np.array(lengths, np.int64))
    return int(room_after[room_after > room_before].sum())


def list_labels(lists: Lists, rows: Int32s, labels: list[int]) -> None:
    """List the labels under each term, as far as the limit allows."""
    counters = lists.counters
    room_left = int(counters[MOST] - counters[HELD])
    for row in rows.tolist():
        before = _classes_of(lists, row)
        after = _with_labels(before, labels)
        if before == after:
            continue
        start = int(lists.spans[row, 0])
        values = np.zeros((len(after), 2), np.float32)
        values[np.searchsorted(after, before)] = lists.values[start : start + len(before)]
        old_room, room = room_for(np.array([len(before), len(after)])).tolist()
        if room > old_room:
            if room > room_left:
                continue
            start = int(counters[USED])
            room_left -= room
            counters[USED] += room
            counters[HELD] += room - old_room
        lists.classes[start : start + len(after)] = after
        lists.values[start : start + len(after)] = values
        lists.spans[row] = start, len(after)


def _listed(lists: Lists, rows: Int32s) -> tuple[Int64s, Int64s, Int32s]:
    """Return the entries of some rows, and for each its position in `rows` and its class."""
    spans = lists.spans[rows]
    entries = entries_of(spans)
    return entries, np.repeat(np.arange(len(rows)), spans[:, 1]), lists.classes[entries]


def _classes_of(lists: Lists, row: int) -> list[int]:
    start, length = lists.spans[row].tolist()
    return lists.classes[start : start + length].tolist()


def _with_labels(classes: list[int], labels: list[int]) -> list[int]:
    """Return the classes that a term lists once it has met the labels."""
    merged = sorted({*classes, *labels})
    has_grown = len(merged) > len(classes)
    if has_grown and len(merged) >= MIN_FILLED_LENGTH and FILL_RATIO * len(merged) > merged[-1]:
        return list(range(merged[-1] + 1))
    return merged
