"""The rules for thresholds that rest on measurements, and not on a proof.

`_bounds` has those with a proof. Arrays called `samples` are records of `SAMPLE`.

References
----------
Geifman and El-Yaniv, "Selective Classification for Deep Neural Networks", 2017.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..kernels._structures import Array, Flags, Floats
from ..kernels._thresholds import NOTHING
from ._bounds import ROUNDING, RiskCurve, conformal_error, effective_counts, sums_within_groups
from ._samples import Recalibration, RecentPredictions


@dataclass(frozen=True)
class Heuristics:
    """The constants of the rules for thresholds, each with its reason."""

    #: Standard deviations added to the mistakes of a fixed model. The loosest threshold that
    #: passes is partly a lucky one, and without this the mean error lies a little over its target.
    selection_margin: float = 0.3
    #: The same for a model that is still learning, whose threshold is chosen again and again.
    stream_margin: float = 0.5
    #: Over the root of an audit's size, about one standard error of the log odds of its error.
    audit_margin: float = 3.5
    #: A calibrated model's stated error counts as this many samples, which steadies the first few.
    prior_samples: float = 100.0
    #: Where the samples are held out, they may show the target while the stated error is this share
    #: over it. That error then comes from a line through them, which is only roughly right.
    held_out_tolerance: float = 0.25
    #: Fewer samples than this would let that prior alone win trust.
    min_samples: float = 15.0
    #: The rule of three: no mistake in n answers shows an error under 3 / n, with a chance of 95%.
    telling_mistakes: float = 3.0
    #: Growing confidence may lower the estimated error only to this share before labels confirm it.
    min_drift: float = 0.6
    #: Of the target. A ratio between errors that are far below the target is noise.
    drift_floor: float = 0.2
    #: A repeat of a training row that is more uncertain than this had labels that disagree.
    max_repeat_uncertainty: float = 0.4
    #: Standard errors by which the traffic may differ from the samples and move no threshold.
    chance_difference: float = 1.5
    #: The fewest rows that say anything about out-of-scope traffic.
    min_ood_rows: int = 20
    #: Up to so many labels, a model knows too few words for a sharp OOD score.
    few_labels: int = 2000
    #: Standard deviations of the OOD score. A few dozen samples could not prove even a large drop,
    #: and show little of any target, so this much is believed without a strict test.
    telling_drop: float = 0.3
    #: The fewest rows that describe their own traffic, without the help of other rows.
    min_traffic_rows: int = 50
    #: Of the target. So few out-of-scope rows are not worth any coverage.
    negligible_out_of_scope: float = 0.04
    #: Of the traffic. With more out of scope, an estimate is too rough, and nothing is answered.
    most_out_of_scope: float = 0.45
    #: Where no class stands out, a shortlist of one would look sure. So it is at least an even bet.
    min_shortlist_mass: float = 0.5


HEURISTICS = Heuristics()


def _meets_on_average(n_wrong: Array, n: Array, target: Array | float) -> Flags:
    """The estimate is that of conformal selection (Jin and Candès, 2023), with a small margin."""
    margin = HEURISTICS.selection_margin * np.sqrt(n_wrong)
    return conformal_error(n_wrong + margin, n) <= target + ROUNDING


def average_threshold(curve: RiskCurve, target: float) -> float:
    """Return the highest threshold whose error is within `target` on average, or `NOTHING`."""
    holds = _meets_on_average(curve.n_wrong, curve.n_answered, target)
    return float(curve.thresholds[holds].max(initial=NOTHING))


def average_class_thresholds(
    samples: Array, targets: Floats, stated_error: Recalibration | None
) -> Floats:
    """Return the `average_threshold` of each predicted class's samples, for all classes at once.

    A class has few samples, and lucky labels would win trust for poor predictions. So any
    `stated_error` must meet the target too. A class whose target is 1 gets 1.
    """
    samples = samples.take(np.lexsort((samples["uncertainty"], samples["predicted"])))
    predicted = samples["predicted"].astype(np.intp)
    uncertainty = samples["uncertainty"].astype(np.float64)
    weights = samples["weight"].astype(np.float64)
    sums_within_class = partial(sums_within_groups, predicted)

    answered = sums_within_class(weights)
    n_wrong, n = effective_counts(
        sums_within_class(weights * samples["is_wrong"]), answered, sums_within_class(weights**2)
    )
    holds = _meets_on_average(n_wrong, n, targets[predicted])
    if stated_error:
        holds &= (
            sums_within_class(weights * stated_error(uncertainty)) <= targets[predicted] * answered
        )
    # A threshold cannot part equal values.
    holds[:-1] &= (np.diff(predicted) > 0) | (np.diff(uncertainty) > 0)
    thresholds = np.where(targets < 1, NOTHING, 1.0)
    np.maximum.at(thresholds, predicted[holds], uncertainty[holds])
    return thresholds


def stream_threshold(
    samples: Array,
    recent: RecentPredictions,
    target: float,
    stated_error: Recalibration,
    held_out_share: float = 0.0,
) -> float:
    """Return the highest uncertainty to answer for a model that is still learning, or `NOTHING`.

    Its samples come from its weaker past. So their error is scaled by how the stated error of its
    `recent` predictions compares with theirs. That stated error must also meet the target itself,
    or lucky labels would win trust for poor predictions.
    """
    if len(samples) < HEURISTICS.min_samples:
        return NOTHING
    # One sort puts the samples and the recent predictions on the same candidate thresholds.
    uncertainty = np.concatenate([samples["uncertainty"], recent.uncertainty])
    order = np.argsort(uncertainty)
    candidates = uncertainty[order].astype(np.float64)
    weights = np.concatenate([samples["weight"], recent.weights], dtype=np.float64)[order]
    sample_weights = np.where(order < len(samples), weights, 0)
    recent_weights = weights - sample_weights
    is_wrong = samples["is_wrong"].take(order, mode="clip")

    stated = stated_error(candidates)
    answered = sample_weights.cumsum()
    wrong = (sample_weights * is_wrong).cumsum()
    with np.errstate(divide="ignore", invalid="ignore"):  # no samples give NaN, which fails
        one_sample = np.square(sample_weights).cumsum() / answered
        stated_then = (sample_weights * stated).cumsum() / answered
    stated_now = (recent_weights * stated).cumsum() + stated_then
    stated_now /= recent_weights.cumsum() + 1

    margin = HEURISTICS.stream_margin * np.sqrt(one_sample * wrong)
    mistakes = wrong + one_sample + margin + HEURISTICS.prior_samples * stated_then
    error = mistakes / (answered + one_sample + HEURISTICS.prior_samples)
    floor = HEURISTICS.drift_floor * target + ROUNDING
    least_drift = HEURISTICS.min_drift * (1 + recent.repeat_share**2)
    drift = np.maximum((stated_now + floor) / (stated_then + floor), least_drift)

    most_stated = target * (1 + HEURISTICS.held_out_tolerance * held_out_share)
    holds = (error * drift <= target) & (stated_now <= most_stated)
    holds &= answered >= HEURISTICS.min_samples * one_sample
    # A model may be sure of classes that it lacks. If an audit is mostly of those, its stated error
    # is no guard against a short run of lucky predictions.
    if held_out_share and np.mean((samples["label"] < 0) & (samples["is_wrong"] > 0)) > 0.5:
        holds &= answered * target >= HEURISTICS.telling_mistakes * one_sample
    # A threshold cannot part equal values. It lies at a sample, or beyond the last of them.
    ends = np.flatnonzero(np.diff(candidates, append=np.inf))
    is_at_sample = np.diff(answered[ends], prepend=0) > 0
    holds = holds[ends] & (is_at_sample | (answered[ends] == answered[-1]))
    candidates = candidates[ends]
    if not holds.any():
        return NOTHING
    if holds[-1]:
        return 1.0
    return float(candidates[holds][-1])


def wary_error(wrong: Array, total: Array, squares: Array, z: float) -> Floats:
    """Return an upper estimate of the error, from the sums that `effective_counts` takes.

    It is the conformal estimate or, with a margin of `z` standard deviations, the top of Wilson's
    interval with a continuity correction. No samples give NaN, which fails any comparison.
    """
    n_wrong, n = effective_counts(wrong, total, squares)
    error = conformal_error(n_wrong, n)
    if z <= 0:
        return error
    corrected = np.minimum(n_wrong + 0.5, n)
    spread = z * np.sqrt(corrected * (1 - corrected / n) + z * z / 4)
    return np.maximum(error, (corrected + z * z / 2 + spread) / (n + z * z))


def anchored_miss_thresholds(
    thresholds: Floats, samples: Array, recent: RecentPredictions
) -> Floats:
    """Lower the thresholds of `max_miss` for a model of two classes that is still learning.

    Its odds for a rare class swing with its last few labels. So each threshold is lowered until
    predictions of the other class reach it about as often in the traffic as in the samples. With
    two classes, a prediction's uncertainty is the probability of the other class.
    """
    thresholds = thresholds.copy()
    for k in np.flatnonzero(thresholds < 1):
        then = samples.compress(samples["predicted"] != k)
        now = recent.only(recent.predicted != k)
        if min(len(then), len(now.weights)) < HEURISTICS.min_traffic_rows:
            continue
        share = np.average(then["uncertainty"] >= thresholds[k], weights=then["weight"])
        variance = share * (1 - share) * (1 / len(then) + 1 / now.weights.sum())
        share -= HEURISTICS.chance_difference * np.sqrt(variance)
        if share > 0:
            order = np.argsort(-now.uncertainty)
            at = np.searchsorted(now.weights[order].cumsum()[:-1], share * now.weights.sum())
            thresholds[k] = min(thresholds[k], now.uncertainty[order[at]])
    return thresholds
