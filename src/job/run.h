/* Takes requests through an engine to rows, which leave in input order as soon as they can. */
#ifndef ALIGN_JOB_RUN_H
#define ALIGN_JOB_RUN_H

#include "job/order.h"
#include "prompt/read_ahead.h"
#include "stream/result_writer.h"
#include "stream/resume.h"

struct run_progress {
    uint64_t n_records;  /* whose rows have all been written */
    uint64_t n_skipped;  /* those of them that took no work: reused or bad */
    uint64_t n_expected; /* 0 if there is no telling */
    const struct engine_stats *stats;
};

/* Each may be NULL. */
struct run_observer {
    void (*on_error_row)(void *context, const char *message);

    /* The next completion to be written, as it grows; LAST with its final piece. */
    void (*on_text)(void *context, const char *text, size_t length, bool last);

    /* After every step, and ten times a second while there is no input. False stops the run. */
    bool (*on_progress)(void *context, const struct run_progress *progress);
    void *context;

    /* Gets each order that the run is finished with, in input order. Else it is freed. */
    void (*take_order)(void *keeper, struct order *order);
    void *keeper;
};

struct run {
    const struct settings *settings; /* of a loaded runtime */
    struct sharding shard;
    struct read_ahead *ahead;
    struct resume *resume;
    struct result_writer *writer;
    struct run_observer observer;
};

/* Returns 1 when every row has been written, and 0 if the observer stopped it. When the input
 * fails, or a request cannot fit in memory, the rows before it are finished first. */
int run_all(struct engine_stats *out, const struct run *run, struct error *err);

#endif
