"""`cautious text` on few labels: blank rows, audits, advice, and doubts about the targets."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cautious
from cautious import TextClassifier
from cautious.cli import _spool, _text_learners

from ..stream.examples import texts
from .test_evaluate import documents
from .test_text import table

X, NUMBERS = texts(1500, length=20)
Y = np.array(list("abcd"))[NUMBERS].tolist()
FEW = [*Y[:32], *[None] * 568]
DOUBT = "much of the traffic is unlike the labelled rows"

# Only three of twelve classes have labels.
WIDE_X, WIDE_NUMBERS = texts(2000, n_classes=12, length=25, signal=0.5)
WIDE_Y = [f"class{number}" for number in WIDE_NUMBERS]
NARROW = [y if i < 600 and WIDE_NUMBERS[i] < 3 else None for i, y in enumerate(WIDE_Y)]


def fill_in(path, label_of, column="label"):
    rows = list(csv.DictReader(Path(path).read_text().splitlines(keepends=True)))
    assert not any(row[column] for row in rows)
    filled = [(row | {column: label_of(row)}).values() for row in rows]
    Path(path).write_text(table(filled, list(rows[0])))
    return rows


def true_label(row):
    return WIDE_Y[int(row["id"]) - 1]


def test_the_command_gives_what_fit_gives_and_saves_the_gain(run):
    result = run("text d --max-error 10% --save m", d=documents(X[:600], FEW))
    model = TextClassifier(max_error=0.1, random_state=0)
    report = model._fit_with_report(X[:600], FEW)
    assert report.uses_unlabelled
    assessment = model.assess(X[32:600])
    assert [row["label"] for row in result.rows[32:]] == assessment.labels.tolist()
    assert [row["abstain"] == "true" for row in result.rows[32:]] == assessment.abstained.tolist()
    assert "{:.1%} right with them, {:.1%} without".format(*report.accuracies) in result.err
    assert f"Estimated accuracy: {report.accuracies[0]:.1%}" in result.err
    assert cautious.load("m").predict_proba(X[600:]) == pytest.approx(model.predict_proba(X[600:]))

    assert "blank rows" not in run("text d --no-unlabelled --save m").err
    plain = TextClassifier(random_state=0).fit(X[:32], Y[:32])
    assert cautious.load("m").predict_proba(X[600:]) == pytest.approx(plain.predict_proba(X[600:]))


def test_a_fit_gets_a_bounded_sample_of_the_blanks(run, monkeypatch):
    monkeypatch.setattr(_spool, "_MOST_FITTED_BLANKS", 200)
    given, fit = [], TextClassifier._fit_with_report
    monkeypatch.setattr(
        TextClassifier, "_fit_with_report", lambda m, X, y: given.append(X) or fit(m, X, y)
    )
    assert run("text d", d=documents(X[:600], FEW)) == run("text d")
    assert given[0] == given[1] == [text for text in X[:600] if text in given[0]]
    assert given[0][:32] == X[:32].tolist()
    assert 160 < len(given[0][32:]) < 240


def test_the_summary_says_why_blanks_were_not_used(run, monkeypatch):
    assert "takes 10 labelled rows and 50" in run("text d", d=documents(X[:70], FEW[:70])).err
    monkeypatch.setattr(_spool, "_MOST_LABELLED_CHARACTERS", 100)
    result = run("text d", d=documents(X[:600], FEW))
    assert "too long" in result.err
    assert _text_learners._PREQUENTIAL in result.err


def test_the_batches_of_a_sorted_file_get_the_abstentions_of_the_whole(run, monkeypatch):
    hard, _ = texts(900, length=20, signal=0.2, seed=1)
    content = documents([*X[:1200], *hard], [*Y[:300], *[None] * 1800])
    command = "text d --max-error 10% --no-unlabelled"
    whole = run(command, d=content).rows
    monkeypatch.setattr(_spool, "_BATCH_BYTES", 600_000)
    halves = run(command).rows
    assert [row["confidence"] for row in halves] == [row["confidence"] for row in whole]
    # The easy and the hard rows in batches of their own would differ on two rows in five.
    assert (
        np.mean([a["abstain"] != b["abstain"] for a, b in zip(whole, halves, strict=True)]) < 0.04
    )


def test_advice_comes_before_the_classes_and_its_figures_are_true(run):
    hard, numbers = texts(900, signal=0.2)
    content = documents(hard, [*numbers[:300], *[None] * 600])
    summary = run("text d --max-error 2% --no-unlabelled", d=content).err
    assert summary.index("What would help") < summary.index("precision")
    assert "more labels: there are 300 for 4 classes" in summary
    assert "--encoder" in summary
    assert "an audit" not in summary
    target, share = re.findall(r"--max-error (\S+) would answer (\S+)", summary)[-1]
    rows = run(f"text d --max-error {target} --no-unlabelled").rows[300:]
    assert share == f"{np.mean([row['abstain'] == 'false' for row in rows]):.1%}"


@pytest.mark.parametrize("target", ["--max-error 10%", ""])
def test_the_held_out_error_is_not_quoted_for_unlike_traffic(run, target):
    summary = run(f"text d {target}", d=documents(WIDE_X, NARROW)).err
    assert "these figures do not hold for them" in summary
    assert "of which" not in summary
    assert summary.count(DOUBT) == summary.count("an audit: --audit 200") == bool(target)


def test_an_audit_makes_the_target_hold_and_is_not_learned(run):
    half = [y if i < 600 and WIDE_NUMBERS[i] < 6 else None for i, y in enumerate(WIDE_Y)]
    content = documents(WIDE_X, half)
    assert run("text d --audit 200 -o a.csv --save before", d=content).status == 0
    assert Path("a.csv").read_text() == run("text d --audit 200").out
    assert Path("a.csv").read_text() != run("text d --audit 200 --seed 1").out
    audited = fill_in("a.csv", true_label)
    assert list(audited[0]) == ["id", "label", "text"]
    positions = [int(row["id"]) - 1 for row in audited]
    assert len(set(positions)) == 200
    assert positions != sorted(positions)
    assert not any(half[position] for position in positions)

    result = run("text d --calibrate a.csv --max-error 10% --save m")
    answers = [row for row in result.rows if row["given"] == row["abstain"] == "false"]
    assert len(answers) > 150
    assert np.mean([row["label"] != true_label(row) for row in answers]) <= 0.1
    assert all(result.rows[i]["label"] == WIDE_Y[i] for i in positions)
    assert "from 200 labelled rows, those of the audit" in result.err

    assert run("text --load before --calibrate a.csv --max-error 10% --save after").status == 0
    before, after, direct = map(cautious.load, ["before", "after", "m"])
    assert (before.predict_proba(WIDE_X) == direct.predict_proba(WIDE_X)).all()
    assert (after.abstains(WIDE_X) == direct.abstains(WIDE_X)).all()
    assert not after.abstains(WIDE_X).all()


def test_an_unfinished_audit_is_refused_and_never_overwritten(run):
    run("text tickets.csv --audit 20 -o a.csv")
    assert "no row of the audit has a label" in run("text tickets.csv --calibrate a.csv").refusal
    labels = iter(["bug"] * 3 + [""] * 17)
    fill_in("a.csv", lambda _: next(labels))
    work = Path("a.csv").read_text()
    refusal = run("text tickets.csv --calibrate a.csv").refusal
    assert "a.csv line 5: 17 of the audit's 20 rows have no label" in refusal
    assert "has labels" in run("text tickets.csv --audit 20 -o a.csv").refusal
    assert "overwrite" in run("text tickets.csv --calibrate a.csv -o a.csv").refusal
    assert Path("a.csv").read_text() == work


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("tickets.csv --audit 5 --algorithm maxi", "needs the default model"),
        ("tickets.csv --audit 5 --why", "leave out --why"),
        ("tickets.csv --calibrate tickets.csv", "both learned and an audit"),
        ("--calibrate tickets.csv --save m", "or --load"),
        ("d --audit 5", "none is left to audit"),
    ],
)
def test_what_conflicts_with_an_audit(run, options, message):
    assert message in run(f"text {options}", d=documents(X[:20], Y[:20])).refusal


def test_an_audit_of_records_and_tags_goes_through_a_workbook(run):
    pytest.importorskip("openpyxl")
    pytest.importorskip("xlsxwriter")
    command = "text desk.csv --text subject,body --use plan --label tags --tags --max-error 10%"
    assert "write - for a row" in run(f"{command} --audit 100 -o a.xlsx").err
    sheet = pd.read_excel("a.xlsx")
    assert sheet.tags.isna().all()
    sheet.assign(tags=["-", "new|other"] * 50).to_excel("a.xlsx", index=False)
    result = run(f"{command} --calibrate a.xlsx")
    assert "Rows: 580 labelled, 20 filled in" in result.err
    assert sum(row["label"] == "new|other" for row in result.rows) == 50


def test_evaluate_learns_from_blanks_as_text_does(run):
    short, numbers = texts(1500, length=8, signal=0.6)
    content = documents(short[:600], [*numbers[:32], *[None] * 568])
    with_blanks = json.loads(run("evaluate d --json", d=content).out)
    without = json.loads(run("evaluate d --json --no-unlabelled").out)
    assert without["accuracy"] < with_blanks["accuracy"]
    # A label that leaked into its own fold would be predicted, though it is random.
    noise = [*Y[700:732], *[None] * 568]
    assert json.loads(run("evaluate d --json", d=documents(X[:600], noise)).out)["accuracy"] < 0.5


def test_evaluate_repeats_each_doubt_once(run):
    run("text d --max-error 10% --save m", d=documents(WIDE_X, NARROW))
    result = run("evaluate t --load m", t=documents(WIDE_X[600:], WIDE_Y[600:]))
    assert result.out.count(DOUBT) == result.err.count(DOUBT) == 1
    [doubt] = json.loads(run("evaluate t --load m --json").out)["warnings"]
    assert DOUBT in doubt


@pytest.mark.parametrize("command", ["nodes", "evaluate"])
def test_a_graph_models_doubts_are_issued_once(run, command):
    result = run(f"{command} papers.csv citations.csv --max-miss biology=0.0001 --assurance 0.99")
    assert result.err.count("cautious: warning: too few labels of 'biology'") == 1
