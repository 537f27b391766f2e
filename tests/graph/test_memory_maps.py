import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from cautious import ICC, Graph
from cautious._utils.synthetic import citations
from cautious.kernels import _backend
from cautious.kernels._structures import Links

from ..backends import agreed, assert_same, needs_native, use


@given(
    st.integers(0, 7), st.integers(0, 2**32), st.booleans(), st.sampled_from([np.int32, np.int64])
)
def test_canonical_and_symmetric_links_are_told_from_others(n, seed, is_weighted, dtype):
    rng = np.random.default_rng(seed)
    dense = np.triu(rng.integers(3, size=(n, n)), 1)
    dense = dense + dense.T + (rng.random((n, n)) < 0.03)
    dense = dense * 1.0 if is_weighted else dense > 0
    rows, columns = np.nonzero(dense)
    indptr, weights = rows.searchsorted(range(n + 1)), dense[rows, columns] if is_weighted else None
    links = Links(indptr.astype(np.int64), columns.astype(dtype), weights)
    assert agreed(lambda: _backend.active.is_canonical(links)) == (not dense.diagonal().any())
    if not dense.diagonal().any():
        assert agreed(lambda: _backend.active.is_symmetric(links)) == (dense == dense.T).all()
    if np.diff(indptr).max(initial=0) > 1:
        reversed_rows = columns[np.lexsort((-columns, rows))].astype(dtype)
        assert not agreed(
            lambda: _backend.active.is_canonical(links._replace(indices=reversed_rows))
        )


@needs_native
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_a_memory_map_with_wide_offsets_is_not_copied(tmp_path, index_type):
    rng, n = np.random.default_rng(0), 10_000
    y = rng.integers(3, size=n)
    pairs = citations(rng, y, 100 * n, 0.2)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    matrix = sparse.csr_array((np.ones(len(pairs), bool), pairs.T), shape=(n, n))
    matrix, mapped = matrix + matrix.T, sparse.csr_array((n, n))
    for name, dtype in (("indptr", np.int64), ("indices", index_type), ("data", bool)):
        np.save(tmp_path / name, getattr(matrix, name).astype(dtype))
        setattr(mapped, name, np.load(tmp_path / f"{name}.npy", mmap_mode="r"))

    def answer(links):
        graph = Graph(links)
        return ICC().fit(graph.nodes[:1000], y[:1000]).predict_proba(graph)

    with use("simd"):
        expected = answer(matrix)
        tracemalloc.start()
        Graph(mapped)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < matrix.nnz / 4
        assert_same(answer(mapped), expected)
