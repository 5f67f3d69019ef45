#include "cmd/opt_params.h"

#include "cmd/cli.h"
#include "cmd/flags.h"

FLAGS_FROM(options, params_table, PARAMS_MAX_ROWS);

void opt_params_set(struct params *flags, const char *name, const char *text)
{
    const struct option_row *row = params_find(name, IN_JOB);

    flags_set(flags, row, text);
    params_mark_given(flags, row);
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    const struct option_row *row = flags_find(params_table, key);

    if (!row)
        return ARGP_ERR_UNKNOWN;
    opt_params_set(state->input, row->name, arg);
    return 0;
}

const struct argp opt_params_argp = {options, parse};

/* One set of flags may serve a script's generating and its scoring, so only a contradiction is
 * refused. */
static void check_scoring(struct params flags)
{
    if (flags.temperature > 0 || flags.samples > 1)
        cli_usage_error("scored tokens are not sampled; leave out --temperature and --samples");
    if (flags.logprobs_mode == LOGPROBS_PROCESSED)
        cli_usage_error("scored tokens pass no temperature or filter; leave out --logprobs-mode");
    if (flags.mode == REQUEST_CLASSIFY && params_has(&flags, "logprobs"))
        cli_usage_error("a classifier gives logits and no tokens; leave out --logprobs");

    const char *unused = params_keep_for_scoring(&flags);

    if (unused)
        cli_warn("%s is for generating, and has no part in a score", unused);
}

void opt_params_finish(struct params *flags, enum request_mode mode)
{
    opt_params_set(flags, "mode", params_find("mode", IN_JOB)->choices[mode]);
    if (params_count_set(flags, CONSTRAINS) > 1)
        cli_usage_error(
            "--json-schema, --regex and --choice are three constraints; give one of them");
    if (mode != REQUEST_GENERATE)
        check_scoring(*flags);
    if (flags->logprobs_mode == LOGPROBS_PROCESSED && !params_has(flags, "logprobs"))
        opt_params_set(flags, "logprobs", "0");
}
