"""Boosted trees, messages, keys and PU learning, in NodeClassifier."""

import copy
import logging
import multiprocessing
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, roc_auc_score

from cautious import Graph, NodeClassifier, kernels, load
from cautious._features import forests
from cautious._nodes import propagation, trees
from cautious._nodes.stack import LinkModel

from .examples import accounts, mines, planted, thresholds

KEYS = "device", "address"


@pytest.fixture(scope="module")
def fitted():
    links, X, y = thresholds()
    graph = Graph(links, X, directed=False)
    return NodeClassifier(random_state=0).fit(graph.nodes[:1000], y[:1000]), graph, y


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_arrays_predict_as_scikit_learn_does(n_classes):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(600, 4)) * [1, 1, 1e-3, 1e6]).astype(np.float32)
    y = (2 * X[:, 0] * X[:, 1] + 1e3 * X[:, 2] + 1e-6 * X[:, 3]).astype(int) % n_classes
    peer = HistGradientBoostingClassifier(max_iter=12, max_depth=forests.MAX_DEPTH).fit(X, y)
    forest = forests.forest_of(peer, 12, X, y)
    scores = kernels._backend.active.forest_scores(forest, X, n_classes)
    gaps = scores[:, n_classes == 2 :] - peer.decision_function(X).reshape(600, -1)
    assert scores.std() > 0.1 and np.ptp(gaps, axis=0).max() < 1e-5  # all but the baseline

    signs = rng.normal(size=(600, n_classes))
    at_roots = np.bincount(forest.classes, forest.values[forest.roots])
    credited = forests.contributions(forest, X, signs).sum(axis=1)
    np.testing.assert_allclose(credited, ((scores - at_roots) * signs).sum(axis=1), atol=1e-4)


def swap_children(model):
    nodes = model._predictors[1][0].nodes
    nodes["left"], nodes["right"] = nodes["right"].copy(), nodes["left"].copy()


def add_to_leaves(model):
    model._predictors[0][0].nodes["value"] += 0.01


def point_outside_the_row(model):
    model._predictors[0][0].nodes["feature_idx"] += 10**6


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "change",
    [
        swap_children,
        add_to_leaves,
        point_outside_the_row,
        lambda model: delattr(model, "_predictors"),
        lambda model: model._predictors.reverse(),
        lambda model: model._predictors.clear(),
    ],
)
def test_a_scikit_learn_that_keeps_its_trees_otherwise_is_refused(n_classes, change):
    X = np.random.default_rng(0).normal(size=(600, 4)).astype(np.float32)
    y = (2 * (X[:, 0] > 0.5) + (X[:, 1] > 0)) % n_classes
    model = HistGradientBoostingClassifier(max_iter=6, max_depth=3).fit(X, y)
    assert len(forests.forest_of(model, 4, X, y).roots) == 4 * model.n_trees_per_iteration_

    # Such a release would still make the same predictions.
    model.staged_decision_function = copy.deepcopy(model).staged_decision_function
    change(model)
    with pytest.raises(ImportError, match=r"cannot read the boosted trees of scikit-learn \d"):
        forests.forest_of(model, 4, X, y)


def test_the_trees_split_the_largest_numbers_too():
    X = np.repeat(np.float32([-3e38, -1e35, 0, 1e35, 3e38, np.inf]), 50)[:, None]
    y = np.arange(300) // 50 % 2
    forest = forests.forest_of(HistGradientBoostingClassifier(max_iter=5).fit(X, y), 5, X, y)
    assert kernels._backend.active.forest_scores(forest, X, 2).argmax(axis=1).tolist() == [*y]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_few_rows_give_log_odds_and_nothing_of_the_hidden_ones(n_classes):
    X = np.random.default_rng(0).normal(size=(900, 4)).astype(np.float32)
    y, is_hidden = (2 * (X[:, 0] > 0) + (X[:, 1] > 0)) % n_classes, np.arange(900) >= 600
    forest = trees.grow(X, y, is_hidden, n_classes, 0)
    scores = kernels._backend.active.forest_scores(forest, X[600:], n_classes)
    assert softmax(scores, axis=1)[np.arange(300), y[600:]].mean() > 0.9
    other = trees.grow(X, np.where(is_hidden, 0, y), is_hidden, n_classes, 0)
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
    monkeypatch.setattr(trees, "grow", None)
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


def _grow():
    X = np.random.default_rng(0).normal(size=(300, 3)).astype(np.float32)
    trees.grow(X, (X[:, 0] > 0).astype(np.int32), np.arange(300) < 60, 2, 0)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_grow_trees_after_openmp_has_run():
    from threadpoolctl import threadpool_limits

    with threadpool_limits(2, "openmp"):
        HistGradientBoostingClassifier(max_iter=2).fit(np.eye(60), np.arange(60) % 2)
        child = multiprocessing.get_context("fork").Process(target=_grow, daemon=True)
        child.start()
    child.join(60)
    assert child.exitcode == 0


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
