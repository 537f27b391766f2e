"""Graphs from one table, whose rows are related by the values that they share."""

import pickle
from collections import namedtuple
from datetime import date, datetime

import numpy as np
import pytest
from scipy import sparse

import cautious
from cautious import ICC, PGCC, Graph
from cautious._features.attributes import AttributeEncoder
from cautious._graph.links import Channel, to_matrix
from cautious._graph.rows import read_row
from cautious._io.categories import canonical

pd = pytest.importorskip("pandas")

ROWS = [
    {"id": "a", "age": 3.5, "plan": "pro", "device": "007", "card": 7, "day": date(2025, 1, 2)},
    {"id": "b", "age": None, "plan": None, "device": "7", "card": None, "day": None},
    {"id": "c", "age": 0.0, "plan": "free", "device": " ", "card": 7, "day": date(2025, 1, 2)},
    {"id": "d", "age": 9.0, "plan": "pro", "device": "007", "card": 8, "day": date(2025, 1, 3)},
    {"id": "e", "age": 1.0, "plan": "pro", "device": "", "card": None, "day": date(2024, 1, 3)},
]
FORMS = {
    "dicts": lambda rows: rows,
    "pandas": pd.DataFrame,
    "nullable": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "polars": lambda rows: pytest.importorskip("polars").DataFrame(rows),
    "pyarrow": lambda rows: pytest.importorskip("pyarrow").Table.from_pylist(rows),
}


def table_graph(table=ROWS, **options):
    return Graph.from_table(table, **{"keys": ["device", "card"], "id": "id", **options})


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_is_one_graph(form):
    graph = table_graph(FORMS[form](ROWS), keys=["device", "day", "card"])
    assert repr(graph) == "<Graph of 5 nodes and 3 keys>"
    assert graph.nodes.ids.tolist() == [*"abcde"]
    assert graph._channels == [Channel(name, "shared") for name in ("card", "day", "device")]
    card, day, device = graph._relations(graph._channels)
    assert (device.codes.tolist(), device.values.tolist()) == ([0, 1, -1, 0, -1], ["007", "7"])
    assert (card.codes.tolist(), card.sizes.tolist()) == ([0, -1, 0, 1, -1], [2, 1])
    assert day.values.tolist() == ["2025-01-02", "2025-01-03", "2024-01-03"]
    assert graph._attributes.names == ("age",)
    assert graph._fingerprint == table_graph(keys=["card", "day", "device"])._fingerprint
    assert pickle.loads(pickle.dumps(graph))._keys.keys() == graph._keys.keys()


def test_a_key_is_not_the_same_graph_as_a_category():
    assert table_graph(keys="plan")._fingerprint != table_graph(keys=(), links={})._fingerprint
    frame = pd.DataFrame(ROWS)
    plain = Graph([], frame.drop(columns="id"), ids=frame["id"])
    assert table_graph(keys=())._fingerprint == plain._fingerprint


@pytest.mark.parametrize("form", ["dicts", "polars", "pyarrow"])
def test_long_integers_stay_distinct(form):
    rows = [{"card": card} for card in (2**60, None, 2**60 + 1, 2**60)]
    graph = Graph.from_table(FORMS[form](rows), keys="card")
    assert graph._keys["card"].codes.tolist() == [0, -1, 1, 0]


def test_long_integers_that_pandas_has_rounded_get_a_warning():
    with pytest.warns(UserWarning, match="'card' holds floats above 2..53"):
        Graph.from_table(pd.DataFrame({"card": [2**60, None]}), keys="card")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (ROWS, {"keys": ["devise"]}, "no such column; did you mean 'device'"),
        (ROWS, {"keys": ["card", "card"]}, "'card' 2 times"),
        (ROWS, {"keys": [["card"]]}, "name of a column, not a list"),
        (ROWS, {"keys": "id"}, "cannot be a key"),
        (ROWS, {"id": "number"}, "id names 'number'"),
        (ROWS, {"id": "plan"}, "'plan' has a missing id"),
        (ROWS * 2, {}, "'a' is repeated"),
        (ROWS, {"links": {"card": []}}, "both a key and a link type"),
        (ROWS, {"links": [("a", "b")], "id": None}, "pass id= "),
        ([{**ROWS[0], "plan": [{}]}], {}, "'plan' of table holds list"),
        ([{**ROWS[0], "card": [[1]]}], {}, "'card' holds a value that is no key"),
        ([{**ROWS[0], "card": (1, [2])}], {}, "'card' holds a value that is no key"),
        (np.zeros((2, 2)), {}, "list of dicts, not ndarray"),
        ([("a", 1)], {}, "row 0 is a tuple"),
    ],
)
def test_bad_tables_are_refused(table, options, message):
    with pytest.raises(ValueError, match=message):
        table_graph(table, **options)


def test_links_go_beside_keys():
    graph = table_graph(links={"paid": [("a", "e")]})
    assert repr(graph) == "<Graph of 5 nodes, 1 links and 2 keys>"
    assert [direction for _, direction in graph._channels] == ["out", "in", "shared", "shared"]
    with pytest.raises(ValueError, match="fitted on the key 'card'"):
        table_graph(keys="device")._links(table_graph()._channels)
    with pytest.warns(UserWarning, match=r"ignoring the keys \['card'\]"):
        table_graph()._links(table_graph(keys="device")._channels)


def test_listed_links_are_cliques_until_groups_are_large():
    sizes = [1, 2, 3, 4, 16, 17, 18, 500]
    values = np.random.default_rng(0).permutation(np.repeat(sizes, sizes))
    graph = Graph.from_table(pd.DataFrame({"size": values}), keys="size")
    links = to_matrix(*graph._links(graph._channels)).toarray()
    assert (links == links.T).all()
    assert not (links & (values != values[:, None]) | links & np.eye(len(values), dtype=bool)).any()
    assert (links.sum(axis=1) == np.minimum(values - 1, 16)).all()


def test_only_values_that_many_rows_share_are_categories():
    frame = pd.DataFrame({"shop": [1] * 20 + [2] * 19, "site": "all"})
    attributes = Graph.from_table(frame, keys=["shop", "site"])._attributes
    assert AttributeEncoder.of(attributes, np.arange(39)).layout.categories == {
        "shop": [1],
        "site": [],
    }


@pytest.mark.parametrize("model", [ICC(), PGCC(random_state=0)])
def test_the_papers_models_read_keys(model, tmp_path):
    group = np.arange(600) // 6
    graph, y = Graph.from_table(pd.DataFrame({"group": group}), keys="group"), group % 2
    model.fit(graph.nodes[::2], y[::2]).save(tmp_path / "model")
    assert cautious.load(tmp_path / "model").score(graph.nodes[1::2], y[1::2]) == 1


def assert_is_row(attributes, graph, row):
    expected = graph._attributes
    assert attributes.names == expected.names
    np.testing.assert_array_equal(attributes.numbers.toarray(), expected.numbers[[row]].toarray())
    assert {name: (c.kind, *map(canonical, c.values)) for name, c in attributes.others.items()} == {
        name: (c.kind, canonical(c.values[row])) for name, c in expected.others.items()
    }


@pytest.mark.parametrize("keys", [["device", "card"], ["day"]])
@pytest.mark.parametrize("row", range(len(ROWS)))
def test_a_new_row_is_read_as_the_table_was(row, keys):
    graph, frame = table_graph(keys=keys), pd.DataFrame(ROWS).astype({"day": "datetime64[s]"})
    record = ROWS[row]
    for features in (
        record,
        {name: value for name, value in record.items() if value is not None},
        frame.iloc[row],
        frame.iloc[[row]],
        list(frame.itertuples())[row],
        namedtuple("Row", record)(**record),
        FORMS["polars"](ROWS)[row],
        FORMS["pyarrow"](ROWS).slice(row, 1),
    ):
        assert_is_row(read_row(graph, features), graph, row)


def test_a_new_row_of_a_matrix_a_text_or_nothing():
    X = np.array([[0, 1.5, np.nan], [2, 0, 0]])
    for graph in Graph([], X), Graph([], pd.DataFrame(X)):
        for features in (
            X[0],
            X[:1],
            [0, 1.5, None],
            sparse.csr_matrix(X)[0],
            sparse.coo_array(X[0]),
        ):
            assert_is_row(read_row(graph, features), graph, 0)
    texts, bare = Graph([], ["tax law", None]), Graph([(0, 1)])
    assert_is_row(read_row(texts, "tax law"), texts, 0)
    assert_is_row(read_row(texts, None), texts, 1)
    assert_is_row(read_row(bare, None), bare, 0)


def test_a_new_column_is_ignored_with_a_warning():
    with pytest.warns(UserWarning, match="ignoring the columns 'label', 'seen'") as caught:
        attributes = read_row(table_graph(), {**ROWS[0], "label": 1, "seen": datetime(2025, 1, 1)})
    assert len(caught) == 1
    assert_is_row(attributes, table_graph(), 0)


@pytest.mark.parametrize(
    ("graph", "features", "message"),
    [
        (table_graph(), [1, 2], "a dict or a table's row, of 'age'"),
        (table_graph(), pd.DataFrame(ROWS), "one row, but has 5"),
        (table_graph(), {"age": "old"}, "'age' holds 'old', but the model reads it as a number"),
        (table_graph(), {"age": np.inf}, "infinity"),
        (table_graph(), {"card": [[1]]}, "'card': a key or a category holds a single value"),
        (Graph([], np.eye(3)), np.ones(2), r"one row of 3 numbers, but has shape \(2,\)"),
        (Graph([], np.eye(3)), {"a": 1}, "one row of 3 numbers, not dict"),
        (Graph([], np.eye(3)), ["a", "b", "c"], "real numbers"),
        (Graph([], ["tax law"]), ["tax law"], "a text, not list"),
        (Graph([(0, 1)]), [1.0], "no features"),
    ],
)
def test_bad_rows_are_refused(graph, features, message):
    with pytest.raises(ValueError, match=message):
        read_row(graph, features)
