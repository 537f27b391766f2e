"""The last correction of a text model's confidence.

A softmax cannot say that even the clearest texts are mislabelled now and then, or that three
classes fit and only one is given. So the blend's doubt, one minus its top probability, goes through
a rising broken line that is fitted to how often the guess was wrong. A label moves only the two
knots beside it, so asking mostly about doubtful documents does not bias the rest.
"""

from bisect import bisect_right
from typing import Any

import numpy as np

from .._structures import Floats
from .blend import Opinion
from .lexicon import in_order_sum

KNOTS = (0.0, 0.04, 0.12, 0.24, 0.38, 0.52, 0.68, 0.84, 1.0)
FEWEST, MOST = 120.0, 500.0  # a knot averages over FEWEST labels at first, and later MOST more
LEAST_SLOPE = 0.3
_MOST_FALL = (1 - LEAST_SLOPE) * np.diff(KNOTS)  # in the shift, from each knot to the next


def _segment(opinion: Opinion) -> tuple[float, int, float]:
    """The blend's doubt, the knot below it, and how far it is on the way to the next."""
    doubt = 1 - float(opinion.probabilities[opinion.best])
    below = bisect_right(KNOTS[1:-1], doubt)
    return doubt, below, (doubt - KNOTS[below]) / (KNOTS[below + 1] - KNOTS[below])


def _curve(calibration: Any, doubt: float, below: int, along: float) -> float:
    low, high = calibration["shifts"][below : below + 2].tolist()
    return doubt + (1 - along) * low + along * high


def uncertainty_of(calibration: Any, opinion: Opinion) -> float:
    """The calibrated chance that the best class is wrong. It stays below an even guess's."""
    if opinion.best < 0:
        return 1.0
    doubt, below, along = _segment(opinion)
    if not opinion.has_evidence:
        return doubt
    even = 1 - 1 / int(np.count_nonzero(opinion.probabilities))
    return min(max(_curve(calibration, doubt, below, along), 0.0), doubt + 0.9 * (even - doubt))


def spread(opinion: Opinion, uncertainty: float) -> Floats:
    """Share an uncertainty among the other classes, and level them if one would pass the best."""
    others = opinion.probabilities * (np.arange(len(opinion.scores)) != opinion.best)
    if others.any():
        even, scale = uncertainty / np.count_nonzero(others), uncertainty / in_order_sum(others)
        ceiling, highest = even + 0.99 * (1 - uncertainty - even), others.max() * scale
        kept = (ceiling - even) / (highest - even) if highest > max(ceiling, even) else 1.0
        others = np.where(others > 0, kept * scale * others + (1 - kept) * even, 0)
    if opinion.best >= 0:
        others[opinion.best] = 1 - uncertainty
    return others


def recalibrate(calibration: Any, opinion: Opinion, is_wrong: bool) -> None:
    """Move two knots, which push the others ahead of them so that the line still rises."""
    doubt, below, along = _segment(opinion)
    shifts, counts = calibration["shifts"], calibration["counts"]
    miss = is_wrong - _curve(calibration, doubt, below, along)
    for knot, part in ((below, 1 - along), (below + 1, along)):
        counts[knot] = min(counts[knot] + 0.3 * part, MOST)
        shifts[knot] += part * miss / (counts[knot] + FEWEST)
    for knot in range(below, -1, -1):
        shifts[knot] = min(shifts[knot], shifts[knot + 1] + _MOST_FALL[knot])
    shifts[0] = max(shifts[0], 0)
    for knot in range(len(KNOTS) - 1):
        shifts[knot + 1] = max(shifts[knot + 1], shifts[knot] - _MOST_FALL[knot])
