"""`EventClassifier` as users meet it: what it learns, its targets, reasons, files and errors."""

import pickle
import re
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

import cautious
from cautious import EventClassifier
from cautious._events.training import _selection_weights
from cautious._events.verdicts import Samples, thresholds_of
from cautious.selective._targets import Targets

from .data import N_FITTED, START, fitted, input_of, later_rows, new_model, transfers


def area(model, table, is_fraud, related=None):
    return roc_auc_score(is_fraud, model.predict_proba(table, related)[:, 0])


def is_cleared(found):
    return ~found.abstained & (found.labels == "ok")


def plain_table(n=1500):
    rng = np.random.default_rng(0)
    return rng, pd.DataFrame({"time": np.arange(n), "card": rng.integers(300, size=n)})


def fit_and_score(table, is_fraud, related=None, keys="card"):
    model = EventClassifier(time="time", keys=keys, random_state=0)
    model.fit(table[:1100], np.where(is_fraud, "fraud", "ok")[:1100], related)
    return model, area(model, table[1100:], is_fraud[1100:])


def reasons(model, table, is_fraud):
    row = np.flatnonzero(is_fraud)[-1]
    for id, record in enumerate(table[1100:row].to_dict("records")):
        model.add(id, record)
    return model.explain(table.iloc[row].to_dict()).evidence[0].text


# What it learns


def test_it_learns_bursts_and_counts_them_exactly():
    rng = np.random.default_rng(0)
    seconds = rng.integers(30 * 86_400, size=1260).tolist()
    cards = rng.integers(300, size=1260).tolist()
    for start, card in zip(
        rng.integers(30 * 86_400, size=40), rng.integers(300, size=40), strict=True
    ):
        seconds += (start + np.arange(6) * 120).tolist()
        cards += [card] * 6
    is_fraud = np.r_[np.zeros(1260, bool), np.tile(np.arange(6) > 2, 40)]
    order = np.argsort(seconds)
    table = pd.DataFrame({"time": START + pd.to_timedelta(seconds, "s"), "card": cards}).iloc[order]
    model, found = fit_and_score(table, is_fraud[order])
    assert found > 0.99
    assert re.fullmatch(r"card used 5 times in the last .*", reasons(model, table, is_fraud[order]))


def test_it_compares_a_number_with_the_key_values_usual():
    rng, table = plain_table()
    table["card"] %= 60
    is_fraud = rng.random(len(table)) < 0.1
    table["amount"] = 10 * 1.1 ** table["card"] * np.where(is_fraud, 4, 1)
    model, found = fit_and_score(table, is_fraud)
    assert found > 0.95
    assert re.match(r"amount is [\d,.]+, against a usual", reasons(model, table, is_fraud))


@pytest.mark.parametrize(
    ("good", "bad", "reason"),
    [
        ("shop", "casino", "note is 'casino'"),
        ("paid in the usual way", "paid in the gift way", "note (has|lacks) the word"),
        (1.5, None, "note is blank"),
    ],
)
@pytest.mark.filterwarnings("ignore:the column .* alone can tell")
def test_it_reads_categories_texts_and_blanks(good, bad, reason):
    rng, table = plain_table()
    is_fraud = rng.random(len(table)) < 0.1
    table["note"] = [bad if each else good for each in is_fraud]
    model, found = fit_and_score(table, is_fraud)
    assert found > 0.999
    assert re.match(reason, reasons(model, table, is_fraud))


def test_it_reads_related_tables():
    rng, table = plain_table()
    table["card"] = np.arange(len(table)) * 7 % 1501  # so that only the other table can tell
    is_fraud = rng.random(len(table)) < 0.2
    logins = table.assign(time=table["time"] - 1, failures=is_fraud * 3 + rng.random(len(table)))
    model, found = fit_and_score(table, is_fraud, {"logins": logins})
    assert found > 0.99
    assert reasons(model, table, is_fraud).startswith("card's logins: failures about 3")
    assert fit_and_score(table, is_fraud, {"logins": logins.assign(time=table["time"])})[1] < 0.6

    cards = pd.DataFrame({"card": table["card"], "kind": np.where(is_fraud, "prepaid", "debit")})
    model, _ = fit_and_score(table, is_fraud, {"cards": cards[:1100]})
    assert area(model, table[1100:], is_fraud[1100:], {"cards": cards[1100:]}) > 0.999
    record = table.iloc[np.flatnonzero(is_fraud)[-1]].to_dict()
    model.add("a", record, {"cards": cards[1100:]})
    assert model.explain(record).evidence[0].text == "kind in cards is 'prepaid'"


def test_a_serial_number_is_not_read_as_a_number():
    table, labels = transfers()
    model = new_model().fit(table.assign(serial=range(len(table))), labels)
    assert (model._columns()["serial"], model._columns()["amount"]) == ("unused", "number")


def test_the_label_column_is_not_read_and_a_copy_of_it_gets_a_warning():
    table, labels = transfers()
    table["label"] = labels
    assert "label" not in new_model().fit(table, table["label"])._columns()
    with pytest.warns(UserWarning, match="'label' alone can tell nearly every label"):
        new_model().fit(table, labels)


def test_a_named_index_gives_the_fitted_rows_their_ids():
    table, labels = transfers()
    table.index = pd.Index([f"t{row}" for row in range(len(table))], name="id")
    labels[N_FITTED:] = None
    model = new_model().fit(table, labels)
    record = table.iloc[-1].to_dict() | {"time": START + pd.Timedelta("20D")}
    before = input_of(model, record)
    model.learn("t1199", "fraud")
    assert (input_of(model, record) != before).any()


def test_rest_does_not_learn_that_recent_rows_are_ok():
    table, labels = transfers(3000)
    reported = np.where((labels == "fraud") & (np.arange(3000) < 2000), "fraud", None)
    model = new_model(rest="ok").fit(table, reported)
    probabilities = model.predict_proba(table[2000:])[:, 0]
    assert roc_auc_score(labels[2000:] == "fraud", probabilities) > 0.85
    assert probabilities.mean() == pytest.approx(np.mean(labels == "fraud"), rel=0.3)


def test_several_classes_of_any_type():
    _, table = plain_table()
    labels = table["card"] % 30 % 3
    model = EventClassifier(time="time", keys="card", max_error=0.1, random_state=0)
    table["card"] %= 30
    found = model.fit(table[:1100], labels[:1100]).assess(table[1100:])
    assert (found.labels == labels[1100:]).mean() > 0.99
    assert "verdicts" in str(model.explain({"time": 2000, "card": 4}))


# Targets


def test_a_miss_rate_holds_on_later_rows():
    table, labels = transfers(8000)
    model = new_model(max_miss={"fraud": 0.25}).fit(table[:5000], labels[:5000])
    cleared = is_cleared(model.assess(table[5000:]))
    assert cleared[labels[5000:] == "fraud"].mean() < 0.25
    assert cleared.mean() > 0.7


def test_a_miss_rate_holds_if_risky_rows_were_labelled_more_often():
    table, labels = transfers(16_000)
    is_fraud = labels[10_000:] == "fraud"
    chances = np.where(table["payee"] < 8, 1, 0.15)[:10_000]
    given = np.where(np.random.default_rng(0).random(10_000) < chances, labels[:10_000], None)
    model = new_model(max_miss={"fraud": 0.05}).fit(table[:10_000], given)
    assert is_cleared(model.assess(table[10_000:]))[is_fraud].mean() < 0.08
    held_out = model._fitted.held_out
    assert np.average(held_out.labels == 0, weights=held_out.weights) == pytest.approx(
        is_fraud.mean(), abs=0.04
    )


@pytest.mark.parametrize("least_risk", [0.5, 0.8, 0.9, 0.97])
def test_weights_give_the_true_miss_rates_wherever_full_labelling_starts(least_risk):
    rng = np.random.default_rng(0)
    risks = rng.random(100_000)
    is_labelled = rng.random(len(risks)) < np.where(risks > least_risk, 1, 0.1)
    labelled, blank = risks[is_labelled], risks[~is_labelled]
    frauds = risks**4  # the number to expect in each row
    weighted = _selection_weights(labelled, blank, len(blank)) * frauds[is_labelled]
    assert weighted.sum() == pytest.approx(frauds.sum(), rel=0.005)
    for threshold in np.linspace(0, 1, 51):
        missed = weighted[labelled < threshold].sum() / weighted.sum()
        assert missed == pytest.approx(frauds[risks < threshold].sum() / frauds.sum(), abs=0.015)


def test_a_target_holds_in_the_worst_period():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=2000, dtype=np.int32)
    scores = rng.normal(np.where(labels, -2.0, 1.0))
    is_in_wave = (labels == 0) & (np.arange(2000) // 400 == 1)
    scores[is_in_wave] -= 1.5
    samples = Samples(expit(np.c_[scores, -scores]), labels, np.ones(2000))
    thresholds, _ = thresholds_of([samples], ["fraud", "ok"], Targets(max_miss={"fraud": 0.1}))
    is_missed = expit(scores) < thresholds.miss_probability[0]
    assert is_missed[is_in_wave].mean() == pytest.approx(0.1, abs=0.012)


def with_verdicts(model, verdict_of):
    """Return the share of rows that are cleared after the verdicts, which change no summary."""
    table, _ = later_rows()
    found = model.assess(table)
    for id, record in enumerate(table.to_dict("records")):
        model.add(id, record)
    for id, cleared in enumerate(is_cleared(found)):
        model.learn(id, verdict_of(id, cleared))
    return is_cleared(found).mean(), is_cleared(model.assess(table)).mean()


def test_chargebacks_on_cleared_rows_tighten_the_thresholds():
    before, after = with_verdicts(
        fitted(), lambda id, cleared: "fraud" if cleared and id % 2 else None
    )
    assert after < before / 2


def test_verdicts_on_reviewed_rows_alone_never_loosen_them():
    before, after = with_verdicts(fitted(), lambda _, cleared: None if cleared else "fraud")
    assert after <= before


def test_verdicts_on_the_fitted_rows_leave_the_thresholds():
    model, (table, labels) = fitted(), transfers()
    for id, record in enumerate(table[:N_FITTED].to_dict("records")):
        model.add(id, record)
    for id in range(100):
        model.learn(id, None)
        model.learn(id, labels[id])
    (samples,) = model._fitted.sample_sets()
    np.testing.assert_array_equal(samples.labels, model._fitted.held_out.labels)


def test_verdicts_on_every_row_may_loosen_them():
    model = fitted().set_params(max_miss=None, max_error=0.003)
    predicted = model.predict(later_rows()[0])
    before, after = with_verdicts(model, lambda id, _: predicted[id])
    assert after > before


def test_a_blank_that_no_labelled_row_had_is_not_answered():
    model, (table, _) = fitted(), later_rows()
    table.loc[3, "amount"] = np.nan
    with pytest.warns(UserWarning, match="first row 3 of the table, have a blank"):
        found = model.assess(table)
    assert np.flatnonzero(found.reasons == "unfamiliar").tolist() == [3]
    assert model.decide(table.iloc[3]).reason == "unfamiliar"


def test_rows_far_past_the_labels_get_a_warning():
    table, _ = later_rows()
    with pytest.warns(UserWarning, match="fit again with later labels"):
        fitted().assess(table.assign(time=table["time"] + pd.Timedelta("60D")))


# Forms of input


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda table: table.to_dict("records"),
        lambda table: table.astype({"time": str, "payer": str, "payee": float}),
        lambda table: table.astype({"channel": "category", "device": "category"})[
            table.columns[::-1]
        ],
    ],
)
def test_every_form_of_a_table_gives_the_same(convert):
    model, (table, _) = fitted(), later_rows()
    np.testing.assert_array_equal(model.predict_proba(convert(table)), model.predict_proba(table))


def test_offsets_from_utc_may_differ():
    table, labels = transfers()
    utc = table["time"].dt.tz_localize("UTC")
    model = new_model().fit(table.assign(time=utc)[:N_FITTED], labels[:N_FITTED])
    written = [
        t.tz_convert("Asia/Tokyo" if i % 2 else "UTC").isoformat() for i, t in enumerate(utc)
    ]
    expected = model.predict_proba(table.assign(time=utc))
    np.testing.assert_array_equal(model.predict_proba(table.assign(time=written)), expected)
    with pytest.raises(ValueError, match="has no time zone, but each of the model's has a"):
        model.predict(table)


def test_no_rows():
    table, _ = later_rows()
    assert len(fitted().assess(table[:0])) == len(fitted().assess([])) == 0


@pytest.mark.parametrize(
    ("time", "problem"),
    [
        (None, "is missing"),
        ("soon", "is 'soon', which is no date"),
        ("03/04/2025", "could start with its day or its month"),
        ("2025-02-01T10:00+01:00", "has a time zone, but"),
        (1.7e9, "is a number, but"),
    ],
)
def test_a_bad_time_is_named(time, problem):
    model, (table, labels) = fitted(), later_rows()
    table["time"] = table["time"].astype(str).astype(object)
    table.loc[7, "time"] = time
    for call in (model.assess, lambda table: new_model().fit(table, labels)):
        with pytest.raises(ValueError, match=f"row 7 of the table: the time in .*{problem}"):
            call(table)
    with pytest.raises(ValueError, match=problem):
        model.add("a", table.iloc[7].to_dict())
    assert not model._has_row("a")


def test_a_missing_datetime_is_named():
    table, labels = transfers()
    table.loc[7, "time"] = pd.NaT
    with pytest.raises(ValueError, match=r"row 7 of the table: the time .* is missing"):
        new_model().fit(table, labels)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"keys": ["Payer"]}, "has no column 'Payer', but has 'payer'"),
        ({"keys": []}, "from 1 to 16 columns"),
        ({"keys": ["time"]}, "must be different columns"),
        ({"label_delay": "1M"}, "label_delay must be a length of time"),
        ({"max_miss": {"Fraud": 0.1}}, "max_miss names 'Fraud'"),
    ],
)
def test_bad_parameters(change, message):
    with pytest.raises(ValueError, match=message):
        new_model(**change).fit(*transfers())


def test_tables_that_cannot_be_learned():
    table, labels = transfers()
    cases = [
        ((table[:10], labels[:10]), "at least 20 rows need a label"),
        ((table, [None] * len(table)), "at least 20 rows need a label"),
        ((table, ["ok"] * len(table)), "all have the class 'ok'"),
        ((table.assign(time=START), labels), "all the labelled rows have the same time"),
        ((table.to_numpy(), labels), "must be a DataFrame or a list of dicts"),
        ((table, labels, {"t": table[["amount"]]}), "has none of the key columns"),
        ((table, labels, {"t": table[["payer", "amount"]]}), "has several rows where 'payer'"),
    ]
    for arguments, message in cases:
        with pytest.raises(ValueError, match=message):
            new_model().fit(*arguments)
    with pytest.raises(ValueError, match="only once label_delay has passed"):
        new_model(rest="ok", label_delay="30d").fit(table, labels)
    with pytest.raises(NotFittedError):
        new_model().decide({})


def test_a_refused_call_changes_nothing():
    model, (table, _) = fitted(), later_rows()
    first, last = table.iloc[0].to_dict(), table.iloc[-1].to_dict()
    model.add("a", first)
    before = input_of(model, last)
    misspelt = {"payees" if name == "payee" else name: value for name, value in first.items()}
    cases = [
        (lambda: model.add("a", first | {"amount": 1}), "already added, with another row"),
        (lambda: model.add("b", first | {"amount": "2.500"}), "could have a decimal mark"),
        (lambda: model.add("b", first | {"amount": "lots"}), "reads it as a number"),
        (lambda: model.add("b", first | {"payer": [[1], 2]}), "holds a single value"),
        (lambda: model.add("b", misspelt), "has no column 'payee', but has 'payees'"),
        (lambda: model.add("b", first, {"other": table}), "has no related table 'other'"),
        (lambda: model.add(None, first), "an id must be a string or an integer"),
        (lambda: model.learn("b", "ok"), "no row in the history has the id 'b'"),
        (lambda: model.learn("a", "Fraud"), "is not among the classes"),
        (lambda: model.assess(table.drop(columns="amount")), "has no column 'amount'"),
    ]
    for call, message in cases:
        with pytest.raises(ValueError, match=message):
            call()
    np.testing.assert_array_equal(input_of(model, last), before)


# Files


def test_a_saved_model_holds_its_history(tmp_path):
    model, (table, labels) = fitted("12h").set_params(label_delay=timedelta(hours=12)), later_rows()
    for id, record in enumerate(table[:150].to_dict("records")):
        model.add(id, record)
        model.learn(id // 2, labels[id // 2])
    model.save(tmp_path / "m")
    for other in (cautious.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        other.learn(149, "fraud")
        model.learn(149, "fraud")
        found, expected = other.assess(table[150:]), model.assess(table[150:])
        np.testing.assert_array_equal(found.probabilities, expected.probabilities)
        np.testing.assert_array_equal(found.abstained, expected.abstained)
    assert clone(model).get_params() == model.get_params()


def test_an_erased_row_leaves_no_key_value():
    model, (table, _) = fitted(), later_rows()
    expected = model.predict_proba(table)
    model.add("customer 9", table.iloc[0].to_dict() | {"device": "private phone"})
    assert b"private phone" in pickle.dumps(model.to_state())
    model._erase("customer 9")
    assert not re.search(b"private phone|customer 9", pickle.dumps(model.to_state()))
    np.testing.assert_array_equal(model.predict_proba(table), expected)


def places(state):
    for name, value in state.items() if isinstance(state, dict) else enumerate(state):
        if isinstance(value, np.ndarray):
            yield state, name
        elif isinstance(value, dict | list):
            yield from places(value)


def test_a_state_with_an_array_cut_short_is_refused():
    state = fitted().to_state()
    for owner, name in places(state):
        whole = owner[name]
        if whole.size and not (name == "values" and whole.ndim == 1 and "depths" not in owner):
            owner[name] = whole[..., :-1]
            with pytest.raises(ValueError, match="damaged"):
                EventClassifier.from_state(state)
            owner[name] = whole
