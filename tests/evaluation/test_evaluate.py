import dataclasses
import datetime
import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.exceptions import NotFittedError

from cautious import AROW, ICC, Graph, MaxI, NodeClassifier, TextClassifier
from cautious.evaluation import evaluate

from ..graph.examples import planted
from ..stream.examples import texts, topics

X, Y = texts(1600)
TINY = TextClassifier().fit(["red", "green"], ["stop", "go"])


@pytest.fixture(scope="module")
def model():
    return TextClassifier(max_error=0.03).fit(X[:1000], Y[:1000])


@pytest.fixture(scope="module")
def linked():
    links, flags, y = planted(400, inside=0.7)
    graph = Graph(links, flags)
    return NodeClassifier(max_error=0.1, random_state=0).fit(graph.nodes[:200], y[:200]), graph, y


def test_the_figures_are_scikit_learns_and_the_definitions(model):
    y, assessment, report = Y[1000:], model.assess(X[1000:]), evaluate(model, X[1000:], Y[1000:])
    answered, wrong = ~assessment.abstained, assessment.labels != y
    assert report.accuracy == metrics.accuracy_score(y, assessment.labels)
    assert (report.coverage, report.error) == (answered.mean(), wrong[answered].mean())
    precision, recall, _, count = metrics.precision_recall_fscore_support(
        y, assessment.labels, average=None
    )
    for k, figures in report.classes.items():
        assert dataclasses.astuple(figures) == pytest.approx(
            (
                count[k],
                precision[k],
                recall[k],
                (wrong & answered)[y == k].mean(),
                wrong[answered & (assessment.labels == k)].mean(),
                metrics.average_precision_score(y == k, assessment.probabilities[:, k]),
            )
        )
    mistakes = metrics.confusion_matrix(y, assessment.labels) * (1 - np.eye(4))
    assert [c.count for c in report.confusions] == sorted(mistakes.flat, reverse=True)[:10]
    assert all(mistakes[c.label, c.guess] == c.count for c in report.confusions)
    assert report.reasons == pd.Series(assessment.reasons).value_counts().to_dict()


def test_each_target_is_what_a_model_with_that_target_does(model):
    report = evaluate(model, X[1000:], Y[1000:])
    assert [figures.max_error for figures in report.targets] == [0.01, 0.02, 0.03, 0.05, 0.1, 0.2]
    for figures in report.targets:
        other = pickle.loads(pickle.dumps(model)).set_params(max_error=figures.max_error)
        assert figures.coverage == np.mean(~other.abstains(X[1000:]))


def test_the_model_is_not_changed_even_for_a_moment(model, monkeypatch):
    def watch(self, name, value):
        assert self is not model
        object.__setattr__(self, name, value)

    before = pickle.dumps(model)
    monkeypatch.setattr(TextClassifier, "__setattr__", watch)
    evaluate(model, X[1000:], Y[1000:])
    assert pickle.dumps(model) == before


def test_a_report_worked_by_hand():
    rows = ["a red", "b red", "a green", "b green", "c green", "blue"]
    report = evaluate(TINY, rows, ["stop", ["go", "stop"], "stop", "wait", None, "wait"])
    assert (report.n_rows, report.accuracy, report.coverage, report.error) == (5, 0.4, 0.8, 0.5)
    assert report.error_interval == pytest.approx((0.15, 0.85), abs=1e-3)  # Wilson's, for 2 of 4
    stop, wait = report.classes["stop"], report.classes["wait"]
    assert (stop.count, stop.recall, stop.missed, stop.error) == (3, 2 / 3, 1 / 3, 0)
    assert (wait.count, wait.missed, report.classes["go"].count) == (2, 0.5, 0)
    assert math.isnan(wait.average_precision) and report.reasons == {"no_evidence": 1}
    assert "Answered: 80.0%, of which 50.0% wrong" in str(report)
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.error = 0


def test_unlabelled_rows_are_traffic(model):
    out_of_scope = [
        " ".join(text.split()[:3]) + " some other words here" for text in texts(600, seed=5)[0]
    ]
    rows = [*X[1000:], *out_of_scope]
    report = evaluate(model, iter(rows), [*Y[1000:], *[None] * 600])
    assert report.n_rows == 600 and report.coverage == np.mean(~model.abstains(rows)[:600])
    assert report.coverage != evaluate(model, X[1000:], Y[1000:]).coverage


def test_json_is_strict_and_names_stay_text():
    names = [1, datetime.date(2020, 1, 2), "a\x1b[2J"]
    report = evaluate(TINY, ["x", "y", "z"], names)
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert data == report.to_dict()
    assert (data["coverage"], data["error"], data["error_interval"]) == (0, None, [0, 1])
    assert {1, "2020-01-02", names[2]} < {figures["label"] for figures in data["classes"]}
    assert "\x1b" not in str(report) and "nan" not in str(report)


def test_wide_letters_keep_the_columns_straight():
    lines = str(evaluate(TINY, ["a red", "b red"], ["日本語", "abcdef"])).split("\n")
    wide, narrow = (next(s for s in lines if s.startswith(f"  {k}")) for k in ("日本語", "abcdef"))
    assert wide.replace("日本語", "abcdef") == narrow


def test_learned_texts_get_a_warning(model):
    with pytest.warns(UserWarning, match="the very texts of 100 of the 300 rows"):
        report = evaluate(model, pd.DataFrame({"text": X[900:1200]}), Y[900:1200])
    assert report.n_learned == 100 and "has learned 100" in str(report)


def test_no_node_is_scored_by_its_own_label(linked):
    model, graph, y = linked
    with pytest.warns(UserWarning, match="left out 200 nodes"):
        report = evaluate(model, graph.nodes, y)
    rest = evaluate(model, graph.nodes[200:], y[200:])
    assert rest.accuracy == np.mean(model.predict(graph.nodes[200:]) == y[200:]) < 1
    assert report.to_dict() == rest.to_dict() | {"n_left_out": 200} and "leaving out" in str(report)
    known = dict(enumerate(y[:210]))
    with pytest.warns(UserWarning, match="left out 10 nodes"):
        report = evaluate(model, graph.nodes[200:], y[200:], known=known)
    assert report.accuracy == np.mean(model.predict(graph.nodes[210:], known) == y[210:])
    with pytest.raises(ValueError, match="knows the label of every"):
        evaluate(model, graph.nodes[:200], y[:200])


def test_training_nodes_in_another_graph_get_a_warning(linked):
    links, flags, y = planted(400, inside=0.7)
    with pytest.warns(UserWarning, match="ids and labels of 200 of the 400"):
        evaluate(linked[0], Graph(links[5:], flags), y, known={})


@pytest.mark.parametrize(("kind", "n_classes"), [(MaxI, 4), (AROW, 2)])
def test_the_papers_stream_models_answer_everything(kind, n_classes):
    counts, y = topics(300, n_classes, length=4)
    model = kind().fit(counts[:100], y[:100])
    report = evaluate(model, sparse.coo_array(counts[100:]), y[100:])
    assert report.accuracy == pytest.approx(model.score(counts[100:], y[100:]))
    assert (report.coverage, report.targets) == (1, ())
    assert report.error == pytest.approx(1 - report.accuracy)
    if n_classes == 2:
        expected = metrics.average_precision_score(y[100:], model.decision_function(counts[100:]))
        assert report.classes[1].average_precision == pytest.approx(expected)


def test_the_papers_graph_models_answer_everything(linked):
    _, graph, y = linked
    model = ICC().fit(graph.nodes[:200], y[:200])
    report = evaluate(model, graph.nodes[200:], y[200:])
    assert (report.accuracy, report.coverage) == (model.score(graph.nodes[200:], y[200:]), 1)


@pytest.mark.parametrize(
    ("rows", "y", "options", "message"),
    [
        (["red"], [None], {}, "no labelled row"),
        ([], [], {}, "no labelled row"),
        (["red"], ["a", "b"], {}, "lengths differ"),
        ("red", ["a", "b", "c"], {}, "sequence of rows"),
        (["red"], ["a"], {"known": {}}, "models of a graph"),
    ],
)
def test_bad_input(rows, y, options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(TINY, rows, y, **options)


def test_a_model_must_be_fitted():
    with pytest.raises(NotFittedError):
        evaluate(TextClassifier(), ["red"], ["a"])
