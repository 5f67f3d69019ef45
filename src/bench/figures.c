#include "bench/figures.h"

#include <math.h>
#include <stdlib.h>

const struct figure_info figure_infos[N_FIGURES] = {
    [FIGURE_WALL_S] = {"wall_s", AT_MOST},
    [FIGURE_TOK_S] = {"tok_s", AT_LEAST},
    [FIGURE_TOK_S_U] = {"tok_s_u", AT_LEAST},
    [FIGURE_PREFILL_TOK_S] = {"prefill_tok_s", AT_LEAST},
    [FIGURE_DECODE_TOK_S] = {"decode_tok_s", AT_LEAST},
    [FIGURE_DECODE_ROWS] = {"decode_rows", AT_LEAST},
    [FIGURE_TTFT_MS] = {"ttft_ms", AT_MOST},
    [FIGURE_TTFT_P50_MS] = {"ttft_p50_ms", AT_MOST},
    [FIGURE_TTFT_P90_MS] = {"ttft_p90_ms", AT_MOST},
    [FIGURE_TTFT_P99_MS] = {"ttft_p99_ms", AT_MOST},
    [FIGURE_LATENCY_MEAN_MS] = {"latency_mean_ms", AT_MOST},
    [FIGURE_LATENCY_P50_MS] = {"latency_p50_ms", AT_MOST},
    [FIGURE_LATENCY_P90_MS] = {"latency_p90_ms", AT_MOST},
    [FIGURE_LATENCY_P99_MS] = {"latency_p99_ms", AT_MOST},
    [FIGURE_STEP_MEAN_MS] = {"step_mean_ms", AT_MOST},
    [FIGURE_STEP_P50_MS] = {"step_p50_ms", AT_MOST},
    [FIGURE_STEP_P90_MS] = {"step_p90_ms", AT_MOST},
    [FIGURE_STEP_P99_MS] = {"step_p99_ms", AT_MOST},
    [FIGURE_PROMPT_TOKENS] = {"prompt_tokens", AT_LEAST},
    [FIGURE_SHARED_PROMPT_TOKENS] = {"shared_prompt_tokens", AT_LEAST},
    [FIGURE_GENERATED_TOKENS] = {"generated_tokens", AT_LEAST},
    [FIGURE_N_STEPS] = {"n_steps", AT_MOST},
    [FIGURE_N_PREEMPTIONS] = {"n_preemptions", AT_MOST},
    [FIGURE_KV_BYTES] = {"kv_bytes", AT_MOST},
    [FIGURE_GFLOP] = {"gflop", AT_MOST},
    [FIGURE_GFLOP_S] = {"gflop_s", AT_LEAST},
    [FIGURE_PREFILL_GFLOP_S] = {"prefill_gflop_s", AT_LEAST},
    [FIGURE_DECODE_GFLOP_S] = {"decode_gflop_s", AT_LEAST},
    [FIGURE_DECODE_GB_S] = {"decode_gb_s", AT_LEAST},
    [FIGURE_DRAFT_ACCEPT_RATE] = {"draft_accept_rate", AT_LEAST, "--draft"},
    [FIGURE_LOAD_S] = {"load_s", AT_MOST},
    [FIGURE_PEAK_MEMORY_BYTES] = {"peak_memory_bytes", AT_MOST},
    [FIGURE_PEAK_GFLOP_S] = {"peak_gflop_s", AT_LEAST, "--roofline"},
    [FIGURE_PEAK_GB_S] = {"peak_gb_s", AT_LEAST, "--roofline"},
    [FIGURE_COMPUTE_SHARE] = {"compute_share", AT_LEAST, "--roofline"},
    [FIGURE_PREFILL_COMPUTE_SHARE] = {"prefill_compute_share", AT_LEAST, "--roofline"},
    [FIGURE_DECODE_COMPUTE_SHARE] = {"decode_compute_share", AT_LEAST, "--roofline"},
    [FIGURE_DECODE_MEMORY_SHARE] = {"decode_memory_share", AT_LEAST, "--roofline"},
    [FIGURE_SPEEDUP] = {"speedup", AT_LEAST, "--compare"},
};

static double ratio(double amount, double whole)
{
    return whole > 0 ? amount / whole : NAN;
}

static int compare_doubles(const void *a, const void *b)
{
    double left = *(const double *)a;
    double right = *(const double *)b;

    return (left > right) - (left < right);
}

double percentile_of(const double *sorted, size_t count, double share)
{
    if (count == 0)
        return NAN;

    double rank = share * (double)(count - 1);
    size_t below = (size_t)rank;
    size_t above = size_min(below + 1, count - 1);

    return sorted[below] + (rank - (double)below) * (sorted[above] - sorted[below]);
}

struct spread spread_of(double *values, size_t count)
{
    double sum = 0;
    double squares = 0;

    if (count == 0)
        return (struct spread){NAN, NAN, NAN, NAN, NAN};
    qsort(values, count, sizeof *values, compare_doubles);
    /* Taken from the least, so that equal values have themselves as their mean. */
    for (size_t i = 0; i < count; i++)
        sum += values[i] - values[0];

    double mean = values[0] + sum / (double)count;

    for (size_t i = 0; i < count; i++)
        squares += (values[i] - mean) * (values[i] - mean);
    return (struct spread){mean, sqrt(ratio(squares, (double)count - 1)), values[0],
                           percentile_of(values, count, 0.5), values[count - 1]};
}

double figures_sequence_rate(const struct attempt_sequence *sequence)
{
    if (sequence->n_tokens < 2 || sequence->checked->job->params.mode != REQUEST_GENERATE)
        return NAN;
    return ratio((double)sequence->n_tokens - 1, sequence->end - sequence->first_token);
}

/* OUT is a mean and its percentiles. */
static void set_milliseconds(double out[4], double *seconds, size_t count)
{
    out[0] = 1e3 * spread_of(seconds, count).mean;
    out[1] = 1e3 * percentile_of(seconds, count, 0.5);
    out[2] = 1e3 * percentile_of(seconds, count, 0.9);
    out[3] = 1e3 * percentile_of(seconds, count, 0.99);
}

static void set_latencies(double *values, const struct attempt *attempt)
{
    const struct attempt_sequence *sequences = attempt->sequences;
    size_t count = attempt->n_sequences;
    double *samples = xcalloc(size_max(count, attempt->n_steps), sizeof *samples);
    size_t n_rates = 0;

    for (size_t i = 0; i < count; i++)
        samples[i] = sequences[i].first_token - sequences[i].start;
    set_milliseconds(&values[FIGURE_TTFT_MS], samples, count);
    for (size_t i = 0; i < count; i++)
        samples[i] = sequences[i].end - sequences[i].start;
    set_milliseconds(&values[FIGURE_LATENCY_MEAN_MS], samples, count);
    for (size_t i = 0; i < attempt->n_steps; i++)
        samples[i] = attempt->step_seconds[i];
    set_milliseconds(&values[FIGURE_STEP_MEAN_MS], samples, attempt->n_steps);
    for (size_t i = 0; i < count; i++) {
        samples[n_rates] = figures_sequence_rate(&sequences[i]);
        n_rates += !isnan(samples[n_rates]);
    }
    values[FIGURE_TOK_S_U] = spread_of(samples, n_rates).mean;
    free(samples);
}

static void set_rates(double *values, const struct attempt *attempt)
{
    const struct phase *prefill = &attempt->phases[PHASE_PREFILL];
    const struct phase *decode = &attempt->phases[PHASE_DECODE];

    values[FIGURE_WALL_S] = attempt->seconds;
    values[FIGURE_TOK_S] = ratio((double)(prefill->n_tokens + decode->n_tokens), attempt->seconds);
    values[FIGURE_PREFILL_TOK_S] = ratio((double)attempt->stats.prompt_tokens, prefill->seconds);
    values[FIGURE_DECODE_TOK_S] = ratio((double)decode->n_tokens, decode->seconds);
    values[FIGURE_DECODE_ROWS] = ratio((double)decode->n_rows, (double)decode->n_steps);
    values[FIGURE_GFLOP] = (prefill->flops + decode->flops) / 1e9;
    values[FIGURE_GFLOP_S] = ratio(values[FIGURE_GFLOP], attempt->seconds);
    values[FIGURE_PREFILL_GFLOP_S] = ratio(prefill->flops / 1e9, prefill->seconds);
    values[FIGURE_DECODE_GFLOP_S] = ratio(decode->flops / 1e9, decode->seconds);
    values[FIGURE_DECODE_GB_S] = ratio(decode->bytes / 1e9, decode->seconds);
}

static void set_counts(double *values, const struct engine_stats *stats)
{
    uint64_t n_drafted = 0;

    for (int i = 0; i < ENGINE_MAX_STAGES; i++)
        n_drafted += figures_of_stage(&stats->stages[i]).n_drafted;
    values[FIGURE_PROMPT_TOKENS] = (double)stats->prompt_tokens;
    values[FIGURE_SHARED_PROMPT_TOKENS] = (double)stats->shared_prompt_tokens;
    values[FIGURE_GENERATED_TOKENS] = (double)stats->generated_tokens;
    values[FIGURE_N_STEPS] = (double)stats->n_steps;
    values[FIGURE_N_PREEMPTIONS] = (double)stats->n_preemptions;
    values[FIGURE_KV_BYTES] = (double)stats->peak_kv_bytes;
    values[FIGURE_DRAFT_ACCEPT_RATE] =
        ratio((double)stats->accepted_draft_tokens, (double)n_drafted);
}

struct figures figures_of(const struct attempt *attempt)
{
    struct figures figures;

    for (int i = 0; i < N_FIGURES; i++)
        figures.values[i] = NAN;
    set_rates(figures.values, attempt);
    set_latencies(figures.values, attempt);
    set_counts(figures.values, &attempt->stats);
    return figures;
}

void figures_add_roofline(struct figures *figures, const struct backend_ceilings *ceilings)
{
    double *values = figures->values;
    double gflop_s = ceilings->flops_per_s / 1e9;
    double gb_s = ceilings->bytes_per_s / 1e9;

    values[FIGURE_PEAK_GFLOP_S] = gflop_s;
    values[FIGURE_PEAK_GB_S] = gb_s;
    values[FIGURE_COMPUTE_SHARE] = ratio(values[FIGURE_GFLOP_S], gflop_s);
    values[FIGURE_PREFILL_COMPUTE_SHARE] = ratio(values[FIGURE_PREFILL_GFLOP_S], gflop_s);
    values[FIGURE_DECODE_COMPUTE_SHARE] = ratio(values[FIGURE_DECODE_GFLOP_S], gflop_s);
    values[FIGURE_DECODE_MEMORY_SHARE] = ratio(values[FIGURE_DECODE_GB_S], gb_s);
}

struct draft_figures figures_of_stage(const struct engine_stage_stats *stage)
{
    struct draft_figures figures = {0};
    uint64_t n_reached = stage->n_rounds;

    for (int i = 0; i < ENGINE_MAX_DRAFT_TOKENS && stage->n_drafted[i] > 0; i++) {
        figures.n_positions++;
        figures.n_drafted += stage->n_drafted[i];
        figures.n_accepted += stage->n_accepted[i];
        figures.conditional_rates[i] = ratio((double)stage->n_accepted[i], (double)n_reached);
        n_reached = stage->n_accepted[i];
    }
    figures.accept_rate = ratio((double)figures.n_accepted, (double)figures.n_drafted);
    figures.mean_accepted_length = ratio((double)figures.n_accepted, (double)stage->n_rounds);
    return figures;
}
