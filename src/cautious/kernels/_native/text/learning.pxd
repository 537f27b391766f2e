from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ..csrc cimport cts_cuts
from .scoring cimport Scorer
from .tokens cimport Buffer

ctypedef struct Verdict:
    int reason
    bint ask
    double uncertainty, ask_probability, audit_weight

ctypedef struct Outcome:
    double weight, uncertainty
    bint is_wrong, is_answered
    int32_t guess
    double probability


cdef class TermLearner(Scorer):
    cdef readonly object journal
    cdef double share, audited, growth
    cdef uint64_t seed
    cdef object cut_arrays
    cdef cts_cuts cuts  # the journal's, which point into those
    cdef double[::1] clock  # and its counters
    cdef double[:, ::1] alarms
    cdef float[:, ::1] guesses, checks
    cdef Buffer for_labels
    cdef object in_hand  # the text that was predicted, if the model has learned nothing since

    cdef int review_if_due(self) except -1 nogil
    cdef int bind_journal(self) except -1
    cdef float *note(self, double uncertainty) noexcept nogil
    cdef int decide_on(self, float *guess, double uncertainty) noexcept nogil
    cdef void watch(self, int which, double amount) noexcept nogil
    cdef void check(self, const Outcome *outcome, int32_t label, bint is_change) noexcept nogil
    cdef int judge(self, Verdict *verdict) except -1 nogil
    cdef int add_rows(self, const int32_t *labels, int64_t n) except -1 nogil
    cdef void add_to_profiles(self, const int32_t *labels, int64_t n, double weight) noexcept nogil
    cdef bint is_correction(self, const Outcome *outcome) noexcept nogil
    cdef bint is_change(self, const Outcome *outcome) noexcept nogil
    cdef int teach(
        self, const int32_t *labels, int64_t n, Outcome *outcome, bint was_asked,
        bint calibrates, double weight) except -1 nogil
    cdef int take(self, source) except -1
    cdef int32_t *take_with(self, source, list classes) except NULL

    # What one label a row and any number of tags do differently.
    cdef int commit(self, bint is_decision) except -1 nogil
    cdef int pass_over(self) except -1 nogil
    cdef void report(self, int64_t i) noexcept nogil
    cdef Outcome outcome(
        self, const Verdict *verdict, int32_t guess, const int32_t *labels, int64_t n
    ) noexcept nogil
    cdef int record(
        self, const Outcome *outcome, const int32_t *labels, int64_t n, bint was_asked,
        bint is_change) except -1 nogil
    cdef void update(
        self, const int32_t *labels, int64_t n, bint calibrates, double weight) noexcept nogil
