"""Learning from positives alone.

Unlabelled nodes are drawn to stand for the rest, so the model learns the chance that a node is
labelled. If the labelled positives are like the others, that is the chance that it is positive,
times the share of positives that are labelled. That share is at least the labelled share of the
nodes that score highest. Taking it to be just that errs towards too many positives.

References
----------
Elkan and Noto, "Learning Classifiers from Only Positive and Unlabeled Data", 2008.
"""

from dataclasses import dataclass

import numpy as np

from ..kernels._structures import Array, Int32s
from .folds import Runs

_DRAWN_FOR_EACH, _FEWEST_DRAWN = 20, 20_000  # more of the rest hardly sharpen the boundary
_MOST_POSITIVES = 1 / 3  # of the nodes: the unlabelled are mostly of the rest
_KNEE = 4  # the higher, the closer to 1 a probability follows its estimate before it levels off


def with_drawn(labels: Int32s, rest: int, rng: np.random.Generator) -> Int32s:
    n_wanted = max(_DRAWN_FOR_EACH * np.count_nonzero(labels >= 0), _FEWEST_DRAWN)
    labels = labels.copy()
    labels[rng.permutation(np.flatnonzero(labels < 0))[:n_wanted]] = rest
    return labels


@dataclass(frozen=True, eq=False)
class Rest:
    label: int
    drawn: float  # the share of the rest that training saw
    labelled: float  # the share of the positives that are labelled, at the least

    @classmethod
    def of(cls, held_out: Array, runs: Runs) -> "Rest":
        assert runs.rest is not None
        n_positives = np.count_nonzero(runs.labels != runs.rest)
        drawn = (len(runs.rows) - n_positives) / (runs.n_nodes - n_positives)
        ranked = runs.labels[runs.is_held][np.argsort(held_out[:, runs.rest], kind="stable")]
        found, sizes = np.cumsum(ranked != runs.rest), np.arange(1, len(ranked) + 1)
        shares = ((found - np.sqrt(found)) / sizes).max()  # less a standard error, for picking one
        least = min(n_positives / runs.n_nodes / _MOST_POSITIVES, 1)
        return cls(runs.rest, float(drawn), max(float(_thinned(shares, drawn)), float(least)))

    def __call__(self, probabilities: Array) -> Array:
        """From the chance of being labelled, in training's sample, to that of being positive."""
        result = probabilities.astype(np.float64)
        result[:, self.label] = 0
        total = result.sum(axis=1)
        positive = _thinned(total, self.drawn) / self.labelled
        positive /= (1 + positive**_KNEE) ** (1 / _KNEE)
        result *= (positive / total)[:, None]
        result[:, self.label] = np.maximum(1 - positive, 1e-12)
        return result.astype(np.float32)

    def weights(self, labels: Int32s) -> Array:
        """How many nodes each held-out one stands for, in units of a drawn one."""
        return np.where(labels == self.label, 1, self.drawn / self.labelled)


def _thinned(share: Array, drawn: float) -> Array:
    """A share of the sample, as a share of all the nodes."""
    return share * drawn / (share * drawn + np.maximum(1 - share, 1e-12))
