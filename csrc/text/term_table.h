/* The terms that a text model has learned. */
#ifndef CTS_TERM_TABLE_H
#define CTS_TERM_TABLE_H

#include "terms.h"

typedef struct {
    int32_t key, row; /* row 0 marks a free slot */
} cts_slot;

typedef struct {
    int32_t start, n;
} cts_span;

enum { CTS_USED, CTS_HELD, CTS_MOST };

/* The Lists of kernels/_tables.py. All are NULL in a table without them. */
typedef struct {
    cts_span *spans;
    int32_t *classes;
    float *values;
    int64_t *counters;
} cts_lists;

/* cells[row][2][stride], as kernels/_tables.py describes. Row 0 is every unseen term's. */
typedef struct {
    float *cells;
    int32_t *keys;
    cts_slot *slots;
    cts_lists lists;
    int64_t width;  /* a multiple of 8, above the number of classes */
    int64_t stride; /* the width or, where there are lists, 1 */
    uint64_t salt;
    int32_t shift; /* there are 2^(64 - shift) slots, and at least half stay free */
} cts_term_table;

/* A document, looked up and weighted. Each array has room for CTS_BLOCK more than the terms. */
typedef struct {
    cts_terms terms;
    int32_t *rows;
    float *tfidf, *tfidf2; /* the vectors for the linear model and for the profiles */
    uint32_t *places;      /* each term's slot or, if it is unseen, the free one that it came to */
    int32_t *scratch;
    int64_t n_unseen, n_known_words;
    int64_t
        n_text_terms; /* the first so many terms are a text's, and the rest a record's columns' */
    int64_t n_learnable; /* entries of the rows and the vectors that cts_add_rows left */
} cts_term_vector;

static inline float *cts_term_row(const cts_term_table *table, int32_t row) {
    return table->cells + 2 * table->stride * row;
}

/* Fill the slots, which are all free, from the keys of rows 1 to n_rows - 1. Returns whether those
 * are distinct, and stops if not. */
int cts_index_rows(const cts_term_table *table, int64_t n_rows);

/* Set a document's rows, and what it has seen, from its padded terms. */
void cts_find_rows(cautious_simd simd, const cts_term_table *table, cts_term_vector *document);

/* Give unseen terms the rows from n_rows up to `room`. Returns the new n_rows. Terms that get
 * none leave the rows and the vectors, so only learning may follow. */
int64_t cts_add_rows(const cts_term_table *table, cts_term_vector *document, int64_t n_rows,
                     int64_t room);

#endif
