#include "kernels/cuda/rows.h"

KERNEL(ROW_THREADS, 1) embed(const struct embed_args a)
{
    kernel_begin();

    int row = (int)blockIdx.x;
    int column = own_column();

    if (row >= *a.n_rows || column >= a.out.pitch)
        return;

    struct step_row own = a.rows[row];
    float x[4];

#pragma unroll
    for (int i = 0; i < 4; i++) {
        x[i] = matrix_get(a.table, own.token, column + i);
        if (a.positions.values)
            x[i] += matrix_get(a.positions, own.position, column + i);
    }
    *(float4 *)(matrix_row(a.out, row) + column) = pack4(x);
}
