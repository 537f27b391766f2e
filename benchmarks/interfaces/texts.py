"""`TextClassifier` and `TextTagger` through the library, river and Dask, and beside peers."""

import copy
import tempfile
import time
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask.dataframe
import numpy as np
import pandas as pd
from sklearn.base import clone

from benchmarks import text_peers
from benchmarks.datasets import find, read_texts
from benchmarks.report import Targets
from cautious import TextClassifier, TextTagger
from cautious.integrations import dask as with_dask
from cautious.integrations.river import RiverClassifier
from cautious.kernels._thresholds import PREDICTION

from .costs import Costs, Work, call_each

ONE_AT_A_TIME = 1500  # documents, since river needs minutes for them all
N_SINGLE_CALLS = 500
N_DASK_ROWS = 200_000


class Task(NamedTuple):
    """A fitted model, the rows that it learned, and others."""

    name: str
    model: Any
    X: list[Any]
    y: list[Any]
    new_X: list[Any]
    new_y: list[Any]

    @classmethod
    def of(cls, name: str, model: Any, X: Sequence[Any], y: Sequence[Any]) -> "Task":
        """Fit on the first 70% of the rows."""
        n = int(0.7 * len(X))
        X, y = list(X), list(y)
        return cls(name, model.fit(X[:n], y[:n]), X[:n], y[:n], X[n:], y[n:])

    def traffic(self, n_rows: int) -> list[Any]:
        """Return the new rows, drawn with replacement."""
        rows = np.random.default_rng(0).integers(len(self.new_X), size=n_rows)
        return [self.new_X[row] for row in rows]


def corpus_task(data: Path, name: str, kind: Any = TextClassifier) -> Task:
    corpus = read_texts(data, name).shuffled(1)
    return Task.of(name, kind(max_error=0.1, random_state=0), corpus.X, corpus.y)


def clothing_task(data: Path, *, only_titles: bool = False) -> Task:
    """The rows are dicts, or else their titles alone: very short texts of two classes."""
    frame = pd.read_csv(find(data, "clothing.csv")).sample(frac=1, random_state=1)
    model = TextClassifier(max_error=0.1, random_state=0)
    if only_titles:
        frame = frame.dropna(subset="title")
        return Task.of("clothing's titles", model, frame["title"], frame["label"])
    y = frame.pop("label")
    return Task.of("clothing's records", model, frame.to_dict("records"), y)


def _kernel(task: Task, X: list[Any]) -> Work:
    """Return the compiled loop that scores rows, into arrays that exist already."""
    fitted = task.model._fitted
    learner = task.model._learner(fitted)
    source = fitted.encoded(task.model._read(X)).documents
    outputs = np.zeros((len(X), len(fitted.index))), np.zeros(len(X), PREDICTION)
    return Work("the scoring kernel", partial(learner.score, source, *outputs), len(X))


def _decide_and_learn(model: Any, X: Sequence[Any], y: Sequence[Any]) -> None:
    for x, label in zip(X, y, strict=True):
        model.learn(x, label, model.decide(x))


def _library_costs(costs: Costs, task: Task) -> None:
    model, X = task.model, task.new_X
    few_X, few_y = X[:N_SINGLE_CALLS], task.new_y[:N_SINGLE_CALLS]
    n, n_few = len(X), len(few_X)
    live = copy.copy(model)
    works = [
        Work(f"predict, {n:,} rows", partial(model.predict, X), n),
        Work(f"assess, {n:,} rows", partial(model.assess, X), n),
        Work("assess, 100 rows", partial(model.assess, X[:100]), 100),
        Work(f"fit, {len(task.X):,} rows", partial(clone(model).fit, task.X, task.y), len(task.X)),
        Work(f"run, {n:,} rows", lambda: clone(model).run(X, task.new_y), n),
        Work("decide", partial(call_each, live.decide, few_X), n_few),
        Work("decide and learn", partial(_decide_and_learn, live, few_X, few_y), n_few),
        Work("explain", partial(call_each, model.explain, few_X), n_few),
    ]
    kernel = _kernel(task, X)
    for work in works:
        costs.add(work, kernel)
    costs.print(f"{type(model).__name__} on {task.name}, for each row")


def texts(data: Path, targets: Targets) -> None:
    warnings.simplefilter("ignore", UserWarning)  # about the targets, at every run
    costs = Costs(targets)
    _library_costs(costs, corpus_task(data, "clinc150"))
    _library_costs(costs, corpus_task(data, "livedoor"))
    _library_costs(costs, corpus_task(data, "goemotions", TextTagger))
    _library_costs(costs, clothing_task(data))


def text_peer_speeds(data: Path, targets: Targets) -> None:
    """Work on two threads is timed by the clock, so it needs a machine with two idle cores."""
    costs = Costs(targets)
    corpus = read_texts(data, "20newsgroups").shuffled(1)
    y = np.unique([labels[0] for labels in corpus.y], return_inverse=True)[1]
    with tempfile.TemporaryDirectory() as folder:
        tokens = Path(folder, "tokens")
        text_peers.write_tokens(tokens, corpus)
        arguments = len(y), "--oaa", "20", "-b", "22", "-d", str(tokens)
        peer = Work("Vowpal Wabbit, on tokens", partial(text_peers.run_vowpal_wabbit, *arguments))
        for n_jobs, aim in (1, None), (2, 1 / 2.5):
            run = Work(
                f"run on {len(y):,} raw texts, n_jobs={n_jobs}",
                lambda n_jobs=n_jobs: TextClassifier(n_jobs=n_jobs).run(corpus.X, y),
            )
            costs.add(run, peer, at_most=aim, runs=9, clock=time.perf_counter)

    model = TextClassifier().fit(corpus.X, y)
    threaded = copy.copy(model).set_params(n_jobs=2)
    costs.add(
        Work("predict, n_jobs=2", partial(threaded.predict, corpus.X)),
        Work("predict, on one thread", partial(model.predict, corpus.X)),
        at_most=1 / 1.6,
        runs=9,
        clock=time.perf_counter,
    )

    some = corpus[:ONE_AT_A_TIME]
    labels = [labels[0] for labels in some.y]
    costs.add(
        Work(
            f"decide and learn, on each of {ONE_AT_A_TIME:,} texts",
            lambda: _decide_and_learn(TextClassifier(), some.X, labels),
        ),
        Work("river's MultinomialNB", partial(text_peers.river, some)),
        at_most=1 / 100,
        runs=5,
    )
    costs.print("TextClassifier on 20 Newsgroups")


def _through_river(task: Task) -> None:
    model = RiverClassifier(clone(task.model))
    for x, labels in zip(task.new_X, task.new_y, strict=True):
        model.predict_one(x)
        model.learn_one(x, labels[0])


def text_integrations(data: Path, targets: Targets) -> None:
    warnings.simplefilter("ignore", UserWarning)
    costs = Costs(targets)
    task = corpus_task(data, "clinc150")
    first_labels = [labels[0] for labels in task.new_y]
    costs.add(
        Work(f"RiverClassifier, {len(task.new_X):,} texts", partial(_through_river, task)),
        Work(
            "decide and learn",
            lambda: _decide_and_learn(clone(task.model), task.new_X, first_labels),
        ),
    )
    for n_rows in N_DASK_ROWS // 100, N_DASK_ROWS:
        X = task.traffic(n_rows)
        series = dask.dataframe.from_pandas(pd.Series(X), npartitions=8)
        for name in "predict", "assess":
            function = partial(getattr(with_dask, name), task.model, series)
            costs.add(
                Work(
                    f"Dask's {name}, {n_rows:,} texts in 8 partitions, on one thread",
                    lambda function=function: function().compute(scheduler="synchronous"),
                ),
                Work(f"{name} on a list", partial(getattr(task.model, name), X)),
            )
    costs.print("TextClassifier on CLINC150, through river and Dask")


PARTS = texts, text_peer_speeds, text_integrations
