#include "term_table.h"

enum { AHEAD = 16 };

/* Where a key starts looking. The salt is as for cts_count_terms. */
static CTS_INLINE uint32_t first_place(const cts_term_table *table, int32_t key) {
    const uint64_t mixed = (uint32_t)key * UINT64_C(0x9E3779B97F4A7C15);
    return (uint32_t)((mixed ^ mixed >> 32) * table->salt >> table->shift);
}

static inline uint32_t next_place(const cts_term_table *table, uint32_t place) {
    return (place + 1) & (uint32_t)(UINT64_MAX >> table->shift);
}

static inline void insert(const cts_term_table *table, uint32_t place, int32_t key, int64_t row) {
    while (table->slots[place].row) place = next_place(table, place);
    table->slots[place] = (cts_slot){key, (int32_t)row};
}

int cts_index_rows(const cts_term_table *table, int64_t n_rows) {
    for (int64_t row = 1; row < n_rows; row++) {
        if (row + AHEAD < n_rows)
            CTS_PREFETCH(table->slots + first_place(table, table->keys[row + AHEAD]));
        const int32_t key = table->keys[row];
        uint32_t place = first_place(table, key);
        for (; table->slots[place].row; place = next_place(table, place))
            if (table->slots[place].key == key) return 0;
        table->slots[place] = (cts_slot){key, (int32_t)row};
    }
    return 1;
}

#define FETCH_ROW(table, row)                                                              \
    do {                                                                                   \
        const uintptr_t start =                                                            \
            (uintptr_t)(table)->cells + (uintptr_t)(row) * 8 * (uintptr_t)(table)->stride; \
        CTS_PREFETCH((const void *)start);                                                 \
        CTS_PREFETCH((const void *)(start + 4 * (uintptr_t)(table)->stride));              \
        CTS_PREFETCH((const void *)(start + 8 * (uintptr_t)(table)->stride - 1));          \
    } while (0)

/* Try term i's slot. Returns whether another key has it. No branch could predict that. */
static CTS_INLINE int probe(const cts_term_table *table, const cts_term_vector *document,
                            int64_t i) {
    const cts_slot slot = table->slots[document->places[i]];
    const int32_t row = document->rows[i] = slot.row & -(slot.key == document->terms.keys[i]);
    FETCH_ROW(table, row);
    return row != slot.row;
}

static CTS_INLINE void find_all(const cts_term_table *shared_table, cts_term_vector *result) {
    const cts_term_table table = *shared_table; /* copies stay in registers */
    const cts_term_vector document = *result;
    const int32_t *const keys = document.terms.keys;
    const int64_t n = document.terms.n;
    int32_t *const pending = document.scratch;
    for (int64_t i = 0; i < cts_whole_blocks(n); i++)
        document.places[i] = first_place(&table, keys[i]);
    for (int64_t i = 0; i < n; i++) CTS_PREFETCH(table.slots + document.places[i]);
    int64_t n_pending = 0;
    for (int64_t i = 0; i < n; i++) {
        pending[n_pending] = (int32_t)i;
        n_pending += probe(&table, &document, i);
    }
    while (n_pending) {
        const int64_t n_before = n_pending;
        n_pending = 0;
        for (int64_t j = 0; j < n_before; j++) {
            const int32_t i = pending[n_pending] = pending[j];
            document.places[i] = next_place(&table, document.places[i]);
            n_pending += probe(&table, &document, i);
        }
    }
    CTS_PAD(document.rows, n);
    int32_t n_known = 0;
    int32_t n_known_words = 0;
    for (int64_t i = 0; i < cts_whole_blocks(n); i++) {
        n_known += document.rows[i] != 0;
        n_known_words += (document.rows[i] != 0) & (keys[i] >= 0);
    }
    result->n_unseen = n - n_known;
    result->n_known_words = n_known_words;
}

CTS_AT_EACH_WIDTH(find_rows, (const cts_term_table *table, cts_term_vector *document),
                  find_all(table, document))

void cts_find_rows(cautious_simd simd, const cts_term_table *table, cts_term_vector *document) {
    CTS_WIDEST(simd, find_rows)(table, document);
}

static void drop_unseen(cts_term_vector *document) {
    int64_t n = 0;
    for (int64_t i = 0; i < document->terms.n; i++) {
        document->tfidf[n] = document->tfidf[i];
        document->tfidf2[n] = document->tfidf2[i];
        n += (document->rows[n] = document->rows[i]) != 0;
    }
    CTS_PAD(document->tfidf, n);
    CTS_PAD(document->tfidf2, n);
    document->n_learnable = n;
}

int64_t cts_add_rows(const cts_term_table *shared_table, cts_term_vector *result, int64_t n_rows,
                     int64_t room) {
    const cts_term_table table = *shared_table;
    const cts_term_vector document = *result;
    int64_t n_unseen = 0;
    int64_t j;
    for (int32_t i = 0; n_unseen < document.n_unseen; i++) {
        document.scratch[n_unseen] = i;
        n_unseen += document.rows[i] == 0;
    }
    for (j = 0; j < n_unseen && n_rows < room; j++, n_rows++) {
        const int32_t i = document.scratch[j];
        FETCH_ROW(&table, n_rows + AHEAD);
        insert(&table, document.places[i], table.keys[n_rows] = document.terms.keys[i], n_rows);
        document.rows[i] = (int32_t)n_rows;
    }
    result->n_learnable = document.terms.n;
    result->n_unseen = 0;
    if (j < n_unseen) drop_unseen(result);
    return n_rows;
}
