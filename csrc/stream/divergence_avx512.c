/* The gains of divergence.c, eight words at a time, with one division for each.
 *
 * With m the smaller of S and p, and x = m / the larger, a gain is m ((1 + 1/x) ln(1 + x) - ln x).
 * The first term is smooth from 0 to 1, so a polynomial gives it. The m sum to at most 1, so
 * the total errs by no more than the bracket does: 1e-14.
 */
#include "divergence.h"

#if CTS_X86_64

#include <immintrin.h>

#define ALL _mm512_set1_pd

/* Chebyshev fits of (1 + 1/x) ln(1 + x) from 0 to 1, and of ln(1 + r) / r for |r| <= 1/33. */
static const double SMOOTH[16] = {
    1.0000000000000075,     0.4999999999960731,    -0.16666666633007507,    0.08333332184855073,
    -0.04999979262317106,   0.033331048558256686,  -0.023792815758958672,   0.017771497218416296,
    -0.01356934728654133,   0.010219124618673643,  -0.007186271510086513,   0.0043985692613507455,
    -0.0021635676057254875, 0.0007786386824435723, -0.00017881587384080625, 1.9437924521243965e-05,
};
static const double NEAR_ONE[7] = {
    1.0000000000000000,  -0.5000000000106,     0.3333333333427558,  -0.24999990766190314,
    0.19999991791946398, -0.16686772363781652, 0.14303586389652514,
};

/* For the middle c of each sixteenth from 1 to 2: 1 / c, and minus the logarithm of that. */
static const double INVERSES[16] = {
    32.0 / 33, 32.0 / 35, 32.0 / 37, 32.0 / 39, 32.0 / 41, 32.0 / 43, 32.0 / 45, 32.0 / 47,
    32.0 / 49, 32.0 / 51, 32.0 / 53, 32.0 / 55, 32.0 / 57, 32.0 / 59, 32.0 / 61, 32.0 / 63,
};
static const double LOGS[16] = {
    0.03077165866675366, 0.08961215868968717, 0.14518200984449783, 0.19782574332991992,
    0.2478361639045812,  0.2954642128938359,  0.3409265869705932,  0.38441169891033206,
    0.42608439531090014, 0.46608972992459924, 0.5045560107523953,  0.5415972824327444,
    0.5773153650348236,  0.6118015411059929,  0.6451379613735847,  0.6773988235918061,
};

CTS_AVX512 static CTS_INLINE __m512d entries(const double *table, __m512i which) {
    return _mm512_permutex2var_pd(_mm512_loadu_pd(table), which, _mm512_loadu_pd(table + 8));
}

CTS_AVX512 static CTS_INLINE __m512d logarithm(__m512d x) {
    const __m512i sixteenth = _mm512_srli_epi64(_mm512_castpd_si512(x), 48);
    const __m512d mantissa = _mm512_getmant_pd(x, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_src);
    const __m512d r = _mm512_fmsub_pd(mantissa, entries(INVERSES, sixteenth), ALL(1.0));
    __m512d series = ALL(NEAR_ONE[6]);
    for (int i = 5; i >= 0; i--) series = _mm512_fmadd_pd(series, r, ALL(NEAR_ONE[i]));
    return _mm512_fmadd_pd(
        series, r, _mm512_fmadd_pd(_mm512_getexp_pd(x), ALL(CTS_LN2), entries(LOGS, sixteenth)));
}

CTS_AVX512 static CTS_INLINE __m512d add_gains(__m512d total, __m512d m, __m512d x) {
    const __m512d square = _mm512_mul_pd(x, x);
    __m512d even = ALL(SMOOTH[14]);
    __m512d odd = ALL(SMOOTH[15]);
    for (int i = 12; i >= 0; i -= 2) {
        even = _mm512_fmadd_pd(even, square, ALL(SMOOTH[i]));
        odd = _mm512_fmadd_pd(odd, square, ALL(SMOOTH[i + 1]));
    }
    return _mm512_fmadd_pd(m, _mm512_fmadd_pd(odd, x, _mm512_sub_pd(even, logarithm(x))), total);
}

/* Plain loads: the gather instruction is often slower. */
CTS_AVX512 static CTS_INLINE __m512d masses(const double *column, const int64_t *at) {
    return _mm512_setr_pd(column[at[0]], column[at[1]], column[at[2]], column[at[3]], column[at[4]],
                          column[at[5]], column[at[6]], column[at[7]]);
}

/* The last is a constant at each call. Each turn divides for the next, as that takes so long. */
CTS_AVX512 static CTS_INLINE void total_gains(const cts_table table, const cts_words words,
                                              const int32_t classes[2], double *totals,
                                              int n_classes) {
    __m512d total[2], m[2], x[2];
    for (int c = 0; c < n_classes; c++) {
        total[c] = m[c] = _mm512_setzero_pd();
        x[c] = ALL(1.0);
    }
    for (int64_t i = 0; i < words.n; i += 8) {
        const __m512d p = _mm512_max_pd(_mm512_loadu_pd(words.values + i), ALL(CTS_EPSILON));
        int64_t at[8];
        for (int lane = 0; lane < 8; lane++)
            at[lane] = (int64_t)words.rows[i + lane] * table.stride;
        for (int c = 0; c < n_classes; c++) {
            const __m512d s = masses(table.cells + classes[c], at);
            const __m512d smaller = _mm512_max_pd(_mm512_min_pd(s, p), ALL(CTS_EPSILON));
            const __m512d ratio = _mm512_div_pd(smaller, _mm512_max_pd(s, p));
            if (i) total[c] = add_gains(total[c], m[c], x[c]);
            m[c] = smaller;
            x[c] = ratio;
        }
    }
    for (int c = 0; c < n_classes; c++)
        totals[c] = _mm512_reduce_add_pd(add_gains(total[c], m[c], x[c]));
    totals[1] = totals[n_classes - 1];
}

CTS_AVX512 void cts_total_gains_avx512(const cts_table *table, const cts_words *words, int32_t j,
                                       int32_t k, double *totals) {
    const int32_t classes[2] = {j, k};
    if (j == k) total_gains(*table, *words, classes, totals, 1);
    else total_gains(*table, *words, classes, totals, 2);
}

#undef ALL
#endif
