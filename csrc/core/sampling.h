#ifndef CTS_SAMPLING_H
#define CTS_SAMPLING_H

#include <float.h>
#include <stdint.h>

/* Draw number `position` of SplitMix64 (Steele, Lea and Flood 2014), in [0, 1). Any draw can be
 * had without the ones before it, so a generator's whole state is a seed and a count. */
static inline double cts_uniform(uint64_t seed, uint64_t position) {
    uint64_t z = seed + (position + 1) * UINT64_C(0x9E3779B97F4A7C15);
    z = (z ^ z >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    z = (z ^ z >> 27) * UINT64_C(0x94D049BB133111EB);
    return (double)(int64_t)((z ^ z >> 31) >> 11) * 0x1p-53;
}

/* One row of cautious_sample_categorical; -1 if it is a bad argument. */
static inline int32_t cts_sample(const double *probabilities, int32_t n_classes, double uniform) {
    /* Running sums only rise, so counting those that fall short needs no branch. */
    double sum = 0.0;
    double least = 0.0;
    int32_t label = 0;
    for (int32_t k = 0; k < n_classes; k++) {
        sum += probabilities[k];
        least = least < probabilities[k] ? least : probabilities[k];
        label += sum <= uniform;
    }
    if (least < 0.0 || !(sum <= DBL_MAX)) return -1;
    if (label == n_classes) {
        do label--;
        while (label >= 0 && !(probabilities[label] > 0.0));
    }
    return label;
}

#endif
