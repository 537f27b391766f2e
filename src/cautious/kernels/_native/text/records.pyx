"""A record's own terms: those of its values, and its words as pieces of their columns."""

cimport cython
from libc.math cimport fabs, isnan
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from ..csrc cimport *
from ..signals cimport poll
from ..simd cimport simd_level
from .tokens cimport Buffer, encode, split

import numpy as np

from ... import _tables
from ..._reference.text import records as twin
from ..._structures import Documents

cdef enum:
    CATEGORY, NUMBER, DATE
    MOST_PARTS = 7

cdef uint64_t SALT = _tables.SALT
cdef int64_t DAY = twin.DAY
cdef double LAST_SECOND = twin.LAST_SECOND

ctypedef struct Column:
    uint64_t salt
    int kind, level, n_parts
    double low, high
    double counts[MOST_PARTS]
    const double *values
    const double *strays


cdef inline int32_t mixed(uint64_t salt, uint64_t code) noexcept nogil:
    code = (code + salt * 0xFFFFFFFBULL) * 0x9E3779B97F4A7C15ULL
    return <int32_t> ((code ^ code >> 32) * 0xBF58476D1CE4E5B9ULL >> 33)


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, sizeof(bits))
    return bits


cdef inline int64_t floored(int64_t a, int64_t b) noexcept nogil:
    return a // b - (a % b < 0)


cdef void calendar(int64_t seconds, int64_t *codes) noexcept nogil:
    """The month is by Hinnant's civil_from_days, whose eras are 400 years from 1 March."""
    cdef int64_t days = floored(seconds, DAY), of_day = seconds - days * DAY
    cdef int64_t era = floored(days + 719468, 146097), day = days + 719468 - era * 146097
    cdef int64_t year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day -= 365 * year + year // 4 - year // 100
    cdef int64_t months = 12 * (400 * era + year - 1970) + (5 * day + 2) // 153 + 2
    codes[0], codes[1] = days - 7 * floored(days, 7), months - 12 * floored(months, 12)
    codes[2], codes[3] = of_day // (DAY // 8), floored(days + 3, 7)
    codes[4], codes[5], codes[6] = months, floored(months, 3), floored(months, 12)
    cdef int j
    for j in range(MOST_PARTS):
        codes[j] = (codes[j] & 0xFFFFFFFFFFLL) * 8 + j
    if of_day == 0:
        codes[2] = -1


cdef void parts(const Column *column, double value, int64_t *codes) noexcept nogil:
    cdef int j, level
    if isnan(value):
        memset(codes, -1, MOST_PARTS * sizeof(int64_t))
    elif column.kind == NUMBER:
        value = min(max(value, column.low), column.high)
        for j in range(column.n_parts):
            level = max(column.level - j, 0)
            codes[j] = bits_of(fabs(value)) >> level & 0x7FFFFFFFFFFFFFULL
            codes[j] = (codes[j] * 2 + (value < 0)) * 64 + level
    elif column.kind == DATE:
        calendar(<int64_t> min(max(value, -LAST_SECOND), LAST_SECOND), codes)
    else:
        codes[0] = <int64_t> value


cdef const double *start_of(const double[::1] values, int64_t n_rows) except NULL:
    if values.shape[0] != n_rows:
        raise ValueError("the columns differ in length")
    return &values[0]


@cython.final
cdef class _Rows:
    """Terms, as they are added."""

    cdef int32_t[::1] keys
    cdef double[::1] counts
    cdef int64_t n
    cdef cts_reader reader

    def __cinit__(self, int64_t room):
        self.keys, self.counts = np.empty(room, np.int32), np.empty(room)

    def __dealloc__(self):
        cts_free_reader(&self.reader)

    cdef inline int add(self, int32_t key, double count) except -1:
        if self.n == self.keys.shape[0]:
            self.keys, self.counts = np.tile(self.keys.base, 2), np.tile(self.counts.base, 2)
        self.keys[self.n], self.counts[self.n] = key, count
        self.n += 1
        return 0

    cdef int32_t add_value(self, const Column *column, int64_t i) except -1:
        """Returns its part of the fingerprint."""
        cdef int64_t codes[MOST_PARTS]
        cdef double value = column.values[i]
        cdef int j
        parts(column, value, codes)
        if column.strays and column.strays[i] > 0:
            value = column.strays[i]
            codes[0] = <int64_t> value | 0x4000000000000000LL
        for j in range(column.n_parts):
            if codes[j] >= 0:
                self.add(mixed(column.salt, codes[j]), column.counts[j])
        return 0 if isnan(value) else mixed(column.salt, bits_of(value + 0.0))

    cdef int64_t add_words(self, uint64_t salt, cell, int tokenizer) except -1:
        """Returns the cell's bytes."""
        cdef cts_text text
        cdef const cts_terms *words = &self.reader.reading.terms
        cdef int64_t j
        owner = encode(cell, tokenizer, &text)
        split(&text, &self.reader)
        del owner
        check(cts_read_words(simd_level(), SALT, &self.reader))
        for j in range(words.n):
            self.add(~mixed(salt, words.keys[j]), words.counts[j])
        return text.n


def record_terms(int64_t n_rows, list columns not None, list worded not None, int tokenizer):
    cdef Buffer buffer = Buffer()
    cdef Py_ssize_t c, n_columns = len(columns) if n_rows else 0
    cdef Column *own = <Column *> buffer.reserve(n_columns * sizeof(Column))
    cdef int j
    for c in range(n_columns):
        own[c].salt, (kind, own[c].level, own[c].low, own[c].high, counts), values, strays = columns[c]
        own[c].kind = NUMBER if kind == "number" else DATE if kind == "date" else CATEGORY
        own[c].n_parts = min(len(counts), 1 if own[c].kind == CATEGORY else MOST_PARTS)
        for j in range(own[c].n_parts):
            own[c].counts[j] = counts[j]
        own[c].values, own[c].strays = start_of(values, n_rows), NULL
        if strays is not None:
            own[c].strays = start_of(strays, n_rows)

    cdef _Rows rows = _Rows(n_rows * (2 * n_columns + 4 * len(worded)) + 256)
    cdef int64_t[::1] indptr = np.zeros(n_rows + 1, np.int64)
    cdef int64_t i, total, work = 0
    for i in range(n_rows):
        total = 0
        for c in range(n_columns):
            total += rows.add_value(own + c, i)
        for salt, cells in worded:
            poll(&work, rows.add_words(salt, cells[i], tokenizer) + 50)
        rows.add(~mixed(0, total), 0)
        indptr[i + 1] = rows.n
        poll(&work, 10 * n_columns)
    return Documents(indptr.base, rows.keys.base[:rows.n], rows.counts.base[:rows.n])
