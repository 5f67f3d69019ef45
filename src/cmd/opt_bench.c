#include "cmd/opt_bench.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cmd/cli.h"
#include "cmd/flags.h"
#include "cmd/opt_output.h"

enum {
    DEFAULT_PROMPT_LENGTH = 128,
    DEFAULT_DECODE_STEPS = 128,
    MAX_REPEATS = 10000,
    MAX_BATCH = 4096,
};

static void add_task(void *values, const char *text)
{
    struct opt_bench *input = values;

    input->work.tasks[cli_choice("--task", text, task_names)] = input->has_task = true;
}

static void add_expectation(void *values, const char *text)
{
    struct opt_bench *input = values;
    const char *names[N_FIGURES + 1] = {0};
    const char *equals = strchr(text, '=');
    char name[64];

    if (!equals)
        cli_usage_error("--expect takes NAME=VALUE, such as tok_s=100, not '%s'", text);
    snprintf(name, sizeof name, "%.*s", (int)(equals - text), text);
    for (int i = 0; i < N_FIGURES; i++)
        names[i] = figure_infos[i].name;
    input->expectations[input->bench.n_expectations++] =
        (struct expectation){(enum figure)cli_choice("--expect", name, names),
                             cli_real("--expect", equals + 1, 0, DBL_MAX)};
}

#define OWN(member) FIELD(opt_bench, member)

static const struct option_row table[] = {
    {.help = "Work, in place of prompts:", .group = HELP_COMMAND},
    {"task", OPTION_ACTION, NO_FIELD, NULL, "Run a built-in task; repeatable",
     .choices = task_names, .act = add_task},
    {"context_length", OPTION_COUNT, OWN(work.context_length), "N",
     "Fill N tokens with the last three tasks (default: 1024)", .min = 1, .max = INT32_MAX},
    {"prompt_length", OPTION_COUNT, OWN(work.prompt_length), "N",
     "Run random prompts of N tokens (default: 128)", .min = 1, .max = INT32_MAX},
    {"decode_steps", OPTION_COUNT, OWN(decode_steps), "N",
     "Generate exactly N tokens for each (default: 128)", .min = 1, .max = INT32_MAX},
    {"batch", OPTION_COUNT, OWN(work.batch), "N",
     "Run N of them, or N variants of each task (default: 1)", .min = 1, .max = MAX_BATCH},

    {.help = "Measuring:", .group = HELP_COMMAND + 1},
    {"repeat", OPTION_COUNT, OWN(bench.n_repeats), "N", "Run the work N times", .standard = 3,
     .min = 1, .max = MAX_REPEATS},
    {"warmup", OPTION_COUNT, OWN(bench.n_warmups), "N", "First run one batch of it N times",
     .standard = 1, .max = MAX_REPEATS},
    {"compare", OPTION_CHOICE, OWN(bench.baseline), NULL,
     "Alternate with this baseline, and report the speed-up (default: none)",
     .standard = BASELINE_NONE, .choices = baseline_names},
    {"roofline", OPTION_SWITCH, OWN(bench.roofline), NULL,
     "Measure the device's ceilings, and the share reached"},
    {"profile", OPTION_SWITCH, OWN(profile), NULL, "Report the time in each kind of operation"},
    {"expect", OPTION_ACTION, NO_FIELD, "NAME=VALUE",
     "Exit with 1 unless a figure is as good; repeatable", .act = add_expectation},
    {"tolerance", OPTION_REAL, OWN(bench.tolerance), "X", "The share by which it may miss",
     .standard = 0.05, .max = 1},
    {"retry", OPTION_COUNT, OWN(bench.n_retries), "N", "After a miss, measure again up to N times",
     .max = MAX_REPEATS},

    {"output_format", OPTION_CHOICE, OWN(format), NULL,
     "Report as Markdown (the default on a terminal) or JSON Lines", .standard = REPORT_UNCHOSEN,
     CHOICES("md", "jsonl"), .group = HELP_OUTPUT},
    {"output_details", OPTION_SWITCH, OWN(details), NULL, "Add each sequence's times and result"},
    {"allow_errors", OPTION_SWITCH, OWN(allow_errors), NULL,
     "Exit with 0 even if there are error rows"},
    {0},
};

FLAGS_FROM(options, table, ARRAY_SIZE(table));

static void choose_exact(struct opt_bench *input)
{
    const struct request_options *request = &input->work.request;
    struct params *flags = &input->flags;
    struct engine_config *engine = &input->runtime.runtime.engine;

    if (params_has(flags, "max_new_tokens") || flags->stop.count || flags->stop_token_id.count ||
        flags->samples > 1 || request->input.limit)
        cli_usage_error("--decode-steps and --batch alone size random work; leave out "
                        "--max-new-tokens, --stop, --stop-token-id, --samples and --limit");
    if (request->use_chat)
        cli_usage_error("random prompts are token ids, and take no --chat");
    input->work.kind = WORK_EXACT;
    if (input->work.prompt_length == 0)
        input->work.prompt_length = DEFAULT_PROMPT_LENGTH;
    if (engine->n_slots == 0)
        engine->n_slots = input->work.batch;
    opt_params_set(flags, "ignore_eos", NULL);
    flags->max_new_tokens = input->decode_steps ? input->decode_steps : DEFAULT_DECODE_STEPS;
    params_mark_given(flags, params_find("max_new_tokens", IN_JOB));
}

static void choose_tasks(struct opt_bench *input)
{
    input->work.kind = WORK_TASKS;
    for (enum task task = 0; task < N_TASKS && !input->has_task; task++)
        input->work.tasks[task] = !task_fills(task);
}

static void choose_work(struct opt_bench *input)
{
    struct work_options *work = &input->work;
    bool has_prompts = work->request.input.n_sources > 0;
    bool is_exact = work->prompt_length || input->decode_steps || (work->batch && !input->has_task);
    bool fills = false;

    for (enum task task = 0; task < N_TASKS; task++)
        fills |= work->tasks[task] && task_fills(task);
    if (has_prompts + input->has_task + is_exact > 1)
        cli_usage_error(
            "give one kind of work: prompts, --task, or --prompt-length, --decode-steps "
            "and --batch; --max-new-tokens and --n-slots size the first two");
    if (work->context_length && !fills)
        cli_usage_error("--context-length is for --task retrieval, reasoning or instruction");
    if (work->request.mode != REQUEST_GENERATE && !has_prompts)
        cli_usage_error("there is nothing to score; give a file of records");
    work->batch = MAX(work->batch, 1);
    if (is_exact)
        choose_exact(input);
    else if (!has_prompts)
        choose_tasks(input);
}

static bool has_option(const struct opt_bench *input, const char *option)
{
    if (strcmp(option, "--draft") == 0)
        return input->runtime.runtime.engine.n_stages > 0;
    return strcmp(option, "--roofline") == 0 ? input->bench.roofline
                                             : input->bench.baseline != BASELINE_NONE;
}

static void check_measuring(const struct opt_bench *input)
{
    const struct bench_options *bench = &input->bench;

    if (bench->baseline != BASELINE_NONE &&
        baseline_is_same(bench->baseline, &input->runtime.runtime.engine))
        cli_usage_error("--compare %s would compare the engine with itself; %s",
                        baseline_names[bench->baseline],
                        bench->baseline == BASELINE_NO_DRAFT
                            ? "give a --draft"
                            : "leave out --bucketed, --no-cache or --no-prefix-cache");
    for (size_t i = 0; i < bench->n_expectations; i++) {
        const struct figure_info *info = &figure_infos[bench->expectations[i].figure];

        if (info->option && !has_option(input, info->option))
            cli_usage_error("--expect %s needs %s", info->name, info->option);
    }
    if (bench->n_retries > 0 && bench->n_expectations == 0)
        cli_warn("--retry measures again when an --expect is missed, and none was given");
}

static void finish(struct opt_bench *input)
{
    bool to_stdout = !input->out_path || strcmp(input->out_path, "-") == 0;

    input->work.request = input->prompt.request;
    opt_prompt_spare(&input->prompt, input->out_path);
    choose_work(input);
    check_measuring(input);
    opt_params_finish(&input->flags, input->work.request.mode);
    input->runtime.runtime.device.backend.profile = input->profile;
    if (input->format == REPORT_UNCHOSEN)
        input->format = to_stdout && isatty(STDOUT_FILENO) ? REPORT_MARKDOWN : REPORT_JSONL;
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct opt_bench *input = state->input;

    if (key == ARGP_KEY_INIT) {
        input->expectations = xcalloc((size_t)state->argc, sizeof *input->expectations);
        input->bench.expectations = input->expectations;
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
    {&opt_output_argp, 0, NULL, 0},
    {&opt_prompt_argp, 0, NULL, 0},
    {&opt_params_argp, 0, NULL, 0},
    {&opt_runtime_argp, 0, NULL, 0},
    {0},
};

const struct argp opt_bench_argp = {
    options,
    parse,
    "[FILE...]",
    "Measure how fast a checkpoint runs prompts, built-in tasks or work of exact lengths.\v"
    "With no work named, run the code, extract and story tasks.  See align-bench(1).",
    children,
};

void opt_bench_free(struct opt_bench *input)
{
    opt_prompt_free(&input->prompt);
    free(input->expectations);
}
