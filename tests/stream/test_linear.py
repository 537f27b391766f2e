from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from cautious import AROW, PassiveAggressive, Perceptron

from ..backends import agreed
from .examples import columns, streams, topics

models = st.sampled_from(
    [Perceptron(), PassiveAggressive(), PassiveAggressive(C=0.01), AROW(), AROW(r=30)]
)


def textbook(model, X, y):
    """Dense weights for each class, and every model kept for the average."""
    weights = defaultdict(lambda: np.zeros(X.shape[1]))
    variances = defaultdict(lambda: np.ones(X.shape[1]))
    history, met = [], {}
    for x, labels in zip(X, y, strict=True):
        met |= dict.fromkeys(labels)
        scores = {k: round(weights[k] @ x, 11) for k in met}
        true_class = min((k for k in met if k in labels), key=scores.get)
        rival = max((k for k in met if k not in labels), key=scores.get, default=None)
        signs = {true_class: 1} if rival is None else {true_class: 1, rival: -1}
        margin = sum(sign * weights[k] @ x for k, sign in signs.items())
        loss, spread = max(0, 1 - margin), sum(variances[k] @ x**2 for k in signs)
        for k, sign in signs.items():
            if isinstance(model, Perceptron):
                weights[k] = weights[k] + sign * x * (margin <= 0)
            elif isinstance(model, PassiveAggressive):
                weights[k] = weights[k] + sign * x * min(model.C, loss / spread)
            elif loss > 1e-12:
                beta = 1 / (spread + model.r)
                weights[k] = weights[k] + sign * loss * beta * variances[k] * x
                variances[k] = variances[k] - beta * (variances[k] * x) ** 2
        history.append(weights.copy())
    kept = history if model.average else history[-1:]
    return np.mean([[past[k] for k in sorted(met)] for past in kept], axis=0)


@given(models, st.booleans(), streams())
def test_weights_are_the_textbooks(model, average, stream):
    rows = [(x, labels) for x, labels in zip(*stream, strict=True) if x.any() and labels]
    rows += [(np.ones_like(stream[0][0]), [label]) for label in (2, 3, 4)]
    X, y = np.array([x for x, _ in rows]), [labels for _, labels in rows]
    model = clone(model).set_params(average=average)
    scores = agreed(lambda: model.fit(X, y).decision_function(np.eye(X.shape[1])))
    np.testing.assert_allclose(scores.T, textbook(model, X, y), atol=1e-9)


def test_declared_classes_are_rivals_from_the_start(backend):
    model = PassiveAggressive().partial_fit([[2, 0]], ["a"], classes=["a", "b"])
    model.partial_fit([[0, 1]], ["b"])
    assert model.decision_function(np.eye(2)).tolist() == [-0.5, 1]


@pytest.mark.parametrize("model", [Perceptron, PassiveAggressive, AROW])
def test_lockstep_on_a_long_stream(model):
    X, y = topics(n=1500, n_classes=21, n_words=300, length=12)
    labels, *_ = agreed(lambda: columns(model(average=True, b=1, random_state=0).run(X, y)))
    assert np.mean(labels[1000:] == y[1000:]) > 0.2


def test_it_asks_with_chance_b_over_b_plus_margin(backend):
    model = Perceptron(b=2, random_state=0).fit([[3, 0], [0, 3]], ["a", "b"])
    decision = model.decide([0, 1])
    assert (decision.scores, decision.ask_probability, decision.uncertainty) == (
        (-3, 3),
        0.25,
        1 / 6,
    )
    asked = model.run(np.tile([0, 1], (4000, 1)), [None] * 4000).asked
    assert asked.mean() == pytest.approx(0.25, abs=0.025)
    assert model.set_params(b=None).run(np.eye(2), [None] * 2).asked.all()


def test_the_seed_decides_what_is_asked():
    X, y = topics()
    first, again, other = (AROW(b=0.5, random_state=seed).run(X, y).asked for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


@pytest.mark.parametrize("model", [Perceptron(), PassiveAggressive(C=np.inf), AROW(r=1e-300)])
def test_extreme_counts_stay_finite(backend, model):
    X, y = topics(n=60)
    X = X * np.random.default_rng(0).choice([1e-300, 1, 1e98], (60, 1))
    assert np.isfinite(model.set_params(average=True).fit(X, y).decision_function(X)).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Perceptron(b=0), "b must be above 0"),
        (Perceptron(average=2), "average"),
        (Perceptron(random_state="x"), "random_state"),
        (PassiveAggressive(C=-1), "C must be"),
        (AROW(r=0), "r must be above 0"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.learn([1], "a")


def test_averaging_cannot_be_switched_midway():
    model = AROW().fit(np.eye(2), [0, 1]).set_params(average=True)
    with pytest.raises(ValueError, match="average cannot change"):
        model.decide([1, 0])
    assert model.fit(np.eye(2), [0, 1]).decide([0, 1]).label == 1


def test_a_stream_sorted_by_class_warns():
    X, y = topics()
    with pytest.warns(UserWarning, match="sorted by class"):
        AROW().fit(X[np.argsort(y)], np.sort(y))


@pytest.mark.parametrize("scale", [1e-7, 100])
def test_ties_do_not_depend_on_the_size_of_counts(scale):
    X, y = topics(n=60, n_words=3, length=2)
    expected = Perceptron().run(X, y).labels.tolist()
    assert agreed(lambda: Perceptron().run(X * scale, y).labels).tolist() == expected
    agreed(lambda: Perceptron(average=True).run(X * scale, y).labels)
