"""What the cells of a file's column are: numbers, dates, keys or words, as people write them."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._utils.messages import warn
from .._utils.values import object_array
from ..kernels._checks import MAX_VALUE
from ..kernels._structures import Floats
from .attributes import Attributes, Column, Layout
from .categories import WHOLE_NUMBER
from .frames import Series, seconds_of
from .labels import Classes, warn_if_alike
from .table import LONGEST_NAME, TypedCell, clean_label, key_of, quoted, trimmed
from .vectors import are_written_vectors, components

#: What stands for a missing number. In a column of anything else, these are ordinary values.
_MISSING = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"})
_ALWAYS_MISSING = _MISSING - {"na", "none"}  # those two may be a country or a plan
#: A column of numbers or dates may have one cell in so many that is neither.
_UNPARSED_ONE_IN = 10

# Numbers
DECIMAL_MARKS = ".", ","
CODE_PATTERN = re.compile(r"0\d+")  # postcodes have leading zeros, and quantities do not
_IP_ADDRESS = re.compile(r"((25[0-5]|2[0-4]\d|1?\d?\d)(\.|$)){4}")  # not a grouped number
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.([0-9]+))?")
_CURRENCY_OR_PERCENT = re.compile(r"^([+-]?)\s*[$€£¥₹]\s*|\s*[$€£¥₹%]$")
_FULL_WIDTH = {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)}
_TO_ASCII = {0x2212: "-", 0x2019: "'", 0xA0: " ", 0x2009: " ", 0x202F: " "} | _FULL_WIDTH
_NUMBER = r"[+-]?(\d+|[1-9]\d{0,2}([GROUP' ]\d\d\d)+|(?=[MARK]\d))([MARK]\d*)?([eE][+-]?\d+)?"
_NUMBER_BY_MARK = {
    ".": re.compile(_NUMBER.replace("MARK", ".").replace("GROUP", ","), re.ASCII),
    ",": re.compile(_NUMBER.replace("MARK", ",").replace("GROUP", "."), re.ASCII),
}

# Dates
DATE_ORDERS = "dmy", "mdy"  # of day, month and year, where the month is a number
_AMBIGUOUS_DATE = (
    "could start with its day or its month; give --date-order, or write them as 2024-12-31"
)
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name[:3], name)
} | {"sept": 9}
_PIVOT_YEAR = 69  # as in POSIX, a year of two digits is from 1969 to 2068
_LONGEST_DATE = 64  # characters
_ISO_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:,? |t| at )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?:z|utc|gmt)?(?P<zone>[+-]\d\d(?::?\d\d)?)?)?"
)
_DATE_FORMS = [
    re.compile(_WEEKDAY + form + _TIME, re.ASCII)
    for form in (
        r"(?P<year>(?:19|20)\d\d)(?P<gap>[-/.])(?P<month>\d\d?|[a-z]+)(?P=gap)(?P<day>\d\d?)",
        rf"{_DAY}[-/ ](?:of )?(?P<month>[a-z]+)\.?,?[-/ ]{_YEAR}",
        rf"(?P<month>[a-z]+)\.?[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"(?P<first>\d\d?)(?P<gap>[-/])(?P<next>\d\d?)(?P=gap){_YEAR}",
        # 1.2.10 is a version
        rf"(?=\d\d\.\d\d\.|.*\d{{4}})(?P<first>\d\d?)\. ?(?P<next>\d\d?)\. ?{_YEAR}",
    )
]

# Keys
_ROUNDED = re.compile(r"[1-9][.,][0-9]{1,14}[eE]\+[0-9][0-9]")  # as Excel saves a card's number
_PERHAPS_MISSING = "na", "none", "unknown"


# One cell


def is_placeholder(cell: str) -> bool:
    """Return whether a cell stands for a missing number or date, as "n/a" does."""
    return cell.strip().casefold() in _MISSING


def number_in(cell: str, mark: str) -> float | None:
    """Return a cell's value under a decimal mark: NaN if it is missing, None if it is no number."""
    if isinstance(cell, TypedCell) and isinstance(cell.value, int | float | Decimal):
        return float(cell.value)
    if isinstance(cell, TypedCell) and isinstance(cell.value, timedelta):
        return cell.value.total_seconds()
    if len(cell) > LONGEST_NAME or _ISO_DATE.match(cell):
        return None
    if plain := _PLAIN_NUMBER.fullmatch(cell):  # as nearly all are
        decimals = plain[1]
        if mark == "." or not decimals:
            return float(cell)
        if len(decimals) != 3:  # or the point may mark thousands
            return None
    folded = cell.casefold()
    if folded in _MISSING:
        return math.nan
    if folded in ("false", "true"):
        return 1.0 if folded == "true" else 0.0
    if "a" <= folded[0] <= "z" and not folded.startswith("i"):  # a word, and not infinity
        return None
    text = cell.translate(_TO_ASCII)
    if text.endswith("-"):
        text = f"-{text[:-1]}"
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = f"-{text[1:-1]}"
    text = _CURRENCY_OR_PERCENT.sub(r"\1", text)
    if text.startswith(("- ", "+ ")):
        text = text[0] + text[2:]
    if text.lstrip("+-").casefold() in ("inf", "infinity"):
        return math.inf
    if not _NUMBER_BY_MARK[mark].fullmatch(text):
        return None
    ungrouped = re.sub(rf"[^\deE+\-{mark}]", "", text)
    return float(ungrouped.replace(",", "."))


def date_in(cell: str, order: str) -> datetime | None:
    """Return a cell's date, or None. The order matters only where day and month are both numbers.

    >>> print(date_in("Dec 31, 2025 5:30 PM", "dmy"), date_in("31/12/2025", "mdy"))
    2025-12-31 17:30:00 None
    """
    if len(cell) > _LONGEST_DATE:
        return None
    if moment := _iso_date_in(cell):
        return moment
    text = " ".join(cell.lower().split())
    for form in _DATE_FORMS:
        if match := form.fullmatch(text):
            return _date_from_parts(match.groupdict(""), order)
    return None


def _iso_date_in(cell: str) -> datetime | None:
    if len(cell) > _LONGEST_DATE or not _ISO_DATE.match(cell):
        return None
    try:
        return datetime.fromisoformat(cell.replace("/", "-"))
    except ValueError:
        return None


def _date_from_parts(parts: dict[str, str], order: str) -> datetime | None:
    if "first" not in parts:
        day, month = parts["day"], parts["month"]
    elif order == "mdy":
        day, month = parts["next"], parts["first"]
    else:
        day, month = parts["first"], parts["next"]
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 1900 if year >= _PIVOT_YEAR else 2000
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "p" else 0)
    iso_day = f"{year:04}-{_MONTHS.get(month, month):0>2}-{day:0>2}"
    iso_time = f"{hour:02}:{parts['minute'] or '00'}:{parts['second'] or '00'}{parts['zone']}"
    try:
        return datetime.fromisoformat(f"{iso_day}T{iso_time}")
    except ValueError:
        return None


def _possible_dates(cell: str, orders: Sequence[str] = DATE_ORDERS) -> set[datetime]:
    return {moment for order in orders if (moment := date_in(cell, order))}


def seconds_in(cell: str) -> float | None:
    """Return a date as seconds: NaN if it is missing, and None if it is no date or is ambiguous."""
    if cell.casefold() in _MISSING:
        return math.nan
    if moment := _iso_date_in(cell):
        return seconds_of(moment)
    moments = _possible_dates(cell)
    return seconds_of(moments.pop()) if len(moments) == 1 else None


# One column


class Style(NamedTuple):
    """How a file writes what could be read in two ways, as far as that is known."""

    mark: str | None = None  # before decimals
    order: str | None = None  # of day and month
    delimiter: str = ""

    def shown_by(self, columns: Sequence["Cells"]) -> "Style":
        """Return this style, with what it lacks taken from the columns that agree on it.

        A column that is written as a saved model expects says nothing of the others.
        """
        marks = {c.mark for c in columns if c.is_mostly_numbers and c.mark != c.saved_notation}
        orders = {c.order for c in columns if c.is_mostly_dates and c.order != c.saved_notation}
        return Style(self.mark or _agreed(marks), self.order or _agreed(orders), self.delimiter)


def _agreed(choices: set[str | None]) -> str | None:
    stated = choices - {None}
    return stated.pop() if len(stated) == 1 else None


class Cells:
    """A column of a file, or a sample of one, with the line of each cell."""

    def __init__(self, file: str, name: str, cells: Sequence[str], lines: Sequence[int]) -> None:
        self.file = file
        self.name = name
        self.lines = lines
        #: A saved model's decimal mark or date order, which holds unless the file shows another.
        self.saved_notation: str | None = None
        #: Whether a saved model reads it as numbers, so that no decimal mark may be assumed.
        self.is_saved_number = False
        self.cells = list(map(trimmed, cells))
        self.counts = Counter(self.cells)
        self._present = {
            cell: count for cell, count in self.counts.items() if cell.casefold() not in _MISSING
        }
        self._n_present = sum(self._present.values())
        self._has_warned = False

    def locate(self, cell: str, line: int | None = None) -> str:
        """Return the start of a message about a cell: by default, about its first occurrence."""
        line = line or self.lines[self.cells.index(cell)]
        return f"{self.file} line {line}: {quoted(cell)} in column {quoted(self.name)}"

    def fail(self, cell: str, problem: str, line: int | None = None) -> NoReturn:
        raise ValueError(f"{self.locate(cell, line)} {problem}")

    def _warn_of_unparsed(self, cell: str, kind: str, line: int | None) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"{self.locate(cell, line)} is not a {kind}; such cells count as missing")

    def kind(self, style: Style, *, is_category: bool = False) -> str:
        """Return what a new model takes it for: "empty", "vector", or a `Kind`."""
        if set(map(str.casefold, self.counts)) <= _ALWAYS_MISSING:
            return "empty"
        if is_category or self._are_ip_addresses:
            return self._kind_of_words(is_category=True)
        if are_written_vectors(self.cells):
            return "vector"
        if self.is_mostly_dates:
            cell = self.first_ambiguous_date(style)
            if cell is None:
                return "date"
            return self._kind_of_words(f"{self.locate(cell)} {_AMBIGUOUS_DATE}")
        if self.is_mostly_numbers:
            return "number"
        if 2 * min(self._n_not_numbers.values()) < self._n_present and not self._are_codes:
            numbers = self._numbers[self.mark or "."]
            cell = next(cell for cell, value in numbers.items() if value is None)
            problem = "is not a number, as most cells are; correct it, or give --categorical"
            return self._kind_of_words(f"{self.locate(cell)} {problem}")
        return self._kind_of_words()

    def _kind_of_words(self, warning: str = "", *, is_category: bool = False) -> str:
        """Return "text" or "category". `warning` says why it is read as neither number nor date."""
        starts = object_array([word and word[:LONGEST_NAME] for word in self.words()])
        kind = "category" if is_category else Column.of_strings(starts).kind
        if warning:
            warn(f"{warning}. The column is read as {kind}")
        if kind == "category":
            warn_if_alike(self.file, starts, self.lines)
        return kind

    def notation(self, kind: str, style: Style) -> str | None:
        """Return the decimal mark of a "number" or the order of a "date", if anything tells it."""
        saved = self.saved_notation
        if kind == "number":
            return self.mark or style.mark or (saved if saved in DECIMAL_MARKS else None)
        if kind == "date":
            return self.order or style.order or (saved if saved in DATE_ORDERS else None)
        return None

    def notation_to_save(self, kind: str, style: Style) -> str | None:
        """Do what `notation` does, but give the point if a cell such as 2.500 was read with it."""
        notation = self.notation(kind, style)
        if notation or kind != "number":
            return notation
        has_point = any("." in cell and not isinstance(cell, TypedCell) for cell in self._present)
        return "." if has_point else None

    def words(self) -> list[str | None]:
        """Return the cells as texts or categories, with None for a blank."""
        return [clean_label(cell) or None for cell in self.cells]

    def components(self, name: Any, length: int | None) -> dict[str, Floats]:
        """Return a column of vectors as columns of numbers, by name."""
        try:
            return components(self.cells, name, length)
        except ValueError as error:
            raise ValueError(f"{self.file}: {error}") from None

    # As numbers

    @cached_property
    def _numbers(self) -> dict[str, dict[str, float | None]]:
        """By decimal mark, the value of each distinct cell."""
        return {
            mark: {cell: number_in(cell, mark) for cell in self.counts} for mark in DECIMAL_MARKS
        }

    @cached_property
    def _n_not_numbers(self) -> dict[str, int]:
        """By decimal mark, the number of cells that it cannot read."""
        return {
            mark: sum(self.counts[cell] for cell, value in values.items() if value is None)
            for mark, values in self._numbers.items()
        }

    @cached_property
    def _are_ip_addresses(self) -> bool:
        n_addresses = sum(n for cell, n in self._present.items() if _IP_ADDRESS.fullmatch(cell))
        return 2 * n_addresses > self._n_present

    @cached_property
    def _are_codes(self) -> bool:
        return any(map(CODE_PATTERN.fullmatch, self.counts)) or self._are_ip_addresses

    @cached_property
    def is_mostly_numbers(self) -> bool:
        enough_to_refute = islice(self._present, self._n_present // _UNPARSED_ONE_IN + 1)
        if all(
            number_in(cell, mark) is None for cell in enough_to_refute for mark in DECIMAL_MARKS
        ):
            return False
        return self._mostly_parse(self._n_not_numbers) and not self._are_codes

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark, if this column shows it."""
        return _best_reading(self._n_not_numbers)

    def _mostly_parse(self, n_unparsed: dict[str, int]) -> bool:
        return self._n_present >= max(_UNPARSED_ONE_IN * min(n_unparsed.values()), 1)

    def number(
        self, cell: str, style: Style, advice: str | None = None, line: int | None = None
    ) -> float:
        """Return a cell's value. A non-number is an error if there is `advice`, or else NaN."""
        mark = self.notation("number", style)
        parsed = self._numbers[mark or "."]
        value = parsed[cell] if cell in parsed else number_in(cell, mark or ".")
        if not mark and ("," in cell or "." in cell) and not isinstance(cell, TypedCell):
            value = self._under_either_mark(cell, value, style, line)
        if value is None and mark and not (self.mark or style.mark):  # beyond the sample
            value = number_in(cell, "." if mark == "," else ",")
        if value is None:
            if advice:
                self.fail(cell, f"is not a number; {advice}", line)
            self._warn_of_unparsed(cell, "number", line)
            return math.nan
        if abs(value) > MAX_VALUE:
            self.fail(cell, f"is infinite, or over the limit of {MAX_VALUE:g}", line)
        return value

    def _under_either_mark(
        self, cell: str, under_point: float | None, style: Style, line: int | None
    ) -> float | None:
        """Return a cell's value when the decimal mark is unknown, unless that leaves it open."""
        under_comma = number_in(cell, ",")
        if under_point is None:
            return under_comma
        if under_comma is not None:
            if "," in cell:
                problem = "could have a decimal comma or a thousands one; give --decimal"
                self.fail(cell, problem, line)
            # Semicolons are usual where the decimal mark is a comma.
            if style.delimiter == ";" or self.is_saved_number:
                problem = "could have a decimal point or a thousands one; give --decimal"
                self.fail(cell, problem, line)
        return under_point

    def numbers(self, style: Style, advice: str) -> Floats:
        """Return the value of every cell. `advice` ends the error for one that is no number."""
        if not (self.mark or style.mark):
            for cell in self.counts:
                if (self._numbers["."][cell] is None) != (self._numbers[","][cell] is None):
                    self.fail(cell, "has another decimal mark than other cells; give --decimal")
        values = {cell: self.number(cell, style, advice) for cell in self.counts}
        return np.array([values[cell] for cell in self.cells], np.float64)

    # As dates

    @cached_property
    def _iso_dates(self) -> dict[str, datetime]:
        """The cells in ISO 8601, which are read once since no order of day and month applies."""
        return {cell: moment for cell in self._present if (moment := _iso_date_in(cell))}

    @cached_property
    def _n_not_dates(self) -> dict[str, int]:
        """By order, the cells that it cannot read. Counting stops once these are clearly words."""
        n_unparsed = dict.fromkeys(DATE_ORDERS, 0)
        for cell, count in self._present.items():
            if cell in self._iso_dates:
                continue
            for order in DATE_ORDERS:
                if not date_in(cell, order):
                    n_unparsed[order] += count
            if _UNPARSED_ONE_IN * min(n_unparsed.values()) > self._n_present:
                break
        return n_unparsed

    @property
    def is_mostly_dates(self) -> bool:
        return self._mostly_parse(self._n_not_dates)

    @cached_property
    def order(self) -> str | None:
        """The order of day and month, if this column shows it."""
        return _best_reading(self._n_not_dates)

    def first_ambiguous_date(self, style: Style) -> str | None:
        if self.notation("date", style):
            return None
        others = (cell for cell in self._present if cell not in self._iso_dates)
        return next((cell for cell in others if len(_possible_dates(cell)) > 1), None)

    def moment(self, cell: str, style: Style, line: int | None = None) -> datetime | None:
        """Return a cell's date, or None if it has none. An ambiguous one is an error."""
        if moment := self._iso_dates.get(cell):
            return moment
        order = self.notation("date", style)
        moments = _possible_dates(cell, [order] if order else DATE_ORDERS)
        if not moments and order and not (self.order or style.order):  # beyond the sample
            moments = _possible_dates(cell)
        if len(moments) > 1:
            self.fail(cell, _AMBIGUOUS_DATE, line)
        return moments.pop() if moments else None

    def date(self, cell: str, style: Style, line: int | None = None) -> datetime | None:
        """Do what `moment` does, and warn of a cell that is neither a date nor missing."""
        moment = self.moment(cell, style, line)
        if moment is None and cell.casefold() not in _MISSING:
            self._warn_of_unparsed(cell, "date", line)
        return moment

    def dates(self, style: Style) -> Floats:
        """Return every cell's date as seconds since 1970, or NaN."""
        seconds = {}
        for cell in self.counts:
            moment = self.date(cell, style)
            seconds[cell] = seconds_of(moment) if moment else math.nan
        return np.array([seconds[cell] for cell in self.cells], np.float64)


def _best_reading(n_unparsed: dict[str, int]) -> str | None:
    """Return the one of two ways to read a column that fails on fewer cells, or None for a tie."""
    if len(set(n_unparsed.values())) == 1:
        return None
    return min(n_unparsed, key=n_unparsed.__getitem__)


# The columns of a file of nodes


def attributes_from_cells(
    columns: Sequence[Cells],
    n_rows: int,
    categorical: set[str],
    style: Style,
    layout: Layout | None,
) -> tuple[Attributes, dict[str, str]]:
    """Return a file's columns as attributes, and by name the kind that each was read as.

    A loaded model's `layout` decides the kinds. Without one, the cells do, except for the columns
    whose keys are in `categorical`.
    """
    saved_names = {key_of(str(name)): name for name in layout.names} if layout else {}
    saved_types = {key_of(str(name)): t for name, t in layout.types.items()} if layout else {}
    saved_vectors = {key_of(name): name for name in layout.vectors} if layout else {}
    saved_names |= saved_vectors
    for column in columns:
        if saved_type := saved_types.get(key_of(column.name)):
            column.saved_notation = saved_type.notation
            column.is_saved_number = saved_type.kind == "number"
    style = style.shown_by(columns)
    notations = {}
    numbers: dict[Any, Floats] = {}
    others: dict[Any, Column] = {}
    kinds: dict[str, str] = {}
    date_names = []
    for column in columns:
        key = key_of(column.name)
        name = saved_names.get(key, column.name)
        if not layout:
            kind = column.kind(style, is_category=key in categorical)
        elif key not in saved_names and layout.numbers is not None:
            kind = "not in the model"
        elif key in saved_vectors:
            kind = "vector"
        elif name in layout.texts:
            kind = "text"
        elif name in layout.categories:
            kind = "category"
        elif key in saved_types and not column.is_mostly_dates:
            kind = "number" if column.is_mostly_numbers else saved_types[key].kind
        else:
            kind = "date" if key not in categorical and column.is_mostly_dates else "number"
        kinds[column.name] = kind

        if kind in ("empty", "not in the model"):
            continue
        if kind == "vector":
            numbers |= column.components(name, layout.vectors[name] if layout else None)
            continue
        known = layout.categories.get(name, ()) if layout else ()
        values = read_as(column, kind, style, known).values
        if kind in ("date", "number"):
            numbers[name] = values
            notations[name] = column.notation_to_save(kind, style)
        else:
            others[name] = Column(values, "text" if kind == "text" else "category")
        if kind == "date":
            date_names.append(name)
    attributes = Attributes.of_columns([*numbers.items(), *others.items()], n_rows, date_names)
    return replace(attributes, notations=notations), kinds


def read_as(column: Cells, kind: str, style: Style, known: Collection[Any] = ()) -> Series:
    """Return a column as "date", "number", "text" or "category". `known` are saved categories."""
    if kind == "date":
        return Series(column.dates(style), "date", column.notation(kind, style))
    if kind == "number":
        advice = "correct it, or give --categorical or --ignore"
        return Series(column.numbers(style, advice), "number", column.notation_to_save(kind, style))
    if kind == "text":
        return Series(object_array(column.words()), "strings")
    categories = Classes(column.file, known)
    values = [word and categories.get(word) for word in column.words()]
    return Series(object_array(values), "category")


def key_series(column: Cells, known: Collection[Any] = ()) -> Series:
    """Return a column whose shared values link its rows. `known` are a saved model's values.

    A column of whole numbers gives integers, so that a model from a file suits a DataFrame too.
    """
    words = {
        cell: clean_label(cell) for cell in column.counts if cell.casefold() not in _ALWAYS_MISSING
    }
    for cell in words:
        if column.counts[cell] > 1 and (problem := _problem_as_key(cell)):
            warn(f"{column.locate(cell)} {problem}")
            break

    integers = {cell: match[1] for cell in words if (match := WHOLE_NUMBER.fullmatch(cell))}
    values: dict[str, Any]
    if len(integers) == len(words):
        values = {cell: int(digits) for cell, digits in integers.items()}
    else:
        values = words | integers
        warn_if_alike(column.file, map(values.get, column.cells), column.lines)

    if known:
        known_values = Classes(column.file, known)
        known_texts = set(map(str, known))
        for cell, word in words.items():
            text = word if word in known_texts else integers.get(cell)
            if text and text in known_texts:
                values[cell] = known_values.get(text)
    return Series(object_array(list(map(values.get, column.cells))), "category")


def _problem_as_key(cell: str) -> str | None:
    if cell.casefold() in _PERHAPS_MISSING:
        return "is a value, which relates its rows; if it means that there is none, leave it blank"
    if _ROUNDED.fullmatch(cell):
        return (
            "looks like a long number that a spreadsheet rounded, so it may relate rows that "
            "differ; export the column as text"
        )
    return None
