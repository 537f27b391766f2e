/* The counts of neighbors.c for a batch of nodes, in three passes with no branch on a degree. */
#include "neighbors.h"

#if CTS_X86_64

#include <immintrin.h>

enum { ROOM = 2048, MOST_DEGREE = 2048, BITS = 4 };

typedef uint16_t bit_planes[BITS][CTS_MAX_BATCH_LINKS / 16 + 8]; /* of the neighbours' labels */

/* Returns whether every neighbour is a node. */
CTS_AVX512 static CTS_INLINE int look_up(const uint8_t *halves, int64_t n_nodes, cts_batch *b,
                                         bit_planes planes) {
    const __m512i limit = _mm512_set1_epi32(n_nodes < INT32_MAX ? (int32_t)n_nodes : INT32_MAX);
    const int32_t n = b->starts[b->n];
    const int32_t *const next = b->next;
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
            planes[bit][i / 16] = _mm512_test_epi32_mask(labels, _mm512_set1_epi32(1 << bit));
        largest = _mm512_max_epu32(largest, neighbors);
    }
    for (int bit = 0; bit < BITS; bit++) memset(planes[bit] + (n + 15) / 16, 0, 8);
    return !_mm512_cmpge_epu32_mask(largest, limit);
}

/* With a class in each lane, count the neighbours whose every bit is that class's. */
CTS_AVX512 static CTS_INLINE void tally(const cts_batch *b, bit_planes all, int32_t n_classes,
                                        double *counts, int64_t stride) {
    const __mmask16 classes = cts_first_lanes(n_classes);
    const __m512i has[3] = {_mm512_movm_epi64(0xAA), _mm512_movm_epi64(0xCC),
                            _mm512_movm_epi64(0xF0)};
    for (int i = 0; i < b->n; i++, counts += stride) {
        const uint32_t stop = (uint32_t)b->starts[i + 1];
        uint32_t at = (uint32_t)b->starts[i];
        __m512i low = _mm512_setzero_si512();
        __m512i high = low;
        do {
            __m512i planes[BITS];
            __m512i alike = _mm512_set1_epi64(
                (int64_t)(_bzhi_u64(UINT64_MAX, stop - at < 56 ? stop - at : 56) << at % 8));
            for (int bit = 0; bit < BITS; bit++) {
                int64_t plane;
                memcpy(&plane, (const char *)all[bit] + at / 8, sizeof plane);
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
    cts_batch b;
    bit_planes planes;
    cts_collect(*links, nodes, n, ROOM, MOST_DEGREE, &b);
    if (!b.n || !look_up(halves, links->n_nodes, &b, planes)) return 0;
    tally(&b, planes, n_classes, counts, stride);
    return b.n;
}

#endif
