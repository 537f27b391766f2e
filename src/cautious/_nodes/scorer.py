"""Decisions for new nodes, one at a time, without a pass over the graph.

A pass over the whole graph records all that its nodes send each other. A new node then goes through
the same stack with its nearest neighbours, while the nodes beyond them repeat what they sent.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Mapping, Set
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._collective.base import known_labels
from .._graph.graph import Graph
from .._graph.ids import id_array
from .._graph.keys import Key
from .._graph.links import Channel
from .._graph.rows import read_row
from .._io.attributes import Attributes
from .._utils.blas import small_products
from .._utils.labels import labels_of, sorted_order
from .._utils.messages import warn
from ..kernels._structures import Array, Int64s, Links, Rows
from ..kernels._thresholds import REASONS, TRUSTED, UNTRAINED
from ..selective._heuristics import HEURISTICS
from ..selective._results import Decision
from ..selective._targets import Targets
from .calibration import NodeThresholds
from .inference import Inferred, check_size, normalised
from .propagation import Groups, Part, Sent, Spreader, part_of
from .stack import Described, LinkModel

#: Neighbours that are inferred anew with a new node. Those with more links than this are hardly
#: changed by one more, and so are the rows of a larger group.
_MOST_NEAR, _MOST_LINKS, _LARGEST_GROUP = 48, 64, 32
_OPPOSITE = {"out": "in", "in": "out", "both": "both"}


class Growing:
    """An array to which rows are appended."""

    def __init__(self, rows: Array) -> None:
        self._room, self.n = rows, len(rows)

    @property
    def rows(self) -> Array:
        return self._room[: self.n]

    def append(self, row: Any) -> None:
        if self.n == len(self._room):
            spare = np.zeros((self.n // 4 + 64, *self._room.shape[1:]), self._room.dtype)
            self._room = np.concatenate([self._room, spare])
        self._room[self.n] = row
        self.n += 1


class Listed:
    """One channel of links. An added link has the typical weight."""

    def __init__(self, links: Rows) -> None:
        self.links, self.added = links, defaultdict[int, list[int]](list)

    def degrees(self, nodes: Int64s) -> Int64s:
        indptr, last = self.links.indptr, len(self.links.indptr) - 1
        added = np.array([len(self.added.get(node, ())) for node in nodes.tolist()], np.int64)
        return indptr[np.minimum(nodes + 1, last)] - indptr[np.minimum(nodes, last)] + added

    def rows(self, nodes: list[int], more: dict[int, list[int]]) -> Rows:
        (indptr, indices, weights), last = self.links, len(self.links.indptr) - 1
        ends, strengths = [], []
        for node in nodes:
            span = slice(indptr[min(node, last)], indptr[min(node + 1, last)])
            added = np.array([*self.added.get(node, ()), *more.get(node, ())], np.int32)
            ends.append(np.concatenate([indices[span], added]))
            if weights is not None:
                strengths += [weights[span], np.ones(len(added), np.float32)]
        offsets = np.cumsum([0, *map(len, ends)], dtype=np.int64)
        return Rows(offsets, np.concatenate(ends), np.concatenate(strengths) if strengths else None)


class Shared:
    """One key."""

    def __init__(self, key: Key) -> None:
        self.code_of = dict(zip(key.values.tolist(), range(len(key.values)), strict=True))
        self.codes, self.sizes = Growing(key.codes.copy()), Growing(key.sizes.copy())
        self._order = np.argsort(key.codes, kind="stable")[np.count_nonzero(key.codes < 0) :]
        self._starts = np.append(0, key.sizes.cumsum())
        self._added = defaultdict[int, list[int]](list)

    def members(self, code: int) -> Int64s:
        first = self._starts[code : code + 2] if code + 1 < len(self._starts) else (0, 0)
        return np.append(self._order[slice(*first)], np.array(self._added.get(code, ()), np.int64))

    def add(self, node: int, value: Any) -> None:
        code = -1 if value is None else self.code_of.setdefault(value, len(self.code_of))
        self.codes.append(code)
        if code == self.sizes.n:
            self.sizes.append(0)
        if code >= 0:
            self.sizes.rows[code] += 1
            self._added[code].append(node)


class Arrival(NamedTuple):
    """A new node's neighbours by channel, and its value of each key."""

    neighbors: dict[Channel, list[int]]
    values: dict[Any, Any]


class Patch(NamedTuple):
    """The links of a new node and of those near it, which are numbered in that order."""

    near: Int64s
    beyond: Int64s  # the other nodes that they link to, which are numbered next
    parts: list[Part]
    groups: list[tuple[Channel, int]]  # the key and code of each group of the parts, in turn


class GrowingGraph:
    def __init__(
        self, n: int, channels: list[Channel], relations: list[Links | Key], parts: list[Part]
    ) -> None:
        self.n = n
        self.listed: dict[Channel, Listed] = {}
        self.shared: dict[Channel, Shared] = {}
        for channel, relation, part in zip(channels, relations, parts, strict=True):
            if isinstance(relation, Key):
                self.shared[channel] = Shared(relation)
            elif isinstance(part, Rows):
                self.listed[channel] = Listed(part)

    def patch(self, arrival: Arrival) -> Patch:
        codes = {
            channel: key.code_of.get(arrival.values[channel.link_type], -1)
            for channel, key in self.shared.items()
        }
        near = self._near(arrival, codes)
        inner = np.append(self.n, near)
        rows = [own.rows(inner.tolist(), self._new(arrival, c)) for c, own in self.listed.items()]
        beyond = np.setdiff1d(np.concatenate([near, *(own.indices for own in rows)]), inner)
        order = np.argsort(everyone := np.append(inner, beyond)).astype(np.int32)
        parts: list[Part] = [
            own._replace(indices=order[everyone[order].searchsorted(own.indices)]) for own in rows
        ]
        groups = []
        for channel, key in self.shared.items():
            own = np.append(np.int64(codes[channel]), key.codes.rows[near])
            present = np.unique(own[own >= 0])
            sizes = key.sizes.rows[present] + (present == own[0])
            present, sizes = present[sizes > 1], sizes[sizes > 1]
            numbers = np.where(np.isin(own, present), present.searchsorted(own), -1)
            parts.append(Groups(numbers.astype(np.int32), sizes))
            groups += [(channel, code) for code in present.tolist()]
        return Patch(near, beyond, parts, groups)

    def add(self, arrival: Arrival) -> None:
        for channel, own in self.listed.items():
            for node, ends in self._new(arrival, channel).items():
                own.added[node] += ends
        for channel, key in self.shared.items():
            key.add(self.n, arrival.values[channel.link_type])
        self.n += 1

    def _new(self, arrival: Arrival, channel: Channel) -> dict[int, list[int]]:
        """The links that an arrival brings to a channel, by node."""
        opposite = channel._replace(direction=_OPPOSITE[channel.direction])  # type: ignore[arg-type]
        back = {node: [self.n] for node in arrival.neighbors[opposite]}
        return back | {self.n: arrival.neighbors[channel]}

    def _near(self, arrival: Arrival, codes: dict[Channel, int]) -> Int64s:
        found = [np.array(own, np.int64) for own in ([], *arrival.neighbors.values())]
        for channel, key in self.shared.items():
            if codes[channel] >= 0 and key.sizes.rows[codes[channel]] <= _LARGEST_GROUP:
                found.append(key.members(codes[channel]))
        near = np.unique(np.concatenate(found))
        degrees = sum((own.degrees(near) for own in self.listed.values()), np.zeros_like(near))
        order = np.argsort(degrees, kind="stable")[:_MOST_NEAR]
        return near[order[degrees[order] <= _MOST_LINKS]]


class Arrivals:
    """Reads new nodes for a graph, and knows the ids of those that were added."""

    def __init__(self, graph: Graph, channels: list[Channel]) -> None:
        self._graph, self._channels, ids = graph, channels, graph._ids
        self._first = None if ids.values is None else ids._index
        self._added: dict[Any, int] = {}

    def new_id(self, id: Any) -> Any:
        (id,) = id_array([id], "id").tolist()
        if self._find(id) is not None:
            raise ValueError(f"ids must be distinct, but {id!r} is a node already")
        return id

    def add(self, id: Any) -> None:
        self._added[id] = self._graph._ids.n + len(self._added)

    def read(self, row: Attributes, links: Any, incoming: Any, own_id: Any = None) -> Arrival:
        ends = {"out": self._by_type(links, "links"), "in": self._by_type(incoming, "incoming")}
        named = [id for own in ends.values() for ids in own.values() for id in ids]
        found = {id: self._find(id) for id in named if id != own_id}
        if strangers := [id for id, node in found.items() if node is None]:
            count = f"{len(strangers):,} link{'s' * (len(strangers) > 1)}"
            warn(f"dropped {count} to ids that are not nodes; the first is {strangers[0]!r}")
        neighbors = {}
        for name, direction in self._channels:
            if direction != "shared":
                is_directed = direction != "both" and self._graph._types[name].incoming is not None
                lists = [ends[way].get(name, ()) for way in ([direction] if is_directed else ends)]
                nodes = (found.get(id) for ids in lists for id in ids)
                neighbors[Channel(name, direction)] = sorted({n for n in nodes if n is not None})
        return Arrival(neighbors, {name: row.others[name].values[0] for name in self._graph._keys})

    def _by_type(self, links: Any, argument: str) -> dict[Any, list[Any]]:
        types = list(self._graph._types)
        if links is None:
            return {}
        if isinstance(links, Mapping):
            for name in links.keys() - set(types):
                advice = "; a key's value goes in features" * (name in self._graph._keys)
                raise ValueError(
                    f"{argument} has the link type {name!r}, but the graph has {types}{advice}"
                )
            return {name: _ids(ids, f"{argument}[{name!r}]") for name, ids in links.items()}
        if not (ids := _ids(links, argument)):
            return {}
        if not types:
            raise ValueError(f"the graph has keys alone, so {argument} must be empty")
        if len(types) > 1:
            raise ValueError(f"the graph has the link types {types}, so {argument} must be a dict")
        return {types[0]: ids}

    def _find(self, id: Any) -> int | None:
        if self._first is not None:
            return self._first.get(id, self._added.get(id))
        is_position = isinstance(id, int) and 0 <= id < self._graph._ids.n
        return int(id) if is_position else self._added.get(id)


def _ids(ids: Any, name: str) -> list[Any]:
    if isinstance(ids, str | bytes | int):
        raise ValueError(f"{name} must be a list of ids, such as [{ids!r}]")
    return id_array(list(ids) if isinstance(ids, Set) else ids, name).tolist()


_KEPT_FROM = 64  # rows of a group, from which its sum is kept and not made at each use
_SUMMED_AT_FIRST = 1000  # rows, from which that would take too long at the first use


class Recording(Spreader):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.sent: list[Array] = []

    def send(self, values: Array, *, again: bool = False) -> Sent:
        sent = super().send(values)
        self.sent[len(self.sent) - again :] = [sent.nodes]
        return sent


class RowStore:
    """Arrays side by side, with a row for each node. They are not copied, since they are large."""

    def __init__(self, arrays: list[Array]) -> None:
        edges = np.cumsum([0, *(array.shape[1] for array in arrays)]).tolist()
        self.arrays, self.spans = arrays, [slice(*pair) for pair in pairwise(edges)]
        self._first, self._added = len(arrays[0]), Growing(np.zeros((0, edges[-1]), np.float32))

    def take(self, nodes: Int64s) -> Array:
        old, is_added = np.minimum(nodes, self._first - 1), nodes >= self._first
        rows = np.concatenate([own.take(old, 0) for own in self.arrays], 1, dtype=np.float32)
        rows[is_added] = self._added.rows[nodes[is_added] - self._first]
        return rows

    def put(self, nodes: Int64s, rows: Array) -> None:
        is_old = nodes < self._first
        for array, span in zip(self.arrays, self.spans, strict=True):
            array[nodes[is_old]] = rows[is_old, span]
        self._added.rows[nodes[~is_old] - self._first] = rows[~is_old]

    def append(self, row: Array) -> None:
        self._added.append(row)


class Record(RowStore):
    """What each node sent at each step, and the sums of that in large groups."""

    def __init__(self, sent: list[Array], graph: GrowingGraph) -> None:
        super().__init__(sent)
        self._graph = graph
        self._sums: dict[tuple[Channel, int], Array] = {}
        for channel, key in graph.shared.items():
            for code in np.flatnonzero(key.sizes.rows >= _SUMMED_AT_FIRST).tolist():
                self.group_sum(channel, code)

    def group_sum(self, channel: Channel, code: int) -> Array:
        if (total := self._sums.get((channel, code))) is None:
            members = self._graph.shared[channel].members(code)
            parts = np.split(members, range(_SUMMED_AT_FIRST, len(members), _SUMMED_AT_FIRST))
            total = np.sum([self.take(own).sum(axis=0, dtype=np.float64) for own in parts], axis=0)
            if len(members) >= _KEPT_FROM:
                self._sums[channel, code] = total
        return total

    def update(self, near: Int64s, rows: Array) -> None:
        """Take up what the newest node of the graph sent, and then those near it."""
        nodes, changes = np.append(self._graph.n - 1, near), rows.copy()
        changes[1:] -= self.take(near)
        for channel, key in self._graph.shared.items():
            for code, change in zip(key.codes.rows[nodes].tolist(), changes, strict=True):
                if (channel, code) in self._sums:
                    self._sums[channel, code] += change
        self.put(near, rows[1:])
        self.append(rows[0])


class Replay(Recording):
    """The nodes of a patch send their own values, and all others those on record."""

    def __init__(self, links: LinkModel, patch: Patch, record: Record) -> None:
        n_sources = 1 + len(patch.near) + len(patch.beyond)
        super().__init__(links.channels, patch.parts, links.strengths, 1, n_sources)
        self._spans, self._beyond = record.spans, record.take(patch.beyond)
        self._others = self._beyond[:0]  # each group's sum, without the nodes of the patch
        if patch.groups:
            before = np.concatenate([np.zeros((1, self._beyond.shape[1])), record.take(patch.near)])
            sums = np.array([record.group_sum(*group) for group in patch.groups])
            self._others = (sums - Spreader.send(self, before).groups).astype(np.float32)

    def send(self, values: Array, *, again: bool = False) -> Sent:
        nodes, groups = super().send(values, again=again)
        span = self._spans[len(self.sent) - 1]
        return Sent(np.concatenate([nodes, self._beyond[:, span]]), groups + self._others[:, span])


_RECENT = 2000  # added nodes that stand for the traffic
_RENEWAL = 4  # the cuts are found anew once one in so many of those is new


class NodeScorer:
    """Decides on one new node at a time, in milliseconds. Get one from `NodeClassifier.scorer`.

    It keeps what the model had learned then, and follows the model's targets. Threads may share it.

    Examples
    --------
    >>> import networkx
    >>> from cautious import Graph, NodeClassifier
    >>> club = networkx.karate_club_graph()
    >>> graph, y = Graph.from_networkx(club), [club.nodes[node]["club"] for node in club]
    >>> scorer = NodeClassifier(random_state=0).fit(graph.nodes[::3], y[::3]).scorer(graph)
    >>> scorer.decide(None, [32, 33]).label
    'Officer'
    >>> scorer.add("new", None, [0, 1], label="Mr. Hi")
    >>> scorer.decide(None, ["new"]).label
    'Mr. Hi'
    """

    def __init__(self, model: Any, graph: Graph, known: Any = None) -> None:
        fitted, stacked = model._parts()
        stack, labels = stacked.usual.stack, known_labels(fitted, graph, known)
        check_size(labels, len(fitted.names))
        self._model, self._graph, self._stacked, self._names = model, graph, stacked, fitted.names
        self._links, self._labels = stack.links, Growing(labels)
        self._share, self._arrivals = float(np.mean(labels >= 0)), Arrivals(graph, stacked.channels)
        spreader, relations, parts = None, [], []
        if links := stack.links:
            relations = graph._relations(links.channels)
            parts = list(map(part_of, relations, links.units))
            spreader = Recording(links.channels, parts, links.strengths, model._threads())
        with small_products():
            nodes = stack.describe(graph._attributes)
            found = stacked.infer(nodes, spreader, labels, self._share)
        self._growing = GrowingGraph(len(labels), stacked.channels, relations, parts)
        self._described = RowStore([*nodes[:-1], nodes.has_attributes[:, None]])
        self._record = Record(spreader.sent, self._growing) if spreader else None
        self._traffic = found.of(np.flatnonzero(labels < 0))
        self._recent: deque[Inferred] = deque(maxlen=_RECENT)
        self._n_unweighed, self._lock = 0, threading.Lock()
        self._thresholds = NodeThresholds(stacked, self._traffic, Targets.of(model), fitted.names)

    def decide(self, features: Any, links: Any = None, *, incoming: Any = None) -> Decision:
        """The label of a node that is not in the graph, and whether to trust it. Nothing changes.

        Parameters
        ----------
        features
            One row in the graph's own form, keys included: a dict or a table's row, a row of a
            matrix, a text, or None if the graph has no features.
        links : sequence of ids, or dict of them by link type
            The nodes that it links to. Each link has the typical weight.
        incoming : likewise, optional
            The nodes that link to it.
        """
        row, targets = read_row(self._graph, features), Targets.of(self._model)
        with self._lock, small_products():
            arrival = self._arrivals.read(row, links, incoming)
            found, *_ = self._infer(row, arrival, -1)
            if targets != self._thresholds.targets:
                self._thresholds = NodeThresholds(
                    self._stacked, self._traffic, targets, self._names
                )
            thresholds = self._thresholds
        order, (probabilities,) = sorted_order(self._names), normalised(found.probabilities)
        best = order[probabilities[order].argmax()]
        reason = UNTRAINED if len(order) == 1 else thresholds.reason(found, best)
        return Decision(
            label=self._names[best],
            abstain=reason != TRUSTED,
            ask=reason != TRUSTED,
            uncertainty=float(1 - probabilities[best]),
            ask_probability=float(reason != TRUSTED),
            classes=tuple(self._names[k] for k in order.tolist()),
            scores=tuple(probabilities[order].tolist()),
            reason=REASONS[reason],
        )

    def add(
        self, id: Any, features: Any, links: Any = None, label: Any = None, *, incoming: Any = None
    ) -> None:
        """Put a node in, so that later decisions see it. The model and the graph are unchanged.

        `id` must be new, and `label` one of the model's classes if it is known. The other
        parameters are those of `decide`.
        """
        row, code = read_row(self._graph, features), self._code(label)
        with self._lock, small_products():
            id = self._arrivals.new_id(id)
            arrival = self._arrivals.read(row, links, incoming, id)
            found, nodes, patch, spreader = self._infer(row, arrival, code)
            if code < 0:
                self._weigh(found)
            self._arrivals.add(id)
            self._growing.add(arrival)
            self._labels.append(code)
            self._described.append(np.hstack([own[0] for own in nodes]))
            if self._record and spreader:
                self._record.update(patch.near, np.concatenate(spreader.sent, axis=1))

    def _infer(
        self, row: Any, arrival: Arrival, label: int
    ) -> tuple[Inferred, Described, Patch, Replay | None]:
        patch, new = self._growing.patch(arrival), self._stacked.usual.stack.describe(row)
        rows = np.vstack([np.hstack([own[0] for own in new]), self._described.take(patch.near)])
        own, table, words, has_attributes = (rows[:, span] for span in self._described.spans)
        nodes = Described(own, table, words, has_attributes[:, 0] > 0)
        labels = np.append(np.int32(label), self._labels.rows[patch.near])
        links, record = self._links, self._record
        spreader = Replay(links, patch, record) if links and record else None
        found = self._stacked.infer(nodes, spreader, labels, self._share)
        return found.of(np.zeros(1, np.int64)), nodes, patch, spreader

    def _weigh(self, found: Inferred) -> None:
        """Once enough nodes have been added, they are the traffic that the targets are held on."""
        if self._n_unweighed + 1 >= max(HEURISTICS.min_traffic_rows, len(self._recent) // _RENEWAL):
            traffic = Inferred.joined([*self._recent, found])
            self._thresholds = NodeThresholds(
                self._stacked, traffic, Targets.of(self._model), self._names
            )
            self._traffic, self._n_unweighed = traffic, -1
        self._recent.append(found)
        self._n_unweighed += 1

    def _code(self, label: Any) -> int:
        if not (given := labels_of(label)):
            return -1
        if len(given) > 1 or given[0] not in self._names:
            raise ValueError(f"the model was not fitted on the label {label!r}")
        return self._names.index(given[0])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())
