"""A header and the rows below it, in whatever format they came.

Every cell is a string, as CSV would spell it. A column is identified by its key, which is its name
without the differences of case and spacing between one export and the next.
"""

import json
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from .._utils.messages import printable, warn
from ..kernels._structures import Floats
from ..kernels._unicode import MAX_CHARACTERS

#: No name is longer, and normalizing a long run of accents takes quadratic time.
LONGEST_NAME = 1000
MAX_TITLE_ROWS = 100  # that may stand above a header
#: Delimiters and line breaks in one row. Each field takes 60 bytes before it can be counted.
MAX_BREAKS = 2_000_000
OVER_THE_LIMIT = (
    f"the row is over the limit of {MAX_CHARACTERS:,} characters, or of {MAX_BREAKS:,} delimiters "
    "and line breaks"
)
END_OF_FILE = "\x1a"  # which programs from DOS write after the last line
_MAX_EXPANSION = 18  # of one character, U+FDFA, when it is normalized
_SAFE_SIZE = MAX_CHARACTERS // _MAX_EXPANSION
_QUOTED_WIDTH = 60  # characters of a value in a message
_HEADER_PREFIX = 200  # characters of a row's first cell that show it to be no header
_EXACT_NUMBERS = int, Decimal
_COMPOUNDS = list, dict

NumberedRow: TypeAlias = tuple[int, list[str]]  # a line's number, and its cells
#: Values to write, or an array of probabilities, which are written to six digits.
Column: TypeAlias = Sequence[Any] | Floats


class Table:
    """A table that is being read, once, from top to bottom.

    Attributes
    ----------
    name : str
        The file, and perhaps the sheet, for messages.
    header, keys : list of str
        The name and the key of each column. A name that is repeated gets ".1", ".2" and so on.
    repeats : dict
        From the key of a name that is repeated to the keys of all its columns.
    header_line, line : int
        The line of the header, or 0 if the file has none, and that of the row last read.
    delimiter : str
        It is empty for a format that has none.
    categories : set of str
        The keys of the columns that the file itself declares to be categorical.
    """

    def __init__(
        self,
        name: str,
        header: NumberedRow,
        rows: Iterator[NumberedRow],
        needs: Sequence["Need"],
        *,
        above: Sequence[NumberedRow] = (),
        delimiter: str = "",
        categories: Collection[str] = (),
        keeps_blank_rows: bool = False,
    ) -> None:
        self.name = name
        self.delimiter = delimiter
        self.categories = set(map(key_of, categories))
        self._rows = rows
        self._keeps_blank_rows = keeps_blank_rows
        self._rows_above = above
        self.header_line, header_cells = header
        self.line = self.header_line
        self.header = [cell.strip() for cell in header_cells]
        while self.header and not self.header[-1]:
            self.header.pop()
        self._written_keys = list(map(key_of, self.header))
        self.keys = list(self._written_keys)
        self.repeats: dict[str, list[str]] = {}
        self._rename_repeats()
        for need in needs:
            for key in () if need.may_repeat else need.among(self.keys):
                self._check_not_repeated(key, is_labels=need.option == "--label")
        needed = (self.keys.index(key) for need in needs for key in need.among(self.keys))
        self._last_needed = max(needed, default=0)

    def _rename_repeats(self) -> None:
        counts = Counter(self._written_keys)
        for position, key in enumerate(self._written_keys):
            if not key or counts[key] == 1:
                continue
            keys = self.repeats.setdefault(key, [])
            if keys:
                suffix = f".{len(keys)}"
                while key + suffix in counts:
                    suffix += "_"
                self.header[position] += suffix
                self.keys[position] += suffix
            keys.append(self.keys[position])

    def _check_not_repeated(self, key: str, *, is_labels: bool = False) -> None:
        if key in self.repeats:
            problem = f"{len(self.repeats[key])} columns are named {quoted(key)}"
            is_labels = is_labels or key in ("label", "labels", "tags")
            advice = ", or read them all with --tags" if is_labels else ""
            self.fail(f"{problem}; rename all but one{advice}", self.header_line)

    @property
    def names(self) -> dict[str, str]:
        """Every column's name, by key. One that has no name gets a key that starts with a space."""
        names = {}
        for number, (key, name) in enumerate(zip(self.keys, self.header, strict=True), 1):
            if key:
                names[key] = name
            else:
                names[f" {number}"] = f"column{number}"
        return names

    def fail(self, problem: str, line: int | None = None) -> NoReturn:
        raise ValueError(f"{self.name} line {line or self.line or 1}: {problem}")

    def find(self, column: str) -> int | None:
        """Return the position of a column, or None if there is none of that name."""
        key = key_of(column)
        self._check_not_repeated(key)
        return self.keys.index(key) if key in self.keys else None

    def position(self, column: str) -> int:
        """Return the position of a column that must exist."""
        position = self.find(column)
        if position is None or not key_of(column):
            self.fail(f"no column is named {quoted(column)}; the row has {listed(self.header)}")
        return position

    def chosen(self, names: Iterable[str]) -> list[str]:
        """Return the keys of the columns that an option lists, which must exist."""
        keys = (key for name in names for key in keys_in(name, self.keys))
        return [
            column
            for key in keys
            for column in self.repeats.get(key) or [self.keys[self.position(key)]]
        ]

    def warn_of_rows_above(self, *, allows_titles: bool = True) -> None:
        """Warn if rows above the header, other than comments and titles, were left out."""
        lost = []
        for line, row in self._rows_above:
            if is_blank(row) or row[0].startswith(("#", "sep=")):
                continue
            if not (allows_titles and self._is_title(row)):
                lost.append(line)
        if lost:
            start = f"header, on line {self.header_line}" if self.header_line else "table"
            noun = "row" if len(lost) == 1 else "rows"
            warn(f"{self.name} line {lost[0]}: left out {len(lost):,} {noun} above the {start}")

    def _is_title(self, row: list[str]) -> bool:
        """A title is narrower than the header, or fills one cell."""
        width = len(self.header)
        n_filled = sum(1 for cell in row if cell)
        return len(row) < width or n_filled < min(width, 2)

    def rows(self, may_lack: int | None = None) -> Iterator[list[str]]:
        """Yield the rows that are not blank, each as wide as the header.

        A row may stop short of columns that are not needed, and of the column at `may_lack`.
        """
        return (row for _, row, _ in self.measured_rows(may_lack))

    def measured_rows(self, may_lack: int | None = None) -> Iterator[tuple[int, list[str], int]]:
        """Yield each row of `rows` between its line and its number of characters."""
        width = len(self.header)
        min_width = self._last_needed if may_lack == self._last_needed else self._last_needed + 1
        first_word = "".join(self.keys[:1]).partition(" ")[0]
        n_short = first_short_line = 0
        for line, row in self._rows:
            self.line = line
            text = "".join(row)
            if _is_blank_text(text) and not self._keeps_blank_rows:
                continue
            if len(text) > _SAFE_SIZE:
                try:
                    check_size(row)
                except ValueError as error:
                    self.fail(str(error))
            start = row[0][:_HEADER_PREFIX]
            may_be_header = first_word in start.lower() or not start.isascii()  # a quick test
            if may_be_header and key_of(start) == self.keys[0] and self._is_header(row):
                continue  # files that were joined end to end
            if len(row) != width:
                self._check_width(row, min_width)
                if self.delimiter and len(row) < width:
                    n_short += 1
                    first_short_line = first_short_line or line
                row = (row + [""] * width)[:width]
            yield line, row, len(text)
        if n_short:
            warn(
                f"{self.name} line {first_short_line}: the row stops short of the last column, as "
                f"{n_short:,} do in all; the missing cells count as blank"
            )

    def _check_width(self, row: list[str], min_width: int) -> None:
        width = len(self.header)
        is_too_wide = not is_blank(row[width:])
        if not self.delimiter and is_too_wide:
            self.fail(f"the row has a cell beyond the table's {width} columns")
        if self.delimiter and (is_too_wide or len(row) < min_width):
            self.fail(
                f"the row has {len(row)} fields and the header {width}; put quotes around "
                "text that holds the delimiter or a line break"
            )

    def _is_header(self, row: list[str]) -> bool:
        width = len(self.keys)
        return list(map(key_of, row[:width])) == self._written_keys and is_blank(row[width:])


def is_blank(row: Sequence[str]) -> bool:
    return _is_blank_text("".join(row))


def _is_blank_text(text: str) -> bool:
    return not text.strip().strip(END_OF_FILE)


def check_size(cells: Sequence[str]) -> None:
    """Raise if a row is too long once normalized, which is how the models read it."""
    if sum(map(len, cells)) <= _SAFE_SIZE:
        return
    size = 0
    for cell in cells:
        for start in range(0, len(cell), LONGEST_NAME):
            size += len(unicodedata.normalize("NFKD", cell[start : start + LONGEST_NAME]))
            if size > MAX_CHARACTERS:
                raise ValueError(f"the row has over {MAX_CHARACTERS:,} characters once normalized")


# Finding the header


class Need(NamedTuple):
    """A column that a header must have, under any of some names."""

    option: str  # of the command, which gives it another name; "" if it is a saved model's
    names: tuple[str, ...]
    may_repeat: bool = False  # whether several columns of that name can all be read
    advice: str = ""  # for a file without the column

    def among(self, keys: Collection[str]) -> list[str]:
        """Return the keys that meet the need: none, one, or the parts of a name such as "a,b"."""
        for name in self.names:
            parts = keys_in(name, keys)
            if all(part in keys for part in parts):
                return parts
        return []


def count_needs_met(needs: Sequence[Need], header: Sequence[str]) -> int:
    keys = set(map(key_of, header)) - {""}
    return sum(1 for need in needs if need.among(keys))


def meets_needs(needs: Sequence[Need], header: Sequence[str]) -> bool:
    return count_needs_met(needs, header) == len(needs)


class NoHeaderError(ValueError):
    """None of the rows that were tried has all the needed columns."""

    def __init__(self, name: str, tried: Iterable[list[str]], needs: Sequence[Need]) -> None:
        def closeness(row: list[str]) -> tuple[int, int]:
            return count_needs_met(needs, row), sum(1 for cell in row if cell)

        closest = max(filter(any, tried), key=closeness, default=[])
        if not closest:
            problem = f"{name} is empty"
        elif "\0" in "".join(closest):
            problem = f"{name} line 1: not text in this encoding; name another with --encoding"
        else:
            unmet = next(need for need in needs if not meets_needs([need], closest))
            keys = set(map(key_of, closest))
            column = next((key for key in keys_in(unmet.names[0], keys) if key not in keys), "")
            advice = f"; name it with {unmet.option}" if unmet.option else ", which the model needs"
            problem = (
                f"{name}: no header row has the column {quoted(column)}{advice}{unmet.advice}. "
                f"The likeliest header has {listed(closest)}"
            )
        super().__init__(problem)


# Names


def key_of(name: str) -> str:
    """Return a column's key: its name in lower case, normalized, and with single spaces."""
    start = unicodedata.normalize("NFKC", name[:LONGEST_NAME])
    return " ".join(start.casefold().split()) + name[LONGEST_NAME:].strip()


def keys_in(name: str, keys: Collection[str]) -> list[str]:
    """Return the keys that an option's value names. Unless it is a key, commas split it."""
    key = key_of(name)
    return [key] if key in keys else list(map(key_of, name.split(",")))


def clean_label(cell: str) -> str:
    """Return a cell stripped and normalized, so that labels which look equal are equal."""
    text = cell.strip()
    return unicodedata.normalize("NFC", text) if len(text) <= LONGEST_NAME else text


def most_repeated(names: Iterable[Any]) -> tuple[Any, int] | None:
    """Return the commonest name and its count, or None if the names are distinct."""
    commonest = Counter(names).most_common(1)
    return commonest[0] if commonest and commonest[0][1] > 1 else None


def quoted(value: object) -> str:
    return f"'{printable(value, _QUOTED_WIDTH)}'"


def listed(names: Sequence[object], most: int = 6) -> str:
    shown = ", ".join(map(quoted, names[:most]))
    return f"{shown}, ..." if len(names) > most else shown


# Cells of the formats that have types


class TypedCell(str):
    """A cell as CSV would spell it, with the number, date, truth value or list that it was."""

    __slots__ = ("value",)
    value: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return typed_cell, (str(self), self.value)  # several times as quick as the default


def typed_cell(text: str, value: Any) -> TypedCell:
    cell = TypedCell(text)
    cell.value = value
    return cell


def as_cell(value: Any) -> str:
    """Return a value from a file as a cell, which is a `TypedCell` unless it was text."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return typed_cell(str(value).lower(), value)
    if isinstance(value, _EXACT_NUMBERS):
        return typed_cell(str(value), value)
    if isinstance(value, float):  # pandas holds whole numbers beside a blank as floats
        return typed_cell(repr(value).removesuffix(".0"), value) if value == value else ""
    if isinstance(value, datetime) and not value.tzinfo and value.time() == time():
        return typed_cell(str(value.date()), value)
    if isinstance(value, date | time | timedelta):
        return typed_cell(str(value), value)
    if isinstance(value, list | dict):
        return typed_cell(json.dumps(value_of(value), ensure_ascii=False, default=str), value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def value_of(cell: Any) -> Any:
    """Return what a cell was in its file, as plain Python values at any depth."""
    value = cell.value if isinstance(cell, TypedCell) else cell
    if isinstance(value, dict):
        return {key: value_of(item) for key, item in value.items()}
    if isinstance(value, list):
        return [value_of(item) for item in value]
    return value


def trimmed(cell: str) -> str:
    """Return a cell without spaces around it, and with its type if it has one."""
    return cell if isinstance(cell, TypedCell) else cell.strip()


def is_compound(cell: str) -> bool:
    """Return whether a cell was a list or an object."""
    return isinstance(cell, TypedCell) and isinstance(cell.value, _COMPOUNDS)


def scalar_cell(cell: str, what: str) -> str:
    """Return a cell, which must not be a list or an object. `what` names it in the error."""
    if is_compound(cell):
        raise ValueError(f"{what} is a list or an object, not a string or a number")
    return cell


# Columns to write


def probability_cells(probabilities: Floats) -> list[str]:
    """Return probabilities as they are written."""
    return ("%.6g " * len(probabilities) % tuple(probabilities.tolist())).split()


def values_in(column: Column) -> Sequence[Any]:
    """Return a column's values, with any probabilities rounded."""
    return list(map(float, probability_cells(column))) if isinstance(column, np.ndarray) else column
