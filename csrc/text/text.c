/* Scoring with a loaded TextClassifier. */
#include "text.h"

#include "calibration.h"

void cautious_text_free(cautious_text *model) {
    if (!model) return;
    for (cts_block *block = model->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    free(model);
}

int32_t cautious_text_n_classes(const cautious_text *model) { return model->fitted.classes.n; }

const char *cautious_text_class_name(const cautious_text *model, int32_t label) {
    return label >= 0 && label < model->fitted.classes.n ? model->names[label] : NULL;
}

static int is_ascii(const uint8_t *bytes, size_t size) {
    uint8_t any = 0;
    for (size_t i = 0; i < size; i++) any |= bytes[i];
    return any < 0x80;
}

static void decide_on_terms(const cautious_text *model, cts_reader *reader,
                            cts_assessment *assessment, cautious_text_decision *decision,
                            double *probabilities) {
    const cts_text_model *const fitted = &model->fitted;
    cts_add_fingerprint(model->simd, &reader->document.terms);
    cts_sum_terms(model->simd, fitted, &reader->document, assessment);
    cts_pick_class(model->simd, fitted, &reader->document, assessment);
    cts_assess_novelty(model->simd, fitted, reader, assessment);
    const cautious_reason reason =
        cts_reason(&model->thresholds, &fitted->classes, assessment, assessment->uncertainty);
    const int32_t best = assessment->prediction.best;
    *decision =
        (cautious_text_decision){best < 0 ? -1 : model->label_of[best], reason != CAUTIOUS_TRUSTED,
                                 reason, assessment->uncertainty};
    if (!probabilities) return;
    cts_calibrated_probabilities(&fitted->classes, &assessment->prediction, assessment->uncertainty,
                                 assessment->prediction.scores);
    for (int32_t k = 0; k < fitted->classes.n; k++)
        probabilities[k] = assessment->prediction.scores[model->order[k]];
}

cautious_status cautious_text_score(const cautious_text *model, const char *text, size_t size,
                                    cautious_text_decision *decision, double *probabilities) {
    if (size > CAUTIOUS_MAX_TEXT) return CAUTIOUS_TOO_LARGE;
    const uint8_t *const bytes = (const uint8_t *)(size ? text : "");
    const cts_text input = {bytes, (int64_t)size, model->tokenizer, is_ascii(bytes, size), NULL, 0};
    if (input.tokenizer == 1 && !input.is_ascii) return CAUTIOUS_OLDER_TOKENIZER;
    cts_reader reader = {0};
    cts_assessment assessment = {0};
    cts_buffer buffer = {0};
    cautious_status status = cts_read_tokens(model->simd, &input, CAUTIOUS_MAX_TEXT, &reader);
    if (status == CAUTIOUS_OK)
        status = cts_read_terms(model->simd, model->fitted.table.salt, &reader);
    if (status == CAUTIOUS_OK)
        status = cts_lay_out_assessment(&buffer, model->fitted.table.width, &assessment);
    if (status == CAUTIOUS_OK)
        decide_on_terms(model, &reader, &assessment, decision, probabilities);
    cts_free_reader(&reader);
    free(buffer.data);
    return status;
}
