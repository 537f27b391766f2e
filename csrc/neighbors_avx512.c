/* The counts of neighbors.c for a batch of nodes, in three passes with no branch on a degree. */
#include "neighbors.h"

#if CTS_X86_64

#include <immintrin.h>
#include <string.h>

enum { BATCH = 64, ROOM = 2048, MOST_DEGREE = 2048, BITS = 4 };

typedef struct {
    int n;
    int32_t starts[BATCH + 1];
    int32_t neighbors[ROOM + MOST_DEGREE + 32];
    uint16_t planes[BITS][(ROOM + MOST_DEGREE) / 16 + 8]; /* each bit of the neighbours' labels */
    const int32_t *next; /* the indices that the next batch probably wants */
} batch;

/* Line up the neighbours of as many nodes as fit, stopping before one that is odd in any way. */
CTS_AVX512 static CTS_INLINE void collect(const cautious_links links, const int64_t *nodes,
                                          int64_t n, batch *b) {
    const int32_t *const indices = links.indices;
    int32_t filled = 0;
    int i = 0;
    for (; i < n && i < BATCH && filled <= ROOM; i++) {
        if ((uint64_t)nodes[i] >= (uint64_t)links.n_nodes) break;
        const int64_t start = links.indptr[nodes[i]], stop = links.indptr[nodes[i] + 1];
        if (start < 0 || stop < start || stop - start > MOST_DEGREE || stop > links.n_links - 32)
            break;
        b->starts[i] = filled;
        int64_t done = 0;
        do {
            for (int half = 0; half < 32; half += 16) {
                _mm512_storeu_si512(b->neighbors + filled + done + half,
                                    _mm512_loadu_si512(indices + start + done + half));
            }
        } while ((done += 32) < stop - start);
        filled += (int32_t)(stop - start);
        b->next = indices + stop;
    }
    b->starts[b->n = i] = filled;
}

/* Returns whether every neighbour is a node. */
CTS_AVX512 static CTS_INLINE int look_up(const uint8_t *halves, int64_t n_nodes, batch *b) {
    const __m512i limit = _mm512_set1_epi32(n_nodes < INT32_MAX ? (int32_t)n_nodes : INT32_MAX);
    const int32_t n = b->starts[b->n], *const next = b->next;
    __m512i largest = _mm512_setzero_si512();
    _mm512_storeu_si512(b->neighbors + n, largest);
    for (int32_t i = 0; i < n; i += 16) {
        CTS_FETCH_AT(next, i + n / 4);
        const __m512i neighbors = _mm512_loadu_si512(b->neighbors + i);
        const __mmask16 inside = _mm512_cmplt_epu32_mask(neighbors, limit);
        const __m512i eights = _mm512_mask_i32gather_epi32(
            _mm512_setzero_si512(), inside, _mm512_srli_epi32(neighbors, 3), halves, 4);
        const __m512i labels = _mm512_rorv_epi32(eights, _mm512_slli_epi32(neighbors, 2));
        for (int bit = 0; bit < BITS; bit++)
            b->planes[bit][i / 16] = _mm512_test_epi32_mask(labels, _mm512_set1_epi32(1 << bit));
        largest = _mm512_max_epu32(largest, neighbors);
    }
    for (int bit = 0; bit < BITS; bit++) memset(b->planes[bit] + (n + 15) / 16, 0, 8);
    return !_mm512_cmpge_epu32_mask(largest, limit);
}

/* With a class in each lane, keep the neighbours whose every bit is that class's, and count them.
 */
CTS_AVX512 static CTS_INLINE void tally(const batch *b, int32_t n_classes, double *counts,
                                        int64_t stride) {
    const __mmask16 classes = cts_first_lanes(n_classes);
    const __m512i has[3] = {_mm512_movm_epi64(0xAA), _mm512_movm_epi64(0xCC),
                            _mm512_movm_epi64(0xF0)};
    for (int i = 0; i < b->n; i++, counts += stride) {
        const uint32_t stop = (uint32_t)b->starts[i + 1];
        uint32_t at = (uint32_t)b->starts[i];
        __m512i low = _mm512_setzero_si512(), high = low;
        do {
            __m512i planes[BITS],
                alike = _mm512_set1_epi64(
                    (int64_t)(_bzhi_u64(UINT64_MAX, stop - at < 56 ? stop - at : 56) << at % 8));
            for (int bit = 0; bit < BITS; bit++) {
                int64_t plane;
                memcpy(&plane, (const char *)b->planes[bit] + at / 8, sizeof plane);
                planes[bit] = _mm512_set1_epi64(plane);
            }
            for (int bit = 0; bit < 3; bit++)
                alike = _mm512_andnot_si512(_mm512_xor_si512(planes[bit], has[bit]), alike);
            low = _mm512_add_epi64(low, _mm512_popcnt_epi64(_mm512_andnot_si512(planes[3], alike)));
            high = _mm512_add_epi64(high, _mm512_popcnt_epi64(_mm512_and_si512(planes[3], alike)));
        } while ((at += 56) < stop);
        _mm512_mask_storeu_pd(counts, (__mmask8)classes, _mm512_cvtepi64_pd(low));
        if (n_classes > 8)
            _mm512_mask_storeu_pd(counts + 8, (__mmask8)(classes >> 8), _mm512_cvtepi64_pd(high));
    }
}

CTS_AVX512 int64_t cts_count_some_avx512(const cautious_links *links, const uint8_t *halves,
                                         int32_t n_classes, const int64_t *nodes, int64_t n,
                                         double *counts, int64_t stride) {
    batch b;
    collect(*links, nodes, n, &b);
    if (!b.n || !look_up(halves, links->n_nodes, &b)) return 0;
    tally(&b, n_classes, counts, stride);
    return b.n;
}

#endif
