from libc.stdint cimport int32_t, int64_t, uint8_t

from ..csrc cimport cts_table, cts_words

cdef enum:  # positions in StreamArrays.counters
    ROWS, CLASSES, SEEN, LEARNED

ctypedef struct Decision:
    bint abstain, ask
    double uncertainty, ask_probability


cdef class Learner:
    cdef readonly object table
    cdef cts_table c_table  # which points into `cells`
    cdef double[:, :, ::1] cells
    cdef int32_t[::1] row_of, column_of
    cdef double[::1] sizes
    cdef double[::1] scores  # room for every class
    cdef float[::1] scratch  # as cts_screen_room asks
    cdef double scale  # scores smaller than this still carry the rounding of terms of this size
    cdef int64_t longest  # the most words in a document of the batch
    cdef uint8_t[::1] declared
    cdef int64_t[::1] counters

    cdef int bind(self) except -1
    cdef void prepare(self, cts_words *words) noexcept nogil
    cdef void score(self, const cts_words *words, bint every_class) noexcept nogil
    cdef Decision decide(self, double margin) noexcept nogil
    cdef void learn(self, const cts_words *words, const int32_t *classes, int64_t n) noexcept nogil
