#include "model/rope.h"

#include <math.h>

#define LN2 0x1.62e42fefa39efp-1
#define TWO_PI 0x1.921fb54442d18p2

/* X is positive and finite. With x = m 2^e and s = (m - 1) / (m + 1), ln m = 2 atanh s. */
static double ieee_log(double x)
{
    int exponent = 0;
    double mantissa = frexp(x, &exponent);
    double sum = 0;

    if (mantissa < 0.75) {
        mantissa *= 2;
        exponent--;
    }
    double s = (mantissa - 1) / (mantissa + 1);
    for (int n = 27; n > 0; n -= 2)
        sum = sum * (s * s) + 1.0 / n;
    return exponent * LN2 + 2 * s * sum;
}

/* X is at most some hundreds. With x = r + n ln 2, exp r is its Taylor series. */
static double ieee_exp(double x)
{
    double n = floor(x / LN2 + 0.5);
    double r = x - n * LN2;
    double sum = 1;

    for (int k = 16; k > 0; k--)
        sum = 1 + sum * r / k;
    return ldexp(sum, (int)n);
}

double rope_yarn_scale(double factor, double strength)
{
    return factor <= 1 ? 1 : 0.1 * strength * ieee_log(factor) + 1;
}

double rope_long_scale(double factor, double original_context)
{
    return factor <= 1 ? 1 : sqrt(1 + ieee_log(factor) / ieee_log(fmax(original_context, 2)));
}

static float llama3_frequency(const struct rope *rope, float frequency)
{
    float wavelength = 1 / frequency * (float)TWO_PI;
    float factor = (float)rope->factor;

    if (wavelength > (float)(rope->original_context / rope->slow_turns))
        return frequency / factor;
    if (wavelength <= (float)(rope->original_context / rope->fast_turns))
        return frequency;

    float turns = 1 / wavelength * (float)rope->original_context;
    float kept = (turns - (float)rope->slow_turns) / (float)(rope->fast_turns - rope->slow_turns);
    return (1 - kept) * frequency / factor + kept * frequency;
}

/* The pair, as a real number, that makes so many turns over the original context. */
static double pair_with_turns(const struct rope *rope, double turns)
{
    return rope->n_rotary * ieee_log(rope->original_context / (turns * TWO_PI)) /
           (2 * ieee_log(rope->theta));
}

static float yarn_frequency(const struct rope *rope, int pair, float period)
{
    double first = pair_with_turns(rope, rope->fast_turns);
    double last = pair_with_turns(rope, rope->slow_turns);

    first = fmax(rope->truncate ? floor(first) : first, 0);
    last = fmin(rope->truncate ? ceil(last) : last, rope->n_rotary - 1);
    if (first == last)
        last += 0.001;

    float ramp = ((float)pair - (float)first) / (float)(last - first);
    float kept = 1 - fminf(fmaxf(ramp, 0), 1);
    return 1 / ((float)rope->factor * period) * (1 - kept) + 1 / period * kept;
}

void rope_frequencies(float *out, const struct rope *rope)
{
    double log_theta = ieee_log((float)rope->theta);

    for (int pair = 0; pair < rope->n_rotary / 2; pair++) {
        float exponent = (float)(2 * pair) / (float)rope->n_rotary;
        float period = (float)ieee_exp(exponent * log_theta); /* positions for each radian */

        if (rope->kind == ROPE_YARN)
            out[pair] = yarn_frequency(rope, pair, period);
        else if (rope->kind == ROPE_LLAMA3)
            out[pair] = llama3_frequency(rope, 1 / period);
        else if (rope->kind == ROPE_LONG)
            out[pair] =
                1 / ((rope->is_long ? rope->long_factors : rope->short_factors)[pair] * period);
        else if (rope->kind == ROPE_PROPORTIONAL && pair >= (int)(rope->share * rope->n_rotary / 2))
            out[pair] = 0;
        else
            out[pair] = 1 / period / (float)rope->factor;
    }
}
