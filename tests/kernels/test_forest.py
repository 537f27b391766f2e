import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cautious.kernels import _backend
from cautious.kernels._structures import Forest

from ..backends import agreed

#: A leaf's score, or (column, threshold, tree for at most that, tree for above it).
TREES = st.recursive(
    st.integers(-9, 9),
    lambda tree: st.tuples(st.integers(0, 2), st.integers(0, 3), tree, tree),
    max_leaves=12,
)


def leaf_of(tree, row):
    return tree if isinstance(tree, int) else leaf_of(tree[2 + (row[tree[0]] > tree[1])], row)


def credit_splits(forest, node, row, sign, totals):
    """Follow one row from a node to its leaf."""
    child = forest.children[node, int(row[forest.columns[node]] > forest.thresholds[node])]
    if child != node:
        totals[forest.columns[node]] += sign * (forest.values[child] - forest.values[node])
        credit_splits(forest, child, row, sign, totals)


def flatten(tree, nodes):
    """Append a tree's nodes. Gives its root and its depth."""
    root = len(nodes)
    nodes.append((0, 0, root, root, tree))
    if isinstance(tree, int):
        return root, 0
    (low, low_depth), (high, high_depth) = flatten(tree[2], nodes), flatten(tree[3], nodes)
    nodes[root] = (*tree[:2], low, high, root % 7)
    return root, 1 + max(low_depth, high_depth)


@given(
    st.lists(st.tuples(TREES, st.integers(0, 3)), max_size=6),
    st.sampled_from([0, 1, 31, 32, 33, 257]),
    st.integers(0, 2**32),
)
def test_scores_sum_the_leaves_and_contributions_sum_the_steps(trees, n, seed):
    rows = np.random.default_rng(seed).integers(5, size=(n, 3))
    nodes, expected = [], np.zeros((n, 4))
    tops = np.array([(*flatten(tree, nodes), k) for tree, k in trees], np.int32).reshape(-1, 3)
    for tree, k in trees:
        expected[:, k] += [leaf_of(tree, row) for row in rows.tolist()]
    columns, thresholds, *children, values = np.array(nodes, np.int32).reshape(-1, 5).T.copy()
    by_node = columns, thresholds.astype("f4"), np.stack(children, axis=1), values.astype("f4")
    forest = Forest(*tops.T.copy(), *by_node)
    scores = agreed(lambda: _backend.active.forest_scores(forest, rows.astype("f4"), 4))
    np.testing.assert_array_equal(scores, expected)

    signs = np.random.default_rng(seed).normal(size=(n, 4))
    credited = np.zeros(rows.shape)
    for row, its_signs, totals in zip(rows, signs, credited, strict=True):
        for root, _, k in tops:
            credit_splits(forest, root, row, its_signs[k], totals)
    totals = agreed(lambda: _backend.active.forest_contributions(forest, rows.astype("f4"), signs))
    np.testing.assert_allclose(totals, credited, atol=1e-9)
