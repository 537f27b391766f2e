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
        self.change = change
        self.k = k

    def _train(self, training: Training) -> "DenseKNN":
        self.training = training
        return self

    def prepare(self, blocks: list[Any], zeros: np.ndarray) -> tuple[np.ndarray, Any]:
        query = blocks[0].values.toarray()
        train = self.training.blocks[0].values.toarray()
        n_common = query @ train.T
        query_lengths = query.sum(axis=1)[:, None]
        train_lengths = train.sum(axis=1)
        if self.change == "cosine":
            cosines = n_common / np.sqrt(np.maximum(query_lengths * train_lengths, 1))
            by_words = 2 * train_lengths.mean() * (1 - cosines)
        else:
            by_words = query_lengths + train_lengths - 2 * n_common
        train_shares, is_train_known = to_shares(self.training.counts, self.training.zeros)

        def classify(rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
            shares, is_known = to_shares(counts, zeros[rows])
            by_links = sum(
                self.link_distances(
                    shares[:, c], is_known[:, c], train_shares[:, c], is_train_known[:, c]
                )
                for c in range(is_known.shape[1])
            )
            return self.vote(by_words[rows] + by_links)

        return self.vote(by_words), classify

    def link_distances(
        self, query: Any, is_query_known: Any, train: Any, is_train_known: Any
    ) -> np.ndarray:
        """Return (queries, training nodes) distances between one channel's class shares."""
        metric = "sqeuclidean" if self.change == "squared" else "cityblock"
        distances = cdist(query, train, metric)
        if self.change == "skip":
            return np.where(is_query_known[:, None] & is_train_known, distances, 0)
        distances[:, ~is_train_known] = distances[:, is_train_known].mean(axis=1, keepdims=True)
        distinct, counts = np.unique(train[is_train_known], axis=0, return_counts=True)
        expected = counts @ cdist(distinct, train, metric) / counts.sum()
        distances[~is_query_known] = expected[is_train_known].mean()
        if self.change == "per node":
            distances[np.ix_(~is_query_known, is_train_known)] = expected[is_train_known]
        return distances

    def vote(self, distances: np.ndarray) -> np.ndarray:
        """Return class probabilities from the k nearest. Tied nodes share the last places."""
        if self.change == "earlier":
            distances = distances + 1e-8 * np.arange(distances.shape[1])
        kth = np.partition(distances, self.k - 1, axis=1)[:, self.k - 1, None]
        is_nearer = distances < kth - 1e-9
        is_tied = abs(distances - kth) <= 1e-9
        tied_vote = (self.k - is_nearer.sum(axis=1)) / is_tied.sum(axis=1)
        votes = np.where(is_tied, tied_vote[:, None], 0)
        votes[is_nearer] += 1
        if self.change == "steep votes":
            votes *= np.exp(-distances)
        elif self.change != "equal votes":
            votes *= 1 / (1 + distances)
        members = np.eye(self.training.n_classes)[self.training.labels]
        return 0.99 * (votes @ members) / votes.sum(axis=1, keepdims=True) + 0.01 * members.mean(0)


def errors(data: Linked, change: str, seed: int) -> list[list[float]]:
    """Return the error in each fold of one split."""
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
    folder = parser.parse_args().data
    datasets = [read_linqs(folder, name) for name in ("cora", "citeseer")]
    rows = []
    with Parallel(2) as parallel:
        for name, change in VARIANTS.items():
            row = [name]
            for data in datasets:
                by_seed = parallel(delayed(errors)(data, change, seed) for seed in SEEDS)
                row.append(f"{np.mean(by_seed):.1f}")
            rows.append(row)
    print_table("k-NN with full caution: % error", ["", "Cora", "CiteSeer"], rows)


if __name__ == "__main__":
    main()
