"""Databases that a release wrote go on opening. Never change those of a released schema.

For a new schema, `python -m tests.serve.test_schema tests/serve/schema-N` writes its own.
"""

import json
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from cautious import load
from cautious._active.store.database import VERSION
from cautious._active.store.snapshots import file_checksum

from .conftest import EXAMPLES, RECORDS, TAGGED, TICKETS, bare, serving

HERE = Path(__file__).parent
KINDS = {
    "texts": (TICKETS, "--pool pool.csv"),
    "records": (RECORDS, ""),
    "tags": (TAGGED, "--tags"),
}
FOREVER = "--max-age 1000000"


def write(folder):
    """Each source of labels, a correction, an undo, and decisions that have no label."""
    lines = (EXAMPLES / "tickets.csv").read_text().splitlines(keepends=True)
    Path("pool.csv").write_text("".join(lines[:1] + lines[-20:]))
    for kind, (rows, flags) in KINDS.items():
        with serving(f"{kind} --budget 0.3 --max-error 0.2 {flags}") as client:
            client.label([row | {"annotator": "first"} for row in rows[:10]])
            ids = client.answer(rows[10:50])
            client.label({"id": ids[0], "label": "corrected"})
            client.undo(ids[1])
            client.label(
                [{"id": item["id"], "label": "bug"} for item in client.read("/questions")[1:]]
            )
            unlabelled = [item["id"] for item in client.decide(bare(rows[50:60]))]
            labels = client.get("/export?format=jsonl").text.splitlines()
        with closing(sqlite3.connect(f"{kind}.sqlite")) as database:
            database.execute("VACUUM INTO ?", (str(folder / f"{kind}.sqlite"),))
        wanted = {"labels": [*map(json.loads, labels)], "ids": [ids[1], *unlabelled]}
        (folder / f"{kind}.json").write_text(json.dumps(wanted) + "\n")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_stored_database_opens_whole(version, kind):
    shutil.copyfile(HERE / f"schema-{version}" / f"{kind}.sqlite", "m.sqlite")
    wanted = json.loads((HERE / f"schema-{version}" / f"{kind}.json").read_text())
    with serving(f"m {FOREVER}") as client:
        labels = client.get("/export?format=jsonl").text.splitlines()
        for line, old in zip(labels, wanted["labels"], strict=True):
            assert json.loads(line).items() >= old.items()
        assert wanted["ids"][0] in [item["id"] for item in client.read("/questions")]
        client.label([{"id": id, "label": "bug"} for id in wanted["ids"]])
        status = client.read("/status")
    assert (status["n_learned"], status["max_error"]) == (len(labels) + len(wanted["ids"]), 0.2)


@pytest.mark.parametrize("state", ["finished", "pending", "no database"])
def test_a_released_log_and_its_rename_notes_move_into_the_database(state, folder, capsys):
    """Release 0.1.0 labelled at the terminal and in the browser, then renamed and dropped."""
    shutil.copytree(HERE / "released-files", folder, dirs_exist_ok=True)
    wanted = json.loads(Path("expected.json").read_text())
    log, journal = Path("model.labels.jsonl"), Path("model.renames.json")
    if state == "no database":
        Path("model.sqlite").unlink()
        entries = map(json.loads, log.read_text().splitlines())
        wanted["labels"] = {entry["text"]: entry["label"] for entry in entries}
    elif state == "pending":  # it was killed once the model was written
        [[before, _, changes]] = json.loads(journal.read_text())["steps"]
        log.write_text(log.read_text().replace('"fault"', '"bug"'))
        pending = {"changes": changes, "model": before, "log": file_checksum(str(log))}
        journal.write_text(json.dumps({"gone": {}} | pending))

    for _ in range(2):
        with serving(f"model {FOREVER}") as client:
            rows = [*map(json.loads, client.get("/export?format=jsonl").text.splitlines())]
        assert {row["text"]: row["label"] for row in rows} == wanted["labels"]
        assert all(row["dropped"] == (row["label"] == "login") for row in rows)
        probabilities = load("model").predict_proba(wanted["texts"])
        assert probabilities == pytest.approx(np.array(wanted["probabilities"]), abs=1e-6)
    assert not log.exists() and not journal.exists()
    assert capsys.readouterr().err.count("are now kept in") == 1
    with serving(f"model {FOREVER} --pool pool.csv") as client:
        assert client.read("/questions")
        client.label({"text": "by its old name", "label": "bug"})
    assert "bug" not in load("model").classes_


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write(target)
