#include "stream/row.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/digest.h"
#include "format/json_writer.h"

static void begin_row(struct buffer *line, const char *type, uint64_t index)
{
    json_begin_object(line);
    json_member_string(line, "row_type", type);
    json_member_uint(line, "index", index);
}

static void end_row(struct buffer *line, const char *input)
{
    json_write_key(line, "input");
    json_write_raw(line, input, strlen(input));
    json_end_object(line);
    buffer_append_byte(line, '\n');
}

static void append_rid(struct buffer *line, uint64_t index, struct sharding shard)
{
    buffer_printf(line, "\"%" PRIu64 ":%" PRIu64 "\"", shard.index, index / shard.count);
}

static void begin_result(struct buffer *line, const char *type, const struct row_head *head)
{
    begin_row(line, type, head->index);
    json_member_int(line, "sample", head->sample);
    json_write_key(line, "rid");
    append_rid(line, head->index, head->shard);
    json_member_string(line, "request", head->request);
}

static void write_prompt(struct buffer *line, const struct row_prompt *prompt)
{
    if (!prompt)
        return;
    if (prompt->text)
        json_member_string_n(line, "prompt", prompt->text, prompt->text_length);
    else
        json_member_null(line, "prompt");
    json_write_key(line, "prompt_ids");
    json_write_int32_array(line, prompt->ids, prompt->n_ids);
}

static void write_top_logprobs(struct buffer *line, const struct row_tokens *tokens)
{
    json_member_array(line, "top_logprobs");
    for (size_t token = 0; token < tokens->count; token++) {
        json_begin_array(line);
        for (size_t i = token * tokens->n_top; i < (token + 1) * tokens->n_top; i++) {
            if (tokens->is_filtered && isinf(tokens->top_logprobs[i]))
                break;
            json_begin_array(line);
            json_write_int(line, tokens->top_ids[i]);
            json_write_float(line, tokens->top_logprobs[i]);
            json_end_array(line);
        }
        json_end_array(line);
    }
    json_end_array(line);
}

static void write_tokens(struct buffer *line, const struct row_tokens *tokens, bool with_logprobs)
{
    json_write_key(line, "token_ids");
    json_write_int32_array(line, tokens->ids, tokens->count);
    if (with_logprobs) {
        json_write_key(line, "logprobs");
        json_write_float_array(line, tokens->logprobs, tokens->count);
    }
    if (tokens->n_top > 0)
        write_top_logprobs(line, tokens);
}

static void write_finish(struct buffer *line, const struct completion_row *row)
{
    json_member_string(line, "finish_reason", row->finish == FINISH_LENGTH ? "length" : "stop");
    json_write_key(line, "stop_reason");
    if (row->finish == FINISH_STOP_STRING)
        json_write_string_n(line, row->stop_string, row->stop_string_length);
    else if (row->finish == FINISH_STOP_TOKEN)
        json_write_int(line, row->stop_token);
    else
        json_write_null(line);
}

static void write_reply(struct buffer *line, const struct completion_row *row)
{
    json_member_string_n(line, "text", row->text ? row->text : "", row->text_length);
    if (row->with_reasoning && row->reasoning)
        json_member_string_n(line, "reasoning", row->reasoning, row->reasoning_length);
    else if (row->with_reasoning)
        json_member_null(line, "reasoning");
    if (row->tool_calls) {
        json_write_key(line, "tool_calls");
        json_write_raw(line, row->tool_calls, strlen(row->tool_calls));
    }
}

void row_write_request(struct buffer *line, const struct request_row *row)
{
    begin_row(line, "request", row->index);
    json_member_string(line, "tokenizer", row->tokenizer);
    write_prompt(line, &row->prompt);
    if (row->extra && *row->extra)
        json_write_raw(line, row->extra, strlen(row->extra));
    end_row(line, row->input);
}

void row_write_completion(struct buffer *line, const struct row_head *head,
                          const struct completion_row *row)
{
    begin_result(line, "completion", head);
    write_reply(line, row);
    write_finish(line, row);
    json_member_uint(line, "n_prompt_tokens", row->n_prompt_tokens);
    json_member_uint(line, "n_generated_tokens", row->tokens.count);
    if (row->with_reasoning)
        json_member_uint(line, "n_reasoning_tokens", row->n_reasoning_tokens);
    write_tokens(line, &row->tokens, row->tokens.with_logprobs);
    write_prompt(line, row->echo);
    end_row(line, head->input);
}

void row_write_score(struct buffer *line, const struct row_head *head, const struct score_row *row)
{
    begin_result(line, "score", head);
    json_member_double(line, "logprob", row->logprob);
    json_member_bool(line, "is_greedy", row->is_greedy);
    json_member_uint(line, "n_prompt_tokens", row->n_prompt_tokens);
    write_tokens(line, &row->tokens, true);
    write_prompt(line, row->echo);
    end_row(line, head->input);
}

void row_write_classification(struct buffer *line, const struct row_head *head,
                              const struct classification_row *row)
{
    begin_result(line, "classification", head);
    json_write_key(line, "logits");
    json_write_float_array(line, row->logits, row->n_labels);
    json_member_uint(line, "n_prompt_tokens", row->n_prompt_tokens);
    write_prompt(line, row->echo);
    end_row(line, head->input);
}

void row_write_error(struct buffer *line, const struct row_head *head, const char *code)
{
    begin_row(line, "error", head->index);
    if (head->sample == ROW_NO_SAMPLE)
        json_member_null(line, "sample");
    else
        json_member_int(line, "sample", head->sample);
    json_member_string(line, "code", code);
    end_row(line, head->input);
}

/* Copies from *AT up to PART, and moves *AT past it. */
static void copy_until(struct buffer *line, const char **at, struct row_span part)
{
    buffer_append(line, *at, part.text - *at);
    *at = part.text + part.length;
}

void row_relabel(struct buffer *line, const struct row *row, struct sharding shard,
                 const char *input)
{
    const char *at = row->line.text;
    const char *end = at + row->line.length;

    /* Another program may have put the keys in another order. */
    if (input && row->rid.text && row->input.text < row->rid.text) {
        copy_until(line, &at, row->input);
        buffer_append_string(line, input);
        input = NULL;
    }
    if (row->rid.text) {
        copy_until(line, &at, row->rid);
        append_rid(line, row->index, shard);
    }
    if (input) {
        copy_until(line, &at, row->input);
        buffer_append_string(line, input);
    }
    buffer_append(line, at, end - at);
}

void prompts_digest_add(struct prompts_digest *prompts, uint64_t index, const int32_t *ids,
                        size_t n_ids, const char *input)
{
    struct buffer *line = &prompts->line;

    if (!prompts->sha256)
        prompts->sha256 = digest_new(DIGEST_SHA256);
    buffer_clear(line);
    json_begin_array(line);
    json_write_uint(line, index);
    json_write_int32_array(line, ids, n_ids);
    json_write_raw(line, input, strlen(input));
    json_end_array(line);
    buffer_append_byte(line, '\n');
    digest_add(prompts->sha256, line->data, line->length);
    prompts->n_prompts++;
}

void prompts_digest_hex(char *out, const struct prompts_digest *prompts)
{
    if (prompts->sha256)
        digest_hex(out, prompts->sha256);
    else
        digest_hex_of(out, DIGEST_SHA256, "", 0);
}

void prompts_digest_free(struct prompts_digest *prompts)
{
    digest_free(prompts->sha256);
    buffer_free(&prompts->line);
    *prompts = (struct prompts_digest){0};
}
