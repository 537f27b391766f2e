#include "words.h"

static CTS_INLINE cts_byte_kinds read_bytes(const uint8_t *text, int64_t n, uint8_t *letters) {
    uint8_t bytes[64] = {0};
    uint8_t flags[64];
    uint8_t any = 0;
    if (n >= 64) memcpy(bytes, text, 64);
    else if (n) memcpy(bytes, text, (size_t)n);
    for (int i = 0; i < 64; i++) {
        const uint8_t byte = bytes[i];
        const uint8_t lower = byte | (byte < 0x80 ? 0x20 : 0);
        const int is_in_word = cts_is_in_word(byte);
        const int may_sign =
            ((uint8_t)(byte - '#') < 3) | ((uint8_t)(byte - ':') < 3) | (byte == '+');
        letters[i] = is_in_word ? lower : 0;
        any |= flags[i] = (uint8_t)(is_in_word | may_sign << 1);
    }
    return (cts_byte_kinds){cts_gather_bits(flags, 0), any & 2 ? cts_gather_bits(flags, 1) : 0};
}

static CTS_INLINE int32_t *write_edges(uint64_t bits, int32_t start, int32_t *edge) {
    for (; bits; bits &= bits - 1) *edge++ = start + cts_lowest_bit(bits);
    return edge;
}

static void cts_find_words(const uint8_t *text, int64_t n, cts_tokens *tokens) {
    cts_find_words_by(read_bytes, write_edges, text, n, tokens);
}

void cts_split_words(cautious_simd simd, const uint8_t *text, int64_t n, cts_tokens *tokens) {
    CTS_WIDEST(simd, cts_find_words)(text, n, tokens);
    tokens->tokenizer = 2;
}
