#include "terms.h"

static inline int continues(uint8_t byte) { return (byte & 0xC0) == 0x80; }

static inline int32_t stem_key(const uint8_t *token, int32_t n) {
    const uint64_t start = cts_eight_bytes(token) & UINT64_MAX >> 8 * (8 - CTS_STEM);
    if (!(start & CTS_NOT_ASCII)) return cts_short_piece(start, CTS_PREFIX) & -(n >= CTS_STEM);
    int32_t end = 0;
    for (int i = 0; i < CTS_STEM; i++) {
        if (end == n) return 0;
        do end++;
        while (end < n && continues(token[end]));
    }
    return ~cts_key(cts_hash(token, end, CTS_PREFIX));
}

static CTS_INLINE void hash_token(const cts_tokens *tokens, int64_t i, int tokenizer, int32_t *keys,
                                  int32_t *stems) {
    const int32_t start = tokens->edges[2 * i];
    const int32_t n = tokens->edges[2 * i + 1] - start;
    keys[i] = cts_key(cts_hash(tokens->letters + start, n, CTS_WORD));
    stems[i] = tokenizer == 1 ? stem_key(tokens->letters + start, n)
                              : cts_stem_or_shape(tokens->letters + start, n);
}

void cts_hash_token(const cts_tokens *tokens, int64_t i, int32_t *keys, int32_t *stems) {
    hash_token(tokens, i, tokens->tokenizer, keys, stems);
}

void cts_hash_tokens(const cts_tokens *tokens, int32_t *keys, int32_t *stems) {
    const cts_tokens local = *tokens; /* a copy stays in registers */
    if (local.tokenizer == 1)
        for (int64_t i = 0; i < local.n; i++) hash_token(&local, i, 1, keys, stems);
    else
        for (int64_t i = 0; i < local.n; i++) hash_token(&local, i, 2, keys, stems);
}

int32_t cts_hash_fragments(const uint8_t *token, int32_t n, int32_t *keys) {
    if (n <= 14 && !((cts_eight_bytes(token) | cts_eight_bytes(token + 8)) & CTS_NOT_ASCII)) {
        uint64_t window = (uint64_t)'<' << 16 | (uint64_t)token[0] << 24;
        window = window >> 8 | (uint64_t)token[1] << 24;
        for (int32_t i = 2; i <= n; i++) {
            window = window >> 8 | (uint64_t)(i < n ? token[i] : '>') << 24;
            keys[i - 2] = cts_short_piece(window, CTS_FRAGMENT);
        }
        return n - 1;
    }
    uint8_t spelt[CTS_LONGEST_SPELT + 18] = {'<'};
    int32_t starts[CTS_LONGEST_SPELT + 3];
    int32_t n_starts = 0;
    int32_t i;
    memcpy(spelt + 1, token, (size_t)n);
    spelt[n + 1] = '>';
    for (i = 0; i <= n + 2; i++) {
        starts[n_starts] = i;
        n_starts += !continues(spelt[i]);
    }
    const int32_t width = token[0] >= 0xE0 ? 2 : 4;
    for (i = 0; i + width < n_starts; i++)
        keys[i] =
            ~cts_key(cts_hash(spelt + starts[i], starts[i + width] - starts[i], CTS_FRAGMENT));
    return i;
}

/* Write the keys of the opening's pairs and fragments in tokenizer 1, and their origins unless
 * those are NULL. Returns how many. */
static int64_t hash_opening(cautious_simd simd, const cts_tokens *tokens, int32_t *keys,
                            int32_t *origins) {
    uint64_t before = 0;
    int64_t n_keys = 0;
    for (int64_t i = 0; i < tokens->n && i < CTS_OPENING; i++) {
        const uint8_t *const token = tokens->letters + tokens->edges[2 * i];
        const int32_t n = tokens->edges[2 * i + 1] - tokens->edges[2 * i];
        const uint64_t hash = cts_hash(token, n, CTS_WORD);
        keys[n_keys++] = ~cts_key(cts_stir(cts_stir(before, 1), hash));
        cts_note_pair(&origins, i);
        if (n <= CTS_LONGEST_SPELT) {
            const int32_t n_new = CTS_OR_AVX512(simd, cts_hash_fragments)(token, n, keys + n_keys);
            n_keys += n_new;
            cts_note_origins(&origins, n_new, i, -1);
        }
        before = hash;
    }
    return n_keys;
}

/* One round of add_up, over the entries that `pending` lists, or the first n. Returns how many
 * it leaves listed there. The last two are constant at each call. */
static CTS_INLINE int64_t add_some(cts_terms terms, const float *times, uint64_t salt,
                                   int32_t *slots, int32_t *pending, int64_t n, int is_listed) {
    int shift = 64 - 12;
    while (UINT64_C(1) << (64 - shift) < 2 * (uint64_t)n) shift--;
    for (int64_t j = n - 1; j >= 0; j--) {
        const int32_t i = is_listed ? pending[j] : (int32_t)j;
        slots[(uint32_t)terms.keys[i] * salt >> shift] = i;
    }
    int64_t n_left = 0;
    for (int64_t j = 0; j < n; j++) {
        const int32_t i = is_listed ? pending[j] : (int32_t)j;
        const int32_t key = terms.keys[i];
        const int32_t first = slots[(uint32_t)key * salt >> shift];
        if (terms.keys[first] == key) terms.counts[first] += times ? times[i] : 1.0f;
        else pending[n_left++] = i;
    }
    return n_left;
}

/* Give each key's first entry the sum of its `times`, or of ones, and the others 0.
 *
 * Writing every entry to its slot, last to first, leaves the first there. That needs no cleared
 * table and no probing, and no step waits for another. The few keys that lose their slot to
 * another go round again with a new salt. */
static CTS_INLINE void add_up(cts_terms terms, const float *times, uint64_t salt,
                              int32_t *scratch) {
    int32_t *const pending = scratch;
    int32_t *const slots = scratch + terms.n;
    memset(terms.counts, 0, (size_t)terms.n * sizeof *terms.counts);
    int64_t n = add_some(terms, times, salt, slots, pending, terms.n, 0);
    while (n) n = add_some(terms, times, salt *= CTS_STIR, slots, pending, n, 1);
}

/* Copy the terms that have a count, and a key up to `largest_key`, elsewhere or further back. */
static int64_t cts_keep_counted(cts_terms from, int32_t largest_key, int32_t *keys, float *counts) {
    int64_t n = 0;
    for (int64_t i = 0; i < from.n; i++) {
        const int32_t key = from.keys[i];
        const float count = from.counts[i];
        keys[n] = key;
        counts[n] = count;
        n += (count > 0.0f) & (key <= largest_key);
    }
    return n;
}

int64_t cts_terms_room(const cts_tokens *tokens) {
    int64_t room = 2 * tokens->n + 2 * cts_max_negations(tokens->n) + CTS_CLOSING + 1 + CTS_BLOCK;
    for (int64_t i = 0; i < tokens->n && i < CTS_OPENING; i++) {
        const int32_t n = tokens->edges[2 * i + 1] - tokens->edges[2 * i];
        room += 1 + (n <= CTS_LONGEST_SPELT ? n + 1 : 0);
    }
    return room;
}

void cts_count_terms(cautious_simd simd, const cts_tokens *tokens, uint64_t salt, int32_t *scratch,
                     cts_terms *terms) {
    const cts_terms words = {tokens->n, terms->keys, terms->counts};
    const cts_terms stems = {words.n, scratch, words.counts};
    cts_terms pieces = {0, words.keys + words.n, words.counts + words.n};
    float *const times = (float *)(scratch + words.n);

    CTS_WIDEST(simd, cts_hash_tokens)(tokens, words.keys, stems.keys);
    add_up(words, NULL, salt, scratch + words.n);
    pieces.n = CTS_WIDEST(simd, cts_keep_counted)(stems, -1, pieces.keys, times);
    int32_t *const details = pieces.keys + pieces.n;
    int32_t n_doubled = 0;
    const int64_t n_details = tokens->tokenizer == 1
                                  ? hash_opening(simd, tokens, details, NULL)
                                  : cts_hash_details(simd, tokens, words.keys, details, &n_doubled);
    for (int64_t i = 0; i < n_details; i++)
        times[pieces.n + i] = (int32_t)i < n_doubled ? 2.0f : 1.0f;
    pieces.n += n_details;
    add_up(pieces, times, salt, scratch + words.n + pieces.n);
    const cts_terms both = {words.n + pieces.n, words.keys, words.counts};
    terms->n = CTS_WIDEST(simd, cts_keep_counted)(both, INT32_MAX, terms->keys, terms->counts);
}

void cts_count_words(cautious_simd simd, const cts_tokens *tokens, uint64_t salt, int32_t *scratch,
                     cts_terms *terms) {
    terms->n = tokens->n;
    CTS_WIDEST(simd, cts_hash_tokens)(tokens, terms->keys, scratch);
    add_up(*terms, NULL, salt, scratch);
    terms->n = CTS_WIDEST(simd, cts_keep_counted)(*terms, INT32_MAX, terms->keys, terms->counts);
}

void cts_trace_terms(cautious_simd simd, const cts_tokens *tokens, uint64_t salt, int32_t *scratch,
                     cts_terms *terms) {
    const int64_t n = tokens->n;
    const cts_terms words = {n, terms->keys, terms->counts};
    CTS_WIDEST(simd, cts_hash_tokens)(tokens, words.keys, scratch);
    add_up(words, NULL, salt, scratch + n);
    for (int64_t i = 0; i < n; i++) {
        terms->keys[n + i] = scratch[i];
        terms->counts[n + i] = scratch[i] ? words.counts[i] : 0.0f;
    }
    int32_t *origins = scratch;
    for (int64_t i = 0; i < 2 * n; i++) cts_note_origins(&origins, 1, i < n ? i : i - n, -1);
    int32_t *const details = terms->keys + 2 * n;
    terms->n = 2 * n + (tokens->tokenizer == 1
                            ? hash_opening(simd, tokens, details, origins)
                            : cts_trace_details(simd, tokens, words.keys, details, origins));
    for (int64_t i = 2 * n; i < terms->n; i++) terms->counts[i] = 1.0f;
}

static CTS_INLINE void append_fingerprint(cts_terms *terms) {
    const cts_terms local = *terms;
    uint64_t sum = 0;
    CTS_PAD(local.keys, local.n + 1);
    CTS_PAD(local.counts, local.n + 1);
    local.keys[local.n] = 0;
    local.counts[local.n] = 0.0f;
    for (int64_t i = 0; i < cts_whole_blocks(local.n); i++) { /* zeros add nothing */
        uint32_t count;
        memcpy(&count, local.counts + i, sizeof count);
        sum += cts_stir(0, (uint64_t)count << 32 | (uint32_t)local.keys[i]);
    }
    const int32_t key = ~cts_key(sum);
    int is_taken = local.n == 0;
    for (int64_t i = 0; i < cts_whole_blocks(local.n); i++) is_taken |= local.keys[i] == key;
    local.keys[local.n] = key;
    terms->n += !is_taken;
}

CTS_AT_EACH_WIDTH(add_fingerprint, (cts_terms * terms), append_fingerprint(terms))

void cts_add_fingerprint(cautious_simd simd, cts_terms *terms) {
    CTS_WIDEST(simd, add_fingerprint)(terms);
}
