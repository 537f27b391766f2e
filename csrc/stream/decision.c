#include "decision.h"

#include <math.h>

#include "divergence.h"
#include "screen.h"

int32_t cts_rank(double *scores, const double *sizes, int32_t n, double scale, double *margin) {
    double top = -INFINITY;
    double second = -INFINITY;
    for (int32_t k = 0; k < n; k++) {
        const double score = scores[k] = sizes[k] == 0.0 ? -INFINITY : scores[k];
        const double lower = score < top ? score : top;
        second = lower > second ? lower : second;
        top = score > top ? score : top;
    }
    const double tie = 1e-12 * (fabs(top) > scale ? fabs(top) : scale);
    *margin = top - second > tie ? top - second : 0.0;
    for (int32_t k = 0; k < n && top > -INFINITY; k++)
        if (scores[k] >= top - tie) return k;
    return -1;
}

void cts_maxi_scores(cautious_simd simd, const cts_table *table, const double *sizes,
                     const cts_words *words, int32_t every_class, float *scratch, double *scores) {
    if (every_class) cts_every_cost(simd, table, sizes, words, scores);
    else cts_screened_costs(simd, table, sizes, words, scratch, scores);
    for (int32_t k = 0; k < table->n_classes; k++) scores[k] = -scores[k];
}

cautious_decision cts_maxi_decision(cautious_mode mode, double threshold, int64_t n_learned,
                                    int64_t n_seen, double margin) {
    const double seen = (double)n_seen;
    const double uncertainty =
        margin > 0.0 ? ((double)n_learned + 1.0) / (margin * seen * seen) : INFINITY;
    const int32_t is_uncertain = uncertainty > threshold;
    return (cautious_decision){-1, is_uncertain && mode == CAUTIOUS_ABSTAIN,
                               is_uncertain || mode != CAUTIOUS_ACTIVE, uncertainty};
}
