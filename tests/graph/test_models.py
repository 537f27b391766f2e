"""What every model of linked records does."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict, train_test_split

from cautious import ICC, KNN, PGCC, Graph, NaiveBayes, NodeClassifier

from ..backends import use
from .examples import accuracy, held_out, planted

LINKS, FLAGS, Y = planted()
GRAPH = Graph(LINKS, FLAGS)
MODELS = {
    "ICC": ICC(),
    "proportion": ICC(NaiveBayes(relational="proportion")),
    "KNN": ICC(KNN()),
    "logistic": ICC(LogisticRegression()),
    "default": NodeClassifier(random_state=0),
    "PGCC": PGCC(n_iter=150, burn_in=30, random_state=0),
}
few_links = pytest.mark.filterwarnings("ignore:only .* of the links join")


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def assert_same_on_another_graph(model, nodes, expected):
    """NodeClassifier answers the fitted graph from training, which multiplies the weights of all
    its folds at once, and any other graph with one fold's. Some BLAS kernels round a column by the
    width of its matrix, so the two agree only to a few float32 roundings. The others are exact.
    """
    tolerance = 1e-6 if isinstance(model, NodeClassifier) else 0
    probabilities = model.predict_proba(nodes, model.known_)
    np.testing.assert_allclose(probabilities, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("names", [["z", "nan", " a"], [12, -1, 0], [2**63, "a", -1]])
def test_labels_come_back_as_given_and_names_change_nothing(model, names):
    expected = held_out(model, GRAPH, Y)
    renamed = held_out(model, GRAPH, [names[k] for k in Y])
    columns = [model.classes_.tolist().index(name) for name in names]
    np.testing.assert_allclose(renamed[:, columns], expected, atol=1e-12)
    assert model.predict(GRAPH.nodes[:150]).tolist() == [names[k] for k in Y[:150]]


def test_booleans_stay_booleans(model):
    assert model.fit(GRAPH.nodes[:150], Y[:150] == 1).predict(GRAPH.nodes).dtype == bool


@pytest.mark.parametrize(
    "blanks",
    [
        [*Y[:150], *[None] * 150],
        np.r_[Y[:150], np.full(150, np.nan)],
        pd.Series([*Y[:150], *[pd.NA] * 150], dtype="Int64"),
        pd.Categorical([*Y[:150], *[None] * 150]),
        [*map(str, Y[:150]), *[np.nan] * 150],
        np.ma.masked_array(Y, np.arange(300) >= 150),
    ],
)
def test_blank_labels_are_unlabelled(model, blanks):
    expected = held_out(model, GRAPH, Y)
    model.fit(GRAPH.nodes, blanks)
    np.testing.assert_array_equal(model.predict_proba(GRAPH.nodes[150:]), expected)
    assert model.score(GRAPH.nodes, blanks) == 1


@pytest.mark.parametrize(
    ("nodes", "y", "message"),
    [
        (GRAPH.nodes[:3], [0, 1], "lengths differ"),
        (GRAPH.nodes[:2], [None, np.nan], "no label"),
        (GRAPH.nodes[:2], [0.5, 1], "fractional"),
        (GRAPH.nodes[:2], [[0, 1], [1]], "several labels"),
        (GRAPH.nodes[:2], "ab", "single string"),
        (GRAPH.nodes[[4, 4]], [0, 1], "node 4 is given twice"),
        (FLAGS, Y, "graph.nodes"),
        (Graph([], ids=range(5000)), range(5000), "limit"),
    ],
)
def test_a_failed_fit_leaves_the_model_as_it_was(model, nodes, y, message):
    expected = held_out(model, GRAPH, Y)
    with pytest.raises(ValueError, match=message):
        model.fit(nodes, y)
    np.testing.assert_array_equal(model.predict_proba(GRAPH.nodes[150:]), expected)


def test_one_wild_value_in_an_unlabelled_row_changes_little(model):
    points = np.random.default_rng(0).normal(size=(300, 3)) + 3 * np.eye(3)[Y]
    points[-1] = 99999
    assert accuracy(model, Graph([], points), Y) > 0.9


def test_a_pandas_index_in_another_order_warns(model):
    y = pd.Series(Y, [f"p{i}" for i in range(300)])
    with pytest.warns(UserWarning, match=r"features\.loc"):
        graph = Graph([], pd.DataFrame(FLAGS, y.index), ids=y.index[::-1])
    with pytest.warns(UserWarning, match=r"y\.loc"):
        model.fit(graph.nodes, y)


def test_unfitted(model):
    with pytest.raises(NotFittedError):
        model.predict(GRAPH.nodes)
    assert not hasattr(model, "classes_")


def test_one_class_warns_and_one_example_works(model):
    with pytest.warns(UserWarning, match="only one class .* 'fraud'"):
        model.fit(GRAPH.nodes[:20], ["fraud"] * 20)
    assert set(model.predict(GRAPH.nodes)) == {"fraud"}
    with pytest.warns(UserWarning, match="only one class"):
        assert model.fit(GRAPH.nodes[:1], ["fraud"]).predict(GRAPH.nodes[9]) == "fraud"
    probabilities = held_out(model, GRAPH, np.r_[7, Y[1:]])
    assert model.classes_.tolist() == [0, 1, 2, 7] and np.allclose(probabilities.sum(axis=1), 1)


def test_rows_come_back_in_the_order_asked_whatever_the_order_of_training(model):
    expected = held_out(model, GRAPH, Y)
    model.fit(GRAPH.nodes[149::-1], Y[149::-1])
    probabilities = model.predict_proba(GRAPH.nodes[[299, 3, 150, 299]])
    np.testing.assert_array_equal(probabilities[[0, 2, 3]], expected[[-1, 0, -1]])
    assert probabilities[1].tolist() == np.eye(3)[Y[3]].tolist()
    assert model.predict(GRAPH.nodes[[]]).shape == (0,)


def test_pickled_to_the_other_backend(model, backend):
    expected = held_out(model, GRAPH, Y)
    saved = pickle.dumps(model)
    with use(backend):
        again = pickle.loads(saved).predict_proba(Graph(LINKS.copy(), FLAGS.copy()).nodes[150:])
    np.testing.assert_allclose(again, expected, atol=1e-9)


def test_known_labels_add_to_the_training_labels(model):
    model.fit(GRAPH.nodes[:150], Y[:150])
    wrong = {0: (Y[0] + 1) % 3, 200: (Y[200] + 1) % 3, 1: None}
    assert model.predict(GRAPH.nodes[[0, 200, 1]], wrong).tolist() == [wrong[0], wrong[200], Y[1]]
    assert model.known_ == dict(enumerate(Y[:150]))
    for known, message in (({0: 9}, "label 9"), ({300: 0}, "id 300"), ([0], "must map")):
        with pytest.raises(ValueError, match=message):
            model.predict(GRAPH.nodes, known)


def test_a_node_added_after_fitting(model):
    ids = [f"p{i}" for i in range(300)]
    pairs = [(ids[u], ids[v]) for u, v in LINKS]
    model.fit(Graph(pairs, FLAGS, ids=ids).nodes[:150], Y[:150])
    pairs += [
        pair for i in np.flatnonzero(Y == 2)[:5] for pair in (("new", ids[i]), (ids[i], "new"))
    ]
    grown = Graph(pairs, np.r_[np.full((1, 12), np.nan), FLAGS], ids=["new", *ids])
    with pytest.raises(ValueError, match=r"known=model\.known_ .* known=\{\}"):
        model.predict(grown.select(["new"]))
    assert model.predict(grown.select(["new"]), known=model.known_).tolist() == [2]
    assert model.score(grown.nodes[151:], Y[150:], known=pd.Series(model.known_)) > 0.85
    with pytest.warns(UserWarning, match="no id in known"):
        model.predict(GRAPH.nodes, known=model.known_)


def test_a_graph_of_the_other_symmetry(model):
    undirected = Graph(LINKS, FLAGS, directed=False)
    expected = held_out(model, undirected, Y)
    assert_same_on_another_graph(model, GRAPH.nodes[150:], expected)
    model.fit(GRAPH.nodes[:150], Y[:150])
    assert model.score(undirected.nodes[150:], Y[150:], known=model.known_) > 0.85


@pytest.mark.parametrize("features", [None, FLAGS])
@pytest.mark.parametrize("links", [[], LINKS[LINKS.max(axis=1) < 150], [*LINKS[:600], (298, 299)]])
def test_isolated_nodes_and_parts_without_labels(model, links, features):
    probabilities = held_out(model, Graph(links, features, ids=range(300)), Y)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_an_isolated_node_without_features_gets_the_prior():
    graph = Graph([(0, 1), (1, 2)], ids=range(5))
    np.testing.assert_allclose(held_out(ICC(), graph, list("aaab"), 4), [[0.75, 0.25]])


def test_links_alone(model):
    assert accuracy(model, Graph(LINKS), Y) > 0.88


def test_a_class_that_only_incoming_links_reveal(model):
    rng = np.random.default_rng(0)
    y = np.r_[[2] * 20, rng.integers(2, size=280)]
    hubs = rng.integers(20, size=300)
    links = [(hubs[v], v) if y[v] else (v, hubs[v]) for v in range(20, 300)]
    assert accuracy(model, Graph(links), y) > 0.95
    assert accuracy(model, Graph(links, directed=False), y) < 0.65


def test_a_random_link_type_does_no_harm(model):
    links, flags, y = planted(n=3000)
    noise = np.random.default_rng(5).integers(3000, size=links.shape)
    alone = accuracy(model, Graph(links, flags), y)
    assert accuracy(model, Graph({"useful": links, "noise": noise}, flags), y) > alone - 0.01


def test_link_types_are_matched_by_name(model):
    types = {"a": LINKS[:500], "b": LINKS[500:] // 2}
    expected = held_out(model, Graph(types, FLAGS), Y)
    with pytest.warns(UserWarning, match=r"ignoring the link types \['c'\]"):
        other = Graph({"c": LINKS, "b": types["b"], "a": types["a"]}, FLAGS)
        assert_same_on_another_graph(model, other.nodes[150:], expected)
    with pytest.raises(ValueError, match="link type 'b'"):
        model.predict(Graph({"a": LINKS}, FLAGS).nodes, known={})


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
def test_one_heavy_link_beats_two_light_ones(model, scale):
    heavy, light = np.flatnonzero(Y == 0)[0], np.flatnonzero(Y == 1)[:2]
    links = [*np.unique(LINKS, axis=0), (300, heavy), *((300, v) for v in light)]
    weights = scale * np.r_[np.ones(len(links) - 3), 10, 1, 1]
    graph = Graph(links, weights=weights, directed=False)
    assert model.fit(graph.nodes[:300], Y).predict(graph.nodes[[300]]).tolist() == [0]


def test_a_class_of_two_percent_is_ranked_well(model):
    links, flags, y = planted(n=3000, n_classes=50)
    probabilities = held_out(model, Graph(links, flags), y == 0)
    least = (
        0.85 if isinstance(getattr(model, "classifier", None), KNN) else 0.9
    )  # nodes with no vote all tie
    assert roc_auc_score(y[1500:] == 0, probabilities[:, 1]) > least


@few_links
def test_two_linked_unknowns_and_a_bipartite_graph(model):
    links = [(u, v) for u in range(0, 20, 2) for v in range(1, 20, 2)] + [(20, 21)]
    y = np.arange(22) % 2
    probabilities = held_out(model, Graph(links, directed=False), y, 10)
    assert probabilities[:10].argmax(axis=1).tolist() == y[10:20].tolist()
    assert np.isfinite(probabilities).all()


@pytest.mark.parametrize("model", [ICC(), PGCC()])
def test_too_few_links_among_known_nodes(model):
    with pytest.warns(UserWarning, match="little about links.*NodeClassifier"):
        model.fit(GRAPH.nodes[:12], Y[:12])


def test_a_hub_with_a_million_links():
    n = 10**6
    y = np.arange(n + 1) % 5 == 0
    pairs = np.r_[np.c_[np.full(n, n), np.arange(n)], np.c_[np.arange(n - 5), np.arange(5, n)]]
    graph = Graph(pairs, directed=False)
    probabilities = ICC(n_iter=2).fit(graph.nodes[:n], y[:n]).predict_proba(graph.nodes[[n]])
    assert probabilities.tolist() == [[1, 0]]


def test_scikit_learns_tools(model):
    train, test, y_train, y_test = train_test_split(GRAPH.nodes, Y, random_state=0)
    assert model.fit(train, y_train).score(test, y_test) > 0.85
    probabilities = cross_val_predict(model, GRAPH.nodes, Y, cv=3, method="predict_proba")
    assert np.mean(probabilities.argmax(axis=1) == Y) > 0.85


def test_grid_search():
    grid = {"classifier__relational": ["multiset", "proportion"]}
    search = GridSearchCV(ICC(NaiveBayes()), grid, cv=3, error_score="raise").fit(GRAPH.nodes, Y)
    assert search.best_score_ > 0.85


def test_threads_never_see_half_a_fit(model):
    answers = [clone(model).fit(GRAPH.nodes[:150], y[:150]).predict(GRAPH.nodes) for y in (Y, -Y)]

    def work(i):
        result = model.fit(GRAPH.nodes[:150], (-1) ** i * Y[:150]).predict(GRAPH.nodes)
        return any((result == answer).all() for answer in answers)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(12)))
