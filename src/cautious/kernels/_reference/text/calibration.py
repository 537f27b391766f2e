"""The calibration of a text model's confidence, and the detection of a change in its accuracy.

A softmax cannot say that even the clearest texts are mislabelled now and then, or that three
classes fit and only one is given. So the raw uncertainty, which is one minus the blend's top
probability, goes through a rising piecewise linear curve. That is fitted to how often predictions
were wrong. A label moves only the two knots beside it, so asking mostly about uncertain documents
does not bias the rest.

`state` is a record of `STATE`.
"""

import math
from bisect import bisect_right
from typing import Any, NamedTuple

import numpy as np

from ..._structures import Floats
from .blend import Prediction
from .term_table import in_order_sum

#: The raw uncertainties at which the curve has a shift from the identity.
KNOTS = (0.0, 0.04, 0.12, 0.24, 0.38, 0.52, 0.68, 0.84, 1.0)
#: A knot averages over MIN_COUNT labels at first, and over up to MAX_COUNT more later.
MIN_COUNT = 120.0
MAX_COUNT = 500.0
#: So that calibration keeps the order of the predictions.
MIN_SLOPE = 0.3
#: A log likelihood ratio that chance reaches about once in e**9 labels.
ALARM = 9.0
#: The most that the shift may fall from each knot to the next.
_MAX_FALL = (1 - MIN_SLOPE) * np.diff(KNOTS)


class _Position(NamedTuple):
    """Where a prediction is on the curve."""

    raw_uncertainty: float
    knot: int  # the one below it
    fraction: float  # of the way to the next knot

    @classmethod
    def of(cls, prediction: Prediction) -> "_Position":
        raw = 1 - float(prediction.probabilities[prediction.best])
        knot = bisect_right(KNOTS[1:-1], raw)
        return cls(raw, knot, (raw - KNOTS[knot]) / (KNOTS[knot + 1] - KNOTS[knot]))

    def height(self, state: Any) -> float:
        """Return the value of the curve here."""
        low, high = state["calibration_shifts"][self.knot : self.knot + 2].tolist()
        return self.raw_uncertainty + (1 - self.fraction) * low + self.fraction * high


def uncertainty_of(state: Any, prediction: Prediction) -> float:
    """Return the calibrated chance that the best class is wrong.

    It stays below that of a class chosen at random.
    """
    if prediction.best < 0:
        return 1.0
    position = _Position.of(prediction)
    raw = position.raw_uncertainty
    if not prediction.has_evidence:
        return raw
    at_random = 1 - 1 / int(np.count_nonzero(prediction.probabilities))
    return min(max(position.height(state), 0.0), raw + 0.9 * (at_random - raw))


def calibrated_probabilities(prediction: Prediction, uncertainty: float) -> Floats:
    """Return probabilities in which the best class has one minus `uncertainty`.

    The other classes share the rest in their old proportions. If one would then pass the best,
    they are all moved toward equal shares.
    """
    probabilities = prediction.probabilities.copy()
    if prediction.best < 0:
        return probabilities
    probabilities[prediction.best] = 0
    if probabilities.any():
        equal_share = uncertainty / np.count_nonzero(probabilities)
        scale = uncertainty / in_order_sum(probabilities)
        runner_up = probabilities.max() * scale
        limit = equal_share + 0.99 * (1 - uncertainty - equal_share)
        kept = 1.0
        if runner_up > max(limit, equal_share):
            kept = (limit - equal_share) / (runner_up - equal_share)
        mixed = kept * scale * probabilities + (1 - kept) * equal_share
        probabilities = np.where(probabilities > 0, mixed, 0)
    probabilities[prediction.best] = 1 - uncertainty
    return probabilities


def recalibrate(state: Any, prediction: Prediction, is_wrong: bool) -> None:
    """Move the two knots beside a prediction toward its outcome."""
    position = _Position.of(prediction)
    _, below, fraction = position
    shifts = state["calibration_shifts"]
    counts = state["calibration_counts"]
    residual = float(is_wrong) - position.height(state)
    for knot, weight in ((below, 1 - fraction), (below + 1, fraction)):
        counts[knot] = min(counts[knot] + 0.3 * weight, MAX_COUNT)
        shifts[knot] += weight * residual / (counts[knot] + MIN_COUNT)

    # Those two push the other knots ahead of them, so that the curve still rises.
    for knot in range(below, -1, -1):
        shifts[knot] = min(shifts[knot], shifts[knot + 1] + _MAX_FALL[knot])
    shifts[0] = max(shifts[0], 0)
    for knot in range(len(KNOTS) - 1):
        shifts[knot + 1] = max(shifts[knot + 1], shifts[knot] - _MAX_FALL[knot])


def detect_change(state: Any, uncertainty: float, is_wrong: bool) -> bool:
    """Take one outcome, and return whether predictions have become worse than stated.

    This is Page's CUSUM, once in each direction. After a change either way, the blend and the
    calibration learn fast again.
    """
    # The stated error is kept off 0 and 1, since no prediction is certain.
    high = 0.02 + 0.96 * uncertainty
    low = 0.0001 + 0.96 * uncertainty
    is_worse = _cusum(state["cusum_worse"], high, 0.25 + 0.75 * high, is_wrong)
    is_better = _cusum(state["cusum_better"], low, 0.25 * low, is_wrong)
    if is_worse or is_better:
        state["blend_age"] = 0
        state["calibration_counts"] = 0
    return is_worse


def log_likelihood_ratio(usual: float, other: float, is_wrong: bool) -> float:
    """Return the evidence that one outcome gives for the error rate `other` against `usual`."""
    return math.log(other / usual if is_wrong else (1 - other) / (1 - usual))


def _cusum(total: Any, usual: float, other: float, is_wrong: bool) -> bool:
    """Add one outcome's evidence to a 0-d array, and return whether that sets off the alarm."""
    evidence = float(total) + log_likelihood_ratio(usual, other, is_wrong)
    total[...] = evidence if 0 <= evidence <= ALARM else 0
    return evidence > ALARM
