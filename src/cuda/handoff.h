/* One step's rows on their way from a card of a pipeline to the next. They pass through pinned
 * memory, so the cards need no access to each other, and the host does not wait for them. The
 * hidden states for an MTP head take the same way to the host and back. */
#ifndef ALIGN_CUDA_HANDOFF_H
#define ALIGN_CUDA_HANDOFF_H

#include "cuda/program.h"

struct handoff {
    char *rows; /* of each buffer that leaves, one buffer after another; NULL if none does */
    CUevent filled;
    float *leaving; /* that of the step's batch */
    int n_rows;
};

/* HANDOFF is zeroed. Call handoff_close even after a failure, once both streams are idle. */
int handoff_open(struct handoff *handoff, const struct program *program, struct error *err);
void handoff_close(struct handoff *handoff);

/* Queues the copies of N_ROWS out of PROGRAM, after a step's launches. */
int handoff_give(struct handoff *handoff, const struct program *program, const struct batch *batch,
                 struct error *err);

/* Fills the batch's `leaving`, once the step has ended. */
void handoff_deliver(const struct handoff *handoff, const struct program *program);

/* Queues the copy of the batch's `entering` into PROGRAM, before a step's launches. */
int handoff_enter(const struct handoff *handoff, const struct program *program,
                  const struct batch *batch, struct error *err);

/* Queues the wait for those, and the copies into the next card's PROGRAM. */
int handoff_take(const struct handoff *handoff, const struct program *program, int n_rows,
                 struct error *err);

#endif
