"""What TextClassifier promises about its error, its budget and its own figures."""

import dataclasses
import json
import pickle
import subprocess
import sys
from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cautious import Decision, MaxI, TextClassifier

from ..backends import needs_native, use
from .examples import texts

pytestmark = needs_native  # the streams are long; test_text.py holds the reference to these loops
X, Y = texts(12_000)


@pytest.fixture(autouse=True, scope="module")
def _compiled():
    with use("simd"):
        yield


def outcome(trace, y, rows=slice(None)):
    """Coverage, and error among answers."""
    answered, wrong = ~trace.abstained[rows], (trace.labels != y)[rows]
    return answered.mean(), (wrong & answered).sum() / max(answered.sum(), 1)


@pytest.mark.parametrize("max_error", [0.02, 0.05])
def test_about_max_error_of_the_answers_are_wrong(max_error):
    trace = TextClassifier(max_error=max_error).run(X, Y)
    coverage, error = outcome(trace, Y)
    assert 0.7 * max_error < error < 1.1 * max_error < (trace.labels != Y).mean() and coverage > 0.5


def test_without_a_target_it_answers_whatever_it_has_grounds_for():
    trace = TextClassifier().run(X[:500], Y[:500])
    assert trace.asked.all() and not trace.abstained[20:].any()


@pytest.mark.parametrize("budget", [1, 0.25])
@pytest.mark.parametrize("noise", [0.2, 1])
def test_a_target_that_cannot_be_met_means_abstaining(budget, noise):
    rng = np.random.default_rng(0)
    y = np.where(rng.random(len(Y)) < noise, rng.permutation(Y), Y)
    assert (
        outcome(TextClassifier(max_error=0.05, budget=budget, random_state=0).run(X, y), y)[0]
        < 0.01
    )


def test_a_fitted_model_meets_the_target_from_its_first_decision():
    order = np.argsort(Y[:4000])
    model = TextClassifier(max_error=0.05).fit(X[order], Y[order])
    before, trusted = pickle.dumps(model), ~model.abstains(X[4000:])
    assert pickle.dumps(model) == before
    assert model.score(X[4000:][trusted], Y[4000:][trusted]) > 0.94
    coverage, error = outcome(model.run(X[4000:], [None] * 8000), Y[4000:])
    assert trusted.mean() == pytest.approx(coverage, abs=0.03)
    assert coverage > 0.6 and error < 0.06


@pytest.mark.parametrize("spoil", ["labels", "texts"])
def test_after_a_bad_spell_it_answers_as_before(spoil):
    x, y = X.copy(), Y.copy()
    if spoil == "labels":
        y[5000:6000] = np.random.default_rng(0).permutation(y[5000:6000])
    else:
        x[5000:6000] = texts(1000, signal=0, seed=1)[0]
    trace = TextClassifier(max_error=0.05).run(x, y)
    before, during, after = (outcome(trace, y, slice(i, i + 1000))[0] for i in (4000, 5000, 7000))
    assert during < 0.1 and after > before - 0.1 and outcome(trace, y)[1] < 0.055


@pytest.mark.parametrize("half_life", [None, 500])
def test_the_target_holds_when_classes_swap(half_life):
    y = np.r_[Y[:6000], (Y[6000:] + 1) % 4]
    trace = TextClassifier(max_error=0.05, half_life=half_life).run(X, y)
    assert outcome(trace, y, slice(6000, None))[1] < 0.055
    assert outcome(trace, y, slice(11_000, None))[0] > 0.4


@given(st.floats(0, 1), st.sampled_from([None, 0.05]), st.integers(0, 9), st.floats(0, 1))
def test_no_stretch_asks_for_more_than_its_share_plus_20(budget, max_error, seed, answered):
    rng = np.random.default_rng(seed)
    x = np.where(np.arange(600) // 100 % 3 == 2, [f"new{i}" for i in range(600)], X[:600])
    y = np.where(rng.random(600) < answered, Y[:600], None)
    model = TextClassifier(budget=budget, max_error=max_error, random_state=seed)
    asked = model.run(x, y).asked
    excess = np.r_[0, asked.cumsum() - budget * np.arange(1, 601)]
    assert (excess - np.minimum.accumulate(excess)).max() <= 20 + 1e-9
    assert asked[0] and model.status().n_asked == asked.sum() >= 0.9 * budget * 600


def test_asking_when_uncertain_beats_asking_at_random():
    X, y = texts(6000, n_classes=30, signal=0.5)
    asking = TextClassifier(budget=0.1, random_state=0).run(X, y)
    given = np.where(np.random.default_rng(0).random(len(y)) < asking.asked.mean(), y, None)
    assert (asking.labels == y).mean() > (TextClassifier().run(X, given).labels == y).mean() + 0.02


def test_the_stated_chance_of_asking_is_the_real_one():
    model = TextClassifier(budget=0.25, max_error=0.05, random_state=0).fit(X[:2000], Y[:2000])
    chance, asked = np.array([(d.ask_probability, d.ask) for d in map(model.decide, X[2000:])]).T
    audit = chance < 0.5
    assert chance.min() > 0.01 and asked[chance == 1].all()
    assert asked[audit].sum() == pytest.approx(chance[audit].sum(), rel=0.1)


def test_on_a_budget_the_target_holds_and_the_interval_covers_the_truth():
    errors, covered = [], 0
    for seed in range(20):
        order = np.random.default_rng(seed).permutation(len(Y))[:8000]
        model = TextClassifier(max_error=0.05, budget=0.25, random_state=seed)
        trace = model.run(X[order], Y[order])
        (coverage, error), status = outcome(trace, Y[order]), model.status()
        assert status.coverage == coverage and status.n_learned == trace.asked.sum()
        low, high = status.error_interval
        assert low <= status.error <= high < low + 0.1
        covered += low <= error <= high
        errors.append(error)
    assert 0.02 < np.mean(errors) < 0.055 and covered >= 17


def test_with_every_label_the_status_is_exact_and_recent_figures_follow_a_change():
    model = TextClassifier()
    blank = model.status()
    assert np.isnan([blank.coverage, blank.error]).all() and blank.error_interval == (0, 1)
    y = np.r_[Y[:10_000], np.random.default_rng(0).permutation(Y[10_000:])]
    trace = model.run(X, y)
    status, (coverage, error) = model.status(), outcome(trace, y)
    assert (status.coverage, status.error) == pytest.approx((coverage, error))
    assert (status.n_decided, status.n_answered) == (len(y), (~trace.abstained).sum())
    assert status.error < 0.3 and model.status(recent=True).error > 0.6


@pytest.mark.parametrize("budget", [1, 0.25])
def test_labels_that_are_late_out_of_order_or_lost(budget):
    model = TextClassifier(max_error=0.05, budget=budget, random_state=0)
    rng, waiting, answers = np.random.default_rng(0), deque(), []
    for text, label in zip(X, Y, strict=True):
        decision = model.decide(text)
        if not decision.abstain:
            answers.append(decision.label != label)
        if decision.ask and rng.random() < 0.8:
            waiting.insert(rng.integers(len(waiting) + 1), (text, label, decision))
        if len(waiting) > 400 * budget:
            model.learn(*waiting.popleft())
    assert np.mean(answers) < 0.06 and len(answers) > 0.4 * len(Y)


def test_memory_does_not_grow_with_unanswered_questions():
    model, sizes = TextClassifier(budget=0.25, random_state=0), []
    model.run(X[:1000], Y[:1000])
    for rows in (range(1000, 1100), range(1100, 6000)):
        model.run([f"{X[i]} new{i}" for i in rows], [None] * len(rows))
        sizes.append(len(pickle.dumps(model)))
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("with_decision", [False, True])
def test_complaints_teach_but_do_not_drag_the_estimate_or_the_coverage(with_decision):
    results = []
    for complains in (False, True):
        model = TextClassifier(max_error=0.05, budget=0.25, random_state=0)
        model.run(X[:4000], Y[:4000])
        for text, label in zip(X[4000:], Y[4000:], strict=True):
            decision = model.decide(text)
            if decision.ask:
                model.learn(text, label, decision)
            elif complains and decision.label != label:
                model.learn(text, label, decision if with_decision else None)
        results.append(model.status())
    quiet, loud = results
    assert loud.n_learned > quiet.n_learned + 200
    assert loud.error < quiet.error + 0.015 and loud.coverage > quiet.coverage - 0.1


def test_volunteered_labels_never_reach_the_estimate():
    model = TextClassifier(max_error=0.05)
    model.run(X[:3000], Y[:3000])
    before = model.status()
    for text, label in zip(X[3000:3100], Y[3000:], strict=False):
        model.learn(text, (label + 1) % 4)
    assert model.status() == dataclasses.replace(before, n_learned=3100)


def test_a_decision_with_impossible_numbers_is_refused_and_another_models_only_teaches():
    model = TextClassifier().fit(X[:99], Y[:99])
    decision, before = model.decide(X[0]), pickle.dumps(model)
    for change in ({"uncertainty": np.nan}, {"uncertainty": 2}, {"audit_weight": -1}):
        with pytest.raises(ValueError, match="no TextClassifier gives"):
            model.learn(X[0], "new", dataclasses.replace(decision, **change))
    assert pickle.dumps(model) == before
    model.learn(X[0], Y[0], MaxI().decide({0: 1}))
    assert model.n_learned_ == 100 and np.isnan(model.status().error)


OWNER = """
import json, pickle, sys
from cautious import Decision
model, log = pickle.loads(open(sys.argv[1], "rb").read()), open(sys.argv[2]).readlines()
for text, label, decision in map(json.loads, log[model.n_learned_ :]):
    model.learn(text, label, decision and Decision.from_dict(decision))
sys.stdout.buffer.write(pickle.dumps(model))
"""


def test_another_process_replays_the_log_after_a_restart_and_a_new_class(tmp_path):
    model, log = TextClassifier(max_error=0.2), []

    def learn(text, label, decision):
        log.append(json.dumps([text, label, decision and decision.to_dict()], allow_nan=False))
        model.learn(text, label, decision)

    for text, label in zip(X[:300], Y.tolist(), strict=False):
        learn(text, label, model.decide(text))
    waiting = [model.decide(text) for text in X[300:400]]
    (tmp_path / "model").write_bytes(pickle.dumps(model))
    learn("something else", "a new class", None)
    for row in range(399, 299, -1):
        learn(X[row], int(Y[row]), waiting[row - 300])
    (tmp_path / "log").write_text("\n".join(log))

    command = [sys.executable, "-c", OWNER, tmp_path / "model", tmp_path / "log"]
    restarted = pickle.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert restarted.status() == model.status() and restarted.n_learned_ == 401
    assert [*map(restarted.decide, X[400:450])] == [*map(model.decide, X[400:450])]
    assert isinstance(waiting[0], Decision) and "a new class" in restarted.classes_


@pytest.mark.parametrize("way", ["copies", "epochs"])
def test_rows_learned_again_do_not_loosen_the_target(way):
    X, y = texts(6000, n_classes=20, signal=0.4)
    model, rows = TextClassifier(max_error=0.05), np.random.default_rng(0).permutation(6000) % 1500
    for part in [rows] if way == "copies" else [slice(1500)] * 4:
        model.partial_fit(X[part], y[part])
    trusted = ~model.abstains(X[1500:])
    assert trusted.mean() > 0.2 and model.score(X[1500:][trusted], y[1500:][trusted]) > 0.935
    assert model.abstains(X[:1500]).mean() < 0.05


def test_a_burst_of_one_easy_text_does_not_loosen_the_target_for_others():
    rows = np.r_[:4000, [int(TextClassifier().fit(X, Y).predict_proba(X).max(1).argmax())] * 1500]
    rows = np.r_[rows, 4000:5000]
    trace = TextClassifier(max_error=0.05).run(X[rows], Y[rows])
    assert outcome(trace, Y[rows], slice(-1000, None))[1] < 0.065


def test_a_stream_of_a_few_stock_phrases_earns_trust():
    trace = TextClassifier(max_error=0.05).run(["red", "green"] * 100, ["stop", "go"] * 100)
    assert not trace.abstained[50:].any()


def test_abstains_does_not_spend_an_easy_streams_slack_on_a_hard_batch():
    model = TextClassifier(max_error=0.05).fit(*texts(3000, signal=0.7))
    assert model.abstains(texts(1000, signal=0.7, seed=1)[0]).mean() < 0.02
    torn = [f"{0x20 + i % 20:x} {0x40 + i % 19:x} {i % 17:x}" for i in range(1000)]  # two classes
    uncertainty = 1 - model.predict_proba(torn).max(axis=1)
    with pytest.warns(UserWarning, match="Audit it"):
        trusted = uncertainty[~model.abstains(torn)]
    assert trusted.sum() <= 0.05 * len(trusted) and uncertainty.mean() > 0.1


def test_complaints_alone_leave_most_of_the_coverage():
    X, y = texts(7000, n_classes=6)
    y, coverage = y == 0, []
    for complains in (False, True):
        model = TextClassifier(max_error=0.03).fit(X[:2000], y[:2000])
        for text, label in zip(X[2000:], y[2000:], strict=True):
            decision = model.decide(text)
            if complains and not decision.abstain and decision.label != label:
                model.learn(text, label)
        coverage.append(model.status(recent=True).coverage)
    assert coverage[1] > coverage[0] - 0.1
