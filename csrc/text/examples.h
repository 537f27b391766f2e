/* The embeddings that a text model stores. _reference/text/examples.py gives the method, and
 * does every float32 operation in the same order. */
#ifndef CTS_EXAMPLES_H
#define CTS_EXAMPLES_H

#include "../core/blocks.h"
#include "blend.h"

enum { CTS_LABELS_KEPT = 16, CTS_SNIPPET = 160 };

typedef struct { /* kernels/_tables.py's EXAMPLES */
    double n_kept, n_met, most, variance;
    double weights[CTS_VIEWS], curvature[CTS_VIEWS * CTS_VIEWS];
} cts_example_state;

typedef struct {
    int8_t *codes;
    float *scales;
    int32_t *labels;
    uint8_t *snippets;
    float *linear, *centres, *inverse_lengths, *mean;
    cts_example_state *state;
    int64_t length;  /* of a vector, a multiple of CTS_BLOCK */
    float *vector;   /* scratch of twice that length */
    double *scratch; /* and of twice the classes */
} cts_examples;

/* Set the views 3 and 4 of each class, and `nearest`, its highest cosine. Returns whether the
 * embedding says anything. `tag_priors` is each tag's prior, or NULL for classes. */
int cts_embedding_views(cautious_simd simd, const cts_examples *examples,
                        const cts_classes *classes, const int8_t *code, const double *tag_priors,
                        cts_views *views, double *nearest);

/* Store a document, unless its embedding is zero, and train on it and on other stored ones. */
void cts_learn_embedding(cautious_simd simd, const cts_examples *examples,
                         const cts_classes *classes, const int8_t *code, const uint8_t *snippet,
                         const int32_t *labels, int64_t n_labels, const double *tag_priors);

#endif
