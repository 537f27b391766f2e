"""TextClassifier's targets on traffic unlike its labels, by simulation where the truth is known."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import cautious
from cautious import Decision, MaxI, TextClassifier

from ..backends import agreed, needs_native, use
from .examples import WORDS, spelt, texts

pytestmark = needs_native  # the streams are long; the last test holds the reference to them


@pytest.fixture(autouse=True, scope="module")
def _compiled():
    with use("simd"):
        yield


def tickets(n, shares, seed, signal=0.35):
    """Each class has 40 words, and borrows from any other. The rest are common to all."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), n, p=np.divide(shares, np.sum(shares)))
    owners = np.where(
        rng.random((n, 12)) < 0.2, rng.integers(len(shares), size=(n, 12)), y[:, None]
    )
    class_words = 1000 + 40 * owners + rng.integers(40, size=(n, 12))
    words = np.where(rng.random((n, 12)) < signal, class_words, 1000 * rng.random((n, 12)) ** 3)
    return np.array([" ".join(row) for row in WORDS[words.astype(int)]], object), y


def both_ways(model, X):
    """The labels and abstentions for rows taken together, and one at a time."""
    return model.assess(X), copy.deepcopy(model).run(X, [None] * len(X))


def error(assessment, y):
    answered = ~assessment.abstained
    return (assessment.labels != y)[answered].sum() / max(answered.sum(), 1)


KNOWN, WITH_OUT_OF_SCOPE = [1, 1, 1, 1, 0] * 3, [1] * 15


def test_the_target_holds_when_a_fifth_of_the_traffic_fits_no_class():
    errors, coverage = [], []
    for seed in range(8):
        model = TextClassifier(max_error=0.05).fit(*tickets(3000, KNOWN, seed))
        X, y = tickets(2500, WITH_OUT_OF_SCOPE, 100 + seed)
        is_out_of_scope, ways = y % 5 == 4, both_ways(model, X)
        errors.append([error(assessment, y) for assessment in ways])
        coverage.append([np.mean(~assessment.abstained[~is_out_of_scope]) for assessment in ways])
        assert np.mean(ways[0].reasons[is_out_of_scope] == "unfamiliar") > 0.7
    assert np.max(np.mean(errors, axis=0)) < 0.055 and np.max(errors) < 0.075
    assert np.min(coverage) > 0.55


def test_ordinary_traffic_is_seldom_called_unfamiliar():
    for seed in range(8):
        model = TextClassifier(max_error=0.05).fit(*tickets(3000, KNOWN, seed))
        X, y = tickets(1500, KNOWN, 100 + seed)
        assert np.mean(model.assess(X).reasons == "unfamiliar") < 0.04
        assert all(
            np.mean(~f.abstained) > 0.85 and error(f, y) < 0.065 for f in both_ways(model, X)
        )


def test_a_small_batch_is_judged_with_the_recent_traffic_and_a_large_one_alone():
    model = TextClassifier(max_error=0.05).fit(*tickets(3000, KNOWN, 0))
    X, _ = tickets(600, KNOWN, 1)

    def in_tens():
        return np.mean([model.abstains(part) for part in np.split(X, 60)])

    whole, before = model.abstains(X), in_tens()
    model.run(tickets(600, [1, 1, 1, 1, 4] * 3, 2)[0], [None] * 600)
    assert (model.abstains(X) == whole).all()
    with pytest.warns(UserWarning, match="Audit it"):
        assert in_tens() > before + 0.1


def test_being_asked_the_same_again_is_no_evidence():
    model = TextClassifier(max_error=0.05).fit(*tickets(3000, KNOWN, 0))
    (X, _), out_of_scope = tickets(400, KNOWN, 1), tickets(1, [0, 0, 0, 0, 1] * 3, 2)[0]
    once = model.abstains(np.r_[X, out_of_scope])
    assert (model.abstains(np.r_[X, out_of_scope, X, out_of_scope.repeat(500)])[:401] == once).all()
    trace = model.run(np.r_[out_of_scope.repeat(1000), X], [None] * 1400)
    assert trace.abstained[1000:].mean() < once.mean() + 0.05


@pytest.mark.parametrize("change", ["#{:d}: {}", "{1} ref{0}", "{1} {word}"])
def test_near_copies_among_the_labels_do_not_flatter_the_calibration_samples(change):
    errors, coverage = [], []
    for seed in range(4):
        (X, y), rng = tickets(1000, KNOWN, seed, 0.25), np.random.default_rng(seed)
        rows, marks = rng.permutation(4000) % 1000, rng.integers(3000, 10**6, size=4000).tolist()
        copies = [change.format(m, X[i], word=spelt(m)) for i, m in zip(rows, marks, strict=True)]
        X, y_new = tickets(1500, KNOWN, 100 + seed, 0.25)
        ways = both_ways(TextClassifier(max_error=0.05).fit(copies, y[rows]), X)
        errors += [error(assessment, y_new) for assessment in ways]
        coverage += [np.mean(~assessment.abstained) for assessment in ways]
    assert np.mean(errors) < 0.055 and np.mean(coverage) > 0.3


def test_a_text_with_labels_that_disagree_is_not_trusted():
    (X, y), (torn,) = tickets(2000, KNOWN, 0, 0.6), tickets(1, [1, 1] + [0] * 13, 5, 0)[0]
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(2010)
        rows, labels = np.r_[X, [torn] * 10][order], np.r_[y, [0, 1] * 5][order]
        assessment = TextClassifier(max_error=0.05).fit(rows, labels).assess([torn])
        assert assessment.abstained[0] and assessment.probabilities[0, :2].min() > 0.25


@pytest.mark.parametrize("n", [3000, 20_000])
def test_max_miss_saves_a_rare_class_that_max_error_lets_go(n):
    missed, coverage = [], []
    for seed in range(6):
        model = TextClassifier(max_error=0.05).fit(*tickets(n, [96, 4], seed, 0.1))
        X, y = tickets(5000, [96, 4], 100 + seed, 0.1)
        plain = model.assess(X)
        ways = both_ways(model.set_params(max_miss={1: 0.1}), X)
        missed.append([np.mean((~f.abstained & (f.labels != 1))[y == 1]) for f in (plain, *ways)])
        coverage.append(np.mean(~ways[0].abstained))
        assert (ways[0].labels == plain.labels).all() and "class_target" in ways[0].reasons
    without, *held = np.mean(missed, axis=0)
    assert without > 0.4 and max(held) < 0.11 and np.mean(coverage) > 0.2


@pytest.mark.parametrize("limit", [0.03, {1: 0.03}])
def test_max_class_error_holds_for_a_class_that_the_average_hides(limit):
    errors = []
    for seed in range(6):
        (X, y), rng = tickets(9000, [4, 1, 4, 4], seed, 0.2), np.random.default_rng(seed)
        y = np.where((y == 1) & (rng.random(len(y)) < 0.01), 0, y)
        model = TextClassifier(max_error=0.1).fit(X[:5000], y[:5000])
        plain = model.assess(X[5000:])
        ways = both_ways(model.set_params(max_class_error=limit), X[5000:])
        answers = [y[5000:][~f.abstained & (f.labels == 1)] for f in (plain, *ways)]
        errors.append([[np.sum(truth != 1), len(truth)] for truth in answers])
    wrong, answered = np.sum(errors, axis=0).T
    assert wrong[0] / answered[0] > 0.06 and (wrong / answered)[1:].max() < 0.035


def test_assurance_makes_a_single_fit_safe():
    (X, y), over, coverage = tickets(3000, KNOWN, 999, 0.3), [], []
    for seed in range(30):
        model = TextClassifier(max_error=0.05).fit(*tickets(1500, KNOWN, seed, 0.3))
        assessments = [model.set_params(assurance=a).assess(X) for a in (None, 0.9)]
        over.append(error(assessments[1], y) > 0.05)
        coverage.append([np.mean(~assessment.abstained) for assessment in assessments])
    usual, assured = np.mean(coverage, axis=0)
    assert sum(over) <= 3 and usual - 0.02 > assured > 0.5


@pytest.mark.parametrize("coverage", [0.9, 0.98])
def test_shortlists_hold_the_truth_and_are_short(coverage):
    held, lengths = [], []
    for seed in range(5):
        model = TextClassifier().fit(*tickets(3000, KNOWN, seed, 0.2))
        X, y = tickets(1000, KNOWN, 100 + seed, 0.2)
        lists = model.shortlist(X, coverage=coverage)
        assert [shortlist[0] for shortlist in lists] == model.predict(X).tolist()
        held += [label in shortlist for label, shortlist in zip(y, lists, strict=True)]
        lengths += map(len, lists)
    assert coverage - 0.005 < np.mean(held) < (1 + coverage) / 2 and 1 < np.mean(lengths) < 6


@pytest.mark.parametrize("in_one_call", [True, False])
@pytest.mark.parametrize("trusted_only", [True, False])
def test_corrections_teach_without_wiping_trust(in_one_call, trusted_only, tmp_path):
    for seed in range(4):
        TextClassifier(max_error=0.05).fit(*tickets(3000, KNOWN, seed)).save(tmp_path / "model")
        model, (X, y) = cautious.load(tmp_path / "model"), tickets(3000, KNOWN, 100 + seed)
        before = model.assess(X)
        rows = np.flatnonzero((before.labels != y) & ~(before.abstained & trusted_only))[:20]
        for part in [rows] if in_one_call else rows[:, None]:
            model.partial_fit(X[part], y[part])
        after = model.assess(X)
        assert after.abstained.mean() < before.abstained.mean() + 0.05 and error(after, y) < 0.06
        assert model.score(X[rows], y[rows]) > 0.6


def test_fitted_rows_that_stay_wrong_are_a_change_and_no_corrections():
    (X, y), rng = tickets(4500, KNOWN, 0), np.random.default_rng(0)
    model = TextClassifier(max_error=0.05).fit(X[:2000], y[:2000])
    model.partial_fit(X[2000:3000], rng.permutation(y[2000:3000]))
    assert model.abstains(X[3000:]).mean() > 0.9


def test_each_reason():
    (X, y), model = tickets(3000, KNOWN, 0), TextClassifier(max_error=0.05, max_miss={0: 0.02})
    assert model.decide(X[0]).reason == MaxI().decide({0: 1}).reason == "untrained"
    asked = [*tickets(500, [1, 1, 1, 1, 0.1] * 3, 1, 0.3)[0], "", "qqqqq"]
    assessment, decisions = model.fit(X, y).assess(asked), [*map(model.decide, asked)]
    every = {None, "no_evidence", "unfamiliar", "unsure", "class_target"}
    assert {*assessment.reasons} == {decision.reason for decision in decisions} == every
    assert [d.reason is not None for d in decisions] == [d.abstain for d in decisions]
    assert [Decision.from_dict(d.to_dict()).reason for d in decisions] == [
        d.reason for d in decisions
    ]
    assert (assessment.abstained == model.abstains(asked)).all() and len(assessment) == len(asked)
    np.testing.assert_array_equal(assessment.probabilities, model.predict_proba(asked))
    np.testing.assert_array_equal(assessment.confidence, assessment.probabilities.max(axis=1))
    assert len(model.assess([])) == 0 and model.shortlist([]) == []
    assert len(model.shortlist([""])[0]) > 3


@pytest.mark.parametrize(
    "options",
    [
        {"max_miss": {"x": 2}},
        {"max_miss": "x"},
        {"max_class_error": -1},
        {"assurance": 1},
        {"assurance": 0.1},
        {"max_miss": {"typo": 0.1}},
        {"max_class_error": {"typo": 0.1}},
    ],
)
def test_a_bad_target_is_named_and_changes_nothing(options):
    X, y = ["red", "green"] * 5, ["x", "y"] * 5
    model = TextClassifier().fit(X, y).set_params(**options)
    before = pickle.dumps(model)
    for attempt in (lambda: model.assess(X), lambda: model.fit(X[:4], y[:4])):
        with pytest.raises(ValueError, match=next(iter(options))):
            attempt()
    assert pickle.dumps(model) == before


def test_a_target_on_a_class_that_is_yet_to_come_or_too_small_trusts_no_other():
    X, y = tickets(1000, [1, 1, 0.005], 0, 0.6)
    model = TextClassifier(max_miss={2: 0.1})
    assert model.run(X[y < 2], y[y < 2]).abstained.all()
    with pytest.warns(UserWarning, match="too few labels of 2"):
        assessment = model.fit(X, y).assess(X)
    assert assessment.abstained[assessment.labels != 2].all()


def test_a_model_of_format_1_keeps_its_error_target_and_says_what_it_cannot_show():
    model = cautious.load(Path(__file__).parents[1] / "saving/format-1/TextClassifier.cautious")
    asked = ["red thing1 part4", "blue thing2 part9"]
    assert not model.set_params(max_error=0.3).abstains(asked).any()
    with pytest.warns(UserWarning, match="own probabilities"):
        assert [shortlist[0] for shortlist in model.shortlist(asked)] == ["red", "blue"]
    with pytest.warns(UserWarning, match="too few labels"):
        assert model.set_params(max_miss={"red": 0.2}).abstains(asked).tolist() == [False, True]


def test_every_backend_gives_the_same_reasons_across_a_restart(tmp_path):
    X, y = tickets(330, [1, 1, 1], 0, 0.3)
    X[200:240] = [f"{text} {i} {spelt(5000 + i % 2 * i)}" for i, text in enumerate(X[:40])]
    y[170:180], y[200:240] = (y[170:180] + 1) % 3, y[:40]
    options = {"max_error": 0.12, "max_miss": {0: 0.1}, "max_class_error": {1: 0.1}}

    def job(restarts):
        model = TextClassifier(**options).partial_fit(X[:250], y[:250])
        reasons = [model.decide(text).reason for text in X[250:290]]
        if restarts:
            model.save(tmp_path / "model")
            model = cautious.load(tmp_path / "model")
        reasons += [model.decide(text).reason for text in (*X[290:], *texts(9)[0], f"7 {X[3]}")]
        samples = model.to_state()["learned"]["monitor"]["history"]["checks"]
        return [*map(str, reasons)], [*map(str, model.assess(X).reasons)], [*samples.values()]

    reasons, _, samples = agreed(job, True)
    assert reasons == job(False)[0] and len({*reasons}) >= 4 and len(samples[0]) < 250
