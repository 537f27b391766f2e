"""ICC and PGCC against the paper's figures, and on every backend in lockstep."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cautious import ICC, KNN, PGCC, Graph, NaiveBayes

from ..backends import agreed
from .examples import SlowBayes, accuracy, held_out, planted, slow_icc, small_graphs

pytestmark = pytest.mark.filterwarnings("ignore:only .* of the links join")
relationals = st.sampled_from(["multiset", "proportion"])


@given(small_graphs(), relationals, st.integers(1, 4), st.booleans(), st.booleans(), st.booleans())
def test_icc_is_figure_1(example, relational, n_iter, confident, train_links, absent):
    links, flags, y = example
    model = ICC(
        NaiveBayes(relational=relational),
        n_iter=n_iter,
        favor_confident=confident,
        favor_train_links=train_links,
        absent_as_unknown=absent,
    )
    slow = SlowBayes(links, flags, dict(enumerate(y)), absent, relational=relational)
    np.testing.assert_allclose(
        agreed(held_out, model, Graph(links, flags), y, len(y)),
        slow_icc(slow, n_iter, confident, train_links),
        atol=1e-9,
    )


@given(small_graphs(), relationals, st.booleans(), st.integers(0, 99))
def test_both_backends_run_the_same_chain(example, relational, absent, seed):
    links, flags, y = example
    weights = np.random.default_rng(seed).choice([0.1, 0.2, 0.3, 7], len(links))
    model = PGCC(
        NaiveBayes(relational=relational),
        n_iter=25,
        burn_in=5,
        absent_as_unknown=absent,
        random_state=seed,
    )
    frequencies = agreed(held_out, model, Graph(links, flags, weights=weights), y, len(y))
    assert (frequencies > 0).all()
    np.testing.assert_allclose(frequencies * 20, np.round(frequencies * 20), atol=1e-6)
    np.testing.assert_allclose(frequencies.sum(axis=1), 1)


@pytest.mark.parametrize("relational", ["multiset", "proportion"])
def test_a_long_chain_reaches_its_stationary_distribution(backend, relational):
    y = [0, 1, 2, 0, 1, 2, 0, 0]
    links = [(0, 3), (3, 6), (6, 7), (1, 4), (4, 1), (2, 5), (7, 0)]
    links += [(8, 9), (9, 10), (10, 8), (9, 8), (10, 1)]
    flags = np.c_[[1, 0, 0, 1, 0, 1, 1, 0, 1, 0, 0]]
    slow = SlowBayes(links, flags, dict(enumerate(y)), True, relational=relational)
    states = list(product(range(3), repeat=3))
    transitions = []
    for state in states:  # every node is redrawn at once, from the previous state
        a, b, c = (slow(v, slow.known | dict(enumerate(state, 8))) for v in slow.unknown)
        transitions.append(np.einsum("i,j,k->ijk", a, b, c).ravel())
    joint = np.linalg.matrix_power(transitions, 2**12)[0].reshape(3, 3, 3)
    exact = np.array([joint.sum(axis=axes) for axes in ((1, 2), (0, 2), (0, 1))])

    n_iter, tolerance = (20_000, 0.03) if backend == "python" else (2_000_000, 0.003)
    model = PGCC(NaiveBayes(relational=relational), n_iter=n_iter, random_state=0)
    np.testing.assert_allclose(held_out(model, Graph(links, flags), y, 8), exact, atol=tolerance)
    assert abs(exact - [slow(v, None) for v in slow.unknown]).max() > 0.1


def test_the_first_draw_is_from_the_bootstrap_and_the_burn_in_is_dropped():
    links, flags, y = planted()

    def tally(n_iter, burn_in):
        model = PGCC(n_iter=n_iter, burn_in=burn_in, random_state=3)
        return held_out(model, Graph(links, flags), y) * (n_iter - burn_in)

    np.testing.assert_allclose(tally(9, 0) - tally(4, 0), tally(9, 4), atol=1e-6)
    unlinked = held_out(PGCC(n_iter=1, burn_in=0, random_state=3), Graph([], flags), y)
    np.testing.assert_allclose(tally(1, 0), unlinked)


@pytest.mark.parametrize("model", [ICC(), PGCC(n_iter=60, burn_in=10, random_state=0)])
@pytest.mark.parametrize("with_flags", [True, False])
def test_lockstep_on_a_larger_graph(model, with_flags):
    links, flags, y = planted(n=1500, n_classes=5)
    assert agreed(accuracy, model, Graph(links, flags if with_flags else None), y) > 0.9
    agreed(held_out, model, Graph(links, flags if with_flags else None), y)


def test_caution_helps_where_attributes_are_weak():
    links, flags, y = planted(n=3000, n_classes=4, links_per_node=2)
    none = ICC(favor_confident=False, favor_train_links=False, absent_as_unknown=False)
    graph = Graph(links, flags)
    assert accuracy(ICC(), graph, y, 450) > accuracy(none, graph, y, 450) + 0.02


def test_a_fitted_chain_always_gives_one_answer():
    links, flags, y = planted()
    graph = Graph(links, flags)
    first, second = PGCC(n_iter=30, burn_in=0), PGCC(n_iter=30, burn_in=0)
    np.testing.assert_array_equal(held_out(first, graph, y), first.predict_proba(graph.nodes[150:]))
    assert (held_out(second, graph, y) != first.predict_proba(graph.nodes[150:])).any()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ICC(n_iter=0), "n_iter"),
        (ICC(favor_confident="no"), "favor_confident"),
        (ICC(absent_as_unknown=None), "absent_as_unknown"),
        (ICC(NaiveBayes(relational="share")), "relational"),
        (ICC(KNN(k=0)), "k must be"),
        (ICC("bayes"), "classifier"),
        (PGCC(n_iter=100), r"burn_in \(200\) must be less"),
        (PGCC(random_state=-1), "random_state"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(Graph([(0, 1)]).nodes, [0, 1])
