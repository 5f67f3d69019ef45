/* Reads the values in a tool call, which models write as JSON, as Python or in Gemma's way.
 * Private to src/chat. After a failure the cursor and OUT are of no further use. */
#ifndef ALIGN_CHAT_LITERAL_H
#define ALIGN_CHAT_LITERAL_H

#include <stdbool.h>

#include "base/buffer.h"

struct cursor {
    const char *at, *end;
};

void cursor_skip_space(struct cursor *cursor);

/* Passes white space and then TEXT, if that comes next; else stays where it is. */
bool cursor_take(struct cursor *cursor, const char *text);

/* Sets *OUT to what comes before the next TEXT, and passes both. */
bool cursor_take_until(struct cursor *out, struct cursor *cursor, const char *text);

/* The same for the name of a function or an argument, after white space. */
bool cursor_take_name(struct cursor *out, struct cursor *cursor);

static inline size_t cursor_length(struct cursor cursor)
{
    return (size_t)(cursor.end - cursor.at);
}

/* These append JSON. The first takes JSON alone. */
bool literal_read_json(struct buffer *out, struct cursor *cursor);
bool literal_read(struct buffer *out, struct cursor *cursor);

/* An object, from members such as `a = 1, b = 2` whose opening bracket has been passed. */
bool literal_read_members(struct buffer *out, struct cursor *cursor, const char *equals,
                          const char *close);

#endif
