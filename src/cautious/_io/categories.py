"""The canonical form of a category or a key, which is the same however a table holds it."""

import re
from datetime import date, datetime, timedelta
from decimal import Decimal
from math import isnan
from typing import Any
from uuid import UUID

import numpy as np

from .._utils.values import is_missing, plain
from .frames import seconds_of
from .table import clean_label

#: Without leading zeros, which make a code. pandas writes 7 beside a blank as 7.0.
WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,30})(\.0+)?")
_FRACTION = re.compile(r"-?[0-9]{1,16}\.[0-9]{1,20}")
_TRUTH_VALUES = {
    spelling: truth
    for truth in (False, True)
    for spelling in (str(truth), str(truth).lower(), str(truth).upper())
}
_EPOCH = datetime(1970, 1, 1)


def canonical(cell: Any) -> Any:
    """Return the form in which values are compared, or None for a blank.

    >>> [canonical(cell) for cell in ("701", 701.0, "701.0", " a ", "007", "1.10", "TRUE", "")]
    [701, 701, 701, 'a', '007', '1.10', True, None]
    """
    value = cell if type(cell) is str else plain_value(cell)
    if isinstance(value, str):
        return _from_text(clean_label(value))
    if type(value).__hash__ is None:
        raise ValueError(f"a key or a category holds a single value, not {value!r:.50}")
    return value


def _from_text(text: str) -> Any:
    if text[:1] not in "-0123456789" or not text:
        return _TRUTH_VALUES.get(text, text or None)
    if whole := WHOLE_NUMBER.fullmatch(text):
        return int(whole[1])
    if _FRACTION.fullmatch(text) and repr(float(text)) == text:
        return float(text)
    return text


def canonical_text(cell: Any) -> str:
    """Return the canonical form as a string, in which true is "1" and a blank is empty."""
    value = canonical(cell)
    if isinstance(value, bool):
        return str(int(value))
    return "" if value is None else str(value)


def canonical_texts(cells: list[Any]) -> list[Any]:
    """Return `canonical_text` of each cell. Most cells are words that are canonical as they are."""
    changed = {
        cell: canonical_text(cell)
        for cell in set(cells)
        if type(cell) is not str
        or not cell.isascii()
        or cell < "A"  # such as a blank, a space or a number
        or cell[-1] <= " "
        or cell in _TRUTH_VALUES
    }
    return [*map(changed.get, cells, cells)] if changed else cells


def plain_value(cell: Any) -> Any:
    """Return a typed value as a built-in one, or None if it is blank. A string stays as it is.

    >>> [plain_value(cell) for cell in (7.0, "007", " ", date(2025, 12, 31))]
    [7, '007', None, '2025-12-31']
    """
    if type(cell) is int:
        return cell
    if type(cell) is float:
        if cell.is_integer():  # pandas holds integers beside a blank as floats
            return int(cell)
        return None if isnan(cell) else cell
    if isinstance(cell, str | bytes):
        return plain(cell) if cell.strip() else None
    cell = plain(cell)
    if is_missing(cell):
        return None
    if isinstance(cell, float | Decimal):
        is_whole = float(cell).is_integer() and cell == int(cell)
        return int(cell) if is_whole else plain_value(float(cell))
    if isinstance(cell, date | np.datetime64):
        return date_text(seconds_of(cell))
    if isinstance(cell, timedelta):
        return plain_value(seconds_of(cell))
    return str(cell) if isinstance(cell, UUID) else cell


def date_text(seconds: float) -> str | None:
    """Return seconds since 1970 as an ISO date, or None for NaN."""
    if isnan(seconds):
        return None
    return str(_EPOCH + timedelta(seconds=seconds)).removesuffix(" 00:00:00")
