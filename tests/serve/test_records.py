"""Annotators, and finding and erasing texts, over HTTP and by `cautious labels`."""

import asyncio
import csv
import io
import json
import stat
import sys
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import pytest

from cautious import TextClassifier, load
from cautious._active.store.database import Database
from cautious.cli import main

from .conftest import RECORDS, TAGGED, TICKETS, bare, columns, crash, serving

SECRET = "Zoë's card 4929-1234 was charged twice"


def holders(needle=b"4929-1234"):
    files = (path for path in Path().rglob("*") if path.is_file())
    return sorted(path.name for path in files if needle in path.read_bytes())


def exported(client):
    return {row["id"]: row for row in csv.DictReader(io.StringIO(client.get("/export").text))}


def test_a_persons_labels_are_undone_together_and_those_they_replaced_come_back():
    def by(annotator, rows, first=0):
        return [row | {"id": first + i, "annotator": annotator} for i, row in enumerate(rows)]

    with serving("right") as client:
        client.label(by("careful", TICKETS[:40]))
        wanted = client.predictions(TICKETS[200:])
    with serving() as client:
        client.label(by("careful", TICKETS[:40]))
        client.label(by("hasty", [row | {"label": "oops"} for row in TICKETS[30:50]], 30))
        assert client.read("/review/overview")["annotators"] == [["careful", 30], ["hasty", 20]]
        for query in "", "?annotater=hasty", "?since=2026", "?annotator=":
            assert client.delete(f"/labels{query}").status_code == 422
        assert client.call("DELETE", "/labels?annotator=hasty&since=2999-01-01") == []
        assert len(client.call("DELETE", "/labels?annotator=hasty")) == 20
        assert {row["annotator"] for row in exported(client).values()} == {"careful"}
        assert (client.n_learned, client.predictions(TICKETS[200:])) == (40, wanted)

        noon = quote(datetime.now(UTC).isoformat())
        client.label(TICKETS[40:45])
        assert len(client.call("DELETE", f"/labels?since={noon}")) == 5 and client.n_learned == 40


@pytest.mark.parametrize("flags", ["", "--budget 0.01", "--tags"])
@pytest.mark.parametrize("is_labelled", [False, True])
def test_an_erased_text_is_in_no_file(flags, is_labelled):
    with serving(f"m {flags}") as client:
        client.answer(TICKETS[:100])
        id = client.decide({"text": SECRET, "id": "T-1"})["id"]
        if is_labelled:
            client.label({"id": id, "label": "secret"})
        client.answer(TICKETS[100:250])
    with serving() as client:
        [record] = client.read("/records?contains=ZOË'S")
        assert (record["id"], record["text"], bool(record["label"])) == (id, SECRET, is_labelled)
        assert holders() and client.call("DELETE", f"/records/{id}")["warning"] is None
        assert holders() == [] and client.read("/records?contains=4929") == []
        assert client.n_learned == 250 and "secret" not in load("m").classes_
        assert client.delete(f"/records/{id}").status_code == 404


def test_an_erasure_that_a_kill_cut_short_is_finished_at_the_next_start(monkeypatch):
    async def fail(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.warns(UserWarning), serving() as client:
        patch.setattr(Database, "scrub", fail)
        client.label([*TICKETS[:20], {"id": "a", "text": SECRET * 1000, "label": "bug"}])
        assert client.delete("/records/a").status_code == 503
        name = crash()
        client.portal.call(asyncio.sleep, 0.6)  # it is tried again, with a warning
    for path in Path().glob("m*"):
        path.unlink()
    assert holders()
    with serving(name):
        assert holders() == []


def test_a_model_file_holds_no_text_and_the_examples_come_from_the_store(tiny_encoder):
    TextClassifier(encoder=tiny_encoder).fit(*columns(TICKETS[:30])).save("m")
    assert holders(TICKETS[0]["text"].encode()) == ["tickets.csv"]
    assert {text for text, *_ in load("m").explain(TICKETS[0]["text"]).examples} == {""}
    with serving() as client:
        client.label({"text": SECRET, "label": "billing"})
    assert holders() == ["m.sqlite"]
    with serving() as client:
        client.decide({"text": SECRET})
        why = client.call("POST", "/review/seat/a")["question"]["why"]
    assert why["examples"] == [[SECRET, "billing"]]


@pytest.mark.parametrize("is_released", [False, True])
def test_the_openings_in_a_models_file_are_found_and_erased(tiny_encoder, is_released):
    X, y = columns([*TICKETS[:30], {"text": SECRET, "label": "billing"}])
    model = TextClassifier(encoder=tiny_encoder, keep_texts=True).fit(X, y)
    if is_released:  # which has the openings, but not the parameter
        state = model.to_state()
        del state["parameters"]["keep_texts"]
        model = TextClassifier.from_state(state)
    model.save("m")
    assert sys.platform == "win32" or stat.S_IMODE(Path("m").stat().st_mode) == 0o600
    with serving() as client:
        client.label({"text": "a new text", "label": "bug"})
    assert ("m" in holders(b"a new text")) != is_released and holders() == ["m", "m.sqlite"]
    with serving() as client:
        [record] = client.read("/records?contains=4929")
        assert "hashes" in client.call("DELETE", f"/records/{record['id']}")["warning"]
        assert holders() == []
    assert holders() == [] and "m" in holders(TICKETS[0]["text"].encode())


def command(capsys, line):
    status = main(["labels", *line.split()])
    output = capsys.readouterr()
    return status, [*csv.DictReader(io.StringIO(output.out))], output.err


def test_the_command_lists_undoes_and_erases(capsys):
    with serving("m --max-questions 20000") as client:
        client.label([row | {"annotator": "ab"[i % 2]} for i, row in enumerate(TICKETS[:20])])
        client.decide([*bare(TICKETS[:5]), {"id": "T-1", "text": SECRET}])
    _, rows, summary = command(capsys, "m --annotator b")
    assert [row["text"] for row in rows] == [row["text"] for row in TICKETS[1:20:2]]
    assert "  a: 10\n  b: 10" in summary
    assert [row["id"] for row in command(capsys, "m --contains zoë")[1]] == ["T-1"]
    for line, problem in {
        "m --undo": "needs ids",
        "m --erase T-1 T-2": "no record has the id 'T-2'",
        f"m --undo {rows[0]['id']} x": "no label has the id 'x'",
        "m --restore bug": "no stored label has the dropped class",
        "m -o m.sqlite": "would overwrite",
        "other": "has no labels",
    }.items():
        status, _, error = command(capsys, line)
        assert status == 1 and problem in error
    assert holders() and command(capsys, "m --erase T-1")[0] == 0 and not holders()
    assert "Withdrew 10" in command(capsys, "m --undo --annotator b")[2]
    assert load("m").n_learned_ == 10
    with serving() as client:
        assert client.read("/status")["queue"] == 5


@pytest.mark.parametrize(("rows", "flags"), [(TICKETS, ""), (RECORDS, ""), (TAGGED, "--tags")])
def test_an_export_is_imported_whole(capsys, rows, flags):
    with serving(f"m {flags}") as client:
        client.label([row | {"annotator": "a"} for row in rows[:60]])
        wanted = client.get("/export").text, client.predictions(rows[60:90])
    with serving(f"copy {flags}"):
        pass
    assert command(capsys, "m -o labels.jsonl")[0] == 0
    assert sys.platform == "win32" or stat.S_IMODE(Path("labels.jsonl").stat().st_mode) == 0o600
    assert "Learned 60" in command(capsys, "copy --import labels.jsonl")[2]
    assert "Learned 0" in command(capsys, "copy --import labels.jsonl")[2]
    with serving("copy") as client:
        assert (client.get("/export").text, client.predictions(rows[60:90])) == wanted
    Path("bad.jsonl").write_text(json.dumps({"text": "a", "label": "b"}) + "\n{}")
    assert "bad.jsonl line 2" in command(capsys, "copy --import bad.jsonl")[2]
    assert load("copy").n_learned_ == 60
