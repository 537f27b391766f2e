/* A text's tokens, and how tokenizer 1 finds them. Tokenizer 2 is in fold.h and words.h. */
#ifndef CTS_TOKENS_H
#define CTS_TOKENS_H

#include "../core/blocks.h"

#define CTS_CODE_POINTS 0x110000
/* Bytes past the end of a text that its letters need, so that reads need not stop short. */
#define CTS_SLACK 64

enum { CTS_NOT_LOOKED_UP, CTS_SEPARATOR, CTS_IGNORED, CTS_SPACED, CTS_UNSPACED, CTS_PICTURE };

/* What a character does. The caller keeps a table of these, by code point. None of ASCII is
 * unspaced or a picture. */
typedef struct {
    uint8_t kind;        /* as it stands */
    uint8_t folded_kind; /* of what it folds to, or 0 if it cannot be folded by itself */
    uint8_t n_folded, unused;
    uint8_t folded[4]; /* at most twice as many bytes as the character has */
} cts_character;

/* Token i is letters[edges[2 i]] up to letters[edges[2 i + 1]]. For a text of n bytes, there is
 * room for n + CTS_SLACK edges and for twice as many letters, and n is below 2^30 - CTS_SLACK. */
typedef struct {
    int64_t n;
    uint8_t *letters;
    int32_t *edges;
    int32_t tokenizer; /* that found them, by whose rules they give terms */
} cts_tokens;

/* The next code point at or after *at that is not looked up, or -1. It leaves *at there, and
 * sets *needs_folding if it passes a character that cannot be folded by itself. */
int32_t cts_next_unknown(const uint8_t *text, int64_t n, const cts_character *characters,
                         int64_t *at, int32_t *needs_folding);

/* Split text, and fold it unless that has been done. A malformed byte is a separator. */
void cts_split(const uint8_t *text, int64_t n, const cts_character *characters, int32_t is_folded,
               cts_tokens *tokens);

/* The same for ASCII, which needs no table. */
void cts_split_ascii(cautious_simd simd, const uint8_t *text, int64_t n, cts_tokens *tokens);
#if CTS_X86_64
void cts_split_bytes_avx2(const uint8_t *text, int64_t n, cts_tokens *tokens);
void cts_split_bytes_avx512(const uint8_t *text, int64_t n, cts_tokens *tokens);
#endif

#endif
