/* The table of a stream model, and a document looked up in it. */
#ifndef CTS_TABLE_H
#define CTS_TABLE_H

#include "../core/blocks.h"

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

/* A document's distinct words, as rows of a table, each with a positive value. Both are padded. */
typedef struct {
    int64_t n;
    int32_t *rows;
    double *values;
} cts_words;

/* The arrays have room for CTS_BLOCK more than n. */
static CTS_INLINE void cts_pad(const cts_words *words) {
    CTS_PAD(words->rows, words->n);
    CTS_PAD(words->values, words->n);
}

/* A document that may yet be learned. Each array has room for CTS_BLOCK more than its entries. */
typedef struct {
    cts_words words;
    int32_t *columns; /* of the words */
    int64_t n_unseen;
    uint8_t *is_unseen; /* for each word, whether it has no row. There is room for 64 more */
} cts_lookup;

static inline double *cts_row(const cts_table *table, int32_t row) {
    return table->cells + (int64_t)row * table->n_planes * table->stride;
}

/* Find the rows of a document's n entries, skipping zeros. */
void cts_look_up(cautious_simd simd, const int32_t *row_of, int64_t n_columns,
                 const int32_t *columns, const double *values, int64_t n, cts_lookup *lookup);

/* Give the unseen words rows from n_rows on, for which there is room. Returns the new n_rows. */
int64_t cts_add_words(const cts_table *table, int64_t n_rows, int32_t *row_of, int64_t n_columns,
                      int32_t *column_of, cts_lookup *lookup);

/* Check a document's indices against a vocabulary's size, and sum its counts. */
cautious_status cts_check_document(const cautious_document *document, int64_t n_features,
                                   double *total);

/* Equation 1: turn a document's counts into shares. */
void cts_normalize(cautious_simd simd, cts_words *words);

/* Add a document's shares to one class of a table of masses. */
void cts_add_shares(const cts_table *table, const cts_words *words, int32_t label);

/* Rare words' rows are not in cache, so a loop over words fetches the row this far ahead. It is
 * a macro because GCC deletes calls to a function that does nothing but prefetch. */
#define CTS_AHEAD 24
#define CTS_FETCH(table, words, i, offset) \
    if ((i) < (words)->n) CTS_PREFETCH(cts_row(table, (words)->rows[i]) + (offset))

#endif
