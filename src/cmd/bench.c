/* align-bench: how fast a checkpoint runs. */
#include <math.h>

#include "base/clock.h"
#include "bench/report.h"
#include "cmd/cli.h"
#include "cmd/opt_bench.h"
#include "cmd/opt_output.h"

struct session {
    struct opt_bench options;
    struct output *output;
    struct runtime *runtime;
    struct job job;
    struct receipt receipt;
    struct work work;
    struct bench bench;
    struct buffer text; /* on its way to the output */
};

static int send_text(struct session *session, struct error *err)
{
    struct buffer *text = &session->text;

    if (session->options.format == REPORT_JSONL && text->data[text->length - 1] != '\n')
        buffer_append_byte(text, '\n');

    int result = output_write(session->output, text->data, text->length, err);

    buffer_clear(text);
    return result;
}

static int on_attempt(void *context, const struct bench_event *event, struct error *err)
{
    struct session *session = context;
    const double *values = event->figures->values;

    cli_note("%s, %s %d: %.3g s, %.1f tokens/s", event->side->name,
             event->is_warmup ? "warm-up" : "attempt", event->repeat + 1, values[FIGURE_WALL_S],
             values[FIGURE_TOK_S]);
    if (session->options.format != REPORT_JSONL)
        return 0;
    report_attempt(&session->text, &session->bench, event, session->options.details);
    return send_text(session, err);
}

static int report_bad_records(struct session *session, struct error *err)
{
    for (size_t i = 0; i < session->work.n_requests; i++) {
        const struct checked_request *checked = session->work.requests[i];
        struct row_head head = {checked->request->index, ROW_NO_SAMPLE,
                                .input = checked->request->input};

        if (!checked->request->code)
            continue;
        cli_error("%s", checked->request->message);
        if (session->options.format != REPORT_JSONL)
            continue;
        row_write_error(&session->text, &head, checked->request->code);
        if (send_text(session, err) < 0)
            return -1;
    }
    if (session->work.n_samples == 0)
        return error_set(err, STATUS_DATA, "no record can be run, so there is nothing to measure");
    return 0;
}

/* The load time leaves out the reading of prompts. */
static int prepare(struct session *session, struct error *err)
{
    const struct opt_bench *options = &session->options;
    const struct guard_options *guard = &options->runtime.runtime.guard;
    struct job *job = &session->job;
    double start = clock_seconds();

    if (guard_check_out_root(guard, options->out_path, err) < 0 ||
        runtime_open(&session->runtime, &options->runtime.runtime, err) < 0)
        return -1;

    double open_seconds = clock_seconds() - start;

    if (job_init(job, &options->flags, session->runtime, err) < 0 ||
        guard_check_disk(guard, options->out_path, 0, err) < 0 ||
        opt_output_open(&session->output, options->out_path, err) < 0 ||
        work_fill(&session->work, &options->work, job, err) < 0 ||
        report_bad_records(session, err) < 0)
        return -1;
    start = clock_seconds();
    if (runtime_load(session->runtime, job->params.max_seq_len, job->n_top, err) < 0)
        return -1;
    session->bench = (struct bench){
        .options = &options->bench,
        .work = &session->work,
        .receipt = &session->receipt,
        .load_seconds = open_seconds + (clock_seconds() - start),
        .on_attempt = on_attempt,
        .context = session,
    };
    job_receipt(&session->receipt, job, (struct sharding){0, 1});
    return 0;
}

static void report_miss(const struct bench *bench, const struct expectation *expectation)
{
    const struct figure_info *info = &figure_infos[expectation->figure];
    double found = bench_figure(bench, expectation->figure);

    if (isnan(found))
        cli_error("this work has no %s to hold against %g", info->name, expectation->value);
    else
        cli_error("%s is %g, and at %s %g was expected, within %g%%", info->name, found,
                  info->bound == AT_MOST ? "most" : "least", expectation->value,
                  100 * bench->options->tolerance);
}

static int judge(const struct bench *bench, bool allow_errors)
{
    for (size_t i = 0; i < bench->first.n_sequences; i++)
        if (bench->first.sequences[i].message)
            cli_error("%s", bench->first.sequences[i].message);
    for (size_t i = 0; i < bench->options->n_expectations; i++)
        if (!bench_meets(bench, &bench->options->expectations[i]))
            report_miss(bench, &bench->options->expectations[i]);
    if (bench->difference)
        cli_error("%s; run align-verify", bench->difference);
    if (bench->difference || !bench_meets_all(bench))
        return STATUS_CHECK_FAILED;
    return bench_n_errors(bench) > 0 && !allow_errors ? STATUS_ERROR_ROWS : STATUS_OK;
}

static int measure(struct session *session)
{
    struct error err;

    if (prepare(session, &err) < 0 || bench_run(&session->bench, &err) < 0)
        return cli_report(&err);
    if (session->options.format == REPORT_JSONL)
        report_summary(&session->text, &session->bench, NULL);
    else
        report_markdown(&session->text, &session->bench, session->options.details);
    if (send_text(session, &err) < 0)
        return cli_report(&err);

    int status = judge(&session->bench, session->options.allow_errors);

    if (status == STATUS_OK)
        return output_commit(session->output, &err) < 0 ? cli_report(&err) : STATUS_OK;
    if (output_partial_path(session->output))
        cli_note("the report stays in %s", output_partial_path(session->output));
    return status;
}

int main(int argc, char **argv)
{
    struct session session = {0};

    cli_parse(&opt_bench_argp, argc, argv, &session.options);

    int status = measure(&session);

    buffer_free(&session.text);
    bench_release(&session.bench);
    work_release(&session.work);
    output_close(session.output);
    job_release(&session.job);
    runtime_close(session.runtime);
    opt_bench_free(&session.options);
    return status;
}
