"""The learner of TextTagger, which says yes or no to each tag."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from ..csrc cimport *
from ..simd cimport simd_level
from ..stream.loop cimport LEARNED
from .learning cimport Decision, Outcome, TermLearner
from .scoring cimport PredictionRecord, state_index
from .tokens cimport Buffer

import numpy as np

from ... import _thresholds
from ..._reference.text import tags as reference

cdef int BLEND_AGE = state_index("blend_age")
cdef int UNIT = state_index("unit")
cdef int TOTAL = state_index("total")

cdef int KEY_STEP = _thresholds.KEY_STEP
cdef double RATE = reference.RATE


@cython.final
cdef class TagLearner(TermLearner):
    """A text model of tags. Its journal has an entry for each tag decision, not each document."""

    cdef double[:, ::1] tags
    cdef cts_tag_decision *proposed  # by the current prediction
    cdef cts_tag_decision *committed  # by the last commit, and these outlast the prediction
    cdef int32_t n_proposed, n_committed
    cdef Buffer proposed_buffer, committed_buffer
    cdef uint8_t[:, ::1] yeses

    def __cinit__(self):
        self.proposed_buffer = Buffer()
        self.committed_buffer = Buffer()
        self.yeses = None

    def last_tag_decisions(self):
        data = (<char *> self.committed)[:self.n_committed * sizeof(cts_tag_decision)]
        return np.frombuffer(data, _thresholds.TAG_DECISION)

    def restore_tag_decisions(self, tag_decisions):
        cdef bytes data = tag_decisions.tobytes()
        self.set_committed(<const cts_tag_decision *> <const char *> data, len(tag_decisions))

    def report_to(self, yeses):
        self.yeses = None if yeses is None else yeses.view(np.uint8)

    cdef int rebind(self) except -1:
        self.tags = self.table.tags[:, None].view(np.float64)
        self.proposed = <cts_tag_decision *> self.proposed_buffer.reserve(
            self.tags.shape[0] * sizeof(cts_tag_decision))
        return TermLearner.rebind(self)

    cdef double *priors(self) noexcept nogil:
        """Return each tag's prior log odds, written over the prediction's scores."""
        cts_tag_priors(self.classes, self.state[TOTAL], self.state[UNIT], self.prediction.scores)
        return self.prediction.scores

    cdef float *truth_of(self, const int32_t *labels, int64_t n_labels) noexcept nogil:
        """Return 1 or 0 for each tag, written over the sums, which have been used."""
        cdef float *truth = self.assessment.sums
        cdef int64_t j
        memset(truth, 0, self.classes.n * sizeof(float))
        for j in range(n_labels):
            truth[labels[j]] = 1
        return truth

    cdef void set_scores(self) noexcept nogil:
        self.embedding_views(self.priors())
        self.prediction.has_evidence = (
            self.document.n_unseen < self.document.terms.n or self.prediction.has_embedding)
        cts_blend_tags(
            self.model.weights, self.classes, <cts_tag *> &self.tags[0, 0], self.assessment.sums,
            self.term_table.width, self.state[UNIT], self.prediction)

    cdef void blend(self) noexcept nogil:
        self.set_scores()
        self.n_proposed = cts_decide_tags(
            self.classes, <cts_tag *> &self.tags[0, 0], self.prediction, self.proposed,
            &self.assessment.uncertainty)
        if not self.is_ready():
            self.assessment.forced_reason = CAUTIOUS_UNTRAINED
        elif cts_is_informative(self.document, self.prediction):
            self.assessment.forced_reason = CAUTIOUS_TRUSTED
        else:
            self.assessment.forced_reason = CAUTIOUS_NO_EVIDENCE

    cdef bint is_ready(self) noexcept nogil:
        """Return whether it has learned two documents or tags, and every declared tag."""
        cdef double n_tags = 0
        cdef int32_t k
        for k in range(self.classes.n):
            if self.model.declared[k] and not self.classes.sizes[k] > 0:
                return False
            n_tags += self.classes.sizes[k]
        return self.prediction.best >= 0 and max(self.counters[<int> LEARNED], n_tags) > 1

    cdef void write_probabilities(self, double *probabilities) noexcept nogil:
        memcpy(probabilities, self.prediction.probabilities, self.classes.n * sizeof(double))

    cdef int set_committed(self, const cts_tag_decision *decisions, int32_t n) except -1 nogil:
        cdef size_t size = n * sizeof(cts_tag_decision)
        self.committed = <cts_tag_decision *> self.committed_buffer.reserve(size)
        memcpy(self.committed, decisions, size)
        self.n_committed = n
        return 0

    cdef PredictionRecord *record_tag(self, const cts_tag_decision *decision) noexcept nogil:
        """Write a tag decision in the journal as a prediction."""
        cdef PredictionRecord *record = self.record_prediction(decision.uncertainty)
        record.predicted = decision.tag
        record.key = (<int64_t> record.key + <int64_t> decision.tag * KEY_STEP) & 0xFFFFFF
        return record

    cdef int commit(self, bint is_decision) except -1 nogil:
        self.set_committed(self.proposed, self.n_proposed)
        if not is_decision:
            return CAUTIOUS_TRUSTED
        cdef int gravest = self.assessment.forced_reason  # the lowest, but for CAUTIOUS_TRUSTED
        cdef int reason
        cdef cts_tag_decision *decision
        cdef int32_t j
        for j in range(self.n_committed):
            self.review_if_due()
            decision = &self.committed[j]
            reason = self.apply_thresholds(self.record_tag(decision), decision.uncertainty)
            decision.is_trusted = reason == CAUTIOUS_TRUSTED
            if reason != CAUTIOUS_TRUSTED and (gravest == CAUTIOUS_TRUSTED or reason < gravest):
                gravest = reason
        return gravest

    cdef void report(self, int64_t i) noexcept nogil:
        if self.yeses is None:
            return
        cdef int32_t j
        for j in range(self.n_committed):
            self.yeses[i, <int64_t> self.committed[j].tag] = self.committed[j].is_yes > 0

    cdef Outcome outcome(
        self, const Decision *decision, int32_t predicted, const int32_t *labels, int64_t n_labels
    ) noexcept nogil:
        cdef float *truth = self.truth_of(labels, n_labels)
        cdef int32_t n_yeses = 0
        cdef int32_t n_hits = 0
        cdef int32_t j
        for j in range(self.n_committed):
            if self.committed[j].is_yes > 0:
                n_yeses += 1
                if truth[<int64_t> self.committed[j].tag] > 0:
                    n_hits += 1
        return Outcome(
            weight=decision.sample_weight,
            uncertainty=decision.uncertainty,
            is_wrong=n_hits != n_yeses or n_hits != n_labels,
            is_answered=decision.reason == CAUTIOUS_TRUSTED,
            predicted=predicted,
            probability=0)

    cdef int record_outcome(
        self, const Outcome *outcome, const int32_t *labels, int64_t n_labels, bint was_asked,
        bint is_change
    ) except -1 nogil:
        cdef float *truth = self.truth_of(labels, n_labels)
        cdef cts_tag_decision decision
        cdef Outcome tag_outcome
        cdef int32_t j, tag
        for j in range(self.n_committed):
            decision = self.committed[j]
            tag = <int32_t> decision.tag
            self.review_if_due()
            if not was_asked:
                self.record_tag(&decision)
            tag_outcome = Outcome(
                weight=outcome.weight,
                uncertainty=decision.uncertainty,
                is_wrong=decision.is_yes != truth[tag],
                is_answered=decision.is_trusted > 0,
                predicted=tag,
                probability=decision.uncertainty)
            self.record_sample(&tag_outcome, tag, is_change and j == 0)
        return 0

    cdef void update(
        self, const int32_t *labels, int64_t n_labels, bint calibrates, double weight
    ) noexcept nogil:
        cdef cts_tag *tags = <cts_tag *> &self.tags[0, 0]
        cdef float *truth = self.truth_of(labels, n_labels)
        if calibrates and self.prediction.has_evidence and self.prediction.best >= 0:
            cts_fit_tags(
                self.model.weights, self.curvature, self.state + BLEND_AGE, self.classes, tags,
                self.prediction, truth)
        cdef double squared_norm
        cdef int32_t n_moved = cts_tag_gradient(
            self.classes, tags, self.prediction, truth, self.counters[<int> LEARNED], self.moved,
            self.gradients, &squared_norm)
        if n_moved:
            cts_step(
                simd_level(), self.term_table, self.document, self.moved, self.gradients, n_moved,
                squared_norm, self.state[UNIT], RATE * weight)
        self.add_to_profiles(labels, n_labels, weight)
        if self.examples.state:
            self.learn_embedding(labels, n_labels, self.priors())
