from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ..csrc cimport cts_thresholds
from .scoring cimport PredictionRecord, Scorer
from .tokens cimport Buffer

ctypedef struct Decision:  # as in _reference/text/learning.py
    int reason
    bint ask
    double uncertainty, ask_probability, sample_weight

ctypedef struct Outcome:  # as in _structures.py
    double weight, uncertainty
    bint is_wrong, is_answered
    int32_t predicted
    double probability

ctypedef struct SampleRecord:  # SAMPLE of _thresholds.py
    float uncertainty, ood_score, is_repeat, predicted, is_answered
    float weight, is_wrong, is_change, label, probability


cdef class TermLearner(Scorer):
    cdef double budget, audited, growth
    cdef uint64_t seed
    cdef bint reads_ahead
    cdef Buffer scratch  # for one document's labels or probabilities
    cdef object current_text  # the one that `decide` scored, if the model has learned nothing since

    # The journal, and views of its arrays, which `bind_journal` sets.
    cdef readonly object journal
    cdef object threshold_arrays  # kept alive for `thresholds`
    cdef cts_thresholds thresholds
    cdef double[::1] journal_counters  # None until the views are set
    cdef double[:, ::1] alarms
    cdef float[:, ::1] predictions, samples

    cdef int run_documents(self, answers, decisions) except -1
    cdef int predict_one(self, source) except -1
    cdef int32_t *prepare_to_learn(self, source, list classes) except NULL

    # What a model of classes and a model of tags do differently.
    cdef int commit(self, bint is_decision) except -1 nogil
    cdef Outcome outcome(
        self, const Decision *decision, int32_t predicted, const int32_t *labels, int64_t n_labels
    ) noexcept nogil
    cdef int record_outcome(
        self, const Outcome *outcome, const int32_t *labels, int64_t n_labels, bint was_asked,
        bint is_change) except -1 nogil
    cdef void update(
        self, const int32_t *labels, int64_t n_labels, bint calibrates, double weight
    ) noexcept nogil
    cdef int self_train(self) except -1 nogil
    cdef void report(self, int64_t i) noexcept nogil

    # Deciding.
    cdef int make_decision(self, Decision *decision) except -1 nogil
    cdef int commit_without_deciding(self, Decision *decision) except -1 nogil
    cdef int apply_thresholds(self, PredictionRecord *record, double uncertainty) noexcept nogil

    # The journal.
    cdef int review_if_due(self) except -1 nogil
    cdef int bind_journal(self) except -1
    cdef PredictionRecord *record_prediction(self, double uncertainty) noexcept nogil
    cdef void record_sample(
        self, const Outcome *outcome, int32_t label, bint is_change) noexcept nogil
    cdef void update_alarm(self, int alarm, double amount) noexcept nogil

    # Learning.
    cdef int learn_current(
        self, const int32_t *labels, int64_t n_labels, const Outcome *outcome, bint was_asked,
        bint calibrates, double weight) except -1 nogil
    cdef int add_rows(self, const int32_t *labels, int64_t n_labels) except -1 nogil
    cdef void add_to_profiles(
        self, const int32_t *labels, int64_t n_labels, double weight) noexcept nogil
    cdef bint is_correction(self, const Outcome *outcome) noexcept nogil
    cdef bint detect_change(self, const Outcome *outcome) noexcept nogil
