"""`cautious label`, through a real pseudo-terminal."""

import csv
import io
import json
import multiprocessing
import os
import re
import select
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import cautious

from ..stream.examples import texts
from .forked import run_on_terminal
from .test_text import table

termios = pytest.importorskip("termios")
X, Y = texts(300, n_classes=3, signal=0.9)
PROMPT = "[q] quit"


class Terminal:
    """The command in a process of its own.

    Importing takes far longer than any of these sessions, so unless it is `fresh`, the process is
    forked from one that has done that and nothing else.
    """

    def __init__(self, *arguments, fresh):
        self.near, self.far = os.openpty()
        if fresh:
            command, far = [sys.executable, "-m", "cautious", *arguments], self.far
            self.process = subprocess.Popen(command, stdin=far, stdout=far, stderr=far)
            self.wait = self.process.wait
            return
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["pytest", "cautious.cli._label", "cautious.cli._text"])
        self.process = context.Process(
            target=run_on_terminal, args=(os.ttyname(self.far), arguments)
        )
        self.process.start()
        self.wait = self.process.join

    def until(self, text):
        screen = b""
        while text.encode() not in screen:
            assert select.select([self.near], [], [], 60)[0], screen
            screen += os.read(self.near, 4096)
        return screen.decode()

    def press(self, keys, until=PROMPT):
        os.write(self.near, keys.encode())
        return self.until(until)

    def teach(self, screen):
        """Give the true label of the text on the screen, by its key if it has one."""
        name = f"class {Y[row_on(screen)]}"
        if key := re.search(rf"\[(\d)\] {name}", screen):
            return self.press(key[1])
        self.press("n", "Type the label")
        return self.press(f"{name}x\x7f\r")  # with a slip, and a backspace

    def close(self):
        self.process.kill()
        self.wait()
        os.close(self.near)
        os.close(self.far)


@pytest.fixture
def start():
    Path("docs.csv").write_text(table([[x] for x in X], ["text"]))
    opened = []

    def terminal(*options, command=("label", "docs.csv", "--model", "m"), fresh=False):
        while opened:  # which has the lock
            opened.pop().close()
        opened.append(Terminal(*command, *options, fresh=fresh))
        return opened[-1]

    yield terminal
    for process in opened:
        process.close()


def row_on(screen):
    return int(re.findall(r"--- (\d+) ", screen)[-1]) - 1


def logged():
    with closing(sqlite3.connect("m.sqlite")) as database:
        rows = database.execute("SELECT note, label FROM labels ORDER BY position").fetchall()
    return [(int(json.loads(note)["id"]) - 1, json.loads(label)) for note, label in rows]


def test_it_asks_for_few_labels_and_gets_the_rest_right(start):
    terminal = start("-o", "out.csv", fresh=True)
    before, screen = termios.tcgetattr(terminal.far), terminal.until(PROMPT)
    while "No text is left" not in screen:
        screen = terminal.teach(screen)
    terminal.press("q", "Rows:")
    assert terminal.process.wait(60) == 0 and termios.tcgetattr(terminal.far) == before
    assert 20 <= len(logged()) < 80 and all(label == f"class {Y[row]}" for row, label in logged())
    with open("out.csv") as file:
        rows = list(csv.DictReader(file))
    assert sum(row["label"] == f"class {k}" for row, k in zip(rows, Y, strict=True)) > 290
    assert sum(row["given"] == "true" for row in rows) == len(logged())


def test_skip_undo_and_stray_keys(start):
    terminal = start()
    second = terminal.teach(first := terminal.until(PROMPT))
    one_answer = cautious.load("m")._class_sizes()
    terminal.press("refund1\r", "press n first")
    assert "not saved" in terminal.press("nbu\x1b[Dg\r")
    third = terminal.press("9\x1b[1~\rs")  # Home is no 1
    assert len({*map(row_on, (first, second, third))}) == 3 and len(logged()) == 1
    terminal.press("n", "Type the label")
    assert row_on(terminal.press("\r\r")) == row_on(third)
    terminal.press("n\rwrong\r")
    assert cautious.load("m").classes_.tolist() == [logged()[0][1], "wrong"]
    assert row_on(terminal.press("u")) == row_on(third)
    assert len(logged()) == 1 and cautious.load("m")._class_sizes() == one_answer
    assert row_on(terminal.press("u")) == row_on(second)
    assert row_on(terminal.press("u")) == row_on(first) and not logged()


@pytest.mark.parametrize("model_is", ["current", "one behind", "lost"])
def test_it_resumes_after_a_kill(start, model_is):
    terminal = start()
    screen = terminal.until(PROMPT)
    for n in range(1, 5):
        behind, screen = n > 1 and Path("m").read_bytes(), terminal.teach(screen)
        assert len(logged()) == cautious.load("m").n_learned_ == n
    terminal.process.kill()
    terminal.wait()
    expected = cautious.load("m").predict_proba(X)
    if model_is == "lost":
        Path("m").unlink()
    elif model_is == "one behind":
        Path("m").write_bytes(behind)
    screen = start().until(PROMPT)
    assert "4 labelled" in screen and row_on(screen) not in dict(logged())
    assert (cautious.load("m").predict_proba(X) == expected).all()


def test_the_files_labels_are_learned_once_and_its_texts_cannot_steer_the_terminal(start):
    Path("docs.csv").write_text("text,label\nred,a\x1b[31m\ngreen,b\nblue \x1b[2J\x07,\n")
    for _ in range(2):
        terminal = start()
        screen = terminal.until(PROMPT)
        assert "blue \\x1b[2J\\x07" in screen and "\x1b" not in screen and "2 labelled" in screen
        terminal.press("\x04", "0 answers")


def test_a_model_from_elsewhere_learns_the_answers_and_no_row_twice(start, run):
    Path("m.labels.jsonl").write_text('{"text": "money back", "label": "refund"}')
    run("text tickets.csv --save m")
    assert "321 labelled" in start(command=("label", "tickets.csv", "--model", "m")).until(PROMPT)
    assert "refund" in cautious.load("m").classes_
    Path("docs.csv").write_text(Path("tickets.csv").read_text().replace(",bug", ",defect"))
    assert "is trained again" in start().until(PROMPT)
    assert {"defect", "bug", "refund"}.difference(cautious.load("m").classes_) == {"bug"}


def test_a_second_session_is_refused_and_the_first_loses_nothing(start, run):
    terminal = start("--annotator", "first")
    screen = terminal.teach(terminal.until(PROMPT))
    assert "already being served or labelled" in run("label docs.csv --model m").refusal
    terminal.teach(screen)
    terminal.press("q", "2 answers")
    terminal.wait()
    assert [row["annotator"] for row in run("labels m").rows] == ["first", "first"]


def test_a_session_of_an_earlier_release_resumes(run, folder, monkeypatch):
    kept = Path(__file__).parents[1] / "saving" / "format-1" / "label"
    shutil.copytree(kept, folder, dirs_exist_ok=True)
    log = Path("model.labels.jsonl").read_text()
    rows = [["a", "My parcel is late"], ["d", "Another bill"], ["e", "Is my parcel lost?"]]
    monkeypatch.setattr(sys, "stdin", io.StringIO("1q"))
    result = run("label docs --model model -o out.csv", docs=table(rows, ["id", "text"]))
    n_kept = cautious.load(kept / "model").n_learned_
    assert result.status == 0 and "warning" not in result.err
    assert re.findall(r"--- (\w+) \((\d+) labelled", result.err) == [("e", str(n_kept))]
    assert cautious.load("model").n_learned_ == n_kept + 1
    stored = [(row["text"], row["label"]) for row in run("labels model").rows]
    assert stored[:-1] == [(row["text"], row["label"]) for row in map(json.loads, log.splitlines())]
    assert not Path("model.labels.jsonl").exists()
    with open("out.csv") as file:
        labels = {row["id"]: (row["label"], row["given"]) for row in csv.DictReader(file)}
    assert labels == {
        "a": ("delivery", "true"),
        "d": ("billing", "true"),
        "e": ("delivery", "true"),
    }


def test_a_damaged_log_is_named(run):
    Path("m.labels.jsonl").write_text('\n{"text": 3}\n')
    assert "m.labels.jsonl line 2: not an answer" in run("label tickets.csv --model m").refusal


def test_long_work_shows_progress_on_a_terminal(start):
    os.mkfifo("slow.csv")
    terminal = start("-o", "out.csv", command=("text", "slow.csv"))
    with open("slow.csv", "w") as file:
        print("text,label\nred,a\ngreen,b", file=file, flush=True)
        assert "reading slow.csv" in terminal.until("2 rows, ")
    assert "Rows: 2 labelled" in terminal.until("not estimated")


def test_a_label_that_is_corrected_in_the_file_replaces_the_old_one(start):
    rows = [["late parcel", "delivery"], ["wrong bill", "delivery"], ["refund", "billing"]]
    screens = []
    for label in ("delivery", "billing", "billing"):
        rows[1][1] = label
        Path("docs.csv").write_text(table([*rows, ["other", ""]], ["text", "label"]))
        screens.append(start().until(PROMPT))
    assert all("3 labelled" in screen for screen in screens)
    assert cautious.load("m")._class_sizes() == {"billing": 2, "delivery": 1}


def test_rows_still_uncertain_are_written_as_abstentions(start):
    terminal = start("-o", "out.csv", command=("label", "tickets.csv", "--model", "m"))
    terminal.until(PROMPT)
    terminal.press("q", "Rows: ")
    rows = [row.split(",") for row in Path("out.csv").read_text().splitlines()[1:]]
    with open("tickets.csv", encoding="utf-8") as file:
        blank = {row["id"]: row["text"] for row in csv.DictReader(file) if not row["label"]}
    expected = cautious.load("m").set_params(max_error=0.05).abstains(list(blank.values()))
    assert [row[3] == "true" for row in rows if row[0] in blank] == expected.tolist()
    assert 0 < expected.sum() < len(expected)


def test_described_classes_are_offered_at_once_and_the_model_keeps_its_encoder(
    run, tiny_encoder, monkeypatch
):
    docs = table(
        [["late parcel", "pro"], ["wrong bill", "free"], ["lost", "pro"]], ["text", "plan"]
    )
    monkeypatch.setattr(sys, "stdin", io.StringIO("1q"))
    line = "label docs --use plan --model m -o out.csv"
    result = run(f"{line} --encoder {tiny_encoder} --classes c", docs=docs, c="post\nmoney: bill")
    assert result.status == 0 and "warning" not in result.err
    assert {*re.findall(r"\[\d\] (\w+)", result.err.split(PROMPT)[0])} == {"post", "money"}
    monkeypatch.setattr(sys, "stdin", io.StringIO("1q"))
    assert "(1 labelled" in run(line).err
    model = cautious.load("m")
    assert (model.n_learned_, model.encoder, [*model.columns_]) == (
        2,
        tiny_encoder,
        ["text", "plan"],
    )


def test_max_error_sets_the_target_and_the_model_keeps_it(run, monkeypatch):
    abstentions = []
    for number, option in enumerate(["--max-error 0.1%", "--max-error 30%"]):
        monkeypatch.setattr(sys, "stdin", io.StringIO("q"))
        assert run(f"label tickets.csv --model m{number} -o out.csv {option}").status == 0
        with open("out.csv") as file:
            abstentions.append(sum(row["abstain"] == "true" for row in csv.DictReader(file)))
    assert abstentions[0] > abstentions[1]
    assert cautious.load("m1").max_error == 0.3


def test_a_far_target_is_pointed_out_once_with_what_looser_ones_answer(run, monkeypatch):
    hard, y = texts(900, n_classes=4, signal=0.15)
    rows = [[x, f"class {y[row]}" if row < 300 else ""] for row, x in enumerate(hard)]
    monkeypatch.setattr(sys, "stdin", io.StringIO("ssq"))
    screen = run("label docs --model m", docs=table(rows, ["text", "label"])).err
    assert screen.count("After 300 labels, the error target of 5% is still far off") == 1
    shown = re.findall(r"--max-error (\d+)%, the model would now answer (\d+)%", screen)
    expected = cautious.load("m").tradeoff(hard[300:], targets=[0.1, 0.2, 0.3])
    assert [target for target, _ in shown] == ["10", "20", "30"] and expected[0.3] > 0.1
    shares = [int(share) / 100 for _, share in shown]
    assert shares == pytest.approx([*expected.values()], abs=0.02)
    monkeypatch.setattr(sys, "stdin", io.StringIO("q"))
    assert "far off" not in run("label tickets.csv --model easy").err


def test_the_summary_repeats_a_doubt_about_the_targets(run, monkeypatch):
    model = cautious.TextClassifier(max_miss={0: 0.001}).fit(X[:60], Y[:60])
    model.save("m")
    with pytest.warns(UserWarning, match="max_miss"):
        warning, *_ = model.set_params(max_error=0.05).assess(X[60:]).warnings
    monkeypatch.setattr(sys, "stdin", io.StringIO("q"))
    result = run("label docs --model m -o out.csv", docs=table([[x] for x in X[60:]], ["text"]))
    assert warning in result.err.partition("Rows: ")[2]
