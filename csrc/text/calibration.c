#include "calibration.h"

#include <math.h>

#define MIN_COUNT 120.0
#define MAX_COUNT 500.0
#define MIN_SLOPE 0.3

static const double KNOTS[CTS_KNOTS] = {0.0, 0.04, 0.12, 0.24, 0.38, 0.52, 0.68, 0.84, 1.0};

static inline double raw_uncertainty(const cts_prediction *prediction) {
    return 1.0 - prediction->probabilities[prediction->best];
}

/* The knot below a raw uncertainty, and in *fraction how far it is on the way to the next. */
static inline int segment(double raw, double *fraction) {
    int knot = 0;
    while (knot < CTS_KNOTS - 2 && raw >= KNOTS[knot + 1]) knot++;
    *fraction = (raw - KNOTS[knot]) / (KNOTS[knot + 1] - KNOTS[knot]);
    return knot;
}

static inline double curve_at(const double *shifts, double raw, int below, double fraction) {
    return raw + (1.0 - fraction) * shifts[below] + fraction * shifts[below + 1];
}

static inline int32_t n_learned(const cts_classes *classes) {
    int32_t n = 0;
    for (int32_t k = 0; k < classes->n; k++) n += classes->sizes[k] > 0.0;
    return n;
}

double cts_uncertainty(const double *shifts, const cts_classes *classes,
                       const cts_prediction *prediction) {
    if (prediction->best < 0) return 1.0;
    const double raw = raw_uncertainty(prediction);
    if (!prediction->has_evidence) return raw;
    double fraction;
    const int below = segment(raw, &fraction);
    const double curve = curve_at(shifts, raw, below, fraction);
    const double limit = raw + 0.9 * (1.0 - 1.0 / n_learned(classes) - raw);
    return fmin(fmax(curve, 0.0), limit);
}

void cts_calibrated_probabilities(const cts_classes *classes, const cts_prediction *prediction,
                                  double uncertainty, double *probabilities) {
    const double *const p = prediction->probabilities;
    double rest = 0.0;
    double second = 0.0;
    for (int32_t k = 0; k < classes->n; k++) {
        probabilities[k] = 0.0;
        if (k == prediction->best) continue;
        rest += p[k];
        second = p[k] > second ? p[k] : second;
    }
    if (rest > 0.0) {
        const double equal_share = uncertainty / (n_learned(classes) - 1);
        const double scale = uncertainty / rest;
        const double limit = equal_share + 0.99 * (1.0 - uncertainty - equal_share);
        const double runner_up = second * scale;
        const int is_too_high = runner_up > limit && runner_up > equal_share;
        const double kept = is_too_high ? (limit - equal_share) / (runner_up - equal_share) : 1.0;
        for (int32_t k = 0; k < classes->n; k++)
            if (p[k] > 0.0) probabilities[k] = kept * scale * p[k] + (1.0 - kept) * equal_share;
    }
    if (prediction->best >= 0) probabilities[prediction->best] = 1.0 - uncertainty;
}

static inline double max_fall(int knot) {
    return (1.0 - MIN_SLOPE) * (KNOTS[knot + 1] - KNOTS[knot]);
}

void cts_recalibrate(double *shifts, double *counts, const cts_prediction *prediction,
                     int32_t is_wrong) {
    if (prediction->best < 0) return;
    double fraction;
    const double raw = raw_uncertainty(prediction);
    const int below = segment(raw, &fraction);
    const double residual = is_wrong - curve_at(shifts, raw, below, fraction);
    for (int knot = below; knot <= below + 1; knot++) {
        const double weight = knot == below ? 1.0 - fraction : fraction;
        counts[knot] = fmin(counts[knot] + 0.3 * weight, MAX_COUNT);
        shifts[knot] += weight * residual / (counts[knot] + MIN_COUNT);
    }
    for (int knot = below; knot >= 0; knot--)
        shifts[knot] = fmin(shifts[knot], shifts[knot + 1] + max_fall(knot));
    shifts[0] = fmax(shifts[0], 0.0);
    for (int knot = 0; knot < CTS_KNOTS - 1; knot++)
        shifts[knot + 1] = fmax(shifts[knot + 1], shifts[knot] - max_fall(knot));
}
