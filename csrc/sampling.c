#include "sampling.h"

#include "cautious.h"

cautious_status cautious_sample_categorical(const double *probabilities, const double *uniforms,
                                            int64_t n, int32_t n_classes, int32_t *labels) {
    if (n < 0 || n_classes < 1) return CAUTIOUS_BAD_ARGUMENT;
    for (int64_t i = 0; i < n; i++) {
        labels[i] = cts_sample(probabilities + i * n_classes, n_classes, uniforms[i]);
        if (labels[i] < 0) return CAUTIOUS_BAD_ARGUMENT;
    }
    return CAUTIOUS_OK;
}
