/* AVX2 has no instruction to close up chosen lanes, so a table says where they are. */
#ifndef CTS_COMPRESS_AVX2_H
#define CTS_COMPRESS_AVX2_H

#include <immintrin.h>

#include "../core/simd.h"

#define WITH(later, bits, b) ((later) << 8 * ((bits) >> b & 1) | b * ((bits) >> b & 1))
#define WITH_4(later, bits, b) \
    WITH(WITH(WITH(WITH(later, bits, (b + 3)), bits, (b + 2)), bits, (b + 1)), bits, b)
#define ONE(bits) WITH_4(WITH_4(UINT64_C(0), bits, 4), bits, 0)
#define FOUR(bits) ONE(bits), ONE(bits + 1), ONE(bits + 2), ONE(bits + 3)
#define SIXTEEN(bits) FOUR(bits), FOUR(bits + 4), FOUR(bits + 8), FOUR(bits + 12)
#define QUARTER(bits) SIXTEEN(bits), SIXTEEN(bits + 16), SIXTEEN(bits + 32), SIXTEEN(bits + 48)

/* For any eight bits, the places of those that are set, a byte each. */
static const uint64_t cts_places[256] = {QUARTER(0u), QUARTER(64u), QUARTER(128u), QUARTER(192u)};

#undef WITH
#undef WITH_4
#undef ONE
#undef FOUR
#undef SIXTEEN
#undef QUARTER

CTS_AVX2 static CTS_INLINE __m256i cts_places_of(unsigned bits) {
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(cts_places + bits)));
}

#endif
