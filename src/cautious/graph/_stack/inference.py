"""What NodeClassifier keeps from fitting, and how it labels a graph with it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._base.blas import small_products
from ..._features.encoder import Encoder
from ..._features.sentences import Sentences
from ...kernels._structures import Array, Flags, Floats, Int32s, Int64s
from .._channels import Channel
from .._graph import Graph
from .linear import Outcome
from .runs import Runs
from .spreading import Spreader
from .stack import Described, Stack
from .training import Trained
from .traits import REACH, Surroundings, cosines_of, is_out_of_reach

_MAX_CELLS = 2**29


@dataclass(frozen=True, eq=False)
class Variant:
    """A stack, and how it did on held-out labels. A model of format 1 has no traits."""

    stack: Stack
    confidence: Floats
    guesses: Int32s
    labels: Int32s
    of_label: Floats  # the probability that each label was given
    traits: Array | None

    @classmethod
    def of(cls, outcome: Outcome, trained: Trained) -> "Variant":
        held, labels, runs = normalised(outcome.held_out), trained.held_labels, trained.runs
        guesses, of_label = held.argmax(axis=1).astype(np.int32), held[np.arange(len(held)), labels]
        traits = trained.surroundings.traits(runs.held_rows, runs.fold[runs.is_held], held)
        return cls(outcome.stack, held.max(axis=1), guesses, labels, of_label, traits)

    def using(self, sentences: Sentences) -> "Variant":
        features = replace(self.stack.features, sentences=sentences)
        return replace(self, stack=replace(self.stack, features=features))

    @property
    def wrong(self) -> Flags:
        return self.guesses != self.labels


class Inferred(NamedTuple):
    """One pass over a graph, for all its nodes."""

    probabilities: Floats
    is_known: Flags
    is_cold: Flags
    traits: Array | None

    def of(self, rows: Int64s) -> "Inferred":
        probabilities, is_known, is_cold, traits = self
        own = None if traits is None else traits[rows]
        return Inferred(probabilities[rows], is_known[rows], is_cold[rows], own)

    @classmethod
    def joined(cls, parts: list["Inferred"]) -> "Inferred":
        fields = list(zip(*parts, strict=True))
        probabilities, is_known, is_cold = map(np.concatenate, fields[:3])
        traits = None if parts[0].traits is None else np.concatenate(fields[3])
        return cls(probabilities, is_known, is_cold, traits)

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
    centroids: Array | None
    seed: int
    fingerprint: str
    labels: Int32s
    probabilities: Array
    is_cold: Flags
    traits: Array | None
    accuracies: tuple[float, float]  # with links, and without
    precisions: Floats | None  # (classes, 2): average precision, likewise
    class_links: Floats  # (channels, class, neighbour's class)
    outgoing: list[bool]  # for each channel
    explainer: Memo = field(default_factory=Memo)  # the last, as nodes are often asked one by one

    @property
    def encoder(self) -> Encoder:
        return self.usual.stack.features.encoder

    @property
    def channels(self) -> list[Channel]:
        return self.usual.stack.links.channels if self.usual.stack.links else []

    @cached_property
    def labelled_share(self) -> float:
        return float(np.mean(self.labels >= 0))

    def __call__(self, graph: Graph, labels: Int32s, threads: int) -> Floats:
        return normalised(self._pass(graph, labels, False, threads).probabilities[labels < 0])

    def inferred(
        self, graph: Graph, labels: Int32s, threads: int, *, with_traits: bool
    ) -> Inferred:
        return self._pass(graph, labels, with_traits, threads).settled(labels)

    def _pass(self, graph: Graph, labels: Int32s, with_traits: bool, threads: int) -> Inferred:
        if graph._fingerprint == self.fingerprint and np.array_equal(labels, self.labels):
            return Inferred(self.probabilities, labels >= 0, self.is_cold, self.traits)
        stack = self.usual.stack
        check_size(labels, len(stack.prior))
        with small_products():
            nodes = stack.describe(graph._attributes)
            spreader = stack.links(graph, threads) if stack.links else None
            return self.infer(nodes, spreader, labels, float(np.mean(labels >= 0)), with_traits)

    def infer(
        self,
        nodes: Described,
        spreader: Spreader | None,
        labels: Int32s,
        labelled_share: float,
        with_traits: bool,
    ) -> Inferred:
        """The same calls reach the spreader whatever the nodes are, which a scorer relies on."""
        stack, cold = self.usual.stack, self.cold and self.cold.stack
        runs, everyone = self.runs(labels), np.arange(len(labels))
        threads, is_cold = spreader.threads if spreader else 1, np.zeros(len(labels), bool)
        views = stack.views(nodes, spreader, for_trees=bool(stack.trees or (cold and cold.trees)))
        probabilities, around = stack(views, runs, everyone, threads), None
        if self.traits is not None and (with_traits or cold):
            cosines = None if self.centroids is None else cosines_of(nodes.own, self.centroids)
            around = Surroundings.of(cosines, nodes.has_attributes, spreader, runs)
        if cold:
            if around:
                is_cold = is_out_of_reach(around.others[:, 0, REACH], self.labelled_share)
            else:  # a model of format 1 chooses for the whole graph
                is_cold[:] = 4 * labelled_share < self.labelled_share
            probabilities[is_cold] = cold(views, runs, np.flatnonzero(is_cold), threads)
        traits = around.traits(everyone, 0, probabilities) if around else None
        return Inferred(probabilities, labels >= 0, is_cold, traits)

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
