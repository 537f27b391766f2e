"""Perceptron, passive-aggressive and diagonal AROW."""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint64_t

from ..csrc cimport *
from .loop cimport LEARNED, SEEN, Decision, Learner

from ..._reference.stream import loop as reference

cdef double TIE = reference.TIE


@cython.final
cdef class LinearLearner(Learner):
    """A linear model that makes one binary update for each document."""

    cdef cts_linear model
    cdef double b
    cdef uint64_t seed

    def __init__(self, table, int rule, double trade_off, bint average, double b, uint64_t seed):
        self.table = table
        self.b = b
        self.seed = seed
        self.model = cts_linear(<cts_rule> rule, trade_off, average)

    cdef void score_latest(self, const cts_words *words) noexcept nogil:
        """Fill `scores` from the current weights, without averaging."""
        cdef int32_t k
        for k in range(self.c_table.n_classes):
            self.scores[k] = 0
        cts_add_dot(&self.c_table, 0, words, 1, &self.scores[0])

    cdef void score(self, const cts_words *words, bint every_class) noexcept nogil:
        cdef double learned = self.counters[<int> LEARNED]
        self.score_latest(words)
        if self.model.average and learned:
            cts_add_dot(
                &self.c_table, self.c_table.n_planes - 1, words, -1 / learned, &self.scores[0])

    cdef Decision decide(self, double margin) noexcept nogil:
        cdef double chance = self.b / (self.b + margin) if self.b else 1  # section 5.4
        return Decision(
            abstain=False, ask=cts_uniform(self.seed, self.counters[<int> SEEN]) < chance,
            uncertainty=1 / margin if margin else INFINITY, ask_probability=chance)

    cdef void learn(self, const cts_words *words, const int32_t *classes, int64_t n) noexcept nogil:
        cdef double *scores = &self.scores[0]
        cdef int32_t k
        cdef int64_t j
        self.score_latest(words)
        cdef double tie = 0
        for k in range(self.c_table.n_classes):
            tie = max(tie, TIE * fabs(scores[k]))

        # The class to move up is the true one with the lowest score.
        cdef double lowest = INFINITY
        cdef int32_t up = self.c_table.n_classes - 1
        for j in range(n):
            lowest = min(lowest, scores[classes[j]])
        for j in range(n):
            if scores[classes[j]] <= lowest + tie:
                up = min(up, classes[j])
        cdef double margin = scores[up]

        # The class to move down is the best rival, if there is one.
        cdef double highest = -INFINITY
        cdef int32_t down = -1
        for j in range(n):
            scores[classes[j]] = -INFINITY
        for k in range(self.c_table.n_classes):
            if self.sizes[k] == 0 and not self.declared[k]:
                scores[k] = -INFINITY
            highest = max(highest, scores[k])
        for k in range(self.c_table.n_classes):
            if scores[k] >= highest - tie and highest > -INFINITY:
                down = k
                margin -= scores[k]
                break

        cdef double wanted_margin = tie if self.model.rule == CTS_PERCEPTRON else 1 - TIE
        if margin <= wanted_margin:
            cts_linear_update(
                &self.model, &self.c_table, words, up, down, margin, self.counters[<int> LEARNED])
