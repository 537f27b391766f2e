"""Boosted trees, messages, keys and PU learning, in NodeClassifier."""

import logging
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import average_precision_score, roc_auc_score

from cautious import Graph, NodeClassifier, kernels, load
from cautious._nodes import propagation, trees
from cautious._nodes.stack import LinkModel

from .examples import accounts, mines, planted, thresholds

KEYS = "device", "address"


@pytest.fixture(scope="module")
def fitted():
    links, X, y = thresholds()
    graph = Graph(links, X, directed=False)
    return NodeClassifier(random_state=0).fit(graph.nodes[:1000], y[:1000]), graph, y


@pytest.mark.parametrize("n_classes", [2, 4])
def test_few_rows_give_log_odds_and_nothing_of_the_hidden_ones(n_classes):
    X = np.random.default_rng(0).normal(size=(900, 4)).astype(np.float32)
    y, is_hidden = (2 * (X[:, 0] > 0) + (X[:, 1] > 0)) % n_classes, np.arange(900) >= 600
    forest = trees.grower(X, y, n_classes)(is_hidden, 0)
    scores = kernels._backend.active.forest_scores(forest, X[600:], n_classes)
    assert softmax(scores, axis=1)[np.arange(300), y[600:]].mean() > 0.9
    other = trees.grower(X, np.where(is_hidden, 0, y), n_classes)(is_hidden, 0)
    np.testing.assert_equal(other, forest)


@pytest.mark.parametrize(
    ("strength", "n_nodes", "expected"),
    [(0.04, 10**4, True), (0.04, 10**7, False), (0.3, 10**7, True)],
)
def test_a_slight_pattern_is_worth_trees_only_where_they_are_cheap(strength, n_nodes, expected):
    rng, prior = np.random.default_rng(0), np.full(2, 0.5)
    X = rng.normal(size=(16_000, 4)).astype(np.float32)
    y = (rng.random(len(X)) < 0.5 + strength * np.sign(X[:, 0])).astype(np.int32)
    assert trees.is_promising(X, np.tile(prior, (len(X), 1)), y, prior, n_nodes, rng) is expected


def test_trees_learn_an_interaction_with_the_neighbours(fitted):
    model, graph, y = fitted
    accuracy = model.score(graph.nodes[1000:], y[1000:])
    assert model.uses_trees_ and model.uses_links_ and accuracy > 0.9
    assert model.estimated_accuracy_ == pytest.approx(accuracy, abs=0.04)
    assert model.accuracy_without_links_ < 0.62


def test_a_graph_with_no_known_label_still_has_trees(fitted):
    links, X, y = thresholds(seed=1)
    assert fitted[0].score(Graph(links, X, directed=False).nodes, y, known={}) > 0.88


def test_trees_learn_a_table_without_links():
    X = np.random.default_rng(0).normal(size=(2000, 6))
    y, graph = X[:, 0] * X[:, 1] > 0, Graph([], X)
    model = NodeClassifier(random_state=0).fit(graph.nodes[:1000], y[:1000])
    assert model.uses_trees_ and model.score(graph.nodes[1000:], y[1000:]) > 0.93


def test_no_trees_are_grown_where_linear_models_leave_nothing(monkeypatch):
    monkeypatch.setattr(trees, "grower", None)
    links, words, y = planted(n=2000)
    assert not NodeClassifier(random_state=0).fit(Graph(links, words).nodes, y).uses_trees_


def test_trees_survive_saving_and_give_a_copy_of_the_graph_the_same(fitted, tmp_path):
    model, graph, _ = fitted
    model.save(tmp_path / "model")
    links, X, _ = thresholds()
    grown = Graph(links, np.r_[X, X[:1]], directed=False)
    for other in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        probabilities = other.predict_proba(grown.nodes[:-1], model.known_)
        assert np.quantile(abs(probabilities - model.predict_proba(graph.nodes)), 0.99) < 1e-4


@pytest.mark.parametrize("field", ["columns", "children", "roots", "classes", "depths"])
def test_a_damaged_forest_is_refused(fitted, field):
    state = fitted[0].to_state()
    state["learned"]["inference"]["usual"]["stack"]["trees"]["forest"][field][0] = 10**6
    with pytest.raises(ValueError, match="damaged"):
        NodeClassifier.from_state(state)


def test_threads_change_no_result_and_steps_are_shown(fitted, monkeypatch, capsys, caplog):
    model, graph, y = fitted
    monkeypatch.setattr(propagation, "CALL_ROWS", 300)
    with caplog.at_level(logging.INFO, "cautious"):
        other = NodeClassifier(n_jobs=3, verbose=True, random_state=0)
        other.fit(graph.nodes[:1000], y[:1000])
    assert np.array_equal(other.predict_proba(graph.nodes), model.predict_proba(graph.nodes))
    shown = capsys.readouterr()
    assert [line.split("] ")[1] for line in shown.err.splitlines()] == caplog.messages
    assert any("trees" in step for step in caplog.messages) and not shown.out


def test_a_neighbours_count_is_explained_away_by_its_other_neighbours():
    links, X, y = mines()
    graph, known = Graph(links, X, directed=False), np.arange(len(y)) % 7 < 4
    model = NodeClassifier(random_state=0).fit(graph.nodes[known], y[known])
    assert roc_auc_score(y[~known], model.predict_proba(graph.nodes[~known])[:, 1]) > 0.97


def test_a_key_propagates_as_its_cliques_would():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.integers(12, size=30), "b": rng.choice([1, 2, None], 30)})
    graph = Graph.from_table(table, keys=["a", "b"], links=[(0, 1), (1, 7)], directed=False)
    propagator = LinkModel(graph._channels, [1, 1, 1], {None: 0.5, "a": 1, "b": 0.3})(graph)
    A = np.zeros((30, 30))
    A[[0, 1, 1, 7], [1, 0, 7, 1]] = 0.5
    for name, strength in ("a", 1), ("b", 0.3):
        same = np.array([[u is not None and u == v for v in table[name]] for u in table[name]])
        sizes = same.sum(axis=1)
        A += strength * same * (1 - np.eye(30)) * 3 / ((sizes + 1) * (1 + sizes / 100))
    values, degrees = rng.random((30, 3), np.float32), A.sum(axis=1)
    expected = A @ values / np.maximum(degrees, 1e-9)[:, None]
    np.testing.assert_allclose(propagator.mean(values), expected, atol=1e-5)
    S, diffused = (A + np.eye(30)) / np.sqrt(np.outer(degrees + 1, degrees + 1)), values
    for _ in range(10):
        diffused = 0.9 * S @ diffused + 0.1 * values
    np.testing.assert_allclose(propagator.diffuse(values), diffused, atol=1e-5)


def precision(table, keys, y):
    graph = Graph.from_table(table, keys=keys)
    model = NodeClassifier(random_state=0).fit(graph.nodes[:2000], y[:2000])
    probabilities = model.predict_proba(graph.nodes[2000:])[:, 0]
    return average_precision_score(y[2000:] == "fraud", probabilities), model.link_weights_


def test_keys_find_rings_and_useless_ones_weigh_nothing():
    table, y = accounts()
    alone, _ = precision(table.drop(columns=list(KEYS)), (), y)
    useless = {"all": "x", "none": range(len(y)), "any": np.arange(len(y)) % 701}
    with_keys, weights = precision(table.assign(**useless), [*KEYS, *useless], y)
    assert with_keys > alone + 0.3 and with_keys > precision(table, KEYS, y)[0] - 0.03
    assert weights["device"] == 1 and max(weights[name] for name in useless) < 0.05


def test_a_label_does_not_come_back_through_its_own_group():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.integers(n, size=1500) for name, n in (("a", 30), ("b", 500))})
    graph = Graph.from_table(table.assign(c=table.b), keys=["a", "b", "c"])
    model = NodeClassifier(random_state=0).fit(graph.nodes, rng.integers(2, size=1500))
    assert max(model.accuracy_with_links_, model.accuracy_without_links_) < 0.55


@pytest.fixture(scope="module")
def from_positives():
    table, y = accounts()
    graph = Graph.from_table(table, keys=KEYS)
    is_given = (y == "fraud") & (np.arange(len(y)) % 2 == 0)
    model = NodeClassifier(rest="ok", random_state=0).fit(graph.nodes[is_given], y[is_given])
    return model, graph, graph.nodes[~is_given], y[~is_given]


def test_positives_alone_rank_and_label_the_others(from_positives, tmp_path):
    model, graph, nodes, y = from_positives
    assert model.classes_.tolist() == ["fraud", "ok"] and set(model.known_.values()) == {"fraud"}
    chances, predicted = model.predict_proba(nodes)[:, 0], model.predict(nodes)
    assert average_precision_score(y == "fraud", chances) > 0.55
    assert np.mean(predicted[y == "fraud"] == "fraud") > 0.4 and np.mean(predicted == y) > 0.97
    model.save(tmp_path / "model")
    more = {int(nodes.ids[y == "fraud"][0]): "fraud"}
    probabilities = load(tmp_path / "model").predict_proba(nodes, more)[:, 0]
    assert 0 < np.mean(abs(probabilities - chances)) < 0.002
    record = {"amount": 30.0, "address": None, "device": None}
    assert model.scorer(graph).decide(record).label == "ok"


def test_targets_hold_from_positives_alone(from_positives):
    model, _, nodes, y = pickle.loads(pickle.dumps(from_positives))
    assessment = model.set_params(max_miss={"fraud": 0.25}).assess(nodes)
    assert np.mean((~assessment.abstained & (assessment.labels == "ok"))[y == "fraud"]) < 0.35
    assert assessment.abstained.mean() < 0.2
    assessment = model.set_params(max_miss=None, max_error=0.02).assess(nodes)
    assert (
        np.mean((assessment.labels != y)[~assessment.abstained]) < 0.02
        and assessment.abstained.mean() < 0.6
    )


@pytest.mark.parametrize(
    ("rest", "y", "message"),
    [
        ("ok", ["ok", None, None], "only the label 'ok'"),
        ("ok", ["a", "a", "ok"], "has none"),
        ("ok", [None] * 3, "no label"),
        (["a", "b"], ["a", None, None], "one label"),
    ],
)
def test_a_rest_that_makes_no_sense_is_refused(rest, y, message):
    with pytest.raises(ValueError, match=message):
        NodeClassifier(rest=rest).fit(Graph([(0, 1), (1, 2)]).nodes, y)
