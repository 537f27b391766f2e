/* Top-K commit by radix selection, which is linear on every input. */
#include <stdlib.h>
#include <string.h>

#include "../cautious.h"

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };

/* An integer that sorts as the double does. Adding zero turns -0.0 into 0.0. */
static inline uint64_t sort_key(double value) {
    uint64_t bits;
    value += 0.0;
    memcpy(&bits, &value, sizeof bits);
    return bits ^ ((0 - (bits >> 63)) | UINT64_C(1) << 63);
}

/* The k-th largest of n keys, for 1 <= k <= n. The keys are overwritten, and *k becomes the
 * number of keys equal to the result that belong to the top k. */
static uint64_t select_key(uint64_t *keys, int64_t n, int64_t *k) {
    for (int done = 0; done < 64 && n > 1; done += DIGIT_BITS) {
        int64_t histogram[DIGITS] = {0};
        int64_t kept = 0;
        for (int64_t i = 0; i < n; i++) histogram[keys[i] << done >> (64 - DIGIT_BITS)]++;
        uint64_t digit = DIGITS - 1;
        while (histogram[digit] < *k) *k -= histogram[digit--];
        for (int64_t i = 0; i < n; i++) {
            const uint64_t key = keys[i];
            keys[kept] = key;
            kept += key << done >> (64 - DIGIT_BITS) == digit;
        }
        n = kept;
    }
    return keys[0];
}

cautious_status cautious_commit_top_k(int32_t *labels, const double *confidence, int64_t n,
                                      int64_t k) {
    if (n < 0 || k < 0) return CAUTIOUS_BAD_ARGUMENT;
    if (k >= n) return CAUTIOUS_OK;
    if (k == 0) {
        for (int64_t i = 0; i < n; i++) labels[i] = -1;
        return CAUTIOUS_OK;
    }
    uint64_t *keys = malloc((size_t)n * sizeof *keys);
    if (!keys) return CAUTIOUS_NO_MEMORY;
    int64_t n_known = 0;
    for (int64_t i = 0; i < n; i++) {
        keys[n_known] = sort_key(confidence[i]);
        n_known += labels[i] >= 0;
    }
    if (k < n_known) {
        const uint64_t threshold = select_key(keys, n_known, &k);
        for (int64_t i = 0; i < n; i++) {
            const uint64_t key = sort_key(confidence[i]);
            int32_t keep = key > threshold;
            if (key == threshold && labels[i] >= 0) keep = k-- > 0;
            labels[i] |= keep - 1;
        }
    }
    free(keys);
    return CAUTIOUS_OK;
}
