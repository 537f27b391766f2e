/* The rough gains of screen.c, eight classes at a time. */
#include "screen.h"

#if CTS_X86_64

#include <immintrin.h>

#define ALL _mm256_set1_ps

typedef struct {
    __m256 line; /* without the cubic: up to 0.03 too low, but ready sooner */
    __m256 full;
} logs;

/* origin + cts_rough_log of eight doubles, in the order 0 1 4 5 2 3 6 7. */
CTS_AVX2 static inline logs rough_logs(const double *x, __m256 origin) {
    const __m256 low = _mm256_castpd_ps(_mm256_loadu_pd(x));
    const __m256 high = _mm256_castpd_ps(_mm256_loadu_pd(x + 4));
    const __m256i top = _mm256_castps_si256(_mm256_shuffle_ps(low, high, _MM_SHUFFLE(3, 1, 3, 1)));
    const __m256 m = _mm256_cvtepi32_ps(_mm256_and_si256(top, _mm256_set1_epi32(CTS_MANTISSA)));
    const __m256 bend =
        _mm256_fmadd_ps(m, _mm256_fmadd_ps(m, ALL(CTS_LOG_3), ALL(CTS_LOG_2)), ALL(CTS_LOG_1));
    const __m256 line = _mm256_fmadd_ps(_mm256_cvtepi32_ps(top), ALL(CTS_LOG_BITS), origin);
    return (logs){line, _mm256_fmadd_ps(m, bend, line)};
}

CTS_AVX2 static inline void store_in_order(float *out, __m256 values) {
    const __m256d pairs = _mm256_permute4x64_pd(_mm256_castps_pd(values), _MM_SHUFFLE(3, 1, 2, 0));
    _mm256_storeu_ps(out, _mm256_castpd_ps(pairs));
}

CTS_AVX2 static inline __m256 rough_h(logs t) {
    const __m256i above = _mm256_max_epi32(_mm256_cvttps_epi32(t.line), _mm256_setzero_si256());
    const __m256i piece = _mm256_min_epi32(above, _mm256_set1_epi32(7));
    const __m256 c0 = _mm256_permutevar8x32_ps(_mm256_loadu_ps(CTS_PIECES[0]), piece);
    const __m256 c1 = _mm256_permutevar8x32_ps(_mm256_loadu_ps(CTS_PIECES[1]), piece);
    const __m256 c2 = _mm256_permutevar8x32_ps(_mm256_loadu_ps(CTS_PIECES[2]), piece);
    return _mm256_fmadd_ps(t.full, _mm256_fmadd_ps(t.full, c2, c1), c0);
}

CTS_AVX2 void cts_rough_gains_avx2(const cts_table *table_in, const cts_words *words_in,
                                   float *origins, float *gains) {
    /* Vector stores may alias anything: local copies let the compiler keep these in registers. */
    const cts_table table = *table_in;
    const cts_words words = *words_in;
    int64_t i = 0;
    for (; i < CTS_AHEAD; i++)
        for (int32_t k = 0; k < table.n_classes; k += CTS_LINE) CTS_FETCH(&table, &words, i, k);
    for (i = 0; i + 8 <= words.n; i += 8) {
        const logs own = rough_logs(words.values + i, _mm256_setzero_ps());
        store_in_order(origins + i, _mm256_sub_ps(ALL(4.5f), own.full));
    }
    for (; i < words.n; i++) origins[i] = 4.5f - cts_rough_log(words.values[i]);

    memset(gains, 0, (size_t)table.stride * sizeof *gains);
    for (i = 0; i < words.n; i++) {
        const double *mass = cts_row(&table, words.rows[i]);
        const int64_t later = i + CTS_AHEAD < words.n ? i + CTS_AHEAD : i;
        const double *ahead = cts_row(&table, words.rows[later]);
        const __m256 share = ALL((float)words.values[i]), origin = ALL(origins[i]);
        for (int64_t k = 0; k < table.n_classes; k += CTS_LINE) {
            _mm_prefetch((const char *)(ahead + k), _MM_HINT_T0);
            const __m256 h = rough_h(rough_logs(mass + k, origin));
            _mm256_storeu_ps(gains + k, _mm256_fmadd_ps(share, h, _mm256_loadu_ps(gains + k)));
        }
    }
    for (int32_t k = 0; k < table.n_classes; k += CTS_LINE)
        store_in_order(gains + k, _mm256_loadu_ps(gains + k));
}

#endif
