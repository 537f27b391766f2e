/* The rough gains of screen.c, four classes at a time. */
#include "screen.h"

#if CTS_ARM64

#include <arm_neon.h>

#define ALL vdupq_n_f32

/* origin + cts_rough_log of four doubles. */
static inline float32x4_t rough_logs(const double *x, float32x4_t origin) {
    const int32x4_t top =
        vuzp2q_s32(vreinterpretq_s32_f64(vld1q_f64(x)), vreinterpretq_s32_f64(vld1q_f64(x + 2)));
    const float32x4_t m = vcvtq_f32_s32(vandq_s32(top, vdupq_n_s32(CTS_MANTISSA)));
    const float32x4_t bend =
        vfmaq_f32(ALL(CTS_LOG_1), m, vfmaq_f32(ALL(CTS_LOG_2), m, ALL(CTS_LOG_3)));
    return vfmaq_f32(vfmaq_f32(origin, vcvtq_f32_s32(top), ALL(CTS_LOG_BITS)), m, bend);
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

void cts_rough_gains_neon(const cts_table *table, const cts_words *words, float *origins,
                          float *gains) {
    memset(gains, 0, (size_t)table->stride * sizeof *gains);
    for (int64_t i = 0; i < words->n; i++) origins[i] = 4.5f - cts_rough_log(words->values[i]);
    for (int64_t i = 0; i < words->n; i++) {
        const double *mass = cts_row(table, words->rows[i]);
        const float32x4_t share = ALL((float)words->values[i]), origin = ALL(origins[i]);
        for (int32_t k = 0; k < table->n_classes; k += CTS_LINE)
            CTS_FETCH(table, words, i + CTS_AHEAD, k);
        for (int32_t k = 0; k < table->n_classes; k += 4) {
            const float32x4_t h = rough_h(rough_logs(mass + k, origin));
            vst1q_f32(gains + k, vfmaq_f32(vld1q_f32(gains + k), share, h));
        }
    }
}

#endif
