/* What is behind a cautious_text. */
#ifndef CTS_TEXT_H
#define CTS_TEXT_H

#include "scoring.h"

/* An allocation of a model, which its values follow from the start of a cache line. */
typedef struct cts_block {
    struct cts_block *next;
} cts_block;

struct cautious_text {
    cautious_simd simd;
    int32_t tokenizer;
    cts_text_model fitted;
    cts_thresholds thresholds;
    /* The table numbers classes as they were learned. The caller gets them sorted, as in Python. */
    const int32_t *order; /* from the caller's number to the table's */
    int32_t *label_of;    /* and back */
    const char **names;
    cts_block *blocks;
};

#endif
