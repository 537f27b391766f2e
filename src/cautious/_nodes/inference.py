"""The fitted state of a `NodeClassifier`, and how it labels a graph."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._features.attributes import AttributeEncoder
from .._features.sentence_encoder import SentenceEncoder
from .._graph.graph import Graph
from .._graph.links import Channel
from .._utils.blas import small_products
from ..kernels._structures import Array, Flags, Floats, Int32s, Int64s
from .covariates import (
    N_COVARIATES,
    NEUTRAL,
    UNLINKED,
    ColdRule,
    Surroundings,
    cosines_of,
    served_covariates,
)
from .folds import Folds
from .linear_training import Candidate
from .propagation import Propagator
from .sample_dates import SampleDates
from .stack import NodeInputs, Stack

_MAX_CELLS = 2**29  # nodes times classes: 2 GiB for each array of scores


@dataclass(frozen=True, eq=False)
class Variant:
    """A stack, and its predictions on the held-out labels. Each array has a row for each label."""

    stack: Stack
    confidence: Floats
    predicted: Int32s
    labels: Int32s
    of_label: Floats  # the probability that the label was given
    covariates: Array

    @classmethod
    def of(cls, candidate: Candidate, folds: Folds, surroundings: Surroundings) -> "Variant":
        probabilities = normalised(candidate.held_out)
        return cls(
            stack=candidate.stack,
            confidence=probabilities.max(axis=1),
            predicted=probabilities.argmax(axis=1).astype(np.int32),
            labels=folds.held_labels,
            of_label=probabilities[np.arange(len(probabilities)), folds.held_labels],
            covariates=surroundings.covariates(folds.held_rows, folds.held_folds, probabilities),
        )

    def with_features_of(self, other: Stack) -> "Variant":
        """Return this variant, reading attributes as `other` does, like all of a model's stacks."""
        stack = replace(
            self.stack, features=other.features, basis=other.basis, columns=other.columns
        )
        return replace(self, stack=stack)


@dataclass(frozen=True, eq=False)
class Audit:
    """The predictions on a labelled random sample of the traffic. Each array has a row a node."""

    confidence: Floats
    predicted: Int32s
    labels: Int32s  # -1 for a class that the model lacks
    of_label: Floats  # the probability that the label was given, which is 0 for such a class
    covariates: Array

    @classmethod
    def of(cls, nodes: "Inferred", predicted: Array, labels: Int32s) -> "Audit":
        of_label = nodes.probabilities[np.arange(len(labels)), labels]
        return cls(
            confidence=nodes.probabilities.max(axis=1),
            predicted=predicted.astype(np.int32),
            labels=labels,
            of_label=np.where(labels >= 0, of_label, 0),
            covariates=nodes.covariates,
        )


class Inferred(NamedTuple):
    """The result of a pass over a graph. Each array has a row for each node."""

    probabilities: Array
    is_known: Flags
    served_by: Array
    covariates: Array

    def of(self, rows: Int64s) -> "Inferred":
        return Inferred(*(column[rows] for column in self))

    @classmethod
    def joined(cls, parts: list["Inferred"]) -> "Inferred":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def clamped(self, labels: Int32s) -> "Inferred":
        """Return the same in float64, with a probability of 1 for a known node's label."""
        probabilities = normalised(self.probabilities)
        classes = np.arange(probabilities.shape[1])
        probabilities[self.is_known] = labels[self.is_known, None] == classes
        return self._replace(probabilities=probabilities)


class Memo:
    """Holds something that can be computed again, and so is neither pickled nor copied."""

    value: Any = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Memo, ()


@dataclass(frozen=True, eq=False)
class FittedStacks:
    """A model's stacks, what training measured, and the predictions for the fitted graph."""

    usual: Variant
    cold: Variant | None
    unlinked: Variant | None
    centroids: Array | None  # (classes, columns of the own view)
    seed: int

    # The fitted graph, and one row for each of its nodes.
    fingerprint: str
    labels: Int32s
    probabilities: Array
    served_by: Array
    covariates: Array

    accuracies: tuple[float, float]  # on the held-out labels: with links, and without
    precisions: Floats  # (classes, 2): average precision, likewise, or 0 if not measured
    class_links: Floats  # (channels, class, neighbour's class)
    outgoing: list[bool]  # for each channel
    sample_dates: SampleDates  # of the training labels, or of the audit if there is one
    cold_rule: ColdRule = field(default_factory=ColdRule)
    #: The covariates that the held-out labels have. Any other is `NEUTRAL` for every node.
    has_covariate: Flags = field(default_factory=lambda: np.ones(N_COVARIATES, np.bool_))
    audit: Audit | None = None  # if there is one, the thresholds rest on it alone
    explainer: Memo = field(default_factory=Memo)  # the last, as nodes are often asked one by one

    @classmethod
    def of(
        cls, usual: Variant, cold: Variant | None, unlinked: Variant | None, **fields: Any
    ) -> "FittedStacks":
        """Return a model whose stacks all read attributes as the usual one does."""
        if cold:
            cold = cold.with_features_of(usual.stack)
        if unlinked:
            unlinked = unlinked.with_features_of(usual.stack)
        return cls(usual, cold, unlinked, **fields)

    def with_sentence_encoder(self, sentences: SentenceEncoder) -> "FittedStacks":
        stack = self.usual.stack
        stack = replace(stack, features=replace(stack.features, sentences=sentences))
        return replace(
            self,
            usual=self.usual.with_features_of(stack),
            cold=self.cold.with_features_of(stack) if self.cold else None,
            unlinked=self.unlinked.with_features_of(stack) if self.unlinked else None,
        )

    @property
    def variants(self) -> list[Variant | None]:
        """By USUAL, COLD and UNLINKED."""
        return [self.usual, self.cold, self.unlinked]

    @property
    def encoder(self) -> AttributeEncoder:
        return self.usual.stack.features.encoder

    @property
    def channels(self) -> list[Channel]:
        links = self.usual.stack.links
        return links.channels if links else []

    @cached_property
    def _senders(self) -> list[int]:
        """The variants whose stacks send labels or predictions along the links."""
        return [
            which
            for which, variant in enumerate(self.variants)
            if variant and (variant.stack.reads_labels or variant.stack.rounds)
        ]

    @cached_property
    def labelled_share(self) -> float:
        """The share of the fitted graph's nodes that were labelled."""
        return float(np.mean(self.labels >= 0))

    def __call__(self, graph: Graph, labels: Int32s, threads: int) -> Floats:
        """Return the probabilities of the nodes labelled -1, in order."""
        return normalised(self._infer_graph(graph, labels, threads).probabilities[labels < 0])

    def inferred(self, graph: Graph, labels: Int32s, threads: int) -> Inferred:
        """Return the result for every node of a graph, with the known labels put in."""
        return self._infer_graph(graph, labels, threads).clamped(labels)

    def _infer_graph(self, graph: Graph, labels: Int32s, threads: int) -> Inferred:
        if graph._fingerprint == self.fingerprint and np.array_equal(labels, self.labels):
            return Inferred(self.probabilities, labels >= 0, self.served_by, self.covariates)
        stack = self.usual.stack
        check_size(labels, len(stack.prior))
        with small_products():
            inputs = stack.inputs(graph._attributes)
            propagator = stack.links(graph, threads) if stack.links else None
            return self.infer(inputs, propagator, labels, float(np.mean(labels >= 0)))

    def infer(
        self,
        inputs: NodeInputs,
        propagator: Propagator | None,
        labels: Int32s,
        labelled_share: float,
        n_scored: int | None = None,
        *,
        is_recorded: bool = False,
    ) -> Inferred:
        """Score each node with the stack that serves it. `labelled_share` is the whole graph's.

        With `n_scored`, only so many of the first nodes are returned. A scorer knows each send by
        its place in the sequence. So a stack that sends is run even if it serves no node, unless
        its sends are not recorded and no later ones are needed.
        """
        stack = self.usual.stack
        folds = self.single_fold(labels)
        threads = propagator.threads if propagator else 1
        has_trees = bool(stack.trees or (self.cold and self.cold.stack.trees))
        views = stack.views(inputs, propagator, for_trees=has_trees)

        cosines = None
        if self.centroids is not None:
            cosines = cosines_of(inputs.own_view, self.centroids)[:, None]
        linked = Surroundings.of(cosines, inputs.has_attributes, propagator, folds)
        is_cold = self.cold_rule.applies(linked.reach, labelled_share, self.labelled_share)
        served_by = linked.served_by(is_cold if self.cold else None, bool(self.unlinked))
        served_by = served_by[:n_scored]

        serving = np.bincount(served_by).nonzero()[0].tolist()
        senders = self._senders if propagator else []
        last_sender = max(
            (which for which in senders if is_recorded or which in serving), default=-1
        )
        needed = {*serving, *(which for which in senders if which <= last_sender)}

        probabilities = np.empty((len(served_by), len(stack.prior)), np.float32)
        for which, variant in enumerate(self.variants):
            if variant and which in needed:
                [rows] = (served_by == which).nonzero()
                its_views = views.without_links() if which == UNLINKED else views
                probabilities[rows] = variant.stack(its_views, folds, rows, threads)
        unlinked = linked
        if propagator and UNLINKED in serving:
            unlinked = Surroundings.of(cosines, inputs.has_attributes, None, folds)
        covariates = served_covariates([linked, linked, unlinked], served_by, probabilities)
        np.copyto(covariates, NEUTRAL, where=~self.has_covariate)
        return Inferred(probabilities, labels[:n_scored] >= 0, served_by, covariates)

    def single_fold(self, labels: Int32s) -> Folds:
        """Return the known labels in the form that a stack reads."""
        stack = self.usual.stack
        negative_class = stack.pu_correction.negative_class if stack.pu_correction else None
        return Folds.single(labels, len(stack.prior), negative_class)


def normalised(probabilities: Array) -> Floats:
    """Return the rows in float64, each summing to 1."""
    precise = probabilities.astype(np.float64)
    if not np.isfinite(precise).all():
        raise FloatingPointError("NodeClassifier computed a NaN, which is a bug; please report it")
    return precise / precise.sum(axis=1, keepdims=True)


def check_size(labels: Int32s, n_classes: int) -> None:
    if len(labels) * n_classes > _MAX_CELLS:
        raise ValueError(f"{len(labels):,} nodes by {n_classes:,} classes is over the limit, 2**29")
