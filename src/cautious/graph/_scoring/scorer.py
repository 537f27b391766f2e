"""Decisions for new nodes."""

import threading
from collections import deque
from typing import Any

import numpy as np

from ..._base.blas import small_products
from ..._base.labels import labels_of, sorted_order
from ..._selective.cuts import ENOUGH_ROWS
from ..._selective.decision import Decision
from ..._selective.targets import Targets
from ...kernels._cuts import REASONS, TRUSTED, UNTRAINED
from .._graph import Graph
from .._model import known_labels
from .._rows import read_row
from .._stack.inference import Inferred, check_size, normalised
from .._stack.spreading import part_of
from .._stack.stack import Described
from .._stack.trust import Judge
from .arrivals import Arrivals
from .growing import Arrival, Growing, GrowingGraph, Patch
from .replay import Record, Recording, Replay, Table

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
        self._described = Table([*nodes[:-1], nodes.has_attributes[:, None]])
        self._record = Record(spreader.sent, self._growing) if spreader else None
        self._traffic = found.of(np.flatnonzero(labels < 0))
        self._recent: deque[Inferred] = deque(maxlen=_RECENT)
        self._n_unweighed, self._lock = 0, threading.Lock()
        self._judge = Judge(stacked, self._traffic, Targets.of(model), fitted.names)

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
            if targets != self._judge.targets:
                self._judge = Judge(self._stacked, self._traffic, targets, self._names)
            judge = self._judge
        order, (probabilities,) = sorted_order(self._names), normalised(found.probabilities)
        best = order[probabilities[order].argmax()]
        reason = UNTRAINED if len(order) == 1 else judge(found, best)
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
        if self._n_unweighed + 1 >= max(ENOUGH_ROWS, len(self._recent) // _RENEWAL):
            traffic = Inferred.joined([*self._recent, found])
            self._judge = Judge(self._stacked, traffic, Targets.of(self._model), self._names)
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
