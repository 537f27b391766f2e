"""One tree of gradient boosting, grown on histograms. A tree takes too little time to poll."""

from libc.stdint cimport uint8_t

from ..csrc cimport *
from ..simd cimport simd_level

import numpy as np

from ..._structures import TREE_NODE


cdef extern from "graph/boosting.h" nogil:
    enum:
        CTS_BINS
        CTS_MAX_LEAVES

    ctypedef struct cts_row_sums:
        pass

    ctypedef struct cts_tree_node:
        pass

    ctypedef struct cts_tree_task:
        const uint8_t *bins
        const int32_t *gradients
        const int32_t *hessians
        const int32_t *columns
        const uint8_t *is_tried
        int64_t n_rows, n_learned, n_columns
        int32_t max_leaves, max_depth, min_rows
        double penalty

    ctypedef struct cts_tree_work:
        int32_t *order
        int32_t *spare
        cts_row_sums *rows
        cts_row_sums *histograms

    int32_t cts_grow_tree(
        cautious_simd simd, const cts_tree_task *task, const cts_tree_work *work,
        cts_tree_node *nodes, int32_t *leaves)


def grow_tree(
    rows, const int32_t[::1] gradients, const int32_t[::1] hessians, const int32_t[::1] columns,
    is_tried, limits
):
    assert 1 <= limits.max_leaves <= CTS_MAX_LEAVES
    cdef const uint8_t[:, ::1] bins = rows.bins
    cdef const uint8_t[:, ::1] tried = is_tried.view(np.uint8)
    cdef cts_tree_task task = cts_tree_task(
        bins=&bins[0, 0],
        gradients=&gradients[0],
        hessians=&hessians[0],
        columns=&columns[0],
        is_tried=&tried[0, 0],
        n_rows=bins.shape[1],
        n_learned=rows.n_learned,
        n_columns=columns.shape[0],
        max_leaves=limits.max_leaves,
        max_depth=limits.max_depth,
        min_rows=limits.min_rows,
        penalty=limits.penalty)

    cdef int32_t[::1] order = rows.order.copy()
    cdef int32_t[::1] spare = np.empty(task.n_rows, np.int32)
    # Both kinds of sums share one array, with the histograms first.
    cdef int64_t n_cells = task.max_leaves * task.n_columns * CTS_BINS
    cdef int32_t[:, ::1] sums = np.empty((n_cells + task.n_rows, 4), np.int32)
    cdef cts_tree_work work = cts_tree_work(
        order=&order[0],
        spare=&spare[0],
        rows=<cts_row_sums *>&sums[n_cells, 0],
        histograms=<cts_row_sums *>&sums[0, 0])

    nodes = np.empty(2 * task.max_leaves - 1, TREE_NODE)
    cdef int32_t[::1] fields = nodes.view(np.int32)
    cdef int32_t[::1] leaves = np.empty(task.n_rows, np.int32)
    cdef int32_t n_nodes
    with nogil:
        n_nodes = cts_grow_tree(simd_level(), &task, &work, <cts_tree_node *>&fields[0], &leaves[0])
    return nodes[:n_nodes], leaves.base
