"""Texts with several columns."""

import csv
import io
import json
import sys
from pathlib import Path

import pandas as pd
import pytest

import cautious

from .conftest import EXAMPLES
from .test_formats import parquet, workbook
from .test_text import table

with (EXAMPLES / "desk.csv").open(encoding="utf-8") as file:
    HEADER, *ROWS = [row[:-1] for row in csv.reader(file)][:151]
OPTIONS = "--text subject,body --use plan,seats,opened"
KINDS = {"subject": "text", "body": "text", "plan": "category", "seats": "number", "opened": "date"}


def predictions(result):
    return [row["label"] for row in result.rows if row["given"] == "false"]


@pytest.mark.parametrize(
    ("options", "cells"),
    [
        ("--text text --text x", ("late parcel", "wrong bill")),
        ("--text text,x --algorithm maxi", ("late parcel", "wrong bill")),
        ("--use x", ("pro", "free")),
        ("--use all", ("1,5", "2.000,25")),
        ("--use x", ("31/01/2020", "01/02/2025")),
    ],
)
def test_a_label_that_only_another_column_shows_is_learned(run, options, cells):
    rows = [("hello", cells[i % 2], "ab"[i % 2] * (i < 80)) for i in range(84)]
    assert predictions(run(f"text d {options}", d=table(rows, ["text", "x", "label"]))) == [*"abab"]


def test_a_saved_model_knows_its_columns_and_agrees_with_python(run):
    first = run(f"text d {OPTIONS} --save m", d=table(ROWS, HEADER))
    assert "text: subject, body\n  category: plan\n  number: seats\n  date: opened\n" in first.err
    assert (model := cautious.load("m")).columns_ == KINDS
    blanks = [["x", *row[-2::-1]] for row in ROWS[4::5]]
    again = run("text new --load m", new=table(blanks, ["note", *map(str.upper, HEADER[-2::-1])]))
    assert again.rows == first.rows[4::5] and "not in the model: note" in again.err
    frame = pd.read_csv("d", parse_dates=["opened"])[[*KINDS]][4::5]
    assert [float(row["confidence"]) for row in again.rows] == pytest.approx(
        model.assess(frame).confidence, abs=1e-5
    )
    some = run("text new --load m", new="subject,body\nMy parcel,It got lost\n")
    assert predictions(some) == ["delivery"] and "no column 'plan', 'seats', 'opened'" in some.err
    assert "the column 'body'" in run("text new --load m", new="subject\nHelp\n").refusal
    assert "the model has no column 'note'" in run("text d --load m --use note").refusal


def test_a_model_from_a_frame_reads_a_file(run):
    Path("d").write_text(table(ROWS, HEADER))
    frame = pd.read_csv("d", parse_dates=["opened"]).assign(
        big=lambda frame: frame.seats > 9, tier=lambda frame: (frame.seats // 9).astype("category")
    )
    X = frame.drop(columns=["id", "label"])
    (model := cautious.TextClassifier().fit(X, frame.label)).save("m")
    X.to_csv("new", index=False)
    confidence = [float(row["confidence"]) for row in run("text new --load m").rows]
    assert confidence == pytest.approx(model.assess(X).confidence, abs=1e-5)


def test_typed_cells_give_the_result_of_the_csv(run):
    clean = run(f"text d {OPTIONS}", d=table(ROWS, HEADER))
    rows = [[*r[:4], int(r[4]), pd.Timestamp(r[5]).date(), r[6] or None] for r in ROWS]
    workbook("book", Sheet=[HEADER, *rows]), parquet("frame", HEADER, rows)
    lines = [json.dumps(dict(zip(HEADER, row, strict=True)), default=str) for row in rows]
    for name in ("book", "frame", "lines"):
        assert run(f"text {name} --text subject,body --use all", lines="\n".join(lines)) == clean


def test_a_stream_decides_its_columns_too(run, monkeypatch):
    Path("d").write_text(table(ROWS, HEADER))
    with open("d") as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        rows = run(f"text {OPTIONS} --keep --save m").rows
    assert [row["opened"] for row in rows] == [row[5] for row in ROWS]
    assert cautious.load("m").columns_ == KINDS


def test_a_column_that_comes_with_the_label_gets_a_warning(run):
    assert "column 'tags' is filled in where" in run("text desk.csv --text body --use all").err


def test_evaluate_takes_columns(run):
    def accuracy(options):
        return json.loads(run(f"evaluate desk.csv --json {options}").out)["accuracy"]

    assert accuracy(f"{OPTIONS} --suspects s.csv") > accuracy("--text subject") + 0.1
    assert "plan: " in Path("s.csv").read_text()
    run(f"text desk.csv {OPTIONS} --save m")
    assert accuracy("--load m") > accuracy(OPTIONS)


def test_label_shows_logs_and_relearns_the_columns(run, monkeypatch):
    def label(keys):
        monkeypatch.setattr(sys, "stdin", io.StringIO(keys))
        return run(f"label d {OPTIONS} --model m -o out.csv --keep")

    Path("d").write_text(table([row[:-1] for row in ROWS], HEADER[:-1]))
    assert "\nplan: " in label("nfirst\nnsecond\nq").err
    results = Path("out.csv").read_text()
    assert results.count(",1,false,true,") == 2
    for is_lost in (False, True):
        if is_lost:
            Path("m").unlink()
        assert "(2 labelled" in label("q").err and cautious.load("m").columns_ == KINDS
        assert Path("out.csv").read_text() == results


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--text subject,bdy", "no header row has the column 'bdy'; name it with --text"),
        ("--text body --use size", "no header row has the column 'size'; name it with --use"),
        ("--text body --use label", "cannot take the column of labels"),
        ("--text body --use all --ignore size", "--ignore names 'size'"),
        ("--text body --ignore body", "--ignore names 'body', which the model reads"),
        ("--text body --use plan --algorithm arow", "--use needs the default model"),
        ("--text body --use plan --load m", "began with texts alone"),
        ("--text body --algorithm arow --max-memory 1G", "--max-memory needs the default model"),
    ],
)
def test_bad_options(run, options, message):
    cautious.TextClassifier().fit(["red", "green"], ["a", "b"]).save("m")
    assert message in run(f"text desk.csv {options}").refusal


@pytest.mark.parametrize(("size", "n"), [("64M", 2**26), ("1.5GiB", 3 * 2**29), ("9000000", 9e6)])
def test_max_memory(run, size, n):
    assert run(f"text tickets.csv --max-memory {size} --save m").rows
    assert cautious.load("m").max_memory == n
