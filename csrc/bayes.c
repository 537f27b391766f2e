#include "bayes.h"

#include <math.h>

#include "exponential.h"

/* Equal in theory stays equal whatever the order of summing, so the backends break ties alike. */
#define SCORE_TIE 1e-10
#define HALF (0.5 + 1e-12)

enum { LANES = 16, FEW_FEATURES = 48 };

static CTS_INLINE void add_multiset(const cts_bayes *model, const double *counts, double *scores) {
    const int32_t n_classes = model->n_classes;
    for (int64_t feature = 0; feature < (int64_t)model->n_channels * n_classes; feature++) {
        const double count = counts[feature], *terms = model->table + feature * n_classes;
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
        scores[i] = cts_exp(scores[i] > -SCORE_TIE ? 0.0 : scores[i]);
    for (double *row = scores; row < scores + n * n_classes; row += n_classes) {
        double sum = 0.0;
        for (int32_t k = 0; k < n_classes; k++) sum += row[k];
        const double scale = 1.0 / sum;
        for (int32_t k = 0; k < n_classes; k++) row[k] *= scale;
    }
}

/* Both steps for LANES nodes of a small multiset model. With a node in each lane, no loop is too
 * short for SIMD; and multiplying by zero costs less than guessing at a branch. */
static CTS_INLINE void classify_in_lanes(const cts_bayes *model, const double *counts,
                                         double *out) {
    const int32_t n_classes = model->n_classes, n_features = model->n_channels * n_classes;
    double by_feature[FEW_FEATURES][LANES], scores[FEW_FEATURES][LANES], top[LANES], sum[LANES];
    for (int32_t f = 0; f < n_features; f++)
        for (int lane = 0; lane < LANES; lane++)
            by_feature[f][lane] = counts[lane * n_features + f];
    for (int lane = 0; lane < LANES; lane++) top[lane] = -INFINITY, sum[lane] = 0.0;
    for (int32_t k = 0; k < n_classes; k++) {
        double own[LANES];
        for (int lane = 0; lane < LANES; lane++) own[lane] = out[lane * n_classes + k];
        for (int32_t f = 0; f < n_features; f++) {
            const double term = model->table[f * n_classes + k];
            CTS_LANES
            for (int lane = 0; lane < LANES; lane++) own[lane] += by_feature[f][lane] * term;
        }
        CTS_LANES
        for (int lane = 0; lane < LANES; lane++) {
            scores[k][lane] = own[lane];
            top[lane] = own[lane] > top[lane] ? own[lane] : top[lane];
        }
    }
    for (int32_t k = 0; k < n_classes; k++) {
        CTS_LANES
        for (int lane = 0; lane < LANES; lane++) {
            const double gap = scores[k][lane] - top[lane];
            sum[lane] += scores[k][lane] = cts_exp(gap > -SCORE_TIE ? 0.0 : gap);
        }
    }
    for (int lane = 0; lane < LANES; lane++) sum[lane] = 1.0 / sum[lane];
    for (int32_t k = 0; k < n_classes; k++)
        for (int lane = 0; lane < LANES; lane++)
            out[lane * n_classes + k] = scores[k][lane] * sum[lane];
}

/* A node's result is the same, to the bit, in a lane or alone. */
static CTS_INLINE void classify_all(const cts_bayes *model, const int64_t *rows, int64_t n,
                                    const double *counts, double *scores) {
    const int32_t n_classes = model->n_classes;
    const int64_t n_features = (int64_t)model->n_channels * n_classes;
    int64_t done = 0;
    if (model->n_bins == 1 && n_features > 0 && n_features <= FEW_FEATURES)
        for (; done + LANES <= n; done += LANES)
            classify_in_lanes(model, counts + done * n_features, scores + done * n_classes);
    for (int64_t i = done; i < n; i++) {
        const double *const own = counts + i * n_features;
        double *const out = scores + i * n_classes;
        if (model->n_bins == 1) add_multiset(model, own, out);
        else add_proportion(model, own, model->zeros + rows[i] * model->n_channels, out);
    }
    softmax(scores + done * n_classes, n - done, n_classes);
}

CTS_AT_EACH_WIDTH(classify,
                  (const cts_bayes *model, const int64_t *rows, int64_t n, const double *counts,
                   double *scores),
                  classify_all(model, rows, n, counts, scores))

void cts_classify(cautious_simd simd, const cts_bayes *model, const int64_t *rows, int64_t n,
                  const double *counts, double *scores) {
    CTS_WIDEST(simd, classify)(model, rows, n, counts, scores);
}
