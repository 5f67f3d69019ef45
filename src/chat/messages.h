/* A record's conversation, as the list of messages that a template sees.
 * Private to chat.c. Every failure here is the record's, and has status 65. */
#ifndef ALIGN_CHAT_MESSAGES_H
#define ALIGN_CHAT_MESSAGES_H

#include "chat/chat.h"
#include "chat/regular.h"

struct chat_messages {
    struct json list;             /* the member "messages" */
    const struct json *continued; /* the text that the model is to continue, or NULL */
};

/* Builds the list in REGULAR's arena; it shares what it can with INPUT. SYSTEM may be NULL. To
 * CONTINUE the final message, a marker is put after its text, and chat_messages_cut finds it again.
 */
int chat_messages_prepare(struct chat_messages *out, const struct regular *regular,
                          const struct chat_input *input, const char *system, bool continues,
                          struct error *err);

/* Ends TEXT, whose prompt begins at START, where the continued message does. */
int chat_messages_cut(struct buffer *text, size_t start, const struct chat_messages *messages,
                      struct error *err);

/* Checks that VALUE, the record's member NAME, is absent or a list of objects. */
int chat_check_objects(const struct json *value, const char *name, struct error *err);

#endif
