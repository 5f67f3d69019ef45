/* The end of a product's kernel; see epilogue_args.h. */
#ifndef ALIGN_KERNELS_CUDA_EPILOGUE_H
#define ALIGN_KERNELS_CUDA_EPILOGUE_H

#include "kernels/cuda/activate.h"
#include "kernels/cuda/epilogue_args.h"
#include "kernels/cuda/norm.h"
#include "kernels/cuda/store.h"

/* Rows or columns, from `first` to before `end`. */
struct stretch {
    int first, end;
};

DEVICE_FN struct stretch stretch_within(struct stretch a, struct stretch b)
{
    return {max(a.first, b.first), min(a.end, b.end)};
}

DEVICE_FN int stretch_length(struct stretch stretch)
{
    return max(stretch.end - stretch.first, 0);
}

DEVICE_FN void epilogue_norm(const struct epilogue &e, struct stretch rows)
{
    norm_fetch_weights(e.norm);
    for (int first = rows.first; first < rows.end; first += e.norm_rows) {
        int n = min(rows.end - first, e.norm_rows);

        norm_fetch_rows(e.norm, first, n);
        copy_wait<0>();
        norm_write_rows(e.norm, first, n);
        __syncthreads();
    }
}

DEVICE_FN void epilogue_run(const struct epilogue &e, struct stretch rows, int unit)
{
    if (e.kind == EPILOGUE_NORM)
        return epilogue_norm(e, rows);
#pragma unroll 1
    for (int row = rows.first + own_warp(); row < rows.end; row += count_warps()) {
        if (e.kind == EPILOGUE_STORE)
            store_head(e.store, row, unit);
        else
            activate_columns(e.activate, row, unit * WARP_COLUMNS + 4 * own_lane());
        __syncwarp();
    }
}

/* Whether the block's WRITTEN columns complete UNIT. Every thread gets the answer. */
DEVICE_FN bool epilogue_completes(const struct epilogue &e, int unit, struct stretch written)
{
    struct stretch own = {unit * e.unit_width, min((unit + 1) * e.unit_width, e.n_columns)};
    struct stretch paired = stretch_within(own, {e.n_columns - e.n_paired, e.n_columns});
    int32_t *counter = e.arrivals + blockIdx.x * ceil_div(e.n_columns, e.unit_width) + unit;
    bool *is_last = (bool *)dynamic_shared();

    __syncthreads();
    if (threadIdx.x == 0)
        *is_last = arrive(counter, stretch_length(stretch_within(written, own)),
                          stretch_length(own) + stretch_length(paired));
    __syncthreads();

    bool completes = *is_last;

    __syncthreads();
    return completes;
}

/* The whole block calls this once it has written COLUMNS of ROWS. It overwrites shared memory.
 * Inlined, it would make the larger products spill registers. */
OUTLINED_FN void product_epilogue(const struct epilogue &e, struct stretch rows,
                                  struct stretch columns)
{
#pragma unroll 1
    for (int is_pair = 0; is_pair < 2; is_pair++) {
        int shift = is_pair ? e.n_paired : 0;
        struct stretch written = stretch_within({columns.first - shift, columns.end - shift},
                                                {is_pair ? e.n_columns - shift : 0, e.n_columns});

#pragma unroll 1
        for (int unit = written.first / e.unit_width;
             written.first < written.end && unit * e.unit_width < written.end; unit++)
            if (epilogue_completes(e, unit, written))
                epilogue_run(e, rows, unit);
    }
}

#endif
