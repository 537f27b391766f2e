#include "blend.h"

#include <math.h>

#include "octaves.h"

#define LOWEST_LOG (-30.0)
#define STIFFNESS 0.5
#define LONGEST_STEP 0.5
#define SMALLEST_GRADIENT 0.02

static const double LOWEST[CTS_VIEWS] = {0.01, 0.01, -1.0}, HIGHEST[CTS_VIEWS] = {20.0, 20.0, 3.0};

static inline double clip(double x, double low, double high) {
    return x < low ? low : x > high ? high : x;
}

int32_t cts_probabilities(const double *scores, int32_t n, double *probabilities) {
    int32_t best = -1;
    double top = -INFINITY, total = 0.0;
    for (int32_t k = 0; k < n; k++)
        if (scores[k] > top) top = scores[best = k];
    for (int32_t k = 0; k < n; k++) {
        const double gap = scores[k] - top;
        probabilities[k] = scores[k] > -INFINITY ? exp(gap > LOWEST_LOG ? gap : LOWEST_LOG) : 0.0;
        total += probabilities[k];
    }
    for (int32_t k = 0; k < n && best >= 0; k++) probabilities[k] /= total;
    return best;
}

void cts_blend_views(const cts_blend *blend, const cts_classes *classes, const float *sums,
                     int64_t stride, double unit, cts_opinion *opinion) {
    static const double by_size[CTS_VIEWS] = {0.0, 0.0, 2.0};
    double closest = 0.0;
    for (int32_t k = 0; k < classes->n; k++) {
        double *const view = opinion->views[k];
        view[0] = sums[1 + k] * (4.0 / unit);
        view[1] = classes->norms[k] > 0.0 ? sums[stride + 1 + k] / sqrt(classes->norms[k]) : 0.0;
        view[2] = 0.35 * cts_octaves(classes->masses[k] + unit, unit);
        closest = view[1] > closest ? view[1] : closest;
    }
    opinion->has_evidence = closest > 0.0;
    const double *const w = opinion->has_evidence ? blend->weights : by_size;
    const double scale = opinion->has_evidence ? 3.0 / closest : 0.0;
    for (int32_t k = 0; k < classes->n; k++) {
        double *const view = opinion->views[k];
        view[1] *= scale;
        opinion->scores[k] =
            classes->sizes[k] > 0.0 ? w[0] * view[0] + w[1] * view[1] + w[2] * view[2] : -INFINITY;
    }
    opinion->best = cts_probabilities(opinion->scores, classes->n, opinion->probabilities);
}

void cts_fit_blend(cts_blend *blend, const cts_classes *classes, const cts_opinion *opinion,
                   const int32_t *labels, int64_t n_labels) {
    const double *const p = opinion->probabilities;
    int32_t target = labels[0];
    for (int64_t j = 1; j < n_labels; j++)
        if (p[labels[j]] > p[target]) target = labels[j];
    if (!(p[target] > 0.0)) return;

    double mean[CTS_VIEWS] = {0}, moment[CTS_VIEWS][CTS_VIEWS] = {{0}}, step[CTS_VIEWS] = {0};
    for (int32_t k = 0; k < classes->n; k++) {
        for (int a = 0; a < CTS_VIEWS; a++) {
            const double weighted = p[k] * opinion->views[k][a];
            mean[a] += weighted;
            for (int b = 0; b < CTS_VIEWS; b++) moment[a][b] += weighted * opinion->views[k][b];
        }
    }
    const double fading = 1.0 / clip(20.0 + 0.2 * blend->age++, 0.0, 1000.0);
    double (*const h)[CTS_VIEWS] = blend->curvature;
    for (int a = 0; a < CTS_VIEWS; a++)
        for (int b = 0; b < CTS_VIEWS; b++)
            h[a][b] = (1.0 - fading) * h[a][b] + (moment[a][b] - mean[a] * mean[b]);
    for (int sweep = 0; sweep < 4; sweep++) {
        for (int a = 0; a < CTS_VIEWS; a++) {
            double slope = opinion->views[target][a] - mean[a];
            for (int b = 0; b < CTS_VIEWS; b++)
                if (b != a) slope -= h[a][b] * step[b];
            const double w = blend->weights[a], free = slope / (fabs(h[a][a]) + STIFFNESS);
            step[a] = clip(clip(free, -LONGEST_STEP, LONGEST_STEP), LOWEST[a] - w, HIGHEST[a] - w);
        }
    }
    for (int a = 0; a < CTS_VIEWS; a++) blend->weights[a] += step[a];
}

int32_t cts_gradient(const cts_classes *classes, cts_opinion *opinion, const int32_t *labels,
                     int64_t n_labels, double lead, int32_t *moved, float *gradients,
                     double *surprise) {
    double *const scores = opinion->scores, *const p = opinion->probabilities, own = 0.0;
    for (int32_t k = 0; k < classes->n; k++)
        scores[k] = classes->sizes[k] > 0.0 ? 2.0 * opinion->views[k][0] : -INFINITY;
    for (int64_t j = 0; j < n_labels; j++)
        scores[labels[j]] = 2.0 * opinion->views[labels[j]][0] + lead;
    int32_t n_rivals = -1;
    for (int32_t k = 0; k < classes->n; k++) n_rivals += scores[k] > -INFINITY;
    scores[classes->n] = 0.0;
    cts_probabilities(scores, classes->n + (n_rivals == 0), p);
    for (int64_t j = 0; j < n_labels; j++) own += p[labels[j]];
    for (int64_t j = 0; j < n_labels; j++) p[labels[j]] -= p[labels[j]] / own;

    int32_t n = 0;
    *surprise = 0.0;
    for (int32_t k = 0; k < classes->n; k++) {
        *surprise += p[k] * p[k];
        moved[n] = k;
        gradients[n] = (float)-p[k];
        n += fabs(p[k]) >= SMALLEST_GRADIENT;
    }
    return n;
}
