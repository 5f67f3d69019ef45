#include "tests/spec/spec.h"

#include <math.h>
#include <string.h>

#define R 0x1.8p23F
#define HI 0x1.62e43p-1F
#define LO (-0x1.05c61p-29F)

#define POLY(x, ...) poly(x, (const float[]){__VA_ARGS__, NAN})

static uint32_t bits(float x)
{
    uint32_t n;

    memcpy(&n, &x, sizeof n);
    return n;
}

static float float_of(uint32_t n)
{
    float x;

    memcpy(&x, &n, sizeof x);
    return x;
}

float chain(struct vector x, struct vector y)
{
    float a = 0;

    if (x.n != y.n)
        fail("a chain over %d and %d values", x.n, y.n);
    for (int i = 0; i < x.n; i++)
        a = fmaf(x.x[i], y.x[i], a);
    return a;
}

static float fold(float lanes[16])
{
    for (int half = 8; half > 0; half /= 2)
        for (int j = 0; j < half; j++)
            lanes[j] += lanes[j + half];
    return lanes[0];
}

float lane_sum(struct vector v)
{
    float lanes[16] = {0};

    for (int i = 0; i < v.n; i++)
        lanes[i % 16] += v.x[i];
    return fold(lanes);
}

float lane_sum_of_squares(struct vector v)
{
    float lanes[16] = {0};

    for (int i = 0; i < v.n; i++)
        lanes[i % 16] = fmaf(v.x[i], v.x[i], lanes[i % 16]);
    return fold(lanes);
}

float maximum(struct vector v)
{
    float m = -INFINITY;

    for (int i = 0; i < v.n; i++)
        m = fmaxf(m, v.x[i]);
    return m;
}

/* A NaN ends the coefficients. */
static float poly(float x, const float *coefficients)
{
    float a = *coefficients;

    while (!isnan(*++coefficients))
        a = fmaf(a, x, *coefficients);
    return a;
}

float spec_exp(float x)
{
    if (x < -87)
        return 0;
    if (x > 88)
        return INFINITY;

    float t = fmaf(x, 0x1.715476p0F, R);
    float n = t - R;
    float r = fmaf(n, -LO, fmaf(n, -HI, x));

    return POLY(r, 1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2, 1, 1) *
           float_of((bits(t) << 23) + 0x3f800000);
}

static float near(float y)
{
    float s = y / (2 + y);

    return POLY(s * s, 2.F / 9, 2.F / 7, 2.F / 5, 2.F / 3, 2) * s;
}

float spec_log(float x)
{
    uint32_t u = bits(x) + 0x3f800000 - 0x3f3504f3;
    float m = float_of((u & 0x7fffff) + 0x3f3504f3);

    return fmaf((float)((int)(u >> 23) - 127), HI, near(m - 1));
}

float spec_log1p(float y)
{
    return fabsf(y) >= 0.25F ? spec_log(1 + y) : near(y);
}

float softplus(float x)
{
    return x > 20 ? x : spec_log1p(spec_exp(x));
}

float sigmoid(float x)
{
    return 1 / (1 + spec_exp(-x));
}

float silu(float x)
{
    return x / (1 + spec_exp(-x));
}

float gelu(float x)
{
    float u = x * fmaf(x * x, 0.0713548163F, 1.5957691216F);

    return x / (1 + spec_exp(-u));
}

float gelu_erf(float x)
{
    float t = 1 / fmaf(fabsf(x), 0.2316418883F, 1);
    float p = POLY(t, 0.5307027145F, -0.7265760135F, 0.7107068705F, -0.142248368F, 0.127414796F);
    float h = p * t * spec_exp(x * x * -0.5F);

    return x < 0 ? x * h : x * (1 - h);
}

static float spec_tanh(float x)
{
    float e = spec_exp(fabsf(x) * -2);

    if (fabsf(x) < 0.25F)
        return POLY(x * x, 62.F / 2835, -17.F / 315, 2.F / 15, -1.F / 3, 1) * x;
    return copysignf((1 - e) / (1 + e), x);
}

float cap(float x, float c)
{
    return spec_tanh(x / c) * c;
}

double exp_in_double(double x)
{
    double n = floor(x / M_LN2 + 0.5);
    double r = x - n * M_LN2;
    double a = 1;

    for (int k = 16; k >= 1; k--)
        a = 1 + a * r / k;
    return ldexp(a, (int)n);
}

double log_in_double(double x)
{
    int e;
    double m = frexp(x, &e);
    double a = 0;

    if (m < 0.75) {
        m *= 2;
        e--;
    }

    double s = (m - 1) / (m + 1);

    for (int n = 27; n >= 1; n -= 2)
        a = a * (s * s) + 1.0 / n;
    return e * M_LN2 + 2 * s * a;
}

float round_to_f16(float x)
{
    float unit = fabsf(x) < 0x1p-14F ? 0x1p-24F : ldexpf(1, ilogbf(x) - 10);
    float rounded = rintf(x / unit) * unit;

    return fabsf(rounded) > 65504 ? copysignf(INFINITY, x) : rounded;
}

float round_up_to_bf16(float x)
{
    return float_of((bits(x) + 0xffff) & 0xffff0000);
}
