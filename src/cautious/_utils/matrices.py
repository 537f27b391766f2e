"""Making matrices, and validating users' sparse ones before SciPy's compiled code trusts them."""

import math
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse

from ..kernels import _checks
from ..kernels._structures import Array

_CACHE_LINE = 64  # bytes
_COMMON_SHARE = 0.03  # of the rows: a column that more have is faster to multiply as dense
_GRAM_BLOCK = 512  # rows, so that no sparse product is as large as the result


def sparse_rows(matrix: Any, name: str) -> sparse.csr_array:
    """Return any sparse matrix as CSR with valid indices, which may be unsorted or repeated.

    A CSR input shares its memory with the result, so copy it before any change in place.
    """
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be 2-D, but has shape {matrix.shape}. Reshape your data")
    if max(matrix.shape) > _checks.MAX_INT32:
        raise ValueError(f"{name} has shape {matrix.shape}; the limit is 2**31 - 1 either way")
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {matrix.dtype.name}")
    if matrix.format in ("csr", "csc"):
        return _from_compressed(matrix, name)
    return _from_coordinates(matrix, name)


def _from_coordinates(matrix: Any, name: str) -> sparse.csr_array:
    if matrix.format == "bsr":
        matrix = matrix.copy()
        matrix.check_format(full_check=True)
    entries = matrix.tocoo()
    rows = _checks.integers(entries.row, f"{name}.row", 0, matrix.shape[0] - 1)
    columns = _checks.integers(entries.col, f"{name}.col", 0, matrix.shape[1] - 1)
    # Converting adds up duplicate entries, which would overflow a narrow integer.
    data = entries.data if matrix.dtype == bool else entries.data.astype(np.float64)
    return sparse.csr_array((data, (rows, columns)), shape=matrix.shape)


def _from_compressed(matrix: Any, name: str) -> sparse.csr_array:
    n_major, n_minor = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    if len(matrix.indptr) != n_major + 1 or len(matrix.data) != len(matrix.indices):
        raise ValueError(f"{name} is corrupt: the lengths of its indptr, indices and data differ")
    n_entries = max(0, min(int(matrix.indptr[-1]), len(matrix.indices)))
    indptr = _checks.offsets(matrix.indptr, f"{name}.indptr", n_entries)
    indices = _checks.integers(matrix.indices[:n_entries], f"{name}.indices", 0, n_minor - 1)
    result = sparse.csr_array((matrix.data[:n_entries], indices, indptr), shape=(n_major, n_minor))
    return result if matrix.format == "csr" else result.T.tocsr()


def is_read_only_csr(matrix: Any) -> bool:
    """Return whether a user's matrix is one that, if canonical, needs no copy."""
    if not sparse.issparse(matrix) or matrix.format != "csr":
        return False
    return not any(array.flags.writeable for array in (matrix.data, matrix.indices, matrix.indptr))


def canonical_copy(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return a float64 copy with sorted indices, duplicates added up and no stored zero."""
    parts = matrix.data.astype(np.float64), matrix.indices.copy(), matrix.indptr.copy()
    result = sparse.csr_array(parts, shape=matrix.shape)
    result.sum_duplicates()
    result.eliminate_zeros()
    if matrix.dtype == bool:  # duplicates of True are still True
        result.data[:] = 1
    return result


def csr_of(data: Array, indices: Array, indptr: Any, shape: tuple[int, int]) -> sparse.csr_array:
    """Return a matrix from arrays that are known to be valid, and that it may keep.

    SciPy's checks would be most of the time to encode a single row, so that skips them, and
    needs no `indptr`.
    """
    if shape[0] != 1:
        return sparse.csr_array((data, indices, indptr), shape=shape)
    row = object.__new__(sparse.csr_array)
    vars(row).update(vars(_empty_row(shape[1])))  # as `copy.copy` would, in a fifth of the time
    row.data = data
    row.indices = indices.astype(row.indices.dtype, copy=False)
    row.indptr = np.array([0, len(data)], row.indices.dtype)
    return row


@lru_cache(256)
def _empty_row(width: int) -> sparse.csr_array:
    return sparse.csr_array((1, width))


def from_dense(array: Array) -> sparse.csr_array:
    """Return ``csr_array(array)``, in a fraction of the time. NaN is stored."""
    is_stored = array != 0
    if len(array) == 1:
        return csr_of(array[is_stored], is_stored.ravel().nonzero()[0], None, array.shape)
    index_type = np.int32 if array.size < 2**31 else np.int64
    indptr = np.zeros(len(array) + 1, index_type)
    np.cumsum(np.count_nonzero(is_stored, axis=1), out=indptr[1:])
    columns = np.tile(np.arange(array.shape[1], dtype=index_type), len(array))
    is_stored = is_stored.ravel()  # NumPy copies long runs of a flat array at once
    return csr_of(array.ravel()[is_stored], columns[is_stored], indptr, array.shape)


def stacked(parts: list[sparse.csr_array], axis: int) -> sparse.csr_array:
    """Stack matrices along an axis. SciPy's `vstack` and `hstack` are slow for one part or row."""
    parts = [part for part in parts if part.shape[axis]] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if axis and parts[0].shape[0] == 1:
        *starts, width = accumulate((part.shape[1] for part in parts), initial=0)
        indices = [part.indices + start for part, start in zip(parts, starts, strict=True)]
        data = np.concatenate([part.data for part in parts])
        return csr_of(data, np.concatenate(indices), None, (1, width))
    stack = sparse.hstack if axis else sparse.vstack
    return stack(parts, format="csr")


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """Return zeros that start on a cache line, so that a row fetched at random spans the fewest."""
    size = math.prod(shape)
    buffer = np.zeros(size + _CACHE_LINE, dtype)
    start = -buffer.ctypes.data % _CACHE_LINE // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


def gram_matrix(rows: sparse.csr_array) -> Array:
    """Return the dense product of sparse rows with their transpose.

    Columns that many rows have would fill a sparse product, so they are multiplied as dense.
    """
    frequencies = np.bincount(rows.indices, minlength=rows.shape[1])
    is_common = frequencies > max(_COMMON_SHARE * rows.shape[0], 1)
    common = rows[:, is_common].toarray()
    rare = rows[:, ~is_common]
    products = common @ common.T
    rare_transposed = sparse.csr_array(rare.T)
    for start in range(0, len(products), _GRAM_BLOCK):
        block = slice(start, start + _GRAM_BLOCK)
        products[block] += (rare[block] @ rare_transposed).toarray()
    return products
