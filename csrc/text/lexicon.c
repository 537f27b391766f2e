#include "lexicon.h"

enum { AHEAD = 16 };

/* Where a key starts looking. The salt is as for cts_count_terms. */
static CTS_INLINE uint32_t first_place(const cts_lexicon *lexicon, int32_t key) {
    const uint64_t mixed = (uint32_t)key * UINT64_C(0x9E3779B97F4A7C15);
    return (uint32_t)((mixed ^ mixed >> 32) * lexicon->salt >> lexicon->shift);
}

static inline uint32_t next_place(const cts_lexicon *lexicon, uint32_t place) {
    return (place + 1) & (uint32_t)(UINT64_MAX >> lexicon->shift);
}

static inline void insert(const cts_lexicon *lexicon, uint32_t place, int32_t key, int64_t row) {
    while (lexicon->slots[place].row) place = next_place(lexicon, place);
    lexicon->slots[place] = (cts_slot){key, (int32_t)row};
}

int cts_index_rows(const cts_lexicon *lexicon, int64_t n_rows) {
    for (int64_t row = 1; row < n_rows; row++) {
        if (row + AHEAD < n_rows)
            CTS_PREFETCH(lexicon->slots + first_place(lexicon, lexicon->keys[row + AHEAD]));
        const int32_t key = lexicon->keys[row];
        uint32_t place = first_place(lexicon, key);
        for (; lexicon->slots[place].row; place = next_place(lexicon, place))
            if (lexicon->slots[place].key == key) return 0;
        lexicon->slots[place] = (cts_slot){key, (int32_t)row};
    }
    return 1;
}

#define FETCH_ROW(lexicon, row)                                                                \
    do {                                                                                       \
        const uintptr_t start =                                                                \
            (uintptr_t)(lexicon)->cells + (uintptr_t)(row) * 8 * (uintptr_t)(lexicon)->stride; \
        CTS_PREFETCH((const void *)start);                                                     \
        CTS_PREFETCH((const void *)(start + 4 * (uintptr_t)(lexicon)->stride));                \
        CTS_PREFETCH((const void *)(start + 8 * (uintptr_t)(lexicon)->stride - 1));            \
    } while (0)

/* Try term i's slot. Returns whether another key has it. No branch could predict that. */
static CTS_INLINE int probe(const cts_lexicon *lexicon, const cts_reading *reading, int64_t i) {
    const cts_slot slot = lexicon->slots[reading->places[i]];
    const int32_t row = reading->rows[i] = slot.row & -(slot.key == reading->terms.keys[i]);
    FETCH_ROW(lexicon, row);
    return row != slot.row;
}

static CTS_INLINE void find_all(const cts_lexicon *shared, cts_reading *found) {
    const cts_lexicon lexicon = *shared; /* copies stay in registers */
    const cts_reading reading = *found;
    const int32_t *const keys = reading.terms.keys;
    const int64_t n = reading.terms.n;
    int32_t *const pending = reading.scratch;
    for (int64_t i = 0; i < cts_whole_blocks(n); i++)
        reading.places[i] = first_place(&lexicon, keys[i]);
    for (int64_t i = 0; i < n; i++) CTS_PREFETCH(lexicon.slots + reading.places[i]);
    int64_t n_pending = 0;
    for (int64_t i = 0; i < n; i++) {
        pending[n_pending] = (int32_t)i;
        n_pending += probe(&lexicon, &reading, i);
    }
    while (n_pending) {
        const int64_t n_before = n_pending;
        n_pending = 0;
        for (int64_t j = 0; j < n_before; j++) {
            const int32_t i = pending[n_pending] = pending[j];
            reading.places[i] = next_place(&lexicon, reading.places[i]);
            n_pending += probe(&lexicon, &reading, i);
        }
    }
    CTS_PAD(reading.rows, n);
    int32_t n_known = 0, n_known_words = 0;
    for (int64_t i = 0; i < cts_whole_blocks(n); i++) {
        n_known += reading.rows[i] != 0;
        n_known_words += (reading.rows[i] != 0) & (keys[i] >= 0);
    }
    found->n_unseen = n - n_known, found->n_known_words = n_known_words;
}

CTS_AT_EACH_WIDTH(find_rows, (const cts_lexicon *lexicon, cts_reading *reading),
                  find_all(lexicon, reading))

void cts_find_rows(cautious_simd simd, const cts_lexicon *lexicon, cts_reading *reading) {
    CTS_WIDEST(simd, find_rows)(lexicon, reading);
}

static void drop_unseen(cts_reading *reading) {
    int64_t n = 0;
    for (int64_t i = 0; i < reading->terms.n; i++) {
        reading->tfidf[n] = reading->tfidf[i], reading->tfidf2[n] = reading->tfidf2[i];
        n += (reading->rows[n] = reading->rows[i]) != 0;
    }
    CTS_PAD(reading->tfidf, n), CTS_PAD(reading->tfidf2, n);
    reading->n_learnable = n;
}

int64_t cts_add_rows(const cts_lexicon *shared, cts_reading *found, int64_t n_rows, int64_t room) {
    const cts_lexicon lexicon = *shared;
    const cts_reading reading = *found;
    int64_t n_unseen = 0, j;
    for (int32_t i = 0; n_unseen < reading.n_unseen; i++) {
        reading.scratch[n_unseen] = i;
        n_unseen += reading.rows[i] == 0;
    }
    for (j = 0; j < n_unseen && n_rows < room; j++, n_rows++) {
        const int32_t i = reading.scratch[j];
        FETCH_ROW(&lexicon, n_rows + AHEAD);
        insert(&lexicon, reading.places[i], lexicon.keys[n_rows] = reading.terms.keys[i], n_rows);
        reading.rows[i] = (int32_t)n_rows;
    }
    found->n_learnable = reading.terms.n, found->n_unseen = 0;
    if (j < n_unseen) drop_unseen(found);
    return n_rows;
}
