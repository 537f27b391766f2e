"""Ctrl-C, threads and forks. The time limits are far above what any of this takes."""

import faulthandler
import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count

import numpy as np
import pytest
from scipy import sparse

from cautious import ICC, KNN, PGCC, Cascade, Graph, MaxI, TextClassifier
from cautious.kernels._reference.text.lists import cells_of

from .backends import needs_native, use
from .graph.examples import planted
from .stream.examples import texts, topics

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs timers and fork")


@pytest.fixture(autouse=True)
def watchdog(capfd):
    """End the run, with each thread's stack, if a lost interrupt or a deadlock hangs a test."""
    with capfd.disabled():
        stderr = os.dup(2)
    faulthandler.dump_traceback_later(600, file=stderr, exit=True)
    yield
    faulthandler.cancel_dump_traceback_later()
    os.close(stderr)


@contextmanager
def without_garbage_collection():
    """Python drops an exception in a collector's callback, and Hypothesis installs one."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextmanager
def alarm(handler, seconds=0.1):
    """Run a handler after some seconds of this process's own work."""
    before = signal.signal(signal.SIGVTALRM, handler)
    try:
        with without_garbage_collection():
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def interrupt(job, has_begun=lambda: True):
    def handler(*_):
        if has_begun():
            raise KeyboardInterrupt
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)

    start = time.thread_time()
    with pytest.raises(KeyboardInterrupt), alarm(handler):
        job()
    assert time.thread_time() - start < 1.1


def interrupt_in_call(job, position, is_counted):
    """Press Ctrl-C as one of the functions that a job calls begins, and return the exception.

    `position` is among the calls whose frame `is_counted`. It returns None if there are too few.
    """
    positions = count()

    def profile(frame, event, _):
        if event == "call" and is_counted(frame) and next(positions) == position:
            raise KeyboardInterrupt

    with without_garbage_collection():
        sys.setprofile(profile)
        try:
            job()
        except KeyboardInterrupt as error:
            return error
        finally:
            sys.setprofile(None)
    return None


def is_exit(frame):
    return frame.f_code.co_name == "__exit__"


def slow_stream(n=20_000):
    """A model with so many classes that the stream takes seconds."""
    X = sparse.csr_array(np.random.default_rng(0).integers(1, 4, (n, 60)))
    return MaxI().fit(X[:4000], range(4000)), X, np.arange(n) % 4000


def assert_whole(model):
    table = model._fitted.table
    np.testing.assert_allclose(table.cells[:, 0].sum(axis=0), table.sizes)
    assert table.sizes.sum() == model.n_learned_


@posix
@pytest.mark.parametrize(
    "model", [ICC(n_iter=2**31 - 1), PGCC(n_iter=2**31 - 1), PGCC(KNN(), n_iter=2**31 - 1)]
)
def test_ctrl_c_stops_inference(backend, model):
    links, flags, y = planted()
    graph = Graph(links, flags)
    model.fit(graph.nodes[:150], y[:150])
    interrupt(lambda: model.predict(graph.nodes))
    assert model.score(graph.nodes[:150], y[:150]) == 1


@posix
def test_ctrl_c_stops_a_stream_between_documents(backend):
    model, X, y = slow_stream()
    interrupt(lambda: model.run(X, y), lambda: model._fitted.table.sizes.sum() > 4000)
    assert 4000 < model.n_learned_ < 24_000
    assert_whole(model)
    interrupt(lambda: model.predict(X))
    assert len(model.run(X[:3], y[:3])) == 3


@posix
def test_ctrl_c_never_splits_an_update_of_the_reference():
    X, y = topics(n=5000)
    model = MaxI().fit(X[:50], y[:50])
    with use("python"):
        for _ in range(40):
            with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler, 0.01):
                model.partial_fit(X, y)
            assert_whole(model)
    assert model.n_learned_ > 50


@posix
@needs_native
@pytest.mark.parametrize("kind", ["counts", "texts"])
@pytest.mark.filterwarnings("ignore:max_memory")
def test_a_signal_handler_may_save_the_model_that_it_interrupted_but_not_change_it(kind):
    with use("simd"):
        model, X, y = slow_stream(6000)
        if kind == "texts":
            model, (X, y) = TextClassifier(max_memory=2**24), texts(20_000, n_classes=300)
        saved = []

        def handler(*_):
            with pytest.raises(RuntimeError, match="not change it"):
                model.partial_fit(X[:600], range(5000, 5600))  # would move the whole table
            model.predict(X[:9])
            saved.append(pickle.dumps(model))

        with alarm(handler):
            model.run(X, y)
        with alarm(handler):
            while len(saved) < 2:
                model.predict(X)
    for version in (model, *map(pickle.loads, saved)):
        (assert_whole_text if kind == "texts" else assert_whole)(version)


@needs_native
@pytest.mark.parametrize("job", ["stream", "icc", "gibbs"])
def test_compiled_loops_release_the_gil(job):
    links, flags, y = planted()
    graph = Graph(links, flags)
    with use("simd"):
        if job == "stream":
            model, X, labels = slow_stream(5000)
            work = threading.Thread(target=model.run, args=(X, labels))
        else:
            model = ICC(n_iter=100_000) if job == "icc" else PGCC(n_iter=300_000)
            work = threading.Thread(
                target=model.fit(graph.nodes[:150], y[:150]).predict, args=[graph]
            )
        ticks = [time.perf_counter()]
        work.start()
        while work.is_alive():
            time.sleep(0.001)
            ticks.append(time.perf_counter())
    assert np.diff(ticks).max() < (ticks[-1] - ticks[0]) / 2


def test_threads_share_a_model(backend):
    X, y = topics(n=1200, n_classes=30, n_words=500)
    model = MaxI().fit(X[:10], y[:10])

    def work(start):
        rows = slice(start, start + 70)
        model.run(X[rows], y[rows])
        model.predict(X[rows])
        assert_whole(pickle.loads(pickle.dumps(model)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(10, 1200, 70)))
    np.testing.assert_allclose(model.decision_function(X), MaxI().fit(X, y).decision_function(X))


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_during_threaded_work_gets_a_whole_model(backend):
    X, y = topics(n=2000)
    model, stop = MaxI().fit(X, y), threading.Event()

    def keep_learning():
        while not stop.wait(0.001):
            model.run(X, y)

    def child():
        model.run(X[:9], y[:9])
        assert_whole(model)

    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(keep_learning)
        children = [multiprocessing.get_context("fork").Process(target=child) for _ in range(4)]
        try:
            for process in children:
                process.start()
                process.join(30)
                process.kill()
        finally:
            stop.set()
        learning.result()
    assert [process.exitcode for process in children] == [0] * 4


def assert_whole_text(model):
    table = model._fitted.table
    roots = cells_of(table, np.arange(table.n_rows))[:, 1]
    squares = np.einsum("rk,rk->k", roots, roots, dtype=float)
    np.testing.assert_allclose(squares, table.norms[: table.n_classes], rtol=1e-3)
    assert table.sizes.sum() == model.n_learned_ == table.state["answers"]
    assert len(set(table.keys[1 : table.n_rows])) == table.n_rows - 1


@posix
def test_ctrl_c_leaves_a_text_model_whole(backend):
    X, y = texts(20_000, n_classes=2000)
    model = TextClassifier(max_memory=2**26).fit(X[:50], y[:50])
    for seconds in np.linspace(0.01, 0.03, 30 if backend == "python" else 2):
        with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler, seconds):
            for _ in range(100):
                model.run(X[50:], y[50:])
        assert_whole_text(model)
    interrupt(lambda: [model.predict(X) for _ in range(100)])


def test_dropping_the_traceback_of_ctrl_c_undoes_no_later_learning():
    X, y = texts(20)
    with use("python"):
        for position in count():
            model = TextClassifier().fit(X[:8], y[:8])
            error = interrupt_in_call(partial(model.run, X[8:9], y[8:9]), position, is_exit)
            if error is None:
                break
            n_learned = model.partial_fit(X[9:], y[9:]).n_learned_
            error.__traceback__ = None  # which an interactive session keeps until the next error
            assert model.n_learned_ == n_learned
            assert_whole_text(model)
    assert position > 0


def test_freeing_a_model_runs_no_code_that_could_lose_ctrl_c():
    models = [MaxI().fit(*topics())]
    reference = weakref.ref(models[0])
    calls = []
    interrupt_in_call(models.clear, 0, calls.append)
    assert reference() is None
    assert calls == []


def test_ctrl_c_leaves_no_transaction_open_in_a_cascade():
    def is_end_of_transaction(frame):
        return is_exit(frame) and frame.f_globals["__name__"].startswith("cautious")

    cascade = Cascade(lambda rows: ["stop"] * len(rows))
    cascade.decide("red")
    assert interrupt_in_call(partial(cascade.decide, "amber"), 0, is_end_of_transaction)
    assert cascade.decide("amber").source == "teacher"


def test_threads_share_a_text_model(backend):
    (X, y), model = texts(600), TextClassifier(max_memory=2**17)

    def work(start):
        model.run(X[start : start + 20], y[start : start + 20])
        for row in range(start + 20, start + 30):
            model.learn(X[row], y[row], model.decide(X[row]))
        assert_whole_text(pickle.loads(pickle.dumps(model)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(0, 600, 30)))
    assert model.n_learned_ == model.status().n_decided == 600
