/* One run of align-generate, from its options to a finished stream: the runner's client that takes
 * requests from the prompt files and gives rows to the output.
 *
 *     generate_open     all that can fail before the first row; the receipt is then known
 *     generate_all
 *     generate_close */
#ifndef ALIGN_CMD_GENERATE_RUN_H
#define ALIGN_CMD_GENERATE_RUN_H

#include <signal.h>

#include "bench/work.h"
#include "cmd/live_text.h"
#include "cmd/opt_generate.h"
#include "cmd/progress.h"
#include "job/advice.h"
#include "job/extend.h"
#include "prompt/read_ahead.h"
#include "stream/reorder.h"

/* Start one as `= {0}`. */
struct generate_run {
    const struct opt_generate *options;
    double start, loaded;
    struct runtime *runtime;
    struct job job;
    struct receipt receipt;
    struct read_ahead *input;
    struct output *output;
    struct summary summary; /* whole once it has run to the end */

    /* For the caller to set before generate_all. */
    const volatile sig_atomic_t *stop; /* ends the run after the current step */
    struct work *work;                 /* or NULL; gets every request */

    struct resume *resume;
    struct extension extension;
    struct result_writer *writer;
    struct reorder *reorder;
    uint64_t n_rows;
    struct buffer line;
    struct advice advice;
    struct progress progress;
    struct live_text live;
};

/* OPTIONS must outlive the run. Writes nothing. Under --dry-run it finds the receipt, and no more.
 */
int generate_open(struct generate_run *run, const struct opt_generate *options, struct error *err);

/* Returns 1 when every row has been written, and 0 if it was stopped. When the input fails, or a
 * request cannot fit in memory, the rows before it are finished first. The output file gets its
 * name only after the last row, and only if there was no error row or those are allowed. */
int generate_all(struct generate_run *run, struct error *err);

void generate_close(struct generate_run *run);

#endif
