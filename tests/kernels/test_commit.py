import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cautious.kernels import commit_top_k
from cautious.kernels._threads import over_ranges

from ..backends import agreed, needs_native

confidences = st.floats(allow_nan=False) | st.sampled_from([0.0, -0.0, 0.5, np.nextafter(0.5, 1)])


def by_sorting(labels, confidence, k):
    known = [i for i, label in enumerate(labels) if label != -1]
    kept = set(sorted(known, key=lambda i: -confidence[i])[:k])
    return [label if i in kept else -1 for i, label in enumerate(labels)]


@given(st.lists(st.tuples(st.integers(-1, 3), confidences), max_size=30), st.integers(0, 32))
def test_it_keeps_what_a_stable_sort_keeps(rows, k):
    labels, confidence = [row[0] for row in rows], [row[1] for row in rows]
    assert agreed(commit_top_k, labels, confidence, k).tolist() == by_sorting(labels, confidence, k)


@pytest.mark.parametrize("step", [1.0, 2.0**-30, 2.0**-52])
@pytest.mark.parametrize("k", [1, 2500, 10**30])
def test_many_close_values(step, k):
    rng = np.random.default_rng(0)
    labels, confidence = rng.integers(-1, 3, 5000), 1 + step * rng.integers(3000, size=5000)
    assert agreed(commit_top_k, labels, confidence, k).tolist() == by_sorting(labels, confidence, k)


@needs_native
@pytest.mark.parametrize("kind", ["distinct", "ties", "one value", "sample high", "sample low"])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_sweep_commits_the_same_whatever_its_sample_shows(kind, threads):
    from cautious.kernels._native.graph.collective import recommit

    rng, m = np.random.default_rng(0), 17 * 4096
    confidence = -rng.permutation(m) // {"ties": 9000, "one value": 2 * m}.get(kind, 1) * 1.0
    confidence[::17] += {"sample high": m, "sample low": -m}.get(kind, 0)
    best, committed = rng.integers(3, size=m, dtype=np.int32), np.full(m, -1, np.int32)
    order = np.argsort(-confidence, kind="stable")
    for k in (1, m // 3, m - 1, m, m // 2, 0):
        before, expected = committed.copy(), best.copy()
        expected[order[k:]] = -1
        with over_ranges(threads) as run:
            changed = recommit(committed, best, confidence, k, run)
        np.testing.assert_array_equal(committed, expected)
        assert np.isin(np.flatnonzero(before != committed), changed).all()


def test_the_input_is_not_changed(backend):
    labels = np.array([0, 1], np.int32)
    assert commit_top_k(labels, [0.1, 0.2], 1).tolist() == [-1, 1]
    assert labels.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0], [np.nan], 1), "NaN"),
        (([0, 1], [0.5], 1), "lengths differ"),
        (([0], [0.5], -1), "k must be"),
        (([0], [0.5], 0.5), "k must be"),
        (([-2], [0.5], 1), "out of the range"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        agreed(commit_top_k, *arguments)
