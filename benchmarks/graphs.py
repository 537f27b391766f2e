"""Graphs for node classification: six public ones, and generated ones of other kinds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics import roc_auc_score

from cautious import Graph
from cautious._utils.synthetic import citations, topic_counts

from .datasets import UNIVERSITIES, find, read_linqs

PUBLIC = ("cora", "citeseer", "planetoid-pubmed", "webkb", "actor", "minesweeper")


def random_split(n: int, share: float, seed: int) -> list[np.ndarray]:
    """The known nodes, and the rest."""
    return np.split(np.random.default_rng(seed).permutation(n), [int(share * n)])


@dataclass(frozen=True)
class Labelled:
    links: np.ndarray
    features: Any
    y: np.ndarray
    directed: bool = False

    def graph(self) -> Graph:
        return Graph(self.links, self.features, ids=np.arange(len(self.y)), directed=self.directed)

    def split(self, share: float, seed: int) -> list[np.ndarray]:
        return random_split(len(self.y), share, seed)

    def score(self, probabilities: np.ndarray, rows: np.ndarray) -> float:
        """In percent, as published: AUC for two classes, and accuracy for more."""
        p = probabilities[rows]
        y = self.y[rows]
        return 100 * (roc_auc_score(y, p[:, 1]) if p.shape[1] == 2 else np.mean(p.argmax(1) == y))


class Split(NamedTuple):
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def read_graph(folder: Path, name: str) -> Labelled:
    if name in ("cora", "citeseer", "webkb"):
        data = read_linqs(folder, *(UNIVERSITIES if name == "webkb" else [name]))
        row = {node: i for i, node in enumerate(data.ids)}
        links = np.array([[row[end] for end in pair] for pair in data.links])
        return Labelled(links, data.words, np.unique(data.labels, return_inverse=True)[1], True)
    with np.load(find(folder, f"{name}.npz")) as file:
        parts = file["data"], file["indices"], file["indptr"]
        features = sparse.csr_array(parts, shape=tuple(file["shape"]))
        return Labelled(file["links"], features, file["labels"].astype(np.int64))


def public_split(folder: Path, name: str) -> list[np.ndarray]:
    with np.load(find(folder, f"{name}.npz")) as file:
        return [file["train"], file["test"]]


def published_splits(folder: Path, name: str) -> list[Split]:
    """The ten splits of Platonov et al. 2023."""
    with np.load(find(folder, f"splits/{name}.npz")) as file:
        masks = zip(file["train"], file["val"], file["test"], strict=True)
        return [Split(*map(np.flatnonzero, triple)) for triple in masks]


def mixed_links(
    rng: np.random.Generator, y: np.ndarray, n_links: int, share: float, shift: int = 0
) -> np.ndarray:
    """Links of uneven degree. A share go from class k to class k + shift, and the rest anywhere."""
    n = len(y)
    class_sizes = np.bincount(y)
    class_starts = class_sizes.cumsum() - class_sizes
    by_class = np.argsort(y, kind="stable")
    sources = rng.permutation(n)[(n * rng.random(n_links) ** 2).astype(np.int64)]
    wanted = (y[sources] + shift) % len(class_sizes)
    in_class = by_class[class_starts[wanted] + rng.integers(class_sizes[wanted])]
    follows_class = rng.random(n_links) < share
    anywhere = rng.integers(n, size=n_links)
    return np.c_[sources, np.where(follows_class, in_class, anywhere)]


def popular(rng: np.random.Generator, y: np.ndarray, n_links: int) -> np.ndarray:
    """Links from anywhere, which reach some classes more often than others."""
    appeal = 2.0 ** (y % 3)
    targets = rng.choice(len(y), n_links, p=appeal / appeal.sum())
    return np.c_[rng.integers(len(y), size=n_links), targets]


def generated(n: int = 4000, seed: int = 0) -> dict[str, Labelled]:
    rng = np.random.default_rng(seed)
    y = rng.choice(6, n, p=[0.3, 0.25, 0.2, 0.1, 0.1, 0.05])
    words = topic_counts(rng, y, 1200, rng.integers(5, 60, n), on_topic=0.25)
    centers = 0.3 * rng.normal(size=(6, 20))
    scales = np.geomspace(0.01, 100, 20)
    reals = (centers[y] + rng.normal(size=(n, 20))) * scales
    many = rng.integers(25, size=n)
    many_words = topic_counts(rng, many, 1000, rng.integers(5, 60, n), on_topic=0.2)
    hundred = rng.integers(100, size=n)
    points = rng.normal(size=(100, 10))[hundred] * 1.5 + rng.normal(size=(n, 10))
    return {
        "dense, weakly alike": Labelled(mixed_links(rng, y, 20 * n, 0.2), words, y),
        "dense, random": Labelled(mixed_links(rng, y, 20 * n, 0), words, y),
        "unlike, directed": Labelled(mixed_links(rng, y, 3 * n, 0.7, shift=1), words, y, True),
        "unlike, dense": Labelled(mixed_links(rng, y, 10 * n, 0.5, shift=3), reals, y),
        "real attributes": Labelled(mixed_links(rng, y, 4 * n, 0.6), reals, y),
        "25 classes": Labelled(mixed_links(rng, many, 6 * n, 0.5), many_words, many),
        "100 classes": Labelled(mixed_links(rng, hundred, 4 * n, 0.3), points, hundred),
        "no attributes": Labelled(mixed_links(rng, y, 5 * n, 0.65), None, y),
        "told by degree": Labelled(popular(rng, y, 8 * n), reals, y, True),
    }


def large(n: int) -> Labelled:
    """Ten links and 50 of 20,000 words a node, in ten classes."""
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=n)
    parts = (
        topic_counts(rng, part, 20_000, np.full(len(part), 50), 0.1) for part in np.split(y, 20)
    )
    words = sparse.vstack(list(parts), format="csr")
    words.indices = words.indices.astype(np.int32)
    words.indptr = words.indptr.astype(np.int32)
    return Labelled(citations(rng, y, 10 * n, 0.3), words, y)
