/* `block` on CUDA against the scalar reference. tests/cuda-block.bats runs this again on the other
 * family of tensor cores, and ALIGN_TEST_GPU runs it on a real card. */
#include "tests/unit/unit.h"

#include "cuda/cuda.h"
#include "cuda/gpu_matrix.h"
#include "kernels/block.h"
#include "model/synthetic.h"
#include "tests/standin/load.h"
#include "tests/unit/dice.h"
#include "tests/unit/trial.h"

static const struct subject subjects[] = {
    {cuda_open, {.n_threads = 2}},
    {cuda_open, {.n_threads = 1, .reference_attention = true}},
};

static void assert_agrees(struct model_trial trial, bool with_reference_attention)
{
    struct error err;

    trial.block = true;
    if (trial_run_model(&trial, subjects, 1 + with_reference_attention, &err) < 0)
        fail_msg("%s", err.message);
}

static struct model_trial attention_trial(const char *preset, int n_heads, int head_dim,
                                          int n_tokens)
{
    struct model_trial trial = {
        .dtype = DTYPE_BF16, .kv_dtype = DTYPE_F16, .n_tokens = n_tokens, .max_rows = 70};

    assert_int_equal(synthetic_preset(&trial.shape, preset, 1, NULL), 0);
    trial.shape.n_vocab = trial.shape.mlp_width = 9;
    trial.shape.width = 16;
    trial.shape.n_heads = n_heads;
    trial.shape.n_kv_heads = 1;
    trial.shape.head_dim = head_dim;
    trial.seed = head_dim;
    return trial;
}

TEST(random_models_give_the_bits_of_the_scalar_reference)
{
    for (int seed = 0; seed < trial_n_seeds(SYNTHETIC_N_FAMILY_PRESETS); seed++)
        assert_agrees(trial_cuda_model(seed), seed % 5 == 0);
}

/* The pages start out full of NaN, and so do the ends of some drafts. */
TEST(heads_of_every_size_give_those_bits)
{
    static const int dims[] = {24, 64, 80, 128, 136, 256, 20, 512};

    for (size_t i = 0; i < ARRAY_SIZE(dims); i++)
        assert_agrees(attention_trial(i % 2 ? "gemma2" : "llama", 3 - (int)i % 3, dims[i], 40),
                      false);
}

TEST(chunks_of_keys_fold_alike_however_a_step_is_divided)
{
    static const int windows[] = {EXACT_ATTEND_CHUNK + 9, 4 * EXACT_ATTEND_CHUNK};

    for (size_t i = 0; i < ARRAY_SIZE(windows); i++) {
        struct model_trial trial =
            attention_trial("mistral", i ? 1 : 3, 16, 2 * EXACT_ATTEND_CHUNK + 40);

        trial.shape.tied = true; /* which spares filling every page with NaN */
        trial.shape.window = windows[i];
        assert_agrees(trial, i == 0);
    }
}

/* Rows of several blocks, which end within a piece. The first run has every size of product. */
TEST(packed_weights_are_rounded_as_they_are_read)
{
    static const struct packed_form forms[] = {
        {CODE_U4, 32, true, DTYPE_F16},
        {CODE_E4M3, 128, false, DTYPE_F32},
        {CODE_E2M1, 32, false, DTYPE_BF16},
        {CODE_U8, 96, false, DTYPE_BF16},
    };

    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        struct model_trial trial = attention_trial("llama", 1, 16, i == 0 ? 260 : 30);

        trial.max_rows = trial.n_tokens;
        trial.shape.tied = true;
        trial.shape.mlp_width = 2 * BLOCK_DEPTH + 38;
        trial.packing = forms[i];
        assert_agrees(trial, false);
    }
}

TEST(a_head_too_large_for_a_block_is_refused)
{
    struct model_trial trial = attention_trial("llama", 1, BLOCK_MAX_HEAD + 2, 1);
    struct error err;

    trial.block = true;
    assert_int_equal(trial_run_model(&trial, subjects, 1, &err), -1);
    assert_non_null(strstr(err.message, "2048"));
}

/* One product, kernel by kernel. The depth goes round every ring of stages, and ends in a short
 * block. */
enum {
    DEPTH = 8 * BLOCK_DEPTH + 50,
    PITCH = 8 * BLOCK_DEPTH + PITCH_STEP,
    N_OUTPUTS = 200,
    OUT_PITCH = 4 * PITCH_STEP,
    N_ROWS = 131
};

struct product_data {
    float weights[N_OUTPUTS][PITCH], in[N_ROWS][PITCH], out[N_ROWS][OUT_PITCH];
    int32_t n_rows;
};

struct product_bench {
    struct gpu gpu;
    struct product_data *host, *card;
    struct product_args args;
};

/* Most blocks have an outlier. Every other one has a norm so near its limit that the order of the
 * squares decides its step. */
static void roll_row(float *row, struct dice *dice)
{
    for (int first = 0; first < DEPTH; first += BLOCK_DEPTH) {
        int end = (int)size_min(first + BLOCK_DEPTH, DEPTH);
        double squares = 0;

        for (int k = first; k < end; k++) {
            row[k] = (dice_share(dice) - 0.5F) * (dice_one_in(dice, 60) ? 300.0F : 1.0F);
            squares += (double)row[k] * row[k];
        }
        for (int k = first; k < end && first / BLOCK_DEPTH % 2; k++)
            row[k] = (float)(row[k] * (BLOCK_NORM_LIMIT / 64 / sqrt(squares)));
    }
}

/* Returns ROWS in FORMAT on the card. The host then rounds them in the same way. */
static struct gpu_matrix make_operand(struct product_bench *bench, float (*rows)[PITCH], int n_rows,
                                      enum format format)
{
    struct convert_args convert = {gpu_matrix_shape(format, DEPTH, n_rows),
                                   gpu_matrix_shape(FORMAT_F32, DEPTH, n_rows)};

    convert.in.values = (char *)bench->card + ((char *)rows - (char *)bench->host);
    assert_int_equal(gpu_matrix_alloc(&convert.out, &bench->gpu, "a test", NULL), 0);
    assert_int_equal(
        gpu_launch(&bench->gpu, KERNEL_convert, columns_launch(PITCH, n_rows), &convert, NULL), 0);
    assert_int_equal(gpu_wait(&bench->gpu, NULL), 0);
    for (int row = 0; row < n_rows; row++) {
        for (int k = 0; k < DEPTH; k += BLOCK_DEPTH) {
            float *x = rows[row] + k;
            int n = (int)size_min(BLOCK_DEPTH, DEPTH - k);
            float step = format == FORMAT_BLOCK ? block_round_run(x, x, n, BLOCK_BF16_DIGITS) : 1;

            for (int i = 0; i < n; i++)
                x[i] = exact_from_bf16(exact_to_bf16(x[i] * step));
        }
    }
    return convert.out;
}

static void bench_open(struct product_bench *bench, enum format format)
{
    struct dice dice = {1};

    assert_int_equal(gpu_open(&bench->gpu, 0, NULL), 0);
    assert_non_null(bench->host = gpu_alloc_pinned(sizeof *bench->host, NULL));
    assert_non_null(bench->card = gpu_alloc(&bench->gpu, sizeof *bench->card, "a test", NULL));
    memset(bench->host, 0, sizeof *bench->host);
    for (int i = 0; i < N_OUTPUTS + N_ROWS; i++)
        roll_row(i < N_ROWS ? bench->host->in[i] : bench->host->weights[i - N_ROWS], &dice);
    bench->host->n_rows = N_ROWS;
    assert_int_equal(gpu_upload(&bench->gpu, bench->card, bench->host, sizeof *bench->host, NULL),
                     0);
    bench->args.weights = make_operand(bench, bench->host->weights, N_OUTPUTS, format);
    bench->args.in = make_operand(bench, bench->host->in, N_ROWS, format);
    bench->args.out = gpu_matrix_shape(FORMAT_F32, N_OUTPUTS, N_ROWS);
    bench->args.out.values = bench->card->out;
    bench->args.n_rows = &bench->card->n_rows;
}

static void bench_close(struct product_bench *bench)
{
    gpu_free_pinned(bench->host);
    gpu_close(&bench->gpu);
}

static float sum_on_cpu(const float *weights, const float *in)
{
    float sum = 0;

    for (int first = 0; first < DEPTH; first += BLOCK_DEPTH) {
        float dot = 0;

        for (int k = first; k < first + BLOCK_DEPTH && k < DEPTH; k++)
            dot = fmaf(weights[k], in[k], dot);
        sum += dot;
    }
    return sum;
}

struct shaped_kernel {
    enum kernel kernel;
    struct product_shape shape;
};

#define SHAPED_KERNEL(unused, name, ...) {KERNEL_##name, {__VA_ARGS__}},

static const struct shaped_kernel kernels[] = {PRODUCT_SHAPES(SHAPED_KERNEL, )};

/* The share of the results that are not the CPU's, in one tile of rows and the start of another. */
static double share_differing(struct product_bench *bench, const struct shaped_kernel *kernel)
{
    struct product_data *host = bench->host;
    int n_rows = (int)size_min(kernel->shape.rows + 1, N_ROWS);
    int n_differing = 0;

    assert_int_equal(gpu_zero(&bench->gpu, bench->card->out, sizeof host->out, NULL), 0);
    assert_int_equal(gpu_launch(&bench->gpu, kernel->kernel,
                                product_launch(&kernel->shape, N_OUTPUTS, n_rows), &bench->args,
                                NULL),
                     0);
    assert_int_equal(gpu_download(&bench->gpu, host->out, bench->card->out, sizeof host->out, NULL),
                     0);
    assert_int_equal(gpu_wait(&bench->gpu, NULL), 0);
    for (int row = 0; row < n_rows; row++)
        for (int n = 0; n < N_OUTPUTS; n++)
            n_differing += exact_bits(host->out[row][n]) !=
                           exact_bits(sum_on_cpu(host->weights[n], host->in[row]));
    return (double)n_differing / (n_rows * N_OUTPUTS);
}

TEST(every_shape_of_product_gives_the_bits_of_the_cpu)
{
    struct product_bench bench = {0};

    bench_open(&bench, FORMAT_BLOCK);
    for (size_t i = 0; i < ARRAY_SIZE(kernels); i++)
        if (kernels[i].shape.format == FORMAT_BLOCK && share_differing(&bench, &kernels[i]) > 0)
            fail_msg("%d outputs by %d rows", kernels[i].shape.outputs, kernels[i].shape.rows);
    bench_close(&bench);
}

TEST(plain_bf16_operands_do_not)
{
    struct product_bench bench = {0};
    const struct shaped_kernel *kernel = kernels;

    while (kernel->shape.format != FORMAT_BLOCK)
        kernel++;
    bench_open(&bench, FORMAT_BF16);
    assert_true(share_differing(&bench, kernel) > 0.5);
    bench_close(&bench);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_models_give_the_bits_of_the_scalar_reference),
        cmocka_unit_test(heads_of_every_size_give_those_bits),
        cmocka_unit_test(chunks_of_keys_fold_alike_however_a_step_is_divided),
        cmocka_unit_test(packed_weights_are_rounded_as_they_are_read),
        cmocka_unit_test(a_head_too_large_for_a_block_is_refused),
        cmocka_unit_test(every_shape_of_product_gives_the_bits_of_the_cpu),
        cmocka_unit_test(plain_bf16_operands_do_not),
    };

    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, load_stand_ins, NULL);
}
