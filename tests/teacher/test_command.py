import csv
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import cautious

from .corpus import CLASSES, corpus, noisy

TEXTS, TRUTH = corpus(400, clarity=0.5)
ANSWERS = noisy(TRUTH, 0.1)


def write(name, **columns):
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


@pytest.fixture
def line(server):
    server.answers = dict(zip(TEXTS, ANSWERS, strict=True))
    write("docs.csv", text=TEXTS, label=TRUTH[:20] + [""] * 380)
    Path("classes.txt").write_text("\n".join(CLASSES))
    teacher = f"--teacher llm --teacher-url {server.url} --classes classes.txt"
    return f"text docs.csv {teacher} --max-disagreement 15%"


def test_the_whole_job(run, server, line):
    outcome = run(f"{line} --keep --save model")
    rows = outcome.rows
    assert [row["text"] for row in rows] == TEXTS
    assert [row["source"] == "given" for row in rows] == [row["given"] == "true" for row in rows]
    assert {row["text"] for row in rows if row["source"] == "teacher"} == {*server.answered}
    assert np.mean([row["label"] for row in rows] != np.array(TRUTH[:20] + ANSWERS[20:])) <= 0.15
    n_calls = len(server.answered)
    assert f"{n_calls} calls, {20 * n_calls:,} tokens in" in outcome.err
    assert f"Calls saved: {380 - n_calls} of 380" in outcome.err
    assert "differ from the teacher's, with 90% assurance" in outcome.err
    assert cautious.load("model").score(*corpus(200, 1, clarity=0.5)) > 0.85

    assert "include weak labels" in run("model model").out

    again = run(f"{line} --keep")
    assert again.rows == rows
    assert len(server.answered) == n_calls


def test_max_calls_and_a_refusal_say_what_holds(run, server, line):
    outcome = run(f"{line} --max-calls 30")
    assert "the limit of 30 calls is reached. At most" in outcome.err
    assert any(row["abstain"] == "true" for row in outcome.rows)

    server.fault = lambda *_: (429, "over quota") if len(server.answered) >= 40 else None
    outcome = run(f"{line} -o results.csv")
    assert outcome.status == 1
    assert "answered 429 over quota" in outcome.err
    assert f"{len(server.answered)} answers are kept in docs.csv.sqlite" in outcome.err
    assert not Path("results.csv").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="it sends signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_stop_loses_no_answer_that_has_come(run, server, line, name):
    reached, resumed = threading.Event(), threading.Event()

    def hold(*_):
        if len(server.answered) >= 50:
            reached.set()
            resumed.wait(60)
            return (500, "the client is gone") if name == "SIGKILL" else None
        return None

    server.fault = hold
    command = [sys.executable, "-m", "cautious", *line.split(), "--max-disagreement", "0"]
    if name == "SIGKILL":  # so that no answer is on its way at that moment
        command += ["--teacher-concurrency", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert reached.wait(120)
        process.send_signal(getattr(signal, name))
        if name == "SIGKILL":
            process.wait()
        resumed.set()
        _, err = process.communicate()
    assert 50 <= len(server.answered) < 380
    assert name == "SIGKILL" or f"{len(server.answered)} answers are kept" in err
    server.fault = lambda *_: None
    assert run(f"{line} --max-disagreement 0").status == 0
    assert sorted(server.answered) == sorted(TEXTS[20:])


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("--max-error 5%", "--max-error is about the truth"),
        ("--tags", "--tags does not go with --teacher"),
        ("--store docs.csv", "would overwrite"),
        ("-o no/folder.csv", "a folder that exists"),
        ("--save classes.txt", "would overwrite"),
        ("--teacher-url localhost", "address must be like"),
    ],
)
def test_a_faulty_command_costs_nothing(run, server, line, options, problem):
    assert problem in run(f"{line} {options}").refusal
    assert not server.requests
    assert not Path("docs.csv.sqlite").exists()


def test_no_text_is_sent_without_a_teacher_and_its_address(run, server, line, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert "needs --teacher-url" in run("text docs.csv --teacher llm --classes classes.txt").refusal
    assert "needs --teacher" in run(f"text docs.csv --teacher-url {server.url}").refusal
    assert "needs --classes" in run(f"text docs.csv --teacher x --teacher-url {server.url}").refusal
    assert not server.requests


# --weak-label

MANY, MANY_TRUTH = corpus(1500, seed=1, clarity=0.5, n_words=100)
WEAK = noisy(MANY_TRUTH, 0.25)


def wrong_and_answered(rows):
    answers = [
        row["label"] != label
        for row, label in zip(rows, MANY_TRUTH, strict=True)
        if row["given"] == row["abstain"] == "false"
    ]
    return np.mean(answers), len(answers) / len(rows)


@pytest.mark.parametrize("options", ["", "--use all --why --scores"])
def test_weak_labels_teach_and_people_calibrate(run, options):
    write("docs.csv", text=MANY, label=MANY_TRUTH[:300] + [""] * 1200, LLM=WEAK)
    outcome = run(f"text docs.csv --weak-label llm --max-error 10% --save model {options}")
    error, coverage = wrong_and_answered(outcome.rows)
    assert error < 0.12
    assert coverage > 0.7
    right = np.mean(np.array(WEAK[:300]) == MANY_TRUTH[:300])
    assert f"they are right in {right:.1%} of the 300 labelled rows" in outcome.err
    assert "LLM" not in getattr(cautious.load("model"), "columns_", ())

    write("new.csv", text=[f"{text} new" for text in MANY[:5]], llm=WEAK[:5])
    assert len(run("text new.csv --load model --weak-label llm").rows) == 5


def test_the_evidence_is_for_the_label_that_a_weak_label_led_to(run):
    write("docs.csv", text=MANY, label=MANY_TRUTH[:300] + [""] * 1200, llm=WEAK)
    rows = run("text docs.csv --weak-label llm --why --scores --save model").rows
    model = cautious.load("model")
    n_overruled = 0
    for text, row in zip(MANY[300:], rows[300:], strict=True):
        others = [float(row[f"p_{name}"]) for name in CLASSES if name != row["label"]]
        assert row["runner_up"] != row["label"]
        assert float(row[f"p_{row['runner_up']}"]) == max(others)

        why = model.explain(text, top=1)
        if (why.label, why.runner_up) == (row["runner_up"], row["label"]):
            n_overruled += 1
            [(word, weight)] = why.words_for.items()
            assert f"{word} {-weight:+.2f}" in row["evidence"]
    assert n_overruled > 10


def test_weak_labels_alone_need_an_audit(run):
    write("docs.csv", text=MANY, llm=WEAK)
    line = "text docs.csv --weak-label llm --max-error 10%"
    outcome = run(line)
    assert {row["abstain"] for row in outcome.rows} == {"true"}
    assert "say nothing of its error" in outcome.err
    assert "Estimated accuracy" not in outcome.err

    audit = run(f"{line} --audit 250").rows
    columns = {name: [row[name] for row in audit] for name in audit[0]}
    write("audit.csv", **columns | {"label": [MANY_TRUTH[int(id) - 1] for id in columns["id"]]})
    outcome = run(f"{line} --calibrate audit.csv")
    error, coverage = wrong_and_answered(outcome.rows)
    assert error < 0.12
    assert coverage > 0.6
    assert "warning" not in outcome.err


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("--weak-label gpt", "gpt"),
        ("--weak-label label", "a column of its own"),
        ("--weak-label llm --tags", "needs the default model"),
    ],
)
def test_a_faulty_column_of_weak_labels(run, options, problem):
    write("docs.csv", text=TEXTS, label=TRUTH, llm=ANSWERS)
    assert problem in run(f"text docs.csv {options}").refusal
