/* Naive Bayes over neighbour label counts, for a block of nodes. */
#ifndef CTS_BAYES_H
#define CTS_BAYES_H

#include "simd.h"

typedef struct {
    /* Log likelihoods, as (channel and neighbour's class, bin, class). The multiset model has
     * one bin, and the proportion model three. */
    const double *table;
    int32_t n_channels, n_classes, n_bins;
    const uint8_t *zeros; /* (nodes, channels): where no counts means shares of zero */
} cts_bayes;

/* Add the links' terms to scores (n, classes), from counts (n, channels, classes), and turn each
 * row into probabilities. `rows` are the nodes' places in `zeros`. */
void cts_classify(cautious_simd simd, const cts_bayes *model, const int64_t *rows, int64_t n,
                  const double *counts, double *scores);

#endif
