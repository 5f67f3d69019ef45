/* A conversation to prompt text, as transformers' apply_chat_template makes it.
 *
 * Open a chat once, when the first record needs it: a checkpoint without a template is an error
 * only then. The text already holds its special tokens, so encode it without adding any. Rendering
 * changes nothing in the chat, and any thread may do it. */
#ifndef ALIGN_CHAT_CHAT_H
#define ALIGN_CHAT_CHAT_H

#include <stdbool.h>
#include <stddef.h>

#include "base/buffer.h"
#include "base/digest.h"
#include "base/error.h"
#include "format/json.h"

struct chat_options {
    const char *template_path;    /* --chat-template; NULL for the checkpoint's own */
    const char *system;           /* --system, for conversations that open with none; or NULL */
    const char *const *variables; /* [n_variables]: each --template-var, as "KEY=JSON" */
    size_t n_variables;
    bool continue_final_message; /* else the generation prompt is added */
    const char *template_folder; /* NULL for the tokenizer's, which has the special tokens anyway */
};

/* What a record holds. A member that it lacks is NULL; the values may be of any type. */
struct chat_input {
    const struct json *messages;
    const char *prompt; /* without messages: the content of one user message, in UTF-8 */
    size_t prompt_length;
    const struct json *tools;
    const struct json *documents;
    const struct json *system;    /* comes before that of the options */
    const struct json *variables; /* chat_template_kwargs; come before those of the options */
    bool is_closed;               /* no generation prompt, and no message is continued */
};

enum chat_result {
    CHAT_BAD_TEMPLATE = -1, /* the template is at fault: end the run with ERR */
    CHAT_RENDERED = 0,
    CHAT_BAD_RECORD = 1, /* this record is: an error row, with ERR's message; the others run */
};

/* Whether MESSAGE, which may be in ShareGPT's form, has ROLE. */
bool chat_is_from(const struct json *message, const char *role);

struct chat;

/* Checks one --template-var, so that a mistake shows before anything is loaded. Status 64. */
int chat_check_variable(const char *assignment, struct error *err);

/* Reads the template and the special tokens of the tokenizer in FOLDER. Keeps nothing of OPTIONS.
 * Fails with 64 for a bad option, 66 for a file that cannot be read, and 65 for a template that is
 * missing or malformed. */
int chat_open(struct chat **out, const char *folder, const struct chat_options *options,
              struct error *err);
void chat_close(struct chat *chat);

/* Appends the prompt, in valid UTF-8, to OUT; on failure OUT is as it was. */
enum chat_result chat_render(struct buffer *out, const struct chat *chat,
                             const struct chat_input *input, struct error *err);

/* Whether the prompt of INPUT ends inside its last message. */
bool chat_continues(const struct chat *chat, const struct chat_input *input);

/* Whether TEXT stands in the source of a template. */
bool chat_mentions(const struct chat *chat, const char *text);

/* Digests the text of FOLDER's templates, whichever file holds them and whether or not they
 * compile. Returns 1, or 0 if there is none, or -1 for a file that cannot be read. */
int chat_template_digest(char out[DIGEST_HEX_SIZE], const char *folder, struct error *err);

#endif
