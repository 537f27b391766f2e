"""The dates of a `NodeClassifier`'s calibration samples, and whether some nodes come after them.

A held-out label is predicted from labels on both sides of it in time. A node that comes after all
the labels has only older ones, so it is harder, and the samples cannot show a target for it.
"""

from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from .._io.attributes import Attributes
from .._io.cells import seconds_in
from .._io.frames import seconds_of
from .._io.later_rows import FEWEST_LABELS, later_column
from .._io.times import UNIX_SECONDS, UNIX_UNITS
from ..kernels._structures import Array, Floats, Int64s

_MAX_KEPT = 1000  # dates of a column, evenly spaced in rank
_N_INSPECTED = 100  # values, which show whether a column of strings holds dates
_MOSTLY = 0.9  # of a column's values must be dates. The rest may be placeholders
_FIRST_UNIX_TIME = 946_684_800  # the year 2000, as smaller numbers are often something else
TIME_ADVICE = "For rows that come in time order, use EventClassifier"


@dataclass(frozen=True, eq=False)
class SampleDates:
    """The samples' dates in ascending order, by the name or position of each column of dates."""

    columns: dict[Any, Floats]

    @classmethod
    def of(cls, attributes: Attributes, rows: Int64s) -> "SampleDates":
        """Find the columns of dates, and keep a summary of those of `rows`."""
        columns = {}
        for name in _date_columns(attributes, rows):
            dates = _read_dates(attributes, name, rows)
            dates = np.sort(dates[np.isfinite(dates)])
            if len(dates) >= FEWEST_LABELS:
                columns[name] = _thinned(_without_far_future(dates))
        return cls(columns)

    def later_column(self, attributes: Attributes, rows: Int64s) -> Any:
        """Return a column which shows that these nodes come after the samples, or None.

        Nodes that are too few for a test count as later if every one is after the last sample.
        """
        for name, sampled in self.columns.items():
            asked = _read_dates(attributes, name, rows)
            if len(asked) and (asked > sampled.max(initial=-np.inf)).all():
                return name
            dates = np.concatenate([sampled, asked])
            if later_column({name: dates}, np.arange(len(dates)) < len(sampled)) is not None:
                return name
        return None


def estimates_warning(column: Any) -> str:
    """Return the warning of `fit` about a graph whose unlabelled nodes are later."""
    return (
        f"column {column!r} shows that unlabelled nodes come after the labelled ones, so the "
        "figures from held-out labels overstate how well the model will do on them, and it will "
        f"answer none of them under a target. {TIME_ADVICE}"
    )


def targets_warning(column: Any, consequence: str = "so none is answered") -> str:
    """Return the warning about later nodes that the model is asked about."""
    return (
        f"column {column!r} shows that the nodes asked about come after the labelled ones. Earlier "
        f"labels cannot show that a target holds on them, {consequence}. {TIME_ADVICE}"
    )


def _date_columns(attributes: Attributes, rows: Int64s) -> list[Any]:
    """Return the columns of dates, of Unix times, and of strings that are dates."""
    of_strings = [
        name for name, column in attributes.others.items() if _are_dates(column.values[rows])
    ]
    return list(dict.fromkeys([*attributes.dates, *_unix_times(attributes), *of_strings]))


def _unix_times(attributes: Attributes) -> list[Any]:
    """Return the columns whose numbers, apart from 0, are Unix times of this century."""
    numbers = attributes.numbers
    first, last = _FIRST_UNIX_TIME, UNIX_SECONDS[1]
    positions = np.unique(numbers.indices[numbers.data >= first])
    if not len(positions):
        return []
    large = numbers[:, positions].tocsc()
    names = []
    for position, values in zip(
        positions.tolist(), np.split(large.data, large.indptr[1:-1]), strict=True
    ):
        values = values[~np.isnan(values)]
        shares = (
            np.mean((values >= first * n) & (values < last * n)) for n in map(float, UNIX_UNITS)
        )
        if max(shares) >= _MOSTLY:
            names.append(position if attributes.names is None else attributes.names[position])
    return names


def _are_dates(values: Array) -> bool:
    present = values[np.not_equal(values, np.array(None))]
    inspected = present[:: 1 + len(present) // _N_INSPECTED].tolist()
    n_dates = np.count_nonzero(np.isfinite([_seconds(value) for value in inspected]))
    return bool(n_dates >= max(_MOSTLY * len(inspected), 1))


def _read_dates(attributes: Attributes, name: Any, rows: Int64s) -> Floats:
    """Return a column's dates for some rows, with NaN where a row or the graph has none."""
    if name in attributes.others:
        values = attributes.others[name].values[rows].tolist()
        seconds = {value: _seconds(value) for value in set(values)}
        return np.array([seconds[value] for value in values], np.float64)
    names = range(attributes.numbers.shape[1]) if attributes.names is None else attributes.names
    if name not in names:
        return np.full(len(rows), np.nan)
    column = attributes.numbers[:, [names.index(name)]].toarray()
    return column[rows, 0].astype(np.float64)


def _seconds(value: Any) -> float:
    """Return a category or a text as a date in seconds, or NaN if it is none."""
    if isinstance(value, date):
        return seconds_of(value)
    seconds = seconds_in(value) if isinstance(value, str) else None
    return np.nan if seconds is None else seconds


def _without_far_future(dates: Floats) -> Floats:
    """Drop mistyped dates and placeholders: those that lie a whole span beyond the others."""
    low, high = np.quantile(dates, [0.01, 0.99], method="lower")
    return dates[dates <= high + (high - low)] if high > low else dates


def _thinned(dates: Floats) -> Floats:
    """Return at most `_MAX_KEPT` of some sorted dates, with the first and the last."""
    return dates[np.linspace(0, len(dates) - 1, min(len(dates), _MAX_KEPT)).round().astype(int)]
