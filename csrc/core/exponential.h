/* e^x for x <= 0, to a relative 3e-16 and down through the subnormal numbers. It has no branch and
 * no call, so a loop over it runs in SIMD lanes, with the same result as without. */
#ifndef CTS_EXPONENTIAL_H
#define CTS_EXPONENTIAL_H

#include <string.h>

#include "simd.h"

static CTS_INLINE double cts_exp(double x) {
    const double rounder = 0x1.8p52;
    const double ln2_high = 0x1.62e42feep-1;
    const double ln2_low = 0x1.a39ef35793c76p-33;
    x = x > -760.0 ? x : -760.0;
    const double shifted = x * 1.4426950408889634 + rounder;
    const double k = shifted - rounder;
    const double r = x - k * ln2_high - k * ln2_low;
    const double rr = r * r;
    const double rrrr = rr * rr;
    const double low = 1.0 / 2 + r * (1.0 / 6) + rr * (1.0 / 24 + r * (1.0 / 120));
    const double middle = 1.0 / 720 + r * (1.0 / 5040) + rr * (1.0 / 40320 + r * (1.0 / 362880));
    const double high =
        1.0 / 3628800 + r * (1.0 / 39916800) + rr * (1.0 / 479001600 + r * (1.0 / 6227020800));
    const double series = 1.0 + (r + rr * (low + rrrr * (middle + rrrr * high)));
    uint64_t bits; /* the low bits of `shifted` are k; 2^(k + 100) is a normal number */
    double scale;
    memcpy(&bits, &shifted, sizeof bits);
    bits = (bits + 1023 + 100) << 52;
    memcpy(&scale, &bits, sizeof scale);
    return series * scale * 0x1p-100;
}

#endif
