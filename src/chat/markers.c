#include "chat/markers.h"

#include <ctype.h>
#include <string.h>

#include "chat/tree.h"
#include "format/json_writer.h"

static const struct markers usual = {"<think>", "</think>"};

/* Many templates drop the thinking of a finished turn, and so cannot be made to show it. These are
 * known by a piece of their source. */
static const struct {
    const char *sign;
    struct markers markers;
} known[] = {
    {"<|channel|>", {"<|channel|>analysis<|message|>", "<|end|><|start|>assistant", true, true}},
    {"<|channel>", {"<|channel>thought", "<channel|>", true}},
    {"[THINK]", {"[THINK]", "[/THINK]", true}},
    {"<think>", {"<think>", "</think>", true}},
    {"</think>", {"<think>", "</think>", true}},
};

static bool set_marker(char out[MARKER_SIZE], const char *text, size_t length)
{
    if (length == 0 || length >= MARKER_SIZE || memchr(text, '\0', length))
        return false;
    memcpy(out, text, length);
    out[length] = '\0';
    return true;
}

static const char *trimmed_end(const char *start, const char *end)
{
    while (end > start && isspace((unsigned char)end[-1]))
        end--;
    return end;
}

/* The tag, <so> or [so], that ends the text from START to END. */
static bool set_last_tag(char out[MARKER_SIZE], const char *start, const char *end)
{
    end = trimmed_end(start, end);
    if (end == start || !strchr(">]", end[-1]))
        return false;

    const char *tag = memrchr(start, end[-1] == '>' ? '<' : '[', (size_t)(end - start));

    return tag && set_marker(out, tag, (size_t)(end - tag));
}

static void render_thought(struct buffer *text, const struct chat *chat, const char *thought,
                           const char *answer)
{
    static const char *const keys[] = {"reasoning_content", "reasoning", "thinking"};
    struct arena arena = {0};
    struct json turns[] = {
        tree_message(&arena, "user", tree_string("Hello", strlen("Hello"))),
        tree_message(&arena, "assistant", tree_string(answer, strlen(answer))),
    };
    struct json messages = tree_container(JSON_ARRAY, turns, ARRAY_SIZE(turns));

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        turns[1] = tree_with(&arena, turns[1], keys[i], tree_string(thought, strlen(thought)));
    chat_render(text, chat, &(struct chat_input){.messages = &messages, .is_closed = true}, NULL);
    arena_free(&arena);
}

/* What the template writes around a message's thinking. */
static struct markers try_a_thought(const struct chat *chat)
{
    struct markers found = {.is_stated = true};
    struct buffer text = {0};

    render_thought(&text, chat, "Zqt", "Zqx");

    const char *thought = strstr(buffer_string(&text), "Zqt");
    const char *answer = thought ? strstr(thought, "Zqx") : NULL;
    const char *close = answer ? thought + 3 + strspn(thought + 3, " \n") : NULL;

    if (!answer || !set_last_tag(found.open, text.data, thought) ||
        !set_marker(found.close, close, (size_t)(trimmed_end(close, answer) - close)))
        found = usual;
    buffer_free(&text);
    return found;
}

struct markers markers_find(const struct chat *chat)
{
    size_t i = 0;

    if (!chat)
        return usual;
    while (i < ARRAY_SIZE(known) && !chat_mentions(chat, known[i].sign))
        i++;

    struct markers markers = i < ARRAY_SIZE(known) ? known[i].markers : try_a_thought(chat);

    markers.has_bare_calls =
        chat_mentions(chat, "<|python_tag|>") || chat_mentions(chat, "\"parameters\": dictionary");
    return markers;
}

void markers_write(struct buffer *out, const struct markers *markers)
{
    if (strcmp(markers->open, usual.open) == 0 && strcmp(markers->close, usual.close) == 0 &&
        !markers->has_bare_calls)
        return;
    json_member_object(out, "markers");
    json_member_string(out, "open", markers->open);
    json_member_string(out, "close", markers->close);
    json_member_bool(out, "channels", markers->has_channels);
    json_member_bool(out, "bare_calls", markers->has_bare_calls);
    json_end_object(out);
}

bool markers_read(struct markers *out, const struct json *member)
{
    const struct json *open = json_get(member, "open"), *close = json_get(member, "close");

    *out = usual;
    return json_is_absent(member) ||
           (json_is(open, JSON_STRING) && set_marker(out->open, open->text, open->length) &&
            json_is(close, JSON_STRING) && set_marker(out->close, close->text, close->length) &&
            json_to_bool(&out->has_channels, json_get(member, "channels")) &&
            json_to_bool(&out->has_bare_calls, json_get(member, "bare_calls")));
}
