"""Explaining away: what a neighbour's attributes say of a node, given its other neighbours.

A shop with two disputed sales points less to a customer once two others are known to be frauds. So
a node's attributes predict the shares of the classes around it, and how its neighbours' classes
vary together. It then tells each of them what is left to expect, as in belief propagation. Sure
guesses count as labels, as they do in cautious collective classification.
"""

from dataclasses import dataclass

import numpy as np

from ..kernels._structures import Array, Int64s
from .features import SUMMARISED
from .folds import Runs, class_sums
from .propagation import Relation, Spreader
from .ridge import Linear

_MOST_ROWS, _FEWEST_ROWS = 20_000, 100
_CHANCE = 4  # standard errors, on nodes that the estimate has not seen
_SURE = 0.5  # a guess counts as a label if it has under this share of the prior's Gini impurity
_LEAST_SHARE, _MOST_CORRELATION, _LEAST_FREEDOM = 0.01, 0.9, 0.05  # no one message is certain


@dataclass(frozen=True, eq=False)
class Beliefs:
    shares: Linear  # of each class among a node's neighbours
    covariance: Linear  # of two neighbours' classes about those shares, summed over the classes

    @classmethod
    def of(
        cls, table: Array, spreader: Spreader, runs: Runs, rng: np.random.Generator
    ) -> "Beliefs | None":
        """None unless some nodes' neighbours are less alike than chance."""
        if spreader.links is None or runs.rest is not None:
            return None
        nodes = np.sort(rng.permutation(runs.n_nodes)[:_MOST_ROWS])
        counts = _counts(spreader, runs.last().labelled(), nodes)
        if len(at := np.flatnonzero(class_sums(counts) > 1)) < _FEWEST_ROWS:
            return None
        at, X = rng.permutation(at), table[nodes, :SUMMARISED]
        first, second = np.array_split(at, 2)
        trial = cls._fit(X[first], counts[first])
        products = _products(counts[second], trial.shares(X[second]))
        products = products[trial.covariance(X[second]) < 0]
        if products.sum() >= -_CHANCE * np.linalg.norm(products):
            return None
        return cls._fit(X, _counts(spreader, runs.labelled(), nodes))

    @classmethod
    def _fit(cls, X: Array, counts: Array) -> "Beliefs":
        known = class_sums(counts)
        shares = _regress(X, counts, known)
        return cls(shares, _regress(X, _products(counts, shares(X)), known * (known - 1)))

    def __call__(self, table: Array, spreader: Spreader, guesses: Array, prior: Array) -> Array:
        """The sum of each node's messages. `guesses` have the visible labels put in."""
        X, relation = table[:, :SUMMARISED], _pattern(spreader)
        shares = self.shares(X).clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
        lowest = -1 / np.maximum(relation.degrees - 1, 1)[:, None, None]
        correlation = self.covariance(X) / class_sums(shares * (1 - shares))
        correlation = correlation.clip(lowest, _MOST_CORRELATION)
        is_sure = 1 - class_sums(guesses**2) < _SURE * (1 - prior @ prior)
        labels = is_sure & (guesses == guesses.max(axis=2, keepdims=True))
        counts = _counts(spreader, labels, spreader.nodes)
        known = class_sums(counts)

        def received(is_counted: int, is_own_class: int) -> Array:
            others = known - is_counted
            freedom = np.maximum(1 + (others - 1) * correlation, _LEAST_FREEDOM)
            expected = shares + correlation * (counts - is_own_class - others * shares) / freedom
            odds = np.log(expected.clip(_LEAST_SHARE, 1 - _LEAST_SHARE) / prior)
            return spreader.sum(relation, spreader.send(odds)).reshape(odds.shape)

        return np.where(labels, received(1, 1), np.where(is_sure, received(1, 0), received(0, 0)))

    def last_run(self) -> "Beliefs":
        return Beliefs(self.shares.last_run(), self.covariance.last_run())


def _pattern(spreader: Spreader) -> Relation:
    assert spreader.links
    return Relation.of(spreader.links._replace(weights=None))


def _counts(spreader: Spreader, labels: Array, nodes: Int64s) -> Array:
    counts = spreader.sum(_pattern(spreader), spreader.send(labels), nodes)
    return counts.reshape(len(nodes), *labels.shape[1:])


def _products(counts: Array, shares: Array) -> Array:
    """Over the ordered pairs of each node's known neighbours, the products of their errors."""
    known = class_sums(counts)
    squares = counts * (1 - shares) ** 2 + (known - counts) * shares**2
    return class_sums((counts - known * shares) ** 2 - squares)


def _regress(X: Array, sums: Array, weights: Array) -> Linear:
    """For each run, least squares for the means of which `sums` has so many."""
    X = np.c_[X, np.ones(len(X))]
    solved = [
        np.linalg.solve(X.T @ (X * own) + np.eye(X.shape[1]), X.T @ total)
        for total, own in zip(sums.swapaxes(0, 1), weights.swapaxes(0, 1), strict=True)
    ]
    weights = np.stack(solved, axis=1).astype(np.float32)
    return Linear(weights[:-1], weights[-1])
