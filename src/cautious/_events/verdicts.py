"""Thresholds from the held-out rows of a fit, and from the verdicts that come later.

Verdicts are no random sample: a team reviews what the model doubts, and hears of what it missed.
So they replace earlier samples only over a stretch of rows that nearly all have one. The others can
only tighten the thresholds, which they do if a target is broken even though every row with no
verdict was predicted rightly.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ..kernels._structures import Floats, Int32s
from ..kernels._thresholds import Thresholds
from ..selective import RiskController
from ..selective._controller import calibration_of
from ..selective._targets import Targets, per_class
from .history import Log

_MIN_WINDOW = 3000  # samples, before the oldest make way
_MOST_PERIODS = 5
_MIN_ALLOWED_ERRORS = 5  # in each period, under its tightest target
_MOST_PARTIAL = 20_000  # rows with a verdict, and as many without
#: A stretch is complete if its rows with no verdict are this few, beside its rarest class.
_MISSING_SHARE = 0.05


class Samples(NamedTuple):
    """Predictions that were made before their labels were known, from the oldest."""

    probabilities: Floats
    labels: Int32s
    weights: Floats

    def take(self, rows: Any) -> "Samples":
        return Samples(self.probabilities[rows], self.labels[rows], self.weights[rows])

    def then(self, later: "Samples", most: int = 0) -> "Samples":
        """Return these samples and later ones: all of them, or the last `most`."""
        pairs: Any = zip(self, later, strict=True)
        return Samples(*(np.concatenate(pair)[-most:] for pair in pairs))


def sample_sets(held_out: Samples, log: Log, end_of_fit: float) -> list[Samples]:
    """Return the sets of samples, on each of which the targets must hold.

    Rows up to `end_of_fit` are left out, since the trees may have learned their labels.
    """
    rows = np.flatnonzero(log.probabilities.any(axis=1) & (log.times > end_of_fit))
    labels = log.labels[rows]
    is_judged = labels >= 0
    if not is_judged.any():
        return [held_out]

    def samples(positions: Any, weights: Floats) -> Samples:
        probabilities = log.probabilities[rows[positions]].astype(np.float64)
        assumed = np.where(is_judged[positions], labels[positions], probabilities.argmax(axis=1))
        return Samples(probabilities, assumed.astype(np.int32), weights)

    commonest = np.bincount(held_out.labels).argmax()
    n_rare = np.cumsum(is_judged & (labels != commonest))
    is_end = is_judged & (np.cumsum(~is_judged) <= _MISSING_SHARE * n_rare)
    end = np.flatnonzero(is_end).max(initial=-1) + 1
    window = max(len(held_out.labels), _MIN_WINDOW)
    complete = np.flatnonzero(is_judged[:end])[-window:]
    trusted = held_out.then(samples(complete, np.ones(len(complete))), window)

    judged = end + np.flatnonzero(is_judged[end:])[-_MOST_PARTIAL:]
    if not len(judged):
        return [trusted]
    unjudged = judged[0] + np.flatnonzero(~is_judged[judged[0] : judged[-1]])
    step = 1 + len(unjudged) // _MOST_PARTIAL
    weights = np.r_[np.ones(len(judged)), np.full(len(unjudged[::step]), step)]
    return [trusted, trusted.then(samples(np.r_[judged, unjudged[::step]], weights))]


def thresholds_of(
    sets: Sequence[Samples], classes: list[Any], targets: Targets
) -> tuple[Thresholds, list[str]]:
    """Return the strictest of the sets' thresholds, and every doubt about them."""
    sets = [*sets, *_periods(sets[0], classes, targets)]
    found = [
        RiskController._from_calibration(
            calibration_of(*each), classes, targets
        )._checked_thresholds()
        for each in sets
    ]
    strictest = Thresholds(*map(np.minimum.reduce, zip(*(each for each, _ in found), strict=True)))
    return strictest, list(dict.fromkeys(warning for _, warnings in found for warning in warnings))


def _periods(samples: Samples, classes: list[Any], targets: Targets) -> list[Samples]:
    """Return the samples period by period, or none if they are too few for two periods.

    Rows drift, and fraud comes in waves, so the next period is no average one. The targets must
    therefore hold in each. No test of the past could show that this margin is not needed.
    """
    labels = samples.labels
    misses = per_class(targets.max_miss, classes)
    limits = np.minimum(misses, per_class(targets.max_class_error, classes))
    # The rows that each target is about, and the share of errors that it allows among them.
    groups = [(np.flatnonzero(labels == k), limits[k]) for k in np.flatnonzero(limits < 1)]
    if targets.max_error is not None:
        groups.append((np.arange(len(labels)), targets.max_error / 2))  # as some will abstain
    if not groups:
        return []
    scarcest, limit = min(groups, key=lambda group: len(group[0]) * group[1])
    n_periods = min(int(len(scarcest) * limit / _MIN_ALLOWED_ERRORS), _MOST_PERIODS)
    if n_periods < 2:
        return []
    cuts = [part[0] for part in np.array_split(scarcest, n_periods)[1:]]
    periods = np.split(np.arange(len(labels)), cuts)
    # A period without a class would answer nothing, for want of samples.
    has_all = [all(np.isin(rows, period).any() for rows, _ in groups) for period in periods]
    return [samples.take(period) for period in compress(periods, has_all)]
