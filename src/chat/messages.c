#include "chat/messages.h"

#include <string.h>

#include "chat/tree.h"
#include "jinja/jinja.h"

/* That of transformers: a template could notice any other. Its last space shows whether the
 * template trims the message. */
static const char marker[] = "CONTINUE_FINAL_MESSAGE_TAG ";

int chat_check_objects(const struct json *value, const char *name, struct error *err)
{
    if (json_is(value, JSON_STRING))
        return error_set(err, STATUS_DATA,
                         "'%s' is a string, and not the JSON text of a list; from Python, write it "
                         "with json.dumps",
                         name);
    if (!json_is_absent(value) && value->type != JSON_ARRAY)
        return error_set(err, STATUS_DATA, "'%s' is %s, not a list of objects", name,
                         json_describe(value));
    json_for_each (item, value)
        if (item->type != JSON_OBJECT)
            return error_set(err, STATUS_DATA, "%s[%td] is %s, not an object", name,
                             item - value->items, json_describe(item));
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

/* The content of the system message for a conversation that opens with none; false if none. */
static bool find_system(struct json *out, const struct chat_input *input, const char *option)
{
    const struct json *own = input->system;
    bool has_own = (json_is(own, JSON_STRING) && own->length > 0) ||
                   (json_is(own, JSON_ARRAY) && json_get(json_at(own, 0), "text"));

    if (has_own || option)
        *out = has_own ? *own : tree_string(option, strlen(option));
    return has_own || option;
}

int chat_messages_prepare(struct chat_messages *out, const struct regular *regular,
                          const struct chat_input *input, const char *system, bool continues,
                          struct error *err)
{
    struct arena *arena = regular->arena;
    const struct json *given = input->messages;

    if (chat_check_objects(given, "messages", err) < 0)
        return -1;
    if (given && given->count == 0)
        return error_set(err, STATUS_DATA, "'messages' holds no message");

    size_t count = given ? given->count : 1;
    struct json *room = arena_array(arena, count + 1, sizeof *room);
    struct json *messages = room + 1;
    struct json content;

    if (!given)
        messages[0] = tree_message(arena, "user", tree_string(input->prompt, input->prompt_length));
    for (size_t i = 0; i < json_count(given); i++)
        if (regular_message(&messages[i], regular, &given->items[i], err) < 0)
            return error_prefix(err, "messages[%zu]", i);
    if (!json_string_is(json_get(messages, "role"), "system") &&
        find_system(&content, input, system)) {
        struct json message = tree_message(arena, "system", content);

        messages = room;
        count++;
        if (regular_message(messages, regular, &message, err) < 0)
            return error_prefix(err, "system");
    }
    *out = (struct chat_messages){
        tree_member("messages", tree_container(JSON_ARRAY, messages, count))};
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
