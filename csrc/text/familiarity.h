/* How like the learned documents one is. _reference/text/familiarity.py gives the reasons. */
#ifndef CTS_FAMILIARITY_H
#define CTS_FAMILIARITY_H

#include "blend.h"
#include "lexicon.h"

#define CTS_SKETCHES 7
#define CTS_SUSPECTS 3
#define CTS_ASKED ((1 + CTS_SUSPECTS) * CTS_SKETCHES)

double cts_familiarity(cautious_simd simd, const cts_lexicon *lexicon, const cts_reading *reading,
                       const cts_classes *classes, const cts_prediction *prediction);

/* What learning a text leaves in a table of sketches, and what to look for there. 0 is none. */
typedef struct {
    int64_t own[CTS_SKETCHES], asked[CTS_ASKED];
} cts_sketches;

/* The table `learned` has a size that is a power of two. This starts to fetch from it. */
void cts_sketch(cautious_simd simd, const cts_lexicon *lexicon, const cts_reading *reading,
                const cts_tokens *tokens, int32_t best, const int64_t *learned, int64_t size,
                cts_sketches *sketches);

int cts_is_near_copy(const cts_sketches *sketches, const int64_t *learned, int64_t size);

#endif
