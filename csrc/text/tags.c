#include "tags.h"

#include <math.h>

#include "arithmetic.h"

#define MIN_COUNTED_PROBABILITY 0.05
#define BOOST 40.0
#define FEW_LABELS 8.0
#define RARE_SHARE 0.01
#define BIAS_RATE 0.2
#define SHIFT_WINDOW 50.0
#define SHIFT_RIDGE 3.0
#define THRESHOLD_WINDOW 400.0
#define THRESHOLD_PRIOR 10.0
#define MIN_THRESHOLD 0.1

void cts_tag_priors(const cts_classes *classes, double total, double unit, double *odds) {
    for (int32_t k = 0; k < classes->n; k++) {
        const double mass = classes->masses[k];
        const double rest = total > mass ? total - mass : 0.0;
        odds[k] = 0.693 * cts_rough_log2(mass + 0.5 * unit, rest + 0.5 * unit);
    }
}

void cts_blend_tags(const double *w, const cts_classes *classes, const cts_tag *tags,
                    const float *sums, int64_t width, double unit, cts_prediction *prediction) {
    double highest_cosine = 0.0;
    double highest = -INFINITY;
    double top = 0.0;
    double *const scores = prediction->scores;
    for (int32_t k = 0; k < classes->n; k++) {
        double *const view = prediction->views[k];
        view[0] = 0.5 * (sums[1 + k] * (8.0 / unit) + scores[k] + tags[k].bias);
        view[1] = classes->norms[k] > 0.0 ? sums[width + 1 + k] / sqrt(classes->norms[k]) : 0.0;
        highest_cosine = view[1] > highest_cosine ? view[1] : highest_cosine;
        highest = classes->sizes[k] > 0.0 && view[0] > highest ? view[0] : highest;
    }
    const double scale = cts_profile_scale(highest_cosine, prediction);
    prediction->best = -1;
    for (int32_t k = 0; k < classes->n; k++) {
        double *const view = prediction->views[k];
        view[1] *= scale;
        view[2] = classes->sizes[k] > 0.0 ? view[0] - highest : 0.0;
        if (prediction->has_evidence)
            scores[k] = w[0] * view[0] + w[1] * (view[1] - 3.0) + w[2] * view[2] + tags[k].shift;
        if (prediction->has_evidence && prediction->n_views == CTS_VIEWS)
            scores[k] += w[3] * view[3] + w[4] * view[4];
        prediction->probabilities[k] = classes->sizes[k] > 0.0 ? cts_logistic(scores[k]) : 0.0;
        if (prediction->probabilities[k] > top)
            top = prediction->probabilities[prediction->best = k];
    }
}

int32_t cts_decide_tags(const cts_classes *classes, const cts_tag *tags, cts_prediction *prediction,
                        cts_tag_decision *decisions, double *uncertainty) {
    double hits = 0.0;
    double claims = 0.0;
    double all_right = prediction->best >= 0;
    for (int32_t k = 0; k < classes->n; k++) {
        hits += tags[k].hits;
        claims += tags[k].claims;
    }
    const double shared = (hits + 1.5) / (claims + 3.0);
    int32_t n = 0;
    for (int32_t k = 0; k < classes->n; k++) {
        const double by_tag =
            (tags[k].hits + THRESHOLD_PRIOR * shared) / (tags[k].claims + THRESHOLD_PRIOR);
        const double p = prediction->probabilities[k];
        prediction->scores[k] = cts_clip(0.5 * (by_tag + shared), MIN_THRESHOLD, 0.5);
        const int is_yes = p >= prediction->scores[k];
        const double chance_wrong = is_yes ? 1.0 - p : p;
        all_right *= 1.0 - chance_wrong;
        decisions[n] = (cts_tag_decision){(float)k, (float)chance_wrong, (float)is_yes, 0.0f};
        n += p >= MIN_COUNTED_PROBABILITY || k == prediction->best;
    }
    *uncertainty = 1.0 - all_right;
    return n;
}

void cts_fit_tags(double *weights, double *curvature, double *age, const cts_classes *classes,
                  cts_tag *tags, const cts_prediction *prediction, const float *truth) {
    const int n = prediction->n_views;
    double slopes[CTS_VIEWS] = {0};
    double hessian[CTS_VIEWS * CTS_VIEWS] = {0};
    for (int32_t k = 0; k < classes->n; k++) {
        if (!(classes->sizes[k] > 0.0)) continue;
        cts_tag *const tag = tags + k;
        const double *const raw = prediction->views[k];
        const double view[] = {raw[0], raw[1] - 3.0, raw[2], raw[3], raw[4]};
        const double p = prediction->probabilities[k];
        const double residual = truth[k] - p;
        const double variance = p * (1.0 - p);
        for (int a = 0; a < n; a++) {
            slopes[a] += residual * view[a];
            for (int b = 0; b < n; b++) hessian[n * a + b] += variance * view[a] * view[b];
        }
        tag->shift_curvature = tag->shift_curvature * (1.0 - variance / SHIFT_WINDOW) + variance;
        tag->shift += residual / (tag->shift_curvature + SHIFT_RIDGE);
        const double is_yes = p >= prediction->scores[k];
        const double claims = is_yes + truth[k];
        tag->hits = tag->hits * (1.0 - claims / THRESHOLD_WINDOW) + is_yes * truth[k];
        tag->claims = tag->claims * (1.0 - claims / THRESHOLD_WINDOW) + claims;
    }
    cts_step_blend(weights, curvature, age, n, slopes, hessian);
}

int32_t cts_tag_gradient(const cts_classes *classes, cts_tag *tags,
                         const cts_prediction *prediction, const float *truth, double n_learned,
                         int32_t *moved, float *gradients, double *squared_norm) {
    int32_t n = 0;
    *squared_norm = 0.0;
    for (int32_t k = 0; k < classes->n; k++) {
        if (!(classes->sizes[k] > 0.0 || truth[k] > 0.0f)) continue;
        const double residual = truth[k] - cts_logistic(2.0 * prediction->views[k][0]);
        const double size = classes->sizes[k];
        const double share = (size + 1.0) / (n_learned + 1.0);
        const double boost =
            1.0 + truth[k] * BOOST / ((size + FEW_LABELS) * (1.0 + share / RARE_SHARE));
        *squared_norm += residual * residual;
        tags[k].bias_squares += residual * residual;
        tags[k].bias += BIAS_RATE * residual / sqrt(1.0 + tags[k].bias_squares);
        moved[n] = k;
        gradients[n] = (float)(residual * boost);
        n += fabs(residual) >= CTS_MIN_GRADIENT;
    }
    return n;
}
