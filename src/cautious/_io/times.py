"""The time of each row of a table, and lengths of time."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from .._utils.values import is_missing
from ..kernels._structures import Array, Floats
from .cells import date_in
from .column_types import warn_of_other_notation
from .frames import seconds_of

#: A plain number, a time with no zone, or a time with one. No two of them can be compared.
Form: TypeAlias = Literal["number", "local", "zoned"]
FORM_NAMES = {"number": "is a number", "local": "has no time zone", "zoned": "has a time zone"}
#: Times are kept as floats, and their differences as float32.
LATEST = 1e20

#: Numbers are taken for Unix times if they are from 1980 to 2099, in seconds or a smaller unit.
UNIX_SECONDS = 315_532_800, 4_102_444_800
UNIX_UNITS = 1, 10**3, 10**6, 10**9

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(
    r"(\d+(?:\.\d*)?) ?(s|sec|seconds?|m|min|minutes?|h|hours?|d|days?|w|weeks?)", re.ASCII
)


class Times(NamedTuple):
    """Seconds since 1970, or numbers as they were given."""

    seconds: Floats
    form: Form


def read_time(value: Any, order: str | None = None, name: Any = None) -> tuple[float, Form]:
    """Read one time. The message of its ValueError says what the time "is".

    `order` is that of day and month in the column `name`, for a string that could have either.

    >>> read_time("1970-01-02"), read_time("1970-01-01T02:00+01:00"), read_time(7)
    ((86400.0, 'local'), (3600.0, 'zoned'), (7.0, 'number'))
    """
    if isinstance(value, str):
        value = _parsed(value.strip(), order, name)
    if is_missing(value):
        raise ValueError("is missing")
    if isinstance(value, date | np.datetime64):
        return seconds_of(value), "zoned" if getattr(value, "tzinfo", None) else "local"
    if isinstance(value, Real) and not isinstance(value, bool) and abs(float(value)) <= LATEST:
        return float(value), "number"
    raise ValueError(f"is {value!r:.50}, which is no date, time or finite number")


def _parsed(text: str, order: str | None, name: Any) -> datetime | float | str | None:
    if not text:
        return None
    if text[4:5] == "-" and (moment := date_in(text, "dmy")):  # nearly all are ISO 8601
        return moment
    if order and (moment := date_in(text, order)):
        return moment
    readings = {date_in(text, "dmy"), date_in(text, "mdy")} - {None}
    if len(readings) > 1:
        raise ValueError(
            f"is {text!r}, which could start with its day or its month; write it as 2024-12-31"
        )
    if readings:
        if order:
            warn_of_other_notation(name, order)
        return readings.pop()
    try:
        return float(text)
    except ValueError:
        return text


def read_times(
    values: Sequence[Any] | Array,
    name: Any,
    where: Callable[[int], str] = "row {}".format,
    order: str | None = None,
) -> Times:
    """Read a column of times, which must all have one form. `where` names a row in errors."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iufM":
        is_date = values.dtype.kind == "M"
        if is_date:
            seconds = (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s")
        else:
            seconds = values.astype(np.float64)
        if (abs(seconds) <= LATEST).all():
            return Times(seconds, "local" if is_date else "number")

    seconds = np.empty(len(values))
    first_form: Form = "number"
    for row, value in enumerate(values):
        try:
            seconds[row], form = read_time(value, order, name)
        except ValueError as error:
            raise ValueError(f"{where(row)}: the time in column {name!r} {error}") from None
        if row == 0:
            first_form = form
        elif form != first_form:
            raise ValueError(
                f"{where(row)}: the time in column {name!r} {FORM_NAMES[form]}, but that of "
                f"{where(0)} {FORM_NAMES[first_form]}; write them all in one way"
            )
    return Times(seconds, first_form)


def units_per_second(times: Times) -> int | None:
    """Return 1 for dates and Unix times, 1,000 for those in milliseconds, and so on.

    It is None for other numbers, whose unit is not known.
    """
    if times.form != "number":
        return 1
    first, last = np.nanmin(times.seconds), np.nanmax(times.seconds)
    for units in UNIX_UNITS:
        if first / units >= UNIX_SECONDS[0] and last / units < UNIX_SECONDS[1]:
            return units
    return None


def read_delay(label_delay: Any, times: Floats) -> float:
    """Return a `label_delay` in the unit of some times, which is seconds unless they show another.

    >>> read_delay("2s", np.array([1.7e12])), read_delay(2, np.array([1.7e12]))
    (2000.0, 2.0)
    """
    if label_delay is None:
        return 0
    delay = read_duration(label_delay, "label_delay")
    if isinstance(label_delay, str | timedelta | np.timedelta64) and len(times):
        return delay * (units_per_second(Times(times, "number")) or 1)
    return delay


def read_duration(value: Any, name: str) -> float:
    """Return a length of time in seconds. A number is returned as it is.

    >>> read_duration("30d", "label_delay"), read_duration("90 minutes", "label_delay")
    (2592000.0, 5400.0)
    """
    seconds = math.nan
    if isinstance(value, timedelta | np.timedelta64):
        seconds = float(np.timedelta64(value) / np.timedelta64(1, "s"))
    elif isinstance(value, Real) and not isinstance(value, bool):
        seconds = float(value)
    elif isinstance(value, str):
        match = _DURATION.fullmatch(value.strip().lower())
        if match and not value.strip().endswith("M"):  # which may well mean months
            seconds = float(match[1]) * _UNIT_SECONDS[match[2][0]]
    if not 0 <= seconds <= LATEST:
        raise ValueError(
            f"{name} must be a length of time, such as 30d, 12h or 15min, not {value!r:.50}"
        )
    return seconds
