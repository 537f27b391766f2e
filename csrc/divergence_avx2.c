/* The loops of divergence.c and the logarithm of logarithm.h, four lanes at a time. */
#include "divergence.h"

#if CTS_X86_64

#include <immintrin.h>

#include "logarithm.h"

#define ALL _mm256_set1_pd

CTS_AVX2 static inline __m256d log_growth(__m256d b, __m256d x) {
    const double *const t = CTS_ATANH;
    const __m256d a = _mm256_add_pd(b, x);
    const __m256i b_bits = _mm256_castpd_si256(b);
    const __m256i shift =
        _mm256_and_si256(_mm256_add_epi64(_mm256_sub_epi64(_mm256_castpd_si256(a), b_bits),
                                          _mm256_set1_epi64x(CTS_HALF_BINADE)),
                         _mm256_set1_epi64x(CTS_EXPONENT_BITS));
    const __m256d c = _mm256_castsi256_pd(_mm256_add_epi64(b_bits, shift));
    const __m256d s = _mm256_div_pd(_mm256_add_pd(_mm256_sub_pd(b, c), x), _mm256_add_pd(a, c));
    const __m256d z = _mm256_mul_pd(s, s), zz = _mm256_mul_pd(z, z);
    __m256d series = _mm256_fmadd_pd(zz, ALL(t[6]), _mm256_fmadd_pd(z, ALL(t[5]), ALL(t[4])));
    series = _mm256_fmadd_pd(zz, series, _mm256_fmadd_pd(z, ALL(t[3]), ALL(t[2])));
    series = _mm256_fmadd_pd(zz, series, _mm256_fmadd_pd(z, ALL(t[1]), ALL(t[0])));
    /* AVX2 cannot convert a 64-bit integer: put it in the low bits of 2^52, and take 2^52 away. */
    const __m256d low = _mm256_castsi256_pd(_mm256_srli_epi64(shift, 52));
    const __m256d e = _mm256_sub_pd(_mm256_or_pd(low, ALL(0x1p52)), ALL(0x1p52));
    return _mm256_fmadd_pd(s, series, _mm256_mul_pd(e, ALL(CTS_LN2)));
}

CTS_AVX2 void cts_levels_avx2(const double *values, int64_t n, double *levels) {
    int64_t i = 0;
    for (; i + CTS_LANES <= n; i += CTS_LANES)
        _mm256_storeu_pd(levels + i, log_growth(ALL(CTS_FLOOR), _mm256_loadu_pd(values + i)));
    for (; i < n; i++) levels[i] = _mm256_cvtsd_f64(log_growth(ALL(CTS_FLOOR), ALL(values[i])));
}

CTS_AVX2 void cts_add_gains_avx2(const cts_table *table, const cts_words *words,
                                 const double *levels, double *gains) {
    const int32_t n_classes = table->n_classes;
    for (int64_t i = 0; i < words->n; i++) {
        const double *mass = cts_row(table, words->rows[i]), *level = mass + table->stride;
        const __m256d p = ALL(words->values[i]), own_level = ALL(levels[i]);
        cts_fetch_ahead(table, words, i);
        for (int32_t k = 0; k < n_classes; k += CTS_LANES) {
            const __m256d s = _mm256_add_pd(_mm256_loadu_pd(mass + k), ALL(CTS_FLOOR));
            const __m256d rise = _mm256_sub_pd(_mm256_loadu_pd(level + k), own_level);
            const __m256d gain =
                _mm256_fmadd_pd(_mm256_add_pd(s, p), log_growth(s, p), _mm256_mul_pd(p, rise));
            _mm256_storeu_pd(gains + k, _mm256_add_pd(_mm256_loadu_pd(gains + k), gain));
        }
    }
}

#endif
