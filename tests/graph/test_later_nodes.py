"""`NodeClassifier` holds no target on nodes that come after its labels, and says so."""

import warnings

import numpy as np
import pandas as pd
import pytest

import cautious
from cautious import Graph, NodeClassifier

N_ROWS, N_EARLY = 600, 400
TIMES = pd.Series(pd.date_range("2025-01-01", periods=N_ROWS, freq="3h"))
SECONDS = TIMES.astype("datetime64[s]").astype(np.int64)
FORMS = {
    "datetimes": TIMES,
    "zoned": TIMES.dt.tz_localize("UTC"),
    "strings": TIMES.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "days": TIMES.dt.strftime("%Y-%m-%d"),
    "seconds": SECONDS,
    "milliseconds": 1000 * SECONDS,
}
AT_FIT = "'time' shows that unlabelled nodes come after.*overstate.*EventClassifier"
WHEN_ASKED = "'time' shows that the nodes asked about come after.*EventClassifier"


def payments(times=TIMES):
    rng = np.random.default_rng(0)
    is_fraud = rng.random(N_ROWS) < 0.2
    columns = {"amount": rng.normal(3.0 * is_fraud), "card": rng.integers(150, size=N_ROWS)}
    return pd.DataFrame(columns | {"time": times}), np.where(is_fraud, "fraud", "ok")


def graph_of(table):
    return Graph.from_table(table, keys="card")


def new_model(**parameters):
    return NodeClassifier(max_miss={"fraud": 0.2}, random_state=0, **parameters)


def fitted_on_the_early_rows(graph, y):
    with pytest.warns(UserWarning, match=AT_FIT):
        return new_model().fit(graph.nodes[:N_EARLY], y[:N_EARLY])


def assert_answers_none(model, nodes, known=None):
    with pytest.warns(UserWarning, match=WHEN_ASKED):
        assert set(model.assess(nodes, known).reasons) == {"unfamiliar"}


@pytest.mark.parametrize("form", FORMS)
def test_later_nodes_are_not_answered_whatever_the_form_of_the_date(form, tmp_path):
    table, y = payments(FORMS[form])
    graph = graph_of(table)
    fitted_on_the_early_rows(graph, y).save(tmp_path / "model")
    model = cautious.load(tmp_path / "model")
    assert_answers_none(model, graph.nodes[N_EARLY:])
    assert_answers_none(model, graph.nodes[-1])
    assert not model.abstains(graph.nodes[:N_EARLY]).any()  # they are known


def test_a_plain_matrix_may_hold_the_time():
    table, y = payments(SECONDS)
    graph = Graph([], table[["amount", "time"]].to_numpy())
    with pytest.warns(UserWarning, match="column 1 shows"):
        assert new_model().fit(graph.nodes[:N_EARLY], y[:N_EARLY]).abstains(graph.nodes[-9:]).all()


def test_without_a_target_they_are_answered_but_a_shortlist_warns():
    table, y = payments()
    graph = graph_of(table)
    model = fitted_on_the_early_rows(graph, y).set_params(max_miss=None)
    assert not model.abstains(graph.nodes[N_EARLY:]).any()
    assert not model.scorer(graph).decide(table.iloc[-1]).abstain
    with pytest.warns(UserWarning, match=WHEN_ASKED):
        model.shortlist(graph.nodes[N_EARLY:])


@pytest.mark.parametrize("form", ["datetimes", "strings"])
def test_a_model_of_the_past_alone_notices_a_later_graph_and_later_arrivals(form):
    table, y = payments(FORMS[form])
    past = graph_of(table[:N_EARLY])
    model = new_model().fit(past.nodes, y[:N_EARLY])
    assert_answers_none(model, graph_of(table[N_EARLY:]).nodes, {})

    scorer = model.scorer(past)
    records = table.to_dict("records")
    assert np.mean([scorer.decide(record).abstain for record in records[:40]]) < 0.5
    with pytest.warns(UserWarning, match=WHEN_ASKED) as caught:
        reasons = {scorer.decide(record).reason for record in records[N_EARLY : N_EARLY + 20]}
    assert reasons == {"unfamiliar"} and len(caught) == 1


def test_one_mistyped_year_does_not_hide_a_later_arrival():
    table, y = payments(TIMES.mask(TIMES.index == 5, pd.Timestamp("2205-01-01")))
    past = graph_of(table[:N_EARLY])
    scorer = new_model().fit(past.nodes, y[:N_EARLY]).scorer(past)
    with pytest.warns(UserWarning, match=WHEN_ASKED):
        assert scorer.decide(table.iloc[N_EARLY]).abstain


def test_known_fraud_that_stops_at_some_date_is_noticed():
    table, y = payments()
    graph = graph_of(table)
    known = np.flatnonzero(y[:N_EARLY] == "fraud")
    with pytest.warns(UserWarning, match=AT_FIT):
        model = new_model(rest="ok").fit(graph.nodes[known], y[known])
    assert_answers_none(model, graph.nodes[np.setdiff1d(range(N_ROWS), known)])


def test_an_audit_of_the_later_nodes_lets_them_be_answered():
    table, y = payments()
    graph = graph_of(table)
    model = fitted_on_the_early_rows(graph, y).set_params(max_miss=None, max_error=0.2)
    model.calibrate(graph.nodes[N_EARLY + 1 :: 2], y[N_EARLY + 1 :: 2])
    assert model.abstains(graph.nodes[N_EARLY::2]).mean() < 0.2


@pytest.mark.parametrize(
    ("times", "labelled"),
    [
        (TIMES, np.random.default_rng(0).permutation(N_ROWS)[:N_EARLY]),
        (TIMES, np.arange(N_ROWS - N_EARLY, N_ROWS)),
        (np.arange(N_ROWS), np.arange(N_EARLY)),
    ],
    ids=["at random", "labels are later", "a number that is no time"],
)
def test_other_splits_are_answered(times, labelled):
    table, y = payments(times)
    graph = graph_of(table)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = new_model().fit(graph.nodes[labelled], y[labelled])
        abstained = model.abstains(graph.nodes[np.setdiff1d(range(N_ROWS), labelled)])
    assert abstained.mean() < 0.5
    assert not [warning for warning in caught if "EventClassifier" in str(warning.message)]
