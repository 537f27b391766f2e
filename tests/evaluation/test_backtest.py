import json
import math
import warnings
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import average_precision_score, roc_auc_score

from cautious import EventClassifier, NodeClassifier, TextClassifier, TextTagger
from cautious.evaluation import evaluate, suspect_labels

from ..stream.examples import texts

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TEXTS, TOPICS = texts(900, n_classes=2, signal=0.4)
DAYS = pd.date_range("2024-01-01", periods=900, freq="D")


class Spy(ClassifierMixin, BaseEstimator):
    """Its rows are (time, probability of class 1). It logs the times that it is shown."""

    def __init__(self, log=None, fewest=1):
        self.log = log
        self.fewest = fewest

    def fit(self, X, y):
        if len(y) < self.fewest:
            raise ValueError("too few labels")
        warnings.warn("from every fit", stacklevel=1)
        self.times_, self.classes_ = sorted(X[:, 0]), np.array([0, 1])
        return self

    def predict_proba(self, X):
        warnings.warn(f"assessed from {X[:, 0].min():g}", stacklevel=1)
        if self.log:
            self.log((self.times_, sorted(X[:, 0])))
        return np.c_[1 - X[:, 1], X[:, 1]]

    def predict(self, X):
        return (X[:, 1] > 0.5).astype(int)


def spied(times, y, scores=0.5, fewest=1, **arguments):
    log = []
    X = np.c_[times, np.broadcast_to(scores, len(times))]
    return evaluate(
        Spy(lambda entry: log.append(entry), fewest), X, y, time=times, **arguments
    ), log


def payments(n=2400, seed=0):
    """Rows on whole days, out of order. Fraud has larger amounts, and some cards have more."""
    rng = np.random.default_rng(seed)
    cards = rng.integers(150, size=n)
    is_fraud = rng.random(n) < np.where(cards < 15, 0.7, 0.04)
    table = pd.DataFrame(
        {
            "time": DAYS[rng.integers(120, size=n)],
            "card": cards,
            "amount": rng.normal(is_fraud, 1),
        }
    )
    return table, np.where(is_fraud, "fraud", "ok").astype(object)


def event_model(**parameters):
    return EventClassifier(time="time", keys=["card"], random_state=0, **parameters)


@settings(deadline=None, max_examples=40)
@given(
    st.lists(st.tuples(st.integers(0, 25), st.sampled_from([0, 1, None])), min_size=4, max_size=40),
    st.integers(1, 6),
    st.integers(0, 3),
)
def test_a_period_is_scored_from_exactly_the_labels_known_before_it(rows, periods, delay):
    times, y = map(list, zip(*rows, strict=True))
    labelled = sorted(time for time, label in rows if label is not None)
    assume(labelled and labelled[-1] > labelled[0])
    try:
        result, log = spied(times, y, periods=periods, label_delay=delay)
    except ValueError as error:
        assert delay and "no label is known by then" in str(error)
        return
    ends = [period.start for period in result.periods[1:]] + [labelled[-1] + 1]
    for period, end, (trained, tested) in zip(result.periods, ends, log, strict=True):
        assert trained == [time for time in labelled if time + max(delay, 1) <= period.start]
        assert tested == sorted(time for time in times if period.start <= time < end)
        assert (period.n_trained, period.n_rows + period.n_unlabelled) == (
            len(trained),
            len(tested),
        )
    assert result.n_rows == sum(time >= result.start for time in labelled)


def test_the_figures_are_those_worked_out_directly():
    rng = np.random.default_rng(0)
    y = (rng.random(900) < 0.2).astype(int)
    scores = (y + 3 * rng.random(900)) / 4
    result, _ = spied(np.arange(900), y, scores, periods=2)
    parts = slice(450, 675), slice(675, 900), slice(450, 900)
    for period, part in zip([*result.periods, result], parts, strict=True):
        is_case, is_flagged = y[part] == 1, scores[part] > 0.5
        missed = binomtest(int((is_case & ~is_flagged).sum()), int(is_case.sum()))
        rare = period.rare
        assert (period.start, period.end, rare.label) == (part.start, part.stop - 1, 1)
        assert period.error == pytest.approx(np.mean(is_case != is_flagged))
        assert (rare.reviewed, rare.missed) == pytest.approx((is_flagged.mean(), missed.statistic))
        assert rare.missed_interval == pytest.approx(missed.proportion_ci(method="wilson"))
        assert rare.average_precision == average_precision_score(is_case, scores[part])
        assert rare.auc == roc_auc_score(is_case, scores[part])
    tops = [y[part][np.argsort(-scores[part])[:100]].mean() for part in parts[:2]]
    assert [period.rare.precision_at[100] for period in result.periods] == tops
    assert result.rare.precision_at[100] == np.mean(tops)
    assert math.isnan(result.rare.precision_at[1000])


def test_every_warning_is_in_the_report_with_its_periods_and_is_issued_once():
    with pytest.warns(UserWarning) as caught:
        result, _ = spied(np.arange(40), [0, 1] * 20, fewest=15, periods=[10, 20, 30])
    assert [str(warning.message) for warning in caught] == list(result.warnings)
    assert result.periods[1].warnings == ("from every fit", "assessed from 30")
    assert (
        "  no model can be fitted for the period from 10: too few labels. It is not scored\n"
        "  In periods 1, 2: from every fit\n  In period 1: assessed from 20\n"
    ) in str(result)
    with pytest.raises(ValueError, match="the period from 30: too few labels"):
        spied(np.arange(40), [0, 1] * 20, fewest=31, periods=[10, 20, 30])


def test_a_missed_target_is_marked_in_its_period():
    y = np.where(np.arange(900) >= 800, 1 - TOPICS, TOPICS)  # the topics swap their names
    result = evaluate(TextClassifier(max_error=0.15), TEXTS, y, time=DAYS, periods=DAYS[[400, 800]])
    before, after = (period.check_of("max_error") for period in result.periods)
    assert not before.is_over and after.is_missed and after.observed > 0.7
    assert [missed.target for missed in result.periods[1].missed_targets] == ["max_error"]
    assert "in period 2: MISSED by more than chance" in str(result)
    assert f"** {after.observed:.1%}" in str(result) and "in period 1: met" in str(result)

    limit = after.observed - 0.01
    near = evaluate(TextClassifier(max_error=limit), TEXTS, y, time=DAYS, periods=[DAYS[800]])
    assert near.checks[0].is_over and not near.missed_targets
    assert "missed, though chance may explain it" in str(near) and " * " in str(near)


def test_a_class_with_a_target_that_comes_late_is_warned_of_and_counts_as_missed():
    y = np.where(np.arange(900) >= 880, 2, TOPICS)
    result = evaluate(TextClassifier(max_miss={2: 0.1}), TEXTS, y, time=DAYS, periods=1)
    assert "no label 2 was known yet" in result.periods[0].warnings[0]
    assert (result.rare.label, result.rare.count) == (2, 20) and result.checks[0].is_missed


@pytest.mark.parametrize("table_of", [pd.DataFrame, pl.DataFrame, list])
def test_a_named_time_is_no_feature_and_the_order_of_rows_does_not_matter(table_of):
    def table(rows):
        return table_of([{"text": TEXTS[row], **extra(row)} for row in rows])

    rows = np.arange(300)
    model = TextClassifier()
    extra = lambda _: {}  # noqa: E731
    expected = evaluate(model, table(rows), TOPICS[rows], time=DAYS[rows], periods=2)
    rows = rows[::-1]
    extra = lambda row: {"day": str(DAYS[row])}  # noqa: E731
    result = evaluate(model, table(rows), TOPICS[rows], time="day", periods=2)
    assert result.accuracy == expected.accuracy
    assert result.rare.average_precision == pytest.approx(expected.rare.average_precision)
    assert not model.__sklearn_is_fitted__()


def test_periods_start_on_round_dates_and_the_json_is_strict():
    start = datetime(2020, 1, 3, 9, 30, tzinfo=UTC)
    times = [start + timedelta(hours=29 * row) for row in range(900)]
    result = evaluate(TextClassifier(), TEXTS, TOPICS, time=times, periods=1)
    data = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert data == result.to_dict()
    starts = [period["start"] for period in data["periods"]]
    assert starts == ["2022-01-01T00:00:00+00:00"]
    assert "from 2022-01-01 to 2022-12-24 UTC, in 1 period" in str(result)


def test_a_fitted_model_is_scored_as_it_is():
    model = TextClassifier().fit(TEXTS[:100], TOPICS[:100])
    result = evaluate(model, TEXTS[100:], TOPICS[100:], time=range(800), periods=2)
    assert [(period.n_rows, period.n_trained) for period in result.periods] == [(400, None)] * 2
    assert result.accuracy == np.mean(model.predict(TEXTS[100:]) == TOPICS[100:])
    assert "the very texts of 100" in str(evaluate(model, TEXTS, TOPICS, time=DAYS))


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (TextClassifier(), {"time": DAYS[:9]}, "there are 60 rows, but time has 9"),
        (TextClassifier(), {"time": [*DAYS[:59], None]}, "row 59: the time .* is missing"),
        (TextClassifier(), {"time": "day"}, "X must be a DataFrame"),
        (TextClassifier(), {"time": [3] * 60}, "every labelled row has the same time"),
        (TextClassifier(), {"time": DAYS[:60], "periods": 0}, "periods"),
        (TextClassifier(), {"time": DAYS[:60], "periods": DAYS[[9, 3]]}, "rising order"),
        (TextClassifier(), {"time": DAYS[:60], "periods": ["2030-01-01"]}, "no period has a"),
        (TextClassifier(), {"time": range(60), "periods": DAYS[:1]}, "is a number"),
        (TextClassifier(), {"time": DAYS[:60], "label_delay": "soon"}, "label_delay must be"),
        (TextClassifier(), {"time": DAYS[:60], "label_delay": "90d"}, "no label is known"),
        (TextClassifier(max_miss={7: 0.1}), {"time": DAYS[:60]}, "max_miss names 7"),
        (TextClassifier(), {"periods": 3}, "need time"),
        (TextClassifier(), {"related": {}}, "related is for an EventClassifier"),
        (TextTagger(), {"time": DAYS[:60]}, "not for a TextTagger"),
        (NodeClassifier(), {"time": DAYS[:60]}, "use EventClassifier"),
        (event_model(), {"time": "day"}, "leave out time"),
        (event_model(), {"label_delay": "1d"}, "give it to the model"),
    ],
)
def test_bad_input(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        evaluate(model, TEXTS[:60], TOPICS[:60], **arguments)


# Events


def test_an_event_period_is_what_a_fit_on_its_past_gives():
    table, y = payments()
    y[::7] = None
    model = event_model(label_delay="10d", max_miss={"fraud": 0.2})
    result = evaluate(model, table, y, periods=[DAYS[80]])
    is_past = (table.time < DAYS[80]).to_numpy()
    known = np.where(table.time <= DAYS[70], y, None)
    past = table[is_past].assign(label=known[is_past]).sort_values("time", kind="stable")
    assessment = clone(model).fit(past.drop(columns="label"), past.label).assess(table[~is_past])
    is_labelled = pd.notna(y[~is_past])
    is_fraud = y[~is_past][is_labelled] == "fraud"
    scores = assessment.probabilities[is_labelled, 0]
    assert result.periods[0].n_trained == pd.notna(known).sum()
    assert result.rare.average_precision == average_precision_score(is_fraud, scores) > 0.4
    assert result.coverage == pytest.approx(1 - assessment.abstained[is_labelled].mean())


@pytest.mark.parametrize("kind", ["events", "rest", "saved", "texts"])
def test_no_later_row_or_label_changes_an_earlier_period(kind):
    def first_period(seed):
        """Rows from day 100 on, with their labels and related rows, depend on the seed."""
        frames = []
        for table, y in payments(), payments(1000 * seed, seed):
            words = np.where(table.amount > 1, "large sum", "small sum")
            frames.append(table.assign(label=y, text=words, status=table.card % (seed + 2)))
        frames[0]["status"] = frames[0].card % 3
        table = pd.concat(
            [frames[0][frames[0].time < DAYS[100]], frames[1][frames[1].time >= DAYS[100]]]
        )
        y = table.pop("label").to_numpy()
        periods = DAYS[[70, 100]]
        if kind == "texts":
            model = TextClassifier(max_error=0.1, random_state=0)
            return evaluate(model, table.text, y, time=table.time, periods=periods).periods[0]
        visits = table[["time", "card", "status"]].astype({"status": str})
        table = table[["time", "card", "amount"]]
        model = event_model(max_miss={"fraud": 0.2}, rest="ok" if kind == "rest" else None)
        if kind == "rest":
            y = np.where(y == "fraud", y, None)
        if kind == "saved":
            is_past = (table.time < DAYS[70]).to_numpy()
            model.fit(table[is_past], y[is_past], related={"visits": visits[is_past]})
        return evaluate(model, table, y, related={"visits": visits}, periods=periods).periods[0]

    assert first_period(1).to_dict() == first_period(2).to_dict()


def test_with_rest_only_what_can_be_known_is_measured():
    table, truth = payments()
    is_known = (truth == "fraud") & (table.time < DAYS[100]) & (table.index % 3 > 0)
    model = event_model(rest="ok", max_error=0.3, max_miss=0.3)
    result = evaluate(model, table, np.where(is_known, "fraud", None), periods=[DAYS[60]])
    is_inside = table.time.between(DAYS[60], table.time[is_known].max())
    assert (result.n_rows, result.rare.count) == (is_inside.sum(), (is_inside & is_known).sum())
    assert result.n_presumed == result.n_rows - result.rare.count and result.rare.auc > 0.7
    assert math.isnan(result.accuracy) and math.isnan(result.error) and not result.targets
    assert [(check.target, check.label) for check in result.checks] == [("max_miss", "fraud")]
    assert "max_error was not measured" in str(result) and "Accuracy:" not in str(result)


def test_a_fitted_event_model_is_scored_only_after_its_labels():
    table, y = payments()
    is_past = (table.time < DAYS[60]).to_numpy()
    model = event_model().fit(table[is_past], y[is_past])
    result = evaluate(model, table, y, periods=2)
    assert result.accuracy == pytest.approx(np.mean(model.predict(table[~is_past]) == y[~is_past]))
    assert f"left out {is_past.sum():,} labelled rows up to 2024-02-29" in str(result)
    with pytest.raises(ValueError, match="no labelled row is later"):
        evaluate(model, table[is_past], y[is_past])


def test_events_are_never_put_in_random_folds():
    with pytest.raises(ValueError, match="random folds would show it the future"):
        suspect_labels(event_model(), *payments())
