#include "kernels/cuda/store.h"

KERNEL(STORE_THREADS, 4) store(const struct store_args a)
{
    kernel_begin();

    int row = (int)blockIdx.x;
    int index = (int)blockIdx.y * STORE_WARPS + own_warp();

    if (row >= *a.n_rows || index >= a.n_heads + a.n_stored)
        return;

    store_head(a, row, index);
}
