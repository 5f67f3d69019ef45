#include "kernels/cuda/activate.h"

KERNEL(ROW_THREADS, 4) activate(const struct activate_args a)
{
    kernel_begin();
    if ((int)blockIdx.x < *a.n_rows)
        activate_columns(a, (int)blockIdx.x, own_column());
}
