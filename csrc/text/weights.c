#include "weights.h"

#include <math.h>

#include "lists.h"

#define PIECE 0.55f
#define IDF_OFFSET 1.44f
#define UNSEEN 0.3
#define RATE 1.2
#define DAMPING 5.0
#define CHUNK 64 /* terms whose rows stay in the nearest cache from one pass to the next */

/* log2(a / b), linear between powers of two. */
static CTS_INLINE float rough_log2(float a, float b) {
    int32_t a_bits, b_bits;
    memcpy(&a_bits, &a, sizeof a);
    memcpy(&b_bits, &b, sizeof b);
    return (float)(a_bits - b_bits) * 0x1p-23f;
}

static CTS_INLINE void to_unit_length(float *vector, const int32_t *rows, int64_t n) {
    double sums[CTS_BLOCK] = {0};
    CTS_PAD(vector, n);
    for (int64_t i = 0; i < n; i += CTS_BLOCK) {
        CTS_LANES
        for (int lane = 0; lane < CTS_BLOCK; lane++)
            sums[lane] += (rows[i + lane] ? 1.0 : UNSEEN) * (vector[i + lane] * vector[i + lane]);
    }
    const float scale = (float)(1.0 / sqrt(cts_block_total(sums)));
    for (int64_t i = 0; i < cts_whole_blocks(n); i++) vector[i] *= scale;
}

static CTS_INLINE void tfidf_of_all(const cts_term_table *table, double total, double unit,
                                    const cts_term_vector *document) {
    const int64_t n = document->terms.n;
    const int32_t *restrict const keys = document->terms.keys;
    const int32_t *restrict const rows = document->rows;
    const float *restrict const counts = document->terms.counts;
    float *restrict const tfidf = document->tfidf;
    float *restrict const tfidf2 = document->tfidf2;
    const float all = (float)(total + unit);
    const float one = (float)unit;
    for (int64_t i = 0; i < cts_whole_blocks(n); i++)
        tfidf2[i] = cts_term_row(table, rows[i])[table->stride];
    for (int64_t i = 0; i < cts_whole_blocks(n); i++) {
        const float idf = fabsf(rough_log2(all, tfidf2[i] + one)) + IDF_OFFSET;
        const float tf = rough_log2(counts[i] + 1.0f, 1.0f) + 0x1p-20f;
        tfidf[i] = tf * (keys[i] < 0 ? PIECE : 1.0f) * idf;
        tfidf2[i] = tfidf[i] * idf;
    }
    to_unit_length(tfidf, rows, n);
    to_unit_length(tfidf2, rows, n);
}

CTS_AT_EACH_WIDTH(set_tfidf,
                  (const cts_term_table *table, double total, double unit,
                   const cts_term_vector *document),
                  tfidf_of_all(table, total, unit, document))

void cts_set_tfidf(cautious_simd simd, const cts_term_table *table, double total, double unit,
                   cts_term_vector *document) {
    if (document->terms.n) CTS_WIDEST(simd, set_tfidf)(table, total, unit, document);
}

/* `width` columns of both planes. It is a constant, so that the sums stay in registers. */
static CTS_INLINE void sum_columns(const cts_term_table *table, const cts_term_vector *document,
                                   int64_t first, int width, float *sums) {
    float linear[32] = {0};
    float profile[32] = {0};
    const int64_t stride = table->stride;
    for (int64_t i = 0; i < document->terms.n; i++) {
        const float *const row = cts_term_row(table, document->rows[i]) + first;
        const float tfidf = document->tfidf[i];
        const float tfidf2 = document->tfidf2[i];
        for (int k = 0; k < width; k++) linear[k] += tfidf * row[k];
        for (int k = 0; k < width; k++) profile[k] += tfidf2 * row[stride + k];
    }
    memcpy(sums + first, linear, (size_t)width * sizeof *sums);
    memcpy(sums + stride + first, profile, (size_t)width * sizeof *sums);
}

static CTS_INLINE void sum_all(const cts_term_table *table, const cts_term_vector *document,
                               float *sums) {
    int64_t first = 0;
    for (; first + 32 <= table->stride; first += 32) sum_columns(table, document, first, 32, sums);
    if (table->stride - first == 24) sum_columns(table, document, first, 24, sums);
    if (table->stride - first == 16) sum_columns(table, document, first, 16, sums);
    if (table->stride - first == 8) sum_columns(table, document, first, 8, sums);
}

CTS_AT_EACH_WIDTH(sum_planes,
                  (const cts_term_table *table, const cts_term_vector *document, float *sums),
                  sum_all(table, document, sums))

void cts_sum_planes(cautious_simd simd, const cts_term_table *table,
                    const cts_term_vector *document, float *sums) {
    if (table->lists.spans) cts_sum_lists(simd, table, document, sums);
    else CTS_WIDEST(simd, sum_planes)(table, document, sums);
}

static CTS_INLINE void add_to_rows(float *const *rows, const float *steps, int64_t n,
                                   const float *restrict gradients, int width) {
    for (int64_t i = 0; i < n; i++) {
        float *restrict const row = rows[i];
        const float step = steps[i];
        for (int k = 0; k < width; k++) row[k] += gradients[k] * step;
    }
}

static CTS_INLINE void step_all(const cts_term_table *table, const cts_term_vector *document,
                                const int32_t *classes, const float *gradients, int32_t n,
                                float growth, float rate, float one) {
    /* Adding to all of a short row, zeros too, costs less than picking out a few of its cells. */
    const int is_dense = !table->lists.spans && table->stride <= 32 && n >= 2;
    float dense[32] = {0};
    for (int32_t j = 0; j < n && is_dense; j++) dense[1 + classes[j]] = gradients[j];
    for (int64_t first = 0; first < document->n_learnable; first += CHUNK) {
        float *rows[CHUNK], squares[CHUNK], steps[CHUNK];
        const float *const tfidf = document->tfidf + first;
        const int64_t left = document->n_learnable - first;
        const int64_t m = left < CHUNK ? left : CHUNK;
        for (int64_t i = 0; i < m; i++)
            squares[i] = *(rows[i] = cts_term_row(table, document->rows[first + i]));
        for (int64_t i = m; i < cts_whole_blocks(m); i++) squares[i] = 0.0f;
        for (int64_t i = 0; i < cts_whole_blocks(m); i++) {
            squares[i] += growth * tfidf[i] * tfidf[i];
            steps[i] = rate * tfidf[i] / sqrtf(one + squares[i]);
        }
        if (is_dense) {
            if (table->stride == 8) add_to_rows(rows, steps, m, dense, 8);
            if (table->stride == 16) add_to_rows(rows, steps, m, dense, 16);
            if (table->stride == 24) add_to_rows(rows, steps, m, dense, 24);
            if (table->stride == 32) add_to_rows(rows, steps, m, dense, 32);
        }
        for (int64_t i = 0; i < m; i++) rows[i][0] = squares[i];
        for (int32_t j = 0; j < n && !is_dense; j++) {
            const int64_t column = 1 + classes[j];
            const float gradient = gradients[j];
            if (!table->lists.spans)
                for (int64_t i = 0; i < m; i++) rows[i][column] += gradient * steps[i];
            else
                for (int64_t i = 0; i < m; i++) {
                    float *const cell = cts_cell(table, document->rows[first + i], 0, classes[j]);
                    if (cell) *cell += gradient * steps[i];
                }
        }
    }
}

CTS_AT_EACH_WIDTH(step,
                  (const cts_term_table *table, const cts_term_vector *document,
                   const int32_t *classes, const float *gradients, int32_t n, float growth,
                   float rate, float one),
                  step_all(table, document, classes, gradients, n, growth, rate, one))

void cts_step(cautious_simd simd, const cts_term_table *table, const cts_term_vector *document,
              const int32_t *classes, const float *gradients, int32_t n, double squared_norm,
              double unit, double weight) {
    const float growth = (float)(DAMPING * squared_norm * unit);
    const float rate = (float)(RATE * weight * unit * sqrt(unit));
    CTS_WIDEST(simd, step)(table, document, classes, gradients, n, growth, rate, (float)unit);
}

static CTS_INLINE void add_all(const cts_term_table *table, const cts_term_vector *document,
                               int64_t label, float share, float count, double *added) {
    const int64_t n = document->n_learnable;
    const int64_t width = 2 * table->stride;
    float *const frequencies = table->cells + table->stride;
    double sums[CTS_BLOCK] = {0};
    const int is_listed = table->lists.spans != NULL;
    for (int64_t i = 0; i < n; i++) {
        float *const frequency = frequencies + document->rows[i] * width;
        float *const root = is_listed ? cts_cell(table, document->rows[i], 1, (int32_t)label)
                                      : frequency + 1 + label;
        *frequency += count;
        if (!is_listed || root) *root = sqrtf(*root * *root + share * document->tfidf2[i]);
    }
    for (int64_t i = 0; i < n; i += CTS_BLOCK) {
        CTS_LANES
        for (int lane = 0; lane < CTS_BLOCK; lane++)
            sums[lane] += share * document->tfidf2[i + lane];
    }
    *added = cts_block_total(sums);
}

CTS_AT_EACH_WIDTH(add,
                  (const cts_term_table *table, const cts_term_vector *document, int64_t label,
                   float share, float count, double *added),
                  add_all(table, document, label, share, count, added))

double cts_add_to_profile(cautious_simd simd, const cts_term_table *table,
                          const cts_term_vector *document, int32_t label, double weight,
                          double unit) {
    double added;
    CTS_WIDEST(simd, add)(table, document, label, (float)weight, (float)unit, &added);
    return added;
}

void cts_add_to_frequencies(const cts_term_table *table, const cts_term_vector *document,
                            double unit) {
    for (int64_t i = 0; i < document->n_learnable; i++)
        cts_term_row(table, document->rows[i])[table->stride] += (float)unit;
}
