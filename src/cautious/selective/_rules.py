"""From calibration samples and every kind of target, one set of thresholds.

This module only chooses among the rules of `_bounds`, `_heuristics` and `_out_of_scope`, and makes
the targets hold together.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from ..kernels._structures import Array, Floats
from ..kernels._thresholds import NOTHING, Thresholds
from ._bounds import RiskCurve, certified_threshold, miss_thresholds
from ._heuristics import (
    HEURISTICS,
    anchored_miss_thresholds,
    average_class_thresholds,
    average_threshold,
    stream_threshold,
    wary_error,
)
from ._out_of_scope import ood_thresholds, with_room_for_unknown_classes
from ._samples import Calibration, Recalibration, RecentPredictions, StreamSamples, joined
from ._targets import ClassLimits, Targets, per_class


def find_thresholds(
    calibration: Calibration, targets: Targets, classes: Collection[Any]
) -> Thresholds:
    """Return the loosest thresholds at which the samples show that all the targets hold.

    `classes` lists the labels by class number. A stream may name a class that is yet to come.
    """
    max_error = 1.0 if targets.max_error is None else targets.max_error
    class_errors = per_class(targets.max_class_error, classes)
    misses = per_class(targets.max_miss, classes)
    n_targets = np.count_nonzero(np.r_[max_error, class_errors, misses] < 1)
    significance = targets.significance(int(n_targets))
    thresholds = Thresholds()

    if targets.max_error is not None:
        uncertainty = _uncertainty_thresholds(calibration, max_error, significance)
        thresholds = thresholds._replace(uncertainty=uncertainty)
    elif n_targets and calibration.stream and not calibration.stream.are_repeats_easy:
        thresholds = thresholds._replace(uncertainty=np.array([1, NOTHING]))

    if targets.max_class_error != 1:
        by_class = _class_thresholds(calibration, class_errors, significance)
        for_later_classes = NOTHING if _awaits_class(targets.max_class_error, classes) else 1
        thresholds = thresholds._replace(by_class=np.r_[by_class, for_later_classes])

    if targets.max_miss != 1:
        miss_probability = _miss_thresholds(calibration, thresholds, misses, significance)
        thresholds = thresholds._replace(miss_probability=miss_probability)
        if isinstance(targets.max_miss, dict) and _awaits_class(targets.max_miss, classes):
            thresholds = thresholds._replace(by_class=np.array([NOTHING]))  # any might be a miss

    if max_error < 1 and targets.by_class:
        thresholds = _tightened(calibration, thresholds, max_error, significance)

    tightest = class_errors.min(initial=max_error)
    scope = calibration.scope
    if tightest < 1 and scope and len(scope.samples) >= HEURISTICS.min_ood_rows:
        z = _deviations(significance)
        ood_score = ood_thresholds(scope, calibration.samples, thresholds, tightest, z)
        thresholds = thresholds._replace(ood_score=ood_score)
        if scope.scoped is not None:
            thresholds = with_room_for_unknown_classes(calibration, thresholds, tightest, z)
    return thresholds


def _deviations(significance: float | None) -> float:
    """Return the margin, in standard deviations, that an approximate rule needs."""
    return 0.0 if significance is None else float(-ndtri(significance))


def _awaits_class(limits: ClassLimits, classes: Collection[Any]) -> bool:
    """Return whether a limit is on a class that is yet to come."""
    return not isinstance(limits, dict) or any(label not in classes for label in limits)


def _error_threshold(samples: Array, target: float, significance: float | None) -> float:
    """Return the highest uncertainty at which a fixed model's answers are within `target`."""
    if target == 1:
        return 1.0
    curve = RiskCurve.of(samples["uncertainty"], samples["is_wrong"], samples["weight"])
    if significance is None:
        return average_threshold(curve, target)
    return certified_threshold(curve, target, significance)


def _uncertainty_thresholds(
    calibration: Calibration, target: float, significance: float | None
) -> Floats:
    """Return the thresholds of `max_error` for new rows, and for repeats of training rows."""
    if calibration.stream is None:
        return np.full(2, _error_threshold(calibration.samples, target, significance))
    stream = calibration.stream
    samples, recent, repeat_target = _with_share_of_repeats(calibration.samples, stream, target)

    def threshold(samples: Array, recent: RecentPredictions, target: float) -> float:
        stated_error = calibration.stated_error or Recalibration()
        on_average = stream_threshold(samples, recent, target, stated_error, stream.held_out_share)
        if significance is None or on_average == NOTHING:
            return on_average
        return min(on_average, _error_threshold(samples, target, significance))

    for_new = threshold(samples, recent, target)
    for_repeats = threshold(stream.repeats, stream.recent_repeats, repeat_target)
    if stream.are_repeats_easy:
        for_repeats = max(for_repeats, for_new)
    highest = max(HEURISTICS.max_repeat_uncertainty, target)
    return np.array([for_new, min(for_repeats, highest)])


def _with_share_of_repeats(
    samples: Array, stream: StreamSamples, target: float
) -> tuple[Array, RecentPredictions, float]:
    """Return the samples and predictions to judge new rows by, and the target left for repeats.

    Repeats are easy, so they count among the samples only as far as the traffic has them too.
    Where they are most of it they lend nothing, or the few new rows would be answered recklessly.
    """
    new, repeated = stream.recent, stream.recent_repeats
    odds = repeated.weights.sum() / (new.weights.sum() + 1)
    if not (0 < odds < 1 and len(samples) and len(stream.repeats)):
        return samples, new, target
    lent = stream.repeats[-int(odds * len(samples)) - 1 :].copy()
    lent["weight"] *= min(odds * samples["weight"].sum() / lent["weight"].sum(), 1)
    both = new._replace(
        uncertainty=np.concatenate([new.uncertainty, repeated.uncertainty]),
        predicted=np.concatenate([new.predicted, repeated.predicted]),
        weights=np.concatenate([new.weights, repeated.weights]),
    )
    return joined(samples, lent), both, target / 2


def _class_thresholds(
    calibration: Calibration, targets: Floats, significance: float | None
) -> Floats:
    """Return the threshold of `max_class_error` for each predicted class."""
    samples = calibration.stream.by_prediction if calibration.stream else calibration.samples
    thresholds = average_class_thresholds(samples, targets, calibration.stated_error)
    if significance is not None:
        for k in np.flatnonzero((targets < 1) & (thresholds != NOTHING)):
            of_class = samples.compress(samples["predicted"] == k)
            thresholds[k] = min(thresholds[k], _error_threshold(of_class, targets[k], significance))
    return thresholds


def _miss_thresholds(
    calibration: Calibration, thresholds: Thresholds, limits: Floats, significance: float | None
) -> Floats:
    """Return the threshold of `max_miss` for each class. A row that abstains anyway is no miss."""
    stream, scope = calibration.stream, calibration.scope
    samples = stream.by_label if stream else calibration.samples
    samples = samples.compress(samples["label"] >= 0)
    is_miss = (samples["is_wrong"] > 0) & (samples["uncertainty"] <= thresholds.uncertainty.max())
    labels = samples["label"].astype(np.intp)
    miss_probability = miss_thresholds(samples, labels, is_miss, limits, significance)
    if stream and scope and len(limits) == 2:
        return anchored_miss_thresholds(miss_probability, scope.samples, stream.recent)
    return miss_probability


def _tightened(
    calibration: Calibration, thresholds: Thresholds, max_error: float, significance: float | None
) -> Thresholds:
    """Return thresholds at which `max_error` also holds among the rows that class targets leave.

    A class's target may reject many right answers, which had made up for the others' mistakes.
    """
    samples, probabilities = calibration.samples, calibration.probabilities
    if probabilities is None and len(thresholds.miss_probability) == 2:
        probabilities = np.c_[samples["uncertainty"], samples["uncertainty"]]  # of the other class
    is_left = ~thresholds.break_class_targets(samples, probabilities)
    is_sure = samples["uncertainty"] <= thresholds.uncertainty[0]

    def error_of(rows: Array) -> float:
        weights = rows["weight"].astype(np.float64)
        sums = weights @ rows["is_wrong"], weights.sum(), weights @ weights
        return float(wary_error(*sums, _deviations(significance)))

    error_left = error_of(samples.compress(is_sure & is_left))
    if not error_left > max(max_error, error_of(samples.compress(is_sure))):
        return thresholds
    left = calibration._replace(samples=samples.compress(is_left))
    uncertainty = _uncertainty_thresholds(left, max_error, significance)
    return thresholds._replace(uncertainty=np.minimum(thresholds.uncertainty, uncertainty))


class ShortlistRule(NamedTuple):
    """A shortlist has the likeliest class, and every class that either field asks for."""

    min_probability: float  # a class that is this likely is listed
    min_mass: float  # and classes are listed until their probabilities add up to this

    @classmethod
    def of(cls, calibration: Calibration, targets: Targets, coverage: float) -> "ShortlistRule":
        """Return the rule under which the share `coverage` of shortlists hold the true class.

        If the samples are too few to show that, it rests on the model's own probabilities.
        """
        samples, significance = calibration.samples, targets.significance(1)
        if calibration.stream and calibration.scope:
            samples = calibration.scope.samples
            significance = min(significance or 1, float(ndtr(-HEURISTICS.stream_margin)))
        samples = samples.compress(samples["label"] >= 0)  # no list can hold an unknown class
        if coverage < 1 and len(samples) * (1 - coverage) < coverage:
            return cls(np.inf, coverage)
        one_group, limit = np.zeros(len(samples), np.intp), np.array([1 - coverage])
        is_miss = samples["is_wrong"] > 0
        min_probability = miss_thresholds(samples, one_group, is_miss, limit, significance).item()
        return cls(min_probability, min(coverage, HEURISTICS.min_shortlist_mass))

    def lists_one(self, confidence: float) -> bool:
        """Return whether a prediction's probability alone shows that no other class is listed."""
        return confidence >= self.min_mass and 1 - confidence < self.min_probability

    def apply(self, probabilities: Floats, classes: Sequence[Any]) -> list[list[Any]]:
        """Return each row's labels, the likeliest first. `classes` names the columns."""
        order = np.argsort(-probabilities, axis=1, kind="stable")
        ranked = probabilities[np.arange(len(order))[:, None], order]
        mass_before = ranked.cumsum(axis=1) - ranked
        is_listed = (ranked >= self.min_probability) | (mass_before < self.min_mass)
        lengths = np.maximum(is_listed.sum(axis=1), 1).tolist()
        return [
            [classes[k] for k in row[:length].tolist()]
            for row, length in zip(order, lengths, strict=True)
        ]
