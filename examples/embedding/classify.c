/* Classify lines of UTF-8 with a TextClassifier that Python saved. There is no Python here.
 *
 *     classify MODEL < TEXTS
 *
 * For each line it prints the label, its probability, and "trusted" or the reason to abstain. */
#include <stdio.h>
#include <stdlib.h>

#include "cautious.h"

static const char *const REASONS[] = {"trusted",    "untrained", "no_evidence",
                                      "unfamiliar", "unsure",    "class_target"};

static int fail(const char *problem) {
    fprintf(stderr, "classify: %s\n", problem);
    return 1;
}

/* Read up to the byte `end`, or EOF, into a buffer that grows. Returns how many came before it. */
static size_t read_until(int end, FILE *file, char **buffer, size_t *room) {
    size_t size = 0;
    for (int byte = getc(file); byte != end && byte != EOF; byte = getc(file)) {
        if (size == *room) {
            *room = 2 * size + 256;
            *buffer = (char *)realloc(*buffer, *room);
            if (!*buffer) exit(fail("out of memory"));
        }
        (*buffer)[size++] = (char)byte;
    }
    return size;
}

int main(int argc, char **argv) {
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!file) return fail(argc == 2 ? "cannot read the model" : "usage: classify MODEL < TEXTS");
    char *bytes = NULL;
    size_t room = 0;
    size_t size = read_until(EOF, file, &bytes, &room);
    fclose(file);

    cautious_text *model;
    cautious_status status = cautious_text_load(bytes, size, cautious_detect_simd(), &model);
    while (status == CAUTIOUS_OK && ungetc(getchar(), stdin) != EOF) {
        size = read_until('\n', stdin, &bytes, &room);
        cautious_text_decision decision;
        status = cautious_text_score(model, bytes, size, &decision, NULL);
        if (status != CAUTIOUS_OK) break;
        const char *name = cautious_text_class_name(model, decision.label);
        printf("%s\t%.4f\t%s\n", name ? name : "", 1 - decision.uncertainty,
               REASONS[decision.reason]);
    }
    cautious_text_free(model);
    free(bytes);
    return status == CAUTIOUS_OK ? 0 : fail(cautious_status_message(status));
}
