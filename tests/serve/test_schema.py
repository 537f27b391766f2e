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

import pytest

from cautious._serve.database import VERSION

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
            client.label(rows[:10])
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
        assert [*map(json.loads, labels)] == wanted["labels"]
        assert wanted["ids"][0] in [item["id"] for item in client.read("/questions")]
        client.label([{"id": id, "label": "bug"} for id in wanted["ids"]])
        status = client.read("/status")
    assert (status["n_learned"], status["max_error"]) == (len(labels) + len(wanted["ids"]), 0.2)


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write(target)
