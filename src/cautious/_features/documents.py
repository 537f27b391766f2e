"""What users give a text model: raw texts, records, or word counts in any form."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from .._base.matrices import canonical_copy
from .._base.values import as_frame, as_list, is_missing
from .._tables.frames import Frame, as_floats, is_frame, read_frame, read_records
from ..kernels._characters import SAFE_CHARACTERS, check_growth
from ..kernels._checks import MAX_VALUE
from ..kernels._structures import Documents, Int64s
from ..kernels._unicode import MAX_CHARACTERS
from .counts import Batch, read_document, read_documents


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
