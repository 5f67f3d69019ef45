#include "tests/spec/spec.h"

#include <math.h>
#include <string.h>

int max_seq_len;

static bool sliding; /* the layer at hand */

/* Older configs keep these keys in rope_scaling, or beside it. */
static const cJSON *rope_setting(const char *key)
{
    const cJSON *all = setting("rope_parameters");
    const cJSON *own = member(all, sliding ? "sliding_attention" : "full_attention") ?: all;
    bool unscaled = sliding && family_is("gemma3_text olmo3");

    return member(unscaled ? NULL : setting("rope_scaling"), key) ?: member(own, key) ?: setting(key);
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

static double theta(void)
{
    const cJSON *local = sliding ? setting("rope_local_base_freq") : NULL;

    return number(local ?: rope_setting("rope_theta") ?: setting("rotary_emb_base"), 10000);
}

static float llama3_frequency(float f, float factor)
{
    double low = rope_number("low_freq_factor", NAN);
    double high = rope_number("high_freq_factor", NAN);
    float w = 1 / f * (float)(2 * M_PI);

    if (w > (float)(original_context() / low))
        return f / factor;
    if (w <= (float)(original_context() / high))
        return f;

    float s = (1 / w * (float)original_context() - (float)low) / (float)(high - low);

    return (1 - s) * f / factor + s * f;
}

static float longrope_frequency(float period, int i)
{
    const cJSON *factors =
        rope_setting(max_seq_len > original_context() ? "long_factor" : "short_factor");

    return 1 / ((float)cJSON_GetArrayItem(factors, i)->valuedouble * period);
}

/* The pair that turns N_TURNS times within the original context. */
static double yarn_pair(double n_turns, int d)
{
    return d * log_in_double(original_context() / (n_turns * 2 * M_PI)) /
           (2 * log_in_double(theta()));
}

static float yarn_frequency(float period, float factor, int i, int d)
{
    double low = yarn_pair(rope_number("beta_fast", 32), d);
    double high = yarn_pair(rope_number("beta_slow", 1), d);

    if (flag(rope_setting("truncate"), true)) {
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

    if (scaling_is("longrope")) {
        double factor =
            rope_number("factor", count("max_position_embeddings") / original_context());

        return (float)sqrt(1 + log_in_double(factor) / log_in_double(original_context()));
    }
    if (!scaling_is("yarn"))
        return 1;
    return (float)rope_number("attention_factor", above && below
                                                      ? yarn_growth(above) / yarn_growth(below)
                                                      : yarn_growth(1));
}

static float frequency_of(int i, int d)
{
    float factor = (float)rope_number("factor", 1);
    float period = (float)exp_in_double((float)(2 * i) / (float)d * log_in_double((float)theta()));

    if (scaling_is("yarn"))
        return yarn_frequency(period, factor, i, d);
    if (scaling_is("llama3"))
        return llama3_frequency(1 / period, factor);
    if (scaling_is("longrope"))
        return longrope_frequency(period, i);
    if (scaling_is("proportional") && i >= (int)(rope_number("partial_rotary_factor", 1) * d / 2))
        return 0;
    return 1 / period / factor;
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

int n_rotating(int head_size)
{
    const cJSON *part = rope_setting("partial_rotary_factor") ?: setting("rotary_pct");

    if (scaling_is("proportional"))
        return head_size;
    return (int)(head_size * number(part, family_is(QWEN3_5) ? 0.25 : 1));
}

float query_factor(int position)
{
    float beta = (float)rope_number("llama_4_scaling_beta", 0);

    return beta == 0 ? 1 : 1 + beta * spec_log(1 + (float)floor(position / original_context()));
}

void rotate(struct vector head, int position, bool in_sliding_layer)
{
    sliding = in_sliding_layer;

    int d = n_rotating(head.n);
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
