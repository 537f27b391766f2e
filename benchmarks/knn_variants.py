"""The k-NN choices that paper one leaves open, changed one at a time, on Cora and CiteSeer.

python -m benchmarks.knn_variants --data FOLDER
"""

import argparse
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.model_selection import StratifiedKFold
from sklearn.utils.parallel import Parallel, delayed

from cautious import ICC, Graph
from cautious._collective.local_classifier import BaseClassifier, Training, to_shares

from .datasets import Linked, add_data_option, best_words, read_linqs
from .paper_one import SEEDS, Fold, folds
from .report import print_table

VARIANTS = {
    "As `KNN` does it": "",
    "An unknown query feature costs its expectation for each training node": "per node",
    "Unknown features are skipped": "skip",
    "Equal votes": "equal votes",
    "Votes fall as exp(-distance)": "steep votes",
    "Ties go to the earlier node": "earlier",
    "Shares by squared difference": "squared",
    "Words by cosine": "cosine",
    "Random folds": "random folds",
}


class DenseKNN(BaseClassifier):
    """`KNN` on flags, in plain NumPy, with one thing changed."""

    def __init__(self, change: str = "", k: int = 11) -> None:
        self.change, self.k = change, k

    def _train(self, training: Training) -> "DenseKNN":
        self.training = training
        return self

    def prepare(self, blocks: list[Any], zeros: np.ndarray) -> tuple[np.ndarray, Any]:
        query, train = blocks[0].values.toarray(), self.training.blocks[0].values.toarray()
        common, a, b = query @ train.T, query.sum(axis=1)[:, None], train.sum(axis=1)
        words = a + b - 2 * common
        if self.change == "cosine":
            words = 2 * b.mean() * (1 - common / np.sqrt(np.maximum(a * b, 1)))
        shares, known = to_shares(self.training.counts, self.training.zeros)

        def classify(rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
            own, own_known = to_shares(counts, zeros[rows])
            links = (
                self.links(own[:, c], own_known[:, c], shares[:, c], known[:, c])
                for c in range(known.shape[1])
            )
            return self.vote(words[rows] + sum(links))

        return self.vote(words), classify

    def links(self, own: Any, own_known: Any, shares: Any, known: Any) -> np.ndarray:
        metric = "sqeuclidean" if self.change == "squared" else "cityblock"
        distances = cdist(own, shares, metric)
        if self.change == "skip":
            return distances * own_known[:, None] * known
        distances[:, ~known] = distances[:, known].mean(axis=1, keepdims=True)
        distinct, times = np.unique(shares[known], axis=0, return_counts=True)
        expected = times @ cdist(distinct, shares, metric) / times.sum()
        distances[~own_known] = expected[known].mean()
        if self.change == "per node":
            distances[np.ix_(~own_known, known)] = expected[known]
        return distances

    def vote(self, distances: np.ndarray) -> np.ndarray:
        if self.change == "earlier":
            distances = distances + 1e-8 * np.arange(distances.shape[1])
        last = np.partition(distances, self.k - 1, axis=1)[:, self.k - 1, None]
        inside, tied = distances < last - 1e-9, abs(distances - last) <= 1e-9
        votes = inside + tied * ((self.k - inside.sum(axis=1)) / tied.sum(axis=1))[:, None]
        if self.change != "equal votes":
            votes *= np.exp(-distances) if self.change == "steep votes" else 1 / (1 + distances)
        members = np.eye(self.training.n_classes)[self.training.labels]
        return 0.99 * (votes @ members) / votes.sum(axis=1, keepdims=True) + 0.01 * members.mean(0)


def errors(data: Linked, change: str, seed: int) -> list[list[float]]:
    split: list[Fold] = list(folds(data, seed))
    if change == "random folds":
        splitter = StratifiedKFold(3, shuffle=True, random_state=seed)
        for i, (train, test) in enumerate(splitter.split(data.ids, data.labels)):
            words = data.words[:, best_words(data.words[train], 100, data.labels[train])]
            graph = Graph(data.links, words, ids=data.ids)
            split[i] = replace(split[i], graph=graph, train=train, test=test)
    return [[fold.error(ICC(DenseKNN(change)))] for fold in split]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    data = [read_linqs(parser.parse_args().data, name) for name in ("cora", "citeseer")]
    with Parallel(2) as parallel:
        rows = [
            [
                name,
                *(
                    f"{np.mean(parallel(delayed(errors)(d, change, s) for s in SEEDS)):.1f}"
                    for d in data
                ),
            ]
            for name, change in VARIANTS.items()
        ]
    print_table("k-NN with full caution: % error", ["", "Cora", "CiteSeer"], rows)


if __name__ == "__main__":
    main()
