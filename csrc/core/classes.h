/* What the stream models share about their classes. */
#ifndef CTS_CLASSES_H
#define CTS_CLASSES_H

#include <stdint.h>

#define CTS_MAX_CLASSES (1 << 16)

/* Whether two classes, and all the declared ones, are learned. */
static inline int32_t cts_is_ready(const double *sizes, const uint8_t *declared, int32_t n) {
    int32_t n_learned = 0;
    for (int32_t k = 0; k < n; k++) {
        if (sizes[k] > 0.0) n_learned++;
        else if (declared[k]) return 0;
    }
    return n_learned >= 2;
}

#endif
