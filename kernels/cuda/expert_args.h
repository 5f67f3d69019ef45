/* The kernels around the products of a mixture of experts.
 *
 * `route` chooses each token's experts, and `group_slots` gives each choice a row, next to the
 * others of its expert. `spread` copies the tokens to those rows. The products and the activation
 * then work on them as on any rows, and `combine` reads a token's rows back in the order of its
 * slots. No arithmetic mixes two rows, so where a row lands changes no bit. */
#ifndef ALIGN_KERNELS_CUDA_EXPERT_ARGS_H
#define ALIGN_KERNELS_CUDA_EXPERT_ARGS_H

#include "kernels/cuda/exact_args.h"

struct route_args {
    struct gpu_matrix out, in;
    const float *bias, *scales;
    const int32_t *n_rows;
    int32_t sigmoid, normalized, n_groups, n_open_groups;
};

/* A warp takes a token. Shared memory holds two words for each expert, group and slot. */
static inline struct launch route_launch(const struct route_args *a, int n)
{
    struct launch launch = {
        {n, 1, 1}, WARP, (2 * a->in.width + 2 * a->n_groups + a->out.width) * (int)sizeof(float)};

    return launch;
}

/* Rows of one expert that a block of a product takes. It may be empty. */
struct expert_tile {
    int32_t expert, first_row, end_row;
};

enum {
    EXPERT_ROW_STEP = 8, /* each expert's rows start at a multiple of this; gaps hold anything */
    GROUP_THREADS = 512
};

struct group_args {
    struct gpu_matrix routes;
    int32_t *places;           /* [token][slot]: the row */
    int32_t *n_grouped;        /* the rows, with the gaps */
    struct expert_tile *tiles; /* [max_tiles] */
    const int32_t *n_rows;
    int32_t n_experts, tile_rows, max_tiles;
};

/* The most runs of STEP rows that N_CHOICES need, when no run holds two experts. */
static inline int group_max_runs(int n_choices, int n_experts, int step)
{
    int n_used = n_choices < n_experts ? n_choices : n_experts;

    return n_used + (n_choices - n_used) / step;
}

/* One block, with three counts for each expert and the count of tiles in shared memory. */
static inline struct launch group_launch(const struct group_args *a, int n)
{
    int threads = padded(n * a->routes.width / 2, WARP);
    struct launch launch = {{1, 1, 1},
                            threads < GROUP_THREADS ? threads : GROUP_THREADS,
                            (3 * a->n_experts + 1) * (int)sizeof(int32_t)};

    return launch;
}

/* For `spread`, whose `out` is f32, bf16 or int8, and for `combine`. Both take columns_launch over
 * the tokens. */
struct slot_args {
    struct gpu_matrix out, in, routes;
    const int32_t *places;
    const int32_t *n_rows;
    int32_t accumulate; /* `combine` only */
};

#define EXPERT_KERNELS(X)                                                                          \
    X(route, route_args)                                                                           \
    X(group_slots, group_args)                                                                     \
    X(spread, slot_args)                                                                           \
    X(combine, slot_args)

#endif
