/* The C model of texts, without Python: test_text FOLDER_OF_SAVED_MODELS */
#include "checks.h"

static const char *const TEXTS[] = {"red thing3 part9", "GREEN thing1 part1 CAF\xC3\x89",
                                    "blue thing2 \xE6\x9D\xB1\xE4\xBA\xAC part4"};
static const char *const NAMES[] = {"red", "green", "blue"};

static cautious_status score(const cautious_text *model, const char *text,
                             cautious_text_decision *decision, double *probabilities) {
    return cautious_text_score(model, text, strlen(text), decision, probabilities);
}

static void test_scoring(const uint8_t *saved, size_t size, cautious_simd simd) {
    cautious_text *model, *plain;
    OK(cautious_text_load(saved, size, simd, &model));
    OK(cautious_text_load(saved, size, CAUTIOUS_SIMD_OFF, &plain));
    const int32_t n = cautious_text_n_classes(model);
    CHECK(!cautious_text_class_name(model, -1) && !cautious_text_class_name(model, n));
    cautious_text_decision decision;
    double probabilities[300], other[300];
    for (int i = 0; i < 3; i++) {
        OK(score(plain, TEXTS[i], &decision, other));
        OK(score(model, TEXTS[i], &decision, probabilities));
        CHECK(!strcmp(cautious_text_class_name(model, decision.label), NAMES[i]));
        NEAR(probabilities[decision.label], 1 - decision.uncertainty);
        double total = 0;
        for (int32_t k = 0; k < n; k++) {
            total += probabilities[k];
            NEAR(probabilities[k], other[k]);
        }
        NEAR(total, 1);
    }
    OK(cautious_text_score(model, NULL, 0, &decision, NULL));
    CHECK(decision.abstain == 1 && decision.reason == CAUTIOUS_NO_EVIDENCE);
    OK(score(model, "\xFFred\xC3thing3\xE6\x9Dpart9\xF0", &decision, probabilities));
    OK(score(model, TEXTS[0], &decision, other));
    CHECK(!memcmp(probabilities, other, (size_t)n * sizeof *probabilities));
    cautious_text_free(model);
    cautious_text_free(plain);
    cautious_text_free(NULL);
}

static void test_failed_allocations(const uint8_t *saved, size_t size) {
    cautious_text *model;
    UNTIL_IT_FITS(cautious_text_load(saved, size, CAUTIOUS_SIMD_OFF, &model),
                  CHECK(!model && !n_live))
    const long n_of_model = n_live;
    cautious_text_decision decision = {.label = -2};
    UNTIL_IT_FITS(score(model, TEXTS[2], &decision, NULL),
                  CHECK(decision.label == -2 && n_live == n_of_model))
    cautious_text_free(model);
}

static void test_refusals(const char *folder) {
    const struct {
        const char *name;
        cautious_status status;
    } files[] = {{"format-1/TextClassifier", CAUTIOUS_OLDER_FILE},
                 {"format-2/TextClassifier-records", CAUTIOUS_UNSUPPORTED},
                 {"format-2/vectors/TextClassifier", CAUTIOUS_UNSUPPORTED},
                 {"format-2/TextTagger", CAUTIOUS_UNSUPPORTED},
                 {"format-1/MaxI", CAUTIOUS_UNSUPPORTED}};
    cautious_text *model;
    size_t size;
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        const uint8_t *const saved = read_file(folder, files[i].name, &size);
        CHECK(cautious_text_load(saved, size, CAUTIOUS_SIMD_OFF, &model) == files[i].status);
        CHECK(!model);
    }
    uint8_t *const saved = read_file(folder, "format-2/TextClassifier", &size);
    CHECK(cautious_text_load(saved, size, (cautious_simd)7, &model) == CAUTIOUS_BAD_ARGUMENT);
    for (size_t at = 12; at < size; at += 61) {
        CHECK(cautious_text_load(saved, at, CAUTIOUS_SIMD_OFF, &model) == CAUTIOUS_BAD_FILE);
        saved[at] ^= 0x10;
        CHECK(cautious_text_load(saved, size, CAUTIOUS_SIMD_OFF, &model) == CAUTIOUS_BAD_FILE);
        saved[at] ^= 0x10;
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    const char *const names[] = {"format-2/TextClassifier", "format-2/TextClassifier-lists"};
    for (int i = 0; i < 2; i++) {
        size_t size;
        const uint8_t *const saved = read_file(argv[1], names[i], &size);
        test_scoring(saved, size, cautious_detect_simd());
        test_failed_allocations(saved, size);
    }
    test_refusals(argv[1]);
    CHECK(n_live == 0);
    printf("passed, with texts\n");
    return 0;
}
