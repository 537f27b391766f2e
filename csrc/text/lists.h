/* A table of many classes, in which a term lists only those that it has met.
 * _reference/text/lists.py gives the rules. */
#ifndef CTS_LISTS_H
#define CTS_LISTS_H

#include "term_table.h"

/* Where a class is in a term's list, or -1. */
static inline int64_t cts_entry(const cts_lists *lists, int32_t row, int32_t k) {
    const cts_span span = lists->spans[row];
    const int32_t *at = lists->classes + span.start;
    if (k < span.n && at[k] == k) return span.start + k;
    for (int32_t n = span.n; n > 1; n -= n / 2) at += at[n / 2] <= k ? n / 2 : 0;
    return span.n && *at == k ? at - lists->classes : -1;
}

/* A term's number for a class, in either layout. NULL if it does not list the class. */
static inline float *cts_cell(const cts_term_table *table, int32_t row, int plane, int32_t k) {
    if (!table->lists.spans) return cts_term_row(table, row) + plane * table->stride + 1 + k;
    const int64_t entry = cts_entry(&table->lists, row, k);
    return entry < 0 ? NULL : table->lists.values + 2 * entry + plane;
}

/* The room that the lists take which have to move, for a document to get these labels. */
int64_t cts_entries_needed(const cts_lists *lists, const cts_term_vector *document,
                           const int32_t *labels, int64_t n);

/* List the labels under each learnable term, as far as the limit allows. */
void cts_list_labels(const cts_lists *lists, const cts_term_vector *document, const int32_t *labels,
                     int64_t n);

/* As cts_sum_planes, with as much again after the sums for scratch. */
void cts_sum_lists(cautious_simd simd, const cts_term_table *table, const cts_term_vector *document,
                   float *sums);

#endif
