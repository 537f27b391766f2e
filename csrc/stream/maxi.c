/* Learning and deciding with a MaxI model. */
#include "maxi_model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "decision.h"
#include "screen.h"

enum { FEW_WORDS = 768, FEW_CLASSES = 128 };

/* A document, looked up. Its arrays are on the stack unless it is long, so that threads which
 * share a model share nothing that is written. */
typedef struct {
    cts_words words;
    int64_t n_unseen;
    double *scores;
    float *scratch;
    void *heap;
    double stack_doubles[FEW_WORDS + CTS_BLOCK + FEW_CLASSES];
    float stack_floats[2 * FEW_WORDS + FEW_CLASSES];
    int32_t stack_rows[FEW_WORDS + CTS_BLOCK];
} looked_up;

/* The caller frees `heap`, whatever the status. */
static cautious_status look_up(const cautious_maxi *model, const cautious_document *document,
                               looked_up *lookup) {
    const int64_t n = document->n_words;
    const int64_t stride = model->table.stride;
    lookup->heap = NULL;
    if (n < 0 || n > CTS_MAX_COLUMNS) return CAUTIOUS_BAD_ARGUMENT;
    const int64_t room = n + CTS_BLOCK;
    double *values = lookup->stack_doubles;
    int32_t *rows = lookup->stack_rows;
    lookup->scratch = lookup->stack_floats;
    if (n > FEW_WORDS || stride > FEW_CLASSES) {
        if (!(values = lookup->heap = calloc((size_t)(room + stride), 20)))
            return CAUTIOUS_NO_MEMORY;
        lookup->scratch = (float *)(values + room + stride);
        rows = (int32_t *)(lookup->scratch + cts_screen_room(stride, n));
    }
    const int32_t *const row_of = model->row_of;
    const int64_t n_columns = model->n_columns;
    int64_t previous = -1;
    int64_t n_kept = 0;
    int64_t n_unseen = 0;
    for (int64_t i = 0; i < n; i++) {
        const int64_t column = document->indices[i];
        const double value = document->values[i];
        if (column <= previous) return CAUTIOUS_BAD_INDEX;
        previous = column;
        if (value == 0.0) continue;
        if (!(value > 0.0 && value <= 1e100)) return CAUTIOUS_BAD_ARGUMENT;
        const int32_t row = column < n_columns ? row_of[column] : 0;
        rows[n_kept] = row;
        values[n_kept++] = value;
        n_unseen += row == 0;
    }
    if (previous >= CTS_MAX_COLUMNS) return CAUTIOUS_BAD_INDEX;
    lookup->words = (cts_words){n_kept, rows, values};
    lookup->n_unseen = n_unseen;
    lookup->scores = values + room;
    cts_pad(&lookup->words);
    cts_normalize(model->simd, &lookup->words);
    return CAUTIOUS_OK;
}

static int64_t next_seen(const cautious_maxi *model) {
    return (model->n_seen > model->n_learned ? model->n_seen : model->n_learned) + 1;
}

cautious_status cautious_maxi_score(const cautious_maxi *model, const cautious_document *document,
                                    cautious_decision *decision, double *scores) {
    looked_up lookup;
    const cautious_status status = look_up(model, document, &lookup);
    if (status == CAUTIOUS_OK) {
        const int32_t n = model->table.n_classes;
        double margin;
        double *const out = scores ? scores : lookup.scores;
        cts_maxi_scores(model->simd, &model->table, model->sizes, &lookup.words, scores != NULL,
                        lookup.scratch, out);
        const int32_t label = cts_rank(out, model->sizes, n, 1.0, &margin);
        *decision = (cautious_decision){-1, 1, 1, INFINITY};
        if (lookup.n_unseen < lookup.words.n && cts_is_ready(model->sizes, model->declared, n))
            *decision = cts_maxi_decision(model->mode, model->threshold, model->n_learned,
                                          next_seen(model), margin);
        decision->label = label;
    }
    free(lookup.heap);
    return status;
}

cautious_status cautious_maxi_decide(cautious_maxi *model, const cautious_document *document,
                                     cautious_decision *decision) {
    const cautious_status status = cautious_maxi_score(model, document, decision, NULL);
    if (status == CAUTIOUS_OK) model->n_seen = next_seen(model);
    return status;
}

static cautious_status check_labels(const cautious_maxi *model, const int32_t *labels, int32_t n,
                                    double *is_taken) {
    if (n < 1) return CAUTIOUS_BAD_ARGUMENT;
    memset(is_taken, 0, (size_t)model->table.n_classes * sizeof *is_taken);
    for (int32_t j = 0; j < n; j++)
        if (!cautious_maxi_class_name(model, labels[j]) || is_taken[labels[j]]++ > 0.0)
            return CAUTIOUS_BAD_INDEX;
    return CAUTIOUS_OK;
}

static void add_document(cautious_maxi *model, const cautious_document *document, cts_words *words,
                         const int32_t *labels, int32_t n_labels) {
    for (int64_t i = 0, kept = 0; i < document->n_words; i++) {
        if (document->values[i] == 0.0) continue;
        int32_t *const row = words->rows + kept++;
        if (!*row) *row = cts_maxi_append_row(model, document->indices[i]);
    }
    for (int32_t j = 0; j < n_labels && words->n; j++) {
        cts_add_shares(&model->table, words, labels[j]);
        model->sizes[labels[j]] += 1.0;
    }
    model->n_learned++;
}

cautious_status cautious_maxi_learn(cautious_maxi *model, const cautious_document *document,
                                    const int32_t *labels, int32_t n_labels) {
    looked_up lookup;
    cautious_status status = look_up(model, document, &lookup);
    if (status == CAUTIOUS_OK) status = check_labels(model, labels, n_labels, lookup.scores);
    if (status == CAUTIOUS_OK && lookup.n_unseen)
        status = cts_maxi_reserve(model, model->n_rows + lookup.n_unseen, 1,
                                  document->indices[document->n_words - 1] + 1);
    if (status == CAUTIOUS_OK) add_document(model, document, &lookup.words, labels, n_labels);
    free(lookup.heap);
    return status;
}

/* Equations 6 and 7 of Slonim et al., kept as sums so that they stay sparse. */
cautious_status cautious_update_counts(double *mass, double *sizes, int64_t n_features,
                                       int32_t n_classes, const cautious_document *document,
                                       int32_t label) {
    double total;
    if (label < 0 || label >= n_classes) return CAUTIOUS_BAD_INDEX;
    const cautious_status status = cts_check_document(document, n_features, &total);
    if (status != CAUTIOUS_OK || total == 0.0) return status;
    for (int64_t i = 0; i < document->n_words; i++)
        mass[document->indices[i] * n_classes + label] += document->values[i] / total;
    sizes[label] += 1.0;
    return CAUTIOUS_OK;
}
