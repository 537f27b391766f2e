from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

from ..csrc cimport (
    cts_assessment, cts_classes, cts_examples, cts_prediction, cts_term_table, cts_term_vector,
    cts_text_model)
from .terms cimport TermReader
from .tokens cimport Buffer

ctypedef struct PredictionRecord:  # PREDICTION of _thresholds.py
    float uncertainty, ood_score, is_repeat, predicted, is_answered
    float forced_reason, key, is_decision


cdef int state_index(str name) except -1


cdef class Scorer:
    cdef readonly object table
    cdef TermReader reader
    cdef int64_t work  # for signals.poll

    # Pointers into the table's arrays, which `bind` sets.
    cdef cts_text_model model
    cdef cts_term_table *term_table  # part of `model`
    cdef cts_classes *classes  # likewise
    cdef cts_examples examples  # whose state is NULL without an encoder
    cdef double *state
    cdef double *curvature  # of the blend
    cdef int64_t *counters
    cdef int64_t[::1] sketches
    cdef int64_t row_room, entry_room
    cdef object bound_slots, bound_lists  # one of these is replaced whenever any array is
    cdef tuple bound_arrays  # kept alive for the pointers; None until they are set

    # The batch.
    cdef bint has_records
    cdef const int64_t[::1] indptr  # the terms of the records' columns
    cdef const int32_t[::1] keys
    cdef const double[::1] counts
    cdef const int8_t[:, ::1] codes  # the documents' embeddings, and their first bytes
    cdef const uint8_t[:, ::1] snippets

    # The current document.
    cdef int64_t position  # in the batch
    cdef int64_t n_left  # documents after it
    cdef cts_term_vector *document  # part of `reader`
    cdef cts_assessment assessment
    cdef cts_prediction *prediction  # part of `assessment`
    cdef int32_t fingerprint  # its low 23 bits
    cdef double *nearest
    cdef int32_t *moved  # the classes of a gradient, and its values
    cdef float *gradients
    cdef Buffer assessment_buffer, gradient_buffer, record_buffer, embedding_buffer

    cdef int open(self, object source) except -1
    cdef int bind(self) except -1
    cdef int rebind(self) except -1
    cdef int bind_examples(self, examples) except -1
    cdef int read(self, int64_t i) except -1 nogil
    cdef int add_column_terms(self, int64_t i) except -1 nogil
    cdef void predict(self, bint assesses) noexcept nogil
    cdef int32_t best_rival(self, int32_t chosen) noexcept nogil
    cdef void write_products(self, const int32_t *pair, float *products) noexcept nogil
    cdef void embedding_views(self, const double *tag_priors) noexcept nogil
    cdef void learn_embedding(
        self, const int32_t *labels, int64_t n_labels, const double *tag_priors) noexcept nogil
    cdef void write_prediction(self, PredictionRecord *record, double uncertainty) noexcept nogil

    # What a model of classes and a model of tags do differently.
    cdef void blend(self) noexcept nogil
    cdef void set_scores(self) noexcept nogil
    cdef void write_probabilities(self, double *probabilities) noexcept nogil
