/* Norms of whole rows. The order of a lane sum leaves its work to 16 threads, so the whole block
 * first brings the rows to shared memory, where those find them without waiting. */
#ifndef ALIGN_KERNELS_CUDA_NORM_H
#define ALIGN_KERNELS_CUDA_NORM_H

#include "kernels/cuda/rows.h"

struct norm_moments {
    float mean, factor;
};

DEVICE_FN void norm_fetch(float *to, const float *from, int pitch)
{
    for (int column = 4 * (int)threadIdx.x; column < pitch; column += 4 * (int)blockDim.x)
        copy_async(to + column, from + column, true);
    copy_commit();
}

/* A whole warp calls this. */
DEVICE_FN struct norm_moments norm_measure(const struct norm_args &a, const float *x)
{
    float mean = a.centred ? lane_sum(x, a.length) / (float)a.length : 0.0F;

    return {mean, exact_norm_factor(lane_squares(x, a.length, mean), a.length, a.epsilon)};
}

DEVICE_FN float norm_one(const struct norm_args &a, float x, struct norm_moments moments,
                         float weight, int i)
{
    float y = ((x - moments.mean) * moments.factor) * weight;

    return a.bias ? y + a.bias[i] : y;
}

DEVICE_FN float4 norm_apply(const struct norm_args &a, const float *row, const float *weights,
                            struct norm_moments moments, int column)
{
    float x[4] = {};
    float weight[4];

    if (column >= a.in.pitch)
        return pack4(x);
    unpack4(x, *(const float4 *)(row + column));
    unpack4(weight, *(const float4 *)(weights + column));
#pragma unroll
    for (int i = 0; i < 4; i++)
        x[i] = norm_one(a, x[i], moments, weight[i], column + i);
    return pack4(x);
}

/* Shared memory holds the weights, and then each row with its moments after it. */
DEVICE_FN float *norm_shared_row(const struct norm_args &a, int i)
{
    return (float *)(dynamic_shared() + norm_shared_bytes(&a, i));
}

DEVICE_FN void norm_fetch_weights(const struct norm_args &a)
{
    norm_fetch((float *)dynamic_shared(), a.weight, a.in.pitch);
}

DEVICE_FN void norm_fetch_rows(const struct norm_args &a, int first, int n)
{
    for (int i = 0; i < n; i++)
        norm_fetch(norm_shared_row(a, i), matrix_row(a.in, first + i), a.in.pitch);
}

/* The whole block calls this, once each thread has waited for what it fetched. */
DEVICE_FN void norm_write_rows(const struct norm_args &a, int first, int n)
{
    __syncthreads();
    for (int i = own_warp(); i < n; i += count_warps()) {
        float *x = norm_shared_row(a, i);
        struct norm_moments measured = norm_measure(a, x);

        if (own_lane() == 0)
            *(struct norm_moments *)(x + a.in.pitch) = measured;
    }
    __syncthreads();
    for (int i = 0; i < n; i++) {
        const float *x = norm_shared_row(a, i);
        struct norm_moments moments = *(const struct norm_moments *)(x + a.in.pitch);

        for (int start = 0; start < a.in.pitch; start += 4 * (int)blockDim.x) {
            int column = start + 4 * (int)threadIdx.x;

            matrix_put4(a.out, first + i, column,
                        norm_apply(a, x, (const float *)dynamic_shared(), moments, column));
        }
    }
}

#endif
