#include "serve/reply.h"

#include <inttypes.h>

#include "format/json_writer.h"
#include "serve/logprobs.h"

/* One choice of a reply, or of an event. */
struct part {
    const struct call *call;
    const struct call_prompt *prompt;
    struct choice *choice;
    size_t index;
};

static struct part part_at(const struct call *call, size_t index)
{
    const struct call_prompt *prompt = &call->prompts[index / call->n_samples];

    return (struct part){call, prompt, &prompt->generating->choices[index % call->n_samples],
                         index};
}

static size_t n_parts(const struct call *call)
{
    return call->body.n_prompts * call->n_samples;
}

static bool has_logprobs(const struct call *call)
{
    return call->job.params.logprobs != NO_LOGPROBS;
}

static void write_id(struct buffer *out, const char *key, const char *prefix,
                     const struct call *call, size_t index)
{
    char *id = xasprintf("%s%" PRIx64 "-%" PRIu64 "-%zu", prefix, (uint64_t)call->created,
                         call->number, index);

    json_member_string(out, key, id);
    free(id);
}

static void member_text(struct buffer *out, const char *key, const struct buffer *text)
{
    json_member_string_n(out, key, buffer_string(text), text->length);
}

static void member_ids(struct buffer *out, const char *key, const int32_t *ids, size_t count)
{
    json_write_key(out, key);
    json_write_int32_array(out, ids, count);
}

/* The list of one call that TEXT, {"name": ..., "arguments": ...}, stands for. */
static void write_forced_call(struct buffer *out, const struct part *part, const struct json *text)
{
    struct buffer arguments = {0};

    json_write_value(&arguments, json_get(text, "arguments"));
    json_begin_array(out);
    json_begin_object(out);
    write_id(out, "id", "call_", part->call, part->index);
    json_member_string(out, "type", "function");
    json_member_object(out, "function");
    json_write_member(out, json_get(text, "name"));
    member_text(out, "arguments", &arguments);
    json_end_object(out);
    json_end_object(out);
    json_end_array(out);
    buffer_free(&arguments);
}

/* A call that was cut short stays text. */
static void take_forced_call(const struct part *part)
{
    struct piece *piece = &part->choice->taken;
    struct buffer calls = {0};
    struct json *text;

    if (json_parse(&text, NULL, buffer_string(&piece->text), piece->text.length, NULL, NULL) < 0)
        return;
    write_forced_call(&calls, part, text);
    free(piece->tool_calls);
    piece->tool_calls = buffer_take(&calls);
    buffer_clear(&piece->text);
    json_free(text);
}

static bool has_tool_calls(const struct piece *piece)
{
    return piece->tool_calls && strcmp(piece->tool_calls, "[]") != 0;
}

static void write_tool_calls(struct buffer *out, const struct part *part)
{
    const char *text = part->choice->taken.tool_calls;
    struct json *calls;

    json_parse(&calls, NULL, text, strlen(text), NULL, NULL);
    json_member_array(out, "tool_calls");
    for (size_t i = 0; i < json_count(calls) && (i == 0 || !part->call->body.one_call); i++) {
        json_begin_object(out);
        if (part->call->body.stream)
            json_member_uint(out, "index", i);
        json_for_each (member, json_at(calls, i))
            json_write_member(out, member);
        json_end_object(out);
    }
    json_end_array(out);
    json_free(calls);
}

/* Clients read the thinking under one of two names. */
static void write_message(struct buffer *out, const struct part *part)
{
    const struct piece *piece = &part->choice->taken;

    if (part->call->body.forces_call && piece->is_last)
        take_forced_call(part);
    json_member_object(out, part->call->body.stream ? "delta" : "message");
    if (!part->choice->is_open)
        json_member_string(out, "role", "assistant");
    if (piece->text.length == 0 && has_tool_calls(piece))
        json_member_null(out, "content");
    else
        member_text(out, "content", &piece->text);
    if (piece->reasoning.length > 0) {
        member_text(out, "reasoning", &piece->reasoning);
        member_text(out, "reasoning_content", &piece->reasoning);
    }
    if (has_tool_calls(piece))
        write_tool_calls(out, part);
    json_end_object(out);
}

static bool echoes(const struct part *part)
{
    return part->call->body.echo && !part->choice->is_open;
}

static void write_text(struct buffer *out, const struct part *part)
{
    const struct buffer *own = &part->choice->taken.text, *prompt = &part->prompt->text;
    struct buffer text = {0};

    if (echoes(part))
        buffer_append(&text, buffer_string(prompt), prompt->length);
    buffer_append(&text, buffer_string(own), own->length);
    member_text(out, "text", &text);
    buffer_free(&text);
}

static void write_logprobs(struct buffer *out, const struct part *part)
{
    const struct call *call = part->call;
    size_t n_top = (size_t)call->job.n_top;
    struct logprobs_style style = {call->job.runtime->tokenizer, call->body.ids_as_tokens};
    const struct row_tokens runs[] = {
        {1, part->prompt->ids.ids},
        piece_tokens(&part->prompt->scoring->choices->taken, n_top),
        piece_tokens(&part->choice->taken, n_top),
    };
    size_t first = echoes(part) ? 0 : 2;

    json_write_key(out, "logprobs");
    if (!has_logprobs(call))
        json_write_null(out);
    else if (call->body.api == API_TEXT)
        logprobs_write_text(out, &part->choice->text_offset, style, runs + first,
                            ARRAY_SIZE(runs) - first);
    else
        logprobs_write_chat(out, style, &runs[2]);
}

static const char *finish_reason(const struct piece *piece)
{
    return !piece->is_last                  ? NULL
           : piece->finish == FINISH_LENGTH ? "length"
           : has_tool_calls(piece)          ? "tool_calls"
                                            : "stop";
}

static void write_choice(struct buffer *out, const struct part *part)
{
    const struct body *body = &part->call->body;
    struct piece *piece = &part->choice->taken;
    struct row_tokens tokens = piece_tokens(piece, 0);

    json_begin_object(out);
    json_member_uint(out, "index", part->index);
    (body->api == API_CHAT ? write_message : write_text)(out, part);
    write_logprobs(out, part);
    json_member_string(out, "finish_reason", finish_reason(piece));
    if (piece->stop.length > 0) {
        json_write_key(out, "stop_reason");
        json_write_raw(out, piece->stop.data, piece->stop.length);
    }
    if (piece->is_last && !part->prompt->is_greedy)
        json_member_uint(out, "seed", part->prompt->seed);
    if (body->with_ids && body->api == API_TEXT && !part->choice->is_open)
        member_ids(out, "prompt_token_ids", part->prompt->ids.ids, part->prompt->ids.count);
    if (body->with_ids)
        member_ids(out, "token_ids", tokens.ids, tokens.count);
    json_end_object(out);
    part->choice->is_open = true;
    part->choice->n_reasoning_tokens += piece->n_reasoning_tokens;
    piece_free(piece);
}

static void begin_reply(struct buffer *out, const struct call *call)
{
    const struct body *body = &call->body;
    bool is_chat = body->api == API_CHAT;

    json_begin_object(out);
    write_id(out, body->api == API_IDS ? "request_id" : "id", is_chat ? "chatcmpl-" : "cmpl-", call,
             0);
    json_member_string(out, "object",
                       !is_chat       ? "text_completion"
                       : body->stream ? "chat.completion.chunk"
                                      : "chat.completion");
    json_member_int(out, "created", call->created);
    json_member_string(out, "model", call->model);
    json_member_string(out, "system_fingerprint", call->fingerprint);
    if (body->with_ids && body->api != API_TEXT && !part_at(call, 0).choice->is_open)
        member_ids(out, "prompt_token_ids", call->prompts->ids.ids, call->prompts->ids.count);
    json_member_array(out, "choices");
}

static void write_usage(struct buffer *out, const struct call *call)
{
    size_t n_prompt = 0, n_new = 0, n_reasoning = 0;

    for (size_t i = 0; i < call->body.n_prompts; i++)
        n_prompt += call->prompts[i].ids.count;
    for (size_t i = 0; i < n_parts(call); i++) {
        n_new += part_at(call, i).choice->n_tokens;
        n_reasoning += part_at(call, i).choice->n_reasoning_tokens;
    }
    json_member_object(out, "usage");
    json_member_uint(out, "prompt_tokens", n_prompt);
    json_member_uint(out, "completion_tokens", n_new);
    json_member_uint(out, "total_tokens", n_prompt + n_new);
    json_member_object(out, "completion_tokens_details");
    json_member_uint(out, "reasoning_tokens", n_reasoning);
    json_end_object(out);
    json_end_object(out);
}

/* Of the choices from FIRST to END - 1. */
static void write_reply(struct buffer *out, const struct call *call, size_t first, size_t end,
                        bool with_usage)
{
    begin_reply(out, call);
    for (size_t i = first; i < end; i++) {
        struct part part = part_at(call, i);

        write_choice(out, &part);
    }
    json_end_array(out);
    if (with_usage)
        write_usage(out, call);
    json_end_object(out);
}

void reply_write(struct buffer *out, struct call *call)
{
    write_reply(out, call, 0, n_parts(call), true);
}

static void write_event(struct buffer *out, const struct call *call, size_t first, size_t end)
{
    buffer_append_string(out, "data: ");
    write_reply(out, call, first, end, first == end);
    buffer_append_string(out, "\n\n");
}

static bool is_worth_sending(const struct call *call, const struct piece *piece)
{
    return piece->is_last || piece->text.length > 0 || piece->reasoning.length > 0 ||
           (piece->ids.length > 0 && (has_logprobs(call) || call->body.with_ids));
}

void reply_write_events(struct buffer *out, struct call *call, bool is_over)
{
    for (size_t i = 0; i < n_parts(call); i++) {
        struct piece *piece = &part_at(call, i).choice->taken;

        if (is_worth_sending(call, piece))
            write_event(out, call, i, i + 1);
        piece_free(piece);
    }
    if (!is_over)
        return;
    if (call->failure.error.status) {
        buffer_append_string(out, "data: ");
        refusal_write(out, &call->failure);
        buffer_append_string(out, "\n\n");
    } else if (call->body.stream_usage) {
        write_event(out, call, 0, 0);
    }
    buffer_append_string(out, "data: [DONE]\n\n");
}
