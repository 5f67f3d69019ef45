#include "cpu/filters.h"

#include <sys/param.h>

#include "cpu/ranks.h"
#include "kernels/sample.h"

static float floor_below(float least)
{
    return nextafterf(least, -INFINITY);
}

static float floor_of_sigmas(const struct sampler *sampler, const float *z, float n_sigmas)
{
    const struct logit_kernels *kernels = sampler->kernels;
    float count = kernels->sum(z, sampler->n_vocab, SAMPLE_ONE, 0);
    float mean = kernels->sum(z, sampler->n_vocab, SAMPLE_VALUE, 0) / count;
    float squares = kernels->sum(z, sampler->n_vocab, SAMPLE_SQUARE, mean);

    return floor_below(sample_least_by_sigmas(squares, count, n_sigmas));
}

/* Lists in BEST the largest MAX_COUNT of the kept Z, or all, and returns their number. */
static int list_kept(float *best, const struct sampler *sampler, const float *z, int max_count)
{
    struct top_logprob *top = sampler_row(sampler, 1);
    int k = MIN(max_count, sampler->n_vocab);
    int n = 0;

    ranks_list_best(top, sampler, z, k);
    for (; n < k && top[n].logprob > -INFINITY; n++)
        best[n] = top[n].logprob;
    return n;
}

static float floor_of_tail(const struct sampler *sampler, const float *z, float share)
{
    float best[SAMPLE_TAIL_RANKS] = {0};
    uint32_t *masses = sampler_row(sampler, 1);
    int n = list_kept(best, sampler, z, SAMPLE_TAIL_RANKS);

    sampler->kernels->masses(masses, best, n);
    return floor_below(best[sample_count_before_tail(masses, n, share) - 1]);
}

/* A token's surprise is as far from the entropy as its z is from the mean z. */
static void keep_typical(float *z, const struct sampler *sampler, float share)
{
    const struct logit_kernels *kernels = sampler->kernels;
    int n = sampler->n_vocab;
    float mean = kernels->sum(z, n, SAMPLE_WEIGHTED, 0) / kernels->partition(z, n, 0);
    float *nearness = sampler_row(sampler, 2);

    for (int id = 0; id < n; id++)
        nearness[id] = -fabsf(z[id] - mean);

    float floor = ranks_floor_of_mass(sampler, nearness, -INFINITY,
                                      ranks_weigh(sampler, z, -INFINITY, share));

    for (int id = 0; id < n; id++)
        z[id] = nearness[id] > floor ? z[id] : -INFINITY;
    kernels->temper(z, z, n, z[kernels->best(z, n)], 1);
}

static float floor_of_mirostat(const struct sampler *sampler, const float *z, int version, float mu)
{
    if (version == 2)
        return floor_below(
            sample_least_by_surprise(sampler->kernels->partition(z, sampler->n_vocab, 0), mu));

    float best[SAMPLE_ZIPF_RANKS];
    int n = list_kept(best, sampler, z, SAMPLE_ZIPF_RANKS);

    return ranks_floor_of_count(sampler, z, sample_count_by_zipf(best, n, sampler->n_vocab, mu));
}

void filters_apply(float *z, const struct sampler *sampler, const struct sampling *sampling,
                   float mu)
{
    const struct logit_kernels *kernels = sampler->kernels;
    float floor = ranks_floor_of_count(sampler, z, sampling->top_k);
    int n = sampler->n_vocab;

    if (sampling->top_n_sigma > 0)
        floor = fmaxf(floor, floor_of_sigmas(sampler, z, sampling->top_n_sigma));
    if (sampling->tail_free > 0) {
        kernels->filter(z, n, floor, 0);
        floor = floor_of_tail(sampler, z, sampling->tail_free);
    }
    if (sampling->top_p < 1)
        floor =
            ranks_floor_of_mass(sampler, z, floor, ranks_weigh(sampler, z, floor, sampling->top_p));
    kernels->filter(z, n, floor, sampling->min_p);
    if (sampling->typical_p > 0)
        keep_typical(z, sampler, sampling->typical_p);
    if (sampling->mirostat > 0)
        kernels->filter(z, n, floor_of_mirostat(sampler, z, sampling->mirostat, mu), 0);
}
