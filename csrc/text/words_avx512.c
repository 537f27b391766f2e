/* The splitters of tokens.c and words.c, 64 bytes at a time. */
#include "words.h"

#if CTS_X86_64

#include <immintrin.h>

#define ALL _mm512_set1_epi8

CTS_AVX512 static CTS_INLINE void store_edges(int32_t *edges, __m128i offsets, __m512i block) {
    _mm512_storeu_si512(edges, _mm512_add_epi32(_mm512_cvtepu8_epi32(offsets), block));
}

CTS_AVX512 static CTS_INLINE int32_t *compress_edges(uint64_t bits, int32_t block, int32_t *edge) {
    const int64_t step = 0x0808080808080808;
    const int64_t first = 0x0706050403020100;
    const __m512i offsets =
        _mm512_setr_epi64(first, first + step, first + 2 * step, first + 3 * step, first + 4 * step,
                          first + 5 * step, first + 6 * step, first + 7 * step);
    const int64_t n_edges = (int64_t)_mm_popcnt_u64(bits);
    const __m512i places = _mm512_maskz_compress_epi8(bits, offsets);
    const __m512i start = _mm512_set1_epi32(block);
    store_edges(edge, _mm512_castsi512_si128(places), start);
    store_edges(edge + 16, _mm512_extracti32x4_epi32(places, 1), start);
    if (n_edges > 32) {
        store_edges(edge + 32, _mm512_extracti32x4_epi32(places, 2), start);
        store_edges(edge + 48, _mm512_extracti32x4_epi32(places, 3), start);
    }
    return edge + n_edges;
}

CTS_AVX512 static CTS_INLINE uint64_t among(__m512i bytes, char first, char n) {
    return _mm512_cmplt_epu8_mask(_mm512_sub_epi8(bytes, ALL(first)), ALL(n));
}

CTS_AVX512 static CTS_INLINE cts_byte_kinds read_block(const uint8_t *text, int64_t n,
                                                       uint8_t *letters) {
    CTS_FETCH_AT(text, 512);
    const uint64_t live = _bzhi_u64(UINT64_MAX, (unsigned)(n < 64 ? n : 64));
    const __m512i bytes = _mm512_maskz_loadu_epi8(live, text);
    const __m512i lower = _mm512_or_si512(bytes, ALL(0x20));
    const uint64_t ascii = among(lower, 'a', 26) | among(bytes, '0', 10);
    const uint64_t others = _mm512_movepi8_mask(bytes);
    _mm512_storeu_si512(letters,
                        _mm512_mask_mov_epi8(_mm512_maskz_mov_epi8(ascii, lower), others, bytes));
    const uint64_t suffixes =
        _mm512_cmpeq_epi8_mask(_mm512_or_si512(bytes, ALL('+' ^ '#')), ALL('+'));
    return cts_kinds_of((cts_byte_marks){ascii | others, among(bytes, '$', 2), suffixes,
                                         among(bytes, ':', 3), among(bytes, '\'', 9)});
}

CTS_AVX512 void cts_find_words_avx512(const uint8_t *text, int64_t n, cts_tokens *tokens) {
    cts_find_words_by(read_block, compress_edges, text, n, tokens);
}

CTS_AVX512 static CTS_INLINE cts_byte_kinds read_without_signs(const uint8_t *text, int64_t n,
                                                               uint8_t *letters) {
    return (cts_byte_kinds){read_block(text, n, letters).words, 0};
}

CTS_AVX512 void cts_split_bytes_avx512(const uint8_t *text, int64_t n, cts_tokens *tokens) {
    cts_find_words_by(read_without_signs, compress_edges, text, n, tokens);
}

#undef ALL
#endif
