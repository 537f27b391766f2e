from ..csrc cimport cts_buffer, cts_reader, cts_text


cdef class Buffer:
    cdef cts_buffer c_buffer

    cdef void *reserve(self, size_t size) except NULL nogil


cdef object encode(object text, int tokenizer, cts_text *encoded)
cdef int split(const cts_text *text, cts_reader *reader) except -1 nogil
