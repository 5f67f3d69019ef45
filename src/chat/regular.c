#include "chat/regular.h"

#include <string.h>
#include <strings.h>

#include "chat/chat.h"
#include "chat/tree.h"

/* ShareGPT's speakers, with those that LLaMA-Factory adds for tools. */
static const struct {
    const char *from, *role;
} speakers[] = {
    {"system", "system"},       {"human", "user"},
    {"user", "user"},           {"gpt", "assistant"},
    {"chatgpt", "assistant"},   {"bard", "assistant"},
    {"bing", "assistant"},      {"model", "assistant"},
    {"assistant", "assistant"}, {"function_call", "assistant"},
    {"observation", "tool"},    {"function_response", "tool"},
    {"tool", "tool"},
};

static const char *role_of(const struct json *message)
{
    const char *from = json_c_string(json_get(message, "from"));

    if (json_is(json_get(message, "role"), JSON_STRING))
        return json_get(message, "role")->text;
    for (size_t i = 0; from && i < ARRAY_SIZE(speakers); i++)
        if (strcasecmp(from, speakers[i].from) == 0)
            return speakers[i].role;
    return NULL;
}

bool chat_is_from(const struct json *message, const char *role)
{
    const char *own = role_of(message);

    return own && strcmp(own, role) == 0;
}

/* JSON Schema itself has null only as a value that a parameter may take. */
static bool has_padding(const struct json *schema)
{
    if (json_key_is(schema, "default") || json_key_is(schema, "const") ||
        json_key_is(schema, "examples") || json_key_is(schema, "example"))
        return false;
    json_for_each (item, schema)
        if (has_padding(item))
            return true;
    return schema->key && schema->type == JSON_NULL;
}

bool regular_is_padded(const struct json *messages, const struct json *tools)
{
    /* An API's reply may have null for its calls, but no API puts that on the user's message. */
    json_for_each (message, messages)
        if (json_is(json_get(message, "tool_calls"), JSON_NULL) &&
            !json_string_is(json_get(message, "role"), "assistant"))
            return true;
    json_for_each (tool, tools)
        if (has_padding(tool))
            return true;
    return false;
}

static struct json c_string(const char *text)
{
    return tree_string(text, strlen(text));
}

/* A call of ShareGPT is the JSON text of {"name", "arguments"}, or of a list of those. */
static int read_calls(struct json *out, struct arena *arena, const struct json *text,
                      struct error *err)
{
    struct json found;

    if (!tree_parse(&found, arena, text, JSON_OBJECT) &&
        !tree_parse(&found, arena, text, JSON_ARRAY))
        return error_set(err, STATUS_DATA, "the 'value' of a function_call is not JSON text");

    size_t count = found.type == JSON_ARRAY ? found.count : 1;
    struct json *calls = arena_array(arena, count, sizeof *calls);

    for (size_t i = 0; i < count; i++) {
        calls[i] =
            tree_with(arena, tree_container(JSON_OBJECT, NULL, 0), "type", c_string("function"));
        calls[i] = tree_with(arena, calls[i], "function",
                             found.type == JSON_ARRAY ? found.items[i] : found);
    }
    *out = tree_container(JSON_ARRAY, calls, count);
    return 0;
}

/* Most templates would pass over a message without a role in silence.  "from" and "value" stay,
 * for the templates that were written for them. */
static int give_role(struct json *message, struct arena *arena, struct error *err)
{
    const char *role = role_of(message);
    const char *from = json_c_string(json_get(message, "from"));
    const struct json *value = json_get(message, "value");
    struct json calls;

    if (json_is(json_get(message, "role"), JSON_STRING))
        return 0;
    if (!role && from)
        return error_set(err, STATUS_DATA, "'from' is '%.40s', not human, gpt, system or tool",
                         from);
    if (!role)
        return error_set(err, STATUS_DATA,
                         "no 'role' string; write a message as {\"role\": \"user\", "
                         "\"content\": \"...\"}");
    *message = tree_with(arena, *message, "role", c_string(role));
    if (from && strcasecmp(from, "function_call") == 0) {
        if (read_calls(&calls, arena, value, err) < 0)
            return -1;
        *message = tree_with(arena, *message, "tool_calls", calls);
    } else if (value) {
        *message = tree_with(arena, *message, "content", *value);
    } else if (!json_get(message, "content") && !json_get(message, "tool_calls")) {
        return error_set(err, STATUS_DATA, "'from' without a 'value'");
    }
    return 0;
}

static const struct json *find_reasoning(const struct json *message)
{
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (!json_is_absent(json_get(message, names[i])))
            return json_get(message, names[i]);
    return NULL;
}

/* Many templates take a message that has the member for one that calls. */
static bool is_without_calls(const struct json *member)
{
    return json_key_is(member, "tool_calls") &&
           (json_string_is(member, "") || json_string_is(member, "[]") ||
            (member->type == JSON_ARRAY && member->count == 0));
}

/* As in transformers, null members are left out, and reasoning is offered under both names that
 * templates read. Of two members with one name, the first gives the place and the last the value.
 */
static struct json adjust_members(struct arena *arena, const struct json *message)
{
    const struct json *reasoning = find_reasoning(message);
    struct json *members = arena_array(arena, message->count + 2, sizeof *members);
    size_t count = 0;

    if (reasoning)
        members[count++] = tree_member("thinking", *reasoning);
    json_for_each (member, message)
        if (member->type != JSON_NULL && !is_without_calls(member))
            members[count++] = *member;
    if (reasoning)
        members[count++] = tree_member("reasoning_content", *reasoning);
    return tree_container(JSON_OBJECT, members, count);
}

/* FUNCTION is an object with a call's name and arguments. */
static struct json adjust_function(const struct regular *regular, struct json function)
{
    const struct json *text = json_get(&function, "arguments");
    struct json arguments = tree_container(JSON_OBJECT, NULL, 0);

    if (regular->forms->takes_argument_text ||
        (!json_string_is(text, "") && !tree_parse(&arguments, regular->arena, text, JSON_OBJECT)))
        return function;
    return tree_with(regular->arena, function, "arguments", arguments);
}

static void adjust_calls(struct json *message, const struct regular *regular)
{
    struct arena *arena = regular->arena;
    const struct json *given = json_get(message, "tool_calls");
    struct json list;

    if (json_is(given, JSON_ARRAY))
        list = regular->is_padded ? tree_without_nulls(arena, *given) : *given;
    else if (!tree_parse(&list, arena, given, JSON_ARRAY))
        return;

    struct json *calls = arena_array(arena, list.count, sizeof *calls);

    for (size_t i = 0; i < list.count; i++) {
        const struct json *function = json_get(&list.items[i], "function");

        calls[i] = function ? tree_with(arena, list.items[i], "function",
                                        adjust_function(regular, *function))
                            : adjust_function(regular, list.items[i]);
    }
    *message =
        tree_with(arena, *message, "tool_calls", tree_container(JSON_ARRAY, calls, list.count));
}

static enum chat_speaker speaker_of(const char *role)
{
    if (!strcmp(role, "system") || !strcmp(role, "developer"))
        return SPEAKER_SYSTEM;
    if (!strcmp(role, "tool") || !strcmp(role, "ipython") || !strcmp(role, "function"))
        return SPEAKER_TOOL;
    return strcmp(role, "assistant") == 0 ? SPEAKER_ASSISTANT : SPEAKER_USER;
}

/* The text of PART, or NULL if it is something else.  A tool's result may be any list, so there a
 * part has to say that it is text. */
static const struct json *text_of(const struct json *part, enum chat_speaker speaker)
{
    const struct json *type = json_get(part, "type");
    const struct json *text = json_is(part, JSON_STRING) ? part : json_get(part, "text");
    bool is_text = json_string_is(type, "text") || json_string_is(type, "input_text") ||
                   json_string_is(type, "output_text") ||
                   (json_is_absent(type) && speaker != SPEAKER_TOOL);

    return is_text && json_is(text, JSON_STRING) ? text : NULL;
}

static bool holds_parts(const struct json *content, enum chat_speaker speaker)
{
    if (!json_is(content, JSON_ARRAY))
        return false;
    json_for_each (part, content)
        if (text_of(part, speaker) || (speaker != SPEAKER_TOOL && json_get(part, "type")))
            return true;
    return content->count == 0 && speaker != SPEAKER_TOOL;
}

/* For a template that takes parts: each text as {"type": "text", "text": ...}. */
static struct json spell_parts(struct arena *arena, const struct json *content,
                               enum chat_speaker speaker)
{
    struct json *parts = arena_array(arena, content->count, sizeof *parts);

    for (size_t i = 0; i < content->count; i++) {
        const struct json *part = &content->items[i], *text = text_of(part, speaker);

        parts[i] = part == text
                       ? tree_with(arena, tree_container(JSON_OBJECT, NULL, 0), "text", *text)
                       : tree_without_nulls(arena, *part);
        if (text)
            parts[i] = tree_with(arena, parts[i], "type", c_string("text"));
    }
    return tree_container(JSON_ARRAY, parts, content->count);
}

static int join_parts(struct json *out, struct arena *arena, const struct json *content,
                      enum chat_speaker speaker, struct error *err)
{
    size_t length = 0;

    json_for_each (part, content) {
        const char *type = json_c_string(json_get(part, "type"));

        if (!text_of(part, speaker))
            return error_set(err, STATUS_DATA,
                             "a part is not text (%.40s), and the template takes only text",
                             type ? type : json_describe(part));
        length += text_of(part, speaker)->length;
    }

    char *end = arena_alloc(arena, length + 1);

    *out = tree_string(end, length);
    json_for_each (part, content)
        end = mempcpy(end, text_of(part, speaker)->text, text_of(part, speaker)->length);
    return 0;
}

static int adjust_content(struct json *message, const struct regular *regular, struct error *err)
{
    const struct chat_forms *forms = regular->forms;
    const struct json *content = json_get(message, "content");
    enum chat_speaker speaker = speaker_of(json_get(message, "role")->text);
    enum chat_blank blank =
        json_get(message, "tool_calls") ? forms->blank_beside_calls : forms->blank[speaker];
    struct json adjusted;

    if (!content && blank != BLANK_ABSENT)
        adjusted = blank == BLANK_EMPTY ? c_string("") : tree_container(JSON_NULL, NULL, 0);
    else if (!holds_parts(content, speaker))
        return 0;
    else if (forms->takes_parts[speaker])
        adjusted = spell_parts(regular->arena, content, speaker);
    else if (join_parts(&adjusted, regular->arena, content, speaker, err) < 0)
        return -1;
    *message = tree_with(regular->arena, *message, "content", adjusted);
    return 0;
}

int regular_message(struct json *out, const struct regular *regular, const struct json *message,
                    struct error *err)
{
    *out = adjust_members(regular->arena, message);
    if (give_role(out, regular->arena, err) < 0)
        return -1;
    if (json_string_is(json_get(out, "role"), "developer") && !regular->forms->takes_developer)
        *out = tree_with(regular->arena, *out, "role", c_string("system"));
    adjust_calls(out, regular);
    return adjust_content(out, regular, err);
}
