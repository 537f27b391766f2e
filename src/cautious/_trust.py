"""From past answers, the confidence above which an error target holds."""

import numpy as np

from .kernels._structures import Array


def lowest_trusted(confidence: Array, wrong: Array, max_error: float) -> float:
    """The lowest confidence at and above which (wrong + 1) / (count + 1) is within `max_error`.

    It is infinite where there is none, as with too few answers to tell.
    """
    order = np.argsort(-confidence, kind="stable")
    confidence, errors = confidence[order], np.cumsum(wrong[order])
    is_cut = np.r_[confidence[1:] < confidence[:-1], True]  # equals are trusted together
    meets = np.flatnonzero(is_cut & (errors + 1 <= max_error * np.arange(2, len(errors) + 2)))
    return float(confidence[meets[-1]]) if len(meets) else np.inf
