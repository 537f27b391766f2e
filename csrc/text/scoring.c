#include "scoring.h"

#include <math.h>

#include "../core/classes.h"
#include "calibration.h"
#include "lists.h"
#include "weights.h"

cautious_status cts_lay_out_assessment(cts_buffer *buffer, int64_t width,
                                       cts_assessment *assessment) {
    const uint64_t bytes_per_class = 2 * sizeof(double) + sizeof(cts_views) + 4 * sizeof(float);
    double *const memory = cts_reserve(buffer, (uint64_t)width * bytes_per_class);
    if (!memory) return CAUTIOUS_NO_MEMORY;
    assessment->prediction.scores = memory;
    assessment->prediction.probabilities = memory + width;
    assessment->prediction.views = (cts_views *)(memory + 2 * width);
    assessment->prediction.n_views = CTS_WORD_VIEWS;
    assessment->sums = (float *)(memory + (2 + CTS_VIEWS) * width);
    return CAUTIOUS_OK;
}

void cts_sum_terms(cautious_simd simd, const cts_text_model *model, cts_term_vector *document,
                   cts_assessment *assessment) {
    cts_find_rows(simd, &model->table, document);
    cts_set_tfidf(simd, &model->table, *model->total, *model->unit, document);
    cts_sum_planes(simd, &model->table, document, assessment->sums);
}

void cts_pick_class(cautious_simd simd, const cts_text_model *model,
                    const cts_term_vector *document, cts_assessment *assessment) {
    const cts_classes *const classes = &model->classes;
    cts_prediction *const prediction = &assessment->prediction;
    cts_blend_views(simd, model->weights, classes, assessment->sums, model->table.width,
                    *model->unit, prediction);
    const double calibrated = cts_uncertainty(model->shifts, classes, prediction);
    const double disagreement =
        cts_label_disagreement(&model->table, document, prediction->best, *model->unit);
    assessment->uncertainty = disagreement > calibrated ? disagreement : calibrated;
    const int has_evidence =
        prediction->has_evidence &&
        (cts_is_informative(document, prediction) || *model->accepts_subwords != 0);
    if (!cts_is_ready(classes->sizes, model->declared, classes->n))
        assessment->forced_reason = CAUTIOUS_UNTRAINED;
    else assessment->forced_reason = has_evidence ? CAUTIOUS_TRUSTED : CAUTIOUS_NO_EVIDENCE;
}

/* The share of a document's squared length that a class has seen. */
static CTS_INLINE void sum_seen(const cts_term_table *table, const cts_term_vector *document,
                                int32_t best, double *share) {
    double all[CTS_BLOCK] = {0};
    double seen[CTS_BLOCK] = {0};
    const int64_t n = document->n_text_terms ? document->n_text_terms : document->terms.n;
    for (int64_t i = 0; i < n; i += CTS_BLOCK) {
        float roots[CTS_BLOCK];
        const int live = n - i < CTS_BLOCK ? (int)(n - i) : CTS_BLOCK;
        if (!table->lists.spans)
            for (int j = 0; j < CTS_BLOCK; j++)
                roots[j] = cts_term_row(table, document->rows[i + j])[table->stride + 1 + best];
        else
            for (int j = 0; j < CTS_BLOCK; j++) {
                const float *const root = cts_cell(table, document->rows[i + j], 1, best);
                roots[j] = root ? *root : 0.0f;
            }
        CTS_LANES
        for (int j = 0; j < CTS_BLOCK; j++) {
            const float tfidf = document->tfidf[i + j];
            const float square = j < live ? tfidf * tfidf : 0.0f;
            all[j] += square;
            seen[j] += roots[j] > 0.0f ? square : 0.0f;
        }
    }
    *share = cts_block_total(seen) / cts_block_total(all);
}

CTS_AT_EACH_WIDTH(share_seen,
                  (const cts_term_table *table, const cts_term_vector *document, int32_t best,
                   double *share),
                  sum_seen(table, document, best, share))

/* Low for a document that is unlike those learned. */
static double ood_score_of_words(cautious_simd simd, const cts_text_model *model,
                                 const cts_term_vector *document, const cts_classes *classes,
                                 const cts_prediction *prediction) {
    const int32_t best = prediction->best;
    if (best < 0 || !prediction->has_evidence || !document->terms.n) return 0.0;
    double share;
    double linear = -INFINITY;
    double profile = 0.0;
    CTS_WIDEST(simd, share_seen)(&model->table, document, best, &share);
    for (int32_t k = 0; k < classes->n; k++) {
        const double *const view = prediction->views[k];
        if (k == best || !(classes->sizes[k] > 0.0)) continue;
        linear = view[0] > linear ? view[0] : linear;
        profile = view[1] > profile ? view[1] : profile;
    }
    const double lead = 0.75 * prediction->views[best][0] - (linear > -INFINITY ? 0.5 * linear : 0);
    return 4.0 * log(share + 0.02) + (*model->ignores_lead != 0 ? 0.0 : lead) - 4.0 / 3.0 * profile;
}

void cts_assess_novelty(cautious_simd simd, const cts_text_model *model, const cts_reader *reader,
                        cts_assessment *assessment) {
    const cts_term_vector *const document = &reader->document;
    cts_term_vector text = *document;
    if (text.n_text_terms) text.terms.n = text.n_text_terms;
    cts_sketch(simd, &model->table, &text, &reader->tokens, assessment->prediction.best,
               model->sketches, model->n_sketches, &assessment->sketches);
    assessment->ood_score =
        ood_score_of_words(simd, model, document, &model->classes, &assessment->prediction);
    const int has_its_fingerprint = document->terms.n && document->rows[document->terms.n - 1];
    assessment->is_repeat =
        has_its_fingerprint ||
        cts_is_near_duplicate(&assessment->sketches, model->sketches, model->n_sketches);
}

cautious_reason cts_reason(const cts_thresholds *thresholds, const cts_classes *classes,
                           const cts_assessment *assessment, double uncertainty) {
    if (assessment->forced_reason) return assessment->forced_reason;
    /* The thresholds were chosen on records of float32. */
    const float rounded = (float)uncertainty;
    const float ood_score = (float)assessment->ood_score;
    const int64_t best = assessment->prediction.best;
    const int is_unsure = rounded > thresholds->uncertainty[assessment->is_repeat];
    if (ood_score < thresholds->ood_score[is_unsure]) return CAUTIOUS_UNFAMILIAR;
    if (is_unsure) return CAUTIOUS_UNSURE;
    if (rounded >
        thresholds->by_class[best < thresholds->n_by_class ? best : thresholds->n_by_class - 1])
        return CAUTIOUS_CLASS_TARGET;
    double *const probabilities = assessment->prediction.scores;
    if (thresholds->n_miss_probability)
        cts_calibrated_probabilities(classes, &assessment->prediction, uncertainty, probabilities);
    for (int64_t k = 0; k < thresholds->n_miss_probability && k < classes->n; k++)
        if (k != best && thresholds->miss_probability[k] < 1 &&
            probabilities[k] >= thresholds->miss_probability[k])
            return CAUTIOUS_CLASS_TARGET;
    return CAUTIOUS_TRUSTED;
}
