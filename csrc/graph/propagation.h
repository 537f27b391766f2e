/* Propagation of rows of float32 values along links. */
#ifndef CTS_PROPAGATION_H
#define CTS_PROPAGATION_H

#include "../core/simd.h"

/* Compressed sparse rows whose indices are rows of `values`. Without weights, each link has 1. */
typedef struct {
    const int64_t *indptr;
    const int32_t *indices;
    const float *weights;
    int64_t n_links;
    const float *values;
    int64_t width;
} cts_sources;

/* For each of n nodes: scale * (its links' weighted sum + self_weights * its value) + base.
 * `scale` and `self_weights` go by node, and `base` and `sums` by position. The first three may be
 * NULL, and `base` does not overlap `sums`. */
void cts_propagate(cautious_simd simd, const cts_sources *sources, const int64_t *nodes, int64_t n,
                   const float *scale, const float *self_weights, const float *base, float *sums);

/* For each of n nodes, four rows: its neighbours' weighted mean and standard deviation, their
 * highest value and their lowest. All are 0 for a node without links. Weights are positive. */
void cts_summarize_neighbors(cautious_simd simd, const cts_sources *sources, const int64_t *nodes,
                             int64_t n, float *summaries);

#endif
