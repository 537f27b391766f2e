"""Shortcuts for a single row or a whole column give what the general way does."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from cautious._features.attributes import AttributeEncoder, take_columns
from cautious._io.attributes import read_attributes
from cautious._io.categories import canonical_text, canonical_texts
from cautious._io.cells import Cells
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


@given(st.integers(0, 1000), st.sampled_from([0.1, 0.5, 0.9]))
def test_one_row_of_numbers_is_encoded_as_it_is_among_others(seed, density):
    rng = np.random.default_rng(seed)
    numbers = np.c_[rng.normal(3, size=(30, 4)), np.ones((30, 2))] * (rng.random((30, 6)) < density)
    numbers[rng.random(numbers.shape) < 0.1] = np.nan
    attributes, rows = read_attributes(numbers), np.arange(30)
    encoder = AttributeEncoder.of(attributes, rows)
    for alone, among in zip(encoder(attributes, rows[:1]), encoder(attributes, rows), strict=True):
        assert_same(alone.values, among.values.toarray()[:1])
        assert_same(alone.missing, among.missing.toarray()[:1])


@given(st.integers(0, 5), st.integers(0, 40))
def test_words_at_the_top_of_a_column_count_as_they_do_at_its_end(n_words, n_numbers):
    cells = [f"word {i}" for i in range(n_words)] + [str(1 + i % 7) for i in range(n_numbers)]
    is_nine_in_ten = n_numbers >= max(9 * n_words, 1)
    for ordered in cells, cells[::-1]:
        column = Cells("a file", "a column", ordered, range(len(cells)))
        assert column.is_mostly_numbers == is_nine_in_ten


def test_single_rows_share_nothing():
    for indices in [1, 2], [2, 0, 2], []:
        row = csr_of(np.ones(len(indices)), np.array(indices, np.int64), None, (1, 3))
        row.sum_duplicates()
        assert isinstance(row, sparse.csr_array)
        assert_same(row, [np.bincount(np.int64(indices), minlength=3)])


@given(st.lists(CELLS, max_size=8))
def test_a_column_is_as_canonical_as_its_cells(cells):
    assert canonical_texts(cells) == [*map(canonical_text, cells)]
