#include "cmd/opt_runtime.h"

#include <string.h>

#include "cmd/cli.h"
#include "cmd/flags.h"
#include "cmd/opt_guard.h"

enum {
    MAX_SLOTS = 4096,
    MAX_PREFILL_CHUNK = 1 << 20,
    DEFAULT_DRAFT_TOKENS = 8
};

static void limit_kv_memory(void *values, const char *text)
{
    struct opt_runtime *input = values;

    input->kv_memory = cli_size("--kv-memory", text);
    input->runtime.kv_memory = &input->kv_memory;
}

static struct draft_source draft_source_of(const char *text)
{
    const char *colon = strchrnul(text, ':');

    for (enum draft_kind kind = 0; kind < N_DRAFT_KINDS; kind++) {
        const char *name = draft_kind_names[kind];
        bool has_path = kind == DRAFT_STREAM || kind == DRAFT_MODEL;

        if (text + strlen(name) == colon && strncmp(text, name, strlen(name)) == 0 &&
            (has_path ? *colon && colon[1] : !*colon))
            return (struct draft_source){kind, has_path ? colon + 1 : NULL};
    }
    cli_usage_error("--draft takes ngram, mtp, stream:FILE or model:DIR, not '%s'", text);
}

static void add_stage(void *input, const char *text)
{
    struct runtime_options *runtime = &((struct opt_runtime *)input)->runtime;

    if (runtime->engine.n_stages == ENGINE_MAX_STAGES)
        cli_usage_error("--draft can be given %d times at most", ENGINE_MAX_STAGES);

    struct draft_source source = draft_source_of(text);

    for (int i = 0; i < runtime->engine.n_stages; i++)
        if (source.kind == DRAFT_MTP && runtime->drafts[i].kind == DRAFT_MTP)
            cli_usage_error("--draft mtp can be given only once");
    runtime->drafts[runtime->engine.n_stages++] = source;
}

#define OWN(member) FIELD(opt_runtime, member)
#define ENGINE(member) FIELD(opt_runtime, runtime.engine.member)

static const struct option_row table[] = {
    {.help = "Engine (none of these changes a result):", .group = HELP_ENGINE},
    {"n_slots", OPTION_COUNT, ENGINE(n_slots), "N",
     "Sequences at once (default: 32 on a CPU; on a GPU up to 1024, as memory allows)", .min = 1,
     .max = MAX_SLOTS},
    {"prefill_chunk", OPTION_COUNT, ENGINE(prefill_chunk), "N",
     "Prompt tokens in one step (default: 256 on a CPU, 2048 on a GPU)", .min = 1,
     .max = MAX_PREFILL_CHUNK},
    {"kv_memory", OPTION_ACTION, NO_FIELD, "SIZE", "The most memory for the KV cache, such as 4G",
     .act = limit_kv_memory},
    {"no_prefix_cache", OPTION_SWITCH, OWN(no_prefix_cache), NULL, "Compute each prompt whole"},
    {"no_cache", OPTION_SWITCH, OWN(no_cache), NULL,
     "Recompute the whole sequence for every token"},
    {"bucketed", OPTION_SWITCH, OWN(bucketed), NULL, "Run static batches, one after another"},
    {"no_graphs", OPTION_SWITCH, ENGINE(no_graphs), NULL,
     "On a GPU, launch each kernel instead of a graph"},
    {"draft", OPTION_ACTION, NO_FIELD, "ngram|mtp|stream:FILE|model:DIR",
     "Speculate with such drafts; repeat for a chain", .act = add_stage},
    {"draft_tokens", OPTION_COUNT, ENGINE(draft_tokens), "N", "The longest draft (default: 8)",
     .min = 1, .max = ENGINE_MAX_DRAFT_TOKENS},
    {0},
};

FLAGS_FROM(options, table, ARRAY_SIZE(table));

static void finish_engine(struct engine_config *engine, const struct opt_runtime *input)
{
    if (input->bucketed && input->no_cache)
        cli_usage_error("--bucketed and --no-cache are two references; give one of them");
    if (input->bucketed || input->no_cache)
        engine->mode = input->bucketed ? ENGINE_BUCKETED : ENGINE_NO_CACHE;
    if (engine->n_stages > 0 && engine->mode != ENGINE_CONTINUOUS)
        cli_usage_error("--bucketed and --no-cache are plain references and take no --draft");
    if (engine->n_stages == 0 && engine->draft_tokens > 0)
        cli_usage_error("--draft-tokens needs a --draft");
    if (engine->draft_tokens == 0)
        engine->draft_tokens = DEFAULT_DRAFT_TOKENS;
    engine->prefix_cache = !input->no_prefix_cache;
}

static void finish(struct opt_runtime *input)
{
    struct runtime_options *runtime = &input->runtime;

    if (!input->checkpoint.checkpoint)
        cli_usage_error("no checkpoint was named; give -c DIR, or set ALIGN_CHECKPOINT");
    finish_engine(&runtime->engine, input);
    runtime->checkpoint = input->checkpoint.checkpoint;
    runtime->adapter = input->checkpoint.adapter;
    runtime->tokenizer = input->checkpoint.tokenizer;
    runtime->device = input->device.device;
    runtime->gate_dir = input->device.gate_dir;
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct opt_runtime *input = state->input;

    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = &input->checkpoint;
        state->child_inputs[1] = &input->device;
        state->child_inputs[2] = &input->runtime.guard;
    } else if (key == ARGP_KEY_END) {
        finish(input);
    }
    return flags_parse(table, input, key, arg);
}

static const struct argp_child children[] = {
    {&opt_checkpoint_argp},
    {&opt_device_argp},
    {&opt_guard_argp},
    {0},
};

const struct argp opt_runtime_argp = {options, parse, NULL, NULL, children};
