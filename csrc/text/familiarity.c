#include "familiarity.h"

#include <math.h>

#include "lists.h"

enum {
    GROUPS = CTS_SKETCHES - 1,
    BUCKETS = 4 * GROUPS,
    FEWEST_BUCKETS = 3,
    NUMBERS = 2 * BUCKETS,
    MARKS = 4096,
    ENDS = 24
};
#define EMPTY UINT32_MAX

/* The share of a document's squared length that a class has seen. */
static CTS_INLINE void sum_seen(const cts_lexicon *lexicon, const cts_reading *reading,
                                int32_t best, double *share) {
    double all[CTS_BLOCK] = {0}, seen[CTS_BLOCK] = {0};
    const int64_t n = reading->n_of_text ? reading->n_of_text : reading->terms.n;
    for (int64_t i = 0; i < n; i += CTS_BLOCK) {
        float own[CTS_BLOCK];
        const int live = n - i < CTS_BLOCK ? (int)(n - i) : CTS_BLOCK;
        if (!lexicon->lists.spans)
            for (int j = 0; j < CTS_BLOCK; j++)
                own[j] = cts_term_row(lexicon, reading->rows[i + j])[lexicon->stride + 1 + best];
        else
            for (int j = 0; j < CTS_BLOCK; j++) {
                const float *const root = cts_cell(lexicon, reading->rows[i + j], 1, best);
                own[j] = root ? *root : 0.0f;
            }
        CTS_LANES
        for (int j = 0; j < CTS_BLOCK; j++) {
            const float tfidf = reading->tfidf[i + j], square = j < live ? tfidf * tfidf : 0.0f;
            all[j] += square, seen[j] += own[j] > 0.0f ? square : 0.0f;
        }
    }
    *share = cts_block_total(seen) / cts_block_total(all);
}

CTS_AT_EACH_WIDTH(share_seen,
                  (const cts_lexicon *lexicon, const cts_reading *reading, int32_t best,
                   double *share),
                  sum_seen(lexicon, reading, best, share))

double cts_familiarity(cautious_simd simd, const cts_lexicon *lexicon, const cts_reading *reading,
                       const cts_classes *classes, const cts_prediction *prediction) {
    const int32_t best = prediction->best;
    if (best < 0 || !prediction->has_evidence || !reading->terms.n) return 0.0;
    double share, linear = -INFINITY, profile = 0.0;
    CTS_WIDEST(simd, share_seen)(lexicon, reading, best, &share);
    for (int32_t k = 0; k < classes->n; k++) {
        const double *const view = prediction->views[k];
        if (k == best || !(classes->sizes[k] > 0.0)) continue;
        linear = view[0] > linear ? view[0] : linear;
        profile = view[1] > profile ? view[1] : profile;
    }
    const double lead = 0.75 * prediction->views[best][0] - (linear > -INFINITY ? 0.5 * linear : 0);
    return 4.0 * log(share + 0.02) + lead - 4.0 / 3.0 * profile;
}

/* A sketch without each group and, last, one of all. Those of too few words are 0. */
static void sketch(const uint32_t *lowest, int64_t n_missing, int64_t *out) {
    uint64_t sums[CTS_SKETCHES] = {0}, total = 0;
    int64_t filled[CTS_SKETCHES] = {0}, n_filled = 0;
    for (int g = 0; g < GROUPS; g++) {
        for (int b = g; b < BUCKETS; b += GROUPS) {
            const uint64_t is_filled = lowest[b] != EMPTY;
            sums[g] += is_filled * cts_stir(1, lowest[b]), filled[g] += (int64_t)is_filled;
        }
        total += sums[g], n_filled += filled[g];
    }
    for (int g = 0; g < CTS_SKETCHES; g++) {
        const int64_t kept = n_filled - filled[g];
        const int is_enough = kept >= FEWEST_BUCKETS && 5 * kept >= 3 * (n_filled + n_missing);
        out[g] = is_enough * (int64_t)(cts_stir(total - sums[g], (uint64_t)g) >> 1);
    }
}

static void mark_numbers(const cts_tokens *tokens, uint64_t *marks) {
    for (int64_t i = 0; i < tokens->n; i++) {
        if (i == ENDS && tokens->n > 2 * ENDS) i = tokens->n - ENDS;
        const uint8_t *const token = tokens->letters + tokens->edges[2 * i];
        const int32_t n = tokens->edges[2 * i + 1] - tokens->edges[2 * i];
        if ((uint8_t)(token[0] - '0') > 9 && (uint8_t)(token[n - 1] - '0') > 9) continue;
        const int32_t key = cts_key(cts_hash(token, n, CTS_WORD));
        marks[key % MARKS / 64] |= UINT64_C(1) << key % 64;
    }
}

/* Keep the lowest two of each bucket, as a key above its term's place. Known words have a set of
 * buckets, unseen ones another, and numbers one last bucket. The words come before other terms. */
static CTS_INLINE void deal_words(const cts_reading *reading, const uint64_t *marks,
                                  uint64_t *restrict lowest, uint64_t *restrict next) {
    const int32_t *const keys = reading->terms.keys, *const rows = reading->rows;
    uint32_t *const buckets = (uint32_t *)reading->scratch;
    int64_t n = 0;
    for (int64_t step = reading->terms.n; step > 1; step -= step / 2)
        n += keys[n + step / 2] >= 0 ? step / 2 : 0;
    n += reading->terms.n && keys[n] >= 0;
    for (int64_t i = 0; i < cts_whole_blocks(n); i++)
        buckets[i] = (uint32_t)keys[i] % BUCKETS + (rows[i] ? 0 : BUCKETS);
    for (int64_t i = 0; i < n; i++) {
        const uint64_t key = (uint32_t)keys[i], word = key << 32 | (uint64_t)i;
        const uint32_t b = marks[key % MARKS / 64] >> key % 64 & 1 ? NUMBERS : buckets[i];
        const uint64_t first = lowest[b], second = next[b], higher = word < first ? first : word;
        lowest[b] = word < first ? word : first;
        next[b] = higher < second ? higher : second;
    }
}

CTS_AT_EACH_WIDTH(deal,
                  (const cts_reading *reading, const uint64_t *marks, uint64_t *lowest,
                   uint64_t *next),
                  deal_words(reading, marks, lowest, next))

void cts_sketch(cautious_simd simd, const cts_lexicon *lexicon, const cts_reading *reading,
                const cts_tokens *tokens, int32_t best, const int64_t *learned, int64_t size,
                cts_sketches *sketches) {
    int64_t *const own = sketches->own, *const asked = sketches->asked;
    memset(sketches, 0, sizeof *sketches);
    if (!tokens->n) return;
    uint64_t marks[MARKS / 64] = {0};
    mark_numbers(tokens, marks);
    uint64_t lowest[NUMBERS + 1], next[NUMBERS + 1];
    for (int b = 0; b < NUMBERS + 1; b++) lowest[b] = next[b] = UINT64_MAX;
    CTS_WIDEST(simd, deal)(reading, marks, lowest, next);
    uint32_t any[BUCKETS], known[BUCKETS];
    float met[BUCKETS];
    int64_t n_missing = 0;
    for (int b = 0; b < BUCKETS; b++) {
        const uint32_t unseen = (uint32_t)(lowest[BUCKETS + b] >> 32), term = (uint32_t)lowest[b];
        known[b] = (uint32_t)(lowest[b] >> 32);
        any[b] = unseen < known[b] ? unseen : known[b];
        n_missing += any[b] != known[b];
        met[b] = INFINITY;
        if (known[b] == EMPTY) continue;
        const float *const root = best < 0 ? NULL : cts_cell(lexicon, reading->rows[term], 1, best);
        met[b] = root ? *root * *root / reading->tfidf2[term] : 0.0f;
    }
    sketch(any, 0, own);
    sketch(known, n_missing, asked);
    own[GROUPS] = asked[GROUPS];
    for (int turn = 1; turn <= CTS_SUSPECTS; turn++) {
        int rarest = 0;
        for (int b = 1; b < BUCKETS; b++) rarest = met[b] < met[rarest] ? b : rarest;
        if (met[rarest] == INFINITY) break;
        const uint32_t word = known[rarest];
        known[rarest] = (uint32_t)(next[rarest] >> 32);
        sketch(known, n_missing + 1, asked + turn * CTS_SKETCHES);
        known[rarest] = word, met[rarest] = INFINITY;
    }
    for (int j = 0; j < CTS_ASKED; j++) CTS_PREFETCH(learned + (asked[j] & (size - 1)));
}

int cts_is_near_copy(const cts_sketches *sketches, const int64_t *learned, int64_t size) {
    const int64_t *const asked = sketches->asked;
    int is_found = 0;
    for (int j = 0; j < CTS_ASKED; j++)
        is_found |= (asked[j] != 0) & (learned[asked[j] & (size - 1)] == asked[j]);
    return is_found;
}
