"""A command that is stopped, or cannot write."""

import errno
import os
import signal
import sys
from pathlib import Path

import pytest

import cautious
from cautious.cli import _text

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and devices")
ROWS = "text,label\n" + "red,stop\ngreen,go\n" * 5


@pytest.fixture
def pipe(monkeypatch):
    """Make some text the standard input."""

    def feed(text):
        Path("input").write_text(text)
        monkeypatch.setattr(sys, "stdin", files.append(open("input")) or files[-1])  # noqa: SIM115

    files = []
    yield feed
    for file in files:
        file.close()


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_stream_that_is_stopped_while_it_learns_saves_that_row_too(
    run, pipe, folder, monkeypatch, name
):
    number, learn_row = getattr(signal, name), _text.Learner.learn_row

    def interrupted(learner, *row):
        if learner.n_learned == 6:
            signal.raise_signal(number)
        learn_row(learner, *row)

    monkeypatch.setattr(_text.Learner, "learn_row", interrupted)
    pipe(ROWS)
    before, handler = {*folder.iterdir()}, signal.signal(number, signal.SIG_DFL)
    result = run("text --save m -o out.xlsx")
    assert signal.signal(number, handler) == signal.SIG_DFL
    assert result.status == 128 + number and "Saved m, which learned 7 rows" in result.err
    assert cautious.load("m").n_learned_ == 7 and {*folder.iterdir()} == before | {folder / "m"}


def test_a_bad_line_loses_nothing_that_was_learned(run, pipe):
    cautious.TextClassifier(budget=0.5).fit(["red", "green"], ["stop", "go"]).save("m")
    pipe(f"{ROWS}a,b,c\n")
    result = run("text --load m --save m")
    assert result.status == 1 and "standard input line 12" in result.err
    assert (cautious.load("m").n_learned_, cautious.load("m").budget) == (12, 0.5)


def test_a_stream_that_taught_nothing_leaves_the_saved_model_alone(run, pipe):
    pipe("text,label\na,b,c\n")
    assert (
        "line 2" in run("text --save m --force", m="old").refusal and Path("m").read_text() == "old"
    )


def test_a_closed_pipe_loses_nothing_that_was_learned(run, pipe, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    pipe(ROWS)
    with open(writer, "w") as out, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", out)
        assert run("text --save m").status == 141
    assert cautious.load("m").n_learned_ == 10


@pytest.mark.parametrize("option", ["-o out.csv", "-o out.xlsx", "-o out.parquet", "--save out"])
def test_a_write_that_fails_names_the_file(run, folder, monkeypatch, option):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    before = {*folder.iterdir()}
    assert run(f"text tickets.csv {option}").err == (
        f"cautious: {option.split()[1]}: No space left on device\n"
    )
    assert {*folder.iterdir()} == before


@pytest.mark.parametrize(
    ("stream", "command"),
    [("input", "text"), ("output", "text tickets.csv"), ("output", "evaluate tickets.csv")],
)
def test_a_closed_standard_stream_gets_one_line(run, monkeypatch, stream, command):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdin" if stream == "input" else "stdout", None)
        assert run(command).refusal == f"cautious: standard {stream}: it is closed\n"


def test_with_standard_error_closed_the_summary_stays_out_of_the_results(run, monkeypatch):
    clean = run("text tickets.csv")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", None)
        assert run("text tickets.csv") == clean._replace(err="")
        sys.stderr.close()
