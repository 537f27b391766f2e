/* Tokenizer 2's normal form. _reference/text/fold.py defines it. */
#ifndef CTS_FOLD_H
#define CTS_FOLD_H

#include <stdint.h>

/* The code point at *at, which it passes. A byte that starts no character is a space. */
static inline int32_t cts_decode(const uint8_t *text, int64_t n, int64_t *at) {
    static const int32_t least[] = {0, 0x80, 0x800, 0x10000}; /* less would fit in fewer bytes */
    const int32_t lead = text[(*at)++];
    if (lead < 0x80) return lead;
    const int more = 1 + (lead >= 0xE0) + (lead >= 0xF0);
    if (lead < 0xC0 || lead > 0xF4 || n - *at < more) return ' ';
    int32_t code = lead & 0x3F >> more;
    int32_t wrong = 0;
    for (int i = 0; i < more; i++) {
        const int32_t bits = text[*at + i] ^ 0x80;
        code = code << 6 | bits;
        wrong |= bits >> 6;
    }
    if (wrong || code > 0x10FFFF || code < least[more]) return ' ';
    *at += more;
    return code;
}

/* Fold any bytes, read as UTF-8, into words, ASCII and spaces. ASCII keeps its case. Returns how
 * many bytes it wrote, or -1 if it needs more room: 3 n + 256 is enough for ordinary text. */
int64_t cts_fold(const uint8_t *text, int64_t n, uint8_t *folded, int64_t room);

#endif
