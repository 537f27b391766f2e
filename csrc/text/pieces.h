/* Tokenizer 2's stems, shapes, fragments and pairs. _reference/text/terms.py defines them. */
#ifndef CTS_PIECES_H
#define CTS_PIECES_H

#include "hashes.h"

enum { CTS_OPENING = 24, CTS_STEM = 5, CTS_LONGEST_SPELT = 48 }; /* as in tokenizer 1 */
enum { CTS_CLOSING = 8, CTS_HEAD = 3, CTS_MAX_NEGATIONS = 4096 };
#define CTS_DIGIT_BITS UINT64_C(0x1010101010101010)
#define CTS_LETTER_FIRST 0x9E3779B1u
#define CTS_LETTER_SECOND 0x85EBCA6Bu

/* The first n bytes, of at most 8. */
static CTS_INLINE uint64_t cts_first_bytes(uint64_t bytes, int32_t n) {
    return bytes & UINT64_MAX >> (64 - 8 * (n < 8 ? n : 8));
}

/* Bit 4 of each byte from 0x30 to 0x3F, which in a token is a digit or the start of a face. */
static CTS_INLINE uint64_t cts_digits(uint64_t bytes) {
    return bytes & ~(bytes >> 2 | bytes >> 3) & CTS_DIGIT_BITS;
}

/* The key of a stem that is not ASCII, or 0. */
int32_t cts_bare_stem(const uint8_t *token, int32_t n);

/* The key of a number's shape or a word's stem, or 0. */
static CTS_INLINE int32_t cts_stem_or_shape(const uint8_t *token, int32_t n) {
    const uint64_t bytes = cts_first_bytes(cts_eight_bytes(token), n);
    const uint64_t digits = cts_digits(bytes);
    const uint64_t stem = cts_first_bytes(bytes, CTS_STEM);
    if (cts_first_bytes(digits, CTS_STEM))
        return cts_short_piece(digits >> 4 | (uint64_t)(n < 127 ? n : 127) << 1, CTS_SHAPE);
    if (!(stem & CTS_NOT_ASCII)) return cts_short_piece(stem, CTS_PREFIX) & -(n >= CTS_STEM);
    return n < CTS_STEM + 2 && token[0] >= 0xE0 ? 0 : cts_bare_stem(token, n);
}

/* Of so many tokens. Each gives two keys. */
static inline int64_t cts_max_negations(int64_t n) {
    return n < CTS_MAX_NEGATIONS ? n : CTS_MAX_NEGATIONS;
}

/* A key's origins are the places of the two tokens that it is from, or of one and then -1. Write
 * those of n keys at *origins and move past them, unless that is NULL. */
static CTS_INLINE void cts_note_origins(int32_t **origins, int64_t n, int64_t first,
                                        int64_t second) {
    for (; *origins && n; n--, *origins += 2) {
        (*origins)[0] = (int32_t)first;
        (*origins)[1] = (int32_t)second;
    }
}

/* The same for the pair that ends at token i. */
static CTS_INLINE void cts_note_pair(int32_t **origins, int64_t i) {
    cts_note_origins(origins, 1, i ? i - 1 : 0, i ? i : -1);
}

/* Write the keys of the fragments and pairs, given each token's. Returns how many, of which the
 * first `n_doubled` count twice. */
int64_t cts_hash_details(cautious_simd simd, const cts_tokens *tokens, const int32_t *words,
                         int32_t *keys, int32_t *n_doubled);

/* The same, and write the origins of each key. */
int64_t cts_trace_details(cautious_simd simd, const cts_tokens *tokens, const int32_t *words,
                          int32_t *keys, int32_t *origins);

/* Write the keys of a token's fragments, and at most 16 numbers in all where those are fewer.
 * Returns how many fragments it has. */
int32_t cts_hash_triples(const uint8_t *token, int32_t n, int32_t *keys);

#if CTS_X86_64
int32_t cts_hash_triples_avx2(const uint8_t *token, int32_t n, int32_t *keys);
int32_t cts_hash_triples_avx512(const uint8_t *token, int32_t n, int32_t *keys);
int64_t cts_find_negations_avx512(const int32_t *words, int64_t n, int64_t most, int32_t *places);
#endif

#endif
