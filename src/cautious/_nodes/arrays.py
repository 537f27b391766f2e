"""Arithmetic on class scores of (nodes, folds, classes), and arrays that are too large to keep."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ..kernels._structures import Array

#: On a graph with more nodes, some arrays are computed again at each use, to save memory.
KEPT_ROWS = 2**18
#: How far a score may fall below the best in a softmax, so that no probability is zero.
MIN_LOG_ODDS = -30


@dataclass(frozen=True)
class LazyRows:
    """An array whose rows are computed when they are indexed, by a slice or by positions."""

    compute: Callable[[Any], Array]

    def __getitem__(self, rows: Any) -> Array:
        return self.compute(rows)


RowSource = Array | LazyRows


def chunks(n: int, size: int) -> list[slice]:
    """Return slices of `size` rows that cover `n` rows. There is always at least one."""
    return [slice(start, start + size) for start in range(0, max(n, 1), size)]


def unit_rows(vectors: Array) -> Array:
    """Return the vectors at unit length. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def row_norms(rows: Array) -> Array:
    """Return each row's length as (rows, 1), kept above zero, without a copy of the matrix."""
    return np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-9)[:, None]


def class_sums(scores: Array) -> Array:
    """Return the sums over the last axis, which is kept with length 1.

    NumPy reduces a short last axis slowly, so this multiplies by a vector of ones.
    """
    n_classes = scores.shape[-1]
    sums = scores.reshape(-1, n_classes) @ np.ones(n_classes, scores.dtype)
    return sums.reshape(*scores.shape[:-1], 1)


def softmax(scores: Array) -> Array:
    """Return probabilities over the last axis. None of them is zero."""
    highest = reduce(np.maximum, [scores[..., k] for k in range(scores.shape[-1])])
    odds = scores - highest[..., None]
    np.maximum(odds, MIN_LOG_ODDS, out=odds)
    np.exp(odds, out=odds)
    odds /= class_sums(odds)
    return odds


def multiply_by_fold(scores: Array, matrices: Array) -> Array:
    """Multiply (nodes, folds, inputs) scores by (folds, inputs, classes) matrices, fold by fold."""
    result = np.empty((len(scores), scores.shape[1], matrices.shape[2]), np.float32)
    for fold, matrix in enumerate(matrices.astype(np.float32)):
        result[:, fold] = scores[:, fold] @ matrix
    return result
