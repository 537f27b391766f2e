/* The memory of a stream model, and a document looked up in it. */
#ifndef CTS_TABLE_H
#define CTS_TABLE_H

#include <stdint.h>

#include "simd.h"

/* cells[row][plane][class]: one row for each word learned, so that a word's numbers share cache
 * lines and SIMD runs across classes. Row 0 is all zeros and stands for every other word. */
typedef struct {
    double *cells;
    int32_t n_planes;
    int32_t stride; /* room for classes: a multiple of CTS_LANES */
    int32_t n_classes;
} cts_table;

/* A document's distinct words, as rows of a table, each with a positive value. */
typedef struct {
    int64_t n;
    int32_t *rows;
    double *values;
} cts_words;

static inline double *cts_row(const cts_table *table, int32_t row) {
    return table->cells + (int64_t)row * table->n_planes * table->stride;
}

/* Rare words' rows are not in cache: fetch the row of the word a few places after word i. */
static inline void cts_fetch_ahead(const cts_table *table, const cts_words *words, int64_t i) {
    enum { DISTANCE = 8, LINE = 8, MOST = 16 * LINE };
    if (i + DISTANCE >= words->n) return;
    const double *row = cts_row(table, words->rows[i + DISTANCE]);
    const int32_t size = table->n_planes * table->stride;
    for (int32_t offset = 0; offset < size && offset < MOST; offset += LINE)
        CTS_PREFETCH(row + offset);
}

#endif
