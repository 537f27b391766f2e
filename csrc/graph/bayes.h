/* Naive Bayes over neighbour label counts, for a block of nodes. */
#ifndef CTS_BAYES_H
#define CTS_BAYES_H

#include <string.h>

#include "../core/simd.h"

/* Equal in theory stays equal whatever the order of summing, so the backends break ties alike. */
#define CTS_SCORE_TIE 1e-10
/* A multiset model with no more features than this has a node in each SIMD lane. */
#define CTS_FEW_FEATURES 48
enum { CTS_FEW_LANES = 16, CTS_FEW_LANES_AVX512 = 32 };

typedef struct {
    /* Log likelihoods, as (channel and neighbour's class, bin, class). The multiset model has
     * one bin, and the proportion model three. */
    const double *table;
    int32_t n_channels, n_classes, n_bins;
    const uint8_t *zeros; /* (nodes, channels): where no counts means shares of zero */
    const double *base;   /* (nodes, classes): the scores without links */
    int64_t base_stride;  /* 0 if one row serves every node */
} cts_bayes;

/* What ICC keeps of each node's probabilities. _reference/graph/collective.py gives the reasons. */
typedef struct {
    int32_t *best;
    double *confidence;
} cts_ranks;

/* `others` is the summed probability of all classes but the best. */
static CTS_INLINE void cts_set_rank(const cts_ranks *ranks, int64_t row, int32_t best,
                                    double others) {
    uint64_t bits;
    memcpy(&bits, &others, sizeof bits);
    bits = (bits + (1 << 19)) >> 20 << 20;
    memcpy(&others, &bits, sizeof bits);
    ranks->best[row] = best;
    ranks->confidence[row] = -others;
}

static CTS_INLINE void cts_rank_node(const cts_ranks *ranks, int64_t row,
                                     const double *probabilities, int32_t n_classes) {
    double top = probabilities[0];
    double others = 0.0;
    int32_t best = 0;
    for (int32_t k = 1; k < n_classes; k++) {
        const double p = probabilities[k];
        best += (k - best) & -(p > top); /* which no branch could predict */
        others += p < top ? p : top;
        top = p > top ? p : top;
    }
    cts_set_rank(ranks, row, best, others);
}

/* From counts (n, channels, classes), set probabilities (n, classes). `rows` are the nodes' places
 * in `zeros` and `base`. Given `ranks`, set those, and use `probabilities` only as scratch.
 * A node's result is the same, to the bit, whichever nodes come with it. */
void cts_classify(cautious_simd simd, const cts_bayes *model, const int64_t *rows, int64_t n,
                  const double *counts, double *probabilities, const cts_ranks *ranks);

/* The same for a small multiset model, and no more nodes than the function has lanes. */
typedef void cts_few_function(const cts_bayes *model, const int64_t *rows, int n,
                              const double *counts, double *out, const cts_ranks *ranks);
#if CTS_X86_64
cts_few_function cts_classify_few_avx2, cts_classify_few_avx512;
#endif

#endif
