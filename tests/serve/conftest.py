import csv
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

pytest.importorskip("fastapi")

from fastapi.testclient import TestClient

from cautious.cli._arguments import parse
from cautious.cli._serve import open_app

EXAMPLES = Path(__file__).parents[2] / "examples"


def rows_of(name):
    with open(EXAMPLES / name, encoding="utf-8") as file:
        return [*csv.DictReader(file)]


TICKETS = [{"text": r["text"], "label": r["label"]} for r in rows_of("tickets.csv") if r["label"]]
RECORDS = [
    {name: row[name] for name in ("subject", "body", "plan", "opened")}
    | {"seats": int(row["seats"]), "label": row["label"]}
    for row in rows_of("desk.csv")
    if row["label"]
]
TAGGED = [
    {"text": row["body"], "label": row["tags"].split("|")}
    for row in rows_of("desk.csv")
    if row["label"]
]


def bare(rows):
    return [{name: value for name, value in row.items() if name != "label"} for row in rows]


def columns(rows):
    """X and y."""
    X = [row["text"] if [*row] == ["text"] else row for row in bare(rows)]
    return X, [row["label"] for row in rows]


class Client(TestClient):
    """Its own methods expect success, and give the JSON."""

    def call(self, method, path, content=None):
        response = self.request(method, path, json=content)
        assert response.status_code == 200, response.text
        return response.json()

    def decide(self, content):
        return self.call("POST", "/decide", content)

    def label(self, content):
        return self.call("POST", "/labels", content)

    def undo(self, id):
        return self.call("DELETE", f"/labels/{id}")

    def read(self, path):
        return self.call("GET", path)

    def answer(self, rows):
        """Decide on them, and then label each by its id."""
        ids = [decision["id"] for decision in self.decide(bare(rows))]
        self.label([{"id": id, "label": row["label"]} for id, row in zip(ids, rows, strict=True)])
        return ids

    def predictions(self, rows):
        return [(decision["label"], decision["confidence"]) for decision in self.decide(bare(rows))]

    @property
    def n_learned(self):
        return self.read("/status")["n_learned"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for path in EXAMPLES.glob("*.csv"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CAUTIOUS_TOKEN", raising=False)
    return tmp_path


@contextmanager
def serving(line="m"):
    """The service in this process, from its start to a clean stop."""
    with (
        open_app(parse(["serve", *line.split()])) as app,
        Client(app, "http://127.0.0.1") as client,
    ):
        yield client


def crash(name="m", to="crashed"):
    """Copy a running service's files, as a kill would leave them."""
    for ending in "", ".sqlite", ".sqlite-wal":
        shutil.copy(name + ending, to + ending)
    return to
