/* The terms that a text model has learned. _reference/lexicon.py gives the formulas, and
 * every float32 operation here is done there in the same order, so the two agree exactly. */
#ifndef CTS_LEXICON_H
#define CTS_LEXICON_H

#include "simd.h"
#include "terms.h"

typedef struct {
    int32_t key, row; /* row 0 marks a free slot */
} cts_slot;

/* cells[row][2][stride], as kernels/_lexicon.py describes. Row 0 is every unseen term's. */
typedef struct {
    float *cells;
    int32_t *keys;
    cts_slot *slots;
    int64_t stride; /* a multiple of 8 */
    uint64_t salt;
    int32_t shift; /* there are 2^(64 - shift) slots, and at least half stay free */
} cts_lexicon;

/* A document, looked up and weighed. */
typedef struct {
    cts_terms terms;
    int32_t *rows;
    float *plain, *sharp; /* the vectors for the linear model and for the profiles */
    int64_t n_unseen, n_known_words;
} cts_reading;

/* Fill the slots, which are all free, from the keys of rows 1 to n_rows - 1. */
void cts_index_rows(const cts_lexicon *lexicon, int64_t n_rows);

/* Set a reading's rows and its two counts, from its terms. */
void cts_find_rows(const cts_lexicon *lexicon, cts_reading *reading);

/* Give unseen terms the rows from n_rows up to `room`. Returns the new n_rows. */
int64_t cts_add_rows(const cts_lexicon *lexicon, cts_reading *reading, int64_t n_rows,
                     int64_t room);

/* Set a reading's vectors. `total` is the weight of all documents, and `unit` of a new one. */
void cts_weigh(const cts_lexicon *lexicon, double total, double unit, cts_reading *reading);

/* sums[2][stride]: each plane times its vector. */
void cts_sum_planes(cautious_simd simd, const cts_lexicon *lexicon, const cts_reading *reading,
                    float *sums);

/* Move the linear weights of n classes by their gradients. */
void cts_step(const cts_lexicon *lexicon, const cts_reading *reading, const int32_t *classes,
              const float *gradients, int32_t n, double surprise, double unit, double force);

/* Add a document to one class's profile, and `unit` to the weight of the documents that held each
 * term. Returns what it adds to the profile's squared length. */
double cts_add_to_profile(const cts_lexicon *lexicon, const cts_reading *reading, int32_t label,
                          double weight, double unit);

#endif
