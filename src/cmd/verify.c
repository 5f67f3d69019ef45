/* align-verify: runs the gates, or audits a stream. */
#include <float.h>

#include "cmd/cli.h"
#include "cmd/opt_output.h"
#include "cmd/opt_params.h"
#include "cmd/opt_prompt.h"
#include "cmd/opt_runtime.h"
#include "verify/replay.h"

enum {
    KEY_GATE = 0x100,
    KEY_NO_RECORD,
    KEY_STRICT_SPECIAL_TOKENS,
    KEY_REFERENCE,
    KEY_MIN_TOP1,
    KEY_MIN_TOP5,
    KEY_MAX_LOGPROB_DIFF,
    KEY_MAX_SEQ_LEN,
    KEY_REPLAY,
    KEY_REPLAY_ROWS,
    KEY_ALLOW_ERRORS,
};

static const struct argp_option option_table[] = {
    {.doc = "Gates:", .group = HELP_COMMAND},
    {"gate", KEY_GATE, "cache|batch|reference", 0, "Run only this gate; repeatable"},
    {"no-record", KEY_NO_RECORD, NULL, 0, "Leave the records as they are"},
    {"strict-special-tokens", KEY_STRICT_SPECIAL_TOKENS, NULL, 0,
     "Fail the batch gate on a special token mid-text"},
    {"reference", KEY_REFERENCE, "FILE", 0, "Predictions of another implementation"},
    {"min-top1", KEY_MIN_TOP1, "SHARE", 0,
     "The least share of steps that agree with its best token (default: 0.95)"},
    {"min-top5", KEY_MIN_TOP5, "SHARE", 0, "The least share among its five best (default: 0.99)"},
    {"max-logprob-diff", KEY_MAX_LOGPROB_DIFF, "X", 0,
     "The largest mean gap in log-probability (default: 0.05)"},
    {"max-seq-len", KEY_MAX_SEQ_LEN, "N", 0,
     "That of the jobs to be run (default: the model's context)"},
    {"allow-errors", KEY_ALLOW_ERRORS, NULL, 0, "Exit with 0 even if some prompts are bad",
     HELP_OUTPUT},
    {.doc = "Replay:", .group = HELP_COMMAND + 1},
    {"replay", KEY_REPLAY, "FILE", 0, "Recompute a finished stream from its prompts"},
    {"replay-rows", KEY_REPLAY_ROWS, "N", 0, "Recompute only its first N rows"},
    {0},
};

struct options {
    const char *out_path;
    struct opt_prompt prompt;
    struct opt_runtime runtime;
    struct verification_options gates;
    bool any_chosen, any_for_gates, allow_errors;
    const char *replay;
    uint64_t replay_rows;
};

static void check_replay(const struct options *options)
{
    if (options->any_for_gates)
        cli_usage_error("--replay runs no gate; leave out --gate, --reference, --max-seq-len and "
                        "the thresholds");
    if (options->prompt.request.input.n_sources == 0)
        cli_usage_error("--replay needs the stream's prompts; name their file, or - for stdin");
}

static void check_gates(struct options *options)
{
    struct verification_options *gates = &options->gates;

    if (options->replay_rows)
        cli_usage_error("--replay-rows needs --replay");
    if (options->prompt.request.mode != REQUEST_GENERATE)
        cli_usage_error("the gates generate; leave out --score, --score-rolling and --classify");
    if (options->runtime.runtime.engine.mode != ENGINE_CONTINUOUS)
        cli_usage_error("the gates run --bucketed and --no-cache themselves; leave them out");
    for (int i = 0; i < N_GATES; i++)
        gates->chosen[i] |= !options->any_chosen;
    if (gates->reference && !gates->chosen[GATE_REFERENCE])
        cli_usage_error("--reference is for the reference gate; add --gate reference");
}

static error_t parse_gate_option(struct options *options, int key, const char *arg)
{
    struct verification_options *gates = &options->gates;

    switch (key) {
    case KEY_GATE:
        gates->chosen[cli_choice("--gate", arg, gate_names)] = options->any_chosen = true;
        break;
    case KEY_STRICT_SPECIAL_TOKENS:
        gates->strict_special_tokens = true;
        break;
    case KEY_REFERENCE:
        gates->reference = arg;
        break;
    case KEY_MIN_TOP1:
        gates->limits.min_top1 = cli_real("--min-top1", arg, 0, 1);
        break;
    case KEY_MIN_TOP5:
        gates->limits.min_top5 = cli_real("--min-top5", arg, 0, 1);
        break;
    case KEY_MAX_LOGPROB_DIFF:
        gates->limits.max_logprob_diff = cli_real("--max-logprob-diff", arg, 0, FLT_MAX);
        break;
    case KEY_MAX_SEQ_LEN:
        opt_params_set(&gates->flags, "max_seq_len", arg);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    options->any_for_gates = true;
    return 0;
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->out_path;
        state->child_inputs[1] = &options->prompt;
        state->child_inputs[2] = &options->runtime;
        break;
    case KEY_NO_RECORD:
        options->gates.record = false;
        break;
    case KEY_ALLOW_ERRORS:
        options->allow_errors = true;
        break;
    case KEY_REPLAY:
        options->replay = arg;
        break;
    case KEY_REPLAY_ROWS:
        options->replay_rows = (uint64_t)cli_integer("--replay-rows", arg, 1, INT64_MAX);
        break;
    case ARGP_KEY_END:
        options->replay ? check_replay(options) : check_gates(options);
        opt_prompt_spare(&options->prompt, options->out_path);
        opt_output_spare(options->out_path, options->replay);
        opt_output_spare(options->out_path, options->gates.reference);
        break;
    default:
        return parse_gate_option(options, key, arg);
    }
    return 0;
}

static const struct argp_child children[] = {
    {&opt_output_argp},
    {&opt_prompt_argp},
    {&opt_runtime_argp},
    {0},
};

static const struct argp argp = {
    option_table,
    parse,
    "[FILE...]\n--replay STREAM FILE...",
    "Check that align runs a checkpoint rightly, and record it; or audit a stream of results.\v"
    "With no FILE, the gates use prompts of their own.  See align-verify(1).",
    children,
};

static void on_problem(const char *message)
{
    cli_error("%s", message);
}

/* Returns an exit status, or -1. */
static int verify(struct verify_context *context, const struct options *options, struct error *err)
{
    const struct guard_options *guard = &context->runtime.guard;

    if (guard_check_out_root(guard, options->out_path, err) < 0 ||
        guard_check_disk(guard, options->out_path, 0, err) < 0 ||
        opt_output_open(&context->output, options->out_path, err) < 0)
        return -1;

    int status = options->replay
                     ? replay_run(context, options->replay,
                                  options->replay_rows ? options->replay_rows : UINT64_MAX, err)
                     : verification_run(context, &options->gates, err);

    if (status == STATUS_OK || (status == STATUS_ERROR_ROWS && options->allow_errors))
        return output_commit(context->output, err);
    return status;
}

int main(int argc, char **argv)
{
    struct options options = {.gates = {.record = true, .limits = REFERENCE_DEFAULTS}};
    struct error err;

    cli_parse(&argp, argc, argv, &options);

    struct verify_context context = {options.runtime.runtime, options.prompt.request, NULL,
                                     on_problem};
    int status = verify(&context, &options, &err);

    output_close(context.output);
    opt_prompt_free(&options.prompt);
    return status < 0 ? cli_report(&err) : status;
}
