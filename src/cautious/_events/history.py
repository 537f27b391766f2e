"""The rows that a model has seen, and the summaries of new rows in the light of them."""

import copy
from bisect import insort
from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np

from .._graph.keys import Key
from .._io.categories import canonical
from .._io.frames import Items
from .._utils.values import object_array
from ..kernels._structures import Array, Flags, Floats, Int32s, Int64s, Writes
from .key_lists import FIRST_LIST, MAX_KEYS, MOST_ROLES, KeyLists
from .summaries import BLANK, Plan, Summarizer
from .tables import Events

_CHUNK_CELLS = 2**18  # of summaries at a time, which stay in the processor's cache
_N_LAST_ARRIVALS = 200
_MOST_STRAYS = 10  # rows that may be dated far ahead by mistake
_CHECKPOINT_LAG = 500  # rows, by which the checkpoint stays behind a row that came out of order


class Log(NamedTuple):
    """The rows of a history, in the order of their arrival."""

    times: Floats
    slots: Int32s
    values: Array
    labels: Int32s  # -1 where there is none
    known_at: Floats  # rows that are later than this see the label
    probabilities: Array  # those that a row had when it came after the fit, and else zeros
    has_id: Flags

    def take(self, rows: Any) -> "Log":
        return Log(*(part[rows] for part in self))


class Archive(NamedTuple):
    """A history with its key values spelt out, which is its saved form."""

    events: Events
    labels: Int32s
    known_at: Floats
    probabilities: Array
    ids: list[Any]
    id_rows: Int64s
    related: dict[Any, Events]


class History:
    """Rows with their labels and ids, and the sums of each key value after the last of them.

    The rows are the truth, and the sums only save time: whenever they cannot take a change, such as
    a corrected label, they are made again from the rows.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.row_of: dict[Any, int] = {}  # by id
        self.latest_labelled = -np.inf  # the time of the latest row that has a label
        self._latest_times = [-np.inf]  # rising, and one more than may be strays
        self._latest_in_table = -np.inf  # of the rows that did not come by themselves
        self._n_rows = 0
        self._store = self._blank_log(0)
        self._related = {
            name: Writes(np.zeros(0), np.zeros((0, len(keys)), np.int32), np.zeros((0, n), "f4"))
            for name, (keys, n, _) in plan.related.items()
        }
        # The first slots are never written, and stand for values that are not in the history.
        self._n_slots = MAX_KEYS
        self._first_slots: dict[int, dict[Any, int]] = {domain: {} for domain in plan.domains}
        self.lists = KeyLists()
        self._summarizer: Summarizer | None = None
        self._n_summarized = 0
        self._checkpoint: Summarizer | None = None  # made once a row has come out of order

    def __len__(self) -> int:
        return self._n_rows

    @property
    def latest(self) -> float:
        return self._latest_times[-1]

    @property
    def log(self) -> Log:
        return self._store.take(slice(self._n_rows))

    def _blank_log(self, n: int) -> Log:
        return Log(
            np.zeros(n),
            np.zeros((n, len(self.plan.domains)), np.int32),
            np.zeros((n, self.plan.n_values), np.float32),
            np.full(n, -1, np.int32),
            np.zeros(n),
            np.zeros((n, len(self.plan.label_values)), np.float32),
            np.zeros(n, bool),
        )

    def _append(self, rows: Writes) -> None:
        start, stop = self._n_rows, self._n_rows + len(rows.times)
        if stop > len(self._store.times):
            room = self._blank_log(max(stop - start, start // 4))
            self._store = _joined(self.log, room) if start else room
        store, new = self._store, slice(start, stop)
        store.times[new], store.slots[new], store.values[new] = rows
        self._n_rows = stop
        latest = rows.times if stop - start == 1 else np.sort(rows.times)[-_MOST_STRAYS - 1 :]
        for time in latest.tolist():
            insort(self._latest_times, time)
        del self._latest_times[: -_MOST_STRAYS - 1]

    def copy(self) -> "History":
        """Return a history that can take more rows without changing this one. It has no ids."""
        twin = copy.copy(self)
        twin.row_of, twin._checkpoint = {}, None
        log = self.log  # it is full, so it is copied before a row is written
        twin._store = log._replace(
            labels=log.labels.copy(), known_at=log.known_at.copy(), has_id=np.zeros(len(self), bool)
        )
        twin._latest_times = self._latest_times.copy()
        twin.lists = self.lists.copy()
        twin._related = self._related.copy()
        twin._first_slots = {domain: slots.copy() for domain, slots in self._first_slots.items()}
        twin._summarizer = self._summarizer and self._summarizer.copy(twin.lists)
        return twin

    # Key values

    def _slot_numbers(self, key: int, values: Sequence[Any]) -> Int32s:
        """Return the slot of each of a key's values, and make those that are new."""
        domain = self.plan.domains[key]
        if Items in set(map(type, values)):
            firsts = [self._first_slot(key, value, makes=True) for value in values]
            return np.array(firsts, np.int32) + np.int32(self.plan.roles[key])
        first_slots, size = self._first_slots[domain], self.plan.domains.count(domain)
        new = [value for value in dict.fromkeys(values) if value not in first_slots]
        start, self._n_slots = self._n_slots, self._n_slots + size * len(new)
        first_slots.update(zip(new, count(start, size), strict=False))
        slots = np.fromiter(map(first_slots.__getitem__, values), np.int32, len(values))
        return slots + np.int32(self.plan.roles[key])

    def _first_slot(self, key: int, value: Any, *, makes: bool) -> int:
        """Return a value's slot in its first role, or the number of a list."""
        domain = self.plan.domains[key]
        if type(value) is Items:
            if number := self.lists.numbers.get((domain, value)):
                return number
            slots = [self._first_slot(key, item, makes=makes) for item in value]
            return self.lists.add(domain, value, slots) if makes else self.lists.put(key, slots)
        first = self._first_slots[domain].get(value, 0)
        if not first and makes:
            first = self._first_slots[domain][value] = self._n_slots
            self._n_slots += self.plan.domains.count(domain)
        return first

    def _with_slots(self, events: Events, keys: Sequence[int]) -> Writes:
        slots = np.empty((len(events.times), len(keys)), np.int32)
        for position, (key, column) in enumerate(zip(keys, events.keys, strict=True)):
            numbers = self._slot_numbers(key, column.values.tolist())
            slots[:, position] = np.append(numbers, np.int32(BLANK))[column.codes]
        return Writes(events.times, slots, events.values)

    def slots_of(self, values: Sequence[Any], *, makes: bool) -> Int32s:
        """Return the slots of one row's key values. A new one is empty, unless it `makes` it."""
        slots = [
            BLANK if value is None else self._first_slot(key, value, makes=makes) + role
            for key, (value, role) in enumerate(zip(values, self.plan.roles, strict=True))
        ]
        return np.array([slots], np.int32)

    # Many rows

    def extend(self, events: Events) -> Int64s:
        """Add the rows that are not there yet. Return the position of each in the history."""
        new = self._with_slots(events, range(len(self.plan.domains)))
        rows = _matches(Writes(*self.log[:3]), new)
        is_new = rows < 0
        rows[is_new] = np.arange(self._n_rows, self._n_rows + np.count_nonzero(is_new))
        self._append(new if is_new.all() else new.take(is_new))
        self._latest_in_table = max(self._latest_in_table, events.times.max(initial=-np.inf))
        return rows

    def extend_related(self, related: dict[Any, Events]) -> None:
        for name, events in related.items():
            old, new = self._related[name], self._with_slots(events, self.plan.related[name][0])
            is_new = _matches(old, new) < 0
            if is_new.any():
                self._summarizer = self._checkpoint = None
                both = _joined(old, new.take(is_new))
                self._related[name] = both.take(np.argsort(both.times, kind="stable"))

    def set_ids(self, row_of: dict[Any, int]) -> None:
        """Give rows their ids, in a history that has none."""
        self.row_of = row_of
        self._store.has_id[np.fromiter(row_of.values(), np.int64, len(row_of))] = True

    def name_row(self, id: Any, row: int) -> bool:
        """Give a row an id. Return False if the id is that of a row with other contents."""
        named = self.row_of.setdefault(id, row)
        self._store.has_id[named] = True
        return named == row or self.holds(id, Writes(*self.log.take([row])[:3]))

    def set_labels(self, rows: Int64s, labels: Int32s, known_at: Floats) -> None:
        """Give rows labels. One that a row already has stays known from when it was."""
        log = self.log
        differs = log.labels[rows] != labels
        if differs.any():
            self._summarizer = self._checkpoint = None
            log.labels[rows[differs]] = labels[differs]
            log.known_at[rows[differs]] = known_at[differs]
            self._find_latest_labelled()

    def _find_latest_labelled(self) -> None:
        log = self.log
        self.latest_labelled = float(log.times[log.labels >= 0].max(initial=-np.inf))

    def keep_probabilities(self, rows: Int64s, probabilities: Floats) -> None:
        kept = self.log.probabilities.copy()  # a copy of a history shares them with its original
        kept[rows] = probabilities
        self._store = self.log._replace(probabilities=kept)

    def summaries(
        self, wanted: Int64s, width: int, label_cutoffs: Floats | None = None
    ) -> Iterator[tuple[Int64s, Array]]:
        """Yield positions in `wanted`, which has distinct rows, with the summaries of those rows.

        The summaries fill the first of `width` columns. `label_cutoffs` hides from each row of the
        history the labels that were not known before its cutoff. They must rise with the times.
        """
        log = self.log
        summarizer, start = self._summarizer, self._n_summarized
        self._summarizer = None  # until the sums are whole again
        if (
            summarizer is None
            or label_cutoffs is not None
            or wanted.min(initial=start) < start
            or log.times[start:].min(initial=np.inf) < summarizer.latest
        ):
            summarizer, start = self._empty_sums(self._labels_since(-np.inf)), 0
        summarizer.reserve(self._n_slots)

        position_of = np.full(len(log.times) - start, -1)
        position_of[wanted - start] = np.arange(len(wanted))
        unsummarized = np.arange(start, len(log.times))
        for rows, out in self._replay(summarizer, unsummarized, width, label_cutoffs):
            positions = position_of[rows - start]
            if (is_wanted := positions >= 0).any():
                yield positions[is_wanted], out[is_wanted]
        if label_cutoffs is None:
            self._summarizer, self._n_summarized = summarizer, len(log.times)

    def _empty_sums(self, labels: Writes) -> Summarizer:
        return Summarizer(self.plan, self._n_slots, self.lists, labels, self._related)

    def _replay(
        self, summarizer: Summarizer, rows: Int64s, width: int, label_cutoffs: Floats | None = None
    ) -> Iterator[tuple[Int64s, Array]]:
        """Add rows to the sums in time order. Yield some at a time, with a buffer of summaries."""
        log = self._store
        rows = rows[np.argsort(log.times[rows], kind="stable")]
        size = max(_CHUNK_CELLS // width, 1)
        buffer = np.empty((min(size, len(rows)), width), np.float32)
        for first in range(0, len(rows), size):
            part = rows[first : first + size]
            out = buffer[: len(part)]
            cutoffs = None if label_cutoffs is None else label_cutoffs[part]
            writes = Writes(log.times[part], log.slots.take(part, 0), log.values.take(part, 0))
            summarizer(writes, out, adds=True, label_cutoffs=cutoffs)
            yield part, out

    def _advance(self, summarizer: Summarizer, rows: Int64s) -> None:
        for _ in self._replay(summarizer, rows, len(self.plan.features)):
            pass

    def _labels_since(self, time: float) -> Writes:
        log = self.log
        return self._label_writes(np.flatnonzero((log.labels >= 0) & (log.known_at >= time)))

    def _label_writes(self, rows: Int64s) -> Writes:
        log = self._store
        values = self.plan.label_values[log.labels[rows]]
        counted = np.flatnonzero(~np.isnan(values[:, 0]))
        counted = counted[np.argsort(log.known_at[rows[counted]], kind="stable")]
        return Writes(log.known_at[rows[counted]], log.slots[rows[counted]], values[counted])

    # One row

    def catch_up(self) -> Summarizer:
        """Return the sums after every row."""
        if self._summarizer is None or self._n_summarized < self._n_rows:
            for _ in self.summaries(np.zeros(0, np.int64), len(self.plan.features)):
                pass
        assert self._summarizer is not None
        return self._summarizer

    def summary(self, row: Writes, out: Array) -> None:
        """Write the summaries of one row to `out`, and leave the row out of the history."""
        summarizer = self.catch_up()
        self._summarizer = None
        if not summarizer(row, out, adds=False):
            self._redo_around(summarizer, row, out)
        self._summarizer = summarizer

    def add(self, id: Any, row: Writes, out: Array) -> None:
        """Add a row under a new id, and write its summaries to `out`."""
        if (twin := self._twin(id, row)) is not None:
            self.summary(row, out)
            self.name_row(id, twin)
            return
        summarizer = self.catch_up()
        self._summarizer = None
        summarizer.reserve(self._n_slots)
        self._append(row)
        self.name_row(id, self._n_rows - 1)
        if self._checkpoint and row.times[0] < self._checkpoint.latest:
            self._checkpoint = None
        if not summarizer(row, out, adds=True):
            self._redo_around(summarizer, row, out)
        self._summarizer, self._n_summarized = summarizer, self._n_rows

    def _redo_around(self, summarizer: Summarizer, row: Writes, out: Array) -> None:
        """Summarise a row that came out of order, by going through the latest rows again."""
        times = self.log.times
        checkpoint = self._checkpoint_before(min(row.times[0], self.latest))
        summarizer.reserve(self._n_slots)
        rows = np.flatnonzero(times >= checkpoint.latest)
        labels = self._labels_since(checkpoint.latest)
        summarizer.return_to(checkpoint, self._store.slots[rows], labels)
        is_earlier = times[rows] < row.times[0]
        self._advance(summarizer, rows[is_earlier])
        summarizer(row, out, adds=False)
        self._advance(summarizer, rows[~is_earlier])

    def _checkpoint_before(self, time: float) -> Summarizer:
        """Return the sums of all that came before their `latest`, which is no later than `time`."""
        times = self.log.times
        checkpoint, self._checkpoint = self._checkpoint, None
        if checkpoint is None or time < checkpoint.latest:
            checkpoint = self._empty_sums(self._labels_since(np.inf))
        checkpoint.reserve(self._n_slots)
        rows = np.flatnonzero(times >= checkpoint.latest)
        rows = rows[times[rows] < time]
        if len(rows) > 2 * _CHECKPOINT_LAG:
            end = np.partition(times[rows], -_CHECKPOINT_LAG)[-_CHECKPOINT_LAG]
            checkpoint.expect_labels(self._labels_since(checkpoint.latest))
            self._advance(checkpoint, rows[times[rows] < end])
            checkpoint.wait_until(end)
        self._checkpoint = checkpoint
        return checkpoint

    def _twin(self, id: Any, row: Writes) -> int | None:
        """Return the position of the same row, if it came in a table and has no other id.

        A frame's id 7 is "7" in a file or a request.
        """
        if row.times[0] > self._latest_in_table:
            return None
        for spelling in (str(id), canonical(id)):
            if spelling in self.row_of and self.holds(spelling, row):
                return self.row_of[spelling]
        log = self.log
        same = np.flatnonzero((log.times == row.times[0]) & ~log.has_id)
        twins = same[self._are(same, row)]
        return int(twins[0]) if len(twins) else None

    def _are(self, rows: Any, row: Writes) -> Flags:
        log = self._store
        is_same = (log.times[rows] == row.times[0]) & (log.slots[rows] == row.slots).all(axis=1)
        return is_same & (log.values[rows] == row.values).all(axis=1)

    def holds(self, id: Any, row: Writes) -> bool:
        """Return whether an id in the history is that of this row."""
        return bool(self._are([self.row_of[id]], row)[0])

    def probabilities_of(self, row: int) -> Array:
        return self._store.probabilities[row]

    def set_probabilities(self, id: Any, probabilities: Array) -> None:
        self._store.probabilities[self.row_of[id]] = probabilities

    def now(self) -> float:
        """Return the time from which a verdict that comes now is known.

        That is the latest time, but a row that is dated far ahead by mistake must not hide every
        verdict. So it is taken among the last arrivals once there are enough, and never from a few
        rows that lie further ahead than the whole fit was long.
        """
        now = self.latest
        for earlier, later in pairwise(self._latest_times):
            if self.plan.span < later - earlier < np.inf:
                now = earlier
                break
        last = slice(max(self._n_rows - _N_LAST_ARRIVALS, 0), self._n_rows)
        came_after_fit = self._store.probabilities[last.start].any()
        return min(now, float(self._store.times[last].max())) if came_after_fit else now

    def set_label(self, row: int, label: int) -> bool:
        """Make a label known from now on, or with -1 take it back. Return whether it is news."""
        log = self._store
        earlier = log.labels[row]
        if earlier == label:
            return False
        summarizer, self._summarizer = self._summarizer, None
        now = max(self.now(), log.times[row])
        if earlier >= 0 or (self._checkpoint and now < self._checkpoint.latest):
            self._checkpoint = None
        log.labels[row], log.known_at[row] = label, now
        if label >= 0:
            self.latest_labelled = max(self.latest_labelled, float(log.times[row]))
        else:
            self._find_latest_labelled()
        if summarizer and earlier < 0:
            writes = self._label_writes(np.array([row]))
            if not len(writes.times) or summarizer.add_labels(writes):
                self._summarizer = summarizer
        return True

    # The saved form, through which rows are also removed

    def archive(self, is_kept: Flags | None = None, since: float = -np.inf) -> Archive:
        """Return the rows that are kept and the related rows from a time on, with their values."""
        lists = object_array([None] * MAX_KEYS + [items for _, items in self.lists.numbers])
        value_of = np.concatenate([np.full(self._n_slots, None), lists])
        for domain, first_slots in self._first_slots.items():
            slots, values = np.array([*first_slots.values()], int), object_array([*first_slots])
            for role in range(self.plan.domains.count(domain)):
                value_of[slots + role] = values

        def spelt_out(times: Floats, slots: Int32s, values: Array) -> Events:
            keys = []
            list_places = self._n_slots + (slots - np.int64(FIRST_LIST)) // MOST_ROLES
            for column in np.where(slots >= FIRST_LIST, list_places, slots).T:
                is_used = np.bincount(column[column >= 0], minlength=len(value_of)) > 0
                codes = np.where(column >= 0, (is_used.cumsum() - 1)[column.clip(0)], -1)
                keys.append(Key(codes.astype(np.int32), value_of[is_used]))
            return Events(times, keys, values)

        if is_kept is None:
            is_kept = np.ones(self._n_rows, bool)
        log = self.log.take(is_kept)
        rows = np.array([*self.row_of.values()], np.int64)
        return Archive(
            spelt_out(*log[:3]),
            log.labels,
            log.known_at,
            log.probabilities,
            ids=object_array([*self.row_of])[is_kept[rows]].tolist(),
            id_rows=(is_kept.cumsum() - 1)[rows[is_kept[rows]]],
            related={
                name: spelt_out(*writes.take(writes.times >= since))
                for name, writes in self._related.items()
            },
        )

    @classmethod
    def of(cls, plan: Plan, archive: Archive) -> "History":
        history = cls(plan)
        history.extend(archive.events)
        history.extend_related(archive.related)
        log = history.log
        log.labels[:], log.known_at[:] = archive.labels, archive.known_at
        log.probabilities[:] = archive.probabilities
        history.set_ids(dict(zip(archive.ids, archive.id_rows.tolist(), strict=True)))
        history._find_latest_labelled()
        return history


def _joined(first: Any, second: Any) -> Any:
    """Return the rows of two named tuples of arrays, as one."""
    return first._make(map(np.concatenate, zip(first, second, strict=True)))


def _matches(old: Writes, new: Writes) -> Int64s:
    """Return the old row that each new one repeats, or -1. No old row is taken twice."""
    matches = np.full(len(new.times), -1)
    if not len(old.times):
        return matches
    candidates = np.flatnonzero(new.times <= old.times.max())
    if not len(candidates):
        return matches
    rivals = np.flatnonzero(np.isin(old.times, new.times[candidates]))
    if not len(rivals):
        return matches
    contents = np.vstack(
        [
            np.column_stack([part[rows] for part in writes])
            for writes, rows in ((old, rivals), (new, candidates))
        ]
    )
    as_bytes = (contents + 0.0).view(f"V{contents.itemsize * contents.shape[1]}")[:, 0]  # no -0.0
    # A stable sort puts the old copies of a row before the new ones.
    order = np.argsort(as_bytes, kind="stable")
    ordered = as_bytes[order]
    is_first = np.r_[True, ordered[1:] != ordered[:-1]]
    group = is_first.cumsum() - 1
    starts = np.flatnonzero(is_first)[group]
    n_old = np.bincount(group, order < len(rivals)).astype(np.int64)[group]
    twins = np.arange(len(order)) - n_old
    has_twin = (twins >= starts) & (twins < starts + n_old)
    matches[candidates[order[has_twin] - len(rivals)]] = rivals[order[twins[has_twin]]]
    return matches
