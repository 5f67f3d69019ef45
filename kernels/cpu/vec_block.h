/* kernels/block.h for vectors: the same roundings, to integers of 16 bits. */
#ifndef ALIGN_KERNELS_CPU_VEC_BLOCK_H
#define ALIGN_KERNELS_CPU_VEC_BLOCK_H

#include "kernels/block.h"
#include "kernels/cpu/vec_math.h"

/* As block_round, but that an infinite step leaves any integers. They give no finite value. */
VEC_FN void vec_store_rounded(int16_t *to, vec x, float inverse, int digits)
{
    typedef int16_t shorts __attribute__((vector_size(VEC_BYTES / 2)));
    vec y = x * inverse;
    vec power = vec_max((vec)((bit_vec)y & 0x7f800000U), vec_splat((float)(1 << (digits - 1))));
    vec rounder = (vec)((bit_vec)power + (((uint32_t)(24 - digits) << 23) + 0x400000U));
    int_vec integers = __builtin_convertvector((y + rounder) - rounder, int_vec);
    shorts narrow = __builtin_convertvector(integers, shorts);

    memcpy(to, &narrow, sizeof narrow);
}

/* Fills OUT with N integers, and then with zeros up to a multiple of LANES. */
VEC_FN void shorts_round(int16_t *out, const float *x, int n, float step, int digits)
{
    for (int i = 0; i < n; i += LANES)
        vec_store_rounded(out + i, vec_load_first(x + i, n - i), 1.0F / step, digits);
}

/* As block_round_run, and filled up likewise. */
VEC_FN float shorts_round_run(int16_t *out, const float *x, int n, int digits)
{
    float step = block_step(lanes_sum(x, n, true));

    shorts_round(out, x, n, step, digits);
    return step;
}

#endif
