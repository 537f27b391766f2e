"""A scorer against the whole graph, built again with the new nodes."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cautious import Graph, NodeClassifier

from .examples import accounts, mines, planted, thresholds

N_NEW = 60


class Case:
    """A model of all but the last nodes, which then arrive."""

    def __init__(self, links, X, y, share=0.5, directed=False, **targets):
        self.links = links if isinstance(links, dict) else {None: links}
        self.X, self.y, self.directed, self.n = X, y, directed, len(y) - N_NEW
        self.graph, known = self.up_to(self.n), int(share * self.n)
        self.model = NodeClassifier(random_state=0, **targets)
        self.model.fit(self.graph.nodes[:known], y[:known])

    def up_to(self, n):
        links = {name: pairs[pairs.max(axis=1) < n] for name, pairs in self.links.items()}
        features = None if self.X is None else self.X[:n]
        return Graph(links, features, ids=np.arange(n), directed=self.directed)

    def arrival(self, node):
        def ends(side):
            return {
                name: pairs[(pairs[:, side] == node) & (pairs[:, 1 - side] < node), 1 - side]
                for name, pairs in self.links.items()
            }

        features = None if self.X is None else self.X[[node]]
        return {"features": features, "links": ends(0), "incoming": ends(1)}


def shuffled(links, X, y):
    order = np.random.default_rng(0).permutation(len(y))
    return np.argsort(order)[links], X[order], y[order]


def typed():
    links, words, y = planted(n=1500)
    noise = np.random.default_rng(0).integers(1500, size=(1500, 2))
    return Case({"cites": links, "noise": noise}, words, y, 0.1, directed=True)


CASES = {
    "words": lambda: Case(*planted(n=1500)),
    "types and directions": typed,
    "no features": lambda: Case(planted(n=1500)[0], None, planted(n=1500)[2]),
    "no links": lambda: Case(np.zeros((0, 2), int), *planted(n=1500)[1:]),
    "trees": lambda: Case(*thresholds()),
    "messages": lambda: Case(*shuffled(*mines())),
}


@pytest.mark.parametrize("name", CASES)
def test_nodes_added_in_turn_get_the_whole_graphs_probabilities(name):
    case = CASES[name]()
    scorer, known, gaps = case.model.scorer(case.graph), case.model.known_, []
    for node in range(case.n, len(case.y)):
        if node % 3 == 0:
            whole = case.model.predict_proba(case.up_to(node + 1).nodes[node], known)[0]
            gaps.append(abs(scorer.decide(**case.arrival(node)).scores - whole).max())
        known[node] = case.y[node] if node % 2 else None
        scorer.add(node, label=known[node], **case.arrival(node))
    assert np.mean(gaps) < (0.05 if name == "messages" else 0.02) and np.median(gaps) < 0.01


@pytest.fixture(scope="module")
def by_keys():
    table, y = accounts()
    graph = Graph.from_table(table[:-200], keys=["device", "address"])
    model = NodeClassifier(random_state=0).fit(graph.nodes[:2000], y[:2000])
    return model, graph, table


def test_rows_added_by_their_keys_likewise(by_keys):
    model, graph, table = by_keys
    scorer, gaps = model.scorer(graph), []
    for node, row in table[-200:].iterrows():
        if node % 10 == 0 or row.device.startswith("d-"):
            grown = Graph.from_table(table[: node + 1], keys=["device", "address"])
            whole = model.predict_proba(grown.nodes[node], model.known_)[0]
            gaps.append(abs(scorer.decide(row, []).scores - whole).max())
        scorer.add(node, row.to_dict(), [])
    assert np.mean(gaps) < 0.01 and max(gaps) < 0.1


def test_a_decision_changes_nothing_and_an_added_fraud_taints_its_device(by_keys):
    model, graph, table = by_keys
    scorer = model.scorer(graph)
    row = table.iloc[0].to_dict() | {"device": "never seen", "address": None}
    before, whole = scorer.decide(row, []), model.predict_proba(graph.nodes)
    assert before.label == "ok" and scorer.decide(row, []) == before
    for id in "abc":
        scorer.add(id, row, [], "fraud")
    assert (after := scorer.decide(row, [])).label == "fraud"
    assert scorer.decide(row | {"device": "another"}, []) == before
    assert model.scorer(graph).decide(row) == before
    assert np.array_equal(model.predict_proba(graph.nodes), whole)
    assert pickle.loads(pickle.dumps(scorer)).decide(row) == after


@pytest.mark.parametrize("name", ["words", "types and directions", "trees", "messages"])
def test_a_decision_that_skips_steps_equals_the_whole_inference(name):
    case = CASES[name]()
    scorer = case.model.scorer(case.graph)
    for node in range(case.n, case.n + 20):
        features, links, incoming = case.arrival(node).values()
        row, _ = scorer._read(features)
        for ends in (links, incoming), (None, None):
            arrival = scorer._reader.read(row, *ends)
            whole = scorer._infer(row, arrival, is_added=True).node
            np.testing.assert_equal(scorer._infer(row, arrival).node, whole)
        scorer.add(node, **case.arrival(node))


def test_threads_may_share_it(by_keys):
    model, graph, table = by_keys
    scorer, row = model.scorer(graph), table.iloc[0].to_dict() | {"address": "office"}

    def work(id):
        scorer.add(f"new {id}", row | {"device": f"new {id}"})
        return scorer.decide(row).label

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(60))) == {"ok"}


@pytest.mark.parametrize("are_linked", [True, False])
@pytest.mark.parametrize("share", [0.2, 0.6])
def test_it_holds_the_targets_even_for_nodes_without_links(share, are_linked):
    rng = np.random.default_rng(0)
    links, _, y = planted(n=3000)
    X = np.eye(3)[y] * 1.3 + rng.normal(size=(3000, 3))
    links = links[links.min(axis=1) < 2500]
    graph = Graph(links[links.max(axis=1) < 2500], X[:2500], directed=False)
    known = int(share * 2500)
    model = NodeClassifier(random_state=0).fit(graph.nodes[:known], y[:known])
    scorer = model.scorer(graph)
    assert not scorer.decide([0, 0, 0]).abstain
    model.max_error = 0.05
    ends = (links[:, ::-1][links == node] if are_linked else [] for node in range(2500, 3000))
    decisions = list(map(scorer.decide, X[2500:], ends))
    wrong = [
        d.label != truth for d, truth in zip(decisions, y[2500:], strict=True) if not d.abstain
    ]
    assert sum(wrong) <= 0.07 * len(wrong) + 1 and len(wrong) >= 250 * are_linked
    assert all((d.reason is not None) == d.abstain == d.ask for d in decisions)


def test_bad_arrivals_are_refused_and_leave_no_trace():
    case = typed()
    scorer, good = case.model.scorer(case.graph), case.arrival(case.n)
    before = scorer.decide(**good)
    for change, message in [
        ({"id": 3}, "is a node already"),
        ({"id": None}, "missing id"),
        ({"label": "other"}, "not fitted on the label"),
        ({"links": [1]}, "must be a dict"),
        ({"links": {"likes": [1]}}, "link type 'likes'"),
        ({"incoming": {"cites": "p1"}}, "list of ids"),
        ({"features": [1, 2]}, "one row of"),
    ]:
        with pytest.raises(ValueError, match=message):
            scorer.add(**{"id": "new", **good} | change)
    assert scorer.decide(**good) == before
    with pytest.warns(UserWarning, match="dropped 1 link .* 'new'"):
        unknown_end = {"cites": [*good["links"]["cites"], "new"]}
        assert scorer.decide(**good | {"links": good["links"] | unknown_end}) == before
    with pytest.raises(ValueError, match="takes a Graph"):
        case.model.scorer(case.graph.nodes)
    with pytest.raises(ValueError, match="say which labels are known"):
        case.model.scorer(case.up_to(case.n + 1))
