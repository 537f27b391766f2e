#include "divergence.h"

#include <math.h>
#include <stdlib.h>

static inline double log_growth(double b, double x) {
    const double a = b + x;
    const double *const t = CTS_ATANH;
    uint64_t a_bits, b_bits;
    double c;
    memcpy(&a_bits, &a, sizeof a);
    memcpy(&b_bits, &b, sizeof b);
    const uint64_t shift = (a_bits - b_bits + CTS_HALF_BINADE) & CTS_EXPONENT_BITS;
    b_bits += shift;
    memcpy(&c, &b_bits, sizeof c);
    const double s = (b - c + x) / (a + c);
    const double z = s * s;
    const double zz = z * z;
    const double series =
        t[0] + t[1] * z + zz * (t[2] + t[3] * z + zz * (t[4] + t[5] * z + zz * t[6]));
    return (int32_t)(shift >> 52) * CTS_LN2 + s * series;
}

static inline double gain(double mass, double share) {
    const double s = mass + CTS_EPSILON;
    const double p = share + CTS_EPSILON;
    return s * log_growth(s, p) + p * log_growth(p, s);
}

static double total_gain(const double *mass, int64_t stride, const cts_words *words) {
    double total = 0.0;
    for (int64_t i = 0; i < words->n; i++) {
        const double s = mass[words->rows[i] * stride];
        if (s > 0.0) total += gain(s, words->values[i]);
    }
    return total;
}

static void cts_total_gains(const cts_table *table, const cts_words *words, int32_t j, int32_t k,
                            double *totals) {
    totals[0] = total_gain(table->cells + j, table->stride, words);
    totals[1] = j == k ? totals[0] : total_gain(table->cells + k, table->stride, words);
}

static inline double cost(double base, double gains) { return base > gains ? base - gains : 0.0; }

void cts_two_costs(cautious_simd simd, const cts_table *table, const double *sizes,
                   const cts_words *words, int32_t j, int32_t k, double *costs) {
    double bases[2], gains[2];
    for (int i = 0; i < 2; i++) {
        const double size = sizes[i ? k : j];
        bases[i] = size > 0.0 ? gain(size, 1.0) : INFINITY;
    }
    CTS_PICK(simd, cts_total_gains)(table, words, j, k, gains);
    costs[j] = cost(bases[0], gains[0]);
    costs[k] = cost(bases[1], gains[1]);
}

void cts_every_cost(cautious_simd simd, const cts_table *table, const double *sizes,
                    const cts_words *words, double *costs) {
    for (int32_t k = 0; k < table->n_classes; k += 2)
        cts_two_costs(simd, table, sizes, words, k, k + (k + 1 < table->n_classes), costs);
}

cautious_status cautious_merge_costs(cautious_simd simd, const double *mass, const double *sizes,
                                     int64_t n_features, int32_t n_classes,
                                     const cautious_document *document, double *costs) {
    double total;
    if (n_classes < 1 || n_features > INT32_MAX) return CAUTIOUS_BAD_ARGUMENT;
    const cautious_status status = cts_check_document(document, n_features, &total);
    if (status != CAUTIOUS_OK) return status;
    const int64_t n = total > 0.0 ? document->n_words : 0;
    double *shares = calloc((size_t)n + CTS_BLOCK, sizeof(double) + sizeof(int32_t));
    if (!shares) return CAUTIOUS_NO_MEMORY;
    const cts_words words = {n, (int32_t *)(shares + n + CTS_BLOCK), shares};
    for (int64_t i = 0; i < n; i++) {
        words.rows[i] = (int32_t)document->indices[i];
        shares[i] = document->values[i] / total;
    }
    const cts_table table = {(double *)mass, 1, n_classes, n_classes};
    cts_every_cost(simd, &table, sizes, &words, costs);
    free(shares);
    return CAUTIOUS_OK;
}

cautious_status cautious_js_divergence(const double *p, const double *q, int64_t n, double weight,
                                       double *divergence) {
    if (n < 0 || !(weight >= 0.0 && weight <= 1.0)) return CAUTIOUS_BAD_ARGUMENT;
    double sum = 0.0;
    for (int64_t i = 0; i < n; i++) { /* equation 10 */
        const double a = weight * p[i];
        const double b = (1.0 - weight) * q[i];
        if (a > 0.0) sum += a * (log(p[i]) - log(a + b));
        if (b > 0.0) sum += b * (log(q[i]) - log(a + b));
    }
    *divergence = sum > 0.0 ? sum : 0.0;
    return CAUTIOUS_OK;
}
