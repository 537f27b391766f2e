#include "screen.h"

#include <math.h>
#include <string.h>

#include "divergence.h"

static CTS_INLINE int32_t top_bits(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (int32_t)(bits >> 32);
}

/* (1023 + log2 x) / 3 */
static CTS_INLINE float rough_log(double x) {
    const float m = (float)(top_bits(x) & 0xFFFFF) * 0x1p-20f;
    const float bend = m * (0.42286546f / 3 + m * (-0.58208585f / 3 + m * (0.15922039f / 3)));
    return (float)top_bits(x) * CTS_LOG_BITS + bend;
}

static CTS_INLINE void roughen_words(const cts_words *words, float *restrict shares,
                                     float *restrict origins) {
    const double *const values = words->values;
    const int64_t n = cts_whole_blocks(words->n);
    for (int64_t i = 0; i < n; i++) {
        shares[i] = (float)values[i];
        origins[i] = 4.5f + 0.0861f / 3 - rough_log(values[i]);
    }
}

CTS_AT_EACH_WIDTH(roughen, (const cts_words *words, float *shares, float *origins),
                  roughen_words(words, shares, origins))

static void cts_rough_gains(const cts_table *table, const cts_rough_words *words, float *gains) {
    for (int64_t i = 0; i < words->n; i++) {
        const double *mass = cts_row(table, words->rows[i]);
        const float share = words->shares[i];
        const float origin = words->origins[i];
        for (int32_t k = 0; k < table->n_classes; k += CTS_LINE)
            CTS_FETCH(table, words, i + CTS_AHEAD, k);
        for (int32_t k = 0; k < table->n_classes; k++) {
            const float t = (float)top_bits(mass[k]) * CTS_LOG_BITS + origin;
            int piece = (int)t;
            piece = piece < 0 ? 0 : piece;
            piece = piece > 7 ? 7 : piece;
            gains[k] += share * (CTS_PIECES[0][piece] +
                                 t * (CTS_PIECES[1][piece] + t * CTS_PIECES[2][piece]));
        }
    }
}

/* Turn gains into costs. gain(n, 1), for a whole number n, is a series in 1 / (n + 1/2). */
static CTS_INLINE void subtract_gains(const double *restrict sizes, int64_t n,
                                      float *restrict gains) {
    for (int64_t k = 0; k < ((n + CTS_LINE - 1) & -CTS_LINE); k++) {
        const float middle = (float)sizes[k] + 0.5f;
        const float logarithm = (rough_log(middle) - 341.0f) * (float)(3 * CTS_LN2);
        const float cost = logarithm + 1.0f - 1.0f / (24.0f * middle * middle) - gains[k];
        gains[k] = middle > 0.5f ? cost : INFINITY;
    }
}

CTS_AT_EACH_WIDTH(to_costs, (const double *sizes, int32_t n, float *gains),
                  subtract_gains(sizes, n, gains))

/* The two cheapest of at least one class. Which they are cannot be predicted, so each cost goes
 * into the high bits of an integer and its class into the low ones, to be sorted with no branch. */
static void two_cheapest(const float *costs, int32_t n, int32_t *first, int32_t *second) {
    int64_t least = INT64_MAX;
    int64_t next = INT64_MAX;
    for (int32_t k = 0; k < n; k++) {
        const float positive = costs[k] + 1.0f;
        uint32_t bits;
        memcpy(&bits, &positive, sizeof bits);
        const int64_t key = (int64_t)bits << 31 | k;
        const int64_t larger = key > least ? key : least;
        next = larger < next ? larger : next;
        least = key < least ? key : least;
    }
    *first = (int32_t)(least & INT32_MAX);
    *second = n > 1 ? (int32_t)(next & INT32_MAX) : *first;
}

void cts_screened_costs(cautious_simd simd, const cts_table *table, const double *sizes,
                        const cts_words *words, float *scratch, double *costs) {
    const int32_t n = table->n_classes;
    if (!n) return;
    float *const rough = scratch;
    float *const shares = rough + table->stride;
    float *const origins = shares + cts_whole_blocks(words->n);
    CTS_WIDEST(simd, roughen)(words, shares, origins);
    memset(rough, 0, (size_t)table->stride * sizeof *rough);
    const int64_t step = cts_is_wide(table) ? CTS_BLOCK : words->n;
    for (int64_t i = 0; i < words->n; i += step) {
        const int64_t some = words->n - i < step ? words->n - i : step;
        CTS_PICK(simd, cts_rough_gains)(
            table, &(cts_rough_words){some, words->rows + i, shares + i, origins + i}, rough);
    }
    CTS_WIDEST(simd, to_costs)(sizes, n, rough);
    for (int32_t k = 0; k < n; k++) costs[k] = rough[k];

    int32_t first;
    int32_t second;
    int32_t waiting = -1;
    two_cheapest(rough, n, &first, &second);
    cts_two_costs(simd, table, sizes, words, first, second, costs);
    rough[first] = rough[second] = INFINITY;

    /* A sum of gains is under 64, so each float32 addition errs by under 2^-19. */
    const double slack = CTS_SCREEN_ERROR + (double)words->n * 0x1p-19;
    const double bar = (costs[first] > costs[second] ? costs[first] : costs[second]) + slack;
    for (int32_t k = 0; k < n; k++) {
        if (!(rough[k] < bar)) continue;
        if (waiting >= 0) cts_two_costs(simd, table, sizes, words, waiting, k, costs);
        waiting = waiting >= 0 ? -1 : k;
    }
    if (waiting >= 0) cts_two_costs(simd, table, sizes, words, waiting, waiting, costs);
}
