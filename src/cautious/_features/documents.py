"""What users give a stream model, as checked batches: raw texts, records, or word counts."""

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


class Batch(NamedTuple):
    """Documents, and what their container said about the columns."""

    documents: Any  # Documents or, for a text model, a list of texts, a Frame, or those encoded
    n_columns: int
    is_matrix: bool  # a dict does not say how many columns there are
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
        """Some rows, which share the memory of all."""
        if isinstance(self.documents, Encoded):
            inner, codes, snippets = self.documents
            inner = self._replace(documents=inner).part(start, stop).documents
            return self._replace(documents=Encoded(inner, codes[start:stop], snippets[start:stop]))
        if isinstance(self.documents, Records):
            texts, own = self.documents
            own = own._replace(indptr=own.indptr[start : stop + 1])
            return self._replace(documents=Records(texts[start:stop], own))
        if self.is_text:
            return self._replace(documents=self.documents[start:stop])
        indptr = self.documents.indptr[start : stop + 1]
        return self._replace(documents=self.documents._replace(indptr=indptr))


def read_document(x: Any) -> Batch:
    """One document: a 1-D array, one row of a matrix, or a dict from column to count."""
    if _is_dict(x):
        return _from_dicts([x])
    _refuse_text(x := as_frame(x))
    if hasattr(x, "to_frame") and hasattr(x, "index"):  # a pandas Series
        if x.index.dtype.kind in "iu" and list(x.index) != list(range(len(x))):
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
    """A dense or sparse matrix, a DataFrame, or a sequence of dicts."""
    _refuse_text(X := as_frame(X))
    if _is_dict(X):
        raise ValueError("X must be a sequence of documents, not one dict; put it in a list")
    if sparse.issparse(X):
        return _from_matrix(sparse_rows(X, "X"))
    names = tuple(X.columns) if hasattr(X, "columns") else None
    if names and all(str(dtype).startswith("Sparse") for dtype in X.dtypes):
        return _from_matrix(sparse_rows(X.sparse.to_coo(), "X"))._replace(names=names)
    if isinstance(X, np.matrix):
        X = np.asarray(X)
    if names is None and isinstance(X, Iterable) and getattr(X, "ndim", 1) == 1:
        X = list(X)
        if all(_is_dict(row) for row in X):
            return _from_dicts(X)
        if any(map(_is_dict, X)):
            raise ValueError("X mixes dicts with other rows; an empty document is {}")
        if all(sparse.issparse(row) for row in X):
            return _from_matrix(_stack([read_document(row) for row in X]))
    if not (type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf"):
        head = X[:1] if isinstance(X, list) or getattr(X, "shape", None) else []
        for value in np.asarray(head, dtype=object).ravel():
            _refuse_text(value)
        X = check_array(
            X, dtype=np.float64, ensure_all_finite=False, ensure_min_samples=0, input_name="X"
        )
    rows, columns = np.nonzero(X)
    indptr = np.searchsorted(rows, np.arange(len(X) + 1))
    return _checked_counts(indptr, columns, X[rows, columns], X.shape[1])._replace(names=names)


def _is_dict(x: Any) -> bool:
    return isinstance(x, Mapping) and not sparse.issparse(x)  # SciPy's DOK matrix is a dict too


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


def _from_matrix(matrix: sparse.csr_array) -> Batch:
    batch = _checked_counts(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1])
    # Sorting costs as much as learning, and CountVectorizer does not sort: do it only for repeats.
    if matrix.has_canonical_format or not _backend.active.has_repeats(*batch[:2]):
        return batch
    return _from_matrix(canonical_copy(matrix))


def _from_dicts(rows: Sequence[Mapping[Any, Any]]) -> Batch:
    keys = [column for row in rows for column in row]
    _refuse_text(next(iter(keys), None))
    columns = _checks.integers(keys, "a document's columns", 0, MAX_COLUMNS - 1)
    values = [count for row in rows for count in row.values()]
    indptr = np.cumsum([0, *map(len, rows)])
    batch = _checked_counts(indptr, columns, values, int(columns.max(initial=0)) + 1)
    return batch._replace(is_matrix=False)


def _checked_counts(indptr: Any, columns: Any, values: Any, n_columns: int) -> Batch:
    if not n_columns:
        raise ValueError(
            f"X has 0 feature(s) (shape=({len(indptr) - 1}, 0)) while a minimum of 1 is required."
        )
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"X has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}")
    # The offsets are copied: the loops trust them, and another thread could change the user's.
    offsets, columns = indptr.astype(np.int64), _checks.packed(columns, np.int32)
    return Batch(Documents(offsets, columns, _checks.amounts(values, "X")), n_columns, True)


def read_text(x: Any, wants_records: bool = False) -> Batch:
    """One document. With `wants_records`, one that has only numbers is a record too."""
    if isinstance(x, str) and len(x) <= MAX_CHARACTERS:
        check_growth(x, "x")
        return Batch([x], 0, False)
    if isinstance(x, str | bytes) or is_missing(x):
        raise ValueError(f"x {_problem(x)}")
    if hasattr(x, "to_frame") and hasattr(x, "index") and (wants_records or x.dtype == object):
        x = x.to_dict() if wants_records or any(type(name) is str for name in x.index) else x
    if _are_records([x], wants_records):
        return _checked(read_records([x], "x"))
    if is_frame(x) and (batch := _from_table(x, wants_records)):
        if batch.n_rows != 1:
            raise ValueError(
                f"x must be one document, but has {batch.n_rows} rows; `run` takes many"
            )
        return batch
    return _sorted(read_document(x))


def read_texts(X: Any, wants_records: bool = False) -> Batch:
    """Strings, a table or dicts of named values, or anything that the count models take."""
    if isinstance(X, Frame):
        return Batch(X, 0, False)
    if hasattr(X, "collect_schema") and not is_frame(X):
        raise ValueError("X is a lazy table; collect it first")
    if is_frame(X) and (batch := _from_table(X, wants_records)):
        return batch
    if isinstance(X := as_frame(X), str | bytes):
        raise ValueError("X must be a sequence of texts, not a single string; put it in a list")
    if sparse.issparse(X) or isinstance(X, Mapping) or not isinstance(X, Iterable):
        return _sorted(read_documents(X))
    if getattr(X, "ndim", 1) == 2:
        table: Any = X
        head = np.asarray(table[: 9 if table.shape[1] == 1 else 1])
        if head.dtype.kind in "biuf" or not any(isinstance(cell, str) for cell in head.flat):
            return _sorted(read_documents(X))
        if table.shape[1] != 1:
            problem = f"X has text in an array of {table.shape[1]} columns, which have no names"
            raise ValueError(f"{problem}; pass one column, or a DataFrame")
        X = np.asarray(X)[:, 0]
    rows = as_list(X, "X")
    if set(map(type, rows)) == {str} and max(map(len, rows)) <= SAFE_CHARACTERS:
        return Batch(rows, 0, False)
    if rows and _are_records(rows, wants_records):
        return _checked(read_records(rows, "X"))
    if not any(isinstance(row, str | bytes) or is_missing(row) for row in rows):
        return _sorted(read_documents(rows))
    for i, row in enumerate(rows):
        if not isinstance(row, str) or len(row) > MAX_CHARACTERS:
            raise ValueError(f"row {i} of X {_problem(row)}")
        check_growth(row, f"row {i} of X")
    return Batch(rows, 0, False)


def as_texts(batch: Batch) -> Batch:
    """Records that have one column, of strings, as plain texts. Any other batch as it is."""
    columns = [*batch.documents.columns.values()] if batch.has_columns else []
    if len(columns) != 1 or columns[0].type != "strings":
        return batch
    return read_texts([cell or "" for cell in columns[0].values.tolist()])


def _are_records(rows: list[Any], wants_records: bool) -> bool:
    """Dicts with integer keys are counts."""
    if not all(issubclass(kind, Mapping) for kind in set(map(type, rows))) or sparse.issparse(
        rows[0]
    ):
        return False
    return wants_records or any(isinstance(name, str) for row in rows for name in row)


def _from_table(table: Any, wants_records: bool) -> Batch | None:
    """None for a table of numbers alone, which are counts. One column of strings is texts."""
    if not wants_records and all(
        getattr(d, "kind", "O") in "biuf" for d in getattr(table, "dtypes", [0])
    ):
        return None
    frame = read_frame(table, "X")
    types = [series.type for series in frame.columns.values()]
    cells = (c for s in frame.columns.values() if s.type == "category" for c in s.values)
    are_numbers = {*types} <= {"number", "category", None} and not any(
        type(c) is str for c in cells
    )
    is_text = len(types) == 1 and types[0] in ("strings", "mixed", "category")
    if wants_records or not (are_numbers or is_text):
        return _checked(frame)
    return None if are_numbers else read_texts(next(iter(frame.columns.values())).values.tolist())


def _checked(frame: Frame) -> Batch:
    n_characters = 0
    for name, series in frame.columns.items():
        if series.type == "number":
            if len(rows := (abs(as_floats(series, name)) > MAX_VALUE).nonzero()[0]):
                problem = f"is infinite, or over the limit of {MAX_VALUE:g}"
                raise ValueError(f"row {rows[0]} of column {name!r} {problem}")
        elif series.type == "strings":
            n_characters += max(map(len, filter(None, series.values.tolist())), default=0)
        elif series.type != "date":
            n_characters += max((len(c) for c in series.values if type(c) is str), default=0)
    if n_characters > MAX_CHARACTERS:
        problem = f"the columns' longest texts come to {n_characters:,} characters"
        raise ValueError(f"{problem}; the limit is {MAX_CHARACTERS:,}")
    if n_characters + len(frame.columns) > SAFE_CHARACTERS:
        for i, row in enumerate(zip(*(own.values for own in frame.columns.values()), strict=True)):
            check_growth("\n".join(cell for cell in row if type(cell) is str), f"row {i}")
    return Batch(frame, 0, False)


def _problem(row: Any) -> str:
    if isinstance(row, str):
        return f"has {len(row):,} characters; the limit is {MAX_CHARACTERS:,}"
    if isinstance(row, bytes):
        return "is bytes, not text; decode it"
    if is_missing(row):
        return f'is {row}, not text; give "" for a missing text, as fillna("") does'
    return f"is {type(row).__name__}, not text"


def as_matrix(batch: Batch) -> sparse.csr_array:
    indptr, columns, values = batch.documents
    return sparse.csr_array((values, columns, indptr), shape=(batch.n_rows, batch.n_columns))


def _with_matrix(batch: Batch, matrix: sparse.csr_array) -> Batch:
    parts = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data
    return batch._replace(documents=Documents(*parts))


def _sorted(batch: Batch) -> Batch:
    """The model sums in float32, so the order of a row's columns would show in its results."""
    indptr, columns, _ = batch.documents
    falls = np.flatnonzero(columns[1:] < columns[:-1]) + 1
    if (indptr[indptr.searchsorted(falls)] == falls).all():
        return batch
    return _with_matrix(batch, canonical_copy(as_matrix(batch)))


def take(batch: Batch, rows: Int64s) -> Batch:
    if batch.has_columns:
        return batch._replace(documents=batch.documents[rows])
    if batch.is_text:
        return batch._replace(documents=[batch.documents[i] for i in rows.tolist()])
    return _with_matrix(batch, as_matrix(batch)[rows])
