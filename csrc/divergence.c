#include "divergence.h"

#include <math.h>
#include <stdlib.h>

#include "counts.h"
#include "logarithm.h"

static inline double gain(double mass, double share) {
    const double s = mass + CTS_FLOOR, p = share + CTS_FLOOR;
    return s * cts_log_growth(s, p) + p * cts_log_growth(p, s);
}

static double cts_total_gain(const double *mass, int64_t stride, const cts_words *words) {
    double total = 0.0;
    for (int64_t i = 0; i < words->n; i++) {
        const double s = mass[words->rows[i] * stride];
        if (s > 0.0) total += gain(s, words->values[i]);
    }
    return total;
}

double cts_merge_cost(cautious_simd simd, const cts_table *table, const double *sizes,
                      const cts_words *words, int32_t k) {
    if (!(sizes[k] > 0.0)) return INFINITY;
    const double gains = CTS_PICK(simd, cts_total_gain)(table->cells + k, table->stride, words);
    const double cost = gain(sizes[k], 1.0) - gains;
    return cost > 0.0 ? cost : 0.0;
}

cautious_status cautious_merge_costs(cautious_simd simd, const double *mass, const double *sizes,
                                     int64_t n_features, int32_t n_classes,
                                     const cautious_document *document, double *costs) {
    double total;
    if (n_classes < 1 || n_features > INT32_MAX) return CAUTIOUS_BAD_ARGUMENT;
    const cautious_status status = cts_check_document(document, n_features, &total);
    if (status != CAUTIOUS_OK) return status;
    const int64_t n = total > 0.0 ? document->n_words : 0;
    double *shares = malloc((size_t)(n + 1) * (sizeof(double) + sizeof(int32_t)));
    if (!shares) return CAUTIOUS_NO_MEMORY;
    const cts_words words = {n, (int32_t *)(shares + n), shares};
    for (int64_t i = 0; i < n; i++) {
        words.rows[i] = (int32_t)document->indices[i];
        shares[i] = document->values[i] / total;
    }
    const cts_table table = {(double *)mass, 1, n_classes, n_classes};
    for (int32_t k = 0; k < n_classes; k++)
        costs[k] = cts_merge_cost(simd, &table, sizes, &words, k);
    free(shares);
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
