#include "sampling.h"

#include "simd.h"

#if CTS_X86_64
#include <emmintrin.h>

/* Four rows in SSE2, which every x86-64 has. Returns 0 if any needs the care of cts_sample. */
static CTS_INLINE int sample_four(const double *rows, const double *uniforms, int64_t n_classes,
                                  int32_t *labels) {
    const __m128d limits[2] = {_mm_loadu_pd(uniforms), _mm_loadu_pd(uniforms + 2)};
    __m128d signs = _mm_setzero_pd();
    __m128d sums[2] = {signs, signs};
    __m128i counts[2] = {_mm_setzero_si128(), _mm_setzero_si128()};
    for (int64_t k = 0; k < n_classes; k++) {
        CTS_FETCH_AT(rows, 4 * k + 256);
        for (int pair = 0; pair < 2; pair++) {
            const double *const cell = rows + 2 * pair * n_classes + k;
            const __m128d both = _mm_setr_pd(cell[0], cell[n_classes]);
            signs = _mm_or_pd(signs, both);
            sums[pair] = _mm_add_pd(sums[pair], both);
            counts[pair] = _mm_sub_epi64(counts[pair],
                                         _mm_castpd_si128(_mm_cmple_pd(sums[pair], limits[pair])));
        }
    }
    for (int pair = 0; pair < 2; pair++) {
        signs = _mm_or_pd(signs, _mm_cmple_pd(sums[pair], limits[pair]));
        signs = _mm_or_pd(signs, _mm_cmpnle_pd(sums[pair], _mm_set1_pd(DBL_MAX)));
        _mm_storel_epi64((__m128i *)(labels + 2 * pair), _mm_shuffle_epi32(counts[pair], 0x08));
    }
    return !_mm_movemask_pd(signs);
}
#endif

cautious_status cautious_sample_categorical(const double *probabilities, const double *uniforms,
                                            int64_t n, int32_t n_classes, int32_t *labels) {
    if (n < 0 || n_classes < 1) return CAUTIOUS_BAD_ARGUMENT;
    for (int64_t i = 0; i < n; i++) {
        const double *const row = probabilities + i * n_classes;
#if CTS_X86_64
        if (i % 4 == 0 && n - i >= 4 && sample_four(row, uniforms + i, n_classes, labels + i)) {
            i += 3;
            continue;
        }
#endif
        labels[i] = cts_sample(row, n_classes, uniforms[i]);
        if (labels[i] < 0) return CAUTIOUS_BAD_ARGUMENT;
    }
    return CAUTIOUS_OK;
}
