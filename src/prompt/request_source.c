/* Tells records from rows, gives each its index, and has its request built. */
#include <inttypes.h>

#include "format/json_writer.h"
#include "prompt/request_build.h"

struct request_source {
    struct builder builder;
    struct prompt_reader *reader;
    uint64_t least_index;

    /* Of the result stream that --classify is reading. */
    bool is_in_results;
    bool has_other_ids; /* its receipt names another tokenizer */
    char *unfinished;   /* the file, from its receipt to its summary */
};

int request_source_open(struct request_source **out, const struct request_options *options,
                        const struct tokenizer *tokenizer, const char *folder, struct error *err)
{
    struct request_source *source = xcalloc(1, sizeof *source);

    source->builder = (struct builder){*options, tokenizer, folder};
    if (request_source_restart(source, &options->input, err) < 0) {
        request_source_close(source);
        return -1;
    }
    *out = source;
    return 0;
}

int request_source_restart(struct request_source *source, const struct prompt_input *input,
                           struct error *err)
{
    struct prompt_input with_field = *input;
    struct prompt_reader *reader;

    with_field.field = source->builder.options.field;
    if (prompt_reader_open(&reader, &with_field, err) < 0)
        return -1;
    prompt_reader_close(source->reader);
    source->reader = reader;
    source->builder.options.input = *input;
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
    chat_close(source->builder.chat);
    free(source->unfinished);
    free(source);
}

static bool has_type(const struct json *row, const char *type, const char *key)
{
    return json_string_is(json_get(row, "row_type"), type) && json_get(row, key);
}

/* A document of its own with VALUE in it; *TEXT, unless that is NULL, is its compact JSON. */
static struct json *copy_value(char **text, const struct json *value)
{
    static const struct json_options options = {.max_depth = JSON_MAX_DEPTH};
    struct buffer written = {0};
    struct json *copy;

    json_write_value(&written, value);
    json_parse(&copy, NULL, written.data, written.length, &options, NULL);
    if (text)
        *text = buffer_take(&written);
    buffer_free(&written);
    return copy;
}

static int take_index(struct request *request, struct request_source *source, uint64_t index)
{
    if (index < source->least_index)
        return error_set(&source->builder.fault, STATUS_DATA,
                         "%s:%" PRIu64 ": index %" PRIu64 " comes after %" PRIu64
                         ", but indexes must ascend; tokenize the files in one run, or sort the "
                         "rows with jq -sc 'sort_by(.index)[]'",
                         request->file, request->line, index, source->least_index - 1);
    request->index = index;
    source->least_index = index + 1;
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

static void from_row(struct build *build, struct request_source *source, const struct json *row,
                     uint64_t index)
{
    struct request *request = build->request;

    request->record = copy_value(&request->input, json_get(row, "input"));
    if (take_index(request, source, index) < 0)
        return;
    if (json_string_is(json_get(row, "row_type"), "error")) {
        from_error_row(request, row);
        return;
    }
    json_to_bool(&request->is_table_row, json_get(row, "from_table"));
    record_unpack(&request->record, request->is_table_row, source->builder.options.field);
    build->record = request->record;
    build_from_row(build, row);
}

/* A completion does not say whether it was made under --chat, but a template makes a prompt longer.
 * Under another tokenizer its length tells nothing. */
static void check_for_chat(struct build *build, struct request_source *source,
                           const struct json *row, const struct json *prompt)
{
    enum {
        MAX_FRAME_TOKENS = 2 /* BOS and EOS */
    };
    struct token_list ids = {0};
    uint64_t n_then = 0;

    json_to_uint64(&n_then, json_get(row, "n_prompt_tokens"));
    tokenizer_encode(&ids, source->builder.tokenizer, prompt->text, prompt->length, TOKENIZER_BARE,
                     NULL);
    if (source->has_other_ids || n_then > ids.count + MAX_FRAME_TOKENS)
        build_warn(build, WARN_COMPLETION_OF_CHAT,
                   "prompt and completion are classified as plain text; if they were generated "
                   "with --chat, give it here too");
    token_list_free(&ids);
}

/* The record in a completion ROW gives the prompt.  Its `params` were for another job.  It may
 * have been a table's row, and nothing in the completion says so. */
static void from_completion(struct build *build, struct request_source *source,
                            const struct json *row)
{
    const char *field = source->builder.options.field;
    struct json *record = copy_value(NULL, json_get(row, "input"));

    record_unpack(&record, true, field);
    build->record = record;
    build->completion = json_get(row, "text");

    struct prompt_field prompt = record_prompt(record, field);

    if (prompt.kind == PROMPT_TEXT && !build->use_chat)
        check_for_chat(build, source, row, &prompt.value);
    if (source->has_other_ids && prompt.kind == PROMPT_IDS)
        request_fail(build->request, "bad_row",
                     "the prompt is token ids of another tokenizer; generate from text");
    else
        build_request(build);
    json_free(record);
}

/* Whether RECORD is a completion or an error row of a result stream that is to be classified.
 * Such rows share indexes, so each counts as a record. */
static bool is_result(struct request_source *source, const struct json *record)
{
    if (source->builder.options.mode != REQUEST_CLASSIFY)
        return false;
    if (has_type(record, "error", "input"))
        return source->is_in_results || !json_is_absent(json_get(record, "sample"));
    source->is_in_results = has_type(record, "completion", "input") && json_get(record, "text");
    return source->is_in_results;
}

static void from_record(struct build *build, struct request_source *source,
                        const struct prompt_record *record)
{
    struct request *request = build->request;
    bool is_of_results = !record->code && is_result(source, record->value);
    bool is_row = prompt_is_row(record->value);
    int64_t index = -1;

    if (is_row && !is_of_results && json_to_int64(&index, json_get(record->value, "index")) &&
        index >= 0) {
        from_row(build, source, record->value, (uint64_t)index);
        return;
    }
    request->input = xmemdup(record->input, record->input_length);
    if (!is_row && !is_of_results && !record->code) {
        request->record = prompt_reader_take_value(source->reader);
        request->is_table_row =
            record_unpack(&request->record, record->is_table_row, source->builder.options.field);
        build->record = request->record;
        if (take_index(request, source, record->position) == 0)
            build_request(build);
        return;
    }

    /* Among rows with gaps, what has no index of its own takes the first free one. */
    take_index(request, source, size_max(record->position, source->least_index));
    if (record->code)
        request_fail(request, record->code, "%s", record->message);
    else if (!is_of_results)
        request_fail(request, "bad_row", "a %s row needs an \"index\" from 0",
                     json_get(record->value, "row_type")->text);
    else if (is_row)
        from_error_row(request, record->value);
    else
        from_completion(build, source, record->value);
}

static void warn_of_unfinished(struct request_source *source)
{
    const struct request_options *options = &source->builder.options;

    if (source->unfinished && options->warn && options->input.limit == 0) {
        char *message = xasprintf("%s: the result stream has no summary, so completions may be "
                                  "missing; finish its run with --resume",
                                  source->unfinished);

        options->warn(options->warn_context, message);
        free(message);
    }
    free(source->unfinished);
    source->unfinished = NULL;
}

/* Whether RECORD is the receipt or the summary of a result stream that is to be classified. */
static bool pass_frame(struct request_source *source, const struct prompt_record *record)
{
    bool is_receipt = has_type(record->value, "receipt", "job");

    if (source->builder.options.mode != REQUEST_CLASSIFY ||
        (!is_receipt && !has_type(record->value, "summary", "n_rows")))
        return false;
    if (is_receipt)
        warn_of_unfinished(source);
    free(source->unfinished);
    source->unfinished = is_receipt ? xstrdup(record->file) : NULL;
    source->is_in_results = is_receipt;
    source->has_other_ids =
        is_receipt && !json_string_is(json_get(record->value, "tokenizer"),
                                      tokenizer_digest(source->builder.tokenizer));
    prompt_reader_uncount(source->reader);
    return true;
}

int request_source_next(struct request **out, struct request_source *source, struct error *err)
{
    struct builder *builder = &source->builder;
    const struct request_options *options = &builder->options;
    struct prompt_record record;
    int more;

    do
        more = prompt_reader_next(&record, source->reader, err);
    while (more > 0 && pass_frame(source, &record));
    if (more == 0 && !prompt_reader_was_cancelled(source->reader))
        warn_of_unfinished(source);
    if (more <= 0)
        return more;

    struct request *request = request_new(record.file, record.line);
    struct build build = {builder, request, .use_chat = options->use_chat,
                          .frame = options->no_special_tokens ? TOKENIZER_BARE : TOKENIZER_FRAMED};

    from_record(&build, source, &record);
    arena_free(&build.arena);
    if (builder->fault.status) {
        request_free(request);
        return error_set(err, builder->fault.status, "%s", builder->fault.message);
    }
    if (!request->code && options->mode == REQUEST_GENERATE && request->ids.count == 0 &&
        !options->keep_empty)
        request_fail(request, "empty_prompt", "the prompt has no tokens to go on from");
    *out = request;
    return 1;
}
