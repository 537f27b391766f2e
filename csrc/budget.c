#include "budget.h"

#define MOST_CREDIT 20.0
#define USUAL_CREDIT 8.0

static inline double clip(double x, double low, double high) {
    return x < low ? low : x > high ? high : x;
}

double cts_ask_chance(cts_budget *budget, double uncertainty, double share, double audited) {
    const int32_t own = (int32_t)(clip(uncertainty, 0.0, 1.0) * CTS_WHOLE);
    budget->peers[(uint64_t)budget->n_placed++ % CTS_PEERS] = own;
    const int32_t n =
        (uint64_t)budget->n_placed < CTS_PEERS ? (int32_t)budget->n_placed : CTS_PEERS;
    int32_t n_less_sure = 0, n_equal = 0;
    for (int32_t i = 0; i < n; i++) {
        n_less_sure += budget->peers[i] > own;
        n_equal += budget->peers[i] == own;
    }
    const double spare = clip(budget->credit - USUAL_CREDIT, 0.0, MOST_CREDIT) / 24.0;
    const double rate = share * clip(budget->credit / USUAL_CREDIT, 0.25, 1.0) + spare;
    if (rate >= 1.0) return 1.0;
    const double doubted = rate * (1.0 - audited), audit = rate * audited / (1.0 - doubted);
    const double doubt = clip((doubted * n - n_less_sure) / n_equal, 0.0, 1.0);
    return 1.0 - (1.0 - doubt) * (1.0 - audit);
}

int32_t cts_spend(cts_budget *budget, double share, double *chance, double uniform) {
    budget->credit = clip(budget->credit + share, 0.0, MOST_CREDIT);
    if (share < 1.0 && budget->credit < 1.001) *chance = 0.0;
    const int32_t asks = uniform < *chance;
    budget->credit -= asks;
    budget->n_asked += asks;
    return asks;
}
