"""Rows of float32 values, moved along links."""

import numpy as np

from ..._structures import Array, Int64s, Rows


def links_of(links: Rows, nodes: Int64s) -> Rows:
    """The rows of some nodes."""
    degrees = links.indptr[nodes + 1] - links.indptr[nodes]
    indptr = np.concatenate([[0], degrees.cumsum()])
    at = np.arange(indptr[-1]) + np.repeat(links.indptr[nodes] - indptr[:-1], degrees)
    return Rows(indptr, links.indices[at], None if links.weights is None else links.weights[at])


def spread(
    links: Rows,
    values: Array,
    nodes: Int64s,
    scale: Array | None,
    own: Array | None,
    base: Array | None,
    sums: Array,
) -> None:
    """Fill `sums` with ``scale * (links @ values + own * values) + base``, for some nodes.

    `scale` and `own` have a number for every node, and `base` a row for each of `nodes`.
    """
    from scipy import sparse  # the public kernels need only NumPy

    indptr, indices, weights = links_of(links, nodes)
    data = np.ones(len(indices), np.float32) if weights is None else weights
    sums[:] = sparse.csr_array((data, indices, indptr), (len(nodes), len(values))) @ values
    if own is not None:
        sums += own[nodes, None] * values[nodes]
    if scale is not None:
        sums *= scale[nodes, None]
    if base is not None:
        sums += base


def summarize(links: Rows, values: Array, nodes: Int64s, summaries: Array) -> None:
    """Fill (nodes, 4, columns) with the neighbours' mean, standard deviation, highest and lowest.

    A node without links has zeros.
    """
    indptr, indices, weights = links_of(links, nodes)
    linked = np.flatnonzero(degrees := np.diff(indptr))
    starts, degrees = indptr[linked], degrees[linked]
    weights = np.ones(len(indices)) if weights is None else weights.astype(np.float64)
    totals = np.add.reduceat(weights, starts)
    summaries[:] = 0
    for column, own in enumerate(values.T):
        near = own[indices]
        mean = np.add.reduceat(weights * near, starts) / totals
        scatter = np.add.reduceat(weights * (near - np.repeat(mean, degrees)) ** 2, starts)
        extremes = np.maximum.reduceat(near, starts), np.minimum.reduceat(near, starts)
        summaries[linked, :, column] = np.stack([mean, np.sqrt(scatter / totals), *extremes], 1)
