/* A TextClassifier from the bytes of a saved one. Nothing in them is trusted: each number is held
 * to the range that stream/_text/saved_table.py holds it to. */
#include <float.h>
#include <time.h>

#include "../core/archive.h"
#include "../core/classes.h"
#include "calibration.h"
#include "text.h"

#define MOST_BYTES_OF_MODEL (UINT64_C(1) << 34)
#define MOST_ROWS (1 << 30)
#define MOST_SKETCHES (1 << 19)
#define LARGEST 1e25
#define LARGEST_ROOT 1e15
#define LARGEST_MASS 1e30

/* After its first error a loader does nothing more, and its functions give NULL. */
typedef struct {
    cts_archive file;
    cautious_text *model;
    cautious_status status;
} loader;

static int expect(loader *own, int holds) {
    if (own->status == CAUTIOUS_OK && !holds) own->status = CAUTIOUS_BAD_FILE;
    return own->status == CAUTIOUS_OK;
}

/* Zeros that the model owns. */
static void *allocate(loader *own, uint64_t count, size_t each) {
    if (own->status != CAUTIOUS_OK) return NULL;
    const uint64_t size = count * each + sizeof(cts_block) + 64;
    const int fits = size <= MOST_BYTES_OF_MODEL && size == (size_t)size;
    cts_block *const block = fits ? calloc((size_t)size, 1) : NULL;
    if (!block) {
        own->status = fits ? CAUTIOUS_NO_MEMORY : CAUTIOUS_TOO_LARGE;
        return NULL;
    }
    block->next = own->model->blocks, own->model->blocks = block;
    return (char *)(block + 1) + ((0 - (uintptr_t)(block + 1)) & 63);
}

static uint64_t length_of(loader *own, const char *name, const char *type) {
    uint64_t count;
    return expect(own, cts_find_array(own->file, name, type, &count) != NULL) ? count : 0;
}

/* An aligned copy of an array that has exactly `count` values. */
static void *array_of(loader *own, const char *name, const char *type, uint64_t count) {
    expect(own, length_of(own, name, type) == count);
    void *const values = allocate(own, count, (size_t)(type[1] - '0'));
    if (values) cts_copy_array(own->file, name, type, count, values);
    return values;
}

static double *numbers_of(loader *own, const char *name, uint64_t count, double low, double high) {
    double *const values = array_of(own, name, "f8", count);
    for (uint64_t i = 0; values && i < count; i++)
        expect(own, values[i] >= low && values[i] <= high);
    return values;
}

static void load_classes(loader *own) {
    cautious_text *const model = own->model;
    const uint64_t n = length_of(own, "sizes", "f8");
    if (!expect(own, n <= CTS_MAX_CLASSES)) return;
    cts_classes *const classes = &model->table.classes;
    classes->n = (int32_t)n;
    classes->sizes = numbers_of(own, "sizes", n, 0, LARGEST);
    classes->masses = numbers_of(own, "masses", n, 0, LARGEST_MASS);
    classes->norms = numbers_of(own, "norms", n, 0, LARGEST_MASS);
    model->table.declared = array_of(own, "declared", "b1", n);

    uint64_t left = length_of(own, "class_names", "u1");
    const char *name = array_of(own, "class_names", "u1", left);
    model->order = array_of(own, "class_order", "i4", n);
    model->label_of = allocate(own, n, sizeof *model->label_of);
    model->names = allocate(own, n, sizeof *model->names);
    for (int32_t k = 0; k < classes->n && own->status == CAUTIOUS_OK; k++) {
        const char *const end = memchr(name, 0, (size_t)left);
        if (!expect(own, end && (uint32_t)model->order[k] < n)) return;
        model->label_of[model->order[k]] = k, model->names[k] = name;
        left -= (uint64_t)(end + 1 - name), name = end + 1;
    }
    expect(own, left == 0);
    for (int32_t k = 0; k < classes->n && own->status == CAUTIOUS_OK; k++)
        expect(own, model->order[model->label_of[k]] == k);
}

/* Only a linear weight may be negative. */
static int is_cell(float value, int plane, int is_of_class) {
    if (!is_of_class) return value >= 0 && value <= LARGEST;
    return plane ? value >= 0 && value <= LARGEST_ROOT : value >= -LARGEST && value <= LARGEST;
}

static void load_cells(loader *own, int64_t n_rows, int64_t n_columns) {
    cts_lexicon *const lexicon = &own->model->table.lexicon;
    const uint8_t *const stored =
        cts_exact_array(own->file, "stored", "u1", (uint64_t)(n_rows * 2 * n_columns + 7) / 8);
    uint64_t left = 0, bit = 0;
    const uint8_t *value = cts_find_array(own->file, "cells", "f4", &left);
    expect(own, stored && value);
    lexicon->cells = allocate(own, (uint64_t)(n_rows * 2 * lexicon->stride), sizeof(float));
    for (int64_t plane = 0; lexicon->cells && plane < 2 * n_rows; plane++) {
        float *const cells = lexicon->cells + plane * lexicon->stride;
        for (int64_t k = 0; k < n_columns; k++, bit++) {
            if (!(stored[bit / 8] >> bit % 8 & 1)) continue;
            if (!expect(own, plane >= 2 && left-- > 0)) return; /* row 0 is all zeros */
            memcpy(cells + k, value, sizeof *cells);
            value += sizeof *cells;
            expect(own, is_cell(cells[k], plane & 1, k > 0));
        }
    }
    expect(own, left == 0);
}

static void load_lists(loader *own, int64_t n_rows) {
    cts_lists *const lists = &own->model->table.lexicon.lists;
    const uint64_t n = length_of(own, "list_classes", "i4");
    const uint8_t *const lengths =
        cts_exact_array(own->file, "list_lengths", "i4", (uint64_t)n_rows);
    expect(own, lengths && n <= INT32_MAX);
    lists->classes = array_of(own, "list_classes", "i4", n);
    lists->values = array_of(own, "list_values", "f4", 2 * n);
    lists->spans = allocate(own, (uint64_t)n_rows, sizeof *lists->spans);
    int32_t at = 0;
    for (int64_t row = 0; row < n_rows && own->status == CAUTIOUS_OK; row++) {
        cts_span *const span = lists->spans + row;
        memcpy(&span->n, lengths + row * 4, 4);
        if (!expect(own, span->n >= 0 && span->n <= (row ? (int32_t)n - at : 0))) return;
        for (span->start = at; at < span->start + span->n; at++) {
            const int32_t k = lists->classes[at],
                          last = at > span->start ? lists->classes[at - 1] : -1;
            const float *const pair = lists->values + 2 * (int64_t)at;
            expect(own, k > last && k < own->model->table.classes.n);
            expect(own, is_cell(pair[0], 0, 1) && is_cell(pair[1], 1, 1));
        }
    }
    expect(own, (uint64_t)at == n);
}

/* Where a key sits changes no result. Whoever wrote the file, or writes the texts, cannot tell. */
static uint64_t secret_salt(const void *address) {
    const uint64_t when = cts_stir((uint64_t)time(NULL), (uint64_t)clock());
    return cts_stir(cts_stir(when, (uintptr_t)address), (uintptr_t)&when) | 1;
}

/* A table with a key many times over would take quadratic time to index. */
static void index_keys(loader *own, int64_t n_rows) {
    cts_lexicon *const lexicon = &own->model->table.lexicon;
    int bits = 1;
    while (INT64_C(1) << bits < 2 * n_rows) bits++;
    lexicon->salt = secret_salt(own->model), lexicon->shift = 64 - bits;
    lexicon->keys = array_of(own, "keys", "i4", (uint64_t)n_rows);
    lexicon->slots = allocate(own, UINT64_C(1) << bits, sizeof *lexicon->slots);
    if (lexicon->slots) expect(own, cts_index_rows(lexicon, n_rows));
}

static void load_lexicon(loader *own) {
    cts_lexicon *const lexicon = &own->model->table.lexicon;
    const int64_t *const shape = array_of(own, "shape", "i8", 3), n = own->model->table.classes.n;
    const int has_lists = cts_find_array(own->file, "list_lengths", "i4", &(uint64_t){0}) != NULL;
    if (!shape || !expect(own, shape[0] >= 1 && shape[0] <= MOST_ROWS && shape[1] == 2 &&
                                   shape[2] == (has_lists ? 1 : n + 1)))
        return;
    lexicon->width = (n / 8 + 1) * 8;
    lexicon->stride = has_lists ? 1 : lexicon->width;
    index_keys(own, shape[0]);
    load_cells(own, shape[0], shape[2]);
    if (has_lists) load_lists(own, shape[0]);
}

static void load_sketches(loader *own) {
    cts_text_model *const table = &own->model->table;
    const int64_t *const size = array_of(own, "sketch_room", "i8", 1);
    uint64_t n = 0;
    const uint8_t *const saved = cts_find_array(own->file, "sketches", "i8", &n);
    if (!size ||
        !expect(own, saved && *size > 0 && *size <= MOST_SKETCHES && !(*size & (*size - 1))))
        return;
    table->n_sketches = *size;
    table->sketches = allocate(own, (uint64_t)*size, sizeof *table->sketches);
    for (uint64_t i = 0; table->sketches && i < n; i++) {
        int64_t one;
        memcpy(&one, saved + 8 * i, sizeof one);
        if (one > 0) table->sketches[one & (*size - 1)] = one;
    }
}

static void load_numbers(loader *own) {
    cts_text_model *const table = &own->model->table;
    table->weights = numbers_of(own, "blend_weights", CTS_WORD_VIEWS, -LARGEST, LARGEST);
    table->shifts = numbers_of(own, "calibration_shifts", CTS_KNOTS, -LARGEST, LARGEST);
    table->unit = numbers_of(own, "unit", 1, 1, 0x1p41);
    table->total = numbers_of(own, "total", 1, 0, LARGEST);

    cts_cuts *const cuts = &own->model->cuts;
    const uint64_t n_by_class = length_of(own, "cut_by_class", "f8");
    const uint64_t n_ceilings = length_of(own, "cut_ceilings", "f8");
    expect(own, n_by_class > 0);
    cuts->n_by_class = (int64_t)n_by_class, cuts->n_ceilings = (int64_t)n_ceilings;
    cuts->uncertainty = numbers_of(own, "cut_uncertainty", 2, -DBL_MAX, DBL_MAX);
    cuts->familiarity = numbers_of(own, "cut_familiarity", 2, -DBL_MAX, DBL_MAX);
    cuts->by_class = numbers_of(own, "cut_by_class", n_by_class, -DBL_MAX, DBL_MAX);
    cuts->ceilings = numbers_of(own, "cut_ceilings", n_ceilings, -DBL_MAX, DBL_MAX);
}

cautious_status cautious_text_load(const void *bytes, size_t size, cautious_simd simd,
                                   cautious_text **model) {
    loader own = {{bytes, size}, *model = NULL, CAUTIOUS_OK};
    if (!cts_can_run(simd)) return CAUTIOUS_BAD_ARGUMENT;
    if ((own.status = cts_check_archive(own.file)) != CAUTIOUS_OK) return own.status;
    if (!cts_holds(own.file, "TextClassifier")) return CAUTIOUS_UNSUPPORTED;
    if (cts_format_of(own.file) == 1) return CAUTIOUS_OLDER_FILE;
    int32_t tokenizer; /* which Python writes only for a model that C can serve */
    if (!cts_copy_array(own.file, "tokenizer", "i4", 1, &tokenizer)) return CAUTIOUS_UNSUPPORTED;
    if (tokenizer != 1 && tokenizer != 2) return CAUTIOUS_BAD_FILE;
    if (!(own.model = calloc(1, sizeof *own.model))) return CAUTIOUS_NO_MEMORY;
    own.model->simd = simd, own.model->tokenizer = tokenizer;
    load_classes(&own);
    load_numbers(&own);
    load_sketches(&own);
    load_lexicon(&own);
    if (own.status == CAUTIOUS_OK) *model = own.model;
    else cautious_text_free(own.model);
    return own.status;
}
