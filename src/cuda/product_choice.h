/* The choice of a kernel for each bf16 or int8 product: one of ours, or an algorithm of cuBLASLt.
 *
 * cuBLASLt sums in other orders for other counts of rows. So each shape of weights has a baseline,
 * one algorithm at BASELINE_ROWS rows, which depends only on the card and the library. Another
 * kernel is admitted for a bucket only if it gives the baseline's bits, in every row, on inputs
 * that cancel. Timing then picks among the admitted, and so cannot change a result. */
#ifndef ALIGN_CUDA_PRODUCT_CHOICE_H
#define ALIGN_CUDA_PRODUCT_CHOICE_H

#include "cuda/blas.h"

/* Activations have a multiple of this many rows, so that the baseline can serve any bucket. */
enum {
    BASELINE_ROWS = 128
};

struct own_kernel {
    enum kernel kernel;
    struct product_shape shape;
};

struct product_choice {
    int n_rows;                     /* of one call; more rows take several */
    const struct own_kernel *own;   /* one of our kernels, or NULL for */
    cublasLtMatmulAlgo_t algorithm; /* this */
    bool is_fallback; /* the library's first choice was turned down, and this is the baseline's */
};

/* Matrices of one shape and format that are applied in one way. */
struct product_request {
    const struct gpu_matrix *weights; /* choosing overwrites them with noise */
    int n_weights;                    /* timing goes round them, to keep out of the cache */
    bool accumulate;
    int max_rows;
};

/* Gives a new array with a choice for each bucket up to that of max_rows. For int8 only blas->gpu
 * is used. */
int product_choices_new(struct product_choice **out, const struct blas *blas,
                        const struct product_request *request, struct error *err);

/* The one of those CHOICES that is for a bucket of N_ROWS. */
const struct product_choice *product_choice_for(const struct product_choice *choices, int n_rows);

/* Adds the buckets up to that of MAX_ROWS to *N_BUCKETS, and their fallbacks to *N_FALLBACKS. */
void product_choices_count(int *n_buckets, int *n_fallbacks, const struct product_choice *choices,
                           int max_rows);

/* Computes the product for a bucket of N_ROWS. cuBLASLt leaves out the bias and the epilogue. */
int product_choice_run(const struct product_choice *choice, const struct blas *blas,
                       struct product_args product, int n_rows, struct error *err);

#endif
