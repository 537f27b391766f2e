"""One tree of gradient boosting, grown on histograms.

References
----------
Ke et al., "LightGBM: A Highly Efficient Gradient Boosting Decision Tree", 2017.
"""

from typing import NamedTuple

import numpy as np

from ..._structures import N_BINS, TREE_NODE, Array, BinnedRows, Flags, Floats, Int32s, TreeLimits


class _Split(NamedTuple):
    gain: float
    column: int
    bin: int


_NO_SPLIT = _Split(0, -1, 0)


def grow_tree(
    rows: BinnedRows,
    gradients: Int32s,
    hessians: Int32s,
    columns: Int32s,
    is_tried: Flags,
    limits: TreeLimits,
) -> tuple[Array, Int32s]:
    """Return a tree's nodes, as records of `TREE_NODE`, and the leaf that each row reaches.

    The leaf whose best split gains most is split next. A tie goes to the first leaf, column and
    bin. Gradients and hessians are integers, one for each row, so that every sum is exact. Those of
    the learned rows must sum to less than 2**31 in magnitude.

    `is_tried` is (2 * max_leaves - 1, columns), and says which of `columns` each node may split on.
    """
    nodes = np.zeros(2 * limits.max_leaves - 1, TREE_NODE)
    leaves = np.zeros(len(gradients), np.int32)
    learned = rows.order[: rows.n_learned]
    splits: list[_Split] = []

    def add_leaf(depth: int) -> None:
        node = len(splits)
        members = learned[leaves[learned] == node]
        sums = gradients[members].sum(), hessians[members].sum(), len(members)
        nodes[node] = -1, 0, 0, depth, *sums
        tried = columns[is_tried[node]]
        if depth == limits.max_depth or not len(tried):
            splits.append(_NO_SPLIT)
            return
        bins = rows.bins[tried].take(members, axis=1)
        gains = _gains(bins, gradients[members], hessians[members], limits)
        column, last_bin = np.unravel_index(gains.argmax(), gains.shape)
        splits.append(_Split(gains[column, last_bin], tried[column], int(last_bin)))

    add_leaf(0)
    while len(splits) < len(nodes):
        parent = int(np.argmax([split.gain for split in splits]))
        gain, column, last_bin = splits[parent]
        if gain <= 0:
            break
        splits[parent] = _NO_SPLIT
        left = len(splits)
        nodes["column"][parent] = column
        nodes["bin"][parent] = last_bin
        nodes["left"][parent] = left
        is_below = leaves == parent
        leaves[is_below] = np.where(rows.bins[column][is_below] > last_bin, left + 1, left)
        add_leaf(nodes["depth"][parent] + 1)
        add_leaf(nodes["depth"][parent] + 1)
    return nodes[: len(splits)], leaves


def _gains(bins: Array, gradients: Int32s, hessians: Int32s, limits: TreeLimits) -> Floats:
    """Return (columns, bins): twice the fall in the loss from a split after each bin.

    That is to second order, when each side takes a Newton step. It is 0 if a side is too small.
    """

    def sums_on_left(weights: Floats | None) -> Floats:
        return np.cumsum([np.bincount(column, weights, N_BINS) for column in bins], axis=1)

    def score(gradient: Floats, hessian: Floats) -> Floats:
        return gradient * gradient / (hessian + limits.penalty)

    gradient = sums_on_left(gradients.astype(np.float64))
    hessian = sums_on_left(hessians.astype(np.float64))
    count = sums_on_left(None)
    all_gradients = gradient[:, -1:]
    all_hessians = hessian[:, -1:]
    gains = score(gradient, hessian) + score(all_gradients - gradient, all_hessians - hessian)
    gains -= score(all_gradients, all_hessians)
    return np.where(np.minimum(count, count[:, -1:] - count) >= limits.min_rows, gains, 0)
