#include "examples.h"

#include <math.h>

#include "../core/sampling.h"
#include "arithmetic.h"

#define CLASS_RATE 3.0
#define TAG_RATE 1.0
#define CENTRE_WEIGHT 15.0
#define WEIGHT_DECAY 0.02
#define MIN_RESIDUAL 0.005
#define MIN_VARIANCE 0.02
#define FARTHEST (-8.0)
enum { MIN_REPLAYS = 8, EXTRA_REPLAYS = 32, REPLAY_HALVING = 1000, CANDIDATES = 4, DRAWS = 64 };

static CTS_INLINE int32_t code_product(const int8_t *a, const int8_t *b, int64_t length) {
    int32_t sum = 0;
    for (int64_t i = 0; i < length; i++) sum += (int16_t)a[i] * (int16_t)b[i];
    return sum;
}

static CTS_INLINE float scale_of(const int8_t *code, int64_t length) {
    const int32_t square = code_product(code, code, length);
    return square ? (float)(1.0 / sqrt((double)square)) : 0.0f;
}

static CTS_INLINE double product(const float *a, const float *b, int64_t length) {
    float lanes[CTS_BLOCK] = {0};
    for (int64_t i = 0; i < length; i += CTS_BLOCK) {
        CTS_LANES
        for (int lane = 0; lane < CTS_BLOCK; lane++) lanes[lane] += a[i + lane] * b[i + lane];
    }
    for (int lane = 0; lane < 8; lane++) lanes[lane] += lanes[8 + lane];
    for (int lane = 0; lane < 4; lane++) lanes[lane] += lanes[4 + lane];
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
}

/* Leave the centred vector in the scratch, and give each class's linear score. */
static CTS_INLINE void score_code(const cts_examples *examples, int32_t n, const int8_t *code,
                                  float scale, const double *tag_priors, double *scores) {
    const int64_t length = examples->length;
    const double sharpness = CENTRE_WEIGHT / examples->state->variance;
    float *restrict const x = examples->vector;
    float *restrict const raw = x + length;
    for (int64_t i = 0; i < length; i++)
        x[i] = (raw[i] = (float)code[i] * scale) - examples->mean[i];
    for (int32_t k = 0; k < n; k++) {
        const float *const centre = examples->centres + k * length;
        scores[k] = tag_priors
                        ? tag_priors[k]
                        : sharpness * examples->inverse_lengths[k] * product(centre, raw, length);
        scores[k] += product(examples->linear + k * length, x, length);
    }
}

static CTS_INLINE void view_all(const cts_examples *examples, int32_t n, const int8_t *code,
                                float scale, const double *tag_priors, cts_views *views,
                                double *nearest) {
    const int64_t length = examples->length;
    const int64_t n_kept = (int64_t)examples->state->n_kept;
    double highest = -1.0;
    for (int64_t j = 0; j < n_kept; j++) {
        const int32_t *const labels = examples->labels + j * CTS_LABELS_KEPT;
        const double cosine = (double)code_product(examples->codes + j * length, code, length) *
                              examples->scales[j] * scale;
        for (int i = 0; i < CTS_LABELS_KEPT && labels[i] >= 0; i++)
            if (cosine > nearest[labels[i]]) nearest[labels[i]] = cosine;
        highest = cosine > highest ? cosine : highest;
    }
    score_code(examples, n, code, scale, tag_priors, examples->scratch);
    for (int32_t k = 0; k < n; k++) {
        views[k][3] = 0.5 * examples->scratch[k];
        views[k][4] =
            cts_clip(8.0 * (nearest[k] - highest) / examples->state->variance, FARTHEST, 0);
    }
}

CTS_AT_EACH_WIDTH(view_embedding,
                  (const cts_examples *examples, int32_t n, const int8_t *code, float scale,
                   const double *tag_priors, cts_views *views, double *nearest),
                  view_all(examples, n, code, scale, tag_priors, views, nearest))

int cts_embedding_views(cautious_simd simd, const cts_examples *examples,
                        const cts_classes *classes, const int8_t *code, const double *tag_priors,
                        cts_views *views, double *nearest) {
    const float scale = scale_of(code, examples->length);
    for (int32_t k = 0; k < classes->n; k++) {
        nearest[k] = -1.0;
        views[k][3] = tag_priors ? 0.5 * tag_priors[k] : 0.0;
        views[k][4] = 0.0;
    }
    if (scale == 0.0f || examples->state->n_kept == 0.0) return 0;
    CTS_WIDEST(simd, view_embedding)(examples, classes->n, code, scale, tag_priors, views, nearest);
    return 1;
}

static int64_t random_place(const cts_example_state *state, int turn) {
    return (int64_t)(cts_uniform(0, (uint64_t)state->n_met * DRAWS + (uint64_t)turn) *
                     state->n_kept);
}

/* A new place or, of a few drawn at random, that of the commonest class. */
static int64_t place_for(const cts_examples *examples, const cts_classes *classes) {
    cts_example_state *const state = examples->state;
    if (state->n_kept < state->most) return (int64_t)state->n_kept++;
    int64_t place = 0;
    double largest = -1.0;
    for (int turn = 0; turn < CANDIDATES; turn++) {
        const int64_t j = random_place(state, DRAWS - 1 - turn);
        const int32_t label = examples->labels[j * CTS_LABELS_KEPT];
        const double size = label < 0 ? INFINITY : classes->sizes[label];
        if (size > largest) {
            largest = size;
            place = j;
        }
    }
    return place;
}

static CTS_INLINE void step_on(cautious_simd simd, const cts_examples *examples,
                               const cts_classes *classes, int64_t j, const double *tag_priors,
                               double step) {
    const int64_t length = examples->length;
    const int32_t n = classes->n;
    const int32_t *const labels = examples->labels + j * CTS_LABELS_KEPT;
    double *const scores = examples->scratch;
    double *const p = scores + n;
    double label_probability = 0.0;
    score_code(examples, n, examples->codes + j * length, examples->scales[j], tag_priors, scores);
    for (int32_t k = 0; k < n; k++) {
        if (tag_priors) p[k] = classes->sizes[k] > 0.0 ? cts_logistic(scores[k]) : 0.0;
        else if (!(classes->sizes[k] > 0.0)) scores[k] = -INFINITY;
    }
    if (!tag_priors) cts_probabilities(simd, scores, n, p);
    for (int i = 0; i < CTS_LABELS_KEPT && labels[i] >= 0; i++) label_probability += p[labels[i]];
    if (!tag_priors && !(label_probability > 0.0)) return;
    for (int i = 0; i < CTS_LABELS_KEPT && labels[i] >= 0; i++)
        p[labels[i]] -= tag_priors ? 1.0 : p[labels[i]] / label_probability;
    for (int32_t k = 0; k < n; k++) {
        if (fabs(p[k]) < MIN_RESIDUAL) continue;
        float *restrict const row = examples->linear + k * length;
        const float *restrict const x = examples->vector;
        const float along = (float)(step * p[k]);
        for (int64_t i = 0; i < length; i++) row[i] -= along * x[i];
    }
}

static CTS_INLINE void train(cautious_simd simd, const cts_examples *examples,
                             const cts_classes *classes, int64_t place, const double *tag_priors) {
    const cts_example_state *const state = examples->state;
    const int replays = MIN_REPLAYS + (int)(EXTRA_REPLAYS * REPLAY_HALVING /
                                            ((double)REPLAY_HALVING + state->n_kept));
    const double step = tag_priors ? TAG_RATE : CLASS_RATE;
    const float kept = (float)exp(-WEIGHT_DECAY * step * replays / state->n_kept);
    for (int64_t i = 0; i < classes->n * examples->length; i++) examples->linear[i] *= kept;
    for (int turn = 0; turn < replays; turn++)
        step_on(simd, examples, classes, turn ? random_place(state, turn) : place, tag_priors,
                step / state->variance);
}

CTS_AT_EACH_WIDTH(train_on,
                  (cautious_simd simd, const cts_examples *examples, const cts_classes *classes,
                   int64_t place, const double *tag_priors),
                  train(simd, examples, classes, place, tag_priors))

void cts_learn_embedding(cautious_simd simd, const cts_examples *examples,
                         const cts_classes *classes, const int8_t *code, const uint8_t *snippet,
                         const int32_t *labels, int64_t n_labels, const double *tag_priors) {
    const int64_t length = examples->length;
    const float scale = scale_of(code, length);
    if (scale == 0.0f) return;
    cts_example_state *const state = examples->state;
    const int64_t place = place_for(examples, classes);
    memcpy(examples->codes + place * length, code, (size_t)length);
    memcpy(examples->snippets + place * CTS_SNIPPET, snippet, CTS_SNIPPET);
    examples->scales[place] = scale;
    for (int i = 0; i < CTS_LABELS_KEPT; i++)
        examples->labels[place * CTS_LABELS_KEPT + i] = i < n_labels ? labels[i] : -1;
    state->n_met++;
    const float share = (float)(1.0 / state->n_kept);
    for (int64_t i = 0; i < length; i++)
        examples->mean[i] += share * ((float)code[i] * scale - examples->mean[i]);
    for (int64_t j = 0; j < n_labels && !tag_priors; j++) {
        float *const centre = examples->centres + labels[j] * length;
        const float rate = (float)(1.0 / cts_clip(classes->sizes[labels[j]], 1.0, state->most));
        for (int64_t i = 0; i < length; i++)
            centre[i] += rate * ((float)code[i] * scale - centre[i]);
        examples->inverse_lengths[labels[j]] =
            (float)(1.0 / sqrt(product(centre, centre, length) + 1e-6));
    }
    const double variance = (1.0 - product(examples->mean, examples->mean, length)) * state->n_kept;
    state->variance =
        state->n_kept > 1.0 ? cts_clip(variance / (state->n_kept - 1.0), MIN_VARIANCE, 1.0) : 1.0;
    CTS_WIDEST(simd, train_on)(simd, examples, classes, place, tag_priors);
}
