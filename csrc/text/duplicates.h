/* Documents that a text model has learned before, exactly or nearly.
 * _reference/text/duplicates.py gives the reasons. */
#ifndef CTS_DUPLICATES_H
#define CTS_DUPLICATES_H

#include "term_table.h"

#define CTS_SKETCHES 7
#define CTS_SUSPECTS 3
#define CTS_QUERIES ((1 + CTS_SUSPECTS) * CTS_SKETCHES)

/* About the share of this very document's past labels that differ from `best`. A prediction's
 * uncertainty is at least that. */
double cts_label_disagreement(const cts_term_table *table, const cts_term_vector *document,
                              int32_t best, double unit);

/* Add a document's labels to the counts in its fingerprint's row. This follows cts_add_rows. */
void cts_record_labels(const cts_term_table *table, const cts_term_vector *document,
                       const int32_t *labels, int64_t n, double unit);

/* What learning a text leaves in a table of sketches, and what to look for there. 0 is none. */
typedef struct {
    int64_t to_store[CTS_SKETCHES], queries[CTS_QUERIES];
} cts_sketches;

/* The table `stored` has a size that is a power of two. This starts to fetch from it. */
void cts_sketch(cautious_simd simd, const cts_term_table *table, const cts_term_vector *document,
                const cts_tokens *tokens, int32_t best, const int64_t *stored, int64_t size,
                cts_sketches *sketches);

/* Whether the table holds any of the queries. */
int cts_is_near_duplicate(const cts_sketches *sketches, const int64_t *stored, int64_t size);

#endif
