"""Noticing that a table's blank rows come after its labelled ones."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from scipy.special import bdtr

from ..kernels._structures import Flags, Floats

Name = TypeVar("Name")

FEWEST_LABELS = 20  # with a date; fewer do not show when labelling stopped
#: Labelling is taken to stop at one of these quantiles of the labels' dates, so that a few late
#: labels or mistyped dates hide nothing.
_STOPS = (1.0, 0.99, 0.95)
_LEAST_SHARE = 0.1  # of the blank rows must be later
_RATE_DROP = 5  # labels must be this many times rarer among later rows than among earlier ones
_SIGNIFICANCE = 1e-6  # low, since a false alarm changes the model or withholds every answer


def later_column(columns: Mapping[Name, Floats], is_labelled: Flags) -> Name | None:
    """Return the date column which shows that blank rows come after the labelled ones, if any.

    That is so if labels all but stop at some date, a tenth or more of the blank rows are later,
    and chance does not explain it. Earlier rows may be blank too, as when only known fraud is
    labelled. Of several such columns, it returns the one with the most later rows, or the first.

    Parameters
    ----------
    columns : mapping
        From a name to each row's date in seconds, with NaN where it is missing.
    is_labelled : array of bool
    """
    counts = {name: _count_later(dates, is_labelled) for name, dates in columns.items()}
    return max((name for name in counts if counts[name]), key=counts.__getitem__, default=None)


def _count_later(dates: Floats, is_labelled: Flags) -> int:
    """Return the number of blank rows after labelling stopped, or 0 if it did not stop."""
    is_dated = np.isfinite(dates)
    labelled = dates[is_dated & is_labelled]
    blank = dates[is_dated & ~is_labelled]
    if len(labelled) < FEWEST_LABELS:
        return 0
    fewest_later = max(1, _LEAST_SHARE * np.count_nonzero(~is_labelled))
    for stop in np.quantile(labelled, _STOPS, method="lower"):
        later_labelled = int(np.count_nonzero(labelled > stop))
        later_blank = int(np.count_nonzero(blank > stop))
        if later_blank >= fewest_later and _labels_stop(
            len(labelled), len(labelled) + len(blank), later_labelled, later_labelled + later_blank
        ):
            return later_blank
    return 0


def _labels_stop(n_labelled: int, n_rows: int, later_labelled: int, later_rows: int) -> bool:
    """Return whether the later rows have far fewer labels than the others, and not by chance."""
    earlier_rate = (n_labelled - later_labelled) / (n_rows - later_rows)
    if later_labelled / later_rows > earlier_rate / _RATE_DROP:
        return False
    # Under a random split the count is hypergeometric. Either binomial overstates its tail.
    chance = min(
        bdtr(later_labelled, later_rows, n_labelled / n_rows),
        bdtr(later_labelled, n_labelled, later_rows / n_rows),
    )
    return bool(chance < _SIGNIFICANCE)
