#ifndef CTS_COUNTS_H
#define CTS_COUNTS_H

#include "cautious.h"
#include "table.h"

/* Check a document's indices against a vocabulary's size, and sum its counts. */
cautious_status cts_check_document(const cautious_document *document, int64_t n_features,
                                   double *total);

/* Add word shares to one class of a table of masses and their levels (see divergence.h).
 * `scratch` holds words->n doubles. */
void cts_add_shares(cautious_simd simd, const cts_table *table, const cts_words *words,
                    int32_t label, double *scratch);

#endif
