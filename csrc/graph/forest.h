/* Decision trees as plain arrays. */
#ifndef CTS_FOREST_H
#define CTS_FOREST_H

#include "../core/simd.h"

/* A row goes to a node's second child if its column is above the threshold. A leaf is both its
 * own children, so every row takes `depth` steps. All indices are in range. */
typedef struct {
    int64_t n_trees;
    const int32_t *roots, *depths, *classes; /* by tree */
    const int32_t *columns, *children;       /* by node, with two children each */
    const float *thresholds, *values;
} cts_forest;

/* Add each tree's leaf to its class's score, for n rows. */
void cts_forest_scores(const cts_forest *forest, const float *rows, int64_t n, int64_t width,
                       float *scores, int64_t n_classes);

/* Credit each split's column with the change in value from its node to the child that a row takes,
 * times the row's sign for the tree's class. `totals` has the shape of the rows, and is added to.
 */
void cts_forest_contributions(const cts_forest *forest, const float *rows, int64_t n, int64_t width,
                              const double *signs, int64_t n_classes, double *totals);

#endif
