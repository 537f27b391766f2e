"""Gradient boosting on histograms, for the log loss of two classes or more.

Each column is cut into bins once. Each round then adds a tree for each class, or a single tree if
there are only two, whose leaves take a damped Newton step.

References
----------
Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", 2001.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..kernels import _backend
from ..kernels._structures import (
    N_BINS,
    Array,
    BinnedRows,
    Flags,
    Floats,
    Forest,
    Int32s,
    Int64s,
    TreeLimits,
)
from ..kernels._threads import over_ranges
from .forests import MAX_DEPTH, joined, with_inner_means

_MAX_LEAVES = 16
_MIN_TREE_COLUMNS = 32  # so that any columns of a narrow table can meet in one tree
_COLUMNS_AT_ONCE = 16  # that are copied for binning: a cache line of each row
_QUANTILE_ROWS = 2**15  # at most, from which the bins are chosen
_INTEGER_SUM = 2**30  # gradients are scaled to sum to this in magnitude, and then rounded
_LEAST_GAIN = 1e-7  # in the mean loss, for a round to count as better


class Boosting(NamedTuple):
    """The settings of `boost`."""

    max_rounds: int
    patience: int  # it stops after so many rounds that do not help on the hidden rows
    learning_rate: float
    min_rows: int  # in a leaf
    penalty: float  # on the square of a leaf's value
    column_share: float  # that a split is chosen from
    tree_share: float = 1  # of the columns, to which one tree is limited. Fewer take less time
    min_rounds: int = 0


class Binned(NamedTuple):
    """Rows whose values are replaced by their bins. A value above a threshold is in a later bin."""

    bins: Array  # (columns, rows) of uint8
    thresholds: Array  # (columns, N_BINS) of float32: the upper end of each bin
    columns: Int64s  # each one's position in the original rows

    @classmethod
    def of(cls, *parts: Array, columns: Int64s | None = None) -> "Binned":
        """Bin some `columns` of float32 matrices, one below the other. A NaN is the lowest value.

        A column that does not vary is left out, unless that would leave none.
        """
        columns = np.arange(parts[0].shape[1]) if columns is None else columns
        bins = np.empty((len(columns), sum(map(len, parts))), np.uint8)
        thresholds = np.zeros((len(columns), N_BINS), np.float32)
        sample = _spread_sample(bins.shape[1])
        kept: list[int] = []
        for start in range(0, len(columns), _COLUMNS_AT_ONCE):
            some = columns[start : start + _COLUMNS_AT_ONCE]
            by_column = np.concatenate([part.take(some, axis=1) for part in parts]).T.copy()
            for column, values in zip(some.tolist(), by_column, strict=True):
                edges = _thresholds(values.take(sample))
                if len(edges):
                    thresholds[len(kept), : len(edges)] = edges
                    is_above = (values > edges[:, None]).view(np.uint8)
                    is_above.sum(axis=0, dtype=np.uint8, out=bins[len(kept)])
                    kept.append(column)
        if not kept:
            bins[0] = 0
            kept.append(columns[0])
        return cls(bins[: len(kept)], thresholds[: len(kept)], np.array(kept, np.int64))


def _spread_sample(n_rows: int) -> Int64s:
    """Return one random row of every few. A fixed stride could miss values that alternate."""
    step = 1 + n_rows // _QUANTILE_ROWS
    starts = np.arange(0, n_rows - step + 1, step)
    return starts + np.random.default_rng(0).integers(step, size=len(starts))


def _thresholds(values: Array) -> Array:
    """Return thresholds between all the distinct values or, if those are many, at quantiles."""
    ordered = np.sort(np.nan_to_num(values, nan=float(np.finfo(np.float32).min)))
    ends = np.flatnonzero(ordered[:-1] < ordered[1:])  # where each value but the highest ends
    if len(ends) >= N_BINS:
        quantiles = np.arange(1, N_BINS) * len(ordered) // N_BINS
        ends = np.unique(ends[ends.searchsorted(quantiles).clip(max=len(ends) - 1)])
    lower = ordered[ends]
    upper = ordered[ends + 1]
    middle = lower / 2 + upper / 2
    return np.where(middle < upper, middle, lower)  # adjacent floats have nothing between them


class Boosted(NamedTuple):
    """The log odds of the classes are `priors` plus the scores of `forest`."""

    forest: Forest
    priors: Floats
    n_rounds: int


class _Tree(NamedTuple):
    nodes: Array  # of `TREE_NODE`
    values: Array  # for each node
    class_number: int


def boost(
    binned: Binned,
    labels: Int32s,
    n_classes: int,
    settings: Boosting,
    seed: int,
    is_hidden: Flags,
    hidden_weights: Floats | None = None,
    threads: int = 1,
) -> Boosted:
    """Boost trees on the rows that are not hidden, and keep the rounds that do best on those.

    `hidden_weights` is the weight of each class in the hidden rows' loss. If no row is hidden, all
    the rounds are kept. A class may have no row. The trees of one round share the threads.
    """
    learned = np.flatnonzero(~is_hidden)
    hidden = np.flatnonzero(is_hidden)
    priors = np.log1p(np.bincount(labels[learned], minlength=n_classes))
    rows = BinnedRows(binned.bins, np.r_[learned, hidden].astype(np.int32), len(learned))
    rngs = np.random.default_rng(seed).spawn(n_classes)
    weights = np.ones(len(hidden)) if hidden_weights is None else hidden_weights[labels[hidden]]
    weights = weights / weights.sum()

    # Classes come before rows here, so that sums over classes run along contiguous rows.
    truth = (labels == np.arange(n_classes)[:, None]).astype(np.float32)
    scores = np.repeat(priors[:, None].astype(np.float32), len(labels), axis=1)
    classes = range(1 if n_classes == 2 else 0, n_classes)
    trees: list[_Tree] = []

    def add_tree(probabilities: Array, position: int, _stop: int) -> _Tree:
        k = classes[position]
        nodes, values, leaves = _newton_tree(rows, probabilities[k], truth[k], settings, rngs[k])
        scores[k] += values.take(leaves)
        return _Tree(nodes, values, k)

    best_loss = np.inf
    n_kept = 0
    with over_ranges(threads) as run:
        for n_rounds in range(settings.max_rounds + 1):
            shifted = scores - scores.max(axis=0)
            odds = np.exp(shifted)
            totals = odds.sum(axis=0)
            loss = weights @ (np.log(totals[hidden]) - shifted[labels[hidden], hidden])
            if loss < best_loss - _LEAST_GAIN or n_rounds <= settings.min_rounds or not len(hidden):
                best_loss = loss
                n_kept = n_rounds
            if n_rounds in (settings.max_rounds, n_kept + settings.patience):
                break
            trees += run(partial(add_tree, odds / totals), len(classes), 1)
    return Boosted(_as_forest(trees[: n_kept * len(classes)], binned), priors, n_kept)


def _newton_tree(
    rows: BinnedRows,
    probabilities: Array,
    truth: Array,
    settings: Boosting,
    rng: np.random.Generator,
) -> tuple[Array, Array, Int32s]:
    """Grow one class's tree. Return its nodes, their values, and each row's leaf."""
    gradients = probabilities - truth
    hessians = probabilities * (1 - probabilities)  # which are no larger than the gradients
    scale = _INTEGER_SUM / max(float(np.abs(gradients).sum()), 1)
    limits = TreeLimits(_MAX_LEAVES, MAX_DEPTH, settings.min_rows, settings.penalty * scale)

    n_columns = max(math.ceil(settings.tree_share * len(rows.bins)), _MIN_TREE_COLUMNS)
    columns = np.sort(rng.permutation(len(rows.bins))[:n_columns])  # a tie goes to the first
    n_tried = math.ceil(settings.column_share * len(rows.bins))
    is_tried = np.tile(np.arange(len(columns)) < n_tried, (2 * _MAX_LEAVES - 1, 1))
    nodes, leaves = _backend.active.grow_tree(
        rows,
        np.rint(gradients * scale).astype(np.int32),
        np.rint(hessians * scale).astype(np.int32),
        columns.astype(np.int32),
        rng.permuted(is_tried, axis=1),
        limits,
    )
    steps = nodes["gradient"] / (nodes["hessian"] + limits.penalty)
    return nodes, (-settings.learning_rate * steps).astype(np.float32), leaves


def _as_forest(trees: list[_Tree], binned: Binned) -> Forest:
    """Convert trees on bins into a forest on the original rows."""
    if not trees:
        return joined([])
    nodes = np.concatenate([tree.nodes for tree in trees])
    sizes = [len(tree.nodes) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    is_leaf = nodes["column"] < 0
    children = (np.repeat(roots, sizes) + nodes["left"])[:, None] + np.arange(2)
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    columns = nodes["column"].clip(0)
    values = np.concatenate([tree.values for tree in trees])
    return Forest(
        roots=roots.astype(np.int32),
        depths=np.maximum.reduceat(nodes["depth"], roots),
        classes=np.array([tree.class_number for tree in trees], np.int32),
        columns=binned.columns[columns].astype(np.int32),
        thresholds=binned.thresholds[columns, nodes["bin"]],
        children=children.astype(np.int32),
        values=with_inner_means(values, children, nodes["count"], MAX_DEPTH).astype(np.float32),
    )
