#include "cuda/ceilings.h"

#include "base/clock.h"
#include "cuda/gpu_matrix.h"

#define LONG_ENOUGH_SECONDS 0.1 /* for all the runs of one size */

enum {
    N_REPEATS = 5,
    LARGEST_SIDE = 8192, /* of a product */
};

/* One kind of work at one size. Its memory is freed after each size. */
struct workload {
    const struct blas *blas;
    struct gpu *gpu;
    double amount; /* bytes or operations */
    struct product_args product;
    cublasLtMatmulAlgo_t algorithms[BLAS_MAX_ALGORITHMS];
    enum kernel kernel; /* N_KERNELS for the product */
    struct launch launch;
    struct ceiling_args args;
};

typedef int workload_setup(struct workload *work, int size, struct error *err);

static int noise_matrix(struct gpu_matrix *out, struct workload *work, enum format format, int side,
                        struct error *err)
{
    *out = gpu_matrix_shape(format, side, side);
    if (gpu_matrix_alloc(out, work->gpu, "measuring the card", err) < 0)
        return -1;
    return gpu_matrix_fill_noise(out, work->gpu, side, side, 1, err);
}

static int set_up_reading(struct workload *work, int side, struct error *err)
{
    if (noise_matrix(&work->product.in, work, FORMAT_F32, side, err) < 0)
        return -1;
    work->amount = (double)gpu_matrix_bytes(&work->product.in);
    work->kernel = KERNEL_read_memory;
    work->args =
        (struct ceiling_args){work->product.in.values, gpu_matrix_bytes(&work->product.in) / 16};
    work->launch = (struct launch){{(int)(work->args.n / CEILING_THREADS / CEILING_DEPTH), 1, 1},
                                   CEILING_THREADS};
    return 0;
}

static int set_up_chains(struct workload *work, int length, struct error *err)
{
    if (noise_matrix(&work->product.in, work, FORMAT_F32, 1, err) < 0)
        return -1;
    work->kernel = KERNEL_multiply_add;
    work->args = (struct ceiling_args){work->product.in.values, length};
    work->launch = (struct launch){{2 * work->gpu->n_multiprocessors, 1, 1}, CEILING_THREADS};
    work->amount = 2.0 * length * CEILING_CHAINS * CEILING_THREADS * work->launch.blocks[0];
    return 0;
}

static int set_up_tiles(struct workload *work, int length, struct error *err)
{
    if (set_up_chains(work, length, err) < 0)
        return -1;
    work->kernel = KERNEL_multiply_tiles;
    work->amount = 2.0 * 16 * 8 * 16 / WARP * length * CEILING_TILES * CEILING_THREADS *
                   work->launch.blocks[0];
    return 0;
}

static int set_up_product(struct workload *work, int side, struct error *err)
{
    if (noise_matrix(&work->product.in, work, FORMAT_BF16, side, err) < 0 ||
        noise_matrix(&work->product.weights, work, FORMAT_BF16, side, err) < 0 ||
        noise_matrix(&work->product.out, work, FORMAT_F32, side, err) < 0)
        return -1;

    int n = blas_algorithms(work->algorithms, work->blas, &work->product, side, err);

    if (n == 0)
        return error_set(err, STATUS_UNAVAILABLE, "cuBLASLt offers no bf16 product to measure");
    work->kernel = N_KERNELS;
    work->amount = 2.0 * side * side * side;
    return n < 0 ? -1 : 0;
}

static int run(struct workload *work, struct error *err)
{
    if (work->kernel == N_KERNELS)
        return blas_multiply(work->blas, work->algorithms, &work->product, work->product.in.height,
                             err);
    return gpu_launch(work->gpu, work->kernel, work->launch, &work->args, err);
}

/* The best of several runs, each behind an untimed one that hides its launch. *SPENT leaves out
 * the first, which may load a kernel. */
static int time_runs(double *rate, double *spent, struct workload *work, struct error *err)
{
    if (run(work, err) < 0 || gpu_wait(work->gpu, err) < 0)
        return -1;

    double start = clock_seconds();

    *rate = 0;
    for (int i = 0; i < N_REPEATS; i++) {
        double seconds;

        if (run(work, err) < 0 || gpu_start_timer(work->gpu, err) < 0 || run(work, err) < 0 ||
            gpu_stop_timer(&seconds, work->gpu, err) < 0)
            return -1;
        *rate = fmax(*rate, work->amount / seconds);
    }
    *spent = clock_seconds() - start;
    return 0;
}

/* Doubles the size until the runs are long enough, or memory runs out. The last rate counts, as a
 * small size measures the cache. */
static int measure_rate(double *out, const struct blas *blas, workload_setup *set_up, int size,
                        int largest, struct error *err)
{
    double spent = 0;

    for (*out = 0; size <= largest && spent < LONG_ENOUGH_SECONDS; size *= 2) {
        struct workload work = {blas, blas->gpu};
        struct error failure;
        int result = set_up(&work, size, &failure);

        if (result == 0)
            result = time_runs(out, &spent, &work, &failure);
        gpu_free(work.gpu, work.product.in.values);
        gpu_free(work.gpu, work.product.weights.values);
        gpu_free(work.gpu, work.product.out.values);
        if (result < 0 && failure.status == STATUS_TRY_LATER && *out > 0)
            return 0;
        if (result < 0)
            return error_set(err, failure.status, "%s", failure.message);
    }
    return 0;
}

int ceilings_measure(struct backend_ceilings *out, const struct blas *blas, enum numerics numerics,
                     struct error *err)
{
    if (measure_rate(&out->bytes_per_s, blas, set_up_reading, 128, 4 * LARGEST_SIDE, err) < 0)
        return -1;
    if (numerics == NUMERICS_TENSOR)
        return measure_rate(&out->flops_per_s, blas, set_up_product, 64, LARGEST_SIDE, err);
    return measure_rate(&out->flops_per_s, blas,
                        numerics == NUMERICS_BLOCK ? set_up_tiles : set_up_chains, 1, 1 << 16, err);
}
