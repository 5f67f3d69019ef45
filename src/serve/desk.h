/* Where the threads of the connections meet the one of the engine. The desk is the runner's client:
 * it hands it the calls in the order in which they came, and passes on what their samples make.
 *
 *     engine's thread:  desk_new, desk_run, desk_free
 *     a connection:     desk_enter, call_open, desk_submit, desk_wait..., desk_leave
 *
 * A call runs on the weights that are the newest when it begins. Each version of the weights has an
 * engine, and so a cache of prefixes, of its own, which starts when the one before has finished. */
#ifndef ALIGN_SERVE_DESK_H
#define ALIGN_SERVE_DESK_H

#include <stdatomic.h>

#include "job/runtime_adapter.h"
#include "serve/call.h"

enum pause {
    PAUSE_NONE,
    PAUSE_WAIT,  /* the running calls finish */
    PAUSE_KEEP,  /* they stand still */
    PAUSE_ABORT, /* they fail */
};

struct desk_figures {
    uint64_t n_waiting, n_running; /* calls */
    uint64_t n_begun, n_dropped, n_updates;
    uint64_t prompt_tokens, shared_prompt_tokens, generated_tokens;
    enum pause pause;
};

struct desk;

/* FIRST is loaded, and stays the caller's; it is unloaded once other weights have taken over. */
struct desk *desk_new(struct runtime *first, int max_calls);
void desk_free(struct desk *desk);

/* Serves until *STOP is set and every call has left. When the engine fails, all calls do, and so
 * does this once they have left. */
int desk_run(struct desk *desk, const atomic_int *stop, struct error *err);

/* Takes one of the MAX_CALLS places, or refuses. */
int desk_enter(struct desk *desk, struct refusal *why);

/* Gives the place back. What is left of CALL, which may be NULL, is dropped, and it is closed. */
void desk_leave(struct desk *desk, struct call *call);

/* Gives each prompt that is sampled without a seed its seed, and queues CALL. Its `model` names an
 * adapter if IS_ADAPTED. */
int desk_submit(struct desk *desk, struct call *call, bool is_adapted, struct refusal *why);

/* Waits a moment at most for news of CALL, takes it, and returns whether the call is over. Its
 * `failure` may then be read. Only a call that streams has news before it is over. */
bool desk_wait(struct desk *desk, struct call *call);

/* No call begins until the pause is PAUSE_NONE again. Returns when the engine stands still. */
void desk_pause(struct desk *desk, enum pause pause);

/* The next four change what is served, and only one thread at a time may be using them. */

/* The runtime on which a call would begin now. */
const struct runtime *desk_runtime(struct desk *desk);

/* Takes the loaded successor RUNTIME, for all calls that have not begun. Removes the adapters. */
void desk_replace(struct desk *desk, struct runtime *runtime);

/* Takes LOADED, which was opened for desk_runtime. It replaces any of the same NAME, for all calls
 * that have not begun. */
int desk_add_adapter(struct desk *desk, const char *name, struct runtime_adapter *loaded,
                     struct error *err);

/* The calls that were submitted for it still get it. */
int desk_remove_adapter(struct desk *desk, const char *name, struct refusal *why);

/* Refuses a NAME that no adapter has. */
int desk_check_adapter(struct desk *desk, const char *name, struct refusal *why);

/* Appends their names, each with its NUL. */
void desk_list_adapters(struct buffer *names, struct desk *desk);

struct desk_figures desk_figures(struct desk *desk);

/* The system_fingerprint of a call that would begin now, with ADAPTER unless that is NULL. */
void desk_fingerprint(char out[CALL_FINGERPRINT_SIZE], struct desk *desk, const char *adapter);

#endif
