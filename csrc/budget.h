/* Which documents to spend labels on. _reference/budget.py gives the reasons. */
#ifndef CTS_BUDGET_H
#define CTS_BUDGET_H

#include <stdint.h>

#define CTS_PEERS 256
#define CTS_WHOLE (1 << 22) /* an uncertainty of 1 */

typedef struct {
    int32_t peers[CTS_PEERS]; /* the latest uncertainties, in a ring */
    int64_t n_placed, n_asked;
    double credit;
} cts_budget;

/* Place a document among the latest, and give its chance of being asked about. `share` is the
 * budget, and `audited` the part of it that is spent at random. */
double cts_ask_chance(cts_budget *budget, double uncertainty, double share, double audited);

/* Earn a document's share, and ask if the draw is within the chance and there is credit. */
int32_t cts_spend(cts_budget *budget, double share, double *chance, double uniform);

#endif
