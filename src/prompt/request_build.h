/* The steps from a record to its request; private to the request source.
 *
 * They return -1 once they have made the request a bad one with request_fail. */
#ifndef ALIGN_PROMPT_REQUEST_BUILD_H
#define ALIGN_PROMPT_REQUEST_BUILD_H

#include "prompt/request.h"

enum prompt_kind {
    PROMPT_TEXT,
    PROMPT_MESSAGES,
    PROMPT_IDS,
};

struct prompt_field {
    const char *name;
    const struct json *value;
    enum prompt_kind kind;
};

/* Finds the prompt in REQUEST's record: in the field named WANTED or, for NULL, a usual one. */
int request_find_prompt(struct prompt_field *out, struct request *request, const char *wanted);

/* The first of NAMES, which end with NULL, that RECORD has with a value other than null: by exact
 * case first, then by any. */
const struct json *request_find_field(const struct json *record, const char *const *names);

/* Appends the ids in LIST, which messages call NAME. */
int request_read_ids(struct token_list *out, struct request *request, const struct json *list,
                     const char *name);

/* tokenizer_encode, for REQUEST. */
int request_encode(struct token_list *out, struct request *request,
                   const struct tokenizer *tokenizer, const char *text, size_t length,
                   enum tokenizer_frame frame);

/* Each of these four fills the context and the continuations of a request that has its ids. */

/* From the record, for a prompt that was encoded with FRAME. */
int request_split(struct request *request, const struct tokenizer *tokenizer,
                  enum tokenizer_frame frame);

/* From the record, for ids that did not come from the prompt's text. */
int request_split_ids(struct request *request, const struct tokenizer *tokenizer);

/* For the request row ROW, with the result that its record would have given. */
int request_split_row(struct request *request, const struct tokenizer *tokenizer,
                      const struct json *row);

int request_split_rolling(struct request *request, const struct tokenizer *tokenizer);

#endif
