#include "lexicon.h"

#include <math.h>

#define PIECE 0.55f
#define RARITY_FLOOR 1.44f
#define UNSEEN 0.3
#define RATE 1.2
#define DAMPING 5.0
#define CHUNK 64 /* terms whose rows stay in the nearest cache from one pass to the next */

static inline float *row_at(const cts_lexicon *lexicon, int32_t row) {
    return lexicon->cells + 2 * lexicon->stride * row;
}

/* The key's slot, or the free one where it belongs. */
static inline cts_slot *slot_of(const cts_lexicon *lexicon, int32_t key) {
    const uint64_t mask = UINT64_MAX >> lexicon->shift;
    uint64_t at = cts_first_slot(key, lexicon->salt, lexicon->shift);
    while ((lexicon->slots[at].key != key) & (lexicon->slots[at].row != 0)) at = (at + 1) & mask;
    return lexicon->slots + at;
}

#define FETCH_SLOT(lexicon, key) \
    CTS_PREFETCH((lexicon)->slots + cts_first_slot(key, (lexicon)->salt, (lexicon)->shift))

void cts_index_rows(const cts_lexicon *lexicon, int64_t n_rows) {
    for (int64_t row = 1; row < n_rows; row++) {
        if (row + 16 < n_rows) FETCH_SLOT(lexicon, lexicon->keys[row + 16]);
        *slot_of(lexicon, lexicon->keys[row]) = (cts_slot){lexicon->keys[row], (int32_t)row};
    }
}

void cts_find_rows(const cts_lexicon *shared, cts_reading *reading) {
    const cts_lexicon lexicon = *shared; /* a copy stays in registers */
    const int32_t *const keys = reading->terms.keys;
    int32_t *const rows = reading->rows;
    const int64_t n = reading->terms.n, ahead = 32;
    int64_t n_unseen = 0, n_known_words = 0;
    for (int64_t i = 0; i < n && i < ahead; i++) FETCH_SLOT(&lexicon, keys[i]);
    for (int64_t i = 0; i < n; i++) {
        if (i + ahead < n) FETCH_SLOT(&lexicon, keys[i + ahead]);
        const int32_t row = rows[i] = slot_of(&lexicon, keys[i])->row;
        CTS_PREFETCH(row_at(&lexicon, row));
        CTS_PREFETCH(row_at(&lexicon, row) + lexicon.stride);
        CTS_PREFETCH(row_at(&lexicon, row) + 2 * lexicon.stride - 1);
        n_unseen += row == 0;
        n_known_words += (row != 0) & (keys[i] >= 0);
    }
    reading->n_unseen = n_unseen;
    reading->n_known_words = n_known_words;
}

int64_t cts_add_rows(const cts_lexicon *lexicon, cts_reading *reading, int64_t n_rows,
                     int64_t room) {
    if (!reading->n_unseen) return n_rows;
    for (int64_t i = 0; i < reading->terms.n && n_rows < room; i++) {
        if (reading->rows[i]) continue;
        CTS_PREFETCH(row_at(lexicon, (int32_t)n_rows));
        CTS_PREFETCH(row_at(lexicon, (int32_t)n_rows) + lexicon->stride);
        CTS_PREFETCH(row_at(lexicon, (int32_t)n_rows + 1) - 1);
        const int32_t key = lexicon->keys[n_rows] = reading->terms.keys[i];
        *slot_of(lexicon, key) = (cts_slot){key, reading->rows[i] = (int32_t)n_rows++};
    }
    return n_rows;
}

/* log2(a / b), drawn straight between powers of two. */
static inline float octaves(float a, float b) {
    int32_t a_bits, b_bits;
    memcpy(&a_bits, &a, sizeof a);
    memcpy(&b_bits, &b, sizeof b);
    return (float)(a_bits - b_bits) * 0x1p-23f;
}

void cts_weigh(const cts_lexicon *lexicon, double total, double unit, cts_reading *reading) {
    const int64_t n = reading->terms.n;
    const int32_t *restrict const keys = reading->terms.keys, *restrict const rows = reading->rows;
    const float *restrict const counts = reading->terms.counts;
    float *restrict const plain = reading->plain, *restrict const sharp = reading->sharp;
    const float all = (float)(total + unit), one = (float)unit;
    for (int64_t i = 0; i < n; i++) sharp[i] = row_at(lexicon, rows[i])[lexicon->stride];
    for (int64_t i = 0; i < n; i++) {
        const float rarity = fabsf(octaves(all, sharp[i] + one)) + RARITY_FLOOR;
        const float damped = octaves(counts[i] + 1.0f, 1.0f) + 0x1p-20f;
        plain[i] = damped * (keys[i] < 0 ? PIECE : 1.0f) * rarity;
        sharp[i] = plain[i] * rarity;
    }
    static const double shares[2] = {1.0, UNSEEN};
    double plain_square = 0.0, sharp_square = 0.0;
    for (int64_t i = 0; i < n; i++) {
        plain_square += shares[rows[i] == 0] * (plain[i] * plain[i]);
        sharp_square += shares[rows[i] == 0] * (sharp[i] * sharp[i]);
    }
    if (n == 0) return;
    const float plain_scale = (float)(1.0 / sqrt(plain_square));
    const float sharp_scale = (float)(1.0 / sqrt(sharp_square));
    for (int64_t i = 0; i < n; i++) {
        plain[i] *= plain_scale;
        sharp[i] *= sharp_scale;
    }
}

/* `width` columns of both planes. It is a constant, so that the sums stay in registers. */
static CTS_INLINE void sum_columns(const cts_lexicon *lexicon, const cts_reading *reading,
                                   int64_t first, int width, float *sums) {
    float linear[32] = {0}, profile[32] = {0};
    const int64_t stride = lexicon->stride;
    for (int64_t i = 0; i < reading->terms.n; i++) {
        const float *const row = row_at(lexicon, reading->rows[i]) + first;
        const float plain = reading->plain[i], sharp = reading->sharp[i];
        for (int k = 0; k < width; k++) linear[k] += plain * row[k];
        for (int k = 0; k < width; k++) profile[k] += sharp * row[stride + k];
    }
    memcpy(sums + first, linear, (size_t)width * sizeof *sums);
    memcpy(sums + stride + first, profile, (size_t)width * sizeof *sums);
}

static CTS_INLINE void sum_all(const cts_lexicon *lexicon, const cts_reading *reading,
                               float *sums) {
    int64_t first = 0;
    for (; first + 32 <= lexicon->stride; first += 32)
        sum_columns(lexicon, reading, first, 32, sums);
    if (lexicon->stride - first == 24) sum_columns(lexicon, reading, first, 24, sums);
    if (lexicon->stride - first == 16) sum_columns(lexicon, reading, first, 16, sums);
    if (lexicon->stride - first == 8) sum_columns(lexicon, reading, first, 8, sums);
}

CTS_AT_EACH_WIDTH(sum_planes, (const cts_lexicon *lexicon, const cts_reading *reading, float *sums),
                  sum_all(lexicon, reading, sums))

void cts_sum_planes(cautious_simd simd, const cts_lexicon *lexicon, const cts_reading *reading,
                    float *sums) {
    CTS_WIDEST(simd, sum_planes)(lexicon, reading, sums);
}

void cts_step(const cts_lexicon *lexicon, const cts_reading *reading, const int32_t *classes,
              const float *gradients, int32_t n, double surprise, double unit, double force) {
    const float wear = (float)(DAMPING * surprise * unit), one = (float)unit;
    const float rate = (float)(RATE * force * unit * sqrt(unit));
    for (int64_t first = 0; first < reading->terms.n; first += CHUNK) {
        float *rows[CHUNK], worn[CHUNK], steps[CHUNK];
        int m = 0;
        for (int64_t i = first; i < first + CHUNK && i < reading->terms.n; i++) {
            rows[m] = row_at(lexicon, reading->rows[i]);
            steps[m] = reading->plain[i];
            worn[m] = rows[m][0] + wear * steps[m] * steps[m];
            m += reading->rows[i] != 0;
        }
        for (int i = 0; i < m; i++) steps[i] = rate * steps[i] / sqrtf(one + worn[i]);
        for (int i = 0; i < m; i++) rows[i][0] = worn[i];
        for (int32_t j = 0; j < n; j++) {
            const int64_t column = 1 + classes[j];
            const float gradient = gradients[j];
            for (int i = 0; i < m; i++) rows[i][column] += gradient * steps[i];
        }
    }
}

double cts_add_to_profile(const cts_lexicon *lexicon, const cts_reading *reading, int32_t label,
                          double weight, double unit) {
    const float share = (float)weight, count = (float)unit;
    double added = 0.0;
    for (int64_t i = 0; i < reading->terms.n; i++) {
        if (!reading->rows[i]) continue;
        float *const plane = row_at(lexicon, reading->rows[i]) + lexicon->stride;
        float *const root = plane + 1 + label;
        plane[0] += count;
        const float mass = share * reading->sharp[i];
        *root = sqrtf(*root * *root + mass);
        added += mass;
    }
    return added;
}
