/* The counts of neighbors.c for a batch of nodes, as differences of running sums. */
#include "neighbors.h"

#if CTS_X86_64

#include <immintrin.h>

/* A sum has a byte for each class. It wraps, which leaves differences of up to 255 right. */
enum { ROOM = 512, MOST_DEGREE = 255, MOST_LINKS = ROOM + MOST_DEGREE + 16 };

/* Whether every neighbour is a node. The list is padded with node 0. */
CTS_AVX2 static CTS_INLINE int are_nodes(int64_t n_nodes, cts_batch *b) {
    const int32_t n = b->starts[b->n];
    uint32_t largest = 0;
    memset(b->neighbors + n, 0, 16 * sizeof *b->neighbors);
    for (int32_t i = 0; i < (n + 15) / 16 * 16; i++)
        largest = (uint32_t)b->neighbors[i] > largest ? (uint32_t)b->neighbors[i] : largest;
    return largest < n_nodes && largest <= INT32_MAX;
}

CTS_AVX2 static CTS_INLINE void add_up(const uint8_t *halves, const cts_batch *b, __m128i *sums) {
    static const _Alignas(32) uint8_t one[32] = {[15] = 1}; /* class k's is 16 bytes from 15 - k */
    const int32_t n = (b->starts[b->n] + 15) / 16 * 16;
    uint8_t labels[MOST_LINKS];
    for (int32_t i = 0; i < n; i += 16) {
        CTS_FETCH_AT(b->next, i + n / 4);
        for (int j = 0; j < 16; j++) labels[i + j] = halves[(uint32_t)b->neighbors[i + j] >> 1];
    }
    for (int32_t i = 0; i < n; i++)
        labels[i] = ~(b->neighbors[i] & 1 ? labels[i] >> 4 : labels[i]) & 15;
    __m128i sum = sums[0] = _mm_setzero_si128();
    for (int32_t i = 0; i < n; i += 16) {
        for (int j = 0; j < 16; j++) {
            const __m128i one_hot = _mm_loadu_si128((const __m128i *)(one + labels[i + j]));
            sums[i + j + 1] = sum = _mm_add_epi8(sum, one_hot);
        }
    }
}

CTS_AVX2 int64_t cts_count_some_avx2(const cautious_links *links, const uint8_t *halves,
                                     int32_t n_classes, const int64_t *nodes, int64_t n,
                                     double *counts, int64_t stride) {
    cts_batch b;
    __m128i sums[MOST_LINKS + 1];
    cts_collect(*links, nodes, n, ROOM, MOST_DEGREE, &b);
    if (!b.n || !are_nodes(links->n_nodes, &b)) return 0;
    add_up(halves, &b, sums);
    for (int i = 0; i < b.n; i++, counts += stride) {
        __m128i tally = _mm_sub_epi8(sums[b.starts[i + 1]], sums[b.starts[i]]);
        int32_t k = 0;
        for (; k + 4 <= n_classes; k += 4, tally = _mm_srli_si128(tally, 4))
            _mm256_storeu_pd(counts + k, _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(tally)));
        for (int rest = _mm_cvtsi128_si32(tally); k < n_classes; k++, rest >>= 8)
            counts[k] = rest & 255;
    }
    return b.n;
}

#endif
