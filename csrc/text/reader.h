/* From a text's bytes to its terms, in memory that is kept from one text to the next. */
#ifndef CTS_READER_H
#define CTS_READER_H

#include "../core/buffer.h"
#include "term_table.h"

/* The most bytes that a text may fold to, if its edges are to fit their type. */
#define CTS_MAX_FOLDED ((1 << 30) - CTS_SLACK - 1)

typedef struct {
    const uint8_t *bytes;
    int64_t n;
    int32_t tokenizer, is_ascii;
    const cts_character *characters; /* these two are for tokenizer 1, beyond ASCII */
    int32_t is_folded;
} cts_text;

/* It starts as zeros. */
typedef struct {
    cts_term_vector document; /* whose terms are those of the document last read */
    cts_tokens tokens;        /* and its tokens, of which a row of counts has none */
    cts_buffer folding_buffer, token_buffer, term_buffer;
} cts_reader;

/* Set the tokens. A text is too large if it folds to over `most` bytes. */
cautious_status cts_read_tokens(cautious_simd simd, const cts_text *text, int64_t most,
                                cts_reader *reader);

/* Then set the terms. The salt is as for cts_count_terms. */
cautious_status cts_read_terms(cautious_simd simd, uint64_t salt, cts_reader *reader);

/* Or only those that are whole words. */
cautious_status cts_read_words(cautious_simd simd, uint64_t salt, cts_reader *reader);

/* Make room in the document for so many terms, losing those that it has. */
cautious_status cts_lay_out(cts_reader *reader, int64_t room);

void cts_free_reader(cts_reader *reader);

#endif
