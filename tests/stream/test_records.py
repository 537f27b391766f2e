"""Frames and records, in TextClassifier."""

import pickle
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from cautious import TextClassifier, evaluation
from cautious._features.records import weight_of
from cautious.kernels import _backend
from cautious.kernels._structures import Documents, Records

from ..backends import agreed, needs_native
from .examples import columns, one_at_a_time, texts

START = datetime(2025, 1, 6)  # a Monday
TELLS_THE_LABEL = pytest.mark.filterwarnings("ignore:the column .* alone can tell")
KINDS = {"subject": "text", "body": "text", "plan": "category", "seats": "number", "opened": "date"}


def tickets(n, seed=0):
    """Records, and the classes that their bodies tell."""
    rng, (bodies, y) = np.random.default_rng(seed), texts(n, signal=0.5, seed=seed)
    rows = [
        {
            "subject": " ".join(f"s{word}" for word in rng.integers(40, size=4)),
            "body": body,
            "plan": str(rng.choice(["free", "pro", "team"])),
            "seats": int(rng.lognormal(3, 1)),
            "opened": START + timedelta(days=int(rng.integers(300)), hours=int(rng.integers(24))),
        }
        for body in bodies
    ]
    return rows, y


ROWS, Y = tickets(150)


@needs_native
@pytest.mark.parametrize(
    "rule",
    [
        lambda row: row["plan"] == "pro",
        lambda row: row["seats"] > 25,
        lambda row: row["opened"].weekday() >= 5,
        lambda row: row["opened"] > datetime(2025, 6, 1),
    ],
    ids=["category", "threshold", "weekend", "since"],
)
@pytest.mark.parametrize("way", ["fit", "run"])
@TELLS_THE_LABEL
def test_a_class_that_one_column_tells_is_learned(rule, way):
    (train, _), (test, _), model = tickets(1200), tickets(300, 1), TextClassifier()
    getattr(model, way)(train, [*map(rule, train)])
    assert model.columns_ == KINDS
    assert model.score(test, [*map(rule, test)]) > 0.94


@needs_native
def test_useless_columns_cost_little_and_a_words_column_matters():
    (train, y), (test, truth) = tickets(600), tickets(1000, 1)
    alone = TextClassifier().fit([row["body"] for row in train], y)
    assert TextClassifier().fit(train, y).score(test, truth) > (
        alone.score([row["body"] for row in test], truth) - 0.03
    )
    places = [{"subject": "urgent", "body": "a b c d"}, {"subject": "a", "body": "urgent b c d"}]
    model = TextClassifier(columns={"subject": "text"}).fit(places * 20, ["now", "later"] * 20)
    assert model.predict(places).tolist() == ["now", "later"]


@TELLS_THE_LABEL
def test_a_number_beyond_those_met_counts_as_the_nearest():
    seats = np.arange(1, 101)
    model = TextClassifier(columns={}).fit(pd.DataFrame({"seats": seats}), seats > 60)
    assert model.predict([{"seats": 10**6}, {"seats": -5}]).tolist() == [True, False]


def test_every_form_of_a_table_gives_the_same_model():
    pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    rows = [row | {name: None} for row, name in zip(ROWS, [*KINDS, "plan"] * 25, strict=True)]
    frame = pd.DataFrame(rows)
    zoned = frame.assign(opened=frame.opened.dt.tz_localize(UTC).dt.tz_convert("Asia/Tokyo"))
    forms = [
        frame,
        frame.convert_dtypes(),
        frame.astype(object),
        frame.astype({"plan": "category"}),
        zoned,
        pa.Table.from_pylist(rows),
        pa.Table.from_pandas(frame.astype({"plan": "category"})),
        pl.DataFrame(rows),
        pl.DataFrame(rows).cast({"plan": pl.Enum(["free", "pro", "team"])}),
        [{name: value for name, value in row.items() if value is not None} for row in rows],
        [row | {"opened": row["opened"] and row["opened"].isoformat()} for row in rows],
    ]
    expected = TextClassifier().fit(rows, Y).predict_proba(rows)
    for form in forms[:-2]:
        model = TextClassifier().fit(form, Y)
        assert model.columns_ == KINDS
        np.testing.assert_array_equal(model.predict_proba(rows), expected)
    for form in forms:
        np.testing.assert_array_equal(model.predict_proba(form), expected)
    assert sorted(model.decide(frame.iloc[3]).scores) == sorted(expected[3])


def test_one_column_of_strings_is_texts_in_any_form():
    pl = pytest.importorskip("polars")
    model = TextClassifier().fit(frame := pl.DataFrame({"body": ["a b", "c d"]}), [0, 1])
    assert model.predict(["c"]) == model.decide({"body": "c"}).label == 1
    with pytest.raises(ValueError, match="collect it first"):
        model.predict(frame.lazy())


def test_large_integer_labels_beside_nulls_stay_as_given():
    pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    y = [2**53 + 1, None, 2**53 + 2]
    for form in (pa.array(y), pa.chunked_array([y]), pl.Series(y)):
        assert TextClassifier().fit(["a", "b", "c"], form).classes_.tolist() == y[::2]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"2025-03-{day:02}" for day in range(1, 31)], "date"),
        ([f"{n}.5" for n in range(30)], "number"),
        ([f"0{n}134" for n in range(30)], "category"),
        ([f"10.100.100.{n % 3}" for n in range(30)], "category"),
        ([True, False] * 15, "category"),
        ([date(2025, 1, 1)] * 30, "date"),
        (["New York", "San Jose"] * 15, "category"),
        ([f"order {n} late" for n in range(30)], "text"),
    ],
)
def test_what_a_column_is(cells, kind):
    rows = [{"text": "a b c d", "cell": cell} for cell in cells]
    assert TextClassifier().fit(rows, [0, 1] * 15).columns_["cell"] == kind


def test_a_stray_among_dates_is_a_category_with_one_warning():
    rows = [{"due": f"2025-03-{day:02}"} for day in range(1, 31)] + [{"due": "unknown"}] * 3
    with pytest.warns(UserWarning, match="'due' is read as dates, but holds 'unknown'"):
        model = TextClassifier().fit(rows, ["set"] * 30 + ["open"] * 3)
    assert model.predict(rows[-4:-2]).tolist() == ["set", "open"]


def test_columns_overrules_and_numbers_alone_stay_counts():
    frame = pd.DataFrame({"zip": [2**60, 2**60 + 1] * 10, "id": range(20)})
    model = TextClassifier(columns={"zip": "category", "id": "ignore"}).fit(frame, [0, 1] * 10)
    assert model.columns_ == {"zip": "category"} and model.score(frame, [0, 1] * 10) == 1
    counts = TextClassifier().fit(frame, [0, 1] * 10)
    assert counts.n_features_in_ == 2 and not hasattr(counts, "columns_")
    for wrong, message in ({"zap": "text"}, "no such column"), ({"zip": "word"}, "category"):
        with pytest.raises(ValueError, match=message):
            TextClassifier(columns=wrong).fit(frame, [0, 1] * 10)


def test_a_missing_column_is_blank_and_a_new_one_is_ignored_with_one_warning():
    model, body = TextClassifier().fit(ROWS, Y), {"body": ROWS[0]["body"]}
    expected = model.predict_proba([dict.fromkeys(KINDS) | body])
    with pytest.warns(UserWarning, match="ignoring 'agent'"):
        np.testing.assert_array_equal(model.predict_proba([body | {"agent": "x"}]), expected)
    assert model.decide(body | {"agent": "y"}).label == Y[0]
    assert model.decide({}).reason == "no_evidence"


def test_a_first_record_does_not_fix_a_short_subject_as_a_category():
    model = TextClassifier()
    one_at_a_time(model, [ROWS[0] | {"subject": "Help", "seats": None}, *ROWS[1:9]], Y[:9])
    assert model.columns_ == KINDS


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"seats": np.inf}, "column 'seats' is infinite"),
        ({"seats": 10**400}, "too large"),
        ({"plan": ["a"]}, "column 'plan' of [xX] holds list"),
        ({"bodies": "wrong name"}, "reads none of 'bodies'"),
        ("a text", "began with records"),
        ({"body": "a" * 20_000_000, "subject": "b" * 20_000_000}, "limit"),
    ],
    ids=range(6),
)
def test_a_bad_record_leaves_the_model_as_it_was(bad, message):
    model = TextClassifier().fit(ROWS[:20], Y[:20])
    model.decide(ROWS[0])
    before = pickle.dumps(model)
    for attempt in (lambda: model.learn(bad, "new"), lambda: model.run([bad], ["new"])):
        with pytest.raises(ValueError, match=message):
            attempt()
    assert pickle.dumps(model) == before


@settings(max_examples=settings.default.max_examples // 20)
@given(st.integers(0, 99), st.integers(1, 39), st.sampled_from([0.5, 1]))
def test_run_is_the_loop_however_it_is_split_on_every_backend(seed, split, budget):
    (X, y), model = tickets(40, seed), TextClassifier(budget=budget, random_state=0)
    y = [None if i % 7 == 3 else label for i, label in enumerate(y)]
    X[seed % 40] |= {"subject": "", "body": None}

    def three_ways():
        first = clone(model)
        expected, head = columns(clone(model).run(X, y)), first.run(X[:split], y[:split])
        second = TextClassifier.from_state(first.to_state())
        np.testing.assert_equal(columns(head, second.run(X[split:], y[split:])), expected)
        np.testing.assert_equal(columns(one_at_a_time(clone(model), X, y)), expected)
        return expected

    agreed(three_ways)


@given(st.lists(st.integers(0, 30), max_size=40))
def test_a_key_counts_once_however_often_a_record_has_it(picks):
    model = TextClassifier().fit(["a b c", "c d e"], [0, 1])
    pool = np.resize(_backend.active.count_terms(["a b c", "c d e"]).columns, 31)

    def probabilities(keys):
        terms = Documents(np.array([0, len(keys)]), np.array(keys, np.int32), np.ones(len(keys)))
        scores = np.empty((1, 2))
        model._learner(model._fitted).score(Records(["a"], terms), scores)
        return scores

    in_text = set(_backend.active.count_terms(["a"]).columns.tolist())
    distinct = [key for key in dict.fromkeys(pool[picks].tolist()) if key not in in_text]
    np.testing.assert_array_equal(agreed(probabilities, pool[picks]), probabilities(distinct))


def test_a_columns_weight_follows_its_correlation_with_the_class():
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=4000)
    noisy = np.where(rng.random(4000) < 0.3, 1 - classes, classes)
    assert weight_of(noisy, classes) == pytest.approx(
        5 * np.corrcoef(noisy, classes)[0, 1], abs=0.1
    )
    assert weight_of(np.arange(4000), classes) == weight_of(classes[::-1], classes) == 0.5


@needs_native
def test_later_dates_are_not_out_of_scope_and_the_target_holds():
    (train, y), (test, truth) = tickets(2500), tickets(1500, 1)
    model = TextClassifier(max_error=0.02).fit(train, y)
    assessment = model.assess(
        [row | {"opened": row["opened"] + timedelta(days=900)} for row in test]
    )
    assert assessment.abstained.mean() < model.abstains(test).mean() + 0.05 < 0.5
    assert np.mean((assessment.labels != truth)[~assessment.abstained]) < 0.03


def test_a_useless_date_costs_nothing_on_later_rows():
    rows = [{"body": row["body"], "day": START + timedelta(days=i)} for i, row in enumerate(ROWS)]
    plain = TextClassifier().fit([row["body"] for row in rows[:86]], Y[:86])  # and a day of April
    expected = plain.score([row["body"] for row in rows[86:]], Y[86:])
    assert TextClassifier().fit(rows[:86], Y[:86]).score(rows[86:], Y[86:]) > expected - 0.02


@TELLS_THE_LABEL
def test_an_explanation_names_columns_and_adds_up():
    y = [row["plan"] == "pro" for row in ROWS]
    model, row = TextClassifier().fit(ROWS, y), tickets(1, 5)[0][0] | {"plan": "pro"}
    model._fitted.table.state["calibration_shifts"] = 0
    why = model.explain(row, top=100)
    words = why.words_for | why.words_against
    assert next(iter(words)) == "plan = pro" and f"opened = {row['opened']}" in words
    assert {word.split(":")[0] for word in words if "=" not in word} == {"subject", "body"}
    odds = np.log(why.probability / (1 - why.probability))
    assert sum(words.values()) + why.prior == pytest.approx(odds, abs=0.02)


def test_the_other_methods_take_a_table():
    frame, model = pd.DataFrame(ROWS), TextClassifier()
    assert len({*model.suggest(frame, 5)}) == 5
    y = np.where(np.arange(150) == 7, (Y + 1) % 4, Y)
    assert 7 in evaluation.suspect_labels(model, frame, y)[:5]
    model.fit(frame[:100], Y[:100])
    assert len({*model.suggest(ROWS[100:], 5)}) == 5
    assert evaluation.evaluate(model, frame[100:], Y[100:]).accuracy == model.score(
        ROWS[100:], Y[100:]
    )
    with pytest.warns(UserWarning, match="the very texts of 100 of the 150"):
        evaluation.evaluate(model, ROWS, Y)
    many = pd.concat([frame] * 10)
    np.testing.assert_array_equal(
        model.predict_proba(many), model.set_params(n_jobs=2).predict_proba(many)
    )


def test_a_record_is_known_again_after_its_columns_are_revised():
    model = TextClassifier()
    model.run(ROWS, Y)
    others = [row | {"seats": row["seats"] + 1} for row in ROWS]
    assert model._labels_learned(ROWS + others) == [{label} for label in Y] + [set()] * 150


def test_river_passes_records_on():
    river = pytest.importorskip("cautious.integrations.river", exc_type=ImportError)
    model = river.RiverClassifier()
    for row in ROWS:
        model.learn_one(row, row["seats"] > 20)
    assert model.model_.columns_ == KINDS and model.predict_one(ROWS[0] | {"seats": 80})
