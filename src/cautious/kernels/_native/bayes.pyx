"""Naive Bayes over neighbour label counts."""

cimport cython
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from .collective cimport Classifier
from .csrc cimport cts_bayes, cts_classify
from .simd cimport simd_level

import numpy as np


@cython.final
cdef class BayesClassifier(Classifier):
    cdef const double[:, ::1] base
    cdef bint is_uniform  # whether one row of `base` serves every node
    cdef const double[::1] table
    cdef cts_bayes model
    cdef const uint8_t[:, ::1] zeros

    def __init__(self, base, table, zeros):
        self.is_uniform = base.strides[0] == 0
        self.base = np.ascontiguousarray(base[:1] if self.is_uniform else base)
        self.table, self.zeros = table.ravel(), zeros.view(np.uint8)
        self.n_channels, self.n_classes = zeros.shape[1], base.shape[1]
        self.cost = (len(table) // 4 + 4) * self.n_classes
        self.block = min(256, 1 + 2**20 // self.cost)
        self.is_shareable = True
        self.model = cts_bayes(
            &self.table[0], self.n_channels, self.n_classes, table.shape[1], NULL)
        if zeros.size:
            self.model.zeros = &self.zeros[0, 0]

    cdef int classify(
        self, const int64_t *rows, int64_t n, const double *counts, double *out
    ) except -1 nogil:
        cdef int64_t i
        cdef size_t size = self.n_classes * sizeof(double)
        for i in range(n):
            memcpy(out + i * self.n_classes, &self.base[0 if self.is_uniform else rows[i], 0], size)
        cts_classify(simd_level(), &self.model, rows, n, counts, out)
        return 0
