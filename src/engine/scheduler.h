/* Chooses the spans of each step. Sequences start in the order that they came, and when pages run
 * out the youngest gives its own up and is recomputed later, so the oldest always advances.
 *
 * A pipeline runs a step on each of its cards, and no token goes from one of those to another. So
 * there a sequence sits out until its pick has come back, and the steps share the sequences out. */
#ifndef ALIGN_ENGINE_SCHEDULER_H
#define ALIGN_ENGINE_SCHEDULER_H

#include "engine/drafter.h"
#include "engine/step.h"

struct scheduler {
    const struct engine_config *config;
    struct engine_stats *stats;
    int n_cards;
    struct cache cache;
    struct drafter *drafter;
    struct sequence *first_waiting, *last_waiting;
    int n_waiting;
    struct sequence **running; /* [n_slots], oldest first */
    int n_running;
    bool short_of_memory;    /* for the last one that it tried to admit */
    struct sequence **ready; /* [n_slots]: those that the step being filled may have */
    int n_ready;
    struct sequence **decoding; /* [n_slots], scratch */
};

void scheduler_init(struct scheduler *scheduler, const struct engine_model *model,
                    const struct engine_config *config, struct engine_stats *stats);

/* Frees the sequences that are left. */
void scheduler_release(struct scheduler *scheduler);

void scheduler_take(struct scheduler *scheduler, struct sequence *sequence);

/* Frees the waiting sequences of OWNER. */
void scheduler_drop_waiting(struct scheduler *scheduler, const void *owner);

/* Whether the next step can be built while the tokens of the last are not yet known. */
bool scheduler_can_run_ahead(const struct scheduler *scheduler);

/* Fills the cleared STEP, which stays empty if all that is left is in flight. */
int scheduler_fill(struct scheduler *scheduler, struct step *step, int n_in_flight,
                   struct error *err);

/* Frees a running sequence. */
void scheduler_retire(struct scheduler *scheduler, struct sequence *sequence);

#endif
