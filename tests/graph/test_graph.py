"""Every way to give a graph."""

import pickle
import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cautious import ICC, Graph
from cautious._graph.links import to_matrix

from ..forms import FORMS, SPARSE_FORMS, contents, memory_mapped, read_only
from .examples import held_out, planted

LINKS, FLAGS, Y = planted(n=60)
ADJACENCY = np.zeros((60, 60), int)
ADJACENCY[tuple(LINKS.T)] = 1
NAMES = [f"p{i}" for i in range(60)]
NAMED = [(NAMES[u], NAMES[v]) for u, v in LINKS]
EXPECTED = held_out(ICC(), Graph(LINKS, FLAGS), Y)


def weights_of(graph):
    return to_matrix(graph._types[None].outgoing).toarray().astype(float).tolist()


def digraph():
    g = nx.DiGraph()
    g.add_nodes_from(NAMES)
    g.add_edges_from(NAMED)
    return g


@pytest.mark.parametrize(
    "build",
    [
        lambda: Graph(LINKS.tolist(), FLAGS),
        lambda: Graph(LINKS.astype(float), FLAGS),
        lambda: Graph(LINKS.astype(np.uint8)[::-1], FLAGS),
        lambda: Graph(zip(*LINKS.T, strict=True), FLAGS),
        lambda: Graph(set(NAMED), FLAGS, ids=NAMES),
        lambda: Graph(np.array(NAMED), FLAGS, ids=np.array(NAMES)),
        lambda: Graph(-7 * LINKS, FLAGS, ids=-7 * np.arange(60)),
        lambda: Graph(pd.DataFrame(NAMED), FLAGS, ids=pd.Index(NAMES)),
        lambda: Graph(pd.DataFrame(NAMED, dtype="category"), FLAGS, ids=pd.Series(NAMES)),
        lambda: Graph({"cites": LINKS}, FLAGS),
        lambda: Graph(sparse.csr_array(ADJACENCY.astype(bool)), FLAGS),
        lambda: Graph.from_networkx(digraph(), FLAGS),
        lambda: Graph(digraph().edges, FLAGS, ids=NAMES),
        lambda: Graph.from_networkx(digraph(), pd.DataFrame(FLAGS, index=NAMES)[::-1]),
        lambda: pickle.loads(pickle.dumps(Graph(NAMED, FLAGS, ids=NAMES))),
    ],
)
def test_every_form_of_links_gives_the_same_result(build):
    np.testing.assert_allclose(held_out(ICC(), build(), Y), EXPECTED, atol=1e-12)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_matrix_is_the_same_graph_and_is_not_changed(form):
    features = FORMS[form](FLAGS)
    links = SPARSE_FORMS.get(form, sparse.csr_array)(ADJACENCY)
    before = contents(features), contents(links)
    graph = Graph(links, features)
    np.testing.assert_allclose(held_out(ICC(), graph, Y), EXPECTED, atol=1e-12)
    assert (contents(features), contents(links)) == before
    assert form == "DataFrame" or graph._fingerprint == Graph(LINKS, FLAGS)._fingerprint


def test_a_memory_map_is_used_in_place(tmp_path):
    matrix = memory_mapped(ADJACENCY * (1 - np.eye(60)), tmp_path)
    graph = Graph(matrix, FLAGS)
    assert np.shares_memory(graph._types[None].outgoing.indices, matrix.indices)
    np.testing.assert_allclose(held_out(ICC(), graph, Y), EXPECTED, atol=1e-12)


def test_changing_the_input_does_not_change_the_graph():
    links, features = sparse.csr_array(ADJACENCY * (1 - np.eye(60))), sparse.csr_array(1.0 * FLAGS)
    ids = np.arange(60) + 5
    graph = Graph(links, features, ids=ids)
    links.indices[:] = features.data[:] = ids[:] = graph.nodes.rows[:] = graph.nodes.ids[:] = 0
    np.testing.assert_allclose(held_out(ICC(), graph, Y), EXPECTED, atol=1e-12)
    assert graph.nodes.ids[1] == 6
    with pytest.raises(AttributeError, match="cannot be changed"):
        graph.labels = Y


def test_shared_arrays_that_are_rewritten_give_an_error_and_no_crash(backend):
    base = sparse.csr_array(ADJACENCY * (1 - np.eye(60)))
    view = sparse.csr_array((base.data[:], base.indices[:], base.indptr[:]), shape=base.shape)
    graph = Graph(read_only(view), FLAGS)
    model = ICC().fit(graph.nodes[:30], Y[:30])
    base.indices[:] = 2**30
    with pytest.raises((ValueError, IndexError), match="out of"):
        model.predict(graph.nodes)


def test_repeats_self_links_and_direction():
    pairs = [(0, 1), (0, 1), (1, 0), (1, 1)]
    assert weights_of(Graph(pairs)) == [[0, 1], [1, 0]]
    assert weights_of(Graph(pairs, weights=[1, 2, 5, 9])) == [[0, 3], [5, 0]]
    assert weights_of(Graph(pairs, weights=[1, 2, 5, 9], directed=False)) == [[0, 5], [5, 0]]
    assert weights_of(Graph(pairs, weights=[1, 2, 0, 9])) == [[0, 3], [0, 0]]
    assert weights_of(Graph(read_only(sparse.csr_array([[1.0, 2], [0, 0]])))) == [[0, 2], [0, 0]]
    narrow = sparse.coo_array((np.array([200, 200], np.uint8), ([0, 0], [1, 1])), shape=(2, 2))
    assert weights_of(Graph(narrow)) == [[0, 400], [0, 0]]
    assert len(Graph(pairs)._channels) == 1 and len(Graph(pairs[:1])._channels) == 2


def test_networkx_weights_isolated_nodes_and_tuple_ids():
    g = nx.MultiGraph([((0, 0), (0, 1), {"weight": 2}), ((0, 1), (0, 0))])
    g.add_node("alone")
    graph = Graph.from_networkx(g)
    assert weights_of(graph) == [[0, 3, 0], [3, 0, 0], [0, 0, 0]]
    assert graph.select([(0, 1), "alone"]).rows.tolist() == [1, 2]


def test_named_columns_decide_the_direction():
    assert weights_of(Graph(pd.DataFrame({"target": [0], "source": [1]}))) == [[0, 0], [1, 0]]


def test_ids_come_in_order_of_first_appearance_and_keep_their_type():
    assert Graph([("b", 7), ("007", "7"), (7, "a")]).nodes.ids.tolist() == ["b", 7, "007", "7", "a"]
    big = [2**63 + 1, 2**63 + 2]
    assert Graph(np.array([big], np.uint64), ids=big).select(big[1:]).rows.tolist() == [1]


def test_links_to_unknown_ids_are_dropped_with_one_warning():
    links = {"a": [("x", "y"), ("x", "ghost")], "b": [("spook", "y")]}
    with pytest.warns(UserWarning, match="dropped 2 links .* first is 'ghost'") as caught:
        graph = Graph(links, ids=["x", "y"])
    assert len(caught) == 1 and caught[0].filename == __file__
    assert repr(graph) == "<Graph of 2 nodes and 1 links>"


def corrupt(form, **parts):
    matrix = form(np.eye(3))
    for name, values in parts.items():
        setattr(matrix, name, np.array(values, np.int32))
    return matrix


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"links": np.zeros((2, 5), int)}, r"\.T"),
        ({"links": [[0, 1, 2], [1, 2, 0]]}, r"\.T"),
        ({"links": np.eye(4)}, "csr_array"),
        ({"links": [(0, 1, 0.5)]}, "weights="),
        ({"links": pd.DataFrame(columns=["source", "target", "weight"])}, "weights="),
        ({"links": [(0, 1), (2,)]}, "row 1"),
        ({"links": ["ab", "cd"]}, "row 0 is 'ab'"),
        ({"links": "links.csv"}, "not str"),
        ({"links": nx.path_graph(3)}, "from_networkx"),
        ({"links": [(0, None)]}, "missing id"),
        ({"links": [(0, -1)]}, "position -1"),
        ({"links": [(0, 10**9)]}, "pass ids="),
        ({"links": [(0, 2)], "features": np.eye(2)}, "position 2, out of the range 0 to 1"),
        ({"links": [("a", "b")], "features": np.eye(2)}, "pass ids="),
        ({"links": sparse.csr_array((2, 3))}, "square"),
        ({"links": sparse.coo_array((2**40, 2**40))}, "limit"),
        ({"links": sparse.eye(3), "features": np.eye(2)}, "lengths differ"),
        ({"links": -sparse.eye(3)}, "negative"),
        ({"links": sparse.eye(3), "weights": [1, 1, 1]}, "drop weights="),
        ({"links": corrupt(sparse.csr_array, indices=[0, 1, 10**9])}, "out of the range"),
        ({"links": corrupt(sparse.csc_array, indptr=[0, 9, 1, 3])}, "out of the range"),
        ({"links": corrupt(sparse.coo_array, row=[0, 1, -5])}, "out of the range"),
        ({"weights": [np.nan]}, "NaN"),
        ({"weights": [np.inf]}, "infinity"),
        ({"weights": [1, 2]}, "lengths differ"),
        ({"weights": {"a": [1]}}, "links must be one too"),
        ({"links": {"a": [(0, 1)]}, "weights": {"b": [1]}}, "link type 'b'"),
        ({"ids": ["a", "b", "a"]}, "'a' is repeated"),
        ({"ids": "ab"}, "single string"),
        ({"ids": {"a", "b"}}, "row order"),
        ({"ids": [0, 1, 2], "features": np.eye(2)}, "lengths differ"),
        ({"features": [[0, 1], [np.inf, 0]]}, "infinity in row 1, column 0"),
        ({"features": pd.DataFrame({"age": [1, -np.inf]})}, "infinity in row 1, column 'age'"),
        ({"features": pd.DataFrame([[1, 2]] * 2, columns=["a", "a"])}, "named 'a'"),
        ({"features": pd.DataFrame({"tags": [["a"], ["b"]]})}, "'tags' .* holds list"),
        ({"features": "some text"}, "single string"),
        ({"features": [1, 2]}, "2-D"),
        ({"features": np.eye(2) * 1j}, "complex"),
        ({"directed": "no"}, "directed"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Graph(**{"links": [(0, 1)]} | arguments)


def test_nodes_by_position_and_by_id():
    graph = Graph([], ids=list("abcd"))
    for key in ([1, 3], slice(1, None, 2), np.arange(4) % 2 == 1, (np.array([1, -1]), ...)):
        assert graph.nodes[key].ids.tolist() == ["b", "d"]
    assert graph.nodes[2:][0].ids.tolist() == ["c"] and graph.nodes[[]].shape == (0,)
    assert [node.rows.tolist() for node in graph.nodes[2:]] == [[2], [3]]
    for key, message in (([4], "out of the range"), ([True], "lengths differ"), (["a"], "select")):
        with pytest.raises(ValueError, match=message):
            graph.nodes[key]
    with pytest.raises(ValueError, match="'z' is not the id"):
        graph.select(["a", "z"])


def test_a_hashed_vocabulary_costs_only_the_words_used():
    rows, columns = np.nonzero(FLAGS)
    hashed = sparse.csr_array((np.ones(len(rows)), (rows, columns * 10**8)), shape=(60, 2**31 - 1))
    tracemalloc.start()
    probabilities = held_out(ICC(), Graph(LINKS, hashed), Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(probabilities, EXPECTED, atol=1e-12)
    assert peak < 2**24
