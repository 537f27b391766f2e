/* Fuzz cautious_text_load, past its checksum, and score with whatever it accepts. */
#include "mended.h"

enum { TAIL_BYTES = 600 }; /* bytes from the end of the file, which serve as one more text */

static void score(const cautious_text *model, const char *text, size_t size) {
    const int32_t n = cautious_text_n_classes(model);
    double *probabilities = malloc((size_t)n * sizeof *probabilities);
    cautious_text_decision decision;
    const cautious_status status = cautious_text_score(model, text, size, &decision, probabilities);
    if (status == CAUTIOUS_OK) {
        if (decision.label < 0 ? !decision.abstain
                               : !cautious_text_class_name(model, decision.label))
            abort();
        if (!(decision.uncertainty >= 0 && decision.uncertainty <= 1)) abort();
        for (int32_t k = 0; k < n; k++)
            if (!(probabilities[k] > -1e-9 && probabilities[k] < 1 + 1e-9)) abort();
    } else if (status != CAUTIOUS_OLDER_TOKENIZER) abort();
    free(probabilities);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t *bytes = mended(data, size);
    cautious_text *model;
    const cautious_simd simd = size % 16 < 8 ? CAUTIOUS_SIMD_OFF : cautious_detect_simd();
    const cautious_status status = cautious_text_load(bytes, size, simd, &model);
    free(bytes);
    if (status != CAUTIOUS_OK) return 0;

    const char *const texts[] = {"", "one",
                                 "red thing0 part0 caf\xC3\xA9 \xE6\x9D\xB1\xE4\xBA\xAC"
                                 "0",
                                 "green blue thing1 thing2 thing3 part1 part4 part9 unheard"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        score(model, texts[i], strlen(texts[i]));
    score(model, (const char *)data + size - TAIL_BYTES, TAIL_BYTES); /* no model is shorter */
    cautious_text_free(model);
    return 0;
}
