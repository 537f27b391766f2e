"""What the cells of a column are: numbers, categories or text."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._values import object_array
from .._warn import warn
from ..graph._attributes import Attributes, Column
from ..graph._encoding import Encoder, is_text
from ..kernels._checks import MAX_VALUE
from ..kernels._structures import Floats
from ._classes import Classes, warn_if_alike
from ._numbers import MISSING, are_other_dates, has_codes, number_in, seconds_in
from ._tables import Table, clean_label, key_of, quoted


class Cells:
    """One column of a table, with the line of each cell."""

    def __init__(
        self, table: Table, position: int, cells: Sequence[str], lines: Sequence[int]
    ) -> None:
        self.table, self.name, self.lines = table, table.header[position], lines
        self.cells = [cell.strip() for cell in cells]
        self.counts = Counter(self.cells)

    def fail(self, cell: str, problem: str) -> None:
        line = self.lines[self.cells.index(cell)]
        self.table.fail(f"{quoted(cell)} in column {quoted(self.name)} {problem}", line)

    @cached_property
    def _readings(self) -> dict[str, dict[str, float | None]]:
        """Each distinct cell's value under each decimal mark."""
        return {mark: {cell: number_in(cell, mark) for cell in self.counts} for mark in ".,"}

    def _n_unread(self, mark: str) -> int:
        return sum(self.counts[c] for c, value in self._readings[mark].items() if value is None)

    @cached_property
    def is_mostly_numbers(self) -> bool:
        n_present = sum(n for cell, n in self.counts.items() if cell.casefold() not in MISSING)
        n_unread = min(map(self._n_unread, ".,"))
        return n_present >= max(10 * n_unread, 1) and not has_codes(self.counts)

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark, if this column shows it."""
        point, comma = map(self._n_unread, ".,")
        return None if point == comma else "." if point < comma else ","

    def numbers(self, mark: str | None, advice: str) -> Floats:
        """`mark` is the file's, which settles 1,234 where the column does not."""
        values = self._readings[self.mark or mark or "."]
        for cell, value in values.items():
            if value is None:
                self.fail(cell, f"is not a number; {advice}")
            elif abs(value) > MAX_VALUE:
                self.fail(cell, f"is infinite, or over the limit of {MAX_VALUE:g}")
            elif not (self.mark or mark) and "," in cell:
                self.fail(cell, "could have a decimal comma or a thousands one; give --decimal")
            elif not (self.mark or mark) and "." in cell and self.table.delimiter == ";":
                self.fail(cell, "could have a decimal point or a thousands one; give --decimal")
        return np.array([values[cell] for cell in self.cells], np.float64)

    def dates(self) -> Floats | None:
        values = {}
        for cell in self.counts:
            if (value := seconds_in(cell)) is None:
                return None
            values[cell] = value
        if np.isnan([*values.values()]).all():
            return None
        return np.array([values[cell] for cell in self.cells], np.float64)


def read_attributes(
    columns: Sequence[Cells],
    n_rows: int,
    categorical: set[str],
    mark: str | None,
    encoder: Encoder | None,
) -> tuple[Attributes, dict[str, str]]:
    """The attributes, and how each column was used. A loaded model's `encoder` decides that."""
    named, others = ([*(encoder.names or ())], encoder.others) if encoder else ([], {})
    saved = {key_of(str(name)): name for name in (*named, *others)}
    if not mark:
        marks = {c.mark for c in columns if c.is_mostly_numbers} - {None}
        mark = marks.pop() if len(marks) == 1 else None
    numbers: dict[Any, Floats] = {}
    rest: dict[Any, Column] = {}
    uses: dict[str, str] = {}
    advice = "correct it, or give --categorical or --ignore"
    for column in columns:
        key = key_of(column.name)
        name, is_positional = (
            saved.get(key, column.name),
            encoder is not None and encoder.names is None,
        )
        if encoder and key not in saved and not is_positional:
            uses[column.name] = "not in the model"
        elif not encoder and all(
            cell.casefold() in MISSING - {"na", "none"} for cell in column.counts
        ):
            uses[column.name] = "empty"
        elif name in others:
            spelt = Classes(column.table.name, others[name].index).get
            is_words = others[name].kind == "text"
            values = [cell if is_words else spelt(clean_label(cell)) for cell in column.cells]
            cells = object_array([None if value == "" else value for value in values])
            rest[name] = Column(cells, "text" if is_words else "category")
            uses[column.name] = rest[name].kind
        elif key not in categorical and (dates := column.dates()) is not None:
            numbers[name], uses[column.name] = dates, "date"
        elif encoder or (key not in categorical and column.is_mostly_numbers):
            numbers[name], uses[column.name] = column.numbers(mark, advice), "number"
        else:
            cells = object_array([clean_label(cell) or None for cell in column.cells])
            is_words = key not in categorical and is_text(cells)
            rest[name] = Column(cells, "text" if is_words else "category")
            uses[column.name] = rest[name].kind
            if not is_words:
                warn_if_alike(column.table.name, cells, column.lines)
            if key not in categorical and are_other_dates(column.counts):
                warn(
                    f"{column.table.name}: column {quoted(column.name)} is read as "
                    f"{rest[name].kind}; for it to count as dates, write them as 2024-12-31"
                )
    return Attributes.of_columns([*numbers.items(), *rest.items()], n_rows), uses
