"""The cells of a key column, such as a device or a card, whose values only match or differ."""

import re
from collections.abc import Collection
from typing import Any

from .._base.values import object_array
from .._base.warn import warn
from .cells import NEVER_VALUES, Cells
from .classes import Classes, warn_if_alike
from .frames import Series
from .names import clean_label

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
