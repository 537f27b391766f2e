/* The small multiset model of bayes.c, for 16 nodes at a time. */
#include "bayes.h"

#if CTS_X86_64

#include <immintrin.h>
#include <math.h>

#define ALL _mm256_set1_pd

enum { LANES = CTS_FEW_LANES, GROUPS = LANES / 4 }; /* of four nodes, whose sums overlap in time */

typedef __m256d by_node[GROUPS];

/* cts_exp of each, in place, with fused multiply-adds. */
CTS_AVX2 static CTS_INLINE void exponentials(by_node x) {
    static const double series[13] = {
        1.0 / 1,       1.0 / 1,        1.0 / 2,         1.0 / 6,     1.0 / 24,
        1.0 / 120,     1.0 / 720,      1.0 / 5040,      1.0 / 40320, 1.0 / 362880,
        1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600,
    };
    const __m256d rounder = ALL(0x1.8p52 + 1023 + 100); /* leaves the exponent of 2^(k + 100) */
    by_node r, scale;
    for (int g = 0; g < GROUPS; g++) {
        const __m256d bounded = _mm256_max_pd(x[g], ALL(-760.0));
        const __m256d shifted = _mm256_fmadd_pd(bounded, ALL(1.4426950408889634), rounder);
        const __m256d k = _mm256_sub_pd(shifted, rounder);
        r[g] = _mm256_fnmadd_pd(k, ALL(0x1.a39ef35793c76p-33),
                                _mm256_fnmadd_pd(k, ALL(0x1.62e42feep-1), bounded));
        scale[g] = _mm256_castsi256_pd(_mm256_slli_epi64(_mm256_castpd_si256(shifted), 52));
        x[g] = ALL(series[12] * 0x1p-100);
    }
    for (int i = 11; i >= 0; i--)
        for (int g = 0; g < GROUPS; g++)
            x[g] = _mm256_fmadd_pd(x[g], r[g], ALL(series[i] * 0x1p-100));
    for (int g = 0; g < GROUPS; g++) x[g] = _mm256_mul_pd(x[g], scale[g]);
}

CTS_AVX2 static CTS_INLINE __m256d two_pairs(const double *low, const double *high) {
    return _mm256_insertf128_pd(_mm256_castpd128_pd256(_mm_loadu_pd(low)), _mm_loadu_pd(high), 1);
}

/* Turn the nodes' rows of `width` numbers into columns, two at a time. */
CTS_AVX2 static CTS_INLINE void read_rows(const double *const rows[LANES], int32_t width,
                                          by_node *columns) {
    for (int g = 0; g < GROUPS; g++) {
        const double *const a = rows[4 * g];
        const double *const b = rows[4 * g + 1];
        const double *const c = rows[4 * g + 2];
        const double *const d = rows[4 * g + 3];
        int32_t f = 0;
        for (; f + 1 < width; f += 2) {
            const __m256d even = two_pairs(a + f, c + f);
            const __m256d odd = two_pairs(b + f, d + f);
            columns[f][g] = _mm256_unpacklo_pd(even, odd);
            columns[f + 1][g] = _mm256_unpackhi_pd(even, odd);
        }
        if (f < width) columns[f][g] = _mm256_setr_pd(a[f], b[f], c[f], d[f]);
    }
}

/* Lanes past the last of n nodes repeat it. */
CTS_AVX2 static CTS_INLINE void score(const cts_bayes *model, const int64_t *rows, int n,
                                      const double *counts, by_node *scores) {
    const int32_t n_classes = model->n_classes;
    const int32_t n_features = model->n_channels * n_classes;
    const double *sources[LANES];
    by_node features[CTS_FEW_FEATURES];
    for (int i = 0; i < LANES; i++) sources[i] = counts + (i < n ? i : n - 1) * n_features;
    read_rows(sources, n_features, features);
    if (model->base_stride) {
        for (int i = 0; i < LANES; i++)
            sources[i] = model->base + rows[i < n ? i : n - 1] * model->base_stride;
        read_rows(sources, n_classes, scores);
    } else {
        for (int32_t k = 0; k < n_classes; k++)
            for (int g = 0; g < GROUPS; g++) scores[k][g] = ALL(model->base[k]);
    }
    for (int32_t k = 0; k < n_classes; k += 2) { /* eight sums keep the multipliers busy */
        const int32_t next = k + 1 < n_classes ? k + 1 : k;
        by_node first, second;
        for (int g = 0; g < GROUPS; g++) {
            first[g] = scores[k][g];
            second[g] = scores[next][g];
        }
        const double *terms = model->table;
        for (int32_t f = 0; f < n_features; f++, terms += n_classes) {
            for (int g = 0; g < GROUPS; g++) {
                first[g] = _mm256_fmadd_pd(features[f][g], ALL(terms[k]), first[g]);
                second[g] = _mm256_fmadd_pd(features[f][g], ALL(terms[next]), second[g]);
            }
        }
        for (int g = 0; g < GROUPS; g++) {
            scores[k][g] = first[g];
            scores[next][g] = second[g];
        }
    }
}

CTS_AVX2 void cts_classify_few_avx2(const cts_bayes *model, const int64_t *rows, int n,
                                    const double *counts, double *out, const cts_ranks *ranks) {
    const int32_t n_classes = model->n_classes;
    by_node odds[CTS_FEW_FEATURES], top;
    score(model, rows, n, counts, odds);
    for (int g = 0; g < GROUPS; g++) top[g] = ALL(-INFINITY);
    for (int32_t k = 0; k < n_classes; k++)
        for (int g = 0; g < GROUPS; g++) top[g] = _mm256_max_pd(odds[k][g], top[g]);
    for (int32_t k = 0; k < n_classes; k++) {
        by_node gaps;
        for (int g = 0; g < GROUPS; g++) {
            const __m256d gap = _mm256_sub_pd(odds[k][g], top[g]);
            gaps[g] = _mm256_and_pd(gap, _mm256_cmp_pd(gap, ALL(-CTS_SCORE_TIE), _CMP_LE_OQ));
        }
        exponentials(gaps);
        for (int g = 0; g < GROUPS; g++) odds[k][g] = gaps[g];
    }
    double scales[LANES], shares[LANES];
    int64_t classes[LANES];
    for (int g = 0; g < GROUPS; g++) { /* the best is the first class with odds of 1 */
        __m256d others = _mm256_setzero_pd();
        __m256d undecided = _mm256_cmp_pd(others, others, _CMP_EQ_OQ);
        __m256i best = _mm256_setzero_si256();
        for (int32_t k = 0; k < n_classes - 1; k++) {
            undecided = _mm256_and_pd(undecided, _mm256_cmp_pd(odds[k][g], ALL(1.0), _CMP_LT_OQ));
            best = _mm256_sub_epi64(best, _mm256_castpd_si256(undecided));
            others = _mm256_add_pd(others, _mm256_blendv_pd(odds[k + 1][g], odds[k][g], undecided));
        }
        const __m256d scale = _mm256_div_pd(ALL(1.0), _mm256_add_pd(ALL(1.0), others));
        _mm256_storeu_pd(scales + 4 * g, scale);
        _mm256_storeu_pd(shares + 4 * g, _mm256_mul_pd(others, scale));
        _mm256_storeu_si256((__m256i *)(classes + 4 * g), best);
    }
    if (ranks) {
        const cts_ranks local = *ranks;
        for (int i = 0; i < n; i++) cts_set_rank(&local, rows[i], (int32_t)classes[i], shares[i]);
        return;
    }
    for (int32_t k = 0; k < n_classes; k++) {
        double column[LANES];
        memcpy(column, odds[k], sizeof column);
        for (int i = 0; i < n; i++) out[i * n_classes + k] = column[i] * scales[i];
    }
}

#undef ALL
#endif
