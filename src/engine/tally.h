/* A sequence's adjustments, kept from one pick to the next so that each token is counted once: the
 * biased ids, and those of a stretch of its tokens. */
#ifndef ALIGN_ENGINE_TALLY_H
#define ALIGN_ENGINE_TALLY_H

#include <stddef.h>

#include "engine/engine.h"

struct tally {
    struct adjustment *list; /* the biased ids first */
    int32_t *n_seen;         /* for each of those, in prompt and output */
    int n_listed;
    size_t capacity;
    int first, end; /* the stretch */
    const struct engine_request *request;
    int n_vocab;
    int32_t place_of[]; /* [n_vocab]: 1 + its place in the list, else 0 */
};

/* REQUEST must outlive it, and has all the tokens at `prompt`. */
struct tally *tally_new(const struct engine_request *request, int n_vocab);
void tally_free(struct tally *tally);

/* Counts the tokens that are penalized once there are N_TOKENS. A token may change only while it is
 * not counted. Takes as long as the stretch moves. */
void tally_move(struct tally *tally, int n_tokens);

#endif
