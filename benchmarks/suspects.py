"""How many of the first suspects of `suspect_labels` are labels that were made wrong on purpose.

python -m benchmarks.suspects --data FOLDER [PART ...]
"""

import time
from pathlib import Path
from typing import Any

import numpy as np

from cautious import Graph, NodeClassifier, TextClassifier
from cautious.evaluation import suspect_labels

from .datasets import read_linqs, read_texts
from .report import Targets, print_table, run_parts

SEEDS = (1, 2, 3)
NOISE_RATE = 0.05
HEADER = (
    "Data",
    "Rows",
    "Redrawn",
    "% of that many first suspects",
    "Each draw",
    "Listed",
    "Seconds",
)


def with_label_noise(y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The labels with some changed to another class at random, and the positions of those."""
    rng = np.random.default_rng(seed)
    classes, codes = np.unique(y, return_inverse=True)
    rows = rng.permutation(len(y))[: round(NOISE_RATE * len(y))]
    codes[rows] += rng.integers(1, len(classes), len(rows))
    return classes[codes % len(classes)], rows


def measure(name: str, model: Any, X: Any, y: np.ndarray) -> tuple[float, list[str]]:
    precisions = []
    listed = []
    start = time.process_time()
    for seed in SEEDS:
        noisy, rows = with_label_noise(y, seed)
        suspects = suspect_labels(model, X, noisy)
        precisions.append(100 * np.isin(rows, suspects[: len(rows)]).mean())
        listed.append(len(suspects))
    mean = float(np.mean(precisions))
    seconds = (time.process_time() - start) / len(SEEDS)
    by_seed = ", ".join(f"{precision:.1f}" for precision in precisions)
    figures = f"{mean:.1f}", by_seed, f"{np.mean(listed):,.0f}", f"{seconds:.1f}"
    return mean, [name, f"{len(y):,}", f"{len(rows):,}", *figures]


def texts(folder: Path, targets: Targets) -> None:
    rows = []
    for name in ("banking77", "clinc150"):
        corpus = read_texts(folder, name, None)
        y = np.array([labels[0] for labels in corpus.y])
        mean, row = measure(name, TextClassifier(), corpus.X, y)
        rows.append(row)
        if name == "banking77":
            targets.at_least("banking77: % of the first suspects that were redrawn", mean, 90)
    print_table("Texts, with 5% of the labels redrawn", HEADER, rows)


def nodes(folder: Path, targets: Targets) -> None:
    cora = read_linqs(folder, "cora")
    graph = Graph(cora.links, cora.words, ids=cora.ids)
    _, row = measure("Cora", NodeClassifier(random_state=0), graph.nodes, cora.labels)
    print_table("Nodes, with 5% of the labels redrawn", HEADER, [row])


if __name__ == "__main__":
    run_parts(__doc__, texts, nodes)
