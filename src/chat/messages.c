#include "chat/messages.h"

#include <string.h>

#include "jinja/jinja.h"

/* That of transformers: a template could notice any other. Its last space shows whether the
 * template trims the message. */
static const char marker[] = "CONTINUE_FINAL_MESSAGE_TAG ";

struct json chat_member(const char *key, struct json value)
{
    value.key = key;
    value.key_length = strlen(key);
    return value;
}

static struct json new_string(const char *text, size_t length)
{
    return (struct json){.type = JSON_STRING, .text = text, .length = length};
}

static struct json new_container(enum json_type type, const struct json *items, size_t count)
{
    return (struct json){.type = type, .text = "", .items = items, .count = count};
}

static struct json new_message(struct arena *arena, const char *role, const char *content,
                               size_t length)
{
    struct json *members = arena_array(arena, 2, sizeof *members);

    members[0] = chat_member("role", new_string(role, strlen(role)));
    members[1] = chat_member("content", new_string(content, length));
    return new_container(JSON_OBJECT, members, 2);
}

static const struct json *find_reasoning(const struct json *message)
{
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (!json_is_absent(json_get(message, names[i])))
            return json_get(message, names[i]);
    return NULL;
}

/* Null members are left out, and reasoning is offered under both names that templates read. Of two
 * members with one name, the first gives the place and the last the value. */
static struct json adjust_message(struct arena *arena, const struct json *message)
{
    const struct json *reasoning = find_reasoning(message);
    struct json *members = arena_array(arena, message->count + 2, sizeof *members);
    size_t count = 0;

    if (reasoning)
        members[count++] = chat_member("thinking", *reasoning);
    json_for_each (member, message)
        if (member->type != JSON_NULL)
            members[count++] = *member;
    if (reasoning)
        members[count++] = chat_member("reasoning_content", *reasoning);
    return new_container(JSON_OBJECT, members, count);
}

int chat_check_objects(const struct json *value, const char *name, struct error *err)
{
    if (!json_is_absent(value) && value->type != JSON_ARRAY)
        return error_set(err, STATUS_DATA, "'%s' is %s, not a list of objects", name,
                         json_describe(value));
    json_for_each (item, value)
        if (item->type != JSON_OBJECT)
            return error_set(err, STATUS_DATA, "%s[%td] is %s, not an object", name,
                             item - value->items, json_describe(item));
    return 0;
}

/* Most templates would pass over a message without a role in silence. */
static int check_messages(const struct json *messages, struct error *err)
{
    if (chat_check_objects(messages, "messages", err) < 0)
        return -1;
    if (messages->count == 0)
        return error_set(err, STATUS_DATA, "'messages' holds no message");
    json_for_each (message, messages)
        if (!json_is(json_get(message, "role"), JSON_STRING))
            return error_set(err, STATUS_DATA,
                             "messages[%td] has no 'role' string; write a message as "
                             "{\"role\": \"user\", \"content\": \"...\"}",
                             message - messages->items);
    return 0;
}

/* Gives *CONTAINER items of its own, and returns the copy of ITEM among them. */
static struct json *edit_item(struct arena *arena, struct json *container, const struct json *item)
{
    struct json *items = arena_memdup(arena, container->items, container->count * sizeof *items);
    ptrdiff_t position = item - container->items;

    container->items = items;
    return &items[position];
}

/* The content of MESSAGE, or the last text among its parts, ready to be changed; else NULL. */
static struct json *edit_final_text(struct arena *arena, struct json *message)
{
    const struct json *found = json_get(message, "content");
    struct json *content = found ? edit_item(arena, message, found) : NULL;

    for (size_t i = json_is(content, JSON_ARRAY) ? content->count : 0; i-- > 0;) {
        found = json_get(&content->items[i], "text");
        if (found)
            return edit_item(arena, edit_item(arena, content, &content->items[i]), found);
    }
    return content;
}

static int mark_final_text(struct chat_messages *out, struct arena *arena, struct json *message,
                           struct error *err)
{
    struct json *text = edit_final_text(arena, message);

    if (!json_is(text, JSON_STRING))
        return error_set(err, STATUS_DATA, "the final message has no text to continue");

    char *marked = arena_alloc(arena, text->length + sizeof marker);

    out->continued = arena_memdup(arena, text, sizeof *text);
    memcpy(mempcpy(marked, text->text, text->length), marker, sizeof marker);
    text->text = marked;
    text->length += strlen(marker);
    return 0;
}

int chat_messages_prepare(struct chat_messages *out, struct arena *arena,
                          const struct chat_input *input, const char *system, bool continues,
                          struct error *err)
{
    const struct json *given = input->messages;

    if (given && check_messages(given, err) < 0)
        return -1;

    struct json *messages = arena_array(arena, json_count(given) + 2, sizeof *messages);
    size_t count = 0;

    if (system && !json_string_is(json_get(json_at(given, 0), "role"), "system"))
        messages[count++] = new_message(arena, "system", system, strlen(system));
    if (!given)
        messages[count++] = new_message(arena, "user", input->prompt, input->prompt_length);
    json_for_each (message, given)
        messages[count++] = adjust_message(arena, message);
    *out =
        (struct chat_messages){chat_member("messages", new_container(JSON_ARRAY, messages, count))};
    return continues ? mark_final_text(out, arena, &messages[count - 1], err) : 0;
}

static const char *find_last_marker(const char *text, size_t length)
{
    size_t n_marker = strlen(marker) - 1;

    for (size_t end = length; end >= n_marker; end--)
        if (memcmp(text + end - n_marker, marker, n_marker) == 0)
            return text + end - n_marker;
    return NULL;
}

int chat_messages_cut(struct buffer *text, size_t start, const struct chat_messages *messages,
                      struct error *err)
{
    const char *prompt = buffer_string(text) + start;
    size_t length = text->length - start;
    const char *end = find_last_marker(prompt, length);
    const struct json *continued = messages->continued;
    size_t n_core = jinja_trimmed_end(continued->text, continued->length);
    size_t n_leading = jinja_trimmed_start(continued->text, n_core);

    if (!end || !memmem(prompt, length, continued->text + n_leading, n_core - n_leading))
        return error_set(err, STATUS_DATA,
                         "the template leaves out or changes the final message, so it cannot be "
                         "continued");
    length = (size_t)(end - prompt);
    if (strncmp(end, marker, strlen(marker)) != 0)
        length = jinja_trimmed_end(prompt, length);
    buffer_truncate(text, start + length);
    return 0;
}
