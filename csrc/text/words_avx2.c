/* The splitters of tokens.c and words.c, in two halves of 32 bytes. */
#include "words.h"

#if CTS_X86_64

#include "compress_avx2.h"

#define ALL _mm256_set1_epi8

CTS_AVX2 static CTS_INLINE int32_t *look_up_edges(uint64_t bits, int32_t block, int32_t *edge) {
    __m256i start = _mm256_set1_epi32(block);
    for (int i = 0; i < 64; i += 8) {
        const unsigned eight = bits >> i & 0xFF;
        _mm256_storeu_si256((__m256i *)edge, _mm256_add_epi32(cts_places_of(eight), start));
        edge += _mm_popcnt_u32(eight);
        start = _mm256_add_epi32(start, _mm256_set1_epi32(8));
    }
    return edge;
}

/* Comparisons are signed, so the range is moved to start at the lowest byte. */
CTS_AVX2 static CTS_INLINE __m256i in_range(__m256i bytes, int first, int n) {
    return _mm256_cmpgt_epi8(ALL((char)(n - 128)),
                             _mm256_add_epi8(bytes, ALL((char)(128 - first))));
}

CTS_AVX2 static CTS_INLINE uint64_t bits_of(__m256i flags, int first) {
    return (uint64_t)(uint32_t)_mm256_movemask_epi8(flags) << first;
}

CTS_AVX2 static CTS_INLINE cts_byte_kinds read_halves(const uint8_t *text, int64_t n,
                                                      uint8_t *letters) {
    CTS_FETCH_AT(text, 512);
    uint8_t last[64];
    if (n < 64) text = memcpy(memset(last, 0, sizeof last), text, (size_t)n);
    cts_byte_marks marks = {0, 0, 0, 0, 0};
    for (int i = 0; i < 64; i += 32) {
        const __m256i bytes = _mm256_loadu_si256((const __m256i *)(text + i));
        const __m256i lower = _mm256_or_si256(bytes, ALL(0x20));
        const __m256i ascii = _mm256_or_si256(in_range(lower, 'a', 26), in_range(bytes, '0', 10));
        const __m256i others = _mm256_min_epi8(bytes, _mm256_setzero_si256());
        const __m256i folded = _mm256_or_si256(_mm256_and_si256(ascii, lower), others);
        _mm256_storeu_si256((__m256i *)(letters + i), folded);
        marks.words |= bits_of(_mm256_or_si256(ascii, bytes), i);
        marks.amounts |= bits_of(in_range(bytes, '$', 2), i);
        marks.suffixes |=
            bits_of(_mm256_cmpeq_epi8(_mm256_or_si256(bytes, ALL('+' ^ '#')), ALL('+')), i);
        marks.eyes |= bits_of(in_range(bytes, ':', 3), i);
        marks.features |= bits_of(in_range(bytes, '\'', 9), i);
    }
    return cts_kinds_of(marks);
}

CTS_AVX2 void cts_find_words_avx2(const uint8_t *text, int64_t n, cts_tokens *tokens) {
    cts_find_words_by(read_halves, look_up_edges, text, n, tokens);
}

CTS_AVX2 static CTS_INLINE cts_byte_kinds read_halves_without_signs(const uint8_t *text, int64_t n,
                                                                    uint8_t *letters) {
    return (cts_byte_kinds){read_halves(text, n, letters).words, 0};
}

CTS_AVX2 void cts_split_bytes_avx2(const uint8_t *text, int64_t n, cts_tokens *tokens) {
    cts_find_words_by(read_halves_without_signs, look_up_edges, text, n, tokens);
}

#undef ALL
#endif
