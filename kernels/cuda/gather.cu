#include "kernels/cuda/rows.h"

KERNEL(ROW_THREADS, 1) gather(const struct gather_args a)
{
    kernel_begin();

    int pick = (int)blockIdx.x;
    int column = own_column();

    if (pick < *a.n_picks && column < a.out.pitch)
        *(float4 *)(matrix_row(a.out, pick) + column) =
            *(const float4 *)(matrix_row(a.in, a.picks[pick].row) + column);
}
