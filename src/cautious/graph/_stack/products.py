"""A sparse matrix times a dense one, by the kernel that moves rows along links."""

import numpy as np
from scipy import sparse

from ...kernels import _backend
from ...kernels._structures import Array, Int64s, Rows
from ...kernels._threads import in_ranges
from .runs import Block

CALL_ROWS = 2**14  # short enough for Ctrl-C and for sharing among threads


def spread(
    links: Rows,
    values: Array,
    threads: int = 1,
    nodes: Int64s | None = None,
    scale: Array | None = None,
    own: Array | None = None,
    base: Block | None = None,
    out: Array | None = None,
) -> Array:
    """``scale * (links @ values + own * values) + base``, for some nodes or all."""
    rows = np.arange(len(links.indptr) - 1, dtype=np.int64) if nodes is None else nodes
    sums = np.empty((len(rows), values.shape[1]), np.float32) if out is None else out

    def fill(start: int, stop: int) -> None:
        added = None if base is None else base[start:stop]
        _backend.active.spread(links, values, rows[start:stop], scale, own, added, sums[start:stop])

    in_ranges(fill, len(rows), CALL_ROWS, threads)
    return sums


def product(X: Array | sparse.csr_array, values: Array, threads: int = 1) -> Array:
    """``X @ values`` in float32."""
    if isinstance(X, np.ndarray):
        return X @ values
    if X.shape[1] != len(values):  # the kernel trusts the indices, and a saved model may be damaged
        raise ValueError(f"the model has weights for {len(values)} columns, not {X.shape[1]}")
    narrow = X.indices.astype(np.int32, copy=False), X.data.astype(np.float32, copy=False)
    rows = Rows(X.indptr.astype(np.int64), *narrow)
    return spread(rows, np.ascontiguousarray(values, np.float32), threads)
