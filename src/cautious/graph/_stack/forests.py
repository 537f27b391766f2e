"""Gradient-boosted trees from scikit-learn, kept as plain arrays."""

from typing import Any

import numpy as np
from scipy.special import softmax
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
#: Few rows are easy to overfit, and histograms save them no time. So each step is the mean of some
#: trees with random thresholds, which serve all the classes at once.
_FEW_ROWS_A_CLASS, _MOST_FEW_ROWS = 1000, 5000
_RANDOM = {"max_depth": 6, "max_features": 0.5, "min_samples_leaf": 3}
_STEPS, _TREES_A_STEP, _RATE = 14, 4, 0.5


def grow(rows: Array, labels: Int32s, is_hidden: Array, n_classes: int, seed: int) -> Forest:
    """From the rows that are not hidden. Its scores are log odds beside the classes' shares."""
    if len(rows) < min(_FEW_ROWS_A_CLASS * (n_classes - 1), _MOST_FEW_ROWS):
        return _at_random(rows[~is_hidden], labels[~is_hidden], n_classes, seed)
    return _by_histograms(rows, labels, is_hidden, n_classes, seed)


def _at_random(rows: Array, labels: Int32s, n_classes: int, seed: int) -> Forest:
    from sklearn.tree import ExtraTreeRegressor  # slow to import

    truth, state, trees = np.eye(n_classes)[labels], np.random.RandomState(seed), []
    scores = np.tile(np.log1p(truth.sum(axis=0)), (len(rows), 1))
    for _ in range(_STEPS):
        shares = softmax(scores, axis=1)
        errors, curvatures = truth - shares, shares * (1 - shares)
        for _ in range(_TREES_A_STEP):
            learner = ExtraTreeRegressor(**_RANDOM, random_state=state)
            tree = learner.fit(rows, errors, check_input=False).tree_
            leaves, counts = tree.apply(rows), tree.n_node_samples
            damping = 1 + np.stack([np.bincount(leaves, own, len(counts)) for own in curvatures.T])
            values = _RATE / _TREES_A_STEP * counts * tree.value[:, :, 0].T / damping  # Newton's
            scores += values.T[leaves]
            splits = tree.feature, tree.threshold, np.c_[tree.children_left, tree.children_right]
            trees.append(_trees(*splits, counts, tree.max_depth, values[1:] - values[0], first=1))
    return joined(trees)


def _by_histograms(
    rows: Array, labels: Int32s, is_hidden: Array, n_classes: int, seed: int
) -> Forest:
    """For as long as it helps on the hidden rows."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

    # One made-up row of each class, so that no class is missing.
    X = np.concatenate([rows[~is_hidden], np.tile(rows.mean(axis=0), (n_classes, 1))])
    y = np.concatenate([labels[~is_hidden], np.arange(n_classes)])
    model = HistGradientBoostingClassifier(**_SETTINGS, random_state=seed)
    with threadpool_limits(1, "openmp"):  # a child that is forked after OpenMP's threads would hang
        model.fit(X, y, X_val=rows[is_hidden], y_val=labels[is_hidden])
    return forest_of(model, int(np.argmax(model.validation_score_)))


def forest_of(model: Any, n_rounds: int) -> Forest:
    """scikit-learn has no public view of these trees, so a test holds this to its predictions."""
    first = int(model.n_trees_per_iteration_ == 1)
    rounds = model._predictors[:n_rounds]
    return joined([_tree(p.nodes, k) for own in rounds for k, p in enumerate(own, first)])


def _tree(nodes: Array, k: int) -> Forest:
    splits = nodes["feature_idx"], nodes["num_threshold"], np.c_[nodes["left"], nodes["right"]]
    return _trees(*splits, nodes["count"], nodes["depth"].max(), nodes["value"][None], first=k)


def _trees(
    columns: Array,
    exact: Array,
    children: Array,
    counts: Array,
    depth: int,
    values: Array,
    first: int,
) -> Forest:
    """A tree of one shape for each row of the leaves' `values`, from the class `first` on."""
    is_leaf, children = children[:, 0] <= 0, children.astype(np.int32)
    children[is_leaf], counts = np.flatnonzero(is_leaf)[:, None], counts.astype(np.float64)
    for _ in range(depth):
        values = (values * counts)[:, children].sum(axis=2) / counts[children].sum(axis=1)
    # A float32 is above a threshold just if it is above the next float32 down from it.
    thresholds = (exact := exact.clip(-1e30, 1e30)).astype(np.float32)
    thresholds = np.where(thresholds > exact, np.nextafter(thresholds, -np.inf), thresholds)
    splits = columns.clip(0).astype(np.int32), thresholds, children
    root, depths = np.array([[0], [depth]], np.int32)
    by_class = enumerate(values.astype(np.float32), first)
    return joined(
        [Forest(root, depths, np.array([k], np.int32), *splits, own) for k, own in by_class]
    )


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
