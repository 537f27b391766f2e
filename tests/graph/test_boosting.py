"""Gradient boosting on histograms, beside scikit-learn's."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

from cautious._features import forests
from cautious._features.boosting import Binned, Boosting, boost
from cautious.kernels import _backend

SETTINGS = Boosting(
    max_rounds=12, patience=5, learning_rate=0.2, min_rows=15, penalty=5, column_share=1
)


def sample(n, n_classes, n_columns=4):
    """Columns with few enough values that each has its own bin, and noisy classes of one size."""
    rng = np.random.default_rng(0)
    X = rng.integers(-20, 20, size=(n, n_columns)).astype(np.float32)
    scores = X[:, 0] * X[:, 1] / 100 + X[:, 2] / 10 + rng.normal(size=n)
    return X, (scores.argsort().argsort() * n_classes // n).astype(np.int32)


def fit(X, y, settings=SETTINGS, n_hidden=0, n_classes=None, **options):
    is_hidden = np.arange(len(y)) < n_hidden
    return boost(Binned.of(X), y, n_classes or y.max() + 1, settings, 0, is_hidden, **options)


def probabilities(boosted, X):
    scores = _backend.active.forest_scores(boosted.forest, X, len(boosted.priors))
    return softmax(scores + boosted.priors, axis=1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_predicts_as_scikit_learn_does(n_classes):
    X, y = sample(1800, n_classes)
    peer = HistGradientBoostingClassifier(
        max_iter=12,
        learning_rate=0.2,
        max_leaf_nodes=16,
        max_depth=forests.MAX_DEPTH,
        min_samples_leaf=15,
        l2_regularization=5,
    )
    expected = peer.fit(X, y).predict_proba(X)
    assert expected.std(axis=0).min() > 0.1
    np.testing.assert_allclose(probabilities(fit(X, y), X), expected, atol=1e-4)


def test_contributions_add_up_to_the_scores():
    X, y = sample(600, 3)
    forest = fit(X, y).forest
    scores = _backend.active.forest_scores(forest, X, 3)
    signs = np.random.default_rng(0).normal(size=(600, 3))
    at_roots = np.bincount(forest.classes, forest.values[forest.roots])
    credited = _backend.active.forest_contributions(forest, X, signs).sum(axis=1)
    np.testing.assert_allclose(at_roots, scores.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(credited, ((scores - at_roots) * signs).sum(axis=1), atol=1e-4)


@pytest.mark.parametrize("weights", [None, np.array([1.0, 4.0])])
def test_it_keeps_the_rounds_that_do_best_on_the_hidden_rows(weights):
    X, y = sample(700, 2)
    fast = SETTINGS._replace(max_rounds=40, patience=40, learning_rate=0.6)
    stopped = fit(X, y, fast, n_hidden=300, hidden_weights=weights)
    learned_alone = [
        fit(X[300:], y[300:], fast._replace(max_rounds=n)) for n in range(stopped.n_rounds + 4)
    ]
    row_weights = None if weights is None else weights[y[:300]]
    losses = [
        log_loss(y[:300], probabilities(boosted, X[:300]), sample_weight=row_weights)
        for boosted in learned_alone
    ]
    assert 0 < np.argmin(losses) == stopped.n_rounds < 40
    expected = probabilities(learned_alone[stopped.n_rounds], X)
    np.testing.assert_allclose(probabilities(stopped, X), expected, atol=1e-5)


def test_noise_gets_only_the_rounds_that_are_required():
    X, y = sample(400, 2)
    y[:200] = 1 - y[:200]
    assert fit(X, y, n_hidden=200).n_rounds == 0
    assert len(fit(X, y, SETTINGS._replace(min_rounds=1), n_hidden=200).forest.roots) == 1


def test_sampled_columns_and_threads():
    X, y = sample(1500, 3, n_columns=80)
    settings = SETTINGS._replace(column_share=0.3, tree_share=0.5, max_rounds=25)
    boosted = fit(X, y, settings, n_hidden=500)
    assert np.mean(probabilities(boosted, X[:500]).argmax(axis=1) == y[:500]) > 0.5
    np.testing.assert_equal(fit(X, y, settings, n_hidden=500, threads=3), boosted)


def test_extreme_and_adjacent_numbers_are_told_apart():
    above_one = np.nextafter(np.float32(1), np.float32(2))
    next_above = np.nextafter(above_one, np.float32(2))
    values = [np.nan, -3e38, -1e35, 0, 1, above_one, next_above, 3e38, np.inf]
    X = np.repeat(np.float32(values), 50)[:, None]
    y = np.arange(len(X), dtype=np.int32) // 50 % 2
    boosted = fit(X, y)
    assert np.isfinite(boosted.forest.thresholds).all()
    assert probabilities(boosted, X).argmax(axis=1).tolist() == y.tolist()


def test_many_values_share_bins_equally_and_constant_columns_are_left_out():
    X = np.random.default_rng(0).lognormal(size=(6400, 3)).astype(np.float32)
    X[:, 1] = 7
    binned = Binned.of(X[:100], X[100:], columns=np.array([1, 2]))
    assert binned.columns.tolist() == [2]
    np.testing.assert_allclose(np.bincount(binned.bins[0]), np.full(64, 100), atol=1)
    np.testing.assert_array_equal(binned.bins[0], binned.thresholds[0, :-1].searchsorted(X[:, 2]))


@pytest.mark.parametrize("period", [2, 3, 4])
def test_a_column_that_repeats_in_step_with_the_rows_is_learned(period):
    """The two sides of a ledger's entries alternate like this."""
    y = (np.arange(30_000 * period) % period == 1).astype(np.int32)
    X = y[:, None].astype(np.float32)
    boosted = fit(X, y, SETTINGS._replace(max_rounds=5))
    assert probabilities(boosted, X[:2]).argmax(axis=1).tolist() == [0, 1]


def test_constant_rows_and_a_class_without_rows_give_the_prior():
    X = np.ones((8, 2), np.float32)
    boosted = fit(X, np.int32([0, 0, 0, 0, 0, 0, 1, 1]), SETTINGS._replace(max_rounds=1), 0, 3)
    assert boosted.forest.depths.tolist() == [0, 0, 0]
    np.testing.assert_allclose(probabilities(boosted, X[:1]), [[7 / 11, 3 / 11, 1 / 11]], atol=0.02)
