"""scikit-learn's trees as the plain arrays of a `Forest`, which can be saved and explained."""

from importlib.metadata import version
from itertools import islice
from typing import Any

import numpy as np

from .._persistence.schema import array, record
from ..kernels import _backend
from ..kernels._reference.graph.forest import descend
from ..kernels._structures import Array, Forest

MAX_DEPTH = 8
#: The saved form. The lengths "columns" and "classes" must be known.
FOREST = record(
    Forest,
    values=array(np.float32, "splits", low=-1e6, high=1e6),
    thresholds=array(np.float32, "splits"),
    columns=array(np.int32, "splits", low=0, high="columns"),
    children=array(np.int32, "splits", 2, low=0, high="splits"),
    roots=array(np.int32, "trees", low=0, high="splits"),
    depths=array(np.int32, "trees", low=0, high=MAX_DEPTH),
    classes=array(np.int32, "trees", low=0, high="classes"),
)
#: Converted trees must give scikit-learn's log odds on this many rows, to float32's rounding.
_CHECKED_ROWS = 512
_TOLERANCE = 1e-4


def forest_of(model: Any, n_rounds: int, X: Array, y: Array) -> Forest:
    """Return the first rounds of a `HistGradientBoostingClassifier` that was fitted on `X` and `y`.

    The scores are log odds beyond the classes' shares of `y`. scikit-learn has no public view of
    these trees, so what is read from its private attribute is compared with its public predictions.
    Those run on OpenMP's threads, so call this under the same limit as the fit.

    Raises
    ------
    ImportError
        If the installed scikit-learn keeps its trees in another form.
    """
    if not n_rounds:
        return joined([])
    rows = np.ascontiguousarray(X[:: 1 + len(X) // _CHECKED_ROWS], np.float32)
    expected = next(islice(model.staged_decision_function(rows), n_rounds - 1, None))
    try:
        forest = _read_private_trees(model, n_rounds)
        _check_scores(forest, rows, expected.reshape(len(rows), -1), np.bincount(y))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ImportError(
            f"cautious cannot read the boosted trees of scikit-learn {version('scikit-learn')}; "
            "upgrade cautious, or install an earlier scikit-learn"
        ) from error
    return forest


def _check_scores(forest: Forest, rows: Array, expected: Array, class_sizes: Array) -> None:
    """Raise a ValueError unless the forest gives the log odds that scikit-learn does."""
    n_classes = len(class_sizes)
    # The schema validates the indices, which the compiled code trusts.
    FOREST.load(FOREST.dump(forest), {"columns": rows.shape[1], "classes": n_classes})
    if n_classes == 2:  # for which scikit-learn scores only the second
        expected = np.c_[np.zeros(len(rows)), expected]
    scores = _backend.active.forest_scores(forest, rows, n_classes) + np.log(class_sizes)
    # Adding one number to all of a row's scores changes no probability.
    gap = np.ptp(scores - expected, axis=1).max()
    if not gap < _TOLERANCE * (1 + np.abs(expected).max()):
        raise ValueError("the converted trees give other scores than scikit-learn's")


def _read_private_trees(model: Any, n_rounds: int) -> Forest:
    first_class = 1 if model.n_trees_per_iteration_ == 1 else 0
    forests = []
    for predictors in model._predictors[:n_rounds]:
        for k, predictor in enumerate(predictors, first_class):
            nodes = predictor.nodes
            forest = to_forest(
                columns=nodes["feature_idx"],
                thresholds=nodes["num_threshold"],
                children=np.c_[nodes["left"], nodes["right"]],
                counts=nodes["count"],
                depth=nodes["depth"].max(),
                values=nodes["value"][None],
                first_class=k,
            )
            forests.append(forest)
    return joined(forests)


def to_forest(
    *,
    columns: Array,
    thresholds: Array,
    children: Array,
    counts: Array,
    depth: int,
    values: Array,
    first_class: int,
) -> Forest:
    """Convert one of scikit-learn's trees, into a tree of that shape for each row of `values`.

    `values` is (classes, tree nodes), from `first_class` on. Only those of the leaves are read: an
    inner node gets the mean below it, weighted by `counts`, which `contributions` needs.
    """
    is_leaf = children[:, 0] <= 0
    children = children.astype(np.int32)
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    counts = counts.astype(np.float64)
    for _ in range(depth):
        values = (values * counts)[:, children].sum(axis=2) / counts[children].sum(axis=1)

    # A float32 is above a threshold just if it is above the next float32 down from it.
    largest = float(np.finfo(np.float32).max)
    exact = thresholds.clip(-largest, largest)
    nearest = exact.astype(np.float32)
    thresholds = np.where(nearest > exact, np.nextafter(nearest, -np.inf), nearest)

    columns = columns.clip(0).astype(np.int32)
    roots = np.zeros(1, np.int32)
    depths = np.array([depth], np.int32)
    trees = [
        Forest(roots, depths, np.array([k], np.int32), columns, thresholds, children, of_class)
        for k, of_class in enumerate(values.astype(np.float32), first_class)
    ]
    return joined(trees)


def joined(forests: list[Forest], weight: float = 1) -> Forest:
    """Return one forest whose scores are `weight` times the sum of these, which may be none."""
    no_integers = np.zeros(0, np.int32)
    no_floats = np.zeros(0, np.float32)
    empty = Forest(
        roots=no_integers,
        depths=no_integers,
        classes=no_integers,
        columns=no_integers,
        thresholds=no_floats,
        children=no_integers.reshape(0, 2),
        values=no_floats,
    )
    parts = [empty]
    start = 0
    for forest in forests:
        moved = forest._replace(
            roots=forest.roots + start,
            children=forest.children + start,
            values=forest.values * np.float32(weight),
        )
        parts.append(moved)
        start += len(forest.values)
    return Forest(*map(np.concatenate, zip(*parts, strict=True)))


def contributions(forest: Forest, rows: Array, signs: Array) -> Array:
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
