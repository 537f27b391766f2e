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

from ..kernels._structures import Array, Flags, Floats
from ..kernels._thresholds import NO_SCOPE, NOTHING, Thresholds
from ._heuristics import HEURISTICS, wary_error
from ._ranks import LEVELS, Ranks, n_effective
from ._samples import Calibration, Recalibration, Scope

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

# Where a model has estimated each row's chance of being out of scope.
_TOLERATED_SHARE = 0.15  # of the target: less is within the noise, and not worth any coverage
_RISE_PER_DEVIATION = 0.4  # about the relative error of those chances, for `assurance`
#: A small estimate may be a false alarm, and should call few rows unfamiliar. So the share of the
#: traffic that the OOD threshold takes from the answers is at most this times the estimate squared.
_UNFAMILIAR_FACTOR = 4.0
_CUTS = np.arange(0, 1, 0.04)  # the shares of the answers that either threshold may give up


def ood_thresholds(
    scope: Scope, samples: Array, thresholds: Thresholds, target: float, z: float
) -> Floats:
    """Return `Thresholds.ood_score`.

    Its first entry is the lowest OOD threshold that keeps the error within `target`, counting every
    accepted out-of-scope row as wrong. `samples` and the other `thresholds` give the error of the
    rows in scope, and `z` is a margin in standard deviations.
    """
    ranks = Ranks(scope.samples)
    usual = np.array([ranks.quantiles[0], ranks.unfamiliar_score])
    can_compare = scope.has_own_scores and len(scope.ood_scores) >= HEURISTICS.min_ood_rows
    if not can_compare or thresholds.uncertainty[0] == NOTHING:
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


def estimated_share(scope: Scope) -> float:
    """Return the mean of any chances of being out of scope, without the plain outliers."""
    rows = scope.scoped
    if rows is None or min(len(rows), len(scope.samples)) < HEURISTICS.min_ood_rows:
        return 0.0
    weights = scope.weights * (rows["ood_score"] >= Ranks(scope.samples).unfamiliar_score)
    return float(weights @ rows["out_of_scope"] / max(weights.sum(), 1e-30))


def with_room_for_unknown_classes(
    calibration: Calibration, thresholds: Thresholds, target: float, z: float
) -> Thresholds:
    """Return the thresholds that answer most, given each row's chance of being out of scope.

    That chance counts as an error. The rest of the target is for the rows in scope, whose error
    falls with a tighter threshold on the uncertainty as the model's stated error does.
    """
    scope = calibration.scope
    assert scope is not None and scope.scoped is not None
    rows, weights = scope.scoped, scope.weights
    chances = rows["out_of_scope"].astype(np.float64)
    is_answered = _are_sure(rows, thresholds) & (rows["ood_score"] >= thresholds.ood_score[0])
    if len(rows) < HEURISTICS.min_ood_rows or not is_answered.any():
        return thresholds
    if estimated_share(scope) > HEURISTICS.most_out_of_scope:
        return thresholds._replace(ood_score=np.full(2, NO_SCOPE))
    unfamiliar = np.quantile(rows["ood_score"], np.mean(chances > 0.5))
    most_cut = _UNFAMILIAR_FACTOR * weights.sum() * np.average(chances, weights=weights) ** 2

    rows, weights, chances = rows[is_answered], weights[is_answered], chances[is_answered]
    chances = np.minimum(chances * (1 + _RISE_PER_DEVIATION * max(z, 0)), 1)
    if np.average(chances, weights=weights) <= _TOLERATED_SHARE * target:
        return thresholds
    in_scope_error = target  # which a threshold that binds has used up
    if thresholds.uncertainty[0] >= 1:
        of_samples = _errors_above(np.array([-np.inf]), calibration.samples, thresholds, z)
        in_scope_error = np.fmin(of_samples.item(), target)
    stated = (calibration.stated_error or Recalibration())(rows["uncertainty"].astype(np.float64))
    mistakes = weights * (1 - chances) * (stated + 1e-9)
    mistakes *= in_scope_error * (weights @ (1 - chances)) / max(mistakes.sum(), 1e-30)

    # A row is answered under each pair of thresholds up to those of its cell in this grid.
    highest = np.quantile(rows["uncertainty"], 1 - _CUTS, method="higher")
    lowest = np.quantile(rows["ood_score"], _CUTS, method="lower")
    cells = (-highest).searchsorted(-rows["uncertainty"], "right") - 1
    cells = cells * len(_CUTS) + lowest.searchsorted(rows["ood_score"], "right") - 1

    def sums_by_thresholds(terms: Floats) -> Floats:
        sums = np.bincount(cells, terms, len(_CUTS) ** 2).reshape(len(_CUTS), -1)
        return np.flip(np.flip(sums).cumsum(axis=0).cumsum(axis=1))

    answered, wrong = sums_by_thresholds(weights), sums_by_thresholds(weights * chances + mistakes)
    answered[(wrong > target * answered) | (answered[0, 0] - answered[0] > most_cut)] = 0
    i, j = np.unravel_index(answered.argmax(), answered.shape)
    most_uncertain, least_typical = highest[i], lowest[j] if j else -np.inf
    if not answered.any():
        most_uncertain, least_typical = NOTHING, NO_SCOPE
    return thresholds._replace(
        uncertainty=np.array([most_uncertain, thresholds.uncertainty[1]], np.float64),
        ood_score=np.maximum([least_typical, unfamiliar], thresholds.ood_score),
    )


def _are_sure(rows: Array, thresholds: Thresholds) -> Flags:
    """Return whether the thresholds on the uncertainty accept each new row."""
    highest = np.minimum(thresholds.of_class(rows["predicted"]), thresholds.uncertainty[0])
    return (rows["uncertainty"] <= highest) & (rows["predicted"] >= 0)


def _errors_above(candidates: Floats, samples: Array, thresholds: Thresholds, z: float) -> Floats:
    """Return the error of the answered samples whose OOD score reaches each candidate."""
    weights = np.where(_are_sure(samples, thresholds), samples["weight"], 0).astype(np.float64)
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
