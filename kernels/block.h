/* The arithmetic of `block-1`, shared by the CPU and the GPU.
 *
 * Operands are rounded to small integers times a power of two, their step. Every partial sum of a
 * block's dot product is then an integer below 2^24 times the two steps. A float holds that, so any
 * unit gets the same sum in any order. The step of a block that is too large or not finite is
 * INFINITY and its integers are 0, which makes each of its values NaN.
 *
 * A product with a matrix in WEIGHTS_BLOCK takes its weights and its inputs in blocks of
 * BLOCK_DEPTH along k, each rounded by block_round_run to BLOCK_BF16_DIGITS. An output is
 *
 *     sum = block_fold(sum, the integers' dot product, weight step * input step)
 *
 * from 0 over the blocks, ascending. That is also sum + the dot product of the values, which are
 * bf16. An embedding is its integer times its step.
 *
 * Attention with a cache of f16 rounds the whole head of each query and key by block_round_run to
 * BLOCK_F16_DIGITS, and that of each value by block_round_values. A chunk of src/plan/plan.h starts
 * from m = -FLT_MAX, 16 lanes l = 0 and o[d] = 0. Each BLOCK_KEYS absolute positions then do this,
 * in which e and u are 0 for the keys that are not visible. With none visible, nothing changes.
 *
 *     s[j] = block_score(...), then exact_soft_cap(s[j], cap) with a cap
 *     n = max(m, the visible s);  kept = exact_exp(m - n);  m = n
 *     e[j] = exact_exp(s[j] - m);  l[i] = fmaf(l[i], kept, e[i] + e[i + 16])
 *     u[j] = e[j] * the step of value j;  step = block_weight_step(lane sum of u)
 *     w[j] = block_round(u[j], 1 / step, BLOCK_F16_DIGITS)
 *     o[d] = block_fold(o[d] * kept, dot product of w and the values' integers [d], step)
 *
 * The chunk's l is exact_fold_lanes of those lanes. All else is as under `exact`. */
#ifndef ALIGN_KERNELS_BLOCK_H
#define ALIGN_KERNELS_BLOCK_H

#include <float.h>

#include "kernels/math.h"

enum {
    BLOCK_DEPTH = 128,
    BLOCK_KEYS = 32,
    BLOCK_MAX_HEAD = 2048, /* rounding more values could take their norm past 2^12 */

    /* An integer keeps this many significant bits, so that the format holds it. */
    BLOCK_BF16_DIGITS = 8,
    BLOCK_F16_DIGITS = 11,

    /* Of a step. A product of two values is neither infinite nor subnormal, which units flush. */
    BLOCK_MIN_EXPONENT = -63,
    BLOCK_MAX_EXPONENT = 51,
};

/* In steps, and before rounding. That leaves a norm below 2^12, and a total below 2^14. */
#define BLOCK_NORM_LIMIT 4064.0F
#define BLOCK_VALUE_LIMIT 1024.0F
#define BLOCK_TOTAL_LIMIT 16352.0F

/* The least step for which |MEASURE| <= LIMIT * step^POWER, where POWER is 1 or 2. The bits of a
 * float rise by 2^23 each time that it doubles. */
EXACT_FN float block_least_step(float measure, float limit, int power)
{
    int32_t excess = (int32_t)(exact_bits(measure) & 0x7fffffffU) - (int32_t)exact_bits(limit);
    int32_t exponent = ((excess - 1) >> (22 + power)) + 1;

    if (exponent > BLOCK_MAX_EXPONENT)
        return INFINITY;
    exponent = exponent < BLOCK_MIN_EXPONENT ? BLOCK_MIN_EXPONENT : exponent;
    return exact_from_bits((uint32_t)(exponent + 127) << 23);
}

/* From the lane sum of a block's squares. */
EXACT_FN float block_step(float squares)
{
    return block_least_step(squares, BLOCK_NORM_LIMIT * BLOCK_NORM_LIMIT, 2);
}

/* From the largest magnitude in a head of values, which is NaN if one of them is. */
EXACT_FN float block_value_step(float largest)
{
    return block_least_step(largest, BLOCK_VALUE_LIMIT, 1);
}

EXACT_FN float block_weight_step(float total)
{
    return block_least_step(total, BLOCK_TOTAL_LIMIT, 1);
}

/* The integer of at most DIGITS significant bits that is nearest to X * INVERSE, ties to even.
 * INVERSE is 1 / step. The last place of `rounder` is the last that the integer keeps. */
EXACT_FN float block_round(float x, float inverse, int digits)
{
    float y = x * inverse;
    uint32_t least = (uint32_t)(126 + digits) << 23;
    uint32_t exponent = exact_bits(y) & 0x7f800000U;
    float rounder = exact_from_bits((exponent < least ? least : exponent) +
                                    ((uint32_t)(24 - digits) << 23) + 0x400000U);

    return inverse > 0.0F ? (y + rounder) - rounder : 0.0F;
}

/* These two fill OUT, which may be X, with N integers, and return their step. */
EXACT_FN float block_round_run(float *out, const float *x, int n, int digits)
{
    float lanes[EXACT_LANES] = {0};

    for (int i = 0; i < n; i++)
        lanes[i % EXACT_LANES] = fmaf(x[i], x[i], lanes[i % EXACT_LANES]);

    float step = block_step(exact_fold_lanes(lanes));

    for (int i = 0; i < n; i++)
        out[i] = block_round(x[i], 1.0F / step, digits);
    return step;
}

EXACT_FN float block_round_values(float *out, const float *x, int n)
{
    uint32_t largest = 0; /* as an integer, a NaN is the largest */

    for (int i = 0; i < n; i++)
        largest = exact_bits(fabsf(x[i])) > largest ? exact_bits(fabsf(x[i])) : largest;

    float step = block_value_step(exact_from_bits(largest));

    for (int i = 0; i < n; i++)
        out[i] = block_round(x[i], 1.0F / step, BLOCK_F16_DIGITS);
    return step;
}

EXACT_FN float block_fold(float sum, float dot, float step)
{
    return fmaf(dot, step, sum);
}

/* DOT is that of the integers. */
EXACT_FN float block_score(float dot, float key_step, float query_step, float scale)
{
    return (dot * key_step) * (query_step * scale);
}

#endif
