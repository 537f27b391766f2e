/* A MaxI model from the bytes of a saved one. Nothing in them is trusted. */
#include <string.h>

#include "../core/archive.h"
#include "maxi_model.h"

static int is_amount(double x) { return x >= 0.0 && x <= (double)CTS_MAX_COUNT; }

static cautious_status read_classes(cts_archive f, int64_t n, cautious_maxi *model) {
    uint64_t left;
    const uint8_t *name = cts_find_array(f, "class_names", "u1", &left);
    if (!name || !cts_copy_array(f, "sizes", "f8", (uint64_t)n, model->sizes) ||
        !cts_copy_array(f, "declared", "b1", (uint64_t)n, model->declared))
        return CAUTIOUS_BAD_FILE;
    for (int64_t k = 0; k < n; k++) {
        const uint8_t *const end = memchr(name, 0, (size_t)left);
        if (!end || !is_amount(model->sizes[k])) return CAUTIOUS_BAD_FILE;
        const cautious_status status = cts_maxi_append_class(model, (const char *)name);
        if (status != CAUTIOUS_OK) return status;
        left -= (uint64_t)(end + 1 - name);
        name = end + 1;
    }
    return left ? CAUTIOUS_BAD_FILE : CAUTIOUS_OK;
}

static cautious_status read_columns(const uint8_t *columns, int64_t n_rows, cautious_maxi *model) {
    int32_t column;
    int32_t last = 0;
    for (int64_t row = 1; row < n_rows; row++) {
        memcpy(&column, columns + row * 4, 4);
        if (column < 0 || column >= CTS_MAX_COLUMNS) return CAUTIOUS_BAD_FILE;
        last = column > last ? column : last;
    }
    const cautious_status status = cts_maxi_reserve(model, n_rows, 1, last + 1);
    while (status == CAUTIOUS_OK && model->n_rows < n_rows) {
        memcpy(&column, columns + model->n_rows * 4, 4);
        if (model->row_of[column]) return CAUTIOUS_BAD_FILE;
        cts_maxi_append_row(model, column);
    }
    return status;
}

static cautious_status read_cells(cts_archive f, const uint8_t *stored, cautious_maxi *model) {
    uint64_t left;
    uint64_t bit = 0;
    const uint8_t *value = cts_find_array(f, "cells", "f8", &left);
    if (!value) return CAUTIOUS_BAD_FILE;
    for (int32_t row = 0; row < model->n_rows; row++) {
        double *const cells = cts_row(&model->table, row);
        for (int32_t k = 0; k < model->table.n_classes; k++, bit++) {
            if (!(stored[bit / 8] >> bit % 8 & 1)) continue;
            if (row == 0 || left-- == 0) return CAUTIOUS_BAD_FILE;
            memcpy(cells + k, value, sizeof *cells);
            value += sizeof *cells;
            if (!is_amount(cells[k]) || cells[k] == 0.0) return CAUTIOUS_BAD_FILE;
        }
    }
    return left ? CAUTIOUS_BAD_FILE : CAUTIOUS_OK;
}

static cautious_status read_table(cts_archive f, cautious_maxi *model) {
    int64_t shape[3], counters[2];
    if (!cts_copy_array(f, "shape", "i8", 3, shape) ||
        !cts_copy_array(f, "counters", "i8", 2, counters))
        return CAUTIOUS_BAD_FILE;
    const int64_t n_rows = shape[0];
    const int64_t n_classes = shape[2];
    if (n_rows < 1 || n_rows > CTS_MAX_COLUMNS + 1 || shape[1] != 1 || n_classes < 0 ||
        n_classes > CTS_MAX_CLASSES || (uint64_t)(counters[0] | counters[1]) >= CTS_MAX_COUNT)
        return CAUTIOUS_BAD_FILE;
    model->n_seen = counters[0];
    model->n_learned = counters[1];
    const uint8_t *const stored =
        cts_exact_array(f, "stored", "u1", (uint64_t)(n_rows * n_classes + 7) / 8);
    const uint8_t *const columns = cts_exact_array(f, "column_of", "i4", (uint64_t)n_rows);
    if (!stored || !columns) return CAUTIOUS_BAD_FILE;
    cautious_status status = cts_maxi_reserve(model, 1, n_classes, 0);
    if (status == CAUTIOUS_OK) status = read_classes(f, n_classes, model);
    if (status == CAUTIOUS_OK) status = read_columns(columns, n_rows, model);
    return status == CAUTIOUS_OK ? read_cells(f, stored, model) : status;
}

cautious_status cautious_maxi_load(const void *bytes, size_t size, cautious_simd simd,
                                   cautious_maxi **model) {
    const cts_archive f = {bytes, size};
    *model = NULL;
    cautious_status status = cts_check_archive(f);
    if (status != CAUTIOUS_OK) return status;
    int32_t mode;
    double threshold;
    if (!cts_holds(f, "MaxI") || !cts_copy_array(f, "mode", "i4", 1, &mode) ||
        !cts_copy_array(f, "threshold", "f8", 1, &threshold) || mode < CAUTIOUS_ONLINE ||
        mode > CAUTIOUS_ACTIVE || !(threshold >= 0.0))
        return CAUTIOUS_BAD_FILE;
    status = cautious_maxi_create((cautious_mode)mode, threshold, simd, model);
    if (status == CAUTIOUS_OK) status = read_table(f, *model);
    if (status != CAUTIOUS_OK) {
        cautious_maxi_free(*model);
        *model = NULL;
    }
    return status;
}
