"""Shortcuts for a single row or a whole column give what the general way does."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from cautious._features.attributes import take_columns
from cautious._io.categories import canonical_text, canonical_texts
from cautious._utils.matrices import csr_of, from_dense, stacked

ROWS = st.lists(st.sampled_from([0, 0, 1, -2.5, np.nan]), max_size=6).map(
    lambda row: np.array([row])
)
SPELLINGS = "True", "false", "TRUE", "7.0", "007", "-1.50", "e\u0301", "a\x1f", "a\xa0", ""
CELLS = st.one_of(
    st.text(max_size=4), st.sampled_from(SPELLINGS), st.none(), st.booleans(), st.integers(0, 2)
)


def assert_same(matrix, expected):
    matrix.check_format(full_check=True)
    assert matrix.nnz == np.count_nonzero(expected)
    np.testing.assert_array_equal(matrix.toarray(), expected)


@given(st.lists(ROWS, min_size=1, max_size=4), st.integers(1, 2), st.randoms())
def test_small_matrices_equal_their_dense_forms(rows, height, random):
    blocks = [row.repeat(height, axis=0) for row in rows]
    whole = np.hstack(blocks)
    joined = stacked([*map(from_dense, blocks)], axis=1)
    assert_same(joined, whole)
    columns = np.array(random.sample(range(whole.shape[1]), whole.shape[1] // 2), np.int64)
    assert_same(take_columns(joined, columns), whole[:, columns])


def test_single_rows_share_nothing():
    for indices in [1, 2], [2, 0, 2], []:
        row = csr_of(np.ones(len(indices)), np.array(indices, np.int64), None, (1, 3))
        row.sum_duplicates()
        assert isinstance(row, sparse.csr_array)
        assert_same(row, [np.bincount(np.int64(indices), minlength=3)])


@given(st.lists(CELLS, max_size=8))
def test_a_column_is_as_canonical_as_its_cells(cells):
    assert canonical_texts(cells) == [*map(canonical_text, cells)]
