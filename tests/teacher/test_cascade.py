import pickle
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cautious
from cautious import Cascade, Decision, TextClassifier, TextTagger
from cautious._active.store.files import locked_database

from .corpus import CLASSES, Replay, corpus, noisy

TEXTS, TRUTH = corpus(900)
ANSWERS = noisy(TRUTH, 0.08)


def cascade(teacher, **parameters):
    return Cascade(teacher, **{"max_disagreement": 0.1, "random_state": 0} | parameters)


def replay(**options):
    return Replay(TEXTS, ANSWERS, **options)


@pytest.fixture(scope="module")
def whole():
    teacher = replay()
    return cascade(teacher).label(TEXTS), teacher.sent


# A pool


def test_the_sources_say_where_each_label_came_from(whole):
    result, sent = whole
    by_teacher = result.sources == "teacher"
    assert sorted(np.array(TEXTS)[by_teacher]) == sorted(sent)
    assert result.n_calls == len(sent) < 0.6 * len(TEXTS)
    assert (result.labels == ANSWERS)[by_teacher].all()
    assert set(result.sources) == {"teacher", "model"}
    assert result.is_complete
    assert not result.abstained.any()
    assert 0 < np.mean(result.labels != ANSWERS) <= result.disagreement <= 0.1


def test_the_bound_holds_in_nine_runs_of_ten_and_is_not_idle():
    texts, truth = corpus(400, clarity=0.3)
    answers = noisy(truth, 0.1)
    shares = [
        np.mean(cascade(Replay(texts, answers), random_state=s).label(texts).labels != answers)
        for s in range(30)
    ]
    assert np.mean(np.array(shares) > 0.1) <= 0.1
    assert np.mean(shares) > 0.04


def test_a_teacher_that_cannot_be_learned_is_asked_about_nearly_everything():
    answers = noisy(TRUTH, 1)
    result = cascade(Replay(TEXTS, answers)).label(TEXTS)
    assert np.mean(result.labels != answers) <= 0.1
    assert result.n_calls > 0.8 * len(TEXTS)


def test_the_order_of_the_rows_changes_nothing(whole):
    backwards = cascade(replay()).label(TEXTS[::-1])
    assert backwards.labels[::-1].tolist() == whole[0].labels.tolist()


def test_copies_are_sent_once_and_count_as_many():
    texts = [*TEXTS[:300], *[f" {TEXTS[0]}\n"] * 200, *TEXTS[:50]]
    teacher = replay()
    result = cascade(teacher).label(texts)
    assert max(Counter(teacher.sent).values()) == 1
    assert set(result.labels[300:500]) == {ANSWERS[0]}


def test_peoples_labels_are_kept_and_never_sent():
    y = [label if row < 100 else None for row, label in enumerate(TRUTH)]
    teacher = replay()
    result = cascade(teacher).label(TEXTS, y)
    assert result.labels[:100].tolist() == TRUTH[:100]
    assert (result.sources == "given").tolist() == [label is not None for label in y]
    assert not {*teacher.sent} & {*TEXTS[:100]}


@pytest.mark.filterwarnings("ignore:only one class")
@pytest.mark.parametrize("n_rows", [0, 1, 2, 9, 40])
def test_a_tiny_pool(n_rows):
    result = cascade(replay()).label(TEXTS[:n_rows])
    assert len(result) == n_rows
    assert np.sum(result.labels != np.array(ANSWERS[:n_rows], str)) <= 0.1 * n_rows


def test_no_disagreement_means_that_every_row_is_sent():
    result = cascade(replay(), max_disagreement=0).label(TEXTS[:200])
    assert (result.n_calls, result.disagreement) == (200, 0)


def test_a_teacher_of_one_class():
    with pytest.warns(UserWarning, match="only one class"):
        result = cascade(lambda rows: [7] * len(rows)).label(TEXTS)
    assert result.labels.tolist() == [7] * len(TEXTS)
    assert result.n_calls < 0.25 * len(TEXTS)


@pytest.mark.parametrize("as_table", [list, pd.DataFrame])
def test_records_reach_the_teacher_as_dicts(as_table):
    records = [
        {"body": text, "seats": row % 7 or None, "opened": date(2025, 1, 1 + row % 28)}
        for row, text in enumerate(TEXTS)
    ]
    taught = cascade(replay(), store="answers.sqlite")
    result = taught.label(as_table(records))
    assert np.mean(result.labels != ANSWERS) <= 0.1
    assert result.n_calls < 0.7 * len(TEXTS)
    assert taught.model_.columns_ == {"body": "text", "seats": "number", "opened": "date"}
    assert cascade(replay(limit=0), store="answers.sqlite").label(records).n_calls == 0


def test_with_an_encoder(tiny_encoder):
    taught = cascade(replay(), model=TextClassifier(encoder=tiny_encoder))
    assert np.mean(taught.label(TEXTS[:300]).labels != ANSWERS[:300]) <= 0.1
    assert taught.model_.encoder is not None


def test_a_fitted_model_saves_calls_and_is_not_changed():
    texts, truth = corpus(900, clarity=0.5, n_words=60)
    model = TextClassifier().fit(*corpus(1500, seed=1, clarity=0.5, n_words=60))
    taught = cascade(Replay(texts, truth), model=model)
    assert taught.label(texts).n_calls < 0.8 * cascade(Replay(texts, truth)).label(texts).n_calls
    assert model.n_learned_ == 1500 < taught.model_.n_learned_


def test_a_row_that_the_teacher_declines_abstains():
    answers = [None if row % 10 == 0 else label for row, label in enumerate(ANSWERS)]
    teacher = Replay(TEXTS, answers)
    taught = cascade(teacher)
    with pytest.warns(UserWarning, match="named no class for"):
        result = taught.label(TEXTS)
    declined = [row % 10 == 0 and text in teacher.sent for row, text in enumerate(TEXTS)]
    assert result.abstained.tolist() == declined
    assert set(result.labels) == set(taught.model_.classes_) == set(CLASSES)
    assert len(teacher.sent) == len(set(teacher.sent))


def test_a_teacher_that_never_answers_is_not_paid_for_long():
    teacher = Replay(TEXTS, [None] * len(TEXTS))
    with pytest.raises(ValueError, match="named no class for any"):
        cascade(teacher).label(TEXTS)
    assert len(teacher.sent) == 30


def test_the_model_is_ordinary_but_promises_nothing_of_the_truth():
    taught = cascade(replay(), model=TextClassifier(max_error=0.2))
    taught.label(TEXTS)
    taught.model_.save("model")
    model = cautious.load("model")
    texts, truth = corpus(500, seed=2)
    assert model.score(texts, truth) > 0.85
    with pytest.warns(UserWarning, match="say nothing of its error"):
        assert model.assess(texts).abstained.all()
    assert model.calibrate(texts[:200], truth[:200]).abstains(texts[200:]).mean() < 0.2


def test_the_labels_that_calibrate_the_model_do_not_reach_it_by_other_rows():
    """Only `y` knows the class "rare", so a fold that had seen its rows' echoes would find it."""
    texts = [f"rare{row % 40} seldom{row % 40} #{row}" for row in range(200)]
    taught = cascade(Replay(TEXTS + texts, TRUTH + ["bug"] * 200), max_disagreement=1)
    y = TRUTH[:300] + [None] * 600 + ["rare"] * 40 + [None] * 160
    assert (taught.label(TEXTS + texts, y).labels[-160:] == "rare").mean() > 0.9
    assert taught.model_._class_sizes()["rare"] <= 2 * 40  # each true label is learned twice


def test_integers_beside_blanks_stay_integers():
    def teacher(rows):
        return pd.Series([None if row == TEXTS[0] else len(row) % 2 for row in rows])

    with pytest.warns(UserWarning, match="named no class"):
        labels = cascade(teacher, max_disagreement=0).label(TEXTS[:20]).labels
    assert labels.dtype.kind == "i"


@pytest.mark.parametrize("form", [str, lambda text: {"body": text, "amount": None}])
def test_a_blank_row_abstains_and_costs_no_call(form):
    teacher = replay()
    taught = cascade(teacher)
    result = taught.label([form(text) for text in ["", " \n", *TEXTS[:40]]])
    assert result.abstained.tolist() == [True, True] + [False] * 40
    assert result.is_complete
    assert taught.decide(form(" ")).abstain
    assert set(teacher.sent) <= set(TEXTS)
    assert taught.n_calls_ == len(teacher.sent)


def test_a_pool_of_blank_texts_gets_no_label():
    result = cascade(replay(limit=0)).label(["", None])
    assert result.labels.tolist() == [None, None]
    assert result.abstained.all()


# Stopping and going on


@pytest.mark.parametrize("store", [None, "answers.sqlite"])
def test_a_pickled_cascade_goes_on_as_the_original_would(store):
    original = pickle.loads(pickle.dumps(cascade(replay(), store=store)))
    steady = cascade(replay())
    for text in TEXTS[:300]:
        original.decide(text)
        steady.decide(text)
    restored = pickle.loads(pickle.dumps(original))
    del original
    assert restored.disagreement_ == steady.disagreement_ > 0
    for text in TEXTS[200:400]:
        assert restored.decide(text) == steady.decide(text)
    assert restored.teacher.sent == steady.teacher.sent


def test_one_faulty_answer_loses_none_of_the_others():
    teacher = Replay(TEXTS, [{"label": "bug"}, *ANSWERS[1:]])
    taught = cascade(teacher, max_disagreement=0)
    with pytest.raises(ValueError, match="single value"):
        taught.label(TEXTS[:8])
    teacher.answers[TEXTS[0]] = "bug"
    assert taught.label(TEXTS[:8]).n_calls == 1


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("limit", [30, 200])
def test_a_stopped_run_resumes_as_if_it_had_not_stopped(whole, error, limit):
    first, second = replay(limit=limit, error=error), replay()
    with pytest.raises(error) as stop:
        cascade(first, store="answers.sqlite").label(TEXTS)
    [note] = stop.value.__notes__
    assert ("No bound holds" if limit == 30 else "At most") in note
    assert f"{len(first.sent)} answers are kept in answers.sqlite" in note

    result = cascade(second, store="answers.sqlite", random_state=None).label(TEXTS)
    assert first.sent + second.sent == whole[1]
    assert result.labels.tolist() == whole[0].labels.tolist()
    assert cascade(replay(limit=0), store="answers.sqlite").label(TEXTS).n_calls == 0


def test_without_a_store_the_same_object_resumes(whole):
    teacher = replay(limit=150)
    taught = cascade(teacher)
    with pytest.raises(RuntimeError):
        taught.label(TEXTS)
    teacher.limit = np.inf
    taught.label(TEXTS)
    assert teacher.sent == whole[1]


@pytest.mark.parametrize("max_calls", [0, 5, 150])
def test_max_calls_leaves_a_bound_that_holds_and_a_run_that_resumes(whole, max_calls):
    first, second = replay(), replay()
    with pytest.warns(UserWarning, match=f"limit of {max_calls} calls"):
        result = cascade(first, max_calls=max_calls, store="answers.sqlite").label(TEXTS)
    differs = result.labels != np.array(ANSWERS, object)
    assert result.n_calls == len(first.sent) == max_calls
    assert not result.is_complete
    assert differs.mean() <= result.disagreement > 0.1
    assert np.mean(differs & ~result.abstained) <= 0.1

    assert cascade(second, store="answers.sqlite").label(TEXTS).is_complete
    assert not {*first.sent} & {*second.sent}
    assert len(first.sent + second.sent) <= 1.1 * len(whole[1])


def test_another_pool_builds_on_the_stored_answers():
    texts, truth = corpus(900, seed=3)
    teacher = Replay(TEXTS + texts, ANSWERS + noisy(truth, 0.08))
    alone = cascade(teacher).label(texts).n_calls
    teacher.sent.clear()
    cascade(teacher, store="answers.sqlite").label(TEXTS)
    assert cascade(teacher, store="answers.sqlite").label(texts + TEXTS[:50]).n_calls < alone
    assert len(teacher.sent) == len(set(teacher.sent))


# Live traffic


def test_live_traffic_passes_to_the_model_within_the_bound():
    texts, truth = corpus(2500, seed=4)
    answers = noisy(truth, 0.05)
    teacher = Replay(texts, answers)
    taught = cascade(teacher)
    decisions = [taught.decide(text) for text in texts]
    differs = [d.label != answer for d, answer in zip(decisions, answers, strict=True)]
    assert (np.cumsum(differs) / np.arange(1, 2501)).max() <= 0.1
    assert np.mean(differs) <= taught.disagreement_ <= 0.1
    assert [
        t for t, d in zip(texts, decisions, strict=True) if d.source == "teacher"
    ] == teacher.sent
    assert np.mean([d.source == "model" for d in decisions[1500:]]) > 0.6
    assert not any(d.abstain for d in decisions)
    assert Decision.from_dict(decisions[0].to_dict()).label == answers[0]
    assert taught.model_.n_learned_ == taught.n_calls_ == len(teacher.sent)


def test_a_teacher_that_changes_its_mind_is_followed():
    texts, truth = corpus(3000, seed=5, clarity=0.7)
    turned = dict(zip(CLASSES, CLASSES[1:] + CLASSES[:1], strict=True))
    answers = truth[:1500] + [turned[label] for label in truth[1500:]]
    taught = cascade(Replay(texts, answers))
    assert np.mean([taught.decide(text).label for text in texts] != np.array(answers)) <= 0.1


def test_the_model_stops_answering_once_the_teacher_names_no_class():
    texts, truth = corpus(1500, seed=6, clarity=0.7)
    taught = cascade(Replay(texts, truth[:700] + [None] * 800))
    decisions = [taught.decide(text) for text in texts]
    assert np.mean([decision.abstain for decision in decisions[-500:]]) > 0.8


def test_live_traffic_keeps_the_labels_that_people_gave_a_pool():
    taught = cascade(replay())
    taught.label(TEXTS[:50], ["other", *[None] * 49])
    decision = taught.decide(TEXTS[0])
    assert (decision.label, decision.source) == ("other", "given")


def test_live_answers_and_the_bound_outlast_a_restart():
    teacher = replay()
    first = cascade(teacher, store="answers.sqlite")
    for text in TEXTS[:600]:
        first.decide(text)
    n_sent = len(teacher.sent)
    second = cascade(teacher, store="answers.sqlite")
    assert second.decide(TEXTS[0]).source == "teacher"
    assert len(teacher.sent) == n_sent == second.model_.n_learned_
    assert Counter(second.decide(text).source for text in TEXTS[600:660])["model"] > 20


def test_live_traffic_abstains_once_the_calls_are_spent():
    taught = cascade(replay(), max_calls=20)
    decisions = [taught.decide(text) for text in TEXTS[:100]]
    assert (
        [d.abstain for d in decisions] == [d.ask for d in decisions] == [False] * 20 + [True] * 80
    )


# Bad input


@pytest.mark.parametrize(
    ("parameters", "problem"),
    [
        ({"teacher": "gpt"}, "teacher must be callable"),
        ({"model": TextTagger()}, "must be a TextClassifier"),
        ({"model": cautious.MaxI()}, "must be a TextClassifier"),
        ({"model": TextClassifier(max_memory=1)}, "max_memory"),
        ({"model": TextClassifier(encoder=5)}, "encoder"),
        ({"max_disagreement": 5}, "max_disagreement"),
        ({"assurance": 1}, "assurance"),
        ({"max_calls": -1}, "max_calls"),
        ({"store": "no/folder.sqlite"}, "a folder that exists"),
        ({"X": "one text"}, "not a single string"),
        ({"X": [1, 2]}, "row 0 is 1"),
        ({"y": ["bug"]}, "lengths differ"),
        ({"y": [["bug", "login"]] * 900}, "several labels"),
    ],
)
def test_bad_input_is_refused_before_any_call(parameters, problem):
    teacher = replay()
    parameters = {"teacher": teacher, "X": TEXTS, "y": None} | parameters
    X, y = parameters.pop("X"), parameters.pop("y")
    with pytest.raises(ValueError, match=problem):
        Cascade(**parameters).label(X, y)
    assert not teacher.sent


def test_a_teacher_must_return_a_label_for_each_row():
    with pytest.raises(ValueError, match="got 30 rows, and returned 1 labels"):
        cascade(lambda rows: ["bug"]).label(TEXTS)


def test_another_file_is_not_taken_for_a_store():
    Path("notes.txt").write_text("some notes of mine, " * 20)
    with closing(sqlite3.connect("other.sqlite")) as other:
        other.execute("CREATE TABLE mine (x)")
    for name, problem in ("notes.txt", "not a database"), ("other.sqlite", "that cautious wrote"):
        before = Path(name).read_bytes()
        with pytest.raises(ValueError, match=problem):
            cascade(replay(limit=0), store=name).label(TEXTS)
        assert Path(name).read_bytes() == before


def test_two_runs_cannot_share_a_store():
    with locked_database(Path("answers.sqlite"), ""), pytest.raises(ValueError, match="in use"):
        cascade(replay(limit=0), store="answers.sqlite").label(TEXTS)
