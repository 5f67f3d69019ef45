#include "tests/unit/scalar.h"

#include <stdlib.h>
#include <sys/param.h>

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

static float sum_of(const float *terms, int n)
{
    float chunks[EXACT_LANES] = {0};

    for (int start = 0; start < n; start += EXACT_LOGIT_CHUNK) {
        float lanes[EXACT_LANES] = {0};

        for (int id = start; id < n && id < start + EXACT_LOGIT_CHUNK; id++)
            lanes[id % EXACT_LANES] += terms[id];
        chunks[start / EXACT_LOGIT_CHUNK % EXACT_LANES] += exact_fold_lanes(lanes);
    }
    return exact_fold_lanes(chunks);
}

enum {
    TERM_EXP = -1
};

static float sum_terms(const float *z, int n, int term, float center)
{
    float *terms = xcalloc(n, sizeof *terms);

    for (int id = 0; id < n; id++)
        terms[id] =
            term == TERM_EXP ? exact_exp(z[id] - center) : sample_term_of(term, z[id], center);

    float sum = sum_of(terms, n);

    free(terms);
    return sum;
}

static float partition_of(const float *x, int n, float maximum)
{
    return sum_terms(x, n, TERM_EXP, maximum);
}

static void drop_below(float *z, int n, float least)
{
    for (int id = 0; id < n; id++)
        z[id] = z[id] < least ? -INFINITY : z[id];
}

/* Keeps the ids with the largest KEYS, until their masses reach SHARE. */
static void keep_share(float *z, const float *keys, int n, float share)
{
    struct entry *order = sorted(keys, n);
    uint64_t total = 0;
    uint64_t larger = 0;
    int i = 0;

    for (int id = 0; id < n; id++)
        total += sample_mass(z[id]);
    while (i < n &&
           (larger < sample_mass_limit(total, share) || order[i].value == order[i - 1].value))
        larger += sample_mass(z[order[i++].id]);
    while (i < n)
        z[order[i++].id] = -INFINITY;
    free(order);
}

/* A top-k whose K is given, or else that of tail-free for a SHARE, or else mirostat's for MU. */
static void keep_count(float *z, int n, int k, float share, float mu)
{
    struct entry *order = sorted(z, n);
    float best[SAMPLE_TAIL_RANKS];
    uint32_t masses[SAMPLE_TAIL_RANKS];
    int n_best = 0;

    for (; n_best < MIN(n, SAMPLE_TAIL_RANKS) && order[n_best].value > -INFINITY; n_best++) {
        best[n_best] = order[n_best].value;
        masses[n_best] = sample_mass(best[n_best]);
    }
    if (k == 0)
        k = share > 0 ? sample_count_before_tail(masses, n_best, share)
                      : sample_count_by_zipf(best, MIN(n_best, SAMPLE_ZIPF_RANKS), n, mu);
    drop_below(z, n, order[MIN(k, n) - 1].value);
    free(order);
}

static void temper(float *x, int n, float temperature)
{
    float maximum = -INFINITY;

    for (int id = 0; id < n; id++)
        maximum = fmaxf(maximum, x[id]);
    for (int id = 0; id < n; id++)
        x[id] = sample_temper(x[id], maximum, temperature);
}

static void keep_typical(float *z, int n, float share)
{
    float mean = sum_terms(z, n, SAMPLE_WEIGHTED, 0) / partition_of(z, n, 0);
    float *nearness = xcalloc(n, sizeof *nearness);

    for (int id = 0; id < n; id++)
        nearness[id] = -fabsf(z[id] - mean);
    keep_share(z, nearness, n, share);
    temper(z, n, 1);
    free(nearness);
}

/* Puts -INFINITY for each z that the filters drop. */
static void filter(float *z, int n, const struct sampling *sampling, float mu)
{
    if (sampling->top_n_sigma > 0) {
        float count = sum_terms(z, n, SAMPLE_ONE, 0);
        float squares = sum_terms(z, n, SAMPLE_SQUARE, sum_terms(z, n, SAMPLE_VALUE, 0) / count);

        drop_below(z, n, sample_least_by_sigmas(squares, count, sampling->top_n_sigma));
    }
    if (sampling->top_k > 0)
        keep_count(z, n, sampling->top_k, 0, 0);
    if (sampling->tail_free > 0)
        keep_count(z, n, 0, sampling->tail_free, 0);
    if (sampling->top_p < 1)
        keep_share(z, z, n, sampling->top_p);
    for (int id = 0; id < n; id++)
        z[id] = exact_exp(z[id]) >= sampling->min_p ? z[id] : -INFINITY;
    if (sampling->typical_p > 0)
        keep_typical(z, n, sampling->typical_p);
    if (sampling->mirostat == 1)
        keep_count(z, n, 0, 0, mu);
    if (sampling->mirostat == 2)
        drop_below(z, n, sample_least_by_surprise(partition_of(z, n, 0), mu));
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
                      : sample_adjust(x[a.id], a.bias, a.n_output, sampling->repetition_penalty,
                                      sampling->presence_penalty, sampling->frequency_penalty);
    }
    for (int id = 0; pick->mask && id < n; id++)
        x[id] = pick->mask[id / 32] >> id % 32 & 1 ? x[id] : -INFINITY;
    if (sampling->temperature > 0.0F) {
        temper(x, n, sampling->temperature);
        filter(x, n, sampling, pick->mu);
    }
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
    struct pick_result result = {.token = TOKEN_INVALID, .top = top, .mu = pick->mu};

    for (int id = 0; id < n_vocab; id++)
        if (!isfinite(logits[id]))
            return result;

    float *processed = process(logits, n_vocab, pick, adjustments);

    result.token = choose(processed, n_vocab, pick);
    if (pick->sampling.mirostat > 0)
        result.mu =
            sample_next_mu(pick->mu, read_logprobs(NULL, 0, processed, n_vocab, result.token),
                           pick->sampling.mirostat_tau, pick->sampling.mirostat_eta);
    if (pick->want_logprob)
        result.logprob =
            read_logprobs(top, pick->n_top, pick->processed_logprobs ? processed : logits, n_vocab,
                          pick->target == TARGET_PICKED ? result.token : pick->target);
    free(processed);
    return result;
}
