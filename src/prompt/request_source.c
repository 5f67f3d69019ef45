#include <inttypes.h>

#include "format/json_writer.h"
#include "prompt/request_build.h"

struct request_source {
    struct request_options options;
    const struct tokenizer *tokenizer;
    const char *folder;
    struct prompt_reader *reader;
    struct chat *chat; /* NULL until a record needs it */
    uint64_t least_index;
    bool has_warned;
};

int request_source_open(struct request_source **out, const struct request_options *options,
                        const struct tokenizer *tokenizer, const char *folder, struct error *err)
{
    struct request_source *source = xcalloc(1, sizeof *source);

    *source = (struct request_source){*options, tokenizer, folder};
    if (prompt_reader_open(&source->reader, &options->input, err) < 0) {
        request_source_close(source);
        return -1;
    }
    *out = source;
    return 0;
}

int request_source_restart(struct request_source *source, const struct prompt_input *input,
                           struct error *err)
{
    struct prompt_reader *reader;

    if (prompt_reader_open(&reader, input, err) < 0)
        return -1;
    prompt_reader_close(source->reader);
    source->reader = reader;
    source->options.input = *input;
    source->least_index = 0;
    return 0;
}

double request_source_fraction(const struct request_source *source)
{
    return prompt_reader_fraction(source->reader);
}

void request_source_close(struct request_source *source)
{
    if (!source)
        return;
    prompt_reader_close(source->reader);
    chat_close(source->chat);
    free(source);
}

/* In this file -1 is a fault that ends the run.  A bad record only sets its request's code. */

static int parse_input(struct request *request, struct error *err)
{
    static const struct json_options options = {.max_depth = PROMPT_MAX_DEPTH};

    return json_parse(&request->record, NULL, request->input, strlen(request->input), &options,
                      err);
}

static int render(struct request *request, struct request_source *source,
                  const struct prompt_field *field, struct error *err)
{
    struct chat_input input = {
        .messages = field->kind == PROMPT_MESSAGES ? field->value : NULL,
        .prompt = field->kind == PROMPT_TEXT ? field->value->text : NULL,
        .prompt_length = field->value->length,
        .tools = json_get(request->record, "tools"),
        .documents = json_get(request->record, "documents"),
    };

    if (!source->chat && chat_open(&source->chat, source->folder, &source->options.chat, err) < 0)
        return -1;
    buffer_reserve(&request->prompt, 0); /* an empty text is a text too */

    enum chat_result result = chat_render(&request->prompt, source->chat, &input, err);

    if (result == CHAT_BAD_RECORD)
        request_fail(request, "bad_messages", "%s", err->message);
    return result == CHAT_BAD_TEMPLATE ? -1 : 0;
}

/* The first chat option that was given, or NULL. */
static const char *chat_option(const struct request_options *options)
{
    const struct chat_options *chat = &options->chat;

    return options->use_chat              ? "--chat"
           : chat->system                 ? "--system"
           : chat->template_path          ? "--chat-template"
           : chat->n_variables > 0        ? "--template-var"
           : chat->continue_final_message ? "--continue-final-message"
                                          : NULL;
}

/* Says, once in a run, that OPTION (if not NULL) has no effect on WHAT. */
static void warn_of_unused(struct request_source *source, const struct request *request,
                           const char *option, const char *what)
{
    if (!option || source->has_warned || !source->options.warn)
        return;

    char *message = xasprintf("%s:%" PRIu64 ": %s has no effect on %s", request->file,
                              request->line, option, what);

    source->options.warn(source->options.warn_context, message);
    source->has_warned = true;
    free(message);
}

/* The first option that was given for turning a record into ids, or NULL. */
static const char *encoding_option(const struct request_options *options)
{
    return options->field               ? "--field"
           : options->no_special_tokens ? "--no-special-tokens"
                                        : chat_option(options);
}

static int from_text(struct request *request, struct request_source *source,
                     const struct prompt_field *field, struct error *err)
{
    const struct request_options *options = &source->options;
    bool is_chat = field->kind == PROMPT_MESSAGES || options->use_chat;

    /* A template writes its own special tokens. */
    enum tokenizer_frame frame =
        is_chat || options->no_special_tokens ? TOKENIZER_BARE : TOKENIZER_FRAMED;

    if (!is_chat) {
        warn_of_unused(source, request, chat_option(options), "a plain prompt; add --chat");
        buffer_append(&request->prompt, field->value->text, field->value->length);
    } else if (render(request, source, field, err) < 0) {
        return -1;
    }
    if (!request->code)
        request_encode(&request->ids, request, source->tokenizer, request->prompt.data,
                       request->prompt.length, frame);
    if (!request->code && options->mode == REQUEST_SCORE)
        request_split(request, source->tokenizer, frame);
    return 0;
}

static int from_record(struct request *request, struct request_source *source, struct error *err)
{
    struct prompt_field field;

    request->record = prompt_reader_take_value(source->reader);
    if (request_find_prompt(&field, request, source->options.field) < 0)
        return 0;
    if (field.kind != PROMPT_IDS)
        return from_text(request, source, &field, err);
    warn_of_unused(source, request, chat_option(&source->options), "a prompt of token ids");
    if (request_read_ids(&request->ids, request, field.value, field.name) == 0 &&
        source->options.mode == REQUEST_SCORE)
        request_split_ids(request, source->tokenizer);
    return 0;
}

static int from_request_row(struct request *request, struct request_source *source,
                            const struct json *row, struct error *err)
{
    const struct json *digest = json_get(row, "tokenizer"), *prompt = json_get(row, "prompt");
    const char *ours = tokenizer_digest(source->tokenizer);

    if (digest && !json_string_is(digest, ours))
        return error_set(err, STATUS_DATA,
                         "%s:%" PRIu64 ": this request was made with another tokenizer (%.64s, not "
                         "%s); run align-tokenize again with this checkpoint",
                         request->file, request->line, digest->text, ours);
    if (parse_input(request, err) < 0)
        return -1;
    warn_of_unused(source, request, encoding_option(&source->options),
                   "a request row, which has its tokens; give it to align-tokenize alone");
    if (json_is(prompt, JSON_STRING))
        buffer_append(&request->prompt, prompt->text, prompt->length);
    if (request_read_ids(&request->ids, request, json_get(row, "prompt_ids"), "prompt_ids") == 0 &&
        source->options.mode == REQUEST_SCORE)
        request_split_row(request, source->tokenizer, row);
    return 0;
}

static void from_error_row(struct request *request, const struct json *row)
{
    const char *code = json_c_string(json_get(row, "code"));

    if (code)
        request_fail(request, code, "record %" PRIu64 " is an error row already (%.80s)",
                     request->index, code);
    else
        request_fail(request, "bad_row", "an error row without a \"code\"");
}

static int take_index(struct request *request, struct request_source *source, uint64_t index,
                      struct error *err)
{
    if (index < source->least_index)
        return error_set(err, STATUS_DATA,
                         "%s:%" PRIu64 ": index %" PRIu64 " comes after %" PRIu64
                         ", but indexes must ascend; tokenize the files in one run, or sort the "
                         "rows with jq -sc 'sort_by(.index)[]'",
                         request->file, request->line, index, source->least_index - 1);
    request->index = index;
    source->least_index = index + 1;
    return 0;
}

static char *input_of(const struct json *row)
{
    struct buffer input = {0};

    json_write_value(&input, json_get(row, "input"));
    return buffer_take(&input);
}

static int build(struct request *request, struct request_source *source,
                 const struct prompt_record *record, struct error *err)
{
    const struct json *type = json_get(record->value, "row_type");
    bool is_row = prompt_is_row(record->value);
    int64_t index = -1;

    if (is_row && json_to_int64(&index, json_get(record->value, "index")) && index >= 0) {
        request->input = input_of(record->value);
        if (take_index(request, source, (uint64_t)index, err) < 0)
            return -1;
        if (json_string_is(type, "request"))
            return from_request_row(request, source, record->value, err);
        from_error_row(request, record->value);
        return 0;
    }
    request->input = xmemdup(record->input, record->input_length);
    if (!is_row && !record->code)
        return take_index(request, source, record->position, err) < 0
                   ? -1
                   : from_record(request, source, err);

    if (is_row)
        request_fail(request, "bad_row", "a %s row needs an \"index\" from 0", type->text);
    else
        request_fail(request, record->code, "%s", record->message);

    /* Among rows with gaps, what is damaged takes the first free index. */
    return take_index(request, source, size_max(record->position, source->least_index), err);
}

int request_source_next(struct request **out, struct request_source *source, struct error *err)
{
    const struct request_options *options = &source->options;
    struct prompt_record record;
    int more = prompt_reader_next(&record, source->reader, err);

    if (more <= 0)
        return more;

    struct request *request = xcalloc(1, sizeof *request);

    request->file = xstrdup(record.file);
    request->line = record.line;
    if (build(request, source, &record, err) < 0) {
        request_free(request);
        return -1;
    }
    if (!request->code && options->mode == REQUEST_ROLLING)
        request_split_rolling(request, source->tokenizer);
    if (!request->code && options->mode == REQUEST_GENERATE && request->ids.count == 0 &&
        !options->keep_empty)
        request_fail(request, "empty_prompt", "the prompt has no tokens to go on from");
    *out = request;
    return 1;
}
