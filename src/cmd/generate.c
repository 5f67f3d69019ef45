/* align-generate: requests, or plain prompts, to results. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "bench/benchmark_file.h"
#include "cmd/cli.h"
#include "cmd/generate_run.h"

enum {
    GRACE_SECONDS = 3
};

static volatile sig_atomic_t stop_signal;

/* A reader that has stopped reading blocks a write for ever, so the step has only so long to end.
 */
static void on_signal(int number)
{
    stop_signal = number;
    alarm(GRACE_SECONDS);
}

static void on_alarm(int number)
{
    raise(stop_signal ? stop_signal : number);
}

/* A second signal kills at once. One that was ignored, as a shell does for a job in the background,
 * is caught all the same: whoever sends it wants the run to stop. */
static void catch_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal,
                               .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};

    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    action.sa_handler = on_alarm;
    sigaction(SIGALRM, &action, NULL);
}

static void note_gates(const struct generate_run *run)
{
    const struct receipt *receipt = &run->receipt;
    struct gate_key key = runtime_gate_key(run->runtime);
    char *version = gate_store_other_version(&key);

    if (receipt->gates.cache == GATE_FAIL || receipt->gates.batch == GATE_FAIL ||
        receipt->gates.reference == GATE_FAIL)
        cli_note("this checkpoint failed a gate here; run align-verify to see why");
    else if (version)
        cli_note("the gates were last run under align %s; to record them for this build too, run "
                 "align-verify again",
                 version);
    else
        cli_note("optional: align-verify checks this checkpoint on this device, and later receipts "
                 "then say that its gates passed");
    free(version);
}

static void announce(const struct generate_run *run)
{
    struct buffer banner = {0};

    if (cli_is_quiet())
        return;
    receipt_banner(&banner, &run->receipt);
    fputs(banner.data, stderr);
    buffer_free(&banner);
    if (!receipt_is_usable(&run->receipt))
        note_gates(run);
}

static int print_receipt(const struct receipt *receipt)
{
    struct buffer line = {0};

    receipt_write(&line, receipt);
    fputs(line.data, stdout);
    buffer_free(&line);
    return STATUS_OK;
}

static int conclude(const struct generate_run *run)
{
    const struct summary *summary = &run->summary;
    const char *partial = output_partial_path(run->output);

    cli_note("done in %.1f s; rows: %" PRIu64 " (cut at the length limit: %" PRIu64
             ", reused: %" PRIu64 ", errors: %" PRIu64 "); new tokens: %" PRIu64,
             summary->throughput.wall_s, summary->n_rows, summary->n_length, summary->n_reused,
             summary->n_errors, summary->throughput.generated_tokens);
    if (summary->n_errors == 0 || run->options->allow_errors)
        return STATUS_OK;
    if (partial)
        cli_error("there are error rows, so the results stay in %s; mend the records and run again "
                  "with --resume, or add --allow-errors",
                  partial);
    return STATUS_ERROR_ROWS;
}

static int open_benchmark(struct benchmark_file *file, struct generate_run *run, struct error *err)
{
    if (!output_path(run->output))
        return error_set(err, STATUS_USAGE,
                         "--benchmark writes beside the results; give --out a regular file");
    run->work = &file->work;
    return benchmark_file_open(file, run->options->out_path, &run->runtime->options.guard,
                               &run->receipt, clock_seconds() - run->start, err);
}

/* The results are safe by now, so a signal may end the process at once. */
static int benchmark(struct benchmark_file *file)
{
    struct error err;

    signal(SIGTERM, SIG_DFL);
    signal(SIGINT, SIG_DFL);
    if (file->work.n_samples == 0) {
        cli_warn("no record was run, so there is nothing for --benchmark to measure");
        return STATUS_OK;
    }
    cli_note("running the records twice more, for %s", file->path);
    return benchmark_file_write(file, &err) < 0 ? cli_report(&err) : STATUS_OK;
}

static int generate(struct generate_run *run, struct benchmark_file *file,
                    const struct opt_generate *options)
{
    struct error err;

    if (generate_open(run, options, &err) < 0)
        return cli_report(&err);
    if (options->dry_run)
        return print_receipt(&run->receipt);
    if (options->benchmark && open_benchmark(file, run, &err) < 0)
        return cli_report(&err);
    announce(run);
    catch_signals();

    int result = generate_all(run, &err);

    if (result < 0)
        return cli_report(&err);
    if (result > 0) {
        alarm(0);
        stop_signal = 0;

        int status = conclude(run);

        return status == STATUS_OK && options->benchmark ? benchmark(file) : status;
    }
    if (output_partial_path(run->output) && !options->bare)
        cli_note("stopped; the finished rows are in %s and beside it, and --resume goes on from "
                 "them",
                 output_partial_path(run->output));
    return STATUS_OK;
}

int main(int argc, char **argv)
{
    struct opt_generate options = {0};
    struct generate_run run = {.stop = &stop_signal};
    struct benchmark_file file = {0};

    cli_parse(&opt_generate_argp, argc, argv, &options);

    int status = generate(&run, &file, &options);

    benchmark_file_close(&file);
    generate_close(&run);
    opt_generate_free(&options);
    if (stop_signal) {
        /* To die of the signal tells a shell, make or Slurm why the run ended. */
        raise(stop_signal);
        return 128 + stop_signal;
    }
    return status;
}
