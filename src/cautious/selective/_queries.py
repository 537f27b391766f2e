"""Choosing a varied handful of doubtful items to label.

References
----------
Wei, Iyer and Bilmes, "Submodularity in Data Subset Selection and Active Learning", 2015.
Scheffer, Decomain and Wrobel, "Active Hidden Markov Models for Information Extraction", 2001.
"""

from typing import NamedTuple

import numpy as np

from ..kernels._structures import Array, Flags, Int64s

_MAX_CANDIDATES, _MAX_PICKS = 3000, 1000
#: With fewer labels than this to a class, the model's doubts say little, and classes may be unseen.
_THIN_CLASS = 5.0
_LEAST_COVERING = 0.2  # of the picks, in case a class is still to be found


class Similarities(NamedTuple):
    """Similarities are at most 1."""

    similarity: Array  # (documents, documents)
    covered: Array  # each one's similarity to the nearest that is learned
    is_blank: Flags


def candidates(doubt: Array, rng: np.random.Generator, most: int = _MAX_CANDIDATES) -> Int64s:
    """As many items as `pick` can compare, drawn in proportion to their doubt."""
    return np.sort(np.argsort(rng.exponential(size=len(doubt)) / (doubt + 1e-9))[:most])


def pick(doubt: Array, chosen: Int64s, similarity: Array, covered: Array, n: int) -> Int64s:
    """Positions of n items, best first.

    Each pick is the candidate that most raises how well the doubtful candidates are covered, an
    item's cover being its similarity to the nearest that is labelled or picked. Once that is
    spent, the rest follow in order of doubt.

    Parameters
    ----------
    doubt : (items,)
    chosen : (candidates,) their positions among the items
    similarity : (candidates, candidates)
    covered : (candidates,) the cover that labelled items already give
    """
    return completed(chosen[covering(doubt[chosen], similarity, covered, n)], doubt, n)


def covering(weights: Array, similarity: Array, covered: Array, n: int) -> list[int]:
    """Up to n candidates, by greedy facility location: the picks of `pick` that add any cover."""
    weights, picks = weights.astype(np.float32), []
    gains = np.maximum(similarity - covered, 0) @ weights
    for _ in range(min(n, len(weights), _MAX_PICKS)):
        while True:  # gains only fall, so one that is still the best when refreshed is the best
            best = int(gains.argmax())
            gains[best] = min(gains[best], np.maximum(similarity[best] - covered, 0) @ weights)
            if gains.argmax() == best:
                break
        if gains[best] <= 0:
            break
        picks.append(best)
        covered, gains[best] = np.maximum(covered, similarity[best]), 0
    return picks


def n_covering(n: int, sizes: Array, rng: np.random.Generator) -> int:
    """How many of n picks should cover the pool, given each class's number of labels."""
    if len(sizes) < 2:
        return n
    share = min(_THIN_CLASS / sizes.mean(), 1) ** 2
    return int(n * max(share, _LEAST_COVERING) + rng.random())


def contested(
    rivalry: Array, similarity: Array, covered: Array, picks: list[int], n: int
) -> list[int]:
    """`picks`, and up to n in all of the candidates that lie most between two classes.

    `rivalry` is the runner-up's probability over the best. It counts for less in a candidate that
    is like one that is labelled or picked.
    """
    picks, rivalry = [*picks], rivalry.copy()
    covered, rivalry[picks] = np.maximum(covered, similarity[picks].max(axis=0, initial=0)), 0
    while len(picks) < min(n, _MAX_PICKS):
        best = int((worth := rivalry * (1 - covered)).argmax())
        if worth[best] <= 0:
            break
        picks.append(best)
        covered, rivalry[best] = np.maximum(covered, similarity[best]), 0
    return picks


def completed(picks: Int64s, doubt: Array, n: int) -> Int64s:
    """The picks, and then the other items in order of doubt, up to n."""
    rest = np.argsort(-doubt, kind="stable")
    return np.r_[picks, rest[~np.isin(rest, picks)]][:n]
