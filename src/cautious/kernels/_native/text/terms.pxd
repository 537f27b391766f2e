from libc.stdint cimport int32_t, int64_t

from ..csrc cimport cts_reader, cts_text

cdef enum:
    CHUNK = 256


cdef class TermReader:
    cdef cts_reader own
    cdef int tokenizer
    cdef int64_t n_documents, cost
    cdef list texts, owners
    cdef cts_text chunk[CHUNK]
    cdef int64_t chunk_start, chunk_stop
    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] columns
    cdef const double[::1] values

    cdef int open(self, object source) except -1
    cdef int read(self, int64_t i) except -1 nogil
    cdef int load_chunk(self, int64_t start) except -1
