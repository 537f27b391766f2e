/* The loop of MaxI.run with the logarithm taken out: it reads the same rows, and learns the same.
 * Its time is a lower bound for the real loop's. */
#include <stdint.h>

enum { STRIDE = 24, AHEAD = 24, LONGEST = 1 << 16 };

/* `cells` and `row_of` start as zeros. Returns how many predictions were right, so that the
 * compiler cannot drop them. */
int64_t run(int64_t n, const int32_t *indptr, const int32_t *columns, const double *counts,
            const int64_t *labels, int32_t *row_of, double *cells) {
    static int32_t rows[LONGEST + AHEAD];
    static double shares[LONGEST];
    int64_t n_right = 0, n_rows = 1;
    for (int64_t i = 0; i < n; i++) {
        const int32_t start = indptr[i], length = indptr[i + 1] - start;
        double total = 0, scores[STRIDE] = {0};
        for (int32_t j = 0; j < length; j++) {
            rows[j] = row_of[columns[start + j]];
            total += counts[start + j];
        }
        for (int32_t j = 0; j < length; j++) shares[j] = counts[start + j] / total;
        for (int32_t j = 0; j < length; j++) {
            for (int k = 0; k < STRIDE; k += 8)
                __builtin_prefetch(cells + rows[j + AHEAD] * STRIDE + k);
            for (int k = 0; k < STRIDE; k++) scores[k] += shares[j] * cells[rows[j] * STRIDE + k];
        }
        int best = 0;
        for (int k = 1; k < STRIDE; k++) best = scores[k] > scores[best] ? k : best;
        n_right += best == labels[i];
        for (int32_t j = 0; j < length; j++) {
            if (!rows[j]) rows[j] = row_of[columns[start + j]] = (int32_t)n_rows++;
            cells[rows[j] * STRIDE + labels[i]] += shares[j];
        }
    }
    return n_right;
}
