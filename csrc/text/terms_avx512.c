/* The filter of terms.c, and its hashes of short tokens. It leaves other tokens to that file. */
#include "terms.h"

#if CTS_X86_64

#include <immintrin.h>

#define ALL(x) _mm512_set1_epi64((int64_t)(x))

CTS_AVX512 static CTS_INLINE __m512i stir(__m512i hash, __m512i word) {
    hash = _mm512_mullo_epi64(_mm512_xor_si512(hash, word), ALL(CTS_STIR));
    return _mm512_xor_si512(hash, _mm512_srli_epi64(hash, 32));
}

CTS_AVX512 static CTS_INLINE __m256i key(__m512i hash) {
    return _mm512_cvtepi64_epi32(_mm512_srli_epi64(_mm512_mullo_epi64(hash, ALL(CTS_FINISH)), 33));
}

CTS_AVX512 static CTS_INLINE __m256i piece(__m512i hash) {
    return _mm256_xor_si256(key(hash), _mm256_set1_epi32(-1));
}

/* Sixteen bytes from each of four tokens, which are every other one. */
CTS_AVX512 static CTS_INLINE __m512i beginnings(const uint8_t *letters, const int32_t *edges) {
    __m512i all = _mm512_castsi128_si512(_mm_loadu_si128((const __m128i *)(letters + edges[0])));
    all = _mm512_inserti32x4(all, _mm_loadu_si128((const __m128i *)(letters + edges[4])), 1);
    all = _mm512_inserti32x4(all, _mm_loadu_si128((const __m128i *)(letters + edges[8])), 2);
    return _mm512_inserti32x4(all, _mm_loadu_si128((const __m128i *)(letters + edges[12])), 3);
}

CTS_AVX512 void cts_hash_tokens_avx512(const cts_tokens *tokens, int32_t *keys, int32_t *stems) {
    const cts_tokens local = *tokens;
    const __m512i digit_bits =
        ALL(local.tokenizer == 1 ? 0 : CTS_DIGIT_BITS); /* it has no shapes */
    if (local.n < 8) cts_hash_tokens(tokens, keys, stems);
    else
        for (int64_t next = 0; next < local.n; next += 8) {
            const int64_t i =
                next + 8 <= local.n ? next : local.n - 8; /* the last eight may overlap */
            const __m512i edges = _mm512_loadu_si512(local.edges + 2 * i);
            const __m512i bits = _mm512_slli_epi64(
                _mm512_maskz_sub_epi32(0x5555, _mm512_srli_epi64(edges, 32), edges), 3);
            const __m512i even = beginnings(local.letters, local.edges + 2 * i);
            const __m512i odd = beginnings(local.letters, local.edges + 2 * i + 2);
            const __m512i low = _mm512_andnot_si512(_mm512_sllv_epi64(ALL(-1), bits),
                                                    _mm512_unpacklo_epi64(even, odd));
            const __m512i high =
                _mm512_andnot_si512(_mm512_sllv_epi64(ALL(-1), _mm512_sub_epi64(bits, ALL(64))),
                                    _mm512_unpackhi_epi64(even, odd));
            const __m512i first = stir(ALL(CTS_SEED(CTS_WORD)), low);
            const __m512i hash = _mm512_mask_mov_epi64(
                first, _mm512_cmpgt_epi64_mask(bits, ALL(64)), stir(first, high));
            _mm256_storeu_si256((__m256i *)(keys + i), key(hash));

            const __m512i first_five = ALL(UINT64_MAX >> 8 * (8 - CTS_STEM));
            const __m512i stem = _mm512_and_si512(low, first_five);
            const __m512i digits = _mm512_andnot_si512(
                _mm512_or_si512(_mm512_srli_epi64(low, 2), _mm512_srli_epi64(low, 3)),
                _mm512_and_si512(low, digit_bits));
            const __mmask8 has_shape = _mm512_test_epi64_mask(digits, first_five);
            const __m512i shape =
                _mm512_or_si512(_mm512_srli_epi64(digits, 4), _mm512_srli_epi64(bits, 2));
            const __m512i seed = _mm512_mask_mov_epi64(ALL(CTS_SEED(CTS_PREFIX)), has_shape,
                                                       ALL(CTS_SEED(CTS_SHAPE)));
            const __m256i pieces = piece(stir(seed, _mm512_mask_mov_epi64(stem, has_shape, shape)));
            const __mmask8 is_two_syllables =
                _mm512_mask_testn_epi64_mask(_mm512_cmple_epi64_mask(bits, ALL(48)),
                                             _mm512_xor_si512(low, ALL(0xE0)), ALL(0xE0));
            const __mmask8 has_stem =
                _mm512_cmpge_epi64_mask(bits, ALL(8 * CTS_STEM)) & ~is_two_syllables;
            _mm256_storeu_si256((__m256i *)(stems + i),
                                _mm256_maskz_mov_epi32(has_stem | has_shape, pieces));
            unsigned left = _mm512_cmpgt_epi64_mask(bits, ALL(128)) |
                            _mm512_mask_test_epi64_mask(has_stem, stem, ALL(CTS_NOT_ASCII));
            for (; left; left &= left - 1)
                cts_hash_token(tokens, i + _tzcnt_u32(left), keys, stems);
        }
}

CTS_AVX512 int32_t cts_hash_fragments_avx512(const uint8_t *token, int32_t n, int32_t *keys) {
    const __m128i letters = _mm_maskz_loadu_epi8(cts_first_lanes(n), token);
    if (n > 14 || _mm_movemask_epi8(letters)) return cts_hash_fragments(token, n, keys);
    const __m128i opened = _mm_or_si128(_mm_slli_si128(letters, 1), _mm_cvtsi32_si128('<'));
    const __m512i spelt =
        _mm512_broadcast_i32x4(_mm_mask_set1_epi8(opened, (__mmask16)(2 << n), '>'));
    const __m512i lanes =
        _mm512_mullo_epi32(_mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7), ALL(0x01010101));
    for (uint64_t first = 0; first < 16; first += 8) { /* a place with its top bit set gives zero */
        const __m512i places = _mm512_add_epi64(
            lanes, ALL(UINT64_C(0x8080808003020100) + first * UINT64_C(0x01010101)));
        _mm256_storeu_si256(
            (__m256i *)(keys + first),
            piece(stir(ALL(CTS_SEED(CTS_FRAGMENT)), _mm512_shuffle_epi8(spelt, places))));
    }
    return n - 1;
}

/* Sixteen terms at a time. */
CTS_AVX512 int64_t cts_keep_counted_avx512(cts_terms from, int32_t largest_key, int32_t *keys,
                                           float *counts) {
    int64_t n = 0;
    for (int64_t i = 0; i < from.n; i += 16) {
        const __mmask16 live = cts_first_lanes(from.n - i);
        const __m512i own_keys = _mm512_maskz_loadu_epi32(live, from.keys + i);
        const __m512 own_counts = _mm512_maskz_loadu_ps(live, from.counts + i);
        const __mmask16 counted = _mm512_cmp_ps_mask(own_counts, _mm512_setzero_ps(), _CMP_GT_OQ);
        const __mmask16 kept =
            _mm512_mask_cmple_epi32_mask(counted, own_keys, _mm512_set1_epi32(largest_key));
        _mm512_storeu_si512(keys + n, _mm512_maskz_compress_epi32(kept, own_keys));
        _mm512_storeu_ps(counts + n, _mm512_maskz_compress_ps(kept, own_counts));
        n += _mm_popcnt_u32(kept);
    }
    return n;
}

#undef ALL
#endif
