"""The compiled MaxI rules classes out by rough costs. That must never change an answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cautious._online.count_model import WordTable
from cautious.kernels._structures import DecisionArrays, Documents
from cautious.kernels._tables import CLASSES, ROWS

from ..backends import COMPILED, needs_native, use

pytestmark = [needs_native, pytest.mark.parametrize("name", COMPILED)]


def decide(name, mass, sizes, values, screened):
    n_words, n_classes = mass.shape
    table = WordTable(1)
    table.cover(n_words)
    table.reserve_classes(n_classes)
    table.reserve(n_words, n_words)
    table.cells[1 : n_words + 1, 0, :n_classes], table.sizes[:n_classes] = mass, sizes
    table.row_of[:], table.counters[[ROWS, CLASSES]] = (
        range(1, n_words + 1),
        (n_words + 1, n_classes),
    )
    documents = Documents(np.array([0, n_words]), np.arange(n_words, dtype=np.int32), values)
    decisions, scores = DecisionArrays.empty(1), None if screened else np.empty((1, n_classes))
    with use(name) as backend:
        learner = backend.MaxILearner(table, 0, False, False)
        backend.run_stream(learner, documents, None, decisions, scores)
    return decisions.best[0], decisions.uncertainty[0]


@pytest.mark.parametrize("fewest", [2, 129])  # a wide table's words are taken a block at a time
@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(0, 48), st.floats(-5, 0))
def test_crowded_classes(name, fewest, seed, n_words, more, log_spread):
    rng, n_classes = np.random.default_rng(seed), fewest + more
    mass = np.exp(
        rng.normal(0, 4, (n_words, 1)) + rng.normal(0, 10**log_spread, (n_words, n_classes))
    )
    model = (
        mass,
        np.full(n_classes, np.ceil(mass.sum(axis=0).max())),
        np.exp(rng.normal(0, 2, n_words)),
    )
    assert decide(name, *model, screened=True) == decide(name, *model, screened=False)


def test_the_error_bound_holds_for_every_ratio_of_mass_to_share(name):
    """Two rivals gain a hair less than a third class, from cells that are all but exact."""

    def h(x):
        return np.log1p(x) + x * np.log1p(1 / x)

    rng = np.random.default_rng(0)
    grid = np.geomspace(1, 1e7, 100_000)
    for ratio in np.geomspace(1e-5, 1e4, 1500):
        share = rng.uniform(0.98, 0.999)
        # A rival has only the second word, and is as much smaller as the third class gains.
        size = 1e6
        rival = np.interp(h(size) - share * h(ratio) + 1e-4, h(grid), grid)
        mass = np.array([[0, 0, ratio * share], [1e-30, 1e-30, 0]])
        model = mass, np.array([rival, rival, size]), np.array([share, 1 - share])
        assert decide(name, *model, screened=True)[0] == 2
