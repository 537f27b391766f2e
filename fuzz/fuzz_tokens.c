/* Fuzz the tokenizers and the term counter, in buffers of exactly the size they are promised. */
#include <stdlib.h>

#include "text/fold.h"
#include "text/terms.h"
#include "text/words.h"

static cts_character *characters;
static cautious_simd best, simd;

/* A table that mixes all the kinds allowed, and folds to as many bytes as it may. */
static void describe(int32_t code) {
    const uint8_t kind = (uint8_t)(CTS_SEPARATOR + code % (code < 0x80 ? 3 : 5));
    const uint8_t n = code < 0x80 ? 2 : 4;
    const int is_simple = code % 7 != 0;
    characters[code] = (cts_character){kind, is_simple ? kind : 0, n, 0, {0xE4, 0x80, 'a', 0xBF}};
}

static void count(const cts_tokens *tokens, int64_t n_letters) {
    for (int64_t i = 0; i < tokens->n; i++) {
        const int32_t start = tokens->edges[2 * i];
        const int32_t stop = tokens->edges[2 * i + 1];
        if (start < 0 || stop <= start || stop > n_letters) abort();
    }
    const size_t room = (size_t)cts_terms_room(tokens);
    int32_t *scratch = malloc((size_t)cts_terms_scratch((int64_t)room) * sizeof *scratch);
    cts_terms terms = {0, malloc(room * sizeof(int32_t)), malloc(room * sizeof(float))};
    cts_count_terms(simd, tokens, UINT64_C(0x9E3779B97F4A7C15), scratch, &terms);
    float words = 0.0f;
    for (int64_t i = 0; i < terms.n; i++) words += terms.keys[i] >= 0 ? terms.counts[i] : 0.0f;
    if (words != (float)tokens->n) abort();
    cts_add_fingerprint(simd, &terms);
    free(scratch);
    free(terms.keys);
    free(terms.counts);
}

static void count_words(const uint8_t *text, int64_t n) {
    const size_t room = (size_t)n + CTS_SLACK;
    cts_tokens tokens = {0, malloc(room), malloc(2 * room * sizeof(int32_t)), 0};
    cts_split_words(simd, text, n, &tokens);
    count(&tokens, n);
    free(tokens.letters);
    free(tokens.edges);
}

int LLVMFuzzerTestOneInput(const uint8_t *text, size_t size) {
    const int64_t n = (int64_t)size;
    if (!characters) {
        characters = calloc(CTS_CODE_POINTS, sizeof *characters);
        best = cautious_detect_simd();
    }
    const cautious_simd narrower = best == CAUTIOUS_SIMD_AVX512 ? CAUTIOUS_SIMD_AVX2 : best;
    simd = (cautious_simd[]){CAUTIOUS_SIMD_OFF, narrower, best}[size ? text[0] % 3 : 0];
    int64_t at = 0;
    int32_t code;
    int32_t needs_folding = 0;
    while ((code = cts_next_unknown(text, n, characters, &at, &needs_folding)) >= 0) describe(code);

    const size_t room = size + CTS_SLACK;
    cts_tokens tokens = {0, malloc(2 * room), malloc(room * sizeof(int32_t)), 0};
    cts_split_ascii(simd, text, n, &tokens);
    count(&tokens, n);
    for (int32_t is_folded = needs_folding; is_folded <= 1; is_folded++) {
        cts_split(text, n, characters, is_folded, &tokens);
        count(&tokens, 2 * n);
    }
    free(tokens.letters);
    free(tokens.edges);

    count_words(text, n);
    for (int64_t size_folded = -1, most = n + 1; size_folded < 0; most += most / 4 + 16) {
        uint8_t *folded = malloc((size_t)most);
        if ((size_folded = cts_fold(text, n, folded, most)) >= 0) count_words(folded, size_folded);
        free(folded);
    }
    return 0;
}
