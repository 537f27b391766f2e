"""The loop of TextClassifier, which picks one class."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from ..csrc cimport *
from ..simd cimport simd_level
from ..stream.loop cimport LEARNED
from .learning cimport Outcome, TermLearner, Verdict
from .scoring cimport at

from ..._reference.text import loop as twin

cdef int AGE = at("blend_age"), COUNTS = at("calibration_counts")
cdef int UNIT = at("unit"), TOTAL = at("total"), LAST_LABEL = at("last_label")
cdef int STREAK = at("streak"), WAS_STREAK = at("was_streak"), ALLOWED = at("allowance")
cdef double LONG_STREAK = twin.STREAK, LEAD = twin.LEAD, SELF_TRAINING = twin.SELF_TRAINING


@cython.final
cdef class TextLearner(TermLearner):
    cdef void blend(self) noexcept nogil:
        self.view_vector(NULL)
        cts_pick_class(simd_level(), &self.model, self.reading, &self.found)

    cdef void spread(self, double *probabilities) noexcept nogil:
        cts_spread(self.classes, self.prediction, self.found.uncertainty, probabilities)

    cdef int commit(self, bint is_decision) except -1 nogil:
        if not is_decision:
            return 0
        self.review_if_due()
        return self.decide_on(self.note(self.found.uncertainty), self.found.uncertainty)

    cdef int pass_over(self) except -1 nogil:
        if self.found.uncertainty >= 0.5 or self.state[ALLOWED] < 1:
            return 0
        cdef int32_t label = self.prediction.best
        self.add_rows(&label, 1)
        cdef double unit = self.state[UNIT]
        cdef double weight = SELF_TRAINING * (1 - self.found.uncertainty) * unit
        self.classes.norms[label] += cts_add_to_profile(
            simd_level(), self.lexicon, self.reading, label, weight, unit)
        self.state[TOTAL] += unit
        self.state[ALLOWED] -= 1
        return 0

    cdef Outcome outcome(
        self, const Verdict *verdict, int32_t guess, const int32_t *labels, int64_t n
    ) noexcept nogil:
        cdef Outcome found = Outcome(
            verdict.audit_weight, verdict.uncertainty, True, verdict.reason == 0, guess, 0)
        cdef int64_t j
        for j in range(n):
            found.is_wrong &= labels[j] != guess
        if found.is_wrong:
            self.spread(self.prediction.scores)
            found.probability = self.prediction.scores[labels[0]]
        return found

    cdef int record(
        self, const Outcome *outcome, const int32_t *labels, int64_t n, bint was_asked,
        bint is_change
    ) except -1 nogil:
        if not was_asked:
            self.note(outcome.uncertainty)
        self.check(outcome, labels[0], is_change)
        return 0

    cdef void update(
        self, const int32_t *labels, int64_t n, bint calibrates, double weight
    ) noexcept nogil:
        cdef double *state = self.state
        cdef double square, unit = state[UNIT]
        cdef int32_t lowest = labels[0]
        cdef bint is_wrong = True
        cdef int64_t j
        for j in range(n):
            lowest = min(lowest, labels[j])
            is_wrong &= labels[j] != self.prediction.best
        cdef bint in_streak = self.follow_streak(lowest)
        if calibrates and self.prediction.has_evidence and not in_streak and not state[WAS_STREAK]:
            cts_recalibrate(self.model.shifts, state + COUNTS, self.prediction, is_wrong)
            cts_fit_blend(
                self.model.weights, self.curvature, state + AGE, self.classes,
                self.prediction, labels, n)
        cdef int32_t n_moved = cts_gradient(
            simd_level(), self.classes, self.prediction, labels, n, LEAD * in_streak, self.moved,
            self.gradients, &square)
        if n_moved:
            cts_step(
                simd_level(), self.lexicon, self.reading, self.moved, self.gradients, n_moved,
                square, unit, weight)
        cts_vote_for(self.lexicon, self.reading, labels, n, unit)
        self.add_to_profiles(labels, n, weight)
        self.learn_vector(labels, n, NULL)

    cdef bint follow_streak(self, int32_t label) noexcept nogil:
        cdef double *state = self.state
        cdef double size = self.classes.sizes[label]
        cdef double rarity = cts_rough_log2(self.counters[<int> LEARNED] + 1.0, size + 1)
        if label == state[LAST_LABEL]:
            state[STREAK] += rarity
            return state[STREAK] > LONG_STREAK
        state[LAST_LABEL], state[WAS_STREAK] = label, state[STREAK] > LONG_STREAK
        state[STREAK] = 0 if size else rarity
        return False
