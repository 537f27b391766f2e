"""Key columns, such as a device or a card: rows that share a value are related."""

import ast
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._io.attributes import Column
from .._io.categories import canonical, date_text, plain_value
from .._io.frames import Items, Series, with_items
from .._utils.messages import warn
from .._utils.values import object_array
from ..kernels._structures import Array, Int32s, Int64s, Links
from .links import to_links

RING_REACH = 8  # rows on either side: a fair sample of a group, at 64 bytes a row
_LONGEST_LIST = 100_000  # characters of a string that is tried as a list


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
        read = date_text if series.type == "date" else plain_value
        values = object_array([*map(read, cells.tolist())])
        if series.type not in ("strings", "number"):  # a date may be there as a string too
            merged, values = _factorize(values)
            codes = merged[codes]
        return cls._without_blank(codes, values)

    @staticmethod
    def of_values(values: Array) -> "Key":
        """Number values as they are, with None for a blank."""
        return Key._without_blank(*_factorize(values))

    @classmethod
    def _without_blank(cls, codes: Int64s, values: Array) -> "Key":
        is_value = np.not_equal(values, np.array(None))
        codes = np.where(is_value, is_value.cumsum() - 1, -1)[codes]
        return cls(codes.astype(np.int32), values[is_value])

    @property
    def n_rows(self) -> int:
        return len(self.codes)

    def _rows_of(self, entries: Array) -> Array:
        """Return the row of each of these positions in `codes`."""
        return entries

    @cached_property
    def sizes(self) -> Int64s:
        """How many rows have each value."""
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:].astype(np.int64)

    def without_values_over(self, size: int) -> Self:
        """Return this key with a blank for each value that more than `size` rows have."""
        is_kept = np.append(self.sizes <= size, False)[self.codes]
        return replace(self, codes=np.where(is_kept, self.codes, np.int32(-1)))

    def column(self) -> Column:
        """Return the key as an attribute, with None where it is blank."""
        return Column(np.append(self.values, np.array(None))[self.codes], "key")

    @cached_property
    def links(self) -> Links:
        """The key as links, for models that need them listed. Their number is linear in the rows.

        The rows of each value form a ring, in a fixed random order, and link to the `RING_REACH`
        rows on either side. So a group of up to 17 is a clique.
        """
        n = self.n_rows
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.codes >= 0))
        rows = rows[np.argsort(self.codes[rows], kind="stable")].astype(np.int32)
        ring_sizes = self.sizes[self.codes[rows]]
        ring_starts = (self.sizes.cumsum() - self.sizes)[self.codes[rows]]
        pairs = []
        for step in range(1, RING_REACH + 1):
            sources = np.flatnonzero(ring_sizes >= 2 * step)  # positions in `rows`
            starts = ring_starts[sources]
            targets = starts + (sources - starts + step) % ring_sizes[sources]
            pairs.append([rows[sources], rows[targets]])
        ends = self._rows_of(np.concatenate(pairs, axis=1))
        one_way = sparse.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(n, n))
        return to_links(one_way + one_way.T)


@dataclass(frozen=True, eq=False)
class ListKey(Key):
    """A key of which some rows have several values. It has a code for each, and none for a blank.

    Models take it as `links`, since their sums over groups allow a row only one.
    """

    rows: Int32s  # of each code, in ascending order
    cells: Array  # by row, as `key_cell` returns them

    @classmethod
    def of_cells(cls, cells: Array) -> "ListKey":
        items = [items_of(cell) for cell in cells.tolist()]
        codes, values = _factorize(object_array([item for row in items for item in row]))
        rows = np.arange(len(items), dtype=np.int32).repeat([*map(len, items)])
        return cls(codes.astype(np.int32), values, rows, cells)

    @property
    def n_rows(self) -> int:
        return len(self.cells)

    def _rows_of(self, entries: Array) -> Array:
        return self.rows[entries]

    def column(self) -> Column:
        return Column(self.cells, "key")


def read_key(series: Series, name: Any) -> Key:
    """Read a key column, in which values of one canonical form are one value.

    A value keeps its first spelling, which is what a saved model's fingerprint of the graph holds.
    """
    key = Key.of(series, name)
    if series.values.dtype != object or series.type == "number":
        return key
    spellings = key.values.tolist()
    cells = [key_cell(value, name) for value in spellings]
    if Items in set(map(type, cells)):
        return ListKey.of_cells(object_array([*cells, None])[key.codes])
    if cells == spellings:
        return key
    first_spellings: dict[Any, Any] = {None: None}
    merged = [
        first_spellings.setdefault(cell, cell if type(_as_items(spelling)) is Items else spelling)
        for cell, spelling in zip(cells, spellings, strict=True)
    ]
    if merged == spellings:
        return key
    return Key.of(Series(object_array([*merged, None])[key.codes], "mixed"), name)


def key_cell(cell: Any, name: Any) -> Any:
    """Return a key's cell in canonical form: None, one value, or `Items` if there are several.

    >>> [key_cell(cell, "device") for cell in ("701", [701], [], ["a", "b", "a"], '["a", 7]')]
    [701, 701, None, ('a', 'b'), ('a', 7)]
    """
    if type(cell) is str and "[" not in cell:  # as nearly all are
        return canonical(cell)
    cell = _as_items(cell)
    try:
        if not isinstance(cell, Items):
            return canonical(cell)
        items = [item for item in dict.fromkeys(map(canonical, cell)) if item is not None]
    except ValueError as error:
        raise ValueError(f"column {name!r}: {error}") from None
    return Items(items) if len(items) > 1 else next(iter(items), None)


def items_of(cell: Any) -> tuple[Any, ...]:
    """Return the values in a result of `key_cell`."""
    if isinstance(cell, Items):
        return cell
    return () if cell is None else (cell,)


def _as_items(cell: Any) -> Any:
    """Return a list as `Items`, also from a string as JSON or Python writes one."""
    if not isinstance(cell, str):
        return cell if isinstance(cell, Items) else with_items(cell)
    if cell.startswith("[") and cell.endswith("]") and len(cell) <= _LONGEST_LIST:
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                return Items(parse(cell))
    return cell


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
