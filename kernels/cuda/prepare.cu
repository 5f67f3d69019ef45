/* Small kernels that bring a step's inputs into the form that the next kernel wants. */
#include "kernels/cuda/rows.h"
#include "kernels/cuda/tensor_args.h"

KERNEL(2 * WARP, 1) prepare(const struct prepare_args a)
{
    int row = blockIdx.x;

    kernel_begin();
    if (row >= *a.n_rows)
        return;
    if (threadIdx.x == 0 && a.rows[row].token < 0)
        a.rows[row].token = max(a.picked[-1 - a.rows[row].token].id, 0);
    for (int pair = threadIdx.x; pair < a.n_pairs; pair += blockDim.x) {
        struct rotation *rotation = &a.rotations[(size_t)row * a.n_pairs + pair];

        exact_rotation(&rotation->cosine, &rotation->sine, a.rows[row].position,
                       a.frequencies[pair], a.scale);
    }
}

KERNEL(ROW_THREADS, 1) convert(const struct convert_args a)
{
    int row = blockIdx.x;
    int column = own_column();
    float x[4];

    kernel_begin();
    if (a.n_rows && row >= *a.n_rows)
        return;
    for (int i = 0; i < 4; i++)
        x[i] = column + i < a.in.width ? matrix_get(a.in, row, column + i) : 0.0F;
    matrix_put4(a.out, a.first_out_row + row, column, make_float4(x[0], x[1], x[2], x[3]));
}

KERNEL(ROW_THREADS, 1) add_bias(const struct add_bias_args a)
{
    int row = blockIdx.x;
    int column = own_column();

    kernel_begin();
    if (row >= *a.n_rows || column >= a.out.pitch)
        return;

    float4 *out = (float4 *)(matrix_row(a.out, row) + column);
    float4 x = *out;
    float4 bias = *(const float4 *)(a.bias + column);

    *out = make_float4(x.x + bias.x, x.y + bias.y, x.z + bias.z, x.w + bias.w);
}
