"""What NodeClassifier does beyond test_models.py."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.graphs import generated, mixed_links
from benchmarks.report import calibration_error
from cautious import Graph, NodeClassifier
from cautious._nodes import blend, features, folds, linear_training, propagation, stack
from cautious._utils.synthetic import topic_counts

from .examples import accuracy, held_out, planted

LINKS, FLAGS, Y = planted(n=3000, inside=0.6, links_per_node=2, signal=0.3)
GRAPH = Graph(LINKS, FLAGS)
GENERATED = generated(n=1500, seed=1)


def model(**options):
    return NodeClassifier(random_state=0, **options)


@pytest.fixture(scope="module")
def fitted():
    return model(max_error=0.05).fit(GRAPH.nodes[:1500], Y[:1500])


@pytest.mark.parametrize("name", GENERATED)
@pytest.mark.parametrize("n_known", [150, 900])
def test_a_copy_of_the_graph_gets_the_answer_that_training_gave(name, n_known):
    data = GENERATED[name]
    fitted = model()
    expected = held_out(fitted, data.graph(), data.y, n_known)
    copy = Graph(data.links + 7, data.features, ids=np.arange(1500) + 7, directed=data.directed)
    known = {node + 7: label for node, label in fitted.known_.items()}
    np.testing.assert_allclose(
        fitted.predict_proba(copy.nodes[n_known:], known), expected, atol=1e-4
    )
    assert fitted.uses_links_ or name == "dense, random"
    assert fitted.estimated_accuracy_ == pytest.approx(
        np.mean(fitted.classes_[expected.argmax(axis=1)] == data.y[n_known:]), abs=0.1
    )


def test_random_links_cost_nothing_against_logistic_regression():
    data = GENERATED["dense, random"]
    assert not model().fit(data.graph().nodes[:900], data.y[:900]).uses_links_
    peer = LogisticRegression().fit(data.features[:300], data.y[:300])
    assert accuracy(model(), data.graph(), data.y, 300) > peer.score(
        data.features[300:], data.y[300:]
    )


@pytest.mark.parametrize("name", ["unlike, directed", "unlike, dense", "no attributes"])
def test_links_of_any_mixing_help(name):
    data = GENERATED[name]
    fitted = model().fit(data.graph().nodes[:300], data.y[:300])
    assert fitted.score(data.graph().nodes[300:], data.y[300:]) > 0.88
    assert fitted.accuracy_with_links_ > fitted.accuracy_without_links_ + 0.1


def test_it_reports_which_classes_link_to_which():
    rng = np.random.default_rng(0)
    graph = Graph(mixed_links(rng, Y, 9000, 0.7, shift=1))
    expected = 0.1 + 0.7 * np.roll(np.eye(3), 1, axis=1)
    np.testing.assert_allclose(
        model().fit(graph.nodes[:2700], Y[:2700]).class_links_, expected, atol=0.04
    )


def test_two_labels_a_class():
    rng = np.random.default_rng(0)
    y = np.r_[0, 0, 1, 1, 2, 2, Y[6:]]
    words = topic_counts(rng, y, 300, np.full(3000, 25), 0.3)
    assert accuracy(model(), Graph(mixed_links(rng, y, 9000, 0.85), words), y, 6) > 0.9


def test_a_table_of_any_scale_with_outliers_holes_and_a_class_in_the_middle():
    rng = np.random.default_rng(0)
    middle = rng.normal(size=3000) + np.where(Y == 1, 0, rng.choice([-5, 5], 3000))
    table = pd.DataFrame(
        {
            "middle": np.r_[1e12, middle[1:]] * 1e-9 - 4,
            "town": np.where(rng.random(3000) < 0.9, Y == 0, Y != 0).astype(str),
            "noise": rng.lognormal(0, 5, 3000),
            "serial": [f"n{i}" for i in range(3000)],
        }
    ).mask(rng.random((3000, 4)) < 0.05)
    assert accuracy(model(), Graph([], table), Y) > 0.85


def test_probabilities_are_calibrated_and_the_error_target_holds(fitted):
    nodes, y = GRAPH.nodes[1500:], Y[1500:]
    right, trusted = fitted.predict(nodes) == y, ~fitted.abstains(nodes)
    assert calibration_error(fitted.predict_proba(nodes).max(axis=1), right) < 0.04
    assert 1 - right[trusted].mean() < 0.07 < 1 - right.mean() and trusted.mean() > 0.4
    assert not fitted.abstains(GRAPH.nodes[:1500]).any()


def test_what_is_trusted_without_a_target_or_without_the_labels_to_show_one():
    few = model().fit(GRAPH.nodes[:15], Y[:15])
    assert not few.abstains(GRAPH.nodes).any()
    assert few.set_params(max_error=0.05).abstains(GRAPH.nodes[15:]).all()
    with pytest.warns(UserWarning, match="only one class"):
        lone = model().fit(GRAPH.nodes[:50], ["fraud"] * 50)
    assert lone.abstains(GRAPH.nodes).all()
    assert (
        lone.explain(GRAPH.nodes[99]).runner_up is None and len(lone.suggest(GRAPH.nodes, 3)) == 3
    )
    with pytest.raises(ValueError, match="max_error"):
        model(max_error=5).fit(GRAPH.nodes, Y)


def test_suggestions_reach_each_part_that_has_no_label():
    parts = np.arange(300) // 50
    links = mixed_links(np.random.default_rng(0), parts, 1500, 1)
    graph = Graph(links, directed=False)
    fitted = model().fit(graph.nodes[:100:5], parts[:100:5])
    assert sorted(parts[fitted.suggest(graph.nodes, 4)]) == [2, 3, 4, 5]


def test_suggestions_are_distinct_unlabelled_positions_best_first(fitted):
    nodes = GRAPH.nodes[[0, 2000, 2000, *range(2001, 2020)]]
    every = fitted.suggest(nodes, 99, known={2001: 0})
    assert sorted(every) == [1, *range(4, 22)]
    assert fitted.suggest(nodes, 5, known={2001: 0}).tolist() == every[:5].tolist()
    assert fitted.suggest(nodes, 0).size == fitted.suggest(GRAPH.nodes[:9], 3).size == 0


def test_an_explanation_names_the_words_and_neighbours_for_and_against():
    words = np.array(["goal", "vote", "cake"])
    rng = np.random.default_rng(0)
    texts = [f"the {words[k if rng.random() < 0.7 else rng.integers(3)]}" for k in Y]
    a, b, c = *np.flatnonzero(Y == 0)[:2], np.flatnonzero(Y == 1)[0]
    links = [*LINKS, (3000, a), (3000, b), (3000, c)]
    graph = Graph(links, [*texts, "Goal, goal, goal! The vote"], directed=False)
    fitted = model().fit(graph.nodes[:3000], np.array(["sport", "politics", "food"])[Y])
    why = fitted.explain(graph.nodes[3000])
    assert (why.label, why.runner_up, why.is_known) == ("sport", "politics", False)
    assert why.probability == fitted.predict_proba(graph.nodes[3000]).max()
    assert list(why.attributes) == ["goal", "the", "vote"] and why.attributes["vote"] < 0
    assert why.neighbors[a] == why.neighbors[b] > 0 > why.neighbors[c]
    assert list(fitted.explain(graph.nodes[3000], top=1).attributes) == ["goal"]
    assert fitted.explain(graph.nodes[a]).is_known
    with pytest.raises(ValueError, match="one node"):
        fitted.explain(graph.nodes)


def test_no_oscillation_between_two_linked_unknowns():
    n = len(Y)
    flags = np.r_[FLAGS, [np.arange(12) % 3 == 0, np.arange(12) % 3 == 1]]
    graph = Graph([*LINKS, (n, n + 1)], flags, directed=False)
    assert model().fit(graph.nodes[:n], Y).predict(graph.nodes[n:]).tolist() == [0, 1]


def test_memory_is_far_below_nodes_by_nodes_or_by_vocabulary():
    rng, n = np.random.default_rng(0), 20_000
    y = rng.integers(3, size=n)
    hub = np.c_[np.zeros(n, int), np.arange(n)]
    graph = Graph(
        np.r_[mixed_links(rng, y, 3 * n, 0.8), hub], topic_counts(rng, y, n, np.full(n, 20), 0.3)
    )
    tracemalloc.start()
    score = accuracy(model(), graph, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.9 and peak < n * n * 4 / 8


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(3, 12), st.sampled_from([0, 1, 3, 40, 80]))
def test_any_tiny_graph_gives_probabilities(seed, n, width):
    rng = np.random.default_rng(seed)
    palette = [[0], [1], [0, 1], [0, 0, 0, 0, 0, 0, -2], [0, 1, 2, np.nan], [-1e90, 1e-200, 3]]
    features = rng.choice(palette[rng.integers(len(palette))], (n, width)).astype(float)
    links = rng.integers(n, size=(rng.integers(20), 2))
    weights = rng.choice([1e-90, 1, 1e90], len(links))
    graph = Graph(links, sparse.csr_array(features), weights=weights, directed=seed % 2 == 0)
    y = [0, 1, *rng.choice([0, 1, 2, None, None], n - 3), None]
    fitted = model(max_error=0.3).fit(graph.nodes, y)
    for known in (None, {n - 1: 0}):
        np.testing.assert_allclose(fitted.predict_proba(graph.nodes, known).sum(axis=1), 1)
    assert n - 1 in fitted.suggest(graph.nodes, n)
    assert fitted.explain(graph.nodes[n - 1]).label == fitted.predict(graph.nodes[n - 1])[0]


def test_many_classes_and_random_link_types_do_not_fool_the_estimate():
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=4000)
    points = rng.normal(size=(10, 10))[y] * 0.7 + rng.normal(size=(4000, 10))
    graph = Graph({name: rng.integers(4000, size=(8000, 2)) for name in range(5)}, points)
    fitted = model().fit(graph.nodes[:1500], y[:1500])
    assert not fitted.uses_links_
    assert fitted.accuracy_with_links_ < fitted.score(graph.nodes[1500:], y[1500:]) + 0.04


@pytest.mark.parametrize("kind", ["classes outnumber columns", "bands", "survey", "spending"])
def test_tables_keep_up_with_logistic_regression(kind):
    rng = np.random.default_rng(0)
    if kind == "classes outnumber columns":
        y = rng.integers(100, size=4000)
        X = rng.normal(size=(100, 10))[y] * 1.5 + rng.normal(size=(4000, 10))
    elif kind == "bands":
        X = rng.random((4000, 1))
        y = (8 * X[:, 0] + rng.normal(0, 0.1, 4000)).clip(0, 7).astype(int)
    elif kind == "survey":
        X = rng.integers(5, size=(4000, 40))
        y = X.sum(axis=1) + rng.normal(0, 2, 4000) > 80
    else:
        y = rng.integers(3, size=4000)
        X = rng.gamma(4, 1 + y[:, None], (4000, 10)) * (rng.random((4000, 10)) > 0.15)
    peer = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)).fit(X[:2000], y[:2000])
    assert accuracy(model(), Graph([], X), y) > peer.score(X[2000:], y[2000:]) - 0.015


def test_two_labels_for_each_of_more_classes_than_columns():
    data = GENERATED["100 classes"]
    peer = LogisticRegression().fit(data.features[:200], data.y[:200])
    assert accuracy(model(), data.graph(), data.y, 200) > peer.score(
        data.features[200:], data.y[200:]
    )


def test_trained_on_a_whole_graph_and_used_on_one_without_labels():
    (links, flags, y), (other_links, other_flags, other_y) = (
        planted(n=3000, seed=s) for s in (1, 2)
    )
    fitted = model(max_error=0.05).fit(Graph(links, flags).nodes, y)
    nodes = Graph(other_links, other_flags).nodes
    right, trusted = fitted.predict(nodes, {}) == other_y, ~fitted.abstains(nodes, {})
    assert right.mean() > 0.85 and right[trusted].mean() > 0.93


def test_few_labels_tell_a_useful_link_type_from_a_dense_random_one():
    rng = np.random.default_rng(0)
    useful, noise = mixed_links(rng, Y, 9000, 0.9), rng.integers(3000, size=(60_000, 2))
    alone, both = (
        accuracy(model(), Graph(links, directed=False), Y, 40)
        for links in (useful, {"useful": useful, "noise": noise})
    )
    assert both > alone - 0.01


def test_blas_threads_are_given_back_after_overlapping_fits():
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda n: model().fit(GRAPH.nodes[:n], Y[:n]), (50, 900, 200, 20)))
        assert threadpool_info() == before


def test_likely_slips_with_tables_get_a_warning():
    ids = [f"n{i}" for i in range(8)]
    table = pd.DataFrame({"x": range(8), "label": list("aaaabbbb")}, index=ids)
    with pytest.warns(UserWarning, match="among the features too"):
        model().fit(Graph([], table, ids=ids).nodes, table["label"])
    graph = Graph([], table[["x"]], ids=ids)
    fitted = model().fit(graph.nodes, table["label"])
    with pytest.warns(UserWarning, match="in another order"):
        fitted.score(graph.nodes, table["label"][::-1])


def test_link_columns_are_known_by_name_in_any_case():
    named = Graph(pd.DataFrame({"Target": [1, 2], "Source": [0, 0]}))
    assert named._fingerprint == Graph([(0, 1), (0, 2)])._fingerprint


@pytest.mark.parametrize("part", ["self-training", "far view", "rounds", "affinities", "degrees"])
def test_the_ablation_leaves_its_part_out(part):
    labels = np.where(np.arange(len(Y)) < 150, Y, -1).astype(np.int32)
    train = pytest.importorskip("benchmarks.ablation").train_without
    whole, less = (train(without, GRAPH, labels, Y.max() + 1, 0) for without in (None, part))
    assert not np.array_equal(whole.linked.probabilities, less.linked.probabilities)


def test_a_graph_too_large_to_keep_its_features_is_learned_in_parts(monkeypatch):
    words = topic_counts(np.random.default_rng(0), Y, 500, np.full(len(Y), 20), 0.1)
    graph = Graph(LINKS, words, directed=False)
    whole = accuracy(model(), graph, Y)
    for module in (features, linear_training, propagation, stack):
        monkeypatch.setattr(module, "KEPT_ROWS", 100)
    monkeypatch.setattr(features, "_PART_ROWS", 1100)
    monkeypatch.setattr(folds, "_MAX_CELLS", 1)
    for module in (folds, blend):
        monkeypatch.setattr(module, "AMPLE_FOLD", 200)
    fitted = model().fit(graph.nodes[:1500], Y[:1500])
    score = fitted.score(graph.nodes[1500:], Y[1500:])
    assert score > whole - 0.01 and fitted.estimated_accuracy_ == pytest.approx(score, abs=0.04)
    again = fitted._without_training_labels().predict_proba(
        graph.nodes, fitted.known_ | {2999: Y[-1]}
    )
    assert np.quantile(abs(again - fitted.predict_proba(graph.nodes)), 0.9) < 1e-3
