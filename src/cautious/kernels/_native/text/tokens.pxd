from ..csrc cimport cts_buffer, cts_reader, cts_text, cts_tokens


cdef class Buffer:
    cdef cts_buffer c_buffer

    cdef void *reserve(self, size_t size) except NULL nogil


cdef class Output:
    cdef char *data
    cdef size_t size, room

    cdef void *extend(self, size_t size) except NULL nogil
    cdef int append(self, const void *data, size_t size) except -1 nogil
    cdef object to_array(self, dtype)


cdef object token_at(const cts_tokens *tokens, Py_ssize_t i)
cdef object encode(object text, int tokenizer, cts_text *encoded)
cdef int split(const cts_text *text, cts_reader *reader) except -1 nogil
