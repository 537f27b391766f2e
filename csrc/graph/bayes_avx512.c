/* The small multiset model of bayes.c, for 32 nodes at a time. */
#include "bayes.h"

#if CTS_X86_64

#include <immintrin.h>
#include <math.h>

#define ALL _mm512_set1_pd

enum { LANES = CTS_FEW_LANES_AVX512, GROUPS = LANES / 8 }; /* whose sums overlap in time */

typedef __m512d by_node[GROUPS];

/* 2^(i / 16) */
static const double POWERS[16] = {
    1.0000000000000000, 1.0442737824274138, 1.0905077326652577, 1.1387886347566916,
    1.189207115002721,  1.241857812073484,  1.2968395546510096, 1.3542555469368927,
    1.4142135623730951, 1.4768261459394993, 1.5422108254079407, 1.6104903319492543,
    1.681792830507429,  1.7562521603732995, 1.8340080864093424, 1.9152065613971474,
};

/* cts_exp, as 2^k e^r with k in sixteenths, which leaves a short series for r. */
CTS_AVX512 static CTS_INLINE __m512d exponential(__m512d x) {
    static const double series[7] = {1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2, 1.0, 1.0};
    x = _mm512_max_pd(x, ALL(-760.0));
    const __m512d shifted = _mm512_fmadd_pd(x, ALL(1.4426950408889634), ALL(0x1.8p48));
    const __m512d k = _mm512_sub_pd(shifted, ALL(0x1.8p48));
    const __m512d r = _mm512_fnmadd_pd(k, ALL(0x1.a39ef35793c76p-33),
                                       _mm512_fnmadd_pd(k, ALL(0x1.62e42feep-1), x));
    __m512d sum = ALL(series[0]);
    for (int i = 1; i < 7; i++) sum = _mm512_fmadd_pd(sum, r, ALL(series[i]));
    const __m512d power = _mm512_permutex2var_pd(
        _mm512_loadu_pd(POWERS), _mm512_castpd_si512(shifted), _mm512_loadu_pd(POWERS + 8));
    return _mm512_scalef_pd(_mm512_mul_pd(sum, power), k);
}

CTS_AVX512 static CTS_INLINE void transpose(__m512d v[8]) {
    __m512d pairs[8], fours[8];
    for (int i = 0; i < 8; i += 2) {
        pairs[i] = _mm512_unpacklo_pd(v[i], v[i + 1]);
        pairs[i + 1] = _mm512_unpackhi_pd(v[i], v[i + 1]);
    }
    for (int i = 0; i < 4; i++) {
        const int at = i % 2 + i / 2 * 4;
        fours[at] = _mm512_shuffle_f64x2(pairs[at], pairs[at + 2], 0x88);
        fours[at + 2] = _mm512_shuffle_f64x2(pairs[at], pairs[at + 2], 0xDD);
    }
    for (int i = 0; i < 4; i++) {
        v[i] = _mm512_shuffle_f64x2(fours[i], fours[i + 4], 0x88);
        v[i + 4] = _mm512_shuffle_f64x2(fours[i], fours[i + 4], 0xDD);
    }
}

/* Turn the nodes' rows of `width` numbers into columns. */
CTS_AVX512 static CTS_INLINE void read_rows(const double *const rows[LANES], int32_t width,
                                            by_node *columns) {
    for (int32_t first = 0; first < width; first += 8) {
        const __mmask8 live = (__mmask8)cts_first_lanes(width - first);
        for (int g = 0; g < GROUPS; g++) {
            __m512d v[8];
            for (int i = 0; i < 8; i++) v[i] = _mm512_maskz_loadu_pd(live, rows[8 * g + i] + first);
            transpose(v);
            for (int i = 0; i < 8; i++) columns[first + i][g] = v[i];
        }
    }
}

/* Lanes past the last of n nodes repeat it. */
CTS_AVX512 static CTS_INLINE void score(const cts_bayes *model, const int64_t *rows, int n,
                                        const double *counts, by_node *scores, by_node top) {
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
    }
    for (int g = 0; g < GROUPS; g++) top[g] = ALL(-INFINITY);
    for (int32_t k = 0; k < n_classes; k++) {
        by_node sums;
        for (int g = 0; g < GROUPS; g++)
            sums[g] = model->base_stride ? scores[k][g] : ALL(model->base[k]);
        for (int64_t f = 0; f < n_features; f++) {
            const __m512d term = ALL(model->table[f * n_classes + k]);
            for (int g = 0; g < GROUPS; g++)
                sums[g] = _mm512_fmadd_pd(features[f][g], term, sums[g]);
        }
        for (int g = 0; g < GROUPS; g++) top[g] = _mm512_max_pd(scores[k][g] = sums[g], top[g]);
    }
}

CTS_AVX512 void cts_classify_few_avx512(const cts_bayes *model, const int64_t *rows, int n,
                                        const double *counts, double *out, const cts_ranks *ranks) {
    const int32_t n_classes = model->n_classes;
    by_node odds[CTS_FEW_FEATURES], top, others, scales;
    __m512i best[GROUPS];
    __mmask8 undecided[GROUPS];
    score(model, rows, n, counts, odds, top);
    for (int g = 0; g < GROUPS; g++) {
        others[g] = _mm512_setzero_pd();
        best[g] = _mm512_setzero_si512();
        undecided[g] = 0xFF;
    }
    for (int32_t k = 0; k < n_classes; k++) {
        CTS_LANES
        for (int g = 0; g < GROUPS; g++) {
            const __m512d gap = _mm512_sub_pd(odds[k][g], top[g]);
            const __mmask8 is_below = _mm512_cmp_pd_mask(gap, ALL(-CTS_SCORE_TIE), _CMP_LE_OQ);
            const __mmask8 is_best = _kandn_mask8(is_below, undecided[g]);
            odds[k][g] = _mm512_mask_mov_pd(ALL(1.0), is_below, exponential(gap));
            others[g] =
                _mm512_mask_mov_pd(_mm512_add_pd(others[g], odds[k][g]), is_best, others[g]);
            best[g] = _mm512_mask_mov_epi64(best[g], is_best, _mm512_set1_epi64(k));
            undecided[g] = _kand_mask8(undecided[g], is_below);
        }
    }
    for (int g = 0; g < GROUPS; g++)
        scales[g] = _mm512_div_pd(ALL(1.0), _mm512_add_pd(ALL(1.0), others[g]));
    if (ranks) {
        int64_t classes[LANES];
        double shares[LANES];
        for (int g = 0; g < GROUPS; g++) {
            _mm512_storeu_si512(classes + 8 * g, best[g]);
            _mm512_storeu_pd(shares + 8 * g, _mm512_mul_pd(others[g], scales[g]));
        }
        const cts_ranks local = *ranks;
        for (int i = 0; i < n; i++) cts_set_rank(&local, rows[i], (int32_t)classes[i], shares[i]);
        return;
    }
    for (int32_t first = 0; first < n_classes; first += 8) {
        const __mmask8 live = (__mmask8)cts_first_lanes(n_classes - first);
        for (int g = 0; 8 * g < n; g++) {
            __m512d v[8];
            for (int i = 0; i < 8; i++)
                v[i] = _mm512_mul_pd(odds[first + i < n_classes ? first + i : first][g], scales[g]);
            transpose(v);
            for (int i = 0; i < 8 && 8 * g + i < n; i++)
                _mm512_mask_storeu_pd(out + (8 * g + i) * n_classes + first, live, v[i]);
        }
    }
}

#undef ALL
#endif
