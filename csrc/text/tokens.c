#include "tokens.h"

#include "fold.h"

int32_t cts_next_unknown(const uint8_t *text, int64_t n, const cts_character *characters,
                         int64_t *at, int32_t *needs_folding) {
    for (int64_t i = *at; i < n;) {
        const int64_t from = i;
        const int32_t code = cts_decode(text, n, &i);
        if (characters[code].folded_kind) continue;
        if (characters[code].kind == CTS_NOT_LOOKED_UP) {
            *at = from;
            return code;
        }
        *needs_folding = 1;
    }
    return -1;
}

void cts_split(const uint8_t *text, int64_t n, const cts_character *characters, int32_t is_folded,
               cts_tokens *tokens) {
    uint8_t *const letters = tokens->letters;
    int32_t *edge = tokens->edges;
    int32_t end = 0;
    int32_t last_start = 0;
    int last_kind = CTS_SEPARATOR;
    for (int64_t at = 0; at < n;) {
        int64_t from = at;
        const cts_character character = characters[cts_decode(text, n, &at)];
        const int kind = is_folded ? character.kind : character.folded_kind;
        if (kind == CTS_IGNORED) continue;
        if (kind >= CTS_SPACED) {
            const int32_t start = end;
            if (is_folded) {
                while (from < at) letters[end++] = text[from++];
            } else {
                memcpy(letters + end, character.folded, sizeof character.folded);
                end += character.n_folded;
            }
            if (kind != last_kind || kind == CTS_PICTURE) {
                edge += 2;
                edge[-2] = start;
            } else if (kind == CTS_UNSPACED && edge[-2] != last_start) { /* the last pair is full */
                edge += 2;
                edge[-2] = last_start;
            }
            edge[-1] = end;
            last_start = start;
        }
        last_kind = kind;
    }
    memset(letters + end, 0, CTS_SLACK);
    tokens->n = (edge - tokens->edges) / 2;
    tokens->tokenizer = 1;
}

static void cts_split_bytes(const uint8_t *restrict text, int64_t n, cts_tokens *tokens) {
    uint8_t *restrict const letters = tokens->letters;
    for (int64_t i = 0; i < n; i++) {
        const uint8_t lower = text[i] | 0x20; /* which leaves a digit as it is */
        const int is_kept = ((uint8_t)(lower - 'a') < 26) | ((uint8_t)(text[i] - '0') < 10);
        letters[i] = is_kept ? lower : 0;
    }
    memset(letters + n, 0, CTS_SLACK);

    /* A bit for each byte finds the edges with no branch that depends on a word's length. */
    int32_t *edge = tokens->edges;
    uint64_t inside = 0;
    for (int64_t block = 0; block <= n; block += 64) {
        uint64_t kept = 0;
        for (int i = 0; i < 64; i += 8) {
            const uint64_t flags = cts_eight_bytes(letters + block + i) >> 5; /* 0x20 is set */
            kept |=
                (flags & UINT64_C(0x0101010101010101)) * UINT64_C(0x0102040810204080) >> 56 << i;
        }
        for (uint64_t changes = kept ^ (kept << 1 | inside); changes; changes &= changes - 1)
            *edge++ = (int32_t)block + cts_lowest_bit(changes);
        inside = kept >> 63;
    }
    tokens->n = (edge - tokens->edges) / 2;
}

void cts_split_ascii(cautious_simd simd, const uint8_t *text, int64_t n, cts_tokens *tokens) {
    CTS_WIDEST(simd, cts_split_bytes)(text, n, tokens);
    tokens->tokenizer = 1;
}
