#include "tests/spec/spec.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    PART = 1024
};

float sum_in_parts(struct vector terms)
{
    struct vector sums = zeros((terms.n + PART - 1) / PART);

    for (int i = 0, first = 0; i < sums.n; i++, first += PART)
        sums.x[i] = lane_sum((struct vector){MIN(PART, terms.n - first), terms.x + first});
    return lane_sum(sums);
}

struct vector log_probabilities(struct vector logits)
{
    float m = maximum(logits);
    struct vector out = zeros(logits.n);

    for (int id = 0; id < logits.n; id++)
        out.x[id] = spec_exp(logits.x[id] - m);

    float log_total = spec_log(sum_in_parts(out));

    for (int id = 0; id < logits.n; id++)
        out.x[id] = (logits.x[id] - m) - log_total;
    return out;
}

static bool comes_before(struct vector v, int a, int b)
{
    return v.x[a] > v.x[b] || (v.x[a] == v.x[b] && a < b);
}

int next_greatest(struct vector logits, int id)
{
    int best = -1;

    for (int other = 0; other < logits.n; other++)
        if ((id < 0 || comes_before(logits, id, other)) &&
            (best < 0 || comes_before(logits, other, best)))
            best = other;
    return best;
}

static float finite_part(float x)
{
    return fminf(fmaxf(x, -FLT_MAX), FLT_MAX);
}

static struct vector penalized(struct vector logits, const struct sampler *sampler,
                               const int *tokens, int n_prompt, int step)
{
    struct vector x = copy_of(FOR_TOKEN, logits);
    int first = sampler->last_n < 0 ? 0 : MAX(0, n_prompt + step - sampler->last_n);
    const cJSON *banned, *bias;

    cJSON_ArrayForEach (bias, sampler->biases) {
        long id = strtol(bias->string, NULL, 10);

        x.x[id] = finite_part(x.x[id] + (float)bias->valuedouble);
    }
    for (int id = 0; id < x.n; id++) {
        bool seen = false;
        int c = 0;

        for (int i = first; i < n_prompt + step; i++) {
            seen |= tokens[i] == id;
            c += tokens[i] == id && i >= n_prompt;
        }
        if (seen)
            x.x[id] = finite_part(x.x[id] < 0 ? x.x[id] * sampler->repetition
                                              : x.x[id] / sampler->repetition);
        if (c > 0)
            x.x[id] = finite_part(x.x[id] - fmaf(sampler->frequency, (float)c, sampler->presence));
    }
    cJSON_ArrayForEach (banned, sampler->banned)
        x.x[banned->valueint] = -INFINITY;
    return x;
}

struct words {
    uint32_t w[4];
};

/* Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011). */
static struct words philox(uint32_t key0, uint32_t key1, struct words c)
{
    for (int round = 0; round < 10; round++, key0 += 0x9e3779b9, key1 += 0xbb67ae85) {
        uint64_t p0 = (uint64_t)0xd2511f53 * c.w[0];
        uint64_t p1 = (uint64_t)0xcd9e8d57 * c.w[2];

        c = (struct words){{(uint32_t)(p1 >> 32) ^ c.w[1] ^ key0, (uint32_t)p1,
                            (uint32_t)(p0 >> 32) ^ c.w[3] ^ key1, (uint32_t)p0}};
    }
    return c;
}

static float noise(const struct sampler *sampler, uint32_t id, uint32_t step)
{
    struct words whose = {
        {(uint32_t)sampler->index, (uint32_t)(sampler->index >> 32), sampler->sample, 0}};
    struct words s = philox((uint32_t)sampler->seed, (uint32_t)(sampler->seed >> 32), whose);
    uint32_t u = philox(s.w[0], s.w[1], (struct words){{id / 4, step, s.w[2], s.w[3]}}).w[id % 4];
    float v = fminf(fmaf((float)(u >> 1), 0x1p-31F, 0x1p-32F), 1 - 0x1p-24F);

    return -spec_log(-spec_log1p(-v));
}

struct vector processed(struct vector logits, const struct sampler *sampler, const int *tokens,
                        int n_prompt, int step)
{
    struct vector x = penalized(logits, sampler, tokens, n_prompt, step);

    return sampler->temperature > 0 ? filtered(x, sampler) : x;
}

int pick(struct vector z, const struct sampler *sampler, int step)
{
    struct vector x = copy_of(FOR_TOKEN, z);

    for (int id = 0; sampler->temperature > 0 && id < x.n; id++)
        x.x[id] += noise(sampler, (uint32_t)id, (uint32_t)step);
    return next_greatest(x, -1);
}
