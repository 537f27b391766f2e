/* From a stream model's scores to its decision: the steps that Cython and the C model share. */
#ifndef CTS_DECISION_H
#define CTS_DECISION_H

#include "table.h"

/* Give unlearned classes -infinity. Returns the best class or -1, and sets its lead over the next.
 * Scores within 1e-12 of their size, or of `scale`, are tied: the first wins, with no lead. */
int32_t cts_rank(double *scores, const double *sizes, int32_t n, double scale, double *margin);

/* Minus each class's cost. Unless `every_class`, those below the best two only stay below them.
 * `scratch` is as for cts_screened_costs. */
void cts_maxi_scores(cautious_simd simd, const cts_table *table, const double *sizes,
                     const cts_words *words, int32_t every_class, float *scratch, double *scores);

/* Equations 11 and 12 of Slonim et al. `n_seen` includes this document. The label is left at -1. */
cautious_decision cts_maxi_decision(cautious_mode mode, double threshold, int64_t n_learned,
                                    int64_t n_seen, double margin);

#endif
