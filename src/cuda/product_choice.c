#include "cuda/product_choice.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "cuda/gpu_matrix.h"

#define OWN_KERNEL(unused, name, ...) {KERNEL_##name, {__VA_ARGS__}},

static const struct own_kernel own_kernels[] = {TIMED_PRODUCT_SHAPES(OWN_KERNEL, )};

enum {
    MAX_CANDIDATES = ARRAY_SIZE(own_kernels) + BLAS_MAX_ALGORITHMS + 1,
    WIDEST_OWN_ROWS = 64,
    PROBE_PERIOD = 3,             /* odd, so that each probe row visits every place in a tile */
    LEAST_TIMED_WEIGHTS = 1 << 20 /* timing a smaller matrix would measure the launch */
};

struct trial_words {
    int32_t n_rows, differs;
};

/* The bench on which the kernels for one request are tried. */
struct trial {
    const struct blas *blas;
    struct gpu *gpu;
    const struct product_request *request;
    struct product_args product;
    struct product_choice baseline;
    struct gpu_matrix expected;
    struct trial_words *words, *pinned_words;
};

int product_choice_run(const struct product_choice *choice, const struct blas *blas,
                       struct product_args product, int n_rows, struct error *err)
{
    if (choice->own)
        return gpu_launch(blas->gpu, choice->own->kernel,
                          product_launch(&choice->own->shape, product.out.width, n_rows), &product,
                          err);
    for (int row = 0; row < n_rows; row += choice->n_rows) {
        if (blas_multiply(blas, &choice->algorithm, &product, choice->n_rows, err) < 0)
            return -1;
        product.in.values = gpu_matrix_row_address(&product.in, choice->n_rows);
        product.out.values = gpu_matrix_row_address(&product.out, choice->n_rows);
    }
    return 0;
}

const struct product_choice *product_choice_for(const struct product_choice *choices, int n_rows)
{
    for (int bucket = bucket_of(1); bucket < n_rows; bucket = bucket_of(bucket + 1))
        choices++;
    return choices;
}

void product_choices_count(int *n_buckets, int *n_fallbacks, const struct product_choice *choices,
                           int max_rows)
{
    const struct product_choice *last = product_choice_for(choices, max_rows);

    for (; choices <= last; choices++) {
        *n_buckets += 1;
        *n_fallbacks += choices->is_fallback;
    }
}

static int trial_open(struct trial *trial, struct error *err)
{
    const char *what = "trying out matrix products";
    const struct product_request *request = trial->request;
    const struct gpu_matrix *weights = request->weights;
    struct product_args *product = &trial->product;
    int n_rows = padded(bucket_of(request->max_rows), BASELINE_ROWS);

    product->weights = *weights;
    product->in = gpu_matrix_shape(weights->format, weights->width, n_rows);
    product->out = gpu_matrix_shape(FORMAT_F32, weights->height, n_rows);
    product->accumulate = request->accumulate;
    trial->expected = gpu_matrix_shape(FORMAT_F32, weights->height, BASELINE_ROWS);
    if (!(trial->words = gpu_alloc(trial->gpu, sizeof *trial->words, what, err)) ||
        !(trial->pinned_words = gpu_alloc_pinned(sizeof *trial->words, err)) ||
        gpu_matrix_alloc(&product->in, trial->gpu, what, err) < 0 ||
        gpu_matrix_alloc(&product->out, trial->gpu, what, err) < 0 ||
        gpu_matrix_alloc(&trial->expected, trial->gpu, what, err) < 0)
        return -1;
    product->n_rows = &trial->words->n_rows;
    for (int i = 0; i < request->n_weights; i++)
        if (gpu_matrix_fill_noise(&weights[i], trial->gpu, weights->height, weights->height, 1,
                                  err) < 0)
            return -1;
    return gpu_matrix_fill_noise(&product->in, trial->gpu, n_rows, PROBE_PERIOD, -1, err);
}

static void trial_close(struct trial *trial)
{
    gpu_free(trial->gpu, trial->expected.values);
    gpu_free(trial->gpu, trial->product.out.values);
    gpu_free(trial->gpu, trial->product.in.values);
    gpu_free(trial->gpu, trial->words);
    gpu_free_pinned(trial->pinned_words);
}

/* Runs CHOICE on the probe rows, into OUT. */
static int probe(const struct gpu_matrix *out, struct trial *trial,
                 const struct product_choice *choice, struct error *err)
{
    struct product_args product = trial->product;

    product.out = *out;
    if (gpu_wait(trial->gpu, err) < 0)
        return -1;
    *trial->pinned_words = (struct trial_words){.n_rows = choice->n_rows};
    if (gpu_upload(trial->gpu, trial->words, trial->pinned_words, sizeof *trial->words, err) < 0 ||
        gpu_matrix_fill_noise(out, trial->gpu, choice->n_rows, PROBE_PERIOD, 1, err) < 0)
        return -1;
    return product_choice_run(choice, trial->blas, product, choice->n_rows, err);
}

/* Returns 1 if CHOICE gives the expected bits, else 0, or -1. */
static int admit(struct trial *trial, const struct product_choice *choice, struct error *err)
{
    struct gpu *gpu = trial->gpu;
    struct compare_args compare = {&trial->words->differs, trial->product.out, trial->expected,
                                   PROBE_PERIOD};

    if (probe(&trial->product.out, trial, choice, err) < 0 ||
        gpu_launch(gpu, KERNEL_compare_rows, columns_launch(compare.in.pitch, choice->n_rows),
                   &compare, err) < 0 ||
        gpu_download(gpu, trial->pinned_words, trial->words, sizeof *trial->words, err) < 0 ||
        gpu_wait(gpu, err) < 0)
        return -1;
    return !trial->pinned_words->differs;
}

static bool suits(const struct product_shape *shape, int n_rows)
{
    return shape->rows < 2 * n_rows &&
           (n_rows <= 2 * shape->rows || shape->rows >= WIDEST_OWN_ROWS);
}

static int list_own(struct product_choice *out, const struct trial *trial, int n_rows)
{
    int n = 0;

    for (const struct own_kernel *own = own_kernels; own < own_kernels + ARRAY_SIZE(own_kernels);
         own++)
        if (own->shape.format == trial->product.weights.format && suits(&own->shape, n_rows))
            out[n++] = (struct product_choice){n_rows, own};
    return n;
}

static int list_library(struct product_choice *out, const struct trial *trial, int n_rows,
                        struct error *err)
{
    cublasLtMatmulAlgo_t algorithms[BLAS_MAX_ALGORITHMS];

    if (trial->product.weights.format != FORMAT_BF16)
        return 0;

    int n = blas_algorithms(algorithms, trial->blas, &trial->product, n_rows, err);

    for (int i = 0; i < n; i++)
        out[i] = (struct product_choice){n_rows, NULL, algorithms[i]};
    return n;
}

/* The first algorithm that sums as our kernels do, since most others do too; failing that, the
 * first that treats all its rows alike. Leaves its bits in trial->expected. */
static int find_baseline(struct product_choice *out, struct trial *trial, struct error *err)
{
    struct product_choice candidates[MAX_CANDIDATES];

    list_own(candidates, trial, bucket_of(1));
    if (probe(&trial->expected, trial, &candidates[0], err) < 0)
        return -1;
    *out = candidates[0];
    if (trial->product.weights.format != FORMAT_BF16)
        return 0;

    int n = list_library(candidates, trial, BASELINE_ROWS, err);

    for (int i = 0; i < 2 * n; i++) {
        *out = candidates[i % n];
        if (i >= n && probe(&trial->expected, trial, out, err) < 0)
            return -1;

        int admitted = admit(trial, out, err);

        if (admitted != 0)
            return admitted < 0 ? -1 : 0;
    }
    if (n < 0)
        return -1;
    return error_set(err, STATUS_UNAVAILABLE,
                     "cuBLASLt has no algorithm that gives every row the same bits for a matrix of "
                     "%d by %d; use --numerics exact",
                     trial->product.weights.height, trial->product.weights.width);
}

static int time_choice(double *seconds, struct trial *trial, const struct product_choice *choice,
                       struct error *err)
{
    struct product_args product = trial->product;
    int n_runs = choice->n_rows <= 2 * BASELINE_ROWS ? 8 : 2;

    /* The first run is not timed: the next are queued while it keeps the card busy. */
    for (int i = 0; i <= n_runs; i++) {
        product.weights = trial->request->weights[(i + 1) % trial->request->n_weights];
        if (product_choice_run(choice, trial->blas, product, choice->n_rows, err) < 0 ||
            (i == 0 && gpu_start_timer(trial->gpu, err) < 0))
            return -1;
    }
    if (gpu_stop_timer(seconds, trial->gpu, err) < 0)
        return -1;
    *seconds /= n_runs;
    return 0;
}

static bool is_timed(const struct trial *trial)
{
    const struct gpu_matrix *weights = &trial->product.weights;

    return (size_t)weights->height * weights->pitch >= LEAST_TIMED_WEIGHTS;
}

static bool is_baseline(const struct trial *trial, const struct product_choice *choice)
{
    return !choice->own &&
           memcmp(&choice->algorithm, &trial->baseline.algorithm, sizeof choice->algorithm) == 0;
}

/* Replaces *BEST, a choice for more rows, by the fastest that is admitted for N_ROWS. It competes
 * too: for few rows the library counts on splitting k, and has little else to offer. */
static int choose(struct product_choice *best, struct trial *trial, int n_rows, struct error *err)
{
    struct product_choice candidates[MAX_CANDIDATES];
    double least = INFINITY;
    bool first_failed = false;
    int n_own = list_own(candidates, trial, n_rows);
    int n_library = list_library(candidates + n_own, trial, n_rows, err);

    if (n_library < 0)
        return -1;

    int n = n_own + n_library;

    if (!best->own && best->n_rows > n_rows)
        candidates[n++] = *best;
    for (int i = 0; i < n && (is_timed(trial) || least == INFINITY); i++) {
        int admitted = admit(trial, &candidates[i], err);
        double seconds = 0;

        if (admitted < 0 ||
            (admitted && is_timed(trial) && time_choice(&seconds, trial, &candidates[i], err) < 0))
            return -1;
        first_failed |= i == n_own && !admitted;
        if (admitted && seconds < least) {
            least = seconds;
            *best = candidates[i];
        }
    }
    best->is_fallback = first_failed && is_baseline(trial, best);
    return 0;
}

static int choose_all(struct product_choice **out, struct trial *trial, struct error *err)
{
    int max_rows = (int)size_max(trial->request->max_rows, BASELINE_ROWS / 2);
    struct product_choice best;
    size_t capacity = 0;
    size_t n = 0;

    if (trial_open(trial, err) < 0 || find_baseline(&best, trial, err) < 0)
        return -1;
    trial->baseline = best;
    if (!is_timed(trial))
        max_rows = trial->request->max_rows;
    for (int n_rows = 0; n_rows < max_rows; n++) {
        n_rows = bucket_of(n_rows + 1);
        ARRAY_GROW(*out, capacity, n + 1);
        (*out)[n].n_rows = n_rows;
    }
    while (n-- > 0) {
        if (choose(&best, trial, (*out)[n].n_rows, err) < 0)
            return -1;
        (*out)[n] = best;
    }
    return 0;
}

int product_choices_new(struct product_choice **out, const struct blas *blas,
                        const struct product_request *request, struct error *err)
{
    struct trial trial = {.blas = blas, .gpu = blas->gpu, .request = request};
    struct product_choice *choices = NULL;
    int result = choose_all(&choices, &trial, err);

    trial_close(&trial);
    if (result < 0)
        free(choices);
    else
        *out = choices;
    return result;
}
