/* What a text model makes of a document: the steps that Cython and the C model share.
 * _reference/text/scoring.py and classification.py define them. */
#ifndef CTS_SCORING_H
#define CTS_SCORING_H

#include "blend.h"
#include "duplicates.h"
#include "reader.h"

/* All that scoring reads of a model. */
typedef struct {
    cts_term_table table;
    cts_classes classes;
    const uint8_t *declared;
    double *weights, *shifts;   /* of the blend, and of the calibration */
    const double *unit, *total; /* the weight of a new document, and of all so far */
    const double *accepts_subwords; /* not 0 if they are evidence without any known word */
    const double *ignores_lead;     /* not 0 if OOD scores leave out the linear model's lead */
    int64_t *sketches, n_sketches;
} cts_text_model;

/* The Thresholds of kernels/_thresholds.py. There is at least one by class. */
typedef struct {
    const double *uncertainty, *ood_score, *by_class, *miss_probability;
    int64_t n_by_class, n_miss_probability;
} cts_thresholds;

/* All that scoring works out for one document. */
typedef struct {
    cts_prediction prediction;
    float *sums; /* as for cts_sum_planes */
    double uncertainty, ood_score;
    cautious_reason forced_reason; /* to abstain at any threshold, or CAUTIOUS_TRUSTED */
    int32_t is_repeat;
    cts_sketches sketches;
} cts_assessment;

/* Give an assessment its arrays, for a table of this width. */
cautious_status cts_lay_out_assessment(cts_buffer *buffer, int64_t width,
                                       cts_assessment *assessment);

/* Look up a document's terms, weight them, and set the sums. */
void cts_sum_terms(cautious_simd simd, const cts_text_model *model, cts_term_vector *document,
                   cts_assessment *assessment);

/* Whether the model knows a word of the document, or its embedding says anything. */
static inline int cts_is_informative(const cts_term_vector *document,
                                     const cts_prediction *prediction) {
    return document->n_known_words || (prediction->has_embedding && document->terms.n);
}

/* From the sums, pick one class: set the prediction, its uncertainty and any forced reason. */
void cts_pick_class(cautious_simd simd, const cts_text_model *model,
                    const cts_term_vector *document, cts_assessment *assessment);

/* After a prediction, set the OOD score, the sketches, and whether it is a repeat. */
void cts_assess_novelty(cautious_simd simd, const cts_text_model *model, const cts_reader *reader,
                        cts_assessment *assessment);

/* Thresholds.reasons, for a prediction of this uncertainty. It may overwrite the prediction's
 * scores. */
cautious_reason cts_reason(const cts_thresholds *thresholds, const cts_classes *classes,
                           const cts_assessment *assessment, double uncertainty);

#endif
