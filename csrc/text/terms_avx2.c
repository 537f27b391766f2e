/* The filter of terms.c, and its hashes of short tokens, as terms_avx512.c has them. */
#include "terms.h"

#if CTS_X86_64

#include "compress_avx2.h"

#define ALL(x) _mm256_set1_epi64x((int64_t)(x))

/* What the high halves add to a product, in its low half. AVX2 multiplies only 32 bits. */
CTS_AVX2 static CTS_INLINE __m256i cross_terms(__m256i x, uint64_t factor) {
    return _mm256_add_epi32(_mm256_mul_epu32(_mm256_shuffle_epi32(x, 0xF5), ALL(factor)),
                            _mm256_mul_epu32(x, ALL(factor >> 32)));
}

CTS_AVX2 static CTS_INLINE __m256i stir_four(__m256i hash, __m256i word) {
    hash = _mm256_xor_si256(hash, word);
    hash = _mm256_add_epi32(_mm256_mul_epu32(hash, ALL(CTS_STIR)),
                            _mm256_slli_epi64(cross_terms(hash, CTS_STIR), 32));
    return _mm256_xor_si256(hash, _mm256_srli_epi64(hash, 32));
}

/* In the low half of each lane. */
CTS_AVX2 static CTS_INLINE __m256i four_keys(__m256i hash) {
    const __m256i carried = _mm256_srli_epi64(_mm256_mul_epu32(hash, ALL(CTS_FINISH)), 32);
    return _mm256_srli_epi32(_mm256_add_epi32(carried, cross_terms(hash, CTS_FINISH)), 1);
}

/* Sixteen bytes from each of two tokens, which have one between them. */
CTS_AVX2 static CTS_INLINE __m256i two_beginnings(const uint8_t *letters, const int32_t *edges) {
    const __m128i first = _mm_loadu_si128((const __m128i *)(letters + edges[0]));
    return _mm256_inserti128_si256(_mm256_castsi128_si256(first),
                                   _mm_loadu_si128((const __m128i *)(letters + edges[4])), 1);
}

CTS_AVX2 static CTS_INLINE __m256i has_none(__m256i x, uint64_t bits) {
    return _mm256_cmpeq_epi64(_mm256_and_si256(x, ALL(bits)), _mm256_setzero_si256());
}

CTS_AVX2 void cts_hash_tokens_avx2(const cts_tokens *tokens, int32_t *keys, int32_t *stems) {
    const cts_tokens local = *tokens;
    const __m256i digit_bits =
        ALL(local.tokenizer == 1 ? 0 : CTS_DIGIT_BITS); /* it has no shapes */
    const uint64_t first_five = UINT64_MAX >> 8 * (8 - CTS_STEM);
    if (local.n < 4) cts_hash_tokens(tokens, keys, stems);
    else
        for (int64_t next = 0; next < local.n; next += 4) {
            const int64_t i =
                next + 4 <= local.n ? next : local.n - 4; /* the last four may overlap */
            const __m256i edges = _mm256_loadu_si256((const __m256i *)(local.edges + 2 * i));
            const __m256i sizes =
                _mm256_srli_epi64(_mm256_sub_epi32(edges, _mm256_slli_epi64(edges, 32)), 32);
            const __m256i bits = _mm256_slli_epi64(sizes, 3);
            const __m256i even = two_beginnings(local.letters, local.edges + 2 * i);
            const __m256i odd = two_beginnings(local.letters, local.edges + 2 * i + 2);
            const __m256i low = _mm256_andnot_si256(_mm256_sllv_epi64(ALL(-1), bits),
                                                    _mm256_unpacklo_epi64(even, odd));
            const __m256i high =
                _mm256_andnot_si256(_mm256_sllv_epi64(ALL(-1), _mm256_sub_epi64(bits, ALL(64))),
                                    _mm256_unpackhi_epi64(even, odd));
            const __m256i first = stir_four(ALL(CTS_SEED(CTS_WORD)), low);
            const __m256i words = four_keys(_mm256_blendv_epi8(first, stir_four(first, high),
                                                               _mm256_cmpgt_epi64(sizes, ALL(8))));

            const __m256i digits = _mm256_andnot_si256(
                _mm256_or_si256(_mm256_srli_epi64(low, 2), _mm256_srli_epi64(low, 3)),
                _mm256_and_si256(low, digit_bits));
            const __m256i lacks_shape = has_none(digits, first_five);
            const __m256i shape = _mm256_xor_si256(
                _mm256_or_si256(_mm256_srli_epi64(digits, 4), _mm256_slli_epi64(sizes, 1)),
                ALL(CTS_SEED(CTS_SHAPE) ^ CTS_SEED(CTS_PREFIX)));
            const __m256i piece =
                _mm256_blendv_epi8(shape, _mm256_and_si256(low, ALL(first_five)), lacks_shape);
            const __m256i is_two_syllables =
                _mm256_and_si256(_mm256_cmpgt_epi64(ALL(7), sizes),
                                 has_none(_mm256_xor_si256(low, ALL(0xE0)), 0xE0));
            const __m256i lacks_stem =
                _mm256_or_si256(_mm256_cmpgt_epi64(ALL(CTS_STEM), sizes), is_two_syllables);
            const __m256i pieces = _mm256_andnot_si256(
                _mm256_or_si256(four_keys(stir_four(ALL(CTS_SEED(CTS_PREFIX)), piece)),
                                _mm256_and_si256(lacks_stem, lacks_shape)),
                ALL(-1));
            const __m256i both = _mm256_permutevar8x32_epi32(
                _mm256_blend_epi32(words, _mm256_slli_epi64(pieces, 32), 0xAA),
                _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
            _mm_storeu_si128((__m128i *)(keys + i), _mm256_castsi256_si128(both));
            _mm_storeu_si128((__m128i *)(stems + i), _mm256_extracti128_si256(both, 1));

            const __m256i is_done = _mm256_andnot_si256(
                _mm256_cmpgt_epi64(sizes, ALL(16)),
                _mm256_or_si256(lacks_stem, has_none(low, first_five & CTS_NOT_ASCII)));
            unsigned left = 15 ^ (unsigned)_mm256_movemask_pd(_mm256_castsi256_pd(is_done));
            for (; left; left &= left - 1)
                cts_hash_token(tokens, i + _tzcnt_u32(left), keys, stems);
        }
}

/* Eight terms at a time. */
CTS_AVX2 int64_t cts_keep_counted_avx2(cts_terms from, int32_t largest_key, int32_t *keys,
                                       float *counts) {
    int64_t n = 0;
    for (int64_t i = 0; i < from.n; i += 8) {
        const __m256i own_keys = _mm256_loadu_si256((const __m256i *)(from.keys + i));
        const __m256 own_counts = _mm256_loadu_ps(from.counts + i);
        const __m256i is_kept = _mm256_andnot_si256(
            _mm256_cmpgt_epi32(own_keys, _mm256_set1_epi32(largest_key)),
            _mm256_cmpgt_epi32(_mm256_castps_si256(own_counts), _mm256_setzero_si256()));
        const unsigned kept = (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(is_kept)) &
                              cts_first_lanes(from.n - i);
        const __m256i places = cts_places_of(kept);
        _mm256_storeu_si256((__m256i *)(keys + n), _mm256_permutevar8x32_epi32(own_keys, places));
        _mm256_storeu_ps(counts + n, _mm256_permutevar8x32_ps(own_counts, places));
        n += _mm_popcnt_u32(kept);
    }
    return n;
}

#undef ALL
#endif
