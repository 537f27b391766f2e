"""Tokens from text in any script."""

cimport cython
from cpython.bytes cimport PyBytes_AsString
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from ..csrc cimport *
from ..simd cimport simd_level

import numpy as np

from ..._characters import check_growth
from ..._unicode import CHARACTERS, TOKENIZER_VERSION, description, fold

cdef uint64_t[::1] descriptions = CHARACTERS
cdef const cts_character *characters = <const cts_character *> &descriptions[0]


@cython.final
cdef class Buffer:
    """Memory from the start of a cache line. It can grow without the GIL, losing its contents."""

    cdef void *reserve(self, size_t size) except NULL nogil:
        cdef void *memory = cts_reserve(&self.c_buffer, size)
        if not memory:
            check(CAUTIOUS_NO_MEMORY)
        return memory

    def __dealloc__(self):
        free(self.c_buffer.data)


@cython.final
cdef class Output:
    """Bytes that are written one after another. It can grow without the GIL, and keeps them."""

    cdef void *extend(self, size_t size) except NULL nogil:
        """Add so many bytes, and return where to write them."""
        cdef size_t room = 2 * (self.size + size) + 1024
        cdef void *moved
        if self.size + size >= self.room:
            moved = realloc(self.data, room)
            if not moved:
                check(CAUTIOUS_NO_MEMORY)
            self.data = <char *> moved
            self.room = room
        self.size += size
        return self.data + self.size - size

    cdef int append(self, const void *data, size_t size) except -1 nogil:
        memcpy(self.extend(size), data, size)
        return 0

    cdef object to_array(self, dtype):
        """Return a copy of the bytes."""
        cdef uint8_t[::1] copy = np.empty(self.size, np.uint8)
        if self.size:
            memcpy(&copy[0], self.data, self.size)
        return copy.base.view(dtype)

    def __dealloc__(self):
        free(self.data)


cdef int look_up(bytes data, cts_text *encoded) except -1:
    """Point at UTF-8, and describe its new characters. Returns whether Python has to fold it."""
    cdef int64_t at = 0
    cdef int32_t code, needs_folding = 0
    encoded.bytes = <const uint8_t *> PyBytes_AsString(data)
    encoded.n = len(data)
    cdef const uint8_t *text = encoded.bytes
    while (code := cts_next_unknown(text, encoded.n, characters, &at, &needs_folding)) >= 0:
        descriptions[code] = description(code)
    return needs_folding


cdef object encode(object text, int tokenizer, cts_text *encoded):
    """Point at a text's bytes. Returns the object that owns them."""
    cdef Py_ssize_t n
    encoded.tokenizer = tokenizer
    encoded.is_ascii = text.isascii()
    if encoded.is_ascii:
        encoded.bytes = <const uint8_t *> PyUnicode_AsUTF8AndSize(text, &n)
        encoded.n = n
        return text
    check_growth(text)
    data = text.encode("utf-8", "surrogatepass")
    if tokenizer > 1:
        encoded.bytes = <const uint8_t *> PyBytes_AsString(data)
        encoded.n = len(data)
        return data
    encoded.characters = characters
    encoded.is_folded = look_up(data, encoded)
    if encoded.is_folded:
        data = fold(text).encode("utf-8", "surrogatepass")
        look_up(data, encoded)
    return data


cdef int split(const cts_text *text, cts_reader *reader) except -1 nogil:
    """Set the reader's tokens."""
    cdef cautious_status status = cts_read_tokens(simd_level(), text, CTS_MAX_FOLDED, reader)
    if status == CAUTIOUS_TOO_LARGE:
        with gil:
            raise ValueError("a text is too long: it folds to 1 GiB or more")
    return check(status)


cdef object token_at(const cts_tokens *tokens, Py_ssize_t i):
    cdef int32_t start = tokens.edges[2 * i]
    cdef int32_t size = tokens.edges[2 * i + 1] - start
    return PyUnicode_DecodeUTF8(<char *> tokens.letters + start, size, NULL)


def tokenize(text, int tokenizer=TOKENIZER_VERSION):
    cdef cts_text encoded
    cdef cts_reader reader
    cdef cts_tokens *tokens = &reader.tokens
    cdef int64_t i
    memset(&reader, 0, sizeof(reader))
    owner = encode(text, tokenizer, &encoded)
    try:
        split(&encoded, &reader)
        return [token_at(tokens, i) for i in range(tokens.n)]
    finally:
        del owner
        cts_free_reader(&reader)
