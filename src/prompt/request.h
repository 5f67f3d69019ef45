/* Prompt records, and the rows that align-tokenize made of them, as token ids.
 *
 * A record and its request row give the same request.  Nothing here knows the model, so lengths,
 * the upper bound of ids, `params` and `max_tokens` are for the caller to check. */
#ifndef ALIGN_PROMPT_REQUEST_H
#define ALIGN_PROMPT_REQUEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "chat/markers.h"
#include "format/json.h"
#include "prompt/prompts.h"
#include "tokenizer/tokenizer.h"

enum request_mode {
    REQUEST_GENERATE,
    REQUEST_SCORE,    /* --score */
    REQUEST_ROLLING,  /* --score-rolling */
    REQUEST_CLASSIFY, /* --classify */
};

struct request_options {
    struct prompt_input input;
    enum request_mode mode;
    const char *field; /* --field, or NULL */
    bool use_chat;     /* --chat */
    struct chat_options chat;
    bool no_special_tokens;
    bool drop_answer; /* --drop-answer */
    bool add_eos;     /* --add-eos */
    bool keep_empty;  /* a prompt without tokens is no error: a later command may score it */

    /* Called from request_source_next, unless it is NULL. */
    void (*warn)(void *context, const char *message);
    void *warn_context;
};

/* A request owns all that it points to, and may outlive its source. */
struct request {
    uint64_t index;
    char *input; /* compact JSON, for the rows */
    char *file;  /* with LINE, where the record stands */
    uint64_t line;

    /* NULL in a good request.  Else the code for its error row and "FILE:LINE: what is wrong",
     * and all that follows is empty. */
    char *code;
    char *message;

    struct json *record;   /* INPUT, with its JSON text parsed too; NULL for a completion row */
    bool is_table_row;     /* and that mattered in making RECORD */
    struct buffer prompt;  /* as rendered; its data is NULL when the record gave ids */
    struct token_list ids; /* `prompt_ids`; not negative */

    /* Whether a chat template rendered the prompt for the assistant to go on, and then the token
     * with which it ends that turn.  TOKEN_NONE if not, or if it ends it with none. */
    bool opens_turn;
    int32_t turn_end;
    struct markers markers; /* of that template */

    /* For scoring; none of the lists is empty.  Each continuation is a sample that follows CONTEXT.
     * REQUEST_ROLLING has the start token as its context, and the text as its one continuation.
     * REQUEST_CLASSIFY has no context, and each continuation is a sample's whole sequence. */
    struct token_list context;
    struct token_list *continuations; /* [n_continuations] */
    size_t n_continuations;
    bool is_rolling;
};

/* An empty request, of the record at LINE of FILE. */
struct request *request_new(const char *file, uint64_t line);
void request_free(struct request *request);

/* Makes REQUEST a bad one, with a message that starts with its file and line.  Returns -1. */
int request_fail(struct request *request, const char *code, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Appends the request row of REQUEST, or its error row. */
void request_write_row(struct buffer *line, const struct request *request,
                       const struct tokenizer *tokenizer);

/* Appends the ids in LIST.  Returns false if it is no list, or holds anything but ids. */
bool request_parse_ids(struct token_list *out, const struct json *list);

struct request_source;

/* Reads nothing yet, but fails with status 66 if an input is missing.  FOLDER is the tokenizer's,
 * and gives the chat template when a record first needs one.  OPTIONS is copied; what it points to,
 * TOKENIZER and FOLDER must outlive the source. */
int request_source_open(struct request_source **out, const struct request_options *options,
                        const struct tokenizer *tokenizer, const char *folder, struct error *err);

/* Goes on with another input, from index 0.  The chat template is not read again, nor a warning
 * repeated.  INPUT's sources must last for as long as they are read. */
int request_source_restart(struct request_source *source, const struct prompt_input *input,
                           struct error *err);

/* Waits for the next record.  Returns 1 with a request, good or bad, for the caller to free, and 0
 * at the end.  Fails as prompt_reader_next and chat_open do, and with status 65 for a request of
 * another tokenizer or an index that does not ascend. */
int request_source_next(struct request **out, struct request_source *source, struct error *err);

/* As prompt_reader_fraction. */
double request_source_fraction(const struct request_source *source);

void request_source_close(struct request_source *source);

/* A stretch of a rolling text.  Positions count the start token as 0, so the text's own tokens are
 * 1 to N.  The model reads BEGIN to END - 2, and the tokens from SCORED to END - 1 are scored. */
struct rolling_window {
    size_t begin;
    size_t scored;
    size_t end;
};

/* Window NUMBER, from 0, of a text of N_TOKENS for a model that reads MAX_LENGTH at most, as
 * lm-evaluation-harness cuts it.  Returns false past the last. */
bool rolling_window_at(struct rolling_window *out, size_t number, size_t n_tokens,
                       size_t max_length);

#endif
