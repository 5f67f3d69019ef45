/* The tool calls in an answer, in OpenAI's form. Every family's format is known by its marker, so
 * none is chosen beforehand. What does not parse stays text. */
#ifndef ALIGN_CHAT_CALLS_H
#define ALIGN_CHAT_CALLS_H

#include "chat/thinking.h"

/* How far an answer that is still arriving is sure to hold no call. Start one as `= {0}`. */
struct calls_watch {
    size_t n_read;  /* bytes, hidden ones too */
    size_t n_shown; /* of those */
    size_t n_safe;  /* of those, up to the last that is no white space */
};

void calls_watch(struct calls_watch *watch, const struct veiled_text *answer,
                 const struct markers *markers);

struct calls_input {
    const struct veiled_text *answer;
    size_t n_kept; /* of its shown bytes; the others are a stop string's, which may end a call */
    const struct markers *markers;
    const struct json *tools; /* a record's; or NULL */
    const char *seed;         /* the ids of the calls follow from it and from their places */
};

/* Appends to TEXT what is shown of the answer outside its calls and the white space before them,
 * and to CALLS a JSON array, which may be empty. */
void calls_extract(struct buffer *text, struct buffer *calls, const struct calls_input *input);

#endif
