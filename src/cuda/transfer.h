/* The host's side of one step in flight: what goes up to the card, and what comes back. Each has
 * pinned memory of its own, so one can be read while the next runs. */
#ifndef ALIGN_CUDA_TRANSFER_H
#define ALIGN_CUDA_TRANSFER_H

#include "cuda/program.h"

struct pinned {
    void *data;
    size_t capacity;
};

/* What a pick asked to get back. */
struct transfer_pick {
    int n_top;
    float *logits;
};

struct transfer {
    struct pinned sent;
    struct pinned received; /* the picks' tokens, their top lists, then the rows of logits */
    CUevent arrived;
    CUevent *marks; /* under `profile`, for launch_step */
    int n_marks;
    int n_picks;
    size_t n_tops;
    struct transfer_pick *picks;
    struct pick_result *results;
    struct top_logprob *tops;
};

/* TRANSFER is zeroed. Call transfer_close even after a failure, once the stream is idle. */
int transfer_open(struct transfer *transfer, const struct program *program, struct error *err);
void transfer_close(struct transfer *transfer);

/* Queues the copy of BATCH, which was just divided, to its block on the card. */
int transfer_send(struct transfer *transfer, const struct program *program,
                  const struct step_view *step, const struct batch *batch, struct error *err);

/* Queues the copies back, after the step's launches. */
int transfer_queue_results(struct transfer *transfer, const struct program *program,
                           const struct batch *batch, struct error *err);

/* Waits for them and fills in `results`. Under `profile`, adds to OP_SECONDS. */
int transfer_wait(struct transfer *transfer, double op_seconds[N_OP_KINDS], const struct plan *plan,
                  struct error *err);

#endif
