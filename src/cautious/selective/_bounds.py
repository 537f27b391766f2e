"""The rules for thresholds that have a proof.

Each assumes that the calibration samples and the rows to be answered are independent draws from one
distribution, and that the model was fitted on neither. The proofs are for samples of equal weight.
Unequal weights enter through Kish's effective sample size, which is an approximation.

References
----------
Angelopoulos, Bates, Candès, Jordan and Lei, "Learn then Test: Calibrating Predictive Algorithms to
Achieve Risk Control", 2021.
Sadinle et al., "Least Ambiguous Set-Valued Classifiers With Bounded Error Levels", 2019.
Vovk, "Conditional Validity of Inductive Conformal Predictors", 2012.
Wiens, "A Fixed Sequence Bonferroni Procedure for Testing Multiple Endpoints", 2003.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrin, betainc

from ..kernels._structures import Array, Floats
from ..kernels._thresholds import NOTHING

#: So that a share which equals its limit on paper also does in floating point.
ROUNDING = 1e-12

# The next three set the order of the tests. They decide the power, and any values would be valid.
#: The first test is on just enough samples to allow this many mistakes: about 90 at 5%.
_FIRST_MISTAKES = 1
#: Of the significance level. The rest is shared among the later starts.
_FIRST_SHARE = 0.6
#: Tests lie one mistake apart, or this share of the mistakes once that is more.
_FINEST_STEP = 0.01


class RiskCurve(NamedTuple):
    """The answers and mistakes among the samples, at every threshold that tells samples apart."""

    thresholds: Floats  # the distinct uncertainties, rising
    n_answered: Floats  # the effective number of samples at or below each threshold
    n_wrong: Floats  # and of mistakes among them

    @classmethod
    def of(cls, uncertainty: Array, is_wrong: Array, weights: Array) -> "RiskCurve":
        """Sort samples, given as three arrays of one length, with positive weights."""
        order = np.argsort(uncertainty)
        ordered = uncertainty[order].astype(np.float64)
        weights = weights[order].astype(np.float64)
        ends_tie = np.diff(ordered, append=np.inf) > 0
        n_wrong, n_answered = effective_counts(
            (weights * is_wrong[order]).cumsum()[ends_tie],
            weights.cumsum()[ends_tie],
            np.square(weights).cumsum()[ends_tie],
        )
        return cls(ordered[ends_tie], n_answered, n_wrong)


def effective_counts(wrong: Array, total: Array, squares: Array) -> tuple[Floats, Floats]:
    """Return the mistakes and the samples that weighted samples are worth, by Kish's formula.

    The arguments are sums of the mistakes' weights, of all weights, and of all squared weights.
    With equal weights the results are the plain counts. With no samples they are NaN.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        samples_per_weight = np.divide(total, squares)
    return wrong * samples_per_weight, total * samples_per_weight


def conformal_error(n_wrong: Array, n: Array) -> Floats:
    """Return the share of mistakes if one more sample came, and was wrong."""
    return (n_wrong + 1) / (n + 1)


def binomial_p_values(n_wrong: Array, n: Array, target: Array | float) -> Floats:
    """Return the chance of at most `n_wrong` mistakes in `n`, if the error were `target`.

    This is the binomial distribution function, in the form that also takes fractional counts.
    """
    n_right = n - n_wrong
    p_values = betainc(np.maximum(n_right, ROUNDING), n_wrong + 1, 1 - target)
    return np.where(n_right > ROUNDING, p_values, 1.0)


def certified_threshold(curve: RiskCurve, target: float, significance: float) -> float:
    """Return the highest threshold that exact tests accept, or `NOTHING`.

    The error of the answers exceeds `target` with a chance of at most `significance`.

    This is Learn then Test with exact binomial p-values. Thresholds are tested in a fixed sequence,
    from the surest samples on, and each that passes hands its significance level to the next. One
    sequence alone would end at a few early mistakes, such as wrong labels, however many samples
    followed. So it starts again wherever the mistakes allowed have doubled, with a share of the
    level that was held back: the fallback procedure of Wiens.
    """
    if target <= 0 or not len(curve.thresholds):
        return NOTHING
    sizes = np.maximum.accumulate(curve.n_answered)
    planned_sizes, shares = _test_plan(sizes[-1], target, significance)
    tested = np.minimum(np.searchsorted(sizes, planned_sizes - 1e-6), len(sizes) - 1)
    p_values = binomial_p_values(curve.n_wrong[tested], curve.n_answered[tested], target)

    threshold = NOTHING
    level = 0.0
    for position, p_value, share in zip(tested, p_values.tolist(), shares.tolist(), strict=True):
        level += share * significance
        if p_value < level:
            threshold = max(threshold, float(curve.thresholds[position]))
        else:
            level = 0.0
    return threshold


def _test_plan(n: float, target: float, significance: float) -> tuple[Floats, Floats]:
    """Return how many of the surest samples each test takes, and the share of the level it adds.

    The plan looks at no label. Its last test takes all `n` samples.
    """
    mistakes = []
    count = _FIRST_MISTAKES
    while count <= n * target:
        mistakes.append(count)
        count += max(int(count * _FINEST_STEP), 1)
    is_in_reach = binomial_p_values(np.array(mistakes), np.array(n), target) <= significance
    if not is_in_reach.any():
        return np.array([n]), np.ones(1)
    sizes, shares = _tests_allowing(tuple(mistakes[: is_in_reach.sum()]), target, significance)
    return np.append(np.minimum(sizes, n), n), np.append(shares, 0)


@lru_cache(maxsize=256)  # a stream asks for the same plan at every review
def _tests_allowing(
    mistakes: tuple[int, ...], target: float, significance: float
) -> tuple[Floats, Floats]:
    """Return the fewest samples that allow each number of mistakes, and the shares of the level.

    A test between two such sizes would be harder to pass, and could only end a sequence early.
    """
    sequence = np.log2((np.array(mistakes) + 1) / (_FIRST_MISTAKES + 1)).astype(np.intp)
    n_later = sequence[-1]
    if n_later:
        sequence_shares = np.r_[_FIRST_SHARE, np.full(n_later, (1 - _FIRST_SHARE) / n_later)]
    else:
        sequence_shares = np.ones(1)
    highest_levels = significance * sequence_shares.cumsum()[sequence]
    starts_sequence = np.diff(sequence, prepend=-1) > 0
    sizes = np.ceil(bdtrin(mistakes, highest_levels, target))
    return sizes, np.where(starts_sequence, sequence_shares[sequence], 0)


def sums_within_groups(groups: Array, terms: Array) -> Floats:
    """Return cumulative sums of `terms` that start again at each group. `groups` is sorted."""
    sums = np.concatenate([[0], terms.cumsum()])
    return sums[1:] - sums[np.searchsorted(groups, groups)]


def miss_thresholds(
    samples: Array, groups: Array, is_miss: Array, limits: Floats, significance: float | None
) -> Floats:
    """Return, for each group, the probability below which at most its limit of rows are missed.

    A row is missed if another class is predicted, and its true class's probability is below the
    threshold. This is split conformal prediction: without `significance` a limit holds on average,
    and with it, in all but that share of calibration sets (Vovk).

    Parameters
    ----------
    samples : array of SAMPLE
    groups, is_miss : arrays of shape (samples,)
        Each sample's position in `limits`, and whether another class was predicted.

    Returns
    -------
    array like `limits`
        1 where every miss can be allowed, and 0 where the samples are too few to allow any.
    """
    weights = samples["weight"].astype(np.float64)
    totals = np.bincount(groups, weights, len(limits))
    squares = np.bincount(groups, weights**2, len(limits))

    def is_allowed(missed_weight: Floats, group: Array) -> Array:
        n_missed, n = effective_counts(missed_weight, totals[group], squares[group])
        holds = conformal_error(n_missed, n) <= limits[group] + ROUNDING
        if significance is not None:
            holds &= binomial_p_values(n_missed, n, limits[group]) <= significance
        return holds | (limits[group] >= 1)

    thresholds = is_allowed(np.zeros(len(limits)), np.arange(len(limits))).astype(np.float64)
    misses = np.flatnonzero(is_miss)
    misses = misses[np.lexsort((samples["probability"][misses], groups[misses]))]
    missed_so_far = sums_within_groups(groups[misses], weights[misses])
    # A threshold at one miss's probability allows only the misses before it.
    too_many = misses[~is_allowed(missed_so_far, groups[misses])]
    np.minimum.at(thresholds, groups[too_many], samples["probability"][too_many])
    return thresholds
