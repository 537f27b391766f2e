"""The default model for linked records."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy import sparse

from .._collective.base import Fitted, GraphModel, Inference, known_labels, node_probabilities
from .._features.sentence_encoder import SentenceEncoder
from .._graph.graph import Graph, Nodes, as_nodes
from .._graph.keys import Key
from .._persistence.schema import State, expect
from .._protocol import Capabilities, HeldOut
from .._utils.blas import small_products
from .._utils.labels import labels_of, sorted_order
from .._utils.messages import steps
from .._utils.parameters import draw_seed
from ..kernels import _backend, _checks
from ..kernels._structures import Array, Flags, Floats, Int32s, Int64s
from ..kernels._thresholds import PREDICTION, UNTRAINED
from ..selective._queries import candidates, pick
from ..selective._results import Assessment, Predictions
from ..selective._samples import records
from ..selective._targets import Targets
from .calibration import batch_reasons, batch_shortlists, held_out_abstains
from .covariates import served_covariates
from .explanations import Explainer, NodeExplanation
from .inference import Stacked, Variant, check_size
from .propagation import pair_weights
from .saved_form import STACKED
from .scorer import NodeScorer
from .stack import Stack
from .training import Settings, train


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

    _capabilities = Capabilities(takes="nodes", has_targets=True)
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
            sentences=None if self.encoder is None else SentenceEncoder(self.encoder),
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
        predicted = np.where(labels >= 0, labels, probabilities.argmax(axis=1))
        return Stacked.of(
            *(own and Variant.of(own, trained, at) for at, own in enumerate(trained.serving)),
            centroids=trained.centroids,
            seed=settings.seed,
            fingerprint=graph._fingerprint,
            labels=labels,
            probabilities=probabilities,
            served_by=served_by,
            covariates=served_covariates(trained.surroundings, served_by, probabilities),
            accuracies=(1 - float(linked.wrong.mean()), 1 - float(alone.wrong.mean())),
            precisions=np.c_[
                _average_precisions(trained.linked.held_out, trained.held_labels),
                _average_precisions(trained.alone.held_out, trained.held_labels),
            ],
            class_links=class_links(graph, labels, predicted.astype(np.int32), len(names)),
            outgoing=[channel.direction != "in" for channel in graph._channels],
        )

    def assess(self, nodes: Any, known: Any = None) -> Assessment:
        """Each node's label, its probabilities, and whether and why it abstains, in one pass.

        The unlabelled nodes among `nodes` are judged together, as the traffic. A known node is
        always answered. The parameters are those of `predict_proba`.
        """
        return self._assess_under(nodes, [Targets.of(self)], known)[0]

    def abstains(self, nodes: Any, known: Any = None) -> Flags:
        """True where `predict` is not to be trusted, as in `assess`."""
        return self.assess(nodes, known).abstained

    def shortlist(self, nodes: Any, coverage: float = 0.95, known: Any = None) -> list[list[Any]]:
        """For each node, a few labels, the likeliest first, to offer a person.

        For the share `coverage` of the unlabelled nodes, the true label is among them.
        """
        (fitted, stacked), nodes = self._parts(), as_nodes(nodes)
        coverage = _checks.real_number(coverage, "coverage", 0, 1)
        targets = Targets.of(self)
        labels = known_labels(fitted, nodes.graph, known)
        inferred = stacked.inferred(nodes.graph, labels, self._threads())
        return batch_shortlists(stacked, inferred, nodes.rows, coverage, fitted.names, targets)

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
        return next(self._explain_each(node, known, top))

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

    def _assess_under(
        self, X: Any, targets: Sequence[Targets], known: Any = None
    ) -> list[Assessment]:
        fitted, stacked = self._parts()
        nodes, classes = as_nodes(X), fitted.names
        for each in targets:
            each.check_classes(classes)
        labels = known_labels(fitted, nodes.graph, known)
        inferred = stacked.inferred(nodes.graph, labels, self._threads())
        probabilities, order = inferred.probabilities[nodes.rows], sorted_order(classes)
        predicted = order[probabilities[:, order].argmax(axis=1)]
        if len(classes) == 1:
            all_reasons = [np.full(len(nodes), UNTRAINED)] * len(targets)
        else:
            all_reasons = batch_reasons(stacked, inferred, nodes.rows, predicted, classes, targets)
        chosen = records(PREDICTION, len(nodes), predicted=predicted)
        predictions = Predictions.of(classes, order, chosen, probabilities)
        return [predictions.with_reasons(reasons) for reasons in all_reasons]

    def _explain_each(self, nodes: Nodes, known: Any, top: int) -> Iterator[NodeExplanation]:
        fitted, stacked = self._parts()
        labels = known_labels(fitted, nodes.graph, known)
        last = stacked.explainer.value
        if not last or last.graph is not nodes.graph or not np.array_equal(last.labels, labels):
            last = Explainer(stacked, fitted.names, nodes.graph, labels, self._threads())
            stacked.explainer.value = last
        return last(nodes.rows, top)

    def _held_out(self) -> HeldOut:
        fitted, stacked = self._parts()
        classes, held = fitted.names, stacked.usual
        precisions = zip(classes, stacked.precisions.tolist(), strict=True)
        return HeldOut(
            labels=[classes[k] for k in held.labels.tolist()],
            predicted=[classes[k] for k in held.predicted.tolist()],
            confidence=held.confidence,
            abstained=held_out_abstains(stacked, classes, Targets.of(self)),
            precisions={name: (linked, alone) for name, (linked, alone) in precisions if linked},
        )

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
            sentences = SentenceEncoder.from_state(learned["encoder"], self.encoder)
            self._fitted = replace(fitted, infer=stacked.using(sentences))
        return reads_texts

    def _parts(self) -> tuple[Fitted, Stacked]:
        fitted = self._require_fitted()
        return fitted, cast(Stacked, fitted.infer)


def _average_precisions(probabilities: Array, labels: Int32s) -> Floats:
    precisions = np.zeros(probabilities.shape[1])
    for k in np.unique(labels):
        every, own = np.sort(-probabilities[:, k]), np.sort(-probabilities[labels == k, k])
        precisions[k] = np.mean(own.searchsorted(own, "right") / every.searchsorted(own, "right"))
    return precisions


_LANDMARKS, _RANDOM_COLUMNS = 3000, 32


def suggest(
    stack: Stack,
    graph: Graph,
    labels: Int32s,
    rows: Int64s,
    probabilities: Array,
    n: int,
    rng: np.random.Generator,
) -> Int64s:
    """Positions in `rows` of nodes that are typical of the doubtful ones, and unlike each other."""
    doubt = 1 - probabilities.max(axis=1) if probabilities.shape[1] > 1 else np.ones(len(rows))
    chosen, places = candidates(doubt, rng), _places(stack, graph, rng)
    own = places[rows[chosen]]
    labelled = places[rng.permutation(np.flatnonzero(labels >= 0))[:_LANDMARKS]]
    return pick(doubt, chosen, own @ own.T, (own @ labelled.T).max(axis=1, initial=0), n)


def _places(stack: Stack, graph: Graph, rng: np.random.Generator) -> Array:
    """Unit vectors that are near each other for nodes that one label would teach about."""
    if stack.basis is None:  # diffused noise is alike within a region
        places = rng.standard_normal((len(graph.nodes), _RANDOM_COLUMNS), np.float32)
    else:
        places = stack.basis(stack.features(graph._attributes))
    if stack.links is not None:
        places = stack.links(graph).diffuse(places)
    return places / np.maximum(np.linalg.norm(places, axis=1, keepdims=True), 1e-9)


def class_links(graph: Graph, labels: Int32s, predicted: Int32s, n_classes: int) -> Floats:
    """(channels, class, neighbour's class): the labelled nodes' links, by the far end's guess."""
    rows, relations = np.flatnonzero(labels >= 0), graph._relations(graph._channels)
    counts = np.zeros((len(relations), n_classes, n_classes))
    for total, relation in zip(counts, relations, strict=True):
        if isinstance(relation, Key):
            weights = sparse.diags_array(pair_weights(relation.sizes))
            known, guessed = (_by_value(relation, own, n_classes) for own in (labels, predicted))
            weighted = known.T @ weights
            total += ((weighted @ guessed).toarray() - np.diag(weighted.sum(axis=1))).clip(0)
        else:
            around = _backend.active.neighbor_counts(relation, predicted, n_classes, rows)
            np.add.at(total, labels[rows], around)
    return counts


def _by_value(key: Key, labels: Int32s, n_classes: int) -> sparse.csr_array:
    rows = np.flatnonzero((labels >= 0) & (key.codes >= 0))
    cells = np.ones(len(rows)), (key.codes[rows], labels[rows])
    return sparse.csr_array(cells, (len(key.sizes), n_classes))
