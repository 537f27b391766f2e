"""oMaxI, oAbMaxI and oAcMaxI: sections 3.1 to 3.3 of Slonim, Yom-Tov and Crammer."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from ..csrc cimport *
from ..simd cimport simd_level
from .loop cimport LEARNED, SEEN, Decision, Learner

import numpy as np


@cython.final
cdef class MaxILearner(Learner):
    """A learner that predicts the class to which adding a document loses the least information."""

    cdef cautious_simd simd
    cdef double threshold
    cdef cautious_mode mode

    def __init__(self, table, double threshold, bint abstains, bint active):
        self.table = table
        self.simd = simd_level()
        self.scale = 1
        self.threshold = threshold
        if abstains:
            self.mode = CAUTIOUS_ABSTAIN
        elif active:
            self.mode = CAUTIOUS_ACTIVE
        else:
            self.mode = CAUTIOUS_ONLINE

    cdef void prepare(self, cts_words *words) noexcept nogil:
        cts_normalize(self.simd, words)

    cdef void score(self, const cts_words *words, bint every_class) noexcept nogil:
        cts_maxi_scores(
            self.simd, &self.c_table, &self.sizes[0], words, every_class, &self.scratch[0],
            &self.scores[0])

    cdef Decision decide(self, double margin) noexcept nogil:
        cdef cautious_decision decision = cts_maxi_decision(
            self.mode, self.threshold, self.counters[<int> LEARNED], self.counters[<int> SEEN],
            margin)
        return Decision(decision.abstain, decision.ask, decision.uncertainty, decision.ask)

    cdef void learn(self, const cts_words *words, const int32_t *classes, int64_t n) noexcept nogil:
        cdef int64_t j
        for j in range(n):
            cts_add_shares(&self.c_table, words, classes[j])


def update_counts(double[:, ::1] mass, double[::1] sizes, const double[::1] values, int32_t label):
    cdef int64_t n = values.shape[0]
    if n == 0:
        return
    cdef const int64_t[::1] indices = np.arange(n, dtype=np.int64)
    cdef cautious_document document = cautious_document(n, &indices[0], &values[0])
    with nogil:
        check(cautious_update_counts(&mass[0, 0], &sizes[0], n, sizes.shape[0], &document, label))
