/* Making, growing, merging and freeing a MaxI model. */
#include <stdlib.h>
#include <string.h>

#include "maxi_model.h"

#define MAX_CELLS (INT64_C(1) << 31)

static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

static cautious_status move(cautious_maxi *model, int64_t room, int64_t stride) {
    const uint64_t per_class = sizeof(double) + sizeof(char *) + 1;
    const uint64_t per_row = (uint64_t)stride * sizeof(double) + sizeof(int32_t);
    const uint64_t size = (uint64_t)room * per_row + (uint64_t)stride * per_class;
    char *const memory = size < SIZE_MAX - 64 ? calloc((size_t)size + 64, 1) : NULL;
    if (!memory) return CAUTIOUS_NO_MEMORY;
    double *const cells = (double *)(void *)(memory + (64 - (uintptr_t)memory % 64) % 64);
    double *const sizes = cells + room * stride;
    char **const names = (char **)(void *)(sizes + stride);
    int32_t *const column_of = (int32_t *)(names + stride);
    uint8_t *const declared = (uint8_t *)(column_of + room);
    for (int64_t row = 1; row < model->n_rows; row++) column_of[row] = model->column_of[row];
    const size_t n = (size_t)model->table.n_classes;
    if (n) {
        for (int32_t row = 1; row < model->n_rows; row++)
            memcpy(cells + row * stride, cts_row(&model->table, row), n * sizeof *cells);
        memcpy(sizes, model->sizes, n * sizeof *sizes);
        memcpy(names, model->names, n * sizeof *names);
        memcpy(declared, model->declared, n);
    }
    free(model->memory);
    model->memory = memory;
    model->room = room;
    model->column_of = column_of;
    model->table.cells = cells;
    model->table.stride = (int32_t)stride;
    model->sizes = sizes;
    model->names = names;
    model->declared = declared;
    return CAUTIOUS_OK;
}

cautious_status cts_maxi_reserve(cautious_maxi *model, int64_t n_rows, int64_t n_classes,
                                 int64_t n_columns) {
    if (n_classes > CTS_MAX_CLASSES) return CAUTIOUS_TOO_LARGE;
    int64_t stride = model->table.stride;
    int64_t room = model->room;
    if (n_classes > stride)
        stride = (larger(n_classes, stride * 9 / 8) + CTS_LINE - 1) / CTS_LINE * CTS_LINE;
    if (n_rows > MAX_CELLS / stride) return CAUTIOUS_TOO_LARGE;
    const int64_t growth = room * stride < 1 << 22 ? 8 : 2; /* untouched memory costs nothing */
    if (n_rows > room || stride > model->table.stride) {
        room = smaller(n_rows > room ? larger(n_rows, growth * room) : room, MAX_CELLS / stride);
        const cautious_status status = move(model, room, stride);
        if (status != CAUTIOUS_OK) return status;
    }
    if (n_columns > model->n_columns) {
        n_columns = smaller(larger(n_columns, 2 * model->n_columns), CTS_MAX_COLUMNS);
        int32_t *const row_of = calloc((size_t)n_columns, sizeof *row_of);
        if (!row_of) return CAUTIOUS_NO_MEMORY;
        for (int32_t row = 1; row < model->n_rows; row++) row_of[model->column_of[row]] = row;
        free(model->row_of);
        model->row_of = row_of;
        model->n_columns = n_columns;
    }
    return CAUTIOUS_OK;
}

cautious_status cautious_maxi_create(cautious_mode mode, double threshold, cautious_simd simd,
                                     cautious_maxi **model) {
    *model = NULL;
    if ((unsigned)mode > CAUTIOUS_ACTIVE || !(threshold >= 0.0)) return CAUTIOUS_BAD_ARGUMENT;
    if (!cts_can_run(simd)) return CAUTIOUS_BAD_ARGUMENT;
    cautious_maxi *const made = malloc(sizeof *made);
    if (!made) return CAUTIOUS_NO_MEMORY;
    *made = (cautious_maxi){
        .mode = mode, .simd = simd, .threshold = threshold, .table.n_planes = 1, .n_rows = 1};
    const cautious_status status = cts_maxi_reserve(made, 1, 1, 1);
    if (status == CAUTIOUS_OK) *model = made;
    else cautious_maxi_free(made);
    return status;
}

static void drop_classes(cautious_maxi *model, int32_t n_kept) {
    while (model->table.n_classes > n_kept) free(model->names[--model->table.n_classes]);
}

void cautious_maxi_free(cautious_maxi *model) {
    if (!model) return;
    drop_classes(model, 0);
    free(model->memory);
    free(model->row_of);
    free(model);
}

cautious_status cts_maxi_append_class(cautious_maxi *model, const char *name) {
    const size_t size = strlen(name) + 1;
    char *const copy = malloc(size);
    if (!copy) return CAUTIOUS_NO_MEMORY;
    model->names[model->table.n_classes++] = memcpy(copy, name, size);
    return CAUTIOUS_OK;
}

cautious_status cautious_maxi_add_class(cautious_maxi *model, const char *name, int32_t declare,
                                        int32_t *label) {
    int32_t k = 0;
    while (k < model->table.n_classes && strcmp(model->names[k], name)) k++;
    if (k == model->table.n_classes) {
        cautious_status status = cts_maxi_reserve(model, model->n_rows, k + 1, 0);
        if (status == CAUTIOUS_OK) status = cts_maxi_append_class(model, name);
        if (status != CAUTIOUS_OK) return status;
    }
    if (declare) model->declared[k] = 1;
    *label = k;
    return CAUTIOUS_OK;
}

int32_t cautious_maxi_n_classes(const cautious_maxi *model) { return model->table.n_classes; }

const char *cautious_maxi_class_name(const cautious_maxi *model, int32_t label) {
    return label >= 0 && label < model->table.n_classes ? model->names[label] : NULL;
}

/* Make room for all that `other` has, and set the model's class for each of its classes. */
static cautious_status prepare_merge(cautious_maxi *model, const cautious_maxi *other,
                                     int32_t *labels) {
    cautious_status status = CAUTIOUS_OK;
    for (int32_t k = 0; k < other->table.n_classes && status == CAUTIOUS_OK; k++) {
        labels[k] = k;
        if (k >= model->table.n_classes || strcmp(model->names[k], other->names[k]))
            status = cautious_maxi_add_class(model, other->names[k], 0, labels + k);
    }
    int64_t n_rows = model->n_rows;
    for (int64_t row = 1; row < other->n_rows; row++) {
        const int32_t column = other->column_of[row];
        n_rows += column >= model->n_columns || !model->row_of[column];
    }
    return status == CAUTIOUS_OK ? cts_maxi_reserve(model, n_rows, 1, other->n_columns) : status;
}

cautious_status cautious_maxi_merge(cautious_maxi *model, const cautious_maxi *other) {
    const int32_t n_before = model->table.n_classes;
    const int32_t n = other->table.n_classes;
    if (other->n_seen >= CTS_MAX_COUNT - model->n_seen ||
        other->n_learned >= CTS_MAX_COUNT - model->n_learned)
        return CAUTIOUS_TOO_LARGE;
    int32_t *const labels = malloc(((size_t)n + 1) * sizeof *labels);
    const cautious_status status =
        labels ? prepare_merge(model, other, labels) : CAUTIOUS_NO_MEMORY;
    if (status != CAUTIOUS_OK) {
        drop_classes(model, n_before);
        free(labels);
        return status;
    }
    for (int32_t row = 1; row < other->n_rows; row++) {
        const int32_t column = other->column_of[row];
        if (!model->row_of[column]) cts_maxi_append_row(model, column);
        double *const cells = cts_row(&model->table, model->row_of[column]);
        const double *const more = cts_row(&other->table, row);
        for (int32_t k = 0; k < n; k++) cells[labels[k]] += more[k];
    }
    for (int32_t k = 0; k < n; k++) {
        model->sizes[labels[k]] += other->sizes[k];
        model->declared[labels[k]] |= other->declared[k];
    }
    model->n_seen =
        larger(model->n_seen, model->n_learned) + larger(other->n_seen, other->n_learned);
    model->n_learned += other->n_learned;
    free(labels);
    return CAUTIOUS_OK;
}
