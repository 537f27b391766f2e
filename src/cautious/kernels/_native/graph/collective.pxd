from libc.stdint cimport int32_t, int64_t

from ..csrc cimport cts_ranks


cdef class Classifier:
    cdef int32_t n_channels, n_classes
    cdef int64_t block_size  # the most rows to pass in one call
    cdef int64_t cost  # of one row, in the units of signals.poll
    cdef bint is_thread_safe  # whether threads may classify at once

    cdef int classify(
        self, const int64_t *rows, int64_t n, const double *counts, double *out) except -1 nogil
    cdef int rank(
        self, const int64_t *rows, int64_t n, const double *counts, double *out,
        const cts_ranks *ranks) except -1 nogil
