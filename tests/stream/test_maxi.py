"""MaxI against the paper."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import rel_entr

from cautious import MaxI

from ..backends import agreed, assert_same
from .examples import columns, streams, topics

modes = st.sampled_from(["online", "abstain", "active"])


def figure_2(X, y, mode, threshold):
    """The paper's pseudocode, on dense distributions."""
    n, conditional, learned, rows = {}, {}, 0, []
    for j, (x, labels) in enumerate(zip(X, y, strict=True), 1):
        p, delta = x / (x.sum() or 1), {}
        for k in n:
            mixture = (n[k] * conditional[k] + p) / (n[k] + 1)
            js = (n[k] * rel_entr(conditional[k], mixture) + rel_entr(p, mixture)).sum() / (
                n[k] + 1
            )
            delta[k] = (n[k] + 1) / (learned + 1) * js if x.any() else n[k]  # equation 9
        ranked = sorted(delta, key=lambda k: round(delta[k], 13))
        if len(n) < 2 or not any(conditional[k] @ p for k in n):
            abstain, ask, certainty = True, True, 0
        else:
            certainty = (delta[ranked[1]] - delta[ranked[0]]) * j**2  # equations 11 and 12
            uncertain = certainty * threshold < 1
            abstain, ask = uncertain and mode == "abstain", uncertain or mode != "active"
        rows.append((ranked[0] if ranked else None, abstain, ask, certainty / (1 + certainty)))
        if ask and labels:
            learned += 1
            for k in labels if x.any() else []:
                conditional[k] = (n.get(k, 0) * conditional.get(k, 0) + p) / (n.get(k, 0) + 1)
                n[k] = n.get(k, 0) + 1
    types = (object, bool, bool, float)
    return [np.array(c, t) for c, t in zip(zip(*rows, strict=True), types, strict=True)]


@given(streams(), modes, st.sampled_from([0.05, 0.7]))
def test_it_is_figure_2(stream, mode, threshold):
    X, y = stream
    y = [labels if x.any() else [] for x, labels in zip(X, y, strict=True)]
    trace = agreed(lambda: columns(MaxI(mode=mode, threshold=threshold).run(X, y)))
    assert_same(trace, figure_2(X, y, mode, threshold))


@pytest.mark.parametrize("mode", ["online", "abstain", "active"])
def test_lockstep_on_a_long_stream(mode):
    X, y = topics(n=1500, n_classes=21, n_words=300, length=12)

    def states():
        model = MaxI(mode=mode, threshold=0.01)
        return [
            (*columns(model.run(X[i : i + 100], y[i : i + 100])), model.decision_function(X[:5]))
            for i in range(0, 1500, 100)
        ]

    assert 0.2 < np.mean(agreed(states)[-1][0] == y[-100:]) < 1


def test_a_model_fitted_in_bulk_decides_like_one_that_streamed(backend):
    X, y = topics()
    bulk, streamed = MaxI().fit(X[:100], y[:100]), MaxI()
    streamed.run(X[:100], y[:100])
    traces = [m.set_params(mode="active", threshold=0.02).run(X, y) for m in (bulk, streamed)]
    assert_same(columns(traces[0]), columns(traces[1]))
    assert 0 < traces[0].asked.mean() < 0.5


def test_mutual_information_is_equation_5():
    X, y = topics()
    joint = (X / X.sum(axis=1, keepdims=True)).T @ np.eye(4)[y] / len(y)
    expected = rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum()
    assert MaxI(classes=[9]).fit(X, y).mutual_information() == pytest.approx(expected)


def test_a_tie_is_infinitely_uncertain(backend):
    model = MaxI(mode="abstain", threshold=1e9).fit([[1, 2, 4], [4, 2, 1]], ["b", "a"])
    decision = model.decide([3, 1, 3])
    assert (decision.label, decision.abstain, decision.uncertainty) == ("b", True, np.inf)


def test_declared_classes_are_awaited_and_never_predicted_while_empty(backend):
    model = MaxI(mode="active", threshold=np.inf, classes=["c", "b", "a"])
    model.partial_fit([[1, 0, 0], [0, 1, 0]], ["a", "b"])
    decision = model.decide([1, 0, 9])
    assert (decision.label, decision.abstain, decision.ask) == ("a", True, True)
    assert model.classes_.tolist() == ["a", "b", "c"] and decision.classes == ("b", "a")
    assert model.decision_function([[0, 0, 1]])[0, 2] == -np.inf
    model.learn([0, 0, 1], ["c", "undeclared"])
    assert not model.decide([1, 0, 0]).ask
    assert model.set_params(classes=frozenset("az")).decide([1, 0, 0]).ask


def test_a_long_document_is_no_more_certain(backend):
    X, y = topics()
    short, long = (MaxI().fit(X, y).decide(X[0] * times) for times in (1, 100))
    assert long.uncertainty == pytest.approx(short.uncertainty)


def test_it_abstains_in_a_bad_spell_and_then_answers_again():
    X, y = topics(n=3000, length=30)
    X[1000:2000] = np.random.default_rng(1).multinomial(30, X.sum(axis=0) / X.sum(), 1000)
    abstained = MaxI(mode="abstain", threshold=0.01).run(X, y).abstained
    before, during, after = (part.mean() for part in np.split(abstained, [500, 1000, 2000])[1:])
    assert after <= before < during / 3


@pytest.mark.parametrize(
    "parameters", [{"mode": "lazy"}, {"threshold": -1}, {"threshold": np.nan}, {"classes": "ab"}]
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        MaxI(**parameters).decide([1])


@given(
    st.lists(st.lists(st.integers(0, 130), max_size=5), min_size=1), st.sampled_from([131, 2**20])
)
def test_repeated_columns_add_wherever_they_fall(rows, width):
    columns = [column for row in rows for column in row]
    parts = np.ones(len(columns)), np.array(columns, int), np.cumsum([0, *map(len, rows)])
    X = sparse.csr_array(parts, shape=(len(rows), width))
    model = MaxI().fit(sparse.eye(2, width) + sparse.eye(2, width, k=64), ["a", "b"])
    assert_same(agreed(model.decision_function, X), model.decision_function(X.tocoo()))
