#ifndef CTS_NEIGHBORS_H
#define CTS_NEIGHBORS_H

#include <string.h>

#include "../core/simd.h"

#define CTS_MAX_BYTE_CLASSES 255
#define CTS_MAX_HALF_BYTE_CLASSES 15

/* Every node's label in up to three sizes, since more small ones stay in cache. In each, all ones
 * is unknown. A size that is too small for the classes is NULL. */
typedef struct {
    int32_t n_classes;
    int32_t *wide;
    uint8_t *bytes;
    uint8_t *halves; /* the low half first, in a whole number of 32-bit words */
} cts_labels;

static inline void cts_set_label(const cts_labels *labels, int64_t node, int32_t label) {
    labels->wide[node] = label;
    if (labels->bytes) labels->bytes[node] = (uint8_t)label;
    if (labels->halves) {
        uint8_t *const pair = labels->halves + (node >> 1);
        const int shift = (int)(node & 1) * 4;
        *pair = (uint8_t)((*pair & 0xF0 >> shift) | (label & 15) << shift);
    }
}

/* cautious_neighbor_counts, from the smallest labels that serve. `nodes` is not NULL. */
cautious_status cts_count_labels(cautious_simd simd, const cautious_links *links,
                                 const cts_labels *labels, const int64_t *nodes, int64_t n,
                                 double *counts, int64_t stride);

#if CTS_X86_64
enum { CTS_MAX_BATCH_NODES = 64, CTS_MAX_BATCH_LINKS = 4096 };

/* The neighbours of a few nodes in one list, so that a pass over them has no branch on a degree. */
typedef struct {
    int n;
    int32_t starts[CTS_MAX_BATCH_NODES + 1];
    int32_t neighbors[CTS_MAX_BATCH_LINKS + 32];
    const int32_t *next; /* the indices that the next batch probably wants */
} cts_batch;

/* Take nodes until there are over `room` links, stopping before one that has over `max_degree` or
 * is odd in any way. Those two add to CTS_MAX_BATCH_LINKS at most. Indices are int32. */
static CTS_INLINE void cts_collect(const cautious_links links, const int64_t *nodes, int64_t n,
                                   int32_t room, int32_t max_degree, cts_batch *b) {
    const int32_t *const indices = links.indices;
    int32_t filled = 0;
    int i = 0;
    for (; i < n && i < CTS_MAX_BATCH_NODES && filled <= room; i++) {
        if ((uint64_t)nodes[i] >= (uint64_t)links.n_nodes) break;
        const int64_t start = links.indptr[nodes[i]];
        const int64_t stop = links.indptr[nodes[i] + 1];
        if (start < 0 || stop < start || stop - start > max_degree || stop > links.n_links - 32)
            break;
        b->starts[i] = filled;
        int64_t done = 0;
        do memcpy(b->neighbors + filled + done, indices + start + done, 32 * sizeof *indices);
        while ((done += 32) < stop - start);
        filled += (int32_t)(stop - start);
        b->next = indices + stop;
    }
    b->starts[b->n = i] = filled;
}

/* cts_count_labels for unweighted int32 links, but only for the first few nodes. Returns how many.
 */
int64_t cts_count_some_avx2(const cautious_links *links, const uint8_t *halves, int32_t n_classes,
                            const int64_t *nodes, int64_t n, double *counts, int64_t stride);
int64_t cts_count_some_avx512(const cautious_links *links, const uint8_t *halves, int32_t n_classes,
                              const int64_t *nodes, int64_t n, double *counts, int64_t stride);
#endif

/* Whether every row increases and has no self link. Offsets and indices are in range. */
int32_t cts_is_canonical(const cautious_links *links, int64_t start, int64_t stop);

/* Whether each link of rows start to stop has its reverse, with the same weight. Rows are taken in
 * order from 0, and `cursors` starts as a copy of the offsets. */
int32_t cts_is_symmetric(const cautious_links *links, int64_t start, int64_t stop,
                         int64_t *cursors);

#endif
