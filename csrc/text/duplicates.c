#include "duplicates.h"

#include <math.h>

#include "lists.h"

enum {
    GROUPS = CTS_SKETCHES - 1,
    BUCKETS = 4 * GROUPS,
    MIN_BUCKETS = 3,
    NUMBERS = 2 * BUCKETS,
    NUMBER_MARKS = 4096,
    END_WORDS = 24
};
#define EMPTY UINT32_MAX
#define DECAY 0.95f
#define MIN_DISAGREEMENT 0.01
#define MAX_DISAGREEMENT 0.499

static inline int has_fingerprint(const cts_terms *terms) {
    return terms->n && terms->counts[terms->n - 1] == 0.0f;
}

double cts_label_disagreement(const cts_term_table *table, const cts_term_vector *document,
                              int32_t best, double unit) {
    if (best < 0 || !has_fingerprint(&document->terms)) return 0.0;
    const int32_t row = document->rows[document->terms.n - 1];
    const float *const count = cts_cell(table, row, 0, best);
    const double total = *cts_term_row(table, row);
    const double share = (total - (count ? *count : 0.0f)) / (total + 0.5 * unit);
    if (share > MAX_DISAGREEMENT) return MAX_DISAGREEMENT;
    return share > MIN_DISAGREEMENT ? share : 0.0;
}

void cts_record_labels(const cts_term_table *table, const cts_term_vector *document,
                       const int32_t *labels, int64_t n, double unit) {
    if (!document->n_learnable || !has_fingerprint(&document->terms)) return;
    const int32_t row = document->rows[document->n_learnable - 1];
    if (table->keys[row] != document->terms.keys[document->terms.n - 1]) return;
    float *const counts = cts_term_row(table, row);
    for (int64_t k = 0; k < table->stride; k++) counts[k] *= DECAY;
    counts[0] += (float)unit;
    const cts_lists *const lists = &table->lists;
    for (int64_t j = 0; lists->spans && j < lists->spans[row].n; j++)
        lists->values[2 * (lists->spans[row].start + j)] *= DECAY;
    for (int64_t j = 0; j < n; j++) {
        float *const count = cts_cell(table, row, 0, labels[j]);
        if (count) *count += (float)unit;
    }
}

/* A sketch without each group and, last, one of all. Those of too few words are 0. */
static void sketch(const uint32_t *lowest, int64_t n_missing, int64_t *out) {
    uint64_t sums[CTS_SKETCHES] = {0};
    uint64_t total = 0;
    int64_t filled[CTS_SKETCHES] = {0};
    int64_t n_filled = 0;
    for (int g = 0; g < GROUPS; g++) {
        for (int b = g; b < BUCKETS; b += GROUPS) {
            const uint64_t is_filled = lowest[b] != EMPTY;
            sums[g] += is_filled * cts_stir(1, lowest[b]);
            filled[g] += (int64_t)is_filled;
        }
        total += sums[g];
        n_filled += filled[g];
    }
    for (int g = 0; g < CTS_SKETCHES; g++) {
        const int64_t kept = n_filled - filled[g];
        const int is_enough = kept >= MIN_BUCKETS && 5 * kept >= 3 * (n_filled + n_missing);
        out[g] = is_enough * (int64_t)(cts_stir(total - sums[g], (uint64_t)g) >> 1);
    }
}

static void mark_numbers(const cts_tokens *tokens, uint64_t *marks) {
    for (int64_t i = 0; i < tokens->n; i++) {
        if (i == END_WORDS && tokens->n > 2 * END_WORDS) i = tokens->n - END_WORDS;
        const uint8_t *const token = tokens->letters + tokens->edges[2 * i];
        const int32_t n = tokens->edges[2 * i + 1] - tokens->edges[2 * i];
        if ((uint8_t)(token[0] - '0') > 9 && (uint8_t)(token[n - 1] - '0') > 9) continue;
        const int32_t key = cts_key(cts_hash(token, n, CTS_WORD));
        marks[key % NUMBER_MARKS / 64] |= UINT64_C(1) << key % 64;
    }
}

/* Keep the lowest two of each bucket, as a key above its term's place. Known words have a set of
 * buckets, unseen ones another, and numbers one last bucket. The words come before other terms. */
static CTS_INLINE void deal_words(const cts_term_vector *document, const uint64_t *marks,
                                  uint64_t *restrict lowest, uint64_t *restrict next) {
    const int32_t *const keys = document->terms.keys;
    const int32_t *const rows = document->rows;
    uint32_t *const buckets = (uint32_t *)document->scratch;
    int64_t n = 0;
    for (int64_t step = document->terms.n; step > 1; step -= step / 2)
        n += keys[n + step / 2] >= 0 ? step / 2 : 0;
    n += document->terms.n && keys[n] >= 0;
    for (int64_t i = 0; i < cts_whole_blocks(n); i++)
        buckets[i] = (uint32_t)keys[i] % BUCKETS + (rows[i] ? 0 : BUCKETS);
    for (int64_t i = 0; i < n; i++) {
        const uint64_t key = (uint32_t)keys[i];
        const uint64_t word = key << 32 | (uint64_t)i;
        const uint32_t b = marks[key % NUMBER_MARKS / 64] >> key % 64 & 1 ? NUMBERS : buckets[i];
        const uint64_t first = lowest[b];
        const uint64_t second = next[b];
        const uint64_t higher = word < first ? first : word;
        lowest[b] = word < first ? word : first;
        next[b] = higher < second ? higher : second;
    }
}

CTS_AT_EACH_WIDTH(deal,
                  (const cts_term_vector *document, const uint64_t *marks, uint64_t *lowest,
                   uint64_t *next),
                  deal_words(document, marks, lowest, next))

void cts_sketch(cautious_simd simd, const cts_term_table *table, const cts_term_vector *document,
                const cts_tokens *tokens, int32_t best, const int64_t *stored, int64_t size,
                cts_sketches *sketches) {
    int64_t *const to_store = sketches->to_store;
    int64_t *const queries = sketches->queries;
    memset(sketches, 0, sizeof *sketches);
    if (!tokens->n) return;
    uint64_t marks[NUMBER_MARKS / 64] = {0};
    mark_numbers(tokens, marks);
    uint64_t lowest[NUMBERS + 1], next[NUMBERS + 1];
    for (int b = 0; b < NUMBERS + 1; b++) lowest[b] = next[b] = UINT64_MAX;
    CTS_WIDEST(simd, deal)(document, marks, lowest, next);
    uint32_t any[BUCKETS], known[BUCKETS];
    float times_met[BUCKETS];
    int64_t n_missing = 0;
    for (int b = 0; b < BUCKETS; b++) {
        const uint32_t unseen = (uint32_t)(lowest[BUCKETS + b] >> 32);
        const uint32_t term = (uint32_t)lowest[b];
        known[b] = (uint32_t)(lowest[b] >> 32);
        any[b] = unseen < known[b] ? unseen : known[b];
        n_missing += any[b] != known[b];
        times_met[b] = INFINITY;
        if (known[b] == EMPTY) continue;
        const float *const root = best < 0 ? NULL : cts_cell(table, document->rows[term], 1, best);
        times_met[b] = root ? *root * *root / document->tfidf2[term] : 0.0f;
    }
    sketch(any, 0, to_store);
    sketch(known, n_missing, queries);
    to_store[GROUPS] = queries[GROUPS];
    for (int turn = 1; turn <= CTS_SUSPECTS; turn++) {
        int rarest = 0;
        for (int b = 1; b < BUCKETS; b++) rarest = times_met[b] < times_met[rarest] ? b : rarest;
        if (times_met[rarest] == INFINITY) break;
        const uint32_t word = known[rarest];
        known[rarest] = (uint32_t)(next[rarest] >> 32);
        sketch(known, n_missing + 1, queries + turn * CTS_SKETCHES);
        known[rarest] = word;
        times_met[rarest] = INFINITY;
    }
    for (int j = 0; j < CTS_QUERIES; j++) CTS_PREFETCH(stored + (queries[j] & (size - 1)));
}

int cts_is_near_duplicate(const cts_sketches *sketches, const int64_t *stored, int64_t size) {
    const int64_t *const queries = sketches->queries;
    int is_found = 0;
    for (int j = 0; j < CTS_QUERIES; j++)
        is_found |= (queries[j] != 0) & (stored[queries[j] & (size - 1)] == queries[j]);
    return is_found;
}
