"""Neighbour label counts with unknowns."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from .csrc cimport cautious_neighbor_counts, check
from .signals cimport poll

import numpy as np


cdef cautious_links borrow_links(object links) except *:
    """Pointers into a `Links`, which the caller keeps alive."""
    cdef const int64_t[::1] indptr = links.indptr
    cdef const uint8_t[::1] indices = links.indices.view(np.uint8)
    cdef const double[::1] weights = links.weights
    cdef cautious_links borrowed
    borrowed.n_nodes = indptr.shape[0] - 1
    borrowed.n_links = len(links.indices)
    borrowed.indptr = &indptr[0]
    borrowed.indices = &indices[0] if borrowed.n_links else NULL
    borrowed.index_size = links.indices.itemsize
    borrowed.weights = &weights[0] if borrowed.n_links and weights is not None else NULL
    return borrowed


def neighbor_counts(links, const int32_t[::1] labels, int32_t n_classes, nodes=None):
    cdef cautious_links borrowed = borrow_links(links)
    cdef const int64_t[::1] rows = np.arange(labels.shape[0]) if nodes is None else nodes
    result = np.empty((rows.shape[0], n_classes))
    cdef double[:, ::1] counts = result
    cdef int64_t start = 0, n, work = 0
    with nogil:
        while start < rows.shape[0]:
            n = min(4096, rows.shape[0] - start)
            check(cautious_neighbor_counts(
                &borrowed, &labels[0], n_classes, &rows[start], n, &counts[start, 0], n_classes))
            poll(&work, n * (n_classes + borrowed.n_links // borrowed.n_nodes))
            start += n
    return result
