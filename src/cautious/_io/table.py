"""A header and the rows below it, in whatever format they came."""

import json
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple, NoReturn, TypeAlias

from .._utils.messages import printable, warn
from ..kernels._unicode import MAX_CHARACTERS

#: No name is longer, and normalizing a long run of accents takes quadratic time.
LONGEST_NAME = 1000


def key_of(name: str) -> str:
    """A column's name, without what differs between one export and the next."""
    start = unicodedata.normalize("NFKC", name[:LONGEST_NAME])
    return " ".join(start.casefold().split()) + name[LONGEST_NAME:].strip()


def quoted(value: object) -> str:
    return f"'{printable(value, 60)}'"


def listed(names: Sequence[object], most: int = 6) -> str:
    return ", ".join(map(quoted, names[:most])) + ", ..." * (len(names) > most)


def clean_label(cell: str) -> str:
    text = cell.strip()
    return unicodedata.normalize("NFC", text) if len(text) <= LONGEST_NAME else text


class Typed(str):
    """A cell as CSV would spell it, with the number, date, truth value or list that it was."""

    __slots__ = ("value",)
    value: Any


def typed(text: str, value: Any) -> Typed:
    cell = Typed(text)
    cell.value = value
    return cell


def as_cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return typed(str(value).lower(), value)
    if isinstance(value, int | Decimal):
        return typed(str(value), value)
    if isinstance(value, float):  # pandas holds whole numbers beside a blank as floats
        return typed(repr(value).removesuffix(".0"), value) if value == value else ""
    if isinstance(value, date):
        is_day = isinstance(value, datetime) and not value.tzinfo and value.time() == time()
        return typed(str(value.date() if is_day else value), value)  # type: ignore[attr-defined]
    if isinstance(value, list | dict):
        return typed(json.dumps(value_of(value), ensure_ascii=False, default=str), value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def value_of(cell: Any) -> Any:
    """What a cell was in its file, as plain Python values."""
    value = cell.value if isinstance(cell, Typed) else cell
    if isinstance(value, dict):
        return {key: value_of(own) for key, own in value.items()}
    return [*map(value_of, value)] if isinstance(value, list) else value


def trimmed(cell: str) -> str:
    return cell if isinstance(cell, Typed) else cell.strip()


def single(cell: str, what: str) -> str:
    if isinstance(cell, Typed) and isinstance(cell.value, list | dict):
        raise ValueError(f"{what} is a list or an object, not a string or a number")
    return cell


TITLE_ROWS = 100  # that may stand above a header
#: Delimiters and line breaks in one row. Each field takes 60 bytes before it can be counted.
MOST_BREAKS = 2_000_000
OVER_THE_LIMIT = (
    f"the row is over the limit of {MAX_CHARACTERS:,} characters, or of {MOST_BREAKS:,} delimiters "
    "and line breaks"
)
_MOST_GROWTH = 18  # of one character, U+FDFA, when it is normalized

Row: TypeAlias = tuple[int, list[str]]  # a line's number, and its cells


class Need(NamedTuple):
    """A column that a header must have, under one of some names."""

    option: str  # which gives it another name; "" if it is a saved model's
    names: tuple[str, ...]

    def among(self, keys: Collection[str]) -> list[str]:
        """The keys that meet the need: none, one, or the parts of a name such as "a,b"."""
        found = (keys_in(name, keys) for name in self.names)
        return next((own for own in found if all(key in keys for key in own)), [])


def keys_in(name: str, keys: Collection[str]) -> list[str]:
    """A name that is not a column is split at its commas."""
    return [key_of(name)] if key_of(name) in keys else [*map(key_of, name.split(","))]


def n_met(needs: Sequence[Need], header: Sequence[str]) -> int:
    keys = {*map(key_of, header)} - {""}
    return sum(bool(need.among(keys)) for need in needs)


class NoHeaderError(ValueError):
    def __init__(self, name: str, rows: Iterable[list[str]], needs: Sequence[Need]) -> None:
        """`rows` are those that were tried."""
        closest = max(
            filter(any, rows), key=lambda row: (n_met(needs, row), sum(map(bool, row))), default=[]
        )
        if not closest:
            problem = f"{name} is empty"
        elif "\0" in "".join(closest):
            problem = f"{name} line 1: not text in this encoding; name another with --encoding"
        else:
            need, keys = next(n for n in needs if not n_met([n], closest)), {*map(key_of, closest)}
            column = next((k for k in keys_in(need.names[0], keys) if k not in keys), "")
            advice = f"; name it with {need.option}" if need.option else ", which the model needs"
            problem = (
                f"{name}: no header row has the column {quoted(column)}{advice}. At the closest, "
                f"the row has {listed(closest)}"
            )
        super().__init__(problem)


def is_blank(row: Sequence[str]) -> bool:
    return not "".join(row).strip().strip("\x1a")


def check_size(cells: Sequence[str]) -> None:
    """Models read normalized text, so that is what the limit is on."""
    if sum(map(len, cells)) <= MAX_CHARACTERS // _MOST_GROWTH:
        return
    size = 0
    for cell in cells:
        for start in range(0, len(cell), LONGEST_NAME):
            size += len(unicodedata.normalize("NFKD", cell[start : start + LONGEST_NAME]))
            if size > MAX_CHARACTERS:
                raise ValueError(f"the row has over {MAX_CHARACTERS:,} characters once normalized")


class Table:
    """Cells are strings. Where a format has types, they are `Typed` ones."""

    def __init__(
        self,
        name: str,
        header: Row,
        rows: Iterator[Row],
        needs: Sequence[Need],
        *,
        above: Sequence[Row] = (),
        delimiter: str = "",
        categories: Collection[str] = (),
    ) -> None:
        """`categories` are the columns that the file itself declares to be so."""
        self.name, self._rows, self.above, self.delimiter = name, rows, above, delimiter
        self.line = self.header_line = header[0]  # 0 if the file has no header
        self.header = [cell.strip() for cell in header[1]]
        while self.header and not self.header[-1]:
            self.header.pop()
        self.keys, self.categories = [*map(key_of, self.header)], {*map(key_of, categories)}
        for key, times in Counter(filter(None, self.keys)).most_common(1):
            if times > 1:
                self.fail(f"{times} columns are named {quoted(key)}")
        self._needed = {self.keys.index(key) for need in needs for key in need.among(self.keys)}

    @property
    def names(self) -> dict[str, str]:
        """Every column's name, by key. One that has no name gets a key that starts with a space."""
        columns = enumerate(zip(self.keys, self.header, strict=True), 1)
        return {key or f" {n}": name if key else f"column{n}" for n, (key, name) in columns}

    def fail(self, problem: str, line: int | None = None) -> NoReturn:
        raise ValueError(f"{self.name} line {line or self.line or 1}: {problem}")

    def find(self, column: str) -> int | None:
        return self.keys.index(key_of(column)) if key_of(column) in self.keys else None

    def position(self, column: str) -> int:
        if not key_of(column) or (position := self.find(column)) is None:
            self.fail(f"no column is named {quoted(column)}; the row has {listed(self.header)}")
        return position

    def chosen(self, names: Iterable[str]) -> list[str]:
        """The keys of the columns that an option lists."""
        return [self.keys[self.position(key)] for own in names for key in keys_in(own, self.keys)]

    def warn_of_rows_above(self, *, allows_titles: bool = True) -> None:
        """A title is narrower than the header, or fills one cell."""
        width = len(self.header)
        lost = [
            line
            for line, row in self.above
            if not is_blank(row) and not row[0].startswith(("#", "sep="))
            if not allows_titles or (len(row) >= width and sum(map(bool, row)) >= min(width, 2))
        ]
        if lost:
            start = f"header, on line {self.header_line}" if self.header_line else "table"
            warn(
                f"{self.name} line {lost[0]}: left out {len(lost):,} row{'s' * (len(lost) > 1)} "
                f"above the {start}"
            )

    def rows(self, may_lack: int | None = None) -> Iterator[list[str]]:
        """Rows as wide as the header, but for blank ones. `line` follows the row in hand.

        A row may stop short of columns that are not needed, and of the column `may_lack`.
        """
        width, n_short, first_short = len(self.header), 0, 0
        last = max(self._needed, default=0)
        least = last + (may_lack != last)
        for line, row in self._rows:
            self.line = line
            if is_blank(row):
                continue
            try:
                check_size(row)
            except ValueError as error:
                self.fail(str(error))
            if key_of(row[0][:200]) == self.keys[0] and self._is_header(row):
                continue  # files that were joined end to end
            if not self.delimiter and len(row) > width and not is_blank(row[width:]):
                self.fail(f"the row has a cell beyond the table's {width} columns")
            if self.delimiter and (len(row) < least or not is_blank(row[width:])):
                self.fail(
                    f"the row has {len(row)} fields and the header {width}; put quotes around "
                    "text that holds the delimiter or a line break"
                )
            if self.delimiter and len(row) < width:
                n_short, first_short = n_short + 1, first_short or self.line
            yield row if len(row) == width else (row + [""] * width)[:width]
        if n_short:
            warn(
                f"{self.name} line {first_short}: the row stops short of the last column, as "
                f"{n_short:,} do in all; the missing cells count as blank"
            )

    def _is_header(self, row: list[str]) -> bool:
        width = len(self.keys)
        return [*map(key_of, row[:width])] == self.keys and is_blank(row[width:])
