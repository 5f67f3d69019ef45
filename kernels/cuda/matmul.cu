/* Matrix products on CUDA cores. Threads divide the outputs and the rows; nothing divides k,
 * so each result is one chain whatever the tile. Slices of k pass through a ring of stages in
 * shared memory, each holding the tile's weights and then its rows. */
#include "kernels/cuda/product.h"

template <int FORMAT, int OUTPUTS, int ROWS, int ACROSS, int STAGE_BYTES, int STAGES>
struct matmul_block {
    static constexpr bool PACKED = FORMAT == FORMAT_PACKED;
    static constexpr int STAGED_FORMAT = PACKED ? FORMAT_F32 : FORMAT;
    static constexpr int WEIGHT_BYTES = STAGED_FORMAT == FORMAT_F32 ? 4 : 2;
    static constexpr int RUN = 16 / WEIGHT_BYTES; /* weights in one load */
    static constexpr int DEPTH = STAGE_BYTES / WEIGHT_BYTES;
    static constexpr int N_OUTPUTS = OUTPUTS * ACROSS;
    static constexpr int N_ROWS = ROWS * MATMUL_THREADS / ACROSS;

    struct stage {
        char weights[N_OUTPUTS][STAGE_BYTES + MATMUL_SKEW_BYTES];
        float rows[N_ROWS][DEPTH];
    };

    /* This thread's part in fetching N lines of LINE_BYTES: 16 bytes of every few. What lies
     * outside the matrix is not fetched, and the sums that it spoils are not written. */
    template <int N, int LINE_BYTES> struct fetcher {
        static constexpr int STEP = MATMUL_THREADS / (LINE_BYTES / 16);

        const char *from;
        size_t step_bytes;
        int line, offset, n_lines, n_bytes;

        DEVICE_FN fetcher of(const struct gpu_matrix &matrix, int first, int end, int thread)
        {
            int n_bytes = matrix.pitch * format_bytes(matrix.format);
            int line = thread / (LINE_BYTES / 16);
            int offset = thread % (LINE_BYTES / 16) * 16;

            return {(const char *)matrix.values + (size_t)(first + line) * n_bytes + offset,
                    (size_t)STEP * n_bytes,
                    line,
                    offset,
                    min(end - first, N),
                    n_bytes};
        }

        template <class Line> DEVICE_FN void fetch(Line *to, const fetcher &own, int slice)
        {
            if (slice * LINE_BYTES + own.offset >= own.n_bytes)
                return;
#pragma unroll
            for (int i = 0; i * STEP < N; i++)
                if (own.line + i * STEP < own.n_lines)
                    copy_async((char *)to[own.line + i * STEP] + own.offset,
                               own.from + i * own.step_bytes + slice * LINE_BYTES, true);
        }
    };

    using weight_fetcher = fetcher<N_OUTPUTS, STAGE_BYTES>;
    using weight_unpacker =
        unpacker<FORMAT_F32, N_OUTPUTS, DEPTH, STAGE_BYTES + MATMUL_SKEW_BYTES, MATMUL_THREADS>;
    using row_fetcher = fetcher<N_ROWS, DEPTH * 4>;

    /* Within the tile. */
    DEVICE_FN int own_output(int o)
    {
        return o * ACROSS + (int)threadIdx.x % ACROSS;
    }

    DEVICE_FN int own_row(int r)
    {
        return (int)threadIdx.x / ACROSS * ROWS + r;
    }

    /* Continues the chains over the first N of the RUN values at K. */
    DEVICE_FN void add_run(float sums[ROWS][OUTPUTS], const struct stage *from, int k, int n)
    {
        float weights[OUTPUTS][RUN];

#pragma unroll
        for (int o = 0; o < OUTPUTS; o++)
            widen_run<STAGED_FORMAT, RUN>(weights[o],
                                          &from->weights[own_output(o)][k * WEIGHT_BYTES]);
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            float x[RUN];

#pragma unroll
            for (int i = 0; i < RUN; i += 4)
                widen_run<FORMAT_F32, 4>(x + i, &from->rows[own_row(r)][k + i]);
#pragma unroll
            for (int i = 0; i < RUN; i++)
#pragma unroll
                for (int o = 0; o < OUTPUTS; o++)
                    if (i < n)
                        sums[r][o] = fmaf(x[i], weights[o][i], sums[r][o]);
        }
    }

    /* The padding is left out, since it may hold NaN. */
    DEVICE_FN void add_stage(float sums[ROWS][OUTPUTS], const struct stage *from, int n_left)
    {
        if (n_left >= DEPTH) {
#pragma unroll(ROWS *OUTPUTS < 16 ? 16 / (ROWS * OUTPUTS) : 1)
            for (int k = 0; k < DEPTH; k += RUN)
                add_run(sums, from, k, RUN);
            return;
        }
#pragma unroll 1
        for (int k = 0; k < n_left; k += RUN)
            add_run(sums, from, k, n_left - k);
    }

    DEVICE_FN void write(const struct product_args &a, const float sums[ROWS][OUTPUTS],
                         int first_row, struct product_part part)
    {
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
#pragma unroll
            for (int o = 0; o < OUTPUTS; o++) {
                int output = (int)blockIdx.y * N_OUTPUTS + own_output(o);

                if (first_row + r >= part.end_row || output >= a.out.width)
                    continue;

                float *out = matrix_row(a.out, first_row + r) + output;
                float y = a.bias ? sums[r][o] + a.bias[part.first_weight + output] : sums[r][o];

                *out = a.accumulate ? *out + y : y;
            }
        }
    }

    DEVICE_FN void run(const struct product_args &a)
    {
        struct stage *stages = (struct stage *)dynamic_shared();
        struct product_part part = product_find_part(a, N_ROWS);
        int n_slices = ceil_div(a.in.width, DEPTH);
        int first_row = part.first_row + own_row(0);
        int first_weight = part.first_weight + (int)blockIdx.y * N_OUTPUTS;
        float sums[ROWS][OUTPUTS] = {};
        weight_unpacker codes;

        if (part.first_row >= part.end_row)
            return;

        /* The first rows are fetched by the last threads, which may have none to sum. */
        auto weights = weight_fetcher::of(a.weights, first_weight, part.first_weight + a.out.width,
                                          (int)threadIdx.x);
        auto rows = row_fetcher::of(a.in, part.first_row, part.end_row,
                                    MATMUL_THREADS - 1 - (int)threadIdx.x);

        if constexpr (PACKED)
            weight_unpacker::load(&codes, a, first_weight, 0);
        for (int slice = 1 - STAGES; slice < n_slices; slice++) {
            int ahead = slice + STAGES - 1;
            struct stage *freed = &stages[ahead % STAGES];

            if (slice >= 0) {
                copy_wait<STAGES - 2>();
                __syncthreads(); /* this slice has come, and the one before it is done with */
            }
            if (ahead < n_slices) {
                if constexpr (PACKED)
                    weight_unpacker::advance(freed->weights[0], &codes, a, first_weight, ahead);
                else
                    weight_fetcher::fetch(freed->weights, weights, ahead);
                row_fetcher::fetch(freed->rows, rows, ahead);
            }
            copy_commit();
            if (slice >= 0 && first_row < part.end_row)
                add_stage(sums, &stages[slice % STAGES], a.in.width - slice * DEPTH);
        }
        write(a, sums, first_row, part);
    }
};

template <int FEW, int SOME, int MANY> DEVICE_FN int matmul_of_size(const struct product_args &a)
{
    if (a.size == PRODUCT_FEW)
        return FEW;
    return a.size == PRODUCT_SOME ? SOME : MANY;
}

template <class Few, class Some, class Many>
DEVICE_FN void matmul_by_size(const struct product_args &a)
{
    kernel_begin();
    if (a.size == PRODUCT_FEW)
        Few::run(a);
    else if (a.size == PRODUCT_SOME)
        Some::run(a);
    else
        Many::run(a);
    product_end(a, matmul_of_size<Few::N_ROWS, Some::N_ROWS, Many::N_ROWS>(a),
                matmul_of_size<Few::N_OUTPUTS, Some::N_OUTPUTS, Many::N_OUTPUTS>(a));
}

template <int FORMAT> DEVICE_FN void matmul_plain(const struct product_args &a)
{
    matmul_by_size<matmul_block<FORMAT, MATMUL_TILE_FEW>, matmul_block<FORMAT, MATMUL_TILE_SOME>,
                   matmul_block<FORMAT, MATMUL_TILE_MANY>>(a);
}

KERNEL(MATMUL_THREADS, 2) matmul_f32(const __grid_constant__ struct product_args a)
{
    matmul_plain<FORMAT_F32>(a);
}

KERNEL(MATMUL_THREADS, 2) matmul_f16(const __grid_constant__ struct product_args a)
{
    matmul_plain<FORMAT_F16>(a);
}

KERNEL(MATMUL_THREADS, 2) matmul_bf16(const __grid_constant__ struct product_args a)
{
    matmul_plain<FORMAT_BF16>(a);
}

KERNEL(MATMUL_THREADS, 2) matmul_packed(const __grid_constant__ struct product_args a)
{
    matmul_by_size<matmul_block<FORMAT_PACKED, MATMUL_PACKED_FEW>,
                   matmul_block<FORMAT_PACKED, MATMUL_PACKED_SOME>,
                   matmul_block<FORMAT_PACKED, MATMUL_TILE_MANY>>(a);
}
