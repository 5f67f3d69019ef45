/* Kernels that test matrix products and measure the card. No result depends on them. */
#include "kernels/cuda/rows.h"
#include "kernels/cuda/tensor_args.h"

/* Of either sign, between 2^-12 and 2^4. */
DEVICE_FN float noise_value(uint32_t seed, uint32_t row, uint32_t column)
{
    uint32_t bits = seed + row * 0x9e3779b9U + column * 0x85ebca6bU;

    bits = (bits ^ (bits >> 16)) * 0x7feb352dU;
    bits = (bits ^ (bits >> 15)) * 0x846ca68bU;
    bits ^= bits >> 16;
    return exact_from_bits((bits & 0x87ffffffU) + ((127U - 12) << 23));
}

KERNEL(ROW_THREADS, 1) fill_noise(const struct noise_args a)
{
    int half = ceil_div(a.out.width, 2);
    int column = own_column();
    float x[4];

    kernel_begin();
    for (int i = 0; i < 4; i++)
        x[i] = noise_value(a.seed, blockIdx.x % a.period, (column + i) % half) *
               (column + i < half ? 1.0F : a.mirror);
    matrix_put4(a.out, blockIdx.x, column, make_float4(x[0], x[1], x[2], x[3]));
}

KERNEL(ROW_THREADS, 1) compare_rows(const struct compare_args a)
{
    const float *row = matrix_row(a.in, blockIdx.x);
    const float *expected = matrix_row(a.expected, blockIdx.x % a.period);
    int first = own_column();

    kernel_begin();
    for (int column = first; column < min(first + 4, a.in.width); column++)
        if (exact_bits(row[column]) != exact_bits(expected[column]))
            atomicMax(a.differs, 1);
}

/* In both, the store that all but never happens keeps the compiler from dropping the work. */
KERNEL(CEILING_THREADS, 2) read_memory(const struct ceiling_args a)
{
    const uint4 *first =
        (const uint4 *)a.memory + (size_t)blockIdx.x * CEILING_THREADS * CEILING_DEPTH;
    uint32_t mixed = 0;

    kernel_begin();
#pragma unroll
    for (int i = 0; i < CEILING_DEPTH; i++) {
        uint4 words = first[i * CEILING_THREADS + threadIdx.x];

        mixed ^= words.x ^ words.y ^ words.z ^ words.w;
    }
    if (mixed == 0x12345678U)
        *a.memory = mixed;
}

KERNEL(CEILING_THREADS, 1) multiply_add(const struct ceiling_args a)
{
    float chains[CEILING_CHAINS];
    float factor = 1.0F / (float)(threadIdx.x + 2);
    float sum = 0.0F;

    kernel_begin();
    for (int j = 0; j < CEILING_CHAINS; j++)
        chains[j] = (float)j;
#pragma unroll 4
    for (int i = 0; i < (int)a.n; i++)
        for (int j = 0; j < CEILING_CHAINS; j++)
            chains[j] = fmaf(chains[j], factor, 1.0F);
    for (int j = 0; j < CEILING_CHAINS; j++)
        sum += chains[j];
    if (sum < 0.0F)
        *a.memory = 0;
}

KERNEL(CEILING_THREADS, 1) multiply_tiles(const struct ceiling_args a)
{
    const uint32_t pair = pack_bf16(1.0F / (float)(threadIdx.x + 2), 0.3F);
    const uint32_t factors[4] = {pair, pair, pair, pair};
    float tiles[CEILING_TILES][4];
    float sum = 0.0F;

    kernel_begin();
#pragma unroll
    for (int j = 0; j < 4 * CEILING_TILES; j++)
        tiles[j / 4][j % 4] = (float)j;
    for (int i = 0; i < (int)a.n; i++)
#pragma unroll
        for (int j = 0; j < CEILING_TILES; j++)
            mma_bf16(tiles[j], factors, pair, pair);
#pragma unroll
    for (int j = 0; j < 4 * CEILING_TILES; j++)
        sum += tiles[j / 4][j % 4];
    if (sum < 0.0F)
        *a.memory = 0;
}
