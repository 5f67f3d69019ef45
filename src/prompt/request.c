#include "prompt/request.h"

#include <inttypes.h>

#include "format/json_writer.h"
#include "stream/row.h"

struct request *request_new(const char *file, uint64_t line)
{
    struct request *request = xcalloc(1, sizeof *request);

    *request = (struct request){.file = xstrdup(file), .line = line, .turn_end = TOKEN_NONE};
    return request;
}

static void free_contents(struct request *request)
{
    json_free(request->record);
    request->record = NULL;
    buffer_free(&request->prompt);
    token_list_free(&request->ids);
    token_list_free(&request->context);
    for (size_t i = 0; i < request->n_continuations; i++)
        token_list_free(&request->continuations[i]);
    free(request->continuations);
    request->continuations = NULL;
    request->n_continuations = 0;
    request->opens_turn = false;
    request->turn_end = TOKEN_NONE;
}

void request_free(struct request *request)
{
    if (!request)
        return;
    free_contents(request);
    free(request->input);
    free(request->file);
    free(request->code);
    free(request->message);
    free(request);
}

int request_fail(struct request *request, const char *code, const char *format, ...)
{
    struct buffer message = {0};
    char *new_code = xstrdup(code);
    va_list arguments;

    buffer_printf(&message, "%s:%" PRIu64 ": ", request->file, request->line);
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);

    /* Only now, since the arguments may point into the request. */
    free_contents(request);
    free(request->code);
    free(request->message);
    request->code = new_code;
    request->message = buffer_take(&message);
    return -1;
}

bool request_parse_ids(struct token_list *out, const struct json *list)
{
    if (!json_is(list, JSON_ARRAY))
        return false;
    json_for_each (item, list) {
        int64_t id;

        if (!json_to_int64(&id, item) || id < 0 || id > INT32_MAX)
            return false;
        token_list_push(out, (int32_t)id);
    }
    return true;
}

/* What a request row has beside its prompt. */
static void write_extra(struct buffer *out, const struct request *request)
{
    if (request->opens_turn && request->turn_end == TOKEN_NONE)
        json_member_null(out, "turn_end_id");
    else if (request->opens_turn)
        json_member_int(out, "turn_end_id", request->turn_end);
    if (request->opens_turn)
        markers_write(out, &request->markers);
    if (request->is_table_row)
        json_member_bool(out, "from_table", true);
    if (request->n_continuations == 0 || request->is_rolling)
        return;
    if (request->context.count > 0) {
        json_write_key(out, "context_ids");
        json_write_int32_array(out, request->context.ids, request->context.count);
    }
    json_member_array(out, request->context.count > 0 ? "continuations" : "sequences");
    for (size_t i = 0; i < request->n_continuations; i++)
        json_write_int32_array(out, request->continuations[i].ids, request->continuations[i].count);
    json_end_array(out);
}

void request_write_row(struct buffer *line, const struct request *request,
                       const struct tokenizer *tokenizer)
{
    struct buffer extra = {0};

    if (request->code) {
        struct row_head head = {request->index, ROW_NO_SAMPLE, .input = request->input};

        row_write_error(line, &head, request->code);
        return;
    }
    write_extra(&extra, request);

    struct request_row row = {
        .index = request->index,
        .tokenizer = tokenizer_digest(tokenizer),
        .prompt = {request->prompt.data, request->prompt.length, request->ids.ids,
                   request->ids.count},
        .extra = extra.data,
        .input = request->input,
    };

    row_write_request(line, &row);
    buffer_free(&extra);
}

bool rolling_window_at(struct rolling_window *out, size_t number, size_t n_tokens,
                       size_t max_length)
{
    if (max_length == 0 || number >= size_ceil_div(n_tokens, max_length))
        return false;

    size_t n_before = number * max_length;
    size_t last = n_before + size_min(max_length, n_tokens - n_before);

    /* A short last window reaches back, so that it too reads all that the model can. */
    *out = (struct rolling_window){last - size_min(last, max_length), n_before + 1, last + 1};
    return true;
}
