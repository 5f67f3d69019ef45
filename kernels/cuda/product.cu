/* Matrix products on tensor cores, for bf16 and int8. Weights are mma's A and rows its B, so eight
 * rows fill a step. Both formats advance 32 bytes of k a step, which for int8 is one group.
 * Packed weights are multiplied as bf16. So are blocks, whose exact sums gather in registers of
 * their own and are then added on CUDA cores.
 *
 * Tiles stream through a ring of stages in shared memory. The first weights are on their way
 * before the kernel waits for the one that writes its rows, unless they are an expert's. */
#include "kernels/cuda/product.h"

enum {
    STEP_BYTES = 32,
    BLOCK_STEPS = 2 * BLOCK_DEPTH / STEP_BYTES,
    RELEASE_STAGES = 4 /* before the end: kernels that start sooner only get in the way */
};

template <int FORMAT, int OUTPUTS, int ROWS, int WARP_OUTPUTS, int WARP_ROWS, int STAGE_BYTES,
          int STAGES>
struct product {
    static constexpr bool INT8 = FORMAT == FORMAT_INT8;
    static constexpr bool PACKED = FORMAT == FORMAT_PACKED || FORMAT == FORMAT_PACKED_BLOCK;
    static constexpr bool BLOCK = FORMAT == FORMAT_BLOCK || FORMAT == FORMAT_PACKED_BLOCK;
    static constexpr int WARPS = OUTPUTS / WARP_OUTPUTS * (ROWS / WARP_ROWS);
    static constexpr int THREADS = PRODUCT_THREADS(FORMAT, WARPS);
    static constexpr int FETCHERS = WARPS * WARP; /* the block's last threads */
    static constexpr int STEPS = STAGE_BYTES / STEP_BYTES;
    static constexpr int LINE = STAGE_BYTES + TILE_PAD_BYTES;
    static constexpr int M = WARP_OUTPUTS / 16, N = WARP_ROWS / 8;

    /* On a multiprocessor. More of these, or more unrolling, would spill registers. */
    static constexpr int RESIDENT = BLOCK && M * N > (PACKED ? 4 : 8) ? 1 : 2;
    static constexpr int UNROLLED_STEPS = M * N < 8 ? STEPS : 2;

    /* A stage is a tile of weights, then one of rows. A tile is [lines][LINE], followed for int8 by
     * the scales, [STEPS][lines]. */
    static constexpr int WEIGHT_TILE = OUTPUTS * PRODUCT_LINE_BYTES(FORMAT, STAGE_BYTES);
    static constexpr int STAGE = WEIGHT_TILE + ROWS * PRODUCT_LINE_BYTES(FORMAT, STAGE_BYTES);

    using weight_unpacker =
        unpacker<BLOCK ? FORMAT_BLOCK : FORMAT_BF16, OUTPUTS, STAGE_BYTES / 2, LINE, THREADS>;

    DEVICE_FN int row_bytes(const struct gpu_matrix &matrix)
    {
        return matrix.pitch * (INT8 ? 1 : 2);
    }

    /* Lines from END on, and bytes past the pitch, read as zeros. */
    template <int LINES>
    DEVICE_FN void fetch(char *tile, const struct gpu_matrix &matrix, int first, int end, int stage)
    {
        const int across = STAGE_BYTES / 16, down = FETCHERS / across;
        int line = threadIdx.x % FETCHERS / across;
        int byte = threadIdx.x % across * 16;
        int k = stage * STAGE_BYTES + byte;
        const char *from =
            (const char *)matrix.values + (size_t)(first + line) * row_bytes(matrix) + k;

        static_assert(LINES % down == 0, "threads share a tile evenly");
#pragma unroll
        for (int i = 0; i < LINES; i += down)
            copy_async(tile + (line + i) * LINE + byte, from + (size_t)i * row_bytes(matrix),
                       first + line + i < end && k < row_bytes(matrix));
        if (INT8)
            fetch_scales<LINES>(tile + LINES * LINE, matrix, first, stage);
    }

    template <int LINES>
    DEVICE_FN void fetch_scales(char *scales, const struct gpu_matrix &matrix, int first, int stage)
    {
        for (int i = threadIdx.x % FETCHERS; i < STEPS * LINES / SCALE_RUN; i += FETCHERS) {
            int group = stage * STEPS + i / (LINES / SCALE_RUN);
            int line = first + i % (LINES / SCALE_RUN) * SCALE_RUN;

            copy_async(scales + 16 * i, matrix.scales + (size_t)group * matrix.height + line,
                       line < matrix.height && group * QUANT_GROUP < matrix.pitch);
        }
    }

    DEVICE_FN bool fetches()
    {
        return (int)threadIdx.x >= THREADS - FETCHERS;
    }

    DEVICE_FN void fetch_weights(char *tile, weight_unpacker *codes, const struct product_args &a,
                                 int first, int stage)
    {
        if constexpr (PACKED)
            weight_unpacker::advance(tile, codes, a, first, stage);
        else if (fetches())
            fetch<OUTPUTS>(tile, a.weights, first, a.weights.height, stage);
    }

    /* SCALES has the two outputs' scales 8 apart, and ROW_SCALES the two rows' side by side. The
     * dot products start from the bits of EXACT_ROUNDER, which saves a slow conversion. */
    DEVICE_FN void fold_group(float sum[4], const uint32_t weights[4], uint32_t b0, uint32_t b1,
                              const uint16_t *scales, uint32_t row_scales)
    {
        int32_t dots[4];

        mma_int8(dots, weights, b0, b1, (int32_t)exact_bits(EXACT_ROUNDER));
#pragma unroll
        for (int i = 0; i < 4; i++) {
            float row_scale = exact_from_bits(i % 2 ? row_scales & 0xffff0000U : row_scales << 16);

            sum[i] = fmaf(exact_from_bits((uint32_t)dots[i]) - EXACT_ROUNDER,
                          exact_from_bf16(scales[i / 2 * 8]) * row_scale, sum[i]);
        }
    }

    DEVICE_FN void end_block(float sums[M][N][4], float dots[M][N][4])
    {
#pragma unroll
        for (int i = 0; i < M * N * 4; i++) {
            sums[i / 4 / N][i / 4 % N][i % 4] += dots[i / 4 / N][i / 4 % N][i % 4];
            dots[i / 4 / N][i / 4 % N][i % 4] = 0.0F;
        }
    }

    /* Adds stage number S to the warp's sums, which begin at OUTPUT and ROW of the block's. */
    DEVICE_FN void multiply(float sums[M][N][4], float dots[M][N][4], const char *stage, int s,
                            int output, int row)
    {
        int lane = own_lane();
        const char *weights = stage + (output + lane % 16) * LINE + lane / 16 * 16;
        const char *rows = stage + WEIGHT_TILE + (row + lane % 8) * LINE + lane / 8 * 16;
        const uint16_t *scales = (const uint16_t *)(stage + OUTPUTS * LINE) + output + lane / 4;
        const uint32_t *row_scales =
            (const uint32_t *)(stage + WEIGHT_TILE + ROWS * LINE) + row / 2 + lane % 4;
        uint32_t a[4], b[N][4];

#pragma unroll UNROLLED_STEPS
        for (int step = 0; step < STEPS; step++) {
            int half = step % 2 * 2;

#pragma unroll
            for (int n = 0; n < N && half == 0; n++)
                load_matrices(b[n], rows + 8 * n * LINE + step * STEP_BYTES);
#pragma unroll
            for (int m = 0; m < M; m++) {
                load_matrices(a, weights + 16 * m * LINE + step * STEP_BYTES);
#pragma unroll
                for (int n = 0; n < N; n++)
                    if (INT8)
                        fold_group(sums[m][n], a, b[n][half], b[n][half + 1],
                                   scales + step * OUTPUTS + 16 * m,
                                   row_scales[step * ROWS / 2 + 4 * n]);
                    else
                        mma_bf16((BLOCK ? dots : sums)[m][n], a, b[n][half], b[n][half + 1]);
            }
            if (BLOCK && (s * STEPS + step + 1) % BLOCK_STEPS == 0)
                end_block(sums, dots);
        }
    }

    DEVICE_FN void write(const struct product_args &a, float sums[M][N][4], int first_output,
                         int first_row, struct product_part part)
    {
        int lane = own_lane();

#pragma unroll
        for (int i = 0; i < M * N * 4; i++) {
            int m = i / 4 / N, n = i / 4 % N;
            int output = first_output + 16 * m + i % 4 / 2 * 8 + lane / 4;
            int row = first_row + 8 * n + lane % 4 * 2 + i % 2;
            float y = sums[m][n][i % 4];

            if (output < 0 || output >= a.out.width || row >= part.end_row)
                continue;

            float *out = matrix_row(a.out, row) + output;

            y = a.bias ? y + a.bias[part.first_weight + output] : y;
            *out = a.accumulate ? *out + y : y;
        }
    }

    DEVICE_FN void run(const struct product_args &a)
    {
        if (a.tiles)
            await_earlier_kernels();

        char *ring = dynamic_shared();
        struct product_part part = product_find_part(a, ROWS);
        int warp = own_warp();
        int first_weight = part.first_weight / SCALE_RUN * SCALE_RUN + blockIdx.y * OUTPUTS;
        int output = warp % (OUTPUTS / WARP_OUTPUTS) * WARP_OUTPUTS;
        int row = warp / (OUTPUTS / WARP_OUTPUTS) * WARP_ROWS;
        int n_stages = ceil_div(row_bytes(a.in), STAGE_BYTES);
        float sums[M][N][4] = {}, dots[M][N][4] = {};
        weight_unpacker codes;

        if (part.first_row >= part.end_row)
            return kernel_begin();
        if constexpr (PACKED)
            weight_unpacker::load(&codes, a, first_weight, 0);
        for (int s = 0; s < min(STAGES - 1, n_stages); s++)
            fetch_weights(ring + s * STAGE, &codes, a, first_weight, s);
        await_earlier_kernels();
        for (int s = 0; s < STAGES - 1; s++) {
            if (s < n_stages && fetches())
                fetch<ROWS>(ring + s * STAGE + WEIGHT_TILE, a.in, part.first_row, part.end_row, s);
            copy_commit();
        }
        for (int s = 0; s < n_stages; s++) {
            int next = s + STAGES - 1;
            char *freed = ring + next % STAGES * STAGE;

            if (s == max(n_stages - RELEASE_STAGES, 0))
                release_next_kernel();
            copy_wait<STAGES - 2>();
            __syncthreads();
            if (next < n_stages)
                fetch_weights(freed, &codes, a, first_weight, next);
            if (next < n_stages && fetches())
                fetch<ROWS>(freed + WEIGHT_TILE, a.in, part.first_row, part.end_row, next);
            copy_commit();
            if (warp < WARPS)
                multiply(sums, dots, ring + s % STAGES * STAGE, s, output, row);
        }
        if (BLOCK && STEPS < BLOCK_STEPS) /* The last may be short. */
            end_block(sums, dots);
        if (warp < WARPS)
            write(a, sums, first_weight - part.first_weight + output, part.first_row + row, part);
        product_end(a, ROWS, OUTPUTS);
    }
};

#define DEFINE_PRODUCT(unused, name, ...)                                                          \
    KERNEL((product<__VA_ARGS__>::THREADS), (product<__VA_ARGS__>::RESIDENT))                      \
    name(const __grid_constant__ struct product_args a)                                            \
    {                                                                                              \
        product<__VA_ARGS__>::run(a);                                                              \
    }

PRODUCT_SHAPES(DEFINE_PRODUCT, )
