/* The kernels that only `block` has, but for its products, which are shapes in product_args.h. */
#ifndef ALIGN_KERNELS_CUDA_BLOCK_ARGS_H
#define ALIGN_KERNELS_CUDA_BLOCK_ARGS_H

#include "kernels/block.h"
#include "kernels/cuda/attend_args.h"
#include "kernels/cuda/product_args.h"

/* In shared memory, before f32 [query, outputs][head_pitch]. */
struct block_attend_shared {
    const uint16_t *values[BLOCK_KEYS];
    float weights[BLOCK_KEYS];
};

/* A warp takes a head. */
static inline struct launch block_attend_launch(const struct attend_args *a, int n)
{
    struct launch launch = {
        {n, a->n_heads, 1},
        WARP,
        (int)(sizeof(struct block_attend_shared) + 2 * sizeof(float) * a->cache.head_pitch)};

    return launch;
}

/* For kernel block_flash_DIM, which takes heads of up to DIM. */
static inline struct launch block_flash_launch(int dim, int n_kv_heads, int n_tiles)
{
    struct launch launch = flash_launch(dim, n_kv_heads, n_tiles);

    launch.shared_bytes += FLASH_STAGES(dim) * FLASH_STEP_BYTES;
    return launch;
}

/* Of the arguments, only the weights and their packing count. */
static inline struct launch find_steps_launch(const struct product_args *a)
{
    size_t n = (size_t)a->weights.height * a->packing.n_steps;
    struct launch launch = {{(int)((n + ROW_THREADS - 1) / ROW_THREADS), 1, 1}, ROW_THREADS, 0};

    return launch;
}

#define BLOCK_KERNELS(X)                                                                           \
    X(find_steps, product_args)                                                                    \
    X(block_attend, attend_args)                                                                   \
    X(block_flash_64, attend_args) X(block_flash_128, attend_args) X(block_flash_256, attend_args)

#endif
