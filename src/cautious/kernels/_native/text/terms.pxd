from libc.stdint cimport int32_t, int64_t

from ..csrc cimport cts_reader, cts_text
from .tokens cimport Output

cdef enum:
    CHUNK = 256  # the most texts that are encoded at once


cdef class ReadAhead


cdef class TermReader:
    cdef cts_reader c_reader
    cdef int tokenizer
    cdef int64_t n_documents
    cdef int64_t cost  # of the last document, in the units of signals.poll

    # A batch of texts, or None.
    cdef list texts
    cdef list owners  # of the chunk's bytes
    cdef cts_text chunk[CHUNK]
    cdef int64_t chunk_start, chunk_stop

    # Or else a batch of counts.
    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] columns
    cdef const double[::1] values

    cdef ReadAhead ahead  # or None, unless another thread reads the texts

    cdef int open(self, object source) except -1
    cdef int read(self, int64_t i) except -1 nogil
    cdef int read_tokens(self, int64_t i) except -1 nogil
    cdef int load_chunk(self, int64_t start) except -1
    cdef int store(self, Output block) except -1 nogil
    cdef const char *restore(self, const char *stored) except NULL nogil


cdef class ReadAhead:
    cdef TermReader reader  # the other thread's
    cdef int64_t n_read  # by that thread
    cdef object pool, pending
    cdef Output block  # which is being used
    cdef size_t n_used  # of its bytes

    cdef int take(self, TermReader reader) except -1 nogil
