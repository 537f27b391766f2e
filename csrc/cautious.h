/* The kernels of cautious, in C11. This is the only public header: names that start with
 * `cts_`, and the other headers in this folder, can change at any time.
 *
 * The caller owns every array, and no pointer is kept after a call returns. There is no global
 * state, so calls may run on any threads as long as none writes what another uses. Sizes and
 * indices are checked; floats are not, and must be finite and not negative unless stated.
 * A label of -1 means unknown. Matrices are row-major.
 */
#ifndef CAUTIOUS_H
#define CAUTIOUS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    CAUTIOUS_OK = 0,
    CAUTIOUS_BAD_ARGUMENT = 1,
    CAUTIOUS_BAD_INDEX = 2,
    CAUTIOUS_NO_MEMORY = 3
} cautious_status;

typedef enum { CAUTIOUS_SIMD_OFF = 0, CAUTIOUS_SIMD_AVX2 = 1 } cautious_simd;

/* The best instruction set that this processor and system support. It is slow in a virtual
 * machine, so ask once. A kernel's `simd` is this value or CAUTIOUS_SIMD_OFF. */
cautious_simd cautious_detect_simd(void);

/* Links in compressed sparse row form. */
typedef struct {
    int64_t n_nodes;
    int64_t n_links;
    const int64_t *indptr; /* n_nodes + 1 offsets into indices */
    const void *indices;   /* n_links nodes, as int32_t or int64_t */
    int32_t index_size;    /* 4 or 8 */
    const double *weights; /* n_links weights, or NULL for all 1 */
} cautious_links;

/* Set counts[i * stride + k] to the weight of the links from nodes[i] to nodes labelled k, for
 * i < n and k < n_classes. A NULL `nodes` means 0 to n - 1. `labels` has one entry for every
 * node, and one outside [0, n_classes) adds nothing. After an error, counts is unspecified. */
cautious_status cautious_neighbor_counts(const cautious_links *links, const int32_t *labels,
                                         int32_t n_classes, const int64_t *nodes, int64_t n,
                                         double *counts, int64_t stride);

/* Set all but the k most confident known labels to -1, in place and in linear time. The lower
 * index wins a tie. A confidence is any number but NaN. */
cautious_status cautious_commit_top_k(int32_t *labels, const double *confidence, int64_t n,
                                      int64_t k);

/* For each of n rows, the first class whose running sum exceeds the row's uniform; failing
 * that, the last with positive probability. A row with none is a bad argument. */
cautious_status cautious_sample_categorical(const double *probabilities, const double *uniforms,
                                            int64_t n, int32_t n_classes, int32_t *labels);

/* A document's word counts. */
typedef struct {
    int64_t n_words;
    const int64_t *indices; /* strictly increasing rows of the model's mass */
    const double *values;   /* raw counts, which the kernels normalise */
} cautious_document;

/* Learn a document: add its word shares to column `label` of mass (n_features, n_classes), and
 * 1 to sizes[label]. An empty document, or an error, changes nothing. */
cautious_status cautious_update_counts(double *mass, double *sizes, int64_t n_features,
                                       int32_t n_classes, const cautious_document *document,
                                       int32_t label);

/* costs[k] = (sizes[k] + 1) JS(class k, document) in nats, or infinity for an empty class.
 * Masses are at most 1e150, and n_features at most INT32_MAX. The absolute error is about 1e-14. */
cautious_status cautious_merge_costs(cautious_simd simd, const double *mass, const double *sizes,
                                     int64_t n_features, int32_t n_classes,
                                     const cautious_document *document, double *costs);

/* Jensen-Shannon divergence in nats of two distributions over n outcomes, each summing to 1.
 * `weight`, in [0, 1], is p's share of the mixture. */
cautious_status cautious_js_divergence(const double *p, const double *q, int64_t n, double weight,
                                       double *divergence);

#ifdef __cplusplus
}
#endif

#endif
