/* The fragments of short ASCII tokens, of pieces.c. */
#include "pieces.h"

#if CTS_X86_64

#include <immintrin.h>

#define ALL(x) _mm256_set1_epi32((int32_t)(x))

/* Of the first eight. */
CTS_AVX2 static CTS_INLINE __m256i hash_letters(__m128i letters) {
    __m256i hashes = _mm256_mullo_epi32(_mm256_cvtepu8_epi32(letters), ALL(CTS_LETTER_FIRST));
    hashes = _mm256_xor_si256(hashes, _mm256_srli_epi32(hashes, 15));
    hashes = _mm256_mullo_epi32(hashes, ALL(CTS_LETTER_SECOND));
    return _mm256_xor_si256(hashes, _mm256_srli_epi32(hashes, 13));
}

/* Of each letter and the two after it, of which the last come from `next`. */
CTS_AVX2 static CTS_INLINE void store_triples(int32_t *keys, __m256i hashes, __m256i next) {
    const __m256i later = _mm256_permute2x128_si256(hashes, next, 0x21);
    const __m256i rest = _mm256_add_epi32(_mm256_alignr_epi8(later, hashes, 4),
                                          _mm256_alignr_epi8(later, hashes, 8));
    const __m256i sums = _mm256_srli_epi32(_mm256_add_epi32(hashes, rest), 1);
    _mm256_storeu_si256((__m256i *)keys, _mm256_xor_si256(sums, ALL(-1)));
}

CTS_AVX2 int32_t cts_hash_triples_avx2(const uint8_t *token, int32_t n, int32_t *keys) {
    __m128i letters = _mm_loadu_si128((const __m128i *)token);
    if (n > 14 || _mm_movemask_epi8(letters) & cts_first_lanes(n))
        return cts_hash_triples(token, n, keys);
    const __m128i lanes = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m128i digits =
        _mm_cmpgt_epi8(_mm_set1_epi8(10 - 128), _mm_add_epi8(letters, _mm_set1_epi8(128 - '0')));
    letters = _mm_blendv_epi8(letters, _mm_set1_epi8('0'), digits);
    letters =
        _mm_blendv_epi8(letters, _mm_set1_epi8('>'), _mm_cmpeq_epi8(lanes, _mm_set1_epi8((char)n)));
    const __m128i spelt = _mm_or_si128(_mm_slli_si128(letters, 1), _mm_cvtsi32_si128('<'));
    const __m256i first = hash_letters(spelt);
    const __m256i second = hash_letters(_mm_srli_si128(spelt, 8));
    store_triples(keys, first, second);
    store_triples(keys + 8, second, second);
    return n;
}

#undef ALL
#endif
