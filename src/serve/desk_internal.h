/* What desk.c, the connections' side, shares with desk_run.c, the engine's, and desk_adapters.c. */
#ifndef ALIGN_SERVE_DESK_INTERNAL_H
#define ALIGN_SERVE_DESK_INTERNAL_H

#include "serve/desk.h"

struct served_adapter {
    char *name;
    struct runtime_adapter *loaded;
    const struct runtime *runtime; /* that it was loaded for */
    enum {
        ADAPTER_NEW,
        ADAPTER_SERVED,
        ADAPTER_RETIRED, /* has lost its name, and goes once no call has it */
    } state;
    int n_calls; /* that wait or run */
    struct served_adapter *next;
};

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

    struct served_adapter *adapters; /* attached ones, oldest first */
    struct served_adapter *newcomer; /* for the engine's thread to attach; or NULL */
    struct error *newcomer_error;
};

/* All that follows needs the lock. */

static inline struct runtime *desk_newest(const struct desk *desk)
{
    return desk->successor ? desk->successor : desk->runtime;
}

/* Waits on CONDITION for a quarter of a second at most. */
void desk_nap(struct desk *desk, pthread_cond_t *condition);

/* Takes CALL out of its list, and tells its connection that it is over. */
void desk_end_call(struct desk *desk, struct call *call);

/* Of the newest weights, with ADAPTER unless that is NULL. */
void desk_name_weights(char out[CALL_FINGERPRINT_SIZE], const struct desk *desk,
                       const struct served_adapter *adapter);

/* Or NULL. */
struct served_adapter *desk_find_adapter(const struct desk *desk, const char *name);

/* Gives CALL the adapter that its `model` names. */
int desk_hold_adapter(struct desk *desk, struct call *call, struct refusal *why);

/* Retires them all, and fails the calls that wait for one. */
void desk_retire_adapters(struct desk *desk);

/* Frees the retired adapters of RUNTIME that no call has. It must not be in a step. */
void desk_sweep_adapters(struct desk *desk, const struct runtime *runtime);

/* For the engine's thread, between steps: sweeps, and attaches the newcomer. */
void desk_tend_adapters(struct desk *desk);

#endif
