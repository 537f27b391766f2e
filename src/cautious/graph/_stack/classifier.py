"""The recommended model for linked records."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..._base.blas import small_products
from ..._base.labels import labels_of, sorted_order
from ..._base.progress import steps
from ..._base.seeds import draw_seed
from ..._features.sentences import Sentences
from ..._selective.assessment import Assessment, assessment
from ..._selective.targets import Targets
from ..._storage.schema import State, expect
from ...kernels import _checks
from ...kernels._cuts import TRUSTED, UNTRAINED
from ...kernels._structures import Array, Flags, Floats, Int32s, Int64s
from .._explaining.explainer import Explainer
from .._explaining.results import NodeExplanation
from .._graph import Graph, Nodes, as_nodes
from .._model import Fitted, GraphModel, Inference, known_labels, node_probabilities
from .._scoring.scorer import NodeScorer
from .class_links import class_links
from .inference import Stacked, Variant, check_size
from .state import STACKED
from .suggesting import suggest
from .training import Settings, train
from .traits import served_traits
from .trust import reasons_of, shortlists_of


class NodeClassifier(GraphModel):
    """Label a graph's nodes from attributes and links, with nothing to tune.

    It fits linear models to each node's attributes, its neighbours' and its region's, and blends
    them with its neighbours' labels. The blend is learned on labels that were held out of all
    those steps, which calibrates the probabilities and shows whether the links help. Where they
    do not, only attributes are used. Where classes hang on thresholds and interactions, boosted
    trees over summaries of each node's neighbours join in.

    Parameters
    ----------
    max_error : float, optional
        Abstain as needed so that about this share of the answers is wrong. Like the other
        targets, it can be changed after `fit`, and changes no label.
    max_class_error : float or dict, optional
        The same for the answers of each class, or of the classes named.
    max_miss : dict or float, optional
        From a class to the share of its nodes that may be answered, with trust, as another.
    assurance : float, optional
        The chance that the targets hold in a single fit, such as 0.9. Without it they hold on
        average.
    rest : label, optional
        For when only positives are labelled: the class that most unlabelled nodes are of, such
        as "ok". The probabilities then rank well, but rest on an estimate of the positives' share.
    encoder : str, path or object, optional
        A sentence encoder, to read the columns of text by their meaning as well as their words:
        a name on the Hugging Face Hub, a folder with an ONNX model, or any object with
        ``encode(texts)``. Its vectors count only as far as they help on held-out labels.
    n_jobs : int, optional
        Threads, or -1 for one a processor. It changes no result.
    verbose : bool
        Print each step of `fit` to standard error. The logger "cautious" gets them too, as INFO.
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    classes_ : array
    known_ : dict
        The training labels by node id.
    uses_links_, uses_trees_, uses_encoder_ : bool
    link_weights_ : dict
        What each link type and key says of the classes, from 0 to 1 for the best.
    estimated_accuracy_, accuracy_with_links_, accuracy_without_links_ : float
        On held-out training labels. The first is that of the variant in use.
    class_links_ : array of (classes, classes)
        Row i has the shares of class i's outgoing links that reach each class.

    Examples
    --------
    >>> import networkx
    >>> from cautious import Graph
    >>> club = networkx.karate_club_graph()
    >>> graph, y = Graph.from_networkx(club), [club.nodes[node]["club"] for node in club]
    >>> model = NodeClassifier(random_state=0).fit(graph.nodes[::3], y[::3])
    >>> model.uses_links_, model.score(graph.nodes, y) > 0.9
    (True, True)
    """

    _INFERENCE = STACKED

    def __init__(
        self,
        *,
        max_error: float | None = None,
        max_class_error: float | Mapping[Any, float] | None = None,
        max_miss: float | Mapping[Any, float] | None = None,
        assurance: float | None = None,
        rest: Any = None,
        encoder: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.max_error = max_error
        self.max_class_error = max_class_error
        self.max_miss = max_miss
        self.assurance = assurance
        self.rest = rest
        self.encoder = encoder
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _rest(self) -> tuple[Any, ...]:
        if len(rest := labels_of(self.rest)) != (self.rest is not None):
            raise ValueError(f"rest must be one label, such as 'ok', not {self.rest!r}")
        return rest

    def _train(self, graph: Graph, labels: Int32s, names: list[Any]) -> Inference:
        Targets.of(self).check_classes(names)
        check_size(labels, len(names))
        is_verbose, rest = _checks.switch(self.verbose, "verbose"), self._rest()
        settings = Settings(
            seed=draw_seed(self.random_state),
            sentences=None if self.encoder is None else Sentences(self.encoder),
            rest=names.index(rest[0]) if rest else None,
            threads=self._threads(),
            tell=steps(is_verbose),
        )
        if rest and (labels >= 0).all():
            raise ValueError(
                f"rest={rest[0]!r} learns from the unlabelled nodes, but the graph has none"
            )
        with small_products():
            trained = train(graph, labels, len(names), settings)
        linked, alone = Variant.of(trained.linked, trained), Variant.of(trained.alone, trained)
        probabilities, served_by = trained.probabilities, trained.served_by
        guesses = np.where(labels >= 0, labels, probabilities.argmax(axis=1))
        return Stacked.of(
            *(own and Variant.of(own, trained, at) for at, own in enumerate(trained.serving)),
            centroids=trained.centroids,
            seed=settings.seed,
            fingerprint=graph._fingerprint,
            labels=labels,
            probabilities=probabilities,
            served_by=served_by,
            traits=served_traits(trained.surroundings, served_by, probabilities),
            accuracies=(1 - float(linked.wrong.mean()), 1 - float(alone.wrong.mean())),
            precisions=np.c_[
                _average_precisions(trained.linked.held_out, trained.held_labels),
                _average_precisions(trained.alone.held_out, trained.held_labels),
            ],
            class_links=class_links(graph, labels, guesses.astype(np.int32), len(names)),
            outgoing=[channel.direction != "in" for channel in graph._channels],
        )

    def assess(self, nodes: Any, known: Any = None) -> Assessment:
        """Each node's label, its probabilities, and whether and why it abstains, in one pass.

        The unlabelled nodes among `nodes` are judged together, as the traffic. A known node is
        always answered. The parameters are those of `predict_proba`.
        """
        (fitted, stacked), nodes, targets = self._parts(), as_nodes(nodes), Targets.of(self)
        targets.check_classes(fitted.names)
        labels, order = known_labels(fitted, nodes.graph, known), sorted_order(fitted.names)
        found = stacked.inferred(nodes.graph, labels, self._threads())
        rows = nodes.rows
        probabilities = found.probabilities[rows]
        best = order[probabilities[:, order].argmax(axis=1)]
        reasons = np.full(len(rows), UNTRAINED if len(order) == 1 else TRUSTED)
        if targets.any and len(order) > 1:
            reasons = reasons_of(stacked, found, rows, best, targets, fitted.names)
        return assessment(fitted.names, best, probabilities, reasons)

    def abstains(self, nodes: Any, known: Any = None) -> Flags:
        """True where `predict` is not to be trusted, as in `assess`."""
        return self.assess(nodes, known).abstained

    def shortlist(self, nodes: Any, coverage: float = 0.95, known: Any = None) -> list[list[Any]]:
        """For each node, a few labels, the likeliest first, to offer a person.

        For the share `coverage` of the unlabelled nodes, the true label is among them.
        """
        (fitted, stacked), nodes = self._parts(), as_nodes(nodes)
        coverage = _checks.real_number(coverage, "coverage", 0, 1)
        labels, z = known_labels(fitted, nodes.graph, known), Targets.of(self).deviations(1)
        found = stacked.inferred(nodes.graph, labels, self._threads())
        return shortlists_of(stacked, found, nodes.rows, coverage, z, fitted.names)

    def scorer(self, graph: Graph, known: Any = None) -> NodeScorer:
        """Do a graph's work once, to then decide on new nodes one at a time.

        `known` is as for `predict_proba`.
        """
        self._require_fitted()
        if not isinstance(graph, Graph) or not len(graph.nodes):
            raise ValueError(f"scorer takes a Graph that has nodes, not {graph!r:.80}")
        return NodeScorer(self, graph, known)

    @small_products()
    def suggest(self, nodes: Any, n: int, known: Any = None) -> Int64s:
        """Positions in `nodes` of up to `n` unlabelled nodes, the most useful to label first.

        They are typical of the nodes that the model doubts, and unlike each other and the labelled
        ones. Such labels are no random sample, so the accuracy estimated after a refit is biased.
        """
        (fitted, stacked), nodes = self._parts(), as_nodes(nodes)
        n = _checks.whole_number(n, "n", 0)
        labels = known_labels(fitted, nodes.graph, known)
        rows, positions = np.unique(nodes.rows, return_index=True)
        rows, positions = rows[labels[rows] < 0], positions[labels[rows] < 0]
        if not n or not len(rows):
            return positions[:0]
        probabilities = node_probabilities(fitted, Nodes(nodes.graph, rows), known)
        rng = np.random.default_rng(stacked.seed)
        return positions[
            suggest(stacked.usual.stack, nodes.graph, labels, rows, probabilities, n, rng)
        ]

    def explain(self, node: Any, known: Any = None, *, top: int = 10) -> NodeExplanation:
        """The attributes and neighbours behind one prediction. Print the result to read it.

        Parameters
        ----------
        node : Nodes
            One node, such as ``graph.nodes[3]`` or ``graph.select(["p3"])``.
        known
            As for `predict_proba`.
        top : int
            The most to list of each kind of evidence.
        """
        self._require_fitted()
        node, top = as_nodes(node), _checks.whole_number(top, "top", 0)
        if len(node) != 1:
            raise ValueError(f"explain takes one node, such as graph.nodes[3], not {len(node)}")
        return next(explanations(self, node, known, top))

    @property
    def uses_links_(self) -> bool:
        """Whether the links helped, and so are used."""
        return self._parts()[1].usual.stack.links is not None

    @property
    def uses_trees_(self) -> bool:
        """Whether boosted trees added to the linear models, and so are used."""
        return self._parts()[1].usual.stack.trees is not None

    @property
    def link_weights_(self) -> dict[Any, float]:
        """What each link type and key says of the classes, from 0 to 1 for the best.

        Links without a type have the name None. It is empty if links are not used.
        """
        links = self._parts()[1].usual.stack.links
        return dict(links.strengths) if links else {}

    @property
    def accuracy_with_links_(self) -> float:
        """Accuracy on held-out training labels, using links."""
        return self._parts()[1].accuracies[0]

    @property
    def accuracy_without_links_(self) -> float:
        """Accuracy on held-out training labels, from attributes alone."""
        return self._parts()[1].accuracies[1]

    @property
    def estimated_accuracy_(self) -> float:
        """Accuracy on held-out training labels of the variant in use."""
        return self.accuracy_with_links_ if self.uses_links_ else self.accuracy_without_links_

    @property
    def class_links_(self) -> Floats:
        """Which classes link to which, in the order of `classes_`.

        It counts the labelled nodes' outgoing links, by the known or inferred class at the far end.
        """
        fitted, stacked = self._parts()
        order, outgoing = sorted_order(fitted.names), stacked.outgoing
        counts = stacked.class_links[outgoing].sum(axis=0)[np.ix_(order, order)]
        totals = counts.sum(axis=1, keepdims=True)
        return counts / np.where(totals > 0, totals, 1)

    @property
    def uses_encoder_(self) -> bool:
        """Whether the encoder's vectors helped, and so are used."""
        return bool(self._parts()[1].usual.stack.features.meanings)

    def _dump(self, parameters: State) -> State | None:
        if (learned := super()._dump(parameters)) is None:
            return None
        sentences = self._parts()[1].usual.stack.features.sentences
        return learned | {"encoder": sentences and sentences.to_state()}

    def _restore(self, learned: State) -> bool:
        reads_texts, (fitted, stacked) = super()._restore(learned), self._parts()
        if learned["encoder"] is None:
            expect(not self.uses_encoder_, "its encoder is missing")
        else:
            sentences = Sentences.from_state(learned["encoder"], self.encoder)
            self._fitted = replace(fitted, infer=stacked.using(sentences))
        return reads_texts

    def _parts(self) -> tuple[Fitted, Stacked]:
        fitted = self._require_fitted()
        return fitted, cast(Stacked, fitted.infer)


def explanations(
    model: NodeClassifier, nodes: Nodes, known: Any, top: int
) -> Iterator[NodeExplanation]:
    """`explain` for each node."""
    (fitted, stacked), graph = model._parts(), nodes.graph
    labels, last = known_labels(fitted, graph, known), stacked.explainer.value
    if not last or last.graph is not graph or not np.array_equal(last.labels, labels):
        last = Explainer(stacked, fitted.names, graph, labels, model._threads())
        stacked.explainer.value = last
    return last(nodes.rows, top)


def held_out(model: NodeClassifier) -> list[tuple[Any, Any, float]]:
    """Each held-out training label, with its guess and that guess's confidence."""
    fitted, stacked = model._parts()
    names, held = fitted.names, stacked.usual
    rows = zip(held.labels, held.guesses, held.confidence.tolist(), strict=True)
    return [(names[label], names[guess], confidence) for label, guess, confidence in rows]


def held_out_precisions(model: NodeClassifier) -> dict[Any, tuple[float, float]]:
    """Each class's average precision on the held-out labels, with links and without.

    It shows what links do for a rare class, which accuracy hides. A class that had no label held
    out is left out, as are all in a model that was saved in format 1.
    """
    fitted, stacked = model._parts()
    if stacked.precisions is None:
        return {}
    pairs = zip(fitted.names, stacked.precisions.tolist(), strict=True)
    return {name: (linked, alone) for name, (linked, alone) in pairs if linked}


def _average_precisions(probabilities: Array, labels: Int32s) -> Floats:
    precisions = np.zeros(probabilities.shape[1])
    for k in np.unique(labels):
        every, own = np.sort(-probabilities[:, k]), np.sort(-probabilities[labels == k, k])
        precisions[k] = np.mean(own.searchsorted(own, "right") / every.searchsorted(own, "right"))
    return precisions
