"""oMaxI, oAbMaxI and oAcMaxI: sections 3.1 to 3.3 of Slonim, Yom-Tov and Crammer."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from .csrc cimport (
    cautious_simd, cts_add_shares, cts_merge_cost, cts_normalize, cts_screened_costs, cts_words)
from .simd cimport simd_level
from .stream cimport LEARNED, SEEN, Learner, Verdict


@cython.final
cdef class MaxILearner(Learner):
    cdef cautious_simd simd
    cdef double threshold
    cdef bint abstains, active

    def __init__(self, table, double threshold, bint abstains, bint active):
        self.table, self.simd, self.scale = table, simd_level(), 1
        self.threshold, self.abstains, self.active = threshold, abstains, active

    cdef void prepare(self, cts_words *words) noexcept nogil:
        cts_normalize(words)

    cdef void score(self, const cts_words *words, bint every_class) noexcept nogil:
        cdef double *costs = &self.scores[0]
        cdef int32_t k
        if every_class:
            for k in range(self.cells.n_classes):
                costs[k] = cts_merge_cost(self.simd, &self.cells, &self.sizes[0], words, k)
        else:
            cts_screened_costs(
                self.simd, &self.cells, &self.sizes[0], words, &self.scratch[0], costs)
        for k in range(self.cells.n_classes):
            self.scores[k] = -costs[k]

    cdef Verdict judge(self, double margin) noexcept nogil:
        cdef double learned = self.counters[<int> LEARNED], j = self.counters[<int> SEEN]
        cdef double uncertainty = (learned + 1) / (margin * j * j) if margin else INFINITY  # eq. 12
        cdef bint uncertain = uncertainty > self.threshold, ask = uncertain or not self.active
        return Verdict(
            abstain=uncertain and self.abstains, ask=ask, uncertainty=uncertainty,
            ask_probability=ask)

    cdef void learn(self, const cts_words *words, const int32_t *classes, int64_t n) noexcept nogil:
        cdef int64_t j
        for j in range(n):
            cts_add_shares(&self.cells, words, classes[j])
