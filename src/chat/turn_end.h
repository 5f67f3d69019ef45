/* How a chat template ends the assistant's turn. */
#ifndef ALIGN_CHAT_TURN_END_H
#define ALIGN_CHAT_TURN_END_H

#include "chat/chat.h"
#include "tokenizer/tokenizer.h"

enum {
    TURN_END_MAX_BYTES = 512,
};

struct turn_end {
    /* The first special token after the assistant's text, else the first added token that is not
     * white space, else TOKEN_NONE. */
    int32_t token;

    /* What the template writes after that token or, without one, the white space at its end. */
    char tail[TURN_END_MAX_BYTES + 1];
};

void turn_end_find(struct turn_end *out, const struct chat *chat,
                   const struct tokenizer *tokenizer);

/* Takes the tail off TEXT, a rendered conversation that ends in the assistant's turn. */
void turn_end_trim(struct buffer *text, const struct turn_end *end);

#endif
