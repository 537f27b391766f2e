"""What is on disk: after a stop, a kill, a full disk, or another program's change."""

import shutil
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from cautious import MaxI, TextClassifier, TextTagger, load
from cautious._active.store import database, manager, snapshots
from cautious.cli import main

from .conftest import TICKETS, bare, columns, crash, serving

NO_MARKS = str.maketrans("", "", ".,!? ")


def until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(manager, "_SAVE_EVERY_SECONDS", 0)


def saved(name="m"):
    return load(name).status().n_learned


def test_a_kill_after_a_save_replays_only_the_rest(eager):
    with serving() as client:
        client.answer(TICKETS[:250])
        open_ids = {item["id"] for item in client.decide(bare(TICKETS[250:260]))}
        until(lambda: saved() == 150)
        name, wanted = crash(), client.predictions(TICKETS[260:])
    with serving(name) as client:
        assert {item["id"] for item in client.read("/questions")} == open_ids
        assert (client.n_learned, client.predictions(TICKETS[260:])) == (250, wanted)
        client.label({"id": open_ids.pop(), "label": "bug"})
    assert saved(name) == 251


def test_a_kill_between_noting_a_snapshot_and_putting_it_in_place():
    """That leaves an earlier file, as does restoring one from a backup."""
    for start in 0, 100:
        with serving() as client:
            shutil.copy("m", "earlier")
            client.answer(TICKETS[start : start + 100])
    shutil.copy("earlier", "m")
    Path(".m.draft").mkdir()
    Path(".m.draft/model").write_text("half")
    with serving() as client:
        assert client.n_learned == 200
    assert not Path(".m.draft").exists()


def test_the_database_alone_is_a_backup(capsys):
    TextClassifier(max_error=0.2).fit(*columns(TICKETS[:100])).save("m")
    with serving() as client, closing(sqlite3.connect("m.sqlite")) as source:
        client.answer(TICKETS[100:150])
        assert source.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        source.execute("VACUUM INTO 'copy.sqlite'")
        wanted = client.predictions(TICKETS[150:])
    with serving("copy") as client:
        assert (client.n_learned, client.predictions(TICKETS[150:])) == (150, wanted)
    assert "copy is missing, so it is made again" in capsys.readouterr().err


def test_a_replaced_model_is_taught_only_the_labels_that_it_lacks(capsys):
    with serving() as client:
        rows = [*{row["text"].lower().translate(NO_MARKS): row for row in TICKETS}.values()]
        ids = client.answer(rows[:60])
        waiting = client.decide(bare(rows)[200])["id"]
    TextClassifier().fit(*columns(rows[40:150])).save("m")
    for _ in range(2):
        with serving() as client:
            assert client.n_learned == 150
    assert capsys.readouterr().err.count("it is taught 40 of the 60 stored labels") == 1
    with serving() as client:
        client.undo(ids[0])
        client.label({"id": waiting, "label": "bug"})
        assert client.n_learned == 150


def test_a_model_that_is_replaced_while_it_is_served_is_not_saved_over():
    with pytest.warns(UserWarning, match="changed by another program"), serving() as client:
        client.label({"text": "a label of the service", "label": "bug"})
        TextClassifier().fit(*columns(TICKETS[:30])).save("m")
    assert saved() == 30
    with serving() as client:
        assert client.n_learned == 31


@pytest.mark.parametrize("is_killed", [False, True])
def test_stored_labels_and_questions_follow_renamed_classes(is_killed):
    TextClassifier().fit(*columns(TICKETS[:100])).save("m")
    with serving() as client:
        ids = zip(client.answer(TICKETS[100:200]), TICKETS[100:200], strict=True)
        id = next(id for id, row in ids if row["label"] == "delivery")
        waiting = client.decide({"text": "I was charged twice on my invoice"})
        name = crash() if is_killed else "m"
    assert main(["model", name, "--rename", "bug=billing", "--rename", "billing=bug"]) == 0
    assert main(["model", name, "--drop", "login", "--rename", "delivery=post"]) == 0
    with serving(name) as client:
        client.label({"id": id, "label": "other"})  # which relearns from the base
        client.label({"id": id, "label": "post"})
        client.label({"id": waiting["id"], "label": "bug"})
        last = client.get("/export").text.splitlines()[1:]
        assert client.decide({"text": "I was charged for it"})["label"] == "bug"
    assert load(name).classes_.tolist() == ["billing", "bug", "post"]
    n_dropped = sum(row["label"] == "login" for row in TICKETS[100:200])
    assert len(last) == 101 and sum(line.endswith(",true,") for line in last) == n_dropped
    assert main(["labels", name, "--restore", "login"]) == 0
    assert load(name)._class_sizes()["login"] == n_dropped


@pytest.fixture
def opened(monkeypatch):
    """The databases that are opened."""
    databases, original = [], database.Database._open
    monkeypatch.setattr(
        database.Database, "_open", lambda self: (databases.append(self), original(self))
    )
    return databases


@pytest.mark.filterwarnings("ignore:.*disk is full")
def test_a_full_disk_stops_labels_and_not_answers(opened):
    with serving() as client:
        ids = client.answer(TICKETS[:50])
        assert client.portal.call(opened[0].scalar, "PRAGMA fullfsync") == 1
        wanted, large = client.predictions(TICKETS[:9]), {"text": "word " * 20_000}
        client.portal.call(opened[0].execute, "PRAGMA max_page_count = 1")  # as large as it is
        batch = [{"id": ids[0], "label": "new"}, TICKETS[60], large | {"label": "new"}]
        response = client.post("/labels", json=batch)
        assert response.status_code == 507 and "disk is full" in response.json()["detail"]
        decision = client.decide(large | {"id": "large"})
        assert client.decide(large | {"id": "large"}) == decision
        assert (client.n_learned, client.predictions(TICKETS[:9])) == (50, wanted)
        assert "disk is full" in client.read("/health")["detail"]
        client.portal.call(opened[0].execute, "PRAGMA max_page_count = 100000")
        until(lambda: client.read("/health") == {"status": "ok"})
        client.label([*batch, {"id": "large", "label": "new"}])
        assert client.n_learned == 53


@pytest.mark.filterwarnings("ignore:.*database is locked")
def test_another_programs_lock_holds_up_no_answer(opened):
    with serving() as client, closing(sqlite3.connect("m.sqlite", isolation_level=None)) as other:
        client.label(TICKETS[:20])
        other.execute("BEGIN IMMEDIATE")
        assert client.portal.call(opened[0].scalar, "PRAGMA busy_timeout") == 0
        id = client.decide({"text": "late"})["id"]
        with ThreadPoolExecutor(1) as pool:
            labelling = pool.submit(client.label, {"id": id, "label": "bug"})
            assert client.read("/health")["status"] == "degraded"
            assert client.decide({"text": "late"})["label"] and not labelling.done()
            other.execute("ROLLBACK")
            assert labelling.result()["result"] == "learned"
        assert client.read("/health") == {"status": "ok"}


def test_a_backup_from_before_any_label_restores_the_model_with_its_latest_target():
    TextClassifier(max_error=0.2).fit(*columns(TICKETS[:100])).save("m")
    with serving():
        pass
    with serving("m --max-error 0.1") as client, closing(sqlite3.connect("m.sqlite")) as source:
        source.execute("VACUUM INTO 'copy.sqlite'")
        wanted = client.predictions(TICKETS[150:])
    with serving("copy") as client:
        assert (client.n_learned, client.predictions(TICKETS[150:])) == (100, wanted)
        assert client.read("/status")["max_error"] == 0.1
        assert "lacks the 100 labels" in client.get("/export").headers["warning"]


def test_a_label_that_the_model_was_retrained_on_cannot_be_undone():
    with serving() as client:
        [first, *_] = client.label([row | {"annotator": "a"} for row in TICKETS[:60]])
        export = client.get("/export")
    assert "warning" not in export.headers
    Path("labels.csv").write_text(export.text)
    assert main(["text", "labels.csv", "--save", "m", "-o", "out.csv"]) == 0
    with serving() as client:
        for path in f"/labels/{first['id']}", "/labels?annotator=a":
            refusal = client.delete(path)
            assert refusal.status_code == 409 and "cannot forget it" in refusal.json()["detail"]
        assert client.get("/export").text == export.text


@pytest.mark.parametrize(
    "line",
    [
        "model m --drop bug",
        "label tickets.csv --model m",
        "labels m --undo --annotator a",
        "text tickets.csv --load m --save m",
        "nodes papers.csv citations.csv --save m --force",
    ],
)
def test_no_command_writes_a_model_that_is_being_served(line, capsys):
    with serving() as client:
        client.label([row | {"annotator": "a"} for row in TICKETS[:20]])
        assert main(line.split()) == 1 and "already being served" in capsys.readouterr().err
    assert saved() == 20


def test_a_save_that_fails_loses_nothing(monkeypatch):
    original = snapshots.SnapshotStore.write_draft

    def fail(*_):
        raise OSError(28, "No space left on device")

    with pytest.warns(UserWarning, match="saving the model failed"), serving() as client:
        client.label(TICKETS[:20])
        monkeypatch.setattr(snapshots.SnapshotStore, "write_draft", fail)
    monkeypatch.setattr(snapshots.SnapshotStore, "write_draft", original)
    with serving() as client:
        assert client.n_learned == 20


def startup_error(capsys, line):
    assert main(["serve", *line.split(), "--port", "0"]) == 1
    return capsys.readouterr().err


def test_a_second_service_is_refused_also_through_a_link(capsys):
    with serving():
        names = ["m"]
        if sys.platform != "win32":  # where a link needs a privilege
            Path("link").symlink_to("m")
            names.append("link")
        for name in names:
            assert "already being served" in startup_error(capsys, name)


def test_files_that_it_cannot_serve(capsys):
    MaxI().fit([[1, 0], [0, 1]], ["a", "b"]).save("maxi")
    TextClassifier().fit([[1, 0], [0, 1]], ["a", "b"]).save("counts")
    TextClassifier().fit(["x", "y"], [b"a", b"b"]).save("bytes")
    Path("junk.sqlite").write_text("no database " * 100)
    with serving() as client:
        client.label(TICKETS[0])
    shutil.copy("m.sqlite", "newer.sqlite")
    for name, statement in ("newer", "PRAGMA user_version = 99"), ("other", "CREATE TABLE t (a)"):
        with closing(sqlite3.connect(f"{name}.sqlite")) as connection:
            connection.execute(statement)
    assert "leave out --tags" in startup_error(capsys, "m --tags")
    TextTagger().fit(["x"], [["a"]]).save("m")
    for line, problem in {
        "maxi": "not a TextClassifier, a TextTagger or an EventClassifier",
        "counts": "cannot read text",
        "bytes": "not JSON",
        "junk": "junk.sqlite: file is not a database",
        "newer": "newer schema 99",
        "other": "not a database that cautious wrote",
        "m": "has the labels of a TextClassifier",
        "m --pool tickets.csv": "--pool is not for tags",
        "new --use plan": "names columns of --pool",
        "nowhere/m": "a folder that exists",
        "tickets.csv": "not a model saved by cautious",
    }.items():
        assert problem in startup_error(capsys, line)
    assert [*Path().glob("maxi*"), *Path().glob("new.sqlite*")] == [Path("maxi")]


def test_a_target_may_wait_for_its_class(capsys):
    for _ in range(2):
        with (
            pytest.warns(UserWarning, match="names 'fraud'"),
            serving("m --max-miss fraud=0.1") as client,
        ):
            client.label(TICKETS[:20])
            assert client.decide(bare(TICKETS)[0])["abstain"]
    assert "'fraud'" in startup_error(capsys, "m --pool tickets.csv")
