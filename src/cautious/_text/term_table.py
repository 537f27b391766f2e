"""The table of a text model's terms, held within `max_memory`, and its saved form.

`TermArrays` says what the arrays hold. Here, the *room* of an array is its present length, and the
*capacity* of the table is the most that its memory allows.
"""

import copy
from typing import Any, NamedTuple, Self

import numpy as np

from .._online.fitted_state import MAX_COUNT, GrowingTable, packed, unpacked
from .._persistence import schema
from .._utils.matrices import aligned_zeros
from ..kernels import _checks
from ..kernels._reference.text.lists import room_for
from ..kernels._reference.text.tags import FIRST_WEIGHTS
from ..kernels._reference.text.term_table import rows_of
from ..kernels._structures import Array, Floats, Int32s, Int64s
from ..kernels._tables import HELD, LARGEST_UNIT, ROWS, SEEN, STATE, TAG, USED, Lists, TermArrays
from . import sparse_table
from .examples import CLASS_ARRAYS, Examples
from .sparse_table import MAX_ROOT, MAX_VALUE

MIN_MEMORY = 2**16
_MIN_ROWS = 64  # a table with fewer could not hold one short text
_MAX_CAPACITY = 2**30  # rows and entries are numbered with int32
#: From here on a term lists its classes. A dense row would take over 2 kB, and be nearly all zero.
_MANY_CLASSES = 256

# What each part takes. These decide when a saved model drops terms, so they cannot change.
_FIXED_BYTES = 13_792  # set aside for all that is no row
_CLASS_BYTES = 25  # a class's size, mass, norm and flag
_INDEX_BYTES = 4 + 32  # a row's key, and its slots in the hash table
_CELL_BYTES = 8  # a dense row's two numbers for one class
_LIST_BYTES = 16  # a sparse row's own two numbers, and its span
_ENTRY_BYTES = 12  # a class in a list, with its two numbers
#: The room of the lists, with the gaps that they leave as they grow, over that without.
_GAP_FACTOR = 1.25

#: Work on so much at a time, so that no temporary array is as large as the table.
_BYTES_PER_BLOCK = 2**20
_ENTRIES_PER_BLOCK = 2**14
_MAX_SKETCHES = 2**19  # of learned texts, by which near copies are known
_FADED = 2**-20  # of a new document's weight: a term with less is dropped
_NEGLIGIBLE = 1e-12  # a number below this is on its way to being subnormal, and so slow

_INITIAL_WEIGHTS = 1.0, 2.5, 0.0  # of the blend's views: profiles are the better guide at first
_INITIAL_CREDIT = 20  # labels that may be asked for beyond the budget
#: The arrays that have an entry for each class.
_CLASS_ARRAYS = "sizes", "declared", "masses", "norms", "tags"
#: The range of each saved field of `STATE`.
_STATE_RANGES = dict.fromkeys(STATE.names or (), (0.0, MAX_VALUE)) | {
    "blend_weights": (-MAX_VALUE, MAX_VALUE),
    "blend_curvature": (-MAX_VALUE, MAX_VALUE),
    "calibration_shifts": (-MAX_VALUE, MAX_VALUE),
    "accepts_subwords": (0.0, 1.0),
    "ignores_lead": (0.0, 1.0),
    "last_label": (-1.0, MAX_VALUE),
    "streak": (-MAX_VALUE, MAX_VALUE),  # a description makes its class larger than all the labels
    "credit": (-1.0, MAX_VALUE),
    "n_ranked": (0.0, MAX_COUNT),
    "n_asked": (0.0, MAX_COUNT),
    "unit": (1.0, 2 * LARGEST_UNIT),
}
_UNSIGNED_TAG_FIELDS = "bias_squares", "shift_curvature", "hits", "claims"


class _Capacity(NamedTuple):
    """The most that a table may hold."""

    rows: int
    entries: int  # of the lists, or 0 for a dense table

    @classmethod
    def of(cls, max_memory: int, n_classes: int, *, has_lists: bool) -> Self:
        class_room = _class_room(n_classes)
        # The table takes under half of the memory, since it is copied when it moves.
        n_bytes = max_memory * 9 // 20 - _FIXED_BYTES - _CLASS_BYTES * class_room
        if has_lists:  # the rows and the entries get half each
            rows = n_bytes // 2 // (_LIST_BYTES + _INDEX_BYTES)
            entries = int(n_bytes // 2 / _GAP_FACTOR) // _ENTRY_BYTES
        else:
            rows = n_bytes // (_CELL_BYTES * class_room + _INDEX_BYTES)
            entries = 0
        return cls(min(rows, _MAX_CAPACITY), min(entries, _MAX_CAPACITY))

    @property
    def after_pruning(self) -> "_Capacity":
        """What a full table is pruned to, so that it is not soon full again."""
        return _Capacity(self.rows * 3 // 4, self.entries * 3 // 4)

    @property
    def entries_with_gaps(self) -> int:
        return int(self.entries * _GAP_FACTOR)


class TermTable(TermArrays, GrowingTable):
    """Numbers for each term and class.

    Forgetting is done by giving each new document more weight, `unit`, and not by touching what
    is stored. A full table drops its rarest terms. When it does depends only on what was learned,
    never on spare room, so a restored model goes on as the original would.

    A method that moves the arrays builds all the new ones first, and then sets them in one step.
    So neither Ctrl-C nor a MemoryError can leave the table half changed.
    """

    #: Of all meetings with a word that it knew, the share whose words it has dropped. Not saved.
    lost_share = 0.0
    examples: Examples | None = None

    def __init__(self, max_memory: int, *, is_multilabel: bool = False) -> None:
        class_room = _class_room(0)
        self.max_memory = max_memory
        self.cells = aligned_zeros((1, 2, class_room), np.float32)
        self.lists = None
        self.keys = np.zeros(1, np.int32)
        self.slots = None
        self.sizes = np.zeros(class_room)
        self.masses = np.zeros(class_room)
        self.norms = np.zeros(class_room)
        self.declared = np.zeros(class_room, np.bool_)
        self.tags = np.zeros(class_room if is_multilabel else 0, TAG)
        self.sketches = _sketch_table(np.zeros(0, np.int64), max_memory)
        self.counters = np.array([1, 0, 0, 0], np.int64)  # the one row is that of unseen terms
        self.state = np.zeros((), STATE)
        self.state["blend_weights"] = FIRST_WEIGHTS if is_multilabel else _INITIAL_WEIGHTS
        self.state["credit"] = _INITIAL_CREDIT
        self.state["unit"] = 1
        self.state["last_label"] = -1

    @property
    def is_multilabel(self) -> bool:
        return len(self.tags) > 0

    # Room for classes.

    def check_room(self, n_classes: int, max_memory: int | None = None) -> None:
        max_memory = max_memory or self.max_memory
        super().check_room(n_classes)
        capacity = self._capacity_for(max_memory, n_classes)
        min_rows = max(_MIN_ROWS, n_classes) if capacity.entries else _MIN_ROWS
        if capacity.rows < min_rows:
            raise ValueError(
                f"max_memory={max_memory:,} leaves no room for words in {n_classes:,} classes; "
                "raise it. Or is y a column of ids?"
            )

    def reserve_classes(self, n_classes: int) -> None:
        self.check_room(n_classes)
        if _class_room(n_classes) > len(self.sizes):
            self._reshape(self.max_memory, n_classes)

    def set_max_memory(self, max_memory: int) -> None:
        """Hold the table to another size, dropping terms if need be."""
        self.check_room(self.n_classes, max_memory)
        self._reshape(max_memory, self.n_classes)

    def regrouped(self, new_numbers: Int64s) -> Self:
        """Return a table in which class k is `new_numbers[k]`, or is gone if that is -1."""
        state = self.__getstate__()
        n_classes = int(new_numbers.max(initial=-1)) + 1

        entries = state["entries"] or sparse_table.entries_from_cells(state["cells"])
        entries = sparse_table.regrouped(entries, new_numbers)
        cells = np.zeros((self.n_rows, 2, 1 if self.lists else n_classes + 1), np.float32)
        cells[:, :, 0] = state["cells"][:, :, 0]
        if self.lists:
            state["entries"] = entries
        else:
            rows = np.repeat(np.arange(self.n_rows), entries.lengths)
            cells[rows, :, 1 + entries.classes] = entries.values
        state["cells"] = cells

        kept = np.flatnonzero(new_numbers >= 0)
        for name in ("sizes", "declared", "masses", "norms"):
            sums = np.bincount(new_numbers[kept], state[name][kept], n_classes)
            state[name] = sums.astype(state[name].dtype)
        if self.is_multilabel:  # tags that merge take the threshold of the commonest
            commonest_last = kept[self.sizes[kept].argsort()]
            state["tags"] = np.zeros(n_classes, TAG)
            state["tags"][new_numbers[commonest_last]] = self.tags[commonest_last]
        state["state"]["last_label"] = -1
        if self.examples:
            state["examples"] = self.examples.regrouped_state(
                new_numbers, self.sizes, is_multilabel=self.is_multilabel
            )

        table = object.__new__(type(self))
        table.__setstate__(state)
        return table

    # What a fit on few labels asks for.

    def adopt_blend(self, other: Self) -> None:
        """Turn scores into probabilities as another table does."""
        self.blend["blend_weights"] = other.blend["blend_weights"]
        self.state["calibration_shifts"] = other.state["calibration_shifts"]
        self.state["accepts_subwords"] = other.state["accepts_subwords"]

    def document_shares(self, keys: Int32s) -> Array:
        """Return the share of the counted documents that hold each term."""
        return self.cells[rows_of(self, keys), 1, 0] / max(self.state["total"], self.state["unit"])

    def room_for_terms(self) -> int:
        """Return how many terms could be added with a weight for every class, and none dropped."""
        return 0 if self.lists else max(self._capacity.after_pruning.rows - self.n_rows, 0)

    def count_unlabelled(self, keys: Int32s, frequencies: Array, n_documents: int) -> None:
        """Count documents toward the rarity of their terms, and toward nothing else.

        `frequencies` has the number of those documents that hold each of the distinct `keys`.
        """
        rows = rows_of(self, keys)
        is_new = rows == 0
        n_new = int(is_new.sum())
        self.reserve(n_new)  # which drops no row, within `room_for_terms`
        rows[is_new] = np.arange(self.n_rows, self.n_rows + n_new)
        self.keys[rows] = keys
        self.counters[ROWS] += n_new
        self.slots = None
        self.cells[rows, 1, 0] += frequencies * self.state["unit"]
        self.state["total"] += n_documents * self.state["unit"]

    def add_to_scores(self, keys: Int32s, weights: Array) -> None:
        """Add to a dense table's linear model, so that scores rise by ``tfidf @ weights``.

        `weights` has the shape (keys, classes). A term that the table lacks is left out.
        """
        rows = rows_of(self, keys)
        scale = self.state["unit"] / (4 * self.blend["blend_weights"][0])  # as in the blend
        self.cells[rows[rows > 0], 0, 1 : 1 + weights.shape[1]] += weights[rows > 0] * float(scale)

    # What the loop asks for.

    def reserve(self, needed: int, growth: float = 1) -> None:
        """Make room for `needed` more rows, or for at least a quarter of the capacity.

        `growth` is the number of documents in all after this batch, over that so far. Spare room
        costs little until it is used, and copying costs much, so a large table moves once.
        """
        capacity = self._capacity
        row_room = len(self.keys)
        if self.n_rows + needed <= capacity.rows:
            n_bytes = self.cells.nbytes
            if self.lists:
                n_bytes += 64 * row_room  # a rough size for a row's list
            wanted = max(self.n_rows + needed, _grown_room(row_room, n_bytes, growth))
            self._move(None, min(wanted, capacity.rows))
        elif row_room < capacity.rows or self.n_rows > capacity.after_pruning.rows:
            self._move(self._commonest_rows(capacity.after_pruning.rows), capacity.rows)

    def reserve_entries(self, needed: int, growth: float = 1) -> None:
        assert self.lists
        capacity = self._capacity
        row_room = len(self.keys)
        n_held = int(self.lists.counters[HELD])
        if n_held + needed <= capacity.entries:
            wanted = _grown_room(n_held + needed, _ENTRY_BYTES * n_held, growth) + 2**10
            entry_room = min(wanted, capacity.entries_with_gaps)
            self.lists = sparse_table.compacted(
                self.lists, slice(self.n_rows), row_room, entry_room, capacity.entries
            )
            return
        n_free = len(self.lists.classes) - self.lists.counters[USED]
        n_allowed = capacity.entries - n_held
        if n_held > capacity.after_pruning.entries or n_free < n_allowed:
            kept = self._commonest_rows(self.n_rows, capacity.after_pruning.entries)
            self._move(kept, row_room, capacity.entries_with_gaps)

    def rescale(self) -> None:
        """Make a new document's weight 1 again, and drop what has faded away."""
        unit = float(self.state["unit"])
        is_kept = self._document_weights > unit * _FADED
        is_kept[0] = True
        kept = np.flatnonzero(is_kept)
        moved = self._moved_arrays(kept, len(self.keys), self.cells.shape[2], self._capacity)

        cells = moved["cells"][: len(kept)]
        factors = np.full(cells.shape[1:], 1 / unit, np.float32)
        factors[1, 1:] = unit**-0.5  # a profile holds roots
        _scale_in_place(cells, factors)
        if moved["lists"]:
            _scale_in_place(moved["lists"].values, np.array([1 / unit, unit**-0.5], np.float32))
        masses = np.where(self.masses > unit * _NEGLIGIBLE, self.masses / unit, 0)
        norms = _profile_norms(cells, moved["lists"], len(self.sizes))
        state = self.state.copy()
        state["total"] /= unit
        state["unit"] = 1
        vars(self).update(moved, masses=masses, norms=norms, state=state)

    # Moving the arrays.

    @property
    def _capacity(self) -> _Capacity:
        return _Capacity.of(self.max_memory, self.n_classes, has_lists=self.lists is not None)

    def _capacity_for(self, max_memory: int, n_classes: int) -> _Capacity:
        """Return the capacity in the layout that these would need. A table keeps any lists."""
        if self.lists is None and n_classes < _MANY_CLASSES:
            dense = _Capacity.of(max_memory, n_classes, has_lists=False)
            if dense.rows >= _MIN_ROWS:
                return dense
        return _Capacity.of(max_memory, n_classes, has_lists=True)

    @property
    def _document_weights(self) -> Array:
        """For each row, the total weight of the documents that held its term."""
        return self.cells[: self.n_rows, 1, 0]

    def _commonest_rows(self, max_rows: int, max_entries: int | None = None) -> Int64s | None:
        """Return row 0 and the rows in most documents, in rising order, or None for all rows.

        Of rows that are equally common, the newer are kept.
        """
        commonest_first = 1 + np.argsort(self._document_weights[1:], kind="stable")[::-1]
        kept = commonest_first[: max_rows - 1]
        if self.lists and max_entries is not None:
            kept = kept[room_for(self.lists.spans[kept, 1]).cumsum() <= max_entries]
        return np.r_[0, np.sort(kept)] if len(kept) + 1 < self.n_rows else None

    def _reshape(self, max_memory: int, n_classes: int) -> None:
        """Fit the table to a limit and a number of classes, turning it sparse if they need that."""
        capacity = self._capacity_for(max_memory, n_classes)
        class_room = _class_room(n_classes)
        source = self
        if capacity.entries and not self.lists:
            source = copy.copy(self)
            entries = sparse_table.entries_from_cells(source.cells)
            source.lists = sparse_table.lists_from_entries(entries, source.n_rows, capacity.entries)
            source.cells = source.cells[:, :, :1]

        kept = None
        n_held = source.lists.counters[HELD] if source.lists else 0
        if self.n_rows > capacity.rows or n_held > capacity.entries:
            kept = source._commonest_rows(*capacity.after_pruning)
        row_room = min(len(self.keys), capacity.rows)
        row_width = 1 if capacity.entries else class_room
        moved = source._moved_arrays(kept, row_room, row_width, capacity)

        for name in _CLASS_ARRAYS:
            values = moved.get(name, getattr(self, name))
            moved[name] = _resized(values, class_room) if len(values) else values
        if self.examples:
            resized = {
                name: _resized(getattr(self.examples, name), class_room) for name in CLASS_ARRAYS
            }
            moved["examples"] = self.examples._replace(**resized)
        if max_memory != self.max_memory:
            moved["sketches"] = _sketch_table(self.sketches, max_memory)
        vars(self).update(moved, max_memory=max_memory)

    def _move(self, kept: Int64s | None, row_room: int, entry_room: int = 0) -> None:
        moved = self._moved_arrays(kept, row_room, self.cells.shape[2], self._capacity, entry_room)
        vars(self).update(moved)

    def _moved_arrays(
        self,
        kept: Int64s | None,
        row_room: int,
        row_width: int,
        capacity: _Capacity,
        entry_room: int = 0,
    ) -> dict[str, Any]:
        """Return the attributes that change when the kept rows move to arrays of another shape.

        None keeps every row, and an `entry_room` of 0 leaves the lists the room that they have.
        """
        n_rows = self.n_rows if kept is None else len(kept)
        n_copied = min(self.cells.shape[2], row_width)
        cells = aligned_zeros((row_room, 2, row_width), np.float32)
        keys = np.zeros(row_room, np.int32)
        start = 0
        for block in _blocks(cells[:n_rows]):
            stop = start + len(block)
            rows = slice(start, stop) if kept is None else kept[start:stop]
            block[:, :, :n_copied] = self.cells[rows, :, :n_copied]
            keys[start:stop] = self.keys[rows]
            start = stop

        lists = self._moved_lists(kept, row_room, capacity, entry_room)
        moved: dict[str, Any] = {
            "cells": cells,
            "lists": lists,
            "keys": keys,
            "slots": None,  # the backend builds the hash table again
            "counters": np.r_[n_rows, self.counters[1:]],
        }
        if kept is not None:
            moved["lost_share"] = self._lost_share_after(kept)
            moved["norms"] = _profile_norms(cells[:n_rows], lists, len(self.sizes))
        return moved

    def _moved_lists(
        self, kept: Int64s | None, row_room: int, capacity: _Capacity, entry_room: int
    ) -> Lists | None:
        lists = self.lists
        if lists is None:
            return None
        if kept is None and not entry_room:  # the entries can stay where they are
            counters = np.r_[lists.counters[[USED, HELD]], capacity.entries]
            return lists._replace(spans=_resized(lists.spans, row_room), counters=counters)
        rows = slice(self.n_rows) if kept is None else kept
        entry_room = entry_room or min(len(lists.classes), capacity.entries_with_gaps)
        return sparse_table.compacted(lists, rows, row_room, entry_room, capacity.entries)

    def _lost_share_after(self, kept: Int64s) -> float:
        """Return `lost_share` as it will be when only these rows are left."""
        recurrences = (self._document_weights - self.state["unit"]).clip(0)
        recurrences[self.keys[: self.n_rows] < 0] = 0  # these terms are not whole words
        return self.lost_share + 1 - (recurrences[kept].sum() + 1) / (recurrences.sum() + 1)

    # Copying, pickling and saving.

    def __getstate__(self) -> schema.State:
        n_rows, n_classes = self.n_rows, self.n_classes
        by_class = {name: getattr(self, name)[:n_classes].copy() for name in _CLASS_ARRAYS}
        if not self.is_multilabel:
            by_class["tags"] = None
        return {
            "max_memory": self.max_memory,
            "cells": self.cells[:n_rows, :, : n_classes + 1].copy(),
            "entries": sparse_table.entries_from_lists(self.lists, n_rows) if self.lists else None,
            "examples": self.examples.to_state(n_classes) if self.examples else None,
            "keys": self.keys[:n_rows].copy(),
            **by_class,
            "sketches": self.sketches[self.sketches > 0],
            "counters": self.counters.copy(),
            "state": self.state.copy(),
        }

    def __setstate__(self, state: schema.State) -> None:
        n_rows, _, n_used = state["cells"].shape
        n_classes = len(state["sizes"])
        class_room = _class_room(n_classes)
        self.max_memory = state["max_memory"]
        if state["examples"] is not None:
            self.examples = Examples.from_state(state["examples"], n_classes, class_room)
        self.lists = None
        if state["entries"] is not None:
            capacity = _Capacity.of(self.max_memory, n_classes, has_lists=True)
            self.lists = sparse_table.lists_from_entries(state["entries"], n_rows, capacity.entries)
        self.cells = aligned_zeros((n_rows, 2, 1 if self.lists else class_room), np.float32)
        self.cells[:, :, :n_used] = state["cells"]
        self.keys = np.array(state["keys"], np.int32)
        self.slots = None
        self.state = np.array(state["state"], STATE)
        self.sketches = _sketch_table(state["sketches"], self.max_memory)
        self.counters = np.array([n_rows, n_classes, *state["counters"][SEEN:]], np.int64)
        self.tags = np.zeros(0, TAG)
        for name in _CLASS_ARRAYS:
            if state[name] is not None:
                setattr(self, name, _resized(state[name], class_room))

    def to_state(self) -> schema.State:
        saved = packed(self.__getstate__())
        saved["state"] = {name: saved["state"][name] for name in _STATE_RANGES}
        if self.is_multilabel:
            saved["tags"] = saved["tags"][:, None].view(np.float64)
        if self.lists:
            saved["entries"] = sparse_table.dump(saved["entries"])
        return saved

    def restore(self, saved: Any, n_classes: int) -> None:
        """Validate what `to_state` gave, and take it up.

        csrc/text/text_load.c holds the numbers that it reads to the same ranges.
        """
        has_lists = saved["entries"] is not None
        row_shape = 2, 1 if has_lists else n_classes + 1
        state = unpacked(saved, n_classes, row_shape, np.float32, "keys")
        cells = schema.within(state["cells"], -MAX_VALUE, MAX_VALUE)
        schema.within(cells[:, :, 0], 0, MAX_VALUE)
        schema.within(cells[:, 1, 1:], 0, MAX_ROOT)

        state["max_memory"] = _checks.whole_number(saved["max_memory"], "limit", MIN_MEMORY)
        capacity = _Capacity.of(state["max_memory"], n_classes, has_lists=has_lists)
        schema.expect(max(len(cells), _MIN_ROWS) <= capacity.rows, "the table is over its limit")
        state["entries"] = None
        if has_lists:
            state["entries"] = sparse_table.load(saved["entries"], len(cells), n_classes)
            n_held = room_for(state["entries"].lengths).sum()
            schema.expect(n_held <= capacity.entries, "it has too many lists")

        state["examples"] = saved["examples"]  # which `Examples.from_state` validates
        state["tags"] = _load_tags(saved["tags"], n_classes) if self.is_multilabel else None
        for name in ("masses", "norms"):
            field = schema.array(np.float64, n_classes, low=0, high=1e30)
            state[name] = field.load(saved[name], {})
        state["sketches"] = schema.array(np.int64, None).load(saved["sketches"], {})
        state["state"] = _load_loop_state(saved["state"])
        self.__setstate__(state)


def _load_tags(saved: Any, n_classes: int) -> Array:
    """Validate a saved matrix with a row for each tag, and return it as records of `TAG`."""
    n_fields = TAG.itemsize // 8
    field = schema.array(np.float64, n_classes, n_fields, low=-MAX_VALUE, high=MAX_VALUE)
    tags = np.ascontiguousarray(field.load(saved, {})).view(TAG)[:, 0]
    for name in _UNSIGNED_TAG_FIELDS:
        schema.within(tags[name], 0, MAX_VALUE)
    return tags


def _load_loop_state(saved: Any) -> Array:
    """Validate the loop's saved numbers, and return them as a record of `STATE`."""
    state = np.zeros((), STATE)
    for name, (low, high) in _STATE_RANGES.items():
        field = schema.array(STATE[name].base, *STATE[name].shape, low=low, high=high)
        state[name] = field.load(saved[name], {})
    return state


def _class_room(n_classes: int) -> int:
    """Return the width of a dense row: room for the classes, and for the term's own numbers.

    It rises in steps of 8 or, among many classes, of up to an eighth, so the table seldom moves.
    """
    step = max(8, 2 ** (n_classes.bit_length() - 4))
    return (n_classes // step + 1) * step


def _grown_room(room: int, n_bytes: int, growth: float) -> int:
    """Return the room for an array of `n_bytes`, in a stream that will grow by `growth` times.

    A small array grows fourfold and a large one twofold. One that is costly to copy grows further
    if the rest of the batch will need it: by Heaps' law, terms grow as a power of the text.
    """
    factor: float = 4 if n_bytes < 2**25 else 2
    if n_bytes > 2**22:
        factor = max(factor, min(growth ** (2 / 3), 16))
    return int(room * factor)


def _sketch_table(sketches: Int64s, max_memory: int) -> Int64s:
    """Return a hash table of the sketches that are not zero, in under 2% of the memory.

    A newer sketch takes an older one's place, so the oldest texts are forgotten.
    """
    table = np.zeros(min(2 ** (max_memory.bit_length() - 10), _MAX_SKETCHES), np.int64)
    sketches = sketches[sketches > 0]
    table[sketches % len(table)] = sketches
    return table


def _blocks(array: Array) -> list[Array]:
    """Return views of consecutive rows, each a small part of the array."""
    size = max(min(_BYTES_PER_BLOCK // array[0].nbytes, len(array) // 32), 16)
    return [array[start : start + size] for start in range(0, len(array), size)]


def _resized(values: Array, length: int) -> Array:
    """Return a copy whose first axis is truncated, or padded with zeros, to a length."""
    resized = np.zeros((length, *values.shape[1:]), values.dtype)
    resized[: len(values)] = values[:length]
    return resized


def _scale_in_place(values: Array, factors: Array) -> None:
    for block in _blocks(values):
        block *= factors
        block[abs(block) < _NEGLIGIBLE] = 0


def _profile_norms(cells: Array, lists: Lists | None, class_room: int) -> Floats:
    """Return the squared length of each class's profile.

    Any lists must have just been compacted, so that their spare room holds zeros.
    """
    if lists is None:
        squares = (np.square(block[:, 1, 1:], dtype=np.float64) for block in _blocks(cells))
        sums = sum(block.sum(axis=0) for block in squares)
        return np.r_[sums, 0]  # a row has one place fewer for classes than its width
    norms = np.zeros(class_room)
    for start in range(0, lists.counters[USED], _ENTRIES_PER_BLOCK):
        block = slice(start, start + _ENTRIES_PER_BLOCK)
        masses = np.square(lists.values[block, 1], dtype=np.float64)
        norms += np.bincount(lists.classes[block], masses, class_room)
    return norms
