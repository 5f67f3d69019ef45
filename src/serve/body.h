/* The body of a request to generate, as records for src/prompt and as the form of the reply. Every
 * field is followed, known to have no effect on a result, or refused by name. */
#ifndef ALIGN_SERVE_BODY_H
#define ALIGN_SERVE_BODY_H

#include "job/params.h"
#include "serve/refusal.h"

enum api {
    API_TEXT = 1 << 0, /* /v1/completions */
    API_CHAT = 1 << 1, /* /v1/chat/completions */
    API_IDS = 1 << 2,  /* /inference/v1/generate */
};

/* Points into the JSON that it was read from. */
struct body {
    enum api api;
    const struct json *prompts; /* [n_prompts]: each a text, a list of ids or a conversation */
    size_t n_prompts;
    struct params layer; /* the records' `params`, and logprobs and logprobs_mode */
    enum tokenizer_frame frame;
    bool generates; /* false for a max_tokens of 0 */

    bool echo, stream, stream_usage;
    bool with_ids;      /* return_token_ids */
    bool ids_as_tokens; /* return_tokens_as_token_ids */
    bool forces_call;   /* the constrained text is one call of a tool */
    bool one_call;      /* parallel_tool_calls is false */

    const struct json *root;
    struct buffer params, variables; /* of the records, as the members of JSON objects */
    struct arena arena;
};

/* ROOT is an object. OUT needs releasing either way. */
int body_read(struct body *out, enum api api, const struct json *root, struct refusal *why);
void body_release(struct body *body);

/* Appends the record of prompt NUMBER. */
void body_write_record(struct buffer *out, const struct body *body, size_t number);

/* Sets *OUT to the member NAME of OBJECT, unless that is absent. */
int body_read_switch(bool *out, const struct json *object, const char *name, struct refusal *why);

/* For the files that read fields: sets the option NAME from VALUE, or refuses FIELD. */
int body_set(struct body *body, const char *name, const struct json *value, const char *field,
             struct refusal *why);
int body_set_text(struct body *body, const char *name, const char *json_text, const char *field,
                  struct refusal *why);

/* body_chat.c: what only a conversation has, once the other fields have been read. */
int body_read_chat(struct body *body, struct refusal *why);

#endif
