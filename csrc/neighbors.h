#ifndef CTS_NEIGHBORS_H
#define CTS_NEIGHBORS_H

#include "cautious.h"

#define CTS_MOST_BYTE_CLASSES 255

/* cautious_neighbor_counts for labels of one byte, of which four times as many stay in cache.
 * Any label from n_classes up is unknown. */
cautious_status cts_count_bytes(const cautious_links *links, const uint8_t *labels,
                                int32_t n_classes, const int64_t *nodes, int64_t n, double *counts,
                                int64_t stride);

/* Whether every row increases and has no self link. Offsets and indices are in range. */
int32_t cts_is_canonical(const cautious_links *links, int64_t start, int64_t stop);

/* Whether each link of rows start to stop has its reverse, with the same weight. Rows are taken in
 * order from 0, and `cursors` starts as a copy of the offsets. */
int32_t cts_is_symmetric(const cautious_links *links, int64_t start, int64_t stop,
                         int64_t *cursors);

#endif
