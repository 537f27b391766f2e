"""Annotators, and finding and erasing texts, over HTTP and by `cautious labels`."""

import asyncio
import csv
import io
import json
import sqlite3
import stat
import sys
from contextlib import closing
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


@pytest.mark.parametrize(("undone", "kept"), ["ab", "ba"])
def test_a_label_that_two_people_gave_stays_when_one_of_them_is_undone(undone, kept):
    with serving() as client:
        client.label(TICKETS[0] | {"id": "T-1", "annotator": "a"})
        for annotator in "b", "b", None:
            again = {"id": "T-1", "label": TICKETS[0]["label"], "annotator": annotator}
            assert client.label(again)["result"] == "unchanged"
        client.call("DELETE", f"/labels?annotator={undone}")
        assert (exported(client)["T-1"]["annotator"], client.n_learned) == (kept, 1)
        client.call("DELETE", f"/labels?annotator={kept}")
        assert (exported(client), client.n_learned) == ({}, 0)


def write_pool(n_labelled):
    with open("pool.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["text", "label"])
        writer.writeheader()
        writer.writerows([*TICKETS[:n_labelled], *bare(TICKETS[n_labelled:12])])


def test_undoing_a_day_gives_a_pools_row_the_label_of_its_file_again():
    write_pool(n_labelled=10)
    with serving("m --pool pool.csv") as client:
        record = client.read("/records")[0]
        client.label({"id": record["id"], "label": "oops", "annotator": "a"})
        assert len(client.call("DELETE", "/labels?since=2020-01-01")) == 1
        assert (client.read("/records")[0], client.n_learned) == (record, 10)


def test_nobody_is_asked_about_an_erased_row_of_a_pool_after_a_restart():
    write_pool(n_labelled=10)
    with serving("m --pool pool.csv") as client:
        n_open = client.read("/status")["pool"]["n_open"]
        client.call("DELETE", f"/records/{client.read('/records')[0]['id']}")
    with serving("m --pool pool.csv") as client:
        assert client.read("/status")["pool"]["n_open"] == n_open == 2


def test_a_model_with_a_budget_forgets_an_erased_text_that_it_trained_itself_on():
    def probabilities_of_the_name():
        return load("m").predict_proba(["zebulon"]).tolist()

    with serving("m --budget 0.1") as client:
        for start in range(0, 280, 20):
            client.answer(TICKETS[start : start + 20])
    Path("m").unlink()  # so that it is made again from the labels alone
    with serving() as client:
        untaught = probabilities_of_the_name()
        decisions = client.decide([{"text": f"{row['text']} zebulon"} for row in TICKETS[280:]])
    assert probabilities_of_the_name() != untaught
    with serving() as client:
        for decision in decisions:
            client.call("DELETE", f"/records/{decision['id']}")
    assert probabilities_of_the_name() == untaught


def test_a_search_fails_while_it_would_miss_texts_that_await_storing(monkeypatch):
    monkeypatch.setattr("cautious._active.store.database._LOCK_WAIT_SECONDS", 0.05)
    with pytest.warns(UserWarning), serving() as client:
        with closing(sqlite3.connect("m.sqlite")) as other:
            other.execute("BEGIN IMMEDIATE")
            client.decide({"text": SECRET})
            assert client.get("/records?contains=4929").status_code == 503
        assert len(client.read("/records?contains=4929")) == 1


def test_the_service_starts_and_answers_although_the_model_cannot_be_saved(monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    with serving() as client:
        client.label(TICKETS[:40])
        wanted = client.predictions(TICKETS[40:50])
        name = client.portal.call(crash)
    monkeypatch.setattr(TextClassifier, "save", fail)
    with pytest.warns(UserWarning, match="No space left"), serving(name) as client:
        assert client.predictions(TICKETS[40:50]) == wanted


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
    assert command(capsys, "m -o labels.jsonl")[0] == 0
    assert sys.platform == "win32" or stat.S_IMODE(Path("labels.jsonl").stat().st_mode) == 0o600
    assert "Learned 60" in command(capsys, "copy --import labels.jsonl")[2]
    assert "Learned 0" in command(capsys, "copy --import labels.jsonl")[2]
    with serving("copy") as client:
        assert (client.get("/export").text, client.predictions(rows[60:90])) == wanted
    Path("bad.jsonl").write_text(json.dumps({"text": "a", "label": "b"}) + "\n{}")
    assert "bad.jsonl line 2" in command(capsys, "copy --import bad.jsonl")[2]
    assert load("copy").n_learned_ == 60


@pytest.mark.parametrize("flags", ["", "--pool pool.csv"])
def test_importing_a_stores_own_export_changes_only_what_was_edited(capsys, flags):
    write_pool(n_labelled=3)
    with serving(f"m {flags}") as client:
        if not flags:
            blanks = {"plan": None}, {"plan": ""}, {"seats": 2.0}
            client.label([RECORDS[i] | blank | {"Label ": "x"} for i, blank in enumerate(blanks)])
    command(capsys, "m -o labels.jsonl")
    first, *others = Path("labels.jsonl").read_text("utf-8").splitlines()
    edited = json.dumps(json.loads(first) | {"label": "edited"})
    Path("labels.jsonl").write_text("\r\n".join([edited, "", *others]), "utf-8-sig", newline="")
    assert "Learned 0 labels, and corrected 1" in command(capsys, "m --import labels.jsonl")[2]
    assert load("m").n_learned_ == 3 and "edited" in load("m").classes_


def test_an_import_leaves_out_outdated_labels_dropped_classes_and_blank_rows(capsys):
    lines = [
        {"id": 1, "text": "late", "label": "old", "labelled_at": "2020-01-01T00:00:00+00:00"},
        {"id": 2, "text": "lost", "label": "gone", "dropped": True},
        {"id": 3, "text": None, "label": "blank"},
    ]
    Path("labels.jsonl").write_text("\n".join(map(json.dumps, lines)))
    with serving() as client:
        client.label({"id": 1, "text": "late", "label": "new"})
    summary = command(capsys, "m --import labels.jsonl")[2]
    assert "1 labels that are older" in summary and "1 labels that are marked as dropped" in summary
    assert "1 labels that have no text" in summary and load("m").classes_.tolist() == ["new"]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ('{"text": "a", "label": ["b"]}', 'line 1: "label" is a list'),
        ('{"text": "a", "label": 1.5}', 'line 1: it needs a "label"'),
        ('{"text": "a", "size": 1e300, "label": "b"}', "'size' is over the limit"),
        ('{"text": "a", "label": "b", "id": "\\ud800"}', "must be printable"),
        ('{"text": "a", "label": "b", "labelled_at": "noon"}', 'line 1: "labelled_at"'),
        ("text,label\na,b", "is not JSON Lines"),
    ],
)
def test_a_faulty_import_stores_nothing(capsys, content, problem):
    with serving() as client:
        client.label(TICKETS[:3])
    Path("bad.jsonl").write_text(content)
    status, _, error = command(capsys, "m --import bad.jsonl")
    assert status == 1 and problem in error
    assert len(command(capsys, "m")[1]) == 3


def test_an_import_that_cannot_be_read_makes_no_file(capsys):
    assert command(capsys, "new --import missing.jsonl")[0] == 1
    assert [*Path().glob("new*")] == []
