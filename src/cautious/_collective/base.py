"""The base class of every model of linked records: which labels are known, and where."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError

from .._features.attributes import AttributeEncoder
from .._features.leakage import warn_if_leaked
from .._graph.graph import Graph, Nodes, as_nodes
from .._graph.ids import id_array, warn_if_reordered
from .._graph.links import Channel
from .._persistence import schema
from .._persistence.models import SavedModel
from .._persistence.schema import State
from .._protocol import Capabilities, ClassifierDefaults, GraphSchema
from .._utils.labels import (
    MAX_CLASSES,
    Labels,
    check_classes,
    label_array,
    labels_of,
    read_labels,
    sorted_order,
)
from .._utils.messages import warn
from ..kernels import _checks
from ..kernels._structures import Array, Flags, Floats, Int32s, Int64s
from ..kernels._threads import n_threads, over_ranges

_BLOCK_CELLS = 2**17  # probabilities that are reordered at once, so that they stay in cache


class Inference(Protocol):
    """What a subclass of `GraphModel` learns: a way to label any graph."""

    @property
    def encoder(self) -> AttributeEncoder:
        """How it reads attributes."""

    @property
    def channels(self) -> list[Channel]:
        """The links that it reads."""

    def __call__(self, graph: Graph, labels: Int32s, threads: int) -> Floats:
        """Return the class probabilities of the nodes labelled -1, in order."""


@dataclass(frozen=True, eq=False)
class FittedGraphModel:
    """All that `fit` learns, set in one step so that no error or thread sees half of it.

    Classes are numbered by the first node that has each, so that their names play no part.
    """

    names: list[Any]  # of the classes
    fingerprint: str  # of the fitted graph
    rows: Int64s  # the labelled nodes' positions in it
    ids: Array  # for each of `rows`
    labels: Int32s  # likewise, as positions in `names`
    is_weighted: bool  # whether its links had weights
    infer: Inference


class GraphModel(ClassifierDefaults, ClassifierMixin, SavedModel):
    """Checks the input and keeps the labels, around a subclass's method of inference."""

    _capabilities = Capabilities(takes="nodes")
    _fitted: FittedGraphModel | None = None
    _INFERENCE: schema.Part  # the saved form of what `_train` gives

    @abstractmethod
    def _train(self, graph: Graph, labels: Int32s, names: list[Any]) -> Inference:
        """Learn from the nodes whose label is not -1. A label is a position in `names`."""

    def _negative_class(self) -> Any:
        """Return the class that the unlabelled nodes stand for in PU learning, or None."""
        return None

    def fit(self, nodes: Any, y: Any) -> Self:
        """Learn from labelled nodes, and from the links among them.

        Parameters
        ----------
        nodes : Nodes
        y : sequence
            One label for each of `nodes`. None, NaN and ``pd.NA`` mean unlabelled.

        Returns
        -------
        self
        """
        self._threads()  # so that a bad n_jobs is refused before any work
        nodes = as_nodes(nodes)
        graph = nodes.graph
        given = read_labels(y, len(nodes))
        if len(given.names) > MAX_CLASSES:
            raise ValueError(f"y has {len(given.names):,} classes; the limit is {MAX_CLASSES:,}")
        warn_if_reordered(y, nodes.ids, "y")
        labels = _labels_by_node(nodes, given.single())
        unlabelled_classes = self._classes_without_labels(given.names)
        check_classes([*given.names, *unlabelled_classes])
        warn_if_leaked(y, graph._attributes, labels)

        rows = np.flatnonzero(labels >= 0)
        _, first_rows = np.unique(labels[rows], return_index=True)
        by_appearance = np.argsort(first_rows)
        labels[rows] = np.argsort(by_appearance)[labels[rows]]
        names = [given.names[code] for code in by_appearance] + unlabelled_classes
        inference = self._train(graph, labels, names)
        self._fitted = FittedGraphModel(
            names=names,
            fingerprint=graph._fingerprint,
            rows=rows,
            ids=graph._ids.at(rows),
            labels=labels[rows],
            is_weighted=any(links.outgoing.weights is not None for links in graph._types.values()),
            infer=inference,
        )
        return self

    def _classes_without_labels(self, given: list[Any]) -> list[Any]:
        """Return the negative class of PU learning, in a list, if it is not among `given`."""
        negative = self._negative_class()
        if negative is None or not given:
            return []
        if given == [negative]:
            raise ValueError(f"y has only the label {given[0]!r}, which is the rest")
        return [] if negative in given else [negative]

    def predict_proba(self, nodes: Any, known: Any = None) -> Floats:
        """Return each node's class probabilities. A known node has 1 for its own label.

        Each call infers every unlabelled node of the graph, so ask for many nodes at once.

        Parameters
        ----------
        nodes : Nodes
        known : mapping from id to label, optional
            On the fitted graph, labels to use beside the training labels. On any other graph it
            is required, and is all that is known: pass ``model.known_``, more, or ``{}``.

        Returns
        -------
        array of (nodes, classes)
            The columns are in the order of `classes_`.
        """
        return node_probabilities(self._require_fitted(), nodes, known, self._threads())

    def predict(self, nodes: Any, known: Any = None) -> Array:
        """Return each node's likeliest label. The parameters are those of `predict_proba`."""
        fitted = self._require_fitted()
        nodes = as_nodes(nodes)
        best = np.empty(len(nodes), np.intp)
        _fill(best, lambda block: block.argmax(axis=1), fitted, nodes, known, self._threads())
        return _classes(fitted)[best]

    def score(self, nodes: Any, y: Any, sample_weight: Any = None, *, known: Any = None) -> float:
        """Return the accuracy over the nodes that `y` labels."""
        nodes = as_nodes(nodes)
        labels = read_labels(y, len(nodes))
        warn_if_reordered(y, nodes.ids, "y")
        return labels.accuracy(self.predict(nodes, known), sample_weight)

    def _dump(self, parameters: State) -> State | None:
        return _schema(self._INFERENCE).dump(self._fitted) if self._fitted else None

    def _restore(self, learned: State) -> bool:
        fitted = self._fitted = _schema(self._INFERENCE).load(learned, {})
        schema.expect(0 < len(fitted.names) <= MAX_CLASSES, "there are too many classes, or none")
        schema.expect(len(fitted.ids) == len(fitted.rows), "the ids are too few")
        return bool(fitted.infer.encoder.layout.texts)

    @property
    def _tokenizer(self) -> int:
        return self._fitted.infer.encoder.tokenizer if self._fitted else super()._tokenizer

    @property
    def classes_(self) -> Array:
        """The classes, sorted."""
        return _classes(self._require_fitted())

    @property
    def known_(self) -> dict[Any, Any]:
        """The training labels, by node id."""
        fitted = self._require_fitted()
        labels = (fitted.names[code] for code in fitted.labels.tolist())
        return dict(zip(fitted.ids.tolist(), labels, strict=True))

    def _as_rows(self, X: Any, y: Any) -> Nodes:
        nodes = as_nodes(X)
        warn_if_reordered(y, nodes.ids, "y")
        return nodes

    def _is_known(self, rows: Nodes, known: Any) -> Flags:
        return known_labels(self._require_fitted(), rows.graph, known)[rows.rows] >= 0

    def _count_learned(self, rows: Nodes, truth: Labels) -> int:
        # On another graph, a node can only be recognised by its id and its label.
        trained = np.fromiter(map(self.known_.get, rows.ids.tolist()), object)
        is_same = truth.include(truth.code_of(trained))
        differs = ~is_same & (truth.counts > 0) & np.not_equal(trained, np.array(None))
        # Positions are ids in any table, and two tables of a rare class mostly agree by them.
        if rows.graph._ids.values is None and differs.any():
            return 0
        return int(is_same.sum())

    def _graph_schema(self) -> GraphSchema | None:
        fitted = self._fitted
        if fitted is None:
            return None
        encoder = fitted.infer.encoder
        return GraphSchema(
            fitted.names, encoder.layout, encoder.width, fitted.infer.channels, fitted.is_weighted
        )

    def _was_fitted_on(self, graph: Graph) -> bool:
        return graph._fingerprint == self._require_fitted().fingerprint

    def _without_training_labels(self) -> Self:
        other = copy.copy(self)
        other._fitted = replace(self._require_fitted(), fingerprint="")
        return other

    def _threads(self) -> int:
        return n_threads(getattr(self, "n_jobs", None))

    def _require_fitted(self) -> FittedGraphModel:
        if self._fitted is None:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self._fitted

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None


def _labels_by_node(nodes: Nodes, codes: Array) -> Int32s:
    """Return the class of every node of the graph, or -1, given those of `nodes`."""
    rows = nodes.rows[codes >= 0]
    codes = codes[codes >= 0]
    labels = np.full(len(nodes.graph.nodes), -1, np.int32)
    labels[rows] = codes
    conflicts = rows[labels[rows] != codes]
    if len(conflicts):
        [node] = nodes.graph._ids.at(conflicts[:1]).tolist()
        raise ValueError(f"node {node!r} is given twice, with different labels")
    return labels


def _schema(inference: schema.Part) -> schema.Part:
    """Return the saved form of a `FittedGraphModel`, given that of its inference."""
    ids = schema.Part(
        lambda saved, _: id_array(saved, "ids").copy(), lambda ids: id_array(ids.tolist(), "ids")
    )
    return schema.record(
        FittedGraphModel,
        classes=schema.CLASSES.at("names"),
        fingerprint=schema.VALUE,
        rows=schema.array(np.int64, "known", low=0, high=_checks.MAX_INT32),
        ids=ids,
        labels=schema.array(np.int32, "known", low=0, high="classes"),
        is_weighted=schema.FLAG,
        inference=inference.at("infer"),
    )


def _classes(fitted: FittedGraphModel) -> Array:
    return label_array(fitted.names)[sorted_order(fitted.names)]


def node_probabilities(
    fitted: FittedGraphModel, nodes: Any, known: Any, threads: int = 1
) -> Floats:
    """Return what `predict_proba` does, from a fitted state."""
    nodes = as_nodes(nodes)
    result = np.empty((len(nodes), len(fitted.names)))
    _fill(result, lambda block: block, fitted, nodes, known, threads)
    return result


def _fill(
    result: Array,
    read: Callable[[Floats], Array],
    fitted: FittedGraphModel,
    nodes: Nodes,
    known: Any,
    threads: int,
) -> None:
    """Fill `result` with `read` of the nodes' probabilities, which are in the order of `classes_`.

    It works in blocks, so that `predict` never holds a second array of all the probabilities.
    """
    labels = known_labels(fitted, nodes.graph, known)
    rows = nodes.rows
    n_classes = len(fitted.names)
    order = sorted_order(fitted.names)
    if (labels[rows] < 0).any():
        inferred = fitted.infer(nodes.graph, labels, threads)
        inferred_row = np.cumsum(labels < 0) - 1
    else:
        inferred = np.zeros((1, n_classes))
        inferred_row = np.zeros(len(labels), np.intp)

    def fill(start: int, stop: int) -> None:
        block_rows = rows[start:stop]
        block = inferred.take(inferred_row[block_rows], axis=0)
        is_known = labels[block_rows] >= 0
        block[is_known] = labels[block_rows[is_known], None] == np.arange(n_classes)
        result[start:stop] = read(block.take(order, axis=1))

    with over_ranges(threads) as run:
        run(fill, len(rows), _BLOCK_CELLS // n_classes)


def known_labels(fitted: FittedGraphModel, graph: Graph, known: Any) -> Int32s:
    """Return the class of every node of a graph, or -1. `known` is as for `predict_proba`."""
    labels = np.full(len(graph.nodes), -1, np.int32)
    if graph._fingerprint == fitted.fingerprint:
        labels[fitted.rows] = fitted.labels
    elif known is None:
        raise ValueError(
            "this is not the graph that the model was fitted on, so say which labels are known: "
            "pass known=model.known_ for the training labels by id, or known={} for none"
        )
    if known is None:
        return labels
    if not hasattr(known, "items"):
        raise ValueError(f"known must map node ids to labels, but is a {type(known).__name__}")
    items = list(known.items())
    ids = id_array([node for node, _ in items], "known")
    given = Labels.of_rows([labels_of(label) for _, label in items])
    code_of = {name: code for code, name in enumerate(fitted.names)}
    for name in given.names:
        if name not in code_of:
            raise ValueError(f"known has the label {name!r}, which the model was not fitted on")
    fitted_codes = [code_of[name] for name in given.names]
    codes = np.array([*fitted_codes, -1])[given.single()]  # a blank label has the code -1

    rows = graph._ids.find(ids)
    if (rows < 0).any():
        trained = set(fitted.ids.tolist())  # those may have left the graph; others are mistakes
        for node in ids[rows < 0].tolist():
            if node not in trained:
                raise ValueError(f"known has the id {node!r}, which is not a node of this graph")
        if (rows < 0).all():
            warn("no id in known is a node of this graph, so no label is known")
    is_used = (rows >= 0) & (codes >= 0)
    labels[rows[is_used]] = codes[is_used]
    return labels
