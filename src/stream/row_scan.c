/* Finds the parts of a row in its text.  Rows are copied rather than rebuilt, so that keys which
 * this version does not know travel on, and no tree is built for their long arrays. */
#include "stream/row.h"

#include <string.h>

#include "format/json.h"

/* The members that matter here, as JSON text. */
struct members {
    struct row_span row_type, index, sample, rid, request, finish_reason, input;
};

struct cursor {
    const char *at, *end;
};

static bool span_is(struct row_span span, const char *text)
{
    return span.text && span.length == strlen(text) && memcmp(span.text, text, span.length) == 0;
}

static bool is_string(struct row_span span)
{
    return span.text && span.text[0] == '"';
}

static void skip_white_space(struct cursor *cursor)
{
    while (cursor->at < cursor->end && *cursor->at && strchr(" \t\r\n", *cursor->at))
        cursor->at++;
}

static bool take_byte(struct cursor *cursor, char byte)
{
    skip_white_space(cursor);
    if (cursor->at == cursor->end || *cursor->at != byte)
        return false;
    cursor->at++;
    return true;
}

static bool take_value(struct row_span *out, struct cursor *cursor)
{
    static const struct json_options options = {.max_depth = JSON_MAX_DEPTH};

    skip_white_space(cursor);
    out->text = cursor->at;
    if (json_scan(&out->length, NULL, cursor->at, cursor->end - cursor->at, &options, NULL) < 0)
        return false;
    cursor->at += out->length;
    return true;
}

static void keep_member(struct members *members, struct row_span key, struct row_span value)
{
    if (span_is(key, "\"row_type\""))
        members->row_type = value;
    else if (span_is(key, "\"index\""))
        members->index = value;
    else if (span_is(key, "\"sample\""))
        members->sample = value;
    else if (span_is(key, "\"rid\""))
        members->rid = value;
    else if (span_is(key, "\"request\""))
        members->request = value;
    else if (span_is(key, "\"finish_reason\""))
        members->finish_reason = value;
    else if (span_is(key, "\"input\""))
        members->input = value;
}

static bool find_members(struct members *members, struct cursor cursor)
{
    if (!take_byte(&cursor, '{'))
        return false;
    do {
        struct row_span key, value;

        if (!take_value(&key, &cursor) || !is_string(key) || !take_byte(&cursor, ':') ||
            !take_value(&value, &cursor))
            return false;
        keep_member(members, key, value);
    } while (take_byte(&cursor, ','));
    if (!take_byte(&cursor, '}'))
        return false;
    skip_white_space(&cursor);
    return cursor.at == cursor.end;
}

static enum row_type find_type(struct row_span name)
{
    static const char *const names[ROW_OTHER] = {
        [ROW_COMPLETION] = "\"completion\"",
        [ROW_SCORE] = "\"score\"",
        [ROW_CLASSIFICATION] = "\"classification\"",
        [ROW_ERROR] = "\"error\"",
        [ROW_RECEIPT] = "\"receipt\"",
        [ROW_SUMMARY] = "\"summary\"",
    };
    enum row_type type = 0;

    while (type < ROW_OTHER && !span_is(name, names[type]))
        type++;
    return type;
}

static bool parse_count(uint64_t *out, struct row_span digits)
{
    *out = 0;
    for (size_t i = 0; i < digits.length; i++) {
        char digit = digits.text[i];

        if (digit < '0' || digit > '9' || __builtin_mul_overflow(*out, 10, out) ||
            __builtin_add_overflow(*out, digit - '0', out))
            return false;
    }
    return digits.length > 0;
}

/* Returns the name of a key that is missing or wrong, or NULL. */
static const char *read_parts(struct row *row, const struct members *members)
{
    uint64_t sample;

    if (!parse_count(&row->index, members->index))
        return "index";
    if (row->type == ROW_ERROR && span_is(members->sample, "null"))
        row->sample = ROW_NO_SAMPLE;
    else if (parse_count(&sample, members->sample) && sample <= INT64_MAX)
        row->sample = (int64_t)sample;
    else
        return "sample";
    row->input = members->input;
    if (!row->input.text)
        return "input";
    if (row->type == ROW_ERROR)
        return NULL;
    row->rid = members->rid;
    row->request = members->request;
    row->hit_length = span_is(members->finish_reason, "\"length\"");
    if (!is_string(row->rid))
        return "rid";
    return is_string(row->request) ? NULL : "request";
}

int row_scan(struct row *out, const char *line, size_t length, struct error *err)
{
    struct members members = {0};

    *out = (struct row){.type = ROW_OTHER, .line = {line, length}};
    if (!find_members(&members, (struct cursor){line, line + length}))
        return error_set(err, STATUS_DATA, "the line is not a whole JSON row");
    out->type = find_type(members.row_type);
    if (!row_is_result(out))
        return 0;

    const char *bad_key = read_parts(out, &members);

    return bad_key ? error_set(err, STATUS_DATA, "the row has no valid \"%s\"", bad_key) : 0;
}

int row_compare(const struct row *a, const struct row *b)
{
    if (a->index != b->index)
        return a->index < b->index ? -1 : 1;
    return (a->sample > b->sample) - (a->sample < b->sample);
}

bool row_answers(const struct row *row, const char *request)
{
    size_t length = strlen(request);

    return row->request.length == length + 2 && memcmp(row->request.text + 1, request, length) == 0;
}
