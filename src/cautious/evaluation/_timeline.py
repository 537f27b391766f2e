"""The times of a table's rows, and the periods that a backtest cuts them into."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._cross_validation import take_rows
from .._events.tables import Table, check_columns
from .._io.frames import Frame, is_frame
from .._io.times import FORM_NAMES, Form, Times, read_times
from .._utils.messages import warn
from ..kernels._checks import whole_number
from ..kernels._structures import Floats, Int64s

N_PERIODS = 5  # enough to show a trend, at the cost of about three fits
#: Periods' worth of rows that are only fitted on. With one, the first model would have to reach as
#: far ahead as its whole history is long.
_N_FIRST_PARTS = 2
#: Periods start with a year, a month, a day or an hour: the first that leaves them about equal.
_CALENDAR_UNITS = "Y", "M", "D", "h"
_SIZE_TOLERANCE = 0.25  # by which that may change a period's number of rows
_EPOCH = datetime(1970, 1, 1)


class Timeline(NamedTuple):
    """Each row's time, and how the times were written."""

    seconds: Floats  # or plain numbers, as they were given
    form: Form
    #: For dates it is 1, and for numbers that are known to be Unix times, such as milliseconds, it
    #: is their number in a second. Times without it are shown as numbers.
    units_per_second: int | None

    @classmethod
    def of(cls, times: Times) -> "Timeline":
        return cls(times.seconds, times.form, None if times.form == "number" else 1)

    def moment(self, value: float) -> datetime | float:
        """Return a time for a report. One that had a zone, or was a Unix time, is in UTC."""
        if self.units_per_second is None:
            return float(value)
        moment = _EPOCH + timedelta(seconds=float(value) / self.units_per_second)
        return moment if self.form == "local" else moment.replace(tzinfo=UTC)


# Tables with a column of times


def timeline_of(table: Table, name: Any) -> Timeline:
    """Return the times of a table, which must have had the column `name` to read them from."""
    check_columns(table, [name])
    assert table.times is not None
    is_date = table.frame.columns[name].type == "date"
    return Timeline.of(Times(table.times, table.form or ("local" if is_date else "number")))


def rows_of(table: Any, rows: Int64s) -> Any:
    """Return some rows of a `Table`, or of whatever else a model takes."""
    if not isinstance(table, Table):
        return take_rows(table, rows)
    times = None if table.times is None else table.times[rows]
    return table._replace(frame=table.frame[rows], times=times)


def tables_before(related: Mapping[Any, Table], end: float) -> dict[Any, Table] | None:
    """Return related tables as they stood before a time, or None if there are none."""
    earlier = {
        name: table if table.times is None else rows_of(table, np.flatnonzero(table.times < end))
        for name, table in related.items()
    }
    return earlier or None


def without_column(table: Any, name: Any) -> Any:
    if isinstance(table, Frame):
        return Frame({key: v for key, v in table.columns.items() if key != name}, len(table))
    if is_frame(table):
        return nw.from_native(table, eager_only=True).drop([name]).to_native()
    return [{key: value for key, value in row.items() if key != name} for row in table]


# Periods


def period_starts(periods: Any, scored: Timeline, *, keeps_first: bool) -> Floats:
    """Return the time at which each period starts, in order.

    A period has the rows from its start to just before the next, so equal times stay together.

    Parameters
    ----------
    periods : int, sequence of times or None
        As for `evaluate`.
    scored : Timeline
        Of the rows that can be scored.
    keeps_first : bool
        Whether to keep some rows before the first period, to fit on.
    """
    if isinstance(periods, Iterable) and not isinstance(periods, str):
        return _given_starts(list(periods), scored)
    n_periods = whole_number(N_PERIODS if periods is None else periods, "periods", 1)
    seconds = np.sort(scored.seconds)
    cuts = _even_cuts(seconds, n_periods + _N_FIRST_PARTS if keeps_first else n_periods)
    cuts = cuts[-n_periods:]
    if units := scored.units_per_second:
        cuts = _on_the_calendar(cuts, seconds, units)
    starts = cuts if keeps_first else np.r_[seconds[0], cuts]
    if not len(starts):
        raise ValueError(
            "every labelled row has the same time, so none can be scored from the past"
        )
    if len(starts) < n_periods:
        warn(f"so many rows share a time that there are {len(starts):,} periods, not {n_periods:,}")
    return starts


def _given_starts(periods: list[Any], scored: Timeline) -> Floats:
    if not periods:
        raise ValueError("periods must be a number, or hold the start of at least one period")
    starts = read_times(periods, "periods", lambda position: f"entry {position}")
    if starts.form != scored.form:
        raise ValueError(
            f"each time in periods {FORM_NAMES[starts.form]}, but each row's time "
            f"{FORM_NAMES[scored.form]}; write them all in one way"
        )
    if (np.diff(starts.seconds) <= 0).any():
        raise ValueError("periods must hold its times in rising order, each once")
    return starts.seconds


def _even_cuts(seconds: Floats, n_parts: int) -> Floats:
    """Return the distinct times that cut sorted `seconds` into parts as equal as ties allow."""
    distinct, n_earlier = np.unique(seconds, return_index=True)
    if len(distinct) <= n_parts:
        return distinct[1:]
    wanted = np.arange(1, n_parts) * len(seconds) / n_parts
    nearest = np.interp(wanted, n_earlier[1:], np.arange(1, len(distinct))).round()
    return distinct[np.unique(nearest).astype(np.intp)]


def _on_the_calendar(cuts: Floats, seconds: Floats, units_per_second: int) -> Floats:
    """Move the cuts to round dates, if that leaves the parts of sorted `seconds` about as large."""

    def sizes(edges: Floats) -> Any:
        return np.diff(np.r_[0, seconds.searchsorted(edges), len(seconds)])

    moments = np.floor(cuts / units_per_second).astype(np.int64).astype("datetime64[s]")
    for unit in _CALENDAR_UNITS:
        floors = moments.astype(f"datetime64[{unit}]")
        neighbours = np.array([floors, floors + 1]).astype("datetime64[s]")
        before, after = neighbours.astype(np.float64) * units_per_second
        rounded = np.where(cuts - before <= after - cuts, before, after)
        if (abs(sizes(rounded) - sizes(cuts)) <= _SIZE_TOLERANCE * sizes(cuts)).all():
            return rounded
    return cuts
