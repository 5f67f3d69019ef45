/* Activation functions, with or without a gate. */
#ifndef ALIGN_KERNELS_CUDA_ACTIVATE_H
#define ALIGN_KERNELS_CUDA_ACTIVATE_H

#include "kernels/cuda/rows.h"

/* The second half of a row starts at any column, so it cannot always be read four at a time. */
DEVICE_FN void activate_read_up(float up[4], const float *half, int column, int width)
{
    if (width % 4 == 0) {
        unpack4(up, *(const float4 *)(half + column));
        return;
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        up[i] = column + i < width ? half[column + i] : 0.0F;
}

DEVICE_FN float activate_one(const struct activate_args &a, float x, float up)
{
    if (a.function == GPU_SILU)
        return exact_silu(x) * up;
    if (a.function == GPU_CLAMPED)
        return exact_clamped_swiglu(x, up, a.slope, a.limit);

    float y = a.function == GPU_GELU ? exact_gelu(x) : exact_gelu_erf(x);

    return a.gated ? y * up : y;
}

/* Whole warps call this, as they do matrix_put4. */
DEVICE_FN void activate_columns(const struct activate_args &a, int row, int column)
{
    float x[4] = {};
    float up[4] = {};

    if (column < a.out.width) {
        unpack4(x, *(const float4 *)(matrix_row(a.in, row) + column));
        if (a.gated)
            activate_read_up(up, matrix_row(a.in, row) + a.out.width, column, a.out.width);
#pragma unroll
        for (int i = 0; i < 4; i++)
            x[i] = activate_one(a, x[i], up[i]);
    }
    matrix_put4(a.out, row, column, pack4(x));
}

#endif
