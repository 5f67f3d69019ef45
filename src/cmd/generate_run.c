#include "cmd/generate_run.h"

#include <unistd.h>

#include "base/clock.h"
#include "cmd/cli.h"
#include "cmd/opt_output.h"
#include "job/runner.h"

/* An input that is empty or is no prompt file says so at once, and should leave no receipt. A
 * moment more lets the first step start with a full batch. */
#define FIRST_RECORD_SECONDS 0.5
#define FIRST_BATCH_SECONDS 0.02

#define IDLE_SECONDS 0.1

static void warn(void *context, const char *message)
{
    progress_clear(&((struct generate_run *)context)->progress);
    cli_warn("%s", message);
}

static int open_files(struct generate_run *run, struct error *err)
{
    const struct opt_generate *options = run->options;
    const struct runtime *runtime = run->runtime;
    struct request_options request = options->prompt.request;

    request.chat.template_folder = runtime->folders.template;
    if (read_ahead_open(&run->input, &request, runtime->tokenizer, runtime->folders.tokenizer,
                        options->shard, err) < 0 ||
        guard_check_disk(&runtime->options.guard, options->out_path, 0, err) < 0 ||
        opt_output_open(&run->output, options->out_path, err) < 0)
        return -1;
    return read_ahead_wait(run->input, 1, FIRST_BATCH_SECONDS, err);
}

static int open_earlier_runs(struct generate_run *run, struct error *err)
{
    struct resume_options options = run->options->resume;

    options.warn = run->extension.stored.warn = warn;
    options.context = run->extension.stored.context = run;
    if (extension_open(&run->extension, options.extend.paths, options.extend.count, &run->job,
                       &run->receipt, err) < 0)
        return -1;
    return resume_open(&run->resume, &options, run->output, &run->receipt, err);
}

int generate_open(struct generate_run *run, const struct opt_generate *options, struct error *err)
{
    const struct runtime_options *runtime = &options->runtime.runtime;
    const struct params *params = &run->job.params;

    run->options = options;
    run->start = clock_seconds();
    if (guard_check_out_root(&runtime->guard, options->out_path, err) < 0 ||
        runtime_open(&run->runtime, runtime, err) < 0 ||
        job_init(&run->job, &options->flags, run->runtime, err) < 0)
        return -1;
    if (options->dry_run
            ? runtime_preview(run->runtime, params->max_seq_len, err) < 0
            : open_files(run, err) < 0 ||
                  runtime_load(run->runtime, params->max_seq_len, run->job.n_top, err) < 0)
        return -1;
    job_receipt(&run->receipt, &run->job, options->shard);
    if (options->dry_run)
        return 0;
    if (read_ahead_wait(run->input, 1, FIRST_RECORD_SECONDS, err) < 0 ||
        read_ahead_wait(run->input, (size_t)run->runtime->engine.n_slots, FIRST_BATCH_SECONDS,
                        err) < 0)
        return -1;
    return open_earlier_runs(run, err);
}

static enum feed next_request(struct checked_request **out, void *context, bool is_idle,
                              struct error *err)
{
    struct generate_run *run = context;
    struct request *request = read_ahead_take(run->input);

    if (!request) {
        /* Asked first, so that a failure at the very end is seen by the wait. */
        bool drained = read_ahead_is_drained(run->input);

        if (read_ahead_wait(run->input, is_idle, is_idle ? IDLE_SECONDS : 0, err) < 0)
            return FEED_FAILED;
        return drained ? FEED_ENDED : FEED_LATER;
    }
    *out = check_request(request, &run->job);
    advice_on_request(&run->advice, *out);
    if (run->work)
        work_take(run->work, checked_hold(*out));
    return FEED_READY;
}

/* Sends `line`, the row of SAMPLE, on its way. */
static int put_row(struct generate_run *run, const struct sample *sample, struct row_place place,
                   struct error *err)
{
    uint64_t number = run->options->unordered ? run->n_rows : sample->place;
    int result = reorder_put(run->reorder, number, &run->line, place, err);

    run->n_rows++;
    run->progress.n_records += sample_is_last(sample);
    buffer_clear(&run->line);
    return result;
}

/* Whatever an earlier run has done of a sample is not done again. */
static int on_begin(void *context, struct sample *sample, struct error *err)
{
    struct generate_run *run = context;
    struct row_head head = sample_head(sample, run->options->shard);
    struct row_place place;
    int found = sample->code ? 0 : resume_take(&run->line, &place, run->resume, &head, err);

    if (found < 0 || (!found && !sample->code && extension_apply(&run->extension, sample, err) < 0))
        return -1;
    if (found || sample_is_done(sample)) {
        run->summary.n_reused += !sample->code;
        run->progress.n_skipped += sample_is_last(sample);
    }
    return found ? put_row(run, sample, place, err) : 1;
}

static bool on_step(void *context, struct runner *runner)
{
    struct generate_run *run = context;

    /* Progress lines would cut into the streamed text. */
    if (!run->options->stream)
        progress_update(&run->progress, read_ahead_expected(run->input),
                        engine_stats(runner->engine));
    else if (runner->n_samples > 0 && runner->samples[0]->place == reorder_next(run->reorder) &&
             !run->options->unordered)
        live_text_grow(&run->live, runner->samples[0]);
    return !*run->stop;
}

static int on_done(void *context, struct sample *sample, struct error *err)
{
    struct generate_run *run = context;

    if (sample->code) {
        progress_clear(&run->progress);
        cli_error("%s", sample->message);
    }
    sample_write(&run->line, sample, run->options->shard);
    return put_row(run, sample, (struct row_place){0}, err);
}

static int begin(struct generate_run *run, struct error *err)
{
    const struct opt_generate *options = run->options;
    const char *partial = output_partial_path(run->output);

    if (resume_begin(run->resume, err) < 0 ||
        result_writer_open(&run->writer, run->output, options->bare ? NULL : &run->receipt, err) <
            0)
        return -1;
    run->reorder = reorder_new(
        &(struct reorder_options){run->writer, &run->receipt, options->bare ? NULL : partial,
                                  options->stream ? live_text_finish : NULL, &run->live});
    run->loaded = clock_seconds();
    run->advice = (struct advice){warn, run};
    progress_start(&run->progress, partial || !isatty(STDOUT_FILENO));
    return 0;
}

static int finish(struct generate_run *run, const struct engine_stats *stats, struct error *err)
{
    struct summary *summary = &run->summary;

    read_ahead_summarize(summary, run->input);
    summary->throughput.run_s = clock_seconds() - run->loaded;
    summary->throughput.wall_s = clock_seconds() - run->start;
    summary->throughput.prompt_tokens = stats->prompt_tokens;
    summary->throughput.shared_prompt_tokens = stats->shared_prompt_tokens;
    summary->throughput.generated_tokens = stats->generated_tokens;
    summary->throughput.accepted_draft_tokens = stats->accepted_draft_tokens;
    if (result_writer_finish(run->writer, summary, err) < 0)
        return -1;
    advice_on_summary(&run->advice, summary);
    if (summary->n_errors > 0 && !run->options->allow_errors)
        return output_flush(run->output, err);
    return resume_commit(run->resume, err);
}

int generate_all(struct generate_run *run, struct error *err)
{
    const struct runner_client client = {run, next_request, on_begin, on_step, on_done};
    struct engine_stats stats;

    if (begin(run, err) < 0)
        return -1;

    int result = runner_run(&stats, run->runtime, &run->runtime->engine, &client, err);

    reorder_free(run->reorder);
    progress_clear(&run->progress);
    return result > 0 && finish(run, &stats, err) < 0 ? -1 : result;
}

void generate_close(struct generate_run *run)
{
    buffer_free(&run->line);
    result_writer_free(run->writer);
    extension_close(&run->extension);
    resume_close(run->resume);
    read_ahead_close(run->input);
    output_close(run->output);
    job_release(&run->job);
    runtime_close(run->runtime);
}
