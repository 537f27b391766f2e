"""Decision trees as the plain arrays of a `Forest`, which can be saved and explained."""

import numpy as np

from .._persistence.schema import array, record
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

    `values` is (classes, tree nodes), from `first_class` on. Only those of the leaves are read.
    """
    is_leaf = children[:, 0] <= 0
    children = children.astype(np.int32)
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    values = with_inner_means(values, children, counts, depth)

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


def with_inner_means(values: Array, children: Array, counts: Array, depth: int) -> Array:
    """Give each inner node the mean of the leaves below it, for `forest_contributions`.

    The nodes are on the last axis of `values`, and `counts` are their numbers of rows.
    """
    left, right = children.T
    right_share = counts[right] / (counts[left] + counts[right])
    for _ in range(depth):
        values = values[..., left] * (1 - right_share) + values[..., right] * right_share
    return values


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
