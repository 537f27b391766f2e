"""Propagation of rows of float32 values along links."""

import numpy as np

from ..._structures import Array, Int64s, Rows


def _links_of(links: Rows, nodes: Int64s) -> Rows:
    """Return the links of some nodes, with one row for each."""
    degrees = links.indptr[nodes + 1] - links.indptr[nodes]
    indptr = np.concatenate([[0], degrees.cumsum()])
    entries = np.arange(indptr[-1]) + np.repeat(links.indptr[nodes] - indptr[:-1], degrees)
    return Rows(
        indptr, links.indices[entries], None if links.weights is None else links.weights[entries]
    )


def propagate(
    links: Rows,
    values: Array,
    nodes: Int64s,
    scale: Array | None,
    self_weights: Array | None,
    base: Array | None,
    sums: Array,
) -> None:
    """Fill `sums` with ``scale * (links @ values + self_weights * values) + base``, for `nodes`.

    `scale` and `self_weights` have a number for every node. `base` and `sums` have a row for each
    of `nodes`. A term that is None is left out.
    """
    from scipy import sparse  # the public kernels need only NumPy

    indptr, indices, weights = _links_of(links, nodes)
    terms = values
    if weights is not None:
        # On Arm, SciPy would fuse each product with its sum, which the C code does not.
        terms = values[indices]
        terms *= weights[:, None]
        indices = np.arange(len(terms), dtype=np.int32)
    ones = np.ones(len(indices), np.float32)
    sums[:] = sparse.csr_array((ones, indices, indptr), (len(nodes), len(terms))) @ terms
    if self_weights is not None:
        sums += self_weights[nodes, None] * values[nodes]
    if scale is not None:
        sums *= scale[nodes, None]
    if base is not None:
        sums += base


def summarize(links: Rows, values: Array, nodes: Int64s, summaries: Array) -> None:
    """Fill (nodes, 4, columns) with the neighbours' mean, standard deviation, highest and lowest.

    A node without links has zeros.
    """
    indptr, indices, weights = _links_of(links, nodes)
    linked = np.flatnonzero(np.diff(indptr))
    starts = indptr[linked]
    degrees = indptr[linked + 1] - starts
    weights = np.ones(len(indices)) if weights is None else weights.astype(np.float64)
    totals = np.add.reduceat(weights, starts)
    summaries[:] = 0
    for column in range(values.shape[1]):
        neighbor_values = values[:, column][indices]
        mean = np.add.reduceat(weights * neighbor_values, starts) / totals
        deviations = neighbor_values - np.repeat(mean, degrees)
        variance = np.add.reduceat(weights * deviations**2, starts) / totals
        highest = np.maximum.reduceat(neighbor_values, starts)
        lowest = np.minimum.reduceat(neighbor_values, starts)
        summaries[linked, :, column] = np.stack([mean, np.sqrt(variance), highest, lowest], axis=1)
