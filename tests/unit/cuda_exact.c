/* The exact CUDA kernels against the scalar reference, at odd sizes and with every sampler setting.
 * ALIGN_TEST_GPU runs them on a real card, and ALIGN_TEST_SEEDS sets how many models are tried. */
#include "tests/unit/unit.h"

#include "cuda/cuda.h"
#include "kernels/cuda/attend_args.h"
#include "model/synthetic.h"
#include "tests/standin/load.h"
#include "tests/unit/scalar.h"
#include "tests/unit/trial.h"

static const struct subject subjects[] = {
    {cuda_open, {.n_threads = 2}},
    {cuda_open, {.n_threads = 1, .reference_attention = true}},
};

static void assert_agrees(struct model_trial trial, bool with_reference_attention)
{
    struct error err;

    if (trial_run_model(&trial, subjects, 1 + with_reference_attention, &err) < 0)
        fail_msg("%s", err.message);
}

/* Tied, which spares the steps that fill every page with NaN: the stand-in's start out so. */
static struct model_trial narrow_trial(const char *preset, int n_tokens, int max_rows)
{
    struct model_trial trial = {
        .dtype = DTYPE_BF16, .kv_dtype = DTYPE_F16, .n_tokens = n_tokens, .max_rows = max_rows};

    assert_int_equal(synthetic_preset(&trial.shape, preset, 1, NULL), 0);
    trial.shape.tied = true;
    trial.shape.n_vocab = 9;
    trial.shape.n_heads = trial.shape.n_kv_heads = 1;
    return trial;
}

TEST(random_models_give_the_bits_of_the_scalar_reference)
{
    for (int seed = 0; seed < trial_n_seeds(SYNTHETIC_N_FAMILY_PRESETS); seed++)
        assert_agrees(trial_cuda_model(seed), seed % 5 == 0);
}

TEST(every_tile_of_a_product_goes_round_its_stages_in_every_format)
{
    for (enum dtype dtype = DTYPE_F32; dtype <= DTYPE_BF16; dtype++) {
        struct model_trial trial = narrow_trial("gpt2", 250, 256);

        trial.dtype = dtype;
        trial.shape.width = trial.shape.head_dim = 13;
        trial.shape.mlp_width = 651;
        trial.seed = dtype;
        assert_agrees(trial, false);
    }
}

TEST(rows_wider_than_a_block_give_the_same_bits)
{
    for (int int8 = 0; int8 < 2; int8++) {
        struct model_trial trial = narrow_trial("llama", 5, 8);

        trial.int8 = int8;
        trial.shape.mlp_width = 4 * ROW_THREADS + 4 + int8;
        assert_agrees(trial, false);
        trial.shape.mlp_width = 5;
        trial.shape.width = 4 * ROW_THREADS + 70;
        assert_agrees(trial, false);
    }
}

TEST(chunks_of_keys_fold_alike_in_one_block_and_across_blocks)
{
    static const int windows[] = {EXACT_ATTEND_CHUNK + 1, 4 * EXACT_ATTEND_CHUNK};

    for (size_t i = 0; i < ARRAY_SIZE(windows); i++) {
        struct model_trial trial = narrow_trial("mistral", 2 * EXACT_ATTEND_CHUNK + 40, 70);

        trial.kv_dtype = i ? DTYPE_F32 : DTYPE_F16;
        trial.shape.window = windows[i];
        trial.shape.n_heads = i ? 1 : ATTEND_QUERY_STEP + 1;
        assert_agrees(trial, i == 0);
    }
}

TEST(the_heads_of_published_models_give_the_same_bits)
{
    for (int i = SYNTHETIC_N_FAMILY_PRESETS; synthetic_preset_name(i); i++) {
        struct model_trial trial = narrow_trial("llama", 20, 40);
        struct model_shape whole;

        assert_int_equal(synthetic_preset(&whole, synthetic_preset_name(i), 0, NULL), 0);
        synthetic_miniature(&trial.shape, &whole);
        assert_agrees(trial, false);
    }
}

TEST(the_largest_recurrence_gives_the_same_bits)
{
    struct model_trial trial = narrow_trial("qwen3_5", 3 * RECUR_TOKENS, 64);

    trial.shape.recurrence =
        (struct plan_recurrence){0, 1, 1, MAX_KEY_DIM, MAX_VALUE_DIM, MAX_TAPS};
    assert_agrees(trial, false);
}

TEST(picks_equal_those_of_a_sampler_that_sorts)
{
    static const int sizes[] = {1, 2, 7, 130, 1025, 5001, 70001};
    int scale = getenv("ALIGN_TEST_GPU") ? 10 : 1;
    struct error err;

    for (int i = 0; i < (int)ARRAY_SIZE(sizes); i++)
        if (trial_run_picks(sizes[i], scale * (sizes[i] > 10000 ? 21 : 150), i, subjects, 1, &err) <
            0)
            fail_msg("%s", err.message);
}

TEST(a_top_list_may_hold_the_whole_vocabulary)
{
    enum {
        N_VOCAB = 2100
    };
    static float logits[N_VOCAB];
    static struct top_logprob expected[N_VOCAB];
    const int32_t zero = 0;
    struct span span = {0, 1, 0, &zero, NULL, STATE_NONE, STATE_NONE, 1};
    struct pick pick = {.sampling = SAMPLING_GREEDY, .want_logprob = true, .n_top = N_VOCAB};
    struct subject subject = {cuda_open, {.kv_dtype = DTYPE_F16}};
    const struct pick_result *result;
    struct backend *gpu;
    struct plan plan;

    for (int id = 0; id < N_VOCAB; id++) /* with ties, also between 0 and -0 */
        logits[id] = (float)(id * 37 % 101) * (id % 3 ? 0.25F : -0.25F);
    trial_plan_of_logits(&plan, logits, 1, N_VOCAB);
    scalar_pick(expected, logits, N_VOCAB, &pick, NULL);
    assert_int_equal(subject_start(&gpu, &subject, &plan,
                                   &(struct backend_limits){1, 1, 1, N_VOCAB, 1}, 1, 0, NULL),
                     0);
    assert_int_equal(gpu->ops->submit(gpu, &(struct batch){1, 1, 1, 0, &zero, &span, &pick}, NULL),
                     0);
    assert_int_equal(gpu->ops->wait(&result, gpu, NULL), 0);
    assert_memory_equal(result->top, expected, sizeof expected);
    backend_close(gpu);
    plan_release(&plan);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_models_give_the_bits_of_the_scalar_reference),
        cmocka_unit_test(every_tile_of_a_product_goes_round_its_stages_in_every_format),
        cmocka_unit_test(rows_wider_than_a_block_give_the_same_bits),
        cmocka_unit_test(chunks_of_keys_fold_alike_in_one_block_and_across_blocks),
        cmocka_unit_test(the_heads_of_published_models_give_the_same_bits),
        cmocka_unit_test(the_largest_recurrence_gives_the_same_bits),
        cmocka_unit_test(picks_equal_those_of_a_sampler_that_sorts),
        cmocka_unit_test(a_top_list_may_hold_the_whole_vocabulary),
    };

    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, load_stand_ins, NULL);
}
