"""Decision trees as plain arrays."""

from ..csrc cimport *
from ..signals cimport poll

import numpy as np


def forest_scores(forest, const float[:, ::1] rows, int64_t n_classes):
    cdef const int32_t[::1] roots = forest.roots, depths = forest.depths, classes = forest.classes
    cdef const int32_t[::1] columns = forest.columns
    cdef const int32_t[:, ::1] children = forest.children
    cdef const float[::1] thresholds = forest.thresholds, values = forest.values
    cdef float[:, ::1] scores = np.zeros((rows.shape[0], n_classes), np.float32)
    if not roots.shape[0]:
        return scores.base
    cdef cts_forest trees
    trees.n_trees, trees.roots, trees.depths = roots.shape[0], &roots[0], &depths[0]
    trees.classes, trees.columns, trees.children = &classes[0], &columns[0], &children[0, 0]
    trees.thresholds, trees.values = &thresholds[0], &values[0]
    cdef int64_t start = 0, n, work = 0
    with nogil:
        while start < rows.shape[0]:
            n = min(256, rows.shape[0] - start)
            cts_forest_scores(
                &trees, &rows[start, 0], n, rows.shape[1], &scores[start, 0], n_classes)
            poll(&work, 4 * n * trees.n_trees)
            start += n
    return scores.base
