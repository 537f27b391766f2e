#include "pieces.h"

#include "fold.h"
#include "negations.h"

enum { ACCENT = 0xCC }; /* the first byte of U+0300 to U+033F */

/* A token's first letters, without their accents. */
typedef struct {
    uint8_t bytes[4 * CTS_STEM + 16];
    int32_t size, n_letters;
} beginning;

static CTS_INLINE void find_beginning(const uint8_t *token, int32_t n, int most,
                                      beginning *prefix) {
    *prefix = (beginning){{0}, 0, 0};
    for (int32_t i = 0; i < n && prefix->size < 4 * CTS_STEM; i++) {
        const int is_letter = (token[i] & 0xC0) != 0x80;
        if (token[i] == ACCENT) i++;
        else if (is_letter && prefix->n_letters == most) break;
        else {
            prefix->bytes[prefix->size++] = token[i];
            prefix->n_letters += is_letter;
        }
    }
}

int32_t cts_bare_stem(const uint8_t *token, int32_t n) {
    beginning prefix;
    find_beginning(token, n, CTS_STEM, &prefix);
    return prefix.n_letters < CTS_STEM ? 0
                                       : ~cts_key(cts_hash(prefix.bytes, prefix.size, CTS_PREFIX));
}

static uint64_t bare_head(const uint8_t *token, int32_t n) {
    beginning prefix;
    find_beginning(token, n, CTS_HEAD, &prefix);
    if (prefix.size <= CTS_HEAD) return cts_eight_bytes(prefix.bytes);
    return cts_hash(prefix.bytes, prefix.size, CTS_PREFIX) >> 32;
}

static CTS_INLINE uint32_t hash_letter(uint32_t code) {
    code = (code - '0' < 10 ? '0' : code) * CTS_LETTER_FIRST;
    code = (code ^ code >> 15) * CTS_LETTER_SECOND;
    return code ^ code >> 13;
}

int32_t cts_hash_triples(const uint8_t *token, int32_t n, int32_t *keys) {
    const int is_syllabic = token[0] >= 0xE0;
    uint32_t before = 0;
    uint32_t last = hash_letter('<');
    int32_t n_keys = is_syllabic ? 0 : -1; /* the first two letters are no triple */
    for (int64_t at = 0; at <= n;) {
        const int32_t code = at < n ? cts_decode(token, n, &at) : (at++, '>');
        if (code >> 6 == ACCENT - 0xC0) continue;
        const uint32_t current = hash_letter((uint32_t)code);
        keys[n_keys < 0 ? 0 : n_keys] = ~(int32_t)((before + last + current) >> 1);
        n_keys++;
        before = is_syllabic ? 0 : last;
        last = current;
    }
    return n_keys;
}

/* What stands for a token in a pair. For a longer number that is its length. */
static CTS_INLINE uint64_t head_of(const cts_tokens *tokens, int64_t i) {
    const uint8_t *const token = tokens->letters + tokens->edges[2 * i];
    const int32_t n = tokens->edges[2 * i + 1] - tokens->edges[2 * i];
    static const uint32_t masks[] = {0, 0xFF, 0xFFFF, 0xFFFFFF};
    const uint32_t bytes = (uint32_t)cts_eight_bytes(token) & masks[n < CTS_HEAD ? n : CTS_HEAD];
    const int is_long_number = ((uint8_t)(bytes - '0') < 10) & (n > CTS_HEAD);
    const uint32_t head = is_long_number ? (uint32_t)(n < 127 ? n : 127) << 8 : bytes;
    return head & CTS_NOT_ASCII ? bare_head(token, n) : head;
}

/* Write the key of each token's pair with the one before it, from `start` up to `stop`. */
static CTS_INLINE int32_t *hash_pairs(const cts_tokens *tokens, int64_t start, int64_t stop,
                                      int32_t *keys, int32_t **origins) {
    uint64_t before = start ? head_of(tokens, start - 1) : 0;
    for (int64_t i = start; i < stop; i++) {
        const uint64_t head = head_of(tokens, i);
        *keys++ = ~cts_key(before << 32 | head);
        cts_note_pair(origins, i);
        before = head;
    }
    return keys;
}

/* Write the keys of the opening's fragments. A long text has them only for its longer words. */
static CTS_INLINE int32_t *hash_spellings(cautious_simd simd, const cts_tokens *tokens,
                                          int64_t n_opening, int32_t *keys, int32_t **origins) {
    const int32_t shortest = tokens->n > CTS_OPENING ? CTS_STEM : CTS_HEAD;
    const int32_t *spelt[CTS_OPENING];
    int n_spelt = 0;
    for (const int32_t *edge = tokens->edges; edge < tokens->edges + 2 * n_opening; edge += 2) {
        spelt[n_spelt] = edge;
        n_spelt += (edge[1] - edge[0] >= shortest) & (edge[1] - edge[0] <= CTS_LONGEST_SPELT);
    }
    for (int i = 0; i < n_spelt; i++) {
        const int32_t start = spelt[i][0];
        const int32_t size = spelt[i][1] - start;
        const int32_t n = CTS_WIDEST(simd, cts_hash_triples)(tokens->letters + start, size, keys);
        keys += n;
        cts_note_origins(origins, n, (spelt[i] - tokens->edges) / 2, -1);
    }
    return keys;
}

static inline int is_negation(int32_t word) {
    return cts_negations[(uint32_t)word * CTS_NEGATION_MULTIPLIER >> CTS_NEGATION_SHIFT] == word;
}

/* Write the places of the words that negate, until there are `most`. Returns how many. */
static int64_t cts_find_negations(const int32_t *words, int64_t n, int64_t most, int32_t *places) {
    int64_t n_found = 0;
    for (int64_t i = 0; n_found < most; i++) {
        while (i < n && !is_negation(words[i])) i++;
        if (i == n) break;
        places[n_found++] = (int32_t)i;
    }
    return n_found;
}

static CTS_INLINE int64_t hash_details(cautious_simd simd, const cts_tokens *tokens,
                                       const int32_t *words, int32_t *keys, int32_t *n_doubled,
                                       int32_t *origins) {
    const cts_tokens local = *tokens;
    const int64_t n = local.n;
    const int64_t n_opening = n < CTS_OPENING ? n : CTS_OPENING;
    const int64_t closing = n - CTS_CLOSING > n_opening ? n - CTS_CLOSING : n_opening;
    int32_t *key = hash_spellings(simd, &local, n_opening, keys, &origins);
    *n_doubled = n > CTS_OPENING ? 0 : (int32_t)(key - keys);
    key = hash_pairs(&local, 0, n_opening, key, &origins);
    if (n > n_opening) key = hash_pairs(&local, closing, n, key, &origins);
    const int64_t most = cts_max_negations(n);
    int32_t *const places = key + most; /* which the keys never catch up with */
    const int64_t n_found = CTS_OR_AVX512(simd, cts_find_negations)(words, n, most, places);
    for (int64_t j = 0; j < n_found; j++) {
        const int32_t i = places[j];
        if (i) {
            *key++ = cts_short_piece((uint64_t)words[i - 1], CTS_BEFORE_NEGATION);
            cts_note_origins(&origins, 1, i, i - 1);
        }
        if (i + 1 < n) {
            *key++ = cts_short_piece((uint64_t)words[i + 1], CTS_NEGATED);
            cts_note_origins(&origins, 1, i, i + 1);
        }
    }
    return key - keys;
}

int64_t cts_hash_details(cautious_simd simd, const cts_tokens *tokens, const int32_t *words,
                         int32_t *keys, int32_t *n_doubled) {
    return hash_details(simd, tokens, words, keys, n_doubled, NULL);
}

int64_t cts_trace_details(cautious_simd simd, const cts_tokens *tokens, const int32_t *words,
                          int32_t *keys, int32_t *origins) {
    int32_t n_doubled;
    return hash_details(simd, tokens, words, keys, &n_doubled, origins);
}
