/* How a token is picked from a row of logits x, on every device and under every numerics.
 *
 * A row that holds a NaN or an infinity is invalid, and nothing is picked.
 *
 * Log-probabilities are of the raw row. With m its maximum, each EXACT_LOGIT_CHUNK ids give a lane
 * sum of exact_exp(x - m), and S is the lane sum of those; see sample_logprob. The top list is
 * ordered by x, then by id.
 *
 * Picking:
 *   1. sample_penalize, or -INFINITY for a banned or masked id. At temperature 0 the largest wins.
 *   2. z = sample_temper(x), whose maximum is 0.
 *   3. top-k keeps each z that fewer than k others exceed.
 *   4. top-p keeps each z for which the sample_mass of the larger ones sums to less than the
 *      sample_mass_limit of what top-k kept.
 *   5. min-p keeps each z with exact_exp(z) >= min_p.
 *   6. Of what is kept, the largest z + noise_gumbel wins.
 * Equal values pass or fail a filter together, and a tie for the win goes to the lowest id.
 *
 * Processed log-probabilities, and their top list, are worked out like the raw ones from another
 * row. At temperature 0 that is x after step 1. Otherwise it is z, with -INFINITY for what steps 3
 * to 5 do not keep. An id that cannot be picked so has the log-probability -INFINITY. */
#ifndef ALIGN_KERNELS_SAMPLE_H
#define ALIGN_KERNELS_SAMPLE_H

#include <Random123/philox.h>
#include <float.h>

#include "kernels/math.h"

#ifdef __CUDACC__
#define NOISE_FN static __device__ __forceinline__
#else
#define NOISE_FN static inline
#endif

EXACT_FN float sample_logprob(float x, float maximum, float partition)
{
    return (x - maximum) - exact_log(partition);
}

/* Extreme settings must not make a finite logit infinite: that would read as a ban, or as NaN. */
EXACT_FN float sample_clamp(float x)
{
    if (x > FLT_MAX)
        return FLT_MAX;
    return x < -FLT_MAX ? -FLT_MAX : x;
}

/* For an id seen in the prompt or the output, N_OUTPUT times in the latter. */
EXACT_FN float sample_penalize(float x, int32_t n_output, float repetition, float presence,
                               float frequency)
{
    x = sample_clamp(x < 0.0F ? x * repetition : x / repetition);
    return n_output > 0 ? sample_clamp(x - fmaf(frequency, (float)n_output, presence)) : x;
}

/* Subtracting the largest penalized logit first keeps a tiny temperature from overflowing. */
EXACT_FN float sample_temper(float x, float maximum, float temperature)
{
    return (x - maximum) / temperature;
}

/* A token's probability as an integer, so that sums of it are the same in any order. */
EXACT_FN uint32_t sample_mass(float z)
{
    return (uint32_t)(exact_exp(z) * 0x1p30F);
}

/* At least 1, so that the best token is always kept. */
EXACT_FN uint64_t sample_mass_limit(uint64_t total_mass, float top_p)
{
    uint64_t limit = (uint64_t)ceil((double)total_mass * (double)top_p);

    return limit > 0 ? limit : 1;
}

/* The 128 bits that stand for one sequence's random numbers. */
struct noise_stream {
    uint32_t words[4];
};

NOISE_FN struct noise_stream noise_philox(uint32_t key0, uint32_t key1, uint32_t c0, uint32_t c1,
                                          uint32_t c2, uint32_t c3)
{
    philox4x32_key_t key = {{key0, key1}};
    philox4x32_ctr_t counter = {{c0, c1, c2, c3}};
    philox4x32_ctr_t bits = philox4x32_R(10, counter, key);
    struct noise_stream out = {{bits.v[0], bits.v[1], bits.v[2], bits.v[3]}};

    return out;
}

NOISE_FN struct noise_stream noise_stream_of(uint64_t seed, uint64_t index, uint32_t sample)
{
    return noise_philox((uint32_t)seed, (uint32_t)(seed >> 32), (uint32_t)index,
                        (uint32_t)(index >> 32), sample, 0);
}

/* Word i is the random bits of token id 4 * QUAD + i, after STEP generated tokens. */
NOISE_FN struct noise_stream noise_bits(struct noise_stream stream, uint32_t step, uint32_t quad)
{
    return noise_philox(stream.words[0], stream.words[1], quad, step, stream.words[2],
                        stream.words[3]);
}

/* Every noise_gumbel lies between these, so a token with z below their difference cannot win. */
#define NOISE_GUMBEL_MIN (-2.82F)
#define NOISE_GUMBEL_MAX 22.2F

/* -log(-log(1 - v)) for v in (0, 1). The large values, which let rare tokens win, come from small
 * v, where a float is finest. */
EXACT_FN float noise_gumbel(uint32_t bits)
{
    float v = fmaf((float)(int32_t)(bits >> 1), 0x1p-31F, 0x1p-32F);

    return -exact_log(-exact_log1p(v < 1.0F ? -v : -0x1.fffffep-1F));
}

#endif
