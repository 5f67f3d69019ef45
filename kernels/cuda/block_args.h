/* Attention under `block`. Its products are shapes in product_args.h. */
#ifndef ALIGN_KERNELS_CUDA_BLOCK_ARGS_H
#define ALIGN_KERNELS_CUDA_BLOCK_ARGS_H

#include "kernels/block.h"
#include "kernels/cuda/attend_args.h"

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

#define BLOCK_KERNELS(X) X(block_attend, attend_args)

#endif
