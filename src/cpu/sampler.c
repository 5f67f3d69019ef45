#include "cpu/sampler.h"

#include <sys/param.h>

#include "cpu/filters.h"
#include "cpu/ranks.h"
#include "kernels/sample.h"

size_t sampler_scratch_bytes(int n_vocab)
{
    return size_round_up(n_vocab, LINE_FLOATS) * SAMPLER_ROWS * sizeof(float);
}

/* Most words of a mask allow all of their ids or none. */
static void copy_allowed(float *x, const float *logits, const uint32_t *mask, int n)
{
    for (int id = 0; id < n; id++)
        x[id] = -INFINITY;
    for (int first = 0; first < n; first += 32) {
        uint32_t bits = mask[first / 32] & UINT32_MAX >> (first + 32 > n ? first + 32 - n : 0);

        if (bits == UINT32_MAX)
            memcpy(x + first, logits + first, 32 * sizeof *x);
        else
            for (; bits != 0; bits &= bits - 1)
                x[first + __builtin_ctz(bits)] = logits[first + __builtin_ctz(bits)];
    }
}

static void adjust_some(float *x, const struct sampler *sampler, const struct sampling *sampling,
                        const struct adjustment *list, int n)
{
    struct adjusted some = {sampling->repetition_penalty, sampling->presence_penalty,
                            sampling->frequency_penalty};

    for (int i = 0; i < n; i++) {
        some.x[i] = list[i].n_output == ADJUSTMENT_BAN ? -INFINITY : x[list[i].id];
        some.bias[i] = list[i].bias;
        some.n_output[i] = (float)list[i].n_output;
    }
    sampler->kernels->adjust(&some);
    for (int i = 0; i < n; i++)
        x[list[i].id] = some.x[i];
}

/* Returns LOGITS, or their copy in the scratch if some must change. */
static const float *adjust(const struct sampler *sampler, const float *logits,
                           const struct pick *pick, const struct adjustment *adjustments)
{
    float *x = sampler->scratch;

    if (pick->n_adjustments == 0 && !pick->mask)
        return logits;
    if (pick->mask)
        copy_allowed(x, logits, pick->mask, sampler->n_vocab);
    else
        memcpy(x, logits, sampler->n_vocab * sizeof *logits);
    for (int i = 0; i < pick->n_adjustments; i += ADJUSTED_IDS)
        adjust_some(x, sampler, &pick->sampling, adjustments + pick->first_adjustment + i,
                    MIN(ADJUSTED_IDS, pick->n_adjustments - i));
    return x;
}

/* A draw can do without the search for top-p's floor. An id's noise is fixed, so a winner that lies
 * inside the nucleus also wins among those inside; and one outside rules out all that are no
 * larger. The first draw succeeds with probability top_p, and each failure halves the rest, on
 * average. */
static int draw_in_nucleus(const struct sampler *sampler, struct draw *draw, float top_p)
{
    uint64_t limit = ranks_weigh(sampler, draw->z, draw->floor, top_p);

    for (;;) {
        int id = sampler->kernels->draw(draw);

        if (ranks_is_within(sampler, draw->z, draw->z[id], limit))
            return id;
        draw->floor = draw->z[id];
    }
}

/* Top-k, top-p and min-p alone can be applied during the draw. */
static bool needs_filtered_row(const struct pick *pick)
{
    const struct sampling *sampling = &pick->sampling;

    return (pick->want_logprob && pick->processed_logprobs) || sampling->top_n_sigma > 0 ||
           sampling->tail_free > 0 || sampling->typical_p > 0 || sampling->mirostat > 0;
}

/* Leaves the filtered row in the scratch, if that is needed. */
static int sample(const struct sampler *sampler, const float *x, float maximum,
                  const struct pick *pick, float mu)
{
    const struct sampling *sampling = &pick->sampling;
    struct noise_stream stream = noise_stream_of(sampling->seed, sampling->index, sampling->sample);
    float *z = sampler->scratch;
    struct draw draw = {.z = z, .n = sampler->n_vocab, .floor = -INFINITY, .step = pick->step};

    memcpy(draw.stream, stream.words, sizeof draw.stream);
    sampler->kernels->temper(z, x, draw.n, maximum, sampling->temperature);
    if (needs_filtered_row(pick)) {
        filters_apply(z, sampler, sampling, mu);
        return sampler->kernels->draw(&draw);
    }
    draw.floor = ranks_floor_of_count(sampler, z, sampling->top_k);
    draw.min_p = sampling->min_p;
    return sampling->top_p < 1.0F ? draw_in_nucleus(sampler, &draw, sampling->top_p)
                                  : sampler->kernels->draw(&draw);
}

/* Returns the log-probability of TARGET in ROW, whose largest is MAXIMUM, and lists N_TOP. */
static float read_logprobs(struct top_logprob *top, int n_top, const struct sampler *sampler,
                           const float *row, float maximum, int target)
{
    float partition = sampler->kernels->partition(row, sampler->n_vocab, maximum);

    if (n_top > 0)
        ranks_list_best(top, sampler, row, n_top);
    for (int i = 0; i < n_top; i++)
        top[i].logprob = sample_logprob(top[i].logprob, maximum, partition);
    return sample_logprob(row[target], maximum, partition);
}

struct pick_result sampler_pick(struct top_logprob *top, const struct sampler *sampler,
                                const float *logits, const struct pick *pick,
                                const struct adjustment *adjustments, float mu)
{
    const struct logit_kernels *kernels = sampler->kernels;
    struct pick_result result = {.token = TOKEN_INVALID, .top = top, .mu = mu};
    bool sampled = pick->sampling.temperature > 0.0F;

    if (!kernels->finite(logits, sampler->n_vocab))
        return result;

    const float *x = adjust(sampler, logits, pick, adjustments);
    const float *row = sampled ? sampler->scratch : x;
    int best = kernels->best(x, sampler->n_vocab);

    result.token = sampled ? sample(sampler, x, x[best], pick, mu) : best;
    if (pick->sampling.mirostat > 0)
        result.mu = sample_next_mu(mu, read_logprobs(NULL, 0, sampler, row, 0, result.token),
                                   pick->sampling.mirostat_tau, pick->sampling.mirostat_eta);
    if (!pick->want_logprob)
        return result;

    float maximum = sampled ? 0 : x[best];

    if (!pick->processed_logprobs) {
        row = logits;
        maximum = logits[x == logits ? best : kernels->best(logits, sampler->n_vocab)];
    }
    result.logprob = read_logprobs(top, pick->n_top, sampler, row, maximum,
                                   pick->target == TARGET_PICKED ? result.token : pick->target);
    return result;
}
