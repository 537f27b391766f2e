"""Counts of the labels among each node's neighbours, and tests of the form of links."""

cimport cython

from ..csrc cimport *
from ..signals cimport poll
from ..simd cimport simd_level

import numpy as np

cdef enum:
    BLOCK_NODES = 4096  # taken between two polls for Ctrl-C


@cython.final
cdef class NodeLabels:
    """A copy of every node's label, in the sizes of `cts_labels`."""

    def __init__(self, labels, int32_t n_classes):
        padded = np.full(len(labels) // 8 * 8 + 8, -1, np.int32)
        padded[: len(labels)] = labels
        self.wide = padded
        self.view = cts_labels(n_classes, &self.wide[0], NULL, NULL)
        if n_classes <= CTS_MAX_BYTE_CLASSES:
            self.narrow = narrow = padded.astype(np.uint8)
            self.view.bytes = &self.narrow[0]
        if n_classes <= CTS_MAX_HALF_BYTE_CLASSES:
            pairs = narrow.view(np.uint16) & 0x0F0F
            self.halves = (pairs | pairs >> 4).astype(np.uint8)
            self.view.halves = &self.halves[0]

    cdef int count(
        self, const cautious_links *links, const int64_t *nodes, int64_t n, double *counts,
        int64_t stride
    ) except -1 nogil:
        return check(cts_count_labels(simd_level(), links, &self.view, nodes, n, counts, stride))


cdef cautious_links borrow_links(object links) except *:
    """Return pointers into a `Links`, which the caller keeps alive."""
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


def neighbor_counts(links, labels, int32_t n_classes, nodes=None):
    cdef NodeLabels node_labels = NodeLabels(labels, n_classes)
    cdef cautious_links borrowed = borrow_links(links)
    if nodes is None:
        nodes = np.arange(len(labels), dtype=np.int64)
    cdef const int64_t[::1] rows = nodes
    cdef double[:, ::1] counts = np.empty((rows.shape[0], n_classes))
    cdef int64_t start = 0, n, work = 0
    with nogil:
        while start < rows.shape[0]:
            n = min(BLOCK_NODES, rows.shape[0] - start)
            node_labels.count(&borrowed, &rows[start], n, &counts[start, 0], n_classes)
            poll(&work, n * (n_classes + borrowed.n_links // borrowed.n_nodes))
            start += n
    return counts.base


cdef bint holds_for_every_row(links, int64_t[::1] cursors) except -1:
    """Test that links are canonical or, given a copy of their offsets, that they are symmetric."""
    cdef cautious_links borrowed = borrow_links(links)
    cdef int64_t start = 0, stop, work = 0
    cdef bint holds = True
    with nogil:
        while holds and start < borrowed.n_nodes:
            stop = min(start + BLOCK_NODES, borrowed.n_nodes)
            if cursors is None:
                holds = cts_is_canonical(&borrowed, start, stop)
            else:
                holds = cts_is_symmetric(&borrowed, start, stop, &cursors[0])
            poll(&work, BLOCK_NODES * (1 + 4 * borrowed.n_links // borrowed.n_nodes))
            start = stop
    return holds


def is_canonical(links):
    return holds_for_every_row(links, None)


def is_symmetric(links):
    return holds_for_every_row(links, links.indptr.copy())
