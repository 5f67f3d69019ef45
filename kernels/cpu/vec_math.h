/* kernels/math.h for vectors: the same operations in the same order. */
#ifndef ALIGN_KERNELS_CPU_VEC_MATH_H
#define ALIGN_KERNELS_CPU_VEC_MATH_H

#include "kernels/cpu/vec.h"

/* For X that is at most EXACT_EXP_MAX. */
VEC_FN vec vec_exp_bounded(vec x)
{
    vec rounded = vec_fma(x, vec_splat(EXACT_LOG2E), vec_splat(EXACT_ROUNDER));
    vec n = rounded - EXACT_ROUNDER;
    vec r = vec_fma(n, vec_splat(-EXACT_LN2_LO), vec_fma(n, vec_splat(-EXACT_LN2_HI), x));
    vec p = vec_fma(vec_splat(1.0F / 720), r, vec_splat(1.0F / 120));

    p = vec_fma(p, r, vec_splat(1.0F / 24));
    p = vec_fma(p, r, vec_splat(1.0F / 6));
    p = vec_fma(p, r, vec_splat(0.5F));
    p = vec_fma(p, r, vec_splat(1.0F));
    p = vec_fma(p, r, vec_splat(1.0F));
    p *= (vec)(((bit_vec)rounded << 23) + 0x3f800000U);
    return vec_if_less(x, vec_splat(EXACT_EXP_MIN), vec_splat(0), p);
}

VEC_FN vec vec_exp(vec x)
{
    return vec_if_less(vec_splat(EXACT_EXP_MAX), x, vec_splat(INFINITY), vec_exp_bounded(x));
}

VEC_FN vec vec_sigmoid(vec x)
{
    return 1.0F / (1.0F + vec_exp(-x));
}

VEC_FN vec vec_silu(vec x)
{
    return x / (1.0F + vec_exp(-x));
}

VEC_FN vec vec_gelu(vec x)
{
    vec slope = vec_fma(x * x, vec_splat(EXACT_GELU_CUBIC), vec_splat(EXACT_GELU_LINEAR));

    return x / (1.0F + vec_exp(-(x * slope)));
}

VEC_FN vec vec_gelu_erf(vec x)
{
    vec t = 1.0F / vec_fma(vec_abs(x), vec_splat(EXACT_TAIL_STEP), vec_splat(1.0F));
    vec p = vec_fma(vec_splat(EXACT_TAIL_5), t, vec_splat(EXACT_TAIL_4));

    p = vec_fma(p, t, vec_splat(EXACT_TAIL_3));
    p = vec_fma(p, t, vec_splat(EXACT_TAIL_2));
    p = vec_fma(p, t, vec_splat(EXACT_TAIL_1));

    vec tail = p * t * vec_exp_bounded(x * x * -0.5F);

    return x * vec_if_less(x, vec_splat(0), tail, 1.0F - tail);
}

VEC_FN vec vec_clamped_swiglu(vec gate, vec up, float slope, vec limit)
{
    gate = vec_if_less(limit, gate, limit, gate);
    up = vec_if_less(limit, up, limit, up);
    up = vec_if_less(up, -limit, -limit, up);
    return gate / (1.0F + vec_exp(-(gate * slope))) * (up + 1.0F);
}

VEC_FN vec vec_tanh(vec x)
{
    vec z = x * x;
    vec p = vec_fma(vec_splat(62.0F / 2835), z, vec_splat(-17.0F / 315));
    vec e = vec_exp_bounded(vec_abs(x) * -2.0F);
    vec far = (1.0F - e) / (1.0F + e);

    p = vec_fma(p, z, vec_splat(2.0F / 15));
    p = vec_fma(p, z, vec_splat(-1.0F / 3));
    p = vec_fma(p, z, vec_splat(1.0F));
    return vec_if_less(vec_abs(x), vec_splat(0.25F), p * x,
                       vec_if_less(x, vec_splat(0), -far, far));
}

VEC_FN vec vec_soft_cap(vec x, float cap)
{
    return vec_tanh(x / cap) * cap;
}

/* Lane j of the result is lane j ^ DISTANCE of X. */
VEC_FN vec vec_swap(vec x, int distance)
{
    vec swapped = x;

    UNROLLED
    for (int j = 0; j < LANES; j++)
        swapped[j] = x[j ^ distance];
    return swapped;
}

VEC_FN float vec_largest(vec x)
{
    UNROLLED
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        x = vec_max(x, vec_swap(x, distance));
    return x[0];
}

/* The 16 lanes of a lane sum, however many vectors they take. */
struct lanes {
    vec part[LINE_VECS];
};

/* As exact_fold_lanes. */
VEC_FN float lanes_fold(struct lanes lanes)
{
    UNROLLED
    for (int width = LINE_VECS / 2; width > 0; width /= 2) {
        UNROLLED
        for (int j = 0; j < width; j++)
            lanes.part[j] += lanes.part[j + width];
    }

    vec x = lanes.part[0];

    UNROLLED
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        x += vec_swap(x, distance);
    return x[0];
}

/* The lane sum of N values, or of their squares. A lane is never -0, so zeros past the end leave
 * it as it is. */
VEC_FN float lanes_sum(const float *x, int n, bool squares)
{
    struct lanes lanes = {0};

    for (int i = 0; i < n; i += EXACT_LANES) {
        UNROLLED
        for (int j = 0; j < LINE_VECS; j++) {
            vec v = vec_load_first(x + i + j * LANES, n - i - j * LANES);

            lanes.part[j] = squares ? vec_fma(v, v, lanes.part[j]) : lanes.part[j] + v;
        }
    }
    return lanes_fold(lanes);
}

#endif
