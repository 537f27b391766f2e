"""Key columns, such as a device or a card: rows that share a value are related."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import count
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

_REACH = 8  # rows on either side in a ring: a fair sample of a group, at 64 bytes a row
_EPOCH = datetime(1970, 1, 1)


def key_value(cell: Any) -> Any:
    """The one form of a value, however a frame holds it. It is None if blank.

    >>> [key_value(cell) for cell in (7.0, "007", " ", date(2025, 12, 31))]
    [7, '007', None, '2025-12-31']
    """
    if type(cell) is int:
        return cell
    if type(cell) is float:  # pandas holds integers beside a blank as floats
        return int(cell) if cell.is_integer() else None if cell != cell else cell
    if isinstance(cell, str | bytes):
        return plain(cell) if cell.strip() else None
    if is_missing(cell := plain(cell)):
        return None
    if isinstance(cell, float | Decimal):
        return (
            int(cell) if float(cell).is_integer() and cell == int(cell) else key_value(float(cell))
        )
    if isinstance(cell, date | np.datetime64):
        return _moment(seconds_of(cell))
    if isinstance(cell, timedelta):
        return key_value(seconds_of(cell))
    return str(cell) if isinstance(cell, UUID) else cell


def _numbered(array: Array) -> tuple[Int64s, Array]:
    """Each item's number among the distinct ones, and those, in order of first appearance."""
    if array.dtype == object:
        seen: dict[Any, int] = {}
        first = np.fromiter(map(seen.setdefault, array.tolist(), count()), np.int64, len(array))
    else:
        _, index, inverse = np.unique(array, return_index=True, return_inverse=True)
        first = index[inverse]
    is_first = first == np.arange(len(array))
    return (is_first.cumsum() - 1)[first], array[is_first]


def _moment(seconds: float) -> str | None:
    if seconds != seconds:
        return None
    return str(_EPOCH + timedelta(seconds=seconds)).removesuffix(" 00:00:00")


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
            codes, cells = _numbered(series.values)
        except TypeError as error:
            raise ValueError(f"the key {name!r} holds a value that is no key: {error}") from None
        read = _moment if series.type == "date" else key_value
        values = object_array([*map(read, cells.tolist())])
        if series.type not in ("strings", "number"):  # a date may be there as a string too
            merged, values = _numbered(values)
            codes = merged[codes]
        is_value = np.not_equal(values, np.array(None))
        codes = np.where(is_value, is_value.cumsum() - 1, -1)[codes]
        return cls(codes.astype(np.int32), values[is_value])

    @cached_property
    def sizes(self) -> Int64s:
        """How many rows have each value."""
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:].astype(np.int64)

    def without_values_over(self, size: int) -> "Key":
        """With a blank for each value that more rows have."""
        is_kept = np.append(self.sizes <= size, False)[self.codes]
        return Key(np.where(is_kept, self.codes, np.int32(-1)), self.values)

    def column(self) -> Column:
        return Column(np.append(self.values, np.array(None))[self.codes], "key")

    @cached_property
    def links(self) -> Links:
        """For models that need links listed. Their number is linear in the rows.

        The rows of each value form a ring, in a fixed random order, and link to the `_REACH`
        rows on either side. So a group of up to 17 is a clique.
        """
        n = len(self.codes)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.codes >= 0))
        rows = rows[np.argsort(self.codes[rows], kind="stable")].astype(np.int32)
        size = self.sizes[self.codes[rows]]
        start = (self.sizes.cumsum() - self.sizes)[self.codes[rows]]
        pairs = []
        for step in range(1, _REACH + 1):
            at = np.flatnonzero(size >= 2 * step)
            pairs.append([rows[at], rows[start[at] + (at - start[at] + step) % size[at]]])
        ends = np.concatenate(pairs, axis=1)
        one_way = sparse.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(n, n))
        return to_links(one_way + one_way.T)


def _warn_if_rounded(floats: Array, name: Any) -> None:
    digits = np.finfo(floats.dtype).nmant + 1
    if (abs(floats[np.isfinite(floats)]) > 2.0**digits).any():
        warn(
            f"the key {name!r} holds floats above 2**{digits}, so distinct values may have been "
            "rounded to one; read the column as strings, or as integers that allow blanks"
        )
