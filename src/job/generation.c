#include "job/generation.h"

#include "base/clock.h"

/* An input that is empty or is no prompt file says so at once, and should leave no receipt. A
 * moment more lets the first step start with a full batch. */
#define FIRST_RECORD_SECONDS 0.5
#define FIRST_BATCH_SECONDS 0.02

static int open_cheap_parts(struct generation *generation, struct error *err)
{
    const struct generation_options *options = generation->options;
    const struct guard_options *guard = &options->runtime.guard;

    if (guard_check_out_root(guard, options->out_path, err) < 0 ||
        runtime_open(&generation->runtime, &options->runtime, err) < 0)
        return -1;

    const struct runtime *runtime = generation->runtime;

    if (settings_init(&generation->settings, &options->settings, runtime, err) < 0 ||
        read_ahead_open(&generation->ahead, &options->request, runtime->tokenizer,
                        runtime->tokenizer_folder, options->shard, err) < 0 ||
        guard_check_disk(guard, options->out_path, 0, err) < 0 ||
        output_open(&generation->output, options->out_path, err) < 0)
        return -1;
    return read_ahead_wait(generation->ahead, 1, FIRST_BATCH_SECONDS, err);
}

int generation_open(struct generation *generation, const struct generation_options *options,
                    struct error *err)
{
    struct settings *settings = &generation->settings;

    generation->options = options;
    generation->start = clock_seconds();
    if (open_cheap_parts(generation, err) < 0 ||
        runtime_load(generation->runtime, settings->params.max_seq_len, settings->n_top, err) < 0)
        return -1;
    settings_receipt(&generation->receipt, settings, options->shard);
    if (read_ahead_wait(generation->ahead, 1, FIRST_RECORD_SECONDS, err) < 0 ||
        read_ahead_wait(generation->ahead, (size_t)generation->runtime->engine.n_slots,
                        FIRST_BATCH_SECONDS, err) < 0)
        return -1;
    return resume_open(&generation->resume, &options->resume, generation->output,
                       &generation->receipt, err);
}

static int finish(struct generation *generation, const struct engine_stats *stats,
                  struct error *err)
{
    struct summary *summary = &generation->summary;

    read_ahead_summarize(summary, generation->ahead);
    summary->n_reused = resume_count(generation->resume);
    summary->throughput.wall_s = clock_seconds() - generation->start;
    summary->throughput.prompt_tokens = stats->prompt_tokens;
    summary->throughput.shared_prompt_tokens = stats->shared_prompt_tokens;
    summary->throughput.generated_tokens = stats->generated_tokens;
    summary->throughput.accepted_draft_tokens = stats->accepted_draft_tokens;
    if (result_writer_finish(generation->writer, summary, err) < 0)
        return -1;
    if (summary->n_errors > 0 && !generation->options->allow_errors)
        return output_flush(generation->output, err);
    if (output_commit(generation->output, err) < 0)
        return -1;
    resume_clean_up(generation->resume);
    return 0;
}

int generation_run(struct generation *generation, struct run_observer observer, struct error *err)
{
    const struct generation_options *options = generation->options;
    struct engine_stats stats;

    if (result_writer_open(&generation->writer, generation->output,
                           options->bare ? NULL : &generation->receipt, err) < 0)
        return -1;

    struct run run = {&generation->settings, options->shard,     generation->ahead,
                      generation->resume,    generation->writer, observer};
    int result = run_all(&stats, &run, err);

    return result > 0 && finish(generation, &stats, err) < 0 ? -1 : result;
}

void generation_close(struct generation *generation)
{
    result_writer_free(generation->writer);
    resume_close(generation->resume);
    read_ahead_close(generation->ahead);
    output_close(generation->output);
    settings_release(&generation->settings);
    runtime_close(generation->runtime);
}
