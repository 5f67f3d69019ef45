/* Moves rows between the order of tokens and that of experts; see expert_args.h. */
#include "kernels/cuda/expert_args.h"
#include "kernels/cuda/rows.h"

DEVICE_FN int group_expert(const struct group_args &a, int choice)
{
    int n_slots = a.routes.width / 2;

    return (int)matrix_row(a.routes, choice / n_slots)[choice % n_slots];
}

/* One warp gives each expert the runs of STEP rows that those before it take, and returns all. */
DEVICE_FN int group_scan(int32_t *firsts, const int32_t *counts, int n_experts, int step)
{
    int total = 0;

    for (int expert = own_lane(); expert < padded(n_experts, WARP); expert += WARP) {
        int own = expert < n_experts ? ceil_div(counts[expert], step) : 0;
        int through = warp_sum_through(own);

        if (expert < n_experts)
            firsts[expert] = total + through - own;
        total += (int)__reduce_max_sync(ALL_LANES, (uint32_t)through);
    }
    return total;
}

/* A counting sort. Within an expert the order is whatever the atomics make it. */
KERNEL(GROUP_THREADS, 1) group_slots(const struct group_args a)
{
    kernel_begin();

    int32_t *counts = (int32_t *)dynamic_shared();
    int32_t *first_runs = counts + a.n_experts, *first_tiles = first_runs + a.n_experts;
    int32_t *n_tiles = first_tiles + a.n_experts;
    int n_choices = *a.n_rows * (a.routes.width / 2);
    int thread = (int)threadIdx.x, n_threads = (int)blockDim.x;

    for (int expert = thread; expert < a.n_experts; expert += n_threads)
        counts[expert] = 0;
    __syncthreads();
    for (int i = thread; i < n_choices; i += n_threads)
        a.places[i] = atomicAdd(&counts[group_expert(a, i)], 1);
    __syncthreads();
    if (own_warp() == 0) {
        int n_runs = group_scan(first_runs, counts, a.n_experts, EXPERT_ROW_STEP);
        int n_used = group_scan(first_tiles, counts, a.n_experts, a.tile_rows);

        if (thread == 0)
            *a.n_grouped = n_runs * EXPERT_ROW_STEP, *n_tiles = n_used;
    }
    __syncthreads();
    for (int i = thread; i < n_choices; i += n_threads)
        a.places[i] += first_runs[group_expert(a, i)] * EXPERT_ROW_STEP;
    for (int expert = thread; expert < a.n_experts; expert += n_threads) {
        int first = first_runs[expert] * EXPERT_ROW_STEP, end = first + counts[expert];

        for (int tile = first_tiles[expert]; first < end; first += a.tile_rows)
            a.tiles[tile++] = {expert, first, min(first + a.tile_rows, end)};
    }
    for (int tile = *n_tiles + thread; tile < a.max_tiles; tile += n_threads)
        a.tiles[tile] = {0, 0, 0};
}

KERNEL(ROW_THREADS, 1) spread(const struct slot_args a)
{
    kernel_begin();

    int token = (int)blockIdx.x, n_slots = a.routes.width / 2;
    int column = own_column();
    float4 x = make_float4(0.0F, 0.0F, 0.0F, 0.0F);

    if (token >= *a.n_rows)
        return;
    if (column < a.in.pitch)
        x = *(const float4 *)(matrix_row(a.in, token) + column);
    for (int slot = 0; slot < n_slots; slot++)
        matrix_put4(a.out, a.places[token * n_slots + slot], column, x);
}

KERNEL(ROW_THREADS, 1) combine(const struct slot_args a)
{
    kernel_begin();

    int token = (int)blockIdx.x, n_slots = a.routes.width / 2;
    int column = own_column();
    float x[4], y[4] = {};

    if (token >= *a.n_rows)
        return;
#pragma unroll 4
    for (int slot = 0; slot < n_slots && column < a.out.pitch; slot++) {
        float weight = matrix_row(a.routes, token)[n_slots + slot];

        unpack4(x, *(const float4 *)(matrix_row(a.in, a.places[token * n_slots + slot]) + column));
        for (int i = 0; i < 4; i++)
            y[i] = fmaf(weight, x[i], y[i]);
    }
    if (a.accumulate && column < a.out.pitch) {
        unpack4(x, *(const float4 *)(matrix_row(a.out, token) + column));
        for (int i = 0; i < 4; i++)
            y[i] = x[i] + y[i];
    }
    matrix_put4(a.out, token, column, pack4(y));
}
