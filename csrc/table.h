/* The memory of a stream model, and a document looked up in it. */
#ifndef CTS_TABLE_H
#define CTS_TABLE_H

#include "simd.h"

/* Doubles in a cache line. Rows of classes are padded to a multiple of this. */
#define CTS_LINE 8

/* cells[row][plane][class]: one row for each word learned, so that a word's numbers share cache
 * lines and SIMD runs across classes. Row 0 is all zeros and stands for every other word. */
typedef struct {
    double *cells;
    int32_t n_planes;
    int32_t stride; /* room for classes */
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

/* Fill `words`, and `kept` with their columns, from a document's n entries, skipping zeros.
 * Returns how many of the words are unseen. */
int64_t cts_look_up(const int32_t *row_of, int64_t n_columns, const int32_t *columns,
                    const double *values, int64_t n, cts_words *words, int32_t *kept);

/* Rare words' rows are not in cache, so a loop over words fetches the row this far ahead. It is
 * a macro because GCC deletes calls to a function that does nothing but prefetch. */
#define CTS_AHEAD 24
#define CTS_FETCH(table, words, i, offset) \
    if ((i) < (words)->n) CTS_PREFETCH(cts_row(table, (words)->rows[i]) + (offset))

#endif
