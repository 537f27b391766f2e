#include "blend.h"

#include <math.h>

#include "../core/exponential.h"
#include "arithmetic.h"

#define RIDGE 0.5
#define MAX_STEP 0.5

static const double LOWEST[CTS_VIEWS] = {0.01, 0.01, -1.0, 0.01, 0.01},
                    HIGHEST[CTS_VIEWS] = {20.0, 20.0, 3.0, 20.0, 20.0};

double cts_logistic(double odds) {
    return 1.0 / (1.0 + exp(-cts_clip(odds, CTS_MIN_LOG_ODDS, -CTS_MIN_LOG_ODDS)));
}

static CTS_INLINE void exponentiate_gaps(const double *scores, int32_t n, double top,
                                         double *probabilities) {
    for (int32_t k = 0; k < n; k++) {
        const double gap = scores[k] - top;
        const double odds = cts_exp(gap > CTS_MIN_LOG_ODDS ? gap : CTS_MIN_LOG_ODDS);
        probabilities[k] = scores[k] > -INFINITY ? odds : 0.0;
    }
    double total = 0.0;
    for (int32_t k = 0; k < n; k++) total += probabilities[k];
    for (int32_t k = 0; k < n && total > 0.0; k++) probabilities[k] /= total;
}

CTS_AT_EACH_WIDTH(exponentiate,
                  (const double *scores, int32_t n, double top, double *probabilities),
                  exponentiate_gaps(scores, n, top, probabilities))

int32_t cts_probabilities(cautious_simd simd, const double *scores, int32_t n,
                          double *probabilities) {
    int32_t best = -1;
    double top = -INFINITY;
    for (int32_t k = 0; k < n; k++) {
        best = scores[k] > top ? k : best;
        top = scores[k] > top ? scores[k] : top;
    }
    CTS_WIDEST(simd, exponentiate)(scores, n, top, probabilities);
    return best;
}

void cts_blend_views(cautious_simd simd, const double *weights, const cts_classes *classes,
                     const float *sums, int64_t width, double unit, cts_prediction *prediction) {
    static const double by_size[CTS_VIEWS] = {0.0, 0.0, 2.0};
    double highest_cosine = 0.0;
    for (int32_t k = 0; k < classes->n; k++) {
        double *const view = prediction->views[k];
        view[0] = sums[1 + k] * (4.0 / unit);
        view[1] = classes->norms[k] > 0.0 ? sums[width + 1 + k] / sqrt(classes->norms[k]) : 0.0;
        view[2] = 0.35 * cts_rough_log2(classes->masses[k] + unit, unit);
        highest_cosine = view[1] > highest_cosine ? view[1] : highest_cosine;
    }
    prediction->has_evidence = highest_cosine > 0.0 || prediction->has_embedding;
    const double *const w = prediction->has_evidence ? weights : by_size;
    const double scale = cts_profile_scale(highest_cosine, prediction);
    for (int32_t k = 0; k < classes->n; k++) {
        double *const view = prediction->views[k];
        view[1] *= scale;
        prediction->scores[k] =
            classes->sizes[k] > 0.0 ? w[0] * view[0] + w[1] * view[1] + w[2] * view[2] : -INFINITY;
        if (prediction->has_embedding) prediction->scores[k] += w[3] * view[3] + w[4] * view[4];
    }
    prediction->best =
        cts_probabilities(simd, prediction->scores, classes->n, prediction->probabilities);
}

void cts_step_blend(double *weights, double *curvature, double *age, int n, const double *slopes,
                    const double *hessian) {
    const double forgetting = 1.0 / cts_clip(20.0 + 0.2 * (*age)++, 0.0, 1000.0);
    double step[CTS_VIEWS] = {0};
    for (int a = 0; a < n * n; a++) curvature[a] = (1.0 - forgetting) * curvature[a] + hessian[a];
    for (int sweep = 0; sweep < 4; sweep++) {
        for (int a = 0; a < n; a++) {
            double slope = slopes[a];
            for (int b = 0; b < n; b++)
                if (b != a) slope -= curvature[n * a + b] * step[b];
            const double w = weights[a];
            const double damped = slope / (fabs(curvature[n * a + a]) + RIDGE);
            step[a] =
                cts_clip(cts_clip(damped, -MAX_STEP, MAX_STEP), LOWEST[a] - w, HIGHEST[a] - w);
        }
    }
    for (int a = 0; a < n; a++) weights[a] += step[a];
}

static CTS_INLINE void fit_views(int n, double *weights, double *curvature, double *age,
                                 const cts_classes *classes, const cts_prediction *prediction,
                                 const int32_t *labels, int64_t n_labels) {
    const double *const p = prediction->probabilities;
    int32_t target = labels[0];
    for (int64_t j = 1; j < n_labels; j++)
        if (p[labels[j]] > p[target]) target = labels[j];
    if (!(p[target] > 0.0)) return;

    double mean[CTS_VIEWS] = {0};
    double moment[CTS_VIEWS * CTS_VIEWS] = {0};
    double slopes[CTS_VIEWS];
    for (int32_t k = 0; k < classes->n; k++) {
        for (int a = 0; a < n; a++) {
            const double weighted = p[k] * prediction->views[k][a];
            mean[a] += weighted;
            for (int b = 0; b < n; b++) moment[n * a + b] += weighted * prediction->views[k][b];
        }
    }
    for (int a = 0; a < n; a++) {
        slopes[a] = prediction->views[target][a] - mean[a];
        for (int b = 0; b < n; b++) moment[n * a + b] -= mean[a] * mean[b];
    }
    cts_step_blend(weights, curvature, age, n, slopes, moment);
}

void cts_fit_blend(double *weights, double *curvature, double *age, const cts_classes *classes,
                   const cts_prediction *prediction, const int32_t *labels, int64_t n_labels) {
    if (prediction->n_views == CTS_VIEWS)
        fit_views(CTS_VIEWS, weights, curvature, age, classes, prediction, labels, n_labels);
    else fit_views(CTS_WORD_VIEWS, weights, curvature, age, classes, prediction, labels, n_labels);
}

int32_t cts_linear_gradient(cautious_simd simd, const cts_classes *classes,
                            cts_prediction *prediction, const int32_t *labels, int64_t n_labels,
                            double lead, int32_t *moved, float *gradients, double *squared_norm) {
    double *const scores = prediction->scores;
    double *const p = prediction->probabilities;
    double label_probability = 0.0;
    for (int32_t k = 0; k < classes->n; k++)
        scores[k] = classes->sizes[k] > 0.0 ? 2.0 * prediction->views[k][0] : -INFINITY;
    for (int64_t j = 0; j < n_labels; j++)
        scores[labels[j]] = 2.0 * prediction->views[labels[j]][0] + lead;
    int32_t n_rivals = -1;
    for (int32_t k = 0; k < classes->n; k++) n_rivals += scores[k] > -INFINITY;
    scores[classes->n] = 0.0;
    cts_probabilities(simd, scores, classes->n + (n_rivals == 0), p);
    for (int64_t j = 0; j < n_labels; j++) label_probability += p[labels[j]];
    for (int64_t j = 0; j < n_labels; j++) p[labels[j]] -= p[labels[j]] / label_probability;

    int32_t n = 0;
    *squared_norm = 0.0;
    for (int32_t k = 0; k < classes->n; k++) {
        *squared_norm += p[k] * p[k];
        moved[n] = k;
        gradients[n] = (float)-p[k];
        n += fabs(p[k]) >= CTS_MIN_GRADIENT;
    }
    return n;
}
