#include "bayes.h"

#include <math.h>

#include "../core/exponential.h"

#define HALF (0.5 + 1e-12)

enum { LANES = CTS_FEW_LANES };

static CTS_INLINE void add_multiset(const cts_bayes *model, const double *counts, double *scores) {
    const int32_t n_classes = model->n_classes;
    for (int64_t feature = 0; feature < (int64_t)model->n_channels * n_classes; feature++) {
        const double count = counts[feature];
        const double *terms = model->table + feature * n_classes;
        if (count == 0.0) continue;
        for (int32_t k = 0; k < n_classes; k++) scores[k] += count * terms[k];
    }
}

static CTS_INLINE void add_proportion(const cts_bayes *model, const double *counts,
                                      const uint8_t *zeros, double *scores) {
    const int32_t n_classes = model->n_classes;
    for (int32_t channel = 0; channel < model->n_channels; channel++) {
        const int64_t first = (int64_t)channel * n_classes;
        double total = 0.0;
        for (int32_t c = 0; c < n_classes; c++) total += counts[first + c];
        if (total == 0.0 && !zeros[channel]) continue;
        for (int64_t feature = first; feature < first + n_classes; feature++) {
            const int bin = (counts[feature] > 0.0) + (counts[feature] > HALF * total);
            const double *terms = model->table + (feature * 3 + bin) * n_classes;
            for (int32_t k = 0; k < n_classes; k++) scores[k] += terms[k];
        }
    }
}

static CTS_INLINE void softmax(double *scores, int64_t n, int32_t n_classes) {
    for (double *row = scores; row < scores + n * n_classes; row += n_classes) {
        double top = row[0];
        for (int32_t k = 1; k < n_classes; k++) top = row[k] > top ? row[k] : top;
        for (int32_t k = 0; k < n_classes; k++) row[k] -= top;
    }
    for (int64_t i = 0; i < n * n_classes; i++)
        scores[i] = cts_exp(scores[i] > -CTS_SCORE_TIE ? 0.0 : scores[i]);
    for (double *row = scores; row < scores + n * n_classes; row += n_classes) {
        double sum = 0.0;
        for (int32_t k = 0; k < n_classes; k++) sum += row[k];
        const double scale = 1.0 / sum;
        for (int32_t k = 0; k < n_classes; k++) row[k] *= scale;
    }
}

/* Both steps for LANES nodes of a small multiset model. With a node in each lane, no loop is too
 * short for SIMD; and multiplying by zero costs less than a mispredicted branch. Lanes past the
 * last of n nodes repeat it. */
static void cts_classify_few(const cts_bayes *model, const int64_t *rows, int n,
                             const double *counts, double *out, const cts_ranks *ranks) {
    const int32_t n_classes = model->n_classes;
    const int32_t n_features = model->n_channels * n_classes;
    double by_feature[CTS_FEW_FEATURES][LANES], scores[CTS_FEW_FEATURES][LANES];
    double top[LANES], most[LANES], best[LANES], others[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        const int i = lane < n ? lane : n - 1;
        const double *const base = model->base + rows[i] * model->base_stride;
        for (int32_t f = 0; f < n_features; f++) by_feature[f][lane] = counts[i * n_features + f];
        for (int32_t k = 0; k < n_classes; k++) scores[k][lane] = base[k];
    }
    for (int lane = 0; lane < LANES; lane++) {
        top[lane] = -INFINITY;
        most[lane] = best[lane] = others[lane] = 0.0;
    }
    for (int32_t k = 0; k < n_classes; k++) {
        double sums[LANES];
        CTS_LANES
        for (int lane = 0; lane < LANES; lane++) sums[lane] = scores[k][lane];
        for (int32_t f = 0; f < n_features; f++) {
            const double term = model->table[f * n_classes + k];
            CTS_LANES
            for (int lane = 0; lane < LANES; lane++) sums[lane] += by_feature[f][lane] * term;
        }
        CTS_LANES
        for (int lane = 0; lane < LANES; lane++) {
            scores[k][lane] = sums[lane];
            top[lane] = sums[lane] > top[lane] ? sums[lane] : top[lane];
        }
    }
    for (int32_t k = 0; k < n_classes; k++) {
        CTS_LANES
        for (int lane = 0; lane < LANES; lane++) {
            const double gap = scores[k][lane] - top[lane];
            scores[k][lane] = cts_exp(gap > -CTS_SCORE_TIE ? 0.0 : gap);
        }
    }
    for (int32_t k = 0; k < n_classes; k++) { /* as cts_rank_node does */
        const double label = k;
        CTS_LANES
        for (int lane = 0; lane < LANES; lane++) {
            const double odds = scores[k][lane];
            const double before = most[lane];
            const double rival = odds > before ? label : 0.0;
            best[lane] = rival > best[lane] ? rival : best[lane];
            others[lane] += odds < before ? odds : before;
            most[lane] = odds > before ? odds : before;
        }
    }
    for (int i = 0; i < n; i++) {
        const double scale = 1.0 / (1.0 + others[i]);
        if (ranks) cts_set_rank(ranks, rows[i], (int32_t)best[i], others[i] * scale);
        else
            for (int32_t k = 0; k < n_classes; k++) out[i * n_classes + k] = scores[k][i] * scale;
    }
}

static CTS_INLINE void classify_all(const cts_bayes *model, const int64_t *rows, int64_t n,
                                    const double *counts, double *scores, const cts_ranks *ranks) {
    const int32_t n_classes = model->n_classes;
    const int64_t n_features = (int64_t)model->n_channels * n_classes;
    for (int64_t i = 0; i < n; i++) {
        const double *const node_counts = counts + i * n_features;
        double *const out = scores + i * n_classes;
        memcpy(out, model->base + rows[i] * model->base_stride, (size_t)n_classes * sizeof *out);
        if (model->n_bins == 1) add_multiset(model, node_counts, out);
        else add_proportion(model, node_counts, model->zeros + rows[i] * model->n_channels, out);
    }
    softmax(scores, n, n_classes);
    for (int64_t i = 0; ranks && i < n; i++)
        cts_rank_node(ranks, rows[i], scores + i * n_classes, n_classes);
}

CTS_AT_EACH_WIDTH(classify,
                  (const cts_bayes *model, const int64_t *rows, int64_t n, const double *counts,
                   double *scores, const cts_ranks *ranks),
                  classify_all(model, rows, n, counts, scores, ranks))

void cts_classify(cautious_simd simd, const cts_bayes *model, const int64_t *rows, int64_t n,
                  const double *counts, double *probabilities, const cts_ranks *ranks) {
    const int64_t n_classes = model->n_classes;
    const int64_t n_features = model->n_channels * n_classes;
    if (model->n_bins != 1 || n_features < 1 || n_features > CTS_FEW_FEATURES) {
        CTS_WIDEST(simd, classify)(model, rows, n, counts, probabilities, ranks);
        return;
    }
    cts_few_function *const few = CTS_WIDEST(simd, cts_classify_few);
    const int lanes = CTS_X86_64 && simd == CAUTIOUS_SIMD_AVX512 ? CTS_FEW_LANES_AVX512 : LANES;
    for (int64_t i = 0; i < n; i += lanes)
        few(model, rows + i, n - i < lanes ? (int)(n - i) : lanes, counts + i * n_features,
            probabilities + i * n_classes, ranks);
}
