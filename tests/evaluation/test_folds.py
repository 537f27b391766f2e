import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV, cross_val_score

from cautious import ICC, Graph
from cautious.evaluation import LinkFolds

from ..graph.examples import planted


@given(st.integers(0, 2**32), st.integers(2, 5), st.integers(5, 40))
def test_folds_cover_the_nodes_once_and_are_balanced(seed, n_splits, n):
    rng = np.random.default_rng(seed)
    nodes = Graph(rng.integers(50, size=(60, 2)), ids=range(50)).nodes[rng.permutation(50)[:n]]
    y = rng.choice(["a", "a", "b", "c", None], n)
    folds = list(LinkFolds(n_splits, random_state=seed).split(nodes, y))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(n))
    assert all(sorted([*train, *test]) == list(range(n)) for train, test in folds)
    for wanted in ({"a"}, {"b"}, {None}, set(y)):
        assert np.ptp([sum(label in wanted for label in y[test]) for _, test in folds]) <= 1


@pytest.mark.parametrize("step", [1, 3])
def test_neighbours_stay_together_even_through_nodes_that_are_left_out(step):
    ring = np.random.default_rng(0).permutation(900)
    nodes = Graph(np.c_[ring, np.roll(ring, 1)]).nodes[ring[::step]]
    for _, test in LinkFolds(random_state=0).split(nodes):
        assert np.count_nonzero(np.diff(test) > 1) <= 2


def test_a_repeated_node_is_never_on_both_sides():
    nodes = Graph([], ids=range(6)).nodes[[0, 1, 2, 3, 4, 5, 0, 1]]
    for train, test in LinkFolds(random_state=0).split(nodes):
        assert not set(nodes[train].rows) & set(nodes[test].rows)


def test_it_is_scikit_learns_cv():
    links, flags, y = planted(n=600)
    nodes, cv = Graph(links, flags).nodes, LinkFolds(random_state=0)
    scores = cross_val_score(ICC(), nodes, y, cv=cv)
    search = GridSearchCV(ICC(), {"n_iter": [10]}, cv=cv).fit(nodes, y)
    assert len(scores) == 3 and search.best_score_ == pytest.approx(scores.mean())


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="n_splits"):
        LinkFolds(1)
    with pytest.raises(ValueError, match="3 folds of 2 nodes"):
        next(LinkFolds().split(Graph([(0, 1)]).nodes))
    with pytest.raises(ValueError, match="nodes of a Graph"):
        next(LinkFolds().split(np.eye(5)))
