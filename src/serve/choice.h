/* What a sample has made, on its way from the engine's thread to that of its connection. The one
 * copies it and the other turns it into JSON, so no reply is formatted between two steps. */
#ifndef ALIGN_SERVE_CHOICE_H
#define ALIGN_SERVE_CHOICE_H

#include "job/sample.h"

/* All of a sample, or what has been added since the last piece. Start one as `= {0}`. */
struct piece {
    struct buffer text, reasoning;
    struct buffer ids, logprobs, top_ids, top_logprobs; /* the arrays of a row_tokens */

    /* The rest is set in the last piece. */
    bool is_last;
    enum finish_reason finish;
    struct buffer stop; /* the string or id that ended it, as JSON; empty for none */
    char *tool_calls;   /* a JSON list, or NULL */
    size_t n_reasoning_tokens;
};

struct choice {
    /* Under the desk's lock. */
    struct piece news;
    size_t text_length, reasoning_length, n_tokens; /* that have gone into pieces */

    /* The connection's own. */
    struct piece taken;
    bool is_open; /* something of it has been sent */
    size_t n_reasoning_tokens;
    size_t text_offset; /* in characters, of the next token */
};

/* Adds what SAMPLE has that is new, and returns whether there was any. Call it only once for a
 * sample that is done. */
bool choice_update(struct choice *choice, const struct sample *sample);

struct row_tokens piece_tokens(const struct piece *piece, size_t n_top);

/* Leaves it empty. */
void piece_free(struct piece *piece);

#endif
