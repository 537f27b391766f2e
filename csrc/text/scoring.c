#include "scoring.h"

#include "../core/classes.h"
#include "calibration.h"
#include "votes.h"
#include "weights.h"

cautious_status cts_lay_out_findings(cts_buffer *buffer, int64_t width, cts_findings *found) {
    const uint64_t each = 2 * sizeof(double) + sizeof(cts_views) + 4 * sizeof(float);
    double *const memory = cts_reserve(buffer, (uint64_t)width * each);
    if (!memory) return CAUTIOUS_NO_MEMORY;
    found->prediction.scores = memory, found->prediction.probabilities = memory + width;
    found->prediction.views = (cts_views *)(memory + 2 * width);
    found->prediction.n_views = CTS_WORD_VIEWS;
    found->sums = (float *)(memory + (2 + CTS_VIEWS) * width);
    return CAUTIOUS_OK;
}

void cts_sum_terms(cautious_simd simd, const cts_text_model *model, cts_reading *reading,
                   cts_findings *found) {
    cts_find_rows(simd, &model->lexicon, reading);
    cts_weigh(simd, &model->lexicon, *model->total, *model->unit, reading);
    cts_sum_planes(simd, &model->lexicon, reading, found->sums);
}

void cts_pick_class(cautious_simd simd, const cts_text_model *model, const cts_reading *reading,
                    cts_findings *found) {
    const cts_classes *const classes = &model->classes;
    cts_prediction *const prediction = &found->prediction;
    cts_blend_views(simd, model->weights, classes, found->sums, model->lexicon.width, *model->unit,
                    prediction);
    const double doubt = cts_uncertainty(model->shifts, classes, prediction);
    const double dissent = cts_dissent(&model->lexicon, reading, prediction->best, *model->unit);
    found->uncertainty = dissent > doubt ? dissent : doubt;
    const int has_grounds = cts_has_clue(reading, prediction) && prediction->has_evidence;
    found->lacks = !cts_is_ready(classes->sizes, model->declared, classes->n) ? CAUTIOUS_UNTRAINED
                   : has_grounds ? CAUTIOUS_TRUSTED
                                 : CAUTIOUS_NO_EVIDENCE;
}

void cts_recognise(cautious_simd simd, const cts_text_model *model, const cts_reader *reader,
                   cts_findings *found) {
    const cts_reading *const reading = &reader->reading;
    cts_reading text = *reading;
    if (text.n_of_text) text.terms.n = text.n_of_text;
    cts_sketch(simd, &model->lexicon, &text, &reader->tokens, found->prediction.best,
               model->sketches, model->n_sketches, &found->sketches);
    found->familiarity =
        cts_familiarity(simd, &model->lexicon, reading, &model->classes, &found->prediction);
    const int has_its_fingerprint = reading->terms.n && reading->rows[reading->terms.n - 1];
    found->is_repeat = has_its_fingerprint ||
                       cts_is_near_copy(&found->sketches, model->sketches, model->n_sketches);
}

cautious_reason cts_reason(const cts_cuts *cuts, const cts_classes *classes,
                           const cts_findings *found, double uncertainty) {
    if (found->lacks) return found->lacks;
    /* The cuts were found on records of float32. */
    const float doubt = (float)uncertainty, familiarity = (float)found->familiarity;
    const int64_t best = found->prediction.best;
    const int is_unsure = doubt > cuts->uncertainty[found->is_repeat];
    if (familiarity < cuts->familiarity[is_unsure]) return CAUTIOUS_UNFAMILIAR;
    if (is_unsure) return CAUTIOUS_UNSURE;
    if (doubt > cuts->by_class[best < cuts->n_by_class ? best : cuts->n_by_class - 1])
        return CAUTIOUS_CLASS_TARGET;
    double *const probabilities = found->prediction.scores;
    if (cuts->n_ceilings) cts_spread(classes, &found->prediction, uncertainty, probabilities);
    for (int64_t k = 0; k < cuts->n_ceilings && k < classes->n; k++)
        if (k != best && cuts->ceilings[k] < 1 && probabilities[k] >= cuts->ceilings[k])
            return CAUTIOUS_CLASS_TARGET;
    return CAUTIOUS_TRUSTED;
}
