/* The kernels that prepare, check and measure around products.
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
 * multiply_add does `n` times CEILING_CHAINS fused multiply-adds. A warp of multiply_tiles
 * does `n` times CEILING_TILES products of 16 by 8 by 16. */
enum {
    CEILING_THREADS = 512,
    CEILING_DEPTH = 8,
    CEILING_CHAINS = 64,
    CEILING_TILES = 8
};

struct ceiling_args {
    uint32_t *memory;
    size_t n;
};

#define TENSOR_KERNELS(X)                                                                          \
    X(prepare, prepare_args)                                                                       \
    X(convert, convert_args)                                                                       \
    X(add_bias, add_bias_args)                                                                     \
    X(fill_noise, noise_args)                                                                      \
    X(compare_rows, compare_args)                                                                  \
    X(read_memory, ceiling_args)                                                                   \
    X(multiply_add, ceiling_args)                                                                  \
    X(multiply_tiles, ceiling_args)

#endif
