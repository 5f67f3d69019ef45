/* Drafts by lookup: what followed the last few tokens where they occurred before. That may be in
 * the prompt, in the output of any sequence with the same prompt, or in an earlier answer that came
 * with the request. The work for a token does not grow with the length. */
#ifndef ALIGN_ENGINE_LOOKUP_H
#define ALIGN_ENGINE_LOOKUP_H

#include "engine/sequence.h"

enum {
    LOOKUP_MAX_MATCH = 16
};

/* Start one as `= {0}`. */
struct lookup {
    struct corpus *newest; /* one for each prompt */
};

struct lookup_match {
    int length; /* 0 if there is none */
    bool is_in_answer;
};

/* The longest occurrence of the end of SEQUENCE; of equals, the one nearest to where the last match
 * would have gone on. */
struct lookup_match lookup_find(struct lookup *lookup, struct sequence *sequence);

/* Writes up to N_WANTED tokens that follow that match as the draft, and returns their number. */
int lookup_draft(struct sequence *sequence, int n_wanted);

/* What SEQUENCE has written stays for a while, for the next samples of its prompt. */
void lookup_forget(struct lookup *lookup, struct sequence *sequence);

/* Every sequence must have been forgotten. */
void lookup_release(struct lookup *lookup);

#endif
