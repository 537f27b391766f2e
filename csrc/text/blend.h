/* From a text model's evidence to probabilities. _reference/text/blend.py gives the reasons. */
#ifndef CTS_BLEND_H
#define CTS_BLEND_H

#include "../core/simd.h"

#define CTS_WORD_VIEWS 3
#define CTS_VIEWS 5 /* with an embedding */
#define CTS_MIN_LOG_ODDS (-30.0)
#define CTS_MIN_BEST_COSINE 0.3
#define CTS_MIN_GRADIENT 0.02

typedef double cts_views[CTS_VIEWS];

typedef struct {
    int32_t n;
    double *sizes, *masses, *norms;
} cts_classes;

/* What the model makes of one document. Each array has an entry for each class, and one spare. */
typedef struct {
    cts_views *views;
    double *scores, *probabilities;
    int32_t best; /* -1 if no class is learned */
    int32_t has_evidence;
    int32_t n_views;       /* and so many weights, with as many rows and columns of curvature */
    int32_t has_embedding; /* whether the last two views, which are set first, say anything */
} cts_prediction;

/* What brings the profiles' cosines to views. */
static inline double cts_profile_scale(double highest_cosine, const cts_prediction *prediction) {
    if (prediction->n_views == CTS_VIEWS && highest_cosine < CTS_MIN_BEST_COSINE)
        return 3.0 / CTS_MIN_BEST_COSINE;
    return highest_cosine > 0.0 ? 3.0 / highest_cosine : 0.0;
}

double cts_logistic(double odds);

/* Set the softmax of scores, of which some may be -infinity. Returns the first best, or -1. */
int32_t cts_probabilities(cautious_simd simd, const double *scores, int32_t n,
                          double *probabilities);

/* Form a prediction from the sums of cts_sum_planes. */
void cts_blend_views(cautious_simd simd, const double *weights, const cts_classes *classes,
                     const float *sums, int64_t width, double unit, cts_prediction *prediction);

/* A Newton step, from one document's slopes and curvature (`hessian`) of the log likelihood. */
void cts_step_blend(double *weights, double *curvature, double *age, int n, const double *slopes,
                    const double *hessian);

/* Move the blend toward a document's labels, unless none is learned yet. */
void cts_fit_blend(double *weights, double *curvature, double *age, const cts_classes *classes,
                   const cts_prediction *prediction, const int32_t *labels, int64_t n_labels);

/* The linear model's gradient, as the classes that it moves and how far; returns how many.
 * `lead` is added to the labels' scores. It overwrites the prediction's scores and probabilities.
 */
int32_t cts_linear_gradient(cautious_simd simd, const cts_classes *classes,
                            cts_prediction *prediction, const int32_t *labels, int64_t n_labels,
                            double lead, int32_t *moved, float *gradients, double *squared_norm);

#endif
