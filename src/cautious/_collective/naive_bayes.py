"""Naive Bayes over attributes and neighbours' labels."""

from dataclasses import dataclass

import numpy as np

from .._features.attributes import Block
from ..kernels import _backend, _checks
from ..kernels._reference.graph.bayes import share_bins, softmax
from ..kernels._structures import Classify, Flags, Floats
from .local_classifier import BaseClassifier, LocalModel, Training

_N_BINS = 3  # of a class's share of the neighbours: zero, up to a half, or more


class NaiveBayes(BaseClassifier):
    """The naive Bayes base classifier of `ICC` and `PGCC`, with Laplace smoothing.

    Attributes of 0 and 1 are Bernoulli, as in the paper. Counts, texts and categories are
    multinomial, and other numbers Gaussian. A missing attribute or an unknown relational feature
    adds no term.

    Parameters
    ----------
    relational : {"multiset", "proportion"}
        ``"multiset"`` treats each neighbour's label as one draw, and is usually more accurate.
        Absent links add no term to it, so `absent_as_unknown` has no effect. ``"proportion"``
        gives the paper's features: each class's share of the neighbours (equation 1), as zero,
        up to a half, or more.

    Examples
    --------
    >>> from cautious import ICC
    >>> ICC(NaiveBayes(relational="proportion"))
    ICC(classifier=NaiveBayes(relational='proportion'))
    """

    def __init__(self, *, relational: str = "multiset") -> None:
        self.relational = relational

    def _train(self, training: Training) -> LocalModel:
        relational = _checks.choice(self.relational, "relational", "multiset", "proportion")
        sizes = np.bincount(training.labels).astype(np.float64)
        fitters = {"flags": _bernoulli, "reals": _gaussian}
        attributes = [
            fitters.get(block.kind, _multinomial)(block, training, sizes)
            for block in training.blocks
        ]
        links = _multiset(training) if relational == "multiset" else _proportion(training)
        return TrainedBayes(np.log(sizes / sizes.sum()), attributes, links)


@dataclass(frozen=True, eq=False)
class Terms:
    """The log likelihoods of one block of attributes. Each array is (classes, columns).

    A value x that is present adds ``constant + linear * x + square * x**2`` to a class's score.
    """

    linear: Floats
    constant: Floats | None = None
    square: Floats | None = None

    def scores(self, block: Block) -> Floats:
        scores = block.values @ self.linear.T
        if self.constant is not None:
            scores += self.constant.sum(axis=1) - block.missing @ self.constant.T
        if self.square is not None:
            scores += block.values.power(2) @ self.square.T
        return scores


@dataclass(frozen=True, eq=False)
class TrainedBayes:
    """A trained `NaiveBayes`."""

    log_prior: Floats
    attributes: list[Terms]  # for each block
    links: Floats  # log likelihoods, as (channels times neighbour's classes, bins, classes)

    def prepare(self, blocks: list[Block], zeros: Flags) -> tuple[Floats, Classify]:
        scores = self.log_prior[None]
        for terms, block in zip(self.attributes, blocks, strict=True):
            scores = scores + terms.scores(block)
        # Large scores would swallow the last digits of the links' terms.
        scores = scores - scores.max(axis=1, keepdims=True)
        # Without attributes one row serves every node.
        shape = len(zeros), len(self.log_prior)
        bootstrap = np.broadcast_to(softmax(scores), shape)
        classify = _backend.active.BayesClassifier(
            np.broadcast_to(scores, shape), self.links, zeros
        )
        return bootstrap, classify


def _bernoulli(block: Block, training: Training, sizes: Floats) -> Terms:
    n_present = sizes[:, None] - training.by_class(block.missing)
    chance = (training.by_class(block.values) + 1) / (n_present + 2)
    return Terms(linear=np.log(chance) - np.log1p(-chance), constant=np.log1p(-chance))


def _multinomial(block: Block, training: Training, sizes: Floats) -> Terms:
    counts = training.by_class(block.values) + 1
    return Terms(np.log(counts / counts.sum(axis=1, keepdims=True)))


def _gaussian(block: Block, training: Training, sizes: Floats) -> Terms:
    n_present = sizes[:, None] - training.by_class(block.missing)
    sums = training.by_class(block.values)
    squares = training.by_class(block.values.power(2))
    n_overall = np.maximum(n_present.sum(axis=0), 1)
    overall_mean = sums.sum(axis=0) / n_overall
    overall_variance = np.maximum(squares.sum(axis=0) / n_overall - overall_mean**2, 0)

    mean = np.where(n_present > 0, sums / np.maximum(n_present, 1), overall_mean)
    scatter = np.maximum(squares - n_present * mean**2, 0)
    degrees_of_freedom = np.maximum(n_present - 1, 0).sum(axis=0)
    pooled_variance = (scatter.sum(axis=0) + overall_variance) / (degrees_of_freedom + 1)
    # One pseudo-example at the pooled variance keeps a class of one example from being a spike.
    variance = (scatter + pooled_variance) / np.maximum(n_present, 1) + 1e-9
    return Terms(
        linear=mean / variance,
        constant=-(np.log(variance) + mean**2 / variance) / 2,
        square=-0.5 / variance,
    )


def _multiset(training: Training) -> Floats:
    """Return log P(a neighbour's class | class) for one unit of link weight, in a single bin."""
    n_nodes, n_channels, n_classes = training.counts.shape
    units = training.units[:, None]
    sums = training.by_class(training.counts.reshape(n_nodes, -1))
    draws = sums.reshape(n_classes, n_channels, n_classes) / units + 1
    terms = np.log(draws / draws.sum(axis=2, keepdims=True)) / units
    return np.ascontiguousarray(terms.reshape(n_classes, -1).T[:, None])


def _proportion(training: Training) -> Floats:
    """Return log P(the bin of a class's share of the neighbours | class)."""
    bins = share_bins(training.counts, training.zeros).reshape(len(training.labels), -1)
    counts = np.stack([training.by_class(bins == b).T + 1 for b in range(_N_BINS)], axis=1)
    return np.ascontiguousarray(np.log(counts / counts.sum(axis=1, keepdims=True)))
