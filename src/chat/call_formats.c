#include "chat/call_formats.h"

#include <string.h>

#include "base/alloc.h"
#include "format/json_writer.h"

/* Returns the buffer for its arguments, which is valid until the next call is added. */
static struct buffer *add_call(struct call_reader *reader, struct cursor name)
{
    ARRAY_GROW(reader->calls, reader->capacity, reader->n_calls + 1);

    struct call *call = &reader->calls[reader->n_calls++];

    *call = (struct call){0};
    buffer_append(&call->name, name.at, cursor_length(name));
    return &call->arguments;
}

static struct json *take_json(struct cursor *cursor)
{
    struct buffer text = {0};
    struct json *value = NULL;

    if (literal_read_json(&text, cursor))
        json_parse(&value, NULL, text.data, text.length, NULL, NULL);
    buffer_free(&text);
    return value;
}

/* ARGUMENTS are an object, the JSON text of one, or absent. */
static bool write_arguments(struct buffer *out, const struct json *arguments)
{
    struct json *parsed = NULL;

    if (json_is_absent(arguments)) {
        buffer_append_string(out, "{}");
        return true;
    }
    if (arguments->type == JSON_STRING &&
        json_parse(&parsed, NULL, arguments->text, arguments->length, NULL, NULL) == 0)
        arguments = parsed;

    bool is_object = arguments->type == JSON_OBJECT;

    json_write_value(out, arguments);
    json_free(parsed);
    return is_object;
}

static bool take_json_arguments(struct call_reader *reader, struct cursor name)
{
    struct json *arguments = take_json(&reader->cursor);
    bool is_good = arguments && write_arguments(add_call(reader, name), arguments);

    json_free(arguments);
    return is_good;
}

static const struct json *arguments_of(const struct json *call)
{
    const struct json *arguments = json_get(call, "arguments");

    return arguments ? arguments : json_get(call, "parameters");
}

/* Without its arguments, an object with other keys would lose what they say. */
static bool add_json_call(struct call_reader *reader, const struct json *call)
{
    const char *name = json_c_string(json_get(call, "name"));

    return name && *name && (arguments_of(call) || call->count == 1) &&
           write_arguments(add_call(reader, (struct cursor){name, name + strlen(name)}),
                           arguments_of(call));
}

/* {"name": "f", "arguments": {...}}, or a list of such. CLOSE may be missing after a list. */
static bool read_json(struct call_reader *reader, const char *close)
{
    struct json *value = take_json(&reader->cursor);
    bool is_list = json_is(value, JSON_ARRAY);
    bool is_good = is_list ? value->count > 0 : add_json_call(reader, value);

    json_for_each (call, is_list ? value : NULL)
        is_good = is_good && add_json_call(reader, call);
    json_free(value);
    return is_good && (!close || cursor_take(&reader->cursor, close) || is_list);
}

static bool read_hermes(struct call_reader *reader)
{
    return read_json(reader, "</tool_call>");
}

static bool read_granite(struct call_reader *reader)
{
    bool is_good = read_json(reader, NULL);

    cursor_take(&reader->cursor, "<|/tool_call|>");
    return is_good;
}

static bool read_json_alone(struct call_reader *reader)
{
    return read_json(reader, NULL);
}

static bool take_llama_call(struct call_reader *reader)
{
    struct json *call = take_json(&reader->cursor);
    bool is_good = arguments_of(call) && add_json_call(reader, call);

    json_free(call);
    return is_good;
}

/* {"name": "f", "parameters": {...}}; {...} */
static bool read_llama(struct call_reader *reader)
{
    while (take_llama_call(reader)) {
        cursor_take(&reader->cursor, ";");

        struct cursor ahead = reader->cursor;

        if (!cursor_take(&ahead, "{"))
            return true;
    }
    return false;
}

static bool read_bare_llama(struct call_reader *reader)
{
    reader->cursor.at--; /* its marker is the brace */
    return read_llama(reader);
}

/* f[CALL_ID]id[ARGS]{...}, where the id may be left out */
static bool read_mistral(struct call_reader *reader)
{
    struct cursor *cursor = &reader->cursor, name, id;

    return cursor_take_name(&name, cursor) &&
           (!cursor_take(cursor, "[CALL_ID]") || cursor_take_name(&id, cursor)) &&
           cursor_take(cursor, "[ARGS]") && take_json_arguments(reader, name);
}

static bool has_type(const struct json *schema, const char *type)
{
    static const char *const unions[] = {"anyOf", "oneOf"};
    bool found = json_string_is(json_get(schema, "type"), type);

    json_for_each (item, json_get(schema, "type"))
        found |= json_string_is(item, type);
    json_for_each (item, json_get(schema, "enum"))
        found |= item->type == JSON_STRING && strcmp(type, "string") == 0;
    for (size_t i = 0; i < ARRAY_SIZE(unions); i++)
        json_for_each (branch, json_get(schema, unions[i]))
            found |= has_type(branch, type);
    return found;
}

/* The declaration of the function that the last call names, or NULL. */
static const struct json *tool_of(const struct call_reader *reader)
{
    const char *name = reader->calls[reader->n_calls - 1].name.data;

    json_for_each (tool, reader->tools) {
        const struct json *inner = json_get(tool, "function"), *function = inner ? inner : tool;

        if (json_string_is(json_get(function, "name"), name))
            return function;
    }
    return NULL;
}

/* Between tags a string has no quotes. TEXT is one if its schema says so, or if it is no other
 * value. */
static void write_tagged(struct buffer *out, const struct call_reader *reader, struct cursor key,
                         struct cursor text)
{
    const struct json *properties = json_get(json_get(tool_of(reader), "parameters"), "properties");
    const struct json *schema = json_get_n(properties, key.at, cursor_length(key));
    struct buffer value = {0};
    struct cursor rest = text;
    bool is_value = literal_read(&value, &rest) && value.data[0] != '"';

    cursor_skip_space(&rest);
    if (is_value && has_type(schema, "string"))
        is_value = strcmp(value.data, "null") == 0 && has_type(schema, "null");
    json_write_key_n(out, key.at, cursor_length(key));
    if (is_value && rest.at == rest.end)
        json_write_raw(out, value.data, value.length);
    else
        json_write_string_n(out, text.at, cursor_length(text));
    buffer_free(&value);
}

/* <function=f><parameter=a>1</parameter></function></tool_call>, each on a line of its own */
static bool read_qwen_xml(struct call_reader *reader)
{
    struct cursor *cursor = &reader->cursor, name, key, text;

    if (!cursor_take(cursor, "<function=") || !cursor_take_name(&name, cursor) ||
        !cursor_take(cursor, ">"))
        return false;

    struct buffer *arguments = add_call(reader, name);

    json_begin_object(arguments);
    while (cursor_take(cursor, "<parameter=")) {
        if (!cursor_take_until(&key, cursor, ">") ||
            !cursor_take_until(&text, cursor, "</parameter>"))
            return false;
        text.at += text.at < text.end && *text.at == '\n';
        text.end -= text.at < text.end && text.end[-1] == '\n';
        write_tagged(arguments, reader, key, text);
    }
    json_end_object(arguments);
    return cursor_take(cursor, "</function>") && cursor_take(cursor, "</tool_call>");
}

/* f<arg_key>a</arg_key><arg_value>1</arg_value></tool_call> */
static bool read_glm(struct call_reader *reader)
{
    struct cursor *cursor = &reader->cursor, name, key, text;

    if (!cursor_take_name(&name, cursor))
        return false;

    struct buffer *arguments = add_call(reader, name);

    json_begin_object(arguments);
    while (cursor_take(cursor, "<arg_key>")) {
        if (!cursor_take_until(&key, cursor, "</arg_key>") || !cursor_take(cursor, "<arg_value>") ||
            !cursor_take_until(&text, cursor, "</arg_value>"))
            return false;
        write_tagged(arguments, reader, key, text);
    }
    json_end_object(arguments);

    /* One word between the tags is a call only if there is a tool of that name. */
    return cursor_take(cursor, "</tool_call>") &&
           (arguments->length > strlen("{}") || tool_of(reader));
}

/* call:f{a:1,b:<|"|>text<|"|>}<tool_call|> */
static bool read_gemma(struct call_reader *reader)
{
    struct cursor *cursor = &reader->cursor, name;

    return cursor_take(cursor, "call:") && cursor_take_name(&name, cursor) &&
           cursor_take(cursor, "{") &&
           literal_read_members(add_call(reader, name), cursor, ":", "}") &&
           cursor_take(cursor, "<tool_call|>");
}

/* f(a=1, b="text")</function_calls>, with a line for each call */
static bool read_olmo(struct call_reader *reader)
{
    struct cursor *cursor = &reader->cursor, name;

    do {
        if (!cursor_take_name(&name, cursor) || !cursor_take(cursor, "(") ||
            !literal_read_members(add_call(reader, name), cursor, "=", ")"))
            return false;
    } while (!cursor_take(cursor, "</function_calls>"));
    return true;
}

static bool take_channel(struct cursor *cursor)
{
    struct cursor name;

    return cursor_take(cursor, "<|channel|>") && cursor_take_name(&name, cursor);
}

/* f<|channel|>commentary <|constrain|>json<|message|>{...}<|call|>, of which the channel may have
 * come before, and only the message is needed */
static bool read_recipient(struct call_reader *reader)
{
    struct cursor *cursor = &reader->cursor, name, type;

    if (!cursor_take_name(&name, cursor))
        return false;
    take_channel(cursor);
    cursor_take(cursor, "<|constrain|>");
    cursor_take_name(&type, cursor);
    if (!cursor_take(cursor, "<|message|>") || !take_json_arguments(reader, name))
        return false;
    cursor_take(cursor, "<|call|>");
    return true;
}

static bool read_channel(struct call_reader *reader)
{
    struct cursor name;

    return cursor_take_name(&name, &reader->cursor) &&
           cursor_take(&reader->cursor, "to=functions.") && read_recipient(reader);
}

static bool read_turn(struct call_reader *reader)
{
    take_channel(&reader->cursor);
    return cursor_take(&reader->cursor, "to=functions.") && read_recipient(reader);
}

/* <｜tool▁call▁begin｜>function<｜tool▁sep｜>f ```json {...} ```<｜tool▁call▁end｜>, for each call
 */
static bool read_deepseek(struct call_reader *reader)
{
    struct cursor *cursor = &reader->cursor, name;

    do {
        if (!cursor_take(cursor, "<｜tool▁call▁begin｜>function<｜tool▁sep｜>") ||
            !cursor_take_name(&name, cursor) || !cursor_take(cursor, "```json") ||
            !take_json_arguments(reader, name) || !cursor_take(cursor, "```<｜tool▁call▁end｜>"))
            return false;
    } while (!cursor_take(cursor, "<｜tool▁calls▁end｜>") && cursor->at < cursor->end);
    return true;
}

const struct call_format call_formats[] = {
    {"<tool_call>", read_hermes},
    {"<tool_call>", read_qwen_xml},
    {"<tool_call>", read_glm},
    {"[TOOL_CALLS]", read_json_alone, .has_short_id = true},
    {"[TOOL_CALLS]", read_mistral, .has_short_id = true},
    {"<|python_tag|>", read_llama},
    {"{", read_bare_llama, .is_bare = true},
    {"<|tool_call|>", read_granite},
    {"<|tool_call>", read_gemma},
    {"<function_calls>", read_olmo},
    {"<|start|>assistant", read_turn},
    {"<|channel|>", read_channel},
    {"to=functions.", read_recipient},
    {"<｜tool▁calls▁begin｜>", read_deepseek},
    {0},
};
