/* One tree of gradient boosting, grown on histograms. The reference implementation explains it. */
#ifndef CTS_BOOSTING_H
#define CTS_BOOSTING_H

#include "../core/simd.h"

enum { CTS_BINS = 64, CTS_MAX_LEAVES = 64 };

/* Sums over some rows. They are padded so that adding two is one vector instruction. */
typedef struct {
    int32_t gradient, hessian, count, padding;
} cts_row_sums;

/* A leaf has the column -1 and no children. A right child comes just after its left one. */
typedef struct {
    int32_t column, bin, left, depth, gradient, hessian, count;
} cts_tree_node;

/* All bins are below CTS_BINS, all indices are in range, and no sum of rows overflows. */
typedef struct {
    const uint8_t *bins; /* (all columns, n_rows) */
    const int32_t *gradients, *hessians;
    const int32_t *columns;  /* those that this tree may use */
    const uint8_t *is_tried; /* (2 * max_leaves - 1, n_columns): of those, the ones for each node */
    int64_t n_rows, n_learned, n_columns;
    int32_t max_leaves, max_depth, min_rows;
    double penalty;
} cts_tree_task;

/* Working memory. `order` starts as a permutation of the rows, with the learned ones first. */
typedef struct {
    int32_t *order, *spare;   /* n_rows each */
    cts_row_sums *rows;       /* n_learned */
    cts_row_sums *histograms; /* (max_leaves, n_columns, CTS_BINS) */
} cts_tree_work;

/* Fill up to 2 * max_leaves - 1 nodes, and each row's leaf. Return the number of nodes. */
int32_t cts_grow_tree(cautious_simd simd, const cts_tree_task *task, const cts_tree_work *work,
                      cts_tree_node *nodes, int32_t *leaves);

#endif
