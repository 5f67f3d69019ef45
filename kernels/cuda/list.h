/* Every kernel, as X(name, the struct that it takes). */
#ifndef ALIGN_KERNELS_CUDA_LIST_H
#define ALIGN_KERNELS_CUDA_LIST_H

#include "kernels/cuda/attend_args.h"
#include "kernels/cuda/block_args.h"
#include "kernels/cuda/exact_args.h"
#include "kernels/cuda/product_args.h"
#include "kernels/cuda/tensor_args.h"

#define EXACT_KERNELS(X)                                                                           \
    X(embed, embed_args)                                                                           \
    X(norm_rows, norm_args)                                                                        \
    X(norm_runs, norm_args)                                                                        \
    X(mix, mix_args)                                                                               \
    X(store, store_args)                                                                           \
    X(activate, activate_args)                                                                     \
    X(convolve, convolve_args)                                                                     \
    X(recur, recur_args)                                                                           \
    X(gather, gather_args)                                                                         \
    X(pick, pick_args)

#define ALL_KERNELS(X)                                                                             \
    EXACT_KERNELS(X)                                                                               \
    ATTEND_KERNELS(X) EXPERT_KERNELS(X) PRODUCT_KERNELS(X) TENSOR_KERNELS(X) BLOCK_KERNELS(X)

#endif
