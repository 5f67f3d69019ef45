/* Receipts for people: the banner, and what sets two jobs apart. */
#include "stream/receipt.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "format/json_writer.h"

enum {
    LABEL_COLUMNS = 12,
    BANNER_COLUMNS = 100,
};

static struct json *parse_or_null(const char *text)
{
    struct json *root;

    return json_parse(&root, NULL, text, strlen(text), NULL, NULL) < 0 ? NULL : root;
}

static void append_value(struct buffer *text, const struct json *value)
{
    struct buffer json = {0};

    if (json_is(value, JSON_STRING)) {
        utf8_escape(text, value->text, value->length, false);
        return;
    }
    json_write_value(&json, value);
    utf8_escape(text, json.data, json.length, false);
    buffer_free(&json);
}

/* NAME=VALUE for each member, wrapped under the first. */
static void append_members(struct buffer *text, const struct json *object)
{
    struct buffer item = {0};
    size_t column = LABEL_COLUMNS;

    json_for_each (member, object) {
        buffer_clear(&item);
        utf8_escape(&item, member->key, member->key_length, false);
        buffer_append_byte(&item, '=');
        append_value(&item, member);
        if (column > LABEL_COLUMNS && column + 1 + item.length > BANNER_COLUMNS) {
            buffer_printf(text, "\n%*s", LABEL_COLUMNS, "");
            column = LABEL_COLUMNS;
        } else if (column > LABEL_COLUMNS) {
            buffer_append_byte(text, ' ');
            column++;
        }
        buffer_append(text, item.data, item.length);
        column += item.length;
    }
    buffer_free(&item);
}

void receipt_banner(struct buffer *text, const struct receipt *receipt)
{
    struct buffer line = {0};

    receipt_write(&line, receipt);

    struct json *row = parse_or_null(line.data);

    assert(row && "the receipt's JSON texts are valid");
    json_for_each (member, row) {
        if (json_key_is(member, "row_type"))
            continue;
        buffer_printf(text, "%-*s ", LABEL_COLUMNS - 1, member->key);
        if (json_is(member, JSON_OBJECT))
            append_members(text, member);
        else
            append_value(text, member);
        buffer_append_byte(text, '\n');
    }
    json_free(row);
    buffer_free(&line);
}

static void compare(struct buffer *notes, const char *name, const char *found, const char *wanted)
{
    if (strcmp(found, wanted) != 0)
        buffer_printf(notes, "%s%s is %s, not %s", notes->length ? ", and " : "", name, found,
                      wanted);
}

static void compare_option(struct buffer *notes, const char *name, const struct json *found,
                           const struct json *wanted)
{
    struct buffer found_text = {0};
    struct buffer wanted_text = {0};

    json_write_value(&found_text, found);
    json_write_value(&wanted_text, wanted);
    compare(notes, name, found_text.data, wanted_text.data);
    buffer_free(&found_text);
    buffer_free(&wanted_text);
}

/* Of a repeated key, the member that counts. */
static const struct json *namesake(const struct json *options, const struct json *option)
{
    return json_get_n(options, option->key, option->key_length);
}

/* An option that one receipt lacks has its default there, and shows as null. */
static void compare_options(struct buffer *notes, const char *found_text, const char *wanted_text,
                            bool (*may_differ)(const char *option))
{
    struct json *found = parse_or_null(found_text);
    struct json *wanted = parse_or_null(wanted_text);

    json_for_each (option, wanted)
        if (!may_differ || !may_differ(option->key))
            compare_option(notes, option->key, namesake(found, option), namesake(wanted, option));
    json_for_each (option, found)
        if (!namesake(wanted, option))
            compare_option(notes, option->key, option, NULL);
    json_free(found);
    json_free(wanted);
}

int receipt_check_kin(const struct receipt *found, const struct receipt *wanted,
                      bool (*may_differ)(const char *option), struct error *err)
{
    struct buffer notes = {0};

    compare(&notes, "the checkpoint's fingerprint", found->checkpoint.fingerprint,
            wanted->checkpoint.fingerprint);
    compare(&notes, "tokenizer", found->tokenizer, wanted->tokenizer);
    compare(&notes, "numerics", found->numerics, wanted->numerics);
    compare_options(&notes, found->sampling, wanted->sampling, may_differ);
    if (notes.length == 0 && !may_differ)
        compare(&notes, "its digest", found->job, wanted->job);

    int result = notes.length ? error_set(err, STATUS_DATA, "another job (%s)", notes.data) : 0;

    buffer_free(&notes);
    return result;
}

int receipt_check_job(const struct receipt *found, const struct receipt *wanted, struct error *err)
{
    return receipt_check_kin(found, wanted, NULL, err);
}
