/* One step's rows on their way from a card of a pipeline to the next. They pass through pinned
 * memory, so the cards need no access to each other, and the host does not wait for them. */
#ifndef ALIGN_CUDA_HANDOFF_H
#define ALIGN_CUDA_HANDOFF_H

#include "cuda/program.h"

struct handoff {
    char *rows; /* of each buffer that leaves, one buffer after another; NULL if none does */
    CUevent filled;
};

/* HANDOFF is zeroed. Call handoff_close even after a failure, once both streams are idle. */
int handoff_open(struct handoff *handoff, const struct program *program, struct error *err);
void handoff_close(struct handoff *handoff);

/* Queues the copies of N_ROWS out of PROGRAM, after a step's launches. */
int handoff_give(const struct handoff *handoff, const struct program *program, int n_rows,
                 struct error *err);

/* Queues the wait for those, and the copies into the next card's PROGRAM. */
int handoff_take(const struct handoff *handoff, const struct program *program, int n_rows,
                 struct error *err);

#endif
