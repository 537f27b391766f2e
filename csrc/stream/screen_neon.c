/* The rough gains of screen.c, four classes at a time. */
#include "screen.h"

#if CTS_ARM64

#include <arm_neon.h>

#define ALL vdupq_n_f32

static inline float32x4_t rough_logs(const double *x, float32x4_t origin) {
    const int32x4_t top =
        vuzp2q_s32(vreinterpretq_s32_f64(vld1q_f64(x)), vreinterpretq_s32_f64(vld1q_f64(x + 2)));
    return vfmaq_f32(origin, vcvtq_f32_s32(top), ALL(CTS_LOG_BITS));
}

static inline float32x4_t coefficients(int power, uint8x16_t bytes) {
    const uint8x16x2_t table = {{vreinterpretq_u8_f32(vld1q_f32(CTS_PIECES[power])),
                                 vreinterpretq_u8_f32(vld1q_f32(CTS_PIECES[power] + 4))}};
    return vreinterpretq_f32_u8(vqtbl2q_u8(table, bytes));
}

static inline float32x4_t rough_h(float32x4_t t) {
    const uint32x4_t piece = vminq_u32(vcvtq_u32_f32(t), vdupq_n_u32(7)); /* a negative gives 0 */
    const uint8x16_t bytes =
        vreinterpretq_u8_u32(vmlaq_n_u32(vdupq_n_u32(0x03020100), piece, 0x04040404));
    const float32x4_t slope = vfmaq_f32(coefficients(1, bytes), t, coefficients(2, bytes));
    return vfmaq_f32(coefficients(0, bytes), t, slope);
}

void cts_rough_gains_neon(const cts_table *table, const cts_rough_words *words, float *gains) {
    for (int64_t i = 0; i < words->n; i++) {
        const double *mass = cts_row(table, words->rows[i]);
        const float32x4_t share = ALL(words->shares[i]);
        const float32x4_t origin = ALL(words->origins[i]);
        for (int32_t k = 0; k < table->n_classes; k += CTS_LINE)
            CTS_FETCH(table, words, i + CTS_AHEAD, k);
        for (int32_t k = 0; k < table->n_classes; k += 4) {
            const float32x4_t h = rough_h(rough_logs(mass + k, origin));
            vst1q_f32(gains + k, vfmaq_f32(vld1q_f32(gains + k), share, h));
        }
    }
}

#undef ALL
#endif
