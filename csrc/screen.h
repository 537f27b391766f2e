/* Finding the two cheapest classes without working out every cost.
 *
 * gain(S, p) of divergence.h is p h(S/p), with h(x) = ln(1 + x) + x ln(1 + 1/x). Eight quadratic
 * pieces in t = log2(x) / 3 + 4.5 give h to within 0.0032, and a double's bits give its log2 to
 * within 0.0009. Both are minimax fits. Shares sum to 1, and gain(n, 1) is had to within 0.0014,
 * so a rough cost is within CTS_SCREEN_ERROR of the true one, rounding aside. Only the classes
 * that it cannot rule out get an exact cost: results are those of the exact loop.
 */
#ifndef CTS_SCREEN_H
#define CTS_SCREEN_H

#include <string.h>

#include "simd.h"
#include "table.h"

#define CTS_SCREEN_ERROR 0.007

/* CTS_PIECES[power of t][i] fits i <= t <= i + 1.03; the first and last run on without end. */
static const float CTS_PIECES[3][8] = {
    {0.003019f, 0.02711f, 0.43561f, 2.666384f, 3.078927f, -3.927594f, -7.473616f, -8.356108f},
    {0.0f, -0.045345f, -0.430288f, -1.88898f, -2.177338f, 0.62391f, 1.828237f, 2.079442f},
    {0.0f, 0.024408f, 0.115265f, 0.354074f, 0.400311f, 0.120178f, 0.017909f, 0.0f},
};

/* A double's top 32 bits, read as an integer, are 2^20 (1023 + log2) but for a cubic in the 20
 * bits of mantissa. These are the coefficients, divided by 3 to give t. */
#define CTS_MANTISSA 0xFFFFF
#define CTS_LOG_BITS (0x1p-20f / 3)
#define CTS_LOG_1 (0.42286546f * 0x1p-20f / 3)
#define CTS_LOG_2 (-0.58208585f * 0x1p-40f / 3)
#define CTS_LOG_3 (0.15922039f * 0x1p-60f / 3)

/* (1023 + log2 x) / 3 */
static inline float cts_rough_log(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    const int32_t top = (int32_t)(bits >> 32);
    const float m = (float)(top & CTS_MANTISSA);
    return (float)top * CTS_LOG_BITS + m * (CTS_LOG_1 + m * (CTS_LOG_2 + m * CTS_LOG_3));
}

/* Set the costs of a document's shares: exact for the two cheapest classes, and for the others
 * some number above those. `scratch` holds table->stride + words->n floats. */
void cts_screened_costs(cautious_simd simd, const cts_table *table, const double *sizes,
                        const cts_words *words, float *scratch, double *costs);

#if CTS_X86_64
void cts_rough_gains_avx2(const cts_table *table, const cts_words *words, float *origins,
                          float *gains);
#elif CTS_ARM64
void cts_rough_gains_neon(const cts_table *table, const cts_words *words, float *origins,
                          float *gains);
#endif

#endif
