#include "terms.h"

enum { OPENING = 24, STEM = 5, LONGEST_SPELT = 48 };
#define NOT_ASCII UINT64_C(0x8080808080808080)

enum { WORD, PREFIX, FRAGMENT }; /* seeds of the hash */

static inline uint64_t stir(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0xBF58476D1CE4E5B9);
    return hash ^ hash >> 32;
}

/* There is at least one byte, and fifteen more can be read after the last. */
static inline uint64_t hash_of(const uint8_t *bytes, int32_t n, uint64_t seed) {
    uint64_t hash = (seed + 1) * UINT64_C(0x9E3779B97F4A7C15);
    for (; n > 16; n -= 8, bytes += 8) hash = stir(hash, cts_eight_bytes(bytes));
    /* Whether a word has over eight bytes cannot be predicted, so stir both ways and choose. */
    const uint64_t is_long = 0 - (uint64_t)(n > 8), mask = UINT64_MAX >> (-8 * n & 63);
    const uint64_t first = stir(hash, cts_eight_bytes(bytes) & (mask | is_long));
    return first ^ ((first ^ stir(first, cts_eight_bytes(bytes + 8) & mask)) & is_long);
}

/* The same, for at most eight bytes that are in a register already. */
static inline uint64_t hash_of_few(uint64_t bytes, uint64_t seed) {
    return stir((seed + 1) * UINT64_C(0x9E3779B97F4A7C15), bytes);
}

static inline int32_t word_key(uint64_t hash) {
    return (int32_t)(hash * UINT64_C(0x94D049BB133111EB) >> 33);
}

static inline int32_t piece_key(uint64_t hash) { return ~word_key(hash); }

static inline int continues(uint8_t byte) { return (byte & 0xC0) == 0x80; }

typedef struct {
    cts_terms terms;
    int32_t *slots; /* one more than a term's position, or 0 */
    uint64_t salt, mask;
    int shift;
} counter;

/* Whether a term is new is a toss-up, so no branch depends on it. */
static inline void count(counter *c, int32_t key, float times) {
    uint64_t slot = (uint32_t)key * c->salt >> c->shift; /* the key is a hash already */
    const int32_t fresh = (int32_t)c->terms.n;
    int32_t at;
    c->terms.keys[fresh] = key;
    c->terms.counts[fresh] = 0.0f;
    for (;; slot = (slot + 1) & c->mask) {
        at = c->slots[slot] - 1;
        at += (fresh + 1) & -(at < 0);
        if (c->terms.keys[at] == key) break;
    }
    c->slots[slot] = at + 1;
    c->terms.counts[at] += times;
    c->terms.n += at == fresh;
}

/* The bytes in the first STEM characters of a token that has as many bytes, or 0 if it has fewer.
 */
static inline int32_t stem_length(const uint8_t *token, int32_t n) {
    if (!(cts_eight_bytes(token) & NOT_ASCII >> 24)) return STEM;
    int32_t end = 0;
    for (int i = 0; i < STEM; i++) {
        if (end == n) return 0;
        do end++;
        while (end < n && continues(token[end]));
    }
    return end;
}

static inline void count_fragments(counter *c, const uint8_t *token, int32_t n) {
    if (n <= 14 && !((cts_eight_bytes(token) | cts_eight_bytes(token + 8)) & NOT_ASCII)) {
        uint64_t window = (uint64_t)'<' << 16 | (uint64_t)token[0] << 24;
        window = window >> 8 | (uint64_t)token[1] << 24;
        for (int32_t i = 2; i <= n; i++) {
            window = window >> 8 | (uint64_t)(i < n ? token[i] : '>') << 24;
            count(c, piece_key(hash_of_few(window, FRAGMENT)), 1.0f);
        }
        return;
    }
    uint8_t spelt[LONGEST_SPELT + 18] = {'<'};
    int32_t starts[LONGEST_SPELT + 3], n_starts = 0;
    memcpy(spelt + 1, token, (size_t)n);
    spelt[n + 1] = '>';
    for (int32_t i = 0; i <= n + 2; i++) {
        starts[n_starts] = i;
        n_starts += !continues(spelt[i]);
    }
    const int32_t width = token[0] >= 0xE0 ? 2 : 4;
    for (int32_t i = 0; i + width < n_starts; i++) {
        const int32_t length = starts[i + width] - starts[i];
        count(c, piece_key(hash_of(spelt + starts[i], length, FRAGMENT)), 1.0f);
    }
}

int64_t cts_most_terms(const cts_tokens *tokens) {
    int64_t most = 2 * tokens->n + 1;
    for (int64_t i = 0; i < tokens->n && i < OPENING; i++) {
        const int32_t n = tokens->edges[2 * i + 1] - tokens->edges[2 * i];
        most += 1 + (n <= LONGEST_SPELT ? n + 1 : 0);
    }
    return most;
}

void cts_count_terms(const cts_tokens *tokens, uint64_t salt, int32_t *scratch, cts_terms *terms) {
    const int64_t most = cts_most_terms(tokens);
    const uint8_t *const letters = tokens->letters;
    const int32_t *const edges = tokens->edges;
    int32_t *const first_token = scratch; /* of each distinct word */
    counter c = {{0, terms->keys, terms->counts}, scratch + most, salt, 1, 63};
    for (; c.mask < (uint64_t)(2 * most - 1); c.shift--) c.mask = 2 * c.mask + 1;
    memset(c.slots, 0, (size_t)(c.mask + 1) * sizeof *c.slots);

    for (int64_t i = 0; i < tokens->n; i++) {
        const int32_t start = edges[2 * i], n = edges[2 * i + 1] - start;
        first_token[c.terms.n] = (int32_t)i;
        count(&c, word_key(hash_of(letters + start, n, WORD)), 1.0f);
    }
    int64_t n_long = 0;
    int32_t *const long_words = first_token + tokens->n;
    for (int32_t word = 0; word < c.terms.n; word++) {
        const int32_t *const edge = edges + 2 * (int64_t)first_token[word];
        long_words[n_long] = word;
        n_long += edge[1] - edge[0] >= STEM;
    }
    for (int64_t i = 0; i < n_long; i++) {
        const int32_t word = long_words[i], *const edge = edges + 2 * (int64_t)first_token[word];
        const int32_t n = stem_length(letters + edge[0], edge[1] - edge[0]);
        if (n) count(&c, piece_key(hash_of(letters + edge[0], n, PREFIX)), terms->counts[word]);
    }
    uint64_t before = 0;
    for (int64_t i = 0; i < tokens->n && i < OPENING; i++) {
        const int32_t start = edges[2 * i], n = edges[2 * i + 1] - start;
        const uint64_t hash = hash_of(letters + start, n, WORD);
        count(&c, piece_key(stir(stir(before, 1), hash)), 1.0f);
        if (n <= LONGEST_SPELT) count_fragments(&c, letters + start, n);
        before = hash;
    }
    terms->n = c.terms.n;
}

void cts_add_fingerprint(cts_terms *terms) {
    uint64_t sum = 0;
    for (int64_t i = 0; i < terms->n; i++) {
        uint32_t count;
        memcpy(&count, terms->counts + i, sizeof count);
        sum += stir(0, (uint64_t)count << 32 | (uint32_t)terms->keys[i]);
    }
    const int32_t key = piece_key(sum);
    int is_taken = terms->n == 0;
    for (int64_t i = 0; i < terms->n; i++) is_taken |= terms->keys[i] == key;
    terms->keys[terms->n] = key;
    terms->counts[terms->n] = 0.0f;
    terms->n += !is_taken;
}
