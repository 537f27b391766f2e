from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cautious.kernels import _backend, sample_categorical

from ..backends import agreed


def uniforms(seed, start, n):
    return _backend.active.uniforms(seed, start, n)


@given(st.integers(1, 12), st.data())
def test_it_takes_the_first_class_past_the_uniform(n_classes, data):
    one_row = st.lists(st.integers(0, 7), min_size=n_classes, max_size=n_classes).filter(any)
    rows, draws, expected = [], [], []
    for weights in data.draw(st.lists(one_row, min_size=1, max_size=9)):
        rows.append([weight / sum(weights) for weight in weights])
        sums = list(accumulate(rows[-1]))
        draws.append(min(data.draw(st.floats(0, 1) | st.sampled_from(sums)), 1))
        last = max(k for k, weight in enumerate(weights) if weight)
        expected.append(next((k for k, total in enumerate(sums) if total > draws[-1]), last))
    assert agreed(sample_categorical, rows, draws).tolist() == expected


def test_a_short_sum_never_picks_an_impossible_class():
    assert agreed(sample_categorical, [[0.1] * 10 + [0]], [1 - 2**-53]).tolist() == [9]


def test_frequencies_match_the_probabilities(backend):
    p, n = np.array([0.5, 0, 0.3, 0.19, 0.01]), 200_000
    counts = np.bincount(sample_categorical(np.tile(p, (n, 1)), uniforms(7, 0, n)))
    assert counts[1] == 0
    assert stats.chisquare(counts[p > 0], n * p[p > 0]).pvalue > 0.001


@given(st.integers(0, 2**64 - 1), st.integers(0, 2**62))
def test_uniforms_are_splitmix64(seed, start):
    expected = []
    for position in range(start, start + 3):
        z = (seed + (position + 1) * 0x9E3779B97F4A7C15) % 2**64
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            z = (z ^ z >> shift) * factor % 2**64
        expected.append((z ^ z >> 31) >> 11)
    drawn = agreed(lambda: (uniforms(seed, start, 3) * 2**53).astype(np.int64))
    assert drawn.tolist() == expected


@pytest.mark.parametrize("row", range(9))
@pytest.mark.parametrize("column", range(3))
def test_an_odd_number_is_found_in_any_cell(row, column):
    rows, draws = np.full((9, 3), 0.5), np.full(9, 0.25)
    for odd, message in [(-1e-300, "negative"), (np.nan, "NaN"), (np.inf, "infinity")]:
        rows[row, column] = odd
        with pytest.raises(ValueError, match=message):
            agreed(sample_categorical, rows, draws)
    rows[row, column] = -0.0
    assert agreed(sample_categorical, rows, draws).tolist() == (rows[:, 0] == 0).tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 0], [0, 0], [0, 0], [0, 1]], [0.5] * 4), "row 1 of probabilities is all zero"),
        (([[1e308, 1e308]], [0.5]), "out of the range"),
        (([[0, 1]], [1.5]), "uniforms contains 1.5"),
        (([[0, 1]], [0.5, 0.5]), "lengths differ"),
        (([0, 1], [0.5]), "must be 2-D"),
        (([[]], [0.5]), "at least one"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        agreed(sample_categorical, *arguments)
