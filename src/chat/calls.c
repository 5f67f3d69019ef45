#include "chat/calls.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "chat/call_formats.h"
#include "format/json_writer.h"

enum {
    ID_DIGITS = 24,
    SHORT_ID_DIGITS = 9,
};

static void pass_byte(struct calls_watch *watch, const struct veiled_text *answer)
{
    size_t at = watch->n_read++;

    if (answer->hidden.data[at])
        return;
    watch->n_shown++;
    if (!isspace((unsigned char)answer->bytes.data[at]))
        watch->n_safe = watch->n_shown;
}

/* Whether FORMAT's marker stands where WATCH is, or as much of it as the answer has room for. */
static bool may_start(const struct call_format *format, const struct calls_watch *watch,
                      const struct veiled_text *answer, const struct markers *markers)
{
    const char *text = answer->bytes.data + watch->n_read;
    size_t room = answer->bytes.length - watch->n_read;

    return *text == *format->marker &&
           (!format->is_bare || (markers->has_bare_calls && watch->n_safe == 0)) &&
           memcmp(text, format->marker, size_min(room, strlen(format->marker))) == 0;
}

void calls_watch(struct calls_watch *watch, const struct veiled_text *answer,
                 const struct markers *markers)
{
    for (; watch->n_read < answer->bytes.length; pass_byte(watch, answer))
        for (const struct call_format *format = call_formats; format->marker; format++)
            if (may_start(format, watch, answer, markers))
                return;
}

static void drop_calls(struct call_reader *reader, size_t n_kept)
{
    while (reader->n_calls > n_kept) {
        struct call *call = &reader->calls[--reader->n_calls];

        buffer_free(&call->name);
        buffer_free(&call->arguments);
    }
}

/* If calls start where WATCH is, adds them and leaves the reader's cursor after them. */
static bool read_calls(struct call_reader *reader, const struct calls_watch *watch,
                       const struct calls_input *input)
{
    const struct buffer *bytes = &input->answer->bytes;
    size_t n_before = reader->n_calls;

    for (const struct call_format *format = call_formats; format->marker; format++) {
        reader->cursor = (struct cursor){bytes->data + watch->n_read, bytes->data + bytes->length};
        if (may_start(format, watch, input->answer, input->markers) &&
            cursor_take(&reader->cursor, format->marker) && format->read(reader)) {
            for (size_t i = n_before; i < reader->n_calls; i++)
                reader->calls[i].has_short_id = format->has_short_id;
            return true;
        }
        drop_calls(reader, n_before);
    }
    return false;
}

static void write_call(struct buffer *out, const struct call *call, const char *seed, size_t place)
{
    struct buffer id = {0};
    char hex[DIGEST_HEX_SIZE];

    buffer_printf(&id, "%s:%zu", seed, place);
    digest_hex_of(hex, DIGEST_XXH3, id.data, id.length);
    buffer_clear(&id);
    buffer_printf(&id, "%s%.*s", call->has_short_id ? "" : "call_",
                  call->has_short_id ? SHORT_ID_DIGITS : ID_DIGITS, hex);
    json_begin_object(out);
    json_member_string(out, "id", id.data);
    json_member_string(out, "type", "function");
    json_member_object(out, "function");
    json_member_string_n(out, "name", call->name.data, call->name.length);
    json_member_string_n(out, "arguments", call->arguments.data, call->arguments.length);
    json_end_object(out);
    json_end_object(out);
    buffer_free(&id);
}

void calls_extract(struct buffer *text, struct buffer *calls, const struct calls_input *input)
{
    const struct veiled_text *answer = input->answer;
    struct call_reader reader = {.tools = input->tools};
    struct calls_watch watch = {0};
    size_t n_solid = text->length; /* up to the last byte that is no white space */
    bool is_after_call = false;    /* with nothing but white space since */

    while (watch.n_read < answer->bytes.length) {
        if (read_calls(&reader, &watch, input)) {
            while (answer->bytes.data + watch.n_read < reader.cursor.at)
                pass_byte(&watch, answer);
            buffer_truncate(text, n_solid);
            is_after_call = true;
            continue;
        }

        char byte = answer->bytes.data[watch.n_read];
        bool is_shown = !answer->hidden.data[watch.n_read] && watch.n_shown < input->n_kept;

        pass_byte(&watch, answer);
        if (is_shown && !isspace((unsigned char)byte)) {
            buffer_append_byte(text, byte);
            n_solid = text->length;
            is_after_call = false;
        } else if (is_shown && !(is_after_call && text->length == 0)) {
            buffer_append_byte(text, byte);
        }
    }
    if (is_after_call)
        buffer_truncate(text, n_solid);
    json_begin_array(calls);
    for (size_t i = 0; i < reader.n_calls; i++)
        write_call(calls, &reader.calls[i], input->seed, i);
    json_end_array(calls);
    drop_calls(&reader, 0);
    free(reader.calls);
}
