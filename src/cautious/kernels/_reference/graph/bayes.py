"""Naive Bayes over neighbour label counts."""

import numpy as np

from ..._structures import Array, Flags, Floats, Int64s

# What is equal in theory stays equal whatever the order of summing, so that the backends break
# ties alike. That goes for two scores, and for a share of exactly a half.
_SCORE_TIE = 1e-10
_HALF = 0.5 + 1e-12


def share_bins(counts: Floats, zeros: Flags) -> Array:
    """Return each class's share as 0 (none), 1 (up to a half), 2 (more) or -1 (unknown).

    `counts` and the result are (nodes, channels, classes). `zeros` is as for `BayesClassifier`.
    """
    totals = counts.sum(axis=2, keepdims=True)
    bins = (counts > 0).astype(np.int8)
    bins[counts > _HALF * totals] = 2
    return np.where((totals > 0) | zeros[:, :, None], bins, -1)


def softmax(scores: Floats) -> Floats:
    """Return the softmax of each row, in which scores that all but tie with the top do tie."""
    gaps = scores - scores.max(axis=1, keepdims=True)
    odds = np.exp(np.where(gaps > -_SCORE_TIE, 0, gaps))
    return odds / odds.sum(axis=1, keepdims=True)


class BayesClassifier:
    """A `Classify` that adds the links' log likelihoods to those of the attributes.

    Parameters
    ----------
    base : (nodes, classes)
        Log prior plus the attributes' log likelihood, which no sweep changes.
    table : (channels * classes, bins, classes)
        Log likelihoods: one bin for the multiset model, three for the proportion model.
    zeros : (nodes, channels)
        Where having no counts means shares of zero, and not unknown ones.
    """

    def __init__(self, base: Floats, table: Floats, zeros: Flags) -> None:
        self.base = base
        self.table = table
        self.zeros = zeros

    def __call__(self, rows: Int64s, counts: Floats) -> Floats:
        n_features, n_bins, _ = self.table.shape
        scores = self.base[rows]
        if n_bins == 1:
            scores += counts.reshape(len(rows), n_features) @ self.table[:, 0]
        else:
            bins = share_bins(counts, self.zeros[rows]).reshape(len(rows), n_features)
            for share_bin in range(n_bins):
                scores += (bins == share_bin) @ self.table[:, share_bin]
        return softmax(scores)
