/* align-generate: requests, or plain prompts, to results. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/utf8.h"
#include "bench/benchmark_file.h"
#include "cmd/cli.h"
#include "cmd/opt_generate.h"
#include "cmd/progress.h"

static volatile sig_atomic_t stop_signal;

static void on_signal(int number)
{
    stop_signal = number;
}

/* A second signal kills at once. One that was ignored, as a shell does for a job in the background,
 * is caught all the same: whoever sends it wants the run to stop. */
static void catch_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal,
                               .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};

    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
}

static void on_error_row(void *context, const char *message)
{
    progress_clear(context);
    cli_error("%s", message);
}

static void on_text(void *context, const char *text, size_t length, bool last)
{
    struct buffer safe = {0};

    (void)context;
    utf8_escape(&safe, text, length, true);
    if (last)
        buffer_append_byte(&safe, '\n');
    fputs(buffer_string(&safe), stderr);
    buffer_free(&safe);
}

static bool on_progress(void *context, const struct run_progress *run)
{
    progress_update(context, run);
    return !stop_signal;
}

/* Progress lines would cut into the streamed text. */
static bool on_step(void *context, const struct run_progress *run)
{
    (void)context, (void)run;
    return !stop_signal;
}

static void announce(const struct generation *generation)
{
    struct buffer banner = {0};
    const char *warning;

    receipt_banner(&banner, &generation->receipt);
    if (!cli_is_quiet())
        fputs(banner.data, stderr);
    buffer_free(&banner);
    if (!receipt_is_usable(&generation->receipt))
        cli_note("these numbers are not yet marked usable: not all three gates have passed for "
                 "this checkpoint; run align-verify");
    for (size_t i = 0; (warning = resume_warning(generation->resume, i)); i++)
        cli_warn("%s", warning);
}

static int conclude(const struct generation *generation)
{
    const struct summary *summary = &generation->summary;
    const char *partial = output_partial_path(generation->output);

    cli_note("done in %.1f s; rows: %" PRIu64 " (cut at the length limit: %" PRIu64
             ", reused: %" PRIu64 ", errors: %" PRIu64 "); new tokens: %" PRIu64,
             summary->throughput.wall_s, summary->n_rows, summary->n_length, summary->n_reused,
             summary->n_errors, summary->throughput.generated_tokens);
    if (summary->n_errors == 0 || generation->options->allow_errors)
        return STATUS_OK;
    if (partial)
        cli_error("there are error rows, so the results stay in %s; mend the records and run again "
                  "with --resume, or add --allow-errors",
                  partial);
    return STATUS_ERROR_ROWS;
}

/* The results are safe by now, so a signal may end the process at once. */
static int benchmark(struct benchmark_file *file)
{
    struct error err;

    signal(SIGTERM, SIG_DFL);
    signal(SIGINT, SIG_DFL);
    if (file->work.n_results == 0) {
        cli_warn("no record was run, so there is nothing for --benchmark to measure");
        return STATUS_OK;
    }
    cli_note("running the records twice more, for %s", file->path);
    return benchmark_file_write(file, &err) < 0 ? cli_report(&err) : STATUS_OK;
}

static int generate(struct generation *generation, struct benchmark_file *file,
                    const struct opt_generate *options)
{
    struct progress progress;
    struct run_observer observer = {on_error_row,
                                    options->stream ? on_text : NULL,
                                    options->stream ? on_step : on_progress,
                                    &progress,
                                    options->benchmark ? benchmark_file_take_order : NULL,
                                    file};
    struct error err;

    if (generation_open(generation, &options->job, &err) < 0 ||
        (options->benchmark && benchmark_file_open(file, generation, &err) < 0))
        return cli_report(&err);
    announce(generation);
    catch_signals();

    const char *partial = output_partial_path(generation->output);

    progress_start(&progress, partial || !isatty(STDOUT_FILENO));

    int result = generation_run(generation, observer, &err);

    progress_clear(&progress);
    if (result < 0)
        return cli_report(&err);
    if (result > 0) {
        stop_signal = 0;

        int status = conclude(generation);

        return status == STATUS_OK && options->benchmark ? benchmark(file) : status;
    }
    if (partial && !options->job.bare)
        cli_note("stopped; the finished rows are in %s, and --resume goes on from them", partial);
    return STATUS_OK;
}

int main(int argc, char **argv)
{
    struct opt_generate options = {0};
    struct generation generation = {0};
    struct benchmark_file file = {0};

    cli_parse(&opt_generate_argp, argc, argv, &options);

    int status = generate(&generation, &file, &options);

    benchmark_file_close(&file);
    generation_close(&generation);
    opt_generate_free(&options);
    if (stop_signal) {
        /* To die of the signal tells a shell, make or Slurm why the run ended. */
        raise(stop_signal);
        return 128 + stop_signal;
    }
    return status;
}
