"""The reviewers' seats, the figures, what deserves a second look, and the export."""

import csv
import io
import json
import re
from itertools import pairwise
from types import SimpleNamespace

import pytest

from cautious import TextClassifier
from cautious._active.store.database import Database
from cautious._serve import monitoring, review_queue

from .conftest import RECORDS, TAGGED, TICKETS, bare, columns, serving

CANCELLING = [
    f"{opening} cancel my {thing} membership {ending}"
    for opening in ("I wish to", "How do I", "We must")
    for thing, ending in (("gym", "for good"), ("club", "at once"), ("gold", "forever"))
]


def seat(client, name, query=""):
    question = client.call("POST", f"/review/seat/{name}?{query}")["question"]
    return question and question["id"]


@pytest.mark.parametrize("flags", ["", "--pool tickets.csv"])
def test_no_two_reviewers_have_one_question(flags, monkeypatch):
    with serving(f"m {flags}") as client:
        client.decide(bare(TICKETS[: 0 if flags else 12]))
        held = [seat(client, name) for name in range(12)]
        assert len({*held} - {None}) == 12
        assert seat(client, 0, f"want={held[0]}") == held[0]
        assert seat(client, "late", f"want={held[0]}") not in held
        assert seat(client, 1, f"skip={held[1]}") not in held
        client.call("DELETE", "/review/seat/2")
        assert {seat(client, "a"), seat(client, "b")} == {held[1], held[2]}
        monkeypatch.setattr(review_queue, "_LEASE_SECONDS", -1)
        assert seat(client, "c", f"want={held[5]}") == held[5]


def test_figures_by_class():
    TextClassifier().fit(["red", "green"] * 5, ["stop", "go"] * 5).save("m")
    with serving() as client:
        pairs = ([("red", "stop")] * 3 + [("red", "go"), ("green", "go")]) * 4
        client.answer([{"text": text, "label": label} for text, label in pairs])
        client.label({"text": "green", "label": "stop"})  # which is no calibration sample
        assert client.read("/review/overview")["classes"] == [
            {"label": "go", "n_labels": 13, "n_samples": 8, "precision": 1, "recall": 0.5},
            {"label": "stop", "n_labels": 18, "n_samples": 12, "precision": 0.75, "recall": 1},
        ]


def test_the_history_stays_small_and_spans_all_time(folder, monkeypatch):
    database = Database(folder / "history")
    for second in range(3000):
        monkeypatch.setattr(monitoring, "time", SimpleNamespace(time=lambda now=second: now))
        status = {"n_decided": 1, "coverage": second / 3000, "error": 0, "error_interval": (0, 1)}
        status["pool"] = None
        monitoring.record_history(database, status)
    times = [time for (time,) in database.execute("SELECT time FROM history")]
    database.close()
    assert len(times) <= 600 and (times[0], times[-1]) == (0, 2999)
    assert max(b - a for a, b in pairwise(times)) < 30


def test_a_new_topic_forms_the_first_group():
    TextClassifier().fit(*columns(TICKETS[:250])).save("m")
    with serving() as client:
        assert client.read("/review/groups") == []
        client.decide(bare(TICKETS[250:]) + [{"text": text} for text in CANCELLING])
        group, *others = client.read("/review/groups")
    assert {item["x"] for item in group["texts"]} <= {*CANCELLING} and group["size"] >= 6
    assert {"cancel", "membership"} <= {*group["words"]} and len(others) <= 1


@pytest.mark.parametrize(("rows", "flags"), [(TICKETS, ""), (RECORDS, ""), (TAGGED, "--tags")])
def test_a_wrong_label_is_a_suspect(rows, flags):
    at = next(i for i, row in enumerate(rows) if re.search("charged twice", str(row)))
    with serving(f"m {flags}") as client:
        assert client.read("/review/suspects") == []
        id = client.label([*rows[:at], rows[at] | {"label": "login"}, *rows[at + 1 :]])[at]["id"]
        [suspect] = [item for item in client.read("/review/suspects")[:3] if item["id"] == id]
    assert suspect["prediction"] == rows[at]["label"]


def test_the_export_stays_text():
    rows = [
        {"id": "=1+1", "text": '=HYPERLINK("x")\nsecond, line', "@field": -1, "label": "+cmd"},
        {"text": "\x1b[2J\0\ud800", "label": -3},
    ]
    with serving() as client:
        assert client.get("/export").text == (
            "id,label,labelled_at,label_source,text,annotator,sampling_probability,dropped,weak_label\n"
        )
        client.post("/labels", content=json.dumps(rows))
        first, second = csv.DictReader(io.StringIO(client.get("/export").text))
        lines = [*map(json.loads, client.get("/export?format=jsonl").text.splitlines())]
    assert [first[name] for name in ("id", "label", "'@field")] == ["'=1+1", "'+cmd", "-1"]
    assert (first["text"], second["label"]) == ("'" + rows[0]["text"], "-3")
    assert second["text"].isprintable()
    assert all(row.items() <= line.items() for row, line in zip(rows, lines, strict=True))
