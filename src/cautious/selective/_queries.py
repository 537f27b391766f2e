"""Query strategies for active learning: a varied handful of uncertain rows to label next.

A row's *cover* is its similarity to the nearest row that is labelled or already picked.

References
----------
Wei, Iyer and Bilmes, "Submodularity in Data Subset Selection and Active Learning", 2015.
Scheffer, Decomain and Wrobel, "Active Hidden Markov Models for Information Extraction", 2001.
"""

from typing import NamedTuple

import numpy as np

from ..kernels._structures import Array, Flags, Int64s

_MAX_CANDIDATES = 3000  # they are compared in pairs
_MAX_PICKS = 1000  # beyond these, uncertainty alone chooses as well
#: With fewer labels than this to a class, uncertainty says little, and classes may be unseen.
_THIN_CLASS = 5.0
_LEAST_COVERING = 0.2  # of the picks, in case a class is still to be found


class Similarities(NamedTuple):
    """How like each other some rows are. Similarities are at most 1."""

    similarity: Array  # (rows, rows)
    covered: Array  # (rows,): the cover that labelled rows give
    is_blank: Flags  # (rows,): whether the row has nothing to compare


def candidates(uncertainty: Array, rng: np.random.Generator, most: int = _MAX_CANDIDATES) -> Int64s:
    """Return the positions of up to `most` rows, drawn in proportion to their uncertainty."""
    waiting_times = rng.exponential(size=len(uncertainty)) / (uncertainty + 1e-9)
    return np.sort(np.argsort(waiting_times)[:most])


def pick(uncertainty: Array, chosen: Int64s, similarity: Array, covered: Array, n: int) -> Int64s:
    """Return the positions of `n` rows: those of `covering`, and then the most uncertain.

    Parameters
    ----------
    uncertainty : array of shape (rows,)
    chosen : array of shape (candidates,)
        The candidates' positions among the rows.
    similarity : array of shape (candidates, candidates)
    covered : array of shape (candidates,)
    """
    picks = covering(uncertainty[chosen], similarity, covered, n)
    return completed(chosen[picks], uncertainty, n)


def covering(weights: Array, similarity: Array, covered: Array, n: int) -> list[int]:
    """Return up to `n` candidates, each of which most raises the weighted sum of the covers.

    This is lazy greedy facility location. It stops once no candidate adds any cover.
    """
    weights = weights.astype(np.float32)
    gains = np.maximum(similarity - covered, 0) @ weights
    picks = []
    for _ in range(min(n, len(weights), _MAX_PICKS)):
        while True:  # gains only fall, so one that is still the best when refreshed is the best
            best = int(gains.argmax())
            gains[best] = min(gains[best], np.maximum(similarity[best] - covered, 0) @ weights)
            if gains.argmax() == best:
                break
        if gains[best] <= 0:
            break
        picks.append(best)
        covered = np.maximum(covered, similarity[best])
        gains[best] = 0
    return picks


def n_covering(n: int, class_sizes: Array, rng: np.random.Generator) -> int:
    """Return how many of `n` picks should cover the pool, given each class's number of labels."""
    if len(class_sizes) < 2:
        return n
    share = min(_THIN_CLASS / class_sizes.mean(), 1) ** 2
    return int(n * max(share, _LEAST_COVERING) + rng.random())


def contested(
    runner_up_odds: Array, similarity: Array, covered: Array, picks: list[int], n: int
) -> list[int]:
    """Return `picks`, filled up to `n` with the candidates that have the smallest margins.

    `runner_up_odds` is the second probability over the first. It counts for less in a candidate
    that is already covered.
    """
    picks = list(picks)
    odds = runner_up_odds.copy()
    odds[picks] = 0
    covered = np.maximum(covered, similarity[picks].max(axis=0, initial=0))
    while len(picks) < min(n, _MAX_PICKS):
        worth = odds * (1 - covered)
        best = int(worth.argmax())
        if worth[best] <= 0:
            break
        picks.append(best)
        covered = np.maximum(covered, similarity[best])
        odds[best] = 0
    return picks


def completed(picks: Int64s, uncertainty: Array, n: int) -> Int64s:
    """Return `picks`, filled up to `n` with the most uncertain of the other rows."""
    others = np.argsort(-uncertainty, kind="stable")
    return np.r_[picks, others[~np.isin(others, picks)]][:n]
