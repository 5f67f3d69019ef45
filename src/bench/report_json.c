#include <math.h>

#include "bench/report.h"
#include "format/json_writer.h"

/* Counts are written whole, and measurements with no more digits than a float has. */
static void write_number(struct buffer *out, double value)
{
    if (fabs(value) < 0x1p53 && value == floor(value))
        json_write_int(out, (int64_t)value);
    else
        json_write_float(out, (float)value);
}

static void member_number(struct buffer *out, const char *key, double value)
{
    json_write_key(out, key);
    write_number(out, value);
}

/* A figure that needs an option is left out, not null, when it does not exist. */
static void member_figure(struct buffer *out, enum figure figure, double value)
{
    if (!isnan(value) || !figure_infos[figure].option)
        member_number(out, figure_infos[figure].name, value);
}

static void write_attempt_figures(struct buffer *out, const struct figures *figures)
{
    for (enum figure figure = 0; figure < N_ATTEMPT_FIGURES; figure++)
        member_figure(out, figure, figures->values[figure]);
}

static void write_spreads(struct buffer *out, const struct side *side, enum figure end)
{
    for (enum figure figure = 0; figure < end; figure++)
        member_figure(out, figure, side->spreads[figure].mean);
    json_member_object(out, "spread");
    for (enum figure figure = 0; figure < end; figure++) {
        const struct spread *spread = &side->spreads[figure];

        if (isnan(spread->mean))
            continue;
        json_member_object(out, figure_infos[figure].name);
        member_number(out, "stddev", spread->stddev);
        member_number(out, "min", spread->min);
        member_number(out, "median", spread->median);
        member_number(out, "max", spread->max);
        json_end_object(out);
    }
    json_end_object(out);
}

static void member_counts(struct buffer *out, const char *key, const uint64_t *counts, int n)
{
    json_member_array(out, key);
    for (int i = 0; i < n; i++)
        json_write_uint(out, counts[i]);
    json_end_array(out);
}

static void write_stage(struct buffer *out, struct draft_source source,
                        const struct engine_stage_stats *stage)
{
    struct draft_figures figures = figures_of_stage(stage);

    json_begin_object(out);
    json_member_string(out, "stage", draft_kind_names[source.kind]);
    if (source.path)
        json_member_string(out, source.kind == DRAFT_MODEL ? "checkpoint" : "file", source.path);
    json_member_uint(out, "rounds", stage->n_rounds);
    json_member_uint(out, "drafted_tokens", figures.n_drafted);
    json_member_uint(out, "accepted_tokens", figures.n_accepted);
    member_number(out, "accept_rate", figures.accept_rate);
    member_number(out, "mean_accepted_length", figures.mean_accepted_length);
    member_counts(out, "drafted_by_position", stage->n_drafted, figures.n_positions);
    member_counts(out, "accepted_by_position", stage->n_accepted, figures.n_positions);
    json_member_array(out, "conditional_rate");
    for (int i = 0; i < figures.n_positions; i++)
        write_number(out, figures.conditional_rates[i]);
    json_end_array(out);
    member_number(out, "time_s", stage->seconds);
    json_end_object(out);
}

static void write_drafts(struct buffer *out, const struct bench *bench, const struct side *side,
                         const struct engine_stage_stats *stages)
{
    if (side->config.n_stages == 0)
        return;
    json_member_array(out, "drafts");
    for (int i = 0; i < side->config.n_stages; i++)
        write_stage(out, bench_runtime(bench)->options.drafts[i], &stages[i]);
    json_end_array(out);
}

static void write_profile(struct buffer *out, const struct bench *bench, const double *prefill,
                          const double *decode)
{
    if (!bench_runtime(bench)->options.device.backend.profile)
        return;
    json_member_object(out, "profile");
    for (enum op_kind op = 0; op < N_OP_KINDS; op++) {
        if (prefill[op] + decode[op] == 0)
            continue;
        json_member_object(out, op_kind_name(op));
        member_number(out, "prefill_s", prefill[op]);
        member_number(out, "decode_s", decode[op]);
        json_end_object(out);
    }
    json_end_object(out);
}

static void write_rows(struct buffer *out, const struct attempt *attempt)
{
    const struct buffer *text = &attempt->sequences[0].text;
    struct digest *digest = digest_new(DIGEST_SHA256);
    char hex[DIGEST_HEX_SIZE];

    for (size_t i = 0; i < attempt->n_sequences; i++)
        digest_add(digest, attempt->sequences[i].row.data, attempt->sequences[i].row.length);
    digest_hex(hex, digest);
    digest_free(digest);
    json_member_uint(out, "n_sequences", attempt->n_sequences);
    json_member_string(out, "rows_sha256", hex);
    json_member_string_n(out, "text", buffer_string(text), text->length);
}

static void write_sequences(struct buffer *out, const struct attempt *attempt)
{
    json_member_array(out, "sequences");
    for (size_t i = 0; i < attempt->n_sequences; i++) {
        const struct attempt_sequence *sequence = &attempt->sequences[i];

        json_begin_object(out);
        member_number(out, "ttft_ms", 1e3 * (sequence->first_token - sequence->start));
        member_number(out, "latency_ms", 1e3 * (sequence->end - sequence->start));
        member_number(out, "tok_s_u", figures_sequence_rate(sequence));
        json_write_key(out, "row");
        json_write_raw(out, sequence->row.data, sequence->row.length - 1);
        json_end_object(out);
    }
    json_end_array(out);
}

void report_attempt(struct buffer *out, const struct bench *bench, const struct bench_event *event,
                    bool details)
{
    const struct attempt *attempt = event->attempt;

    json_begin_object(out);
    json_member_string(out, "row_type", "attempt");
    json_member_string(out, "work", work_name(bench->work));
    json_member_string(out, "side", event->side->name);
    json_member_bool(out, "warmup", event->is_warmup);
    json_member_int(out, "round", event->round);
    json_member_int(out, "repeat", event->repeat);
    write_attempt_figures(out, event->figures);
    write_drafts(out, bench, event->side, attempt->stats.stages);
    write_profile(out, bench, attempt->phases[PHASE_PREFILL].op_seconds,
                  attempt->phases[PHASE_DECODE].op_seconds);
    write_rows(out, attempt);
    if (details)
        write_sequences(out, attempt);
    json_end_object(out);
}

static void write_baseline(struct buffer *out, const struct side *side)
{
    json_member_object(out, "baseline");
    json_member_string(out, "side", side->name);
    write_spreads(out, side, N_ATTEMPT_FIGURES);
    json_end_object(out);
}

static void write_expectations(struct buffer *out, const struct bench *bench)
{
    json_member_array(out, "expect");
    for (size_t i = 0; i < bench->options->n_expectations; i++) {
        const struct expectation *expectation = &bench->options->expectations[i];
        const struct figure_info *info = &figure_infos[expectation->figure];

        json_begin_object(out);
        json_member_string(out, "name", info->name);
        member_number(out, info->bound == AT_MOST ? "at_most" : "at_least", expectation->value);
        member_number(out, "tolerance", bench->options->tolerance);
        json_member_bool(out, "met", bench_meets(bench, expectation));
        json_end_object(out);
    }
    json_end_array(out);
}

static void write_receipt(struct buffer *out, const struct receipt *receipt)
{
    struct buffer line = {0};

    receipt_write(&line, receipt);
    json_write_key(out, "receipt");
    json_write_raw(out, line.data, line.length - 1);
    buffer_free(&line);
}

void report_summary(struct buffer *out, const struct bench *bench, const struct buffer *attempts)
{
    const struct side *subject = &bench->sides[SIDE_SUBJECT];

    json_begin_object(out);
    json_member_string(out, "row_type", "summary");
    json_member_string(out, "work", work_name(bench->work));
    json_member_int(out, "n_repeats", bench->options->n_repeats);
    json_member_int(out, "n_rounds", bench->n_rounds);
    json_member_uint(out, "n_errors", bench_n_errors(bench));
    json_member_bool(out, "rows_equal", !bench->difference);
    write_spreads(out, subject, N_FIGURES);
    if (bench->options->n_warmups > 0) {
        json_member_object(out, "warmup");
        write_attempt_figures(out, &subject->warmup);
        json_end_object(out);
    }
    if (bench->n_sides > SIDE_BASELINE)
        write_baseline(out, &bench->sides[SIDE_BASELINE]);
    write_drafts(out, bench, subject, subject->stages);
    write_profile(out, bench, subject->op_seconds[PHASE_PREFILL],
                  subject->op_seconds[PHASE_DECODE]);
    if (bench->options->n_expectations > 0)
        write_expectations(out, bench);
    write_rows(out, &bench->first);
    write_receipt(out, bench->receipt);
    if (attempts) {
        json_member_array(out, "attempts");
        json_write_raw(out, attempts->data, attempts->length);
        json_end_array(out);
    }
    json_end_object(out);
}
