"""Users' node features, in any form, as numbers and as columns of other values."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy import sparse

from .._utils.matrices import canonical_copy, from_dense, is_read_only_csr, sparse_rows
from .._utils.values import as_list, is_missing, object_array, plain
from ..kernels._checks import MAX_VALUE
from ..kernels._structures import Array, Floats
from .frames import Frame, Series, are_texts, as_floats, count_words, read_frame


@dataclass(frozen=True, eq=False)
class Column:
    """Values that are not numbers, with None where one is missing."""

    values: Array
    kind: Literal["text", "category", "key"]

    @classmethod
    def of_strings(cls, values: Array) -> "Column":
        """They are texts if they are long, or have several words and seldom repeat."""
        present = [value for value in values if value is not None]
        distinct = list(dict.fromkeys(present))
        is_text = are_texts(
            float(np.mean(count_words(distinct[:1000]))), len(distinct), len(present)
        )
        return cls(values, "text" if is_text else "category")


@dataclass(frozen=True, eq=False)
class Attributes:
    """A graph's features as they were given. A model's `Encoder` decides what they mean."""

    numbers: sparse.csr_array  # canonical, of float64 with NaN where one is missing, or of bytes
    names: tuple[Any, ...] | None  # of its columns, or None for a plain matrix
    others: dict[Any, Column]  # by name; a plain sequence of texts has the name "text"
    dates: tuple[Any, ...] = ()  # the names of the numbers that are seconds since 1970

    @classmethod
    def of_columns(
        cls, columns: Iterable[tuple[Any, Floats | Column]], n_rows: int, dates: Iterable[Any] = ()
    ) -> Self:
        names, others = [], {}
        rows, values = [np.zeros(0, np.int64)], [np.zeros(0)]
        for name, column in columns:
            if isinstance(column, Column):
                others[name] = column
            else:
                names.append(name)
                rows.append(np.flatnonzero(column))
                values.append(column[rows[-1]])
        parts = np.concatenate(values), np.concatenate(rows), np.cumsum([len(r) for r in rows])
        numbers = sparse.csc_array(parts, shape=(n_rows, len(names))).tocsr()
        return cls(numbers, tuple(names), others, tuple(dates))

    @property
    def n_rows(self) -> int:
        return self.numbers.shape[0]


class Layout(NamedTuple):
    """The columns that a fitted model reads."""

    numbers: tuple[Any, ...] | None  # None if it goes by their positions
    texts: list[Any]
    categories: dict[Any, list[Any]]  # with the values that it knows

    @property
    def names(self) -> list[Any]:
        return [*(self.numbers or ()), *self.texts, *self.categories]


def read_attributes(features: Any) -> Attributes:
    if isinstance(features, Attributes):
        attributes = features
    elif hasattr(features, "columns"):
        attributes = _read_frame(features)
    elif sparse.issparse(features):
        matrix = sparse_rows(features, "features")
        shared = matrix.dtype == np.float64 and is_read_only_csr(features)
        shared = shared and matrix.has_canonical_format and matrix.data.all()
        attributes = Attributes(matrix if shared else _compact_copy(matrix), None, {})
    elif getattr(features, "ndim", 1) != 1:
        attributes = Attributes(_read_dense(features), None, {})
    else:
        rows = as_list(features, "features")
        if all(isinstance(row, str) or is_missing(row) for row in rows):
            return Attributes.of_columns([("text", Column(_with_none(rows), "text"))], len(rows))
        attributes = Attributes(_read_dense(rows), None, {})
    _check_finite(attributes)
    return attributes


def _compact_copy(matrix: sparse.csr_array) -> sparse.csr_array:
    """Counts of words are the bulk of a large graph, and each fits in a byte."""
    data = matrix.data
    if matrix.has_canonical_format and data.min(initial=1) >= 1 and data.max(initial=1) <= 255:
        parts = data.astype(np.uint8), matrix.indices.copy(), matrix.indptr.copy()
        if (parts[0] == data).all():
            return sparse.csr_array(parts, matrix.shape)
    return canonical_copy(matrix)


def _read_dense(features: Any) -> sparse.csr_array:
    wanted = "features must be a 2-D matrix of real numbers, a DataFrame or a sequence of texts"
    try:
        array = np.asanyarray(features)
        if array.dtype.kind not in "biufO":
            raise ValueError(f"it holds {array.dtype.name}")
        if array.dtype == object:
            array = _with_none(array.ravel().tolist()).reshape(array.shape)
        array = np.ma.filled(array.astype(np.float64, copy=False), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{wanted}: {error}") from None
    if array.ndim != 2:
        raise ValueError(f"{wanted}, but has shape {array.shape}")
    return from_dense(array)


def _with_none(values: Iterable[Any]) -> Array:
    return object_array([None if is_missing(value) else plain(value) for value in values])


def _read_frame(table: Any) -> Attributes:
    frame = read_frame(table, "features")
    columns = ((name, read_column(series, name)) for name, series in frame.columns.items())
    return Attributes.of_columns(columns, len(frame), dates_of(frame))


def dates_of(frame: Frame) -> list[Any]:
    return [name for name, series in frame.columns.items() if series.type == "date"]


def read_column(series: Series, name: Any) -> Floats | Column:
    if series.type == "strings":
        return Column.of_strings(series.values)
    is_category = series.type in ("category", "mixed")
    return Column(series.values, "category") if is_category else as_floats(series, name)


def _check_finite(attributes: Attributes) -> None:
    numbers = attributes.numbers
    if numbers.dtype == np.uint8:
        return
    beyond = np.flatnonzero((numbers.data > MAX_VALUE) | (numbers.data < -MAX_VALUE))
    if len(beyond):
        value, column = numbers.data[beyond[0]], int(numbers.indices[beyond[0]])
        row = np.searchsorted(numbers.indptr, beyond[0], side="right") - 1
        what = "infinity" if np.isinf(value) else f"{value:g}, beyond the limit of {MAX_VALUE:g},"
        name = column if attributes.names is None else attributes.names[column]
        raise ValueError(f"features contains {what} in row {row}, column {name!r}")
