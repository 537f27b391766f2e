#include "screen.h"

#include <math.h>

#include "divergence.h"
#include "logarithm.h"

/* Set each class's rough gain. `origins` is scratch, for the part of t from a word's share. */
static void cts_rough_gains(const cts_table *table, const cts_words *words, float *origins,
                            float *gains) {
    memset(gains, 0, (size_t)table->n_classes * sizeof *gains);
    for (int64_t i = 0; i < words->n; i++) origins[i] = 4.5f - cts_rough_log(words->values[i]);
    for (int64_t i = 0; i < words->n; i++) {
        const double *mass = cts_row(table, words->rows[i]);
        const float share = (float)words->values[i], origin = origins[i];
        for (int32_t k = 0; k < table->n_classes; k += CTS_LINE)
            CTS_FETCH(table, words, i + CTS_AHEAD, k);
        for (int32_t k = 0; k < table->n_classes; k++) {
            const float t = cts_rough_log(mass[k]) + origin;
            int piece = (int)t;
            piece = piece < 0 ? 0 : piece;
            piece = piece > 7 ? 7 : piece;
            gains[k] += share * (CTS_PIECES[0][piece] +
                                 t * (CTS_PIECES[1][piece] + t * CTS_PIECES[2][piece]));
        }
    }
}

/* gain(n, 1) for a whole number n, by its series in 1 / (n + 1/2). */
static inline double rough_base_cost(double n) {
    const float middle = (float)n + 0.5f;
    const double logarithm = (3.0 * cts_rough_log(middle) - 1023.0) * CTS_LN2;
    return n > 0.0 ? logarithm + 1.0 - 1.0f / (24.0f * middle * middle) : INFINITY;
}

void cts_screened_costs(cautious_simd simd, const cts_table *table, const double *sizes,
                        const cts_words *words, float *scratch, double *costs) {
    float *gains = scratch, *origins = scratch + table->stride;
    int32_t first = -1, second = -1;
    CTS_PICK(simd, cts_rough_gains)(table, words, origins, gains);
    for (int32_t k = 0; k < table->n_classes; k++) {
        costs[k] = rough_base_cost(sizes[k]) - gains[k];
        if (first < 0 || costs[k] < costs[first]) {
            second = first;
            first = k;
        } else if (second < 0 || costs[k] < costs[second]) {
            second = k;
        }
    }
    if (first >= 0) costs[first] = cts_merge_cost(simd, table, sizes, words, first);
    if (second < 0) return;
    costs[second] = cts_merge_cost(simd, table, sizes, words, second);

    /* A sum of gains is under 64, so each float32 addition errs by under 2^-19. */
    const double slack = CTS_SCREEN_ERROR + (double)words->n * 0x1p-19;
    const double bar = fmax(costs[first], costs[second]) + slack;
    for (int32_t k = 0; k < table->n_classes; k++) {
        if (costs[k] < bar && k != first && k != second)
            costs[k] = cts_merge_cost(simd, table, sizes, words, k);
    }
}
