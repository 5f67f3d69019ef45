#include "cmd/decode.h"

#include <inttypes.h>

#include "format/json_writer.h"
#include "prompt/request.h"
#include "stream/row.h"

static int fail(struct buffer *line, const struct prompt_record *record, const char *code,
                const char *message, struct error *err)
{
    struct row_head head = {record->position, ROW_NO_SAMPLE, .input = record->input};

    row_write_error(line, &head, code);
    return error_set(err, STATUS_DATA, "%s:%" PRIu64 ": %s", record->file, record->line, message);
}

static bool decode(struct buffer *text, const struct json *record,
                   const struct tokenizer *tokenizer, bool keep_special)
{
    const struct json *prompt_ids = json_get(record, "prompt_ids");
    struct token_list context = {0}, ids = {0};
    bool is_good = (json_is_absent(prompt_ids) || request_parse_ids(&context, prompt_ids)) &&
                   request_parse_ids(&ids, json_get(record, "token_ids"));

    if (is_good) {
        struct detokenizer *stream =
            detokenizer_new(tokenizer, context.ids, context.count, keep_special);

        detokenizer_finish(text, stream, ids.ids, ids.count);
        detokenizer_free(stream);
    }
    token_list_free(&context);
    token_list_free(&ids);
    return is_good;
}

static void write_with_text(struct buffer *line, const struct json *record,
                            const struct buffer *text)
{
    json_begin_object(line);
    json_for_each (member, record) {
        if (json_key_is(member, "text"))
            json_member_string_n(line, "text", buffer_string(text), text->length);
        else
            json_write_member(line, member);
    }
    if (!json_get(record, "text"))
        json_member_string_n(line, "text", buffer_string(text), text->length);
    json_end_object(line);
}

int decode_record(struct buffer *line, const struct prompt_record *record,
                  const struct tokenizer *tokenizer, bool keep_special, struct error *err)
{
    struct buffer text = {0};

    if (record->code)
        return fail(line, record, record->code, record->message, err);
    if (!tokenizer || json_is_absent(json_get(record->value, "token_ids")))
        buffer_append(line, record->input, record->input_length);
    else if (decode(&text, record->value, tokenizer, keep_special))
        write_with_text(line, record->value, &text);
    else
        return fail(line, record, "bad_token_id",
                    "\"token_ids\" and \"prompt_ids\" must be lists of whole numbers from 0", err);
    buffer_append_byte(line, '\n');
    buffer_free(&text);
    return 0;
}
