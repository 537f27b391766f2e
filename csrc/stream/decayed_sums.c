#include "decayed_sums.h"

#include <math.h>
#include <string.h>

/* Slots are scattered over a large table, so those of later rows are fetched ahead. */
enum { ROWS_AHEAD = 8, DOUBLES_PER_LINE = 8 };

static int64_t sums_per_set(const cts_sums *sums) { return sums->n_rates * (1 + sums->n_values); }

static double *sums_slot(const cts_sums *sums, int32_t slot) {
    return sums->state + slot * (CTS_SLOT_TIMES + 2 * sums_per_set(sums));
}

/* A row usually reads a slot and then writes it, with the same decays. So recent ones are kept. */
enum { KEPT_DECAYS = 128 };
typedef struct {
    double exponent, decay;
} kept_decay;

static double sums_decay(const cts_sums *sums, kept_decay *kept, int32_t slot, int64_t rate,
                         double elapsed) {
    const double exponent = sums->rates[rate] * elapsed;
    if (exponent == 0) return 1;
    if (!(exponent < 40)) return 0;
    kept += (uint64_t)(slot * sums->n_rates + rate) % KEPT_DECAYS;
    if (kept->exponent != exponent) *kept = (kept_decay){exponent, exp(-exponent)};
    return kept->decay;
}

/* Unless it is inlined, GCC may take this for a function with no effect, and drop its calls. */
static CTS_INLINE void sums_fetch(const cts_sums *sums, const cts_events *events, int64_t row) {
    if (row >= events->n) return;
    for (int64_t k = 0; k < events->n_keys; k++) {
        const int32_t slot = events->slots[row * events->n_keys + k];
        if (slot < 0) continue;
        const double *const start = sums_slot(sums, slot);
        for (int64_t i = 0; i < CTS_SLOT_TIMES + 2 * sums_per_set(sums); i += DOUBLES_PER_LINE)
            CTS_PREFETCH(start + i);
    }
}

static int sums_write(const cts_sums *sums, kept_decay *kept, int32_t number, double time,
                      const float *values) {
    double *const slot = sums_slot(sums, number);
    const int64_t size = sums_per_set(sums), width = 1 + sums->n_values;
    double *const now = slot + CTS_SLOT_TIMES;
    if (now[0] == 0) slot[CTS_FIRST_TIME] = slot[CTS_LAST_TIME] = time;
    const double elapsed = time - slot[CTS_LAST_TIME];
    if (elapsed < 0) return 0;
    if (elapsed > 0) {
        memcpy(now + size, now, (size_t)size * sizeof *now);
        slot[CTS_PREVIOUS_TIME] = slot[CTS_LAST_TIME];
        slot[CTS_LAST_TIME] = time;
    }
    for (int64_t r = 0; r < sums->n_rates; r++) {
        const double decay = sums_decay(sums, kept, number, r, elapsed);
        double *const set = now + r * width;
        set[0] = set[0] * decay + 1;
        for (int64_t v = 1; v < width; v++) set[v] = set[v] * decay + values[v - 1];
    }
    return 1;
}

static int sums_read(const cts_sums *sums, kept_decay *kept, int32_t number, double time,
                     float *out) {
    const double *const slot = sums_slot(sums, number);
    const int64_t size = sums_per_set(sums), width = 1 + sums->n_values;
    const double *set = slot + CTS_SLOT_TIMES;
    double last = slot[CTS_LAST_TIME];
    const int is_in_order = set[0] == 0 || last <= time;
    if (last == time) {
        set += size;
        last = slot[CTS_PREVIOUS_TIME];
    }
    if (set[0] == 0 || !is_in_order) {
        memset(out, 0, (size_t)(2 + size) * sizeof *out);
        return is_in_order;
    }
    *out++ = (float)(time - last);
    *out++ = (float)(time - slot[CTS_FIRST_TIME]);
    for (int64_t r = 0; r < sums->n_rates; r++, set += width, out += width) {
        const double decay = sums_decay(sums, kept, number, r, time - last);
        const double weight = set[0] * decay;
        out[0] = (float)weight;
        if (width == 1) continue;
        const double scale = sums->prior > 0 ? decay / (weight + sums->prior) : 1 / set[0];
        for (int64_t v = 1; v < width; v++) out[v] = (float)(set[v] * scale);
    }
    return 1;
}

int cts_decayed_sums(const cts_sums *sums, const cts_events *writes, const float *values,
                     const cts_events *reads, const double *cutoffs, float *out, int64_t stride) {
    const int64_t width = 2 + sums_per_set(sums);
    kept_decay kept[KEPT_DECAYS] = {{0}};
    int is_in_order = 1;
    int64_t w = 0;
    for (int64_t r = 0; r <= reads->n; r++) {
        for (; w < writes->n && (r == reads->n || writes->times[w] < cutoffs[r]); w++) {
            sums_fetch(sums, writes, w + ROWS_AHEAD);
            for (int64_t k = 0; k < writes->n_keys; k++) {
                const int32_t slot = writes->slots[w * writes->n_keys + k];
                if (slot < 0) continue;
                is_in_order &=
                    sums_write(sums, kept, slot, writes->times[w], values + w * sums->n_values);
            }
        }
        if (r == reads->n) break;
        sums_fetch(sums, reads, r + ROWS_AHEAD);
        for (int64_t k = 0; k < reads->n_keys; k++) {
            const int32_t slot = reads->slots[r * reads->n_keys + k];
            float *const summary = out + r * stride + k * width;
            if (slot >= 0) is_in_order &= sums_read(sums, kept, slot, reads->times[r], summary);
            else
                for (int64_t i = 0; i < width; i++) summary[i] = -1;
        }
    }
    return is_in_order;
}
