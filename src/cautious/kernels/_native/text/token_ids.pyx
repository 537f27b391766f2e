"""The token ids of texts, for a tokenizer that reads each word by itself."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memset

import numpy as np

from ..._reference.text.token_ids import SPACES

cdef enum:
    LETTER, SPACE, MARK
    MAX_SLOT_BITS = 15
    SLOTS_PER_TEXT = 32
    IDS_PER_TEXT = 16  # to begin with

# A word that was met earlier in the call. Its ids are copied from where it had them then.
ctypedef struct Word:
    uint64_t code  # the bytes themselves, if there are at most eight
    const uint8_t *start
    int64_t first_id
    int32_t length, n_ids


def token_ids(list texts, str marks, ids_of, int64_t max_tokens):
    cdef uint8_t kinds[256]
    memset(kinds, LETTER, sizeof(kinds))
    for character in marks:
        kinds[<uint8_t> ord(character)] = MARK
    for character in SPACES:
        kinds[<uint8_t> ord(character)] = SPACE

    # Each word has one slot, and replaces any other word there. The slots point into the texts.
    cdef tuple owners = tuple(texts)
    cdef int bits = min((SLOTS_PER_TEXT * (len(texts) + 1)).bit_length(), <int> MAX_SLOT_BITS)
    cdef uint64_t[::1] memory = np.zeros((sizeof(Word) << bits) // sizeof(uint64_t), np.uint64)
    cdef Word *slots = <Word *> &memory[0]

    offsets = np.zeros(len(owners) + 1, np.int64)
    buffer = np.empty(IDS_PER_TEXT * len(owners), np.int32)
    cdef int64_t[::1] indptr = offsets
    cdef int32_t[::1] ids = buffer
    cdef const uint8_t *at
    cdef const uint8_t *start
    cdef const uint8_t *end
    cdef Word *word
    cdef Py_ssize_t row, size
    cdef uint64_t code
    cdef int64_t i, n_word_ids, n_ids = 0
    cdef bint is_known
    for row in range(len(owners)):
        at = <const uint8_t *> PyUnicode_AsUTF8AndSize(owners[row], &size)
        end = at + size
        while at < end and n_ids - indptr[row] < max_tokens:
            start = at
            code = at[0]
            at += 1
            if kinds[code] == SPACE:
                continue
            if kinds[code] == LETTER:
                while at < end and kinds[at[0]] == LETTER:
                    code = (code << 8 | code >> 56) ^ at[0]
                    at += 1
            size = at - start
            at += at < end and kinds[at[0]] == SPACE  # which spares a turn of the loop

            word = &slots[code * 0x9E3779B97F4A7C15ULL >> (64 - bits)]
            is_known = word.code == code and word.length == size
            is_known = is_known and (size <= 8 or memcmp(word.start, start, size) == 0)
            if is_known:
                n_word_ids = word.n_ids
            else:
                new_ids = ids_of(PyUnicode_DecodeUTF8(<const char *> start, size, NULL))
                n_word_ids = len(new_ids)
            if n_ids + n_word_ids > ids.shape[0]:
                buffer = np.concatenate([buffer, np.empty(n_ids + n_word_ids, np.int32)])
                ids = buffer

            if is_known:
                for i in range(n_word_ids):
                    ids[n_ids + i] = ids[word.first_id + i]
            else:
                for i in range(n_word_ids):
                    ids[n_ids + i] = new_ids[i]
                if n_ids + n_word_ids - indptr[row] <= max_tokens:  # so its ids all stay
                    word[0] = Word(code, start, n_ids, <int32_t> size, <int32_t> n_word_ids)
            n_ids += n_word_ids
        n_ids = indptr[row] + min(n_ids - indptr[row], max_tokens)
        indptr[row + 1] = n_ids
    return offsets, buffer[:n_ids]
