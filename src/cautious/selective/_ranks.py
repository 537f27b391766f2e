"""Two-sample tests between the OOD scores of some traffic and those of the calibration samples.

They work on ranks, so they hold for any distribution of the scores.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtri

from ..kernels._structures import Array
from ._heuristics import HEURISTICS
from ._samples import Scope

#: The quantiles of the samples that a threshold may lie at. The first applies to any traffic.
LEVELS = np.r_[0.005, np.arange(1, 91) / 100]

#: To lie below fewer samples than this makes no row a plain outlier.
SAMPLES_FOR_OUTLIERS = 100

_SIDES: tuple[Literal["left"], Literal["right"]] = "left", "right"
_TAIL = 0.15  # of the samples: most out-of-scope rows rank among so many of the lowest
_TAIL_DEVIATIONS = 1.645  # a test at 5%, since a false alarm costs only some coverage
_OUTLIER_LEVEL = 1  # a row that scores below this level is plainly out of scope
_UNFAMILIAR_LEVEL = 2  # and an unsure row below this one is reported as "unfamiliar"
#: Standard deviations, which about half of the traffic out of scope gives. It is enough that the
#: samples cannot rule it out.
_FAR_RANK = 0.65
_FAR_DEVIATIONS = 2.5  # a test at under 1%, since an alarm stops every answer


class Shift(NamedTuple):
    """The results of two-sample tests between the OOD scores of some traffic and of the samples."""

    #: More of the traffic than of the samples is among the lowest scores.
    has_longer_tail: bool
    #: Even without its plain outliers, the traffic scores far lower. Rows in scope and out of scope
    #: then overlap too much to be counted, and an estimate would be wrong on the unsafe side.
    is_mostly_out_of_scope: bool


NO_SHIFT = Shift(has_longer_tail=False, is_mostly_out_of_scope=False)


class Ranks:
    """Calibration samples in order of OOD score. `quantiles` has the score at each of `LEVELS`."""

    def __init__(self, samples: Array) -> None:
        order = np.argsort(samples["ood_score"], kind="stable")
        scores = samples["ood_score"][order]
        self.scores = scores
        self.weights = samples["weight"][order].astype(float)
        self.is_wrong = samples["is_wrong"][order]
        self.n = n_effective(scores, self.weights)
        self.share_below = self.weights.cumsum() / self.weights.sum()
        self.quantiles = scores[np.searchsorted(self.share_below, LEVELS)].astype(float)
        self.outlier_score = float(self.quantiles[_OUTLIER_LEVEL])
        self.unfamiliar_score = float(self.quantiles[_UNFAMILIAR_LEVEL])

    def normal_ranks(self, ood_scores: Array) -> Array:
        """Return the rank of each score among the samples, as a quantile of the standard normal."""
        below = np.r_[0, self.share_below]
        lower, upper = (below[self.scores.searchsorted(ood_scores, side)] for side in _SIDES)
        return ndtri(((lower + upper) / 2).clip(0.25 / self.n, 1 - 0.25 / self.n))

    def compare(self, scope: Scope) -> Shift:
        """Test the traffic of a scope against these samples."""
        ood_scores, weights, improvement = scope.ood_scores, scope.weights, scope.improvement
        ranks = self.normal_ranks(ood_scores)
        variance = 1 / self.n + 1 / n_effective(ood_scores, weights)

        tail_excess = np.average(ranks - improvement < ndtri(_TAIL), weights=weights) - _TAIL
        tail_deviations = tail_excess / np.sqrt(_TAIL * (1 - _TAIL) * variance)

        # The improvement is only assumed, which is too little reason to stop every answer.
        is_inlier = ood_scores >= self.outlier_score
        is_far = False
        if np.count_nonzero(is_inlier) >= HEURISTICS.min_ood_rows:
            mean_rank = np.average(ranks[is_inlier], weights=weights[is_inlier])
            variance = 1 / self.n + 1 / n_effective(ood_scores[is_inlier], weights[is_inlier])
            error = np.sqrt(variance)
            is_lower = mean_rank < -min(_FAR_DEVIATIONS * error, scope.telling_drop)
            is_far = is_lower and mean_rank - 3 * error < -_FAR_RANK
        return Shift(bool(tail_deviations > _TAIL_DEVIATIONS), bool(is_far))


def n_effective(ood_scores: Array, weights: Array) -> float:
    """A tagger's decisions on one row are neighbours with equal scores, and count once."""
    weights = np.add.reduceat(weights, np.flatnonzero(np.diff(ood_scores, prepend=np.nan)))
    return float(weights.sum() ** 2 / np.square(weights).sum())
