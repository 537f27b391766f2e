"""The loop of TextTagger, which says yes or no to each tag."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from ..csrc cimport *
from ..simd cimport simd_level
from ..stream.loop cimport LEARNED
from .learning cimport Outcome, TermLearner, Verdict
from .scoring cimport at
from .tokens cimport Buffer

import numpy as np

from ... import _thresholds
from ..._reference.text import tags as twin

cdef int AGE = at("blend_age"), UNIT = at("unit"), TOTAL = at("total")
cdef int KEY_STEP = _thresholds.KEY_STEP
cdef double RATE = twin.RATE


@cython.final
cdef class TagLearner(TermLearner):
    cdef double[:, ::1] tags
    cdef Buffer for_made, for_calls
    cdef cts_call *made  # the calls of the prediction
    cdef cts_call *calls  # and those of the last commitment, which outlast it
    cdef int32_t n_made, n_calls
    cdef uint8_t[:, ::1] yeses

    def __cinit__(self):
        self.for_made, self.for_calls, self.yeses = Buffer(), Buffer(), None

    cdef int rebind(self) except -1:
        self.tags = self.table.tags[:, None].view(np.float64)
        self.made = <cts_call *> self.for_made.reserve(self.tags.shape[0] * sizeof(cts_call))
        return TermLearner.rebind(self)

    cdef double *priors(self) noexcept nogil:
        """In place of the prediction's scores."""
        cts_tag_priors(self.classes, self.state[TOTAL], self.state[UNIT], self.prediction.scores)
        return self.prediction.scores

    cdef void blend(self) noexcept nogil:
        cdef cts_tag *tags = <cts_tag *> &self.tags[0, 0]
        self.view_vector(self.priors())
        self.prediction.has_evidence = (
            self.reading.n_unseen < self.reading.terms.n or self.prediction.has_meaning)
        cts_blend_tags(
            self.model.weights, self.classes, tags, self.found.sums, self.lexicon.width,
            self.state[UNIT], self.prediction)
        self.n_made = cts_make_calls(
            self.classes, tags, self.prediction, self.made, &self.found.uncertainty)
        cdef bint is_ready = self.prediction.best >= 0
        cdef double n_tags = 0
        cdef int32_t k
        for k in range(self.classes.n):
            is_ready &= (self.classes.sizes[k] > 0) | (self.model.declared[k] == 0)
            n_tags += self.classes.sizes[k]
        is_ready &= max(self.counters[<int> LEARNED], n_tags) > 1
        self.found.lacks = CAUTIOUS_UNTRAINED
        if is_ready:
            self.found.lacks = (
                CAUTIOUS_TRUSTED if cts_has_clue(self.reading, self.prediction)
                else CAUTIOUS_NO_EVIDENCE)

    cdef void spread(self, double *probabilities) noexcept nogil:
        memcpy(probabilities, self.prediction.probabilities, self.classes.n * sizeof(double))

    cdef int stand_by(self, const cts_call *calls, int32_t n) except -1 nogil:
        self.calls = <cts_call *> self.for_calls.reserve(n * sizeof(cts_call))
        memcpy(self.calls, calls, n * sizeof(cts_call))
        self.n_calls = n
        return 0

    cdef float *note_call(self, const cts_call *call) noexcept nogil:
        cdef float *guess = self.note(call.uncertainty)
        guess[3] = call.tag
        guess[6] = (<int64_t> guess[6] + <int64_t> call.tag * KEY_STEP) & 0xFFFFFF
        return guess

    cdef int commit(self, bint is_decision) except -1 nogil:
        cdef int32_t j
        cdef int own, reason = self.found.lacks
        self.stand_by(self.made, self.n_made)
        for j in range(self.n_calls if is_decision else 0):
            self.review_if_due()
            own = self.decide_on(self.note_call(self.calls + j), self.calls[j].uncertainty)
            self.calls[j].is_trusted = own == 0
            reason = min(reason or own, own or reason)
        return reason

    cdef void report(self, int64_t i) noexcept nogil:
        cdef int32_t j
        for j in range(self.n_calls if self.yeses is not None else 0):
            self.yeses[i, <int64_t> self.calls[j].tag] = self.calls[j].is_yes > 0

    cdef float *truth_of(self, const int32_t *labels, int64_t n) noexcept nogil:
        """1 or 0 for each tag, in place of the sums, which have been used."""
        cdef int64_t j
        memset(self.found.sums, 0, self.classes.n * sizeof(float))
        for j in range(n):
            self.found.sums[labels[j]] = 1
        return self.found.sums

    cdef Outcome outcome(
        self, const Verdict *verdict, int32_t guess, const int32_t *labels, int64_t n
    ) noexcept nogil:
        cdef float *truth = self.truth_of(labels, n)
        cdef int32_t j, n_yeses = 0, n_hits = 0
        for j in range(self.n_calls):
            n_yeses += self.calls[j].is_yes > 0
            n_hits += self.calls[j].is_yes * truth[<int64_t> self.calls[j].tag] > 0
        return Outcome(
            verdict.audit_weight, verdict.uncertainty, not n_yeses == n_hits == n,
            verdict.reason == 0, guess, 0)

    cdef int record(
        self, const Outcome *outcome, const int32_t *labels, int64_t n, bint was_asked,
        bint is_change
    ) except -1 nogil:
        cdef float *truth = self.truth_of(labels, n)
        cdef cts_call call
        cdef Outcome own
        cdef int32_t j, tag
        for j in range(self.n_calls):
            call, tag = self.calls[j], <int32_t> self.calls[j].tag
            self.review_if_due()
            if not was_asked:
                self.note_call(&call)
            own = Outcome(
                outcome.weight, call.uncertainty, call.is_yes != truth[tag], call.is_trusted > 0,
                tag, call.uncertainty)
            self.check(&own, tag, is_change and j == 0)
        return 0

    cdef void update(
        self, const int32_t *labels, int64_t n, bint calibrates, double weight
    ) noexcept nogil:
        cdef double *state = self.state
        cdef cts_tag *tags = <cts_tag *> &self.tags[0, 0]
        cdef float *truth = self.truth_of(labels, n)
        cdef double square
        if calibrates and self.prediction.has_evidence and self.prediction.best >= 0:
            cts_fit_tags(
                self.model.weights, self.curvature, state + AGE, self.classes, tags,
                self.prediction, truth)
        cdef int32_t n_moved = cts_tag_gradient(
            self.classes, tags, self.prediction, truth, self.counters[<int> LEARNED], self.moved,
            self.gradients, &square)
        if n_moved:
            cts_step(
                simd_level(), self.lexicon, self.reading, self.moved, self.gradients, n_moved,
                square, state[UNIT], RATE * weight)
        self.add_to_profiles(labels, n, weight)
        if self.examples.state:
            self.learn_vector(labels, n, self.priors())

    def last_calls(self):
        return np.frombuffer((<char *> self.calls)[:self.n_calls * sizeof(cts_call)], _thresholds.TAG_DECISION)

    def recall(self, calls):
        cdef bytes data = calls.tobytes()
        self.stand_by(<const cts_call *> <const char *> data, len(calls))

    def report_to(self, yeses):
        self.yeses = None if yeses is None else yeses.view(np.uint8)
