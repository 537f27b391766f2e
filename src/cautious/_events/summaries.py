"""What the earlier rows of each key value say about a row: the columns that the trees read.

There are five kinds of summary, and one kernel keeps them all as sums that decay with time:

- "rows": how many earlier rows had the value, and how long ago.
- "values": the mean of each of their numbers, and this row's difference from it.
- "labels": how many of their labels were known by then, and each class's share.
- "hop": the mean of what was known of their keys when they came, which is the second hop.
- "related": as for the first two, over the rows of a related table.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._graph.keys import Key, items_of
from ..kernels._structures import Array, Floats, Int32s, Int64s, Reads, Sums, Writes
from .key_lists import MAX_KEYS, MOST_ROLES, KeyLists
from .tables import Events, Reader

#: The slot of a blank. It stays negative when it is moved to another role.
BLANK = -MAX_KEYS - 1
N_SCALES = 4
#: Two keys draw on the same ids, as payer and payee do, if they share this much of their values.
_MIN_OVERLAP = 0.25
_N_SAMPLED = 100_000  # rows, which show the shortest time scale, and which keys share their ids
_SHORT_GAP = 0.05  # the quantile of those gaps
_SPAN_PER_SCALE = 8  # for the longest scale
_OLDEST = 1.5  # times the longest scale
_MOST_HOP_CLASSES = 3
_MOST_HOP_VALUES = 24
_LABELS = 1  # the position of that track


class Feature(NamedTuple):
    """What one column of the summaries holds."""

    source: str  # a kind of summary, or "own" for a cell of the row itself
    #: "since_last", "since_first", "count", "mean" or "difference".
    statistic: str = ""
    key: int = -1  # whose value is looked up
    role: int = -1  # the key among whose earlier values it is looked up, which is usually the same
    scale: float = np.inf  # the time in which a row's weight falls to 1/e
    value: int = -1  # the position among the values that are averaged, or among the own cells
    table: Any = None  # the name of the related table


class _Track(NamedTuple):
    """One table of sums."""

    source: str
    scales: Floats
    n_values: int
    lookups: list[tuple[int, int]]  # the key and the role of each summary
    prior: float = 0
    table: Any = None

    def features(self) -> list[Feature]:
        features = []
        for key, role in self.lookups:
            base = Feature(self.source, key=key, role=role, table=self.table)
            features += [base._replace(statistic=name) for name in ("since_last", "since_first")]
            for scale in self.scales.tolist():
                features.append(base._replace(statistic="count", scale=scale))
                mean = base._replace(statistic="mean", scale=scale)
                features += [mean._replace(value=value) for value in range(self.n_values)]
        return features


@dataclass(frozen=True, eq=False)
class Plan:
    """Which summaries a model has. It is fixed by the fit."""

    domains: list[int]  # for each key, the first key that draws on the same ids
    scales: Floats  # from the longest to the shortest
    n_values: int
    #: For each class, what its label adds to the sums. A row of NaN is a label that is left out.
    label_values: Array
    #: For each related table with times: its keys, its number of values, and its time scales.
    related: dict[Any, tuple[list[int], int, Floats]]

    @classmethod
    def of(
        cls,
        reader: Reader,
        events: Events,
        related: dict[Any, Events],
        label_values: Array,
        end: float,
    ) -> "Plan":
        """Choose the summaries, from the rows up to the time `end`."""
        scales = {name: _scales(rows, end) for name, rows in related.items()}
        domains = _domains(events.latest_until(end, _N_SAMPLED).keys)
        return cls.of_reader(reader, domains, _scales(events, end), scales, label_values)

    @classmethod
    def of_reader(
        cls,
        reader: Reader,
        domains: list[int],
        scales: Floats,
        related_scales: dict[Any, Floats],
        label_values: Array,
    ) -> "Plan":
        keys = reader.layout.keys
        related = {
            name: ([*map(keys.index, layout.keys)], len(layout.followed), related_scales[name])
            for name, layout in reader.streams.items()
        }
        return cls(domains, scales, len(reader.layout.followed), label_values, related)

    @cached_property
    def span(self) -> float:
        """The time from the first fitted row to the last labelled one."""
        return _SPAN_PER_SCALE * float(self.scales[0])

    @cached_property
    def oldest(self) -> float:
        """The age from which values are all alike. That of the first ones is the time itself."""
        return _OLDEST * float(self.scales[0])

    @cached_property
    def roles(self) -> list[int]:
        """For each key, its position among the keys of its domain. A value has a slot for each."""
        return [self.domains[:key].count(domain) for key, domain in enumerate(self.domains)]

    @cached_property
    def _lookups(self) -> list[tuple[int, int]]:
        keys = range(len(self.domains))
        return [(k, role) for k in keys for role in keys if self.domains[k] == self.domains[role]]

    @cached_property
    def lookup_slots(self) -> tuple[Int64s, Int32s]:
        """For each lookup, its key, and the step from that key's slot to its own."""
        steps = [self.roles[role] - self.roles[key] for key, role in self._lookups]
        return np.array([key for key, _ in self._lookups]), np.array(steps, np.int32)

    @cached_property
    def _first_hop(self) -> list[_Track]:
        scales = np.r_[np.inf, self.scales]
        n_classes = self.label_values.shape[1]
        return [
            _Track("rows", scales, 0, self._lookups),
            _Track("labels", scales[:-1], n_classes, self._lookups, prior=1),
        ]

    @cached_property
    def carried(self) -> Int64s:
        """The columns whose values the second hop averages."""
        features = [feature for track in self._first_hop for feature in track.features()]
        wanted = [("rows", "count", self.scales[0], -1), ("labels", "mean", np.inf, 0)]
        wanted += [("rows", "since_first", np.inf, -1), ("rows", "count", self.scales[2], -1)]
        wanted += [("labels", "mean", np.inf, k) for k in range(1, _MOST_HOP_CLASSES)]
        ranked = sorted(
            (feature.key != feature.role, wanted.index(kind), column)
            for column, feature in enumerate(features)
            if (kind := (feature.source, feature.statistic, feature.scale, feature.value)) in wanted
        )
        return np.array([column for *_, column in ranked[:_MOST_HOP_VALUES]])

    @cached_property
    def tracks(self) -> list[_Track]:
        """The tracks in the order of their columns. The hop comes after those that it reads."""
        slow_and_fast = np.array([np.inf, self.scales[2]])
        tracks = [*self._first_hop, _Track("hop", slow_and_fast, len(self.carried), self._lookups)]
        if self.n_values:
            tracks.append(_Track("values", slow_and_fast, self.n_values, self._lookups))
        for name, (keys, n_values, scales) in self.related.items():
            lookups = [(key, key) for key in keys]
            tracks.append(_Track("related", np.r_[np.inf, scales], n_values, lookups, table=name))
        return tracks

    @cached_property
    def starts(self) -> list[int]:
        """Each track's first column, and then the first of the differences."""
        return np.cumsum([0, *(len(track.features()) for track in self.tracks)]).tolist()

    @cached_property
    def compared(self) -> tuple[Int64s, Int64s]:
        """For each difference, the position of the row's value, and the column of its mean."""
        features = [feature for track in self.tracks for feature in track.features()]
        pairs = [
            (feature.value, column)
            for column, feature in enumerate(features)
            if feature[:2] == ("values", "mean") and feature.scale == np.inf
        ]
        values, columns = np.array(pairs, np.int64).reshape(-1, 2).T
        return values, columns

    @cached_property
    def features(self) -> list[Feature]:
        features = [feature for track in self.tracks for feature in track.features()]
        return features + [features[c]._replace(statistic="difference") for c in self.compared[1]]


def _domains(keys: Sequence[Key]) -> list[int]:
    cells = [set(key.values[key.codes[key.codes >= 0]].tolist()) for key in keys]
    sets = [{item for cell in distinct for item in items_of(cell)} for distinct in cells]
    domains: list[int] = []
    for key, values in enumerate(sets):
        alike = (
            first
            for first in dict.fromkeys(domains)
            if domains.count(first) < MOST_ROLES
            and len(values & sets[first]) > _MIN_OVERLAP * max(len(values), len(sets[first]))
        )
        domains.append(next(alike, key))
    return domains


def _scales(events: Events, end: float) -> Floats:
    """Return time scales, from a share of the whole span down to a short gap between two rows."""
    span = float(end - events.times.min(initial=end)) or 1.0
    events = events.latest_until(end, _N_SAMPLED)
    shortest = span / 100
    for key in events.keys:
        by_value = np.argsort(key.codes, kind="stable")
        codes = key.codes[by_value]
        gaps = np.diff(events.times[by_value])[(np.diff(codes) == 0) & (codes[1:] >= 0)]
        if (gaps := gaps[gaps > 0]).size:
            shortest = min(shortest, 2 * float(np.quantile(gaps, _SHORT_GAP)))
    return np.geomspace(span / _SPAN_PER_SCALE, max(shortest, span / 1e5), N_SCALES)


class Summarizer:
    """The sums of every key value, as of some point in a history.

    Labels and related rows come at times of their own, so they wait until a row is later.
    """

    def __init__(
        self, plan: Plan, n_slots: int, lists: KeyLists, labels: Writes, related: dict[Any, Writes]
    ) -> None:
        self._plan = plan
        self._lists = lists
        self._sums = [
            Sums.empty(n_slots, 1 / track.scales, track.n_values, track.prior)
            for track in plan.tracks
        ]
        self._waiting = [
            labels if track.source == "labels" else related.get(track.table)
            for track in plan.tracks
        ]
        self.latest = -np.inf  # no sum has a later time

    def copy(self, lists: KeyLists) -> "Summarizer":
        twin = copy.copy(self)
        twin._lists = lists
        twin._sums = [sums._replace(state=sums.state.copy()) for sums in self._sums]
        twin._waiting = self._waiting.copy()
        return twin

    def reserve(self, n_slots: int) -> None:
        """Make room for so many slots."""
        if n_slots > (room := len(self._sums[0].state)):
            more = (0, max(n_slots - room, room // 4)), (0, 0)
            self._sums = [sums._replace(state=np.pad(sums.state, more)) for sums in self._sums]

    def __call__(
        self, rows: Writes, out: Array, *, adds: bool, label_cutoffs: Floats | None = None
    ) -> bool:
        """Write the summaries of rows in time order to the first columns of `out`.

        With `adds` later rows see these ones. A row sees only the labels that were known before its
        cutoff, which is its time by default. It returns False if a row came too late for the sums,
        which are then spoilt.
        """
        plan, run = self._plan, self._lists.decayed_sums
        times, slots, values = rows
        keys, steps = plan.lookup_slots
        reads = Reads(
            times, slots.take(keys, axis=1) + steps if len(keys) > len(plan.roles) else slots, times
        )
        self.latest = max(self.latest, times[-1])
        is_in_order = True
        for position, (track, sums) in enumerate(zip(plan.tracks, self._sums, strict=True)):
            track_reads, writes = reads, rows if adds else None
            if track.source == "labels":
                if label_cutoffs is not None:
                    track_reads = Reads(times, reads.slots, label_cutoffs)
                writes = self._due(position, track_reads.cutoffs[-1])
            elif track.source == "related":
                track_reads = Reads(times, slots.take(plan.related[track.table][0], axis=1), times)
                writes = self._due(position, times[-1])
            elif track.source == "hop" and adds:
                writes = Writes(times, slots, np.arcsinh(out.take(plan.carried, axis=1)))
            is_in_order &= run(sums, writes, track_reads, out, plan.starts[position])
            if track.source == "rows":
                ages = out[:, 1 : plan.starts[1] : sums.width]
                np.minimum(ages, plan.oldest, out=ages)
        if plan.n_values:
            own, means = plan.compared
            start = plan.starts[-1]
            out[:, start : start + len(own)] = values.take(own, axis=1) - out.take(means, axis=1)
        return is_in_order

    def _due(self, position: int, cutoff: float) -> Writes | None:
        """Take the waiting writes of a track that come before a cutoff."""
        waiting = self._waiting[position]
        if waiting is None or not len(waiting.times) or waiting.times[0] >= cutoff:
            return None
        n = waiting.times.searchsorted(cutoff)
        self._waiting[position] = waiting.take(slice(n, None))
        return waiting.take(slice(n))

    def add_labels(self, labels: Writes) -> bool:
        """Count labels at once. It returns False if they came too late, as `__call__` does."""
        self.latest = max(self.latest, labels.times[-1])
        due = self._due(_LABELS, labels.times[0])
        return self._write(_LABELS, due) and self._write(_LABELS, labels)

    def _write(self, position: int, writes: Writes | None) -> bool:
        no_output = np.zeros((0, 0), np.float32)
        return self._lists.decayed_sums(self._sums[position], writes, None, no_output, 0)

    def expect_labels(self, labels: Writes) -> None:
        """Replace the labels that are waiting."""
        self._waiting[_LABELS] = labels

    def wait_until(self, time: float) -> None:
        """Count the labels and related rows that come before a time."""
        self.latest = time
        for position in range(len(self._sums)):
            self._write(position, self._due(position, time))

    def return_to(self, earlier: "Summarizer", slots: Int32s, labels: Writes) -> None:
        """Undo all since an earlier state, given the slots of the later rows, and the labels."""
        self._waiting = earlier._waiting.copy()
        self.expect_labels(labels)
        for sums, saved, waiting in zip(self._sums, earlier._sums, self._waiting, strict=True):
            written = slots if waiting is None else waiting.slots[waiting.times <= self.latest]
            _, written = self._lists.expanded(written)
            written = written[written >= 0]
            sums.state[written] = saved.state[written]
        self.latest = earlier.latest
