/* Attention on tensor cores, and the kernels that prepare, check and measure around products.
 * NAME_launch gives the geometry for up to N_ROWS rows; those without one take columns_launch. */
#ifndef ALIGN_KERNELS_CUDA_TENSOR_ARGS_H
#define ALIGN_KERNELS_CUDA_TENSOR_ARGS_H

#include "kernels/cuda/exact_args.h"

/* Begins a step: resolves the tokens that the last step picked, and tabulates one rotation. */
struct prepare_args {
    struct step_row *rows;
    struct rotation *rotations; /* [row][n_pairs] */
    const struct step_result *picked;
    const float *frequencies;
    const int32_t *n_rows;
    float scale;
    int32_t n_pairs;
};

static inline struct launch prepare_launch(int n_rows)
{
    struct launch launch = {{n_rows, 1, 1}, 2 * WARP, 0};

    return launch;
}

/* Copies rows into another format. */
struct convert_args {
    struct gpu_matrix out, in;
    const int32_t *n_rows; /* NULL for all of the launch's */
    int32_t first_out_row;
};

struct add_bias_args {
    struct gpu_matrix out;
    const float *bias;
    const int32_t *n_rows;
};

/* Attention on tensor cores. A query meets its keys in blocks of FLASH_KEYS absolute positions,
 * with a running softmax that starts afresh at each FLASH_SEGMENT; the segments then fold in
 * ascending order. Whether one thread block folds them or flash_finish does changes no bit. */
enum {
    FLASH_KEYS = 32,
    FLASH_SEGMENT = 256,
    FLASH_QUERIES = 64, /* of a thread block: its tokens times the heads of one group */
    FLASH_THREADS = 128,
    FLASH_MAX_DIM = 256,
    FLASH_MAX_VALUE_DIM = 128 /* wider heads share their values out among thread blocks */
};

/* Neighbouring rows of one span, against a range of segments. Token t leaves one partial result,
 * at first_partial + t * partial_step. */
struct step_tile {
    int32_t first_row, n_rows, position;
    struct step_tables tables;
    int32_t first_segment, end_segment;
    int32_t first_partial, partial_step;
};

/* A softmax so far: the largest score, as a power of two, and the sum of the weights. */
struct softmax {
    float maximum, total;
};

struct flash_args {
    struct gpu_matrix out; /* flash_finish writes this: f32, bf16 or int8 */
    struct gpu_matrix in;
    struct cache cache;        /* f16, with head_dim equal to head_pitch */
    float *sums;               /* [partial][head][head_dim] */
    struct softmax *softmaxes; /* [partial][head] */
    const struct step_counts *counts;
    const struct step_tile *tiles;
    const struct step_row *rows;
    const int32_t *pages;
    struct attend_scores scores;
    float scale_over_cap;
    int32_t n_heads, gated;
};

#define FLASH_VALUE_DIM(dim) ((dim) < FLASH_MAX_VALUE_DIM ? (dim) : FLASH_MAX_VALUE_DIM)
#define FLASH_STAGES(dim) ((dim) > FLASH_MAX_VALUE_DIM ? 2 : 4)
#define FLASH_LINE_BYTES(dim) (2 * (dim) + TILE_PAD_BYTES)

/* For kernel flash_DIM, which takes heads of up to DIM. */
static inline struct launch flash_launch(int dim, int n_kv_heads, int n_tiles)
{
    int stage = FLASH_KEYS * (FLASH_LINE_BYTES(dim) + FLASH_LINE_BYTES(FLASH_VALUE_DIM(dim)));
    struct launch launch = {
        {n_tiles * n_kv_heads, dim / FLASH_VALUE_DIM(dim), 1},
        FLASH_THREADS,
        FLASH_QUERIES * FLASH_LINE_BYTES(dim) + FLASH_STAGES(dim) * stage,
    };

    return launch;
}

/* Fills rows with noise over many binades, the same every `period` rows. The second half of a row
 * repeats the first, times `mirror`: a row with -1 against one with 1 cancels, and leaves only what
 * the order of summation decides. */
struct noise_args {
    struct gpu_matrix out;
    uint32_t seed;
    int32_t period;
    float mirror;
};

/* Sets *differs unless each row r has the bits of row r % period of `expected`. */
struct compare_args {
    int32_t *differs;
    struct gpu_matrix in, expected;
    int32_t period;
};

/* For the ceilings: each thread of read_memory reads CEILING_DEPTH times 16 bytes, and each of
 * multiply_add does `n` times CEILING_CHAINS fused multiply-adds. */
enum {
    CEILING_THREADS = 512,
    CEILING_DEPTH = 8,
    CEILING_CHAINS = 64
};

struct ceiling_args {
    uint32_t *memory;
    size_t n;
};

#define TENSOR_KERNELS(X)                                                                          \
    X(prepare, prepare_args)                                                                       \
    X(convert, convert_args)                                                                       \
    X(add_bias, add_bias_args)                                                                     \
    X(flash_64, flash_args)                                                                        \
    X(flash_128, flash_args)                                                                       \
    X(flash_256, flash_args)                                                                       \
    X(flash_finish, flash_args)                                                                    \
    X(fill_noise, noise_args)                                                                      \
    X(compare_rows, compare_args)                                                                  \
    X(read_memory, ceiling_args)                                                                   \
    X(multiply_add, ceiling_args)

#endif
