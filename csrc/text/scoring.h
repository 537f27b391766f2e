/* What a text model makes of a document: the steps that Cython and the C model share.
 * _reference/text/scoring.py and loop.py define them. */
#ifndef CTS_SCORING_H
#define CTS_SCORING_H

#include "familiarity.h"
#include "reader.h"

/* All that scoring reads of a model. */
typedef struct {
    cts_lexicon lexicon;
    cts_classes classes;
    const uint8_t *declared;
    double *weights, *shifts;   /* of the blend, and of the calibration */
    const double *unit, *total; /* the weight of a new document, and of all so far */
    int64_t *sketches, n_sketches;
} cts_text_model;

/* The Cuts of kernels/_cuts.py. There is at least one by class. */
typedef struct {
    const double *uncertainty, *familiarity, *by_class, *ceilings;
    int64_t n_by_class, n_ceilings;
} cts_cuts;

/* All that is found of a document. */
typedef struct {
    cts_prediction prediction;
    float *sums; /* as for cts_sum_planes */
    double uncertainty, familiarity;
    cautious_reason lacks; /* why the prediction has no grounds, if it has none */
    int32_t is_repeat;
    cts_sketches sketches;
} cts_findings;

/* Give the findings their arrays, for a table of this width. */
cautious_status cts_lay_out_findings(cts_buffer *buffer, int64_t width, cts_findings *found);

/* Look up a document's terms, weigh them, and set the sums. */
void cts_sum_terms(cautious_simd simd, const cts_text_model *model, cts_reading *reading,
                   cts_findings *found);

/* Whether the model knows a word of the document, or its sentence vector says anything. */
static inline int cts_has_clue(const cts_reading *reading, const cts_prediction *prediction) {
    return reading->n_known_words || (prediction->has_meaning && reading->terms.n);
}

/* From the sums, pick one class: set the prediction, its uncertainty and what it lacks. */
void cts_pick_class(cautious_simd simd, const cts_text_model *model, const cts_reading *reading,
                    cts_findings *found);

/* After a prediction, set the familiarity, the sketches, and whether it is a repeat. */
void cts_recognise(cautious_simd simd, const cts_text_model *model, const cts_reader *reader,
                   cts_findings *found);

/* Cuts.reasons, for a guess of this uncertainty. It may overwrite the prediction's scores. */
cautious_reason cts_reason(const cts_cuts *cuts, const cts_classes *classes,
                           const cts_findings *found, double uncertainty);

#endif
