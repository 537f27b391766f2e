"""NodeClassifier's targets, by simulation where the truth is known."""

import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.metrics import average_precision_score

import cautious
from benchmarks.graphs import mixed_links
from cautious import ICC, Graph, NodeClassifier
from cautious._nodes.classifier import _average_precisions
from cautious._nodes.stack import Stack
from cautious._utils.synthetic import topic_counts
from cautious.selective._shift import balancing_weights

from ..saving import examples

N = 2400


def world(seed, shares=(0.5, 0.35, 0.15), signal=0.9, inside=0.45):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), N, p=shares)
    points = signal * np.eye(len(shares), 6)[y] + rng.normal(size=(N, 6))
    return mixed_links(rng, y, 2 * N, inside), points, y


def fit(graph, y, known, **targets):
    return NodeClassifier(random_state=0, **targets).fit(graph.nodes[known], y[known])


def error(assessment, y):
    return np.sum((assessment.labels != y) & ~assessment.abstained) / max(
        np.sum(~assessment.abstained), 1
    )


@pytest.fixture(scope="module")
def fits():
    results = []
    for seed in range(20):
        links, points, y = world(seed)
        graph = Graph(links, points, directed=False)
        results.append((fit(graph, y, slice(900)), graph.nodes[900:], y[900:]))
    return results


def assessed(fits, **targets):
    targets = dict.fromkeys(["max_error", "max_class_error", "max_miss", "assurance"]) | targets
    return [(model.set_params(**targets).assess(nodes), y) for model, nodes, y in fits]


def test_max_error_holds_on_average_and_with_assurance_in_nine_fits_of_ten(fits):
    plain, assured = (assessed(fits, max_error=0.1, assurance=a) for a in (None, 0.9))
    assert 0.08 < np.mean([error(*result) for result in plain]) < 0.105
    assert sum(error(*result) > 0.1 for result in assured) <= 3
    assert np.mean([~assessment.abstained for assessment, _ in assured]) > 0.25


def test_targets_for_a_class_hold_together_and_change_no_label(fits):
    results = assessed(fits, max_class_error={0: 0.1}, max_miss={2: 0.1})
    labels = np.concatenate([assessment.labels for assessment, _ in results])
    reasons = np.concatenate([assessment.reasons for assessment, _ in results])
    y, answered = np.concatenate([y for _, y in results]), np.equal(reasons, None)
    assert np.mean(y[answered & (labels == 0)] != 0) < 0.105
    assert np.mean((answered & (labels != 2))[y == 2]) < 0.105
    assert answered.mean() > 0.3 and "class_target" in reasons
    assert labels.tolist() == [k for model, nodes, _ in fits for k in model.predict(nodes)]


def test_shortlists_hold_the_truth(fits):
    assessed(fits)
    lists = [
        (shortlist, k)
        for m, nodes, y in fits
        for shortlist, k in zip(m.shortlist(nodes), y, strict=True)
    ]
    assert 0.94 < np.mean([k in shortlist for shortlist, k in lists]) < 0.965
    model, nodes, _ = fits[0]
    assert model.shortlist(nodes.graph.nodes[:2]) == [[model.known_[0]], [model.known_[1]]]


def test_the_target_holds_where_the_easy_nodes_are_not_asked_about(fits):
    assessed(fits, max_error=0.15)
    wrong = []
    for model, nodes, y in fits:
        is_hard = model.predict_proba(nodes).max(axis=1) < 0.9
        with warnings.catch_warnings(action="ignore"):
            assessment = model.assess(nodes[is_hard])
        wrong += (assessment.labels != y[is_hard])[~assessment.abstained].tolist()
    assert np.sum(wrong) <= 0.17 * len(wrong)


def test_one_pass_and_the_traffic_is_distinct_unlabelled_nodes(fits):
    (assessment, _), (model, nodes, _) = assessed(fits[:1], max_error=0.1)[0], fits[0]
    graph = nodes.graph
    np.testing.assert_array_equal(assessment.probabilities, model.predict_proba(nodes))
    again = model.assess(graph.nodes[np.r_[:N, [900] * 500]])
    assert again.reasons[:N].tolist() == [None] * 900 + assessment.reasons.tolist()
    assert model.assess(nodes[:10]).reasons.tolist() == assessment.reasons[:10].tolist()
    assert len(model.assess(nodes[:0])) == 0
    with patch.object(Stack, "views", autospec=True, side_effect=Stack.views) as spy:
        model.assess(nodes, {900: 0})
    assert spy.call_count == 1


def test_targets_survive_saving_and_name_only_classes(fits, tmp_path):
    (assessment, _), (model, nodes, y) = (
        assessed(fits[:1], max_miss={2: 0.2}, max_error=0.1)[0],
        fits[0],
    )
    model.save(tmp_path / "model")
    loaded = cautious.load(tmp_path / "model")
    assert loaded.assess(nodes).reasons.tolist() == assessment.reasons.tolist()
    assert loaded._held_out().precisions == model._held_out().precisions
    with pytest.raises(ValueError, match="max_miss names 'fraud'"):
        loaded.set_params(max_miss={"fraud": 0.1}).assess(nodes)
    with pytest.raises(ValueError, match="max_class_error names 7"):
        NodeClassifier(max_class_error={7: 0.1}).fit(nodes, y)


def test_a_model_of_format_1_takes_every_target():
    model = cautious.load(Path(examples.__file__).parent / "format-1" / "NodeClassifier.cautious")
    nodes = examples.graph().nodes[60:]
    assert not model.abstains(nodes).all() and model._held_out().precisions == {}
    assert len(model.shortlist(nodes, 0.8)) == 30
    with pytest.warns(UserWarning, match="too few labels of 'red'"):
        assessment = model.set_params(max_miss={"red": 0.01}).assess(nodes)
    assert assessment.abstained[assessment.labels != "red"].all()


def test_nodes_with_nothing_to_go_on():
    links, _, y = world(0, inside=0.9)
    graph = Graph([*links, (N, N + 1)], ids=range(N + 3), directed=False)
    model = fit(graph, y, slice(900))
    assert not model.abstains(graph.nodes).any()
    assert set(model.set_params(max_error=0.6).assess(graph.nodes[N:]).reasons) == {"no_evidence"}
    with pytest.warns(UserWarning, match="only one class"):
        lone = fit(graph, 0 * y, slice(50))
    assert set(lone.assess(graph.nodes).reasons) == {"untrained"}


@pytest.mark.parametrize("sign", [1, -1])
def test_labels_on_the_best_or_least_linked_alone_bring_a_warning(sign):
    links, points, y = world(0)
    order = np.argsort(sign * np.bincount(links.ravel(), minlength=N))
    graph = Graph(links, points, directed=False)
    with pytest.warns(UserWarning, match=f"unlike .* {'more' if sign > 0 else 'fewer'} links"):
        fit(graph, y, order[:500], max_error=0.1).assess(graph.nodes)


@pytest.mark.filterwarnings("ignore:the labelled nodes are unlike")
def test_labels_that_lean_to_the_best_linked_are_reweighted():
    errors = []
    for seed in range(10):
        links, points, y = world(seed, inside=0.6)
        chance = np.clip(np.bincount(links.ravel(), minlength=N) / 12, 0.1, 0.9)
        is_known = np.random.default_rng(seed + 100).random(N) < chance
        graph = Graph(links, points, directed=False)
        assessment = fit(graph, y, is_known, max_error=0.1).assess(graph.nodes[~is_known])
        errors.append(error(assessment, y[~is_known]))
    assert 0.07 < np.mean(errors) < 0.11


def test_weights_match_the_traffic_only_beyond_chance():
    sampled, alike, shifted = np.random.default_rng(0).normal(size=(3, 3000, 2))
    assert (balancing_weights(sampled, alike) == 1).all()
    weights = balancing_weights(sampled, shifted + np.array([0.6, 0]))
    np.testing.assert_allclose(np.average(sampled, 0, weights), [0.6, 0], atol=0.07)
    weights = balancing_weights(sampled, shifted + 9)
    assert weights.sum() ** 2 / (weights @ weights) >= 600


def test_new_accounts_linked_among_themselves():
    errors = []
    for seed in range(6):
        (links, points, y), (more, new_points, new_y) = world(seed), world(seed + 100)
        model = fit(Graph(links, points, directed=False), y, slice(2000), max_error=0.1)
        new = Graph(np.r_[links, more + N], np.r_[points, new_points], directed=False).nodes[N:]
        told, untold = model.assess(new, model.known_), model.assess(new, {})
        np.testing.assert_array_equal(told.probabilities, untold.probabilities)
        errors.append(error(told, new_y))
    assert 0.06 < np.mean(errors) < 0.11


def test_a_class_that_was_never_labelled():
    errors, coverage, reasons = [], [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        y = rng.integers(5, size=1500)
        words = topic_counts(rng, y, 60, np.full(1500, 15), 0.4)
        graph = Graph(mixed_links(rng, y, 4500, 0.7), words, directed=False)
        model = fit(graph, y, np.flatnonzero(y[:700] > 0), max_error=0.05)
        with warnings.catch_warnings(action="ignore"):  # an unseen class has few labels around
            assessment = model.assess(graph.nodes[700:])
        errors.append(error(assessment, y[700:]))
        coverage.append(np.mean(~assessment.abstained[y[700:] > 0]))
        reasons += assessment.reasons[y[700:] == 0].tolist()
    assert np.mean(errors) < 0.065 and np.mean(coverage) > 0.7
    assert reasons.count("unfamiliar") > 0.7 * len(reasons)


def test_near_copies_among_the_labels():
    wrong = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        y = rng.integers(3, size=1000)
        points = 2 * np.eye(3, 100)[y] + rng.normal(size=(1000, 100))
        rows = np.r_[np.tile(np.arange(200), 4), 200:1000]
        graph = Graph([], points[rows] + rng.normal(0, 0.1, (1600, 100)))
        assessment = fit(graph, y[rows], slice(800), max_error=0.2).assess(graph.nodes[800:])
        wrong += (assessment.labels != y[200:])[~assessment.abstained].tolist()
    assert len(wrong) > 400 and np.mean(wrong) < 0.225


def test_more_unlinked_rows_change_no_other_answer():
    rng = np.random.default_rng(0)
    y = np.repeat(rng.random(2000) < 0.03, 5)
    links = (5 * np.arange(2000)[:, None, None] + np.transpose(np.triu_indices(5, 1))).reshape(
        -1, 2
    )
    points = np.r_[y[:, None] + rng.normal(size=(10_000, 3)), rng.normal(size=(60_000, 3))]
    graph = Graph(links, points[:10_000], directed=False)
    model = fit(graph, y, rng.permutation(10_000)[:7000], max_error=0.01)
    before = model.assess(graph.nodes)
    for n in (10_001, 28_001, 70_000):
        after = model.assess(Graph(links, points[:n], directed=False).nodes[:10_000], model.known_)
        np.testing.assert_allclose(after.probabilities, before.probabilities, atol=1e-4)
        assert after.reasons.tolist() == before.reasons.tolist()


def test_average_precision_shows_what_links_do_for_a_rare_class():
    links, points, y = world(0, (0.98, 0.02), signal=0.5, inside=0.9)
    model = fit(Graph(links, points, directed=False), y, slice(2000))
    linked, alone = model._held_out().precisions[1]
    assert linked > 5 * alone
    scores = points[:, :2].round(1)
    expected = [average_precision_score(y == k, scores[:, k]) for k in range(2)]
    np.testing.assert_allclose(_average_precisions(scores, y), expected)


@pytest.mark.parametrize("kind", ["flag", "category", "amount", "missing"])
@pytest.mark.parametrize("model", [NodeClassifier(), ICC()], ids=["NodeClassifier", "ICC"])
def test_a_column_that_gives_the_label_away_is_named(kind, model):
    rng = np.random.default_rng(0)
    y, noise = rng.random(1000) < 0.04, rng.random(1000)
    leak = {
        "flag": y,
        "category": np.where(y, "closed", rng.choice(["open", "new"], 1000)),
        "amount": y * noise,
        "missing": np.where(y, noise, np.nan),
    }
    graph = Graph([(0, 1)], pd.DataFrame({"age": rng.random(1000), "refund": leak[kind]}))
    with pytest.warns(UserWarning) as caught:
        model.fit(graph.nodes, y)
    assert any("the column 'refund' alone" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_ordinary_columns_raise_no_alarm(load):
    table, y = load(return_X_y=True, as_frame=True)
    table["name"] = [f"n{i}" for i in range(len(y))]
    NodeClassifier().fit(Graph([], table).nodes, y.to_numpy())
