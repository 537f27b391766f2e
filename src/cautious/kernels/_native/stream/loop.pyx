"""The stream loop, figure 2 of Slonim, Yom-Tov and Crammer, for any online learner."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint16_t, uint32_t, uint64_t

from ..csrc cimport *
from ..signals cimport poll
from ..simd cimport simd_level

import numpy as np

from ..._reference.stream import loop as twin


cdef class Learner:
    """What the loop needs of an algorithm. A subclass supplies `score`, `judge` and `learn`."""

    cdef int bind(self) except -1:
        """Point at the table's arrays. This follows any call that may replace them."""
        table = self.table
        self.memory, self.row_of, self.column_of = table.cells, table.row_of, table.column_of
        self.sizes, self.declared = table.sizes, table.declared.view(np.uint8)
        self.counters = table.counters
        self.scores = np.empty(self.sizes.shape[0])
        self.scratch = np.empty(cts_screen_room(self.sizes.shape[0], self.longest), np.float32)
        self.cells = cts_table(
            &self.memory[0, 0, 0], self.memory.shape[1], self.memory.shape[2],
            self.counters[<int> CLASSES])
        return 0

    cdef void prepare(self, cts_words *words) noexcept nogil:
        pass

    cdef void score(self, const cts_words *words, bint every_class) noexcept nogil:
        """Fill `scores`. Unless `every_class`, those below the best two need only stay below."""

    cdef Verdict judge(self, double margin) noexcept nogil:
        return Verdict(abstain=True, ask=True, uncertainty=INFINITY, ask_probability=1)

    cdef void learn(self, const cts_words *words, const int32_t *classes, int64_t n) noexcept nogil:
        pass


@cython.final
cdef class _Reader:
    """One document at a time, looked up in a learner's table and ranked."""

    cdef Learner learner
    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] all_columns
    cdef const double[::1] all_values
    cdef int32_t[:, ::1] integers
    cdef double[::1] values
    cdef cts_found found
    cdef int64_t n_documents, work
    cdef int32_t best
    cdef double margin

    def __init__(self, Learner learner not None, documents):
        self.learner = learner
        self.indptr, self.all_columns, self.all_values = documents
        self.n_documents = self.indptr.shape[0] - 1
        cdef int64_t i, longest = 0
        for i in range(self.n_documents):
            longest = max(longest, self.indptr[i + 1] - self.indptr[i])
        self.values = np.empty(longest + CTS_BLOCK)
        self.integers = np.empty((3, longest + CTS_BLOCK), np.int32)
        self.found = cts_found(
            cts_words(0, &self.integers[0, 0], &self.values[0]), &self.integers[1, 0], 0,
            <uint8_t *> &self.integers[2, 0])
        learner.longest = longest
        learner.bind()

    cdef int32_t *row_of(self) noexcept nogil:
        return &self.learner.row_of[0] if self.learner.row_of.shape[0] else NULL

    cdef int read(self, int64_t i) except -1 nogil:
        poll(&self.work, (self.found.words.n + 8) * (self.learner.cells.n_classes + 4))
        cdef int64_t start = self.indptr[i], n = self.indptr[i + 1] - start
        self.found.words.n = self.found.n_unseen = 0
        if n:
            cts_look_up(
                simd_level(), self.row_of(), self.learner.row_of.shape[0], &self.all_columns[start],
                &self.all_values[start], n, &self.found)
        self.learner.prepare(&self.found.words)
        return 0

    cdef void rank(self, double[:, ::1] scores, int64_t i) noexcept nogil:
        """Find the best class (-1 if none is learned) and its lead. Any `scores` get row i."""
        cdef int32_t k
        self.learner.score(&self.found.words, scores is not None)
        self.best = cts_rank(
            &self.learner.scores[0], &self.learner.sizes[0], self.learner.cells.n_classes,
            self.learner.scale, &self.margin)
        for k in range(0 if scores is None else scores.shape[1]):
            scores[i, k] = self.learner.scores[k]

    cdef int add_words(self, int64_t at_most) except -1 nogil:
        """Give the unseen words rows of their own."""
        cdef int64_t *n_rows = &self.learner.counters[<int> ROWS]
        while n_rows[0] + self.found.n_unseen > self.learner.memory.shape[0]:
            with gil:
                self.learner.table.reserve(self.found.n_unseen, at_most)
                self.learner.bind()
        n_rows[0] = cts_add_words(
            &self.learner.cells, n_rows[0], self.row_of(), self.learner.row_of.shape[0],
            &self.learner.column_of[0], &self.found)
        return 0


@cython.final
cdef class _Teacher:
    """Hands a learner the labels that it asks for."""

    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] codes
    cdef int32_t[::1] class_of, classes
    cdef object admit

    def __init__(self, answers):
        self.indptr, self.codes, n_codes, self.admit = answers
        self.class_of, self.classes = np.full(n_codes, -1, np.int32), np.empty(n_codes, np.int32)

    cdef int teach(self, Learner learner, _Reader reader, int64_t i) except -1 nogil:
        cdef int64_t j, n = self.indptr[i + 1] - self.indptr[i]
        cdef int32_t code
        if n == 0:
            return 0
        for j in range(n):
            code = self.codes[self.indptr[i] + j]
            if self.class_of[code] < 0:
                with gil:
                    self.class_of[code] = self.admit(code)
                    learner.bind()
            self.classes[j] = self.class_of[code]
        if reader.found.words.n:
            reader.add_words(reader.all_values.shape[0] - reader.indptr[i])
            learner.learn(&reader.found.words, &self.classes[0], n)
            for j in range(n):
                learner.sizes[self.classes[j]] += 1
        learner.counters[<int> LEARNED] += 1
        return 0


def has_repeats(documents, int64_t n_columns):
    if 64 * len(documents.columns) < n_columns:  # sorting beats clearing a stamp for each column
        return twin.has_repeats(documents, n_columns)
    cdef const int64_t[::1] indptr = documents.indptr
    cdef const int32_t[::1] columns = documents.columns
    cdef uint16_t[::1] stamps = np.zeros(n_columns + 1, np.uint16)  # who last had each column
    cdef uint16_t stamp = 0
    cdef uint64_t column, last = n_columns
    cdef int64_t i, entry
    cdef bint repeats = False
    with nogil:
        for i in range(indptr.shape[0] - 1):
            stamp += indptr[i + 1] > indptr[i]
            for entry in range(indptr[i], indptr[i + 1]):
                column = min(<uint32_t> columns[entry], last)
                if stamps[column] == stamp:
                    repeats = True
                    break
                stamps[column] = stamp
            if stamp == 0xFFFF:
                stamps[:] = 0
                stamp = 0
    return repeats


def score_documents(Learner learner not None, documents, double[:, ::1] scores=None):
    cdef _Reader reader = _Reader(learner, documents)
    cdef int32_t[::1] best = np.empty(reader.n_documents, np.int32)
    cdef int64_t i
    with nogil:
        for i in range(reader.n_documents):
            reader.read(i)
            reader.rank(scores, i)
            best[i] = reader.best
    return best.base


def run_stream(Learner learner not None, documents, answers, decisions, double[:, ::1] scores=None):
    cdef _Reader reader = _Reader(learner, documents)
    cdef _Teacher teacher = None if answers is None else _Teacher(answers)
    cdef bint deciding = decisions is not None
    cdef int32_t[::1] best = None
    cdef uint8_t[::1] abstained = None, asked = None
    cdef double[::1] uncertainty = None, ask_probability = None
    if deciding:
        best, uncertainty = decisions.best, decisions.uncertainty
        abstained, asked = decisions.abstained.view(np.uint8), decisions.asked.view(np.uint8)
        ask_probability = decisions.ask_probability
    cdef int64_t *counters = &learner.counters[0]
    cdef Verdict verdict
    cdef int64_t i
    with nogil:
        for i in range(reader.n_documents):
            reader.read(i)
            if deciding:
                reader.rank(scores, i)
                counters[<int> SEEN] = max(counters[<int> SEEN], counters[<int> LEARNED]) + 1
                if reader.found.n_unseen < reader.found.words.n and cts_is_ready(
                        &learner.sizes[0], &learner.declared[0], learner.cells.n_classes):
                    verdict = learner.judge(reader.margin)
                else:
                    verdict = Learner.judge(learner, 0)
                best[i], abstained[i], asked[i] = reader.best, verdict.abstain, verdict.ask
                uncertainty[i], ask_probability[i] = verdict.uncertainty, verdict.ask_probability
                if not verdict.ask:
                    continue
            if teacher is not None:
                teacher.teach(learner, reader, i)
