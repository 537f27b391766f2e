/* Fuzz cautious_maxi_load, past its checksum, and use whatever it accepts. */
#include "mended.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t *bytes = mended(data, size);
    cautious_maxi *model;
    const cautious_simd simd = size % 16 < 8 ? CAUTIOUS_SIMD_OFF : cautious_detect_simd();
    const cautious_status status = cautious_maxi_load(bytes, size, simd, &model);
    free(bytes);
    if (status != CAUTIOUS_OK) return 0;

    const int64_t indices[] = {0, 1, 2, 3, 5, 7, 8, 9, 11, 500};
    const double values[] = {1, 2, 3, 1, 0, 9, 1, 1, 4, 1};
    const cautious_document document = {10, indices, values};
    cautious_decision decision;
    int32_t label;
    if (cautious_maxi_decide(model, &document, &decision) != CAUTIOUS_OK) abort();
    if (decision.label >= 0 && !cautious_maxi_class_name(model, decision.label)) abort();
    if (cautious_maxi_add_class(model, "new", 0, &label) == CAUTIOUS_OK)
        cautious_maxi_learn(model, &document, &label, 1);
    cautious_maxi_merge(model, model);
    double *scores = malloc((size_t)cautious_maxi_n_classes(model) * sizeof *scores);
    if (cautious_maxi_score(model, &document, &decision, scores) != CAUTIOUS_OK) abort();
    free(scores);
    cautious_maxi_free(model);
    return 0;
}
