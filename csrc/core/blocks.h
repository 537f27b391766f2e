/* A document's arrays go on in zeros to a whole block, so that loops need no special last step. */
#ifndef CTS_BLOCKS_H
#define CTS_BLOCKS_H

#include <string.h>

#include "simd.h"

#define CTS_BLOCK 16

/* There is room for CTS_BLOCK more than n. */
#define CTS_PAD(array, n) memset((array) + (n), 0, CTS_BLOCK * sizeof *(array))

static inline int64_t cts_whole_blocks(int64_t n) { return (n + CTS_BLOCK - 1) & -CTS_BLOCK; }

static inline uint64_t cts_eight_bytes(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* The lowest bit of each of 64 bytes, after a shift. */
static CTS_INLINE uint64_t cts_gather_bits(const uint8_t *flags, int shift) {
    uint64_t bits = 0;
    for (int i = 0; i < 64; i += 8) {
        const uint64_t eight = cts_eight_bytes(flags + i) >> shift & UINT64_C(0x0101010101010101);
        bits |= eight * UINT64_C(0x0102040810204080) >> 56 << i;
    }
    return bits;
}

/* The total of one running sum for each place in a block. Those overlap in time, as one cannot. */
static CTS_INLINE double cts_block_total(double sums[CTS_BLOCK]) {
    for (int lane = 0; lane < 8; lane++) sums[lane] += sums[8 + lane];
    for (int lane = 0; lane < 4; lane++) sums[lane] += sums[4 + lane];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

#endif
