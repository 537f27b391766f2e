"""Linear models from a view of the nodes to class scores, for all runs at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from ..kernels._structures import Array
from .folds import Block, Runs, softmax
from .propagation import product

#: Multiples of a row's mean squared length.
_PENALTIES = np.array([0.3, 1, 3, 10, 30])
_TUNING_ROWS = 2000
_SELF_TRAINING_STEPS, _SELF_TRAINING_PENALTY = 3, 0.015
_LABEL_SHARE = 0.12


@dataclass(frozen=True, eq=False)
class Linear:
    weights: Array  # (columns, runs, classes)
    offset: Array  # (runs, classes)

    @classmethod
    def around(cls, mean: Array, weights: Array) -> "Linear":
        weights = weights.astype(np.float32)
        return cls(weights, -np.tensordot(mean.astype(np.float32), weights, 1))

    def __call__(self, view: Any) -> Array:
        scores = product(view, self.weights.reshape(len(self.weights), self.offset.size))
        scores += self.offset.ravel()
        return scores.reshape(-1, *self.offset.shape)

    def last_run(self) -> "Linear":
        return Linear(self.weights[:, -1:].copy(), self.offset[-1:].copy())


def choose_penalty(view: Block, runs: Runs, rng: np.random.Generator) -> float:
    """By closed-form leave-one-out error, balanced over the classes."""
    sample = rng.permutation(len(runs.rows))[:_TUNING_ROWS]
    rows, targets = view[runs.rows[sample]], runs.one_hot[sample]
    rows, targets = rows - rows.mean(axis=0), targets - targets.mean(axis=0)
    if len(rows) < rows.shape[1]:
        spectrum, vectors = np.linalg.eigh(rows @ rows.T)
        rotated = vectors * np.sqrt(np.maximum(spectrum, 0))
    else:
        spectrum, vectors = np.linalg.eigh(rows.T @ rows)
        rotated = rows @ vectors
    ridges = _PENALTIES * (abs(spectrum).sum() / len(rows) + 1e-20)
    shrink = (1 / (spectrum[:, None] + ridges)).astype(np.float32)
    leverage, moments = rotated**2 @ shrink + 1 / len(rows), rotated.T @ targets
    errors = [
        runs.balance[sample] @ (((targets - rotated @ (s[:, None] * moments)) ** 2).sum(1) / h**2)
        for s, h in zip(shrink.T, np.maximum(1 - leverage.T, 1e-6), strict=True)
    ]
    return float(_PENALTIES[np.argmin(errors)])


class Scatter:
    """The labelled rows of a view, centred, and their Gram matrix in each run."""

    def __init__(self, view: Block, runs: Runs) -> None:
        self.runs, self.rows = runs, view[runs.rows]
        self.mean = self.rows.mean(axis=0, dtype=np.float64)
        self.rows -= self.mean.astype(np.float32)

    @cached_property
    def grams(self) -> Array:
        folds = range(self.runs.n_runs - 1)
        hidden = [_gram(self.rows[self.runs.fold == fold]).astype(np.float64) for fold in folds]
        whole = _above_rounding(sum(hidden) + _gram(self.rows[~self.runs.is_held]))
        return np.stack([*(whole - own for own in hidden), whole])

    def moments(self, targets: Array) -> Array:
        """From (rows, runs, classes) to (runs, columns, classes)."""
        return np.tensordot(self.rows, targets, (0, 0)).swapaxes(0, 1)


def _gram(rows: Array) -> Array:
    return rows.T @ rows


def _above_rounding(gram: Array) -> Array:
    return gram + 1e-6 * gram.diagonal().max() * np.eye(len(gram))  # that of float32


def fit_dense(scatter: Scatter, penalty: float) -> Linear:
    rows, runs = scatter.rows, scatter.runs
    (n, width), targets = rows.shape, runs.targets
    ridge = (penalty * float(np.einsum("ij,ij->", rows, rows)) / n + 1e-20) * np.eye(min(n, width))
    if n < width:  # the dual form is the smaller
        gram = _above_rounding(_gram(rows.T)) + ridge
        weights = [
            rows[shown].T @ _solve(gram[np.ix_(shown, shown)], targets[shown, run])
            for run, shown in enumerate(runs.visible.T)
        ]
    else:
        weights = list(map(_solve, scatter.grams + ridge, scatter.moments(targets)))
    return Linear.around(scatter.mean, np.stack(weights, axis=1))


def fit_discriminant(scatter: Scatter, penalty: float) -> Linear:
    """Linear discriminant analysis, for when labels or classes outnumber a view's columns.

    Least squares on indicators hides a class that lies between others; this does not.
    """
    runs, (n, width), weights, offsets = scatter.runs, scatter.rows.shape, [], []
    imagined = 0.1 * penalty * width  # examples with the overall variance in each column
    ridge = (imagined * scatter.grams[-1].diagonal().mean() / n + 1e-12) * np.eye(width)
    members = runs.one_hot[:, None] * runs.visible[:, :, None]
    each = scatter.grams, scatter.moments(members), members.sum(axis=0, dtype=np.float64)
    for gram, sums, sizes in zip(*each, strict=True):
        centres = sums / np.maximum(sizes, 1)
        freedom = np.maximum(sizes - 1, 0).sum() + imagined
        weights.append(_solve(gram - centres * sizes @ centres.T + ridge, centres) * freedom)
        offsets.append(-(weights[-1] * centres).sum(axis=0) / 2)
    model = Linear.around(scatter.mean, np.stack(weights, axis=1))
    return Linear(model.weights, model.offset + np.array(offsets, np.float32))


def _solve(gram: Array, right: Array) -> Array:
    if not len(gram):  # the only label is hidden
        return right
    try:
        return linalg.cho_solve(linalg.cho_factor(gram.T, check_finite=False), right)
    except linalg.LinAlgError:  # rounding, where columns are nearly the same
        return np.linalg.lstsq(gram, right, rcond=1e-6)[0]


def fit_sparse(rows: sparse.csr_array, runs: Runs, penalty: float) -> Linear:
    """On every feature of the labelled nodes, by preconditioned conjugate gradients."""
    n, columns = len(runs.rows), rows.T.tocsr()
    mean = np.ones(n, np.float32) @ rows / np.float32(n)
    scatter = np.maximum(np.ones(n, np.float32) @ rows.power(2) - n * mean**2, 0)
    ridge = np.float32(penalty * scatter.sum() / n + 1e-12)
    visible = np.repeat(runs.visible, runs.n_classes, axis=1)

    def back(values: Array) -> Array:
        return product(columns, values) - np.outer(mean, values.sum(axis=0))

    def dot(a: Array, b: Array) -> Array:
        return np.einsum("ij,ij->j", a, b) + np.float32(1e-30)

    residual, scale = back(runs.targets.reshape(n, -1)), 1 / (scatter + ridge)[:, None]
    weights, direction = np.zeros_like(residual), residual * scale
    size = first_size = dot(residual, direction)
    for _ in range(20):
        image = back((product(rows, direction) - mean @ direction) * visible) + ridge * direction
        step = size / dot(direction, image)
        weights += step * direction
        residual -= step * image
        scaled = residual * scale
        size, previous = dot(residual, scaled), size
        if (size <= 1e-3 * first_size).all():
            break
        direction = scaled + size / previous * direction
    return Linear.around(mean, weights.reshape(-1, runs.n_runs, runs.n_classes))


def self_train(view: Array, runs: Runs, probabilities: Array) -> Linear:
    """Refit on every node's own sharpened guess, so that the confident ones count most.

    Unlike committing some guesses and dropping the rest, this keeps one Gram matrix for all steps.
    The labels get extra weight and set the origin, which keeps the classes from drifting to
    wherever the data happens to cluster, or to equal sizes.
    """
    n, overall = len(view), view.mean(axis=0, dtype=np.float64)
    mean = view[runs.rows].mean(axis=0, dtype=np.float64)
    shift = mean - overall
    gram = view.T @ view + n * (np.outer(shift, shift) - np.outer(overall, overall))
    ridge = _SELF_TRAINING_PENALTY * abs(np.trace(gram)) + 1e-5 * n * overall @ overall + 1e-20
    known, boost = view[runs.rows] - mean.astype(np.float32), _LABEL_SHARE * n / len(runs.rows)
    both = gram + ridge * np.eye(len(gram)) + boost * (known.T @ known)
    grams = ((both - boost * _gram(known[~v])).astype(np.float32) for v in runs.visible.T)
    factors = [linalg.cho_factor(own.T, check_finite=False) for own in grams]
    labels = boost * np.tensordot(known, runs.targets, (0, 0))
    scores = np.log(probabilities)
    for _ in range(_SELF_TRAINING_STEPS):
        targets = runs.clamp(softmax(2 * scores)).reshape(n, -1)
        targets -= targets.mean(axis=0, dtype=np.float64).astype(np.float32)
        moments = (view.T @ targets).reshape(labels.shape) + labels
        each = zip(factors, moments.swapaxes(0, 1), strict=True)
        weights = np.stack([linalg.cho_solve(*pair, check_finite=False) for pair in each], axis=1)
        variances = np.einsum(
            "drc,drc->r", weights, np.tensordot(gram.astype(np.float32), weights, 1)
        )
        spread = np.sqrt(np.maximum(variances, 0) / (n * runs.n_classes)) + 1e-6
        model = Linear.around(mean, weights * (2 / spread[:, None]))
        scores = model(view)
    return model
