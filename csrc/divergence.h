/* The sparse form of the Jensen-Shannon cost, equation 9 of Slonim et al.
 *
 * With phi(z) = z ln z, let gain(S, p) = phi(S + p) - phi(S) - phi(p). Merging a document's word
 * shares p into a class of n documents and word masses S then costs
 *
 *     gain(n, 1) - sum over the document's words of gain(S, p).
 *
 * Those differences cancel as S grows, so a gain is computed as S ln(1 + p/S) + p ln(1 + S/p).
 * Adding CTS_FLOOR to S and p changes it by under 1e-27, and makes zero safe with no branch.
 */
#ifndef CTS_DIVERGENCE_H
#define CTS_DIVERGENCE_H

#include "simd.h"
#include "table.h"

#define CTS_FLOOR 0x1p-100

/* Class k's cost for a document's shares; infinity if it is empty. The table holds masses. */
double cts_merge_cost(cautious_simd simd, const cts_table *table, const double *sizes,
                      const cts_words *words, int32_t k);

#if CTS_X86_64
double cts_total_gain_avx2(const double *mass, int64_t stride, const cts_words *words);
#elif CTS_ARM64
double cts_total_gain_neon(const double *mass, int64_t stride, const cts_words *words);
#endif

#endif
