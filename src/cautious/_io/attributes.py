"""Users' node features, in any form, as numbers and as columns of other values."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from .._utils.matrices import canonical_copy, from_dense, is_read_only_csr, sparse_rows
from .._utils.values import as_list, is_missing, object_array, plain
from ..kernels._checks import MAX_VALUE
from ..kernels._structures import Array, Floats
from .categories import canonical
from .frames import (
    Frame,
    Series,
    are_texts,
    as_floats,
    count_words,
    read_frame,
    with_typed_components,
)
from .vectors import vector_lengths

_N_INSPECTED = 1000  # distinct strings, whose lengths tell texts from categories


@dataclass(frozen=True, eq=False)
class Column:
    """Values that are not numbers, with None where one is missing."""

    values: Array
    kind: Literal["text", "category", "key"]
    is_provisional: bool = False  # strings from Python, which may yet be numbers or dates

    @classmethod
    def of_strings(cls, values: Array) -> "Column":
        """Return strings as a column of texts or of categories, by `are_texts`."""
        present = [value for value in values if value is not None]
        distinct = list(dict.fromkeys(present))
        mean_words = float(np.mean(count_words(distinct[:_N_INSPECTED])))
        is_text = are_texts(mean_words, len(distinct), len(present))
        return cls(values, "text" if is_text else "category")


@dataclass(frozen=True, eq=False)
class Attributes:
    """A graph's features as they were given. An `AttributeEncoder` decides what they mean."""

    numbers: sparse.csr_array  # canonical, of float64 with NaN where one is missing, or of bytes
    names: tuple[Any, ...] | None  # of its columns, or None for a plain matrix
    others: dict[Any, Column]  # by name; a plain sequence of texts has the name "text"
    dates: tuple[Any, ...] = ()  # the names of the numbers that are seconds since 1970
    notations: dict[Any, str | None] = field(default_factory=dict)  # of a file's numbers and dates

    @classmethod
    def of_columns(
        cls, columns: Iterable[tuple[Any, Floats | Column]], n_rows: int, dates: Iterable[Any] = ()
    ) -> Self:
        """Gather named columns, of which the arrays become one sparse matrix."""
        names = []
        others = {}
        # The empty first pieces give `indptr` its leading zero, and allow for no columns.
        rows = [np.zeros(0, np.int64)]
        values = [np.zeros(0)]
        for name, column in columns:
            if isinstance(column, Column):
                others[name] = column
            else:
                names.append(name)
                rows.append(np.flatnonzero(column))
                values.append(column[rows[-1]])
        indptr = np.cumsum([len(piece) for piece in rows])
        parts = np.concatenate(values), np.concatenate(rows), indptr
        numbers = sparse.csc_array(parts, shape=(n_rows, len(names))).tocsr()
        return cls(numbers, tuple(names), others, tuple(dates))

    @property
    def n_rows(self) -> int:
        return self.numbers.shape[0]


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns that a fitted model reads."""

    numbers: tuple[Any, ...] | None  # None if it goes by their positions
    texts: list[Any]
    categories: dict[Any, list[Any]]  # with the values that it knows
    types: dict[Any, Any]  # the `ColumnType` of each of `numbers`, if it was saved

    @property
    def names(self) -> list[Any]:
        return [*(self.numbers or ()), *self.texts, *self.categories]

    @cached_property
    def vectors(self) -> dict[str, int]:
        """The length of each column of vectors, whose components are among `numbers`."""
        return vector_lengths(self.numbers or ())

    @cached_property
    def name_set(self) -> frozenset[Any]:
        return frozenset(self.names)

    @cached_property
    def known_values(self) -> dict[Any, frozenset[Any]]:
        return {name: frozenset(values) for name, values in self.categories.items()}

    @cached_property
    def spellings(self) -> dict[Any, dict[Any, Any]]:
        """For each column of categories, the values that the model knows, by canonical form."""
        return {
            name: {canonical(value): value for value in reversed(values)}
            for name, values in self.categories.items()
        }


def read_attributes(features: Any) -> Attributes:
    """Read a graph's `features`: a DataFrame, a dense or sparse matrix, or a sequence of texts."""
    if isinstance(features, Attributes):
        attributes = features
    elif hasattr(features, "columns"):
        attributes = _read_frame(features)
    elif sparse.issparse(features):
        attributes = Attributes(_read_sparse(features), None, {})
    elif getattr(features, "ndim", 1) != 1:
        attributes = Attributes(_read_dense(features), None, {})
    else:
        rows = as_list(features, "features")
        if all(isinstance(row, str) or is_missing(row) for row in rows):
            return Attributes.of_columns([("text", Column(_with_none(rows), "text"))], len(rows))
        attributes = Attributes(_read_dense(rows), None, {})
    _check_finite(attributes)
    return attributes


def _read_sparse(features: Any) -> sparse.csr_array:
    """Return a copy, unless the matrix is read-only and already canonical, as a mapped one is."""
    matrix = sparse_rows(features, "features")
    can_share = (
        matrix.dtype == np.float64
        and is_read_only_csr(features)
        and matrix.has_canonical_format
        and matrix.data.all()
    )
    return matrix if can_share else _compact_copy(matrix)


def _compact_copy(matrix: sparse.csr_array) -> sparse.csr_array:
    """Copy a matrix, as bytes if they hold it. Word counts are the bulk of a large graph."""
    data = matrix.data
    if matrix.has_canonical_format and data.min(initial=1) >= 1 and data.max(initial=1) <= 255:
        as_bytes = data.astype(np.uint8)
        if (as_bytes == data).all():
            parts = as_bytes, matrix.indices.copy(), matrix.indptr.copy()
            return sparse.csr_array(parts, matrix.shape)
    return canonical_copy(matrix)


def _read_dense(features: Any) -> sparse.csr_array:
    expected = "features must be a 2-D matrix of real numbers, a DataFrame or a sequence of texts"
    try:
        array = np.asanyarray(features)
        if array.dtype.kind not in "biufO":
            raise ValueError(f"it holds {array.dtype.name}")
        if array.dtype == object:
            array = _with_none(array.ravel().tolist()).reshape(array.shape)
        array = np.ma.filled(array.astype(np.float64, copy=False), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{expected}: {error}") from None
    if array.ndim != 2:
        raise ValueError(f"{expected}, but has shape {array.shape}")
    return from_dense(array)


def _with_none(values: Iterable[Any]) -> Array:
    return object_array([None if is_missing(value) else plain(value) for value in values])


def _read_frame(table: Any) -> Attributes:
    frame = with_typed_components(read_frame(table, "features"))
    columns = ((name, read_column(series, name)) for name, series in frame.columns.items())
    return Attributes.of_columns(columns, len(frame), dates_of(frame))


def dates_of(frame: Frame) -> list[Any]:
    return [name for name, series in frame.columns.items() if series.type == "date"]


def read_column(series: Series, name: Any) -> Floats | Column:
    """Return numbers and dates as floats, and anything else as a `Column`."""
    if series.type == "strings":
        return replace(Column.of_strings(series.values), is_provisional=True)
    if series.type in ("category", "mixed"):
        return Column(series.values, "category")
    return as_floats(series, name)


def _check_finite(attributes: Attributes) -> None:
    numbers = attributes.numbers
    if numbers.dtype == np.uint8:
        return
    beyond = np.flatnonzero((numbers.data > MAX_VALUE) | (numbers.data < -MAX_VALUE))
    if len(beyond):
        value = numbers.data[beyond[0]]
        column = int(numbers.indices[beyond[0]])
        row = np.searchsorted(numbers.indptr, beyond[0], side="right") - 1
        what = "infinity" if np.isinf(value) else f"{value:g}, beyond the limit of {MAX_VALUE:g},"
        name = column if attributes.names is None else attributes.names[column]
        raise ValueError(f"features contains {what} in row {row}, column {name!r}")
