#include "tests/unit/transcript.h"

#include <math.h>

#include "kernels/math.h"
#include "tests/unit/unit.h"

#define must(call)                                                                                 \
    do {                                                                                           \
        if ((call) < 0)                                                                            \
            fail_msg("%s", err.message);                                                           \
    } while (0)

struct run {
    const struct script *script;
    struct schedule schedule;
    struct transcript transcript;
    int *positions;
    int32_t *pages, *window_pages; /* [sequence][pages_each] */
    int pages_each;

    struct batch batch;
    int32_t *tokens;
    struct span *spans;
    struct pick *picks;
    size_t *entries; /* of each pick */
};

static int longest(const struct script *script)
{
    size_t n = 0;

    for (int i = 0; i < script->n_sequences; i++)
        n = size_max(n, script->lengths[i]);
    return (int)n;
}

static int pages_each(const struct script *script)
{
    return (int)size_ceil_div(longest(script), PAGE_TOKENS);
}

struct backend *transcript_open(backend_opener *open, const struct backend_options *options,
                                const struct script *script, int max_rows)
{
    int max_picks = (int)size_min(max_rows, (size_t)script->n_sequences * script->n_kept);
    struct backend_limits limits = {max_rows, script->n_sequences, max_picks, TRANSCRIPT_TOP,
                                    longest(script)};
    struct backend *backend = NULL;
    struct error err;

    must(open(&backend, options, &err));
    must(backend->ops->load(backend, script->plan, &limits, &err));
    must(backend->ops->reserve(backend, script->n_sequences * pages_each(script),
                               script->n_sequences, &err));
    if (backend->info.window > 0)
        must(backend->ops->reserve_window(backend, script->n_sequences * pages_each(script), &err));
    return backend;
}

/* Every other pick is greedy; the rest sample through all the filters, with an id penalized. */
static void add_pick(struct run *run, int sequence, int n_left)
{
    const struct sampling sampled = {0.9F, 40, 0.9F, 0.01F, 1.2F, 0.1F, 0.1F, 7, sequence};
    size_t entry = (size_t)sequence * run->script->n_kept + n_left - 1;

    run->entries[run->batch.n_picks] = entry;
    run->picks[run->batch.n_picks++] = (struct pick){
        .row = run->batch.n_rows,
        .sampling = n_left % 2 ? SAMPLING_GREEDY : sampled,
        .step = n_left,
        .n_adjustments = 1 - n_left % 2,
        .want_logprob = true,
        .target = TARGET_PICKED,
        .n_top = TRANSCRIPT_TOP,
        .logits = run->transcript.logits + entry * plan_n_logits(run->script->plan),
    };
}

/* Unlike the other table, and without the pages that the sequence has left behind. */
static const int32_t *window_table(struct run *run, int sequence)
{
    int window = plan_window(run->script->plan);
    size_t first = (size_t)sequence * run->pages_each;

    for (int i = 0; i < run->pages_each; i++)
        run->window_pages[first + i] = i < page_first_seen(run->positions[sequence], window)
                                           ? PAGE_NONE
                                           : run->pages[first + run->pages_each - 1 - i];
    return window > 0 ? run->window_pages + first : NULL;
}

static void add_span(struct run *run, int sequence)
{
    int length = run->script->lengths[sequence];
    int *position = &run->positions[sequence];
    int end_pick = run->batch.n_picks + run->schedule.max_kept;
    struct span span = {
        .first_row = run->batch.n_rows,
        .position = *position,
        .pages = run->pages + (size_t)sequence * run->pages_each,
        .window_pages = window_table(run, sequence),
        .state_in = *position > 0 ? sequence : STATE_NONE,
        .state_out = sequence,
    };

    while (*position < length && run->batch.n_rows < run->schedule.max_rows &&
           run->batch.n_picks < end_pick) {
        if (length - *position <= run->script->n_kept)
            add_pick(run, sequence, length - *position);
        run->tokens[run->batch.n_rows++] =
            (int32_t)((sequence * 7919U + *position * (*position + 31U)) %
                      run->script->plan->n_vocab);
        ++*position;
    }
    span.n_settled = span.n_rows = run->batch.n_rows - span.first_row;
    if (span.n_rows > 0)
        run->spans[run->batch.n_spans++] = span;
}

/* Returns false when there is nothing left to run. */
static bool run_step(struct run *run, struct backend *backend)
{
    static const struct adjustment penalized = {5, 2};
    const struct pick_result *results = NULL;
    struct error err;

    run->batch = (struct batch){.n_adjustments = 1,
                                .tokens = run->tokens,
                                .spans = run->spans,
                                .picks = run->picks,
                                .adjustments = &penalized,
                                .no_graph = run->schedule.no_graph};
    for (int i = 0; i < run->script->n_sequences && run->batch.n_spans < run->schedule.max_spans;
         i++)
        add_span(run, i);
    if (run->batch.n_rows == 0)
        return false;
    must(backend->ops->submit(backend, &run->batch, &err));
    must(backend->ops->wait(&results, backend, &err));
    for (int i = 0; i < run->batch.n_picks; i++) {
        struct transcript_entry *entry = &run->transcript.entries[run->entries[i]];

        assert_int_not_equal(results[i].token, TOKEN_INVALID);
        entry->token = results[i].token;
        entry->logprob = results[i].logprob;
        memcpy(entry->top, results[i].top, sizeof entry->top);
    }
    return true;
}

struct transcript transcript_run(struct backend *backend, const struct script *script,
                                 struct schedule schedule)
{
    size_t n_entries = (size_t)script->n_sequences * script->n_kept;
    size_t n_logits = n_entries * plan_n_logits(script->plan);
    int n_pages = script->n_sequences * pages_each(script);
    struct run run = {
        .script = script,
        .schedule = schedule,
        .transcript = {n_entries, n_logits, xcalloc(n_entries, sizeof(struct transcript_entry)),
                       xcalloc(n_logits, sizeof(float))},
        .positions = xcalloc(script->n_sequences, sizeof *run.positions),
        .pages = xcalloc(n_pages, sizeof *run.pages),
        .window_pages = xcalloc(n_pages, sizeof *run.window_pages),
        .pages_each = pages_each(script),
        .tokens = xcalloc(schedule.max_rows, sizeof *run.tokens),
        .spans = xcalloc(script->n_sequences, sizeof *run.spans),
        .picks = xcalloc(n_entries, sizeof *run.picks),
        .entries = xcalloc(n_entries, sizeof *run.entries),
    };

    for (int i = 0; i < n_pages; i++)
        run.pages[i] = schedule.reverse_pages ? n_pages - 1 - i : i;
    while (run_step(&run, backend))
        continue;
    free(run.positions);
    free(run.pages);
    free(run.window_pages);
    free(run.tokens);
    free(run.spans);
    free(run.picks);
    free(run.entries);
    return run.transcript;
}

void assert_transcripts_equal(const struct transcript *a, struct transcript b)
{
    for (size_t i = 0; i < a->n_logits; i++)
        if (!(a->logits[i] == b.logits[i]) || exact_bits(a->logits[i]) != exact_bits(b.logits[i]))
            fail_msg("entry %zu has the logits %a and %a", i / (a->n_logits / a->n_entries),
                     a->logits[i], b.logits[i]);
    assert_memory_equal(a->entries, b.entries, a->n_entries * sizeof *a->entries);
    transcript_free(b);
}

void assert_logits_near(const struct transcript *a, struct transcript b, double relative_error)
{
    size_t n_vocab = a->n_logits / a->n_entries;

    for (size_t entry = 0; entry < a->n_entries; entry++) {
        double error = 0;
        double size = 0;

        for (size_t i = entry * n_vocab; i < (entry + 1) * n_vocab; i++) {
            error += pow(a->logits[i] - b.logits[i], 2);
            size += pow(a->logits[i], 2);
        }
        if (!(sqrt(error) <= relative_error * sqrt(size)))
            fail_msg("the logits of entry %zu are off by %g", entry, sqrt(error / size));
    }
    transcript_free(b);
}

void transcript_free(struct transcript transcript)
{
    free(transcript.entries);
    free(transcript.logits);
}
