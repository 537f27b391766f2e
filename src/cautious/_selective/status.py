"""How a stream is doing."""

import math
from dataclasses import dataclass

from ..kernels._structures import Floats

_Z = 1.959964  # the normal quantile of a 95% interval


@dataclass(frozen=True, kw_only=True)
class Status:
    """The running figures of a `TextClassifier`, from `status`.

    Attributes
    ----------
    n_decided, n_answered, n_asked : int
        The decisions made, those that did not abstain, and those that asked for a label.
    n_learned : int
        The labels learned, whether asked for, volunteered or fitted.
    coverage : float
        The share of decisions that did not abstain. It is NaN before the first.
    error : float
        The estimated share of wrong answers. It is NaN until an answer has been checked.
    error_interval : tuple of float
        A 95% interval for it.
    """

    n_decided: int
    n_answered: int
    n_asked: int
    n_learned: int
    coverage: float
    error: float
    error_interval: tuple[float, float]


def status_of(tallies: Floats, recent: bool, n_asked: int, n_learned: int) -> Status:
    decided, answered, checked, wrong, squares, wrong_squares = tallies[int(recent)].tolist()
    error, interval = math.nan, (0.0, 1.0)
    if checked:
        error = min(wrong / checked, 1.0)
        # Checks of unequal weight are worth fewer than their number. Take the warier of two counts.
        variance = (wrong_squares * (1 - 2 * error) + squares * error**2) / checked**2
        n = checked**2 / squares
        if variance > 0 and 0 < error < 1:
            n = min(n, error * (1 - error) / variance)
        interval = wilson(error, n)
    return Status(
        n_decided=int(tallies[0, 0]),
        n_answered=int(tallies[0, 1]),
        n_asked=n_asked,
        n_learned=n_learned,
        coverage=answered / decided if decided else math.nan,
        error=error,
        error_interval=interval,
    )


def wilson(share: float, n: float) -> tuple[float, float]:
    middle = (n * share + _Z**2 / 2) / (n + _Z**2)
    half = _Z * math.sqrt(n * share * (1 - share) + _Z**2 / 4) / (n + _Z**2)
    return min(max(middle - half, 0.0), share), max(min(middle + half, 1.0), share)
