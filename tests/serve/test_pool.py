"""`--pool`: the loop of `cautious label`, over HTTP."""

import csv
import io
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cautious import TextClassifier, load
from cautious._active.store.pool_file import pool_id
from cautious.cli import main

from .conftest import RECORDS, TICKETS, bare, columns, crash, serving

FLAGS = "--text subject,body --use plan,seats,opened"
TRUTH = {row["text"]: row["label"] for row in TICKETS}


def write(rows, name="pool.csv"):
    with open(name, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, [*rows[0]])
        writer.writeheader()
        writer.writerows(rows)


def answer(client, most):
    """Returns the questions, which are taken one by one."""
    asked = []
    while len(asked) < most and (head := client.read("/questions?limit=1")):
        client.label({"id": head[0]["id"], "label": TRUTH[head[0]["text"]]})
        asked += head
    return asked


def at_the_terminal(monkeypatch, model, labels):
    keys = "".join(f"n{label}\n" for label in labels)
    monkeypatch.setattr("sys.stdin", io.StringIO(keys))
    assert main(["label", "pool.csv", "--model", model]) == 0


def stored(model):
    with closing(sqlite3.connect(f"{model}.sqlite")) as database:
        query = "SELECT x, label, source, probability FROM labels ORDER BY position"
        return database.execute(query).fetchall()


def table(client, query):
    return [*csv.DictReader(io.StringIO(client.get(f"/export?{query}").text))]


def test_it_asks_what_the_terminal_would_and_stops_when_sure(monkeypatch):
    write(bare(TICKETS))
    with serving("m --pool pool.csv") as client:
        asked = answer(client, len(TRUTH))
        status, rows = client.read("/status"), table(client, "rows=pool")
    assert (status["queue"], status["pool"]["n_open"]) == (0, len(TRUTH) - len(asked))
    predicted = [row for row in rows if row["given"] == "false"]
    assert len(rows) == len(TICKETS) and len(predicted) > 50
    assert sum(row["label"] != TRUTH[row["text"]] for row in predicted) <= 0.05 * len(predicted)
    at_the_terminal(monkeypatch, "t", [TRUTH[item["text"]] for item in asked[:30]])
    assert [row[:3] for row in stored("t")] == [row[:3] for row in stored("m")[:30]]
    assert all((source == "drawn") == bool(chance) for _, _, source, chance in stored("t"))


def test_the_terminal_and_the_browser_take_turns(monkeypatch):
    write(bare(TICKETS))
    for turn in 1, 2:
        at_the_terminal(monkeypatch, "m", ["bug", "billing"])
        with serving("m --pool pool.csv") as client:
            answer(client, 8)
            assert client.n_learned == 10 * turn == len(table(client, ""))
    assert len({x for x, *_ in stored("m")}) == 20


def test_undo_and_a_kill():
    write(bare(TICKETS))
    with serving("m --pool pool.csv") as client:
        asked = answer(client, 6)
        client.undo(asked[5]["id"])
        assert client.read("/questions")[0] == asked[5]
        name = crash()
    with serving(f"{name} --pool pool.csv") as client:
        assert client.label({"id": asked[5]["id"], "label": "bug"})["result"] == "learned"
        assert not {item["id"] for item in asked} & {item["id"] for item in answer(client, 30)}
        assert client.n_learned == 36


def test_the_files_labels_are_learned_once_and_follow_the_file():
    rows = [{"text": text, "label": label} for text, label in TRUTH.items()][:80]
    TextClassifier().fit(*columns(rows[:20])).save("m")
    for first in "oops", "oops", rows[50]["label"]:
        write([*rows[:50], rows[50] | {"label": first}, {"text": "unlabelled", "label": ""}])
        with serving("m --pool pool.csv") as client:
            assert client.n_learned == 51
        assert ("oops" in load("m").classes_) == (first == "oops")
    with serving("m --pool pool.csv") as client:
        client.label({"id": pool_id(rows[30]["text"]), "label": "corrected"})
    with serving("m --pool pool.csv") as client:
        assert table(client, "rows=pool")[30]["label"] == "corrected"


@pytest.mark.parametrize("is_fitted", [False, True])
def test_a_pool_of_records(is_fitted):
    if is_fitted:
        assert main(["text", "desk.csv", *FLAGS.split(), "--save", "m", "-o", "out.csv"]) == 0
    with serving(f"m --pool desk.csv {'' if is_fitted else FLAGS}") as client:
        [question] = client.read("/questions?limit=1")
        assert question["record"].keys() == bare(RECORDS)[0].keys()
        client.label({"id": question["id"], "label": "bug"})
        assert (client.n_learned, client.decide(bare(RECORDS)[2])["label"]) == (481, "billing")
        Path("labels.csv").write_text(client.get("/export").text)
    assert load("m").columns_["opened"] == "date"
    assert main(["evaluate", "labels.csv", "--load", "m"]) == 0
