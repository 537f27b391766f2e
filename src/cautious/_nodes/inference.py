"""What NodeClassifier keeps from fitting, and how it labels a graph with it."""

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
    USUAL,
    ColdRule,
    Surroundings,
    cosines_of,
    served_covariates,
)
from .folds import Runs
from .linear_training import Outcome
from .propagation import Spreader
from .stack import Described, Stack
from .training import Trained

_MAX_CELLS = 2**29


@dataclass(frozen=True, eq=False)
class Variant:
    """A stack, and how it did on held-out labels."""

    stack: Stack
    confidence: Floats
    predicted: Int32s
    labels: Int32s
    of_label: Floats  # the probability that each label was given
    covariates: Array

    @classmethod
    def of(cls, outcome: Outcome, trained: Trained, which: int = USUAL) -> "Variant":
        held, labels, runs = normalised(outcome.held_out), trained.held_labels, trained.runs
        predicted, of_label = (
            held.argmax(axis=1).astype(np.int32),
            held[np.arange(len(held)), labels],
        )
        covariates = trained.surroundings[which].covariates(
            runs.held_rows, runs.fold[runs.is_held], held
        )
        return cls(outcome.stack, held.max(axis=1), predicted, labels, of_label, covariates)

    def reading_as(self, other: Stack) -> "Variant":
        """All the stacks of a model read attributes alike."""
        shared = {"features": other.features, "basis": other.basis, "columns": other.columns}
        return replace(self, stack=replace(self.stack, **shared))  # type: ignore[arg-type]

    @property
    def wrong(self) -> Flags:
        return self.predicted != self.labels


class Inferred(NamedTuple):
    """One pass over a graph, for all its nodes."""

    probabilities: Array
    is_known: Flags
    served_by: Array
    covariates: Array

    def of(self, rows: Int64s) -> "Inferred":
        return Inferred(*(column[rows] for column in self))

    @classmethod
    def joined(cls, parts: list["Inferred"]) -> "Inferred":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def settled(self, labels: Int32s) -> "Inferred":
        """In float64, and with 1 for a known node's own label."""
        probabilities, is_known = normalised(self.probabilities), self.is_known
        probabilities[is_known] = labels[is_known, None] == np.arange(probabilities.shape[1])
        return self._replace(probabilities=probabilities)


class Memo:
    """Holds something that can be made again, and so is neither pickled nor copied."""

    value: Any = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Memo, ()


@dataclass(frozen=True, eq=False)
class Stacked:
    """What training found out, and the answer for the fitted graph."""

    usual: Variant
    cold: Variant | None
    unlinked: Variant | None
    centroids: Array | None
    seed: int
    fingerprint: str
    labels: Int32s
    probabilities: Array
    served_by: Array
    covariates: Array
    accuracies: tuple[float, float]  # with links, and without
    precisions: Floats  # (classes, 2): average precision, likewise, or 0 if not measured
    class_links: Floats  # (channels, class, neighbour's class)
    outgoing: list[bool]  # for each channel
    cold_rule: ColdRule = field(default_factory=ColdRule)
    #: The covariates that the held-out labels have. Any other is `NEUTRAL` for every node.
    has_covariate: Flags = field(default_factory=lambda: np.ones(N_COVARIATES, np.bool_))
    explainer: Memo = field(default_factory=Memo)  # the last, as nodes are often asked one by one

    @classmethod
    def of(cls, usual: Any, cold: Any, unlinked: Any, **others: Any) -> "Stacked":
        cold, unlinked = (own and own.reading_as(usual.stack) for own in (cold, unlinked))
        return cls(usual, cold, unlinked, **others)

    def using(self, sentences: SentenceEncoder) -> "Stacked":
        stack = self.usual.stack
        stack = replace(stack, features=replace(stack.features, sentences=sentences))
        usual, cold, unlinked = (own and own.reading_as(stack) for own in self.variants)
        return replace(self, usual=usual or self.usual, cold=cold, unlinked=unlinked)

    @property
    def variants(self) -> list[Variant | None]:
        return [self.usual, self.cold, self.unlinked]

    @property
    def encoder(self) -> AttributeEncoder:
        return self.usual.stack.features.encoder

    @property
    def channels(self) -> list[Channel]:
        return self.usual.stack.links.channels if self.usual.stack.links else []

    @cached_property
    def labelled_share(self) -> float:
        return float(np.mean(self.labels >= 0))

    def __call__(self, graph: Graph, labels: Int32s, threads: int) -> Floats:
        return normalised(self._pass(graph, labels, threads).probabilities[labels < 0])

    def inferred(self, graph: Graph, labels: Int32s, threads: int) -> Inferred:
        return self._pass(graph, labels, threads).settled(labels)

    def _pass(self, graph: Graph, labels: Int32s, threads: int) -> Inferred:
        if graph._fingerprint == self.fingerprint and np.array_equal(labels, self.labels):
            return Inferred(self.probabilities, labels >= 0, self.served_by, self.covariates)
        stack = self.usual.stack
        check_size(labels, len(stack.prior))
        with small_products():
            nodes = stack.describe(graph._attributes)
            spreader = stack.links(graph, threads) if stack.links else None
            return self.infer(nodes, spreader, labels, float(np.mean(labels >= 0)))

    def infer(
        self,
        nodes: Described,
        spreader: Spreader | None,
        labels: Int32s,
        labelled_share: float,
    ) -> Inferred:
        """The same calls reach the spreader whatever the nodes are, which a scorer relies on."""
        stack, cold = self.usual.stack, self.cold and self.cold.stack
        runs, threads = self.runs(labels), spreader.threads if spreader else 1
        views = stack.views(nodes, spreader, for_trees=bool(stack.trees or (cold and cold.trees)))
        cosines = None if self.centroids is None else cosines_of(nodes.own, self.centroids)
        around = Surroundings.of(cosines, nodes.has_attributes, spreader, runs)
        bare = Surroundings.of(cosines, nodes.has_attributes, None, runs)
        is_cold = self.cold_rule.applies(around.reach, labelled_share, self.labelled_share)
        served_by = around.served_by(is_cold if cold else None, bool(self.unlinked))
        probabilities = np.empty((len(labels), len(stack.prior)), np.float32)
        for which, variant in enumerate(self.variants):
            rows = np.flatnonzero(served_by == which)
            if variant and (len(rows) or which != UNLINKED):
                own = views.without_links() if which == UNLINKED else views
                probabilities[rows] = variant.stack(own, runs, rows, threads)
        covariates = served_covariates([around, around, bare], served_by, probabilities)
        covariates[:, ~self.has_covariate] = NEUTRAL[~self.has_covariate]
        return Inferred(probabilities, labels >= 0, served_by, covariates)

    def runs(self, labels: Int32s) -> Runs:
        stack = self.usual.stack
        return Runs.single(labels, len(stack.prior), stack.rest.label if stack.rest else None)


def normalised(probabilities: Array) -> Floats:
    wide = probabilities.astype(np.float64)
    if not np.isfinite(wide).all():
        raise FloatingPointError("NodeClassifier computed a NaN, which is a bug; please report it")
    return wide / wide.sum(axis=1, keepdims=True)


def check_size(labels: Int32s, n_classes: int) -> None:
    if len(labels) * n_classes > _MAX_CELLS:
        raise ValueError(f"{len(labels):,} nodes by {n_classes:,} classes is over the limit, 2**29")
