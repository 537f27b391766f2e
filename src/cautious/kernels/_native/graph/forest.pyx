"""Decision trees as plain arrays."""

from ..csrc cimport *
from ..signals cimport poll

import numpy as np

cdef enum:
    BLOCK_ROWS = 256  # scored between two polls for Ctrl-C


cdef cts_forest borrow_forest(forest) except *:
    """Return pointers into the arrays of a forest that has trees, which the caller keeps alive."""
    cdef const int32_t[::1] roots = forest.roots
    cdef const int32_t[::1] depths = forest.depths
    cdef const int32_t[::1] classes = forest.classes
    cdef const int32_t[::1] columns = forest.columns
    cdef const int32_t[:, ::1] children = forest.children
    cdef const float[::1] thresholds = forest.thresholds
    cdef const float[::1] values = forest.values
    return cts_forest(
        n_trees=roots.shape[0],
        roots=&roots[0],
        depths=&depths[0],
        classes=&classes[0],
        columns=&columns[0],
        children=&children[0, 0],
        thresholds=&thresholds[0],
        values=&values[0])


def forest_scores(forest, const float[:, ::1] rows, int64_t n_classes):
    cdef float[:, ::1] scores = np.zeros((rows.shape[0], n_classes), np.float32)
    if not len(forest.roots):
        return scores.base
    cdef cts_forest trees = borrow_forest(forest)
    cdef int64_t n, start = 0, work = 0
    with nogil:
        while start < rows.shape[0]:
            n = min(BLOCK_ROWS, rows.shape[0] - start)
            cts_forest_scores(
                &trees, &rows[start, 0], n, rows.shape[1], &scores[start, 0], n_classes)
            poll(&work, 4 * n * trees.n_trees)
            start += n
    return scores.base


def forest_contributions(forest, const float[:, ::1] rows, const double[:, ::1] signs):
    cdef double[:, ::1] totals = np.zeros((rows.shape[0], rows.shape[1]))
    if not len(forest.roots):
        return totals.base
    cdef cts_forest trees = borrow_forest(forest)
    cdef int64_t n, start = 0, work = 0
    with nogil:
        while start < rows.shape[0]:
            n = min(BLOCK_ROWS, rows.shape[0] - start)
            cts_forest_contributions(
                &trees, &rows[start, 0], n, rows.shape[1], &signs[start, 0], signs.shape[1],
                &totals[start, 0])
            poll(&work, 8 * n * trees.n_trees)
            start += n
    return totals.base
