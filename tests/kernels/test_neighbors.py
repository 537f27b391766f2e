import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cautious.kernels import neighbor_counts

from ..backends import agreed


@given(
    st.data(),
    st.integers(0, 9),
    st.integers(1, 9) | st.sampled_from([16, 17, 255, 256]),
    st.sampled_from(["i4", "i8", "u2", ">i4"]),
)
def test_counts_are_the_weights_of_links_to_known_neighbours(data, n, n_classes, dtype):
    link = st.tuples(st.integers(0, max(n - 1, 0)), st.floats(0, 1e6))
    rows = data.draw(st.lists(st.lists(link, max_size=12), min_size=n, max_size=n))
    labels = data.draw(
        st.lists(st.integers(-1, n_classes - 1) | st.just(n_classes - 1), min_size=n, max_size=n)
    )
    weighted = data.draw(st.booleans())
    expected = np.zeros((n, n_classes))
    for node, row in enumerate(rows):
        for neighbor, weight in row:
            if labels[neighbor] != -1:
                expected[node, labels[neighbor]] += weight if weighted else 1

    indptr = np.cumsum([0, *map(len, rows)]).astype(dtype)
    indices = np.array([neighbor for row in rows for neighbor, _ in row], dtype)
    weights = [weight for row in rows for _, weight in row] if weighted else None
    counts = agreed(neighbor_counts, indptr, indices, labels, n_classes, weights)
    np.testing.assert_array_equal(counts, expected, strict=True)


@given(st.integers(0, 2**32), st.integers(1, 16), st.integers(1, 150))
def test_degrees_either_side_of_every_batch_size(seed, n_classes, n):
    rng = np.random.default_rng(seed)
    degrees = rng.choice([0, 1, 7, 31, 32, 33, 55, 56, 57, 113, 255, 256, 2047, 2048, 2049], n)
    degrees[rng.random(n) < rng.random()] %= 9
    indices, labels = rng.integers(n, size=degrees.sum()), rng.integers(-1, n_classes, n)
    expected = np.zeros((n, n_classes + 1))
    np.add.at(expected, (np.repeat(range(n), degrees), labels[indices]), 1)
    indptr = np.r_[0, degrees.cumsum()]
    counts = agreed(neighbor_counts, indptr, indices.astype(np.int32), labels, n_classes)
    np.testing.assert_array_equal(counts, expected[:, :-1])


@pytest.mark.parametrize("degree", [255, 256])
def test_a_count_does_not_wrap_at_a_byte(degree):
    indptr, indices = np.arange(5) * degree, np.zeros(4 * degree, np.int32)
    assert agreed(neighbor_counts, indptr, indices, [1] * 4, 2).tolist() == [[0, degree]] * 4


@given(st.lists(st.integers(-1, 4), max_size=4), *[st.lists(st.integers(-2, 3), max_size=3)] * 2)
def test_any_integers_give_one_count_a_known_link_or_the_same_error(indptr, indices, labels):
    try:
        counts = agreed(neighbor_counts, indptr, indices, labels, 2)
    except ValueError as error:
        assert any(name in str(error) for name in ("indptr", "indices", "labels"))
    else:
        assert counts.sum() == sum(labels[i] >= 0 for i in indices)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"indices": [1, 2]}, r"indices\[1\] is 2, out of the range 0 to 1"),
        ({"indices": [2**32, 0]}, "out of the range"),
        ({"indices": [1.0, 0.0]}, "indices must hold integers"),
        ({"indptr": [0, 1, 1]}, "end at the length"),
        ({"indptr": [0, 2, 1, 2]}, "must not decrease"),
        ({"indptr": [0, 2]}, "lengths differ"),
        ({"labels": [0, 2]}, r"labels\[1\] is 2"),
        ({"labels": [-2, 0]}, r"labels\[0\] is -2"),
        ({"labels": [[0, 1]]}, "must be 1-D"),
        ({"n_classes": 0}, "n_classes must be"),
        ({"weights": [1]}, "lengths differ"),
        ({"weights": [1, np.nan]}, "NaN"),
        ({"weights": [1, np.inf]}, "infinity"),
        ({"weights": [1, -1]}, "negative"),
        ({"indptr": [0] * 99 + [2], "labels": [0] * 99, "n_classes": 2**31 - 1}, "limit"),
    ],
)
def test_bad_input_is_named(change, message):
    good = {"indptr": [0, 1, 2], "indices": [1, 0], "labels": [0, 1], "n_classes": 2}
    with pytest.raises(ValueError, match=message):
        agreed(neighbor_counts, **good | change)


def test_strided_and_unaligned_arrays(backend):
    indices = np.frombuffer(b"\0" + np.array([1, 0], np.int32).tobytes(), np.int32, offset=1)
    counts = neighbor_counts(np.arange(6)[::2] // 2, indices, np.array([1, 0])[::-1], 2)
    assert counts.tolist() == [[0, 1], [1, 0]]
