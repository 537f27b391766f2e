import csv
import json
from pathlib import Path

import numpy as np
import pytest

import cautious
from cautious.evaluation import evaluate

from ..graph.examples import planted
from ..stream.examples import texts
from .test_text import table

X, Y = texts(900)


def documents(rows, labels):
    return table(zip(rows, labels, strict=True), ["text", "label"])


def figures(result):
    assert result.status == 0, result.err
    return json.loads(result.out)


def read(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_saved_model_is_scored_as_saved(run):
    (model := cautious.TextClassifier().fit(X[:80], Y[:80])).save("m")
    before = Path("m").read_bytes()
    data = figures(run("evaluate d --load m --json", d=documents(X[80:], Y[80:])))
    assert data["accuracy"] == np.mean(model.predict(X[80:]) == Y[80:])
    assert [figures["label"] for figures in data["classes"]] == [0, 1, 2, 3]
    assert Path("m").read_bytes() == before
    result = run("evaluate d --load m --max-error 0.3 --max-miss 2=0.5")
    model.set_params(max_error=0.3, max_miss={2: 0.5})
    assert result.out == f"{evaluate(model, X[80:], Y[80:])}\n"
    assert "Targets: --max-error 0.3 --max-miss 2=0.5" in result.err
    learning = run("text d --load m").err
    assert "not the accuracy of the model as saved" in learning and "evaluate FILE" in learning
    assert "Estimated accuracy" not in learning


def test_it_says_what_flatters_a_saved_model_or_counts_against_it(run):
    cautious.TextClassifier().fit(X[:40], Y[:40]).save("m")
    result = run("evaluate d --load m", d=documents(X[:50], [*Y[:47], *"new"]))
    assert "very texts of 40 of the 50" in result.err and "3 rows have a label that" in result.err


def test_cross_validation_learns_neither_a_row_nor_its_copies(run):
    """The labels are noise, so only a leak can beat a half."""
    labels = np.random.default_rng(7).choice(["a", "b"], 150).tolist() * 3
    rows = [f"{text} ticket {10_000 + i}" for i, text in enumerate([*X[:150]] * 3)]
    result = run("evaluate d --json --max-error 5%", d=documents([*rows, "x"], [*labels, ""]))
    data = figures(result)
    assert data["n_rows"] == 450 and data["accuracy"] < 0.62 and data["coverage"] < 0.05
    assert "150 different texts" in result.err


def test_cross_validation_tells_the_accuracy_on_new_texts_and_finds_suspects(run):
    rows, labels = [f"=1+1 \x1b {X[0]}", *X[1:500]], ["<b>", *Y[1:500]]
    command = "evaluate d --json --suspects s --report r.html --max-class-error <b>=0.1"
    data = figures(run(command, d=documents(rows, labels)))
    expected = cautious.TextClassifier().fit(X[:400], Y[:400]).score(X[500:], Y[500:])
    assert data["accuracy"] == pytest.approx(expected, abs=0.05)
    suspects = {row["id"]: row for row in read("s")}
    assert suspects["1"]["text"].startswith("'=1+1 \\x1b") and suspects["1"]["line"] == "2"
    assert all(row["label"] != row["guess"] for row in suspects.values())
    page = Path("r.html").read_text("utf-8")
    assert "At each error target" in page and "<b>" not in page


def test_a_papers_model_that_the_command_saved(run):
    run("text d --algorithm arow --save m", d=documents(X[:300], Y[:300]))
    filled = run("text d --load m", d=table([[x] for x in X[300:]], ["text"])).rows
    data = figures(run("evaluate d --load m --json", d=documents(X[300:], Y[300:])))
    assert data["accuracy"] == np.mean([int(row["label"]) for row in filled] == Y[300:])
    assert "AROW takes none" in run("evaluate d --load m --max-error 0.1").refusal


def test_a_saved_model_of_nodes_is_scored_on_the_labels_that_it_lacks(run):
    links, _, y = planted(300, inside=0.7)
    graph, links = cautious.Graph(links, ids=range(300)), table(links, ["source", "target"])
    model = cautious.NodeClassifier(random_state=0).fit(graph.nodes[:150], y[:150])
    model.save("m")
    expected = np.mean(model.predict(graph.nodes[150:]) == y[150:])
    for labels, n_left_out in ((y, 150), ([""] * 150 + [*y[150:]], 0)):
        nodes = table(enumerate(labels), ["id", "label"])
        data = figures(run("evaluate n l --load m --json --suspects s", n=nodes, l=links))
        assert (data["n_rows"], data["n_left_out"], data["accuracy"]) == (150, n_left_out, expected)
        assert len(read("s")) == round(150 * (1 - expected))
    nodes = table(enumerate([*y[:150], *[""] * 150]), ["id", "label"])
    assert "leave out --load" in run("evaluate n l --load m", n=nodes).refusal
    assert "so give NODES and LINKS" in run("evaluate n --load m").refusal


def test_nodes_are_cross_validated_and_drawn(run):
    data = figures(run("evaluate papers.csv citations.csv --json --report r.svg"))
    assert data["n_rows"] == sum(bool(row["label"]) for row in read("papers.csv"))
    assert 0.7 < data["accuracy"] < 1
    assert "Coverage against target" in Path("r.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("tickets.csv --suspects tickets.csv", "--suspects would overwrite"),
        ("tickets.csv --suspects r.svg --report r.svg", "would overwrite"),
        ("tickets.csv --suspects nowhere/s", "a folder that exists"),
        ("tickets.csv --suspects -", "the name of a file"),
        ("tickets.csv --report r.docx", "ends in .html"),
        ("tickets.csv --undirected", "needs LINKS"),
        ("papers.csv citations.csv --text title", "--text is for a file of texts"),
        ("tickets.csv --max-miss spam=0.1", "--max-miss names 'spam', but the classes are"),
        ("blank", "no row has a label"),
        ("one", "only one class"),
        ("wordless", "is --text the right column"),
    ],
)
def test_bad_options(run, options, message):
    files = {"blank": "text,label\na,\n", "one": "text,label\na,x\nb,x\n"}
    files["wordless"] = "text,label\n,x\n,y\n"
    assert message in run(f"evaluate {options}", **files).refusal
