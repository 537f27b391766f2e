from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import jensenshannon
from scipy.special import rel_entr
from scipy.stats import entropy

from cautious.kernels import js_divergence, merge_costs

from ..backends import agreed


@st.composite
def models(draw):
    """Mass, sizes and a document, with word and class counts either side of the SIMD widths."""
    n_words, n_classes = draw(st.integers(1, 17)), draw(st.integers(1, 17))
    counts = arrays(np.int64, n_words, elements=st.integers(0, 9), fill=st.nothing())
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    sizes = rng.choice([1, 1, 2, 5, 1000], n_classes).astype(float)
    mass = rng.random((n_words, n_classes)) * rng.integers(2, size=(n_words, n_classes))
    mass[rng.integers(n_words, size=n_classes), range(n_classes)] += 0.1
    return mass / mass.sum(axis=0) * sizes, sizes, draw(counts.filter(np.any))


def dense_js(p, q, weight):
    return entropy(weight * p + (1 - weight) * q) - weight * entropy(p) - (1 - weight) * entropy(q)


@given(models())
def test_the_sparse_cost_is_the_dense_divergence(model):
    mass, sizes, counts = model
    words = np.flatnonzero(counts)
    expected = [
        (n + 1) * dense_js(column / n, counts / counts.sum(), n / (n + 1))
        for column, n in zip(mass.T, sizes, strict=True)
    ]
    costs = agreed(merge_costs, mass, sizes, words, counts[words])
    np.testing.assert_allclose(costs, expected, rtol=0, atol=1e-10)


@given(models())
def test_the_cheapest_class_maximises_mutual_information(model):
    mass, sizes, counts = model
    information = []
    for k in range(len(sizes)):
        joint = mass.copy()
        joint[:, k] += counts / counts.sum()
        joint /= joint.sum()
        information.append(rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum())
    costs = agreed(merge_costs, mass, sizes, np.arange(len(counts)), counts)
    assert information[costs.argmin()] == pytest.approx(max(information), abs=1e-13)


@given(models(), st.randoms(use_true_random=False))
def test_order_scale_and_repeats_make_no_difference(model, random):
    mass, sizes, counts = model
    words = np.repeat(np.arange(len(counts)), counts).tolist()
    random.shuffle(words)
    np.testing.assert_allclose(
        agreed(merge_costs, mass, sizes, words, np.full(len(words), 0.1)),
        merge_costs(mass, sizes, np.arange(len(counts)), counts),
        atol=1e-12,
    )


@given(st.floats(0, 15), st.floats(-320, 0), st.floats(-320, 0))
def test_no_digits_are_lost_at_any_scale(log_size, log_mass, log_count):
    size, count = round(10**log_size), 10**log_count
    mass = [size * 10**log_mass / 2, size / 2]
    with localcontext(prec=60):

        def gain(a, b):
            return sum(sign * z * z.ln() for sign, z in ((1, a + b), (-1, a), (-1, b)) if z)

        shares = [Decimal(c) / (Decimal(count) + 1) for c in (count, 1)]
        exact = gain(Decimal(size), Decimal(1)) - sum(map(gain, map(Decimal, mass), shares))
    cost = agreed(merge_costs, np.c_[mass], [size], [0, 1], [count, 1])
    assert cost[0] == pytest.approx(float(exact), rel=0, abs=5e-14)


def test_an_empty_class_costs_infinity_and_an_empty_document_is_finite():
    costs = agreed(merge_costs, [[1.0, 0.0]], [1, 0], [], [])
    assert costs.tolist() == [pytest.approx(2 * np.log(2)), np.inf]


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), min_size=1), st.floats(0, 1))
def test_js_divergence_is_its_definition(pairs, weight):
    p, q = np.array([*pairs, (1, 1)]).T
    expected = dense_js(p / p.sum(), q / q.sum(), weight)
    assert agreed(js_divergence, p, q, weight) == pytest.approx(expected, abs=1e-12)


def test_js_divergence_matches_scipy():
    p, q = [0.1, 0.9, 0], [0.5, 0.25, 0.25]
    assert agreed(js_divergence, p, q) == pytest.approx(jensenshannon(p, q) ** 2)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (js_divergence, ([1, 0], [0, 0]), "q sums to zero"),
        (js_divergence, ([1, 0], [1]), "lengths differ"),
        (js_divergence, ([1, -1], [1, 0]), "negative"),
        (js_divergence, ([1], [1], 1.5), "weight must be"),
        (js_divergence, ([1], [1], np.nan), "weight must be"),
        (merge_costs, ([[np.nan]], [1], [0], [1]), "mass contains NaN"),
        (merge_costs, ([[1]], [-1], [0], [1]), "sizes has the negative"),
        (merge_costs, ([[1]], [1], [1], [1]), "out of the range"),
        (merge_costs, ([1], [1], [0], [1]), "shape"),
    ],
)
def test_bad_input_is_named(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        agreed(function, *arguments)
