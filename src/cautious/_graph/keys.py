"""Key columns, such as a device or a card: rows that share a value are related."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import count
from math import isnan
from typing import Any
from uuid import UUID

import numpy as np
from scipy import sparse

from .._io.attributes import Column
from .._io.frames import Series, seconds_of
from .._utils.messages import warn
from .._utils.values import is_missing, object_array, plain
from ..kernels._structures import Array, Int32s, Int64s, Links
from .links import to_links

_RING_REACH = 8  # rows on either side: a fair sample of a group, at 64 bytes a row
_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True, eq=False)
class Key:
    """A key column. Values are numbered by the first row that has each."""

    codes: Int32s  # one for each row, and -1 where it is blank
    values: Array  # by code

    @classmethod
    def of(cls, series: Series, name: Any) -> "Key":
        if series.values.dtype.kind == "f":
            _warn_if_rounded(series.values, name)
        try:
            codes, cells = _factorize(series.values)
        except TypeError as error:
            raise ValueError(f"the key {name!r} holds a value that is no key: {error}") from None
        read = _date_text if series.type == "date" else key_value
        values = object_array([*map(read, cells.tolist())])
        if series.type not in ("strings", "number"):  # a date may be there as a string too
            merged, values = _factorize(values)
            codes = merged[codes]
        is_value = np.not_equal(values, np.array(None))
        codes = np.where(is_value, is_value.cumsum() - 1, -1)[codes]
        return cls(codes.astype(np.int32), values[is_value])

    @cached_property
    def sizes(self) -> Int64s:
        """How many rows have each value."""
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:].astype(np.int64)

    def without_values_over(self, size: int) -> "Key":
        """Return this key with a blank for each value that more than `size` rows have."""
        is_kept = np.append(self.sizes <= size, False)[self.codes]
        return Key(np.where(is_kept, self.codes, np.int32(-1)), self.values)

    def column(self) -> Column:
        """Return the key as an attribute, with None where it is blank."""
        return Column(np.append(self.values, np.array(None))[self.codes], "key")

    @cached_property
    def links(self) -> Links:
        """The key as links, for models that need them listed. Their number is linear in the rows.

        The rows of each value form a ring, in a fixed random order, and link to the `_RING_REACH`
        rows on either side. So a group of up to 17 is a clique.
        """
        n = len(self.codes)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.codes >= 0))
        rows = rows[np.argsort(self.codes[rows], kind="stable")].astype(np.int32)
        ring_sizes = self.sizes[self.codes[rows]]
        ring_starts = (self.sizes.cumsum() - self.sizes)[self.codes[rows]]
        pairs = []
        for step in range(1, _RING_REACH + 1):
            sources = np.flatnonzero(ring_sizes >= 2 * step)  # positions in `rows`
            starts = ring_starts[sources]
            targets = starts + (sources - starts + step) % ring_sizes[sources]
            pairs.append([rows[sources], rows[targets]])
        ends = np.concatenate(pairs, axis=1)
        one_way = sparse.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(n, n))
        return to_links(one_way + one_way.T)


def key_value(cell: Any) -> Any:
    """Return the one form of a value, however a frame holds it, or None if it is blank.

    >>> [key_value(cell) for cell in (7.0, "007", " ", date(2025, 12, 31))]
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
        return int(cell) if is_whole else key_value(float(cell))
    if isinstance(cell, date | np.datetime64):
        return _date_text(seconds_of(cell))
    if isinstance(cell, timedelta):
        return key_value(seconds_of(cell))
    return str(cell) if isinstance(cell, UUID) else cell


def _date_text(seconds: float) -> str | None:
    if isnan(seconds):
        return None
    return str(_EPOCH + timedelta(seconds=seconds)).removesuffix(" 00:00:00")


def _factorize(array: Array) -> tuple[Int64s, Array]:
    """Return a code for each item, and the distinct items in order of first appearance."""
    if array.dtype == object:
        seen: dict[Any, int] = {}
        first = np.fromiter(map(seen.setdefault, array.tolist(), count()), np.int64, len(array))
    else:
        _, index, inverse = np.unique(array, return_index=True, return_inverse=True)
        first = index[inverse]
    is_first = first == np.arange(len(array))
    return (is_first.cumsum() - 1)[first], array[is_first]


def _warn_if_rounded(floats: Array, name: Any) -> None:
    digits = np.finfo(floats.dtype).nmant + 1
    if (abs(floats[np.isfinite(floats)]) > 2.0**digits).any():
        warn(
            f"the key {name!r} holds floats above 2**{digits}, so distinct values may have been "
            "rounded to one; read the column as strings, or as integers that allow blanks"
        )
