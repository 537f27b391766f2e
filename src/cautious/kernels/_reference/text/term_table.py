"""A document's terms in a text model's table: how they are looked up, weighted and learned.

A term's weight is its sublinear count times its idf, both as logarithms. The linear model takes
the unit vector of those weights, `tfidf`. The profiles take `tfidf2`, which has the idf twice.
A class's profile is the root of its documents' sum: that is the Hellinger geometry, a close kin of
MaxI's divergence that needs no logarithm and does not favour small classes.

`TermArrays` describes the table. The float32 steps are in the order of csrc/text/weights.c.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._structures import Array, Int32s, Int64s
from ..._tables import HELD, MOST, ROWS, SALT, USED, TermArrays
from .lists import cells_of, entries_needed, list_labels, store
from .terms import Float32s

f32 = np.float32

#: A piece's weight beside a word's. Each word has several pieces.
PIECE = f32(0.55)
#: The usual "+ 1" of idf, in bits.
IDF_OFFSET = f32(1.44)
#: An unseen term's part in a vector's length.
UNSEEN = 0.3
#: AdaGrad's first step, and how fast its sum of squares grows.
RATE = 1.2
DAMPING = 5.0
#: The running sums that a C loop keeps side by side: CTS_BLOCK of csrc/core/blocks.h.
BLOCK = 16
#: The rows that are put in the hash table at once, which bounds the temporary arrays.
_INDEX_BATCH = 2**10


class Gradient(NamedTuple):
    """The direction in which the linear model's scores of one document should move."""

    classes: Int64s  # those that are worth moving
    values: Float32s  # for each of them
    squared_norm: float  # over all the classes


class TermVector:
    """One document's weighted terms, with their rows in a table.

    Attributes
    ----------
    keys, rows : arrays of shape (terms,)
        A term that the table lacks has row 0. Any fingerprint is last.
    tfidf, tfidf2 : arrays of shape (terms,)
        The vectors for the linear model and for the profiles.
    text_terms : slice
        The first `n_text_terms` terms, which are those of a record's text. With 0, all the terms.
    """

    def __init__(
        self, table: TermArrays, keys: Int32s, counts: Float32s, n_text_terms: int = 0
    ) -> None:
        self.table = table
        self.keys = keys
        self.rows = rows_of(table, keys)
        self.n_text_terms = n_text_terms
        self.text_terms = slice(n_text_terms or None)
        self.has_fingerprint = bool((counts[-1:] == 0).any())

        state = table.state
        document_frequency = table.cells[self.rows, 1, 0] + f32(state["unit"])
        all_documents = f32(state["total"] + state["unit"])
        idf = abs(_rough_log2(all_documents, document_frequency)) + IDF_OFFSET
        tf = _rough_log2(counts + f32(1), f32(1)) + f32(2**-20)
        tfidf = tf * np.where(keys < 0, PIECE, f32(1)) * idf
        self.tfidf = self._normalized(tfidf)
        self.tfidf2 = self._normalized(tfidf * idf)

    def _normalized(self, vector: Float32s) -> Float32s:
        if not len(vector):
            return vector
        squared_length = block_sum(np.where(self.rows == 0, UNSEEN, 1.0) * (vector * vector))
        return vector * f32(1 / math.sqrt(squared_length))

    @property
    def has_known_word(self) -> bool:
        """Whether the table has any of the whole words."""
        return bool(self.rows[self.keys >= 0].any())

    @property
    def is_repeat(self) -> bool:
        """Whether this very document has been learned before."""
        return bool(len(self.rows) and self.rows[-1])

    def products(self) -> Float32s:
        """Return (terms, 2, classes): the cells of each plane times that plane's vector."""
        vectors = np.stack([self.tfidf, self.tfidf2], axis=1)
        return vectors[:, :, None] * cells_of(self.table, self.rows)

    def reserve(self, labels: list[int]) -> None:
        """Make room for the unseen terms and the labels, as far as the table's limit allows.

        The table may drop or move rows to do so.
        """
        table = self.table
        n_unseen = int(np.count_nonzero(self.rows == 0))
        if table.n_rows + n_unseen > len(table.keys):
            table.reserve(n_unseen)
            self.rows = rows_of(table, self.keys)
        if lists := table.lists:
            needed = entries_needed(lists, self.rows, labels)
            allocated = len(lists.classes) - lists.counters[USED]
            allowed = lists.counters[MOST] - lists.counters[HELD]
            if needed > min(allocated, allowed):
                table.reserve_entries(needed)
                self.rows = rows_of(table, self.keys)

    def add_rows(self, labels: list[int]) -> None:
        """Give the unseen terms rows, and all the terms cells for the labels.

        A term that gets no row leaves `rows` and the vectors, so only learning may follow.
        """
        table = self.table
        new_terms = np.flatnonzero(self.rows == 0)[: len(table.keys) - table.n_rows]
        new_rows = np.arange(table.n_rows, table.n_rows + len(new_terms))
        self.rows[new_terms] = new_rows
        table.keys[new_rows] = self.keys[new_terms]
        _insert(_slots(table), self.keys[new_terms], new_rows)
        table.counters[ROWS] += len(new_terms)

        has_row = self.rows > 0
        self.rows = self.rows[has_row]
        self.tfidf = self.tfidf[has_row]
        self.tfidf2 = self.tfidf2[has_row]
        if table.lists:
            list_labels(table.lists, self.rows, labels)

    def step(self, gradient: Gradient, weight: float) -> None:
        """Move the linear weights, by AdaGrad with one sum of squares for each term."""
        if not len(gradient.classes):
            return
        unit = float(self.table.state["unit"])
        squares = self.table.cells[:, 0, 0]
        squares[self.rows] += f32(DAMPING * gradient.squared_norm * unit) * self.tfidf * self.tfidf
        rate = f32(RATE * weight * unit * math.sqrt(unit))
        steps = rate * self.tfidf / np.sqrt(f32(unit) + squares[self.rows])
        cells = cells_of(self.table, self.rows)
        cells[:, 0, gradient.classes] += gradient.values * steps[:, None]
        store(self.table, self.rows, cells)

    def add_to_profile(self, label: int, weight: float) -> None:
        """Add the document to one class's profile."""
        masses = f32(weight) * self.tfidf2
        cells = cells_of(self.table, self.rows)
        cells[:, 1, label] = np.sqrt(np.square(cells[:, 1, label]) + masses)
        store(self.table, self.rows, cells)
        self.table.norms[label] += block_sum(masses)

    def add_to_frequencies(self, unit: float) -> None:
        """Count the document, with this weight, toward its terms' document frequencies."""
        self.table.cells[self.rows, 1, 0] += f32(unit)
        self.table.state["total"] += unit


def rows_of(table: TermArrays, keys: Int32s) -> Int32s:
    """Return each key's row, or 0 if the table lacks it."""
    slots = _slots(table)
    return slots[_probe(slots, keys), 1]


def _slots(table: TermArrays) -> Int32s:
    """Return the hash table of (key, row), which is built on first use."""
    if table.slots is None:
        slots = table.free_slots()
        for start in range(1, table.n_rows, _INDEX_BATCH):
            rows = np.arange(start, min(start + _INDEX_BATCH, table.n_rows))
            _insert(slots, table.keys[rows], rows)
        table.slots = slots
    return table.slots


def _probe(slots: Int32s, keys: Int32s) -> Int64s:
    """Return each key's slot, or the free one where it belongs, by linear probing."""
    u64 = np.uint64
    hashes = keys.view(np.uint32).astype(u64) * u64(0x9E3779B97F4A7C15)
    hashes = (hashes ^ hashes >> u64(32)) * u64(SALT)
    places = (hashes >> u64(65 - len(slots).bit_length())).astype(np.int64)
    pending = np.arange(len(keys))
    while len(pending):
        slot_keys, slot_rows = slots[places[pending]].T
        pending = pending[(slot_keys != keys[pending]) & (slot_rows != 0)]
        places[pending] = (places[pending] + 1) % len(slots)
    return places


def _insert(slots: Int32s, keys: Int32s, rows: Array) -> None:
    """Add new keys. Of those that want the same slot, one gets it in each round."""
    while len(keys):
        places, winners = np.unique(_probe(slots, keys), return_index=True)
        slots[places, 0] = keys[winners]
        slots[places, 1] = rows[winners]
        keys = np.delete(keys, winners)
        rows = np.delete(rows, winners)


def in_order_sum(values: Array) -> Array:
    """Return the sum over the first axis, one after another as a C loop takes it."""
    return values.cumsum(axis=0)[-1] if len(values) else values.sum(axis=0)


def block_sum(values: Array) -> float:
    """Return the sum of a 1-D array, in the order of csrc/core/blocks.h."""
    padded = np.zeros((len(values) // BLOCK + 1, BLOCK))
    padded.ravel()[: len(values)] = values
    sums = in_order_sum(padded)
    while half := len(sums) // 2:
        sums = sums[:half] + sums[half:]
    return float(sums[0])


def _rough_log2(a: Any, b: Any) -> Float32s:
    """Return log2(a / b) of float32 numbers, linear between powers of two."""
    return (a.view(np.int32) - b.view(np.int32)).astype(f32) * f32(2**-23)
