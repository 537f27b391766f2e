"""The rules for thresholds, against values worked by hand, slow definitions and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cautious.kernels._thresholds import NOTHING, PREDICTION, SAMPLE
from cautious.selective._bounds import (
    RiskCurve,
    binomial_p_values,
    certified_threshold,
    miss_thresholds,
)
from cautious.selective._heuristics import (
    average_class_thresholds,
    average_threshold,
    stream_threshold,
    wary_error,
)
from cautious.selective._out_of_scope import _estimate
from cautious.selective._ranks import LEVELS, Ranks
from cautious.selective._samples import (
    Recalibration,
    RecentPredictions,
    Scope,
    packed,
    records,
    unpacked,
)


def curve_of(uncertainty, is_wrong):
    return RiskCurve.of(np.asarray(uncertainty), np.asarray(is_wrong), np.ones(len(is_wrong)))


def test_the_average_threshold_is_the_loosest_that_meets_the_target():
    """The estimates are 1 / 10, 2.3 / 20 and 3.42 / 22."""
    curve = curve_of([0.1] * 9 + [0.2] * 10 + [0.3] * 2, np.isin(np.arange(21), [9, 20]))
    thresholds = [average_threshold(curve, target) for target in (0.09, 0.1, 0.115, 0.16)]
    assert thresholds == [NOTHING, 0.1, 0.2, 0.3]


def test_thresholds_part_uncertainties_however_close():
    uncertainty = 1e-30 * (1 + np.arange(200) * 1e-9)
    assert average_threshold(curve_of(uncertainty, np.arange(200) >= 30), 0.05) == uncertainty[29]


@given(st.integers(1, 3000), st.floats(0, 1), st.floats(0.001, 0.999))
def test_p_values_are_those_of_the_binomial(n, share, target):
    wrong = round(share * n)
    p_value = binomial_p_values(np.array(wrong), np.array(n), target)
    assert p_value == pytest.approx(stats.binom.cdf(wrong, n, target), abs=1e-9)


@pytest.mark.parametrize(("n", "is_accepted"), [(44, False), (45, True)])
def test_a_certificate_takes_as_many_samples_as_the_binomial_says(n, is_accepted):
    """0.95 ** 45 is the first power below 0.1."""
    threshold = certified_threshold(curve_of(np.arange(n), np.zeros(n)), 0.05, 0.1)
    assert threshold == (n - 1 if is_accepted else NOTHING)


@pytest.mark.parametrize("n", [60, 400, 3000])
def test_an_error_just_over_the_target_is_seldom_certified(n):
    """It is the same at every threshold, so each test has its full chance of a false pass."""
    rng = np.random.default_rng(n)
    curves = (curve_of(np.arange(n), rng.random(n) < 0.0501) for _ in range(2000))
    n_accepted = sum(certified_threshold(curve, 0.05, 0.1) != NOTHING for curve in curves)
    assert 40 < n_accepted <= stats.binom.ppf(0.999, 2000, 0.1)


def test_early_mistakes_do_not_end_the_search():
    is_wrong = np.arange(5000) < 10
    assert certified_threshold(curve_of(np.arange(5000), is_wrong), 0.05, 0.1) == 4999


@given(st.integers(0, 30), st.integers(60, 3000))
def test_the_wary_error_is_close_to_clopper_and_pearsons(wrong, n):
    exact = stats.beta.ppf(0.9, wrong + 1, n - wrong)
    estimate = wary_error(*np.array([[wrong], [n], [n]], float), stats.norm.ppf(0.9)).item()
    assert 0.99 * exact <= estimate <= 1.12 * exact


@given(st.integers(0, 2**32), st.integers(0, 120))
def test_each_class_has_the_threshold_that_its_own_samples_give(seed, n):
    rng = np.random.default_rng(seed)
    predicted, uncertainty = rng.integers(3, size=n), rng.integers(1, 9, n) / 16
    is_wrong, targets = rng.random(n) < uncertainty / 2, np.array([0.2, 0.3, 1, 0.2])
    samples = records(SAMPLE, n, predicted=predicted, uncertainty=uncertainty, is_wrong=is_wrong)
    slow = [
        average_threshold(curve_of(uncertainty[predicted == k], is_wrong[predicted == k]), target)
        for k, target in enumerate(targets)
    ]
    slow[2] = 1
    assert average_class_thresholds(samples, targets, None).tolist() == slow


def test_lucky_labels_do_not_outweigh_a_stated_error():
    samples = records(SAMPLE, 200, uncertainty=[1 / 64] * 100 + [0.5] * 100)
    assert average_class_thresholds(samples, np.array([0.05]), None) == 0.5
    assert average_class_thresholds(samples, np.array([0.05]), Recalibration()) == 1 / 64
    recent = RecentPredictions(samples["uncertainty"], samples["predicted"], np.ones(200))
    assert stream_threshold(samples, recent, 0.05, Recalibration()) == 1 / 64


def test_a_miss_threshold_is_missed_as_often_as_its_limit_says():
    """A uniform probability is below a threshold with a chance of just that threshold."""
    groups, limits = np.arange(2000).repeat(19), np.full(2000, 0.2)
    samples = records(SAMPLE, len(groups), probability=np.random.default_rng(0).random(len(groups)))
    is_miss = np.ones(len(groups), bool)
    on_average = miss_thresholds(samples, groups, is_miss, limits, None)
    assert on_average.mean() == pytest.approx(0.2, abs=0.006)
    assured = miss_thresholds(samples, groups, is_miss, limits, 0.1)
    assert np.mean(assured > 0.2) == pytest.approx(stats.binom.cdf(1, 19, 0.2), abs=0.02)


def test_too_few_samples_allow_no_miss():
    groups, limits = np.arange(2).repeat(3), np.array([0.2, 0.25, 0.5, 1])
    thresholds = miss_thresholds(records(SAMPLE, 6), groups, np.zeros(6, bool), limits, None)
    assert thresholds.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("share", [0, 0.1, 0.3])
def test_out_of_scope_rows_are_counted_from_the_traffic_alone(share):
    found, true = [], []
    for rng in map(np.random.default_rng, range(20)):
        ood_score = rng.normal(size=2000)
        is_wrong = ood_score + 0.5 * rng.normal(size=2000) < -1.5
        samples = records(SAMPLE, 2000, ood_score=ood_score, is_wrong=is_wrong)
        ranks = Ranks(samples)
        is_outside = rng.random(3000) < share
        traffic = np.where(is_outside, rng.normal(-1.6, 0.62, 3000), rng.normal(size=3000))
        level = np.searchsorted(LEVELS, 0.1)
        found.append(_estimate(ranks, Scope(samples, traffic, np.ones(3000)), 0).shares[level])
        true.append(is_outside[traffic >= ranks.quantiles[level]].mean())
    assert np.mean(found) == pytest.approx(np.mean(true), rel=0.3, abs=0.002)


def test_packed_predictions_come_back():
    rng = np.random.default_rng(0)
    flags = {name: rng.integers(2, size=50) for name in ("is_repeat", "is_decision")}
    numbers = {"uncertainty": rng.random(50), "ood_score": rng.normal(size=50)}
    whole = {"key": rng.integers(2**24, size=50), "predicted": rng.integers(9, size=50)}
    predictions = records(PREDICTION, 50, **flags | numbers | whole)
    np.testing.assert_array_equal(unpacked(packed(predictions, 60))[:50], predictions)
