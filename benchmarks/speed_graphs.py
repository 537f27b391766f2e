"""The graph kernels' and the papers' models' speed."""

from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy import sparse
from sknetwork.classification import Propagation

from cautious import ICC, PGCC, Graph, kernels
from cautious._utils.synthetic import citations
from cautious.kernels import _backend, _reference

from .datasets import read_linqs
from .paper_one import folds
from .timing import Job, Ratios, peak_megabytes


def planted(n: int) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Ten classes, and ten undirected links a node: 60% inside a class, and the rest at random."""
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=n)
    pairs = citations(rng, y, 10 * n, 0.6).astype(np.int32)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    links = sparse.csr_matrix((np.ones(len(pairs), bool), pairs.T), shape=(n, n))
    return links + links.T, y


def _kernels(links: sparse.csr_matrix, y: np.ndarray, ratios: Ratios) -> None:
    rng = np.random.default_rng(1)
    n = len(y)
    weighted = links.astype(np.float64)
    labels = np.where(rng.random(n) < 0.5, y, -1)
    uniforms = rng.random(n)
    one_hot = (labels[:, None] == np.arange(10)).astype(np.float64)
    shares = rng.dirichlet(np.ones(10), n)
    ours = partial(kernels.neighbor_counts, links.indptr, links.indices, labels, 10)
    ratios.add("neighbor_counts", "SciPy's A @ onehot", ours, lambda: weighted @ one_hot, 6)
    ours = partial(kernels.commit_top_k, y, uniforms, n // 2)
    ratios.add(
        "commit_top_k", "a stable argsort", ours, partial(np.argsort, -uniforms, kind="stable"), 10
    )
    ours = partial(kernels.sample_categorical, shares, uniforms)
    ratios.add(
        "sample_categorical",
        "NumPy's cumsum and compare",
        ours,
        lambda: (shares.cumsum(axis=1) <= uniforms[:, None]).sum(axis=1),
        5,
    )


def _sweeps(graph: Graph, given: np.ndarray, n_jobs: int) -> Job:
    """The compiled loop alone, with what `predict` would pass it."""
    known = given >= 0
    model = ICC(n_jobs=n_jobs).fit(graph.nodes[known], given[known])
    with patch.object(_backend.active, "icc", wraps=_backend.active.icc) as loop:
        model.predict(graph.nodes)
    return partial(_backend.active.icc, *loop.call_args.args, **loop.call_args.kwargs)


def million_nodes(_: Path, ratios: Ratios) -> None:
    links, y = planted(10**6)
    _kernels(links, y, ratios)
    graph = Graph(links)
    known = len(y) // 10
    weighted = links.astype(np.float64)
    given = np.where(np.arange(len(y)) < known, y, -1)
    predictions = {}

    def icc(n_jobs: int = 1) -> None:
        model = ICC(n_jobs=n_jobs).fit(graph.nodes[:known], y[:known])
        predictions["ICC"] = model.predict(graph.nodes[known:])

    icc()  # a graph is hashed once, in its first fit

    def propagation() -> None:
        predictions["Propagation"] = Propagation(n_iter=10).fit_predict(weighted, given)[known:]

    ratios.add("ICC, fit and predict", "scikit-network's Propagation", icc, propagation, 5, runs=5)
    ratios.add("ICC, fit and predict", "one thread", partial(icc, 2), icc, None, threads=2)
    sweeps = (_sweeps(graph, given, n_jobs) for n_jobs in (2, 1))
    ratios.add("ICC's sweeps", "one thread", *sweeps, 1.6, threads=2)
    ratios.print("A million nodes, ten million links, ten classes")
    accuracy = {name: 100 * np.mean(labels == y[known:]) for name, labels in predictions.items()}
    print("\nAccuracy:", ", ".join(f"{name} {score:.2f}%" for name, score in accuracy.items()))
    ratios.targets.at_least("ICC's accuracy", accuracy["ICC"], 95)
    size = (links.indptr.nbytes + links.indices.nbytes) / 1e6
    ratios.targets.at_most(
        "ICC's memory over the graph's offsets and indices", peak_megabytes(icc) / size, 3
    )


def _on_reference_backend(job: Job) -> Any:
    with patch.object(_backend, "active", _reference):
        return job()


def gibbs(data: Path, ratios: Ratios) -> None:
    fold = next(folds(read_linqs(data, "cora"), seed=1))
    job = partial(fold.error, PGCC(random_state=0))
    ratios.add(
        "PGCC, 2,000 iterations",
        "its reference implementation",
        job,
        partial(_on_reference_backend, job),
        10,
        runs=5,
    )
    ratios.print("One fold of Cora")
