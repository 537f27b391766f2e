import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from cautious import ICC, KNN, PGCC, Graph
from cautious._collective import knn as _knn

from ..backends import agreed
from .examples import SlowModel, accuracy, held_out, planted, slow_icc, small_graphs

pytestmark = pytest.mark.filterwarnings("ignore:only .* of the links join")


def vote(distances, labels, k):
    distances, k = np.round(distances, 10), min(k, len(labels))
    last = sorted(distances)[k - 1]
    part = (k - sum(distances < last)) / sum(distances == last)
    votes = np.bincount(labels, ((distances < last) + part * (distances == last)) / (1 + distances))
    return 0.99 * votes / votes.sum() + 0.01 * np.bincount(labels) / len(labels)


class SlowKNN(SlowModel):
    def __call__(self, node, labels):
        distances = np.array([float(sum(self.flags[node] != self.flags[v])) for v in self.known])
        for direction in range(0 if labels is None else len(self.directions)):
            node_shares = self.shares(node, direction, labels)
            theirs = [self.shares(v, direction, self.known) for v in self.known]
            if not (pool := list(filter(None, theirs))):
                continue
            for v, other in enumerate(theirs):
                pairs = ([node_shares], [other] if other else pool) if node_shares else (pool, pool)
                distances[v] += cdist(*pairs, "cityblock").mean()
        return vote(distances, list(self.known.values()), self.k)


@given(small_graphs(), st.integers(1, 9), st.booleans(), st.booleans(), st.booleans())
def test_icc_over_knn_is_the_definition(example, k, confident, train_links, absent):
    links, flags, y = example
    switches = {"favor_confident": confident, "favor_train_links": train_links}
    model = ICC(KNN(k=k), n_iter=2, absent_as_unknown=absent, **switches)
    slow = SlowKNN(links, flags, dict(enumerate(y)), absent)
    slow.k = k
    probabilities = agreed(held_out, model, Graph(links, flags), y, len(y))
    np.testing.assert_allclose(probabilities, slow_icc(slow, 2, **switches), atol=1e-9)


def check_attributes(features, distances):
    """Without links, the first 40 rows' votes on the rest are those of the given distances."""
    y = np.arange(60) % 3
    probabilities = agreed(held_out, ICC(KNN(k=5), n_iter=1), Graph([], features), y, 40)
    np.testing.assert_allclose(
        probabilities, [vote(row, y[:40], 5) for row in distances], atol=1e-9
    )


@pytest.mark.parametrize(
    ("width", "density"), [(1, 0.5), (63, 0.5), (64, 0.5), (65, 0.5), (200, 0.1), (1000, 0.002)]
)
def test_flags_either_side_of_a_machine_word_and_too_sparse_to_pack(width, density):
    flags = np.random.default_rng(0).random((60, width)) < density
    check_attributes(flags, cdist(flags[40:], flags[:40], "cityblock"))


@pytest.mark.parametrize("kind", ["flags", "reals"])
def test_a_missing_number_costs_its_expected_distance(kind):
    rng = np.random.default_rng(0)
    values = rng.normal(5, 3, (60, 4)) if kind == "reals" else 1.0 * (rng.random((60, 4)) < 0.3)
    values[rng.random(values.shape) < 0.2] = np.nan
    distances = np.zeros((20, 40))
    for column in (values / (2 * np.nanstd(values, axis=0)) if kind == "reals" else values).T:
        pool = column[:40][~np.isnan(column[:40])]
        options = [pool if np.isnan(value) else [value] for value in column]
        distances += [
            [np.mean(np.subtract.outer(a, b) ** 2) for b in options[:40]] for a in options[40:]
        ]
    check_attributes(values, distances)


def test_categories_differ_by_one_or_by_the_chance_of_it():
    values = np.random.default_rng(0).choice(["x", "x", "y", "z", None], 60)
    pool = [value for value in values[:40] if value]
    distances = [
        [np.mean([a != c for c in ([b] if b else pool)]) for b in values[:40]] for a in values[40:]
    ]
    check_attributes(pd.DataFrame({"city": values}), np.array(distances))


def test_counts_are_compared_by_cosine():
    counts = np.random.default_rng(0).poisson(0.7, (60, 20))
    length = np.count_nonzero(counts[:40]) / 40
    check_attributes(counts, 2 * length * cdist(*np.split(np.log1p(counts), [40])[::-1], "cosine"))


@pytest.mark.parametrize("max_bytes", [0, 50_000])
@pytest.mark.parametrize("model", [ICC(KNN()), PGCC(KNN(), n_iter=20, burn_in=0, random_state=0)])
def test_recomputed_distances_give_the_same_result(model, max_bytes, monkeypatch):
    links, flags, y = planted()
    expected = agreed(held_out, model, Graph(links, flags), y)
    monkeypatch.setattr(_knn, "MAX_BYTES", max_bytes)
    np.testing.assert_allclose(
        agreed(held_out, model, Graph(links, flags), y), expected, atol=1e-12
    )


def test_memory_is_bounded_where_distances_do_not_fit(backend, monkeypatch):
    links, flags, y = planted(n=8000)
    graph = Graph(links, flags)
    monkeypatch.setattr(_knn, "MAX_BYTES", 2**20)
    tracemalloc.start()
    score = accuracy(ICC(KNN(), n_iter=1), graph, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.7 and peak < 4000 * 4000 * 8 / 3
