"""The default model for linked records."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
from scipy import sparse

from .._collective.base import (
    FittedGraphModel,
    GraphModel,
    Inference,
    _labels_by_node,
    known_labels,
    node_probabilities,
)
from .._features.sentence_encoder import SentenceEncoder
from .._features.typed_attributes import with_inferred_types
from .._graph.graph import Graph, Nodes, as_nodes
from .._graph.ids import warn_if_reordered
from .._graph.keys import Key
from .._persistence.schema import State, expect
from .._protocol import COMPARED_TARGETS, Capabilities, HeldOut, coverages
from .._utils.blas import small_products
from .._utils.labels import labels_of, read_labels, sorted_order
from .._utils.messages import step_logger, warn
from .._utils.parameters import draw_seed
from ..kernels import _backend, _checks
from ..kernels._structures import Array, Flags, Floats, Int32s, Int64s
from ..kernels._thresholds import PREDICTION, UNTRAINED
from ..selective._queries import candidates, pick
from ..selective._results import Assessment, Predictions, with_warnings_issued
from ..selective._samples import records
from ..selective._targets import Targets, listing
from .arrays import unit_rows
from .calibration import batch_reasons, batch_shortlists, held_out_abstains, later_column
from .covariates import served_covariates
from .explainer import NodeExplainer
from .explanations import NodeExplanation, main_reasons
from .inference import Audit, FittedStacks, Variant, check_size, normalised
from .propagation import pair_weights
from .sample_dates import SampleDates, estimates_warning, targets_warning
from .saved_form import STACKED
from .scorer import NodeScorer
from .stack import Stack
from .training import Settings, train

_LANDMARKS = 3000  # labelled nodes that `suggest` compares its candidates with
_N_REASONS = 3  # in an explanation, by default
_N_CANDIDATES = 10  # of each kind of evidence, from which those are chosen
_RANDOM_COLUMNS = 32  # of noise, which stands for the attributes of a graph that has none


class NodeClassifier(GraphModel):
    """Label a graph's nodes from attributes and links, with nothing to tune.

    It fits linear models to each node's attributes, its neighbours' and its region's, and blends
    them with its neighbours' labels. The blend is learned on labels that were held out of all
    those steps, which calibrates the probabilities and shows whether the links help. Where they
    do not, only attributes are used. Where classes hang on thresholds and interactions, boosted
    trees over summaries of each node's neighbours join in.

    It has no notion of time. If a column of dates shows that the nodes asked about come after the
    labelled ones, it answers none of them under a target, and warns. Use `EventClassifier` then.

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
        For when only positives are labelled (PU learning): the class that most unlabelled nodes
        are of, such as "ok". The probabilities then rank well, but depend on an estimate of the
        positives' share.
    encoder : str, path or object, optional
        A sentence encoder, to read the columns of text by their meaning as well as their words:
        a name on the Hugging Face Hub, a folder with an ONNX model, or any object with
        ``encode(texts)``. Its embeddings count only as far as they help on held-out labels.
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

    def assess(self, nodes: Any, known: Any = None) -> Assessment:
        """Predict each node's label, and say whether and why to abstain, in one pass.

        The unlabelled nodes among `nodes` are judged together, as the traffic on which the targets
        are held. A known node is always answered.

        Parameters
        ----------
        nodes, known
            As for `predict_proba`.

        Returns
        -------
        Assessment
            The labels, probabilities, abstentions and reasons, in the order of `nodes`.
        """
        return with_warnings_issued(self._assess_under(nodes, [Targets.of(self)], known)[0])

    def abstains(self, nodes: Any, known: Any = None) -> Flags:
        """Return True for each node where `predict` is not to be trusted, as `assess` does."""
        return self.assess(nodes, known).abstained

    def shortlist(self, nodes: Any, coverage: float = 0.95, known: Any = None) -> list[list[Any]]:
        """Return a few labels for each node, to offer a person: a conformal prediction set.

        Parameters
        ----------
        nodes, known
            As for `predict_proba`.
        coverage : float
            The share of the unlabelled nodes whose true label is to be in their list.

        Returns
        -------
        list of lists
            Each node's labels, the likeliest first.
        """
        fitted, stacked = self._fitted_state()
        nodes = as_nodes(nodes)
        coverage = _checks.real_number(coverage, "coverage", 0, 1)
        targets = Targets.of(self)
        labels = known_labels(fitted, nodes.graph, known)
        inferred = stacked.inferred(nodes.graph, labels, self._threads())
        later = later_column(stacked, nodes.graph._attributes, inferred.is_known, nodes.rows)
        if later is not None:
            warn(targets_warning(later, "so the lists may miss more labels than `coverage` allows"))
        return batch_shortlists(stacked, inferred, nodes.rows, coverage, fitted.names, targets)

    def calibrate(self, nodes: Any, y: Any, known: Any = None) -> Self:
        """Rest the thresholds on an audit: a labelled random sample of the real traffic.

        Nothing is learned, and no prediction changes. `assess`, `abstains`, `shortlist` and any new
        `scorer` use the audit in place of the held-out training labels, until the next `fit` or
        audit. About 200 nodes serve a target of 5% or more.

        Parameters
        ----------
        nodes : Nodes
            Drawn at random from those that the model will be asked about, on any graph. A known
            node is no sample, since the model is told its label, and is left out with a warning.
        y : sequence
            One label for each of `nodes`. A node whose label is None or NaN is left out. A label
            that the model lacks is wrong whenever its node is answered.
        known
            As for `predict_proba`. Give what `assess` will be given, without the audit's labels.

        Returns
        -------
        self

        Examples
        --------
        >>> import networkx
        >>> from cautious import Graph
        >>> club = networkx.karate_club_graph()
        >>> graph, y = Graph.from_networkx(club), [club.nodes[node]["club"] for node in club]
        >>> model = NodeClassifier(max_error=0.2, random_state=0).fit(graph.nodes[::3], y[::3])
        >>> model = model.calibrate(graph.nodes[1::3], ["Officer"] + ["another club"] * 10)
        >>> bool(model.abstains(graph.nodes[2::3]).all())
        True
        """
        fitted, stacked = self._fitted_state()
        nodes = as_nodes(nodes)
        rows, truth = _audited(nodes, y, fitted.names)
        labels = known_labels(fitted, nodes.graph, known)
        is_sample = labels[rows] < 0
        if not is_sample.any():
            raise ValueError(
                "the model is told the label of every audited node, by fit or by known, so none "
                "of them can test it; label a random sample of the other nodes"
            )
        if not is_sample.all():
            warn(
                f"{np.count_nonzero(~is_sample):,} of the {len(rows):,} audited nodes are left "
                "out, because the model is told their labels, by fit or by known"
            )
        audited = stacked.inferred(nodes.graph, labels, self._threads()).of(rows[is_sample])
        predicted = _likeliest(audited.probabilities, fitted.names)
        audit = Audit.of(audited, predicted, truth[is_sample])
        attributes = stacked.usual.stack.features.encoder.read(nodes.graph._attributes)
        dates = SampleDates.of(attributes, rows[is_sample])
        self._fitted = replace(fitted, infer=replace(stacked, audit=audit, sample_dates=dates))
        return self

    def tradeoff(
        self, nodes: Any, known: Any = None, *, targets: Any = COMPARED_TARGETS
    ) -> dict[float, float]:
        """Return the share of `nodes` that would be answered at several values of `max_error`.

        It needs no labels, and changes nothing. The model's other targets stay as they are.

        Parameters
        ----------
        nodes, known
            As for `predict_proba`. A known node counts as answered, as it does in `assess`.
        targets : sequence of float
            The values of `max_error` to compare.

        Returns
        -------
        dict
            From each of `targets` to a share between 0 and 1.
        """
        return coverages(self, nodes, targets, known)

    def scorer(self, graph: Graph, known: Any = None) -> NodeScorer:
        """Make one pass over a graph, to then decide on new nodes one at a time.

        Parameters
        ----------
        graph : Graph
            The graph that the new nodes link to.
        known
            As for `predict_proba`.

        Returns
        -------
        NodeScorer
        """
        fitted, stacked = self._fitted_state()
        if not isinstance(graph, Graph) or not len(graph.nodes):
            raise ValueError(f"scorer takes a Graph that has nodes, not {graph!r:.80}")
        return NodeScorer(
            stacked=stacked,
            classes=fitted.names,
            graph=graph,
            labels=known_labels(fitted, graph, known),
            current_targets=partial(Targets.of, self),
            threads=self._threads() if stacked.channels else 1,
        )

    @small_products()
    def suggest(self, nodes: Any, n: int, known: Any = None) -> Int64s:
        """Choose unlabelled nodes to label next.

        They are typical of the nodes that the model is uncertain of, and unlike each other and the
        labelled ones. Such labels are no random sample, so the accuracy that is estimated after a
        refit is biased.

        Parameters
        ----------
        nodes, known
            As for `predict_proba`.
        n : int
            The most to choose.

        Returns
        -------
        array of int
            Positions in `nodes`, the most useful first.
        """
        fitted, stacked = self._fitted_state()
        nodes = as_nodes(nodes)
        n = _checks.whole_number(n, "n", 0)
        labels = known_labels(fitted, nodes.graph, known)
        rows, positions = np.unique(nodes.rows, return_index=True)
        is_unlabelled = labels[rows] < 0
        rows = rows[is_unlabelled]
        positions = positions[is_unlabelled]
        if not n or not len(rows):
            return positions[:0]

        probabilities = node_probabilities(fitted, Nodes(nodes.graph, rows), known)
        uncertainty = 1 - probabilities.max(axis=1) if len(fitted.names) > 1 else np.ones(len(rows))
        rng = np.random.default_rng(stacked.seed)
        pool = candidates(uncertainty, rng)
        vectors = _node_vectors(stacked.usual.stack, nodes.graph, rng)
        of_pool = vectors[rows[pool]]
        of_labelled = vectors[rng.permutation(np.flatnonzero(labels >= 0))[:_LANDMARKS]]
        covered = (of_pool @ of_labelled.T).max(axis=1, initial=0)
        return positions[pick(uncertainty, pool, of_pool @ of_pool.T, covered, n)]

    def explain(self, node: Any, known: Any = None, *, top: int | None = None) -> NodeExplanation:
        """Give the main reasons for one prediction, from its attributes and neighbours.

        Parameters
        ----------
        node : Nodes
            One node, such as ``graph.nodes[3]`` or ``graph.select(["p3"])``.
        known
            As for `predict_proba`.
        top : int, optional
            List this many of each kind of evidence. Without it, `evidence` has at most three
            reasons that a person can check, and `attributes` and `neighbors` have up to ten each.

        Returns
        -------
        NodeExplanation
            Print it to read it.
        """
        self._require_fitted()
        node = as_nodes(node)
        if top is not None:
            top = _checks.whole_number(top, "top", 0)
        if len(node) != 1:
            raise ValueError(f"explain takes one node, such as graph.nodes[3], not {len(node)}")
        if top is None:
            return next(self._explain_each(node, known, _N_REASONS))
        return next(self._explainer(node.graph, known)(node.rows, top))

    @property
    def uses_links_(self) -> bool:
        """Whether the links helped, and so are used."""
        return self._stacked.usual.stack.links is not None

    @property
    def uses_trees_(self) -> bool:
        """Whether boosted trees added to the linear models, and so are used."""
        return self._stacked.usual.stack.trees is not None

    @property
    def link_weights_(self) -> dict[Any, float]:
        """What each link type and key says of the classes, from 0 to 1 for the best.

        Links without a type have the name None. It is empty if links are not used.
        """
        links = self._stacked.usual.stack.links
        return dict(links.strengths) if links else {}

    @property
    def accuracy_with_links_(self) -> float:
        """Accuracy on held-out training labels, using links."""
        return self._stacked.accuracies[0]

    @property
    def accuracy_without_links_(self) -> float:
        """Accuracy on held-out training labels, from attributes alone."""
        return self._stacked.accuracies[1]

    @property
    def estimated_accuracy_(self) -> float:
        """Accuracy on held-out training labels of the variant in use."""
        return self.accuracy_with_links_ if self.uses_links_ else self.accuracy_without_links_

    @property
    def class_links_(self) -> Floats:
        """Which classes link to which, in the order of `classes_`.

        It counts the labelled nodes' outgoing links, by the known or inferred class at the far end.
        """
        fitted, stacked = self._fitted_state()
        order = sorted_order(fitted.names)
        counts = stacked.class_links[stacked.outgoing].sum(axis=0)[np.ix_(order, order)]
        totals = counts.sum(axis=1, keepdims=True)
        return counts / np.where(totals > 0, totals, 1)

    @property
    def uses_encoder_(self) -> bool:
        """Whether the encoder's embeddings helped, and so are used."""
        return bool(self._stacked.usual.stack.features.embeddings)

    def _negative_class(self) -> Any:
        if self.rest is None:
            return None
        labels = labels_of(self.rest)
        if len(labels) != 1:
            raise ValueError(f"rest must be one label, such as 'ok', not {self.rest!r}")
        return labels[0]

    def _train(self, graph: Graph, labels: Int32s, names: list[Any]) -> Inference:
        Targets.of(self).check_classes(names)
        check_size(labels, len(names))
        is_verbose = _checks.switch(self.verbose, "verbose")
        negative = self._negative_class()
        settings = Settings(
            seed=draw_seed(self.random_state),
            sentences=None if self.encoder is None else SentenceEncoder(self.encoder),
            negative_class=None if negative is None else names.index(negative),
            threads=self._threads(),
            log_step=step_logger(is_verbose),
        )
        if negative is not None and (labels >= 0).all():
            raise ValueError(
                f"rest={negative!r} learns from the unlabelled nodes, but the graph has none"
            )
        attributes = with_inferred_types(graph._attributes)
        dates = SampleDates.of(attributes, np.flatnonzero(labels >= 0))
        later = dates.later_column(attributes, np.flatnonzero(labels < 0))
        if later is not None:
            warn(estimates_warning(later))
        with small_products():
            trained = train(graph, labels, len(names), settings)

        usual, cold, unlinked = (
            Variant.of(candidate, trained.folds, surroundings) if candidate else None
            for candidate, surroundings in zip(trained.serving, trained.surroundings, strict=True)
        )
        assert usual
        truth = trained.folds.held_labels
        with_links = trained.linked.held_out
        without_links = trained.alone.held_out
        probabilities = trained.probabilities
        predicted = np.where(labels >= 0, labels, probabilities.argmax(axis=1)).astype(np.int32)
        return FittedStacks.of(
            usual,
            cold,
            unlinked,
            centroids=trained.centroids,
            seed=settings.seed,
            fingerprint=graph._fingerprint,
            labels=labels,
            probabilities=probabilities,
            served_by=trained.served_by,
            covariates=served_covariates(trained.surroundings, trained.served_by, probabilities),
            accuracies=(_accuracy(with_links, truth), _accuracy(without_links, truth)),
            precisions=np.c_[
                _average_precisions(with_links, truth), _average_precisions(without_links, truth)
            ],
            class_links=_count_class_links(graph, labels, predicted, len(names)),
            outgoing=[channel.direction != "in" for channel in graph._channels],
            sample_dates=dates,
        )

    def _assess_under(
        self, X: Any, targets: Sequence[Targets], known: Any = None
    ) -> list[Assessment]:
        fitted, stacked = self._fitted_state()
        nodes = as_nodes(X)
        classes = fitted.names
        for option in targets:
            option.check_classes(classes)
        labels = known_labels(fitted, nodes.graph, known)
        inferred = stacked.inferred(nodes.graph, labels, self._threads())
        probabilities = inferred.probabilities[nodes.rows]
        order = sorted_order(classes)
        predicted = _likeliest(probabilities, classes)
        if len(classes) == 1:
            all_reasons = [(np.full(len(nodes), UNTRAINED), list[str]())] * len(targets)
        else:
            all_reasons = batch_reasons(
                stacked, nodes.graph._attributes, inferred, nodes.rows, predicted, classes, targets
            )
        chosen = records(PREDICTION, len(nodes), predicted=predicted)
        predictions = Predictions.of(classes, order, chosen, probabilities)
        return [predictions.with_reasons(reasons, warnings) for reasons, warnings in all_reasons]

    def _explain_each(self, nodes: Nodes, known: Any, top: int) -> Iterator[NodeExplanation]:
        return (
            replace(explanation, evidence=main_reasons(explanation.evidence, top))
            for explanation in self._explainer(nodes.graph, known)(nodes.rows, _N_CANDIDATES)
        )

    def _explainer(self, graph: Graph, known: Any) -> NodeExplainer:
        fitted, stacked = self._fitted_state()
        labels = known_labels(fitted, graph, known)
        explainer: NodeExplainer | None = stacked.explainer.value
        if explainer is None or not explainer.is_for(graph, labels):
            explainer = NodeExplainer(stacked, fitted.names, graph, labels, self._threads())
            stacked.explainer.value = explainer
        return explainer

    def _held_out(self) -> HeldOut:
        fitted, stacked = self._fitted_state()
        classes = fitted.names
        held = stacked.usual
        precisions = zip(classes, stacked.precisions.tolist(), strict=True)
        return HeldOut(
            labels=[classes[k] for k in held.labels.tolist()],
            predicted=[classes[k] for k in held.predicted.tolist()],
            confidence=held.confidence,
            abstained=held_out_abstains(stacked, classes, Targets.of(self)),
            precisions={name: (linked, alone) for name, (linked, alone) in precisions if linked},
        )

    def _dump(self, parameters: State) -> State | None:
        learned = super()._dump(parameters)
        if learned is None:
            return None
        sentences = self._stacked.usual.stack.features.sentences
        return learned | {"encoder": sentences.to_state() if sentences else None}

    def _restore(self, learned: State) -> bool:
        reads_texts = super()._restore(learned)
        fitted, stacked = self._fitted_state()
        if learned["encoder"] is None:
            expect(not self.uses_encoder_, "its encoder is missing")
        else:
            sentences = SentenceEncoder.from_state(learned["encoder"], self.encoder)
            self._fitted = replace(fitted, infer=stacked.with_sentence_encoder(sentences))
        return reads_texts

    def _fitted_state(self) -> tuple[FittedGraphModel, FittedStacks]:
        """Return both parts of the state from one read, since another thread may be refitting."""
        fitted = self._require_fitted()
        return fitted, cast(FittedStacks, fitted.infer)

    @property
    def _stacked(self) -> FittedStacks:
        return cast(FittedStacks, self._require_fitted().infer)


def _likeliest(probabilities: Floats, classes: list[Any]) -> Array:
    """Return each row's likeliest class number. A tie goes to the first in `classes_`."""
    order = sorted_order(classes)
    return order[probabilities[:, order].argmax(axis=1)]


def _audited(nodes: Nodes, y: Any, classes: list[Any]) -> tuple[Int64s, Int32s]:
    """Return the distinct labelled nodes' rows, and each one's class number, or -1 if it is new."""
    given = read_labels(y, len(nodes))
    warn_if_reordered(y, nodes.ids, "y")
    codes = _labels_by_node(nodes, given.single())
    rows = np.flatnonzero(codes >= 0)
    if not len(rows):
        raise ValueError("y has no label, so there is nothing to calibrate on")
    number_of = {name: number for number, name in enumerate(classes)}
    numbers = np.array([number_of.get(name, -1) for name in given.names], np.int32)
    if (numbers < 0).all():
        warn(
            f"no label of the audit, such as {given.names[0]!r:.50}, is among the model's classes, "
            f"which are {listing(classes)}, so every prediction counts as wrong"
        )
    return rows, numbers[codes[rows]]


def _accuracy(probabilities: Array, labels: Int32s) -> float:
    is_wrong = normalised(probabilities).argmax(axis=1) != labels
    return 1 - float(is_wrong.mean())


def _average_precisions(probabilities: Array, labels: Int32s) -> Floats:
    """Return each class's average precision, or 0 for a class that no label has."""
    precisions = np.zeros(probabilities.shape[1])
    for k in np.unique(labels):
        all_ranked = np.sort(-probabilities[:, k])
        members = np.sort(-probabilities[labels == k, k])
        n_hits = members.searchsorted(members, "right")
        precisions[k] = np.mean(n_hits / all_ranked.searchsorted(members, "right"))
    return precisions


def _node_vectors(stack: Stack, graph: Graph, rng: np.random.Generator) -> Array:
    """Return unit vectors that are near each other for nodes that one label would teach about."""
    if stack.basis is None:  # diffused noise is alike within a region
        vectors = rng.standard_normal((len(graph.nodes), _RANDOM_COLUMNS), np.float32)
    else:
        vectors = stack.basis(stack.features(graph._attributes))
    if stack.links is not None:
        vectors = stack.links(graph).diffuse(vectors)
    return unit_rows(vectors)


def _count_class_links(graph: Graph, labels: Int32s, predicted: Int32s, n_classes: int) -> Floats:
    """Return the labelled nodes' links as (channels, label, class predicted for the far end)."""
    rows = np.flatnonzero(labels >= 0)
    relations = graph._relations(graph._channels)
    all_counts = np.zeros((len(relations), n_classes, n_classes))
    for counts, relation in zip(all_counts, relations, strict=True):
        if isinstance(relation, Key):
            weights = sparse.diags_array(pair_weights(relation.sizes))
            labelled = _classes_by_value(relation, labels, n_classes).T @ weights
            pairs = (labelled @ _classes_by_value(relation, predicted, n_classes)).toarray()
            with_itself = np.diag(labelled.sum(axis=1))
            counts += (pairs - with_itself).clip(0)
        else:
            by_node = _backend.active.neighbor_counts(relation, predicted, n_classes, rows)
            np.add.at(counts, labels[rows], by_node)
    return all_counts


def _classes_by_value(key: Key, labels: Int32s, n_classes: int) -> sparse.csr_array:
    """Return (the key's values, classes): how many rows have both."""
    rows = np.flatnonzero((labels >= 0) & (key.codes >= 0))
    cells = key.codes[rows], labels[rows]
    return sparse.csr_array((np.ones(len(rows)), cells), (len(key.sizes), n_classes))
