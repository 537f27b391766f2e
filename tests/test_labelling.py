"""What `suggest` and the labelling loop make of a person's answers."""

import asyncio
from pathlib import Path

import numpy as np
import pytest

from benchmarks.datasets import Corpus
from benchmarks.labelling import InMemoryLearner, by_loop, documents_of, stored_pool, written_rows
from cautious import TextClassifier, load
from cautious._active.loop import LabellingLoop
from cautious._active.questions import Question
from cautious._active.store.labelled_model import GivenLabel
from cautious._active.store.pool_file import pool_id
from cautious.cli import main

from .encoders import WordEncoder
from .stream.examples import texts


def intents(n, seed):
    """Short texts in 77 classes. A fifth are odd, with hardly a word of their class."""
    rng = np.random.default_rng(seed)
    y, signal = rng.integers(77, size=n), rng.choice([0.5, 0.05], (n, 1), p=[0.8, 0.2])
    class_words = y[:, None] * 12 + rng.integers(12, size=(n, 8))
    words = np.where(
        rng.random((n, 8)) < signal, class_words, 1000 + rng.integers(3000, size=(n, 8))
    )
    spelt = np.array(
        ["".join(w) for w in np.random.default_rng(0).choice([*"abcdefghij"], (4000, 4))]
    )
    return Corpus(np.array([" ".join(row) for row in spelt[words]], object), y)


def converse(loop, y):
    learner = loop.learner
    while question := loop.ask():
        learner.answer(question, y[question.document.line])
    return learner.log


def answer(labelled, pool, question, label):
    id = pool_id(question.document.text)
    pool.put_first(id, question)
    asyncio.run(labelled.give([GivenLabel(label, id)]))
    asyncio.run(labelled.manager.save())
    return id


def test_300_answers_about_77_classes_beat_300_random_labels():
    pool, test = intents(900, 1), intents(1500, 2)
    chance = TextClassifier().fit(pool.X[:300], pool.y[:300]).score(test.X, test.y)
    model, left = TextClassifier(), np.arange(len(pool))
    while len(left) > 600:
        picks = left[model.suggest(pool.X[left], 5)]
        model.partial_fit(pool.X[picks], pool.y[picks])
        left = np.setdiff1d(left, picks)
    by_loop(looped := TextClassifier(), pool, 0)
    assert model.score(test.X, test.y) > chance + 0.05
    assert looped.score(test.X, test.y) > chance + 0.05


def test_a_rare_class_that_looks_like_a_common_one_is_sought_before_the_loop_stops():
    X, y = texts(900, n_classes=2, length=24, signal=0.5)
    rare = np.flatnonzero(y == 0)[[0, *range(-20, 0)]]  # one is labelled, and 4% of the pool
    X[rare], y[rare] = X[rare] + " ab", 2
    learner = InMemoryLearner(model := TextClassifier(max_error=0.05).fit(X[:400], y[:400]))
    assert not model.abstains(X[400:]).any() and 2 not in model.predict(X[400:])
    log = converse(LabellingLoop(learner, documents_of(X)[400:], 0), y)
    asked = {entry["text"] for entry in log}
    missed = [x for x in X[rare[1:]] if x not in asked and model.predict([x]) != 2]
    assert len(missed) <= 4 and len(log) < 120
    assert [entry["label"] for entry in log if entry.get("sought") == "2"][-5:].count("2") == 0


def test_when_it_stops_it_is_about_as_right_on_the_rest_as_it_says():
    n_left = n_wrong = n_calibration = n_failed = 0
    for seed in range(3):
        pool = Corpus(*texts(500, signal=0.45, seed=seed))
        loop = by_loop(model := TextClassifier(), pool, seed, np.inf)
        asked, done = {entry["text"] for entry in loop.learner.log}, loop.progress()
        rest = pool[np.array([x not in asked for x in pool.X])]
        assert (done.n_open, done.n_uncertain) == (len(rest), 0)
        n_left, n_wrong = n_left + len(rest), n_wrong + (model.predict(rest.X) != rest.y).sum()
        n_calibration, n_failed = n_calibration + done.n_calibration, n_failed + done.n_wrong
    assert n_left > 450 and n_wrong / n_left <= 0.05
    assert abs(n_wrong / n_left - n_failed / n_calibration) < 0.05


def test_it_never_stops_on_labels_that_the_texts_do_not_tell():
    loop = by_loop(TextClassifier(), Corpus(*texts(120, n_classes=2, signal=0)), 0, np.inf)
    assert len(loop.learner.log) == 120


@pytest.mark.parametrize("asked", ["picked", "sought", "drawn"])
def test_only_a_random_draw_is_a_calibration_sample_and_every_answer_counts_in_full(
    asked, tmp_path
):
    X, y = texts(101, n_classes=2)
    model, fitted = (TextClassifier().fit(X[:90], y[:90]) for _ in range(2))
    for classifier in model, fitted:
        classifier.run(X[90:100], [None] * 10)  # labels that come after this may be complaints
    before = len(model._fitted.monitor.up_to_date().samples)
    with stored_pool(f"{tmp_path}/m", model, documents := documents_of(X[100:])) as opened:
        answer(*opened, Question(documents[0], asked), int(y[100]))
        model = opened[0].model
    assert len(model._fitted.monitor.up_to_date().samples) == before + (asked == "drawn")
    assert np.allclose(
        model.predict_proba(X), fitted.partial_fit(X[100:], y[100:]).predict_proba(X)
    )


def test_questions_that_are_out_together_differ():
    X = [*texts(12)[0]]
    loop = LabellingLoop(
        InMemoryLearner(TextClassifier()), documents_of([*X, f" {X[0]} ", "", *X]), 0
    )
    questions = [*iter(loop.ask, None)]
    assert sorted(question.document.text for question in questions) == sorted(X)


def test_records_without_any_text_are_covered_and_learned():
    rng = np.random.default_rng(0)
    y = rng.choice(4, 300, p=[0.6, 0.25, 0.1, 0.05])
    rows = [{"plan": "abcd"[k], "seats": int(10**k + rng.integers(10**k * 2))} for k in y]
    learner = InMemoryLearner(TextClassifier(columns={"plan": "category", "seats": "number"}))
    assert {*y[learner.model.suggest(rows, 8)]} == {0, 1, 2, 3}
    learner.read = lambda document: rows[document.line]
    log = converse(LabellingLoop(learner, documents_of(f"row {i}" for i in range(300)), 0), y)
    assert len(log) < 150 and learner.model.score(rows, y) > 0.98


def test_copies_of_a_learned_text_are_not_suggested():
    X, y = texts(100, n_classes=8, signal=0.6)
    model = TextClassifier().fit(X[:20], y[:20])
    assert model.suggest([X[0]] * 200 + [*X[20:]], 10).min() >= 200


def test_a_renamed_class_keeps_its_searches(tmp_path):
    path, documents = f"{tmp_path}/m", documents_of(["late parcel", "wrong bill"])
    with stored_pool(path, TextClassifier(), documents) as opened:
        answer(*opened, Question(documents[0], "picked"), "post")
        answer(*opened, Question(documents[1], "sought", "post"), "money")
    assert main(["model", path, "--rename", "post=parcels"]) == 0
    with stored_pool(path, None, documents) as (_, pool):
        assert [entry.get("sought") for entry in pool.log] == [None, "parcels"]


def test_an_encoder_tells_that_other_words_mean_what_is_learned():
    groups = [[f"{topic}{letter}" * 2 for letter in "abcdefghij"] for topic in "klmn"]
    encoder = WordEncoder({word: group[0] for group in groups for word in group})
    pool = [*groups[0][1:], *groups[1][1:], *groups[2][:3], *groups[3][:2], ""]
    assert [pool[i][0] for i in TextClassifier(encoder=encoder).suggest(pool, 4)[2:]] == ["m", "n"]
    model = TextClassifier(encoder=encoder).fit([groups[0][0], groups[1][0]], ["k", "l"])
    assert [pool[i][0] for i in model.suggest(pool, 2)] == ["m", "n"]
    records = [{"note": "the same words", "plan": plan} for plan in "aaaaaaaabbbc"]
    picks = TextClassifier(encoder=encoder).suggest(records, 3)
    assert [records[i]["plan"] for i in picks] == ["a", "b", "c"]


def test_the_loop_encodes_the_pool_once_and_tests_descriptions_before_it_trusts_them():
    X, y = texts(200, n_classes=2, signal=0.9)
    descriptions = {k: " ".join(X[y == k][:9]) for k in range(2)}
    model = TextClassifier(encoder=(encoder := WordEncoder()), descriptions=descriptions)
    loop = LabellingLoop(InMemoryLearner(model), documents_of(X), 0)
    assert {*encoder.texts} >= {*X} and model.score(X, y) > 0.95
    log = converse(loop, y)
    assert 15 <= sum(entry["asked"] == "drawn" for entry in log) < len(log) < 120
    assert len(encoder.texts) == len({*encoder.texts})


def topics(n, seed):
    """Texts of four classes with 150 words each, so that a few labels meet few of the words."""
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=n)
    class_words = y[:, None] * 150 + rng.integers(150, size=(n, 12))
    words = np.where(rng.random((n, 12)) < 0.5, class_words, 600 + rng.integers(300, size=(n, 12)))
    spelt = np.array(["".join(w) for w in rng.choice([*"abcdefghijklmnop"], (900, 5))])
    return Corpus(np.array([" ".join(row) for row in spelt[words]], object), y)


def test_blank_rows_improve_the_uncertain_labels_and_change_no_answer():
    pool, model = topics(700, 0), TextClassifier(max_error=0.2, random_state=0)
    log = by_loop(model, pool, 0, 100).learner.log
    rows = written_rows(model, pool.X, log)
    is_left = np.array([row["given"] == "false" for row in rows])
    written = np.array([int(row["label"]) for row in rows])[is_left]
    expected, truth = model.assess(pool.X[is_left]), pool.y[is_left]
    abstained = np.array([row["abstain"] == "true" for row in rows])[is_left]
    assert (abstained == expected.abstained).all() and 0 < abstained.sum() < len(abstained)
    assert (written == expected.labels)[~abstained].all()
    assert (written == truth)[abstained].mean() > (expected.labels == truth)[abstained].mean() + 0.1


def test_a_model_with_labels_from_elsewhere_is_not_replaced_by_a_refit():
    pool = topics(740, 0)
    model, pool = TextClassifier().fit(pool.X[:40], pool.y[:40]), pool[40:]
    rows = written_rows(model, pool.X, by_loop(model, pool, 0, 40).learner.log)
    left = [position for position, row in enumerate(rows) if row["given"] == "false"]
    assert any(row["abstain"] == "true" for row in rows)
    assert [int(rows[position]["label"]) for position in left] == [*model.predict(pool.X[left])]


def test_a_files_labels_are_fitted_with_its_blank_rows_and_the_gain_lasts(tmp_path):
    pool, path = topics(700, 1), tmp_path / "m"
    documents = documents_of(pool.X)
    documents[:60] = [row._replace(labels=(str(pool.y[row.line]),)) for row in documents[:60]]
    supervised = TextClassifier().fit(pool.X[:60], pool.y[:60]).score(pool.X[60:], pool.y[60:])
    with stored_pool(str(path), TextClassifier(random_state=0), documents) as opened:
        labelled, _ = opened
        assert labelled.model.score(pool.X[60:], pool.y[60:].astype(str)) > supervised + 0.05
        for row in 60, 61:
            id = answer(*opened, Question(documents[row], "drawn"), str(pool.y[row]))
        asyncio.run(labelled.withdraw([id]))
        asyncio.run(labelled.manager.save())
    expected = load(path).predict_proba(pool.X)
    for _ in "resumed", "made again":
        with stored_pool(str(path), None, documents) as (labelled, _):
            assert labelled.model.n_learned_ == 61
            assert (labelled.model.predict_proba(pool.X) == expected).all()
        Path(path).unlink()


def test_a_far_target_is_told_from_a_near_one():
    hard = by_loop(TextClassifier(), intents(500, 1), 0, 100)
    easy = by_loop(TextClassifier(max_error=0.01), Corpus(*texts(500, signal=0.45)), 0, 100)
    assert easy.progress().n_uncertain > 300 and not easy.is_target_far
    assert hard.is_target_far
    assert [*hard.looser_coverages()] == pytest.approx([0.1, 0.2, 0.3])
