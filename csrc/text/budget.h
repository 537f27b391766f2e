/* Which documents to spend labels on. _reference/text/budget.py gives the reasons. */
#ifndef CTS_BUDGET_H
#define CTS_BUDGET_H

#include "arithmetic.h"

#define CTS_N_LATEST 256
#define CTS_FIXED_POINT_ONE (1 << 22)
#define CTS_USUAL_CREDIT 8.0

/* Put a document's uncertainty at place `n_ranked` of a ring of the latest, and give its chance of
 * being asked about. `share` is the budget, and `audited` the part of it spent at random. */
static inline double cts_ask_chance(int32_t *latest, double n_ranked, double credit,
                                    double uncertainty, double share, double audited) {
    const int32_t current = (int32_t)(cts_clip(uncertainty, 0.0, 1.0) * CTS_FIXED_POINT_ONE);
    latest[(uint64_t)n_ranked % CTS_N_LATEST] = current;
    const int32_t n = n_ranked < CTS_N_LATEST ? (int32_t)n_ranked + 1 : CTS_N_LATEST;
    int32_t n_less_sure = 0;
    int32_t n_equal = 0;
    for (int32_t i = 0; i < n; i++) {
        n_less_sure += latest[i] > current;
        n_equal += latest[i] == current;
    }
    const double surplus = credit > CTS_USUAL_CREDIT ? (credit - CTS_USUAL_CREDIT) / 24.0 : 0.0;
    const double rate = share * cts_clip(credit / CTS_USUAL_CREDIT, 0.25, 1.0) + surplus;
    if (rate >= 1.0) return 1.0;
    const double active_rate = rate * (1.0 - audited);
    const double audit_chance = rate * audited / (1.0 - active_rate);
    const double active_chance = cts_clip((active_rate * n - n_less_sure) / n_equal, 0.0, 1.0);
    return 1.0 - (1.0 - active_chance) * (1.0 - audit_chance);
}

#endif
