"""A label that is corrected or undone ends up as if it had never been given."""

import threading

import pytest

from cautious import TextClassifier, load
from cautious._active.store import manager
from cautious._serve import server

from .conftest import RECORDS, TAGGED, TICKETS, bare, columns, crash, serving

KINDS = {"texts": (TICKETS, ""), "records": (RECORDS, ""), "tags": (TAGGED, "--tags")}


def teach(client, rows, *, is_warm):
    """By decisions, and then as complaints among decisions that get no label."""
    client.label(rows[300:320] * is_warm)
    ids = client.answer(rows[:200])
    for row in rows[200:230]:
        client.decide(bare(rows[230:233]))
        ids.append(client.label(row)["id"])
    return ids


def state(client, rows):
    status = client.read("/status")
    return status["n_learned"], status["n_classes"], client.predictions(rows[240:300])


@pytest.mark.parametrize(
    ("kind", "at", "stop"),
    [
        *(("texts", *case) for case in [(0, ""), (225, ""), (50, "clean"), (215, "kill")]),
        *(("records", *case) for case in [(0, "kill"), (225, "")]),
        *(("tags", *case) for case in [(0, ""), (215, "clean")]),
    ],
)
def test_a_correction(kind, at, stop):
    rows, flags = KINDS[kind]
    with serving(f"right {flags}") as client:
        teach(client, rows, is_warm=at > 0)
        wanted = state(client, rows)
    name, wrong = "m", [*rows[:at], rows[at] | {"label": "oops"}, *rows[at + 1 :]]
    with serving(f"m {flags}") as client:
        correction = {"id": teach(client, wrong, is_warm=at > 0)[at], "label": rows[at]["label"]}
        if not stop:
            n_decided = client.read("/status")["n_decided"]
            assert client.label(correction)["result"] == "corrected"
            assert client.read("/status")["n_decided"] == n_decided >= 290
            assert state(client, rows) == wanted
        elif stop == "kill":
            name = crash()
    with serving(name) as client:
        client.label(correction)
        again = crash(name, "again")
        assert state(client, rows) == wanted
    with serving(again) as client:
        assert state(client, rows) == wanted


@pytest.mark.parametrize("kind", KINDS)
def test_undo(kind):
    rows, flags = KINDS[kind]
    states = []
    for name in "never", "undone":
        with serving(f"{name} {flags}") as client:
            client.answer(rows[:150])
            id = client.decide(bare(rows)[150])["id"]
            if name == "undone":
                client.label({"id": id, "label": "oops"})
            client.label(rows[151:200])
            if name == "undone":
                client.undo(id)
            assert [item["id"] for item in client.read("/questions")] == [id]
            states.append(state(client, rows))
    assert states[0] == states[1]


def test_undoing_every_label_leaves_a_fitted_model_as_it_was():
    TextClassifier().fit(*columns(TICKETS[:100])).save("m")
    with serving() as client:
        before, ids = state(client, TICKETS), client.answer(TICKETS[100:103])
    with serving() as client:
        for id in ids:
            client.undo(id)
        assert state(client, TICKETS) == before


def test_requests_go_on_while_it_relearns(monkeypatch):
    """The base is held up, and meanwhile labels are given and corrected."""
    may_go, original = threading.Event(), manager.load_base
    with serving("right") as client:
        client.label(TICKETS[:220])
        wanted = state(client, TICKETS)
    with serving() as client:
        ids = client.label([row | {"label": "oops"} for row in TICKETS[:2]] + TICKETS[2:200])
    monkeypatch.setattr(manager, "load_base", lambda *args: may_go.wait(60) and original(*args))
    with serving() as client:
        monkeypatch.setattr(server, "_RELEARN_WAIT_SECONDS", 0.01)
        client.label({"id": ids[1]["id"], "label": TICKETS[1]["label"]})
        client.label(TICKETS[200:220])
        client.label({"id": ids[0]["id"], "label": TICKETS[0]["label"]})
        assert client.read("/status")["relearning"] and client.n_learned == 220
        name = crash()
        may_go.set()
        while client.read("/status")["relearning"]:
            pass
        assert state(client, TICKETS) == wanted
    with serving(name) as client:
        assert state(client, TICKETS) == wanted
    assert "oops" not in load(name).classes_
