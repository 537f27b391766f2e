import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cautious.kernels import update_counts

from ..backends import agreed


def updated(mass, sizes, *document):
    update_counts(mass, sizes, *document)
    return mass, sizes


@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 9))),
    st.integers(0, 2),
    st.sampled_from("CF"),
)
def test_it_adds_the_documents_shares(words, label, order):
    before = np.arange(18.0).reshape((6, 3), order=order)
    indices, values = [word for word, _ in words], [count for _, count in words]
    mass, sizes = agreed(updated, before, np.ones(3), indices, values, label)

    expected = before.copy()
    for word, count in words:
        expected[word, label] += count / (sum(values) or 1)
    np.testing.assert_allclose(mass, expected, rtol=1e-14)
    assert sizes.tolist() == [1 + (k == label and any(values)) for k in range(3)]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (([0, 2], [1, 1], 0), r"indices\[1\] is 2"),
        (([0, -1], [1, 1], 0), r"indices\[1\] is -1"),
        (([0, 1], [1, -1], 0), "negative"),
        (([0, 1], [1, np.nan], 0), "NaN"),
        (([0, 1], [1e308, 1e308], 0), "out of the range"),
        (([0, 1], [1], 0), "lengths differ"),
        (([0], [1], 2), "label must be"),
        (([0], [1], -1), "label must be"),
    ],
)
def test_an_error_changes_nothing(backend, document, message):
    mass, sizes = np.zeros((2, 2)), np.zeros(2)
    with pytest.raises(ValueError, match=message):
        update_counts(mass, sizes, *document)
    assert not mass.any() and not sizes.any()


def test_it_refuses_arrays_that_it_cannot_update(backend):
    mass, frozen = np.zeros((2, 2)), np.broadcast_to(0.0, 2)
    with pytest.raises(ValueError, match=r"sizes .* read-only"):
        update_counts(mass, frozen, [0], [1], 0)
    with pytest.raises(ValueError, match="float64"):
        update_counts(mass.astype(np.float32), np.zeros(2), [0], [1], 0)
    with pytest.raises(ValueError, match="shape"):
        update_counts(mass, np.zeros(3), [0], [1], 0)
    assert not mass.any()
