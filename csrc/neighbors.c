/* Neighbour label counts with unknowns: the numerators of equation 1 in McDowell et al. */
#include <string.h>

#include "cautious.h"

/* `wide` and `weighted` are constants at each call, so the compiler writes four plain loops. */
static inline cautious_status count(const cautious_links *links, const int32_t *labels,
                                    int32_t n_classes, const int64_t *nodes, int64_t n,
                                    double *counts, int64_t stride, int wide, int weighted) {
    static const double share[2] = {0.0, 1.0};
    const uint64_t n_nodes = (uint64_t)links->n_nodes;
    for (int64_t i = 0; i < n; i++) {
        const int64_t node = nodes ? nodes[i] : i;
        if ((uint64_t)node >= n_nodes) return CAUTIOUS_BAD_INDEX;
        const int64_t start = links->indptr[node], stop = links->indptr[node + 1];
        if (start < 0 || stop < start || stop > links->n_links) return CAUTIOUS_BAD_INDEX;
        double *row = counts + i * stride;
        memset(row, 0, (size_t)n_classes * sizeof *row);
        for (int64_t link = start; link < stop; link++) {
            const int64_t neighbor = wide ? ((const int64_t *)links->indices)[link]
                                          : ((const int32_t *)links->indices)[link];
            if ((uint64_t)neighbor >= n_nodes) return CAUTIOUS_BAD_INDEX;
            /* Whether a label is known cannot be predicted, so add zero in place of a branch. */
            const uint32_t label = (uint32_t)labels[neighbor];
            const uint32_t known = label < (uint32_t)n_classes;
            row[label & (0u - known)] +=
                weighted ? share[known] * links->weights[link] : share[known];
        }
    }
    return CAUTIOUS_OK;
}

cautious_status cautious_neighbor_counts(const cautious_links *links, const int32_t *labels,
                                         int32_t n_classes, const int64_t *nodes, int64_t n,
                                         double *counts, int64_t stride) {
    if (links->n_nodes < 0 || n < 0 || n_classes < 1 || stride < n_classes)
        return CAUTIOUS_BAD_ARGUMENT;
    if (links->index_size == 4)
        return links->weights ? count(links, labels, n_classes, nodes, n, counts, stride, 0, 1)
                              : count(links, labels, n_classes, nodes, n, counts, stride, 0, 0);
    if (links->index_size == 8)
        return links->weights ? count(links, labels, n_classes, nodes, n, counts, stride, 1, 1)
                              : count(links, labels, n_classes, nodes, n, counts, stride, 1, 0);
    return CAUTIOUS_BAD_ARGUMENT;
}
