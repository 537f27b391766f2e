"""What a sentence encoder adds to `NodeClassifier`, on texts with made-up links or none.

python -m benchmarks.node_encoder --data FOLDER
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from cautious import Graph, NodeClassifier

from .datasets import read_texts
from .report import Targets, print_table, run_parts

ENCODER = "Xenova/all-MiniLM-L6-v2"
SIZES = {"banking77": 3000, "20newsgroups": 1200, "gnad": 1028, "livedoor": 600}
SEEDS = (4, 5, 6)
LABELS_A_CLASS = (5, 20)
LINKS_A_NODE = 2
HOMOPHILY = 0.5  # the share of links that are drawn within a class


class Noise:
    """An encoder that knows nothing."""

    def encode(self, texts: list[str]) -> np.ndarray:
        seeds = (zlib.crc32(text.encode()) for text in texts)
        return np.array([np.random.default_rng(seed).normal(size=384) for seed in seeds])


def planted_links(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sources = np.repeat(np.arange(len(y)), LINKS_A_NODE)
    same_class = [rng.choice(np.flatnonzero(y == y[node])) for node in sources]
    anywhere = rng.integers(len(y), size=len(sources))
    return np.c_[sources, np.where(rng.random(len(sources)) < HOMOPHILY, same_class, anywhere)]


def accuracy(X: list[str], y: np.ndarray, k: int, links: bool, encoder: Any, seed: int) -> float:
    """With `k` labels of each class, or two thirds of a smaller one."""
    rng = np.random.default_rng(seed)
    members = (rng.permutation(np.flatnonzero(y == label)) for label in np.unique(y))
    known = np.concatenate([rows[: min(k, 2 * len(rows) // 3)] for rows in members])
    nodes = Graph(planted_links(y, rng) if links else [], X).nodes
    model = NodeClassifier(encoder=encoder, random_state=seed).fit(nodes[known], y[known])
    rest = np.setdiff1d(np.arange(len(y)), known)
    return 100 * model.score(nodes[rest], y[rest])


def few_labels(folder: Path, targets: Targets) -> None:
    rows = []
    for name, size in SIZES.items():
        corpus = read_texts(folder, name).shuffled(0)[:size]
        X = corpus.X.tolist()
        y = np.array([labels[0] for labels in corpus.y])
        for k in LABELS_A_CLASS:
            rows.append([name, k])
            for links in (False, True):
                words, *others = (
                    np.mean([accuracy(X, y, k, links, encoder, seed) for seed in SEEDS])
                    for encoder in (None, ENCODER, Noise())
                )
                rows[-1] += [f"{score:.1f}" for score in (words, *others)]
                suffix = ", linked" if links else ""
                case = f"{name}, {k} a class{suffix}: most points lost to an encoder"
                targets.at_most(case, words - min(others), 1)
    header = ["", "Labels a class", "Words", "MiniLM", "Noise", "Linked: words", "MiniLM", "Noise"]
    print_table("% accuracy", header, rows)


if __name__ == "__main__":
    run_parts(__doc__, few_labels)
