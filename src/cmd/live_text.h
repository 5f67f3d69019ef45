/* --stream: the completions on stderr, in the order of their rows, the one that is due as it grows.
 */
#ifndef ALIGN_CMD_LIVE_TEXT_H
#define ALIGN_CMD_LIVE_TEXT_H

#include "job/sample.h"

/* Start one as `= {0}`. */
struct live_text {
    size_t n_shown; /* bytes of the completion that is due */
};

void live_text_grow(struct live_text *live, const struct sample *due);

/* For each row as it is written: shows what is left of its text. CONTEXT is the live text. */
void live_text_finish(void *context, const struct row *row);

#endif
