/* Matrix products: matmul_* on CUDA cores, with the CPU's bits, and product_* on tensor cores. */
#ifndef ALIGN_KERNELS_CUDA_PRODUCT_ARGS_H
#define ALIGN_KERNELS_CUDA_PRODUCT_ARGS_H

#include "kernels/cuda/epilogue_args.h"
#include "kernels/cuda/expert_args.h"

/* How to widen weights in FORMAT_PACKED. A code is moved to the top of 16 bits, and from there
 * `shift` places down, repeating its sign. What `mask` leaves is read as an f16, and the weight is
 * (that * unit - zero) * scale. */
struct gpu_packing {
    void *scales;    /* [row][n_blocks] */
    uint8_t *zeros;  /* likewise, or NULL where all are usual_zero */
    uint16_t *steps; /* under `block`: bf16 [row][n_steps], to which the weights are rounded */
    int32_t scale_format, block, n_blocks, n_steps;
    int32_t bits, shift;
    uint32_t mask, usual_zero;
    float unit;
};

/* Each output is one chain over k, ascending, of fused multiply-adds or of mma steps, so that the
 * shape of a kernel changes no bit. For int8 the bits are those of kernels/quant.h, and for blocks
 * those of kernels/block.h.
 *
 * With `tiles`, block x takes tile x, and the weights and the bias are [expert][out.width]. */
struct product_args {
    struct gpu_matrix out, in, weights;
    struct gpu_packing packing;
    const float *bias;
    const int32_t *n_rows;
    const struct expert_tile *tiles;
    int32_t size; /* enum product_size; for matmul_* */
    int32_t accumulate;
    struct epilogue epilogue; /* never with `tiles` */
};

/* By the rows that share the same weights. */
enum product_size {
    PRODUCT_FEW,
    PRODUCT_SOME,
    PRODUCT_MANY,
    N_PRODUCT_SIZES
};

static inline enum product_size product_size_of(int n_rows)
{
    if (n_rows <= 16)
        return PRODUCT_FEW;
    return n_rows <= 128 ? PRODUCT_SOME : PRODUCT_MANY;
}

/* A block of any kernel for that size takes at least this many rows. */
static inline int product_tile_rows(enum product_size size)
{
    if (size == PRODUCT_FEW)
        return 8;
    return size == PRODUCT_SOME ? 32 : 64;
}

enum {
    MATMUL_THREADS = 256,
    MATMUL_SKEW_BYTES = 16, /* after each output's weights, so that lanes read different banks */
};

/* A thread sums `outputs` times `rows` results, and `across` threads share their rows. A stage
 * holds `stage_bytes` of each output's weights, and the rows' values for the same k. */
struct matmul_tile {
    int outputs, rows, across, stage_bytes, n_stages;
};

/* Few rows wait for their chains, and need many blocks and long stages. More rows wait for shared
 * memory, and need each value that a thread reads to serve several sums. */
#define MATMUL_TILE_FEW 1, 1, 32, 256, 5
#define MATMUL_TILE_SOME 4, 2, 8, 128, 3
#define MATMUL_TILE_MANY 4, 8, 32, 128, 2

/* Packed weights are widened to f32 on their way into a stage, and are asked for one stage ahead.
 * So their stages are longer, and fewer. */
#define MATMUL_PACKED_FEW 1, 1, 32, 512, 2
#define MATMUL_PACKED_SOME 4, 2, 8, 256, 2

static inline struct launch matmul_launch(const struct product_args *a, int n)
{
    const struct matmul_tile tiles[2][N_PRODUCT_SIZES] = {
        {{MATMUL_TILE_FEW}, {MATMUL_TILE_SOME}, {MATMUL_TILE_MANY}},
        {{MATMUL_PACKED_FEW}, {MATMUL_PACKED_SOME}, {MATMUL_TILE_MANY}}};
    int packed = a->weights.format == FORMAT_PACKED;
    struct matmul_tile tile = tiles[packed][a->size];
    int depth = tile.stage_bytes / format_bytes(packed ? FORMAT_F32 : a->weights.format);
    int n_outputs = tile.outputs * tile.across;
    int n_rows = tile.rows * MATMUL_THREADS / tile.across;
    int row_bytes = depth * (int)sizeof(float);
    struct launch launch = {
        {ceil_div(n, n_rows), ceil_div(a->out.width, n_outputs), 1},
        MATMUL_THREADS,
        tile.n_stages * (n_outputs * (tile.stage_bytes + MATMUL_SKEW_BYTES) + n_rows * row_bytes)};

    return launch;
}

/* X(name, format, outputs and rows of a block, outputs and rows of a warp, bytes of k in a stage,
 * stages). These compete with cuBLASLt and with one another. The bf16 shapes stream weights for a
 * few rows; more rows are the library's work. Blocks need two sums for each output, and those of a
 * warp of 64 by 48 would not fit its registers. */
#define TIMED_PRODUCT_SHAPES(X, Y)                                                                 \
    X(Y, product_bf16_32x8, FORMAT_BF16, 32, 8, 16, 8, 512, 4)                                     \
    X(Y, product_bf16_32x16, FORMAT_BF16, 32, 16, 16, 8, 512, 4)                                   \
    X(Y, product_bf16_32x32, FORMAT_BF16, 32, 32, 16, 16, 256, 5)                                  \
    X(Y, product_bf16_64x32, FORMAT_BF16, 64, 32, 16, 32, 256, 3)                                  \
    X(Y, product_block_32x8, FORMAT_BLOCK, 32, 8, 16, 8, 512, 4)                                   \
    X(Y, product_block_32x16, FORMAT_BLOCK, 32, 16, 16, 8, 512, 4)                                 \
    X(Y, product_block_32x32, FORMAT_BLOCK, 32, 32, 16, 16, 256, 5)                                \
    X(Y, product_block_64x32, FORMAT_BLOCK, 64, 32, 16, 32, 256, 3)                                \
    X(Y, product_block_64x64, FORMAT_BLOCK, 64, 64, 32, 32, 128, 4)                                \
    X(Y, product_block_128x64, FORMAT_BLOCK, 128, 64, 32, 32, 128, 3)                              \
    X(Y, product_block_128x128, FORMAT_BLOCK, 128, 128, 64, 32, 64, 4)                             \
    X(Y, product_block_128x128_long, FORMAT_BLOCK, 128, 128, 64, 32, 128, 2)                       \
    X(Y, product_int8_32x8, FORMAT_INT8, 32, 8, 16, 8, 512, 4)                                     \
    X(Y, product_int8_32x16, FORMAT_INT8, 32, 16, 16, 8, 512, 3)                                   \
    X(Y, product_int8_32x32, FORMAT_INT8, 32, 32, 16, 8, 256, 5)                                   \
    X(Y, product_int8_64x32, FORMAT_INT8, 64, 32, 16, 16, 256, 3)                                  \
    X(Y, product_int8_64x64, FORMAT_INT8, 64, 64, 32, 16, 128, 4)                                  \
    X(Y, product_int8_128x64, FORMAT_INT8, 128, 64, 32, 32, 128, 3)

/* For what the library cannot do: experts, and packed weights, which become bf16 on their way into
 * a stage. */
#define UNTIMED_PRODUCT_SHAPES(X, Y)                                                               \
    X(Y, product_bf16_128x64, FORMAT_BF16, 128, 64, 32, 32, 128, 3)                                \
    X(Y, product_packed_32x8, FORMAT_PACKED, 32, 8, 16, 8, 512, 2)                                 \
    X(Y, product_packed_32x32, FORMAT_PACKED, 32, 32, 16, 8, 256, 2)                               \
    X(Y, product_packed_128x64, FORMAT_PACKED, 128, 64, 32, 32, 128, 2)                            \
    X(Y, product_packed_block_32x8, FORMAT_PACKED_BLOCK, 32, 8, 16, 8, 512, 2)                     \
    X(Y, product_packed_block_32x32, FORMAT_PACKED_BLOCK, 32, 32, 16, 8, 256, 2)                   \
    X(Y, product_packed_block_128x64, FORMAT_PACKED_BLOCK, 128, 64, 32, 32, 128, 2)

#define PRODUCT_SHAPES(X, Y) TIMED_PRODUCT_SHAPES(X, Y) UNTIMED_PRODUCT_SHAPES(X, Y)

struct product_shape {
    int format;
    int outputs, rows, warp_outputs, warp_rows;
    int stage_bytes, n_stages;
};

enum {
    SCALE_RUN = 8 /* lines whose int8 scales are copied at once, from a multiple of this */
};

/* A warp with few neighbours cannot hide the time that it takes to ask for memory, so a shape with
 * few warps of arithmetic has as many again that only fetch. Unpacking takes eight warps. */
#define PRODUCT_THREADS(format, warps)                                                             \
    (WARP * ((format) == FORMAT_PACKED || (format) == FORMAT_PACKED_BLOCK || (warps) >= 8          \
                 ? 8                                                                               \
                 : 2 * (warps)))

/* What one row of weights or activations takes in a stage, with its scales. */
#define PRODUCT_LINE_BYTES(format, stage_bytes)                                                    \
    ((stage_bytes) + TILE_PAD_BYTES + ((format) == FORMAT_INT8 ? (stage_bytes) / 16 : 0))

static inline struct launch product_launch(const struct product_shape *shape, int n_outputs,
                                           int n_rows)
{
    int warps = shape->outputs / shape->warp_outputs * (shape->rows / shape->warp_rows);
    struct launch launch = {
        {ceil_div(n_rows, shape->rows), ceil_div(n_outputs, shape->outputs), 1},
        PRODUCT_THREADS(shape->format, warps),
        shape->n_stages * (shape->outputs + shape->rows) *
            PRODUCT_LINE_BYTES(shape->format, shape->stage_bytes),
    };

    return launch;
}

#define PRODUCT_KERNEL(X, name, ...) X(name, product_args)

#define PRODUCT_KERNELS(X)                                                                         \
    X(matmul_f32, product_args)                                                                    \
    X(matmul_f16, product_args)                                                                    \
    X(matmul_bf16, product_args)                                                                   \
    X(matmul_packed, product_args)                                                                 \
    PRODUCT_SHAPES(PRODUCT_KERNEL, X)

#endif
