/* Which forms of a message a template handles itself.  Private to src/chat.
 *
 * A template that meets a form it does not know seldom fails: it prints a Python list, or nothing.
 * So each form is tried once on a small conversation, to see whether its text comes out. */
#ifndef ALIGN_CHAT_FORMS_H
#define ALIGN_CHAT_FORMS_H

#include "jinja/jinja.h"

enum chat_speaker {
    SPEAKER_SYSTEM,
    SPEAKER_USER,
    SPEAKER_ASSISTANT,
    SPEAKER_TOOL,
    N_SPEAKERS,
};

/* How a message says that it has no content. */
enum chat_blank {
    BLANK_ABSENT,
    BLANK_EMPTY,
    BLANK_NULL,
};

struct chat_forms {
    bool takes_parts[N_SPEAKERS]; /* content as a list of text parts */
    enum chat_blank blank[N_SPEAKERS];
    enum chat_blank blank_beside_calls;
    bool takes_argument_text; /* a tool call's arguments as JSON text */
    bool takes_developer;     /* the role of that name */
};

/* Tries TEMPLATE, which was compiled from SOURCE, with the usual VARIABLES. */
struct chat_forms chat_forms_find(const struct jinja *template, const struct buffer *source,
                                  const struct json *variables);

#endif
