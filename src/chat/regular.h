/* Messages and tools as data sets and APIs store them, in the form that a template expects.
 * Private to src/chat. */
#ifndef ALIGN_CHAT_REGULAR_H
#define ALIGN_CHAT_REGULAR_H

#include "base/arena.h"
#include "chat/forms.h"

struct regular {
    struct arena *arena;
    const struct chat_forms *forms;
    bool is_padded; /* the record was an Arrow row, where a null stands for another row's member */
};

/* Whether a record with these members, which may be NULL, shows Arrow's padding. */
bool regular_is_padded(const struct json *messages, const struct json *tools);

/* MESSAGE is an object.  Fails with status 65. */
int regular_message(struct json *out, const struct regular *regular, const struct json *message,
                    struct error *err);

#endif
