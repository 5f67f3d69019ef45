#include "serve/logprobs.h"

#include <math.h>

#include "base/map.h"
#include "base/utf8.h"
#include "format/json_writer.h"

struct speller {
    struct logprobs_style style;
    struct buffer bytes, name; /* of the last token */
};

static void name_by_id(struct speller *speller, int32_t id)
{
    buffer_clear(&speller->name);
    buffer_printf(&speller->name, "token_id:%d", id);
}

static void spell(struct speller *speller, int32_t id)
{
    const struct tokenizer *tokenizer = speller->style.tokenizer;
    struct buffer *bytes = &speller->bytes, *name = &speller->name;

    buffer_clear(bytes);
    buffer_clear(name);
    tokenizer_token_bytes(bytes, tokenizer, id);
    if (tokenizer_is_special(tokenizer, id)) {
        struct detokenizer *stream = detokenizer_new(tokenizer, NULL, 0, true);

        detokenizer_finish(bytes, stream, &id, 1);
        detokenizer_free(stream);
    }
    if (speller->style.as_ids || bytes->length == 0) {
        name_by_id(speller, id);
    } else if (utf8_is_valid(bytes->data, bytes->length)) {
        buffer_append(name, bytes->data, bytes->length);
    } else {
        buffer_append_string(name, "bytes:");
        for (size_t i = 0; i < bytes->length; i++)
            buffer_printf(name, "\\x%02x", (unsigned char)bytes->data[i]);
    }
}

static void speller_release(struct speller *speller)
{
    buffer_free(&speller->bytes);
    buffer_free(&speller->name);
}

/* Those that a filter has left no chance come last, and JSON has no number for them. */
static size_t n_possible(const struct row_tokens *tokens, size_t at)
{
    size_t count = 0;

    while (count < tokens->n_top && isfinite(tokens->top_logprobs[at * tokens->n_top + count]))
        count++;
    return count;
}

static void begin_entry(struct buffer *out, struct speller *speller, int32_t id, float logprob)
{
    spell(speller, id);
    json_begin_object(out);
    json_member_string_n(out, "token", speller->name.data, speller->name.length);
    json_member_float(out, "logprob", logprob);
    json_member_array(out, "bytes");
    for (size_t i = 0; i < speller->bytes.length; i++)
        json_write_int(out, (unsigned char)speller->bytes.data[i]);
    json_end_array(out);
}

void logprobs_write_chat(struct buffer *out, struct logprobs_style style,
                         const struct row_tokens *tokens)
{
    struct speller speller = {style};

    json_begin_object(out);
    json_member_array(out, "content");
    for (size_t at = 0; at < tokens->count; at++) {
        size_t first = at * tokens->n_top, end = first + n_possible(tokens, at);

        begin_entry(out, &speller, tokens->ids[at], tokens->logprobs[at]);
        json_member_array(out, "top_logprobs");
        for (size_t i = first; i < end; i++) {
            begin_entry(out, &speller, tokens->top_ids[i], tokens->top_logprobs[i]);
            json_end_object(out);
        }
        json_end_array(out);
        json_end_object(out);
    }
    json_end_array(out);
    json_end_object(out);
    speller_release(&speller);
}

/* Two tokens may have one text, and a reader would keep only the last. */
static void write_alternative(struct buffer *out, struct speller *speller, struct map *names,
                              int32_t id, float logprob)
{
    bool is_new;

    spell(speller, id);
    map_insert(names, speller->name.data, speller->name.length, &is_new);
    if (!is_new)
        name_by_id(speller, id);
    json_write_key_n(out, speller->name.data, speller->name.length);
    json_write_float(out, logprob);
}

/* The best tokens, and the one at AT if it is not among them. */
static void write_alternatives(struct buffer *out, struct speller *speller,
                               const struct row_tokens *tokens, size_t at)
{
    size_t first = at * tokens->n_top, end = first + n_possible(tokens, at);
    struct map names = {0};
    bool is_listed = false;

    json_begin_object(out);
    for (size_t i = first; i < end; i++) {
        write_alternative(out, speller, &names, tokens->top_ids[i], tokens->top_logprobs[i]);
        is_listed |= tokens->top_ids[i] == tokens->ids[at];
    }
    if (!is_listed)
        write_alternative(out, speller, &names, tokens->ids[at], tokens->logprobs[at]);
    json_end_object(out);
    map_free(&names);
}

enum {
    NAMES,
    OFFSETS,
    LOGPROBS,
    ALTERNATIVES,
    N_COLUMNS
};

static void add_token(struct buffer columns[N_COLUMNS], size_t *offset, struct speller *speller,
                      const struct row_tokens *tokens, size_t at)
{
    spell(speller, tokens->ids[at]);
    json_write_string_n(&columns[NAMES], speller->name.data, speller->name.length);
    json_write_uint(&columns[OFFSETS], *offset);
    for (size_t i = 0; i < speller->bytes.length; i++)
        *offset += !utf8_is_continuation(speller->bytes.data[i]);
    if (tokens->logprobs) {
        json_write_float(&columns[LOGPROBS], tokens->logprobs[at]);
        write_alternatives(&columns[ALTERNATIVES], speller, tokens, at);
    } else {
        json_write_null(&columns[LOGPROBS]);
        json_write_null(&columns[ALTERNATIVES]);
    }
}

void logprobs_write_text(struct buffer *out, size_t *offset, struct logprobs_style style,
                         const struct row_tokens *runs, size_t n_runs)
{
    static const char *const keys[] = {"tokens", "text_offset", "token_logprobs", "top_logprobs"};
    struct speller speller = {style};
    struct buffer columns[N_COLUMNS] = {{0}};

    for (size_t i = 0; i < n_runs; i++)
        for (size_t at = 0; at < runs[i].count; at++)
            add_token(columns, offset, &speller, &runs[i], at);
    json_begin_object(out);
    for (int i = 0; i < N_COLUMNS; i++) {
        json_member_array(out, keys[i]);
        buffer_append(out, buffer_string(&columns[i]), columns[i].length);
        json_end_array(out);
        buffer_free(&columns[i]);
    }
    json_end_object(out);
    speller_release(&speller);
}
