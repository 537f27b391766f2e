#include "knn.h"

#include <math.h>
#include <stdlib.h>

#define TIE 1e-9

/* The baseline processor has no instruction for this, and compilers vectorise this form. */
static inline uint64_t count_bits(uint64_t x) {
    x -= x >> 1 & UINT64_C(0x5555555555555555);
    x = (x & UINT64_C(0x3333333333333333)) + (x >> 2 & UINT64_C(0x3333333333333333));
    x = (x + (x >> 4)) & UINT64_C(0x0F0F0F0F0F0F0F0F);
    return x * UINT64_C(0x0101010101010101) >> 56;
}

/* A max-heap of the k smallest values so far, so heap[0] is the k-th. */
static inline void clear_heap(double *heap, int64_t k) {
    for (int64_t i = 0; i < k; i++) heap[i] = INFINITY;
}

static inline void offer(double *heap, int64_t k, double value) {
    if (!(value < heap[0])) return;
    int64_t i = 0;
    for (int64_t child = 1; child < k; i = child, child = 2 * child + 1) {
        child += child + 1 < k && heap[child + 1] > heap[child];
        if (heap[child] <= value) break;
        heap[i] = heap[child];
    }
    heap[i] = value;
}

int64_t cts_shortlist(const cts_distances *d, int64_t query, int64_t k, double reach, double *heap,
                      cts_candidate *out) {
    for (int64_t node = 0; node < d->n_train; node++) out[node].distance = 0.0;
    for (int64_t i = d->query_indptr[query]; i < d->query_indptr[query + 1]; i++) {
        const int64_t feature = d->query_features[i];
        for (int64_t j = d->feature_indptr[feature]; j < d->feature_indptr[feature + 1]; j++)
            out[d->feature_nodes[j]].distance += d->query_values[i] * d->feature_values[j];
    }
    clear_heap(heap, k);
    for (int64_t node = 0, words = d->n_bit_words; node < d->n_train; node++) {
        uint64_t differing = 0;
        for (int64_t w = 0, query_start = query * words, node_start = node * words; w < words; w++)
            differing += count_bits(d->query_bits[query_start + w] ^ d->train_bits[node_start + w]);
        const double rest =
            d->query_offsets[query] + d->train_offsets[node] - 2 * out[node].distance;
        out[node].distance = (double)(int64_t)differing + (rest > 0.0 ? rest : 0.0);
        offer(heap, k, out[node].distance);
    }
    int64_t n = 0;
    for (int64_t node = 0; node < d->n_train; node++) {
        if (out[node].distance <= heap[0] + reach + 2 * TIE)
            out[n++] = (cts_candidate){out[node].distance, node};
    }
    return n;
}

static int nearer(const void *left, const void *right) {
    const cts_candidate *a = left;
    const cts_candidate *b = right;
    if (a->distance != b->distance) return a->distance < b->distance ? -1 : 1;
    return (a->node > b->node) - (a->node < b->node);
}

void cts_sort_candidates(cts_candidate *candidates, int64_t n) {
    qsort(candidates, (size_t)n, sizeof *candidates, nearer);
}

void cts_profile_distances(const cts_profiles *p, const double *counts, const uint8_t *zeros,
                           double *shares, double *out) {
    const int32_t n_classes = p->n_classes;
    for (int32_t channel = 0; channel < p->n_channels; channel++, counts += n_classes) {
        double total = 0.0;
        double mean = 0.0;
        for (int32_t c = 0; c < n_classes; c++) total += counts[c];
        for (int32_t c = 0; c < n_classes; c++) shares[c] = total > 0.0 ? counts[c] / total : 0.0;
        const int known = total > 0.0 || zeros[channel];
        for (int64_t i = p->starts[channel]; i < p->starts[channel + 1]; i++) {
            double distance = known ? 0.0 : p->expected[channel];
            for (int32_t c = 0; known && c < n_classes; c++)
                distance += fabs(shares[c] - p->shares[i * n_classes + c]);
            out[i] = distance;
            mean += p->frequencies[i] * distance;
        }
        out[p->starts[p->n_channels] + channel] = mean;
    }
}

void cts_vote(const cts_profiles *p, const double *by_profile, const int32_t *labels,
              const cts_candidate *candidates, int64_t n, int sorted, int64_t k, double *heap,
              double *totals, double *votes) {
    const int32_t n_channels = by_profile ? p->n_channels : 0;
    clear_heap(heap, k);
    for (int64_t i = 0; i < n; i++) {
        double total = candidates[i].distance;
        if (sorted && total > heap[0] + TIE) { /* links only add, so no later one can be near */
            n = i;
            break;
        }
        for (int32_t channel = 0; channel < n_channels; channel++)
            total += by_profile[p->of_node[candidates[i].node * n_channels + channel]];
        offer(heap, k, totals[i] = total);
    }

    /* Nodes tied for the last places share them. */
    const double low = heap[0] - TIE;
    const double high = heap[0] + TIE;
    int64_t n_inside = 0;
    int64_t n_near = 0;
    for (int64_t i = 0; i < n; i++) {
        n_inside += totals[i] < low;
        n_near += totals[i] <= high;
    }
    const double part = (double)(k - n_inside) / (double)(n_near - n_inside);
    for (int32_t c = 0; c < p->n_classes; c++) votes[c] = 0.0;
    for (int64_t i = 0; i < n; i++) {
        if (totals[i] <= high)
            votes[labels[candidates[i].node]] += (totals[i] < low ? 1.0 : part) / (1.0 + totals[i]);
    }
}
