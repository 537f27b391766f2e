"""A table's columns, other than its time and keys, as numbers that trees can read."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from .._features.hashing import words_of
from .._graph.keys import Key, ListKey, key_cell, read_key
from .._io.attributes import Column
from .._io.categories import canonical
from .._io.column_types import ColumnType, type_of_attribute
from .._io.frames import Items, Series, as_floats
from .._io.times import read_time
from .._utils.values import is_missing, object_array
from ..kernels._checks import MAX_VALUE
from ..kernels._structures import Floats, Int32s

KINDS = "number", "date", "category", "text"
#: How many values or words get an indicator. Without labels they are the commonest, and else those
#: that say most about the labels.
_MOST_LEVELS = {"category": 32, "text": 96}
_MOST_COMMON_LEVELS = 12
_MIN_LEVEL_ROWS = 5
#: A whole number that has this share of the rows may be a code, such as a status.
_CODE_SHARE = 0.1


def read_event_key(series: Series, name: Any) -> Key:
    """Return a key column, with its values in their canonical form."""
    key = read_key(series, name)
    if isinstance(key, ListKey):
        return Key.of_values(object_array([*map(_in_order, key.cells.tolist())]))
    if series.values.dtype != object:
        return key
    return Key(key.codes, object_array([*map(canonical, key.values.tolist())]))


def event_key_value(cell: Any, name: Any) -> Any:
    """Do what `read_event_key` does, for one cell."""
    return _in_order(key_cell(cell, name))


def _in_order(cell: Any) -> Any:
    """Return a list sorted, so that the same items are always the same cell."""
    return Items(sorted(cell, key=ascii)) if isinstance(cell, Items) else cell


@dataclass(frozen=True, eq=False)
class Attribute:
    """How one column is read: as a number, which is NaN for a blank, and then as indicators.

    The number is a date's seconds, a text's count of words, and 0 for any category.
    """

    name: Any
    kind: Literal["number", "date", "category", "text"]
    levels: dict[Any, int]  # the values or words that have an indicator, numbered from 0
    tokenizer: int
    notation: str | None = None  # a number's decimal mark or a date's order

    @property
    def width(self) -> int:
        return 1 + len(self.levels)

    def of_value(self, value: Any) -> list[float]:
        """Return the cells of one value."""
        cells = [0.0] * self.width
        cells[0], tokens = self._parts(value)
        for token in tokens:
            if (level := self.levels.get(token)) is not None:
                cells[1 + level] = 1
        return cells

    def of_series(self, series: Series) -> Floats:
        """Return the cells of a column, shaped (rows, width)."""
        if series.type == self.kind and self.kind in ("number", "date"):
            numbers = as_floats(series, self.name)
            if not (abs(numbers) > MAX_VALUE).any():
                return np.column_stack([numbers, *(numbers == level for level in self.levels)])
        key = Key.of(series, self.name)
        return np.array([*map(self.of_value, [*key.values.tolist(), None])])[key.codes]

    def _parts(self, value: Any) -> tuple[float, list[Any]]:
        """Return a value's number, and the levels that it has."""
        if is_missing(value) or (isinstance(value, str) and not value.strip()):
            return math.nan, []
        if self.kind == "category":
            return 0, [canonical(value)]
        if self.kind == "text":
            words = words_of(value if type(value) is str else str(canonical(value)), self.tokenizer)
            return len(words), words
        number = self._seconds(value) if self.kind == "date" else self._number(value)
        return number, [number]

    def _seconds(self, value: Any) -> float:
        if isinstance(value, str) and not any(map(str.isdigit, value)):
            return self._type.read(value, self.name)  # a word, which is missing
        try:
            return read_time(value, self.notation, self.name)[0]
        except ValueError as error:
            raise ValueError(f"a date in column {self.name!r} {error}") from None

    def _number(self, value: Any) -> float:
        number = value if type(value) is float else self._type.read(value, self.name)
        if abs(number) > MAX_VALUE:
            raise ValueError(
                f"column {self.name!r} holds {value!r:.50}, but the model reads it as a number, of "
                f"at most {MAX_VALUE:g}"
            )
        return number

    @cached_property
    def _type(self) -> ColumnType:
        return ColumnType(self.kind, self.notation)


def fit_attribute(
    name: Any, series: Series, labels: Int32s | None, tokenizer: int
) -> Attribute | None:
    """Return how to read a column, or None if it tells nothing. A label is -1 where it is blank."""
    kind: Any
    kind, notation = _type_of(series, name)
    if kind is None:
        return None
    plain = Attribute(name, kind, {}, tokenizer, notation)
    if kind in ("number", "date"):
        numbers = plain.of_series(series)[:, 0]
        # The age of a date that never varies would be the time itself.
        if np.isnan(numbers).all() or (kind == "date" and (numbers == numbers[0]).all()):
            return None
        levels = _codes_among(numbers) if kind == "number" and labels is None else []
    else:
        levels = _best_levels(plain, Key.of(series, name), labels)
        if not levels:
            return None
    return Attribute(name, kind, {level: i for i, level in enumerate(levels)}, tokenizer, notation)


def _type_of(series: Series, name: Any) -> ColumnType:
    if series.type in ("number", "date", None):
        return ColumnType(series.type, series.notation)
    if series.type != "strings":
        return ColumnType("category")
    present = [value for value in series.values.tolist() if value and value.strip()]
    if not present:
        return ColumnType(None)
    return type_of_attribute(present, name) or ColumnType(
        Column.of_strings(object_array(present)).kind
    )


def _codes_among(numbers: Floats) -> list[float]:
    """Return the common values of a column of whole numbers. A mean would hide what they mean."""
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(values) <= 2 or (values != values.round()).any():
        return []
    return values[counts >= _CODE_SHARE * len(numbers)].tolist()


def _best_levels(attribute: Attribute, key: Key, labels: Int32s | None) -> list[Any]:
    tokens = [dict.fromkeys(attribute._parts(value)[1]) for value in key.values.tolist()]
    counts: Counter[Any] = Counter()
    for of_value, size in zip(tokens, key.sizes.tolist(), strict=True):
        for token in of_value:
            counts[token] += size
    common = [token for token, count in counts.most_common() if count >= _MIN_LEVEL_ROWS]
    if labels is None or not common:
        return common[:_MOST_COMMON_LEVELS]

    number_of = {token: number for number, token in enumerate(common)}
    numbers = [[number_of[token] for token in each if token in number_of] for each in tokens]
    indices = [number for each in numbers for number in each]
    parts = np.ones(len(indices)), indices, np.cumsum([0, *map(len, numbers)])
    has_token = sparse.csr_array(parts, shape=(len(tokens), len(common)))
    rows = np.flatnonzero((key.codes >= 0) & (labels >= 0))
    entries = np.ones(len(rows)), (key.codes[rows], labels[rows])
    by_value = sparse.csr_array(entries, shape=(len(tokens), labels.max() + 1))
    observed = (has_token.T @ by_value).toarray()
    shares = np.bincount(labels[labels >= 0]) / np.count_nonzero(labels >= 0)
    expected = observed.sum(axis=1, keepdims=True) * shares
    g_statistics = xlogy(observed, observed / np.maximum(expected, 1e-12)).sum(axis=1)
    best = np.argsort(-g_statistics, kind="stable")[: _MOST_LEVELS[attribute.kind]]
    return [common[number] for number in np.sort(best)]
