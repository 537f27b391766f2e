/* What the test programs share. Compile csrc/ with -Dmalloc=test_malloc -Dcalloc=test_calloc
 * -Dfree=test_free, and a program without. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cautious.h"

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) CHECK((call) == CAUTIOUS_OK)
#define NEAR(a, b) CHECK(fabs((a) - (b)) < 1e-11)

static long n_live, until_failure = -1;

void *test_calloc(size_t n, size_t size) {
    if (until_failure >= 0 && until_failure-- == 0) return NULL;
    n_live++;
    return calloc(n, size);
}

void *test_malloc(size_t size) {
    void *const block = test_calloc(size, 1);
    return block ? memset(block, 0xA5, size) : NULL;
}

void test_free(void *block) {
    n_live -= block != NULL;
    free(block);
}

/* Fail each allocation of a call in turn, until the call gets through. */
#define UNTIL_IT_FITS(call, after_each_failure) \
    for (long n_allowed = 0;; n_allowed++) {    \
        until_failure = n_allowed;              \
        const cautious_status outcome = (call); \
        until_failure = -1;                     \
        if (outcome == CAUTIOUS_OK) {           \
            CHECK(n_allowed > 0);               \
            break;                              \
        }                                       \
        CHECK(outcome == CAUTIOUS_NO_MEMORY);   \
        after_each_failure;                     \
    }

/* A small file's bytes, at an odd address. They last until the next call. */
static uint8_t *read_file(const char *folder, const char *name, size_t *size) {
    static uint8_t unaligned[1 << 17];
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.cautious", folder, name);
    FILE *const file = fopen(path, "rb");
    CHECK(file);
    *size = fread(unaligned + 1, 1, sizeof unaligned - 1, file);
    fclose(file);
    return unaligned + 1;
}
