/* The scalar arithmetic of `exact-1`, shared by the CPU and the GPU.
 *
 * Everything here is built from correctly rounded IEEE operations, so it gives the same bits
 * everywhere. A vector version must perform the same operations in the same order. */
#ifndef ALIGN_KERNELS_MATH_H
#define ALIGN_KERNELS_MATH_H

#ifdef __FAST_MATH__
#error "exact numerics cannot be built with -ffast-math"
#endif

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define EXACT_FN static __host__ __device__ __forceinline__
#else
#define EXACT_FN static inline
#endif

enum {
    EXACT_LANES = 16,         /* of a lane sum: element i goes to lane i % 16, ascending */
    EXACT_ATTEND_CHUNK = 256, /* absolute key positions that share one softmax maximum */
    EXACT_LOGIT_CHUNK = 1024, /* token ids that share one lane sum in the log-partition */
};

EXACT_FN uint32_t exact_bits(float x)
{
    uint32_t bits;

    memcpy(&bits, &x, sizeof bits);
    return bits;
}

EXACT_FN float exact_from_bits(uint32_t bits)
{
    float x;

    memcpy(&x, &bits, sizeof x);
    return x;
}

EXACT_FN float exact_from_bf16(uint16_t half)
{
    return exact_from_bits((uint32_t)half << 16);
}

/* To nearest, ties to even. */
EXACT_FN uint16_t exact_to_bf16(float x)
{
    uint32_t bits = exact_bits(x);

    if ((bits & 0x7fffffffU) > 0x7f800000U)
        return 0x7fc0;
    return (uint16_t)((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

EXACT_FN float exact_from_f16(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000U) << 16;
    uint32_t rest = half & 0x7fffU;

    if (rest >= 0x7c00U)
        return exact_from_bits(sign | 0x7f800000U | (rest << 13));
    if (rest < 0x0400U)
        return exact_from_bits(sign | exact_bits((float)rest * 0x1p-24F));
    return exact_from_bits(sign | ((rest << 13) + 0x38000000U));
}

/* To nearest, ties to even; too large a value becomes infinite. */
EXACT_FN uint16_t exact_to_f16(float x)
{
    uint32_t sign = (exact_bits(x) >> 16) & 0x8000U;
    uint32_t rest = exact_bits(x) & 0x7fffffffU;

    if (rest > 0x7f800000U)
        return (uint16_t)(sign | 0x7e00U);
    if (rest >= 0x47800000U)
        return (uint16_t)(sign | 0x7c00U);
    if (rest < 0x38800000U) /* Adding one half rounds to a subnormal's step, 2^-24. */
        return (uint16_t)(sign | (exact_bits(exact_from_bits(rest) + 0.5F) - 0x3f000000U));
    return (uint16_t)(sign | ((rest - 0x38000000U + 0xfffU + ((rest >> 13) & 1U)) >> 13));
}

/* Ends a lane sum: lane j takes in lane j + 8, then j + 4, j + 2 and j + 1. Clobbers LANES. */
EXACT_FN float exact_fold_lanes(float lanes[EXACT_LANES])
{
    for (int width = EXACT_LANES / 2; width > 0; width /= 2)
        for (int j = 0; j < width; j++)
            lanes[j] += lanes[j + width];
    return lanes[0];
}

/* Adding this rounds a float below 2^22 to an integer, which lands in the low mantissa bits. */
#define EXACT_ROUNDER 0x1.8p23F
#define EXACT_LOG2E 0x1.715476p0F
#define EXACT_LN2_HI 0x1.62e43p-1F
#define EXACT_LN2_LO (-0x1.05c61p-29F)
#define EXACT_EXP_MIN (-87.0F)
#define EXACT_EXP_MAX 88.0F

/* Zero below EXACT_EXP_MIN, infinite above EXACT_EXP_MAX, exactly 1 at 0; NaN stays NaN. */
EXACT_FN float exact_exp(float x)
{
    float rounded = fmaf(x, EXACT_LOG2E, EXACT_ROUNDER);
    float n = rounded - EXACT_ROUNDER;
    float r = fmaf(n, -EXACT_LN2_LO, fmaf(n, -EXACT_LN2_HI, x));
    float p = fmaf(1.0F / 720, r, 1.0F / 120);

    p = fmaf(p, r, 1.0F / 24);
    p = fmaf(p, r, 1.0F / 6);
    p = fmaf(p, r, 0.5F);
    p = fmaf(p, r, 1.0F);
    p = fmaf(p, r, 1.0F);
    p *= exact_from_bits((exact_bits(rounded) << 23) + 0x3f800000U);
    if (x < EXACT_EXP_MIN)
        return 0.0F;
    return x > EXACT_EXP_MAX ? INFINITY : p;
}

/* log(1 + y) for y from sqrt(1/2) - 1 to sqrt(2) - 1, as 2 atanh(y / (2 + y)). */
EXACT_FN float exact_log1p_near_zero(float y)
{
    float s = y / (2.0F + y);
    float z = s * s;
    float p = fmaf(2.0F / 9, z, 2.0F / 7);

    p = fmaf(p, z, 2.0F / 5);
    p = fmaf(p, z, 2.0F / 3);
    return fmaf(p, z, 2.0F) * s;
}

/* X must be positive, finite and normal. */
EXACT_FN float exact_log(float x)
{
    const uint32_t sqrt_half = 0x3f3504f3U;
    uint32_t shifted = exact_bits(x) + (0x3f800000U - sqrt_half);
    float exponent = (float)((int32_t)(shifted >> 23) - 127);
    float mantissa = exact_from_bits((shifted & 0x007fffffU) + sqrt_half);

    return fmaf(exponent, EXACT_LN2_HI, exact_log1p_near_zero(mantissa - 1.0F));
}

/* Y must be finite and above -1; NaN stays NaN. */
EXACT_FN float exact_log1p(float y)
{
    return fabsf(y) >= 0.25F ? exact_log(1.0F + y) : exact_log1p_near_zero(y);
}

EXACT_FN float exact_sigmoid(float x)
{
    return 1.0F / (1.0F + exact_exp(-x));
}

EXACT_FN float exact_silu(float x)
{
    return x / (1.0F + exact_exp(-x));
}

#define EXACT_GELU_LINEAR 1.5957691216F /* 2 sqrt(2 / pi) */
#define EXACT_GELU_CUBIC 0.0713548163F  /* 0.044715 times that */

/* The tanh form, written with (1 + tanh u) / 2 = sigmoid 2u. */
EXACT_FN float exact_gelu(float x)
{
    return x / (1.0F + exact_exp(-(x * fmaf(x * x, EXACT_GELU_CUBIC, EXACT_GELU_LINEAR))));
}

/* Formula 7.1.26 of Abramowitz and Stegun, rescaled from erfc to the normal distribution's tail:
 * the factor of x in its t, and its coefficients from the highest down. */
#define EXACT_TAIL_STEP 0.2316418883F
#define EXACT_TAIL_5 0.5307027145F
#define EXACT_TAIL_4 (-0.7265760135F)
#define EXACT_TAIL_3 0.7107068705F
#define EXACT_TAIL_2 (-0.142248368F)
#define EXACT_TAIL_1 0.127414796F

/* The erf form: x times the normal distribution's mass below x. */
EXACT_FN float exact_gelu_erf(float x)
{
    float t = 1.0F / fmaf(fabsf(x), EXACT_TAIL_STEP, 1.0F);
    float p = fmaf(fmaf(EXACT_TAIL_5, t, EXACT_TAIL_4), t, EXACT_TAIL_3);
    float tail = fmaf(fmaf(p, t, EXACT_TAIL_2), t, EXACT_TAIL_1) * t * exact_exp(x * x * -0.5F);

    return x * (x < 0.0F ? tail : 1.0F - tail);
}

/* gpt-oss's gated activation. NaN stays NaN. */
EXACT_FN float exact_clamped_swiglu(float gate, float up, float slope, float limit)
{
    gate = limit < gate ? limit : gate;
    up = limit < up ? limit : up;
    up = up < -limit ? -limit : up;
    return gate / (1.0F + exact_exp(-(gate * slope))) * (up + 1.0F);
}

/* A series near 0, where the quotient would lose its digits. */
EXACT_FN float exact_tanh(float x)
{
    float z = x * x;
    float p = fmaf(fmaf(62.0F / 2835, z, -17.0F / 315), z, 2.0F / 15);
    float e = exact_exp(fabsf(x) * -2.0F);
    float far = (1.0F - e) / (1.0F + e);

    if (fabsf(x) < 0.25F)
        return fmaf(fmaf(p, z, -1.0F / 3), z, 1.0F) * x;
    return x < 0.0F ? -far : far;
}

EXACT_FN float exact_soft_cap(float x, float cap)
{
    return exact_tanh(x / cap) * cap;
}

EXACT_FN float exact_softplus(float x)
{
    return x > 20.0F ? x : exact_log1p(exact_exp(x));
}

/* The factor of a norm, from the sum of N squares. */
EXACT_FN float exact_norm_factor(float squares, int n, float epsilon)
{
    return 1.0F / sqrtf(squares / (float)n + epsilon);
}

/* Cosine and sine of the float POSITION * FREQUENCY, worked out in double, times SCALE. */
EXACT_FN void exact_rotation(float *cosine, float *sine, int32_t position, float frequency,
                             float scale)
{
    double angle = (float)position * frequency;
    double quarters = fma(angle, 0x1.45f306dc9c883p-1, 0x1.8p52) - 0x1.8p52;
    double r = fma(quarters, -0x1.1a62633145c07p-54, fma(quarters, -0x1.921fb54442d18p0, angle));
    double z = r * r;
    double c = fma(fma(fma(-1.0 / 3628800, z, 1.0 / 40320), z, -1.0 / 720), z, 1.0 / 24);
    double s = fma(fma(fma(-1.0 / 39916800, z, 1.0 / 362880), z, -1.0 / 5040), z, 1.0 / 120);
    int quadrant = (int)((int64_t)quarters & 3);

    c = fma(fma(c, z, -0.5), z, 1.0);
    s = fma(fma(s, z, -1.0 / 6), z, 1.0) * r;
    *cosine = (float)(quadrant & 1 ? s : c) * ((quadrant + 1) & 2 ? -scale : scale);
    *sine = (float)(quadrant & 1 ? c : s) * (quadrant & 2 ? -scale : scale);
}

/* What multiplies the queries of POSITION, in a layer whose queries grow with it. */
EXACT_FN float exact_query_factor(int32_t position, int32_t period, float growth)
{
    int32_t n_periods = position / period;

    return 1.0F + growth * exact_log((float)(1 + n_periods));
}

/* Rotates one pair of a head. */
EXACT_FN void exact_rotate(float *low, float *high, float cosine, float sine)
{
    float x = *low;
    float y = *high;

    *low = fmaf(x, cosine, -(y * sine));
    *high = fmaf(y, cosine, x * sine);
}

/* Attention folds its chunks in ascending order into a running maximum, which starts at
 * -INFINITY, and running sums, which start at 0. This moves the maximum and gives the weights
 * that exact_chunk_fold then applies to the denominator and to each output. */
EXACT_FN void exact_chunk_weights(float *kept, float *added, float *maximum, float chunk_maximum)
{
    float both = chunk_maximum > *maximum ? chunk_maximum : *maximum;

    *kept = exact_exp(*maximum - both);
    *added = exact_exp(chunk_maximum - both);
    *maximum = both;
}

EXACT_FN float exact_chunk_fold(float running, float kept, float chunk, float added)
{
    return fmaf(running, kept, chunk * added);
}

/* The denominator, after the last chunk, of a head that has a SINK. */
EXACT_FN float exact_add_sink(float denominator, float maximum, float sink)
{
    return denominator + exact_exp(sink - maximum);
}

#endif
