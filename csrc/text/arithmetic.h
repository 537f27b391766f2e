/* Arithmetic that the text model's files share. */
#ifndef CTS_ARITHMETIC_H
#define CTS_ARITHMETIC_H

#include <stdint.h>
#include <string.h>

/* log2(a / b) for positive numbers, linear between powers of two. It is within 0.09, and
 * unlike a library's logarithm it is the same on every machine. */
static inline double cts_rough_log2(double a, double b) {
    int64_t a_bits, b_bits;
    memcpy(&a_bits, &a, sizeof a);
    memcpy(&b_bits, &b, sizeof b);
    return (double)(a_bits - b_bits) * 0x1p-52;
}

static inline double cts_clip(double x, double low, double high) {
    return x < low ? low : x > high ? high : x;
}

#endif
