/* Neighbour label counts with unknowns: the numerators of equation 1 in McDowell et al. */
#include "neighbors.h"

static CTS_INLINE int64_t index_at(const cautious_links *links, int64_t link, int wide) {
    return wide ? ((const int64_t *)links->indices)[link] : ((const int32_t *)links->indices)[link];
}

/* The last three are constants at each call, so the compiler writes a plain loop for each case. */
static CTS_INLINE cautious_status count(const cautious_links links, const void *labels,
                                        int32_t n_classes, const int64_t *nodes, int64_t n,
                                        double *counts, int64_t stride, int wide, int weighted,
                                        int bytes) {
    static const double share[2] = {0.0, 1.0};
    const uint64_t n_nodes = (uint64_t)links.n_nodes;
    uint32_t tally[256] = {0}; /* integers add sooner, and the unknown have places of their own */
    for (int64_t i = 0; i < n; i++) {
        const int64_t node = nodes ? nodes[i] : i;
        if ((uint64_t)node >= n_nodes) return CAUTIOUS_BAD_INDEX;
        const int64_t start = links.indptr[node];
        const int64_t stop = links.indptr[node + 1];
        if (start < 0 || stop < start || stop > links.n_links) return CAUTIOUS_BAD_INDEX;
        double *row = counts + i * stride;
        if (bytes && !weighted && stop - start <= INT32_MAX) {
            const int64_t ahead = links.n_links - stop > 48 ? 48 : 0;
            for (int64_t link = start; link < stop; link++) {
                const uint64_t neighbor = (uint64_t)index_at(&links, link, wide);
                if (neighbor >= n_nodes) return CAUTIOUS_BAD_INDEX;
                CTS_FETCH_AT((const uint8_t *)labels, index_at(&links, link + ahead, wide));
                tally[((const uint8_t *)labels)[neighbor]]++;
            }
            for (int32_t k = 0; k < n_classes; k++) row[k] = (int32_t)tally[k];
            for (int32_t k = 0; k < n_classes; k += 16) memset(tally + k, 0, 16 * sizeof *tally);
            continue;
        }
        memset(row, 0, (size_t)n_classes * sizeof *row);
        for (int64_t link = start; link < stop; link++) {
            const int64_t neighbor = index_at(&links, link, wide);
            if ((uint64_t)neighbor >= n_nodes) return CAUTIOUS_BAD_INDEX;
            /* Whether a label is known cannot be predicted, so add zero in place of a branch. */
            const uint32_t label = bytes ? ((const uint8_t *)labels)[neighbor]
                                         : (uint32_t)((const int32_t *)labels)[neighbor];
            const uint32_t known = label < (uint32_t)n_classes;
            row[label & (0u - known)] +=
                weighted ? share[known] * links.weights[link] : share[known];
        }
    }
    return CAUTIOUS_OK;
}

static CTS_INLINE cautious_status count_any(const cautious_links *links, const void *labels,
                                            int32_t n_classes, const int64_t *nodes, int64_t n,
                                            double *counts, int64_t stride, int bytes) {
    if (links->n_nodes < 0 || n < 0 || n_classes < 1 || stride < n_classes)
        return CAUTIOUS_BAD_ARGUMENT;
#define COUNT(wide, weighted) \
    count(*links, labels, n_classes, nodes, n, counts, stride, wide, weighted, bytes)
    if (links->index_size == 4) return links->weights ? COUNT(0, 1) : COUNT(0, 0);
    if (links->index_size == 8) return links->weights ? COUNT(1, 1) : COUNT(1, 0);
    return CAUTIOUS_BAD_ARGUMENT;
}

cautious_status cautious_neighbor_counts(const cautious_links *links, const int32_t *labels,
                                         int32_t n_classes, const int64_t *nodes, int64_t n,
                                         double *counts, int64_t stride) {
    return count_any(links, labels, n_classes, nodes, n, counts, stride, 0);
}

static cautious_status count_bytes(const cautious_links *links, const cts_labels *labels,
                                   const int64_t *nodes, int64_t n, double *counts,
                                   int64_t stride) {
    return count_any(links, labels->bytes, labels->n_classes, nodes, n, counts, stride, 1);
}

cautious_status cts_count_labels(cautious_simd simd, const cautious_links *links,
                                 const cts_labels *labels, const int64_t *nodes, int64_t n,
                                 double *counts, int64_t stride) {
    if (!labels->bytes)
        return cautious_neighbor_counts(links, labels->wide, labels->n_classes, nodes, n, counts,
                                        stride);
#if CTS_X86_64
    while (n && simd != CAUTIOUS_SIMD_OFF && labels->halves && links->index_size == 4 &&
           !links->weights) {
        int64_t done = (simd == CAUTIOUS_SIMD_AVX2 ? cts_count_some_avx2 : cts_count_some_avx512)(
            links, labels->halves, labels->n_classes, nodes, n, counts, stride);
        const cautious_status status =
            done ? CAUTIOUS_OK : count_bytes(links, labels, nodes, done = 1, counts, stride);
        if (status != CAUTIOUS_OK) return status;
        nodes += done;
        counts += done * stride;
        n -= done;
    }
#endif
    (void)simd;
    return count_bytes(links, labels, nodes, n, counts, stride);
}

/* The arrays may be a memory map, which another program can rewrite, so these trust no entry. */
static inline int is_row(const cautious_links *links, int64_t start, int64_t stop) {
    return start >= 0 && stop <= links->n_links;
}

int32_t cts_is_canonical(const cautious_links *links, int64_t start, int64_t stop) {
    for (int64_t node = start; node < stop; node++) {
        const int64_t first = links->indptr[node];
        const int64_t last = links->indptr[node + 1];
        if (!is_row(links, first, last)) return 0;
        for (int64_t link = first, previous = -1; link < last; link++) {
            const int64_t neighbor = index_at(links, link, links->index_size == 8);
            if (neighbor <= previous || neighbor == node) return 0;
            previous = neighbor;
        }
    }
    return 1;
}

int32_t cts_is_symmetric(const cautious_links *links, int64_t start, int64_t stop,
                         int64_t *cursors) {
    const int wide = links->index_size == 8;
    for (int64_t node = start; node < stop; node++) {
        const int64_t first = links->indptr[node];
        const int64_t last = links->indptr[node + 1];
        if (!is_row(links, first, last)) return 0;
        /* A node's links to earlier ones were all matched when those had their turn. */
        for (int64_t link = cursors[node]; link < last; link++) {
            if (link < 0) return 0;
            const int64_t neighbor = index_at(links, link, wide);
            if (neighbor <= node || neighbor >= links->n_nodes) return 0;
            const int64_t back = cursors[neighbor]++;
            if (!is_row(links, back, back + 1) || back >= links->indptr[neighbor + 1]) return 0;
            if (index_at(links, back, wide) != node) return 0;
            if (links->weights && links->weights[back] != links->weights[link]) return 0;
        }
    }
    return 1;
}
