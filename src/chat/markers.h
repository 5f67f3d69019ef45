/* What a chat template shows of the form of its model's replies. */
#ifndef ALIGN_CHAT_MARKERS_H
#define ALIGN_CHAT_MARKERS_H

#include "chat/chat.h"

enum {
    MARKER_SIZE = 64
};

struct markers {
    char open[MARKER_SIZE], close[MARKER_SIZE]; /* around the thinking; not empty */
    bool is_stated;                             /* the template has them; else they are <think>'s */
    bool has_channels;                          /* gpt-oss: the answer has a header too */
    bool has_bare_calls;                        /* Llama 3: a tool call is JSON without a marker */
};

/* CHAT may be NULL, for a checkpoint without a template. */
struct markers markers_find(const struct chat *chat);

/* Appends the member "markers" of a request row, unless they are those of no template. */
void markers_write(struct buffer *out, const struct markers *markers);

/* Reads that member, which may be NULL. Returns false if it is malformed. */
bool markers_read(struct markers *out, const struct json *member);

#endif
