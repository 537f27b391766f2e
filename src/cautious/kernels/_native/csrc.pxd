# Declarations of csrc/, and the one translation of its status codes.

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from cautious_api cimport *


cdef extern from "stream/screen.h" nogil:
    int64_t cts_screen_room(int64_t stride, int64_t n_words)


cdef extern from "core/simd.h" nogil:
    bint cts_can_run(cautious_simd simd)


cdef extern from "core/sampling.h" nogil:
    double cts_uniform(uint64_t seed, uint64_t position)
    int32_t cts_sample(const double *probabilities, int32_t n_classes, double uniform)


cdef extern from "core/classes.h" nogil:
    bint cts_is_ready(const double *sizes, const uint8_t *declared, int32_t n)


cdef extern from "core/buffer.h" nogil:
    ctypedef struct cts_buffer:
        void *data

    void *cts_reserve(cts_buffer *buffer, uint64_t size)


cdef extern from "core/blocks.h" nogil:
    enum: CTS_BLOCK

    int64_t cts_whole_blocks(int64_t n)


cdef extern from "stream/table.h" nogil:
    ctypedef struct cts_table:
        double *cells
        int32_t n_planes, stride, n_classes

    ctypedef struct cts_words:
        int64_t n
        int32_t *rows
        double *values

    ctypedef struct cts_lookup:
        cts_words words
        int32_t *columns
        int64_t n_unseen
        uint8_t *is_unseen

    void cts_look_up(
        cautious_simd simd, const int32_t *row_of, int64_t n_columns, const int32_t *columns,
        const double *values, int64_t n, cts_lookup *lookup)
    int64_t cts_add_words(
        const cts_table *table, int64_t n_rows, int32_t *row_of, int64_t n_columns,
        int32_t *column_of, cts_lookup *lookup)
    void cts_normalize(cautious_simd simd, cts_words *words)
    void cts_add_shares(const cts_table *table, const cts_words *words, int32_t label)


cdef extern from "stream/decision.h" nogil:
    int32_t cts_rank(double *scores, const double *sizes, int32_t n, double scale, double *margin)
    void cts_maxi_scores(
        cautious_simd simd, const cts_table *table, const double *sizes, const cts_words *words,
        bint every_class, float *scratch, double *scores)
    cautious_decision cts_maxi_decision(
        cautious_mode mode, double threshold, int64_t n_learned, int64_t n_seen, double margin)


cdef extern from "stream/linear.h" nogil:
    ctypedef enum cts_rule:
        CTS_PERCEPTRON

    ctypedef struct cts_linear:
        cts_rule rule
        double trade_off
        bint average

    void cts_add_dot(
        const cts_table *table, int32_t plane, const cts_words *words, double factor,
        double *scores)
    void cts_linear_update(
        const cts_linear *model, const cts_table *table, const cts_words *words, int32_t up,
        int32_t down, double margin, double n_learned)


cdef extern from "graph/propagation.h" nogil:
    ctypedef struct cts_sources:
        const int64_t *indptr
        const int32_t *indices
        const float *weights
        int64_t n_links
        const float *values
        int64_t width

    void cts_propagate(
        cautious_simd simd, const cts_sources *sources, const int64_t *nodes, int64_t n,
        const float *scale, const float *self_weights, const float *base, float *sums)
    void cts_summarize_neighbors(
        cautious_simd simd, const cts_sources *sources, const int64_t *nodes, int64_t n,
        float *summaries)


cdef extern from "stream/decayed_sums.h" nogil:
    enum: CTS_SLOT_TIMES

    ctypedef struct cts_sums:
        double *state
        const double *rates
        int64_t n_rates, n_values
        double prior

    ctypedef struct cts_events:
        int64_t n, n_keys
        const double *times
        const int32_t *slots

    int cts_decayed_sums(
        const cts_sums *sums, const cts_events *writes, const float *values,
        const cts_events *reads, const double *cutoffs, float *out, int64_t stride)


cdef extern from "graph/forest.h" nogil:
    ctypedef struct cts_forest:
        int64_t n_trees
        const int32_t *roots
        const int32_t *depths
        const int32_t *classes
        const int32_t *columns
        const int32_t *children
        const float *thresholds
        const float *values

    void cts_forest_scores(
        const cts_forest *forest, const float *rows, int64_t n, int64_t width, float *scores,
        int64_t n_classes)
    void cts_forest_contributions(
        const cts_forest *forest, const float *rows, int64_t n, int64_t width, const double *signs,
        int64_t n_classes, double *totals)


cdef extern from "graph/neighbors.h" nogil:
    enum: CTS_MAX_BYTE_CLASSES, CTS_MAX_HALF_BYTE_CLASSES

    ctypedef struct cts_labels:
        int32_t n_classes
        int32_t *wide
        uint8_t *bytes
        uint8_t *halves

    void cts_set_label(const cts_labels *labels, int64_t node, int32_t label)
    cautious_status cts_count_labels(
        cautious_simd simd, const cautious_links *links, const cts_labels *labels,
        const int64_t *nodes, int64_t n, double *counts, int64_t stride)
    bint cts_is_canonical(const cautious_links *links, int64_t start, int64_t stop)
    bint cts_is_symmetric(
        const cautious_links *links, int64_t start, int64_t stop, int64_t *cursors)


cdef extern from "graph/bayes.h" nogil:
    ctypedef struct cts_ranks:
        int32_t *best
        double *confidence

    ctypedef struct cts_bayes:
        const double *table
        int32_t n_channels, n_classes, n_bins
        const uint8_t *zeros
        const double *base
        int64_t base_stride

    void cts_rank_node(
        const cts_ranks *ranks, int64_t row, const double *probabilities, int32_t n_classes)
    void cts_classify(
        cautious_simd simd, const cts_bayes *model, const int64_t *rows, int64_t n,
        const double *counts, double *probabilities, const cts_ranks *ranks)


cdef extern from "graph/knn.h" nogil:
    ctypedef struct cts_distances:
        int64_t n_train, n_bit_words
        const uint64_t *query_bits
        const uint64_t *train_bits
        const double *query_offsets
        const double *train_offsets
        const int64_t *query_indptr
        const int64_t *query_features
        const int64_t *feature_indptr
        const int64_t *feature_nodes
        const double *query_values
        const double *feature_values

    ctypedef struct cts_profiles:
        int32_t n_channels, n_classes
        const int64_t *starts
        const int64_t *of_node
        const double *shares
        const double *frequencies
        const double *expected

    ctypedef struct cts_candidate:
        double distance
        int64_t node

    int64_t cts_shortlist(
        const cts_distances *distances, int64_t query, int64_t k, double reach, double *heap,
        cts_candidate *out)
    void cts_sort_candidates(cts_candidate *candidates, int64_t n)
    void cts_profile_distances(
        const cts_profiles *profiles, const double *counts, const uint8_t *zeros, double *shares,
        double *out)
    void cts_vote(
        const cts_profiles *profiles, const double *by_profile, const int32_t *labels,
        const cts_candidate *candidates, int64_t n, bint sorted, int64_t k, double *heap,
        double *totals, double *votes)


cdef extern from "text/tokens.h" nogil:
    ctypedef struct cts_tokens:
        int64_t n
        uint8_t *letters
        int32_t *edges

    ctypedef struct cts_character:
        pass

    int32_t cts_next_unknown(
        const uint8_t *text, int64_t n, const cts_character *characters, int64_t *at,
        int32_t *needs_folding)


cdef extern from "text/terms.h" nogil:
    ctypedef struct cts_terms:
        int64_t n
        int32_t *keys
        float *counts

    uint64_t cts_stir(uint64_t hash, uint64_t word)
    int64_t cts_terms_room(const cts_tokens *tokens)
    void cts_trace_terms(
        cautious_simd simd, const cts_tokens *tokens, uint64_t salt, int32_t *scratch,
        cts_terms *terms)
    void cts_add_fingerprint(cautious_simd simd, cts_terms *terms)


cdef extern from "text/term_table.h" nogil:
    ctypedef struct cts_slot:
        pass

    ctypedef struct cts_span:
        pass

    enum: CTS_USED, CTS_HELD, CTS_MOST

    ctypedef struct cts_lists:
        cts_span *spans
        int32_t *classes
        float *values
        int64_t *counters

    ctypedef struct cts_term_table:
        float *cells
        int32_t *keys
        cts_slot *slots
        cts_lists lists
        int64_t width, stride
        uint64_t salt
        int32_t shift

    ctypedef struct cts_term_vector:
        cts_terms terms
        int32_t *rows
        float *tfidf
        float *tfidf2
        uint32_t *places
        int32_t *scratch
        int64_t n_unseen, n_known_words, n_text_terms

    void cts_index_rows(const cts_term_table *table, int64_t n_rows)
    void cts_find_rows(cautious_simd simd, const cts_term_table *table, cts_term_vector *document)
    int64_t cts_add_rows(
        const cts_term_table *table, cts_term_vector *document, int64_t n_rows, int64_t room)


cdef extern from "text/lists.h" nogil:
    float *cts_cell(const cts_term_table *table, int32_t row, int plane, int32_t k)
    int64_t cts_entries_needed(
        const cts_lists *lists, const cts_term_vector *document, const int32_t *labels, int64_t n)
    void cts_list_labels(
        const cts_lists *lists, const cts_term_vector *document, const int32_t *labels, int64_t n)


cdef extern from "text/weights.h" nogil:
    void cts_add_to_frequencies(
        const cts_term_table *table, const cts_term_vector *document, double unit)
    void cts_step(
        cautious_simd simd, const cts_term_table *table, const cts_term_vector *document,
        const int32_t *classes, const float *gradients, int32_t n, double squared_norm, double unit,
        double weight)
    double cts_add_to_profile(
        cautious_simd simd, const cts_term_table *table, const cts_term_vector *document,
        int32_t label, double weight, double unit)


cdef extern from "text/arithmetic.h" nogil:
    double cts_rough_log2(double a, double b)


cdef extern from "text/blend.h" nogil:
    ctypedef struct cts_views:
        pass

    ctypedef struct cts_classes:
        int32_t n
        double *sizes
        double *masses
        double *norms

    ctypedef struct cts_prediction:
        cts_views *views
        double *scores
        double *probabilities
        int32_t best, has_evidence, n_views, has_embedding

    void cts_fit_blend(
        double *weights, double *curvature, double *age, const cts_classes *classes,
        const cts_prediction *prediction, const int32_t *labels, int64_t n_labels)
    int32_t cts_linear_gradient(
        cautious_simd simd, const cts_classes *classes, cts_prediction *prediction,
        const int32_t *labels, int64_t n_labels, double lead, int32_t *moved, float *gradients,
        double *squared_norm)


cdef extern from "text/examples.h" nogil:
    enum: CTS_VIEWS

    ctypedef struct cts_example_state:
        double variance
        double *weights
        double *curvature

    ctypedef struct cts_examples:
        int8_t *codes
        float *scales
        int32_t *labels
        uint8_t *snippets
        float *linear
        float *centres
        float *inverse_lengths
        float *mean
        cts_example_state *state
        int64_t length
        float *vector
        double *scratch

    bint cts_embedding_views(
        cautious_simd simd, const cts_examples *examples, const cts_classes *classes,
        const int8_t *code, const double *tag_priors, cts_views *views, double *nearest)
    void cts_learn_embedding(
        cautious_simd simd, const cts_examples *examples, const cts_classes *classes,
        const int8_t *code, const uint8_t *snippet, const int32_t *labels, int64_t n_labels,
        const double *tag_priors)


cdef extern from "text/tags.h" nogil:
    ctypedef struct cts_tag:
        pass

    ctypedef struct cts_tag_decision:
        float tag, uncertainty, is_yes, is_trusted

    void cts_blend_tags(
        const double *weights, const cts_classes *classes, const cts_tag *tags, const float *sums,
        int64_t width, double unit, cts_prediction *prediction)
    void cts_tag_priors(const cts_classes *classes, double total, double unit, double *odds)
    int32_t cts_decide_tags(
        const cts_classes *classes, const cts_tag *tags, cts_prediction *prediction,
        cts_tag_decision *decisions, double *uncertainty)
    void cts_fit_tags(
        double *weights, double *curvature, double *age, const cts_classes *classes, cts_tag *tags,
        const cts_prediction *prediction, const float *truth)
    int32_t cts_tag_gradient(
        const cts_classes *classes, cts_tag *tags, const cts_prediction *prediction,
        const float *truth, double n_learned, int32_t *moved, float *gradients,
        double *squared_norm)


cdef extern from "text/duplicates.h" nogil:
    enum: CTS_SKETCHES

    ctypedef struct cts_sketches:
        int64_t to_store[CTS_SKETCHES]

    void cts_record_labels(
        const cts_term_table *table, const cts_term_vector *document, const int32_t *labels,
        int64_t n, double unit)


cdef extern from "text/reader.h" nogil:
    enum: CTS_MAX_FOLDED

    ctypedef struct cts_text:
        const uint8_t *bytes
        int64_t n
        int32_t tokenizer, is_ascii
        const cts_character *characters
        int32_t is_folded

    ctypedef struct cts_reader:
        cts_term_vector document
        cts_tokens tokens

    cautious_status cts_read_tokens(
        cautious_simd simd, const cts_text *text, int64_t most, cts_reader *reader)
    cautious_status cts_read_terms(cautious_simd simd, uint64_t salt, cts_reader *reader)
    cautious_status cts_read_words(cautious_simd simd, uint64_t salt, cts_reader *reader)
    cautious_status cts_lay_out(cts_reader *reader, int64_t room)
    void cts_free_reader(cts_reader *reader)


cdef extern from "text/scoring.h" nogil:
    ctypedef struct cts_text_model:
        cts_term_table table
        cts_classes classes
        const uint8_t *declared
        double *weights
        double *shifts
        const double *unit
        const double *total
        const double *accepts_subwords
        const double *ignores_lead
        int64_t *sketches
        int64_t n_sketches

    ctypedef struct cts_thresholds:
        const double *uncertainty
        const double *ood_score
        const double *by_class
        const double *miss_probability
        int64_t n_by_class, n_miss_probability

    ctypedef struct cts_assessment:
        cts_prediction prediction
        float *sums
        double uncertainty, ood_score
        cautious_reason forced_reason
        bint is_repeat
        cts_sketches sketches

    cautious_status cts_lay_out_assessment(
        cts_buffer *buffer, int64_t width, cts_assessment *assessment)
    void cts_sum_terms(
        cautious_simd simd, const cts_text_model *model, cts_term_vector *document,
        cts_assessment *assessment)
    bint cts_is_informative(const cts_term_vector *document, const cts_prediction *prediction)
    void cts_pick_class(
        cautious_simd simd, const cts_text_model *model, const cts_term_vector *document,
        cts_assessment *assessment)
    void cts_assess_novelty(
        cautious_simd simd, const cts_text_model *model, const cts_reader *reader,
        cts_assessment *assessment)
    cautious_reason cts_reason(
        const cts_thresholds *thresholds, const cts_classes *classes,
        const cts_assessment *assessment, double uncertainty)


cdef extern from "text/calibration.h" nogil:
    void cts_calibrated_probabilities(
        const cts_classes *classes, const cts_prediction *prediction, double uncertainty,
        double *probabilities)
    void cts_recalibrate(
        double *shifts, double *counts, const cts_prediction *prediction, int32_t is_wrong)


cdef extern from "text/budget.h" nogil:
    double cts_ask_chance(
        int32_t *latest, double n_ranked, double credit, double uncertainty, double share,
        double audited)


cdef inline int check(cautious_status status) except -1 nogil:
    """Raise the Python error for any status but CAUTIOUS_OK."""
    if status == CAUTIOUS_OK:
        return 0
    with gil:
        if status == CAUTIOUS_NO_MEMORY:
            raise MemoryError
        raise ValueError("an index is out of range: an array changed after it was checked")
