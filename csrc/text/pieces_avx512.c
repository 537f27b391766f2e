/* The fragments of short ASCII tokens, and the search for negations, of pieces.c. */
#include "pieces.h"

#if CTS_X86_64

#include <immintrin.h>

#include "negations.h"

#define ALL(x) _mm512_set1_epi32((int32_t)(x))

CTS_AVX512 int32_t cts_hash_triples_avx512(const uint8_t *token, int32_t n, int32_t *keys) {
    const __m128i letters = _mm_maskz_loadu_epi8(cts_first_lanes(n), token);
    if (n > 14 || _mm_movemask_epi8(letters)) return cts_hash_triples(token, n, keys);
    const __m128i opened = _mm_or_si128(_mm_slli_si128(letters, 1), _mm_cvtsi32_si128('<'));
    __m512i hashes = _mm512_cvtepu8_epi32(_mm_mask_set1_epi8(opened, (__mmask16)(2 << n), '>'));
    const __mmask16 digits = _mm512_cmplt_epu32_mask(_mm512_sub_epi32(hashes, ALL('0')), ALL(10));
    hashes =
        _mm512_mullo_epi32(_mm512_mask_mov_epi32(hashes, digits, ALL('0')), ALL(CTS_LETTER_FIRST));
    hashes = _mm512_xor_si512(hashes, _mm512_srli_epi32(hashes, 15));
    hashes = _mm512_mullo_epi32(hashes, ALL(CTS_LETTER_SECOND));
    hashes = _mm512_xor_si512(hashes, _mm512_srli_epi32(hashes, 13));
    const __m512i rest = _mm512_add_epi32(_mm512_alignr_epi32(hashes, hashes, 1),
                                          _mm512_alignr_epi32(hashes, hashes, 2));
    const __m512i sums = _mm512_srli_epi32(_mm512_add_epi32(hashes, rest), 1);
    _mm512_storeu_si512(keys, _mm512_xor_si512(sums, ALL(-1)));
    return n;
}

/* How each key differs from its slot's, were that among the 64 from `first` on. There are 256. */
CTS_AVX512 static CTS_INLINE __m512i differences(int first, __m512i slots, __m512i keys) {
    const int32_t *const table = cts_negations + first;
    const __m512i low =
        _mm512_permutex2var_epi32(_mm512_loadu_si512(table), slots, _mm512_loadu_si512(table + 16));
    const __m512i high = _mm512_permutex2var_epi32(_mm512_loadu_si512(table + 32), slots,
                                                   _mm512_loadu_si512(table + 48));
    return _mm512_xor_si512(
        keys, _mm512_mask_mov_epi32(low, _mm512_test_epi32_mask(slots, ALL(32)), high));
}

CTS_AVX512 int64_t cts_find_negations_avx512(const int32_t *words, int64_t n, int64_t most,
                                             int32_t *places) {
    const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    int64_t n_found = 0;
    for (int64_t i = 0; i < n && n_found < most; i += 16) {
        const __mmask16 live = cts_first_lanes(n - i);
        const __m512i keys = _mm512_maskz_loadu_epi32(live, words + i);
        const __m512i slots = _mm512_srli_epi32(
            _mm512_mullo_epi32(keys, ALL(CTS_NEGATION_MULTIPLIER)), CTS_NEGATION_SHIFT);
        const __m512i fewest = _mm512_min_epu32(
            _mm512_min_epu32(differences(0, slots, keys), differences(64, slots, keys)),
            _mm512_min_epu32(differences(128, slots, keys), differences(192, slots, keys)));
        const __mmask16 matches = _mm512_mask_testn_epi32_mask(live, fewest, fewest);
        const __m512i positions = _mm512_add_epi32(lanes, ALL(i));
        _mm512_storeu_si512(places + n_found, _mm512_maskz_compress_epi32(matches, positions));
        n_found += _mm_popcnt_u32(matches);
    }
    return n_found < most ? n_found : most;
}

#undef ALL
#endif
