"""Naive Bayes over attributes and neighbours' labels."""

from dataclasses import dataclass

import numpy as np

from .._features.attributes import Block
from ..kernels import _backend, _checks
from ..kernels._reference.graph.bayes import share_bins, softmax
from ..kernels._structures import Classify, Flags, Floats
from .local_classifier import BaseClassifier, Trained, Training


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

    def _train(self, training: Training) -> Trained:
        relational = _checks.choice(self.relational, "relational", "multiset", "proportion")
        sizes = np.bincount(training.labels).astype(np.float64)
        models = {"flags": _bernoulli, "reals": _gaussian}
        return TrainedBayes(
            np.log(sizes / sizes.sum()),
            [models.get(b.kind, _multinomial)(b, training, sizes) for b in training.blocks],
            _multiset(training) if relational == "multiset" else _proportion(training),
        )


@dataclass(frozen=True, eq=False)
class Terms:
    """A present attribute x adds constant + linear * x + square * x**2 to each class's score."""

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


def _bernoulli(block: Block, training: Training, sizes: Floats) -> Terms:
    present = sizes[:, None] - training.by_class(block.missing)
    on = (training.by_class(block.values) + 1) / (present + 2)
    return Terms(np.log(on) - np.log1p(-on), np.log1p(-on))


def _multinomial(block: Block, training: Training, sizes: Floats) -> Terms:
    counts = training.by_class(block.values) + 1
    return Terms(np.log(counts / counts.sum(axis=1, keepdims=True)))


def _gaussian(block: Block, training: Training, sizes: Floats) -> Terms:
    n = sizes[:, None] - training.by_class(block.missing)
    sums, squares = training.by_class(block.values), training.by_class(block.values.power(2))
    n_all = np.maximum(n.sum(axis=0), 1)
    overall_mean = sums.sum(axis=0) / n_all
    overall = np.maximum(squares.sum(axis=0) / n_all - overall_mean**2, 0)
    mean = np.where(n > 0, sums / np.maximum(n, 1), overall_mean)
    scatter = np.maximum(squares - n * mean**2, 0)
    # One imagined example at the pooled variance keeps a class of one example from being a spike.
    pooled = (scatter.sum(axis=0) + overall) / (np.maximum(n - 1, 0).sum(axis=0) + 1)
    variance = (scatter + pooled) / np.maximum(n, 1) + 1e-9
    return Terms(mean / variance, -(np.log(variance) + mean**2 / variance) / 2, -0.5 / variance)


def _multiset(training: Training) -> Floats:
    """log P(a neighbour's class | class), for one unit of link weight."""
    n, n_channels, n_classes = training.counts.shape
    units = training.units[:, None]
    sums = training.by_class(training.counts.reshape(n, -1))
    draws = sums.reshape(n_classes, n_channels, n_classes) / units + 1
    terms = np.log(draws / draws.sum(axis=2, keepdims=True)) / units
    return np.ascontiguousarray(terms.reshape(n_classes, -1).T[:, None])


def _proportion(training: Training) -> Floats:
    """log P(a share's bin | class)."""
    bins = share_bins(training.counts, training.zeros).reshape(len(training.labels), -1)
    counts = np.stack([training.by_class(bins == b).T + 1 for b in range(3)], axis=1)
    return np.ascontiguousarray(np.log(counts / counts.sum(axis=1, keepdims=True)))


@dataclass(frozen=True, eq=False)
class TrainedBayes:
    log_prior: Floats
    attributes: list[Terms]
    links: Floats

    def prepare(self, blocks: list[Block], zeros: Flags) -> tuple[Floats, Classify]:
        base, shape = self.log_prior[None], (len(zeros), len(self.log_prior))
        for terms, block in zip(self.attributes, blocks, strict=True):
            base = base + terms.scores(block)
        # Large scores would swallow the last digits of the links' terms.
        base = base - base.max(axis=1, keepdims=True)
        # Without attributes one row serves every node.
        bootstrap, base = np.broadcast_to(softmax(base), shape), np.broadcast_to(base, shape)
        return bootstrap, _backend.active.BayesClassifier(base, self.links, zeros)
