"""No later row or label changes a result, and a batch agrees with one row at a time."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cautious
from cautious._events import fitted as fitted_module
from cautious._events import history as history_module

from .data import (
    N_FITTED,
    fitted,
    input_of,
    inputs_of,
    later_rows,
    new_model,
    related_tables,
    transfers,
)

SEEDS = st.integers(0, 2**32)
DELAYS = st.sampled_from([None, "12h"])
quick = settings(max_examples=12, deadline=None)


def assert_close(found, expected):
    """Rows of one time may be summed in another order."""
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@quick
@given(SEEDS, DELAYS)
def test_no_later_row_changes_a_row(seed, delay):
    rng = np.random.default_rng(seed)
    model, (table, _) = fitted(delay), later_rows()
    row = rng.integers(len(table))
    now = table["time"][row]
    other, _ = transfers(seed=1)
    other["time"] = now + pd.to_timedelta(rng.integers(3, size=len(other)), "h")  # with ties
    changed = pd.concat([table[table["time"] < now], other[:200], table[row : row + 1]])
    logins = related_tables()["logins"].assign(time=now)
    assert_close(inputs_of(model, changed, {"logins": logins})[-1], inputs_of(model, table)[row])


def test_an_earlier_row_does_change_a_row():
    model, (table, _) = fitted(), later_rows()
    assert not np.allclose(inputs_of(model, table[-1:])[0], inputs_of(model, table)[-1])


@quick
@given(SEEDS, DELAYS)
def test_a_fitted_row_sees_only_labels_that_were_due(seed, delay):
    table, _ = transfers()
    row = np.random.default_rng(seed).integers(N_FITTED)
    model = fitted(delay)
    before = inputs_of(model, table[row : row + 1])
    waited = (table["time"][row] - table["time"][:N_FITTED]).to_numpy()
    is_due = (waited >= pd.Timedelta(delay or 0)) & (waited > pd.Timedelta(0))
    labels = model._fitted.history.log.labels
    labels[~is_due] = 1 - labels[~is_due]
    np.testing.assert_array_equal(inputs_of(model, table[row : row + 1]), before)


def test_a_label_is_seen_exactly_one_delay_later():
    table, _ = transfers()
    model = fitted("12h")
    counts = [
        column
        for column, feature in enumerate(model._fitted.history.plan.features)
        if feature[:5] == ("labels", "count", 0, 0, np.inf)
    ]
    record = table.iloc[N_FITTED - 1].to_dict()
    early, due = (
        input_of(model, record | {"time": record["time"] + pd.Timedelta(wait)})[counts[0]]
        for wait in ("11h59min59s", "12h")
    )
    assert due == early + 1


def test_a_delay_is_as_long_among_unix_times_in_milliseconds():
    table, labels = transfers()
    table["time"] = table["time"].astype("M8[ms]").astype("int64")
    log = new_model(label_delay="12h").fit(table, labels)._fitted.history.log
    assert_close(log.known_at - log.times, 12 * 3600 * 1000)


def test_later_blank_rows_change_nothing_that_is_learned():
    table, labels = transfers()
    labels[N_FITTED:] = None
    is_past = table["time"] <= table["time"][N_FITTED - 1]
    table.loc[~is_past, "amount"] *= 100
    with_later = new_model().fit(table, labels, related_tables())
    without = new_model().fit(table[is_past], labels[is_past], related_tables())
    np.testing.assert_array_equal(with_later.predict_proba(table), without.predict_proba(table))


@quick
@given(SEEDS, DELAYS, st.sampled_from([0, 5]))
def test_rows_that_come_one_at_a_time_get_what_a_batch_gives(seed, delay, disorder):
    """Even out of order, each gets what a batch of the rows so far would give it."""
    rng = np.random.default_rng(seed)
    model, (table, labels) = fitted(delay), later_rows()
    order = np.argsort(np.arange(40) + disorder * rng.random(40))
    table, labels = table.iloc[order], labels[order]
    expected = inputs_of(model, table)
    for id, record in enumerate(table.to_dict("records")):
        if disorder:
            expected[id] = inputs_of(fitted(delay), table[: id + 1])[-1]
        assert_close(input_of(model, record), expected[id])
        model.add(id, record)


@quick
@given(SEEDS, DELAYS, st.sampled_from([0, 20]), st.sampled_from([0, 0.05]))
def test_the_running_sums_are_those_of_the_saved_rows(seed, delay, disorder, corrections):
    rng = np.random.default_rng(seed)
    model, (table, _) = fitted(delay), later_rows()
    records = table.to_dict("records")
    order = np.argsort(np.arange(80) + disorder * rng.random(80)).tolist()
    with mock.patch.object(history_module, "_CHECKPOINT_LAG", 4):
        for id, row in enumerate(order):
            model.add(id, records[row])
            model.learn(id // 2, ["fraud", "ok"][id // 2 % 2])
            if rng.random() < corrections:
                model.learn(int(rng.integers(id + 1)), ["fraud", "ok", None][rng.integers(3)])
            if rng.random() < 0.1:
                model.decide(records[rng.integers(len(records))])
        rebuilt = type(model).from_state(model.to_state())
        for row in [*range(80, 100), 70, 10]:
            assert_close(input_of(model, records[row]), inputs_of(rebuilt, [records[row]])[0])
    assert model.decide(records[80]).reason == rebuilt.decide(records[80]).reason


def test_decide_agrees_with_assess():
    model, (table, _) = fitted(), later_rows()
    found = model.assess(table)
    assert 0 < found.abstained.mean() < 1
    for id, record in enumerate(table.to_dict("records")):
        decision = model.decide(record)
        model.add(id, record)
        assert (decision.label, decision.reason) == (found.labels[id], found.reasons[id])
        np.testing.assert_allclose(decision.scores, found.probabilities[id])


def test_a_verdict_is_seen_by_later_rows_alone():
    model, (table, _) = fitted(), later_rows()
    for id, record in enumerate(table[:100].to_dict("records")):
        model.add(id, record)
    before = inputs_of(model, table)
    for id in range(100):
        model.learn(id, "fraud")
    after = inputs_of(model, table)
    np.testing.assert_array_equal(after[:100], before[:100])
    assert (after[110:] != before[110:]).any(axis=1).all()


def test_a_row_far_in_the_future_does_not_hide_later_verdicts():
    model, (table, _) = fitted(), later_rows()
    records = table.to_dict("records")
    model.add("slip", records[0] | {"time": pd.Timestamp("2052-01-01")})
    for id, record in enumerate(records[:250]):
        model.add(id, record)
    later = records[249] | {"time": records[-1]["time"]}
    before = input_of(model, later)
    model.learn(249, "fraud")
    assert (input_of(model, later) != before).any()


@pytest.mark.parametrize("in_a_table", [False, True])
def test_a_slip_among_the_latest_rows_hides_no_verdict(in_a_table):
    model, (table, _) = fitted(), later_rows()
    records = table.to_dict("records")
    slip = records[0] | {"time": pd.Timestamp("2052-01-01")}
    model._add_table([*records[:20], slip], [None] * 21, list(range(21)))
    later = records[5] | {"time": records[-1]["time"]}
    before = input_of(model, later)
    if in_a_table:
        model._add_table(records[5:6], ["fraud"], [5])
    else:
        model.learn(5, "fraud")
    assert (input_of(model, later) != before).any()


def test_a_row_takes_an_id_only_if_it_has_none():
    table, labels = transfers(300)
    model = new_model().fit(table[:200].rename_axis("id"), labels[:200])
    records = table.to_dict("records")
    model.add("7", records[7])
    assert model._history_size()[0] == 200
    model.add("a repeat", records[8])
    assert model._history_size()[0] == 201
    model._add_table(table[200:], [None] * 100, None)
    model.add("a name", records[299])
    assert model._history_size()[0] == 301


def test_the_latest_label_follows_the_verdicts():
    model, (table, _) = fitted(), later_rows()
    end_of_fit, last = model._latest_label_time(), table.iloc[-1].to_dict()
    model.add("a", last)
    model.learn("a", "ok")
    for each in model, type(model).from_state(model.to_state()):
        assert each._latest_label_time() == last["time"].timestamp()
    model.learn("a", None)
    assert model._latest_label_time() == end_of_fit


def test_the_order_of_a_table_does_not_matter_and_assess_changes_nothing():
    model, (table, _) = fitted("12h"), later_rows()
    expected = inputs_of(model, table)
    order = np.random.default_rng(0).permutation(len(table))
    assert_close(inputs_of(model, table.iloc[order]), expected[order])
    np.testing.assert_array_equal(inputs_of(model, table), expected)


def test_a_row_in_both_the_history_and_the_table_counts_once():
    model, (whole, _), (later, _) = fitted(), transfers(), later_rows()
    expected = inputs_of(model, later)
    assert_close(inputs_of(model, whole, related_tables())[N_FITTED:], expected)
    model.add("last", whole.iloc[N_FITTED - 1].to_dict())
    model.add("last", whole.iloc[N_FITTED - 1].to_dict())
    assert_close(inputs_of(model, later), expected)
    model.add("its double", whole.iloc[N_FITTED - 1].to_dict())
    assert len(model._fitted.history) == N_FITTED + 1


def test_two_equal_rows_of_a_table_are_two_rows():
    model, (table, _) = fitted(), later_rows()
    doubled = pd.concat([table[:100], table])
    assert not np.allclose(inputs_of(model, doubled)[-1], inputs_of(model, table)[-1])


def test_the_history_is_bounded(monkeypatch, tmp_path):
    monkeypatch.setattr(fitted_module, "MIN_HISTORY", 100)
    table, labels = transfers()
    model = new_model().fit(table[:150], labels[:150])
    for id, record in enumerate(table[150:].to_dict("records")):
        model.add(id, record | {"device": f"new {id}"})
        assert len(model._fitted.history) <= 300
    assert model._fitted.history._n_slots < 600
    model.learn(id, "ok")
    with pytest.raises(ValueError, match="no row in the history has the id 0"):
        model.learn(0, "ok")
    model.save(tmp_path / "m")
    assert cautious.load(tmp_path / "m").decide(record) == model.decide(record)
