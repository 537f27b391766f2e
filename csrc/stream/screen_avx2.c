/* The rough gains of screen.c, for four classes of two words at a time. */
#include "screen.h"

#if CTS_X86_64

#include <immintrin.h>
#include <string.h>

enum { WIDTH = 4, MOST = 6 }; /* classes in a register, and registers of sums */

/* Two words' numbers, in the even lanes and the odd ones. */
CTS_AVX2 static CTS_INLINE __m256 alternate(const float *pair) {
    double both;
    memcpy(&both, pair, sizeof both);
    return _mm256_castpd_ps(_mm256_set1_pd(both));
}

CTS_AVX2 static CTS_INLINE __m256 coefficients(int power, __m256i piece) {
    return _mm256_permutevar8x32_ps(_mm256_loadu_ps(CTS_PIECES[power]), piece);
}

CTS_AVX2 static CTS_INLINE __m256 rough_h(const double *one, const double *other, __m256 origins) {
    const __m256 moved = _mm256_movehdup_ps(_mm256_castpd_ps(_mm256_loadu_pd(one)));
    const __m256 tops = _mm256_blend_ps(moved, _mm256_castpd_ps(_mm256_loadu_pd(other)), 0xAA);
    const __m256 t = _mm256_fmadd_ps(_mm256_cvtepi32_ps(_mm256_castps_si256(tops)),
                                     _mm256_set1_ps(CTS_LOG_BITS), origins);
    const __m256i above = _mm256_max_epi32(_mm256_cvttps_epi32(t), _mm256_setzero_si256());
    const __m256i piece = _mm256_min_epi32(above, _mm256_set1_epi32(7));
    const __m256 slope = _mm256_fmadd_ps(t, coefficients(2, piece), coefficients(1, piece));
    return _mm256_fmadd_ps(t, slope, coefficients(0, piece));
}

CTS_AVX2 static CTS_INLINE void store_sums(float *gains, __m256 sums) {
    const __m128 four = _mm_hadd_ps(_mm256_castps256_ps128(sums), _mm256_extractf128_ps(sums, 1));
    _mm_storeu_ps(gains, _mm_add_ps(_mm_loadu_ps(gains), four));
}

/* `n` registers of classes, from `first`. It is a constant, so that the sums stay in registers. */
CTS_AVX2 static CTS_INLINE void sum_classes(const cts_table *table, const cts_rough_words *words,
                                            int32_t first, int n, float *gains) {
    const double *const cells = table->cells + first;
    const int64_t stride = table->stride;
    const int64_t last = words->n - 1;
    const int32_t *const rows = words->rows;
    const int has_next = n == MOST && cts_is_wide(table) && first + 2 * n * WIDTH <= stride;
    __m256 sums[MOST];
    for (int r = 0; r < n; r++) sums[r] = _mm256_setzero_ps();
    for (int64_t i = 0; i < CTS_AHEAD && i <= last && (!first || !has_next); i++)
        cts_fetch_cells(cells + rows[i] * stride, n * WIDTH);
    for (int64_t i = 0; i <= last; i += 2) {
        cts_fetch_ahead(cells, stride, rows, i, last, n * WIDTH, has_next);
        const double *one = cells + rows[i] * stride;
        const double *other = cells + rows[i + 1] * stride;
        const __m256 shares = alternate(words->shares + i);
        const __m256 origins = alternate(words->origins + i);
        for (int r = 0; r < n; r++)
            sums[r] = _mm256_fmadd_ps(shares, rough_h(one + r * WIDTH, other + r * WIDTH, origins),
                                      sums[r]);
    }
    for (int r = 0; r < n; r++) store_sums(gains + first + r * WIDTH, sums[r]);
}

CTS_AVX2 void cts_rough_gains_avx2(const cts_table *table, const cts_rough_words *words,
                                   float *gains) {
    for (int32_t first = 0; first < table->n_classes; first += MOST * WIDTH) {
        switch ((table->n_classes - first + WIDTH - 1) / WIDTH) {
            case 1: sum_classes(table, words, first, 1, gains); break;
            case 2: sum_classes(table, words, first, 2, gains); break;
            case 3: sum_classes(table, words, first, 3, gains); break;
            case 4: sum_classes(table, words, first, 4, gains); break;
            case 5: sum_classes(table, words, first, 5, gains); break;
            default: sum_classes(table, words, first, MOST, gains);
        }
    }
}

#endif
