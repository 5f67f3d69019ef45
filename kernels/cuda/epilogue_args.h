/* The operation after a product, run by the product's own kernel in place of another launch.
 *
 * That operation reads the product's columns in units: a head, a warp's run of activations, or a
 * whole row. Each block counts the columns that it has written, and the one that completes a unit
 * for its rows runs the operation on it, with the code and so the bits of the separate kernel. */
#ifndef ALIGN_KERNELS_CUDA_EPILOGUE_ARGS_H
#define ALIGN_KERNELS_CUDA_EPILOGUE_ARGS_H

#include "kernels/cuda/exact_args.h"

enum epilogue_kind {
    EPILOGUE_NONE,
    EPILOGUE_STORE,
    EPILOGUE_ACTIVATE,
    EPILOGUE_NORM
};

/* Units of unit_width cover the first n_columns. Each of the last n_paired of those also needs the
 * column n_paired further on: a key its value, or a gate what it multiplies. */
struct epilogue {
    int32_t *arrivals; /* [block x][unit], all 0 between kernels */
    int32_t kind;
    int32_t unit_width, n_columns, n_paired;
    int32_t norm_rows; /* that fit in shared memory at once */
    struct store_args store;
    struct activate_args activate;
    struct norm_args norm;
};

#endif
