/* align-merge: every shard of a run to one stream. */
#include <inttypes.h>
#include <string.h>

#include "cmd/cli.h"
#include "cmd/opt_output.h"
#include "stream/merge.h"

enum {
    OPTION_BARE = 256,
    OPTION_ALLOW_ERRORS,
};

struct options {
    const char *const *paths;
    size_t n_paths;
    const char *out;
    bool bare;
    bool allow_errors;
};

static const struct argp_option option_table[] = {
    {"bare", OPTION_BARE, NULL, 0, "Leave out the receipt and the summary", HELP_OUTPUT},
    {"allow-errors", OPTION_ALLOW_ERRORS, NULL, 0, "Exit with 0, not 2, if there are error rows"},
    {0},
};

static void take_operands(struct options *options, struct argp_state *state)
{
    size_t n_dashes = 0;

    options->paths = (const char *const *)state->argv + state->next;
    options->n_paths = state->argc - state->next;
    for (size_t i = 0; i < options->n_paths; i++)
        n_dashes += strcmp(options->paths[i], "-") == 0;
    if (n_dashes > 1)
        cli_usage_error("standard input can be read only once");
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    (void)argument;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->out;
        return 0;
    case OPTION_BARE:
        options->bare = true;
        return 0;
    case OPTION_ALLOW_ERRORS:
        options->allow_errors = true;
        return 0;
    case ARGP_KEY_ARGS:
        take_operands(options, state);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_child children[] = {{&opt_output_argp}, {0}};

static const struct argp argp = {
    option_table,
    parse_option,
    "[SHARD...]",
    "Merge every shard of a run into the stream that one process would have written."
    "\vWith no SHARD, or when SHARD is -, read standard input.",
    children,
};

static int merge(const struct options *options, struct output *output, struct error *err)
{
    struct summary summary;

    if (merge_streams(&summary, output, options->paths, options->n_paths, options->bare, err) < 0)
        return -1;
    if (summary.n_errors == 0 || options->allow_errors)
        return output_commit(output, err);
    error_format(err, STATUS_ERROR_ROWS, "error rows: %" PRIu64 " of %" PRIu64, summary.n_errors,
                 summary.n_rows);
    if (output_partial_path(output))
        error_format_suffix(err, ", so the stream stays in %s", output_partial_path(output));
    return error_append(err, "; --allow-errors accepts them");
}

int main(int argc, char **argv)
{
    static const char *const standard_input[] = {"-"};
    struct options options = {.paths = standard_input, .n_paths = 1};
    struct output *output;
    struct error err;

    cli_parse(&argp, argc, argv, &options);
    if (opt_output_open(&output, options.out, &err) < 0)
        return cli_report(&err);

    int status = merge(&options, output, &err) < 0 ? cli_report(&err) : STATUS_OK;

    output_close(output);
    return status;
}
