#include "kernels/cuda/norm.h"

/* A block takes a row. */
KERNEL(ROW_THREADS, 4) norm_rows(const struct norm_args a)
{
    int row = (int)blockIdx.x;

    release_next_kernel();
    norm_fetch_weights(a);
    await_earlier_kernels();
    norm_fetch_rows(a, row, 1); /* the row exists, counted or not */

    bool counted = row < *a.n_rows;

    copy_wait<0>();
    if (counted)
        norm_write_rows(a, row, 1);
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
