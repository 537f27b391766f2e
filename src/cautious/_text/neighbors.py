"""The graph that links each text to its nearest texts."""

import numpy as np
from scipy import sparse

from ..kernels._structures import Array

_N_NEIGHBORS = 10
_TERM_WEIGHT = 0.5  # of the cosine of the terms, beside that of the directions


def nearest_neighbors(directions: Array, cosines: Array | None = None) -> sparse.csr_array:
    """Return a matrix that takes the mean over each row's nearest rows.

    `directions` has a unit vector for each row, and any `cosines` are between the rows' terms.
    """
    n = len(directions)
    nearest = np.empty((n, _N_NEIGHBORS), np.int32)
    for start in range(0, n, 256):  # blocks that stay in the cache
        block = slice(start, start + 256)
        distances = -directions[block] @ directions.T
        if cosines is not None:
            distances -= _TERM_WEIGHT * cosines[block]
        np.fill_diagonal(distances[:, start:], np.inf)
        nearest[block] = np.argpartition(distances, _N_NEIGHBORS, axis=1)[:, :_N_NEIGHBORS]
    weights = np.full(nearest.size, 1 / _N_NEIGHBORS, np.float32)
    indptr = np.arange(n + 1, dtype=np.int32) * _N_NEIGHBORS
    return sparse.csr_array((weights, nearest.ravel(), indptr), (n, n))


def diffusion_over(neighbors: sparse.csr_array) -> sparse.csr_array:
    """Return the same links both ways, normalised symmetrically."""
    links = neighbors + neighbors.T
    scale = sparse.diags_array(1 / np.sqrt(links.sum(axis=1)))
    return sparse.csr_array(scale @ links @ scale, dtype=np.float32)
