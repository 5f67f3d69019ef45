#include "bench/bench.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"

const char *const baseline_names[BASELINE_NONE + 1] = {
    [BASELINE_BUCKETED] = "bucketed",
    [BASELINE_NO_CACHE] = "no-cache",
    [BASELINE_NO_PREFIX_CACHE] = "no-prefix-cache",
    [BASELINE_NO_DRAFT] = "no-draft",
};

/* The reference modes neither share prefixes nor draft. */
static struct engine_config config_for(enum baseline baseline, struct engine_config config)
{
    if (baseline == BASELINE_BUCKETED)
        config.mode = ENGINE_BUCKETED;
    if (baseline == BASELINE_NO_CACHE)
        config.mode = ENGINE_NO_CACHE;
    if (baseline == BASELINE_NO_PREFIX_CACHE || config.mode != ENGINE_CONTINUOUS)
        config.prefix_cache = false;
    if (baseline == BASELINE_NO_DRAFT || config.mode != ENGINE_CONTINUOUS)
        config.n_stages = 0;
    return config;
}

bool baseline_is_same(enum baseline baseline, const struct engine_config *config)
{
    struct engine_config subject = config_for(BASELINE_NONE, *config);
    struct engine_config other = config_for(baseline, *config);

    return subject.mode == other.mode && subject.prefix_cache == other.prefix_cache &&
           subject.n_stages == other.n_stages;
}

const struct runtime *bench_runtime(const struct bench *bench)
{
    return bench->work->requests[0]->job->runtime;
}

static void add_side(struct bench *bench, const char *name, enum baseline baseline)
{
    bench->sides[bench->n_sides++] = (struct side){
        .name = name,
        .config = config_for(baseline, bench_runtime(bench)->engine),
        .attempts = xcalloc((size_t)bench->options->n_repeats, sizeof(struct figures)),
    };
}

static void add_to_side(struct side *side, const struct attempt *attempt, int n_repeats)
{
    for (int phase = 0; phase < N_PHASES; phase++)
        for (int op = 0; op < N_OP_KINDS; op++)
            side->op_seconds[phase][op] += attempt->phases[phase].op_seconds[op] / n_repeats;
    for (int i = 0; i < side->config.n_stages; i++) {
        const struct engine_stage_stats *more = &attempt->stats.stages[i];
        struct engine_stage_stats *sum = &side->stages[i];

        sum->n_rounds += more->n_rounds;
        sum->seconds += more->seconds;
        for (int at = 0; at < ENGINE_MAX_DRAFT_TOKENS; at++) {
            sum->n_drafted[at] += more->n_drafted[at];
            sum->n_accepted[at] += more->n_accepted[at];
        }
    }
}

/* Takes the attempt if it is the first. */
static void check_rows(struct bench *bench, const struct side *side, struct attempt *attempt)
{
    if (!bench->first.sequences) {
        bench->first = *attempt;
        *attempt = (struct attempt){0};
        return;
    }

    const struct attempt_sequence *sequence = attempt_difference(attempt, &bench->first);

    if (sequence && !bench->difference)
        bench->difference =
            xasprintf("index %" PRIu64 ", sample %" PRId64 ": a %s attempt gave another row",
                      sequence->checked->request->index, sequence->sample, side->name);
}

/* A warm-up is one batch: that touches the pages and the kernels which the rest will use. */
static int run_attempt(struct bench *bench, struct side *side, bool is_warmup, int repeat,
                       struct error *err)
{
    size_t n_samples = bench->work->n_samples;
    size_t n_sequences = is_warmup ? size_min(n_samples, (size_t)side->config.n_slots) : n_samples;
    struct attempt attempt;
    int result = attempt_run(&attempt, bench->work, n_sequences, &side->config, err);

    if (result == 0) {
        struct figures figures = figures_of(&attempt);
        struct bench_event event = {side, is_warmup, bench->n_rounds, repeat, &attempt, &figures};

        result = bench->on_attempt(bench->context, &event, err);
        if (!is_warmup) {
            side->attempts[repeat] = figures;
            add_to_side(side, &attempt, bench->options->n_repeats);
            check_rows(bench, side, &attempt);
        } else if (repeat == 0) {
            side->warmup = figures;
        }
    }
    attempt_release(&attempt);
    return result;
}

static int alternate(struct bench *bench, bool is_warmup, int count, struct error *err)
{
    for (int repeat = 0; repeat < count; repeat++)
        for (int i = 0; i < bench->n_sides; i++)
            if (run_attempt(bench, &bench->sides[i], is_warmup, repeat, err) < 0)
                return -1;
    return 0;
}

static void summarize(struct side *side, size_t n_repeats)
{
    double *values = xcalloc(n_repeats, sizeof *values);

    for (int figure = 0; figure < N_FIGURES; figure++) {
        size_t count = 0;

        for (size_t i = 0; i < n_repeats; i++) {
            values[count] = side->attempts[i].values[figure];
            count += !isnan(values[count]);
        }
        side->spreads[figure] = spread_of(values, count);
    }
    free(values);
}

/* Not getrusage, whose figure starts from that of the process which ran this one. */
static double peak_memory_bytes(void)
{
    static const char label[] = "\nVmHWM:";
    struct buffer status = {0};
    const char *line = NULL;

    if (file_read(&status, "/proc/self/status", 1 << 20, NULL) == 0)
        line = strstr(buffer_string(&status), label);

    double bytes = line ? 1024 * strtod(line + strlen(label), NULL) : NAN;

    buffer_free(&status);
    return bytes;
}

static int add_run_figures(struct bench *bench, struct error *err)
{
    struct backend *backend = bench_runtime(bench)->loaded[0].backend;
    struct backend_ceilings ceilings;

    /* Read before the ceilings are first measured, since that takes much memory of its own. */
    if (bench->n_rounds == 0)
        bench->peak_memory_bytes = peak_memory_bytes();
    if (bench->options->roofline && backend->ops->measure(&ceilings, backend, err) < 0)
        return -1;
    for (int i = 0; i < bench->options->n_repeats; i++) {
        struct figures *figures = &bench->sides[SIDE_SUBJECT].attempts[i];
        double *values = figures->values;

        values[FIGURE_LOAD_S] = bench->load_seconds;
        values[FIGURE_PEAK_MEMORY_BYTES] = bench->peak_memory_bytes;
        if (bench->options->roofline)
            figures_add_roofline(figures, &ceilings);
        if (bench->n_sides > SIDE_BASELINE)
            values[FIGURE_SPEEDUP] = bench->sides[SIDE_BASELINE].attempts[i].values[FIGURE_WALL_S] /
                                     values[FIGURE_WALL_S];
    }
    return 0;
}

static int run_round(struct bench *bench, struct error *err)
{
    int n_repeats = bench->options->n_repeats;

    for (struct side *side = bench->sides; side < bench->sides + bench->n_sides; side++) {
        memset(side->op_seconds, 0, sizeof side->op_seconds);
        memset(side->stages, 0, sizeof side->stages);
    }
    if (alternate(bench, false, n_repeats, err) < 0 || add_run_figures(bench, err) < 0)
        return -1;
    for (int i = 0; i < bench->n_sides; i++)
        summarize(&bench->sides[i], (size_t)n_repeats);
    bench->n_rounds++;
    return 0;
}

int bench_run(struct bench *bench, struct error *err)
{
    const struct bench_options *options = bench->options;

    add_side(bench, "subject", BASELINE_NONE);
    if (options->baseline != BASELINE_NONE)
        add_side(bench, baseline_names[options->baseline], options->baseline);
    if (alternate(bench, true, options->n_warmups, err) < 0)
        return -1;
    do {
        if (run_round(bench, err) < 0)
            return -1;
    } while (!bench_meets_all(bench) && bench->n_rounds <= options->n_retries);
    return 0;
}

void bench_release(struct bench *bench)
{
    for (int i = 0; i < bench->n_sides; i++)
        free(bench->sides[i].attempts);
    attempt_release(&bench->first);
    free(bench->difference);
}

double bench_figure(const struct bench *bench, enum figure figure)
{
    return bench->sides[SIDE_SUBJECT].spreads[figure].mean;
}

/* A figure that does not exist meets nothing. */
bool bench_meets(const struct bench *bench, const struct expectation *expectation)
{
    double found = bench_figure(bench, expectation->figure);
    double slack = expectation->value * bench->options->tolerance;

    return figure_infos[expectation->figure].bound == AT_MOST ? found <= expectation->value + slack
                                                              : found >= expectation->value - slack;
}

bool bench_meets_all(const struct bench *bench)
{
    for (size_t i = 0; i < bench->options->n_expectations; i++)
        if (!bench_meets(bench, &bench->options->expectations[i]))
            return false;
    return true;
}

size_t bench_n_errors(const struct bench *bench)
{
    size_t n_errors = 0;

    for (size_t i = 0; i < bench->work->n_requests; i++)
        n_errors += bench->work->requests[i]->request->code != NULL;
    for (size_t i = 0; i < bench->first.n_sequences; i++)
        n_errors += bench->first.sequences[i].message != NULL;
    return n_errors;
}
