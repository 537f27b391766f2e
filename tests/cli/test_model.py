"""`cautious model`."""

import io
import json
import shutil
import sys
from pathlib import Path

import pytest

import cautious
from cautious._persistence import atomic

from .conftest import EXAMPLES

DOCS = "text,label\nlate parcel,a\nwrong bill,b\nred,\ngreen,\nblue,\n"
ANSWERS = {"red": "a", "green": "b", "blue": "c"}


def logged():
    entries = map(json.loads, Path("m.labels.jsonl").read_text().splitlines())
    return {entry["text"]: entry["label"] for entry in entries}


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
    run("nodes papers.csv citations.csv --algorithm icc --save m")
    assert "text: title" in run("model m").out
    assert "ICC, whose classes cannot be renamed" in run("model m --drop biology").refusal


def test_names_are_swapped_merged_and_dropped(run):
    cautious.TextClassifier().fit(["v", "w", "x", "y", "z"], ["a", "b", "c=d", "e", "f"]).save("m")
    assert run("model m --rename a=b --rename b=a --rename c=d=e --drop f").status == 0
    assert (model := cautious.load("m")).classes_.tolist() == ["a", "b", "e"]
    assert model.predict([*"vwxy"]).tolist() == [*"baee"]
    assert not Path("m.renames.json").exists()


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


def test_the_log_follows_and_the_file_brings_no_class_back(run, label):
    run("model m --rename a=x --drop b")
    run("model m --rename x=y")
    assert logged() == {"red": "y", "blue": "c"}
    result = label()
    given = [row["label"] if row["given"] == "true" else None for row in result.rows]
    assert given == ["y", None, "y", None, "c"] and "docs has 'a', 'b', renamed or" in result.err
    assert cautious.load("m").classes_.tolist() == ["c", "y"]


@pytest.mark.parametrize("n_writes", range(4))
@pytest.mark.parametrize("changes", [{"a": "b", "b": "a"}, {"a": "x"}])
def test_after_a_kill_between_the_writes_the_log_and_the_model_agree(
    run, label, monkeypatch, changes, n_writes
):
    put_in_place, writes = atomic._put_in_place, iter(range(n_writes))

    def until_killed(*paths):
        if next(writes, None) is None:
            raise KeyboardInterrupt
        put_in_place(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(atomic, "_put_in_place", until_killed)
        options = " ".join(f"--rename {old}={new}" for old, new in changes.items())
        assert run(f"model m {options}").status == 130
    assert "warning" not in label("text\nred\n").err
    done = changes if n_writes > 1 else {}  # the journal comes first, and then the model
    assert logged() == {text: done.get(name, name) for text, name in ANSWERS.items()}
    assert (model := cautious.load("m")).n_learned_ == 5
    assert model.predict([*ANSWERS]).tolist() == [*logged().values()]
