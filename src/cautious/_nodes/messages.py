"""Explaining away: what a neighbour's attributes say of a node, given its other neighbours.

A shop with two disputed sales points less to a customer once two others are known to be frauds. So
a node's attributes predict the shares of the classes around it, and how its neighbours' classes
vary together. It then sends each neighbour a message with what is left to expect, as in belief
propagation. Confident predictions count as labels, as in cautious collective classification.
"""

from dataclasses import dataclass

import numpy as np

from ..kernels._structures import Array, Int64s
from .arrays import class_sums
from .features import SUMMARISED
from .folds import Folds
from .propagation import Neighborhood, Propagator
from .ridge import Linear

_MAX_ROWS = 20_000  # nodes sampled to fit the two regressions
_MIN_ROWS = 100  # of those, with two labelled neighbours or more
_SIGNIFICANCE = 4  # standard errors, on nodes that the estimate has not seen
_CONFIDENT_IMPURITY = 0.5  # a prediction counts as a label below this share of the prior's Gini
# These keep any one message from being certain.
_MIN_SHARE = 0.01
_MAX_CORRELATION = 0.9
_MIN_DESIGN_EFFECT = 0.05


@dataclass(frozen=True, eq=False)
class MessageModel:
    """Two regressions from a node's dense columns to the classes of its neighbours."""

    shares: Linear  # of each class among them
    covariance: Linear  # of two neighbours' classes about those shares, summed over the classes

    @classmethod
    def of(
        cls, table: Array, propagator: Propagator, folds: Folds, rng: np.random.Generator
    ) -> "MessageModel | None":
        """Fit the model, or return None unless some nodes' neighbours are less alike than chance.

        One half of a sample says which nodes those are, and the other half tests it.
        """
        if propagator.links is None or folds.negative_class is not None:
            return None
        nodes = np.sort(rng.permutation(folds.n_nodes)[:_MAX_ROWS])
        counts = _neighbor_counts(propagator, folds.last().label_indicators(), nodes)
        with_pairs = np.flatnonzero(class_sums(counts) > 1)
        if len(with_pairs) < _MIN_ROWS:
            return None
        X = table[nodes, :SUMMARISED]
        train, test = np.array_split(rng.permutation(with_pairs), 2)
        trial = cls._fit(X[train], counts[train])
        products = _residual_products(counts[test], trial.shares(X[test]))
        products = products[trial.covariance(X[test]) < 0]
        if products.sum() >= -_SIGNIFICANCE * np.linalg.norm(products):
            return None
        return cls._fit(X, _neighbor_counts(propagator, folds.label_indicators(), nodes))

    @classmethod
    def _fit(cls, X: Array, counts: Array) -> "MessageModel":
        n_labelled = class_sums(counts)
        n_pairs = n_labelled * (n_labelled - 1)
        shares = _regress_means(X, counts, n_labelled)
        return cls(shares, _regress_means(X, _residual_products(counts, shares(X)), n_pairs))

    def __call__(self, table: Array, propagator: Propagator, clamped: Array, prior: Array) -> Array:
        """Return the sum of the messages to each node, as log odds of (nodes, folds, classes).

        `clamped` has the current probabilities, with the visible labels put in.
        """
        X = table[:, :SUMMARISED]
        neighborhood = _unweighted(propagator)
        shares = self.shares(X).clip(_MIN_SHARE, 1 - _MIN_SHARE)
        lowest_possible = -1 / np.maximum(neighborhood.degrees - 1, 1)[:, None, None]
        correlation = self.covariance(X) / class_sums(shares * (1 - shares))
        correlation = correlation.clip(lowest_possible, _MAX_CORRELATION)

        is_confident = 1 - class_sums(clamped**2) < _CONFIDENT_IMPURITY * (1 - prior @ prior)
        is_label = is_confident & (clamped == clamped.max(axis=2, keepdims=True))
        counts = _neighbor_counts(propagator, is_label, propagator.nodes)
        n_labelled = class_sums(counts)

        def received(in_total: int, in_class: int) -> Array:
            """Sum the messages to a node that added so much to each sender's total and count."""
            n_others = n_labelled - in_total
            design_effect = np.maximum(1 + (n_others - 1) * correlation, _MIN_DESIGN_EFFECT)
            expected = (
                shares + correlation * (counts - in_class - n_others * shares) / design_effect
            )
            log_odds = np.log(expected.clip(_MIN_SHARE, 1 - _MIN_SHARE) / prior)
            return propagator.sum(neighborhood, propagator.send(log_odds)).reshape(log_odds.shape)

        # A message must leave out its receiver, which can have been counted in three ways.
        as_this_class = received(in_total=1, in_class=1)
        as_another_class = received(in_total=1, in_class=0)
        uncounted = received(in_total=0, in_class=0)
        return np.where(
            is_label, as_this_class, np.where(is_confident, as_another_class, uncounted)
        )

    def last_fold(self) -> "MessageModel":
        return MessageModel(self.shares.last_fold(), self.covariance.last_fold())


def _unweighted(propagator: Propagator) -> Neighborhood:
    assert propagator.links
    return Neighborhood.of(propagator.links._replace(weights=None))


def _neighbor_counts(propagator: Propagator, indicators: Array, nodes: Int64s) -> Array:
    """Return how many neighbours of `nodes` have each label, as (nodes, folds, classes)."""
    counts = propagator.sum(_unweighted(propagator), propagator.send(indicators), nodes)
    return counts.reshape(len(nodes), *indicators.shape[1:])


def _residual_products(counts: Array, shares: Array) -> Array:
    """Sum the products of residuals over the ordered pairs of each node's labelled neighbours.

    That is the square of the residuals' sum, less the sum of their squares.
    """
    n_labelled = class_sums(counts)
    squares = counts * (1 - shares) ** 2 + (n_labelled - counts) * shares**2
    return class_sums((counts - n_labelled * shares) ** 2 - squares)


def _regress_means(X: Array, sums: Array, sizes: Array) -> Linear:
    """Fit ``sums / sizes`` in each fold, by ridge regression with rows weighted by `sizes`."""
    X = np.c_[X, np.ones(len(X))]
    solutions = [
        np.linalg.solve(X.T @ (X * sizes[:, fold]) + np.eye(X.shape[1]), X.T @ sums[:, fold])
        for fold in range(sums.shape[1])
    ]
    weights = np.stack(solutions, axis=1).astype(np.float32)
    return Linear(weights[:-1], weights[-1])
