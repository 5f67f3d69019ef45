#include <inttypes.h>
#include <math.h>

#include "bench/markdown.h"
#include "bench/report.h"

static struct table table_with(const char *const *headings, size_t n_headings)
{
    struct table table = {n_headings};

    for (size_t i = 0; i < n_headings; i++)
        table_add(&table, "%s", headings[i]);
    return table;
}

static void write_figures(struct buffer *out, const struct bench *bench)
{
    const struct side *subject = &bench->sides[SIDE_SUBJECT];
    const struct side *baseline = &bench->sides[SIDE_BASELINE];
    const char *headings[7] = {"figure", "mean", "stddev", "min", "max"};
    size_t n_columns = 5;

    if (bench->options->n_warmups > 0)
        headings[n_columns++] = "warm-up";
    if (bench->n_sides > SIDE_BASELINE)
        headings[n_columns++] = baseline->name;

    struct table table = table_with(headings, n_columns);

    for (enum figure figure = 0; figure < N_FIGURES; figure++) {
        const struct spread *spread = &subject->spreads[figure];

        if (isnan(spread->mean))
            continue;
        table_add(&table, "%s", figure_infos[figure].name);
        table_add_number(&table, spread->mean);
        table_add_number(&table, spread->stddev);
        table_add_number(&table, spread->min);
        table_add_number(&table, spread->max);
        if (bench->options->n_warmups > 0)
            table_add_number(&table, subject->warmup.values[figure]);
        if (bench->n_sides > SIDE_BASELINE)
            table_add_number(&table, baseline->spreads[figure].mean);
    }
    table_finish(out, &table);
}

static void write_verdicts(struct buffer *out, const struct bench *bench)
{
    if (bench->difference)
        buffer_printf(out, "\n- The rows were NOT equal: %s.\n", bench->difference);
    else
        buffer_append_string(out, "\n- The rows of all attempts were equal.\n");
    if (bench_n_errors(bench) > 0)
        buffer_printf(out, "- Error rows: %zu.\n", bench_n_errors(bench));
    for (size_t i = 0; i < bench->options->n_expectations; i++) {
        const struct expectation *expectation = &bench->options->expectations[i];
        const struct figure_info *info = &figure_infos[expectation->figure];

        buffer_printf(out, "- Expected %s of at %s %g, within %g%%: %s.\n", info->name,
                      info->bound == AT_MOST ? "most" : "least", expectation->value,
                      100 * bench->options->tolerance,
                      bench_meets(bench, expectation) ? "met" : "MISSED");
    }
}

static void write_stage(struct buffer *out, const struct engine_stage_stats *stage)
{
    static const char *const totals[] = {"rounds", "drafted",     "accepted",
                                         "rate",   "mean length", "time_s"};
    static const char *const positions[] = {"position", "drafted", "accepted", "conditional rate"};
    struct draft_figures figures = figures_of_stage(stage);
    struct table table = table_with(totals, ARRAY_SIZE(totals));

    table_add(&table, "%" PRIu64, stage->n_rounds);
    table_add(&table, "%" PRIu64, figures.n_drafted);
    table_add(&table, "%" PRIu64, figures.n_accepted);
    table_add_number(&table, figures.accept_rate);
    table_add_number(&table, figures.mean_accepted_length);
    table_add_number(&table, stage->seconds);
    table_finish(out, &table);
    if (figures.n_positions == 0)
        return;
    table = table_with(positions, ARRAY_SIZE(positions));
    for (int i = 0; i < figures.n_positions; i++) {
        table_add(&table, "%d", i + 1);
        table_add(&table, "%" PRIu64, stage->n_drafted[i]);
        table_add(&table, "%" PRIu64, stage->n_accepted[i]);
        table_add_number(&table, figures.conditional_rates[i]);
    }
    table_finish(out, &table);
}

static void write_profile(struct buffer *out, const struct side *side)
{
    static const char *const headings[] = {"operation", "prefill_s", "decode_s", "share of wall_s"};
    struct table table = table_with(headings, ARRAY_SIZE(headings));

    for (enum op_kind op = 0; op < N_OP_KINDS; op++) {
        double prefill = side->op_seconds[PHASE_PREFILL][op];
        double decode = side->op_seconds[PHASE_DECODE][op];

        if (prefill + decode == 0)
            continue;
        table_add(&table, "%s", op_kind_name(op));
        table_add_number(&table, prefill);
        table_add_number(&table, decode);
        table_add(&table, "%.1f%%", 100 * (prefill + decode) / side->spreads[FIGURE_WALL_S].mean);
    }
    buffer_append_string(out, "\n## Profile\n");
    table_finish(out, &table);
}

static void write_sequence(struct buffer *out, const struct attempt_sequence *sequence)
{
    static const char *const headings[] = {"tokens", "ttft_ms", "latency_ms", "tok_s_u"};
    struct table table = table_with(headings, ARRAY_SIZE(headings));

    buffer_printf(out, "\n## Index %" PRIu64 ", sample %" PRId64 "\n",
                  sequence->checked->request->index, sequence->sample);
    table_add(&table, "%zu", sequence->n_tokens);
    table_add_number(&table, 1e3 * (sequence->first_token - sequence->start));
    table_add_number(&table, 1e3 * (sequence->end - sequence->start));
    table_add_number(&table, figures_sequence_rate(sequence));
    table_finish(out, &table);
    if (sequence->text.length > 0)
        markdown_verbatim(out, &sequence->text);
}

void report_markdown(struct buffer *out, const struct bench *bench, bool details)
{
    const struct runtime_options *runtime = &bench_runtime(bench)->options;
    const struct side *subject = &bench->sides[SIDE_SUBJECT];
    struct buffer banner = {0};

    buffer_printf(out, "# align-bench: %s\n", work_name(bench->work));
    receipt_banner(&banner, bench->receipt);
    markdown_verbatim(out, &banner);
    buffer_free(&banner);
    buffer_printf(out, "\n## Figures (sequences: %zu, repeats: %d)\n", bench->first.n_sequences,
                  bench->options->n_repeats);
    write_figures(out, bench);
    write_verdicts(out, bench);
    for (int i = 0; i < subject->config.n_stages; i++) {
        buffer_printf(out, "\n## Draft stage %d: %s\n", i + 1,
                      draft_kind_names[runtime->drafts[i].kind]);
        write_stage(out, &subject->stages[i]);
    }
    if (runtime->device.backend.profile)
        write_profile(out, subject);
    for (size_t i = 0; i < (details ? bench->first.n_sequences : 1); i++)
        write_sequence(out, &bench->first.sequences[i]);
}
