#include "table.h"

int64_t cts_look_up(const int32_t *row_of, int64_t n_columns, const int32_t *columns,
                    const double *values, int64_t n, cts_words *words, int32_t *kept) {
    int32_t *const rows = words->rows;
    double *const kept_values = words->values;
    int64_t n_kept = 0, n_unseen = 0;
    for (int64_t i = 0; i < n; i++) {
        const int32_t column = columns[i];
        const double value = values[i];
        if (!(value > 0.0)) continue;
        const int32_t row = (uint32_t)column < n_columns ? row_of[column] : 0;
        kept[n_kept] = column;
        rows[n_kept] = row;
        kept_values[n_kept++] = value;
        n_unseen += row == 0;
    }
    words->n = n_kept;
    return n_unseen;
}
