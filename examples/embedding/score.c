/* Score documents with a MaxI model that Python saved. There is no Python here.
 *
 *     score MODEL < DOCUMENTS
 *
 * A document is its number of words, then each word's column and count, in the columns' order. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cautious.h"

enum { MOST_WORDS = 10000 };

static void check(int is_good, const char *problem) {
    if (is_good) return;
    fprintf(stderr, "score: %s\n", problem);
    exit(1);
}

static cautious_maxi *load(const char *path) {
    FILE *file = fopen(path, "rb");
    check(file && fseek(file, 0, SEEK_END) == 0 && ftell(file) > 0, "cannot read the model");
    const size_t size = (size_t)ftell(file);
    void *bytes = malloc(size);
    rewind(file);
    check(bytes && fread(bytes, 1, size, file) == size, "cannot read the model");
    fclose(file);

    cautious_maxi *model;
    const cautious_status status = cautious_maxi_load(bytes, size, cautious_detect_simd(), &model);
    free(bytes);
    check(status == CAUTIOUS_OK, cautious_status_message(status));
    return model;
}

int main(int argc, char **argv) {
    check(argc == 2, "usage: score MODEL < DOCUMENTS");
    cautious_maxi *model = load(argv[1]);
    static int64_t columns[MOST_WORDS];
    static double counts[MOST_WORDS];
    cautious_document document = {0, columns, counts};
    while (scanf("%" SCNd64, &document.n_words) == 1) {
        check(document.n_words <= MOST_WORDS, "a document is too long");
        for (int64_t i = 0; i < document.n_words; i++)
            check(scanf("%" SCNd64 " %lf", columns + i, counts + i) == 2, "a word is malformed");
        cautious_decision decision;
        const cautious_status status = cautious_maxi_score(model, &document, &decision, NULL);
        check(status == CAUTIOUS_OK, cautious_status_message(status));
        const char *name = cautious_maxi_class_name(model, decision.label);
        printf("%s\t%d\t%.17g\n", name ? name : "", decision.abstain, decision.uncertainty);
    }
    cautious_maxi_free(model);
    return 0;
}
