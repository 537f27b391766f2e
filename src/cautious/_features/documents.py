"""What users give an online model, as validated batches of texts, records or word counts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._io.frames import Frame, as_floats, is_frame, read_frame, read_records
from .._utils.matrices import canonical_copy, sparse_rows
from .._utils.values import as_frame, as_list, is_missing
from ..kernels import _backend, _checks
from ..kernels._characters import SAFE_CHARACTERS, check_growth
from ..kernels._checks import MAX_VALUE
from ..kernels._structures import Documents, Encoded, Int64s, Records
from ..kernels._unicode import MAX_CHARACTERS

MAX_COLUMNS = 2**28
_PEEKED_ROWS = 9  # of a single column, to see whether it holds text; its first may be missing


class Batch(NamedTuple):
    """Documents, and what their container said about the columns."""

    #: Word counts as `Documents`. For a text model, also a list of texts or a `Frame` and, once it
    #: has prepared them, `Records` or `Encoded`.
    documents: Any
    n_columns: int = 0
    is_matrix: bool = False  # dicts of counts do not say how many columns there are
    names: tuple[Any, ...] | None = None

    @property
    def is_text(self) -> bool:
        return not isinstance(self.documents, Documents)

    @property
    def has_columns(self) -> bool:
        return isinstance(self.documents, Frame)

    @property
    def n_rows(self) -> int:
        if isinstance(self.documents, Encoded):
            return len(self.documents.codes)
        if isinstance(self.documents, Records):
            return len(self.documents.texts)
        return len(self.documents) if self.is_text else len(self.documents.indptr) - 1

    def part(self, start: int, stop: int) -> "Batch":
        """Return the rows from `start` up to `stop`, without copying their arrays."""
        return self._replace(documents=_sliced(self.documents, start, stop))


def _sliced(documents: Any, start: int, stop: int) -> Any:
    if isinstance(documents, Encoded):
        inner, codes, snippets = documents
        return Encoded(_sliced(inner, start, stop), codes[start:stop], snippets[start:stop])
    if isinstance(documents, Records):
        texts, terms = documents
        return Records(texts[start:stop], terms._replace(indptr=terms.indptr[start : stop + 1]))
    if isinstance(documents, Documents):
        return documents._replace(indptr=documents.indptr[start : stop + 1])
    return documents[start:stop]


def take_documents(documents: Documents, rows: Int64s) -> Documents:
    """Return some rows of counts."""
    starts, stops = documents.indptr[rows], documents.indptr[rows + 1]
    # Copying whole rows is several times as fast as indexing each entry.
    spans = [slice(0), *map(slice, starts.tolist(), stops.tolist())]
    return Documents(
        np.r_[0, (stops - starts).cumsum()],
        np.concatenate([documents.columns[span] for span in spans]),
        np.concatenate([documents.values[span] for span in spans]),
    )


def take(batch: Batch, rows: Int64s) -> Batch:
    """Return a copy of some rows of a batch, as it was read."""
    if batch.has_columns:
        return batch._replace(documents=batch.documents[rows])
    if batch.is_text:
        return batch._replace(documents=[batch.documents[i] for i in rows.tolist()])
    return _with_matrix(batch, as_matrix(batch)[rows])


def as_matrix(batch: Batch) -> sparse.csr_array:
    """Return a batch of word counts as a matrix of shape (rows, columns)."""
    indptr, columns, values = batch.documents
    return sparse.csr_array((values, columns, indptr), shape=(batch.n_rows, batch.n_columns))


def _with_matrix(batch: Batch, matrix: sparse.csr_array) -> Batch:
    counts = Documents(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data)
    return batch._replace(documents=counts)


# Word counts


def read_document(x: Any) -> Batch:
    """Read one document's counts: a 1-D array, one row of a matrix, or a dict by column."""
    if _is_dict(x):
        return _from_dicts([x])
    x = as_frame(x)
    _refuse_text(x)
    if _is_pandas_series(x):
        index_names_columns = x.index.dtype.kind in "iu" and list(x.index) != list(range(len(x)))
        if index_names_columns:
            if x.index.has_duplicates:
                raise ValueError("the index of x names its columns, but has one of them twice")
            return _from_dicts([x.to_dict()])
        x = x.to_frame().T
    if not sparse.issparse(x) and not hasattr(x, "columns"):
        x = np.asarray(x)
    if len(x.shape) == 1:
        x = x.reshape((1, x.shape[0]))
    if len(x.shape) != 2 or x.shape[0] != 1:
        raise ValueError(f"x must be one document, but has shape {x.shape}; `run` takes many")
    return read_documents(x)


def read_documents(X: Any) -> Batch:
    """Read word counts: a dense or sparse matrix, a DataFrame, or a sequence of dicts."""
    X = as_frame(X)
    _refuse_text(X)
    if _is_dict(X):
        raise ValueError("X must be a sequence of documents, not one dict; put it in a list")
    if sparse.issparse(X):
        return _from_sparse(sparse_rows(X, "X"))
    names = tuple(X.columns) if hasattr(X, "columns") else None
    if names and all(str(dtype).startswith("Sparse") for dtype in X.dtypes):
        return _from_sparse(sparse_rows(X.sparse.to_coo(), "X"))._replace(names=names)
    if isinstance(X, np.matrix):
        X = np.asarray(X)
    if names is None and isinstance(X, Iterable) and getattr(X, "ndim", 1) == 1:
        X = list(X)
        if all(map(_is_dict, X)):
            return _from_dicts(X)
        if any(map(_is_dict, X)):
            raise ValueError("X mixes dicts with other rows; an empty document is {}")
        if all(map(sparse.issparse, X)):
            return _from_sparse(_stack([read_document(row) for row in X]))
    return _from_dense(X)._replace(names=names)


def _is_dict(x: Any) -> bool:
    return isinstance(x, Mapping) and not sparse.issparse(x)  # SciPy's DOK matrix is a dict too


def _is_pandas_series(x: Any) -> bool:
    return hasattr(x, "to_frame") and hasattr(x, "index")


def _refuse_text(x: Any) -> None:
    if isinstance(x, str | bytes):
        raise ValueError(
            "a row must hold word counts, not a string of text. TextClassifier takes text as one "
            "string for each document; for other models, use scikit-learn's CountVectorizer"
        )


def _stack(rows: Sequence[Batch]) -> sparse.csr_array:
    if len({row.n_columns for row in rows}) > 1:
        raise ValueError("the rows of X differ in length")
    indptr = np.cumsum([0, *(len(row.documents.values) for row in rows)])
    columns = np.concatenate([row.documents.columns for row in rows])
    values = np.concatenate([row.documents.values for row in rows])
    return sparse.csr_array((values, columns, indptr), shape=(len(rows), rows[0].n_columns))


def _from_dense(X: Any) -> Batch:
    is_number_matrix = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf"
    if not is_number_matrix:
        if isinstance(X, list) or getattr(X, "shape", None):
            for value in np.asarray(X[:1], dtype=object).ravel():
                _refuse_text(value)
        X = check_array(
            X, dtype=np.float64, ensure_all_finite=False, ensure_min_samples=0, input_name="X"
        )
    rows, columns = np.nonzero(X)
    indptr = np.searchsorted(rows, np.arange(len(X) + 1))
    return _validated_counts(indptr, columns, X[rows, columns], X.shape[1])


def _from_sparse(matrix: sparse.csr_array) -> Batch:
    batch = _validated_counts(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1])
    # Sorting costs as much as learning, and CountVectorizer does not sort: do it only for repeats.
    if matrix.has_canonical_format:
        return batch
    if _backend.active.has_repeats(batch.documents, batch.n_columns):
        return _from_sparse(canonical_copy(matrix))
    return batch


def _from_dicts(rows: Sequence[Mapping[Any, Any]]) -> Batch:
    keys = [column for row in rows for column in row]
    if keys:
        _refuse_text(keys[0])
    columns = _checks.integers(keys, "a document's columns", 0, MAX_COLUMNS - 1)
    values = [count for row in rows for count in row.values()]
    indptr = np.cumsum([0, *map(len, rows)])
    batch = _validated_counts(indptr, columns, values, int(columns.max(initial=0)) + 1)
    return batch._replace(is_matrix=False)


def _validated_counts(indptr: Any, columns: Any, values: Any, n_columns: int) -> Batch:
    if not n_columns:
        raise ValueError(
            f"X has 0 feature(s) (shape=({len(indptr) - 1}, 0)) while a minimum of 1 is required."
        )
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"X has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}")
    # The offsets are copied: the loops trust them, and another thread could change the user's.
    offsets = indptr.astype(np.int64)
    counts = Documents(offsets, _checks.packed(columns, np.int32), _checks.amounts(values, "X"))
    return Batch(counts, n_columns, is_matrix=True)


def _with_sorted_columns(batch: Batch) -> Batch:
    """Sort each row's columns. A text model sums in float32, so their order would show."""
    indptr, columns, _ = batch.documents
    descents = np.flatnonzero(columns[1:] < columns[:-1]) + 1
    starts_a_row = indptr[indptr.searchsorted(descents)] == descents
    if starts_a_row.all():
        return batch
    return _with_matrix(batch, canonical_copy(as_matrix(batch)))


# Texts and records


def read_text(x: Any, wants_records: bool = False) -> Batch:
    """Read one text, record or row of counts. With `wants_records`, numbers are a record too."""
    if isinstance(x, str) and len(x) <= MAX_CHARACTERS:
        check_growth(x, "x")
        return Batch([x])
    if isinstance(x, str | bytes) or is_missing(x):
        raise ValueError(f"x {_why_not_text(x)}")
    if _is_pandas_series(x) and (wants_records or _has_named_objects(x)):
        x = x.to_dict()
    if _are_records([x], wants_records):
        return _validated_records(read_records([x], "x"))
    if is_frame(x) and (batch := _from_table(x, wants_records)):
        if batch.n_rows != 1:
            raise ValueError(
                f"x must be one document, but has {batch.n_rows} rows; `run` takes many"
            )
        return batch
    return _with_sorted_columns(read_document(x))


def read_texts(X: Any, wants_records: bool = False) -> Batch:
    """Read strings, a table, dicts of named values, or word counts in any form."""
    if type(X) is list:
        return _from_rows(X.copy(), wants_records)
    if isinstance(X, Frame):
        return Batch(X)
    if hasattr(X, "collect_schema") and not is_frame(X):
        raise ValueError("X is a lazy table; collect it first")
    if is_frame(X) and (batch := _from_table(X, wants_records)):
        return batch
    X = as_frame(X)
    if isinstance(X, str | bytes):
        raise ValueError("X must be a sequence of texts, not a single string; put it in a list")
    if sparse.issparse(X) or isinstance(X, Mapping) or not isinstance(X, Iterable):
        return _with_sorted_columns(read_documents(X))
    if getattr(X, "ndim", 1) == 2:
        if not _starts_with_text(X):
            return _with_sorted_columns(read_documents(X))
        X = _only_column(X)
    return _from_rows(as_list(X, "X"), wants_records)


def as_texts(batch: Batch) -> Batch:
    """Return records whose one column holds strings as plain texts, and other batches as is."""
    if not batch.has_columns or len(batch.documents.columns) != 1:
        return batch
    (column,) = batch.documents.columns.values()
    if column.type != "strings":
        return batch
    return read_texts([cell or "" for cell in column.values.tolist()])


def _has_named_objects(series: Any) -> bool:
    return series.dtype == object and any(type(name) is str for name in series.index)


def _starts_with_text(matrix: Any) -> bool:
    n_rows = _PEEKED_ROWS if matrix.shape[1] == 1 else 1
    head = np.asarray(matrix[:n_rows])
    return head.dtype.kind not in "biuf" and any(isinstance(cell, str) for cell in head.flat)


def _only_column(matrix: Any) -> Any:
    if matrix.shape[1] != 1:
        problem = f"X has text in an array of {matrix.shape[1]} columns, which have no names"
        raise ValueError(f"{problem}; pass one column, or a DataFrame")
    return np.asarray(matrix)[:, 0]


def _from_rows(rows: list[Any], wants_records: bool) -> Batch:
    if set(map(type, rows)) == {str} and max(map(len, rows)) <= SAFE_CHARACTERS:
        return Batch(rows)  # the usual case, which needs no loop in Python
    if rows and _are_records(rows, wants_records):
        return _validated_records(read_records(rows, "X"))
    if not any(isinstance(row, str | bytes) or is_missing(row) for row in rows):
        return _with_sorted_columns(read_documents(rows))
    for i, row in enumerate(rows):
        if not isinstance(row, str) or len(row) > MAX_CHARACTERS:
            raise ValueError(f"row {i} of X {_why_not_text(row)}")
        check_growth(row, f"row {i} of X")
    return Batch(rows)


def _are_records(rows: list[Any], wants_records: bool) -> bool:
    """Return whether the rows are dicts of named values. With no string key, they are counts."""
    are_mappings = all(issubclass(row_type, Mapping) for row_type in set(map(type, rows)))
    if not are_mappings or sparse.issparse(rows[0]):
        return False
    return wants_records or any(isinstance(name, str) for row in rows for name in row)


def _from_table(table: Any, wants_records: bool) -> Batch | None:
    """Read a table as records, or its one column as texts. Return None for one of word counts."""
    if wants_records:
        return _validated_records(read_frame(table, "X"))
    if _has_only_numpy_numbers(table):
        return None
    frame = read_frame(table, "X")
    if _holds_only_numbers(frame):
        return None
    if len(frame.columns) == 1:
        (column,) = frame.columns.values()
        if column.type in ("strings", "mixed", "category"):
            return read_texts(column.values.tolist())
    return _validated_records(frame)


def _has_only_numpy_numbers(table: Any) -> bool:
    """Tell a wide table of counts by its dtypes, which spares reading each column."""
    if not hasattr(table, "dtypes"):
        return False
    return all(getattr(dtype, "kind", "O") in "biuf" for dtype in table.dtypes)


def _holds_only_numbers(frame: Frame) -> bool:
    for column in frame.columns.values():
        if column.type not in ("number", "category", None):
            return False
        if column.type == "category" and any(type(cell) is str for cell in column.values):
            return False
    return True


def _validated_records(frame: Frame) -> Batch:
    """Return a frame as a batch, if its numbers and the length of its rows are within limits."""
    n_characters = 0  # that a row could have
    for name, column in frame.columns.items():
        if column.type == "number":
            (too_large,) = (abs(as_floats(column, name)) > MAX_VALUE).nonzero()
            if len(too_large):
                problem = f"is infinite, or over the limit of {MAX_VALUE:g}"
                raise ValueError(f"row {too_large[0]} of column {name!r} {problem}")
        elif column.type == "strings":
            n_characters += max(map(len, filter(None, column.values.tolist())), default=0)
        elif column.type != "date":
            n_characters += max((len(c) for c in column.values if type(c) is str), default=0)
    if n_characters > MAX_CHARACTERS:
        problem = f"the columns' longest texts come to {n_characters:,} characters"
        raise ValueError(f"{problem}; the limit is {MAX_CHARACTERS:,}")
    if n_characters + len(frame.columns) > SAFE_CHARACTERS:
        rows = zip(*(column.values for column in frame.columns.values()), strict=True)
        for i, row in enumerate(rows):
            check_growth("\n".join(cell for cell in row if type(cell) is str), f"row {i}")
    return Batch(frame)


def _why_not_text(row: Any) -> str:
    if isinstance(row, str):
        return f"has {len(row):,} characters; the limit is {MAX_CHARACTERS:,}"
    if isinstance(row, bytes):
        return "is bytes, not text; decode it"
    if is_missing(row):
        return f'is {row}, not text; give "" for a missing text, as fillna("") does'
    return f"is {type(row).__name__}, not text"
