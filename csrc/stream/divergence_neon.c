/* The gains and the logarithm of divergence.c, two words at a time. */
#include "divergence.h"

#if CTS_ARM64

#include <arm_neon.h>

#define ALL vdupq_n_f64

static inline float64x2_t log_growth(float64x2_t b, float64x2_t x) {
    const double *const t = CTS_ATANH;
    const float64x2_t a = vaddq_f64(b, x);
    const int64x2_t b_bits = vreinterpretq_s64_f64(b);
    const int64x2_t gap = vsubq_s64(vreinterpretq_s64_f64(a), b_bits);
    const int64x2_t shift =
        vandq_s64(vaddq_s64(gap, vdupq_n_s64(CTS_HALF_BINADE)), vdupq_n_s64(CTS_EXPONENT_BITS));
    const float64x2_t c = vreinterpretq_f64_s64(vaddq_s64(b_bits, shift));
    const float64x2_t s = vdivq_f64(vaddq_f64(vsubq_f64(b, c), x), vaddq_f64(a, c));
    const float64x2_t z = vmulq_f64(s, s);
    const float64x2_t zz = vmulq_f64(z, z);
    float64x2_t series = vfmaq_f64(vfmaq_f64(ALL(t[4]), z, ALL(t[5])), zz, ALL(t[6]));
    series = vfmaq_f64(vfmaq_f64(ALL(t[2]), z, ALL(t[3])), zz, series);
    series = vfmaq_f64(vfmaq_f64(ALL(t[0]), z, ALL(t[1])), zz, series);
    return vfmaq_f64(vmulq_f64(vcvtq_f64_s64(vshrq_n_s64(shift, 52)), ALL(CTS_LN2)), s, series);
}

static double total_gain(const double *mass, int64_t stride, const cts_words *words) {
    float64x2_t total = ALL(0.0);
    for (int64_t i = 0; i < words->n; i += 2) {
        const double masses[2] = {mass[words->rows[i] * stride], mass[words->rows[i + 1] * stride]};
        const float64x2_t s = vaddq_f64(vld1q_f64(masses), ALL(CTS_EPSILON));
        const float64x2_t p = vaddq_f64(vld1q_f64(words->values + i), ALL(CTS_EPSILON));
        total = vfmaq_f64(vfmaq_f64(total, p, log_growth(p, s)), s, log_growth(s, p));
    }
    return vaddvq_f64(total);
}

void cts_total_gains_neon(const cts_table *table, const cts_words *words, int32_t j, int32_t k,
                          double *totals) {
    totals[0] = total_gain(table->cells + j, table->stride, words);
    totals[1] = j == k ? totals[0] : total_gain(table->cells + k, table->stride, words);
}

#undef ALL
#endif
