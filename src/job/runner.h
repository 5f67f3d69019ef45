/* The one loop that takes requests through an engine. It splits each into samples, keeps the engine
 * fed, and hands every sample back as soon as it is done. Where requests come from, and what
 * becomes of the samples, is up to its client: align-generate, align-bench or replay. */
#ifndef ALIGN_JOB_RUNNER_H
#define ALIGN_JOB_RUNNER_H

#include "job/sample.h"

/* No sample begins this many places after one that is still running. That bounds what a client
 * keeps in order to restore the input's order. */
#define RUNNER_MAX_LEAD ((uint64_t)1 << 20)

enum {
    RUNNER_MAX_IN_ORDER = 1024 /* samples that have begun and not come back, under `in_order` */
};

enum feed {
    FEED_FAILED = -1, /* the run fails too, once the samples before have been finished */
    FEED_LATER,
    FEED_READY,
    FEED_ENDED,
};

struct runner;

/* Each call that can fail sets ERR, and ends the run. */
struct runner_client {
    void *context;

    /* Hands the runner its hold on the next request. It may wait a moment if IS_IDLE. */
    enum feed (*next_request)(struct checked_request **out, void *context, bool is_idle,
                              struct error *err);

    /* Sees every sample, in order. Returns 1 to have it run, or 0 to have it dropped. */
    int (*on_begin)(void *context, struct sample *sample, struct error *err);

    /* Or NULL. Follows each step, before on_done, and each wait. False stops the run. */
    bool (*on_step)(void *context, struct runner *runner);

    int (*on_done)(void *context, struct sample *sample, struct error *err);

    /* on_done gets the samples in order. They wait in memory, and a long one holds up the rest. */
    bool in_order;
};

/* For on_step to read. */
struct runner {
    struct engine *engine;
    struct sample **samples; /* that have begun, oldest first */
    size_t n_samples;

    /* The rest is private. */
    const struct runner_client *client;
    size_t capacity;
    int n_slots;
    struct checked_request *current; /* whose samples have not all begun */
    int64_t next_number;
    uint64_t next_place, n_parts;
    enum feed feed; /* what the last try to start more came to */
    struct error failure;
};

/* Runs a new engine on the loaded RUNTIME, under its own CONFIG or one with smaller numbers.
 * Returns 1 when the input has ended and all is done, 0 if on_step stopped it, and -1 on failure.
 * Sets *OUT in each case. */
int runner_run(struct engine_stats *out, const struct runtime *runtime,
               const struct engine_config *config, const struct runner_client *client,
               struct error *err);

/* From on_step: drops all that is left of CHECKED, without a call of on_done. */
void runner_cancel(struct runner *runner, const struct checked_request *checked);

/* Whether the engine has given SAMPLE a slot yet. */
bool runner_has_admitted(const struct runner *runner, const struct sample *sample);

#endif
