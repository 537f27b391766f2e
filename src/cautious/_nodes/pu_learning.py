"""Learning from positive and unlabelled nodes (PU learning), for `NodeClassifier(rest=...)`.

Some unlabelled nodes are sampled as pseudo-negatives, so the model learns the chance that a node is
labelled. If the labelled positives are like the others, that is the chance that it is positive,
times the label frequency: the share of positives that are labelled. That frequency is at least the
labelled share of the nodes that score highest. Taking it to be just that errs towards too many
positives.

References
----------
Elkan and Noto, "Learning Classifiers from Only Positive and Unlabeled Data", 2008.
"""

from dataclasses import dataclass

import numpy as np

from ..kernels._structures import Array, Int32s
from .folds import Folds

# More pseudo-negatives than these hardly sharpen the boundary.
_NEGATIVES_PER_POSITIVE = 20
_MIN_NEGATIVES = 20_000
_MAX_POSITIVE_SHARE = 1 / 3  # of the nodes: the unlabelled ones are mostly negative
_KNEE = 4  # the higher, the closer to 1 a probability follows its estimate before it levels off


def with_pseudo_negatives(labels: Int32s, negative_class: int, rng: np.random.Generator) -> Int32s:
    """Return a copy of `labels` in which a sample of the unlabelled nodes are negative."""
    n_wanted = max(_NEGATIVES_PER_POSITIVE * np.count_nonzero(labels >= 0), _MIN_NEGATIVES)
    labels = labels.copy()
    labels[rng.permutation(np.flatnonzero(labels < 0))[:n_wanted]] = negative_class
    return labels


@dataclass(frozen=True, eq=False)
class PUCorrection:
    """Turns the chance of being labelled, in the training sample, into that of being positive."""

    negative_class: int
    sampling_rate: float  # the share of the negatives that training saw
    label_frequency: float  # a lower bound

    @classmethod
    def of(cls, held_out: Array, folds: Folds) -> "PUCorrection":
        """Estimate the correction from the held-out nodes' probabilities."""
        negative = folds.negative_class
        assert negative is not None
        n_positives = np.count_nonzero(folds.labels != negative)
        sampling_rate = (len(folds.rows) - n_positives) / (folds.n_nodes - n_positives)

        ranked = folds.held_labels[np.argsort(held_out[:, negative], kind="stable")]
        hits = np.cumsum(ranked != negative)
        # One standard error is taken off, because the best of many prefixes is picked.
        best_precision = ((hits - np.sqrt(hits)) / np.arange(1, len(ranked) + 1)).max()
        estimate = float(_in_population(best_precision, sampling_rate))
        lowest = float(min(n_positives / folds.n_nodes / _MAX_POSITIVE_SHARE, 1))
        return cls(negative, float(sampling_rate), max(estimate, lowest))

    def __call__(self, probabilities: Array) -> Array:
        """Return corrected (nodes, classes) probabilities. Positive classes keep their ratios."""
        result = probabilities.astype(np.float64)
        result[:, self.negative_class] = 0
        labelled = result.sum(axis=1)
        positive = _in_population(labelled, self.sampling_rate) / self.label_frequency
        positive /= (1 + positive**_KNEE) ** (1 / _KNEE)
        result *= (positive / labelled)[:, None]
        result[:, self.negative_class] = np.maximum(1 - positive, 1e-12)
        return result.astype(np.float32)

    def weights(self, labels: Int32s) -> Array:
        """Return how many nodes each held-out one stands for, where a pseudo-negative is 1."""
        return np.where(labels == self.negative_class, 1, self.sampling_rate / self.label_frequency)


def _in_population(share: Array, sampling_rate: float) -> Array:
    """Convert the labelled share of the training sample to that of all the nodes."""
    return share * sampling_rate / (share * sampling_rate + np.maximum(1 - share, 1e-12))
