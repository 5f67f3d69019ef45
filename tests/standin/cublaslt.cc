/* The stand-in cuBLASLt: D = alpha op(A) op(B) + beta C, column-major, from bf16 to f32.
 *
 * Like the real one, it offers algorithms whose order of summation differs, and the quickest do
 * not say so in their attributes. Only running them tells. */
#include <cublasLt.h>

#include <cstdio>
#include <cstring>
#include <vector>

#include "kernels/math.h"
#include "tests/standin/memory.h"
#include "tests/standin/stream.h"
#include "tests/standin/tensor_core.h"

using namespace standin;

#define BLAS_CALL()                                                                                \
    Call call(__func__);                                                                           \
    if (call.must_fail)                                                                            \
    return CUBLAS_STATUS_INTERNAL_ERROR

struct cublasLtContext {
};

namespace
{

struct Operation {
    int32_t transpose_a, transpose_b;
};

struct Layout {
    cudaDataType type;
    size_t n_rows, n_columns, pitch;
};

struct Preference {
    uint64_t workspace_bytes = 0;
    uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
    uint64_t implementations = ~uint64_t{0};
};

/* Which columns of D are summed in two halves instead of one chain. */
enum class Halved {
    NONE,
    ALL,
    LAST
};

struct Algorithm {
    const char *name;
    size_t max_columns;
    Halved halved;
    int32_t n_splits;
    uint64_t unit;
    int microseconds;
};

/* In the order in which the heuristic lists them. The stand-in's kernels take 5 microseconds. */
const Algorithm algorithms[] = {
    {"blas_split_k", SIZE_MAX, Halved::ALL, 2, CUBLASLT_NUMERICAL_IMPL_FLAGS_HMMA, 1},
    {"blas_cuda_cores", SIZE_MAX, Halved::ALL, 1, CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA, 1},
    {"blas_few_rows", 16, Halved::ALL, 1, CUBLASLT_NUMERICAL_IMPL_FLAGS_HMMA, 2},
    {"blas_odd_last_row", 64, Halved::LAST, 1, CUBLASLT_NUMERICAL_IMPL_FLAGS_HMMA, 3},
    {"blas_invariant", SIZE_MAX, Halved::NONE, 1, CUBLASLT_NUMERICAL_IMPL_FLAGS_HMMA, 6},
    {"blas_invariant_small", 64, Halved::NONE, 1, CUBLASLT_NUMERICAL_IMPL_FLAGS_HMMA, 4},
};

constexpr uint64_t ALGORITHM_MARK = 0x616c676f;
constexpr size_t SPLIT_WORKSPACE_BYTES = 1 << 20;
constexpr size_t ALIGNMENT = 256; /* what a preference promises by default */

template <class T> T &object(const void *handle)
{
    return live(static_cast<T *>(const_cast<void *>(handle)));
}

template <class T, class Handle> cublasStatus_t create(Handle *out, T value)
{
    T *made = handle_new<T>();

    *made = value;
    *out = reinterpret_cast<Handle>(made);
    return CUBLAS_STATUS_SUCCESS;
}

template <class T> cublasStatus_t destroy(void *handle)
{
    handle_delete(&object<T>(handle));
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t decline(cublasStatus_t status, const char *why)
{
    fprintf(stderr, "stand-in cuBLASLt: refused: %s\n", why);
    return status;
}

template <class T> cublasStatus_t set_attribute(T *field, const void *value, size_t bytes)
{
    if (bytes != sizeof *field)
        return decline(CUBLAS_STATUS_INVALID_VALUE, "an attribute has another size");
    memcpy(field, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

struct Product {
    Operation operation;
    Layout a, b, c, d;

    size_t depth() const
    {
        return operation.transpose_a ? a.n_rows : a.n_columns;
    }

    cublasStatus_t check() const
    {
        if (a.type != CUDA_R_16BF || b.type != CUDA_R_16BF || c.type != CUDA_R_32F ||
            d.type != CUDA_R_32F)
            violation("only products of bf16 into f32 are simulated");
        if (d.n_rows != (operation.transpose_a ? a.n_columns : a.n_rows) ||
            d.n_columns != (operation.transpose_b ? b.n_rows : b.n_columns) ||
            depth() != (operation.transpose_b ? b.n_columns : b.n_rows) || c.n_rows != d.n_rows ||
            c.n_columns != d.n_columns)
            return decline(CUBLAS_STATUS_INVALID_VALUE, "the matrices' sizes do not agree");
        if (a.pitch % 8 || b.pitch % 8 || c.pitch % 4 || d.pitch % 4)
            return decline(CUBLAS_STATUS_NOT_SUPPORTED,
                           "a leading dimension is not 16 bytes' worth");
        return CUBLAS_STATUS_SUCCESS;
    }
};

Product product_of(const void *operation, const void *a, const void *b, const void *c,
                   const void *d)
{
    return {object<Operation>(operation), object<Layout>(a), object<Layout>(b), object<Layout>(c),
            object<Layout>(d)};
}

const Algorithm &algorithm_of(const cublasLtMatmulAlgo_t *algo)
{
    if (!algo || algo->data[0] != ALGORITHM_MARK)
        violation("an algorithm was not pinned, or did not come from the heuristic");
    return algorithms[algo->data[1]];
}

uint32_t reduction_of(const Algorithm &algorithm)
{
    return algorithm.n_splits > 1 ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
                                  : CUBLASLT_REDUCTION_SCHEME_NONE;
}

size_t workspace_of(const Algorithm &algorithm)
{
    return algorithm.n_splits > 1 ? SPLIT_WORKSPACE_BYTES : 0;
}

bool is_allowed(const Algorithm &algorithm, const Preference &preference)
{
    uint64_t flags = algorithm.unit | CUBLASLT_NUMERICAL_IMPL_FLAGS_ACCUMULATOR_32F |
                     CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_16BF;

    return !(flags & ~preference.implementations) &&
           !(reduction_of(algorithm) & ~preference.reductions) &&
           workspace_of(algorithm) <= preference.workspace_bytes;
}

void check_memory(const void *data, size_t bytes, const char *name)
{
    if (memory_space(data, bytes) != Space::DEVICE || uintptr_t(data) % ALIGNMENT != 0)
        violation("cublasLtMatmul: %s is misaligned, or not within one device allocation", name);
}

void check_matrix(const void *data, const Layout &layout, const char *name)
{
    size_t n_values = (layout.n_columns - 1) * layout.pitch + layout.n_rows;

    check_memory(data, n_values * (layout.type == CUDA_R_32F ? 4 : 2), name);
}

/* To f32 [k][n], where k runs down the columns if DEPTH_IS_ROWS. */
std::vector<float> widen(const void *data, const Layout &layout, bool depth_is_rows)
{
    std::vector<float> values(layout.n_rows * layout.n_columns);

    for (size_t column = 0; column < layout.n_columns; column++)
        for (size_t row = 0; row < layout.n_rows; row++)
            values[depth_is_rows ? row * layout.n_columns + column : column * layout.n_rows + row] =
                exact_from_bf16(static_cast<const uint16_t *>(data)[column * layout.pitch + row]);
    return values;
}

struct Run {
    Product product;
    const Algorithm &algorithm;
    float alpha, beta;
    const void *a, *b;
    const float *c;
    float *d;

    /* An unhalved, ascending sum is the tensor core's, as in our kernels. */
    __attribute__((no_sanitize("address", "undefined"))) void operator()() const
    {
        size_t m = product.d.n_rows, n = product.d.n_columns;
        std::vector<float> left = widen(a, product.a, product.operation.transpose_a);
        std::vector<float> right = widen(b, product.b, !product.operation.transpose_b);
        std::vector<float> sums(n * m);
        bool descends = setting_is("STANDIN_BLAS", "descending");

        trace(algorithm.name);
        if (!descends && algorithm.halved != Halved::ALL)
            tensor_core_multiply(sums.data(), right.data(), left.data(), n, m, product.depth(),
                                 Half::BF16);
        for (size_t j = 0; j < n; j++) {
            bool halved =
                algorithm.halved == Halved::ALL || (algorithm.halved == Halved::LAST && j == n - 1);

            if (halved || descends)
                sum_in_chains(&sums[j * m], left.data(), &right[j], halved, descends);
            for (size_t i = 0; i < m; i++) {
                float sum = alpha * sums[j * m + i];

                d[j * product.d.pitch + i] =
                    beta == 0 ? sum : fmaf(beta, c[j * product.c.pitch + i], sum);
            }
        }
    }

    /* One column of the result, in an order that is not the tensor core's. */
    void sum_in_chains(float *out, const float *left, const float *right, bool halved,
                       bool descends) const
    {
        size_t m = product.d.n_rows, n = product.d.n_columns;
        std::vector<float> sums(2 * m);

        for (size_t step = 0; step < product.depth(); step++) {
            size_t k = descends ? product.depth() - 1 - step : step;

            add_scaled(&sums[halved ? k % 2 * m : 0], &left[k * m], right[k * n], m);
        }
        for (size_t i = 0; i < m; i++)
            out[i] = sums[i] + sums[m + i];
    }

    __attribute__((no_sanitize("address", "undefined"))) static void
    add_scaled(float *sums, const float *values, float factor, size_t n)
    {
        for (size_t i = 0; i < n; i++)
            sums[i] = fmaf(values[i], factor, sums[i]);
    }
};

} // namespace

size_t cublasLtGetVersion()
{
    return CUBLAS_VERSION;
}

const char *cublasLtGetStatusName(cublasStatus_t status)
{
    switch (status) {
    case CUBLAS_STATUS_SUCCESS:
        return "CUBLAS_STATUS_SUCCESS";
    case CUBLAS_STATUS_NOT_INITIALIZED:
        return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_INVALID_VALUE:
        return "CUBLAS_STATUS_INVALID_VALUE";
    case CUBLAS_STATUS_NOT_SUPPORTED:
        return "CUBLAS_STATUS_NOT_SUPPORTED";
    case CUBLAS_STATUS_EXECUTION_FAILED:
        return "CUBLAS_STATUS_EXECUTION_FAILED";
    default:
        return "CUBLAS_STATUS_INTERNAL_ERROR";
    }
}

/* Without a current context the real one would take device 0, whichever was meant. */
cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle)
{
    Call call(__func__);

    if (setting_number("STANDIN_VERSION", CUDA_VERSION) / 1000 < CUBLAS_VER_MAJOR)
        return decline(CUBLAS_STATUS_NOT_INITIALIZED, "the driver is older than this library");
    if (context_admit(call) || stream_forbid_capture())
        return CUBLAS_STATUS_NOT_INITIALIZED;
    return create(handle, cublasLtContext{});
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle)
{
    BLAS_CALL();
    return destroy<cublasLtContext>(handle);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation,
                                        cublasComputeType_t compute, cudaDataType_t scale)
{
    BLAS_CALL();
    if (compute != CUBLAS_COMPUTE_32F || scale != CUDA_R_32F)
        violation("only sums in f32 are simulated");
    return create(operation, Operation{CUBLAS_OP_N, CUBLAS_OP_N});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation)
{
    BLAS_CALL();
    return destroy<Operation>(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes)
{
    BLAS_CALL();
    if (attribute == CUBLASLT_MATMUL_DESC_TRANSA)
        return set_attribute(&object<Operation>(operation).transpose_a, value, bytes);
    if (attribute == CUBLASLT_MATMUL_DESC_TRANSB)
        return set_attribute(&object<Operation>(operation).transpose_b, value, bytes);
    violation("matmul attribute %d is not simulated", attribute);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t n_rows, uint64_t n_columns, int64_t pitch)
{
    BLAS_CALL();
    if (n_rows == 0 || n_columns == 0 || pitch < int64_t(n_rows))
        return decline(CUBLAS_STATUS_INVALID_VALUE, "an empty matrix, or columns that overlap");
    return create(layout, Layout{type, n_rows, n_columns, size_t(pitch)});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout)
{
    BLAS_CALL();
    return destroy<Layout>(layout);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference)
{
    BLAS_CALL();
    return create(preference, Preference{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference)
{
    BLAS_CALL();
    return destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t bytes)
{
    BLAS_CALL();
    if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
        return set_attribute(&object<Preference>(preference).workspace_bytes, value, bytes);
    if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
        return set_attribute(&object<Preference>(preference).reductions, value, bytes);
    if (attribute == CUBLASLT_MATMUL_PREF_IMPL_MASK)
        return set_attribute(&object<Preference>(preference).implementations, value, bytes);
    violation("preference %d is not simulated", attribute);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int n_wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int *n)
{
    BLAS_CALL();
    Product product = product_of(operation, a, b, c, d);

    live(handle);
    if (n_wanted <= 0)
        return decline(CUBLAS_STATUS_INVALID_VALUE, "no algorithm is asked for");
    if (cublasStatus_t status = product.check())
        return status;
    *n = 0;
    for (const Algorithm &algorithm : algorithms)
        if (*n < n_wanted && product.d.n_columns <= algorithm.max_columns &&
            is_allowed(algorithm, object<Preference>(preference)))
            results[(*n)++] = {{{ALGORITHM_MARK, uint64_t(&algorithm - algorithms)}},
                               workspace_of(algorithm),
                               CUBLAS_STATUS_SUCCESS};
    return *n > 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t *algo,
                                                    cublasLtMatmulAlgoConfigAttributes_t attribute,
                                                    void *value, size_t bytes, size_t *n_written)
{
    BLAS_CALL();
    const Algorithm &algorithm = algorithm_of(algo);
    uint32_t answer = 0;

    if (attribute == CUBLASLT_ALGO_CONFIG_ID)
        answer = &algorithm - algorithms;
    else if (attribute == CUBLASLT_ALGO_CONFIG_SPLITK_NUM)
        answer = algorithm.n_splits;
    else if (attribute == CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME)
        answer = reduction_of(algorithm);
    else
        violation("algorithm attribute %d is not simulated", attribute);
    if (n_written)
        *n_written = sizeof answer;
    return set_attribute(static_cast<uint32_t *>(value), &answer, bytes);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t a_layout,
                              const void *b, cublasLtMatrixLayout_t b_layout, const void *beta,
                              const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspace_bytes, cudaStream_t stream)
{
    BLAS_CALL();
    Run run = {product_of(operation, a_layout, b_layout, c_layout, d_layout),
               algorithm_of(algo),
               *static_cast<const float *>(alpha),
               *static_cast<const float *>(beta),
               a,
               b,
               static_cast<const float *>(c),
               static_cast<float *>(d)};

    live(handle);
    if (cublasStatus_t status = run.product.check())
        return status;
    if (run.product.d.n_columns > run.algorithm.max_columns)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    if (workspace_bytes < workspace_of(run.algorithm) || (c == d && c_layout != d_layout))
        return decline(CUBLAS_STATUS_INVALID_VALUE, "too little workspace, or C and D conflict");
    check_matrix(a, run.product.a, "A");
    check_matrix(b, run.product.b, "B");
    check_matrix(d, run.product.d, "D");
    if (run.beta != 0)
        check_matrix(c, run.product.c, "C");
    if (workspace_bytes > 0)
        check_memory(workspace, workspace_bytes, "the workspace");
    return stream_add(stream, {run, run.algorithm.microseconds}) ? CUBLAS_STATUS_EXECUTION_FAILED
                                                                 : CUBLAS_STATUS_SUCCESS;
}
