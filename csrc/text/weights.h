/* A document's arithmetic in a text model's table. _reference/text/term_table.py gives the
 * formulas, and every float32 operation here is done there in the same order, so the two agree
 * exactly. */
#ifndef CTS_WEIGHTS_H
#define CTS_WEIGHTS_H

#include "term_table.h"

/* Set a document's vectors. `total` is the weight of all documents, and `unit` of a new one. */
void cts_set_tfidf(cautious_simd simd, const cts_term_table *table, double total, double unit,
                   cts_term_vector *document);

/* sums[2][width]: each plane times its vector. There is room for twice as many. */
void cts_sum_planes(cautious_simd simd, const cts_term_table *table,
                    const cts_term_vector *document, float *sums);

/* Move the linear weights of n classes by their gradients. */
void cts_step(cautious_simd simd, const cts_term_table *table, const cts_term_vector *document,
              const int32_t *classes, const float *gradients, int32_t n, double squared_norm,
              double unit, double weight);

/* Add a document to one class's profile, and `unit` to the weight of the documents that held each
 * term. Returns what it adds to the profile's squared length. */
double cts_add_to_profile(cautious_simd simd, const cts_term_table *table,
                          const cts_term_vector *document, int32_t label, double weight,
                          double unit);

/* The same for a document that is in no profile. */
void cts_add_to_frequencies(const cts_term_table *table, const cts_term_vector *document,
                            double unit);

#endif
