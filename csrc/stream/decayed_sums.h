/* Sums that decay with time, kept for each value of a key. */
#ifndef CTS_DECAYED_SUMS_H
#define CTS_DECAYED_SUMS_H

#include "../core/simd.h"

/* A slot holds three times, and then two sets of sums: see `Sums` in the Python reference. */
enum { CTS_FIRST_TIME, CTS_LAST_TIME, CTS_PREVIOUS_TIME, CTS_SLOT_TIMES };

typedef struct {
    double *state;       /* by slot */
    const double *rates; /* of decay, for each unit of time */
    int64_t n_rates, n_values;
    double prior; /* a weight of zeros in every mean */
} cts_sums;

/* Rows in time order. Each has `n_keys` slots, which are in range, or -1 for a blank. */
typedef struct {
    int64_t n, n_keys;
    const double *times;
    const int32_t *slots;
} cts_events;

/* Apply every write, and summarise each read's slots after the writes that come before its cutoff.
 * Rows of `out` are `stride` floats apart. Returns 0 if some slot already had a later time. */
int cts_decayed_sums(const cts_sums *sums, const cts_events *writes, const float *values,
                     const cts_events *reads, const double *cutoffs, float *out, int64_t stride);

#endif
