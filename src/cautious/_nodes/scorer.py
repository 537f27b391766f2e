"""Decisions for new nodes, one at a time, without a pass over the graph.

One pass over the whole graph records all that its nodes send each other. A new node then goes
through the same stack with its nearest neighbours, while the nodes beyond them repeat what they
sent.
"""

import threading
from collections import deque
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._graph.graph import Graph
from .._graph.links import Channel
from .._graph.rows import absent_keys, read_row
from .._io.attributes import Attributes
from .._io.column_types import ColumnType
from .._io.table import listed
from .._utils.blas import small_products, tiny_products
from .._utils.labels import labels_of, sorted_order
from .._utils.messages import warn
from ..kernels._structures import Array, Int32s, Int64s
from ..kernels._thresholds import NO_EVIDENCE, REASONS, TRUSTED, UNFAMILIAR, UNTRAINED
from ..selective._heuristics import HEURISTICS
from ..selective._results import Decision
from ..selective._targets import Targets
from .arrays import RowSource, chunks
from .calibration import NodeThresholds
from .growing_graph import Arrival, ArrivalReader, GrowingArray, GrowingGraph, Patch
from .inference import FittedStacks, Inferred, check_size, normalised
from .propagation import HOPS, Neighborhood, Propagator, Sent, adjacency_of
from .sample_dates import targets_warning
from .stack import LinkModel, NodeInputs

_RECENT_NODES = 2000  # the latest unlabelled nodes to be added, which stand for the traffic
_RECALIBRATION_SHARE = 4  # the thresholds are fitted anew once one in so many of those is new
_CACHED_GROUP = 64  # rows of a group, from which its sum is kept and not computed at each use
_PRESUMMED_GROUP = 1000  # rows, from which computing it would take too long even at the first use


class NodeScorer:
    """Decides on one new node at a time, in milliseconds. Get one from `NodeClassifier.scorer`.

    It keeps what the model had learned then, and follows the model's targets. Threads may share it.
    Under a target, it abstains on a node whose date is after those of the labelled nodes, and
    on one that leaves out a key which every row of the graph has.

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

    def __init__(
        self,
        *,
        stacked: FittedStacks,
        classes: list[Any],
        graph: Graph,
        labels: Int32s,
        current_targets: Callable[[], Targets],
        threads: int,
    ) -> None:
        check_size(labels, len(classes))
        self._stacked = stacked
        self._classes = classes
        self._class_order = sorted_order(classes)
        self._graph = graph
        self._current_targets = current_targets
        self._labels = GrowingArray(labels)
        self._labelled_share = float(np.mean(labels >= 0))
        self._reader = ArrivalReader(graph, stacked.channels)
        self._keys_with_blanks = {
            name
            for name in graph._keys
            if np.equal(graph._attributes.others[name].values, np.array(None)).any()
        }
        self._encoder = stacked.usual.stack.features.encoder
        self._types = None
        if (names := self._encoder.names) is not None:
            self._types = {name: self._encoder.types.get(name, ColumnType(None)) for name in names}
        self._lock = threading.Lock()

        stack = stacked.usual.stack
        relations = []
        adjacencies = []
        recorder = None
        if links := stack.links:
            relations = graph._relations(links.channels)
            adjacencies = list(map(adjacency_of, relations, links.units))
            recorder = _Recorder(links.channels, adjacencies, links.strengths, threads)
        with small_products():
            inputs = stack.inputs(graph._attributes)
            inferred = stacked.infer(
                inputs, recorder, labels, self._labelled_share, is_recorded=True
            )
        self._growing = GrowingGraph(len(labels), stacked.channels, relations, adjacencies)
        self._inputs = _RowStore([*inputs._replace(has_attributes=inputs.has_attributes[:, None])])
        self._sent = _SentStore(recorder.sent, self._growing) if recorder else None

        self._recent: deque[Inferred] = deque(maxlen=_RECENT_NODES)
        self._n_since_calibration = 0
        # Until nodes are added, an audit says more of the traffic than the graph's own nodes do.
        unlabelled = np.flatnonzero(labels < 0)
        traffic = unlabelled[:0] if stacked.audit else unlabelled
        self._calibrate(inferred.of(traffic), current_targets())
        attributes = self._encoder.read(graph._attributes)
        self._later_in_graph = stacked.sample_dates.later_column(attributes, traffic)
        self._has_warned_of_dates = False

    def decide(self, features: Any, links: Any = None, *, incoming: Any = None) -> Decision:
        """Predict the label of a node that is not in the graph. Nothing is changed.

        Parameters
        ----------
        features
            One row in the graph's own form, keys included: a dict or a table's row, a row of a
            matrix, a text, or None if the graph has no features.
        links : sequence of ids, or dict of them by link type
            The nodes that it links to. Each link has the typical weight.
        incoming : likewise, optional
            The nodes that link to it.

        Returns
        -------
        Decision
            The label, the classes' probabilities, and whether and why to abstain.
        """
        row, lacks_key = self._read(features)
        targets = self._current_targets()
        with self._lock, tiny_products():
            node = self._infer(row, self._reader.read(row, links, incoming)).node
            if targets != self._thresholds.targets:
                self._calibrate(self._traffic, targets)
            thresholds = self._thresholds
        [probabilities] = normalised(node.probabilities)
        order = self._class_order
        best = order[probabilities[order].argmax()]
        reason = UNTRAINED if len(order) == 1 else thresholds.reason(node, best)
        if (
            targets.any
            and reason not in (UNTRAINED, NO_EVIDENCE)
            and (lacks_key or self._is_later(row))
        ):
            reason = UNFAMILIAR
        abstain = reason != TRUSTED
        return Decision(
            label=self._classes[best],
            abstain=abstain,
            ask=abstain,
            uncertainty=float(1 - probabilities[best]),
            ask_probability=float(abstain),
            classes=tuple(self._classes[k] for k in order.tolist()),
            scores=tuple(probabilities[order].tolist()),
            reason=REASONS[reason],
        )

    def add(
        self, id: Any, features: Any, links: Any = None, label: Any = None, *, incoming: Any = None
    ) -> None:
        """Put a node in, so that later decisions see it. The model and the graph are unchanged.

        Parameters
        ----------
        id
            An id that no node has yet.
        features, links, incoming
            As for `decide`.
        label : optional
            One of the model's classes, if the node's is known.
        """
        row, _ = self._read(features)
        code = self._class_code(label)
        with self._lock, tiny_products():
            id = self._reader.new_id(id)
            arrival = self._reader.read(row, links, incoming, id)
            result = self._infer(row, arrival, code, is_added=True)
            if code < 0:
                self._add_to_traffic(result.node)
            self._reader.add(id, arrival)
            self._growing.add(arrival)
            self._labels.append(code)
            self._inputs.append(result.inputs)
            if self._sent:
                self._sent.update(result.near, np.concatenate(result.sent, axis=1))

    def _read(self, features: Any) -> tuple[Attributes, bool]:
        """Return a node's row, and whether it leaves out a key that all the graph's rows have."""
        row = read_row(self._graph, features, self._types)
        absent = absent_keys(self._graph, features)
        if absent:
            warn(
                f"the record has no key {listed(absent)}, so that relates it to no row; give None "
                "for a key that is blank"
            )
        return row, not self._keys_with_blanks.issuperset(absent)

    def _is_later(self, row: Attributes) -> bool:
        """Return whether a node or the graph's traffic comes after the samples, and warn once."""
        column = self._later_in_graph
        if column is None:
            column = self._stacked.sample_dates.later_column(
                self._encoder.read(row), np.zeros(1, np.int64)
            )
        if column is not None and not self._has_warned_of_dates:
            self._has_warned_of_dates = True
            warn(targets_warning(column))
        return column is not None

    def _infer(
        self, row: Attributes, arrival: Arrival, label: int = -1, *, is_added: bool = False
    ) -> "_PatchResult":
        """Run the model on the patch around a new node, whose class is `label` or -1."""
        stack = self._stacked.usual.stack
        patch = self._growing.patch(arrival)
        new_inputs = np.concatenate(stack.inputs(row), axis=None)
        rows = np.concatenate([new_inputs[None], self._inputs.take(patch.near)])
        own_view, table, scores, has_attributes = (rows[:, span] for span in self._inputs.spans)
        inputs = NodeInputs(own_view, table, scores, has_attributes[:, 0] > 0)
        labels = np.concatenate([[label], self._labels.rows[patch.near]], dtype=np.int32)
        replay = None
        needs_links = is_added or not (patch.is_lone_node and self._stacked.unlinked)
        if stack.links and self._sent and needs_links:
            replay = _Replay(stack.links, patch, self._sent)
        node = self._stacked.infer(
            inputs, replay, labels, self._labelled_share, n_scored=1, is_recorded=is_added
        )
        return _PatchResult(node, new_inputs, patch.near, replay.sent if replay else [])

    def _add_to_traffic(self, node: Inferred) -> None:
        """Note an unlabelled node. Once enough are added, the targets are held on those."""
        n_new = self._n_since_calibration + 1
        if n_new >= max(HEURISTICS.min_traffic_rows, len(self._recent) // _RECALIBRATION_SHARE):
            self._calibrate(Inferred.joined([*self._recent, node]), self._current_targets())
            n_new = 0
        self._recent.append(node)
        self._n_since_calibration = n_new

    @small_products()
    def _calibrate(self, traffic: Inferred, targets: Targets) -> None:
        self._thresholds = NodeThresholds(self._stacked, traffic, targets, self._classes)
        self._traffic = traffic

    def _class_code(self, label: Any) -> int:
        given = labels_of(label)
        if not given:
            return -1
        if len(given) > 1 or given[0] not in self._classes:
            raise ValueError(f"the model was not fitted on the label {label!r}")
        return self._classes.index(given[0])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())


class _PatchResult(NamedTuple):
    node: Inferred  # of the new node alone
    inputs: Array  # its `NodeInputs`, as one row
    near: Int64s  # the neighbours that were inferred with it
    sent: list[Array]  # at each step, by the new node and then by `near`


class _RowStore:
    """Arrays side by side, with a row for each node. They are not copied, since they are large."""

    def __init__(self, arrays: list[Array]) -> None:
        edges = np.cumsum([0, *(array.shape[1] for array in arrays)]).tolist()
        self.spans = [slice(start, stop) for start, stop in pairwise(edges)]  # each one's columns
        self._arrays = arrays
        self._n_original = len(arrays[0])
        self._added = GrowingArray(np.zeros((0, edges[-1]), np.float32))

    def take(self, nodes: Int64s) -> Array:
        parts = [array.take(nodes, axis=0, mode="clip") for array in self._arrays]
        rows = np.concatenate(parts, axis=1, dtype=np.float32)
        if self._added.n:
            is_added = nodes >= self._n_original
            rows[is_added] = self._added.rows[nodes[is_added] - self._n_original]
        return rows

    def put(self, nodes: Int64s, rows: Array) -> None:
        is_original = nodes < self._n_original
        for array, span in zip(self._arrays, self.spans, strict=True):
            array[nodes[is_original]] = rows[is_original, span]
        self._added.rows[nodes[~is_original] - self._n_original] = rows[~is_original]

    def append(self, row: Array) -> None:
        self._added.append(row)


class _SentStore(_RowStore):
    """What each node sent at each step, and the sums of that in large groups."""

    def __init__(self, sent: list[Array], graph: GrowingGraph) -> None:
        super().__init__(sent)
        self._graph = graph
        self._sums: dict[tuple[Channel, int], Array] = {}
        for channel, key in graph.keys.items():
            for code in np.flatnonzero(key.sizes.rows >= _PRESUMMED_GROUP).tolist():
                self.group_sum(channel, code)

    def group_sum(self, channel: Channel, code: int) -> Array:
        total = self._sums.get((channel, code))
        if total is None:
            members = self._graph.keys[channel].members(code)
            parts = (self.take(members[part]) for part in chunks(len(members), _PRESUMMED_GROUP))
            total = reduce(np.add, (part.sum(axis=0, dtype=np.float64) for part in parts))
            if len(members) >= _CACHED_GROUP:
                self._sums[channel, code] = total
        return total

    def update(self, near: Int64s, rows: Array) -> None:
        """Store `rows`: what the graph's newest node sent, and then what each of `near` did."""
        nodes = np.append(self._graph.n_nodes - 1, near)
        changes = rows.copy()
        changes[1:] -= self.take(near)
        for channel, key in self._graph.keys.items():
            for node, change in zip(nodes.tolist(), changes, strict=True):
                for code in key.codes_of(node):
                    if (channel, code) in self._sums:
                        self._sums[channel, code] += change
        self.put(near, rows[1:])
        self.append(rows[0])


class _Recorder(Propagator):
    """A propagator that keeps what the nodes send. Of a diffusion, it keeps the last hop."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.sent: list[Array] = []

    def send(self, values: Array, *, replaces_last: bool = False) -> Sent:
        sent = super().send(values)
        if replaces_last:
            self.sent.pop()
        self.sent.append(sent.nodes)
        return sent


class _Replay(_Recorder):
    """A propagator over a patch, where every node outside it sends what is on record."""

    def __init__(self, links: LinkModel, patch: Patch, store: _SentStore) -> None:
        n_sources = 1 + len(patch.near) + len(patch.beyond)
        super().__init__(links.channels, patch.adjacencies, links.strengths, 1, n_sources)
        self._spans = store.spans
        self._hop_matrix: Array | None = None
        on_record = store.take(np.concatenate([[0], patch.near, patch.beyond]))
        on_record[0] = 0  # the new node has sent nothing
        self._beyond = on_record[len(self.nodes) :]
        self._outside_sums = self._beyond[:0]  # each group's, without the nodes of the patch
        if patch.groups:
            inside_sums = Propagator.send(self, on_record[: len(self.nodes)]).groups
            whole_sums = np.array(
                [sum(store.group_sum(key, code) for code in codes) for key, codes in patch.groups]
            )
            self._outside_sums = (whole_sums - inside_sums).astype(np.float32)

    def send(self, values: Array, *, replaces_last: bool = False) -> Sent:
        nodes, groups = super().send(values, replaces_last=replaces_last)
        step = self._spans[len(self.sent) - 1]
        if len(self._beyond):
            nodes = np.concatenate([nodes, self._beyond[:, step]])
        if len(groups):
            groups += self._outside_sums[:, step]
        return Sent(nodes, groups)

    def _hops(
        self, neighborhood: Neighborhood, scale: Array, values: Array, restart: RowSource
    ) -> Array:
        """The nodes outside send the same at each hop, so a hop is one small affine map."""
        n = len(values)
        if self._hop_matrix is None:  # it is the same for every diffusion
            inside = np.eye(n + len(self._beyond), n, dtype=np.float32)
            self._hop_matrix = self.sum(neighborhood, Propagator.send(self, inside), scale=scale)
        from_outside = self.send(np.zeros(values.shape, np.float32))
        constant = self.sum(neighborhood, from_outside, scale=scale, base=restart)
        for _ in range(HOPS):
            self.sent[-1] = values
            values = self._hop_matrix.dot(values)
            values += constant
        return values
