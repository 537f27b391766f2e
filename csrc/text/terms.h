/* From a text's tokens to counts of hashed terms. _reference/text/terms.py defines them. */
#ifndef CTS_TERMS_H
#define CTS_TERMS_H

#include "../core/blocks.h"
#include "pieces.h"

/* A document's distinct terms. A whole word's key is not negative, and a piece's is. */
typedef struct {
    int64_t n;
    int32_t *keys;
    float *counts;
} cts_terms;

/* The room that these tokens' terms need, with a fingerprint and padding. */
int64_t cts_terms_room(const cts_tokens *tokens);

/* The scratch for counting terms in that room. */
static inline int64_t cts_terms_scratch(int64_t room) { return 7 * room + 4096; }

/* The salt is odd and secret, so that no text can be written to crowd one slot of a hash table. */
void cts_count_terms(cautious_simd simd, const cts_tokens *tokens, uint64_t salt, int32_t *scratch,
                     cts_terms *terms);

/* The same for whole words alone, which need room only for the tokens and padding. */
void cts_count_words(cautious_simd simd, const cts_tokens *tokens, uint64_t salt, int32_t *scratch,
                     cts_terms *terms);

/* List the terms as the tokens give them, so that a key may repeat, and leave the origins of each
 * in the scratch. An entry whose count is 0 is no term. */
void cts_trace_terms(cautious_simd simd, const cts_tokens *tokens, uint64_t salt, int32_t *scratch,
                     cts_terms *terms);

/* Add a last term that stands for the whole document and weighs nothing, unless it is empty, and
 * pad the terms. There is room for CTS_BLOCK + 1 more. */
void cts_add_fingerprint(cautious_simd simd, cts_terms *terms);

/* Set each token's key, and that of its stem or 0. */
void cts_hash_tokens(const cts_tokens *tokens, int32_t *keys, int32_t *stems);

/* The same for one token. */
void cts_hash_token(const cts_tokens *tokens, int64_t i, int32_t *keys, int32_t *stems);

/* Write the keys of a token's fragments in tokenizer 1, and at most 16 numbers in all where those
 * are fewer. Returns how many fragments it has. */
int32_t cts_hash_fragments(const uint8_t *token, int32_t n, int32_t *keys);

#if CTS_X86_64
void cts_hash_tokens_avx2(const cts_tokens *tokens, int32_t *keys, int32_t *stems);
int64_t cts_keep_counted_avx2(cts_terms from, int32_t largest_key, int32_t *keys, float *counts);
void cts_hash_tokens_avx512(const cts_tokens *tokens, int32_t *keys, int32_t *stems);
int32_t cts_hash_fragments_avx512(const uint8_t *token, int32_t n, int32_t *keys);
int64_t cts_keep_counted_avx512(cts_terms from, int32_t largest_key, int32_t *keys, float *counts);
#endif

#endif
