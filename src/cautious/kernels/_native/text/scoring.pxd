from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

from ..csrc cimport (
    cts_classes, cts_examples, cts_findings, cts_lexicon, cts_prediction, cts_reading,
    cts_text_model)
from .terms cimport TermReader
from .tokens cimport Buffer


cdef int at(str name) except -1


cdef class Scorer:
    cdef readonly object table
    cdef TermReader reader
    cdef cts_text_model model
    cdef cts_findings found  # of the document in hand
    cdef cts_reading *reading  # these four are parts of those above
    cdef cts_lexicon *lexicon
    cdef cts_classes *classes
    cdef cts_prediction *prediction
    cdef bint has_records
    cdef const int64_t[::1] indptr  # the records' own terms
    cdef const int32_t[::1] keys
    cdef const double[::1] counts
    cdef const int8_t[:, ::1] codes  # the documents' sentence vectors, and their first words
    cdef const uint8_t[:, ::1] snippets
    cdef int64_t in_batch  # the position of the document in hand
    cdef int64_t n_left  # documents of the batch, after the one in hand

    cdef tuple bound  # the table's arrays, which the model and the pointers below are into
    cdef double *state
    cdef int64_t *counters
    cdef int64_t room, entry_room, work
    cdef int64_t[::1] learned  # the table's sketches

    cdef cts_examples examples  # whose state is NULL without an encoder
    cdef double *curvature  # of the blend
    cdef double *nearest

    cdef Buffer for_findings, for_steps, for_records, for_vectors
    cdef int32_t key
    cdef float *gradients
    cdef int32_t *moved

    cdef int open(self, object source) except -1
    cdef int bind(self) except -1
    cdef int rebind(self) except -1
    cdef int bind_examples(self, examples) except -1
    cdef void view_vector(self, const double *odds) noexcept nogil
    cdef void learn_vector(self, const int32_t *labels, int64_t n, const double *odds) noexcept nogil
    cdef int read(self, int64_t i) except -1 nogil
    cdef int add_own_terms(self, int64_t i) except -1 nogil
    cdef void predict(self, bint is_judged) noexcept nogil
    cdef void describe(self, float *guess, double uncertainty) noexcept nogil
    cdef void blend(self) noexcept nogil
    cdef void spread(self, double *probabilities) noexcept nogil
