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

KERNEL(ROW_THREADS, 4) activate(const struct activate_args a)
{
    kernel_begin();

    int row = (int)blockIdx.x;
    int column = own_column();
    float x[4] = {};
    float up[4] = {};

    if (row >= *a.n_rows)
        return;
    if (column < a.out.width) {
        unpack4(x, *(const float4 *)(matrix_row(a.in, row) + column));
        if (a.gated)
            activate_read_up(up, matrix_row(a.in, row) + a.out.width, column, a.out.width);
#pragma unroll
        for (int i = 0; i < 4; i++)
            x[i] = a.gated ? exact_silu(x[i]) * up[i] : exact_gelu(x[i]);
    }
    matrix_put4(a.out, row, column, pack4(x));
}
