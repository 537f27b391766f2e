/* The sparse form of the Jensen-Shannon cost, equation 9 of Slonim et al.
 *
 * With phi(z) = z ln z, merging a document's shares p into a class of n documents and mass S costs
 *
 *     phi(n + 1) - phi(n) - sum over the document's words of (phi(S + p) - phi(S) - phi(p)).
 *
 * Those differences cancel as S grows, so each word's gain is computed as
 *
 *     (S + p) ln((S + p) / S) + p (level(S) - level(p)),    level(z) = ln((z + FLOOR) / FLOOR).
 *
 * Levels of S are cached, which leaves one logarithm for each word and class. Adding FLOOR to S
 * changes a gain by under 1e-28, and lets zeroed memory be an empty cell with no branch.
 */
#ifndef CTS_DIVERGENCE_H
#define CTS_DIVERGENCE_H

#include "cautious.h"
#include "table.h"

#define CTS_FLOOR 0x1p-100

/* levels[i] = level(values[i]); the two arrays may be the same. */
void cts_levels(cautious_simd simd, const double *values, int64_t n, double *levels);

/* The costs of a document's shares against a table whose planes are masses and their levels.
 * `costs` holds table->stride doubles, and `scratch` words->n. */
void cts_merge_costs(cautious_simd simd, const cts_table *table, const double *sizes,
                     const cts_words *words, double *scratch, double *costs);

#if CTS_X86_64
void cts_levels_avx2(const double *values, int64_t n, double *levels);
void cts_add_gains_avx2(const cts_table *table, const cts_words *words, const double *levels,
                        double *gains);
#endif

#endif
