import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cautious.kernels._structures import Rows

from ..backends import BACKENDS, use

WIDTHS = st.integers(0, 10) | st.sampled_from([15, 16, 17, 31, 32, 33, 63, 64, 65, 97, 256])


def case(seed, width, is_weighted):
    """Links as rows and as a dense matrix, values for more rows than have links, and some nodes."""
    rng = np.random.default_rng(seed)
    n, more = rng.integers(1, 40, 2)
    dense = (rng.random((n, n + more)) < rng.random((n, 1)) ** 3).astype(np.float32)
    dense *= rng.uniform(0.1, 3, dense.shape) if is_weighted else 1
    indptr, indices = np.r_[0, (dense > 0).sum(axis=1).cumsum()], dense.nonzero()[1]
    links = Rows(indptr, indices.astype(np.int32), dense[dense > 0] if is_weighted else None)
    values = rng.standard_normal((n + more, width), np.float32)
    return rng, links, dense, values, rng.integers(n, size=rng.integers(50))


@given(st.integers(0, 2**32), WIDTHS, st.booleans(), st.tuples(*[st.booleans()] * 3))
def test_propagation_is_a_matrix_product(seed, width, is_weighted, given):
    rng, links, dense, values, nodes = case(seed, width, is_weighted)
    shapes = len(dense), len(dense), (len(nodes), width)
    terms = [rng.standard_normal(shape, np.float32) for shape in shapes]
    plain = np.ones(shapes[0]), np.zeros(shapes[1]), np.zeros(shapes[2])
    scale, self_weights, base = (a if g else b for a, b, g in zip(terms, plain, given, strict=True))
    expected = scale[nodes, None] * (
        dense[nodes] @ values + self_weights[nodes, None] * values[nodes]
    )
    results = []
    for name in BACKENDS:
        results.append(np.full(shapes[2], np.nan, np.float32))
        with use(name) as backend:
            optional = (term if g else None for term, g in zip(terms, given, strict=True))
            backend.propagate(links, values, nodes, *optional, results[-1])
        np.testing.assert_allclose(results[-1], expected + base, atol=1e-4, rtol=1e-5)
    for result in results[1:]:
        np.testing.assert_array_equal(result, results[0])  # no backend rounds its own way


@given(st.integers(0, 2**32), WIDTHS, st.booleans())
def test_summaries_are_those_of_each_nodes_neighbours(seed, width, is_weighted):
    _, links, dense, values, nodes = case(seed, width, is_weighted)
    expected = np.zeros((len(nodes), 4, width))
    for summary, weights in zip(expected, dense[nodes].astype(float), strict=True):
        if len(near := values[weights > 0]):
            mean = weights @ values / weights.sum()
            variance = weights @ (values - mean) ** 2 / weights.sum()
            summary[:] = mean, np.sqrt(variance), near.max(axis=0), near.min(axis=0)
    for name in BACKENDS:
        with use(name) as backend:
            summaries = np.full(expected.shape, np.nan, np.float32)
            backend.summarize(links, values, nodes, summaries)
        np.testing.assert_allclose(summaries, expected, atol=1e-4)


def test_equal_neighbours_have_no_deviation():
    links = Rows(np.array([0, 1000]), np.arange(1000, dtype=np.int32), None)
    for name in BACKENDS:
        with use(name) as backend:
            summaries = np.empty((1, 4, 1), np.float32)
            backend.summarize(links, np.full((1000, 1), 7.3, np.float32), np.array([0]), summaries)
        assert summaries.ravel().tolist() == np.float32([7.3, 0, 7.3, 7.3]).tolist()
