"""Gradient-boosted trees from scikit-learn, kept as plain arrays."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ...kernels._reference.graph.forest import descend
from ...kernels._structures import Array, Forest, Int32s

MAX_DEPTH = 8
_SETTINGS = {
    "max_iter": 300,
    "learning_rate": 0.1,
    "max_leaf_nodes": 16,
    "max_depth": MAX_DEPTH,
    "min_samples_leaf": 10,
    "l2_regularization": 5,
    "max_features": 0.3,
    "max_bins": 63,
    "early_stopping": True,
    "n_iter_no_change": 8,
}
#: Few rows are cheap to learn from and easy to overfit, so their steps are smaller and more random.
_FEW_ROWS = 1000
_FOR_FEW_ROWS = {
    "learning_rate": 0.06,
    "max_features": 0.1,
    "min_samples_leaf": 5,
    "l2_regularization": 2,
    "n_iter_no_change": 15,
}


def grow(rows: Array, labels: Int32s, is_hidden: Array, n_classes: int, seed: int) -> Forest:
    """Learn from the rows that are not hidden, for as long as it helps on those that are.

    Its scores are log odds beside the classes' shares.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

    # One made-up row of each class, so that no class is missing.
    X = np.concatenate([rows[~is_hidden], np.tile(rows.mean(axis=0), (n_classes, 1))])
    y = np.concatenate([labels[~is_hidden], np.arange(n_classes)])
    settings = _SETTINGS | (_FOR_FEW_ROWS if len(rows) < _FEW_ROWS else {})
    model = HistGradientBoostingClassifier(**settings, random_state=seed)
    with threadpool_limits(1, "openmp"):  # a child that is forked after OpenMP's threads would hang
        model.fit(X, y, X_val=rows[is_hidden], y_val=labels[is_hidden])
    return forest_of(model, int(np.argmax(model.validation_score_)))


def forest_of(model: Any, n_rounds: int) -> Forest:
    """scikit-learn has no public view of these trees, so a test holds this to its predictions."""
    first = int(model.n_trees_per_iteration_ == 1)
    rounds = model._predictors[:n_rounds]
    return joined([_tree(p.nodes, k) for own in rounds for k, p in enumerate(own, first)])


def _tree(nodes: Array, k: int) -> Forest:
    is_leaf = nodes["is_leaf"] > 0
    children = np.c_[nodes["left"], nodes["right"]].astype(np.int32)
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    depth, counts, values = nodes["depth"].max(), nodes["count"][children], nodes["value"]
    for _ in range(depth):
        values = (values[children] * counts).sum(axis=1) / counts.sum(axis=1)
    # A float32 is above a threshold just if it is above the next float32 down from it.
    exact = nodes["num_threshold"].clip(-1e30, 1e30)
    thresholds = exact.astype(np.float32)
    thresholds = np.where(thresholds > exact, np.nextafter(thresholds, -np.inf), thresholds)
    by_node = nodes["feature_idx"].astype(np.int32), thresholds, children, values.astype(np.float32)
    root, depths, classes = np.array([[0], [depth], [k]], np.int32)
    return Forest(root, depths, classes, *by_node)


def joined(forests: list[Forest], weight: float = 1) -> Forest:
    whole, real = np.zeros(0, np.int32), np.zeros(0, np.float32)
    parts, start = [Forest(whole, whole, whole, whole, real, whole.reshape(0, 2), real)], 0
    for own in forests:
        moved = {"roots": own.roots + start, "children": own.children + start}
        parts.append(own._replace(**moved, values=own.values * np.float32(weight)))
        start += len(own.values)
    return Forest(*map(np.concatenate, zip(*parts, strict=True)))


def credits(forest: Forest, rows: Array, signs: Array) -> Array:
    """What each column adds to each row's scores, summed with (rows, classes) `signs`.

    A split is credited with the change in the mean score, from its node to the child that is taken
    (Saabas, "Interpreting Random Forests", 2014).
    """
    at, signs = np.tile(forest.roots, (len(rows), 1)), signs[:, forest.classes]
    total, starts = np.zeros(rows.size), np.arange(len(rows))[:, None] * rows.shape[1]
    for _ in range(forest.depths.max(initial=0)):
        below = descend(forest, rows, at)
        changes = (forest.values[below] - forest.values[at]) * signs
        total += np.bincount((starts + forest.columns[at]).ravel(), changes.ravel(), rows.size)
        at = below
    return total.reshape(rows.shape)
