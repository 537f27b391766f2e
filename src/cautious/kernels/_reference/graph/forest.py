"""Decision trees as plain arrays."""

import numpy as np

from ..._structures import Array, Forest


def forest_scores(forest: Forest, rows: Array, n_classes: int) -> Array:
    """Return (rows, classes) of float32: the sum of the leaves that each class's trees reach."""
    scores = np.zeros((len(rows), n_classes), np.float32)
    for root, depth, k in zip(forest.roots, forest.depths, forest.classes, strict=True):
        nodes = np.full((len(rows), 1), root)
        for _ in range(depth):
            nodes = descend(forest, rows, nodes)
        scores[:, k] += forest.values[nodes[:, 0]]
    return scores


def forest_contributions(forest: Forest, rows: Array, signs: Array) -> Array:
    """Return what each cell of `rows` adds to the scores, summed with (rows, classes) `signs`.

    A split is credited with the change in the mean score, from its node to the child that is taken
    (Saabas, "Interpreting Random Forests", 2014).
    """
    current = np.tile(forest.roots, (len(rows), 1))  # (rows, trees)
    signs = signs[:, forest.classes]
    row_starts = np.arange(len(rows))[:, None] * rows.shape[1]
    totals = np.zeros(rows.size)
    for _ in range(forest.depths.max(initial=0)):
        below = descend(forest, rows, current)
        changes = (forest.values[below] - forest.values[current]) * signs
        cells = row_starts + forest.columns[current]
        totals += np.bincount(cells.ravel(), changes.ravel(), rows.size)
        current = below
    return totals.reshape(rows.shape)


def descend(forest: Forest, rows: Array, nodes: Array) -> Array:
    """Return the child that each row goes to from `nodes`, which is (rows, trees)."""
    is_above = np.take_along_axis(rows, forest.columns[nodes], axis=1) > forest.thresholds[nodes]
    return forest.children[nodes, is_above.astype(np.intp)]
