/* From a text's tokens to counts of hashed terms. _reference/terms.py defines them. */
#ifndef CTS_TERMS_H
#define CTS_TERMS_H

#include "tokens.h"

/* A document's distinct terms. A whole word's key is not negative, and a piece's is. */
typedef struct {
    int64_t n;
    int32_t *keys;
    float *counts;
} cts_terms;

/* Where a key starts looking in a hash table of 2^(64 - shift) slots. The salt is odd and
 * secret, so that no text can be written to crowd one slot. */
static inline uint64_t cts_first_slot(int32_t key, uint64_t salt, int shift) {
    const uint64_t mixed = (uint32_t)key * UINT64_C(0x9E3779B97F4A7C15);
    return (mixed ^ mixed >> 32) * salt >> shift;
}

/* No text of these tokens has more terms than this. */
int64_t cts_most_terms(const cts_tokens *tokens);

/* `terms` has room for cts_most_terms, and `scratch` for five times as many. */
void cts_count_terms(const cts_tokens *tokens, uint64_t salt, int32_t *scratch, cts_terms *terms);

/* Add a last term that stands for the whole document and weighs nothing, unless it is empty.
 * There is room for one more. */
void cts_add_fingerprint(cts_terms *terms);

#endif
