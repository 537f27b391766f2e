# cautious.h for Cython. The header states each contract.

from libc.stdint cimport int32_t, int64_t


cdef extern from "cautious.h" nogil:
    enum: CAUTIOUS_VERSION, CAUTIOUS_MAX_TEXT

    ctypedef enum cautious_status:
        CAUTIOUS_OK
        CAUTIOUS_BAD_ARGUMENT
        CAUTIOUS_BAD_INDEX
        CAUTIOUS_NO_MEMORY
        CAUTIOUS_TOO_LARGE
        CAUTIOUS_BAD_FILE
        CAUTIOUS_NEWER_FILE
        CAUTIOUS_OLDER_FILE
        CAUTIOUS_UNSUPPORTED
        CAUTIOUS_OLDER_TOKENIZER

    ctypedef enum cautious_simd:
        CAUTIOUS_SIMD_OFF
        CAUTIOUS_SIMD_AVX2
        CAUTIOUS_SIMD_NEON
        CAUTIOUS_SIMD_AVX512

    ctypedef struct cautious_links:
        int64_t n_nodes
        int64_t n_links
        const int64_t *indptr
        const void *indices
        int32_t index_size
        const double *weights

    ctypedef struct cautious_document:
        int64_t n_words
        const int64_t *indices
        const double *values

    ctypedef struct cautious_maxi:
        pass

    ctypedef enum cautious_mode:
        CAUTIOUS_ONLINE
        CAUTIOUS_ABSTAIN
        CAUTIOUS_ACTIVE

    ctypedef struct cautious_decision:
        int32_t label
        int32_t abstain
        int32_t ask
        double uncertainty

    ctypedef struct cautious_text:
        pass

    ctypedef enum cautious_reason:
        CAUTIOUS_TRUSTED
        CAUTIOUS_UNTRAINED
        CAUTIOUS_NO_EVIDENCE
        CAUTIOUS_UNFAMILIAR
        CAUTIOUS_UNSURE
        CAUTIOUS_CLASS_TARGET

    ctypedef struct cautious_text_decision:
        int32_t label
        int32_t abstain
        cautious_reason reason
        double uncertainty

    int32_t cautious_version()
    const char *cautious_status_message(cautious_status status)
    cautious_simd cautious_detect_simd()
    cautious_status cautious_neighbor_counts(
        const cautious_links *links, const int32_t *labels, int32_t n_classes, const int64_t *nodes,
        int64_t n, double *counts, int64_t stride)
    cautious_status cautious_commit_top_k(
        int32_t *labels, const double *confidence, int64_t n, int64_t k)
    cautious_status cautious_sample_categorical(
        const double *probabilities, const double *uniforms, int64_t n, int32_t n_classes,
        int32_t *labels)
    cautious_status cautious_update_counts(
        double *mass, double *sizes, int64_t n_features, int32_t n_classes,
        const cautious_document *document, int32_t label)
    cautious_status cautious_merge_costs(
        cautious_simd simd, const double *mass, const double *sizes, int64_t n_features,
        int32_t n_classes, const cautious_document *document, double *costs)
    cautious_status cautious_js_divergence(
        const double *p, const double *q, int64_t n, double weight, double *divergence)
    cautious_status cautious_maxi_create(
        cautious_mode mode, double threshold, cautious_simd simd, cautious_maxi **model)
    cautious_status cautious_maxi_load(
        const void *bytes, size_t size, cautious_simd simd, cautious_maxi **model)
    void cautious_maxi_free(cautious_maxi *model)
    cautious_status cautious_maxi_add_class(
        cautious_maxi *model, const char *name, int32_t declare, int32_t *label)
    int32_t cautious_maxi_n_classes(const cautious_maxi *model)
    const char *cautious_maxi_class_name(const cautious_maxi *model, int32_t label)
    cautious_status cautious_maxi_learn(
        cautious_maxi *model, const cautious_document *document, const int32_t *labels,
        int32_t n_labels)
    cautious_status cautious_maxi_decide(
        cautious_maxi *model, const cautious_document *document, cautious_decision *decision)
    cautious_status cautious_maxi_score(
        const cautious_maxi *model, const cautious_document *document, cautious_decision *decision,
        double *scores)
    cautious_status cautious_maxi_merge(cautious_maxi *model, const cautious_maxi *other)
    cautious_status cautious_text_load(
        const void *bytes, size_t size, cautious_simd simd, cautious_text **model)
    void cautious_text_free(cautious_text *model)
    int32_t cautious_text_n_classes(const cautious_text *model)
    const char *cautious_text_class_name(const cautious_text *model, int32_t label)
    cautious_status cautious_text_score(
        const cautious_text *model, const char *text, size_t size, cautious_text_decision *decision,
        double *probabilities)
