/* One run of align-generate, from its options to a finished stream.
 *
 *     generation_open    all that can fail before the first row; the receipt is then known
 *     generation_run
 *     generation_close */
#ifndef ALIGN_JOB_GENERATION_H
#define ALIGN_JOB_GENERATION_H

#include "job/run.h"

struct generation_options {
    struct runtime_options runtime;
    struct request_options request;
    struct settings_options settings;
    struct resume_options resume;
    struct sharding shard;
    const char *out_path;
    bool bare, allow_errors;
};

/* Start one as `= {0}`. */
struct generation {
    const struct generation_options *options;
    double start;
    struct output *output;
    struct runtime *runtime;
    struct settings settings;
    struct read_ahead *ahead;
    struct receipt receipt;
    struct resume *resume;
    struct result_writer *writer;
    struct summary summary; /* once it has run to the end */
};

/* OPTIONS must outlive the generation. Writes nothing. */
int generation_open(struct generation *generation, const struct generation_options *options,
                    struct error *err);

/* Returns as run_all does. The output file gets its name only after the last row, and only if
 * there was no error row or those are allowed. */
int generation_run(struct generation *generation, struct run_observer observer, struct error *err);

void generation_close(struct generation *generation);

#endif
