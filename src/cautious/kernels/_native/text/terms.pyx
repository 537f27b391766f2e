"""From texts, or rows of counts, to one document's terms at a time."""

cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from ..csrc cimport *
from ..signals cimport poll
from ..simd cimport simd_level
from .tokens cimport encode, split, token_at

import unicodedata
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ... import _tables
from ..._structures import Documents, Origins
from ..._unicode import TOKENIZER_VERSION

cdef uint64_t SALT = _tables.SALT

cdef enum:
    BLOCK_BYTES = 1 << 20  # that are read ahead at a time, which takes about half a millisecond
    N_BLOCKS = 4

# What comes before a text's keys, counts, edges and letters in a block.
ctypedef struct Header:
    int64_t cost, n_terms, n_tokens, n_letters


@cython.final
cdef class TermReader:
    """Texts are encoded a chunk at a time, which needs the GIL, and split one by one without it."""

    def __cinit__(self, int tokenizer):
        self.tokenizer = tokenizer

    def __dealloc__(self):
        cts_free_reader(&self.c_reader)

    cdef int open(self, object source) except -1:
        self.chunk_start = self.chunk_stop = 0
        if isinstance(source, list):
            self.texts = source
            self.n_documents = len(source)
        else:
            self.texts = None
            self.indptr, self.columns, self.values = source
            self.n_documents = self.indptr.shape[0] - 1
        return 0

    cdef int load_chunk(self, int64_t start) except -1:
        """Encode texts from `start` on, until they fill the chunk or come to a megabyte."""
        cdef int64_t n = 0, size = 0
        self.chunk_start = self.chunk_stop = start
        self.owners = []
        while n < CHUNK and start + n < len(self.texts) and size < 1 << 20:
            self.owners.append(encode(self.texts[start + n], self.tokenizer, &self.chunk[n]))
            size += self.chunk[n].n
            n += 1
        if n == 0:
            raise IndexError(start)
        self.chunk_stop = start + n
        return 0

    cdef int read(self, int64_t i) except -1 nogil:
        """Set the terms of document i."""
        cdef cts_terms *terms = &self.c_reader.document.terms
        cdef int64_t entry, n = 0
        cdef double value
        if self.texts is None:
            self.cost = self.indptr[i + 1] - self.indptr[i]
            check(cts_lay_out(&self.c_reader, self.cost + 1 + CTS_BLOCK))
            for entry in range(self.indptr[i], self.indptr[i + 1]):
                value = self.values[entry]
                terms.keys[n] = self.columns[entry]
                terms.counts[n] = <float> min(value, 1e30)
                n += value > 0  # a zero is written over
            terms.n = n
            self.c_reader.tokens.n = 0
            return 0
        if self.ahead is not None:
            return self.ahead.take(self)
        self.read_tokens(i)
        return check(cts_read_terms(simd_level(), SALT, &self.c_reader))

    cdef int read_tokens(self, int64_t i) except -1 nogil:
        if not self.chunk_start <= i < self.chunk_stop:
            with gil:
                self.load_chunk(i)
        self.cost = self.chunk[i - self.chunk_start].n
        return split(&self.chunk[i - self.chunk_start], &self.c_reader)

    cdef int store(self, Output block) except -1 nogil:
        """Add the terms and tokens of the text last read to a block."""
        cdef const cts_terms *terms = &self.c_reader.document.terms
        cdef const cts_tokens *tokens = &self.c_reader.tokens
        cdef int64_t end = tokens.edges[2 * tokens.n - 1] if tokens.n else 0
        # Hashing a token reads up to 15 bytes past its end, and the next header must be aligned.
        cdef Header header = Header(self.cost, terms.n, tokens.n, (end + 23) & ~7)
        block.append(&header, sizeof(Header))
        block.append(terms.keys, 4 * terms.n)
        block.append(terms.counts, 4 * terms.n)
        block.append(tokens.edges, 8 * tokens.n)
        return block.append(tokens.letters, header.n_letters)

    cdef const char *restore(self, const char *stored) except NULL nogil:
        """Do what `read` would, from what `store` wrote. Returns the end of that."""
        cdef const Header *header = <const Header *> stored
        cdef const int32_t *keys = <const int32_t *> (header + 1)
        cdef cts_terms *terms = &self.c_reader.document.terms
        cdef cts_tokens *tokens = &self.c_reader.tokens
        self.cost = header.cost
        check(cts_lay_out(&self.c_reader, header.n_terms + 1 + CTS_BLOCK))
        terms.n = header.n_terms
        memcpy(terms.keys, keys, 4 * terms.n)
        memcpy(terms.counts, keys + terms.n, 4 * terms.n)
        tokens.n = header.n_tokens
        tokens.edges = <int32_t *> keys + 2 * terms.n
        tokens.letters = <uint8_t *> (tokens.edges + 2 * tokens.n)
        return <const char *> tokens.letters + header.n_letters


@cython.final
cdef class ReadAhead:
    """A thread that reads texts, a few blocks ahead of the one that takes them in the same order.

    It runs inside a `with` statement.
    """

    def __init__(self, list texts not None, int tokenizer):
        self.reader = TermReader(tokenizer)
        self.reader.open(texts)
        self.block = Output()
        self.pool = ThreadPoolExecutor(1)

    def __enter__(self):
        self.pending = deque([self.pool.submit(self.fill, Output()) for _ in range(N_BLOCKS - 1)])
        return self

    def __exit__(self, *error):
        self.pool.shutdown(cancel_futures=True)
        self.pending = None

    def fill(self, Output block not None):
        """Return a block with the next texts in place of what it held."""
        block.size = 0
        with nogil:
            while self.n_read < self.reader.n_documents and block.size < BLOCK_BYTES:
                self.reader.read(self.n_read)
                self.reader.store(block)
                self.n_read += 1
        return block

    cdef int take(self, TermReader reader) except -1 nogil:
        """Give a reader the next text."""
        if self.n_used == self.block.size:
            with gil:
                self.pending.append(self.pool.submit(self.fill, self.block))
                self.block = self.pending.popleft().result()
            self.n_used = 0
        self.n_used = reader.restore(self.block.data + self.n_used) - self.block.data
        return 0


def count_terms(list texts not None, int tokenizer=TOKENIZER_VERSION):
    cdef TermReader reader = TermReader(tokenizer)
    cdef int64_t i, work = 0
    reader.open(texts)
    cdef const cts_terms *terms = &reader.c_reader.document.terms
    cdef Output keys = Output(), counts = Output()
    indptr = [0]
    for i in range(reader.n_documents):
        reader.read(i)
        poll(&work, reader.cost + 100)
        keys.append(terms.keys, 4 * terms.n)
        counts.append(terms.counts, 4 * terms.n)
        indptr.append(keys.size // 4)
    values = counts.to_array(np.float32).astype(np.float64)
    return Documents(np.array(indptr, np.int64), keys.to_array(np.int32), values)


def trace_terms(list texts not None, int tokenizer=TOKENIZER_VERSION):
    cdef TermReader reader = TermReader(tokenizer)
    reader.open(texts)
    cdef const cts_tokens *tokens = &reader.c_reader.tokens
    cdef cts_terms *terms = &reader.c_reader.document.terms
    cdef Output rows = Output(), keys = Output(), positions = Output(), by_token = Output()
    cdef list words = []
    cdef dict position_of
    cdef int64_t *token_positions
    cdef int32_t *origins
    cdef int64_t row, i, n_words = 0, work = 0
    for row in range(reader.n_documents):
        reader.read_tokens(row)
        poll(&work, 10 * reader.cost + 100)
        by_token.size = 0
        token_positions = <int64_t *> by_token.extend(8 * tokens.n)
        position_of = {}
        for i in range(tokens.n):
            token = token_at(tokens, i)
            token_positions[i] = position_of.setdefault(token, n_words)
            if token_positions[i] == n_words:
                is_ascii = len(token) == tokens.edges[2 * i + 1] - tokens.edges[2 * i]
                words.append(token if is_ascii else unicodedata.normalize("NFC", token))
                rows.append(&row, 8)
                n_words += 1

        check(cts_lay_out(&reader.c_reader, cts_terms_room(tokens)))
        origins = reader.c_reader.document.rows  # where the scratch starts
        cts_trace_terms(simd_level(), tokens, SALT, origins, terms)
        for i in range(2 * terms.n):
            if terms.counts[i // 2] > 0 and origins[i] >= 0:
                keys.append(&terms.keys[i // 2], 4)
                positions.append(&token_positions[origins[i]], 8)
    return Origins(
        words, rows.to_array(np.int64), keys.to_array(np.int32), positions.to_array(np.int64))
