#include "chat/literal.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "format/json_writer.h"

#define GEMMA_QUOTE "<|\"|>"

enum {
    MAX_DEPTH = 64
};

void cursor_skip_space(struct cursor *cursor)
{
    while (cursor->at < cursor->end && isspace((unsigned char)*cursor->at))
        cursor->at++;
}

bool cursor_take(struct cursor *cursor, const char *text)
{
    struct cursor ahead = *cursor;
    size_t length = strlen(text);

    cursor_skip_space(&ahead);
    if (cursor_length(ahead) < length || memcmp(ahead.at, text, length) != 0)
        return false;
    cursor->at = ahead.at + length;
    return true;
}

bool cursor_take_until(struct cursor *out, struct cursor *cursor, const char *text)
{
    const char *found = memmem(cursor->at, cursor_length(*cursor), text, strlen(text));

    if (!found)
        return false;
    *out = (struct cursor){cursor->at, found};
    cursor->at = found + strlen(text);
    return true;
}

static bool is_in_name(unsigned char byte)
{
    return isalnum(byte) || byte >= 0x80 || (byte && strchr("_-./$@", byte));
}

bool cursor_take_name(struct cursor *out, struct cursor *cursor)
{
    cursor_skip_space(cursor);
    out->at = cursor->at;
    while (cursor->at < cursor->end && is_in_name((unsigned char)*cursor->at))
        cursor->at++;
    out->end = cursor->at;
    return out->at < out->end;
}

bool literal_read_json(struct buffer *out, struct cursor *cursor)
{
    static const struct json_options options = {.max_depth = MAX_DEPTH};
    size_t length;

    cursor_skip_space(cursor);
    if (json_scan(&length, NULL, cursor->at, cursor_length(*cursor), &options, NULL) < 0)
        return false;
    json_write_raw(out, cursor->at, length);
    cursor->at += length;
    return true;
}

static bool read_code_point(struct buffer *text, struct cursor *cursor, size_t n_digits)
{
    char digits[9] = "";

    memcpy(digits, cursor->at, size_min(n_digits, cursor_length(*cursor)));

    long code = strtol(digits, NULL, 16);

    if (strspn(digits, "0123456789abcdefABCDEF") < n_digits || code > 0x10ffff ||
        (code >= 0xd800 && code <= 0xdfff))
        return false;
    utf8_append(text, (int32_t)code);
    cursor->at += n_digits;
    return true;
}

/* Python keeps the backslash of an escape that it does not know. */
static bool read_escape(struct buffer *text, struct cursor *cursor)
{
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    char letter = *cursor->at++;
    const char *known = letter ? strchr(letters, letter) : NULL;

    if (letter == 'x' || letter == 'u' || letter == 'U')
        return read_code_point(text, cursor, letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
    if (known)
        buffer_append_byte(text, meanings[known - letters]);
    else
        buffer_append(text, cursor->at - 2, 2);
    return true;
}

static bool read_python_string(struct buffer *out, struct cursor *cursor, char quote)
{
    struct buffer text = {0};
    bool is_good = true;

    while (is_good && cursor->at < cursor->end && *cursor->at != quote) {
        char byte = *cursor->at++;

        if (byte == '\\' && cursor->at < cursor->end)
            is_good = read_escape(&text, cursor);
        else
            buffer_append_byte(&text, byte);
    }
    json_write_string_n(out, buffer_string(&text), text.length);
    buffer_free(&text);
    return is_good && cursor_take(cursor, (const char[]){quote, '\0'});
}

static bool read_string(struct buffer *out, struct cursor *cursor)
{
    struct cursor text, ahead = *cursor;

    if (cursor_take(&ahead, "\"") && literal_read_json(out, cursor))
        return true;
    if (cursor_take(cursor, "\"") || cursor_take(cursor, "'"))
        return read_python_string(out, cursor, cursor->at[-1]);
    if (!cursor_take(cursor, GEMMA_QUOTE) || !cursor_take_until(&text, cursor, GEMMA_QUOTE))
        return false;
    json_write_string_n(out, text.at, cursor_length(text));
    return true;
}

static bool is_at_string(struct cursor cursor)
{
    return cursor_take(&cursor, "\"") || cursor_take(&cursor, "'") ||
           cursor_take(&cursor, GEMMA_QUOTE);
}

/* Gemma leaves a key bare even if it has spaces. */
static bool read_key(struct buffer *out, struct cursor *cursor, const char *equals)
{
    struct cursor word, name;

    if (is_at_string(*cursor)) {
        if (!read_string(out, cursor))
            return false;
    } else {
        if (!cursor_take_name(&name, cursor))
            return false;
        while (*equals == ':' && cursor_take_name(&word, cursor))
            name.end = word.end;
        json_write_string_n(out, name.at, cursor_length(name));
    }
    buffer_append_byte(out, ':');
    return cursor_take(cursor, equals);
}

static bool read_value(struct buffer *out, struct cursor *cursor, int depth);

/* Of a list if EQUALS is NULL. */
static bool read_items(struct buffer *out, struct cursor *cursor, const char *equals,
                       const char *close, int depth)
{
    bool is_due = true;

    (equals ? json_begin_object : json_begin_array)(out);
    while (!cursor_take(cursor, close)) {
        if (!is_due || depth == MAX_DEPTH || (equals && !read_key(out, cursor, equals)) ||
            !read_value(out, cursor, depth + 1))
            return false;
        is_due = cursor_take(cursor, ",");
    }
    (equals ? json_end_object : json_end_array)(out);
    return true;
}

static bool read_value(struct buffer *out, struct cursor *cursor, int depth)
{
    static const char *const words[][2] = {{"True", "true"}, {"False", "false"}, {"None", "null"}};

    if (cursor_take(cursor, "{"))
        return read_items(out, cursor, ":", "}", depth);
    if (cursor_take(cursor, "[") || cursor_take(cursor, "("))
        return read_items(out, cursor, NULL, cursor->at[-1] == '[' ? "]" : ")", depth);
    if (is_at_string(*cursor))
        return read_string(out, cursor);
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (cursor_take(cursor, words[i][0])) {
            json_write_raw(out, words[i][1], strlen(words[i][1]));
            return true;
        }
    }
    return literal_read_json(out, cursor);
}

bool literal_read(struct buffer *out, struct cursor *cursor)
{
    return read_value(out, cursor, 0);
}

bool literal_read_members(struct buffer *out, struct cursor *cursor, const char *equals,
                          const char *close)
{
    return read_items(out, cursor, equals, close, 0);
}
