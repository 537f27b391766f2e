/* A TextClassifier from the bytes of a saved one. Nothing in them is trusted: each number is held
 * to the range that _text/term_table.py holds it to. */
#include <float.h>
#include <time.h>

#include "../core/archive.h"
#include "../core/classes.h"
#include "calibration.h"
#include "text.h"

#define MAX_MODEL_BYTES (UINT64_C(1) << 34)
#define MAX_ROWS (1 << 30)
#define MAX_SKETCHES (1 << 19)
#define LARGEST 1e25
#define LARGEST_ROOT 1e15
#define LARGEST_MASS 1e30

/* After its first error a loader does nothing more, and its functions give NULL. */
typedef struct {
    cts_archive file;
    cautious_text *model;
    cautious_status status;
} load_state;

static int expect(load_state *loader, int holds) {
    if (loader->status == CAUTIOUS_OK && !holds) loader->status = CAUTIOUS_BAD_FILE;
    return loader->status == CAUTIOUS_OK;
}

/* Zeros that the model owns. */
static void *allocate(load_state *loader, uint64_t count, size_t item_size) {
    if (loader->status != CAUTIOUS_OK) return NULL;
    const uint64_t size = count * item_size + sizeof(cts_block) + 64;
    const int fits = size <= MAX_MODEL_BYTES && size == (size_t)size;
    cts_block *const block = fits ? calloc((size_t)size, 1) : NULL;
    if (!block) {
        loader->status = fits ? CAUTIOUS_NO_MEMORY : CAUTIOUS_TOO_LARGE;
        return NULL;
    }
    block->next = loader->model->blocks;
    loader->model->blocks = block;
    return (char *)(block + 1) + ((0 - (uintptr_t)(block + 1)) & 63);
}

static uint64_t length_of(load_state *loader, const char *name, const char *type) {
    uint64_t count;
    return expect(loader, cts_find_array(loader->file, name, type, &count) != NULL) ? count : 0;
}

/* An aligned copy of an array that has exactly `count` values. */
static void *array_of(load_state *loader, const char *name, const char *type, uint64_t count) {
    expect(loader, length_of(loader, name, type) == count);
    void *const values = allocate(loader, count, (size_t)(type[1] - '0'));
    if (values) cts_copy_array(loader->file, name, type, count, values);
    return values;
}

static double *numbers_of(load_state *loader, const char *name, uint64_t count, double low,
                          double high) {
    double *const values = array_of(loader, name, "f8", count);
    for (uint64_t i = 0; values && i < count; i++)
        expect(loader, values[i] >= low && values[i] <= high);
    return values;
}

static void load_classes(load_state *loader) {
    cautious_text *const model = loader->model;
    const uint64_t n = length_of(loader, "sizes", "f8");
    if (!expect(loader, n <= CTS_MAX_CLASSES)) return;
    cts_classes *const classes = &model->fitted.classes;
    classes->n = (int32_t)n;
    classes->sizes = numbers_of(loader, "sizes", n, 0, LARGEST);
    classes->masses = numbers_of(loader, "masses", n, 0, LARGEST_MASS);
    classes->norms = numbers_of(loader, "norms", n, 0, LARGEST_MASS);
    model->fitted.declared = array_of(loader, "declared", "b1", n);

    uint64_t left = length_of(loader, "class_names", "u1");
    const char *name = array_of(loader, "class_names", "u1", left);
    model->order = array_of(loader, "class_order", "i4", n);
    model->label_of = allocate(loader, n, sizeof *model->label_of);
    model->names = allocate(loader, n, sizeof *model->names);
    for (int32_t k = 0; k < classes->n && loader->status == CAUTIOUS_OK; k++) {
        const char *const end = memchr(name, 0, (size_t)left);
        if (!expect(loader, end && (uint32_t)model->order[k] < n)) return;
        model->label_of[model->order[k]] = k;
        model->names[k] = name;
        left -= (uint64_t)(end + 1 - name);
        name = end + 1;
    }
    expect(loader, left == 0);
    for (int32_t k = 0; k < classes->n && loader->status == CAUTIOUS_OK; k++)
        expect(loader, model->order[model->label_of[k]] == k);
}

/* Only a linear weight may be negative. */
static int is_cell(float value, int plane, int is_of_class) {
    if (!is_of_class) return value >= 0 && value <= LARGEST;
    return plane ? value >= 0 && value <= LARGEST_ROOT : value >= -LARGEST && value <= LARGEST;
}

static void load_cells(load_state *loader, int64_t n_rows, int64_t n_columns) {
    cts_term_table *const table = &loader->model->fitted.table;
    const uint8_t *const stored =
        cts_exact_array(loader->file, "stored", "u1", (uint64_t)(n_rows * 2 * n_columns + 7) / 8);
    uint64_t left = 0;
    uint64_t bit = 0;
    const uint8_t *value = cts_find_array(loader->file, "cells", "f4", &left);
    expect(loader, stored && value);
    table->cells = allocate(loader, (uint64_t)(n_rows * 2 * table->stride), sizeof(float));
    for (int64_t plane = 0; table->cells && plane < 2 * n_rows; plane++) {
        float *const cells = table->cells + plane * table->stride;
        for (int64_t k = 0; k < n_columns; k++, bit++) {
            if (!(stored[bit / 8] >> bit % 8 & 1)) continue;
            if (!expect(loader, plane >= 2 && left-- > 0)) return; /* row 0 is all zeros */
            memcpy(cells + k, value, sizeof *cells);
            value += sizeof *cells;
            expect(loader, is_cell(cells[k], plane & 1, k > 0));
        }
    }
    expect(loader, left == 0);
}

static void load_lists(load_state *loader, int64_t n_rows) {
    cts_lists *const lists = &loader->model->fitted.table.lists;
    const uint64_t n = length_of(loader, "list_classes", "i4");
    const uint8_t *const lengths =
        cts_exact_array(loader->file, "list_lengths", "i4", (uint64_t)n_rows);
    expect(loader, lengths && n <= INT32_MAX);
    lists->classes = array_of(loader, "list_classes", "i4", n);
    lists->values = array_of(loader, "list_values", "f4", 2 * n);
    lists->spans = allocate(loader, (uint64_t)n_rows, sizeof *lists->spans);
    int32_t at = 0;
    for (int64_t row = 0; row < n_rows && loader->status == CAUTIOUS_OK; row++) {
        cts_span *const span = lists->spans + row;
        memcpy(&span->n, lengths + row * 4, 4);
        if (!expect(loader, span->n >= 0 && span->n <= (row ? (int32_t)n - at : 0))) return;
        for (span->start = at; at < span->start + span->n; at++) {
            const int32_t k = lists->classes[at];
            const int32_t last = at > span->start ? lists->classes[at - 1] : -1;
            const float *const pair = lists->values + 2 * (int64_t)at;
            expect(loader, k > last && k < loader->model->fitted.classes.n);
            expect(loader, is_cell(pair[0], 0, 1) && is_cell(pair[1], 1, 1));
        }
    }
    expect(loader, (uint64_t)at == n);
}

/* Where a key sits changes no result. Whoever wrote the file, or writes the texts, cannot tell. */
static uint64_t secret_salt(const void *address) {
    const uint64_t when = cts_stir((uint64_t)time(NULL), (uint64_t)clock());
    return cts_stir(cts_stir(when, (uintptr_t)address), (uintptr_t)&when) | 1;
}

/* A table with a key many times over would take quadratic time to index. */
static void index_keys(load_state *loader, int64_t n_rows) {
    cts_term_table *const table = &loader->model->fitted.table;
    int bits = 1;
    while (INT64_C(1) << bits < 2 * n_rows) bits++;
    table->salt = secret_salt(loader->model);
    table->shift = 64 - bits;
    table->keys = array_of(loader, "keys", "i4", (uint64_t)n_rows);
    table->slots = allocate(loader, UINT64_C(1) << bits, sizeof *table->slots);
    if (table->slots) expect(loader, cts_index_rows(table, n_rows));
}

static void load_term_table(load_state *loader) {
    cts_term_table *const table = &loader->model->fitted.table;
    const int64_t *const shape = array_of(loader, "shape", "i8", 3);
    const int64_t n = loader->model->fitted.classes.n;
    const int has_lists =
        cts_find_array(loader->file, "list_lengths", "i4", &(uint64_t){0}) != NULL;
    if (!shape || !expect(loader, shape[0] >= 1 && shape[0] <= MAX_ROWS && shape[1] == 2 &&
                                      shape[2] == (has_lists ? 1 : n + 1)))
        return;
    table->width = (n / 8 + 1) * 8;
    table->stride = has_lists ? 1 : table->width;
    index_keys(loader, shape[0]);
    load_cells(loader, shape[0], shape[2]);
    if (has_lists) load_lists(loader, shape[0]);
}

static void load_sketches(load_state *loader) {
    cts_text_model *const fitted = &loader->model->fitted;
    const int64_t *const size = array_of(loader, "sketch_room", "i8", 1);
    uint64_t n = 0;
    const uint8_t *const saved = cts_find_array(loader->file, "sketches", "i8", &n);
    if (!size ||
        !expect(loader, saved && *size > 0 && *size <= MAX_SKETCHES && !(*size & (*size - 1))))
        return;
    fitted->n_sketches = *size;
    fitted->sketches = allocate(loader, (uint64_t)*size, sizeof *fitted->sketches);
    for (uint64_t i = 0; fitted->sketches && i < n; i++) {
        int64_t one;
        memcpy(&one, saved + 8 * i, sizeof one);
        if (one > 0) fitted->sketches[one & (*size - 1)] = one;
    }
}

static void load_numbers(load_state *loader) {
    cts_text_model *const fitted = &loader->model->fitted;
    fitted->weights = numbers_of(loader, "blend_weights", CTS_WORD_VIEWS, -LARGEST, LARGEST);
    fitted->shifts = numbers_of(loader, "calibration_shifts", CTS_KNOTS, -LARGEST, LARGEST);
    fitted->unit = numbers_of(loader, "unit", 1, 1, 0x1p41);
    fitted->total = numbers_of(loader, "total", 1, 0, LARGEST);
    static const double never = 0; /* before format 3 */
    fitted->accepts_subwords =
        cts_format_of(loader->file) < 3 ? &never : numbers_of(loader, "accepts_subwords", 1, 0, 1);
    fitted->ignores_lead =
        cts_format_of(loader->file) < 3 ? &never : numbers_of(loader, "ignores_lead", 1, 0, 1);

    cts_thresholds *const thresholds = &loader->model->thresholds;
    const uint64_t n_by_class = length_of(loader, "cut_by_class", "f8");
    const uint64_t n_miss_probability = length_of(loader, "cut_ceilings", "f8");
    expect(loader, n_by_class > 0);
    thresholds->n_by_class = (int64_t)n_by_class;
    thresholds->n_miss_probability = (int64_t)n_miss_probability;
    thresholds->uncertainty = numbers_of(loader, "cut_uncertainty", 2, -DBL_MAX, DBL_MAX);
    thresholds->ood_score = numbers_of(loader, "cut_familiarity", 2, -DBL_MAX, DBL_MAX);
    thresholds->by_class = numbers_of(loader, "cut_by_class", n_by_class, -DBL_MAX, DBL_MAX);
    thresholds->miss_probability =
        numbers_of(loader, "cut_ceilings", n_miss_probability, -DBL_MAX, DBL_MAX);
}

cautious_status cautious_text_load(const void *bytes, size_t size, cautious_simd simd,
                                   cautious_text **model) {
    load_state loader = {{bytes, size}, *model = NULL, CAUTIOUS_OK};
    if (!cts_can_run(simd)) return CAUTIOUS_BAD_ARGUMENT;
    if ((loader.status = cts_check_archive(loader.file)) != CAUTIOUS_OK) return loader.status;
    if (!cts_holds(loader.file, "TextClassifier")) return CAUTIOUS_UNSUPPORTED;
    if (cts_format_of(loader.file) == 1) return CAUTIOUS_OLDER_FILE;
    int32_t tokenizer; /* which Python writes only for a model that C can serve */
    if (!cts_copy_array(loader.file, "tokenizer", "i4", 1, &tokenizer)) return CAUTIOUS_UNSUPPORTED;
    if (tokenizer != 1 && tokenizer != 2) return CAUTIOUS_BAD_FILE;
    if (!(loader.model = calloc(1, sizeof *loader.model))) return CAUTIOUS_NO_MEMORY;
    loader.model->simd = simd;
    loader.model->tokenizer = tokenizer;
    load_classes(&loader);
    load_numbers(&loader);
    load_sketches(&loader);
    load_term_table(&loader);
    if (loader.status == CAUTIOUS_OK) *model = loader.model;
    else cautious_text_free(loader.model);
    return loader.status;
}
