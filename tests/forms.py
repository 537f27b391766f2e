"""One matrix of small whole numbers, in each form that users hold it."""

import numpy as np
import pandas as pd
from scipy import sparse


def _wide_indices(dense):
    matrix = sparse.csr_array(dense)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def read_only(matrix):
    for part in (matrix.data, matrix.indices, matrix.indptr):
        part.flags.writeable = False
    return matrix


def _non_canonical(dense, repeats):
    """Columns in reverse and zeros stored, with each value split in two if `repeats`."""
    n, width = dense.shape
    copies = 2 if repeats else 1
    data = np.tile(dense[:, ::-1] / copies, copies).ravel()
    indices = np.tile(np.arange(width)[::-1], n * copies)
    return sparse.csr_matrix((data, indices, np.arange(n + 1) * width * copies), shape=dense.shape)


SPARSE_FORMS = {
    "csr_matrix": sparse.csr_matrix,
    "csr_array": sparse.csr_array,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "lil": sparse.lil_array,
    "dok": sparse.dok_array,
    "bsr": sparse.bsr_array,
    "int64 indices": _wide_indices,
    "sparse float32": lambda dense: sparse.csr_array(dense.astype(np.float32)),
    "sparse uint8": lambda dense: sparse.csr_array(dense.astype(np.uint8)),
    "read-only": lambda dense: read_only(sparse.csr_array(dense.astype(float))),
    "unsorted, stored zeros": lambda dense: _non_canonical(dense, repeats=False),
    "repeated, read-only": lambda dense: read_only(_non_canonical(dense, repeats=True)),
}
FORMS = {
    **SPARSE_FORMS,
    "lists": np.ndarray.tolist,
    "float32": lambda dense: dense.astype(np.float32),
    "Fortran order": np.asfortranarray,
    "big-endian": lambda dense: dense.astype(">f8"),
    "DataFrame": pd.DataFrame,
}


def contents(matrix):
    """Everything that a careless reader might change."""
    if getattr(matrix, "format", None) in ("csr", "csc", "bsr"):
        return [part.tolist() for part in (matrix.data, matrix.indices, matrix.indptr)]
    return (matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)).tolist()


def memory_mapped(dense, folder):
    matrix = _wide_indices(dense.astype(float))
    for name in ("data", "indices", "indptr"):
        np.save(folder / f"{name}.npy", getattr(matrix, name))
        setattr(matrix, name, np.load(folder / f"{name}.npy", mmap_mode="r"))
    return matrix
