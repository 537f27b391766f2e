"""The learner of TextClassifier, which picks one class."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from ..csrc cimport *
from ..simd cimport simd_level
from ..stream.loop cimport LEARNED
from .learning cimport Decision, Outcome, TermLearner
from .scoring cimport state_index

from ..._reference.text import classification as reference

cdef int BLEND_AGE = state_index("blend_age")
cdef int CALIBRATION_COUNTS = state_index("calibration_counts")
cdef int UNIT = state_index("unit")
cdef int TOTAL = state_index("total")
cdef int LAST_LABEL = state_index("last_label")
cdef int STREAK = state_index("streak")
cdef int WAS_STREAK = state_index("was_streak")
cdef int ALLOWANCE = state_index("allowance")

cdef double LONG_STREAK = reference.LONG_STREAK
cdef double STREAK_LEAD = reference.STREAK_LEAD
cdef double SELF_TRAINING = reference.SELF_TRAINING


@cython.final
cdef class TextLearner(TermLearner):
    """A text model of classes. Its journal has an entry for each document."""

    cdef void blend(self) noexcept nogil:
        self.embedding_views(NULL)
        cts_pick_class(simd_level(), &self.model, self.document, &self.assessment)

    cdef void write_probabilities(self, double *probabilities) noexcept nogil:
        cts_calibrated_probabilities(
            self.classes, self.prediction, self.assessment.uncertainty, probabilities)

    cdef int commit(self, bint is_decision) except -1 nogil:
        if not is_decision:
            return CAUTIOUS_TRUSTED
        self.review_if_due()
        cdef double uncertainty = self.assessment.uncertainty
        return self.apply_thresholds(self.record_prediction(uncertainty), uncertainty)

    cdef int self_train(self) except -1 nogil:
        if self.assessment.uncertainty >= 0.5 or self.state[ALLOWANCE] < 1:
            return 0
        cdef int32_t label = self.prediction.best
        self.add_rows(&label, 1)
        cdef double unit = self.state[UNIT]
        cdef double weight = SELF_TRAINING * (1 - self.assessment.uncertainty) * unit
        self.classes.norms[label] += cts_add_to_profile(
            simd_level(), self.term_table, self.document, label, weight, unit)
        self.state[TOTAL] += unit
        self.state[ALLOWANCE] -= 1
        return 0

    cdef Outcome outcome(
        self, const Decision *decision, int32_t predicted, const int32_t *labels, int64_t n_labels
    ) noexcept nogil:
        cdef bint is_wrong = not is_among(predicted, labels, n_labels)
        cdef double probability = 0
        if is_wrong:
            self.write_probabilities(self.prediction.scores)  # which have been used
            probability = self.prediction.scores[labels[0]]
        return Outcome(
            weight=decision.sample_weight,
            uncertainty=decision.uncertainty,
            is_wrong=is_wrong,
            is_answered=decision.reason == CAUTIOUS_TRUSTED,
            predicted=predicted,
            probability=probability)

    cdef int record_outcome(
        self, const Outcome *outcome, const int32_t *labels, int64_t n_labels, bint was_asked,
        bint is_change
    ) except -1 nogil:
        if not was_asked:
            self.record_prediction(outcome.uncertainty)
        self.record_sample(outcome, labels[0], is_change)
        return 0

    cdef void update(
        self, const int32_t *labels, int64_t n_labels, bint calibrates, double weight
    ) noexcept nogil:
        cdef double *state = self.state
        cdef int32_t lowest_label = labels[0]
        cdef int64_t j
        for j in range(n_labels):
            lowest_label = min(lowest_label, labels[j])
        cdef bint in_streak = self.follow_streak(lowest_label)
        cdef bint is_fair_sample = calibrates and not in_streak and not state[WAS_STREAK]
        if is_fair_sample and self.prediction.has_evidence:
            cts_recalibrate(
                self.model.shifts, state + CALIBRATION_COUNTS, self.prediction,
                not is_among(self.prediction.best, labels, n_labels))
            cts_fit_blend(
                self.model.weights, self.curvature, state + BLEND_AGE, self.classes,
                self.prediction, labels, n_labels)

        cdef double lead = STREAK_LEAD if in_streak else 0
        cdef double squared_norm
        cdef int32_t n_moved = cts_linear_gradient(
            simd_level(), self.classes, self.prediction, labels, n_labels, lead, self.moved,
            self.gradients, &squared_norm)
        if n_moved:
            cts_step(
                simd_level(), self.term_table, self.document, self.moved, self.gradients, n_moved,
                squared_norm, state[UNIT], weight)
        cts_record_labels(self.term_table, self.document, labels, n_labels, state[UNIT])
        self.add_to_profiles(labels, n_labels, weight)
        self.learn_embedding(labels, n_labels, NULL)

    cdef bint follow_streak(self, int32_t label) noexcept nogil:
        """Take the next label, and return whether it is within a long streak."""
        cdef double *state = self.state
        cdef double size = self.classes.sizes[label]
        cdef double surprisal = cts_rough_log2(self.counters[<int> LEARNED] + 1.0, size + 1)
        if label == state[LAST_LABEL]:
            state[STREAK] += surprisal
            return state[STREAK] > LONG_STREAK
        state[LAST_LABEL] = label
        state[WAS_STREAK] = state[STREAK] > LONG_STREAK
        state[STREAK] = 0 if size else surprisal
        return False


cdef inline bint is_among(int32_t label, const int32_t *labels, int64_t n_labels) noexcept nogil:
    cdef int64_t j
    for j in range(n_labels):
        if labels[j] == label:
            return True
    return False
