/* The hashes that keys are made from. _reference/text/terms.py defines them. */
#ifndef CTS_HASHES_H
#define CTS_HASHES_H

#include "tokens.h"

enum {
    CTS_WORD,
    CTS_PREFIX,
    CTS_FRAGMENT,
    CTS_NEGATED,
    CTS_BEFORE_NEGATION,
    CTS_SHAPE
}; /* seeds */

#define CTS_SEED(kind) (((uint64_t)(kind) + 1) * UINT64_C(0x9E3779B97F4A7C15))
#define CTS_STIR UINT64_C(0xBF58476D1CE4E5B9)
#define CTS_FINISH UINT64_C(0x94D049BB133111EB)
#define CTS_NOT_ASCII UINT64_C(0x8080808080808080)

static CTS_INLINE uint64_t cts_stir(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * CTS_STIR;
    return hash ^ hash >> 32;
}

/* A whole word's key. A piece's is its complement. */
static inline int32_t cts_key(uint64_t hash) { return (int32_t)(hash * CTS_FINISH >> 33); }

/* There is at least one byte, and fifteen more can be read after the last. */
static inline uint64_t cts_hash(const uint8_t *bytes, int32_t n, int kind) {
    uint64_t hash = CTS_SEED(kind);
    for (; n > 16; n -= 8, bytes += 8) hash = cts_stir(hash, cts_eight_bytes(bytes));
    /* Whether a word has over eight bytes cannot be predicted, so stir both ways and choose. */
    const uint64_t is_long = 0 - (uint64_t)(n > 8);
    const uint64_t mask = UINT64_MAX >> (-8 * n & 63);
    const uint64_t first = cts_stir(hash, cts_eight_bytes(bytes) & (mask | is_long));
    return first ^ ((first ^ cts_stir(first, cts_eight_bytes(bytes + 8) & mask)) & is_long);
}

/* The key of a piece of at most eight bytes, which are in a register already. */
static inline int32_t cts_short_piece(uint64_t bytes, int kind) {
    return ~cts_key(cts_stir(CTS_SEED(kind), bytes));
}

#endif
