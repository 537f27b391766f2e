import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from cautious.kernels import _backend

from ..backends import agreed


@given(st.integers(1, 18), st.integers(1, 5), st.sampled_from([1, 300]), st.integers(0, 2**32))
def test_every_number_of_classes_gives_the_softmax_of_its_scores(n_classes, n_channels, size, seed):
    rng, n = np.random.default_rng(seed), 37
    base, counts = (
        size * rng.normal(size=(n, n_classes)),
        rng.poisson(0.7, (n, n_channels, n_classes)),
    )
    table, zeros = (
        rng.normal(size=(n_channels * n_classes, 1, n_classes)),
        np.zeros((n, n_channels), bool),
    )
    result = agreed(
        lambda: _backend.active.BayesClassifier(base, table, zeros)(np.arange(n), counts * 1.0)
    )
    expected = softmax(base + counts.reshape(n, -1) @ table[:, 0], axis=1)
    np.testing.assert_allclose(result, expected, rtol=1e-10, atol=1e-320)
