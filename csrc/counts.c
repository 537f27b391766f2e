/* Count updates: equations 6 and 7 of Slonim et al., kept as sums so that they stay sparse. */
#include "counts.h"

cautious_status cts_check_document(const cautious_document *document, int64_t n_features,
                                   double *total) {
    int64_t previous = -1;
    if (document->n_words < 0) return CAUTIOUS_BAD_ARGUMENT;
    *total = 0.0;
    for (int64_t i = 0; i < document->n_words; i++) {
        const int64_t index = document->indices[i];
        if (index <= previous || index >= n_features) return CAUTIOUS_BAD_INDEX;
        previous = index;
        *total += document->values[i];
    }
    return CAUTIOUS_OK;
}

cautious_status cautious_update_counts(double *mass, double *sizes, int64_t n_features,
                                       int32_t n_classes, const cautious_document *document,
                                       int32_t label) {
    double total;
    if (label < 0 || label >= n_classes) return CAUTIOUS_BAD_INDEX;
    const cautious_status status = cts_check_document(document, n_features, &total);
    if (status != CAUTIOUS_OK || total == 0.0) return status;
    for (int64_t i = 0; i < document->n_words; i++)
        mass[document->indices[i] * n_classes + label] += document->values[i] / total;
    sizes[label] += 1.0;
    return CAUTIOUS_OK;
}

void cts_normalize(cts_words *words) {
    double *const values = words->values, even = 0.0, odd = 0.0; /* two sums overlap in time */
    const int64_t n = words->n;
    for (int64_t i = 0; i + 1 < n; i += 2) {
        even += values[i];
        odd += values[i + 1];
    }
    const double total = even + odd + (n % 2 ? values[n - 1] : 0.0);
    for (int64_t i = 0; i < n; i++) values[i] /= total;
}

void cts_add_shares(const cts_table *table, const cts_words *words, int32_t label) {
    for (int64_t i = 0; i < words->n; i++)
        cts_row(table, words->rows[i])[label] += words->values[i];
}
