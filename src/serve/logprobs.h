/* Tokens with their log-probabilities, in OpenAI's two forms. */
#ifndef ALIGN_SERVE_LOGPROBS_H
#define ALIGN_SERVE_LOGPROBS_H

#include "stream/row.h"
#include "tokenizer/tokenizer.h"

/* A token is shown as its text, as "bytes:\xe2\x80" if that is no UTF-8, and as "token_id:7" if it
 * has none or AS_IDS is set. */
struct logprobs_style {
    const struct tokenizer *tokenizer;
    bool as_ids;
};

/* Appends the object of a chat. */
void logprobs_write_chat(struct buffer *out, struct logprobs_style style,
                         const struct row_tokens *tokens);

/* Appends that of /v1/completions for the N_RUNS runs of tokens, one after another. A run without
 * `logprobs` has null for them. *OFFSET counts the characters of the tokens. */
void logprobs_write_text(struct buffer *out, size_t *offset, struct logprobs_style style,
                         const struct row_tokens *runs, size_t n_runs);

#endif
