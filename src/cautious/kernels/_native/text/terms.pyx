"""From texts, or rows of counts, to one document's terms at a time."""

cimport cython
from libc.stdint cimport uint64_t

from ..csrc cimport *
from ..signals cimport poll
from ..simd cimport simd_level
from .tokens cimport encode, split

import numpy as np

from ... import _tables
from ..._structures import Documents
from ..._unicode import TOKENIZER_VERSION

cdef uint64_t SALT = _tables.SALT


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
        if not self.chunk_start <= i < self.chunk_stop:
            with gil:
                self.load_chunk(i)
        self.cost = self.chunk[i - self.chunk_start].n
        split(&self.chunk[i - self.chunk_start], &self.c_reader)
        return check(cts_read_terms(simd_level(), SALT, &self.c_reader))


def count_terms(list texts not None, int tokenizer=TOKENIZER_VERSION):
    cdef TermReader reader = TermReader(tokenizer)
    cdef int64_t i, work = 0
    reader.open(texts)
    cdef const cts_terms *terms = &reader.c_reader.document.terms
    keys = bytearray()
    counts = bytearray()
    indptr = [0]
    for i in range(reader.n_documents):
        reader.read(i)
        poll(&work, reader.cost + 100)
        keys += (<char *> terms.keys)[:4 * terms.n]
        counts += (<char *> terms.counts)[:4 * terms.n]
        indptr.append(len(keys) // 4)
    values = np.frombuffer(counts, np.float32).astype(np.float64)
    return Documents(np.array(indptr, np.int64), np.frombuffer(keys, np.int32), values)
