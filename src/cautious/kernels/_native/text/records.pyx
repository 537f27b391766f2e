"""The terms of a record's columns: those of their values, and of their words by column."""

cimport cython
from cpython.bytes cimport PyBytes_AsString
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport NAN, fabs, isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from ..csrc cimport *
from ..signals cimport poll
from ..simd cimport simd_level
from .tokens cimport Buffer, encode, split

import numpy as np

from ... import _tables
from ..._reference.text import records as reference
from ..._structures import Documents

cdef enum:
    CATEGORY, NUMBER, DATE
    MAX_PARTS = 7  # the terms of a date

cdef uint64_t SALT = _tables.SALT
cdef int64_t DAY = reference.DAY
cdef double LAST_SECOND = reference.LAST_SECOND

ctypedef struct Column:
    uint64_t salt
    int kind, level, n_parts
    double low, high
    double counts[MAX_PARTS]
    const double *values
    const double *strays


cdef inline int32_t mixed(uint64_t salt, uint64_t code) noexcept nogil:
    code = (code + salt * 0xFFFFFFFBULL) * 0x9E3779B97F4A7C15ULL
    return <int32_t> ((code ^ code >> 32) * 0xBF58476D1CE4E5B9ULL >> 33)


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, sizeof(bits))
    return bits


cdef inline int64_t floor_divide(int64_t a, int64_t b) noexcept nogil:
    return a // b - (a % b < 0)


cdef void date_codes(int64_t seconds, int64_t *codes) noexcept nogil:
    """Write a date's codes.

    The month is by Hinnant's civil_from_days, whose eras are 400 years from 1 March.
    """
    cdef int64_t days = floor_divide(seconds, DAY)
    cdef int64_t of_day = seconds - days * DAY
    cdef int64_t era = floor_divide(days + 719468, 146097)
    cdef int64_t day = days + 719468 - era * 146097
    cdef int64_t year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day -= 365 * year + year // 4 - year // 100
    cdef int64_t months = 12 * (400 * era + year - 1970) + (5 * day + 2) // 153 + 2
    codes[0] = days - 7 * floor_divide(days, 7)  # the weekday
    codes[1] = months - 12 * floor_divide(months, 12)  # the month of the year
    codes[2] = of_day // (DAY // 8)  # the time of day
    codes[3] = floor_divide(days + 3, 7)  # which week, month, quarter and year it is
    codes[4] = months
    codes[5] = floor_divide(months, 3)
    codes[6] = floor_divide(months, 12)
    cdef int j
    for j in range(MAX_PARTS):
        codes[j] = (codes[j] & 0xFFFFFFFFFFLL) * 8 + j
    if of_day == 0:
        codes[2] = -1


cdef void parts(const Column *column, double value, int64_t *codes) noexcept nogil:
    """Write a code for each of a value's terms, or -1 where there is none."""
    cdef int j, level
    if isnan(value):
        memset(codes, -1, MAX_PARTS * sizeof(int64_t))
    elif column.kind == NUMBER:
        value = min(max(value, column.low), column.high)
        for j in range(column.n_parts):
            level = max(column.level - j, 0)
            codes[j] = bits_of(fabs(value)) >> level & 0x7FFFFFFFFFFFFFULL
            codes[j] = codes[j] << 7 | <int64_t> (value < 0) << 6 | level
    elif column.kind == DATE:
        date_codes(<int64_t> min(max(value, -LAST_SECOND), LAST_SECOND), codes)
    else:
        codes[0] = <int64_t> value


cdef const double *start_of(const double[::1] values, int64_t n_rows) except NULL:
    if values.shape[0] != n_rows:
        raise ValueError("the columns differ in length")
    return &values[0]


@cython.final
cdef class _Rows:
    """The terms of a batch of records, in arrays that grow."""

    cdef int32_t[::1] keys
    cdef double[::1] counts
    cdef int64_t n
    cdef cts_reader reader

    def __cinit__(self, int64_t room):
        self.keys = np.empty(room, np.int32)
        self.counts = np.empty(room)

    def __dealloc__(self):
        cts_free_reader(&self.reader)

    cdef inline int add(self, int32_t key, double count) except -1:
        if self.n == self.keys.shape[0]:
            self.keys = np.tile(self.keys.base, 2)
            self.counts = np.tile(self.counts.base, 2)
        self.keys[self.n] = key
        self.counts[self.n] = count
        self.n += 1
        return 0

    cdef int32_t add_value(self, const Column *column, int64_t i) except -1:
        """Add the terms of row i of a column, and return its part of the fingerprint."""
        cdef int64_t codes[MAX_PARTS]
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
        """Add a cell's whole words as pieces of its column, and return its size in bytes."""
        cdef cts_text text
        cdef const cts_terms *words = &self.reader.document.terms
        cdef int64_t j
        owner = encode(cell, tokenizer, &text)
        split(&text, &self.reader)
        del owner
        check(cts_read_words(simd_level(), SALT, &self.reader))
        for j in range(words.n):
            self.add(~mixed(salt, words.keys[j]), words.counts[j])
        return text.n


cdef int borrow_column(column, int64_t n_rows, Column *c_column) except -1:
    """Point a struct into a `Column` of _structures.py, which the caller keeps alive."""
    c_column.salt, coding, values, strays = column
    kind, c_column.level, c_column.low, c_column.high, counts = coding
    if kind == "number":
        c_column.kind = NUMBER
    elif kind == "date":
        c_column.kind = DATE
    else:
        c_column.kind = CATEGORY
    c_column.n_parts = min(len(counts), 1 if c_column.kind == CATEGORY else MAX_PARTS)
    cdef int j
    for j in range(c_column.n_parts):
        c_column.counts[j] = counts[j]
    c_column.values = start_of(values, n_rows)
    c_column.strays = NULL
    if strays is not None:
        c_column.strays = start_of(strays, n_rows)
    return 0


def record_terms(int64_t n_rows, list columns not None, list worded not None, int tokenizer):
    cdef Py_ssize_t n_columns = len(columns) if n_rows else 0
    cdef Buffer buffer = Buffer()
    cdef Column *c_columns = <Column *> buffer.reserve(n_columns * sizeof(Column))
    cdef Py_ssize_t c
    for c in range(n_columns):
        borrow_column(columns[c], n_rows, &c_columns[c])

    cdef _Rows rows = _Rows(n_rows * (2 * n_columns + 4 * len(worded)) + 256)
    cdef int64_t[::1] indptr = np.zeros(n_rows + 1, np.int64)
    cdef int64_t i, fingerprint, n_bytes, work = 0
    for i in range(n_rows):
        fingerprint = 0
        for c in range(n_columns):
            fingerprint += rows.add_value(&c_columns[c], i)
        for salt, cells in worded:
            n_bytes = rows.add_words(salt, cells[i], tokenizer)
            poll(&work, n_bytes + 50)
        rows.add(~mixed(0, fingerprint), 0)
        indptr[i + 1] = rows.n
        poll(&work, 10 * n_columns)
    return Documents(indptr.base, rows.keys.base[:rows.n], rows.counts.base[:rows.n])


cdef inline uint64_t lowered(uint64_t word) noexcept nogil:
    """Return eight bytes, with A to Z as a to z. Each sum's top bits compare them with one end."""
    cdef uint64_t ones = 0x0101010101010101
    cdef uint64_t low = word & 0x7F * ones
    cdef uint64_t is_capital = (low + (0x80 - 65) * ones) & ~(low + (0x7F - 90) * ones) & ~word
    return word | (is_capital & 0x80 * ones) >> 2


cdef double hash_cell(const uint8_t *data, Py_ssize_t n) noexcept nogil:
    while n and data[0] <= 32:
        data += 1
        n -= 1
    while n and data[n - 1] <= 32:
        n -= 1
    cdef uint64_t word, state = n
    if not n:
        return NAN
    while n >= 8:
        memcpy(&word, data, 8)
        state = cts_stir(state, lowered(word))
        data += 8
        n -= 8
    if n:
        word = 0
        memcpy(&word, data, n)
        state = cts_stir(state, lowered(word))
    return 1 + (cts_stir(state, 1) >> 12)


def hash_cells(list cells not None):
    cells = cells[:]  # which no signal handler can shorten
    result = np.empty(len(cells))
    cdef double[::1] values = result
    cdef const char *data
    cdef Py_ssize_t i, n
    cdef int64_t work = 0
    for i in range(len(cells)):
        cell = cells[i] or ""
        if cell.isascii():
            data = PyUnicode_AsUTF8AndSize(cell, &n)
        else:
            cell = cell.encode("utf-8", "surrogatepass")
            data = PyBytes_AsString(cell)
            n = len(cell)
        values[i] = hash_cell(<const uint8_t *> data, n)
        poll(&work, n + 50)
    return result
