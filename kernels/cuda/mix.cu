#include "kernels/cuda/rows.h"

DEVICE_FN void mix_one(const struct mix_args &a, float *out, const float *in, int i)
{
    if (a.kind == GPU_MIX_PUT) {
        float x = a.gain ? in[i] * a.gain[i] : in[i];

        out[a.first + i] = a.bias ? x + a.bias[i] : x;
    } else if (a.kind == GPU_MIX_GATE) {
        out[i] *= exact_sigmoid(in[a.first]);
    } else if (a.kind == GPU_MIX_TIMES) {
        out[i] *= in[a.first + i];
    } else if (a.kind == GPU_MIX_CAP) {
        out[i] = exact_soft_cap(in[a.first + i], a.scalar);
    } else {
        float x = in[a.first + i] * a.scalar;

        out[i] = a.kind == GPU_MIX_ADD ? out[i] + x : x;
    }
}

/* A row may be read or written from any column, so a thread's columns lie apart. */
KERNEL(ROW_THREADS, 1) mix(const struct mix_args a)
{
    kernel_begin();

    int row = (int)blockIdx.x;

    if (row >= *a.n_rows)
        return;
    for (int i = own_column() / 4; i < mix_width(&a); i += (int)(gridDim.y * blockDim.x))
        mix_one(a, matrix_row(a.out, row), matrix_row(a.in, row), i);
}
