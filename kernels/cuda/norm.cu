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

/* A block takes a row. The order of a lane sum leaves its work to 16 threads, so the whole block
 * first brings the row to shared memory, where those find it without waiting. */
KERNEL(ROW_THREADS, 4) norm_rows(const struct norm_args a)
{
    float *x = (float *)dynamic_shared();
    float *weights = x + a.in.pitch;
    struct norm_moments *moments = (struct norm_moments *)(weights + a.in.pitch);
    int row = (int)blockIdx.x;

    release_next_kernel();
    norm_fetch(weights, a.weight, a.in.pitch);
    await_earlier_kernels();
    norm_fetch(x, matrix_row(a.in, row), a.in.pitch); /* the row exists, counted or not */

    bool counted = row < *a.n_rows;

    copy_wait<0>();
    if (!counted)
        return;
    __syncthreads();
    if (own_warp() == 0) {
        struct norm_moments measured = norm_measure(a, x);

        if (own_lane() == 0)
            *moments = measured;
    }
    __syncthreads();
    for (int first = 0; first < a.in.pitch; first += 4 * (int)blockDim.x) {
        int column = first + 4 * (int)threadIdx.x;

        matrix_put4(a.out, row, column, norm_apply(a, x, weights, *moments, column));
    }
}

KERNEL(NORM_WARPS *WARP, 1) norm_runs(const struct norm_args a)
{
    kernel_begin();

    int row = (int)blockIdx.x;
    int run = (int)blockIdx.y * NORM_WARPS + own_warp();

    if (row >= *a.n_rows || run >= a.n_runs)
        return;

    const float *x = matrix_row(a.in, row) + a.first + run * a.length;
    float *out = matrix_row(a.out, row) + a.first + run * a.length;
    struct norm_moments moments = norm_measure(a, x);

    __syncwarp(); /* `out` may be `x` */
#pragma unroll 4
    for (int i = own_lane(); i < a.length; i += WARP)
        out[i] = norm_one(a, x[i], moments, a.weight[i], i);
}
