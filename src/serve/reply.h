/* A call's choices in OpenAI's JSON. Both functions use up the pieces that have been taken. */
#ifndef ALIGN_SERVE_REPLY_H
#define ALIGN_SERVE_REPLY_H

#include "serve/call.h"

/* Appends the whole reply of a call that is over and has not failed. */
void reply_write(struct buffer *out, struct call *call);

/* Appends a server-sent event for each choice with something to say, and if the call IS_OVER, the
 * events that end the stream, with its failure if it has one. */
void reply_write_events(struct buffer *out, struct call *call, bool is_over);

#endif
