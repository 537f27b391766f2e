"""Out-of-scope detection: how much of the traffic belongs to no class, told without any label.

A row's rank in OOD score among the calibration samples, as a normal quantile, is a standard normal
for traffic like them. So traffic is taken as a mixture of two normals: rows in scope, which may be
a little easier or harder than the samples, and out-of-scope rows. Those are always predicted wrong,
so they are expected to rank as the wrong predictions do, or lower. The few that rank high hide
among the rest, and are counted from the many that rank low. The mixture's posterior is on a grid.

All of this is a heuristic, and its constants were chosen by measurement.

References
----------
Efron, "Size, Power and False Discovery Rates", 2007.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from ..kernels._structures import Array, Floats
from ..kernels._thresholds import NO_SCOPE, NOTHING, UNSCORED, Thresholds
from ._heuristics import HEURISTICS, wary_error
from ._ranks import LEVELS, Ranks, n_effective
from ._samples import Scope

#: The level below which an unsure row is reported as "unfamiliar".
_UNFAMILIAR_LEVEL = 2
#: The levels at which the traffic is counted.
_BINS = np.r_[1, 2:12:2, 12:40:4, 40:90:10]

# The grid: the share of the traffic that is out of scope, the centre of those rows' ranks, and the
# shift of the other rows' ranks.
_SHARES = np.array([0, 2, 4, 7, 10, 13, 16, 20, 24, 28, 33, 40, 50, 60, 75, 90, 99]) / 100
_CENTRES = np.linspace(-3, -0.3, 19)
_SHIFTS = np.linspace(-0.8, 0.8, 21)
#: Of out-of-scope rows' ranks, by their centre. Classes that are left out of a corpus show 0.6 to
#: 0.8, and the more where they are hard to tell from the rest.
_SPREADS = np.interp(_CENTRES, [-1.55, -1.2], [0.6, 0.71])
#: A model of few labels has blunter scores, and shows 0.7 to 1.05 for all but plain outliers.
_SPREADS_WITH_FEW_LABELS = np.interp(_CENTRES, [-3, -2.5], [0.6, 0.9])

# The prior.
_ODDS_OF_NONE = 50.0  # against each share, so that ordinary traffic loses no coverage by chance
_CENTRE_ERROR = 0.15  # the width of the prior on the centre
_CENTRE_TAIL = 0.2  # and its flat tail on the low side
_SHIFT_ERROR = 0.08  # likewise for the shift
_SHIFT_TAIL = 0.02
#: Where mistakes rank higher than this, they are hard rows and say little of out-of-scope ones.
_HIGHEST_CENTRE = -1.0
_DEFAULT_CENTRE = -2.0  # the rank of wrong predictions until there are some
_DEFAULT_CENTRE_WEIGHT = 3.0  # in samples

_HARDER = 2.0  # the log of the error rises so much for each unit that rows in scope rank lower
_MARGIN = 0.25  # standard deviations once some rows are out of scope, which few rows understate
_MOST_ROWS = 3000.0  # the normals are only roughly right, so more rows than this prove no more


def ood_thresholds(
    scope: Scope, samples: Array, thresholds: Thresholds, target: float, z: float
) -> Floats:
    """Return `Thresholds.ood_score`.

    Its first entry is the lowest OOD threshold that keeps the error within `target`, counting every
    accepted out-of-scope row as wrong. `samples` and the other `thresholds` give the error of the
    rows in scope, and `z` is a margin in standard deviations.
    """
    ranks = Ranks(scope.samples)
    usual = ranks.quantiles[[0, _UNFAMILIAR_LEVEL]]
    if (scope.ood_scores == UNSCORED).any():
        return np.full(2, NO_SCOPE)
    if len(scope.ood_scores) < HEURISTICS.min_ood_rows or thresholds.uncertainty[0] == NOTHING:
        return usual
    shift = ranks.compare(scope)
    if shift.is_mostly_out_of_scope and scope.stops_when_far:
        return np.full(2, NO_SCOPE)
    if not shift.has_longer_tail:
        return usual
    estimate = _estimate(ranks, scope, z)

    # The other thresholds have shown that all the answers in scope meet the target, and leaving
    # out the least typical ones does not make them worse.
    in_scope_error = _errors_above(ranks.quantiles, samples, thresholds, z)
    in_scope_error = np.fmin.accumulate(np.fmin(in_scope_error, target))
    shares = estimate.shares
    error = shares + (1 - shares) * estimate.difficulty * in_scope_error
    holds = (error <= target) | (shares <= HEURISTICS.negligible_out_of_scope * target)
    lowest = ranks.quantiles[holds].min(initial=NO_SCOPE)
    # Most unsure rows below a high threshold are in scope. So only the lowest are reported as not,
    # and no more of them than are surely there.
    reported = ranks.quantiles[min(np.searchsorted(LEVELS, estimate.least_share), len(LEVELS) - 1)]
    return np.array([lowest, max(min(lowest, reported), usual[1])])


def _errors_above(candidates: Floats, samples: Array, thresholds: Thresholds, z: float) -> Floats:
    """Return the error of the answered samples whose OOD score reaches each candidate."""
    highest = np.minimum(thresholds.of_class(samples["predicted"]), thresholds.uncertainty[0])
    is_answered = (samples["uncertainty"] <= highest) & (samples["predicted"] >= 0)
    weights = np.where(is_answered, samples["weight"], 0).astype(np.float64)
    bins = np.searchsorted(candidates, samples["ood_score"], "right")

    def sums_above(terms: Floats) -> Floats:
        return np.bincount(bins, terms, len(candidates) + 1)[::-1].cumsum()[::-1][1:]

    wrong = sums_above(weights * samples["is_wrong"])
    return wary_error(wrong, sums_above(weights), sums_above(weights**2), z)


class Estimate(NamedTuple):
    """What some traffic is made of."""

    shares: Floats  # above each of `Ranks.quantiles`, the share that is out of scope
    least_share: float  # of all the rows: two standard deviations below the estimate
    difficulty: float  # how many times as often as the samples the rows in scope are wrong


def _estimate(ranks: Ranks, scope: Scope, z: float) -> Estimate:
    """Fit the mixture to some traffic."""
    outside_above, inside_above, _ = _grid(scope.has_few_labels)
    posterior = _posterior(ranks, scope)
    by_centre = posterior.sum(axis=2)
    by_shift = posterior.sum(axis=1)

    mean = _SHARES @ by_centre @ outside_above
    variance = np.maximum(_SHARES**2 @ by_centre @ outside_above**2 - mean**2, 0)
    chance_of_any = by_shift[1:].sum()
    outside = mean + max(z, _MARGIN * chance_of_any**4) * np.sqrt(variance)
    inside = (1 - _SHARES) @ by_shift @ inside_above
    drop_in_rank = max(-(by_shift.sum(axis=0) @ _SHIFTS), 0)
    difficulty = float(np.exp(_HARDER * drop_in_rank))
    least = max(mean[0] - 2 * np.sqrt(variance[0]), 0)
    return Estimate(outside / (outside + inside), least / (mean[0] + inside[0]), difficulty)


def _posterior(ranks: Ranks, scope: Scope) -> Floats:
    """Return the chance of each point of the grid, with the shape (shares, centres, shifts)."""
    ood_scores, weights, improvement = scope.ood_scores, scope.weights, scope.improvement
    centre = _centre_of_mistakes(ranks)
    of_share = np.where(_SHARES, 1, _ODDS_OF_NONE)
    of_centre = _bell(_CENTRES - centre, _CENTRE_ERROR)
    of_centre[centre > _CENTRES] += _CENTRE_TAIL
    of_shift = _bell(_SHIFTS - improvement, _SHIFT_ERROR)
    # Rows in scope that rank far higher would let any mild shift pass for rows out of scope.
    of_shift[improvement + 2 * _SHIFT_ERROR > _SHIFTS] += _SHIFT_TAIL
    prior = of_share[:, None, None] * of_centre[:, None] * of_shift

    bins = np.searchsorted(ranks.quantiles[_BINS], ood_scores, "right")
    n = 1 / (1 / n_effective(ood_scores, weights) + 1 / ranks.n + 1 / _MOST_ROWS)
    counts = np.bincount(bins, weights * (n / weights.sum()), len(_BINS) + 1)
    *_, log_chances = _grid(scope.has_few_labels)
    fit = np.einsum("ij,j", log_chances, counts.astype(np.float32)).reshape(prior.shape)
    posterior = prior * np.exp(np.maximum(fit - fit.max(), -60))
    return posterior / posterior.sum()


def _centre_of_mistakes(ranks: Ranks) -> float:
    """Return the mean rank of the wrong predictions, as a normal quantile."""
    mistakes = ranks.weights / ranks.weights.mean() * ranks.is_wrong
    normal_ranks = ndtri(ranks.share_below - ranks.weights / ranks.weights.sum() / 2)
    total = (mistakes * normal_ranks).sum() + _DEFAULT_CENTRE * _DEFAULT_CENTRE_WEIGHT
    centre = total / (mistakes.sum() + _DEFAULT_CENTRE_WEIGHT)
    return float(min(max(centre, _CENTRES[0]), _HIGHEST_CENTRE))


@cache
def _grid(has_few_labels: bool) -> tuple[Floats, Floats, Array]:
    """Return the shares of rows out of scope and in scope above each level, and bins' log chances.

    Their shapes are (centres, levels), (shifts, levels) and (points of the grid, bins).
    """
    edges = ndtri(LEVELS)
    spreads = _SPREADS_WITH_FEW_LABELS if has_few_labels else _SPREADS
    outside = ndtr((_CENTRES[:, None] - edges) / spreads[:, None])
    inside = ndtr(_SHIFTS[:, None] - edges)
    shares = _SHARES[:, None, None, None]
    above = shares * outside[:, None, _BINS] + (1 - shares) * inside[:, _BINS]
    log_chances = np.log(1e-4 - np.diff(above, prepend=1, append=0))
    return outside, inside, log_chances.reshape(-1, len(_BINS) + 1).astype(np.float32)


def _bell(gaps: Floats, width: float) -> Floats:
    return np.exp(-0.5 * (gaps / width) ** 2)
