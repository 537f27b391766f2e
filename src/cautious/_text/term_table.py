"""The table of a text model's terms, held within `max_memory`, and its saved form."""

import copy
from typing import Any, NamedTuple

import numpy as np

from .._online.fitted_state import MAX_COUNT, GrowingTable, packed, unpacked
from .._persistence import schema
from .._utils.matrices import aligned_zeros
from ..kernels import _checks
from ..kernels._reference.text.lists import room_for
from ..kernels._reference.text.tags import FIRST_WEIGHTS
from ..kernels._structures import Array, Floats, Int64s
from ..kernels._tables import HELD, LARGEST_UNIT, STATE, TAG, USED, Lists, TermArrays
from . import examples, sparse_table
from .examples import Examples

MIN_MEMORY = 2**16
FEWEST_ROWS, _MOST = 64, 2**30
_FIXED_BYTES = 13_792  # set aside for all that is no row. It decides when a saved model drops terms
#: From here on a term lists its classes. A dense row would take over 2 kB, and be nearly all zero.
_MANY_CLASSES = 256
_INDEX_BYTES = 4 + 32  # a row's key, and its slots in the hash table
_ENTRY_BYTES = 12
GAPS = 1.25  # the room of the lists, with the gaps that they leave as they grow, over that without


class Capacity(NamedTuple):
    rows: int
    entries: int  # of the lists, or 0 for a dense table


def width_for(n_classes: int) -> int:
    step = max(8, 2 ** (n_classes.bit_length() - 4))
    return (n_classes // step + 1) * step


def capacity(max_memory: int, n_classes: int, has_lists: bool) -> Capacity:
    """The table takes under half of the memory, since it is copied when it moves."""
    width = width_for(n_classes)
    size = max_memory * 9 // 20 - _FIXED_BYTES - 25 * width
    if not has_lists:
        return Capacity(min(size // (8 * width + _INDEX_BYTES), _MOST), 0)
    rows, entries = size // 2 // (16 + _INDEX_BYTES), int(size // 2 / GAPS) // _ENTRY_BYTES
    return Capacity(min(rows, _MOST), min(entries, _MOST))


def needs_lists(max_memory: int, n_classes: int) -> bool:
    return n_classes >= _MANY_CLASSES or capacity(max_memory, n_classes, False).rows < FEWEST_ROWS


#: What each number of a saved state may be.
_RANGES = dict.fromkeys(STATE.names or (), (0.0, 1e25)) | {
    **dict.fromkeys(("blend_weights", "blend_curvature", "calibration_shifts"), (-1e25, 1e25)),
    **dict.fromkeys(("last_label", "credit"), (-1.0, 1e25)),
    **dict.fromkeys(("n_ranked", "n_asked"), (0.0, MAX_COUNT)),
    "unit": (1.0, 2 * LARGEST_UNIT),
}


def dump(state: dict[str, Any]) -> dict[str, Any]:
    tags = None if state["tags"] is None else state["tags"][:, None].view(np.float64)
    numbers = {name: state["state"][name] for name in _RANGES}
    entries = state["entries"] and dict(zip(sparse_table.SAVED, state["entries"], strict=True))
    return packed(state) | {"state": numbers, "tags": tags, "entries": entries}


def load(saved: Any, n_classes: int, *, of_tags: bool) -> dict[str, Any]:
    """csrc/text/text_load.c holds the numbers that it reads to the same ranges."""
    has_lists = saved["entries"] is not None
    state = unpacked(saved, n_classes, (2, 1 if has_lists else n_classes + 1), np.float32, "keys")
    cells = schema.within(state["cells"], -1e25, 1e25)
    schema.within(cells[:, :, 0], 0, 1e25)
    schema.within(cells[:, 1, 1:], 0, 1e15)
    limit = state["max_memory"] = _checks.whole_number(saved["max_memory"], "limit", MIN_MEMORY)
    most = capacity(limit, n_classes, has_lists)
    schema.expect(max(len(cells), FEWEST_ROWS) <= most.rows, "the table is over its limit")
    state["entries"] = state["tags"] = None
    state["examples"] = saved["examples"]
    if has_lists:
        state["entries"] = sparse_table.restored(saved["entries"], len(cells), n_classes)
        schema.expect(room_for(state["entries"][0]).sum() <= most.entries, "it has too many lists")
    if of_tags:
        tags = schema.array(np.float64, n_classes, 6, low=-1e25, high=1e25).load(saved["tags"], {})
        schema.within(tags[:, [1, 3, 4, 5]], 0, 1e25)
        state["tags"] = np.ascontiguousarray(tags).view(TAG)[:, 0]
    for name in ("masses", "norms"):
        part = schema.array(np.float64, n_classes, low=0, high=1e30)
        state[name] = part.load(saved[name], {})
    state["sketches"] = schema.array(np.int64, None).load(saved["sketches"], {})
    state["state"] = np.zeros((), STATE)
    for name, (low, high) in _RANGES.items():
        part = schema.array(STATE[name].base, *STATE[name].shape, low=low, high=high)
        state["state"][name] = part.load(saved["state"][name], {})
    return state


_BY_CLASS = ("sizes", "declared", "masses", "norms", "tags")
_BLOCK_BYTES, _BLOCK_ENTRIES, _MOST_SKETCHES = 2**20, 2**14, 2**19
_FIRST_WEIGHTS = 1.0, 2.5, 0.0  # profiles are the better guide at first


def _sketch_table(sketches: Int64s, max_memory: int) -> Int64s:
    """A newer sketch takes an older one's place, so the oldest texts are forgotten."""
    table = np.zeros(min(2 ** (max_memory.bit_length() - 10), _MOST_SKETCHES), np.int64)
    table[sketches[sketches > 0] % len(table)] = sketches[sketches > 0]
    return table


class TermTable(TermArrays, GrowingTable):
    """Numbers for each term and class.

    Forgetting is done by giving each new document more weight, `unit`, and not by touching what
    is stored. A full table drops its rarest terms. When it does depends only on what was learned,
    never on spare room, so a restored model goes on as the original would.
    """

    #: Of all meetings with a word that it knew, the share whose words it has dropped. Not saved.
    lost = 0.0
    examples: Examples | None = None

    def __init__(self, max_memory: int, *, of_tags: bool = False) -> None:
        self.max_memory, self.lists, self.tags = max_memory, None, np.zeros(8 * of_tags, TAG)
        self.cells = aligned_zeros((1, 2, 8), np.float32)
        self.keys, self.slots = np.zeros(1, np.int32), None
        self.sizes, self.masses, self.norms = np.zeros(8), np.zeros(8), np.zeros(8)
        self.declared = np.zeros(8, np.bool_)
        self.sketches = _sketch_table(np.zeros(0, np.int64), max_memory)
        self.counters = np.array([1, 0, 0, 0], np.int64)
        self.state = np.zeros((), STATE)
        self.state["blend_weights"] = FIRST_WEIGHTS if of_tags else _FIRST_WEIGHTS
        self.state["credit"], self.state["unit"], self.state["last_label"] = 20, 1, -1

    def _capacity(self, max_memory: int, n_classes: int) -> Capacity:
        """A table that has lists keeps them."""
        has_lists = self.lists is not None or needs_lists(max_memory, n_classes)
        return capacity(max_memory, n_classes, has_lists)

    def check_room(self, n_classes: int, max_memory: int | None = None) -> None:
        max_memory = max_memory or self.max_memory
        super().check_room(n_classes)
        most = self._capacity(max_memory, n_classes)
        if most.rows < max(FEWEST_ROWS, n_classes * bool(most.entries)):
            problem = f"max_memory={max_memory:,} leaves no room for words in {n_classes:,} classes"
            raise ValueError(f"{problem}; raise it. Or is y a column of ids?")

    def limit(self, max_memory: int) -> None:
        """Hold the table to another size."""
        self.check_room(self.n_classes, max_memory)
        self._refit(max_memory, self.n_classes)

    def reserve_classes(self, n_classes: int) -> None:
        self.check_room(n_classes)
        if width_for(n_classes) > len(self.sizes):
            self._refit(self.max_memory, n_classes)

    def reserve(self, needed: int, growth: float = 1) -> None:
        """Make room for `needed` more rows, or for at least a quarter of the most there can be.

        `growth` is the number of documents in all after this batch, over that so far. Spare room
        costs little until it is used, and copying costs much, so a large table moves once.
        """
        most, room = self._most(), len(self.keys)
        if self.n_rows + needed > most.rows:
            if room < most.rows or self.n_rows > most.rows * 3 // 4:
                self._move(self._commonest(most.rows * 3 // 4), most.rows)
        else:
            roomy = _roomy(room, self.cells.nbytes + 64 * room * bool(self.lists), growth)
            self._move(None, min(max(self.n_rows + needed, roomy), most.rows))

    def reserve_entries(self, needed: int, growth: float = 1) -> None:
        assert self.lists
        most, held = self._most().entries, int(self.lists.counters[HELD])
        if held + needed > most:
            if (
                held > most * 3 // 4
                or len(self.lists.classes) < self.lists.counters[USED] + most - held
            ):
                self._move(self._commonest(self.n_rows, most * 3 // 4), len(self.keys), most * GAPS)
        else:
            size = min(_roomy(held + needed, 12 * held, growth) + 2**10, int(most * GAPS))
            self.lists = sparse_table.moved(
                self.lists, slice(self.n_rows), len(self.keys), size, most
            )

    def rescale(self) -> None:
        """Make a new document's weight 1 again, and drop what has faded away."""
        unit = float(self.state["unit"])
        is_kept = self.cells[: self.n_rows, 1, 0] > unit * 2**-20
        is_kept[0] = True
        new = self._moved(
            np.flatnonzero(is_kept), len(self.keys), self.cells.shape[2], self._most()
        )
        cells = new["cells"][: int(is_kept.sum())]
        factors = np.full(cells.shape[1:], 1 / unit, np.float32)
        factors[1, 1:] = unit**-0.5
        _scale(cells, factors)
        if new["lists"]:
            _scale(new["lists"].values, np.array([1 / unit, unit**-0.5], np.float32))
        masses = np.where(self.masses > unit * 1e-12, self.masses / unit, 0)
        state = self.state.copy()
        state["total"] /= unit
        state["unit"] = 1
        norms = _norms(cells, new["lists"], len(self.sizes))
        vars(self).update(new, masses=masses, norms=norms, state=state)

    def _most(self) -> Capacity:
        return capacity(self.max_memory, self.n_classes, self.lists is not None)

    def _refit(self, max_memory: int, n_classes: int) -> None:
        most, width = self._capacity(max_memory, n_classes), width_for(n_classes)
        table = copy.copy(self) if most.entries and not self.lists else self
        if table is not self:
            entries = sparse_table.of_cells(table.cells)
            table.lists = sparse_table.from_entries(entries, table.n_rows, most.entries)
            table.cells = table.cells[:, :, :1]
        kept, held = None, table.lists.counters[HELD] if table.lists else 0
        if self.n_rows > most.rows or held > most.entries:
            kept = table._commonest(most.rows * 3 // 4, most.entries * 3 // 4)
        new = table._moved(kept, min(len(self.keys), most.rows), 1 if most.entries else width, most)
        for name in _BY_CLASS:
            values = new.get(name, getattr(self, name))
            new[name] = _padded(values, width) if len(values) else values
        if self.examples:
            new["examples"] = self.examples._replace(
                **{name: _padded(getattr(self.examples, name), width) for name in examples.BY_CLASS}
            )
        if max_memory != self.max_memory:
            new["sketches"] = _sketch_table(self.sketches, max_memory)
        vars(self).update(new, max_memory=max_memory)

    def _commonest(self, n: int, n_entries: int | None = None) -> Int64s | None:
        """Row 0 and the rows in most documents, the newer of equals. None is all of them."""
        order = np.argsort(self.cells[1 : self.n_rows, 1, 0], kind="stable")[::-1][: n - 1] + 1
        if self.lists and n_entries is not None:
            order = order[room_for(self.lists.spans[order, 1]).cumsum() <= n_entries]
        return np.r_[0, np.sort(order)] if len(order) + 1 < self.n_rows else None

    def _move(self, kept: Int64s | None, room: int, n_entries: float = 0) -> None:
        new = self._moved(kept, room, self.cells.shape[2], self._most(), int(n_entries))
        vars(self).update(new)  # in one step, which Ctrl-C cannot split

    def _moved(
        self, kept: Int64s | None, room: int, stride: int, most: Capacity, n_entries: int = 0
    ) -> dict[str, Any]:
        """The attributes of a table of another shape, with only the kept rows."""
        old, n_rows = min(self.cells.shape[2], stride), self.n_rows if kept is None else len(kept)
        cells, keys = aligned_zeros((room, 2, stride), np.float32), np.zeros(room, np.int32)
        start = 0
        for block in _blocks(cells[:n_rows]):
            stop = start + len(block)
            rows = slice(start, stop) if kept is None else kept[start:stop]
            block[:, :, :old], keys[start:stop] = self.cells[rows, :, :old], self.keys[rows]
            start = stop
        counters, listed = np.r_[n_rows, self.counters[1:]], self.lists
        if listed and kept is None and not n_entries:
            usage = np.r_[listed.counters[:2], most.entries]
            listed = listed._replace(spans=_padded(listed.spans, room), counters=usage)
        elif listed:
            size = n_entries or min(len(listed.classes), int(most.entries * GAPS))
            listed = sparse_table.moved(
                listed, slice(n_rows) if kept is None else kept, room, size, most.entries
            )
        new = {"cells": cells, "keys": keys, "slots": None, "counters": counters, "lists": listed}
        if kept is not None:
            again = (self.cells[: self.n_rows, 1, 0] - self.state["unit"]).clip(0)
            again *= self.keys[: self.n_rows] >= 0
            new["lost"] = self.lost + 1 - (again[kept].sum() + 1) / (again.sum() + 1)
            new["norms"] = _norms(cells[:n_rows], listed, len(self.sizes))
        return new

    def __getstate__(self) -> dict[str, Any]:
        n_rows, n_classes = self.n_rows, self.n_classes
        return {
            "max_memory": self.max_memory,
            "cells": self.cells[:n_rows, :, : n_classes + 1].copy(),
            "entries": self.lists and sparse_table.to_entries(self.lists, n_rows),
            "examples": self.examples and self.examples.to_state(n_classes),
            "keys": self.keys[:n_rows].copy(),
            **{name: getattr(self, name)[:n_classes].copy() for name in _BY_CLASS},
            **({} if len(self.tags) else {"tags": None}),
            "sketches": self.sketches[self.sketches > 0],
            "counters": self.counters.copy(),
            "state": self.state.copy(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        (n_rows, _, used), n_classes = state["cells"].shape, len(state["sizes"])
        self.max_memory, self.slots, self.lists = state["max_memory"], None, None
        width = width_for(n_classes)
        if state["examples"] is not None:
            self.examples = Examples.from_state(state["examples"], n_classes, width)
        if state["entries"]:
            most = capacity(self.max_memory, n_classes, True).entries
            self.lists = sparse_table.from_entries(state["entries"], n_rows, most)
        self.cells = aligned_zeros((n_rows, 2, 1 if self.lists else width), np.float32)
        self.cells[:, :, :used] = state["cells"]
        self.keys, self.state = np.array(state["keys"], np.int32), np.array(state["state"], STATE)
        self.sketches = _sketch_table(state["sketches"], self.max_memory)
        self.counters = np.array([n_rows, n_classes, *state["counters"][2:]], np.int64)
        for name in _BY_CLASS:
            is_absent = state[name] is None
            setattr(self, name, np.zeros(0, TAG) if is_absent else _padded(state[name], width))

    def to_state(self) -> dict[str, Any]:
        return dump(self.__getstate__())

    def restore(self, saved: Any, n_classes: int) -> None:
        self.__setstate__(load(saved, n_classes, of_tags=bool(len(self.tags))))


def _blocks(cells: Array) -> list[Array]:
    """Slices of the rows, so that no temporary array is as large as the table."""
    size = max(min(_BLOCK_BYTES // cells[0].nbytes, len(cells) // 32), 16)
    return [cells[start : start + size] for start in range(0, len(cells), size)]


def _roomy(room: int, n_bytes: int, growth: float) -> int:
    """By Heaps' law, terms grow as a power of the text."""
    foreseen = min(growth ** (2 / 3), 16) if n_bytes > 2**22 else 1
    return int(room * max(4 if n_bytes < 2**25 else 2, foreseen))


def _padded(values: Array, length: int) -> Array:
    padded = np.zeros((length, *values.shape[1:]), values.dtype)
    padded[: len(values)] = values[:length]
    return padded


def _scale(values: Array, factors: Array) -> None:
    for block in _blocks(values):
        block *= factors
        block[abs(block) < 1e-12] = 0  # on their way to subnormal, and so slow, numbers


def _norms(cells: Array, listed: Lists | None, width: int) -> Floats:
    """Lists are without gaps here, so their spare room holds zeros."""
    if listed:
        norms = np.zeros(width)
        for start in range(0, listed.counters[USED], _BLOCK_ENTRIES):
            at = slice(start, start + _BLOCK_ENTRIES)
            norms += np.bincount(
                listed.classes[at], np.square(listed.values[at, 1], dtype=float), width
            )
        return norms
    squares = (np.square(block[:, 1, 1:], dtype=np.float64).sum(axis=0) for block in _blocks(cells))
    return np.r_[sum(squares), 0]
