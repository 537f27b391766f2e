"""The text model's blend and calibration, against definitions, SciPy and simulated truth.

The first half calls the reference code's parts. The second reaches those steps on every backend,
by setting numbers in a model's state.
"""

import math
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from cautious import TextClassifier
from cautious.kernels._reference.text import blend, calibration
from cautious.kernels._reference.text.calibration import KNOTS
from cautious.kernels._tables import STATE

from ..backends import BACKENDS, use
from .examples import texts

FIRST_WEIGHTS = 1.0, 2.5, 0.0


def new_state(weights=FIRST_WEIGHTS):
    state = np.zeros((), STATE)
    state["blend_weights"] = weights
    return state


def prediction_of(scores, views=None):
    return blend.Prediction(views, scores, softmax(scores), int(np.argmax(scores)), True)


def uncertain_by(uncertainty):
    """Among ten classes, with the first the best."""
    return prediction_of(np.log([1 - uncertainty, *[uncertainty / 9] * 9]))


def log_loss(weights, views, y):
    return -log_softmax(views @ weights, axis=1)[np.arange(len(y)), y].mean()


def best_weights(views, y):
    bounds = list(zip(blend.LOWEST[:3], blend.HIGHEST[:3], strict=True))
    return minimize(log_loss, FIRST_WEIGHTS, (views, y), bounds=bounds).x


def straight_log2(x):
    power = math.floor(math.log2(x))
    return power + x / 2**power - 1


@pytest.mark.parametrize("unit", [1.0, 8.0])
def test_the_views_are_a_linear_score_a_relative_cosine_and_a_log_size(unit):
    rng = np.random.default_rng(0)
    profiles, coefficients, document = rng.random((4, 9)), rng.normal(size=(4, 9)), rng.random(9)
    sizes, state = np.array([3.0, 40, 7, 0]), new_state((0.7, 1.9, 0.4))
    profiles[3], state["unit"] = 0, unit  # the last class is declared, but not learned
    norms = (profiles**2).sum(axis=1)
    table = SimpleNamespace(n_classes=4, state=state, sizes=sizes, masses=sizes * unit, norms=norms)
    table.examples, table.blend = None, state
    prediction = blend.blend_views(
        table, np.array([unit * coefficients @ document, profiles @ document])
    )

    cosines = [p @ document / math.hypot(*p) / math.hypot(*document) for p in profiles[:3]]
    views = [
        [4 * coefficients[k] @ document, 3 * cosines[k] / max(cosines), 0.35 * straight_log2(n + 1)]
        for k, n in enumerate(sizes[:3])
    ]
    expected = softmax(np.dot(views, (0.7, 1.9, 0.4)))
    np.testing.assert_allclose(prediction.views[:3], views)
    np.testing.assert_allclose(prediction.probabilities, [*expected, 0])
    assert prediction.best == expected.argmax() and prediction.has_evidence

    unknown = blend.blend_views(table, np.zeros((2, 4)))
    assert unknown.best == sizes.argmax() and not unknown.has_evidence


@pytest.mark.parametrize("truth", [(2.0, 0.5, 1.0), (0.3, 1.5, -0.6), (1.0, -1.0, 0.3)])
def test_the_blend_converges_to_the_maximum_likelihood_within_its_bounds(truth):
    rng = np.random.default_rng(1)
    views = rng.normal(size=(4000, 5, 3)) + 0.5 * rng.normal(size=(4000, 5, 1))  # they correlate
    y = (views @ truth + rng.gumbel(size=(4000, 5))).argmax(axis=1)
    state = new_state()
    for row_views, label in zip(views, y.tolist(), strict=True):
        blend.fit_blend(
            state, prediction_of(row_views @ state["blend_weights"], row_views), [label]
        )
    np.testing.assert_allclose(state["blend_weights"], best_weights(views, y), atol=0.12)


@pytest.mark.parametrize(
    "truth",
    [lambda d: 0.15 + 0.8 * d, lambda d: 0.5 * d, lambda d: d],
    ids=["overconfident", "underconfident", "calibrated"],
)
def test_calibration_finds_the_true_chance_of_an_error(truth):
    rng, state = np.random.default_rng(2), new_state()
    for uncertainty in rng.uniform(0.001, 0.7, 12_000):
        calibration.recalibrate(state, uncertain_by(uncertainty), rng.random() < truth(uncertainty))
    uncertainties = np.linspace(0.05, 0.6, 12)
    calibrated = [
        calibration.uncertainty_of(state, uncertain_by(uncertainty))
        for uncertainty in uncertainties
    ]
    np.testing.assert_allclose(calibrated, truth(uncertainties), atol=0.05)


def test_the_curve_rises_even_if_the_surest_predictions_are_the_wrong_ones():
    rng, state, uncertainties = np.random.default_rng(3), new_state(), np.linspace(0.001, 0.89, 60)
    for _ in range(10):
        for uncertainty in rng.uniform(0.001, 0.89, 300):
            calibration.recalibrate(state, uncertain_by(uncertainty), uncertainty < 0.3)
        curve = [
            calibration.uncertainty_of(state, uncertain_by(uncertainty))
            for uncertainty in uncertainties
        ]
        assert (np.diff(curve) > 0).all() and curve[0] >= 0 and curve[-1] < 0.9
    assert curve[0] > 0.1  # it began at 0


def test_an_uncertainty_is_spread_so_that_the_classes_keep_their_order():
    rng, n_levelled = np.random.default_rng(4), 0
    for n in rng.integers(2, 8, 300):
        prediction = prediction_of(rng.normal(size=n) * 3)
        uncertainty = rng.uniform(0, 1 - 1 / n)
        p, raw = (
            calibration.calibrated_probabilities(prediction, uncertainty),
            prediction.probabilities,
        )
        assert p.sum() == pytest.approx(1) and p[prediction.best] == 1 - uncertainty
        assert p.min() > 0 and np.argsort(p).tolist() == np.argsort(raw).tolist()
        others = np.delete(raw, prediction.best)
        shares = uncertainty * others / others.sum()
        if shares.max() < 0.9 * (1 - uncertainty):
            np.testing.assert_allclose(np.delete(p, prediction.best), shares)
        n_levelled += shares.max() > 1 - uncertainty
    assert n_levelled > 30


X, Y = texts(4000, signal=0.25, seed=5)
N_LEARNED, POOR_WEIGHTS = 800, (8.0, 0.1, 0.0)


def altered(model, **numbers):
    state = model.to_state()
    state["learned"]["table"]["state"] |= {k: np.array(v, float) for k, v in numbers.items()}
    return TextClassifier.from_state(state)


def uncalibrated(model, weights=None):
    changes = {} if weights is None else {"blend_weights": weights}
    return altered(model, calibration_shifts=np.zeros(len(KNOTS)), **changes)


@cache
def trained(backend):
    """From weights that are far off, so that only learning them can make it good."""
    model = altered(TextClassifier().fit(X[:10], Y[:10]), blend_weights=POOR_WEIGHTS)
    return model.partial_fit(X[10:N_LEARNED], Y[10:N_LEARNED])


def views_of(model, documents):
    """Sizes by their definition. The other two, but for a constant, from when each weighs alone."""
    alone = [uncalibrated(model, 0.01 * one).predict_proba(documents) for one in np.eye(2, 3)]
    sizes = [0.35 * straight_log2(n + 1) for n in np.bincount(Y[:N_LEARNED])]
    return np.stack([*np.log(alone) / 0.01, np.tile(sizes, (len(documents), 1))], axis=2)


def weights_of(model):
    return model.to_state()["learned"]["table"]["state"]["blend_weights"]


def test_a_models_probabilities_are_the_softmax_of_its_weighted_views(backend):
    model, later = trained(backend), X[-100:]
    views = views_of(model, later)
    gaps = abs(uncalibrated(model).predict_proba(later) - softmax(views @ weights_of(model), 1))
    assert np.mean(gaps.max(axis=1) < 1e-6) > 0.9 and gaps.max() < 0.01  # near ties are levelled


def test_a_model_weighs_its_views_about_as_well_as_hindsight_would(backend):
    model, y = trained(backend), Y[-2000:]
    with use(BACKENDS[-1]):  # only the learning is on trial
        views = views_of(model, X[-2000:])
    first, learned, least = (
        log_loss(w, views, y) for w in (POOR_WEIGHTS, weights_of(model), best_weights(views, y))
    )
    assert learned - least < 0.03 and first - least > 0.3


def test_a_model_passes_its_uncertainty_through_the_broken_line(backend):
    model, later = trained(backend), X[-100:]
    heights = np.array([0.03, 0.1, 0.2, 0.28, 0.36, 0.45, 0.6, 0.8, 1])
    raw = uncalibrated(model).predict_proba(later)
    p = altered(model, calibration_shifts=heights - KNOTS).predict_proba(later)
    np.testing.assert_allclose(1 - p.max(axis=1), np.interp(1 - raw.max(axis=1), KNOTS, heights))
    np.testing.assert_allclose(p.sum(axis=1), 1)
    np.testing.assert_array_equal(p.argmax(axis=1), raw.argmax(axis=1))


def test_a_model_corrects_a_wrong_calibration(backend):
    def excess(model):
        with use(BACKENDS[-1]):
            p = model.predict_proba(X[-2000:])
        return np.mean(p.argmax(axis=1) == Y[-2000:]) - p.max(axis=1).mean()

    model = altered(trained(backend), calibration_shifts=0.3 * (1 - np.array(KNOTS)))
    before, more = excess(model), slice(N_LEARNED, N_LEARNED + 1000)
    after = excess(model.partial_fit(X[more], Y[more]))
    assert before > 0.2 and abs(after) < 0.4 * before  # a knot averages over hundreds of labels
