#include "reader.h"

#include "fold.h"
#include "words.h"

cautious_status cts_read_tokens(cautious_simd simd, const cts_text *text, int64_t most,
                                cts_reader *reader) {
    const uint8_t *bytes = text->bytes;
    int64_t n = text->tokenizer > 1 && !text->is_ascii ? -1 : text->n;
    for (int64_t room = 3 * text->n + 256; n < 0; room *= 2) {
        uint8_t *const folded = cts_reserve(&reader->folding_buffer, (uint64_t)room);
        if (!(bytes = folded)) return CAUTIOUS_NO_MEMORY;
        n = cts_fold(text->bytes, text->n, folded, room);
        if (n < 0 && room / 2 > most) return CAUTIOUS_TOO_LARGE;
    }
    if (n > most) return CAUTIOUS_TOO_LARGE;
    /* Tokenizer 2 needs so many edges, and tokenizer 1 so many letters. */
    const uint64_t room = 2 * (uint64_t)cts_whole_blocks(n + CTS_SLACK);
    cts_tokens *const tokens = &reader->tokens;
    tokens->edges = cts_reserve(&reader->token_buffer, room * (sizeof *tokens->edges + 1));
    if (!tokens->edges) return CAUTIOUS_NO_MEMORY;
    tokens->letters = (uint8_t *)(tokens->edges + room);
    if (text->tokenizer > 1) cts_split_words(simd, bytes, n, tokens);
    else if (text->is_ascii) cts_split_ascii(simd, bytes, n, tokens);
    else cts_split(bytes, n, text->characters, text->is_folded, tokens);
    return CAUTIOUS_OK;
}

cautious_status cts_lay_out(cts_reader *reader, int64_t room) {
    room = cts_whole_blocks(room);
    const uint64_t size = (uint64_t)(2 * room + cts_terms_scratch(room)) * sizeof(int32_t);
    int32_t *const memory = cts_reserve(&reader->term_buffer, size);
    if (!memory) return CAUTIOUS_NO_MEMORY;
    cts_term_vector *const document = &reader->document;
    document->terms.keys = memory;
    document->terms.counts = (float *)(memory + room);
    document->rows = memory + 2 * room; /* and from here on, the scratch for counting the terms */
    document->tfidf = (float *)(memory + 3 * room);
    document->tfidf2 = (float *)(memory + 4 * room);
    document->places = (uint32_t *)(memory + 5 * room);
    document->scratch = memory + 6 * room;
    return CAUTIOUS_OK;
}

cautious_status cts_read_terms(cautious_simd simd, uint64_t salt, cts_reader *reader) {
    const cautious_status status = cts_lay_out(reader, cts_terms_room(&reader->tokens));
    if (status == CAUTIOUS_OK)
        cts_count_terms(simd, &reader->tokens, salt, reader->document.rows,
                        &reader->document.terms);
    return status;
}

cautious_status cts_read_words(cautious_simd simd, uint64_t salt, cts_reader *reader) {
    const cautious_status status = cts_lay_out(reader, reader->tokens.n + CTS_BLOCK);
    if (status == CAUTIOUS_OK)
        cts_count_words(simd, &reader->tokens, salt, reader->document.rows,
                        &reader->document.terms);
    return status;
}

void cts_free_reader(cts_reader *reader) {
    free(reader->folding_buffer.data);
    free(reader->token_buffer.data);
    free(reader->term_buffer.data);
}
