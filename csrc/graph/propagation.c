#include "propagation.h"

#include <math.h>
#include <string.h>

/* A neighbour's row is seldom in cache, so it is asked for this many links ahead. */
enum { LINKS_AHEAD = 64, LINE_FLOATS = 16, MAX_LANES = 32 };

static CTS_INLINE void fetch_source(const cts_sources *s, int64_t link, int64_t from, int64_t to) {
    if (link + LINKS_AHEAD >= s->n_links) return;
    const float *const row = s->values + s->indices[link + LINKS_AHEAD] * s->width;
    for (int64_t c = from; c < to; c += LINE_FLOATS) CTS_PREFETCH(row + c);
    CTS_PREFETCH(row + to - 1);
}

static CTS_INLINE void store_sums(const float *sum, int lanes, const float *value,
                                  float self_weight, float scale, const float *base, float *out) {
    float result[MAX_LANES];
    memcpy(result, sum, (size_t)lanes * sizeof *sum);
    if (value) {
        CTS_LANES
        for (int c = 0; c < lanes; c++) result[c] += self_weight * value[c];
    }
    CTS_LANES
    for (int c = 0; c < lanes; c++) result[c] *= scale;
    if (base) {
        CTS_LANES
        for (int c = 0; c < lanes; c++) result[c] += base[c];
    }
    memcpy(out, result, (size_t)lanes * sizeof *out);
}

/* Two blocks of columns stay in registers. The last overlap, so that no width needs a tail. */
static CTS_INLINE void propagate_in(const int lanes, const cts_sources s, const int64_t *nodes,
                                    int64_t n, const float *scale, const float *self_weights,
                                    const float *base, float *sums) {
    for (int64_t i = 0; i < n; i++) {
        const int64_t node = nodes[i];
        const int64_t last = s.width - lanes;
        for (int64_t start = 0; start < s.width; start += 2 * lanes) {
            const int64_t at[2] = {start < last ? start : last,
                                   start + lanes < last ? start + lanes : last};
            float first[MAX_LANES] = {0};
            float second[MAX_LANES] = {0};
            for (int64_t link = s.indptr[node]; link < s.indptr[node + 1]; link++) {
                fetch_source(&s, link, at[0], at[1] + lanes);
                const float *const row = s.values + s.indices[link] * s.width;
                const float weight = s.weights ? s.weights[link] : 1;
                CTS_LANES
                for (int c = 0; c < lanes; c++) first[c] += weight * row[at[0] + c];
                CTS_LANES
                for (int c = 0; c < lanes; c++) second[c] += weight * row[at[1] + c];
            }
            for (int b = 0; b < 2; b++)
                store_sums(b ? second : first, lanes,
                           self_weights ? s.values + node * s.width + at[b] : NULL,
                           self_weights ? self_weights[node] : 0, scale ? scale[node] : 1,
                           base ? base + i * s.width + at[b] : NULL, sums + i * s.width + at[b]);
        }
    }
}

#define PROPAGATE_IN(lanes) propagate_in(lanes, *s, nodes, n, scale, self_weights, base, sums)
CTS_AT_EACH_WIDTH(propagate_rows,
                  (const cts_sources *s, const int64_t *nodes, int64_t n, const float *scale,
                   const float *self_weights, const float *base, float *sums),
                  s->width > 32   ? PROPAGATE_IN(32)
                  : s->width > 16 ? PROPAGATE_IN(16)
                  : s->width > 8  ? PROPAGATE_IN(8)
                  : s->width > 3  ? PROPAGATE_IN(4)
                  : s->width > 1  ? PROPAGATE_IN(2)
                                  : PROPAGATE_IN(1))

void cts_propagate(cautious_simd simd, const cts_sources *sources, const int64_t *nodes, int64_t n,
                   const float *scale, const float *self_weights, const float *base, float *sums) {
    CTS_WIDEST(simd, propagate_rows)(sources, nodes, n, scale, self_weights, base, sums);
}

/* Values are taken less the first neighbour's, so that equal ones have a deviation of just 0. */
static CTS_INLINE void summarize_one(const cts_sources s, int64_t node, float *restrict mean,
                                     float *restrict deviation, float *restrict highest,
                                     float *restrict lowest) {
    const float *const origin = s.values + s.indices[s.indptr[node]] * s.width;
    float total = 0;
    for (int64_t c = 0; c < s.width; c++) highest[c] = lowest[c] = origin[c];
    for (int64_t link = s.indptr[node]; link < s.indptr[node + 1]; link++) {
        fetch_source(&s, link, 0, s.width);
        const float *const row = s.values + s.indices[link] * s.width;
        const float weight = s.weights ? s.weights[link] : 1;
        total += weight;
        for (int64_t c = 0; c < s.width; c++) {
            const float gap = row[c] - origin[c];
            mean[c] += weight * gap;
            deviation[c] += weight * gap * gap;
            highest[c] = row[c] > highest[c] ? row[c] : highest[c];
            lowest[c] = row[c] < lowest[c] ? row[c] : lowest[c];
        }
    }
    for (int64_t c = 0; c < s.width; c++) {
        const float gap = mean[c] / total;
        const float variance = deviation[c] / total - gap * gap;
        mean[c] = origin[c] + gap;
        deviation[c] = sqrtf(variance > 0 ? variance : 0);
    }
}

static CTS_INLINE void summarize_all(const cts_sources s, const int64_t *nodes, int64_t n,
                                     float *out) {
    for (int64_t i = 0; i < n; i++, out += 4 * s.width) {
        memset(out, 0, 4 * (size_t)s.width * sizeof *out);
        if (s.indptr[nodes[i]] < s.indptr[nodes[i] + 1])
            summarize_one(s, nodes[i], out, out + s.width, out + 2 * s.width, out + 3 * s.width);
    }
}

CTS_AT_EACH_WIDTH(summarize_rows,
                  (const cts_sources *s, const int64_t *nodes, int64_t n, float *out),
                  summarize_all(*s, nodes, n, out))

void cts_summarize_neighbors(cautious_simd simd, const cts_sources *sources, const int64_t *nodes,
                             int64_t n, float *summaries) {
    CTS_WIDEST(simd, summarize_rows)(sources, nodes, n, summaries);
}
