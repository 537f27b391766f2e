import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cautious import AROW, MaxI

from ..backends import agreed, assert_same
from .examples import streams, topics

X, Y = topics()


@given(streams(), st.integers(0, 40), st.booleans())
def test_shards_add_up_to_the_whole(stream, split, as_dicts):
    X, y = stream
    X = [{3 * i: n for i, n in enumerate(x) if n} for x in X.tolist()] if as_dicts else X

    def facts(model):
        model.partial_fit(X[:1], [[98, 99]])  # so that it has begun, whatever the stream
        scores = model.decision_function(X) if model.__sklearn_is_fitted__() else 0.0
        return model.classes_, model.n_learned_, model.n_seen_, scores

    def merged():
        first, second = (
            MaxI().partial_fit(X[:split], y[:split]),
            MaxI().partial_fit(X[split:], y[split:]),
        )
        before = pickle.dumps(second)
        assert first.merge(second) is first and pickle.dumps(second) == before
        return facts(first)

    assert_same(agreed(merged), facts(MaxI().partial_fit(X, y)))


def test_counts_and_declared_classes_add_and_settings_stay():
    model, other = MaxI(mode="abstain").fit(X[:9], Y[:9]), MaxI(mode="active", classes=["late"])
    other.run(X, [None] * 400)
    assert (model.merge(other).n_seen_, model.n_learned_, model.mode) == (409, 9, "abstain")
    assert model.decide(X[0]).uncertainty == np.inf and model.merge(model).n_learned_ == 18


def test_an_empty_model_takes_a_copy():
    full = MaxI().fit(X, Y)
    taken = MaxI().merge(full).merge(MaxI())
    taken.learn(X[0], "new")
    assert (taken.n_learned_, full.n_learned_) == (401, 400)


@pytest.mark.parametrize(
    "other", [AROW(), MaxI().fit(X[:, :9], Y), MaxI().fit(pd.DataFrame(X).add_prefix("w"), Y)]
)
def test_a_model_that_does_not_match_changes_nothing(other):
    model = MaxI().fit(X, Y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"same columns|only with another"):
        model.merge(other)
    assert pickle.dumps(model) == before


def test_a_model_keeps_the_classes_that_it_declares():
    assert MaxI(classes=[9]).merge(MaxI().fit(X, Y)).classes_.tolist() == [0, 1, 2, 3, 9]
