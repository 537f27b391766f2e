"""Which labels each run may see, and arithmetic on arrays of (nodes, runs, classes)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from ..kernels._structures import Array, Flags, Floats, Int32s, Int64s

_FOLDS = 5
AMPLE_FOLD = 15_000  # labels: enough to fit a blend and to check it too, where memory is short
_ENOUGH_HELD_OUT, _LARGEST_FOLD, _MAX_CELLS = 5000, 20_000, 2**24


@dataclass(frozen=True)
class ByRows:
    """An array too large to keep, whose rows are made when they are asked for."""

    make: Callable[[Any], Array]  # from a slice, or positions

    def __getitem__(self, rows: Any) -> Array:
        return self.make(rows)


Block = Array | ByRows
KEPT_ROWS = 2**18  # a larger graph makes some arrays again, and does not keep them


def chunks(n: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, n or 1, size)]


@dataclass(frozen=True, eq=False)
class Runs:
    """The known nodes `rows` have `labels`. Run r hides those whose `fold` is r, never -1."""

    n_nodes: int
    n_classes: int
    n_runs: int
    rows: Int64s
    labels: Int32s
    fold: Int64s
    #: With positives alone: the class of the unlabelled, and the rows that were drawn to stand for
    #: it. Models learn from those, but their neighbours never take them for known.
    rest: int | None = None
    is_drawn: Flags | None = None

    @classmethod
    def single(cls, labels: Int32s, n_classes: int, rest: int | None = None) -> "Runs":
        rows = np.flatnonzero(labels >= 0)
        return cls(len(labels), n_classes, 1, rows, labels[rows], np.full(len(rows), -1), rest)

    @classmethod
    def folded(
        cls,
        labels: Int32s,
        n_classes: int,
        rng: np.random.Generator,
        enough: int = _ENOUGH_HELD_OUT,
    ) -> "Runs":
        """Stratified folds. On a large graph only a few are run, to hide `enough` labels."""
        rows = np.flatnonzero(labels >= 0)
        n = len(rows)
        n_folds = min(max(_FOLDS, n // _LARGEST_FOLD), n)
        fold = np.empty(n, np.int64)
        fold[np.lexsort((rng.random(n), labels[rows]))] = np.arange(n) % n_folds
        wanted = -(-enough * n_folds // n)
        room = _MAX_CELLS // (len(labels) * n_classes)
        fewest = 1 if room < 2 and n // n_folds >= AMPLE_FOLD else 2
        n_hidden = min(max(min(wanted, room), fewest), n_folds)
        fold[fold >= n_hidden] = -1
        return cls(len(labels), n_classes, n_hidden + 1, rows, labels[rows], fold)

    @cached_property
    def visible(self) -> Array:
        """(known nodes, runs)"""
        return self.fold[:, None] != np.arange(self.n_runs)

    @cached_property
    def shown(self) -> Array:
        """(known nodes, runs): the labels that a run's nodes can see in their neighbours."""
        return self.visible if self.is_drawn is None else self.visible & ~self.is_drawn[:, None]

    @cached_property
    def given(self) -> Int64s:
        return self.rows if self.is_drawn is None else self.rows[~self.is_drawn]

    @cached_property
    def held_rows(self) -> Int64s:
        return self.rows[self.is_held]

    @cached_property
    def one_hot(self) -> Array:
        return (self.labels[:, None] == np.arange(self.n_classes)).astype(np.float32)

    @cached_property
    def prior(self) -> Floats:
        return np.bincount(self.labels, minlength=self.n_classes) / len(self.labels)

    @cached_property
    def priors(self) -> Array:
        """(runs, classes), from each run's own labels: in a small class, one more is a hint."""
        sizes = np.maximum(self.visible.T.astype(np.float32) @ self.one_hot, 0.2)
        return sizes / sizes.sum(axis=1, keepdims=True)

    @property
    def targets(self) -> Array:
        """(known nodes, runs, classes): the visible labels less their mean, and zero if hidden."""
        visible = self.visible[:, :, None]
        shown = self.one_hot[:, None] * visible
        means = shown.sum(axis=0) / np.maximum(visible.sum(axis=0), 1)
        return (shown - visible * means).astype(np.float32)

    @cached_property
    def balance(self) -> Floats:
        """Weights of the known nodes under which a rare class counts nearly as much as any."""
        return 1 / (np.bincount(self.labels)[self.labels] + 5)

    @cached_property
    def is_held(self) -> Array:
        return self.fold >= 0

    @cached_property
    def is_fair(self) -> Array:
        """For each hidden node, whether its class has another label that could lead to it."""
        return np.bincount(self.labels)[self.labels[self.is_held]] > 1

    def held_out(self, scores: Block) -> Array:
        """The scores of each hidden node, from the run that hid it."""
        return scores[self.held_rows][np.arange(len(self.held_rows)), self.fold[self.is_held]]

    def clamp(self, probabilities: Array) -> Array:
        """Put each run's visible labels in place of its guesses, in place."""
        shown = self.shown[:, :, None]
        probabilities[self.rows] = np.where(shown, self.one_hot[:, None], probabilities[self.rows])
        return probabilities

    def labelled(self) -> Array:
        """(nodes, runs, classes): the visible labels. Any other node is all 0, or of the rest."""
        labels = np.zeros((self.n_nodes, self.n_runs, self.n_classes), np.float32)
        if self.rest is not None:
            labels[:, :, self.rest] = 1
        return self.clamp(labels)

    def gain(self, new: Array, old: Array, balanced: bool = True) -> tuple[float, float]:
        """The fall in held-out log loss, and its standard error."""
        truth = np.arange(len(new)), self.labels[self.is_held]
        weights = self.balance[self.is_held] if balanced else np.ones(len(new))
        weights = weights * self.is_fair
        if not weights.any():
            return 0.0, 1.0
        gains, weights = np.log(new[truth] / old[truth]), weights / weights.sum()
        mean = float(weights @ gains)
        return mean, float(np.linalg.norm(weights * (gains - mean)))

    def last(self) -> "Runs":
        """The run that hides nothing."""
        return replace(self, n_runs=1, fold=np.full(len(self.rows), -1))


def class_sums(scores: Array) -> Array:
    """NumPy reduces a short last axis slowly, and multiplies matrices fast."""
    flat = scores.reshape(-1, scores.shape[-1]) @ np.ones(scores.shape[-1], scores.dtype)
    return flat.reshape(*scores.shape[:-1], 1)


def softmax(scores: Array) -> Array:
    odds = scores - reduce(np.maximum, np.moveaxis(scores, -1, 0))[..., None]
    np.exp(np.maximum(odds, -30, out=odds), out=odds)  # so that no probability is zero
    odds /= class_sums(odds)
    return odds


def per_run(scores: Array, matrices: Array) -> Array:
    """Multiply each run's scores by its own matrix, from (runs, inputs, classes)."""
    result = np.empty((len(scores), scores.shape[1], matrices.shape[2]), np.float32)
    for run, matrix in enumerate(matrices.astype(np.float32)):
        result[:, run] = scores[:, run] @ matrix
    return result
