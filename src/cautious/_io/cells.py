"""What the cells of a column are: numbers, dates, keys or words, as spreadsheets write them."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._utils.messages import warn
from .._utils.values import object_array
from ..kernels._checks import MAX_VALUE
from ..kernels._structures import Floats
from .attributes import Attributes, Column, Layout
from .frames import Series, seconds_of
from .labels import Classes, warn_if_alike
from .table import LONGEST_NAME, Typed, clean_label, key_of, quoted, trimmed

ORDERS = "dmy", "mdy"  # of day, month and year, where the month is a number

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: n for n, name in enumerate(_NAMES.split(), 1) for end in (3, None)}
_MONTHS["sept"] = 9
_PIVOT = 69  # as in POSIX, a year of two digits is from 1969 to 2068
_LONGEST = 64  # characters of a date

_ISO = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<year>\d{4}|\d\d)"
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


def date_in(cell: str, order: str) -> datetime | None:
    """The cell's date, or None. The order matters only where day and month are both numbers.

    >>> print(date_in("Dec 31, 2025 5:30 PM", "dmy"), date_in("31/12/2025", "mdy"))
    2025-12-31 17:30:00 None
    """
    if len(cell) > _LONGEST:
        return None
    if _ISO.match(cell):
        try:
            return datetime.fromisoformat(cell.replace("/", "-"))
        except ValueError:
            pass
    text = " ".join(cell.lower().split())
    if not (match := next(filter(None, (form.fullmatch(text) for form in _DATE_FORMS)), None)):
        return None
    parts = match.groupdict("")
    day, month = (parts.get("first") or parts["day"]), (parts.get("next") or parts["month"])
    if "first" in parts and order == "mdy":
        day, month = month, day
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 1900 if year >= _PIVOT else 2000
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    clock = f"{hour:02}:{parts['minute'] or '00'}:{parts['second'] or '00'}{parts['zone']}"
    try:
        return datetime.fromisoformat(
            f"{year:04}-{_MONTHS.get(month, month):0>2}-{day:0>2}T{clock}"
        )
    except ValueError:
        return None


#: What stands for a missing number. In a column of anything else, these are ordinary values.
MISSING = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"})
NEVER_VALUES = MISSING - {"na", "none"}  # those two may be a country or a plan

_PLAIN = re.compile(r"-?[0-9]+(?:\.([0-9]+))?")
_DRESSING = re.compile(r"^([+-]?)[$€£¥₹]\s*|\s*[$€£¥₹%]$")
_FULL_WIDTH = {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)}
_PLAIN_FORMS = {0x2212: "-", 0x2019: "'", 0xA0: " ", 0x2009: " ", 0x202F: " "} | _FULL_WIDTH
_CODE = re.compile(r"0\d+")  # postcodes have leading zeros, and quantities do not
_ADDRESS = re.compile(r"((25[0-5]|2[0-4]\d|1?\d?\d)(\.|$)){4}")  # of IP, not a grouped number
_STRAYS = 10  # a column of numbers or dates may have one cell in so many that is neither
_AMBIGUOUS = "could start with its day or its month; give --date-order, or write them as 2024-12-31"
_NUMBER = r"[+-]?(\d+|[1-9]\d{0,2}([GROUP' ]\d\d\d)+|(?=[MARK]\d))([MARK]\d*)?([eE][+-]?\d+)?"
_FORMS = {
    mark: re.compile(_NUMBER.replace("MARK", mark).replace("GROUP", group), re.ASCII)
    for mark, group in (".,", ",.")
}


def number_in(cell: str, mark: str) -> float | None:
    """The cell's value under a decimal mark: NaN if it is missing, and None if it is no number."""
    if isinstance(cell, Typed) and isinstance(cell.value, int | float | Decimal):
        return float(cell.value)
    if len(cell) > LONGEST_NAME:
        return None
    if plain := _PLAIN.fullmatch(cell):  # as nearly all are
        if mark == "." or not plain[1]:
            return float(cell)
        if len(plain[1]) != 3:  # or the point may mark thousands
            return None
    if cell.casefold() in MISSING:
        return math.nan
    if cell.casefold() in ("false", "true"):
        return float(cell.casefold() == "true")
    text = cell.translate(_PLAIN_FORMS)
    if text.endswith("-"):
        text = f"-{text[:-1]}"
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = f"-{text[1:-1]}"
    text = _DRESSING.sub(r"\1", text)
    if text.lstrip("+-").casefold() in ("inf", "infinity"):
        return math.inf
    if not _FORMS[mark].fullmatch(text):
        return None
    return float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(",", "."))


def seconds_in(cell: str) -> float | None:
    """The moment of a date: NaN if it is missing, and None if it is no date or is ambiguous."""
    if cell.casefold() in MISSING:
        return math.nan
    moments = {date_in(cell, order) for order in ORDERS}
    found = [moment for moment in moments if moment]
    return seconds_of(found[0]) if len(found) == 1 else None


class Style(NamedTuple):
    """How a file writes what could be read in two ways, as far as that is known."""

    mark: str | None = None  # before decimals
    order: str | None = None  # of day and month
    delimiter: str = ""

    def shown_by(self, columns: Sequence["Cells"]) -> "Style":
        """With what is not known taken from the columns that show it, if they agree."""
        marks = {c.mark for c in columns if c.is_mostly_numbers} - {None}
        orders = {c.order for c in columns if c.is_mostly_dates} - {None}
        mark, order = (own.pop() if len(own) == 1 else None for own in (marks, orders))
        return Style(self.mark or mark, self.order or order, self.delimiter)


class Cells:
    """A column, or a sample of one, with the line of each cell."""

    def __init__(self, file: str, name: str, cells: Sequence[str], lines: Sequence[int]) -> None:
        self.file, self.name, self.lines = file, name, lines
        self.cells = [*map(trimmed, cells)]
        self.counts = Counter(self.cells)
        self._present = {c: n for c, n in self.counts.items() if c.casefold() not in MISSING}
        self._n_present, self._has_warned = sum(self._present.values()), False

    def about(self, cell: str, line: int | None = None) -> str:
        line = line or self.lines[self.cells.index(cell)]
        return f"{self.file} line {line}: {quoted(cell)} in column {quoted(self.name)}"

    def fail(self, cell: str, problem: str, line: int | None = None) -> NoReturn:
        raise ValueError(f"{self.about(cell, line)} {problem}")

    def _stray(self, cell: str, kind: str, line: int | None) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"{self.about(cell, line)} is not a {kind}; such cells count as missing")

    @cached_property
    def _numbers(self) -> dict[str, dict[str, float | None]]:
        """Each distinct cell's value under each decimal mark."""
        return {mark: {cell: number_in(cell, mark) for cell in self.counts} for mark in ".,"}

    def _n_unread(self, mark: str) -> int:
        return sum(self.counts[c] for c, value in self._numbers[mark].items() if value is None)

    @cached_property
    def _are_addresses(self) -> bool:
        n_addresses = sum(n for cell, n in self._present.items() if _ADDRESS.fullmatch(cell))
        return 2 * n_addresses > self._n_present

    @cached_property
    def _are_codes(self) -> bool:
        return any(map(_CODE.fullmatch, self.counts)) or self._are_addresses

    @cached_property
    def is_mostly_numbers(self) -> bool:
        n_unread = min(map(self._n_unread, ".,"))
        return self._n_present >= max(_STRAYS * n_unread, 1) and not self._are_codes

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark, if this column shows it."""
        point, comma = map(self._n_unread, ".,")
        return None if point == comma else "." if point < comma else ","

    @cached_property
    def _n_undated(self) -> list[int]:
        """Under each order. Counting stops once it is clear that these are no dates."""
        counts = [0] * len(ORDERS)
        for cell, n in self._present.items():
            counts = [
                own + n * (not date_in(cell, o)) for own, o in zip(counts, ORDERS, strict=True)
            ]
            if _STRAYS * min(counts) > self._n_present:
                break
        return counts

    @property
    def is_mostly_dates(self) -> bool:
        return self._n_present >= max(_STRAYS * min(self._n_undated), 1)

    @cached_property
    def order(self) -> str | None:
        """The order of day and month, if this column shows it."""
        counts = self._n_undated
        return None if min(counts) == max(counts) else ORDERS[counts.index(min(counts))]

    def number(
        self, cell: str, style: Style, advice: str | None = None, line: int | None = None
    ) -> float:
        """A cell that is no number is an error if there is `advice` to give, or else missing."""
        mark = self.mark or style.mark
        known = self._numbers[mark or "."]
        value = known[cell] if cell in known else number_in(cell, mark or ".")
        if not mark and not isinstance(cell, Typed):
            other = number_in(cell, ",") if "," in cell or "." in cell else value
            if value is None or other is None:  # only one mark fits
                value = other if value is None else value
            elif "," in cell:
                problem = "could have a decimal comma or a thousands one; give --decimal"
                self.fail(cell, problem, line)
            elif "." in cell and style.delimiter == ";":
                problem = "could have a decimal point or a thousands one; give --decimal"
                self.fail(cell, problem, line)
        if value is None and advice:
            self.fail(cell, f"is not a number; {advice}", line)
        if value is None:
            self._stray(cell, "number", line)
            return math.nan
        if abs(value) > MAX_VALUE:
            self.fail(cell, f"is infinite, or over the limit of {MAX_VALUE:g}", line)
        return value

    def numbers(self, style: Style, advice: str) -> Floats:
        for cell in self.counts if not (self.mark or style.mark) else ():
            if (self._numbers["."][cell] is None) != (self._numbers[","][cell] is None):
                self.fail(cell, "has another decimal mark than other cells; give --decimal")
        values = {cell: self.number(cell, style, advice) for cell in self.counts}
        return np.array([values[cell] for cell in self.cells], np.float64)

    def date(self, cell: str, style: Style, line: int | None = None) -> datetime | None:
        order = self.order or style.order
        moments = {date_in(cell, own) for own in ([order] if order else ORDERS)} - {None}
        if len(moments) > 1:
            self.fail(cell, _AMBIGUOUS, line)
        if not moments and cell.casefold() not in MISSING:
            self._stray(cell, "date", line)
        return moments.pop() if moments else None

    def dates(self, style: Style) -> Floats:
        moments = {cell: self.date(cell, style) for cell in self.counts}
        values = {cell: seconds_of(own) if own else math.nan for cell, own in moments.items()}
        return np.array([values[cell] for cell in self.cells], np.float64)

    def words(self) -> list[str | None]:
        return [clean_label(cell) or None for cell in self.cells]

    def kind(self, style: Style, *, is_category: bool = False) -> str:
        """What a new model takes it for: "empty", "date", "number", "text" or "category"."""
        if {*map(str.casefold, self.counts)} <= NEVER_VALUES:
            return "empty"
        doubt, is_category = None, is_category or self._are_addresses
        if is_category:
            pass
        elif self.is_mostly_dates:
            unsettled = () if self.order or style.order else self._present
            twofold = (c for c in unsettled if len({date_in(c, o) for o in ORDERS} - {None}) > 1)
            if (cell := next(twofold, None)) is None:
                return "date"
            doubt = cell, _AMBIGUOUS
        elif self.is_mostly_numbers:
            return "number"
        elif 2 * min(map(self._n_unread, ".,")) < self._n_present and not self._are_codes:
            cell = next(c for c, value in self._numbers[self.mark or "."].items() if value is None)
            doubt = cell, "is not a number, as most cells are; correct it, or give --categorical"
        starts = object_array([word and word[:LONGEST_NAME] for word in self.words()])
        kind = "category" if is_category else Column.of_strings(starts).kind
        if doubt:
            warn(f"{self.about(doubt[0])} {doubt[1]}. The column is read as {kind}")
        if kind == "category":
            warn_if_alike(self.file, starts, self.lines)
        return kind


def read_attributes(
    columns: Sequence[Cells],
    n_rows: int,
    categorical: set[str],
    style: Style,
    layout: Layout | None,
) -> tuple[Attributes, dict[str, str]]:
    """The attributes, and how each column was used. A loaded model's `layout` decides that."""
    saved = {key_of(str(name)): name for name in layout.names} if layout else {}
    style = style.shown_by(columns)
    numbers: dict[Any, Floats] = {}
    rest: dict[Any, Column] = {}
    uses: dict[str, str] = {}
    for column in columns:
        key = key_of(column.name)
        name = saved.get(key, column.name)
        if not layout:
            kind = column.kind(style, is_category=key in categorical)
        elif key not in saved and layout.numbers is not None:
            kind = "not in the model"
        elif name in layout.texts or name in layout.categories:
            kind = "text" if name in layout.texts else "category"
        else:
            kind = "date" if key not in categorical and column.is_mostly_dates else "number"
        uses[column.name] = kind
        if kind == "date":
            numbers[name] = column.dates(style)
        elif kind == "number":
            numbers[name] = column.numbers(style, "correct it, or give --categorical or --ignore")
        elif kind == "text":
            rest[name] = Column(object_array(column.words()), "text")
        elif kind == "category":
            spelt = Classes(column.file, layout.categories[name] if layout else ()).get
            values = [word and spelt(word) for word in column.words()]
            rest[name] = Column(object_array(values), "category")
    dates = (saved.get(key_of(name), name) for name, kind in uses.items() if kind == "date")
    return Attributes.of_columns([*numbers.items(), *rest.items()], n_rows, dates), uses


_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,30})(\.0+)?")  # pandas writes 7 beside a blank as 7.0
_ROUNDED = re.compile(r"[1-9][.,][0-9]{1,14}[eE]\+[0-9][0-9]")  # as Excel saves a card's number
_DOUBTFUL = "na", "none", "unknown"


def read_key(column: Cells, known: Collection[Any] = ()) -> Series:
    """`known` are the values that a saved model has.

    A column of whole numbers gives integers, so that a model from a file suits a DataFrame too.
    """
    words = {c: clean_label(c) for c in column.counts if c.casefold() not in NEVER_VALUES}
    for cell in words:
        if column.counts[cell] > 1 and (problem := _problem(cell)):
            warn(f"{column.about(cell)} {problem}")
            break
    wholes = {cell: match[1] for cell in words if (match := _WHOLE.fullmatch(cell))}
    values: dict[str, Any] = words | wholes
    if len(wholes) == len(words):
        values = {cell: int(whole) for cell, whole in wholes.items()}
    else:
        warn_if_alike(column.file, map(values.get, column.cells), column.lines)
    if known:
        spelt, texts = Classes(column.file, known).get, {*map(str, known)}
        for cell, word in words.items():
            if text := next((own for own in (word, wholes.get(cell)) if own in texts), None):
                values[cell] = spelt(text)
    return Series(object_array([*map(values.get, column.cells)]), "category")


def _problem(cell: str) -> str | None:
    if cell.casefold() in _DOUBTFUL:
        return "is a value, which relates its rows; if it means that there is none, leave it blank"
    if _ROUNDED.fullmatch(cell):
        return (
            "looks like a long number that a spreadsheet rounded, so it may relate rows that "
            "differ; export the column as text"
        )
    return None
