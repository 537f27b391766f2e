#include "lists.h"

enum { MIN_FILLED_LENGTH = 32, FILL_RATIO = 4 };

static int64_t room_for(int32_t n) {
    int64_t room = n > 0;
    while (room < n) room *= 2;
    return room;
}

/* A list's length once it has the labels. */
static int32_t grown(const cts_lists *lists, int32_t row, const int32_t *labels, int64_t n) {
    const cts_span span = lists->spans[row];
    int32_t length = span.n;
    int32_t highest = span.n ? lists->classes[span.start + span.n - 1] : 0;
    for (int64_t j = 0; j < n; j++) {
        length += cts_entry(lists, row, labels[j]) < 0;
        highest = labels[j] > highest ? labels[j] : highest;
    }
    const int fills =
        length > span.n && length >= MIN_FILLED_LENGTH && FILL_RATIO * length > highest;
    return fills ? highest + 1 : length;
}

int64_t cts_entries_needed(const cts_lists *lists, const cts_term_vector *document,
                           const int32_t *labels, int64_t n) {
    int64_t needed = 0;
    for (int64_t i = 0; i < document->terms.n; i++) {
        const int64_t room = room_for(grown(lists, document->rows[i], labels, n));
        needed += room > room_for(lists->spans[document->rows[i]].n) ? room : 0;
    }
    return needed;
}

static void move_entries(const cts_lists *lists, int64_t to, int64_t from, int64_t n) {
    memmove(lists->classes + to, lists->classes + from, (size_t)n * sizeof *lists->classes);
    memmove(lists->values + 2 * to, lists->values + 2 * from, (size_t)n * 2 * sizeof(float));
}

static void blank(const cts_lists *lists, int64_t entry, int32_t k) {
    lists->classes[entry] = k;
    lists->values[2 * entry] = lists->values[2 * entry + 1] = 0.0f;
}

static void fill(const cts_lists *lists, cts_span *span, int32_t length) {
    int64_t last = span->start + span->n - 1;
    for (int32_t k = length - 1; k >= 0; k--) {
        if (last >= span->start && lists->classes[last] == k)
            move_entries(lists, span->start + k, last--, 1);
        else blank(lists, span->start + k, k);
    }
    span->n = length;
}

static void insert_class(const cts_lists *lists, cts_span *span, int32_t k) {
    const int64_t end = span->start + span->n;
    int64_t at = span->start;
    for (int64_t i = span->start; i < end; i++) at += lists->classes[i] < k;
    if (at < end && lists->classes[at] == k) return;
    if (at < end) move_entries(lists, at + 1, at, end - at);
    blank(lists, at, k);
    span->n++;
}

void cts_list_labels(const cts_lists *lists, const cts_term_vector *document, const int32_t *labels,
                     int64_t n) {
    int64_t *const counters = lists->counters;
    int64_t left = counters[CTS_MOST] - counters[CTS_HELD];
    for (int64_t i = 0; i < document->n_learnable; i++) {
        cts_span *const span = lists->spans + document->rows[i];
        const int32_t length = grown(lists, document->rows[i], labels, n);
        if (length == span->n) continue;
        const int64_t room = room_for(length);
        const int64_t before = room_for(span->n);
        if (room > before) {
            if (room > left) continue;
            move_entries(lists, counters[CTS_USED], span->start, span->n);
            span->start = (int32_t)counters[CTS_USED];
            counters[CTS_USED] += room;
            counters[CTS_HELD] += room - before;
            left -= room;
        }
        for (int64_t j = 0; j < n && span->n < length; j++) insert_class(lists, span, labels[j]);
        if (span->n < length) fill(lists, span, length);
    }
}

static CTS_INLINE void sum_listed(const cts_lists *lists, const cts_term_vector *document,
                                  float *restrict pairs) {
    for (int64_t i = 0; i < document->terms.n; i++) {
        const cts_span span = lists->spans[document->rows[i]];
        CTS_PREFETCH(lists->classes + span.start + span.n - (span.n > 0));
        CTS_PREFETCH(lists->values + 2 * (int64_t)span.start);
    }
    for (int64_t i = 0; i < document->terms.n; i++) {
        const cts_span span = lists->spans[document->rows[i]];
        const int32_t *restrict const classes = lists->classes + span.start;
        const float *restrict const values = lists->values + 2 * (int64_t)span.start;
        const float tfidf = document->tfidf[i];
        const float tfidf2 = document->tfidf2[i];
        const int64_t n = span.n;
        if (n && classes[n - 1] == n - 1) {
            for (int64_t k = 0; k < n; k++) {
                pairs[2 * k] += tfidf * values[2 * k];
                pairs[2 * k + 1] += tfidf2 * values[2 * k + 1];
            }
        } else {
            for (int64_t j = 0; j < n; j++) {
                float *const pair = pairs + 2 * (int64_t)classes[j];
                pair[0] += tfidf * values[2 * j];
                pair[1] += tfidf2 * values[2 * j + 1];
            }
        }
    }
}

CTS_AT_EACH_WIDTH(sum_lists,
                  (const cts_lists *lists, const cts_term_vector *document, float *pairs),
                  sum_listed(lists, document, pairs))

void cts_sum_lists(cautious_simd simd, const cts_term_table *table, const cts_term_vector *document,
                   float *sums) {
    const int64_t width = table->width;
    float *const pairs = sums + 2 * width;
    memset(pairs, 0, (size_t)width * 2 * sizeof *pairs);
    CTS_WIDEST(simd, sum_lists)(&table->lists, document, pairs);
    for (int64_t k = 0; k + 1 < width; k++) {
        sums[1 + k] = pairs[2 * k];
        sums[width + 1 + k] = pairs[2 * k + 1];
    }
}
