"""Linear models from a view of the nodes to class scores, fitted for all the folds at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from ..kernels._structures import Array
from .arrays import RowSource, softmax
from .folds import Folds
from .propagation import product

_PENALTIES = np.array([0.3, 1, 3, 10, 30])  # multiples of a row's mean squared length
_TUNING_ROWS = 2000  # labelled nodes sampled to choose among those
_MAX_GRADIENT_STEPS = 20
_GRADIENT_TOLERANCE = 1e-3  # of the first residual's squared size
_SELF_TRAINING_STEPS = 3
_SELF_TRAINING_PENALTY = 0.015  # of the Gram matrix's trace
_LABEL_SHARE = 0.12  # in self-training, the labels' extra weight as a share of all the nodes'


@dataclass(frozen=True, eq=False)
class Linear:
    """One linear model for each fold."""

    weights: Array  # (columns, folds, classes)
    offset: Array  # (folds, classes)

    @classmethod
    def centred(cls, mean: Array, weights: Array) -> "Linear":
        """Return the model with these weights that scores `mean` as zero."""
        weights = weights.astype(np.float32)
        return cls(weights, -np.tensordot(mean.astype(np.float32), weights, 1))

    def __call__(self, view: Any) -> Array:
        """Return (rows, folds, classes) scores for a dense or sparse matrix."""
        scores = product(view, self.weights.reshape(len(self.weights), self.offset.size))
        scores += self.offset.ravel()
        return scores.reshape(-1, *self.offset.shape)

    def last_fold(self) -> "Linear":
        return Linear(self.weights[:, -1:].copy(), self.offset[-1:].copy())


class Scatter:
    """The labelled rows of a view, centred, and their Gram matrix in each fold."""

    def __init__(self, view: RowSource, folds: Folds) -> None:
        self.folds = folds
        self.rows = view[folds.rows]
        self.mean = self.rows.mean(axis=0, dtype=np.float64)
        self.rows -= self.mean.astype(np.float32)

    @cached_property
    def grams(self) -> Array:
        """(folds, columns, columns): that of all the rows, less that of the fold's hidden ones."""
        hidden_grams = [
            _gram(self.rows[self.folds.fold_of == fold]).astype(np.float64)
            for fold in range(self.folds.n_folds - 1)
        ]
        whole = _with_jitter(sum(hidden_grams) + _gram(self.rows[~self.folds.is_held]))
        return np.stack([*(whole - hidden for hidden in hidden_grams), whole])

    def moments(self, targets: Array) -> Array:
        """Return products with (rows, folds, classes) targets, as (folds, columns, classes)."""
        return np.tensordot(self.rows, targets, (0, 0)).swapaxes(0, 1)


def choose_penalty(view: RowSource, folds: Folds, rng: np.random.Generator) -> float:
    """Return the penalty with the least leave-one-out error, balanced over the classes.

    A row's leave-one-out residual is its residual over one minus its leverage, so a single
    eigendecomposition serves every penalty.
    """
    sample = rng.permutation(len(folds.rows))[:_TUNING_ROWS]
    rows = view[folds.rows[sample]]
    rows = rows - rows.mean(axis=0)
    targets = folds.one_hot[sample]
    targets = targets - targets.mean(axis=0)
    if len(rows) < rows.shape[1]:
        spectrum, vectors = np.linalg.eigh(rows @ rows.T)
        rotated = vectors * np.sqrt(np.maximum(spectrum, 0))
    else:
        spectrum, vectors = np.linalg.eigh(rows.T @ rows)
        rotated = rows @ vectors
    ridges = _PENALTIES * (abs(spectrum).sum() / len(rows) + 1e-20)
    shrinkages = (1 / (spectrum[:, None] + ridges)).astype(np.float32)
    leverages = rotated**2 @ shrinkages + 1 / len(rows)
    moments = rotated.T @ targets

    errors = []
    for shrinkage, leverage in zip(shrinkages.T, leverages.T, strict=True):
        residuals = targets - rotated @ (shrinkage[:, None] * moments)
        left_out = (residuals**2).sum(axis=1) / np.maximum(1 - leverage, 1e-6) ** 2
        errors.append(folds.balanced_weights[sample] @ left_out)
    return float(_PENALTIES[np.argmin(errors)])


def fit_dense(scatter: Scatter, penalty: float) -> Linear:
    """Fit a ridge regression on the class indicators."""
    rows = scatter.rows
    n_rows, width = rows.shape
    targets = scatter.folds.targets
    sum_of_squares = float(np.einsum("ij,ij->", rows, rows))
    ridge = (penalty * sum_of_squares / n_rows + 1e-20) * np.eye(min(n_rows, width))
    if n_rows < width:  # the dual form is the smaller
        kernel = _with_jitter(_gram(rows.T)) + ridge
        weights = [
            rows[visible].T @ _solve(kernel[np.ix_(visible, visible)], targets[visible, fold])
            for fold, visible in enumerate(scatter.folds.visible.T)
        ]
    else:
        weights = list(map(_solve, scatter.grams + ridge, scatter.moments(targets)))
    return Linear.centred(scatter.mean, np.stack(weights, axis=1))


def fit_discriminant(scatter: Scatter, penalty: float) -> Linear:
    """Fit linear discriminant analysis, for when labels or classes outnumber a view's columns.

    Least squares on indicators masks a class that lies between others, and this does not.
    """
    folds = scatter.folds
    n_rows, width = scatter.rows.shape
    n_pseudo_rows = 0.1 * penalty * width  # with the overall variance in each column
    ridge = (n_pseudo_rows * scatter.grams[-1].diagonal().mean() / n_rows + 1e-12) * np.eye(width)
    members = folds.one_hot[:, None] * folds.visible[:, :, None]
    class_sizes = members.sum(axis=0, dtype=np.float64)

    weights = []
    offsets = []
    for gram, sums, sizes in zip(scatter.grams, scatter.moments(members), class_sizes, strict=True):
        centres = sums / np.maximum(sizes, 1)
        within_classes = gram - centres * sizes @ centres.T + ridge
        degrees_of_freedom = np.maximum(sizes - 1, 0).sum() + n_pseudo_rows
        fold_weights = _solve(within_classes, centres) * degrees_of_freedom
        weights.append(fold_weights)
        offsets.append(-(fold_weights * centres).sum(axis=0) / 2)
    model = Linear.centred(scatter.mean, np.stack(weights, axis=1))
    return Linear(model.weights, model.offset + np.array(offsets, np.float32))


def fit_sparse(rows: sparse.csr_array, folds: Folds, penalty: float) -> Linear:
    """Fit a ridge regression on every feature of the labelled nodes, which are `rows`.

    It uses conjugate gradients with a diagonal preconditioner, on one column for each fold and
    class. The rows are centred implicitly, so that they stay sparse.
    """
    n_rows = len(folds.rows)
    transposed = rows.T.tocsr()
    mean = np.ones(n_rows, np.float32) @ rows / np.float32(n_rows)
    diagonal = np.maximum(np.ones(n_rows, np.float32) @ rows.power(2) - n_rows * mean**2, 0)
    ridge = np.float32(penalty * diagonal.sum() / n_rows + 1e-12)
    preconditioner = 1 / (diagonal + ridge)[:, None]
    visible = np.repeat(folds.visible, folds.n_classes, axis=1)

    def times_rows(weights: Array) -> Array:
        return product(rows, weights) - mean @ weights

    def times_transposed(values: Array) -> Array:
        return product(transposed, values) - np.outer(mean, values.sum(axis=0))

    def column_dots(a: Array, b: Array) -> Array:
        return np.einsum("ij,ij->j", a, b) + np.float32(1e-30)

    residual = times_transposed(folds.targets.reshape(n_rows, -1))
    weights = np.zeros_like(residual)
    direction = residual * preconditioner
    size = first_size = column_dots(residual, direction)
    for _ in range(_MAX_GRADIENT_STEPS):
        image = times_transposed(times_rows(direction) * visible) + ridge * direction
        step = size / column_dots(direction, image)
        weights += step * direction
        residual -= step * image
        preconditioned = residual * preconditioner
        previous_size = size
        size = column_dots(residual, preconditioned)
        if (size <= _GRADIENT_TOLERANCE * first_size).all():
            break
        direction = preconditioned + size / previous_size * direction
    return Linear.centred(mean, weights.reshape(-1, folds.n_folds, folds.n_classes))


def self_train(view: Array, folds: Folds, probabilities: Array) -> Linear:
    """Refit on every node's sharpened probabilities, so that the confident ones count most.

    Unlike committing some predictions and dropping the others, this keeps one Gram matrix for all
    the steps. The labels get extra weight and set the origin, which keeps the classes from drifting
    to wherever the data happens to cluster, or to equal sizes.
    """
    n_nodes = len(view)
    overall_mean = view.mean(axis=0, dtype=np.float64)
    origin = view[folds.rows].mean(axis=0, dtype=np.float64)
    shift = origin - overall_mean
    gram = view.T @ view + n_nodes * (np.outer(shift, shift) - np.outer(overall_mean, overall_mean))
    rounding = 1e-5 * n_nodes * overall_mean @ overall_mean
    ridge = _SELF_TRAINING_PENALTY * abs(np.trace(gram)) + rounding + 1e-20

    labelled = view[folds.rows] - origin.astype(np.float32)
    label_weight = _LABEL_SHARE * n_nodes / len(folds.rows)
    label_moments = label_weight * np.tensordot(labelled, folds.targets, (0, 0))
    whole_gram = gram + ridge * np.eye(len(gram)) + label_weight * _gram(labelled)
    factors = []
    for visible in folds.visible.T:
        fold_gram = (whole_gram - label_weight * _gram(labelled[~visible])).astype(np.float32)
        factors.append(linalg.cho_factor(fold_gram.T, check_finite=False))

    scores = np.log(probabilities)
    for _ in range(_SELF_TRAINING_STEPS):
        targets = folds.clamp(softmax(2 * scores)).reshape(n_nodes, -1)
        targets -= targets.mean(axis=0, dtype=np.float64).astype(np.float32)
        moments = (view.T @ targets).reshape(label_moments.shape) + label_moments
        solutions = [
            linalg.cho_solve(factor, moments[:, fold], check_finite=False)
            for fold, factor in enumerate(factors)
        ]
        weights = np.stack(solutions, axis=1)
        # Each fold's scores are rescaled to a standard deviation of 2.
        gram_times_weights = np.tensordot(gram.astype(np.float32), weights, 1)
        squares = np.einsum("dfc,dfc->f", weights, gram_times_weights)
        deviation = np.sqrt(np.maximum(squares, 0) / (n_nodes * folds.n_classes)) + 1e-6
        model = Linear.centred(origin, weights * (2 / deviation[:, None]))
        scores = model(view)
    return model


def _gram(rows: Array) -> Array:
    return rows.T @ rows


def _with_jitter(gram: Array) -> Array:
    """Add enough to the diagonal to outweigh the rounding of float32."""
    return gram + 1e-6 * gram.diagonal().max() * np.eye(len(gram))


def _solve(gram: Array, right: Array) -> Array:
    if not len(gram):  # the only label is hidden
        return right
    try:
        return linalg.cho_solve(linalg.cho_factor(gram.T, check_finite=False), right)
    except linalg.LinAlgError:  # rounding, where columns are nearly the same
        return np.linalg.lstsq(gram, right, rcond=1e-6)[0]
