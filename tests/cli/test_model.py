"""`cautious model`."""

import io
import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import cautious
from cautious._active.store.snapshots import SnapshotStore

from .conftest import EXAMPLES

DOCS = "text,label\nlate parcel,a\nwrong bill,b\nred,\ngreen,\nblue,\n"
ANSWERS = {"red": "a", "green": "b", "blue": "c"}


def logged():
    """The present labels of the texts that were answered."""
    with closing(sqlite3.connect("m.sqlite")) as database:
        rows = database.execute("SELECT x, label FROM labels WHERE label != 'null'").fetchall()
    return {json.loads(x): json.loads(label) for x, label in rows if json.loads(x) in ANSWERS}


@pytest.fixture
def label(run, monkeypatch):
    """Open and quit a session that has some answers already."""

    def session(docs=DOCS):
        monkeypatch.setattr(sys, "stdin", io.StringIO("q"))
        return run("label docs --model m -o -", docs=docs)

    entries = ({"id": "1", "label": name, "text": text} for text, name in ANSWERS.items())
    Path("m.labels.jsonl").write_text("".join(f"{json.dumps(entry)}\n" for entry in entries))
    session()
    return session


@pytest.mark.parametrize("path", sorted(EXAMPLES.parent.glob("tests/saving/format-1/*.cautious")))
def test_it_describes_any_saved_model(run, path):
    shutil.copy(path, "m")
    model, result = cautious.load("m"), run("model m")
    assert result.out.startswith(f"m: {type(model).__name__}, ")
    assert result.out.endswith("".join(f"  {name}\n" for name in model.classes_))


def test_it_tells_the_columns_and_the_targets(run):
    run("text desk.csv --text body --use plan --max-error 5% --save m")
    assert (
        "480 labelled rows\nColumns:\n  text: body\n  category: plan\nTargets: --max-error 0.05"
        in (run("model m").out)
    )
    run("nodes papers.csv citations.csv --algorithm icc --save m --force")
    assert "text: title" in run("model m").out
    assert "ICC, whose classes cannot be renamed" in run("model m --drop biology").refusal


def test_names_are_swapped_merged_and_dropped(run):
    cautious.TextClassifier().fit(["v", "w", "x", "y", "z"], ["a", "b", "c=d", "e", "f"]).save("m")
    assert run("model m --rename a=b --rename b=a --rename c=d=e --drop f").status == 0
    assert (model := cautious.load("m")).classes_.tolist() == ["a", "b", "e"]
    assert model.predict([*"vwxy"]).tolist() == [*"baee"]
    assert [*Path().glob("m*")] == [Path("m")]


def test_integer_classes_stay_integers(run):
    cautious.TextClassifier().fit(["x", "y"], [1, 2]).save("m")
    run("model m --rename 1=-7")
    assert cautious.load("m").classes_.tolist() == [-7, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--drop a --rename z=y", "m has no class 'z'; it has 'a', 'b', 'c'"),
        ("--rename a=", "no new name"),
        ("--rename a=x --drop a", "name it once"),
        ("--rename a=x --rename a=y", "name it once"),
    ],
)
def test_a_bad_change_changes_nothing(run, label, options, message):
    before = Path("m").read_bytes()
    assert message in run(f"model m {options}").refusal
    assert Path("m").read_bytes() == before and logged() == ANSWERS


def test_the_store_follows_and_the_file_brings_no_class_back(run, label):
    run("model m --rename a=x --drop b")
    run("model m --rename x=y")
    assert logged() == {"red": "y", "blue": "c"}
    result = label()
    given = [row["label"] if row["given"] == "true" else None for row in result.rows]
    assert given == ["y", None, "y", None, "c"] and "docs has 'a', 'b', renamed or" in result.err
    assert cautious.load("m").classes_.tolist() == ["c", "y"]
    assert run("labels m --restore b").status == 0 and logged()["green"] == "b"
    assert cautious.load("m")._class_sizes() == {"b": 2, "c": 1, "y": 2}


def test_a_rename_says_what_became_of_a_model_that_another_program_holds(run, label, monkeypatch):
    def replace_as_windows_does(source, target, replace=os.replace):
        if Path(target).name == "m":
            raise PermissionError(13, "Access is denied", str(source))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace_as_windows_does)
        refusal = run("model m --rename a=x").refusal
    assert "m will get them only when" in refusal and "open in another program?" in refusal
    assert not [*Path().glob(".m*")] and "a" in cautious.load("m").classes_
    label("text\nred\n")
    assert cautious.load("m").predict([*ANSWERS]).tolist() == [*logged().values()]
    assert "x" in logged().values()


@pytest.mark.parametrize("step", ["write_draft", "register", "put_draft_in_place"])
@pytest.mark.parametrize("changes", [{"a": "b", "b": "a"}, {"a": "x"}])
def test_after_a_kill_between_the_writes_the_store_and_the_model_agree(
    run, label, monkeypatch, changes, step
):
    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(SnapshotStore, step, killed)
        options = " ".join(f"--rename {old}={new}" for old, new in changes.items())
        assert run(f"model m {options}").status == 130
    assert "warning" not in label("text\nred\n").err
    done = changes if step == "put_draft_in_place" else {}
    assert logged() == {text: done.get(name, name) for text, name in ANSWERS.items()}
    assert (model := cautious.load("m")).n_learned_ == 5
    assert model.predict([*ANSWERS]).tolist() == [*logged().values()]
