/* The fields of a record that data sets and tables store as JSON text. */
#include <strings.h>

#include "format/json_writer.h"
#include "prompt/request_build.h"

/* Outside a table some are never text, and so a string there is a mistake to report. */
static const struct packed_field {
    const char *name;
    enum json_type type;
    bool only_in_tables;
} packed_fields[] = {
    {"messages", JSON_ARRAY},          {"conversations", JSON_ARRAY},
    {"conversation", JSON_ARRAY},      {"tools", JSON_ARRAY},
    {"documents", JSON_ARRAY},         {"chat_template_kwargs", JSON_OBJECT},
    {"prompt_ids", JSON_ARRAY, true},  {"continuation_ids", JSON_ARRAY, true},
    {"choices", JSON_ARRAY, true},     {"params", JSON_OBJECT, true},
    {"max_tokens", JSON_NUMBER, true},
};

/* The field that the user named as the prompt is text, unless it is a usual one for messages. */
static const struct packed_field *find_packing(const struct json *member, bool is_table_row,
                                               const char *prompt_field)
{
    if (!json_is(member, JSON_STRING) ||
        (prompt_field && !strcasecmp(member->key, prompt_field) &&
         !prompt_knows_column(member->key, member->key_length, NULL)))
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(packed_fields); i++)
        if (!strcasecmp(member->key, packed_fields[i].name) &&
            (is_table_row || !packed_fields[i].only_in_tables))
            return &packed_fields[i];
    return NULL;
}

/* An empty cell is how a table says that a row has no such prompt or answer. */
static bool is_missing(const struct json *member, const char *prompt_field)
{
    return json_string_is(member, "") &&
           (prompt_knows_column(member->key, member->key_length, prompt_field) ||
            !strcasecmp(member->key, "continuation") || !strcasecmp(member->key, "completion"));
}

/* Appends MEMBER as the value that it spells, or as null if it is empty; else as it is. */
static void write_unpacked(struct buffer *out, const struct json *member,
                           const struct packed_field *field)
{
    static const struct json_options options = {.nonfinite_as_null = true};
    struct json *value = NULL;

    json_parse(&value, NULL, member->text, member->length, &options, NULL);
    if (member->length == 0 || json_is(value, field->type) || json_is(value, JSON_NULL)) {
        json_write_key(out, field->name);
        json_write_value(out, value);
    } else {
        json_write_member(out, member);
    }
    json_free(value);
}

static void rewrite(struct json **record, bool is_table_row, const char *prompt_field)
{
    static const struct json_options options = {.max_depth = JSON_MAX_DEPTH};
    struct buffer text = {0};
    struct json *unpacked;

    json_begin_object(&text);
    json_for_each (member, *record) {
        const struct packed_field *field = find_packing(member, is_table_row, prompt_field);

        if (field)
            write_unpacked(&text, member, field);
        else if (is_table_row && is_missing(member, prompt_field))
            json_member_null(&text, member->key);
        else
            json_write_member(&text, member);
    }
    json_end_object(&text);
    if (json_parse(&unpacked, NULL, text.data, text.length, &options, NULL) == 0) {
        json_free(*record);
        *record = unpacked;
    }
    buffer_free(&text);
}

bool record_unpack(struct json **record, bool is_table_row, const char *prompt_field)
{
    bool has_text = false, needs_table = false;

    json_for_each (member, json_is(*record, JSON_OBJECT) ? *record : NULL) {
        const struct packed_field *field = find_packing(member, is_table_row, prompt_field);

        has_text |= field != NULL;
        needs_table |=
            field ? field->only_in_tables : is_table_row && is_missing(member, prompt_field);
    }
    if (has_text || needs_table)
        rewrite(record, is_table_row, prompt_field);
    return needs_table;
}
