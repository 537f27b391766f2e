/* Tokenizer 2's words and signs, from ASCII or folded text. _reference/text/tokens.py defines them.
 */
#ifndef CTS_WORDS_H
#define CTS_WORDS_H

#include "tokens.h"

/* For a text of n bytes there is room for n + CTS_SLACK letters, and for twice as many edges. */
void cts_split_words(cautious_simd simd, const uint8_t *text, int64_t n, cts_tokens *tokens);
#if CTS_X86_64
void cts_find_words_avx2(const uint8_t *text, int64_t n, cts_tokens *tokens);
void cts_find_words_avx512(const uint8_t *text, int64_t n, cts_tokens *tokens);
#endif

/* The rest is the loop that the instruction sets share. It takes 64 bytes at a time. */

/* A bit for each byte that is in a word, and for each that might start a sign. */
typedef struct {
    uint64_t words, signs;
} cts_byte_kinds;

/* A bit for each byte that is in a word; is $ or %; + or #; one of :;< and one from ' to /. */
typedef struct {
    uint64_t words, amounts, suffixes, eyes, features;
} cts_byte_marks;

/* Most colons are plainly no eyes, and most of + and # follow no word. */
static CTS_INLINE cts_byte_kinds cts_kinds_of(cts_byte_marks marks) {
    const uint64_t words = marks.words;
    const uint64_t features = marks.features | (words & ~(words >> 1));
    const uint64_t eyes = marks.eyes & (features >> 1 | UINT64_C(1) << 63);
    const uint64_t suffixes = marks.suffixes & (words << 1 | 1) & ~(words >> 1);
    return (cts_byte_kinds){words, marks.amounts | suffixes | eyes};
}

static CTS_INLINE int cts_is_in_word(uint8_t byte) {
    return ((uint8_t)((byte | 0x20) - 'a') < 26) | ((uint8_t)(byte - '0') < 10) | (byte >= 0x80);
}

/* A sign, of which there is none if it takes no bytes. A suffix belongs to the word before it. */
typedef struct {
    int64_t n_taken;
    uint8_t first, second; /* as it is spelt. The second may be 0 */
    uint8_t is_suffix;
} cts_sign;

/* The sign that starts n bytes of text. */
static CTS_INLINE cts_sign cts_sign_at(const uint8_t *text, int64_t n, int ends_word) {
    const cts_sign none = {0, 0, 0, 0};
    const uint8_t first = text[0];
    const uint8_t second = n > 1 ? text[1] : 0;
    if (first == '$' || first == '%') {
        int64_t n_same = 1;
        while (n_same < n && text[n_same] == first) n_same++;
        return (cts_sign){n_same, first, 0, 0};
    }
    if (first == '+' || first == '#') {
        if (!ends_word || cts_is_in_word(second)) return none;
        const int is_double = first == '+' && second == '+';
        return (cts_sign){1 + is_double, first, is_double ? second : 0, 1};
    }
    const int64_t size = 2 + (first != '<' && (second == '-' || second == '\''));
    if (n < size) return none;
    const uint8_t mouth = text[size - 1];
    const uint8_t lower = mouth | 0x20;
    const uint8_t next = n > size ? text[size] : 0;
    const int is_alone = !cts_is_in_word(next) && next != '/';
    const int is_face = first == '<'
                            ? mouth == '3' && is_alone
                            : mouth == '(' || mouth == ')' ||
                                  (is_alone && (lower == 'd' || lower == 'p' || mouth == '/'));
    return is_face ? (cts_sign){size, first, lower, 0} : none;
}

/* `read` writes 64 letters from the first n bytes, or all 64, with 0 for each that is in no word.
 * `write` adds `start` to the place of each bit, and returns the end of the edges. */
static CTS_INLINE void cts_find_words_by(cts_byte_kinds (*read)(const uint8_t *text, int64_t n,
                                                                uint8_t *letters),
                                         int32_t *(*write)(uint64_t bits, int32_t start,
                                                           int32_t *edge),
                                         const uint8_t *text, int64_t n, cts_tokens *tokens) {
    uint8_t *const letters = tokens->letters;
    int32_t *edge = tokens->edges;
    uint64_t inside = 0;
    for (int64_t block = 0; block <= n;) {
        const cts_byte_kinds kinds = read(text + block, n - block, letters + block);
        const uint64_t changes = kinds.words ^ (kinds.words << 1 | inside);
        cts_sign sign = {0, 0, 0, 0};
        int place = 0;
        for (uint64_t left = kinds.signs; left && !sign.n_taken; left &= left - 1) {
            place = cts_lowest_bit(left);
            sign = cts_sign_at(text + block + place, n - block - place, changes >> place & 1);
        }
        if (!sign.n_taken) {
            edge = write(changes, (int32_t)block, edge);
            inside = kinds.words >> 63;
            block += 64;
            continue;
        }
        /* Signs are few, so the next block can start after this one. */
        edge = write(changes & UINT64_MAX >> (63 - place), (int32_t)block, edge);
        block += place;
        letters[block] = sign.first;
        letters[block + 1] = sign.second;
        if (!sign.is_suffix) {
            edge[0] = (int32_t)block;
            edge += 2;
        }
        edge[-1] = (int32_t)block + 1 + (sign.second != 0);
        inside = 0;
        block += sign.n_taken;
    }
    memset(letters + n, 0, CTS_SLACK);
    tokens->n = (edge - tokens->edges) / 2;
}

#endif
