/* What desk.c, the connections' side, shares with desk_run.c, the engine's. */
#ifndef ALIGN_SERVE_DESK_INTERNAL_H
#define ALIGN_SERVE_DESK_INTERNAL_H

#include "serve/desk.h"

struct desk {
    pthread_mutex_t lock; /* over all that follows; never held during a step */
    pthread_cond_t work;  /* for the engine's thread */
    pthread_cond_t calm;  /* for who waits until it stands still */

    struct runtime *first;
    struct runtime *runtime, *successor; /* the second is NULL unless it waits to take over */
    struct repeats *repeats;
    int n_calls, max_calls; /* that have entered */
    bool is_closing, is_broken;
    struct desk_figures figures;

    struct call *waiting, **waiting_end; /* oldest first */
    struct call *running;                /* newest first; only that one can have tasks to feed */
    bool has_failures;                   /* among those that run */
    bool is_frozen;                      /* the engine's thread waits for a PAUSE_KEEP to end */
};

/* These need the lock. The first waits on CONDITION for a quarter of a second at most. */
void desk_nap(struct desk *desk, pthread_cond_t *condition);

/* Takes CALL out of its list, and tells its connection that it is over. */
void desk_end_call(struct desk *desk, struct call *call);

void desk_name_weights(char out[CALL_FINGERPRINT_SIZE], const struct runtime *runtime);

#endif
