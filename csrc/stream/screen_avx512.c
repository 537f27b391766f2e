/* The rough gains of screen.c, for eight classes of two words at a time. */
#include "screen.h"

#if CTS_X86_64

#include <immintrin.h>
#include <string.h>

enum { WIDTH = 8, MOST = 4 }; /* classes in a register, and registers of sums */

/* Two words' numbers, in the even lanes and the odd ones. */
CTS_AVX512 static CTS_INLINE __m512 alternate(const float *pair) {
    double both;
    memcpy(&both, pair, sizeof both);
    return _mm512_castpd_ps(_mm512_set1_pd(both));
}

/* With 32 entries to look up, straight pieces will do. In u = 5 (t - 4), h is convex, so it is
 * below the chord from i - 1/2 to i + 1/2. LINES[power of u][i mod 32] is that chord less 0.0031,
 * for |i| < 15. The line for -15 is level, and that for 15 has the slope that h tends to. */
static const float LINES[2][32] = {
    {
        0.7788712f,  0.7602819f,  0.7057846f, 0.6226182f, 0.5226667f, 0.4187435f, 0.3212001f,
        0.2363141f,  0.1664892f,  0.1114062f, 0.069279f,  0.0377935f, 0.0146641f, -0.0021059f,
        -0.0141427f, -0.0394279f, 0.0f,       0.0037611f, 0.0473014f, 0.0644811f, 0.0868161f,
        0.1154895f,  0.1517589f,  0.1968367f, 0.2516863f, 0.3167136f, 0.3913414f, 0.4734888f,
        0.559042f,   0.6415064f,  0.7121468f, 0.7609863f,
    },
    {
        0.1974538f, 0.2346324f, 0.2709639f, 0.3042305f, 0.3327881f, 0.3558821f, 0.3736172f,
        0.3866766f, 0.3959866f, 0.402467f,  0.4069014f, 0.4099f,    0.4119113f, 0.4132529f,
        0.4141445f, 0.4158883f, 0.0f,       0.0f,       0.0030028f, 0.0042753f, 0.0060621f,
        0.0085555f, 0.0120097f, 0.0167547f, 0.0232076f, 0.031878f,  0.0433592f, 0.058295f,
        0.0773069f, 0.1008681f, 0.1291243f, 0.161684f,
    },
};

CTS_AVX512 static CTS_INLINE __m512 coefficients(int power, __m512i piece) {
    return _mm512_permutex2var_ps(_mm512_loadu_ps(LINES[power]), piece,
                                  _mm512_loadu_ps(LINES[power] + 16));
}

CTS_AVX512 static CTS_INLINE __m512 rough_h(const double *one, const double *other,
                                            __m512 origins) {
    const __m512 tops =
        _mm512_mask_movehdup_ps(_mm512_loadu_ps(other), 0x5555, _mm512_loadu_ps(one));
    const __m512 u = _mm512_fmadd_ps(_mm512_cvtepi32_ps(_mm512_castps_si512(tops)),
                                     _mm512_set1_ps(5 * CTS_LOG_BITS), origins);
    const __m512i piece = _mm512_cvtps_epi32(
        _mm512_range_ps(u, _mm512_set1_ps(15.0f), 2 /* the nearer to 0, with u's sign */));
    return _mm512_fmadd_ps(u, coefficients(1, piece), coefficients(0, piece));
}

CTS_AVX512 static CTS_INLINE void store_sums(float *gains, __m512 sums) {
    const __m512 both = _mm512_add_ps(sums, _mm512_movehdup_ps(sums));
    const __m256 eight = _mm256_castsi256_ps(_mm512_cvtepi64_epi32(_mm512_castps_si512(both)));
    _mm256_storeu_ps(gains, _mm256_add_ps(_mm256_loadu_ps(gains), eight));
}

/* `n` registers of classes, from `first`. It is a constant, so that the sums stay in registers. */
CTS_AVX512 static CTS_INLINE void sum_classes(const cts_table *table, const cts_rough_words *words,
                                              int32_t first, int n, float *gains) {
    const double *const cells = table->cells + first;
    const int64_t stride = table->stride;
    const int64_t last = words->n - 1;
    const int32_t *const rows = words->rows;
    const int has_next = n == MOST && cts_is_wide(table) && first + 2 * n * WIDTH <= stride;
    __m512 sums[MOST];
    for (int r = 0; r < n; r++) sums[r] = _mm512_setzero_ps();
    for (int64_t i = 0; i < CTS_AHEAD && i <= last && (!first || !has_next); i++)
        cts_fetch_cells(cells + rows[i] * stride, n * WIDTH);
    for (int64_t i = 0; i <= last; i += 2) {
        cts_fetch_ahead(cells, stride, rows, i, last, n * WIDTH, has_next);
        const double *one = cells + rows[i] * stride;
        const double *other = cells + rows[i + 1] * stride;
        const __m512 shares = alternate(words->shares + i);
        const __m512 origins = _mm512_fmsub_ps(alternate(words->origins + i), _mm512_set1_ps(5.0f),
                                               _mm512_set1_ps(20.0f));
        for (int r = 0; r < n; r++)
            sums[r] = _mm512_fmadd_ps(shares, rough_h(one + r * WIDTH, other + r * WIDTH, origins),
                                      sums[r]);
    }
    for (int r = 0; r < n; r++) store_sums(gains + first + r * WIDTH, sums[r]);
}

CTS_AVX512 void cts_rough_gains_avx512(const cts_table *table, const cts_rough_words *words,
                                       float *gains) {
    for (int32_t first = 0; first < table->n_classes; first += MOST * WIDTH) {
        switch ((table->n_classes - first + WIDTH - 1) / WIDTH) {
            case 1: sum_classes(table, words, first, 1, gains); break;
            case 2: sum_classes(table, words, first, 2, gains); break;
            case 3: sum_classes(table, words, first, 3, gains); break;
            default: sum_classes(table, words, first, MOST, gains);
        }
    }
}

#endif
