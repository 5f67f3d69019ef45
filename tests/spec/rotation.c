#include "tests/spec/spec.h"

#include <math.h>
#include <string.h>

/* Older configs keep these keys in rope_scaling, or beside it. */
static const cJSON *rope_setting(const char *key)
{
    return member(setting("rope_scaling"), key) ?: member(setting("rope_parameters"), key) ?: setting(key);
}

static double rope_number(const char *key, double otherwise)
{
    return number(rope_setting(key), otherwise);
}

static bool scaling_is(const char *name)
{
    const cJSON *type = rope_setting("rope_type") ?: rope_setting("type");

    return type && strcmp(type->valuestring, name) == 0;
}

static double original_context(void)
{
    return rope_number("original_max_position_embeddings", NAN);
}

static float llama3_frequency(float frequency, float factor)
{
    double low = rope_number("low_freq_factor", NAN);
    double high = rope_number("high_freq_factor", NAN);
    float wavelength = (float)(2 * M_PI) / frequency;

    if (wavelength > (float)(original_context() / low))
        return frequency / factor;
    if (wavelength < (float)(original_context() / high))
        return frequency;

    float smooth = ((float)original_context() / wavelength - (float)low) / (float)(high - low);

    return (1 - smooth) * frequency / factor + smooth * frequency;
}

/* The pair that turns N_TURNS times within the original context. */
static double yarn_pair(double n_turns, int d)
{
    return d * log_in_double(original_context() / (n_turns * 2 * M_PI)) /
           (2 * log_in_double(rope_number("rope_theta", 10000)));
}

static float yarn_frequency(float period, float factor, int i, int d)
{
    double low = yarn_pair(rope_number("beta_fast", 32), d);
    double high = yarn_pair(rope_number("beta_slow", 1), d);

    if (rope_number("truncate", true)) {
        low = floor(low);
        high = ceil(high);
    }
    low = fmax(low, 0);
    high = fmin(high, d - 1);
    high += low == high ? 0.001 : 0;

    float kept = 1 - fminf(fmaxf(((float)i - (float)low) / (float)(high - low), 0), 1);

    return 1 / (factor * period) * (1 - kept) + 1 / period * kept;
}

static double yarn_growth(double weight)
{
    double factor = rope_number("factor", 1);

    return factor <= 1 ? 1 : 0.1 * weight * log_in_double(factor) + 1;
}

static float attention_factor(void)
{
    double above = rope_number("mscale", 0);
    double below = rope_number("mscale_all_dim", 0);

    if (!scaling_is("yarn"))
        return 1;
    return (float)rope_number("attention_factor", above && below
                                                      ? yarn_growth(above) / yarn_growth(below)
                                                      : yarn_growth(1));
}

static float frequency_of(int i, int d)
{
    float theta = (float)rope_number("rope_theta", 10000);
    float factor = (float)rope_number("factor", 1);
    float period = (float)exp_in_double((float)(2 * i) / (float)d * log_in_double(theta));

    if (scaling_is("yarn"))
        return yarn_frequency(period, factor, i, d);
    if (scaling_is("llama3"))
        return llama3_frequency(1 / period, factor);
    return scaling_is("linear") ? 1 / period / factor : 1 / period;
}

/* The series of the cosine from N = 10, and of the sine from N = 11. */
static double series(double x, int n)
{
    double a = 0;

    for (; n >= 0; n -= 2) {
        double factorial = 1;

        for (int k = 2; k <= n; k++)
            factorial *= k;
        a = fma(a, x, (n / 2 % 2 ? -1 : 1) / factorial);
    }
    return a;
}

void rotate(struct vector head, int position)
{
    double usual_part = family_is("qwen3_5_text") ? 0.25 : 1;
    int d = (int)(head.n * rope_number("partial_rotary_factor", usual_part));
    float factor = attention_factor();

    for (int i = 0; i < d / 2; i++) {
        double a = (float)position * frequency_of(i, d);
        double q = fma(a, 0x1.45f306dc9c883p-1, 0x1.8p52) - 0x1.8p52;
        double r = fma(q, -0x1.1a62633145c07p-54, fma(q, -0x1.921fb54442d18p0, a));
        double c = series(r * r, 10);
        double s = series(r * r, 11) * r;
        double quadrants[4][2] = {{c, s}, {-s, c}, {-c, -s}, {s, -c}};
        float cosine = (float)quadrants[(int64_t)q % 4][0] * factor;
        float sine = (float)quadrants[(int64_t)q % 4][1] * factor;
        float x = head.x[i];
        float y = head.x[i + d / 2];

        head.x[i] = fmaf(x, cosine, -(y * sine));
        head.x[i + d / 2] = fmaf(y, cosine, x * sine);
    }
}
