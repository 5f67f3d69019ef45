#include "cmd/opt_generate.h"

#include <stdlib.h>
#include <string.h>

#include "cmd/cli.h"
#include "cmd/flags.h"
#include "cmd/opt_output.h"

static void choose_shard(void *values, const char *text)
{
    struct opt_generate *input = values;
    const char *slash = strchr(text, '/');

    if (!slash)
        cli_usage_error("--shard takes I/N, such as 0/4, not '%s'", text);

    char *index = xmemdup(text, (size_t)(slash - text));

    input->shard_index = (int32_t)cli_integer("--shard", index, 0, INT32_MAX);
    input->n_shards = (int32_t)cli_integer("--shard", slash + 1, 1, INT32_MAX);
    free(index);
}

static void add_path(struct path_list *list, const char *path)
{
    list->paths = xreallocarray(list->paths, list->count + 1, sizeof *list->paths);
    list->paths[list->count++] = path;
}

static void add_reuse(void *input, const char *path)
{
    add_path(&((struct opt_generate *)input)->resume.reuse, path);
}

static void add_extend(void *input, const char *path)
{
    add_path(&((struct opt_generate *)input)->resume.extend, path);
}

#define OWN(member) FIELD(opt_generate, member)

static const struct option_row table[] = {
    {"bare", OPTION_SWITCH, OWN(bare), NULL, "Leave out the receipt and the summary",
     .group = HELP_OUTPUT},
    {"unordered", OPTION_SWITCH, OWN(unordered), NULL, "Write rows as they finish; needs --bare"},
    {"allow_errors", OPTION_SWITCH, OWN(allow_errors), NULL,
     "Exit with 0 even if there are error rows"},
    {"stream", OPTION_SWITCH, OWN(stream), NULL, "Show the text on stderr as it comes"},
    {"hash_weights", OPTION_SWITCH, OWN(runtime.runtime.hash_weights), NULL,
     "Put each weight file's SHA-256 in the receipt"},
    {"dry_run", OPTION_SWITCH, OWN(dry_run), NULL, "Print the receipt, and run nothing"},
    {"benchmark", OPTION_SWITCH, OWN(benchmark), NULL,
     "Then time the job against --bucketed; needs --out"},

    {.help = "Sharding and resuming:", .group = HELP_SHARDING},
    {"shard", OPTION_ACTION, NO_FIELD, "I/N", "Run the records with index % N == I",
     .act = choose_shard},
    {"shard_index", OPTION_COUNT, OWN(shard_index), "I", "The I of --shard; needs --num-shards",
     .standard = -1, .max = INT32_MAX},
    {"num_shards", OPTION_COUNT, OWN(n_shards), "N", "The N of --shard; needs --shard-index",
     .standard = -1, .min = 1, .max = INT32_MAX},
    {"resume", OPTION_SWITCH, OWN(resume.resume), NULL, "Take over the rows already in the output"},
    {"reuse", OPTION_ACTION, NO_FIELD, "FILE",
     "Take over the rows of an earlier stream; repeatable", .act = add_reuse},
    {"extend", OPTION_ACTION, NO_FIELD, "FILE",
     "Go on from a stream with fewer samples or a lower token limit; repeatable",
     .act = add_extend},
    {0},
};

FLAGS_FROM(options, table, ARRAY_SIZE(table));

static struct sharding checked_shard(const struct opt_generate *input)
{
    if ((input->shard_index < 0) != (input->n_shards < 0))
        cli_usage_error("--shard-index and --num-shards go together");
    if (input->n_shards < 0)
        return (struct sharding){0, 1};
    if (input->shard_index >= input->n_shards)
        cli_usage_error("there is no shard %d of %d; shards count from 0", input->shard_index,
                        input->n_shards);
    return (struct sharding){(uint64_t)input->shard_index, (uint64_t)input->n_shards};
}

static void check_streams(const struct opt_generate *input)
{
    if (input->bare && (input->shard.count > 1 || input->resume.resume))
        cli_usage_error("a --bare stream cannot be sharded or resumed; give --bare to align-merge");
    if (input->unordered && !input->bare)
        cli_usage_error("--unordered needs --bare, since a stream with a receipt is in order");
    if (input->resume.resume && !input->out_path)
        cli_usage_error("--resume needs the file to resume; give -o FILE");
    if (input->resume.extend.count > 0 && input->flags.mode != REQUEST_GENERATE)
        cli_usage_error("--extend is for completions; take other rows over with --reuse");
    if (input->benchmark && !input->out_path)
        cli_usage_error("--benchmark writes beside the results; give --out FILE");
    if (input->benchmark && input->runtime.bucketed)
        cli_usage_error("--benchmark compares the engine with --bucketed; give one of them");
}

static void finish(struct opt_generate *input)
{
    input->shard = checked_shard(input);
    input->runtime.runtime.n_shards = input->shard.count;
    input->prompt.request.input.is_live = input->unordered;
    opt_params_finish(&input->flags, input->prompt.request.mode);
    check_streams(input);
    opt_prompt_spare(&input->prompt, input->out_path);
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct opt_generate *input = state->input;

    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = &input->out_path;
        state->child_inputs[1] = &input->prompt;
        state->child_inputs[2] = &input->flags;
        state->child_inputs[3] = &input->runtime;
    } else if (key == ARGP_KEY_END) {
        finish(input);
    }
    return flags_parse(table, input, key, arg);
}

static const struct argp_child children[] = {
    {&opt_output_argp}, {&opt_prompt_argp}, {&opt_params_argp}, {&opt_runtime_argp}, {0},
};

const struct argp opt_generate_argp = {
    options,
    parse,
    "[FILE...]",
    "Run a checkpoint over prompts or requests, and write the results as JSON Lines.\v"
    "With no FILE, or when FILE is -, read standard input.  A result is the same bytes however the "
    "work is batched, sharded, drafted or resumed.  See align-generate(1).",
    children,
};

void opt_generate_free(struct opt_generate *input)
{
    opt_prompt_free(&input->prompt);
    free(input->resume.reuse.paths);
    free(input->resume.extend.paths);
}
