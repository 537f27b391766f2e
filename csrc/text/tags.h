/* From a text model's evidence to a yes or a no for each tag. _reference/text/tags.py says why. */
#ifndef CTS_TAGS_H
#define CTS_TAGS_H

#include "blend.h"

typedef struct { /* kernels/_tables.py's TAG */
    double bias, bias_squares, shift, shift_curvature, hits, claims;
} cts_tag;

typedef struct { /* kernels/_thresholds.py's TAG_DECISION */
    float tag, uncertainty, is_yes, is_trusted;
} cts_tag_decision;

/* Each tag's log odds, before a document is read. */
void cts_tag_priors(const cts_classes *classes, double total, double unit, double *odds);

/* Form a prediction from the sums of cts_sum_planes. Its `has_evidence` is set already, and its
 * scores are the priors. */
void cts_blend_tags(const double *weights, const cts_classes *classes, const cts_tag *tags,
                    const float *sums, int64_t width, double unit, cts_prediction *prediction);

/* Write the tag decisions that are not obvious, and return how many. Sets the chance that any yes
 * or no is wrong, and each tag's threshold in place of its score. */
int32_t cts_decide_tags(const cts_classes *classes, const cts_tag *tags, cts_prediction *prediction,
                        cts_tag_decision *decisions, double *uncertainty);

/* Fit the blend, the shifts and the thresholds. `truth` is 1 or 0 for each tag, and the prediction
 * has been through cts_decide_tags. */
void cts_fit_tags(double *weights, double *curvature, double *age, const cts_classes *classes,
                  cts_tag *tags, const cts_prediction *prediction, const float *truth);

/* Move the biases, and give the linear model's gradient as cts_linear_gradient does. */
int32_t cts_tag_gradient(const cts_classes *classes, cts_tag *tags,
                         const cts_prediction *prediction, const float *truth, double n_learned,
                         int32_t *moved, float *gradients, double *squared_norm);

#endif
