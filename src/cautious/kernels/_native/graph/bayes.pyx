"""Naive Bayes over neighbour label counts."""

cimport cython
from libc.stdint cimport int64_t, uint8_t

from .collective cimport Classifier
from ..csrc cimport cts_bayes, cts_classify, cts_ranks
from ..simd cimport simd_level

import numpy as np


@cython.final
cdef class BayesClassifier(Classifier):
    """A `Classifier` that adds the links' log likelihoods to those of the attributes."""

    cdef const double[:, ::1] base
    cdef const double[::1] table
    cdef const uint8_t[:, ::1] zeros
    cdef cts_bayes model  # which points into those three

    def __init__(self, base, table, zeros):
        is_broadcast = base.strides[0] == 0  # one row serves every node
        self.base = np.ascontiguousarray(base[:1] if is_broadcast else base)
        self.table = table.ravel()
        self.zeros = zeros.view(np.uint8)
        self.n_channels = zeros.shape[1]
        self.n_classes = base.shape[1]
        self.cost = (len(table) // 4 + 4) * self.n_classes
        self.block_size = min(256, 1 + 2**20 // self.cost)
        self.is_thread_safe = True
        self.model = cts_bayes(
            table=&self.table[0],
            n_channels=self.n_channels,
            n_classes=self.n_classes,
            n_bins=table.shape[1],
            zeros=NULL,
            base=NULL,
            base_stride=0 if is_broadcast else self.n_classes)
        if zeros.size:
            self.model.zeros = &self.zeros[0, 0]
        if base.size:
            self.model.base = &self.base[0, 0]

    cdef int classify(
        self, const int64_t *rows, int64_t n, const double *counts, double *out
    ) except -1 nogil:
        return self.rank(rows, n, counts, out, NULL)

    cdef int rank(
        self, const int64_t *rows, int64_t n, const double *counts, double *out,
        const cts_ranks *ranks
    ) except -1 nogil:
        cts_classify(simd_level(), &self.model, rows, n, counts, out, ranks)
        return False
