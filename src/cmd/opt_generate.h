/* The command line of align-generate. */
#ifndef ALIGN_CMD_OPT_GENERATE_H
#define ALIGN_CMD_OPT_GENERATE_H

#include "cmd/opt_params.h"
#include "cmd/opt_prompt.h"
#include "cmd/opt_runtime.h"
#include "stream/resume.h"

/* The input of the parser; start it as `= {0}`. It is whole once parsing has ended. */
struct opt_generate {
    struct opt_prompt prompt;
    struct params flags;
    struct opt_runtime runtime;
    const char *out_path;
    struct sharding shard;
    struct resume_options resume;
    bool bare, unordered, allow_errors, stream, benchmark, dry_run;

    int32_t shard_index, n_shards; /* as given, or -1 */
};

extern const struct argp opt_generate_argp;

void opt_generate_free(struct opt_generate *input);

#endif
