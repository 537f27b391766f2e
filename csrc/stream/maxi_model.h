/* What is behind a cautious_maxi: the table of kernels/_tables.py, in memory of its own. */
#ifndef CTS_MAXI_MODEL_H
#define CTS_MAXI_MODEL_H

#include "../core/classes.h"
#include "table.h"

#define CTS_MAX_COLUMNS (INT64_C(1) << 28)
#define CTS_MAX_COUNT (INT64_C(1) << 62)

struct cautious_maxi {
    cautious_mode mode;
    cautious_simd simd;
    double threshold;
    int64_t n_seen, n_learned;

    cts_table table;
    void *memory; /* one block for the cells, and the four arrays below */
    double *sizes;
    char **names;
    int32_t *column_of;
    uint8_t *declared;
    int64_t n_rows, room;

    int32_t *row_of;
    int64_t n_columns;
};

/* Make room for so many rows, classes and columns in all. What the model knows is not changed. */
cautious_status cts_maxi_reserve(cautious_maxi *model, int64_t n_rows, int64_t n_classes,
                                 int64_t n_columns);

/* Give a column the next row, for which there is room. */
static inline int32_t cts_maxi_append_row(cautious_maxi *model, int64_t column) {
    model->column_of[model->n_rows] = (int32_t)column;
    return model->row_of[column] = (int32_t)model->n_rows++;
}

/* Add a class, for which there is room, under a copy of this name. */
cautious_status cts_maxi_append_class(cautious_maxi *model, const char *name);

#endif
