"""Keys whose cells are lists of values."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest

from cautious import EventClassifier, load
from cautious._events.summaries import Feature
from cautious.evaluation import evaluate

from .data import input_of, inputs_of

N_FITTED = 600
RELATED = {
    "catalogue": [{"items": [2 * i, 2 * i + 1], "price": i * 7 % 10} for i in range(50)],
    "returns": [{"time": 9 * i, "items": [i % 100, i % 7]} for i in range(40)],
}


@cache
def orders():
    """An order is a fraud if it has one of eight items. Gifts are drawn from the same items."""
    rng = np.random.default_rng(0)
    rows = [
        {"time": i // 2, "items": rng.integers(100, size=i % 4).tolist(), "gifts": [i % 97, i % 89]}
        for i in range(800)
    ]
    return rows, ["fraud" if any(item % 13 == 0 for item in row["items"]) else "ok" for row in rows]


@cache
def _state():
    rows, labels = orders()
    model = EventClassifier(time="time", keys=["items", "gifts"], random_state=0)
    return model.fit(rows[:N_FITTED], labels[:N_FITTED], RELATED).to_state()


def fitted():
    return EventClassifier.from_state(_state())


def test_one_risky_item_makes_a_row_risky():
    rows, labels = orders()
    assert np.mean(fitted().predict(rows[N_FITTED:]) == labels[N_FITTED:]) > 0.95
    order = {"time": 999, "items": [1, 13]}
    earlier = [
        label
        for row, label in zip(rows, labels[:N_FITTED], strict=False)
        if {1, 13} & {*row["items"]}
    ]
    assert f"{earlier.count('fraud')} of {len(earlier)} verdicts" in str(fitted().explain(order))


@pytest.mark.parametrize(("role", "name"), [(0, "items"), (1, "gifts")])
def test_a_count_is_the_highest_among_the_items(role, name):
    rows, _ = orders()
    model = fitted()
    column = model._fitted.history.plan.features.index(Feature("rows", "count", 0, role))

    def count(item, time):
        return sum(item in row[name] and row["time"] < time for row in rows)

    expected = [max([-1] + [count(item, row["time"]) for item in row["items"]]) for row in rows]
    assert inputs_of(model, rows)[:, column].tolist() == expected


@pytest.mark.parametrize("disorder", [0, 9])
def test_rows_that_come_one_at_a_time_get_what_a_batch_gives(disorder, tmp_path):
    rows, labels = orders()
    model = fitted()
    for i in N_FITTED + np.argsort(np.arange(30) + disorder * np.random.default_rng(0).random(30)):
        row = rows[i] | {"items": [*rows[i]["items"], f"new{i // 3}"]}
        model.save(tmp_path / "m")
        expected = inputs_of(load(tmp_path / "m"), [row])[0]
        np.testing.assert_allclose(input_of(model, row), expected, rtol=1e-4, atol=1e-5)
        model.add(i, row)
        model.add(i, row | {"items": row["items"][::-1]})  # which is the same row
        model.learn(i, labels[i])


def test_a_list_is_the_same_in_any_container():
    rows = orders()[0][N_FITTED:]
    written = [{"Time": r["time"], "Items": str(r["items"]), "Gifts": r["gifts"]} for r in rows]
    expected = inputs_of(fitted(), rows)
    for table in pd.DataFrame(rows), pl.DataFrame(rows), written, pd.DataFrame(written):
        np.testing.assert_array_equal(inputs_of(fitted(), table), expected)


def test_a_backtest_takes_lists():
    rows, labels = orders()
    model = EventClassifier(time="time", keys=["items", "gifts"], random_state=0)
    assert evaluate(model, pd.DataFrame(rows), labels).accuracy > 0.9
