#include "forest.h"

/* Rows walk a tree together, so that each step's loads overlap and no branch depends on a value. */
enum { WALKERS = 32 };

void cts_forest_scores(const cts_forest *forest, const float *rows, int64_t n, int64_t width,
                       float *scores, int64_t n_classes) {
    const cts_forest f = *forest;
    for (int64_t start = 0; start < n; start += WALKERS) {
        const int count = (int)(n - start < WALKERS ? n - start : WALKERS);
        const float *const block = rows + start * width;
        for (int64_t tree = 0; tree < f.n_trees; tree++) {
            int64_t nodes[WALKERS];
            for (int i = 0; i < count; i++) nodes[i] = f.roots[tree];
            for (int32_t step = 0; step < f.depths[tree]; step++) {
                for (int i = 0; i < count; i++) {
                    const float value = block[i * width + f.columns[nodes[i]]];
                    nodes[i] = f.children[2 * nodes[i] + (value > f.thresholds[nodes[i]])];
                }
            }
            for (int i = 0; i < count; i++)
                scores[(start + i) * n_classes + f.classes[tree]] += f.values[nodes[i]];
        }
    }
}

void cts_forest_contributions(const cts_forest *forest, const float *rows, int64_t n, int64_t width,
                              const double *signs, int64_t n_classes, double *totals) {
    const cts_forest f = *forest;
    for (int64_t start = 0; start < n; start += WALKERS) {
        const int count = (int)(n - start < WALKERS ? n - start : WALKERS);
        for (int64_t tree = 0; tree < f.n_trees; tree++) {
            int64_t nodes[WALKERS];
            for (int i = 0; i < count; i++) nodes[i] = f.roots[tree];
            for (int32_t step = 0; step < f.depths[tree]; step++) {
                for (int i = 0; i < count; i++) {
                    const int64_t node = nodes[i], cell = (start + i) * width + f.columns[node];
                    nodes[i] = f.children[2 * node + (rows[cell] > f.thresholds[node])];
                    const float change = f.values[nodes[i]] - f.values[node];
                    totals[cell] += change * signs[(start + i) * n_classes + f.classes[tree]];
                }
            }
        }
    }
}
