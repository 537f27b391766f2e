#include "fold.h"

#include <string.h>

#include "characters.h"

/* A character's entry is its kind plus 8 times its combining class, unless it folds to others.
 * Then it is FIRST_FOLDED plus their place in cts_folded_codes, where place 0 stands for none. */
enum { SEPARATOR, SPACED, UNSPACED, PICTURE, MARK };
enum { FIRST_FOLDED = 2048, LAST_OF_FOLDED = 1 << 21 };
enum { MAX_MARKS = 30, MAX_BYTES = 256 /* more than any one character adds */ };
enum { FIRST_KANA = 0x3040, N_KANA = 0xC0, VOICING = 0x3099, DOT_ABOVE = 0x307, GREEK = 0x370 };
enum { LEADS = 0x1100, VOWELS = 0x1161, TAILS = 0x11A7, SYLLABLES = 0xAC00 }; /* of Hangul */
enum { N_LEADS = 19, N_VOWELS = 21, N_TAILS = 28 /* of which the first is none */ };

typedef struct {
    uint8_t *end, *run; /* of what is written, and the start of the last unspaced run */
    uint8_t *marks;     /* where those of the last letter start */
    int64_t owed;       /* that run's bytes plus its characters: more than pairing it will add */
    int32_t letter;     /* the last character that is no mark, and its kind */
    int kind, n_marks;
} folding;

static inline int entry_of(int32_t code) {
    return cts_character_entries[cts_character_blocks[code >> 7] << 7 | (code & 127)];
}

static inline int is_among(int32_t code, int32_t first, int32_t n) {
    return (uint32_t)(code - first) < (uint32_t)n;
}

static inline int size_of(int32_t code) {
    return 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
}

static inline uint8_t *write_code(uint8_t *out, int32_t code) {
    static const uint8_t leads[] = {0, 0, 0xC0, 0xE0, 0xF0};
    const int size = size_of(code);
    for (int i = size - 1; i > 0; i--, code >>= 6) out[i] = (uint8_t)(0x80 | (code & 0x3F));
    out[0] = (uint8_t)(leads[size] | code);
    return out + size;
}

/* Where the character that ends at `end` starts. */
static inline uint8_t *start_of(uint8_t *end) {
    while ((*--end & 0xC0) == 0x80) continue;
    return end;
}

/* Rewrite a run such as abcd as "ab bc cd", from its end. Returns the new end.
 * `owed` is its bytes plus its characters. */
static uint8_t *pair_up(uint8_t *run, uint8_t *end, int64_t owed) {
    uint8_t *const last = start_of(end);
    uint8_t *second = run + 1;
    if (last == run) return end;
    while ((*second & 0xC0) == 0x80) second++;
    const int64_t growth = owed - (second - run) - (end - last) - 2;
    uint8_t *out = last + growth;
    memmove(out, last, (size_t)(end - last));
    for (uint8_t *stop = last; stop > second;) {
        uint8_t character[4];
        if (stop[-3] >> 4 == 0xE) { /* nearly all have three bytes */
            memcpy(character, stop -= 3, 3);
            memcpy(out -= 7, character, 3);
            out[3] = ' ';
            memcpy(out + 4, character, 3);
            continue;
        }
        const size_t size = (size_t)(stop - start_of(stop));
        memcpy(character, stop -= size, size);
        memcpy(out -= 2 * size + 1, character, size);
        out[size] = ' ';
        memcpy(out + size + 1, character, size);
    }
    return end + growth;
}

/* Make way for a character of a kind. */
static inline void make_way(folding *state, int kind) {
    const int is_apart = kind == PICTURE || (kind != state->kind && kind + state->kind > SPACED);
    if (is_apart) {
        if (state->kind == UNSPACED) state->end = pair_up(state->run, state->end, state->owed);
        *state->end++ = ' ';
        state->run = state->end;
        state->owed = 0;
    }
    state->kind = kind;
    state->n_marks = 0;
}

/* Every letter that is ever replaced has three bytes, and so has its replacement. */
static inline void replace_letter(folding *state, int32_t code) {
    write_code(state->marks - 3, state->letter = code);
}

static inline void add_mark(folding *state, int32_t code) {
    const int32_t letter = state->letter;
    if (state->kind == SEPARATOR || state->kind == PICTURE) return;
    if (is_among(letter, GREEK, 0x400 - GREEK) && code < GREEK) return;
    if ((letter == 'i' || letter == 'I') && code == DOT_ABOVE) return;
    if (is_among(code, VOICING, 2) && is_among(letter, FIRST_KANA, N_KANA)) {
        const int32_t voiced = cts_voiced_kana[(code - VOICING) * N_KANA + letter - FIRST_KANA];
        if (voiced) {
            replace_letter(state, voiced);
            return;
        }
    }
    if (state->n_marks == MAX_MARKS) return;
    uint8_t *place = state->end;
    while (place > state->marks) {
        uint8_t *const start = start_of(place);
        if (entry_of(cts_decode(start, place - start, &(int64_t){0})) <= entry_of(code)) break;
        place = start;
    }
    memmove(place + size_of(code), place, (size_t)(state->end - place));
    write_code(place, code);
    state->end += size_of(code);
    state->n_marks++;
    state->owed += state->kind == UNSPACED ? size_of(code) + 1 : 0;
}

/* The Hangul syllable that the last letter and this one make, or 0. */
static inline int32_t syllable(const folding *state, int32_t code) {
    const int32_t last = state->letter;
    if (!is_among(code, VOWELS, TAILS + N_TAILS - VOWELS) || state->n_marks) return 0;
    if (is_among(last, LEADS, N_LEADS) && is_among(code, VOWELS, N_VOWELS))
        return SYLLABLES + ((last - LEADS) * N_VOWELS + code - VOWELS) * N_TAILS;
    const int is_open = is_among(last, SYLLABLES, N_LEADS * N_VOWELS * N_TAILS) &&
                        (last - SYLLABLES) % N_TAILS == 0;
    return is_open && code > TAILS ? last + code - TAILS : 0;
}

/* Add a character that folds to itself. */
static inline void add_character(folding *state, int32_t code, int kind) {
    const int32_t joined = syllable(state, code);
    if (kind == MARK) add_mark(state, code);
    else if (joined) replace_letter(state, joined);
    else {
        make_way(state, kind);
        state->letter = kind == SEPARATOR && code >= 0x80 ? ' ' : code;
        state->end = state->marks = write_code(state->end, state->letter);
        state->owed += kind == UNSPACED ? size_of(code) + 1 : 0;
    }
}

static inline void add_ascii(folding *state, const uint8_t *text, int64_t n) {
    add_character(state, text[0], entry_of(text[0]) != SEPARATOR ? SPACED : SEPARATOR);
    memcpy(state->end, text + 1, (size_t)n - 1);
    state->marks = state->end += n - 1;
    state->letter = text[n - 1];
    state->kind = entry_of(state->letter) != SEPARATOR ? SPACED : SEPARATOR;
}

int64_t cts_fold(const uint8_t *text, int64_t n, uint8_t *folded, int64_t room) {
    folding state = {folded, folded, folded, 0, ' ', SEPARATOR, 0};
    for (int64_t at = 0, from; at < n;) {
        for (from = at; at < n && text[at] < 0x80;) at++;
        if (state.end - folded + state.owed + (at - from) + MAX_BYTES > room) return -1;
        if (at > from) {
            add_ascii(&state, text + from, at - from);
            continue;
        }
        const int32_t code = cts_decode(text, n, &at);
        const int32_t entry = entry_of(code);
        if (entry == UNSPACED && state.kind == UNSPACED && at - from == 3) { /* the commonest */
            memcpy(state.end, text + from, 3);
            state.marks = state.end += 3;
            state.owed += 4;
            state.letter = code;
            state.n_marks = 0;
            continue;
        }
        if (entry < FIRST_FOLDED) add_character(&state, code, entry % 8);
        for (int place = entry - FIRST_FOLDED; place > 0; place++) {
            const int32_t part = cts_folded_codes[place] % LAST_OF_FOLDED;
            add_character(&state, part, entry_of(part) % 8);
            if (cts_folded_codes[place] >= LAST_OF_FOLDED) break;
        }
    }
    make_way(&state, SEPARATOR);
    return state.end - folded;
}
