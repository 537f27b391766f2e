"""The stream loop, figure 2 of Slonim, Yom-Tov and Crammer, for any online learner."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t, uint64_t

from .csrc cimport cts_is_ready, cts_look_up, cts_rank
from .signals cimport poll

import numpy as np

from .._reference import stream as twin


cdef class Learner:
    """What the loop needs of an algorithm. A subclass supplies `score`, `judge` and `learn`."""

    def __init__(self, table):
        self.table = table

    cdef int bind(self) except -1:
        """Point at the table's arrays. This follows any call that may replace them."""
        table = self.table
        self.memory, self.row_of, self.column_of = table.cells, table.row_of, table.column_of
        self.sizes, self.declared = table.sizes, table.declared.view(np.uint8)
        self.counters = table.counters
        self.scores = np.empty(self.sizes.shape[0])
        self.scratch = np.empty(self.sizes.shape[0] + self.longest, np.float32)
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
    cdef int32_t[::1] columns, rows
    cdef double[::1] values
    cdef cts_words words
    cdef int64_t n_documents, n_unseen, work
    cdef int32_t best
    cdef double margin

    def __init__(self, Learner learner not None, documents):
        self.learner = learner
        self.indptr, self.all_columns, self.all_values = documents
        self.n_documents = self.indptr.shape[0] - 1
        cdef int64_t i, longest = 1
        for i in range(self.n_documents):
            longest = max(longest, self.indptr[i + 1] - self.indptr[i])
        self.columns, self.rows = np.empty(longest, np.int32), np.empty(longest, np.int32)
        self.values, learner.longest = np.empty(longest), longest
        self.words = cts_words(0, &self.rows[0], &self.values[0])
        learner.bind()

    cdef int read(self, int64_t i) except -1 nogil:
        poll(&self.work, (self.words.n + 8) * (self.learner.cells.n_classes + 4))
        cdef int64_t start = self.indptr[i], n = self.indptr[i + 1] - start
        cdef int64_t n_columns = self.learner.row_of.shape[0]
        self.words.n = self.n_unseen = 0
        if n:
            self.n_unseen = cts_look_up(
                &self.learner.row_of[0] if n_columns else NULL, n_columns, &self.all_columns[start],
                &self.all_values[start], n, &self.words, &self.columns[0])
        self.learner.prepare(&self.words)
        return 0

    cdef void rank(self, bint every_class) noexcept nogil:
        """Find the best class (-1 if none is learned) and its lead over the next."""
        self.learner.score(&self.words, every_class)
        self.best = cts_rank(
            &self.learner.scores[0], &self.learner.sizes[0], self.learner.cells.n_classes,
            self.learner.scale, &self.margin)

    cdef void copy_scores(self, double[:, ::1] scores, int64_t i) noexcept nogil:
        cdef int32_t k
        for k in range(scores.shape[1]):
            scores[i, k] = self.learner.scores[k]

    cdef int add_words(self, int64_t at_most) except -1 nogil:
        """Give the unseen words rows of their own."""
        cdef int64_t i, row
        while self.learner.counters[<int> ROWS] + self.n_unseen > self.learner.memory.shape[0]:
            with gil:
                self.learner.table.reserve(self.n_unseen, at_most)
                self.learner.bind()
        row = self.learner.counters[<int> ROWS]
        for i in range(self.words.n):
            if self.rows[i] == 0 and <uint32_t> self.columns[i] < self.learner.row_of.shape[0]:
                self.rows[i] = self.learner.row_of[self.columns[i]] = row
                self.learner.column_of[row] = self.columns[i]
                row += 1
        self.learner.counters[<int> ROWS] = row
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
        if reader.words.n:
            reader.add_words(reader.all_values.shape[0] - reader.indptr[i])
            learner.learn(&reader.words, &self.classes[0], n)
            for j in range(n):
                learner.sizes[self.classes[j]] += 1
        learner.counters[<int> LEARNED] += 1
        return 0


cdef bint _is_ready(Learner learner) noexcept nogil:
    return cts_is_ready(&learner.sizes[0], &learner.declared[0], learner.cells.n_classes)


def has_repeats(documents, int64_t n_columns):
    if 1000 * len(documents.columns) < n_columns:  # sorting beats clearing a bit for each column
        return twin.has_repeats(documents, n_columns)
    cdef const int64_t[::1] indptr = documents.indptr
    cdef const int32_t[::1] columns = documents.columns
    cdef uint64_t[::1] marks = np.zeros(n_columns // 64 + 1, np.uint64)
    cdef uint64_t repeats = 0, column, last = n_columns
    cdef int64_t i, entry
    with nogil:
        for i in range(indptr.shape[0] - 1):
            for entry in range(indptr[i], indptr[i + 1]):
                column = min(<uint64_t> columns[entry], last)
                repeats |= marks[column >> 6] >> (column & 63)
                marks[column >> 6] |= <uint64_t> 1 << (column & 63)
            for entry in range(indptr[i], indptr[i + 1]):
                marks[min(<uint64_t> columns[entry], last) >> 6] = 0
    return bool(repeats & 1)


def score_documents(Learner learner not None, documents, double[:, ::1] scores=None):
    cdef _Reader reader = _Reader(learner, documents)
    cdef int32_t[::1] best = np.empty(reader.n_documents, np.int32)
    cdef int64_t i
    with nogil:
        for i in range(reader.n_documents):
            reader.read(i)
            reader.rank(scores is not None)
            best[i] = reader.best
            if scores is not None:
                reader.copy_scores(scores, i)
    return best.base


def run_stream(Learner learner not None, documents, answers, verdicts, double[:, ::1] scores=None):
    cdef _Reader reader = _Reader(learner, documents)
    cdef _Teacher teacher = None if answers is None else _Teacher(answers)
    cdef bint deciding = verdicts is not None
    cdef int32_t[::1] best = None
    cdef uint8_t[::1] abstained = None, asked = None
    cdef double[::1] uncertainty = None, ask_probability = None
    if deciding:
        best, uncertainty = verdicts.best, verdicts.uncertainty
        abstained, asked = verdicts.abstained.view(np.uint8), verdicts.asked.view(np.uint8)
        ask_probability = verdicts.ask_probability
    cdef int64_t *counters = &learner.counters[0]
    cdef Verdict verdict
    cdef int64_t i
    with nogil:
        for i in range(reader.n_documents):
            reader.read(i)
            if deciding:
                reader.rank(scores is not None)
                if scores is not None:
                    reader.copy_scores(scores, i)
                counters[<int> SEEN] = max(counters[<int> SEEN], counters[<int> LEARNED]) + 1
                if _is_ready(learner) and reader.n_unseen < reader.words.n:
                    verdict = learner.judge(reader.margin)
                else:
                    verdict = Learner.judge(learner, 0)
                best[i], abstained[i], asked[i] = reader.best, verdict.abstain, verdict.ask
                uncertainty[i], ask_probability[i] = verdict.uncertainty, verdict.ask_probability
                if not verdict.ask:
                    continue
            if teacher is not None:
                teacher.teach(learner, reader, i)
