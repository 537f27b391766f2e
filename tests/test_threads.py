"""`n_jobs` changes no result."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from cautious import AROW, ICC, KNN, PGCC, Graph, MaxI, TextClassifier
from cautious._utils.synthetic import citations
from cautious.kernels._threads import over_ranges

from .backends import needs_native, use
from .stream.examples import texts, topics


@pytest.fixture
def started(monkeypatch):
    threads, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda self: (threads.append(self), start(self)))
    return threads


@needs_native
@pytest.mark.parametrize(
    "model", [ICC(), PGCC(n_iter=20, burn_in=5, random_state=0), ICC(KNN(), n_iter=1)]
)
def test_sweeps(model, started):
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=40_000)
    graph = Graph(citations(rng, y, 200_000, 0.6), rng.random((40_000, 2)) < 0.5)
    known = slice(3000 if model.classifier is None else 900)
    with use("simd"):
        one = model.fit(graph.nodes[known], y[known]).predict_proba(graph)
        assert not started
        np.testing.assert_array_equal(
            clone(model)
            .set_params(n_jobs=3)
            .fit(graph.nodes[known], y[known])
            .predict_proba(graph),
            one,
        )
    assert started and not any(t.is_alive() for t in started)


@pytest.mark.parametrize("model", [MaxI(), AROW(), TextClassifier()])
def test_batch_prediction(model, backend, started):
    X, y = (texts if isinstance(model, TextClassifier) else topics)(500, n_classes=300)
    X = X if X.dtype == object else sparse.csr_array(X)
    model = clone(model).fit(X[:400], y[:400])
    names = [
        name for name in ("predict", "predict_proba", "decision_function") if hasattr(model, name)
    ]
    one = [getattr(model, name)(X) for name in names]
    model.set_params(n_jobs=2)
    np.testing.assert_equal([getattr(model, name)(X) for name in names], one)
    assert started


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_a_bad_number_of_jobs(n_jobs):
    with pytest.raises(ValueError, match="n_jobs"):
        MaxI(n_jobs=n_jobs).fit(np.eye(2), [0, 1]).predict(np.eye(2))
    with pytest.raises(ValueError, match="n_jobs"):
        ICC(n_jobs=n_jobs).fit(Graph([(0, 1)]), [0, 1])


def test_models_on_many_threads_meet_new_characters_together(backend):
    """They share one table of characters, which each fills as it goes."""
    words = ["".join(chr(0xA000 + (7 * i + j) % 1100) for j in range(9)) + " x" for i in range(150)]

    def work(_):
        return TextClassifier().run(words, np.arange(150) % 3).uncertainty

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(4)))
    np.testing.assert_equal(results, [work(0)] * 4)


@pytest.mark.parametrize("failing", [0, 1, 2, 7])
def test_an_error_in_any_range_is_raised_and_stops_the_rest(failing, started):
    done = []

    def job(start, stop):
        if start == failing:
            raise KeyError(start)
        time.sleep(0.002)
        done.append(stop)

    with pytest.raises(KeyError), over_ranges(3) as run:
        run(job, 5000, 1)
    assert len(done) < 4000 and not any(thread.is_alive() for thread in started)


@needs_native
@pytest.mark.parametrize("model", [ICC(n_jobs=2), PGCC(n_jobs=2)])
def test_a_range_that_outlives_ctrl_c_writes_only_to_its_own_memory(model, monkeypatch):
    rng, late = np.random.default_rng(0), []

    def run(job, n, _):
        late.append((job, n))
        raise KeyboardInterrupt

    y = rng.integers(5, size=40_000)
    graph = Graph(citations(rng, y, 200_000, 0.6))
    with use("simd"):
        model.fit(graph.nodes[:3000], y[:3000])
        monkeypatch.setattr(
            "cautious.kernels._native.graph.collective.over_ranges", lambda _: nullcontext(run)
        )
        with pytest.raises(KeyboardInterrupt):
            model.predict(graph)
        ((job, n),) = late
        others = [np.full(n, -7, dtype) for dtype in (np.int32, np.float64) * 8]
        job(0, n)
    assert all((other == -7).all() for other in others)
