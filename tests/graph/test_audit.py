"""NodeClassifier's audits, and its detection of traffic that is out of scope."""

import copy
import warnings
from dataclasses import replace

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import cautious
from benchmarks.graphs import mixed_links
from cautious import Graph, NodeClassifier
from cautious._nodes.covariates import NEARNESS, fit_centroids
from cautious._nodes.folds import Folds
from cautious._utils.synthetic import topic_counts

from .test_trust import N, error, fit, world


def topics(seed, n_classes, n=1500, signal=0.4):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    words = topic_counts(rng, y, 60, np.full(n, 15), signal)
    return Graph(mixed_links(rng, y, 3 * n, 0.7), words, directed=False), y


def pooled_error(results):
    is_wrong = np.concatenate([(a.labels != y)[~a.abstained] for a, y in results])
    return is_wrong.mean()


def before_and_after(model, nodes, y):
    """Audit the first 200 nodes, and assess the others."""
    with warnings.catch_warnings(action="ignore"):
        before = model.assess(nodes[200:])
    after = model.calibrate(nodes[:200], y[:200]).assess(nodes[200:])
    return (before, y[200:]), (after, y[200:])


@pytest.fixture(scope="module")
def fitted():
    links, points, y = world(0, inside=0.6)
    graph = Graph(links, points, directed=False)
    return fit(graph, y, slice(900), max_error=0.1), graph, y


@pytest.fixture
def case(fitted):
    model, graph, y = fitted
    return copy.copy(model), graph, y


def test_an_audit_holds_the_target_with_a_class_that_was_never_labelled():
    results = []
    for seed in range(10):
        links, points, y = world(seed, (0.42, 0.42, 0.16), signal=1.5)
        graph = Graph(links, points, directed=False)
        model = fit(graph, y, np.flatnonzero(y[:300] < 2), max_error=0.1)
        results.append(before_and_after(model, graph.nodes[900:], y[900:]))
    before, after = zip(*results, strict=True)
    assert pooled_error(before) > 0.12
    assert pooled_error(after) < 0.11
    assert np.mean([~assessment.abstained for assessment, _ in after]) > 0.3


def test_an_audit_holds_the_target_where_only_clear_cases_were_labelled():
    results = []
    for seed in range(10):
        links, points, y = world(seed, signal=1.2)
        graph = Graph(links, points, directed=False)
        is_clear = points[:900, :3].argmax(axis=1) == y[:900]
        model = fit(graph, y, np.flatnonzero(is_clear), max_error=0.1)
        results.append(before_and_after(model, graph.nodes[900:], y[900:]))
    before, after = zip(*results, strict=True)
    assert pooled_error(before) > 0.125
    assert pooled_error(after) < 0.11
    assert np.mean([~assessment.abstained for assessment, _ in after]) > 0.25


def test_an_audit_changes_no_prediction_and_lasts_until_the_next_fit(case, tmp_path):
    model, graph, y = case
    nodes = graph.nodes[1100:]
    before, shortlists, earlier = model.assess(nodes), model.shortlist(nodes), model.scorer(graph)
    assert model.calibrate(graph.nodes[900:1100], (y[900:1100] + 1) % 3) is model
    model.save(tmp_path / "model")
    clear_case = [9.0, 0, 0, 0, 0, 0], np.flatnonzero(y == 0)[:3]
    assert not earlier.decide(*clear_case).abstain
    for audited in (model, cautious.load(tmp_path / "model")):
        after = audited.assess(nodes)
        np.testing.assert_array_equal(after.probabilities, before.probabilities)
        assert after.abstained.all() and audited.abstains(nodes[:3]).all()
        assert sum(map(len, audited.shortlist(nodes))) > 1.3 * sum(map(len, shortlists))
        assert audited.scorer(graph).decide(*clear_case).abstain
        assert len(audited.known_) == 900
    model.fit(graph.nodes[:900], y[:900])
    assert model.assess(nodes).reasons.tolist() == before.reasons.tolist()


def test_an_audit_on_another_graph(case):
    model, _, _ = case
    links, points, y = world(1, signal=1.5, inside=0.6)
    nodes = Graph(links, points, directed=False).nodes
    with pytest.raises(ValueError, match="say which labels are known"):
        model.calibrate(nodes[:400], y[:400])
    before = model.assess(nodes[400:], {})
    after = model.calibrate(nodes[:400], y[:400], {}).assess(nodes[400:], {})
    assert after.abstained.mean() < before.abstained.mean()
    assert error(after, y[400:]) < 0.12


def test_known_repeated_and_blank_nodes_are_no_samples(case):
    model, graph, y = case
    plain = copy.copy(model).calibrate(graph.nodes[900:1100], y[900:1100]).assess(graph.nodes)
    rows = np.r_[:1100, 900:950]
    with pytest.warns(UserWarning, match="900 of the 1,100 audited nodes are left out"):
        model.calibrate(graph.nodes[np.r_[rows, 2000]], [*y[rows], None])
    assert model.assess(graph.nodes).reasons.tolist() == plain.reasons.tolist()


def test_a_bad_audit_is_refused_and_changes_nothing(case):
    model, graph, y = case
    before = model.abstains(graph.nodes)
    for nodes, labels, known, message in [
        (graph.nodes[:50], y[:50], None, "told the label of every audited node"),
        (graph.nodes[[1000]], [0], {1000: 0}, "told the label of every audited node"),
        (graph.nodes[1000:1002], [None, None], None, "y has no label"),
        (graph.nodes[[1000, 1000]], [0, 1], None, "given twice, with different labels"),
        (graph.nodes[1000:1003], [0, 1], None, "3"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.calibrate(nodes, labels, known)
    np.testing.assert_array_equal(model.abstains(graph.nodes), before)
    with pytest.raises(NotFittedError):
        NodeClassifier().calibrate(graph.nodes, y)
    with pytest.warns(UserWarning, match="no label of the audit, such as '.', is among"):
        model.calibrate(graph.nodes[900:1100], y[900:1100].astype(str))
    assert model.abstains(graph.nodes[1100:]).all()


def test_a_short_run_of_right_predictions_wins_no_trust(case):
    model, graph, _ = case
    nodes = graph.nodes[900:1100]
    assessment = model.assess(nodes)
    rank = np.argsort(np.argsort(-assessment.confidence))
    for n_right, answers in ((20, False), (40, True)):
        model.calibrate(nodes, np.where(rank < n_right, assessment.labels, 7))
        assert (~model.abstains(graph.nodes[1100:])).any() == answers


def test_tradeoff_is_the_coverage_at_each_target(case):
    model, graph, _ = case
    nodes, known = graph.nodes[900:], {900: 0}
    shares = model.tradeoff(nodes, known, targets=[0.05, 0.2])
    assert model.max_error == 0.1 and shares[0.05] < shares[0.2]
    for target, share in shares.items():
        abstained = model.set_params(max_error=target).abstains(nodes, known)
        assert share == pytest.approx(np.mean(~abstained))
    assert list(model.tradeoff(nodes)) == [0.01, 0.02, 0.05, 0.1, 0.2]


def test_the_warning_about_unlike_labels_asks_for_an_audit_which_ends_it():
    links, points, y = world(0)
    order = np.argsort(-np.bincount(links.ravel(), minlength=N))
    graph = Graph(links, points, directed=False)
    model = fit(graph, y, order[:500], max_error=0.1)
    with pytest.warns(UserWarning, match="labelled nodes are unlike .* pass them to calibrate"):
        model.assess(graph.nodes)
    audited = np.random.default_rng(0).permutation(order[500:])[:200]
    assert not model.calibrate(graph.nodes[audited], y[audited]).assess(graph.nodes).warnings


@pytest.mark.parametrize("seed", range(4))
def test_traffic_that_is_mostly_out_of_scope_stops_every_answer(seed):
    graph, y = topics(seed, 7, signal=0.25)
    model = fit(graph, y, np.flatnonzero(y[:400] < 2), max_error=0.1)
    with pytest.warns(UserWarning, match="calibrate"):
        assert model.abstains(graph.nodes[400:]).all()
    in_scope = 400 + np.flatnonzero(y[400:] < 2)
    assert np.mean(model.abstains(graph.nodes[in_scope])) < 0.5


@pytest.mark.parametrize(("n_labels", "n_fits", "n_by_chance"), [(60, 20, 1), (300, 5, 0)])
def test_ordinary_traffic_seldom_raises_an_alarm(n_labels, n_fits, n_by_chance):
    n_alarms = 0
    for seed in range(n_fits):
        graph, y = topics(seed, 5, signal=0.25)
        model = fit(graph, y, slice(n_labels), max_error=0.1)
        with warnings.catch_warnings(action="ignore"):
            assessment = model.assess(graph.nodes[n_labels:])
        n_alarms += bool(assessment.warnings) or np.mean(assessment.reasons == "unfamiliar") > 0.1
    assert n_alarms <= n_by_chance


def test_near_copies_are_left_out_of_their_centroid():
    rows = np.array([[1, 0], [1, 0], [0, 1], [1, 1]], np.float32)
    folds = Folds.single(np.array([0, 0, 0, 1], np.int32), 2)
    _, alone = fit_centroids(rows, folds)
    assert alone[0, 0, 0] == pytest.approx(0.5**0.5)
    together = replace(folds, duplicate_group=np.array([0, 0, 2, 3]))
    _, cosines = fit_centroids(rows, together)
    assert cosines[0, 0, 0] == pytest.approx(0)


def test_held_out_nodes_are_no_nearer_their_classes_than_the_others():
    gaps = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        # Nodes come in linked groups of three that share words, as neighbours often do.
        y = np.repeat(rng.integers(4, size=400), 3)
        words = (rng.random((400, 300)) < 0.04).repeat(3, axis=0) | (rng.random((1200, 300)) < 0.02)
        words |= (rng.random((1200, 300)) < 0.03) & (np.arange(300) % 4 == y[:, None])
        links = (3 * np.arange(400)[:, None, None] + [[0, 1], [1, 2], [0, 2]]).reshape(-1, 2)
        graph = Graph(links, words.astype(int), directed=False)
        stacked = fit(graph, y, rng.permutation(1200)[:100])._stacked
        others = stacked.covariates[stacked.labels < 0, NEARNESS]
        gaps.append((stacked.usual.covariates[:, NEARNESS].mean() - others.mean()) / others.std())
    assert abs(np.mean(gaps)) < 0.15


def test_the_cold_stack_is_not_flattered_by_the_labels_of_held_out_neighbours():
    def groups(rng):
        """Linked groups of four share a class, of which their many columns say little."""
        y = np.repeat(rng.integers(3, size=150), 4)
        points = np.eye(3, 120)[y] + rng.normal(size=(600, 120))
        links = (4 * np.arange(150)[:, None, None] + [[0, 1], [1, 2], [2, 3], [3, 0]]).reshape(
            -1, 2
        )
        return Graph(links, points, directed=False), y

    gaps = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        (old, y), (new, new_y) = groups(rng), groups(rng)
        model = fit(old, y, slice(None))
        cold = model._stacked.cold
        gaps.append(
            np.mean(cold.predicted == cold.labels) - model.score(new.nodes, new_y, known={})
        )
    assert np.mean(gaps) < 0.05
