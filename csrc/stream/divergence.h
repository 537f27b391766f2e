/* The sparse form of the Jensen-Shannon cost, equation 9 of Slonim et al.
 *
 * With phi(z) = z ln z, let gain(S, p) = phi(S + p) - phi(S) - phi(p). Merging a document's word
 * shares p into a class of n documents and word masses S then costs
 *
 *     gain(n, 1) - sum over the document's words of gain(S, p).
 *
 * Those differences cancel as S grows, so a gain is computed as S ln(1 + p/S) + p ln(1 + S/p).
 * Adding CTS_EPSILON to S and p changes it by under 1e-27, and makes zero safe with no branch.
 */
#ifndef CTS_DIVERGENCE_H
#define CTS_DIVERGENCE_H

#include "table.h"

#define CTS_EPSILON 0x1p-100

/* Each log_growth gives ln((b + x) / b) to a relative 2e-15, for x >= 0 and normal b > 0.
 *
 * Subtracting bit patterns finds the power of two, 2^e, that brings c = 2^e b within a factor
 * 1.5 of a = b + x. Then ln(a / b) = e ln 2 + 2 atanh(s) with s = (a - c) / (a + c), |s| <= 0.2.
 * Writing a - c as (b - c) + x makes it exact when e is 0, so that a tiny x loses no digits.
 * CTS_ATANH is a Chebyshev fit of 2 atanh(s) / s in powers of s^2.
 */
#define CTS_LN2 0.6931471805599453
#define CTS_HALF_BINADE (INT64_C(1) << 51)
#define CTS_EXPONENT_BITS (INT64_C(0x7FF) << 52)

static const double CTS_ATANH[7] = {
    2.000000000000003, 0.6666666666592523,  0.40000000295952687, 0.28571384352927837,
    0.222253594953996, 0.18068153523006553, 0.17400691431219215,
};

/* Set costs[j] and costs[k], which may be one, for a document's shares: infinity for an empty
 * class. The table holds masses. Two classes together keep a processor busier than one, and
 * a cost is the same whichever class it is paired with. */
void cts_two_costs(cautious_simd simd, const cts_table *table, const double *sizes,
                   const cts_words *words, int32_t j, int32_t k, double *costs);

void cts_every_cost(cautious_simd simd, const cts_table *table, const double *sizes,
                    const cts_words *words, double *costs);

/* Each sets totals[0] and totals[1] to the gains of classes j and k. */
typedef void cts_gains_function(const cts_table *table, const cts_words *words, int32_t j,
                                int32_t k, double *totals);
#if CTS_X86_64
cts_gains_function cts_total_gains_avx2, cts_total_gains_avx512;
#elif CTS_ARM64
cts_gains_function cts_total_gains_neon;
#endif

#endif
