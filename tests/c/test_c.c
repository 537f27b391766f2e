/* The C, without Python, so that it can run on any processor: test_c FOLDER_OF_SAVED_MODELS */
#include "checks.h"
#include "core/archive.h"
#include "core/exponential.h"
#include "core/sampling.h"
#include "text/fold.h"
#include "text/terms.h"
#include "text/words.h"

static void test_kernels(cautious_simd simd) {
    const int64_t indptr[] = {0, 2, 3, 3};
    const int64_t indices[] = {1, 2, 0};
    const double weights[] = {2, 5, 7};
    int32_t labels[] = {0, 1, -1};
    double counts[6];
    cautious_links links = {3, 3, indptr, indices, 8, weights};
    OK(cautious_neighbor_counts(&links, labels, 2, NULL, 3, counts, 2));
    CHECK(!memcmp(counts, (double[]){0, 2, 7, 0, 0, 0}, sizeof counts));
    links.n_nodes = 2;
    CHECK(cautious_neighbor_counts(&links, labels, 2, NULL, 2, counts, 2) == CAUTIOUS_BAD_INDEX);

    OK(cautious_commit_top_k(labels, (double[]){0.5, 0.6, 0.9}, 3, 1));
    CHECK(labels[0] == -1 && labels[1] == 1 && labels[2] == -1);
    OK(cautious_sample_categorical((double[]){0.25, 0.75, 1, 0}, (double[]){0.25, 0.99}, 2, 2,
                                   labels));
    CHECK(labels[0] == 1 && labels[1] == 0);

    double mass[6] = {0};
    double sizes[2] = {0};
    double costs[2];
    double divergence;
    const cautious_document first = {2, (int64_t[]){0, 1}, (double[]){3, 1}};
    const cautious_document second = {2, (int64_t[]){1, 2}, (double[]){1, 1}};
    OK(cautious_update_counts(mass, sizes, 3, 2, &first, 1));
    OK(cautious_merge_costs(simd, mass, sizes, 3, 2, &second, costs));
    OK(cautious_js_divergence((double[]){0.75, 0.25, 0}, (double[]){0, 0.5, 0.5}, 3, 0.5,
                              &divergence));
    NEAR(2 * divergence, 1.25 * log(2) + 0.25 * log(2.0 / 3) + 0.5 * log(4.0 / 3));
    NEAR(costs[1], 2 * divergence);
    CHECK(costs[0] > 1e308);
}

static void test_the_exponential(void) {
    for (double x = 0; x > -800; x -= 0.0371)
        CHECK(fabs(cts_exp(x) - exp(x)) <= 3e-16 * exp(x) + 5e-324);
    CHECK(cts_exp(0) == 1 && cts_exp(-INFINITY) == 0);
}

/* The keys that tests/kernels/test_tokens.py pins for the Python backend. */
static void test_terms(cautious_simd simd) {
    static int32_t scratch[8192];
    uint8_t letters[256];
    int32_t edges[256], keys[64];
    float counts[64];
    cts_tokens tokens = {0, letters, edges, 0};
    cts_terms terms = {0, keys, counts};
    cts_split_ascii(simd, (const uint8_t *)"Banking, bank!", 14, &tokens);
    cts_count_terms(simd, &tokens, 12345, scratch, &terms);
    CHECK(tokens.n == 2 && terms.n == 12 && keys[0] == 1398222611 && keys[11] == -1347001069);

    /* Tokenizer 2 needs nothing from Python, and takes a malformed byte for a space. */
    const char text[] = "\xC4\xB0ZM\xC4\xB0R\xFF\xEF\xBC\xA3++";
    uint8_t folded[512];
    CHECK(cts_fold((const uint8_t *)text, sizeof text - 1, folded, 8) == -1);
    const int64_t n = cts_fold((const uint8_t *)text, sizeof text - 1, folded, sizeof folded);
    cts_split_words(simd, folded, n, &tokens);
    CHECK(tokens.n == 2 && edges[1] == 5 && edges[3] - edges[2] == 3);
    CHECK(!memcmp(letters, "izmir", 5) && !memcmp(letters + edges[2], "c++", 3));
}

enum { N_CLASSES = 140, N_COLUMNS = 2000 };

/* A made-up document. One in seven is too long for the model's stack. */
static cautious_document document_of(int number) {
    static int64_t indices[N_COLUMNS];
    static double values[N_COLUMNS];
    int64_t n = 0;
    for (int column = 0; column < N_COLUMNS; column++) {
        const double draw = cts_uniform((uint64_t)number, (uint64_t)column);
        if (draw > (column % N_CLASSES == number % N_CLASSES ? 0.7 : number % 7 ? 0.01 : 0.5))
            continue;
        indices[n] = column;
        values[n++] = floor(1000 * draw);
    }
    return (cautious_document){n, indices, values};
}

static cautious_status learn(cautious_maxi *model, int number) {
    char name[16];
    int32_t label;
    snprintf(name, sizeof name, "class %d", number % N_CLASSES);
    const cautious_document document = document_of(number);
    const cautious_status status = cautious_maxi_add_class(model, name, 0, &label);
    return status == CAUTIOUS_OK ? cautious_maxi_learn(model, &document, &label, 1) : status;
}

static cautious_maxi *trained(cautious_simd simd, int start, int stop) {
    cautious_maxi *model;
    OK(cautious_maxi_create(CAUTIOUS_ACTIVE, 0.01, simd, &model));
    for (int number = start; number < stop; number++) OK(learn(model, number));
    return model;
}

static void check_same(const cautious_maxi *a, const cautious_maxi *b) {
    CHECK(cautious_maxi_n_classes(a) == cautious_maxi_n_classes(b));
    for (int number = 1000; number < 1008; number++) {
        const cautious_document document = document_of(number);
        cautious_decision exact, screened;
        double scores[N_CLASSES], other[N_CLASSES];
        OK(cautious_maxi_score(a, &document, &exact, scores));
        OK(cautious_maxi_score(b, &document, &screened, other));
        for (int k = 0; k < cautious_maxi_n_classes(a); k++) NEAR(scores[k], other[k]);
        OK(cautious_maxi_score(b, &document, &screened, NULL));
        CHECK(exact.label == screened.label && exact.ask == screened.ask);
        NEAR(1 / (1 + screened.uncertainty), 1 / (1 + exact.uncertainty));
    }
}

static void test_shards_merge_into_the_whole(cautious_simd simd) {
    cautious_maxi *whole = trained(CAUTIOUS_SIMD_OFF, 0, 420);
    cautious_maxi *first = trained(simd, 0, 50);
    cautious_maxi *second = trained(simd, 50, 420);
    OK(cautious_maxi_merge(first, second));
    check_same(whole, first);
    cautious_decision decision, later;
    const cautious_document document = document_of(1003);
    OK(cautious_maxi_decide(first, &document, &decision));
    OK(cautious_maxi_score(first, &document, &later, NULL));
    CHECK(!strcmp(cautious_maxi_class_name(first, decision.label), "class 23"));
    NEAR(later.uncertainty / decision.uncertainty, 421.0 * 421 / (422 * 422));
    cautious_maxi_free(whole);
    cautious_maxi_free(first);
    cautious_maxi_free(second);
}

static void test_bad_input_changes_nothing(void) {
    cautious_maxi *model = trained(CAUTIOUS_SIMD_OFF, 0, 9);
    cautious_maxi *same = trained(CAUTIOUS_SIMD_OFF, 0, 9);
    const struct {
        int64_t indices[2];
        double values[2];
        int32_t labels[2];
        cautious_status status;
    } cases[] = {
        {{5, 5}, {1, 1}, {0, 1}, CAUTIOUS_BAD_INDEX},
        {{-1, 5}, {1, 1}, {0, 1}, CAUTIOUS_BAD_INDEX},
        {{5, 1 << 28}, {1, 1}, {0, 1}, CAUTIOUS_BAD_INDEX},
        {{4, 5}, {1, -1}, {0, 1}, CAUTIOUS_BAD_ARGUMENT},
        {{4, 5}, {1, NAN}, {0, 1}, CAUTIOUS_BAD_ARGUMENT},
        {{4, 5}, {1, INFINITY}, {0, 1}, CAUTIOUS_BAD_ARGUMENT},
        {{4, 5}, {1, 1}, {0, 0}, CAUTIOUS_BAD_INDEX},
        {{4, 5}, {1, 1}, {0, 9}, CAUTIOUS_BAD_INDEX},
        {{4, 5}, {1, 1}, {0, -1}, CAUTIOUS_BAD_INDEX},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const cautious_document document = {2, cases[i].indices, cases[i].values};
        CHECK(cautious_maxi_learn(model, &document, cases[i].labels, 2) == cases[i].status);
    }
    check_same(model, same);
    CHECK(!cautious_maxi_class_name(model, 9) && !cautious_maxi_class_name(model, -1));
    cautious_maxi_free(model);
    cautious_maxi_free(same);
    CHECK(cautious_maxi_create(CAUTIOUS_ONLINE, NAN, CAUTIOUS_SIMD_OFF, &model) && !model);
    CHECK(cautious_maxi_create(CAUTIOUS_ONLINE, 0, (cautious_simd)99, &model) && !model);
}

/* The fuzzer found that merging walked every column up to the largest: here, 2^28 for each pass. */
static void test_a_far_column_costs_only_its_row(void) {
    cautious_maxi *model = trained(CAUTIOUS_SIMD_OFF, 0, 2);
    const cautious_document far = {1, (int64_t[]){(1 << 28) - 1}, (double[]){1}};
    cautious_decision decision;
    OK(cautious_maxi_learn(model, &far, (int32_t[]){1}, 1));
    for (int pass = 0; pass < 50; pass++) OK(cautious_maxi_merge(model, model));
    OK(cautious_maxi_decide(model, &far, &decision));
    CHECK(decision.label == 1);
    cautious_maxi_free(model);
}

static void test_failed_allocations(const uint8_t *saved, size_t size) {
    const cautious_simd off = CAUTIOUS_SIMD_OFF;
    cautious_maxi *model;
    UNTIL_IT_FITS(cautious_maxi_load(saved, size, off, &model), CHECK(!model && !n_live))
    cautious_maxi_free(model);
    model = trained(off, 1, 4);
    cautious_maxi *same = trained(off, 1, 4);
    cautious_maxi *other = trained(off, 4, 30);
    cautious_document document = document_of(7);
    UNTIL_IT_FITS(cautious_maxi_learn(model, &document, (int32_t[]){0}, 1),
                  (check_same(model, same), document = document_of(7)))
    OK(cautious_maxi_learn(same, &document, (int32_t[]){0}, 1));
    UNTIL_IT_FITS(cautious_maxi_merge(model, other), check_same(model, same))
    cautious_maxi_free(model);
    cautious_maxi_free(same);
    cautious_maxi_free(other);

    int32_t labels[] = {0, 1};
    double one[] = {1, 1};
    double cost;
    UNTIL_IT_FITS(cautious_commit_top_k(labels, one, 2, 1), CHECK(labels[1] == 1))
    document = (cautious_document){1, (int64_t[]){0}, one};
    UNTIL_IT_FITS(cautious_merge_costs(off, one, one, 1, 1, &document, &cost), CHECK(!n_live))
}

static void test_loading(uint8_t *saved, size_t size) {
    cautious_maxi *model;
    OK(cautious_maxi_load(saved, size, CAUTIOUS_SIMD_OFF, &model));
    CHECK(cautious_maxi_n_classes(model) == 3 &&
          !strcmp(cautious_maxi_class_name(model, 2), "blue"));
    cautious_maxi_free(model);
    for (size_t at = 0; at < size; at++) {
        CHECK(cautious_maxi_load(saved, at, CAUTIOUS_SIMD_OFF, &model) == CAUTIOUS_BAD_FILE);
        saved[at] ^= 0x10;
        const cautious_status wanted = at >= 8 && at < 12 ? CAUTIOUS_NEWER_FILE : CAUTIOUS_BAD_FILE;
        CHECK(cautious_maxi_load(saved, size, CAUTIOUS_SIMD_OFF, &model) == wanted && !model);
        saved[at] ^= 0x10;
    }
    CHECK(cts_checksum((const uint8_t *)"123456789", 9) == 0xCBF43926);
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && cautious_version() == CAUTIOUS_VERSION);
    size_t size;
    uint8_t *const saved = read_file(argv[1], "format-1/MaxI", &size);
    const cautious_simd best = cautious_detect_simd();
    for (cautious_simd simd = CAUTIOUS_SIMD_OFF; simd <= best; simd++) {
        if (!cts_can_run(simd)) continue;
        test_kernels(simd);
        test_terms(simd);
        test_shards_merge_into_the_whole(simd);
    }
    test_the_exponential();
    test_bad_input_changes_nothing();
    test_a_far_column_costs_only_its_row();
    test_failed_allocations(saved, size);
    test_loading(saved, size);
    CHECK(n_live == 0);
    printf("passed, with SIMD level %d\n", (int)best);
    return 0;
}
