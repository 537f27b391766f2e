#include "table.h"

enum { INPUT_AHEAD = 512 }; /* entries */

static void drop_zeros(cts_lookup *lookup) {
    int64_t n = 0;
    for (int64_t i = 0; i < lookup->words.n; i++) {
        lookup->columns[n] = lookup->columns[i];
        n += (lookup->words.values[n] = lookup->words.values[i]) > 0.0;
    }
    lookup->words.n = n;
}

/* In short loops, all but one of which run in SIMD lanes. Plain loads beat a gather for that one.
 */
static CTS_INLINE void look_up_all(const int32_t *restrict row_of, int64_t n_columns,
                                   cts_lookup *lookup) {
    const int32_t *const columns = lookup->columns;
    int32_t *const rows = lookup->words.rows;
    const double *const values = lookup->words.values;
    uint8_t *restrict const is_unseen = lookup->is_unseen;
    CTS_PAD(lookup->words.values, lookup->words.n);
    int64_t n_positive = 0;
    for (int64_t i = 0; i < cts_whole_blocks(lookup->words.n); i++) n_positive += values[i] > 0.0;
    if (n_positive < lookup->words.n) drop_zeros(lookup);
    const int64_t n = lookup->words.n;
    for (int64_t i = 0; i < n; i++)
        rows[i] = (uint32_t)columns[i] < n_columns ? row_of[columns[i]] : 0;
    cts_pad(&lookup->words);
    int32_t n_seen = 0;
    for (int64_t i = 0; i < cts_whole_blocks(n); i++) {
        n_seen += rows[i] != 0;
        is_unseen[i] = rows[i] == 0;
    }
    lookup->n_unseen = n - n_seen;
}

CTS_AT_EACH_WIDTH(look_up_words, (const int32_t *row_of, int64_t n_columns, cts_lookup *lookup),
                  look_up_all(row_of, n_columns, lookup))

void cts_look_up(cautious_simd simd, const int32_t *row_of, int64_t n_columns,
                 const int32_t *columns, const double *values, int64_t n, cts_lookup *lookup) {
    for (int64_t i = 0; i < n; i += CTS_LINE) {
        CTS_FETCH_AT(columns, i + INPUT_AHEAD);
        CTS_FETCH_AT(values, i + INPUT_AHEAD);
    }
    memcpy(lookup->columns, columns, (size_t)n * sizeof *columns);
    memcpy(lookup->words.values, values, (size_t)n * sizeof *values);
    lookup->words.n = n;
    CTS_WIDEST(simd, look_up_words)(row_of, n_columns, lookup);
}

int64_t cts_add_words(const cts_table *table, int64_t n_rows, int32_t *row_of, int64_t n_columns,
                      int32_t *column_of, cts_lookup *lookup) {
    const int64_t width = (int64_t)table->n_planes * table->stride;
    const cts_lookup local = *lookup; /* a copy stays in registers */
    for (int64_t block = 0; local.n_unseen && block < local.words.n; block += 64) {
        const int64_t left = local.words.n - block;
        uint64_t bits = cts_gather_bits(local.is_unseen + block, 0);
        for (bits &= UINT64_MAX >> (left < 64 ? 64 - left : 0); bits; bits &= bits - 1) {
            const int64_t at = block + cts_lowest_bit(bits);
            const int32_t column = local.columns[at];
            if ((uint32_t)column >= n_columns) continue;
            for (int64_t k = 0; k < width && k < 4 * CTS_LINE; k += CTS_LINE)
                CTS_FETCH_AT(table->cells, (n_rows + CTS_AHEAD) * width + k);
            column_of[n_rows] = column;
            local.words.rows[at] = row_of[column] = (int32_t)n_rows++;
        }
    }
    return n_rows;
}

cautious_status cts_check_document(const cautious_document *document, int64_t n_features,
                                   double *total) {
    int64_t previous = -1;
    if (document->n_words < 0) return CAUTIOUS_BAD_ARGUMENT;
    *total = 0.0;
    for (int64_t i = 0; i < document->n_words; i++) {
        const int64_t index = document->indices[i];
        if (index <= previous || index >= n_features) return CAUTIOUS_BAD_INDEX;
        previous = index;
        *total += document->values[i];
    }
    return CAUTIOUS_OK;
}

static CTS_INLINE void divide_by_sum(double *values, int64_t n) {
    double sums[CTS_BLOCK] = {0};
    for (int64_t i = 0; i < n; i += CTS_BLOCK) {
        CTS_LANES
        for (int lane = 0; lane < CTS_BLOCK; lane++) sums[lane] += values[i + lane];
    }
    const double total = cts_block_total(sums);
    if (total < 0x1p-1000) { /* its inverse could overflow */
        for (int64_t i = 0; i < n; i++) values[i] /= total;
    } else {
        const double inverse = 1.0 / total;
        for (int64_t i = 0; i < cts_whole_blocks(n); i++) values[i] *= inverse;
    }
}

CTS_AT_EACH_WIDTH(normalize, (double *values, int64_t n), divide_by_sum(values, n))

void cts_normalize(cautious_simd simd, cts_words *words) {
    CTS_WIDEST(simd, normalize)(words->values, words->n);
}

void cts_add_shares(const cts_table *table, const cts_words *words, int32_t label) {
    double *const column = table->cells + label;
    const int64_t stride = table->stride;
    for (int64_t i = 0; i < words->n; i++) column[words->rows[i] * stride] += words->values[i];
}
