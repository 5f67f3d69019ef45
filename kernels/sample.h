/* How a token is picked from a row of logits x, on every device and under every numerics.
 *
 * A row that holds a NaN or an infinity is invalid, and nothing is picked.
 *
 * Log-probabilities are of the raw row. With m its maximum, each EXACT_LOGIT_CHUNK ids give a lane
 * sum of exact_exp(x - m), and S is the lane sum of those; see sample_logprob. The top list is
 * ordered by x, then by id.
 *
 * Picking:
 *   1. sample_adjust, or -INFINITY for a banned or masked id. At temperature 0 the largest wins.
 *   2. z = sample_temper(x), whose maximum is 0.
 *   3. top-n-sigma keeps each z from sample_least_by_sigmas up.
 *   4. top-k keeps each z that fewer than k others exceed.
 *   5. tail-free is a top-k, with the k of sample_count_before_tail.
 *   6. top-p keeps each z for which the sample_mass of the larger ones sums to less than the
 *      sample_mass_limit of all.
 *   7. min-p keeps each z with exact_exp(z) >= min_p.
 *   8. typical-p is a top-p with "nearer to the mean" for "larger"; the mean is the sum of
 *      SAMPLE_WEIGHTED over S. Then the largest z that it keeps is taken from all.
 *   9. mirostat 1 is a top-k, with the k of sample_count_by_zipf; mirostat 2 keeps each z from
 *      sample_least_by_surprise up.
 *  10. Of what is kept, the largest z + noise_gumbel wins, and sample_next_mu follows.
 * A filter sees only what those before it kept. Equal values pass or fail it together, and a tie
 * for the win goes to the lowest id.
 *
 * Processed log-probabilities, and their top list, are worked out like the raw ones from another
 * row. At temperature 0 that is x after step 1. Otherwise it is z, with -INFINITY for what steps 3
 * to 9 do not keep. An id that cannot be picked so has the log-probability -INFINITY. */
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

/* N_OUTPUT is how often the output has the id, or negative if the prompt does not have it either.
 */
EXACT_FN float sample_adjust(float x, float bias, int32_t n_output, float repetition,
                             float presence, float frequency)
{
    x = bias != 0.0F ? sample_clamp(x + bias) : x;
    if (n_output < 0)
        return x;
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

/* What is summed over a row of z, in the order of S. */
enum sample_term {
    SAMPLE_ONE,
    SAMPLE_VALUE,
    SAMPLE_SQUARE, /* of the distance from a mean */
    SAMPLE_WEIGHTED,
};

EXACT_FN float sample_term_of(enum sample_term term, float z, float mean)
{
    if (z == -INFINITY)
        return 0.0F;
    if (term == SAMPLE_ONE || term == SAMPLE_VALUE)
        return term == SAMPLE_ONE ? 1.0F : z;
    return term == SAMPLE_SQUARE ? (z - mean) * (z - mean) : exact_exp(z) * z;
}

EXACT_FN float sample_least_by_sigmas(float squares, float count, float n_sigmas)
{
    return -(n_sigmas * sqrtf(squares / count));
}

enum {
    SAMPLE_TAIL_RANKS = 4096, /* the best z that tail-free looks at, so that no row is sorted */
    SAMPLE_ZIPF_RANKS = 100,  /* those from which mirostat 1 estimates Zipf's exponent */
};

/* The size of the second difference at rank I. */
EXACT_FN uint64_t sample_bend(const uint32_t *masses, int i)
{
    int64_t bend = (int64_t)masses[i] - 2 * (int64_t)masses[i + 1] + masses[i + 2];

    return (uint64_t)(bend < 0 ? -bend : bend);
}

/* How many tail-free keeps, from the MASSES of the N best, largest first. */
EXACT_FN int sample_count_before_tail(const uint32_t *masses, int n, float share)
{
    uint64_t total = 0;
    uint64_t sum = 0;

    for (int i = 0; i + 2 < n; i++)
        total += sample_bend(masses, i);

    uint64_t limit = (uint64_t)((double)total * (double)share);

    for (int i = 0; i + 2 < n; i++) {
        sum += sample_bend(masses, i);
        if (i > 0 && sum > limit)
            return i;
    }
    return n;
}

/* Mirostat 1's k, from the N best Z, largest first: (e 2^mu / (1 - n_vocab^-e))^(1 / s), where s
 * is the exponent that fits them best and e is s - 1. */
EXACT_FN int sample_count_by_zipf(const float *z, int n, int n_vocab, float mu)
{
    float products = 0.0F;
    float squares = 0.0F;

    for (int i = 0; i + 1 < n; i++) {
        float t = exact_log((float)(i + 2) / (float)(i + 1));

        products = fmaf(t, z[i] - z[i + 1], products);
        squares = fmaf(t, t, squares);
    }
    if (products == 0.0F)
        return n_vocab;

    float s = fminf(products / squares, 0x1p100F);
    float log_vocab = exact_log((float)n_vocab);
    float u = (s - 1.0F) * log_vocab;
    float ratio = fabsf(u) < 0x1p-6F ? fmaf(u, 0.5F, 1.0F) : u / (1.0F - exact_exp(-u));
    float log_k = fmaf(mu, EXACT_LN2_HI, exact_log(ratio / log_vocab)) / s;

    return log_k < log_vocab ? (int)exact_exp(fmaxf(log_k, 0.0F)) : n_vocab;
}

/* The z whose surprise is MU bits; but the best token is always kept. */
EXACT_FN float sample_least_by_surprise(float partition, float mu)
{
    return fminf(fmaf(-mu, EXACT_LN2_HI, exact_log(partition)), 0.0F);
}

/* LOGPROB is the winner's among what was kept. */
EXACT_FN float sample_next_mu(float mu, float logprob, float tau, float eta)
{
    return fmaf(eta, fmaf(logprob, EXACT_LOG2E, tau), mu);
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
