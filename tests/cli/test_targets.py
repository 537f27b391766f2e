"""The options for when to abstain, `--why`, and what the summary says of them."""

import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cautious
from cautious._nodes.inference import FittedStacks
from cautious.cli import _spool
from cautious.cli._advice import Advice

from ..stream.examples import texts
from .test_evaluate import documents
from .test_text import table

BOTH = "nodes papers.csv citations.csv"
X, Y = texts(1500)


def missed(summary, name):
    return int(re.search(rf"\n  {name} +\S+ +\S+ +(\d+)%", summary)[1]) / 100


def test_the_options_become_the_models_parameters(run):
    names = np.array(["a=b", "-1", "c", "d"])[Y[:400]]
    options = "--max-class-error 20% --max-class-error a=b=0.1 --max-miss=-1=0.3 --max-miss c=.4"
    assert run(f"text d {options} --assurance 0.8 --save m", d=documents(X[:400], names)).rows
    model = cautious.load("m")
    assert model.max_class_error == {"a=b": 0.1, "-1": 0.2, "c": 0.2, "d": 0.2}
    assert (model.max_miss, model.assurance) == ({"-1": 0.3, "c": 0.4}, 0.8)
    result = run("text d --load m --save m --max-class-error 0.3", d="text\n1f\n")
    assert "Targets: --max-class-error 0.3 --max-miss=-1=0.3 --max-miss c=0.4" in result.err
    assert run(f"{BOTH} --max-miss biology=0.2 --assurance 60% --save m --force").rows
    assert (cautious.load("m").max_miss, cautious.load("m").assurance) == ({"biology": 0.2}, 0.6)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("text tickets.csv --max-miss Bug=0.1", "--max-miss names 'Bug', but the classes are '"),
        (f"{BOTH} --max-class-error art=0.1", "--max-class-error names 'art', but the classes"),
        ("text tickets.csv --algorithm maxi --why", "--why needs the default model"),
        ("text tickets.csv --algorithm maxi --max-error 0", "--max-error needs the default model"),
        (f"{BOTH} --algorithm icc --max-miss biology=0.1", "--max-miss needs the default model"),
    ],
)
def test_refusals(run, command, message):
    assert message in run(command).refusal


@pytest.mark.parametrize("option", ["--max-miss 0.1", "--max-miss a=5", "--assurance 1"])
def test_bad_values(run, capsys, option):
    with pytest.raises(SystemExit):
        run(f"text tickets.csv {option}")
    assert "must be" in capsys.readouterr().err


def test_blank_texts_are_judged_together_and_explained(run):
    (model := cautious.TextClassifier().fit(X[:1000], Y[:1000])).save("m")
    rows = [*X[1000:1200], "nothing known"]
    result = run("text d --load m --max-miss 2=0.05 --why", d=table(zip(rows), ["text"]))
    assessment, written = model.set_params(max_miss={2: 0.05}).assess(rows), result.rows
    assert list(written[0])[5:] == ["reason", "runner_up", "evidence"]
    assert [row["reason"] or None for row in written] == assessment.reasons.tolist()
    assert [row["abstain"] == "true" for row in written] == assessment.abstained.tolist()
    n = np.sum(assessment.reasons == "class_target")
    assert f"reasons for abstaining: {n} class_target, 1 no_evidence" in result.err
    why = model.explain(rows[0])
    word, odds = next(iter(why.words_for.items()))
    assert written[0]["runner_up"] == str(why.runner_up)
    assert written[0]["evidence"].startswith(f"{word} +{odds:.2f}; ")


def test_batches_are_bounded_even_and_in_order(run, monkeypatch):
    content = documents(X[:600], [k if i % 3 == 0 else "" for i, k in enumerate(Y[:600])])
    whole, sizes, assess = run("text d --scores", d=content).rows, [], Advice.assess
    monkeypatch.setattr(_spool, "_BATCH_BYTES", 70_000)
    monkeypatch.setattr(Advice, "assess", lambda m, X, _: sizes.append(len(X)) or assess(m, X))
    assert run("text d --scores").rows == whole
    assert sizes == pytest.approx([100] * 4, abs=1)


def test_why_and_targets_on_standard_input(run, monkeypatch):
    def piped(command):
        with open("d") as file:
            monkeypatch.setattr(sys, "stdin", file)
            return run(command)

    Path("d").write_text("text,label\nred,\nred,a\ngreen,b\n=red,\n")
    rows = piped("text --why").rows
    assert [row["reason"] for row in rows] == ["untrained", "", "", ""]
    assert rows[3]["evidence"].startswith("red +") and rows[1]["evidence"] == ""
    result = piped("text --max-miss c=0.1")
    assert result.status == 1 and "--max-miss names 'c'" in result.err


def test_nodes_are_explained_as_the_library_does_without_an_inference_each(run, monkeypatch):
    calls, infer = Counter(), FittedStacks.__call__
    monkeypatch.setattr(FittedStacks, "__call__", lambda *a: calls.update("n") or infer(*a))
    rows = run(f"{BOTH} --why --max-error 0.02 --save m").rows
    assert calls["n"] <= 2
    frame, model = pd.read_csv("papers.csv"), cautious.load("m")
    graph = cautious.Graph(pd.read_csv("citations.csv"), frame.iloc[:, 2:], ids=frame.id)
    reasons = model.assess(graph.nodes, model.known_).reasons.tolist()
    assert [row["reason"] or None for row in rows] == reasons and any(reasons)
    for row in [row for row in rows if row["given"] == "false"][::30]:
        why = model.explain(graph.select([row["id"]]), model.known_)
        expected = {reason.text: reason.weight for reason in why.evidence}
        pairs = (term.rsplit(" ", 1) for term in row["evidence"].split("; "))
        terms = {text: float(weight) for text, weight in pairs}
        assert row["runner_up"] == why.runner_up and next(iter(terms)) == why.evidence[0].text
        assert terms == pytest.approx(expected, abs=0.006)


def test_a_small_class_that_is_lost_is_pointed_out(run):
    rows, y = texts(5000, n_classes=25, signal=0.08)
    names = np.where(y == 0, "fraud", "ok")
    content = documents(rows, [*names[:3000], *[""] * 2000])

    def shares(result):
        filled = [row for row, k in zip(result.rows[3000:], y[3000:], strict=True) if k == 0]
        true = np.mean([row["label"] == "ok" and row["abstain"] == "false" for row in filled])
        return true, missed(result.err, "fraud")

    result = run("text d --max-error 0.05", d=content)
    assert min(shares(result)) > 0.5 and "--max-miss fraud=0.1" in result.err
    result = run("text d --max-error 0.05 --max-miss fraud=0.1")
    true, estimate = shares(result)  # of about 80 rows, and of 30
    assert true < 0.17 and estimate < 0.3 and "--max-miss" not in result.err


def test_corrections_teach_a_saved_model_and_it_goes_on_answering(run):
    run("text d --max-error 0.1 --save m", d=documents(X[:800], Y[:800]))
    before = cautious.load("m")
    wrong = 800 + np.flatnonzero(before.predict(X[800:]) != Y[800:].astype(str))[:20]
    result = run("text --load m d --save m", d=documents(X[wrong], Y[wrong]))
    assert "corrections" in result.err and "Estimated" not in result.err
    assert "--max-miss" not in result.err and "precision" not in result.err
    assert cautious.load("m").score(X[wrong], Y[wrong].astype(str)) > 0.7
    rows = run("text d --load m", d=table(zip(X[1200:]), ["text"])).rows
    answered = np.mean([row["abstain"] == "false" for row in rows])
    assert answered > np.mean(~before.abstains(X[1200:])) - 0.15 > 0.5


def test_links_help_a_rare_class_that_accuracy_hides(run):
    """A fiftieth of the accounts are fraud, and a tenth of their links go to one another."""
    rng, n, n_fraud = np.random.default_rng(0), 4000, 80
    links = np.r_[rng.integers(n, size=(3 * n, 2)), rng.integers(n_fraud, size=(40, 2))]
    names = np.where(rng.random(n) < 0.8, np.where(np.arange(n) < n_fraud, "fraud", "ok"), "")
    files = {"n": table(enumerate(names), ["id", "label"]), "l": table(links, ["source", "target"])}
    result = run("nodes n l --undirected --max-error 0.05", **files)
    with_links, without = re.search(r"'fraud' is (\d+)% with them, (\d+)%", result.err).groups()
    assert "The links helped" in result.err and int(with_links) > 3 * int(without)
    filled = [row["label"] for row in result.rows[:n_fraud] if row["given"] == "false"]
    assert missed(result.err, "fraud") == pytest.approx(filled.count("ok") / len(filled), abs=0.25)
    assert "--max-miss fraud=0.1" in result.err
    assert missed(run("nodes n l --undirected --max-miss fraud=0.3").err, "fraud") <= 0.3
