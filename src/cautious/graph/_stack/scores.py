"""Arithmetic on arrays of (nodes, runs, classes)."""

from functools import reduce

import numpy as np

from ...kernels._structures import Array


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
