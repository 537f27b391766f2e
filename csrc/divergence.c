#include "divergence.h"

#include <math.h>
#include <stdlib.h>

#include "counts.h"
#include "logarithm.h"

void cts_levels(cautious_simd simd, const double *values, int64_t n, double *levels) {
#if CTS_X86_64
    if (simd == CAUTIOUS_SIMD_AVX2) {
        cts_levels_avx2(values, n, levels);
        return;
    }
#endif
    (void)simd;
    for (int64_t i = 0; i < n; i++)
        levels[i] = values[i] > 0.0 ? cts_log_growth(CTS_FLOOR, values[i]) : 0.0;
}

/* Add each word's gain to every class. `levels` are those of the words' shares. */
static void add_gains(cautious_simd simd, const cts_table *table, const cts_words *words,
                      const double *levels, double *gains) {
#if CTS_X86_64
    if (simd == CAUTIOUS_SIMD_AVX2) {
        cts_add_gains_avx2(table, words, levels, gains);
        return;
    }
#endif
    (void)simd;
    for (int64_t i = 0; i < words->n; i++) {
        const double *mass = cts_row(table, words->rows[i]), *level = mass + table->stride;
        const double p = words->values[i], own_level = levels[i];
        cts_fetch_ahead(table, words, i);
        for (int32_t k = 0; k < table->n_classes; k++) {
            if (mass[k] == 0.0) continue;
            const double s = mass[k] + CTS_FLOOR;
            gains[k] += (s + p) * cts_log_growth(s, p) + p * (level[k] - own_level);
        }
    }
}

static void costs_from_gains(const double *sizes, int32_t n_classes, const double *gains,
                             double *costs) {
    for (int32_t k = 0; k < n_classes; k++) {
        const double n = sizes[k] + CTS_FLOOR;
        const double cost = log(n + 1.0) + n * cts_log_growth(n, 1.0) - gains[k];
        costs[k] = sizes[k] == 0.0 ? INFINITY : cost > 0.0 ? cost : 0.0;
    }
}

void cts_merge_costs(cautious_simd simd, const cts_table *table, const double *sizes,
                     const cts_words *words, double *scratch, double *costs) {
    memset(costs, 0, (size_t)table->stride * sizeof *costs);
    cts_levels(simd, words->values, words->n, scratch);
    add_gains(simd, table, words, scratch, costs);
    costs_from_gains(sizes, table->n_classes, costs, costs);
}

cautious_status cautious_merge_costs(cautious_simd simd, const double *mass, const double *sizes,
                                     int64_t n_features, int32_t n_classes,
                                     const cautious_document *document, double *costs) {
    double total, share, level;
    if (n_classes < 1 || n_classes > INT32_MAX / 4) return CAUTIOUS_BAD_ARGUMENT;
    const cautious_status status = cts_check_document(document, n_features, &total);
    if (status != CAUTIOUS_OK) return status;

    /* A plain matrix has no padding and no cached levels: pass each word through a table of one
     * row, followed by the gains. */
    const int32_t stride = (n_classes + CTS_LANES - 1) / CTS_LANES * CTS_LANES;
    double *cells = calloc(3 * (size_t)stride, sizeof *cells);
    if (!cells) return CAUTIOUS_NO_MEMORY;
    double *gains = cells + 2 * stride;
    int32_t row = 0;
    const cts_table table = {cells, 2, stride, n_classes};
    const cts_words word = {1, &row, &share};
    for (int64_t i = 0; i < document->n_words && total > 0.0; i++) {
        share = document->values[i] / total;
        memcpy(cells, mass + document->indices[i] * n_classes, (size_t)n_classes * sizeof *cells);
        cts_levels(simd, cells, n_classes, cells + stride);
        cts_levels(simd, &share, 1, &level);
        add_gains(simd, &table, &word, &level, gains);
    }
    costs_from_gains(sizes, n_classes, gains, costs);
    free(cells);
    return CAUTIOUS_OK;
}

cautious_status cautious_js_divergence(const double *p, const double *q, int64_t n, double weight,
                                       double *divergence) {
    if (n < 0 || !(weight >= 0.0 && weight <= 1.0)) return CAUTIOUS_BAD_ARGUMENT;
    double sum = 0.0;
    for (int64_t i = 0; i < n; i++) { /* equation 10 */
        const double a = weight * p[i], b = (1.0 - weight) * q[i];
        if (a > 0.0) sum += a * (log(p[i]) - log(a + b));
        if (b > 0.0) sum += b * (log(q[i]) - log(a + b));
    }
    *divergence = sum > 0.0 ? sum : 0.0;
    return CAUTIOUS_OK;
}
