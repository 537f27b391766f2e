"""Naive Bayes over neighbour label counts."""

cimport cython
from libc.stdint cimport int64_t, uint8_t

from .collective cimport Classifier
from .csrc cimport cts_add_multiset, cts_add_proportion, cts_softmax

import numpy as np


@cython.final
cdef class BayesClassifier(Classifier):
    cdef const double[:, :] base
    cdef const double[:, :, ::1] table
    cdef const uint8_t[:, ::1] zeros

    def __init__(self, base, table, zeros):
        self.base, self.table, self.zeros = base, table, zeros.view(np.uint8)
        self.n_channels, self.n_classes = zeros.shape[1], base.shape[1]
        self.cost = (len(table) // 4 + 4) * self.n_classes
        self.block = min(256, 1 + 2**20 // self.cost)

    cdef int classify(
        self, const int64_t *rows, int64_t n, const double *counts, double *out
    ) except -1 nogil:
        cdef int64_t i, k
        for i in range(n):
            for k in range(self.n_classes):
                out[k] = self.base[rows[i], k]
            if self.table.shape[1] == 1:
                cts_add_multiset(&self.table[0, 0, 0], counts, self.n_channels, self.n_classes, out)
            else:
                cts_add_proportion(&self.table[0, 0, 0], counts, &self.zeros[rows[i], 0],
                                   self.n_channels, self.n_classes, out)
            cts_softmax(out, self.n_classes)
            counts += self.table.shape[0]
            out += self.n_classes
        return 0
