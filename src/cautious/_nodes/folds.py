"""The cross-validation inside `fit`: which labels each fold hides."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..kernels._structures import Array, Flags, Floats, Int32s, Int64s
from .arrays import RowSource

#: Labels in a fold that are enough both to fit a blend and to calibrate it, where memory is short.
AMPLE_FOLD = 15_000
_MIN_SPLITS = 5
_LARGEST_FOLD = 20_000  # labels; a larger graph is split into more parts
_ENOUGH_HELD_OUT = 5000  # labels; no further fold is computed once so many are hidden
_MAX_CELLS = 2**24  # of one array of scores, which limits the number of folds


class Gain(NamedTuple):
    """A fall in held-out log loss."""

    mean: float
    standard_error: float


@dataclass(frozen=True, eq=False)
class Folds:
    """The labelled nodes of a graph, and the fold that hides each one's label.

    All the folds are computed together, along one axis of the scores. The last fold hides nothing.
    """

    n_nodes: int
    n_classes: int
    n_folds: int  # including the last
    rows: Int64s  # the labelled nodes' positions in the graph
    labels: Int32s  # for each of `rows`
    fold_of: Int64s  # for each of `rows`, or -1 if it is never hidden
    #: In PU learning: the class of the unlabelled nodes, and which of `rows` were sampled to stand
    #: for it. Models learn from those, but their neighbours never take them for labelled.
    negative_class: int | None = None
    is_pseudo_negative: Flags | None = None
    #: For each of `rows`, the position of its first near duplicate, if those share a fold.
    duplicate_group: Int64s | None = None

    @classmethod
    def single(cls, labels: Int32s, n_classes: int, negative_class: int | None = None) -> "Folds":
        """Return one fold that hides nothing. `labels` has every node's class, or -1."""
        [rows] = (labels >= 0).nonzero()
        never_hidden = np.full(len(rows), -1)
        return cls(len(labels), n_classes, 1, rows, labels[rows], never_hidden, negative_class)

    @classmethod
    def stratified(
        cls,
        labels: Int32s,
        n_classes: int,
        rng: np.random.Generator,
        enough: int = _ENOUGH_HELD_OUT,
    ) -> "Folds":
        """Return stratified folds. A large graph gets only as many as hide `enough` labels."""
        rows = np.flatnonzero(labels >= 0)
        n_labels = len(rows)
        n_splits = min(max(_MIN_SPLITS, n_labels // _LARGEST_FOLD), n_labels)
        fold_of = np.empty(n_labels, np.int64)
        shuffled_by_class = np.lexsort((rng.random(n_labels), labels[rows]))
        fold_of[shuffled_by_class] = np.arange(n_labels) % n_splits

        n_wanted = math.ceil(enough * n_splits / n_labels)
        n_affordable = _MAX_CELLS // (len(labels) * n_classes)
        fewest = 1 if n_affordable < 2 and n_labels // n_splits >= AMPLE_FOLD else 2
        n_hiding = min(max(min(n_wanted, n_affordable), fewest), n_splits)
        fold_of[fold_of >= n_hiding] = -1
        return cls(len(labels), n_classes, n_hiding + 1, rows, labels[rows], fold_of)

    def last(self) -> "Folds":
        """Return only the fold that hides nothing."""
        return replace(self, n_folds=1, fold_of=np.full(len(self.rows), -1))

    @cached_property
    def visible(self) -> Flags:
        """(labelled nodes, folds): the labels that each fold's models learn from."""
        return self.fold_of[:, None] != np.arange(self.n_folds)

    @cached_property
    def visible_to_neighbors(self) -> Flags:
        """(labelled nodes, folds): the labels that each fold propagates along links."""
        if self.is_pseudo_negative is None:
            return self.visible
        return self.visible & ~self.is_pseudo_negative[:, None]

    @cached_property
    def is_held(self) -> Flags:
        """For each labelled node, whether some fold holds it out."""
        return self.fold_of >= 0

    @cached_property
    def held_rows(self) -> Int64s:
        return self.rows[self.is_held]

    @cached_property
    def held_labels(self) -> Int32s:
        return self.labels[self.is_held]

    @cached_property
    def held_folds(self) -> Int64s:
        return self.fold_of[self.is_held]

    @cached_property
    def is_learnable(self) -> Flags:
        """For each held-out node, whether its class has another label to be learned from."""
        return np.bincount(self.labels)[self.held_labels] > 1

    @cached_property
    def one_hot(self) -> Array:
        """(labelled nodes, classes): 1 for each node's label."""
        return (self.labels[:, None] == np.arange(self.n_classes)).astype(np.float32)

    @cached_property
    def prior(self) -> Floats:
        """Each class's share of all the labels."""
        return np.bincount(self.labels, minlength=self.n_classes) / len(self.labels)

    @cached_property
    def priors(self) -> Array:
        """(folds, classes): each class's share of the visible labels.

        In a small class, counting a hidden label too would leak it.
        """
        sizes = np.maximum(self.visible.T.astype(np.float32) @ self.one_hot, 0.2)
        return sizes / sizes.sum(axis=1, keepdims=True)

    @property
    def targets(self) -> Array:
        """(labelled nodes, folds, classes): the visible labels, centred, and zero where hidden."""
        visible = self.visible[:, :, None]
        indicators = self.one_hot[:, None] * visible
        means = indicators.sum(axis=0) / np.maximum(visible.sum(axis=0), 1)
        return (indicators - visible * means).astype(np.float32)

    @cached_property
    def balanced_weights(self) -> Floats:
        """Weights of the labelled nodes under which a rare class counts nearly as much as any."""
        return 1 / (np.bincount(self.labels)[self.labels] + 5)

    def held_out(self, scores: RowSource) -> Array:
        """Return each held-out node's scores from the fold that hid it, as (nodes, classes)."""
        return scores[self.held_rows][np.arange(len(self.held_rows)), self.held_folds]

    def clamp(self, probabilities: Array) -> Array:
        """Overwrite each fold's predictions with its visible labels, and return the same array."""
        if len(self.rows):
            probabilities[self.rows] = np.where(
                self.visible_to_neighbors[:, :, None],
                self.one_hot[:, None],
                probabilities.take(self.rows, axis=0),
            )
        return probabilities

    def label_indicators(self) -> Array:
        """Return (nodes, folds, classes) with 1 for each visible label.

        Any other node is all zero or, in PU learning, of the negative class.
        """
        indicators = np.zeros((self.n_nodes, self.n_folds, self.n_classes), np.float32)
        if self.negative_class is not None:
            indicators[:, :, self.negative_class] = 1
        return self.clamp(indicators)

    def gain(self, new: Array, old: Array, balanced: bool = True) -> Gain:
        """Return how far the log loss falls from `old` held-out probabilities to `new` ones."""
        weights = self.balanced_weights[self.is_held] if balanced else np.ones(len(new))
        weights = np.where(self.is_learnable, weights, 0)
        if not weights.any():
            return Gain(0.0, 1.0)
        weights = weights / weights.sum()
        true_cells = np.arange(len(new)), self.held_labels
        gains = np.log(new[true_cells] / old[true_cells])
        mean = float(weights @ gains)
        return Gain(mean, float(np.linalg.norm(weights * (gains - mean))))
