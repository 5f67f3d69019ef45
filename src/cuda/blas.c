/* cuBLASLt is column-major, so our [row][column] is its transpose: out' = weights * in'. */
#include "cuda/blas.h"

#define WORKSPACE_BYTES (4 * MEBIBYTE)

struct layouts {
    cublasLtMatrixLayout_t weights, in, out;
};

static int set_preferences(const struct blas *blas, struct error *err)
{
    uint64_t workspace_bytes = WORKSPACE_BYTES;
    uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_NONE;
    uint64_t implementations = ~(uint64_t)CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA;

    if (BLAS_CALL(err, cublasLtMatmulPreferenceSetAttribute, blas->preference,
                  CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace_bytes,
                  sizeof workspace_bytes) < 0 ||
        BLAS_CALL(err, cublasLtMatmulPreferenceSetAttribute, blas->preference,
                  CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reductions, sizeof reductions) < 0)
        return -1;
    return BLAS_CALL(err, cublasLtMatmulPreferenceSetAttribute, blas->preference,
                     CUBLASLT_MATMUL_PREF_IMPL_MASK, &implementations, sizeof implementations);
}

int blas_open(struct blas *blas, struct gpu *gpu, struct error *err)
{
    int32_t transposed = CUBLAS_OP_T;

    blas->gpu = gpu;
    if (library_open_blas(err) < 0 || BLAS_CALL(err, cublasLtCreate, &blas->handle) < 0 ||
        BLAS_CALL(err, cublasLtMatmulDescCreate, &blas->operation, CUBLAS_COMPUTE_32F, CUDA_R_32F) <
            0 ||
        BLAS_CALL(err, cublasLtMatmulDescSetAttribute, blas->operation, CUBLASLT_MATMUL_DESC_TRANSA,
                  &transposed, sizeof transposed) < 0 ||
        BLAS_CALL(err, cublasLtMatmulPreferenceCreate, &blas->preference) < 0 ||
        set_preferences(blas, err) < 0)
        return -1;
    blas->workspace = gpu_alloc(gpu, WORKSPACE_BYTES, "cuBLASLt's workspace", err);
    return blas->workspace ? 0 : -1;
}

void blas_close(struct blas *blas)
{
    if (blas->preference)
        libcublas.cublasLtMatmulPreferenceDestroy(blas->preference);
    if (blas->operation)
        libcublas.cublasLtMatmulDescDestroy(blas->operation);
    if (blas->handle)
        libcublas.cublasLtDestroy(blas->handle);
}

static int describe(cublasLtMatrixLayout_t *out, const struct gpu_matrix *matrix, int n_rows,
                    struct error *err)
{
    cudaDataType type = matrix->format == FORMAT_F32 ? CUDA_R_32F : CUDA_R_16BF;

    return BLAS_CALL(err, cublasLtMatrixLayoutCreate, out, type, matrix->pitch, n_rows,
                     matrix->pitch);
}

static int layouts_create(struct layouts *out, const struct product_args *product, int n_rows,
                          struct error *err)
{
    if (describe(&out->weights, &product->weights, product->weights.height, err) < 0 ||
        describe(&out->in, &product->in, n_rows, err) < 0)
        return -1;
    return describe(&out->out, &product->out, n_rows, err);
}

static void layouts_destroy(const struct layouts *layouts)
{
    cublasLtMatrixLayout_t all[] = {layouts->weights, layouts->in, layouts->out};

    for (int i = 0; i < 3 && all[i]; i++)
        libcublas.cublasLtMatrixLayoutDestroy(all[i]);
}

/* The preferences are only that, so each answer is asked again. */
static int splits_k(bool *out, const cublasLtMatmulAlgo_t *algorithm, struct error *err)
{
    int32_t n_splits;
    uint32_t reduction;
    size_t written;

    if (BLAS_CALL(err, cublasLtMatmulAlgoConfigGetAttribute, algorithm,
                  CUBLASLT_ALGO_CONFIG_SPLITK_NUM, &n_splits, sizeof n_splits, &written) < 0 ||
        BLAS_CALL(err, cublasLtMatmulAlgoConfigGetAttribute, algorithm,
                  CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, &reduction, sizeof reduction,
                  &written) < 0)
        return -1;
    *out = n_splits < 0 || n_splits > 1 || reduction != CUBLASLT_REDUCTION_SCHEME_NONE;
    return 0;
}

static int list_algorithms(cublasLtMatmulAlgo_t *out, const struct blas *blas,
                           const struct layouts *layouts, struct error *err)
{
    cublasLtMatmulHeuristicResult_t found[BLAS_MAX_ALGORITHMS];
    int n_found = 0;
    int n = 0;
    cublasStatus_t status = libcublas.cublasLtMatmulAlgoGetHeuristic(
        blas->handle, blas->operation, layouts->weights, layouts->in, layouts->out, layouts->out,
        blas->preference, BLAS_MAX_ALGORITHMS, found, &n_found);

    if (status == CUBLAS_STATUS_NOT_SUPPORTED)
        return 0;
    if (library_check_blas(status, "cublasLtMatmulAlgoGetHeuristic", err) < 0)
        return -1;
    for (int i = 0; i < n_found; i++) {
        bool splits;

        if (found[i].state != CUBLAS_STATUS_SUCCESS)
            continue;
        if (splits_k(&splits, &found[i].algo, err) < 0)
            return -1;
        if (!splits)
            out[n++] = found[i].algo;
    }
    return n;
}

int blas_algorithms(cublasLtMatmulAlgo_t out[BLAS_MAX_ALGORITHMS], const struct blas *blas,
                    const struct product_args *product, int n_rows, struct error *err)
{
    struct layouts layouts = {0};
    int result = layouts_create(&layouts, product, n_rows, err);

    if (result == 0)
        result = list_algorithms(out, blas, &layouts, err);
    layouts_destroy(&layouts);
    return result;
}

int blas_multiply(const struct blas *blas, const cublasLtMatmulAlgo_t *algorithm,
                  const struct product_args *product, int n_rows, struct error *err)
{
    const float alpha = 1;
    const float beta = product->accumulate ? 1 : 0;
    struct layouts layouts = {0};
    int result = layouts_create(&layouts, product, n_rows, err);

    if (result == 0)
        result =
            BLAS_CALL(err, cublasLtMatmul, blas->handle, blas->operation, &alpha,
                      product->weights.values, layouts.weights, product->in.values, layouts.in,
                      &beta, product->out.values, layouts.out, product->out.values, layouts.out,
                      algorithm, blas->workspace, WORKSPACE_BYTES, blas->gpu->stream);
    layouts_destroy(&layouts);
    return result;
}
