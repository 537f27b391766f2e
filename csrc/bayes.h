/* Naive Bayes over one node's neighbour label counts, which are (n_channels, n_classes).
 * A channel is one direction of one link type. Each function adds log likelihoods to `scores`. */
#ifndef CTS_BAYES_H
#define CTS_BAYES_H

#include <stdint.h>

/* Every neighbour's label is one draw. `table` is (n_channels, neighbour's class, class). */
void cts_add_multiset(const double *table, const double *counts, int32_t n_channels,
                      int32_t n_classes, double *scores);

/* Each class's share is in one of three bins: zero, up to a half, more. `table` is (n_channels,
 * neighbour's class, 3, class). A channel with no counts adds nothing, unless its `zeros` flag
 * says that its shares are then 0. */
void cts_add_proportion(const double *table, const double *counts, const uint8_t *zeros,
                        int32_t n_channels, int32_t n_classes, double *scores);

/* Turn log scores into probabilities, in place. */
void cts_softmax(double *scores, int32_t n_classes);

#endif
