"""Naive Bayes on each kind of attribute."""

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB

from cautious import ICC, Graph

from .examples import accuracy, held_out

RNG = np.random.default_rng(0)
Y = RNG.choice(3, 2000, p=[0.5, 0.3, 0.2])
FLAGS = (RNG.random((2000, 8)) < RNG.random((3, 8))[Y]).astype(float)
COUNTS = RNG.poisson(RNG.random((3, 20))[Y])
REALS = RNG.normal(RNG.normal(size=(3, 4))[Y], 1 + Y[:, None] / 2)
CODES = (Y[:, None] + RNG.geometric(0.6, (2000, 2))) % 4
TEXTS = [" ".join(f"Wörd{w}," for w in np.repeat(range(20), row)) for row in COUNTS]


def probabilities(features):
    return held_out(ICC(), Graph([], features), Y)


@pytest.mark.parametrize(
    ("features", "matrix", "peer", "tolerance"),
    [
        (FLAGS, FLAGS, BernoulliNB(), 1e-12),
        (COUNTS, COUNTS, MultinomialNB(), 1e-12),
        (TEXTS, COUNTS, MultinomialNB(), 1e-12),
        (pd.DataFrame({"abstract": TEXTS}), COUNTS, MultinomialNB(), 1e-12),
        (pd.DataFrame(CODES, dtype="category"), CODES, CategoricalNB(), 1e-12),
        (pd.DataFrame(CODES).map("New York {}".format), CODES, CategoricalNB(), 1e-12),
        (REALS, REALS, GaussianNB(), 0.01),
    ],
)
def test_it_matches_scikit_learn(features, matrix, peer, tolerance):
    expected = peer.fit(matrix[:1000], Y[:1000]).predict_proba(matrix[1000:])
    np.testing.assert_allclose(probabilities(features), expected, atol=tolerance)


def test_the_scale_and_origin_of_real_numbers_do_not_matter():
    moved = REALS * [1e-9, 1e12, -3, 1] + [0, 0, 0, 1e9]
    np.testing.assert_allclose(probabilities(moved), probabilities(REALS), atol=1e-5)


@pytest.mark.parametrize("constant", [0.1, -5, 1e30])
def test_a_constant_column_says_nothing(constant):
    padded = np.c_[REALS, np.full(2000, constant)]
    np.testing.assert_allclose(probabilities(padded), probabilities(REALS), atol=1e-6)


@pytest.mark.parametrize("matrix", [FLAGS, REALS])
def test_a_missing_value_adds_no_term(matrix):
    holed = matrix.copy()
    holed[1000:, 0] = np.nan
    np.testing.assert_allclose(probabilities(holed), probabilities(matrix[:, 1:]), atol=1e-9)


def test_a_missing_flag_is_not_a_zero_in_training():
    graph = Graph([], np.c_[[1, np.nan, np.nan, 0, 0, 1, 1]])
    on_a, on_b = 2 / 3, 2 / 5
    expected = [[on_a / (on_a + on_b), on_b / (on_a + on_b)]]
    np.testing.assert_allclose(held_out(ICC(), graph, list("aaabbb"), 6), expected)


def test_a_table_of_everything_uses_everything():
    table = pd.DataFrame(
        {
            "when": pd.to_datetime(REALS[:, 0] * 1e6 + 1.7e9, unit="s", utc=True),
            "age": pd.array(np.round(REALS[:, 1] * 5 + 40), "Int64"),
            "member": pd.array(FLAGS[:, 0] == 1, "boolean"),
            "city": np.array(list("wxyz"))[CODES[:, 0]],
            "notes": TEXTS,
            "blank": np.nan,
        }
    )
    table = table.mask(np.random.default_rng(1).random(table.shape) < 0.2)
    alone = [accuracy(ICC(), Graph([], table[[name]]), Y) for name in table]
    assert accuracy(ICC(), Graph([], table), Y) > max(alone) + 0.03
    assert np.isfinite(probabilities(table)).all()


def test_dates_are_numbers_in_any_form():
    days = pd.to_datetime(np.round(REALS[:, 0] * 400), unit="D").to_series(index=range(2000))
    expected = probabilities(pd.DataFrame({"day": days}))
    np.testing.assert_allclose(probabilities(pd.DataFrame({"day": days.dt.date})), expected)


def test_survey_answers_are_not_words():
    answers = np.random.default_rng(0).integers(5, size=(2000, 15))
    assert accuracy(ICC(), Graph([], answers), answers.sum(axis=1) > 30) > 0.85


def test_one_example_of_a_class_is_not_a_spike():
    graph = Graph([], np.c_[[-1.0, 0.2, 1.1, 0.1, 10.3, 9.0]])
    assert held_out(ICC(), graph, list("aaaab"), 5)[0, 1] > 0.99


def test_columns_are_matched_by_name():
    table = pd.DataFrame(
        {"x": REALS[:, 0], "flag": FLAGS[:, 0], "city": pd.Categorical(CODES[:, 0])}
    )
    model = ICC()
    expected = held_out(model, Graph([], table), Y)

    def predict(frame, known):
        return model.predict_proba(Graph([], frame).nodes[1000:], known)

    np.testing.assert_allclose(predict(table[["city", "flag", "x"]], None), expected)
    np.testing.assert_allclose(predict(table.assign(city=CODES[:, 0], extra=1), {}), expected)
    assert np.isfinite(predict(table.assign(city="new", x=1e99, flag=-3), {})).all()
    for frame, message in (
        (table[["x", "city"]], "'flag'"),
        (table[["x", "flag"]], "'city'"),
        (table.assign(x="high"), "'x' holds 'high', but the model reads it as a number"),
        (REALS, "2 number features"),
    ):
        with pytest.raises(ValueError, match=message):
            predict(frame, {})
