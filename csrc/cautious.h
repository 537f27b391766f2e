/* The C interface of cautious: its kernels, MaxI, and scoring with TextClassifier. It is C11,
 * usable from C++, and needs no Python. This is the only public header: names that start with
 * `cts_`, and the folders beside this file, can change at any time. What is declared here keeps
 * working.
 *
 * Ownership. The caller owns every array and string, and no pointer to one is kept after a call.
 * Pointers must be valid, unless NULL is said to be allowed.
 *
 * Errors. No function aborts, prints or leaks. Sizes and indices are checked. The kernels do not
 * check floats, which must be finite and not negative unless stated; a model does.
 *
 * Threads. There is no global state, so calls may run on any threads as long as none writes what
 * another uses. A function that takes a const model only reads it.
 *
 * A label of -1 means unknown. Matrices are row-major.
 */
#ifndef CAUTIOUS_H
#define CAUTIOUS_H

#include <stddef.h>
#include <stdint.h>

/* The release, as major * 10000 + minor * 100 + patch. */
#define CAUTIOUS_VERSION 100

/* Define CAUTIOUS_EXPORT when compiling the sources as a shared library. */
#if !defined(CAUTIOUS_EXPORT)
#define CAUTIOUS_API
#elif defined(_WIN32)
#define CAUTIOUS_API __declspec(dllexport)
#else
#define CAUTIOUS_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    CAUTIOUS_OK = 0,
    CAUTIOUS_BAD_ARGUMENT = 1,
    CAUTIOUS_BAD_INDEX = 2,
    CAUTIOUS_NO_MEMORY = 3,
    CAUTIOUS_TOO_LARGE = 4, /* over 65,536 classes or 16 GiB, or a text over CAUTIOUS_MAX_TEXT */
    CAUTIOUS_BAD_FILE = 5,  /* cut short, altered, or no saved model of the kind */
    CAUTIOUS_NEWER_FILE = 6,
    CAUTIOUS_OLDER_FILE = 7,     /* load it in Python, and save it again */
    CAUTIOUS_UNSUPPORTED = 8,    /* a sound model, but of a kind that only Python can run */
    CAUTIOUS_OLDER_TOKENIZER = 9 /* a model with tokenizer 1 was given more than ASCII */
} cautious_status;

/* The CAUTIOUS_VERSION that the code was compiled with. */
CAUTIOUS_API int32_t cautious_version(void);

/* A few words in English, which are never freed. */
CAUTIOUS_API const char *cautious_status_message(cautious_status status);

typedef enum {
    CAUTIOUS_SIMD_OFF = 0,
    CAUTIOUS_SIMD_AVX2 = 1,
    CAUTIOUS_SIMD_NEON = 2,
    CAUTIOUS_SIMD_AVX512 = 3
} cautious_simd;

/* The best instruction set that this processor and system support. It is slow in a virtual
 * machine, so ask once. A kernel's `simd` is this value or CAUTIOUS_SIMD_OFF, or AVX2 in place of
 * AVX512. */
CAUTIOUS_API cautious_simd cautious_detect_simd(void);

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
CAUTIOUS_API cautious_status cautious_neighbor_counts(const cautious_links *links,
                                                      const int32_t *labels, int32_t n_classes,
                                                      const int64_t *nodes, int64_t n,
                                                      double *counts, int64_t stride);

/* Set all but the k most confident known labels to -1, in place and in linear time. The lower
 * index wins a tie. A confidence is any number but NaN. */
CAUTIOUS_API cautious_status cautious_commit_top_k(int32_t *labels, const double *confidence,
                                                   int64_t n, int64_t k);

/* For each of n rows, the first class whose running sum exceeds the row's uniform; failing
 * that, the last with positive probability. A row with none, with a negative one or with no finite
 * sum is a bad argument. */
CAUTIOUS_API cautious_status cautious_sample_categorical(const double *probabilities,
                                                         const double *uniforms, int64_t n,
                                                         int32_t n_classes, int32_t *labels);

/* A document's word counts. */
typedef struct {
    int64_t n_words;
    const int64_t *indices; /* strictly increasing rows of the model's mass */
    const double *values;   /* raw counts, which the kernels normalise */
} cautious_document;

/* Learn a document: add its word shares to column `label` of mass (n_features, n_classes), and
 * 1 to sizes[label]. An empty document, or an error, changes nothing. */
CAUTIOUS_API cautious_status cautious_update_counts(double *mass, double *sizes, int64_t n_features,
                                                    int32_t n_classes,
                                                    const cautious_document *document,
                                                    int32_t label);

/* costs[k] = (sizes[k] + 1) JS(class k, document) in nats, or infinity for an empty class.
 * Masses are at most 1e150, and n_features at most INT32_MAX. The absolute error is about 1e-14. */
CAUTIOUS_API cautious_status cautious_merge_costs(cautious_simd simd, const double *mass,
                                                  const double *sizes, int64_t n_features,
                                                  int32_t n_classes,
                                                  const cautious_document *document, double *costs);

/* Jensen-Shannon divergence in nats of two distributions over n outcomes, each summing to 1.
 * `weight`, in [0, 1], is p's share of the mixture. */
CAUTIOUS_API cautious_status cautious_js_divergence(const double *p, const double *q, int64_t n,
                                                    double weight, double *divergence);

/* A MaxI model, which decides as the Python class does. Its classes are numbered from 0 as they
 * are added. Its documents have indices below 2^28, and counts from 0 to 1e100. After any error
 * it is as it was. */
typedef struct cautious_maxi cautious_maxi;

typedef enum { CAUTIOUS_ONLINE = 0, CAUTIOUS_ABSTAIN = 1, CAUTIOUS_ACTIVE = 2 } cautious_mode;

typedef struct {
    int32_t label;      /* the predicted class, or -1 before anything is learned */
    int32_t abstain;    /* 1 if the prediction is not to be trusted */
    int32_t ask;        /* 1 if the model wants the true label */
    double uncertainty; /* infinite for a tie, and with nothing to go on */
} cautious_decision;

/* Both set *model to one that the caller must free, or to NULL after an error. The bytes are a
 * whole file from MaxI.save, at any alignment, of a model that has seen a document. */
CAUTIOUS_API cautious_status cautious_maxi_create(cautious_mode mode, double threshold,
                                                  cautious_simd simd, cautious_maxi **model);
CAUTIOUS_API cautious_status cautious_maxi_load(const void *bytes, size_t size, cautious_simd simd,
                                                cautious_maxi **model);

/* NULL is allowed. */
CAUTIOUS_API void cautious_maxi_free(cautious_maxi *model);

/* Set *label to the class of this name, adding it if it is new. If `declare` is not 0, the model
 * abstains and asks until it has learned the class. */
CAUTIOUS_API cautious_status cautious_maxi_add_class(cautious_maxi *model, const char *name,
                                                     int32_t declare, int32_t *label);

CAUTIOUS_API int32_t cautious_maxi_n_classes(const cautious_maxi *model);

/* The name, which lasts as long as the model, or NULL for no class. A label from Python is named
 * by its str(), in UTF-8. */
CAUTIOUS_API const char *cautious_maxi_class_name(const cautious_maxi *model, int32_t label);

/* Learn a document under one or more distinct labels. */
CAUTIOUS_API cautious_status cautious_maxi_learn(cautious_maxi *model,
                                                 const cautious_document *document,
                                                 const int32_t *labels, int32_t n_labels);

/* Decide on a document, and count it as seen. */
CAUTIOUS_API cautious_status cautious_maxi_decide(cautious_maxi *model,
                                                  const cautious_document *document,
                                                  cautious_decision *decision);

/* What cautious_maxi_decide would give, without counting the document. `scores` is NULL, which is
 * faster, or takes each class's score: higher is better, and -infinity is not learned. */
CAUTIOUS_API cautious_status cautious_maxi_score(const cautious_maxi *model,
                                                 const cautious_document *document,
                                                 cautious_decision *decision, double *scores);

/* Add all that `other` has seen and learned, matching classes by name. */
CAUTIOUS_API cautious_status cautious_maxi_merge(cautious_maxi *model, const cautious_maxi *other);

/* A TextClassifier that Python has saved, which scores texts and never changes. Its classes are
 * numbered from 0 in the order of `classes_`. */
typedef struct cautious_text cautious_text;

/* The most bytes in a text, as it is given and once it is normalized. */
#define CAUTIOUS_MAX_TEXT (1 << 25)

/* Why a prediction is not to be trusted, as Decision.reason says in Python. */
typedef enum {
    CAUTIOUS_TRUSTED = 0,
    CAUTIOUS_UNTRAINED = 1,
    CAUTIOUS_NO_EVIDENCE = 2,
    CAUTIOUS_UNFAMILIAR = 3,
    CAUTIOUS_UNSURE = 4,
    CAUTIOUS_CLASS_TARGET = 5
} cautious_reason;

typedef struct {
    int32_t label;   /* the predicted class, or -1 if no class is learned */
    int32_t abstain; /* 1 if the prediction is not to be trusted */
    cautious_reason reason;
    double uncertainty; /* the calibrated chance that it is wrong */
} cautious_text_decision;

/* Set *model to one that the caller must free, or to NULL after an error. The bytes are a whole
 * file from TextClassifier.save, at any alignment. Another class of model, and one that has an
 * encoder, reads records or counts, or has met no text, is CAUTIOUS_UNSUPPORTED. */
CAUTIOUS_API cautious_status cautious_text_load(const void *bytes, size_t size, cautious_simd simd,
                                                cautious_text **model);

/* NULL is allowed. */
CAUTIOUS_API void cautious_text_free(cautious_text *model);

CAUTIOUS_API int32_t cautious_text_n_classes(const cautious_text *model);

/* As cautious_maxi_class_name. */
CAUTIOUS_API const char *cautious_text_class_name(const cautious_text *model, int32_t label);

/* What the saved model's next `decide` would give for `size` bytes of UTF-8, which need not end in
 * a zero. A byte that starts no character counts as a space. `probabilities` is NULL, or takes one
 * for each class. After an error, nothing has been written. */
CAUTIOUS_API cautious_status cautious_text_score(const cautious_text *model, const char *text,
                                                 size_t size, cautious_text_decision *decision,
                                                 double *probabilities);

#ifdef __cplusplus
}
#endif

#endif
