"""The base class of every model of linked records: which labels are known, and where."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError

from .._features.attributes import AttributeEncoder
from .._graph.graph import Graph, Nodes, as_nodes
from .._graph.ids import id_array, warn_if_reordered
from .._graph.links import Channel
from .._io.attributes import Attributes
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

_MAX_ROWS = 4000  # enough to hold dozens of a class of 1%
_LEAST_CHANGES = 30  # of label, between rows in a random order. Fewer could vanish by chance
_LEFT = 0.02  # of those changes: a column that is merely good leaves several times more
_REPEATED = 0.9  # of the rows repeat a value. With rarer values, copies of rows would look pure


def warn_if_leaked(y: Any, attributes: Attributes, labels: Int32s) -> None:
    """`labels` has the class of every node, or -1."""
    name = getattr(y, "name", None)
    if isinstance(name, str) and name in (*(attributes.names or ()), *attributes.others):
        warn(
            f"y is the column {name!r}, which is among the graph's features too, so the model "
            "would read its answers there; leave it out of the features"
        )
        return
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 0))[:_MAX_ROWS]
    known = labels[rows]
    if (n_changes := int(np.count_nonzero(np.diff(known)))) < _LEAST_CHANGES:
        return
    columns = _columns(attributes, rows)
    if leaks := [name for name, x, ordered in columns if _tells(x, ordered, known, n_changes)]:
        warn(
            f"the column {' and the column '.join(map(repr, leaks[:3]))} alone can tell nearly "
            "every label; if that is filled in only once the label is known, the model will fail "
            "on new nodes, so leave it out of the features"
        )


def _columns(attributes: Attributes, rows: Int64s) -> Iterator[tuple[Any, Array, bool]]:
    """Each named column as numbers, and whether their order means anything."""
    if attributes.names:
        numbers = attributes.numbers[rows].tocsc()
        for place, name in enumerate(attributes.names):
            values, span = np.zeros(len(rows)), slice(*numbers.indptr[place : place + 2])
            values[numbers.indices[span]] = np.nan_to_num(numbers.data[span], nan=np.inf)
            yield name, values, True
    for name, column in attributes.others.items():
        if column.kind == "category":
            index: dict[Any, int] = {}
            yield (
                name,
                np.array([index.setdefault(v, len(index)) for v in column.values[rows]]),
                False,
            )


def _tells(values: Array, is_ordered: bool, labels: Int32s, n_changes: int) -> bool:
    """Whether sorting by the column leaves hardly any change of label from one row to the next."""
    order = np.argsort(values, kind="stable")
    changes, is_tie = np.diff(labels[order]) != 0, values[order][1:] == values[order][:-1]
    n_classes = np.count_nonzero(np.bincount(labels))
    spare = n_changes - n_classes  # some changes must stay, between one class and the next
    if is_ordered and spare >= _LEAST_CHANGES and changes.sum() - n_classes < _LEFT * spare:
        return True
    return bool(is_tie.mean() >= _REPEATED and changes[is_tie].sum() <= _LEFT * n_changes)


_BLOCK_CELLS = 2**17


class Inference(Protocol):
    @property
    def encoder(self) -> AttributeEncoder:
        """How it reads attributes."""

    @property
    def channels(self) -> list[Channel]:
        """The links that it reads."""

    def __call__(self, graph: Graph, labels: Int32s, threads: int) -> Floats:
        """Class probabilities of the nodes labelled -1, in order."""


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that `fit` finds, set in one step so that no error or thread sees half of it.

    Classes are numbered by the first node that has each, so that their names play no part.
    """

    names: list[Any]
    fingerprint: str
    rows: Int64s
    ids: Array
    labels: Int32s
    is_weighted: bool
    infer: Inference


class GraphModel(ClassifierDefaults, ClassifierMixin, SavedModel):
    """Validation and labels around one method of inference."""

    _capabilities = Capabilities(takes="nodes")
    _fitted: Fitted | None = None
    _INFERENCE: schema.Part  # the saved form of what `_train` gives

    @abstractmethod
    def _train(self, graph: Graph, labels: Int32s, names: list[Any]) -> Inference:
        """Learn from the nodes whose label is not -1. A label is a position in `names`."""

    def _rest(self) -> tuple[Any, ...]:
        """The class, if any, that the unlabelled nodes stand for."""
        return ()

    def fit(self, nodes: Any, y: Any) -> Self:
        """Learn from labelled nodes, and from the links among them.

        Parameters
        ----------
        nodes : Nodes
        y : sequence
            One label for each of `nodes`. None, NaN and ``pd.NA`` mean unlabelled.
        """
        self._threads()
        nodes = as_nodes(nodes)
        graph, given = nodes.graph, read_labels(y, len(nodes))
        if len(given.names) > MAX_CLASSES:
            raise ValueError(f"y has {len(given.names):,} classes; the limit is {MAX_CLASSES:,}")
        warn_if_reordered(y, nodes.ids, "y")
        codes = given.single()
        rows, codes = nodes.rows[codes >= 0], codes[codes >= 0]
        labels = np.full(len(graph.nodes), -1, np.int32)
        labels[rows] = codes
        for node in graph._ids.at(rows[labels[rows] != codes][:1]).tolist():
            raise ValueError(f"node {node!r} is given twice, with different labels")
        rest = [name for name in self._rest() if given.names and name not in given.names]
        if self._rest() and given.names == [*self._rest()]:
            raise ValueError(f"y has only the label {given.names[0]!r}, which is the rest")
        check_classes([*given.names, *rest])
        warn_if_leaked(y, graph._attributes, labels)

        rows = np.flatnonzero(labels >= 0)
        order = np.argsort(np.unique(labels[rows], return_index=True)[1])
        labels[rows] = np.argsort(order)[labels[rows]]
        names = [given.names[code] for code in order] + rest
        infer = self._train(graph, labels, names)
        ids = graph._ids.at(rows)
        weighted = any(links.outgoing.weights is not None for links in graph._types.values())
        self._fitted = Fitted(names, graph._fingerprint, rows, ids, labels[rows], weighted, infer)
        return self

    def predict_proba(self, nodes: Any, known: Any = None) -> Floats:
        """Class probabilities, in the order of `classes_`. A known node has 1 for its own label.

        Each call infers every unlabelled node of the graph, so ask for many nodes at once.

        Parameters
        ----------
        nodes : Nodes
        known : mapping from id to label, optional
            On the fitted graph, labels to use beside the training labels. On any other graph it
            is required, and is all that is known: pass ``model.known_``, more, or ``{}``.
        """
        return node_probabilities(self._require_fitted(), nodes, known, self._threads())

    def predict(self, nodes: Any, known: Any = None) -> Array:
        """The likeliest label of each node. The parameters are those of `predict_proba`."""
        fitted, nodes = self._require_fitted(), as_nodes(nodes)
        best = np.empty(len(nodes), np.intp)
        _fill(best, lambda block: block.argmax(axis=1), fitted, nodes, known, self._threads())
        return _classes(fitted)[best]

    def score(self, nodes: Any, y: Any, sample_weight: Any = None, *, known: Any = None) -> float:
        """Accuracy over the nodes that `y` labels."""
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
        """On another graph, a node can only be told by its id and its label."""
        trained = np.fromiter(map(self.known_.get, rows.ids.tolist()), object)
        is_same = truth.include(truth.code_of(trained))
        differs = ~is_same & (truth.counts > 0) & np.not_equal(trained, np.array(None))
        # Positions are ids in any table, and two tables of a rare class mostly agree by them.
        if rows.graph._ids.values is None and differs.any():
            return 0
        return int(is_same.sum())

    def _graph_schema(self) -> GraphSchema | None:
        if (fitted := self._fitted) is None:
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

    def _require_fitted(self) -> Fitted:
        if self._fitted is None:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self._fitted

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None


def _schema(inference: schema.Part) -> schema.Part:
    ids = schema.Part(
        lambda saved, _: id_array(saved, "ids").copy(), lambda ids: id_array(ids.tolist(), "ids")
    )
    return schema.record(
        Fitted,
        classes=schema.CLASSES.at("names"),
        fingerprint=schema.VALUE,
        rows=schema.array(np.int64, "known", low=0, high=_checks.MAX_INT32),
        ids=ids,
        labels=schema.array(np.int32, "known", low=0, high="classes"),
        is_weighted=schema.FLAG,
        inference=inference.at("infer"),
    )


def _classes(fitted: Fitted) -> Array:
    return label_array(fitted.names)[sorted_order(fitted.names)]


def node_probabilities(fitted: Fitted, nodes: Any, known: Any, threads: int = 1) -> Floats:
    nodes = as_nodes(nodes)
    result = np.empty((len(nodes), len(fitted.names)))
    _fill(result, lambda block: block, fitted, nodes, known, threads)
    return result


def _fill(
    result: Array,
    read: Callable[[Floats], Array],
    fitted: Fitted,
    nodes: Nodes,
    known: Any,
    threads: int,
) -> None:
    """Read the nodes' probabilities, in the order of `classes_`, in blocks that stay in cache."""
    labels, rows = known_labels(fitted, nodes.graph, known), nodes.rows
    n_classes, order = len(fitted.names), sorted_order(fitted.names)
    if (labels[rows] < 0).any():
        inferred, position = fitted.infer(nodes.graph, labels, threads), np.cumsum(labels < 0) - 1
    else:
        inferred, position = np.zeros((1, n_classes)), np.zeros(len(labels), np.intp)

    def fill(start: int, stop: int) -> None:
        own = rows[start:stop]
        block, is_known = inferred.take(position[own], axis=0), labels[own] >= 0
        block[is_known] = labels[own[is_known], None] == np.arange(n_classes)
        result[start:stop] = read(block.take(order, axis=1))

    with over_ranges(threads) as run:
        run(fill, len(rows), _BLOCK_CELLS // n_classes)


def known_labels(fitted: Fitted, graph: Graph, known: Any) -> Int32s:
    """The class of every node of a graph, or -1."""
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
    index = {name: code for code, name in enumerate(fitted.names)}
    for name in given.names:
        if name not in index:
            raise ValueError(f"known has the label {name!r}, which the model was not fitted on")
    codes = np.array([*(index[name] for name in given.names), -1])[given.single()]

    rows = graph._ids.find(ids)
    if (rows < 0).any():
        trained = set(fitted.ids.tolist())  # those may have left the graph; others are mistakes
        for node in ids[rows < 0].tolist():
            if node not in trained:
                raise ValueError(f"known has the id {node!r}, which is not a node of this graph")
        if (rows < 0).all():
            warn("no id in known is a node of this graph, so no label is known")
    used = (rows >= 0) & (codes >= 0)
    labels[rows[used]] = codes[used]
    return labels
