/* Where a reply's thinking starts and ends: an automaton over its bytes, those of special tokens
 * included, so that a marker may be one token or many.
 *
 *     LEAD -> OPENING -> INSIDE -> GAP -> ANSWER
 *
 * What turns out to be no opening marker is the start of the answer. With channels, every message
 * has a header: INSIDE leads back to OPENING, and the header of the final one to GAP. */
#ifndef ALIGN_CHAT_THINKING_H
#define ALIGN_CHAT_THINKING_H

#include <stdint.h>

#include "chat/markers.h"

enum thinking_phase {
    THINKING_LEAD,    /* a little white space */
    THINKING_OPENING, /* in what may be the opening marker */
    THINKING_INSIDE,
    THINKING_GAP, /* a few newlines, which are no part of the answer */
    THINKING_ANSWER,
};

struct thinking {
    unsigned phase : 3;
    unsigned header : 2;    /* which one is OPENING */
    unsigned n_matched : 6; /* bytes of the white space, or of the marker */
};

/* The state after a prompt whose last turn is TEXT. */
struct thinking thinking_after_prompt(const struct markers *markers, const struct buffer *text);

struct thinking thinking_step(const struct markers *markers, struct thinking state, char byte);

/* The text that would end the thinking from here; NULL if none is needed. */
const char *thinking_way_out(const struct markers *markers, struct thinking state);

/* Text of which some bytes, those of special tokens, are not shown. */
struct veiled_text {
    struct buffer bytes;
    struct buffer hidden; /* a flag for each byte */
};

void veiled_append(struct veiled_text *text, const char *bytes, size_t length, bool hidden);
void veiled_free(struct veiled_text *text);

/* Sorts a reply into thinking and answer as it arrives. Set the first two and zero the rest. */
struct thinking_split {
    const struct markers *markers;
    struct thinking state;
    bool has_thought;
    struct buffer thought;
    struct veiled_text held; /* what may be a marker */
};

/* Both append to ANSWER what has turned out to be part of it. */
void thinking_split_add(struct veiled_text *answer, struct thinking_split *split, const char *bytes,
                        size_t length, bool hidden);
void thinking_split_end(struct veiled_text *answer, struct thinking_split *split);

/* The thinking so far, without white space around it; NULL if none has begun. It only grows. */
const char *thinking_split_text(size_t *length, const struct thinking_split *split);

void thinking_split_release(struct thinking_split *split);

#endif
