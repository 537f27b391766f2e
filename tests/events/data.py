"""Small tables of events, in which every kind of summary says something."""

import copy
from functools import cache

import numpy as np
import pandas as pd

from cautious import EventClassifier

START = pd.Timestamp("2025-01-01")
N_FITTED = 900


@cache
def _transfers(n, seed):
    rng = np.random.default_rng(seed)
    payer, payee = rng.integers(80, size=(2, n))
    amount = rng.lognormal(3 + payer % 3, 0.4) * np.where(rng.random(n) < 0.08, 20, 1)
    memo = rng.choice(["rent for the month", "gift card codes please", "lunch with the team"], n)
    risk = 0.02 + 0.7 * (payee < 8) + 0.7 * (amount > 8 * np.exp(3 + payer % 3))
    table = pd.DataFrame(
        {
            "time": START + pd.to_timedelta(np.sort(rng.integers(n // 3, size=n)), "h"),
            "payer": payer,
            "payee": payee,
            "device": [None if d > 55 else f"d{d}" for d in rng.integers(60, size=n)],
            "amount": amount,
            "channel": rng.choice(["app", "web"], n),
            "memo": memo,
        }
    )
    return table, np.where(rng.random(n) < risk, "fraud", "ok").astype(object)


def transfers(n=1200, seed=0):
    """Times are whole hours, with about three rows in each."""
    return copy.deepcopy(_transfers(n, seed))


def related_tables():
    rng = np.random.default_rng(1)
    logins = pd.DataFrame(
        {
            "time": START + pd.to_timedelta(rng.integers(400, size=600), "h"),
            "payer": rng.integers(90, size=600),
            "failures": rng.poisson(1, 600),
        }
    )
    opened = START - pd.to_timedelta(rng.integers(900, size=75), "D")
    accounts = pd.DataFrame({"payee": range(75), "opened": opened, "plan": ["a", "b", "c"] * 25})
    return {"logins": logins, "accounts": accounts}


def new_model(**parameters):
    defaults = {"time": "time", "keys": ["payer", "payee", "device"], "random_state": 0}
    return EventClassifier(**defaults | parameters)


@cache
def _fitted(label_delay):
    table, labels = transfers()
    model = new_model(label_delay=label_delay, max_miss={"fraud": 0.1})
    return model.fit(table[:N_FITTED], labels[:N_FITTED], related_tables())


def fitted(label_delay=None):
    return copy.deepcopy(_fitted(label_delay))


def later_rows():
    table, labels = transfers()
    return table[N_FITTED:].reset_index(drop=True), labels[N_FITTED:]


def inputs_of(model, table, related=None):
    """All that the trees read, which shows differences that a probability may hide."""
    inputs = np.empty((len(table), model._fitted.trees.width), np.float32)
    for positions, found in model._fitted.inputs(model._batch(table, related)):
        inputs[positions] = found
    return inputs


def input_of(model, record):
    return model._fitted.read_row(record)[2][0]
