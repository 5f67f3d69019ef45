/* A record's prompt as text and as ids. */
#include "prompt/request_build.h"

#include <inttypes.h>
#include <strings.h>

#include "chat/tree.h"
#include "jinja/jinja.h"

void build_warn(struct build *build, enum warning warning, const char *format, ...)
{
    struct builder *builder = build->builder;
    struct buffer message = {0};
    va_list arguments;

    if (build->is_quiet || (builder->warned & warning) || !builder->options.warn)
        return;
    builder->warned |= warning;
    buffer_printf(&message, "%s:%" PRIu64 ": ", build->request->file, build->request->line);
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    builder->options.warn(builder->options.warn_context, message.data);
    buffer_free(&message);
}

void build_warn_of_unused(struct build *build, const char *option, const char *what)
{
    if (option)
        build_warn(build, WARN_UNUSED_OPTION, "%s has no effect on %s", option, what);
}

const char *options_first_for_chat(const struct request_options *options)
{
    const struct chat_options *chat = &options->chat;

    return options->use_chat              ? "--chat"
           : chat->system                 ? "--system"
           : chat->template_path          ? "--chat-template"
           : chat->n_variables > 0        ? "--template-var"
           : chat->continue_final_message ? "--continue-final-message"
                                          : NULL;
}

int build_read_ids(struct token_list *out, struct build *build, const struct json *list,
                   const char *name)
{
    if (request_parse_ids(out, list))
        return 0;
    return request_fail(build->request, "bad_token_id",
                        "\"%s\" must be a list of token ids, which are whole numbers from 0", name);
}

int build_encode(struct token_list *out, struct build *build, const char *text, size_t length,
                 enum tokenizer_frame frame)
{
    struct error err;

    if (tokenizer_encode(out, build->builder->tokenizer, text, length, frame, &err) < 0)
        return request_fail(build->request, "cannot_tokenize", "%s", err.message);
    return 0;
}

int builder_open_chat(struct builder *builder)
{
    struct error err;

    if (builder->chat)
        return 0;
    if (chat_open(&builder->chat, builder->folder, &builder->options.chat, &err) < 0) {
        builder->fault = err;
        return -1;
    }
    turn_end_find(&builder->turn_end, builder->chat, builder->tokenizer);
    builder->markers = markers_find(builder->chat);
    return 0;
}

int build_continues(struct build *build)
{
    struct chat_input input = {.variables = json_get(build->record, "chat_template_kwargs")};

    return builder_open_chat(build->builder) < 0 ? -1
                                                 : chat_continues(build->builder->chat, &input);
}

int build_render(struct buffer *out, struct build *build, const struct json *messages,
                 bool is_closed)
{
    struct chat_input input = {
        .messages = messages,
        .tools = json_get(build->record, "tools"),
        .documents = json_get(build->record, "documents"),
        .system = record_field(build->record, "system"),
        .variables = json_get(build->record, "chat_template_kwargs"),
        .is_closed = is_closed,
    };
    struct error err;

    if (builder_open_chat(build->builder) < 0)
        return -1;
    buffer_reserve(out, 0); /* an empty text is a text too */

    enum chat_result result = chat_render(out, build->builder->chat, &input, &err);

    if (result == CHAT_BAD_RECORD)
        request_fail(build->request, "bad_messages", "%s", err.message);
    if (result == CHAT_BAD_TEMPLATE)
        build->builder->fault = err;
    return result == CHAT_RENDERED ? 0 : -1;
}

struct json build_messages(struct build *build, const struct prompt_field *prompt)
{
    if (prompt->kind == PROMPT_MESSAGES)
        return prompt->value;

    struct json message = tree_message(&build->arena, "user", prompt->value);

    return tree_container(JSON_ARRAY, arena_memdup(&build->arena, &message, sizeof message), 1);
}

/* Where the field NAME ends in TEXT, if it stands there after START; else START. */
static size_t skip_field(const struct json *text, size_t start, const struct json *record,
                         const char *name)
{
    const struct json *field = record_field(record, name);
    const char *found =
        json_is(field, JSON_STRING)
            ? memmem(text->text + start, text->length - start, field->text, field->length)
            : NULL;

    return found ? (size_t)(found - text->text) + field->length : start;
}

/* Where the answer starts in the `text` of a record such as Alpaca's, which is the instruction, the
 * input and the answer in a template; NULL for another record. */
static const char *find_answer_in_text(const struct json *record, const struct json *text)
{
    enum {
        MAX_ENDING_BYTES = 64 /* an EOS or the like may follow the answer */
    };

    if (!text->key || strcasecmp(text->key, "text") != 0 || !record_field(record, "instruction"))
        return NULL;

    const struct json *answer =
        record_field(record, record_field(record, "output") ? "output" : "response");
    size_t length =
        json_is(answer, JSON_STRING) ? jinja_trimmed_end(answer->text, answer->length) : 0;
    size_t start = skip_field(text, skip_field(text, 0, record, "instruction"), record, "input");

    for (size_t end = text->length;
         length > 0 && end >= start + length && text->length - end <= MAX_ENDING_BYTES; end--)
        if (memcmp(text->text + end - length, answer->text, length) == 0)
            return text->text + end - length;
    return NULL;
}

static void check_text_for_answer(struct build *build, struct json *text)
{
    const char *answer = find_answer_in_text(build->record, text);

    if (answer && build->builder->options.drop_answer) {
        text->length = (size_t)(answer - text->text);
        text->text = arena_memdup(&build->arena, text->text, text->length);
    } else if (answer) {
        build_warn(build, WARN_ANSWER_IN_PROMPT,
                   "the prompt is \"%s\", which ends in the reference answer; cut that off with "
                   "--drop-answer, or take the prompt from --field instruction",
                   text->key);
    }
}

static int check_messages_for_answer(struct build *build, struct json *messages)
{
    size_t count = messages->type == JSON_ARRAY ? messages->count : 0;

    if (count == 0 || !chat_is_from(&messages->items[count - 1], "assistant"))
        return 0;
    if (build->builder->options.drop_answer) {
        while (messages->count > 0 &&
               chat_is_from(&messages->items[messages->count - 1], "assistant"))
            messages->count--;
        return 0;
    }

    int continues = build_continues(build);

    if (continues == 0)
        build_warn(build, WARN_ANSWER_IN_PROMPT,
                   "the conversation ends in the assistant's turn, so the reference answer is in "
                   "the prompt; remove it with --drop-answer, or go on from it with "
                   "--continue-final-message");
    return continues < 0 ? -1 : 0;
}

int build_check_for_answer(struct build *build, struct prompt_field *prompt)
{
    if (prompt->kind == PROMPT_TEXT)
        check_text_for_answer(build, &prompt->value);
    return prompt->kind == PROMPT_MESSAGES ? check_messages_for_answer(build, &prompt->value) : 0;
}

void build_warn_of_plain(struct build *build)
{
    const struct json *system = record_field(build->record, "system");

    build_warn_of_unused(build, options_first_for_chat(&build->builder->options),
                         "a plain prompt; add --chat");
    if (json_is(system, JSON_STRING) && system->length > 0)
        build_warn(build, WARN_UNUSED_SYSTEM, "\"%s\" has no effect on a plain prompt; add --chat",
                   system->key);
}

int build_prompt(struct build *build, const struct prompt_field *prompt, bool is_closed)
{
    struct request *request = build->request;

    if (prompt->kind == PROMPT_IDS) {
        build_warn_of_unused(build, options_first_for_chat(&build->builder->options),
                             "a prompt of token ids");
        return build_read_ids(&request->ids, build, &prompt->value, prompt->value.key);
    }
    if (prompt->kind == PROMPT_TEXT && !build->use_chat) {
        build_warn_of_plain(build);
        buffer_append(&request->prompt, prompt->value.text, prompt->value.length);
        return build_encode(&request->ids, build, request->prompt.data, request->prompt.length,
                            build->frame);
    }

    struct json messages = build_messages(build, prompt);
    enum request_mode mode = build->builder->options.mode;

    if (build_render(&request->prompt, build, &messages, is_closed) < 0)
        return -1;
    build->is_chat = true;
    request->opens_turn = mode == REQUEST_GENERATE || mode == REQUEST_SCORE;
    request->turn_end = request->opens_turn ? build->builder->turn_end.token : TOKEN_NONE;
    request->markers = build->builder->markers;

    /* A template writes its own special tokens. */
    return build_encode(&request->ids, build, request->prompt.data, request->prompt.length,
                        TOKENIZER_BARE);
}

int build_open_prompt(struct build *build, struct prompt_field *prompt)
{
    if (build_check_prompt(build, prompt) < 0 || build_check_for_answer(build, prompt) < 0)
        return -1;
    return build_prompt(build, prompt, false);
}

/* The answer is part of a whole text, so it draws no warning. */
static int build_rolling(struct build *build, struct prompt_field *prompt)
{
    const struct request_options *options = &build->builder->options;

    if (build_check_prompt(build, prompt) < 0 ||
        (options->drop_answer && build_check_for_answer(build, prompt) < 0) ||
        build_prompt(build, prompt, !options->chat.continue_final_message) < 0)
        return -1;
    return build_whole(build);
}

/* A prompt that TRL would take comes before `messages`, which such a record often has too. */
static struct prompt_field prompt_for(const struct answers *answers, const struct build *build)
{
    const char *wanted = build->builder->options.field;
    bool is_of_trl = answers->kind == ANSWERS_COMPLETIONS && !build->completion &&
                     !record_field(build->record, "prompt_ids") &&
                     record_field(build->record, "prompt");

    return record_prompt(build->record, !wanted && is_of_trl ? "prompt" : wanted);
}

static int build_with_answers(struct build *build)
{
    struct answers answers;

    if (build_find_answers(&answers, build) < 0)
        return -1;

    struct prompt_field prompt = prompt_for(&answers, build);
    bool is_score = build->builder->options.mode == REQUEST_SCORE;
    bool has_ids = answers.kind == ANSWERS_IDS || (prompt.kind == PROMPT_IDS && answers.count > 0);

    if (!has_ids && !(is_score && answers.kind == ANSWERS_CONTINUATIONS))
        return build_from_answers(build, &prompt, &answers);
    if (build_open_prompt(build, &prompt) < 0)
        return -1;
    if (has_ids)
        return build_split_ids(build, &answers);
    return build_split(build, &answers, build->is_chat ? TOKENIZER_BARE : build->frame);
}

int build_request(struct build *build)
{
    const struct request_options *options = &build->builder->options;

    if (options->mode == REQUEST_SCORE || options->mode == REQUEST_CLASSIFY)
        return build_with_answers(build);

    struct prompt_field prompt = record_prompt(build->record, options->field);

    return options->mode == REQUEST_ROLLING ? build_rolling(build, &prompt)
                                            : build_open_prompt(build, &prompt);
}
