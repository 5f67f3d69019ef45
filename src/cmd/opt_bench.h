/* The command line of align-bench. */
#ifndef ALIGN_CMD_OPT_BENCH_H
#define ALIGN_CMD_OPT_BENCH_H

#include "bench/bench.h"
#include "cmd/opt_params.h"
#include "cmd/opt_prompt.h"
#include "cmd/opt_runtime.h"

enum report_format {
    REPORT_MARKDOWN,
    REPORT_JSONL,
    REPORT_UNCHOSEN
};

/* The input of the parser; start it as `= {0}`. All above the gap is whole once parsing has ended,
 * and points into the rest. */
struct opt_bench {
    struct opt_runtime runtime;
    struct params flags;
    struct work_options work;
    struct bench_options bench;
    const char *out_path;
    enum report_format format;
    bool details, allow_errors;

    struct opt_prompt prompt;
    struct expectation *expectations;
    int decode_steps;
    bool has_task, profile;
};

extern const struct argp opt_bench_argp;

void opt_bench_free(struct opt_bench *input);

#endif
