"""Reading documents into the stream loop."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from cautious import MaxI
from cautious.kernels import _backend
from cautious.kernels._structures import Documents

from ..backends import agreed, assert_same


def has_repeats(rows, n_columns):
    columns = np.array([column for row in rows for column in row], np.int32)
    documents = Documents(np.cumsum([0, *map(len, rows)]), columns, np.ones(len(columns)))
    return agreed(lambda: _backend.active.has_repeats(documents, n_columns))


@given(st.lists(st.lists(st.integers(0, 30), max_size=6), max_size=8))
def test_a_repeat_is_a_column_twice_in_one_row(rows):
    assert has_repeats(rows, 31) == any(len(set(row)) < len(row) for row in rows)


@pytest.mark.parametrize("gap", [2**16 - 2, 2**16 - 1, 2**16])
def test_rows_far_apart_are_not_taken_for_one(gap):
    rows = [[1, 2], *[[0]] * gap, [1, 3], [2]]
    assert not has_repeats(rows, 4)
    assert has_repeats([*rows[:-2], [3, 3]], 4)


@given(st.integers(0, 2**32), st.integers(1, 70), st.floats(0, 1))
def test_stored_zeros_are_skipped_either_side_of_the_simd_widths(seed, n_words, share):
    rng = np.random.default_rng(seed)
    stored = sparse.csr_array(rng.integers(1, 5, (8, n_words)).astype(float))
    stored.data[rng.random(stored.nnz) < share] = 0

    def run(X):
        trace = MaxI().run(X, [0, 1, 2, 0, 1, 2, 0, 1])
        return trace.labels, trace.uncertainty

    assert_same(agreed(run, stored), run(stored.toarray()))
