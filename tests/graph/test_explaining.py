import pickle
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from cautious import Graph, NodeClassifier
from cautious._nodes.explanations import NodeEvidence, main_reasons

from .examples import accounts, planted, thresholds


def of_kind(why, kind):
    return [reason for reason in why.evidence if reason.kind == kind]


def test_it_names_values_neighbours_labels_and_shared_values():
    table, y = accounts()
    table.loc[3999, ["amount", "email", "device", "address"]] = np.nan, "throwaway", "d-1", "office"
    graph = Graph.from_table(
        table.assign(id=[f"u{i}" for i in range(4000)]), keys=["device", "address"], id="id"
    )
    model = NodeClassifier(random_state=0).fit(graph.nodes[:2000], y[:2000])
    why = model.explain(graph.select(["u3999"]), top=100)
    attributes = {reason.name: reason for reason in of_kind(why, "attribute")}
    assert why.label == "fraud" and attributes["email"].text == "email = throwaway"
    assert attributes["email"].weight == why.attributes["email=throwaway"] > 0
    assert (
        attributes["opened"].value == table.opened[3999]
        and type(attributes["opened"].value) is datetime
    )
    assert attributes["opened"].text == f"opened = {table.opened[3999].date()}"

    ring = [reason for reason in of_kind(why, "neighbor") if reason.link_type == "device"]
    assert {r.name for r in ring} == {f"u{i}" for i in table.index[table.device == "d-1"][:-1]}
    for reason in ring:
        assert reason.is_known == (int(reason.name[1:]) < 2000) and reason.value == "d-1"
        status = "known fraud," if reason.is_known else f"predicted {reason.label} ("
        assert f"is {status}" in reason.text and "shares device = d-1" in reason.text
    assert attributes["amount"].text == "amount is blank" and all(
        r.weight > 0 for r in ring if r.is_known
    )
    assert str(why).splitlines()[1].endswith(why.evidence[0].text)
    assert b"u3999" not in pickle.dumps(model)  # what it keeps of the graph is left out


def test_it_covers_what_only_the_trees_know():
    links, X, y = thresholds()
    graph = Graph(links, pd.DataFrame(X, columns=["age", "risk", "noise"]), directed=False)
    model = NodeClassifier(random_state=0).fit(graph.nodes[:1000], y[:1000])
    strongest = []
    for node in np.unique(links[links >= 1000])[:40]:
        why, near = model.explain(graph.nodes[node], top=10), links[:, ::-1][links == node]
        first = of_kind(why, "neighborhood")[0]
        strongest.append(
            (max(why.attributes, key=lambda name: abs(why.attributes[name])), first.name)
        )
        if first.text.startswith("the highest risk among its neighbours"):
            assert first.value == X[near[near != node], 1].max()
            strongest[-1] += ("highest",)
    assert strongest.count(("age", "risk", "highest")) > 20


@pytest.mark.parametrize("flip", [False, True])
def test_it_names_the_type_and_direction_of_a_link_and_prints_safely(flip):
    links, _, y = planted(n=600)
    ends = (600, int(np.flatnonzero(y == 0)[0]))
    graph = Graph({"pays\x1b[2J": [*links.tolist(), ends[::-1] if flip else ends]})
    why = NodeClassifier(random_state=0).fit(graph.nodes[:600], y).explain(graph.nodes[600])
    (reason,) = of_kind(why, "neighbor")
    way = "links to it" if flip else "is linked to"
    assert reason.text == f"node {ends[1]} is known 0, and {way} by pays\x1b[2J"
    assert "\x1b" not in str(why)


def test_by_default_it_gives_three_reasons_and_one_known_neighbour_stands_for_a_ring():
    table, y = accounts()
    graph = Graph.from_table(table, keys=["device", "address"])
    model = NodeClassifier(random_state=0).fit(graph.nodes[:2000], y[:2000])
    riskiest = 2000 + np.argsort(-model.predict_proba(graph.nodes[2000:])[:, 0])[:30]
    n_with_a_known_case = 0
    for row in riskiest.tolist():
        why, in_full = model.explain(graph.nodes[row]), model.explain(graph.nodes[row], top=10)
        assert 0 < len(why.evidence) <= 3 < len(in_full.evidence) and why.evidence[0].weight > 0
        assert (why.attributes, why.neighbors) == (in_full.attributes, in_full.neighbors)
        ring = [r for r in of_kind(why, "neighbor") if r.link_type == "device" and r.weight > 0]
        assert len(ring) <= 1
        n_with_a_known_case += any(reason.is_known for reason in ring)
    assert n_with_a_known_case > 20


def test_the_main_reasons_leave_out_what_is_vague_minor_or_said_twice():
    count = NodeEvidence(text="5 by card", weight=1, kind="neighborhood", value=7, link_type="card")
    against = NodeEvidence(text="amount = 3", weight=-4, kind="attribute", name="amount", value=3)
    evidence = [
        NodeEvidence(text="two links away", weight=9, kind="neighborhood", _is_concrete=False),
        NodeEvidence(text="card = 7", weight=2, kind="attribute", name="card", value=7),
        NodeEvidence(text="age = 30", weight=0.1, kind="attribute", name="age", value=30),
        count,
        against,
    ]
    merged = replace(count, weight=3)
    assert main_reasons(evidence, 3) == (merged, against)
    assert main_reasons(evidence, 1) == (merged,)
    assert main_reasons(evidence[:1], 3) == ()
