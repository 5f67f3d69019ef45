#include "tests/unit/scalar.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "kernels/sample.h"

struct entry {
    int32_t id;
    float value;
};

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;

    if (a->value != b->value)
        return a->value > b->value ? -1 : 1;
    return a->id - b->id;
}

/* Largest first, then by id. */
static struct entry *sorted(const float *x, int n)
{
    struct entry *entries = xcalloc(n, sizeof *entries);

    for (int id = 0; id < n; id++)
        entries[id] = (struct entry){id, x[id]};
    qsort(entries, n, sizeof *entries, compare_entries);
    return entries;
}

static float partition_of(const float *x, int n, float maximum)
{
    float chunks[EXACT_LANES] = {0};

    for (int start = 0; start < n; start += EXACT_LOGIT_CHUNK) {
        float lanes[EXACT_LANES] = {0};

        for (int id = start; id < n && id < start + EXACT_LOGIT_CHUNK; id++)
            lanes[id % EXACT_LANES] += exact_exp(x[id] - maximum);
        chunks[start / EXACT_LOGIT_CHUNK % EXACT_LANES] += exact_fold_lanes(lanes);
    }
    return exact_fold_lanes(chunks);
}

/* How many of the sorted Z top-k and top-p keep. */
static int count_kept(const struct entry *z, int n, const struct sampling *sampling)
{
    int n_kept = 0;
    uint64_t total = 0;

    while (n_kept < n && (sampling->top_k == 0 || n_kept < sampling->top_k ||
                          z[n_kept].value == z[n_kept - 1].value))
        total += sample_mass(z[n_kept++].value);
    if (sampling->top_p >= 1.0F)
        return n_kept;

    uint64_t larger = 0;

    for (int i = 0; i < n_kept; larger += sample_mass(z[i++].value))
        if (larger >= sample_mass_limit(total, sampling->top_p) && z[i].value != z[i - 1].value)
            return i;
    return n_kept;
}

/* Turns X into z, with -INFINITY for what the filters drop. */
static void filter(float *x, int n, const struct sampling *sampling)
{
    struct entry *z = sorted(x, n);

    for (int i = n - 1; i >= 0; i--)
        z[i].value = sample_temper(z[i].value, z[0].value, sampling->temperature);

    int n_kept = count_kept(z, n, sampling);

    for (int i = 0; i < n; i++)
        x[z[i].id] =
            i < n_kept && exact_exp(z[i].value) >= sampling->min_p ? z[i].value : -INFINITY;
    free(z);
}

/* The row that a token is picked from, for the caller to free. */
static float *process(const float *logits, int n, const struct pick *pick,
                      const struct adjustment *adjustments)
{
    const struct sampling *sampling = &pick->sampling;
    float *x = xmemdup(logits, n * sizeof *x);

    for (int i = 0; i < pick->n_adjustments; i++) {
        struct adjustment a = adjustments[pick->first_adjustment + i];

        x[a.id] = a.n_output == ADJUSTMENT_BAN
                      ? -INFINITY
                      : sample_penalize(x[a.id], a.n_output, sampling->repetition_penalty,
                                        sampling->presence_penalty, sampling->frequency_penalty);
    }
    if (sampling->temperature > 0.0F)
        filter(x, n, sampling);
    return x;
}

static int32_t choose(const float *z, int n, const struct pick *pick)
{
    const struct sampling *sampling = &pick->sampling;
    struct noise_stream stream = noise_stream_of(sampling->seed, sampling->index, sampling->sample);
    struct entry best = {n, -INFINITY};

    for (int id = 0; id < n; id++) {
        struct entry entry = {id, z[id]};

        if (sampling->temperature > 0.0F)
            entry.value += noise_gumbel(noise_bits(stream, pick->step, id / 4).words[id % 4]);
        if (compare_entries(&entry, &best) < 0)
            best = entry;
    }
    return best.id;
}

/* Returns the log-probability of TARGET. */
static float read_logprobs(struct top_logprob *top, int n_top, const float *row, int n, int target)
{
    struct entry *entries = sorted(row, n);
    float maximum = entries[0].value;
    float partition = partition_of(row, n, maximum);

    for (int i = 0; i < n_top; i++)
        top[i] = (struct top_logprob){entries[i].id,
                                      sample_logprob(entries[i].value, maximum, partition)};
    free(entries);
    return sample_logprob(row[target], maximum, partition);
}

struct pick_result scalar_pick(struct top_logprob *top, const float *logits, int n_vocab,
                               const struct pick *pick, const struct adjustment *adjustments)
{
    struct pick_result result = {.token = TOKEN_INVALID, .top = top};

    for (int id = 0; id < n_vocab; id++)
        if (!isfinite(logits[id]))
            return result;

    float *processed = process(logits, n_vocab, pick, adjustments);

    result.token = choose(processed, n_vocab, pick);
    if (pick->want_logprob)
        result.logprob =
            read_logprobs(top, pick->n_top, pick->processed_logprobs ? processed : logits, n_vocab,
                          pick->target == TARGET_PICKED ? result.token : pick->target);
    free(processed);
    return result;
}
