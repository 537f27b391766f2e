"""The stream loop, figure 2 of Slonim, Yom-Tov and Crammer, for any online learner."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint16_t, uint32_t, uint64_t

from ..csrc cimport *
from ..signals cimport poll
from ..simd cimport simd_level

import numpy as np

from ..._reference.stream import loop as reference


cdef class Learner:
    """What the loop needs of an algorithm. A subclass supplies `score`, `decide` and `learn`."""

    cdef int bind(self) except -1:
        """Point at the table's arrays. This follows any call that may replace them."""
        table = self.table
        self.cells = table.cells
        self.row_of = table.row_of
        self.column_of = table.column_of
        self.sizes = table.sizes
        self.declared = table.declared.view(np.uint8)
        self.counters = table.counters
        self.scores = np.empty(self.sizes.shape[0])
        self.scratch = np.empty(cts_screen_room(self.sizes.shape[0], self.longest), np.float32)
        self.c_table = cts_table(
            cells=&self.cells[0, 0, 0],
            n_planes=self.cells.shape[1],
            stride=self.cells.shape[2],
            n_classes=self.counters[<int> CLASSES])
        return 0

    cdef void prepare(self, cts_words *words) noexcept nogil:
        """Change a document's values, before it is scored or learned."""

    cdef void score(self, const cts_words *words, bint every_class) noexcept nogil:
        """Fill `scores`. Unless `every_class`, those below the best two need only stay below."""

    cdef Decision decide(self, double margin) noexcept nogil:
        """Decide from the best class's lead. This one is for a model with nothing to go on."""
        return Decision(abstain=True, ask=True, uncertainty=INFINITY, ask_probability=1)

    cdef void learn(self, const cts_words *words, const int32_t *classes, int64_t n) noexcept nogil:
        """Update the cells with a document of n classes. All its words have rows."""


@cython.final
cdef class _Reader:
    """One document at a time, looked up in a learner's table and ranked."""

    cdef Learner learner
    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] all_columns
    cdef const double[::1] all_values
    cdef int32_t[:, ::1] integers  # these two hold the arrays of `lookup`
    cdef double[::1] values
    cdef cts_lookup lookup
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
        self.lookup = cts_lookup(
            words=cts_words(0, &self.integers[0, 0], &self.values[0]),
            columns=&self.integers[1, 0],
            n_unseen=0,
            is_unseen=<uint8_t *> &self.integers[2, 0])
        learner.longest = longest
        learner.bind()

    cdef int32_t *row_of(self) noexcept nogil:
        return &self.learner.row_of[0] if self.learner.row_of.shape[0] else NULL

    cdef int read(self, int64_t i) except -1 nogil:
        poll(&self.work, (self.lookup.words.n + 8) * (self.learner.c_table.n_classes + 4))
        cdef int64_t start = self.indptr[i]
        cdef int64_t n = self.indptr[i + 1] - start
        self.lookup.words.n = self.lookup.n_unseen = 0
        if n:
            cts_look_up(
                simd_level(), self.row_of(), self.learner.row_of.shape[0], &self.all_columns[start],
                &self.all_values[start], n, &self.lookup)
        self.learner.prepare(&self.lookup.words)
        return 0

    cdef void rank(self, double[:, ::1] scores, int64_t i) noexcept nogil:
        """Find the best class (-1 if none is learned) and its lead. Any `scores` get row i."""
        cdef int32_t k
        self.learner.score(&self.lookup.words, scores is not None)
        self.best = cts_rank(
            &self.learner.scores[0], &self.learner.sizes[0], self.learner.c_table.n_classes,
            self.learner.scale, &self.margin)
        if scores is not None:
            for k in range(scores.shape[1]):
                scores[i, k] = self.learner.scores[k]

    cdef int add_words(self, int64_t at_most) except -1 nogil:
        """Give the unseen words rows, in a batch that can add `at_most`."""
        cdef int64_t *n_rows = &self.learner.counters[<int> ROWS]
        while n_rows[0] + self.lookup.n_unseen > self.learner.cells.shape[0]:
            with gil:
                self.learner.table.reserve(self.lookup.n_unseen, at_most)
                self.learner.bind()
        n_rows[0] = cts_add_words(
            &self.learner.c_table, n_rows[0], self.row_of(), self.learner.row_of.shape[0],
            &self.learner.column_of[0], &self.lookup)
        return 0


@cython.final
cdef class _Labels:
    """Hands a learner the labels that it asks for."""

    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] codes
    cdef int32_t[::1] class_of, classes
    cdef object admit

    def __init__(self, answers):
        self.indptr, self.codes, n_codes, self.admit = answers
        self.class_of = np.full(n_codes, -1, np.int32)
        self.classes = np.empty(n_codes, np.int32)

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
        if reader.lookup.words.n:
            reader.add_words(reader.all_values.shape[0] - reader.indptr[i])
            learner.learn(&reader.lookup.words, &self.classes[0], n)
            for j in range(n):
                learner.sizes[self.classes[j]] += 1
        learner.counters[<int> LEARNED] += 1
        return 0


def has_repeats(documents, int64_t n_columns):
    if 64 * len(documents.columns) < n_columns:  # sorting beats clearing a stamp for each column
        return reference.has_repeats(documents, n_columns)
    cdef const int64_t[::1] indptr = documents.indptr
    cdef const int32_t[::1] columns = documents.columns
    cdef uint16_t[::1] stamps = np.zeros(n_columns + 1, np.uint16)  # the last row with each column
    cdef uint16_t stamp = 0
    cdef uint64_t column, last = n_columns
    cdef int64_t i, entry
    cdef bint repeats = False
    with nogil:
        for i in range(indptr.shape[0] - 1):
            if indptr[i + 1] > indptr[i]:
                stamp += 1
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
    cdef _Labels labels = None if answers is None else _Labels(answers)
    cdef bint is_deciding = decisions is not None
    cdef int32_t[::1] best = None
    cdef uint8_t[::1] abstained = None
    cdef uint8_t[::1] asked = None
    cdef double[::1] uncertainty = None
    cdef double[::1] ask_probability = None
    if is_deciding:
        best = decisions.best
        abstained = decisions.abstained.view(np.uint8)
        asked = decisions.asked.view(np.uint8)
        uncertainty = decisions.uncertainty
        ask_probability = decisions.ask_probability
    cdef int64_t *counters = &learner.counters[0]
    cdef Decision decision
    cdef int64_t i
    with nogil:
        for i in range(reader.n_documents):
            reader.read(i)
            if is_deciding:
                reader.rank(scores, i)
                counters[<int> SEEN] = max(counters[<int> SEEN], counters[<int> LEARNED]) + 1
                if reader.lookup.n_unseen < reader.lookup.words.n and cts_is_ready(
                        &learner.sizes[0], &learner.declared[0], learner.c_table.n_classes):
                    decision = learner.decide(reader.margin)
                else:
                    decision = Learner.decide(learner, 0)
                best[i] = reader.best
                abstained[i] = decision.abstain
                asked[i] = decision.ask
                uncertainty[i] = decision.uncertainty
                ask_probability[i] = decision.ask_probability
                if not decision.ask:
                    continue
            if labels is not None:
                labels.teach(learner, reader, i)
