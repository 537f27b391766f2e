"""Traffic with classes that a model's few labelled rows lack."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import cautious
from benchmarks import blank_rows
from cautious import TextClassifier
from cautious._text.label_density import label_density
from cautious.cli import main
from cautious.selective._logistic import logistic_regression
from cautious.selective._prevalence import Mixture, label_shift_weights

from .test_few_labels import WORDS, corpus, outcome, with_blanks

pytestmark = pytest.mark.filterwarnings("ignore:(much|some) of the traffic")


def without_search(model):
    """Return a copy that has only the OOD score to go by."""
    blind = copy.deepcopy(model)
    blind._fitted.labelled_rows = None
    return blind


def few_classes_of_many(seed):
    """A model of 15 labels for each of 4 classes."""
    X, y = corpus(400, seed, range(4), signal=0.3)
    rows = np.concatenate([np.flatnonzero(y == k)[:15] for k in range(4)])
    return TextClassifier(max_error=0.2).fit([X[row] for row in rows], y[rows])


def known_newsgroups(news, n_known, n_labels, seed):
    """Return a model of some of the newsgroups, 3,000 texts of all, and which are in scope."""
    traffic, others = news.take(slice(3000)), news.take(slice(3000, None))
    rng = np.random.default_rng(seed)
    known = rng.permutation(np.unique(news.labels))[:n_known]
    rows = rng.permutation(np.flatnonzero(np.isin(others.labels, known)))[:n_labels]
    model = TextClassifier(max_error=0.1).fit(*others.take(rows))
    return model, traffic, np.isin(traffic.labels, known)


@pytest.mark.parametrize("has_blanks", [False, True])
def test_the_target_holds_where_a_fifth_of_the_classes_is_unknown(has_blanks):
    together, singly, ignored = [], [], []
    for seed in range(4):
        X, y = corpus(1000 if has_blanks else 400, seed, range(12))
        model = TextClassifier(max_error=0.05).fit(X, with_blanks(y, 400))
        X, y = corpus(2500, 50 + seed, range(15))
        together.append(outcome(model.assess(X), y))
        as_ordinary = model._predictions(X).assessment(model._controller().thresholds_)
        ignored.append(outcome(as_ordinary, y))
        model.run(X[:1000], [None] * 1000)
        singly.append(outcome(model.run(X[1000:], [None] * 1500), y[1000:]))
    assert np.mean(ignored, axis=0)[2] > 0.075
    _, coverage, error = np.mean([together, singly], axis=1).T
    assert (coverage > [0.5, 0.15]).all() and (error < 0.05).all()


def test_a_batch_and_the_command_say_that_classes_are_missing(tmp_path, capsys):
    X, y = corpus(400, 0, range(12))
    model = TextClassifier(max_error=0.05).fit(X, y)
    assert model.assess(corpus(1500, 1, range(12))[0]).warnings == ()
    traffic, _ = corpus(1500, 1, range(16))
    with pytest.warns(UserWarning, match="classes that have no label"):
        assert 0.3 < model.abstains(traffic).mean() < 0.7

    rows = {"text": [*X, *traffic], "label": [*map(str, y), *[""] * 1500]}
    pd.DataFrame(rows).to_csv(tmp_path / "in.csv", index=False)
    main(["text", str(tmp_path / "in.csv"), "--max-error", "5%", "-o", str(tmp_path / "out.csv")])
    summary = capsys.readouterr().err
    assert "classes that have no label" in summary and "do not hold for them" in summary


def test_the_target_holds_on_newsgroups_of_which_a_fifth_is_unknown(data):
    news, outcomes, blind = blank_rows.read(data, "20newsgroups"), [], []
    for seed in range(6):
        model, traffic, _ = known_newsgroups(news, 16, 400, seed)
        outcomes.append(blank_rows.assess(model, traffic)[0])
        blind.append(blank_rows.assess(without_search(model), traffic)[0])
    _, coverage, error = blank_rows.pooled(outcomes)
    assert coverage > 25 and error < 10 < blank_rows.pooled(blind)[2]


def test_a_batch_that_is_mostly_of_unknown_classes_gets_no_answer(data):
    news = blank_rows.read(data, "20newsgroups")
    n_stopped_without = 0
    for seed in range(10):
        model, traffic, is_known = known_newsgroups(news, 6, 90, seed)
        with pytest.warns(UserWarning, match="Audit it"):
            assert model.abstains(traffic.texts).all()
        assert np.mean(model.assess(traffic.texts[is_known]).reasons == "unfamiliar") < 0.1
        n_stopped_without += without_search(model).abstains(traffic.texts).all()
    assert n_stopped_without < 10


def test_a_model_of_one_huge_class_and_one_small_one_finds_a_third():
    model = TextClassifier(max_error=0.1).fit(*corpus(200, 0, [0, 0, 0, 0, 1]))
    X, y = corpus(1500, 1, [0, 0, 0, 0, 1])
    assert outcome(model.assess(X), y)[1] > 0.9
    X, y = corpus(1500, 1, [0, 0, 0, 0, 1, 2])
    _, coverage, error = outcome(model.assess(X), y)
    assert coverage > 0.3 and error < 0.1 < np.mean(y == 2)


def test_ordinary_reviews_are_answered_as_well_in_small_batches(data):
    reviews, together, apart = blank_rows.read(data, "clothing"), [], []
    for start in range(0, 14_400, 1800):
        model = TextClassifier(max_error=0.05).fit(*reviews.take(slice(start, start + 300)))
        traffic = reviews.texts[start + 300 : start + 1800]
        together.append(1 - model.abstains(traffic).mean())
        apart += [1 - model.abstains(part).mean() for part in np.split(traffic, 5)]
    assert np.mean(apart) > 0.9 * np.mean(together) > 0.35


def test_a_stream_stops_while_it_is_mostly_of_unknown_classes(data, tmp_path):
    news = blank_rows.read(data, "20newsgroups")
    model, traffic, _ = known_newsgroups(news, 6, 90, seed=3)
    blind, in_one_call, unused = without_search(model), copy.deepcopy(model), copy.deepcopy(model)
    texts, no_labels = traffic.texts[:800], [None] * 800
    abstained = [model.decide(text).abstain for text in texts]
    assert all(abstained[285:]) and not blind.run(texts, no_labels).abstained[300:].all()
    assert model.status().n_decided == 800
    assert in_one_call.run(texts, no_labels).abstained.tolist() == abstained

    model.save(tmp_path / "model")
    loaded = cautious.load(tmp_path / "model")
    assert loaded.run(traffic.texts[800:1000], no_labels[:200]).abstained.all()
    others = news.take(slice(3000, None))
    in_scope = others.texts[np.isin(others.labels, model.classes_)][:3000]
    ordinary, recovered = (each.run(in_scope, [None] * 3000) for each in (unused, model))
    assert recovered.abstained[-500:].mean() < ordinary.abstained[-500:].mean() + 0.05 < 0.8


def test_what_a_stream_found_goes_with_the_labelled_rows():
    model = TextClassifier(max_error=0.05).fit(*corpus(300, 0))
    model.run(corpus(400, 1, range(20))[0], [None] * 400)
    assert model._fitted.monitor.history.scope_odds
    model.partial_fit(*corpus(300, 2, range(6, 20)), calibrate=False)
    assert not model._fitted.monitor.history.scope_odds


def stopped_model():
    """Return a model whose stream has been mostly of unknown classes."""
    model = TextClassifier(max_error=0.1).fit(*corpus(150, 0))
    assert model.run(corpus(900, 1, range(18))[0], [None] * 900).abstained[-400:].all()
    return model


def coverage_of(model, n, seed):
    return 1 - model.run(corpus(n, seed)[0], [None] * n).abstained.mean()


def test_a_stop_ends_with_the_label_that_outdates_the_rows(tmp_path):
    model, (X, y) = stopped_model(), corpus(1000, 2)
    singly = copy.deepcopy(model)
    whole = copy.deepcopy(model).run(X, y).abstained
    assert whole[:16].all() and not whole.all()
    assert [singly.run([x], [k]).abstained[0] for x, k in zip(X, y, strict=True)] == [*whole]

    model.run(X[:16], y[:16])
    assert not model._fitted.monitor.history.scope_odds


@pytest.mark.parametrize("n_rows", [20, 300])
def test_a_model_that_is_loaded_for_each_small_job_recovers_from_a_stop(n_rows, tmp_path):
    model, coverages = stopped_model(), []
    model._fitted.recent_rows.age += 6000 * (n_rows < 25)  # such jobs are never searched
    for job in range(1500 // n_rows):
        model.save(tmp_path / "model")
        model = cautious.load(tmp_path / "model")
        coverages.append(coverage_of(model, n_rows, 10 + job))
    assert coverages[0] == 0 and coverages[-1] > 0.5


def test_a_rebuilt_model_takes_over_what_the_stream_has_found():
    fresh, stopped = TextClassifier(max_error=0.1).fit(*corpus(150, 0)), stopped_model()
    rebuilt = copy.deepcopy(fresh)
    rebuilt._adopt_traffic(stopped)
    assert rebuilt._fitted.monitor.history.scope_odds == stopped._fitted.monitor.history.scope_odds
    assert coverage_of(rebuilt, 100, 2) == 0 < coverage_of(fresh, 100, 2)
    stopped._adopt_traffic(fresh)
    assert coverage_of(stopped, 100, 3) > 0.5


def test_a_streams_stop_leaves_a_batch_to_be_judged_by_itself():
    assert stopped_model().abstains(corpus(150, 2)[0]).mean() < 0.5


def test_any_two_classes_with_labels_are_enough_for_a_search():
    descriptions = {k: WORDS[1000 + 150 * k] for k in range(6)}
    model = TextClassifier(descriptions=descriptions).fit(*corpus(100, 0, [0, 5]))
    assert model._fitted.labelled_rows


def test_a_class_that_is_learned_after_the_fit_is_not_unknown():
    model = TextClassifier(max_error=0.1).fit(*corpus(500, 0, range(5)))
    model.partial_fit(*corpus(50, 1, [5]), calibrate=False)
    X, y = corpus(1200, 2)
    assert model._fitted.current_labelled_rows() and model.abstains(X)[y == 5].mean() < 0.6


def test_a_class_that_is_commoner_in_the_traffic_is_not_unknown():
    for seed in range(5):
        model = TextClassifier(max_error=0.1).fit(*corpus(150, seed))
        traffic, _ = corpus(1000, 50 + seed, [0] * 20 + [1, 2, 3, 4, 5])
        assert np.mean(model.assess(traffic).reasons == "unfamiliar") < 0.1


def test_the_labelled_rows_are_saved_until_the_model_learns_more(tmp_path):
    model = few_classes_of_many(0)
    traffic, _ = corpus(1200, 50, [0, 1, 2, 3, 0, 1, 4, 5, 4, 5], signal=0.3)
    model.save(tmp_path / "model")
    loaded = cautious.load(tmp_path / "model")
    found = [each._predictions(traffic, is_traffic=True).records for each in (model, loaded)]
    assert np.array_equal(*found) and found[0]["out_of_scope"].mean() > 0.1

    model.partial_fit(*corpus(200, 1, range(14), signal=0.3), calibrate=False)
    as_traffic = model._predictions(traffic, is_traffic=True)
    assert np.array_equal(as_traffic.records, model._predictions(traffic).records)
    model.save(tmp_path / "model")
    assert cautious.load(tmp_path / "model")._fitted.labelled_rows is None


@pytest.mark.parametrize(
    "X",
    [[f"same {n}" for n in range(300)], WORDS[3000:3300].tolist(), [""] * 300, ["the same"] * 300],
)
def test_traffic_without_topics_gets_no_answer(X):
    model = few_classes_of_many(0)
    assert model.abstains(X).all() and model.run(X, [None] * 300).abstained.all()


def test_label_density_is_the_labelled_share_of_a_walk():
    rng = np.random.default_rng(0)
    directions, weights = normalize(rng.normal(size=(100, 4))), rng.random(30) + 0.5
    folds = rng.integers(5, size=30)
    similarity = directions @ directions.T - 9 * np.eye(100)
    links = np.argsort(np.argsort(-similarity)) < 10
    links = links.astype(float) + links.T
    step = links / links.sum(axis=1, keepdims=True)
    visits = sum(np.linalg.matrix_power(step, n) for n in range(1, 9))

    of_others = visits * (np.subtract.outer(range(100), range(100)) % 32 != 0)
    shares = of_others[:, :30] @ weights / (of_others @ np.r_[weights, np.ones(70)])
    kept = weights * (folds[:, None] != folds)
    labelled = (visits[:30, :30] * kept).sum(axis=1) * weights.sum() / kept.sum(axis=1)
    as_unknown = labelled / (labelled + visits[:30, 30:].sum(axis=1))
    expected = np.r_[shares, as_unknown] / np.average(shares[:30], weights=weights)
    np.testing.assert_allclose(np.r_[label_density(directions, weights, folds)], expected, 1e-4)


def test_logistic_regression_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(500, 3))
    outcomes = rng.random(500) < expit(inputs @ [2, -1, 0] - 2)
    peer = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-9)
    peer.fit(np.c_[np.ones(500), inputs], outcomes)
    line = logistic_regression(inputs, outcomes, np.zeros(4), 2.0)
    np.testing.assert_allclose(line, peer.coef_[0], atol=1e-3)


@pytest.mark.parametrize("share", [0, 0.15, 0.4])
def test_a_mixture_of_two_normals_is_recovered(share):
    rng = np.random.default_rng(0)

    def scores(is_outside):  # the log likelihood ratio of normals that are 2 apart
        return rng.normal(np.where(is_outside, 2, -2), 2)

    is_outside = rng.random(3000) < share
    traffic, inside, outside = map(scores, (is_outside, np.zeros(1000), np.ones(1000)))
    chances = Mixture.of(traffic, inside, np.ones(1000), outside, n_classes=50).chances(traffic)
    assert chances.mean() == pytest.approx(share, abs=0.04)
    is_low = traffic < 0
    assert chances[is_low].mean() == pytest.approx(is_outside[is_low].mean(), abs=0.03)
    assert Mixture.of(traffic, inside, np.ones(1000), inside + 0.1, n_classes=50) is None


def test_label_shift_is_told_through_noisy_predictions():
    rng = np.random.default_rng(0)

    def predicted(true):
        return np.where(rng.random(len(true)) < 0.7, true, rng.integers(4, size=len(true)))

    true, shares = np.arange(2000) % 4, [0.7, 0.1, 0.1, 0.1]
    weights = label_shift_weights(true, predicted(true), predicted(rng.choice(4, 4000, p=shares)))
    np.testing.assert_allclose(np.bincount(true, weights) / 2000, shares, atol=0.05)
    assert (label_shift_weights(true, predicted(true), predicted(true)) == 1).all()
