#include "bayes.h"

#include <math.h>

/* Equal in theory stays equal whatever the order of summing, so the backends break ties alike. */
#define SCORE_TIE 1e-10
#define HALF (0.5 + 1e-12)

void cts_add_multiset(const double *table, const double *counts, int32_t n_channels,
                      int32_t n_classes, double *scores) {
    for (int64_t feature = 0; feature < (int64_t)n_channels * n_classes; feature++) {
        const double count = counts[feature], *terms = table + feature * n_classes;
        if (count == 0.0) continue;
        for (int32_t k = 0; k < n_classes; k++) scores[k] += count * terms[k];
    }
}

void cts_add_proportion(const double *table, const double *counts, const uint8_t *zeros,
                        int32_t n_channels, int32_t n_classes, double *scores) {
    for (int32_t channel = 0; channel < n_channels; channel++) {
        const int64_t first = (int64_t)channel * n_classes;
        double total = 0.0;
        for (int32_t c = 0; c < n_classes; c++) total += counts[first + c];
        if (total == 0.0 && !zeros[channel]) continue;
        for (int64_t feature = first; feature < first + n_classes; feature++) {
            const int bin = (counts[feature] > 0.0) + (counts[feature] > HALF * total);
            const double *terms = table + (feature * 3 + bin) * n_classes;
            for (int32_t k = 0; k < n_classes; k++) scores[k] += terms[k];
        }
    }
}

void cts_softmax(double *scores, int32_t n_classes) {
    double top = scores[0], sum = 0.0;
    for (int32_t k = 1; k < n_classes; k++) top = scores[k] > top ? scores[k] : top;
    for (int32_t k = 0; k < n_classes; k++) {
        const double gap = scores[k] - top;
        sum += scores[k] = exp(gap > -SCORE_TIE ? 0.0 : gap);
    }
    for (int32_t k = 0; k < n_classes; k++) scores[k] /= sum;
}
