import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cautious.kernels import _backend
from cautious.kernels._structures import BinnedRows, TreeLimits

from ..backends import agreed


def grow(*arguments):
    return agreed(lambda: _backend.active.grow_tree(*arguments))


def test_a_tree_worked_by_hand():
    bins = np.uint8([[0, 1, 0, 1, 1], [3, 3, 63, 63, 9]])
    rows = BinnedRows(bins, np.arange(5, dtype=np.int32), 4)
    gradients = np.int32([-4, -4, 6, 2, 1000])
    is_tried = np.ones((3, 2), bool)
    limits = TreeLimits(max_leaves=2, max_depth=8, min_rows=1, penalty=1)
    nodes, leaves = grow(rows, gradients, np.ones(5, np.int32), np.int32([0, 1]), is_tried, limits)
    assert nodes.tolist() == [
        (1, 3, 1, 0, 0, 4, 4),
        (-1, 0, 0, 1, -8, 2, 2),
        (-1, 0, 0, 1, 8, 2, 2),
    ]
    assert leaves.tolist() == [1, 1, 2, 2, 2]


@given(
    n_rows=st.integers(1, 150),
    n_columns=st.integers(1, 19),
    n_values=st.sampled_from([1, 2, 5, 64]),
    largest=st.sampled_from([2, 2**23]),
    limits=st.builds(
        TreeLimits,
        st.sampled_from([1, 2, 7, 64]),
        st.integers(0, 8),
        st.integers(1, 9),
        st.sampled_from([0.5, 1e6]),
    ),
    seed=st.integers(0, 2**32),
)
def test_each_split_is_the_best_one_allowed(n_rows, n_columns, n_values, largest, limits, seed):
    rng = np.random.default_rng(seed)
    bins = rng.integers(64 - n_values, 64, size=(n_columns + 2, n_rows), dtype=np.uint8)
    order = rng.permutation(n_rows).astype(np.int32)
    n_learned = int(rng.integers(n_rows // 2, n_rows + 1))
    gradients = rng.integers(-largest, largest, size=n_rows, dtype=np.int32)
    hessians = rng.integers(largest, size=n_rows, dtype=np.int32)
    columns = rng.permutation(len(bins))[:n_columns].astype(np.int32)
    is_tried = rng.random((2 * limits.max_leaves - 1, n_columns)) < 0.7
    rows = BinnedRows(bins, order, n_learned)
    nodes, leaves = grow(rows, gradients, hessians, columns, is_tried, limits)
    is_learned = np.isin(np.arange(n_rows), order[:n_learned])

    def score(members):
        return float(gradients[members].sum()) ** 2 / (hessians[members].sum() + limits.penalty)

    def gain(members, column, last_bin):
        left = members & (bins[column] <= last_bin)
        right = members & ~left
        if min(left.sum(), right.sum()) < limits.min_rows:
            return 0
        return score(left) + score(right) - score(members)

    def check(number, reaches, depth):
        node = nodes[number]
        members = reaches & is_learned
        sums = gradients[members].sum(), hessians[members].sum(), members.sum()
        assert node.tolist()[3:] == (depth, *sums)
        splits = [(c, b) for c in columns[is_tried[number]] for b in np.unique(bins[c][members])]
        best = max([0, *(gain(members, *split) for split in splits)])
        if node["column"] < 0:
            np.testing.assert_array_equal(leaves == number, reaches)
            assert best == 0 or depth == limits.max_depth or len(nodes) == len(is_tried)
            return
        assert depth < limits.max_depth
        assert gain(members, node["column"], node["bin"]) >= best * (1 - 1e-9) > 0
        goes_right = bins[node["column"]] > node["bin"]
        check(node["left"], reaches & ~goes_right, depth + 1)
        check(node["left"] + 1, reaches & goes_right, depth + 1)

    check(0, np.ones(n_rows, bool), 0)
