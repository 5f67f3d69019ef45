/* JSON values that are put together in an arena, from parts that must outlast them. */
#ifndef ALIGN_CHAT_TREE_H
#define ALIGN_CHAT_TREE_H

#include "base/arena.h"
#include "format/json.h"

/* TEXT has a NUL after it. */
struct json tree_string(const char *text, size_t length);
struct json tree_container(enum json_type type, const struct json *items, size_t count);

/* VALUE as the member KEY of an object. */
struct json tree_member(const char *key, struct json value);

/* {"role": ROLE, "content": CONTENT} */
struct json tree_message(struct arena *arena, const char *role, struct json content);

/* OBJECT with VALUE as its member KEY, which keeps its place or else comes last. */
struct json tree_with(struct arena *arena, struct json object, const char *key, struct json value);

/* VALUE without the members that are null, at any depth. */
struct json tree_without_nulls(struct arena *arena, struct json value);

/* Whether the two are the same value; members may come in another order. */
bool tree_equal(const struct json *a, const struct json *b);

/* Whether TEXT is a string that spells a JSON value of TYPE; if so, that is *OUT. */
bool tree_parse(struct json *out, struct arena *arena, const struct json *text,
                enum json_type type);

#endif
