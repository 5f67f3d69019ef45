/* The steps from a record to its request; private to the request source.
 *
 *     request_source.c   reads a record or a row, and gives it its index
 *     request_row.c      takes what a request row has, and adds what it lacks
 *     request_unpack.c   parses the fields that are stored as JSON text
 *     request_field.c    finds the prompt and the answers among a record's fields
 *     request_build.c    renders and encodes the prompt
 *     request_score.c    splits prompt and continuations as lm-evaluation-harness does
 *     request_answers.c  does that for TRL's shapes, or joins them for a classifier
 *
 * A step returns -1 once it has made the request a bad one with request_fail, which frees the
 * record, or has set the builder's `fault`. */
#ifndef ALIGN_PROMPT_REQUEST_BUILD_H
#define ALIGN_PROMPT_REQUEST_BUILD_H

#include "base/arena.h"
#include "chat/turn_end.h"
#include "prompt/request.h"

/* Each is given once in a run. */
enum warning {
    WARN_UNUSED_OPTION = 1 << 0,
    WARN_UNUSED_SYSTEM = 1 << 1,
    WARN_ANSWER_IN_PROMPT = 1 << 2,
    WARN_TOKEN_SPANS_JOIN = 1 << 3,
    WARN_GENERATION_PROMPT = 1 << 4,
    WARN_COMPLETION_OF_CHAT = 1 << 5,
};

/* What lasts from record to record. */
struct builder {
    struct request_options options;
    const struct tokenizer *tokenizer;
    const char *folder;
    struct chat *chat; /* NULL until a record needs it */
    struct turn_end turn_end;
    struct markers markers;
    unsigned warned;
    struct error fault; /* ends the run, unless its status is 0 */
};

/* One record on its way. */
struct build {
    struct builder *builder;
    struct request *request;
    const struct json *record;
    bool use_chat;              /* a text is a user's message */
    enum tokenizer_frame frame; /* for a text that is not */
    bool is_quiet;
    const struct json
        *completion; /* a completion row's text: the answer, whatever the record has */
    bool is_chat;    /* a template has rendered it */
    struct arena arena;
};

enum prompt_kind {
    PROMPT_NONE,
    PROMPT_TEXT,
    PROMPT_MESSAGES,
    PROMPT_IDS,
};

struct prompt_field {
    enum prompt_kind kind;
    struct json value; /* its key is NULL in a record that is a string */
};

enum answers_kind {
    ANSWERS_NONE,
    ANSWERS_IDS,           /* continuation_ids */
    ANSWERS_CONTINUATIONS, /* continuation, or choices */
    ANSWERS_COMPLETIONS,   /* completion, or chosen and rejected: text or messages */
};

struct answers {
    enum answers_kind kind;
    const struct json *items; /* [count] */
    size_t count;
    bool is_pair; /* chosen and rejected */
};

/* request_row.c */

int build_from_row(struct build *build, const struct json *row);

/* request_unpack.c */

/* Replaces *RECORD with one in which the fields that hold JSON text hold its value.  Returns
 * whether it would have come out otherwise had it not been a table's row. */
bool record_unpack(struct json **record, bool is_table_row, const char *prompt_field);

/* request_field.c */

/* The field NAME, unless it is null: by exact case first, then by any. */
const struct json *record_field(const struct json *record, const char *name);

/* The prompt in the field named WANTED or, for NULL, a usual one. */
struct prompt_field record_prompt(const struct json *record, const char *wanted);

/* Fails the request unless PROMPT, from record_prompt, is there and of a usable type. */
int build_check_prompt(struct build *build, const struct prompt_field *prompt);

int build_find_answers(struct answers *out, struct build *build);

/* request_build.c */

/* Unless it is open already. Sets the builder's `fault` on failure. */
int builder_open_chat(struct builder *builder);

/* Fills the request from the record, for the options' mode. */
int build_request(struct build *build);

/* These set the request's `prompt` and `ids`.  The first checks the prompt, and makes it as for
 * generating.  IS_CLOSED is that of chat_input. */
int build_open_prompt(struct build *build, struct prompt_field *prompt);
int build_prompt(struct build *build, const struct prompt_field *prompt, bool is_closed);

/* PROMPT as a conversation; a text is one message of the user. */
struct json build_messages(struct build *build, const struct prompt_field *prompt);

/* Takes the reference answer out of PROMPT, or warns of it, as the options say. */
int build_check_for_answer(struct build *build, struct prompt_field *prompt);

/* Append the text of MESSAGES, and the ids of TEXT. */
int build_render(struct buffer *out, struct build *build, const struct json *messages,
                 bool is_closed);
int build_encode(struct token_list *out, struct build *build, const char *text, size_t length,
                 enum tokenizer_frame frame);

/* Appends the ids in LIST, which messages call NAME. */
int build_read_ids(struct token_list *out, struct build *build, const struct json *list,
                   const char *name);

/* Whether the template would leave the last message open; -1 on failure. */
int build_continues(struct build *build);

void build_warn(struct build *build, enum warning warning, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Says that OPTION, unless it is NULL, has no effect on WHAT. */
void build_warn_of_unused(struct build *build, const char *option, const char *what);

/* Says what only --chat would make use of. */
void build_warn_of_plain(struct build *build);

/* The first chat option that was given, or NULL. */
const char *options_first_for_chat(const struct request_options *options);

/* request_score.c.  The request has its ids, and gets its context and continuations. */

void build_make_continuations(struct build *build, size_t count);

/* For a prompt that was encoded with FRAME, and for ids that came from no text. */
int build_split(struct build *build, const struct answers *answers, enum tokenizer_frame frame);
int build_split_ids(struct build *build, const struct answers *answers);

/* Takes LISTS, a row's member, as the continuations. */
int build_read_lists(struct build *build, const struct json *lists);

/* Takes the ids as the one continuation. */
int build_whole(struct build *build);

/* Follows --add-eos, gives an empty context the start token, and checks what is to be run. */
int build_finish(struct build *build);

int build_fail_without_answers(struct build *build);
void build_warn_of_span(struct build *build, const char *consequence);

/* An EOS that the post-processor appends has no place between a prompt and its continuation. */
static inline enum tokenizer_frame build_leading_frame(enum tokenizer_frame frame)
{
    return frame == TOKENIZER_BARE ? TOKENIZER_BARE : TOKENIZER_LEADING;
}

/* request_answers.c */

/* For --score and --classify; ANSWERS are no ids, and may be none. */
int build_from_answers(struct build *build, struct prompt_field *prompt,
                       const struct answers *answers);

#endif
