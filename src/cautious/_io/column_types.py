"""The type of a table's column, which a model saves and then applies to every input.

`Cells` decides the type, whether the strings come from a file or from Python. One value is always
read in the same way, whatever rows come with it.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._persistence import schema
from .._utils.messages import warn
from .._utils.values import is_missing, plain
from ..kernels import _checks
from .cells import (
    DATE_ORDERS,
    DECIMAL_MARKS,
    Cells,
    Style,
    date_in,
    is_placeholder,
    number_in,
    seconds_in,
)
from .frames import seconds_of
from .table import LONGEST_NAME, key_of

NOTATIONS = {"number": DECIMAL_MARKS, "date": DATE_ORDERS}
NOTATION_NAMES = {
    ".": "a decimal point",
    ",": "a decimal comma",
    "dmy": "the day first",
    "mdy": "the month first",
}
_N_GLANCED = 128  # strings, which suffice to tell that a column holds words
_N_INSPECTED = 5000  # strings from all over a column, which show its notation


class ColumnType(NamedTuple):
    """What a column holds, and how its strings are written."""

    kind: str | None  # None for numbers or dates, in a model that did not save which
    notation: str | None = None  # a number's decimal mark or a date's order, if it is known

    @classmethod
    def from_text(cls, text: str) -> "ColumnType":
        """Read an entry of the parameter `columns`, such as "text" or "date:dmy"."""
        kind, _, notation = text.partition(":")
        return cls(kind, notation or None)

    def __str__(self) -> str:
        return f"{self.kind}:{self.notation}" if self.notation else str(self.kind)

    def parse(self, value: Any, name: Any) -> float | None:
        """Return a number, or a date in seconds: NaN if it is missing, and None if it is neither.

        A string that can only be read in the other notation is read so, with a warning.

        >>> amount = ColumnType("number", ",")
        >>> [amount.parse(value, "amount") for value in ("2.500", "2,5", 2.125, "many")]
        [2500.0, 2.5, 2.125, None]
        """
        if not isinstance(value, str):
            return _typed_quantity(value, name)
        cell = value.strip()
        if self.kind is None:
            number = ColumnType("number").parse(cell, name)
            return seconds_in(cell) if number is None else number
        if self.kind == "date":
            if self.notation and (moment := date_in(cell, self.notation)):
                return seconds_of(moment)
            other_reading = seconds_in(cell)
        else:
            if (number := number_in(cell, self.notation or ".")) is not None:
                return number
            other_reading = number_in(cell, "." if self.notation == "," else ",")
        if self.notation and other_reading is not None and not math.isnan(other_reading):
            warn_of_other_notation(name, self.notation)
        return other_reading

    def read(self, value: Any, name: Any) -> float:
        """Do what `parse` does, but raise a ValueError for what is unreadable or ambiguous.

        As in a file, a word among dates is only missing, with a warning.
        """
        number = self.parse(value, name)
        self.check_is_clear(value, name)
        if number is None and self.kind == "date" and isinstance(value, str):
            warn(f"column {name!r} holds values that are not dates, which count as missing")
            return math.nan
        if number is None:
            what = self.kind or "number or a date"
            raise ValueError(
                f"column {name!r} holds {value!r:.50}, but the model reads it as a {what}"
            )
        return number

    def check_is_clear(self, value: Any, name: Any) -> None:
        """Raise a ValueError if a value could be read in two ways."""
        if problem := self._ambiguity(value):
            raise ValueError(f"column {name!r} holds {value!r:.50}, which {problem}")

    def _ambiguity(self, value: Any) -> str | None:
        """Return why a value could be read in two ways, if it could."""
        if self.notation or not isinstance(value, str):
            return None
        cell = value.strip()
        if self.kind != "date":
            numbers = {number_in(cell, mark) for mark in DECIMAL_MARKS} - {None}
            if len(numbers) > 1 and not is_placeholder(cell):
                return "could have a decimal mark or a thousands one; give it as a number"
        if self.kind != "number" and date_in(cell, "dmy") and seconds_in(cell) is None:
            return "could start with its day or its month; write it as 2024-12-31"
        return None


def warn_of_other_notation(name: Any, notation: str) -> None:
    warn(
        f"column {name!r} was written with {NOTATION_NAMES[notation]} in fitting, but has a value "
        "that is not; values that could be either are read as in fitting"
    )


def _typed_quantity(value: Any, name: Any) -> float | None:
    if is_missing(value):
        return math.nan
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    value = plain(value)
    if isinstance(value, Real | Decimal):
        try:
            return float(value)
        except OverflowError:
            raise ValueError(f"column {name!r} holds a number too large for a float") from None
    if isinstance(value, date | timedelta | np.datetime64):
        return seconds_of(value)
    return None


def cells_of(values: Sequence[Any], name: Any) -> Cells | None:
    """Return a sample of a column's strings, unless a glance shows that they are words."""
    strings = [value for value in values if isinstance(value, str) and value]

    def sample(size: int) -> Cells:
        cells = [cell[:LONGEST_NAME] for cell in strings[:: 1 + len(strings) // size]]
        return Cells("the table", str(name), cells, range(len(cells)))

    glance = sample(_N_GLANCED)
    if not (glance.is_mostly_dates or glance.is_mostly_numbers):
        return None
    return sample(_N_INSPECTED) if len(strings) >= _N_GLANCED else glance


def type_of_strings(values: Sequence[Any], name: Any) -> ColumnType | None:
    """Return the type of strings that are numbers or dates, as in a file, or None for words.

    >>> print(type_of_strings(["01/12/2025", "31/12/2025"], "day"))
    date:dmy
    """
    cells = cells_of(values, name)
    if cells is None:
        return None
    if cells.is_mostly_dates:
        if cell := cells.first_ambiguous_date(Style()):
            warn(
                f"{cell!r} in column {name!r} could start with its day or its month, so the column "
                "is not read as dates; convert it, or write them as 2024-12-31"
            )
            return None
        return ColumnType("date", cells.order)
    return ColumnType("number", cells.mark) if cells.is_mostly_numbers else None


def type_of_attribute(values: Sequence[Any], name: Any) -> ColumnType | None:
    """Do what `type_of_strings` does, for a model that has no parameter for the types.

    Its users make a category of codes by turning them into strings, so whole numbers stay so. So
    does a column of numbers with any word among them, which such a model could not read.
    """
    column_type = type_of_strings(values, name)
    if column_type is None or column_type.kind == "date":
        return column_type
    if column_type.notation is None:
        return None
    numbers = (number_in(value.strip(), column_type.notation) for value in set(values) - {None})
    is_readable = all(number is not None and not math.isinf(number) for number in numbers)
    return column_type if is_readable else None


def with_names(columns: Mapping[Any, Any], names: Collection[Any]) -> Any:
    """Return a record or a table's columns under a model's names, whatever their case.

    >>> with_names({"Subject": "Hi", "To": "Al"}, ["subject", "body"])
    {'subject': 'Hi', 'To': 'Al'}
    """
    unknown = [name for name in columns if name not in names]
    if not unknown:
        return columns
    absent = {key_of(str(name)): name for name in names if name not in columns}
    if not absent:
        return columns
    new_names = {name: absent.pop(key_of(str(name)), name) for name in unknown}
    return {new_names.get(name, name): value for name, value in columns.items()}


# The saved form


def check_notation(kind: str | None, notation: str | None) -> None:
    is_valid = notation is None or notation in NOTATIONS.get(kind or "", ())
    schema.expect(is_valid, "a column has the wrong notation")


def _load_type(kind: str, notation: str | None) -> ColumnType:
    check_notation(kind, notation)
    return ColumnType(kind, notation)


NOTATION = schema.optional(schema.checked(_checks.choice, *NOTATION_NAMES))
COLUMN_TYPE = schema.record(
    _load_type, kind=schema.checked(_checks.choice, *NOTATIONS), notation=NOTATION
)
