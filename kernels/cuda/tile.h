/* What all attention on tiles shares: finding a block's queries and keys, and ending a row. */
#ifndef ALIGN_KERNELS_CUDA_TILE_H
#define ALIGN_KERNELS_CUDA_TILE_H

#include "kernels/cuda/attend_args.h"
#include "kernels/cuda/rows.h"

/* The keys from `first` to before `end`. */
struct key_range {
    int first, end;
};

/* Those that some row of TILE sees; perhaps none, in a layer with a window. */
DEVICE_FN struct key_range tile_keys(const struct attend_args &a, const struct step_tile &tile)
{
    return {max(first_visible_key(tile.first_position, a.cache.window),
                tile.first_segment * SEGMENT_KEYS),
            min(tile.end_position, tile.end_segment * SEGMENT_KEYS)};
}

struct tile_query {
    int row, head;
};

/* Query I of a KV head is head i % group of member i / group. Past the last member, it repeats. */
DEVICE_FN struct tile_query tile_find_query(const struct attend_args &a,
                                            const struct step_tile &tile, int kv_head, int i)
{
    int group = a.n_heads / a.cache.n_kv_heads;

    return {a.members[tile.first_member + min(i / group, tile.n_rows - 1)],
            kv_head * group + i % group};
}

/* The index of its partial result in a.softmaxes. */
DEVICE_FN size_t tile_partial(const struct attend_args &a, const struct step_tile &tile,
                              struct tile_query query)
{
    return (size_t)(a.rows[query.row].first_partial + tile.partial) * a.n_heads + query.head;
}

DEVICE_FN float tile_gate(const struct attend_args &a, int row, int column, float out)
{
    int gates = (a.n_heads + 2 * a.cache.n_kv_heads) * a.cache.head_dim;

    return a.gated && column < a.out.width
               ? out * exact_sigmoid(matrix_row(a.in, row)[gates + column])
               : out;
}

/* Four outputs of a row from COLUMN on: its partial results folded, over the total. */
typedef float4 partials_fold(const struct attend_args &a, int first, int n_partials, int column);

/* Whole warps call this, as they do matrix_put4. */
template <partials_fold FOLD>
DEVICE_FN void tile_write_columns(const struct attend_args &a, int row, int column)
{
    float y[4] = {};

    if (column < a.out.width)
        unpack4(y, FOLD(a, a.rows[row].first_partial, a.rows[row].n_partials, column));
#pragma unroll
    for (int i = 0; i < 4; i++)
        y[i] = tile_gate(a, row, column + i, y[i]);
    matrix_put4(a.out, row, column, pack4(y));
}

/* The body of a kernel that follows the tiles, under columns_launch. */
template <partials_fold FOLD> DEVICE_FN void tile_finish_rows(const struct attend_args &a)
{
    kernel_begin();
    if ((int)blockIdx.x < a.counts->n_rows)
        tile_write_columns<FOLD>(a, (int)blockIdx.x, own_column());
}

/* Every block of a tile ends with this, which overwrites shared memory. Each KV head of a row is
 * finished on its own if its columns are whole runs of a warp, and otherwise all at once. */
template <partials_fold FOLD>
DEVICE_FN void tile_finish(const struct attend_args &a, const struct step_tile &tile, int kv_head)
{
    int n_kv_heads = a.cache.n_kv_heads, width = a.out.width / n_kv_heads;
    bool apart = width % WARP_COLUMNS == 0;
    int part = apart ? kv_head : 0, n_runs = ceil_div(apart ? width : a.out.pitch, WARP_COLUMNS);
    const int32_t *rows = a.members + tile.first_member;
    bool *is_last = (bool *)dynamic_shared();

    if (!a.arrivals)
        return;
    __syncthreads();
    if ((int)threadIdx.x < tile.n_rows) {
        int row = rows[threadIdx.x];
        int n_blocks = a.rows[row].n_partials * (int)gridDim.y * (apart ? 1 : n_kv_heads);

        is_last[threadIdx.x] = arrive(&a.arrivals[row * n_kv_heads + part], 1, n_blocks);
    }
    __syncthreads();
#pragma unroll 1
    for (int i = own_warp(); i < tile.n_rows * n_runs; i += count_warps())
        if (is_last[i / n_runs])
            tile_write_columns<FOLD>(a, rows[i / n_runs],
                                     part * width + i % n_runs * WARP_COLUMNS + 4 * own_lane());
}

#endif
