/* The gains and the logarithm of divergence.c, four words at a time. */
#include "divergence.h"

#if CTS_X86_64

#include <immintrin.h>

#define ALL _mm256_set1_pd

CTS_AVX2 static inline __m256d log_growth(__m256d b, __m256d x) {
    const double *const t = CTS_ATANH;
    const __m256d a = _mm256_add_pd(b, x);
    const __m256i b_bits = _mm256_castpd_si256(b);
    const __m256i gap = _mm256_sub_epi64(_mm256_castpd_si256(a), b_bits);
    const __m256i rounded = _mm256_add_epi64(gap, _mm256_set1_epi64x(CTS_HALF_BINADE));
    const __m256i shift = _mm256_and_si256(rounded, _mm256_set1_epi64x(CTS_EXPONENT_BITS));
    const __m256d c = _mm256_castsi256_pd(_mm256_add_epi64(b_bits, shift));
    const __m256d s = _mm256_div_pd(_mm256_add_pd(_mm256_sub_pd(b, c), x), _mm256_add_pd(a, c));
    const __m256d z = _mm256_mul_pd(s, s);
    const __m256d zz = _mm256_mul_pd(z, z);
    __m256d series = _mm256_fmadd_pd(zz, ALL(t[6]), _mm256_fmadd_pd(z, ALL(t[5]), ALL(t[4])));
    series = _mm256_fmadd_pd(zz, series, _mm256_fmadd_pd(z, ALL(t[3]), ALL(t[2])));
    series = _mm256_fmadd_pd(zz, series, _mm256_fmadd_pd(z, ALL(t[1]), ALL(t[0])));
    /* AVX2 cannot convert a 64-bit integer: put it in the low bits of 2^52, and take 2^52 away. */
    const __m256d low = _mm256_castsi256_pd(_mm256_srli_epi64(shift, 52));
    const __m256d e = _mm256_sub_pd(_mm256_or_pd(low, ALL(0x1p52)), ALL(0x1p52));
    return _mm256_fmadd_pd(s, series, _mm256_mul_pd(e, ALL(CTS_LN2)));
}

CTS_AVX2 static inline __m256d add_gains(__m256d total, __m256d mass, __m256d shares) {
    const __m256d s = _mm256_add_pd(mass, ALL(CTS_EPSILON));
    const __m256d p = _mm256_add_pd(shares, ALL(CTS_EPSILON));
    return _mm256_fmadd_pd(s, log_growth(s, p), _mm256_fmadd_pd(p, log_growth(p, s), total));
}

/* Plain loads: a gather is often slower. */
CTS_AVX2 static inline __m256d four_masses(const double *mass, int64_t stride,
                                           const int32_t *rows) {
    return _mm256_setr_pd(mass[rows[0] * stride], mass[rows[1] * stride], mass[rows[2] * stride],
                          mass[rows[3] * stride]);
}

CTS_AVX2 static inline double total_of(__m256d lanes) {
    double s[4];
    _mm256_storeu_pd(s, lanes);
    return (s[0] + s[1]) + (s[2] + s[3]);
}

CTS_AVX2 void cts_total_gains_avx2(const cts_table *table, const cts_words *words, int32_t j,
                                   int32_t k, double *totals) {
    __m256d one = _mm256_setzero_pd();
    __m256d other = one;
    for (int64_t i = 0; i < words->n; i += 4) {
        const __m256d shares = _mm256_loadu_pd(words->values + i);
        one = add_gains(one, four_masses(table->cells + j, table->stride, words->rows + i), shares);
        other =
            add_gains(other, four_masses(table->cells + k, table->stride, words->rows + i), shares);
    }
    totals[0] = total_of(one);
    totals[1] = total_of(other);
}

#undef ALL
#endif
