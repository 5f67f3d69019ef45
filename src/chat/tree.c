#include "chat/tree.h"

#include <string.h>

struct json tree_string(const char *text, size_t length)
{
    return (struct json){.type = JSON_STRING, .text = text, .length = length};
}

struct json tree_container(enum json_type type, const struct json *items, size_t count)
{
    return (struct json){.type = type, .text = "", .items = items, .count = count};
}

struct json tree_member(const char *key, struct json value)
{
    value.key = key;
    value.key_length = strlen(key);
    return value;
}

struct json tree_message(struct arena *arena, const char *role, struct json content)
{
    struct json *members = arena_array(arena, 2, sizeof *members);

    members[0] = tree_member("role", tree_string(role, strlen(role)));
    members[1] = tree_member("content", content);
    return tree_container(JSON_OBJECT, members, 2);
}

struct json tree_with(struct arena *arena, struct json object, const char *key, struct json value)
{
    const struct json *old = json_get(&object, key);
    struct json *members = arena_array(arena, object.count + 1, sizeof *members);

    for (size_t i = 0; i < object.count; i++)
        members[i] = object.items[i];
    members[old ? (size_t)(old - object.items) : object.count++] = tree_member(key, value);
    object.items = members;
    return object;
}

struct json tree_without_nulls(struct arena *arena, struct json value)
{
    if (value.count == 0)
        return value;

    struct json *items = arena_array(arena, value.count, sizeof *items);
    size_t count = 0;

    json_for_each (item, &value)
        if (value.type == JSON_ARRAY || item->type != JSON_NULL)
            items[count++] = tree_without_nulls(arena, *item);
    value.items = items;
    value.count = count;
    return value;
}

bool tree_equal(const struct json *a, const struct json *b)
{
    if (!b || a->type != b->type || a->boolean != b->boolean || a->count != b->count ||
        a->length != b->length || memcmp(a->text, b->text, a->length) != 0)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        const struct json *item = &a->items[i], *other = &b->items[i];

        if (a->type == JSON_OBJECT && !json_key_is(other, item->key))
            other = json_get_n(b, item->key, item->key_length);
        if (!tree_equal(item, other))
            return false;
    }
    return true;
}

static struct json copy(struct arena *arena, struct json value)
{
    struct json *items = arena_array(arena, value.count, sizeof *items);

    for (size_t i = 0; i < value.count; i++)
        items[i] = copy(arena, value.items[i]);
    value.items = items;
    value.text = arena_memdup(arena, value.text, value.length);
    value.key = value.key ? arena_memdup(arena, value.key, value.key_length) : NULL;
    return value;
}

bool tree_parse(struct json *out, struct arena *arena, const struct json *text, enum json_type type)
{
    static const struct json_options options = {.nonfinite_as_null = true};
    struct json *root = NULL;

    if (json_is(text, JSON_STRING))
        json_parse(&root, NULL, text->text, text->length, &options, NULL);

    bool is_found = json_is(root, type);

    if (is_found)
        *out = copy(arena, *root);
    json_free(root);
    return is_found;
}
