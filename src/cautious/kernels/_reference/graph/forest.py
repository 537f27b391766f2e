"""Decision trees as plain arrays."""

import numpy as np

from ..._structures import Array, Forest


def descend(forest: Forest, rows: Array, at: Array) -> Array:
    """One step down from the nodes `at`, which is (rows, trees)."""
    is_above = np.take_along_axis(rows, forest.columns[at], axis=1) > forest.thresholds[at]
    return forest.children[at, is_above.astype(np.intp)]


def forest_scores(forest: Forest, rows: Array, n_classes: int) -> Array:
    """For each row and class, the sum of its trees' leaves."""
    scores = np.zeros((len(rows), n_classes), np.float32)
    for root, depth, k in zip(forest.roots, forest.depths, forest.classes, strict=True):
        at = np.full((len(rows), 1), root)
        for _ in range(depth):
            at = descend(forest, rows, at)
        scores[:, k] += forest.values[at[:, 0]]
    return scores
