"""What is on disk: after a stop, a kill, a full disk, or another program's change."""

import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from cautious import MaxI, TextClassifier, TextTagger, load
from cautious._serve import database, model_manager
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
    monkeypatch.setattr(model_manager, "_SAVE_EVERY_SECONDS", 0)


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
    assert len(last) == 1 + sum(row["label"] != "login" for row in TICKETS[100:200])


def test_a_full_disk_refuses_a_whole_batch_and_recovers(monkeypatch):
    opened, original = [], database.Database._open
    monkeypatch.setattr(
        database.Database, "_open", lambda self: (opened.append(self), original(self))
    )
    with serving() as client:
        ids = client.answer(TICKETS[:50])
        wanted, large = client.predictions(TICKETS[:9]), {"text": "word " * 20_000}
        client.portal.call(opened[0].execute, "PRAGMA max_page_count = 1")  # as large as it is
        batch = [{"id": ids[0], "label": "new"}, TICKETS[60], large | {"label": "new"}]
        for path, content in ("/labels", batch), ("/decide", large):
            with pytest.warns(UserWarning, match="disk is full"):
                response = client.post(path, json=content)
            assert response.status_code == 507 and "disk is full" in response.json()["detail"]
        client.portal.call(opened[0].execute, "PRAGMA max_page_count = 100000")
        assert (client.n_learned, client.predictions(TICKETS[:9])) == (50, wanted)
        client.label(batch)
        assert client.n_learned == 52


def test_a_save_that_fails_loses_nothing(monkeypatch):
    original = model_manager.SnapshotStore.write_draft

    def fail(*_):
        raise OSError(28, "No space left on device")

    with pytest.warns(UserWarning, match="saving the model failed"), serving() as client:
        client.label(TICKETS[:20])
        monkeypatch.setattr(model_manager.SnapshotStore, "write_draft", fail)
    monkeypatch.setattr(model_manager.SnapshotStore, "write_draft", original)
    with serving() as client:
        assert client.n_learned == 20


def startup_error(capsys, line):
    assert main(["serve", *line.split(), "--port", "0"]) == 1
    return capsys.readouterr().err


def test_a_second_service_is_refused_also_through_a_link(capsys):
    with serving():
        Path("link").symlink_to("m")
        for name in "m", "link":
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
        "maxi": "not a TextClassifier or a TextTagger",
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


def test_a_target_may_wait_for_its_class(capsys):
    for _ in range(2):
        with (
            pytest.warns(UserWarning, match="names 'fraud'"),
            serving("m --max-miss fraud=0.1") as client,
        ):
            client.label(TICKETS[:20])
            assert client.decide(bare(TICKETS)[0])["abstain"]
    assert "'fraud'" in startup_error(capsys, "m --pool tickets.csv")
