/* The CPU backend against the scalar reference. ALIGN_TEST_SEEDS sets how many models are tried,
 * and an argument such as "picks*" which tests run. */
#include "tests/unit/unit.h"

#include "cpu/choose.h"
#include "cpu/cpu.h"
#include "model/synthetic.h"
#include "tests/unit/trial.h"

static const char *const set_names[] = {"generic", "avx2", "avx512", "neon"};

struct subjects {
    struct subject list[ARRAY_SIZE(set_names) + 1];
    int n;
};

/* Every set that runs here, on thread counts that ROUND moves on, and the plain attention. */
static struct subjects subjects_for(int round, bool int8)
{
    static const int thread_counts[] = {1, 2, 3, 7};
    struct subjects subjects = {{{cpu_open, {.n_threads = 2, .reference_attention = true}}}, 1};

    for (size_t i = 0; i < ARRAY_SIZE(set_names); i++) {
        const struct cpu_kernels *kernels;
        int n_threads = thread_counts[(round + i) % ARRAY_SIZE(thread_counts)];

        if (kernels_choose(&kernels, set_names[i], int8, NULL) == 0)
            subjects.list[subjects.n++] =
                (struct subject){cpu_open, {.n_threads = n_threads, .kernels = set_names[i]}};
    }
#ifdef __SANITIZE_THREAD__
    /* Races lie in the loops that all sets share, and the slow sets would take minutes. */
    subjects.list[0] = (struct subject){cpu_open, {.n_threads = 3}};
    subjects.n = 1;
#endif
    return subjects;
}

/* Under both numerics. */
static void assert_model_agrees(const struct model_trial *trial, int round)
{
    struct subjects subjects = subjects_for(round, trial->int8);
    struct model_trial both = *trial;
    struct error err;

    for (int block = 0; block < 2; block++) {
        both.block = block;
        if (trial_run_model(&both, subjects.list, subjects.n, &err) < 0)
            fail_msg("%s: %s", block ? "block" : "exact", err.message);
    }
}

static struct model_trial trial_of_preset(const char *name, int n_layers, int n_tokens)
{
    struct model_trial trial = {
        .dtype = DTYPE_BF16, .kv_dtype = DTYPE_F16, .n_tokens = n_tokens, .max_rows = 4 * n_tokens};

    assert_int_equal(synthetic_preset(&trial.shape, name, n_layers, NULL), 0);
    trial.shape.tied = false;
    return trial;
}

TEST(random_models_give_the_bits_of_the_scalar_reference)
{
    for (int seed = 0; seed < trial_n_seeds(2 * SYNTHETIC_N_FAMILY_PRESETS); seed++) {
        struct model_trial trial = trial_random_model(seed);

        assert_model_agrees(&trial, seed + seed / SYNTHETIC_N_FAMILY_PRESETS);
    }
}

TEST(a_product_too_deep_for_the_cache_pauses_without_changing_a_bit)
{
    for (int round = 0; round < 4; round++) {
        struct model_trial trial = trial_of_preset("gpt2", 1, 150);

        trial.int8 = round == 3;
        trial.dtype = round % 3;
        trial.shape.n_heads = trial.shape.n_kv_heads = 1;
        trial.shape.width = trial.shape.head_dim = 67;
        trial.shape.mlp_width = trial.int8 ? 4001 : 1201;
        trial.rank = round % 2 * 5;
        trial.seed = round;
        assert_model_agrees(&trial, round);
    }
}

TEST(a_single_row_streams_any_number_of_strips_without_changing_a_bit)
{
    for (int round = 0; round < 8; round++) {
        struct model_trial trial = trial_of_preset(round < 4 ? "mistral" : "gpt2", 1, 3);

        trial.int8 = round % 4 == 3;
        trial.dtype = round % 3;
        trial.shape.n_heads = trial.shape.n_kv_heads = 1;
        trial.shape.head_dim = 16;
        trial.shape.width = trial.shape.head_dim + (round < 4 ? 201 : 0);
        trial.shape.mlp_width = 96 * (9 + round);
        trial.shape.n_vocab = 1000 + 33 * round;
        trial.max_rows = 1;
        trial.seed = round;
        assert_model_agrees(&trial, round);
    }
}

TEST(every_code_gives_the_bits_of_its_widened_weights_for_one_row_and_for_many)
{
    for (int round = 0; round < 12; round++) {
        struct model_trial trial = trial_of_preset(round % 3 ? "qwen2" : "gpt2", 1, 9);

        trial.packing = (struct packed_form){CODE_E4M3 + round % 4, 32 * (1 + round * 3 % 7),
                                             round % 4 > 1 && round > 3, round % 3};
        trial.rank = round % 3 == 1 ? 16 : 0;
        trial.shape.n_heads = trial.shape.n_kv_heads = 1;
        trial.shape.width = trial.shape.head_dim = 70 + round;
        trial.shape.mlp_width = 577 + round;
        trial.max_rows = round < 8 ? 1 + round / 4 : 30;
        trial.seed = round;
        assert_model_agrees(&trial, round);
    }
}

TEST(experts_give_the_same_bits_to_a_single_row_and_to_several_blocks_of_rows)
{
    for (int round = 0; round < 4; round++) {
        struct model_trial trial =
            trial_of_preset(round % 2 ? "gpt_oss" : "granitemoe", 1, round < 2 ? 200 : 3);

        trial.shape.experts.n = 3;
        trial.shape.experts.n_chosen = 2;
        trial.shape.experts.width = round < 2 ? 40 : 850;
        trial.int8 = round == 1;
        trial.rank = round % 3 ? 0 : 3;
        trial.seed = round;
        assert_model_agrees(&trial, round);
    }
}

TEST(layers_may_differ_in_heads_of_up_to_512)
{
    struct model_trial trial = trial_of_preset("gemma4", 0, 40);

    trial.shape.n_heads = 2;
    for (struct layer *layer = trial.shape.layers;
         layer < trial.shape.layers + trial.shape.n_layers; layer++)
        layer->head_dim = layer->kind == LAYER_FULL ? 512 : 256;
    assert_model_agrees(&trial, 0);
}

TEST(a_window_that_has_left_whole_chunks_behind_gives_the_same_bits)
{
    for (int round = 0; round < 2; round++) {
        struct model_trial trial = trial_of_preset("mistral", 1, 800);

        trial.shape.window = round ? 257 : 3;
        trial.shape.n_heads = 1 + 4 * round;
        trial.shape.n_vocab = 9;
        trial.max_rows = 40;
        assert_model_agrees(&trial, round);
    }
}

TEST(the_heads_of_published_models_give_the_same_bits)
{
    for (int i = SYNTHETIC_N_FAMILY_PRESETS; synthetic_preset_name(i); i++) {
        struct model_trial trial = trial_of_preset(synthetic_preset_name(i), 0, 20);
        struct model_shape whole = trial.shape;

        synthetic_miniature(&trial.shape, &whole);
        assert_model_agrees(&trial, i);
    }
}

TEST(picks_equal_those_of_a_sampler_that_sorts)
{
    static const int sizes[] = {1, 2, 7, 16, 33, 130, 1025, 2500, 17001};
    struct error err;

    for (int i = 0; i < (int)ARRAY_SIZE(sizes); i++) {
        struct subjects subjects = subjects_for(i, false);
        int n_picks = sizes[i] > 2000 ? 100 : 500;

        if (trial_run_picks(sizes[i], n_picks, i, subjects.list, subjects.n, &err) < 0)
            fail_msg("%s", err.message);
    }
}

TEST(a_set_of_another_architecture_is_unavailable_and_an_unknown_one_is_misuse)
{
#ifdef __aarch64__
    struct backend_options options = {.kernels = "avx2"};
#else
    struct backend_options options = {.kernels = "neon"};
#endif
    struct backend *backend;
    struct error err;

    assert_int_equal(cpu_open(&backend, &options, &err), -1);
    assert_int_equal(err.status, STATUS_UNAVAILABLE);
    assert_contains(err.message, options.kernels);
    options.kernels = "mmx";
    assert_int_equal(cpu_open(&backend, &options, &err), -1);
    assert_int_equal(err.status, STATUS_USAGE);
    options = (struct backend_options){.numerics = NUMERICS_TENSOR};
    assert_int_equal(cpu_open(&backend, &options, &err), -1);
    assert_int_equal(err.status, STATUS_UNAVAILABLE);
}

TEST(weights_that_cannot_be_read_fail_the_load_by_name)
{
    struct matrix_part part = {.fd = -1, .path = "gone.safetensors", .n_out = 100000};
    struct subject subject = {cpu_open, {.n_threads = 3}};
    struct plan plan = {0};
    struct backend *backend;
    struct error err;

    plan_add_matrix(&plan, 64, &part, 1);
    assert_int_equal(
        subject_start(&backend, &subject, &plan, &(struct backend_limits){1, 1, 1}, 1, 0, &err),
        -1);
    assert_contains(err.message, "gone.safetensors");
    backend_close(backend);
    plan_release(&plan);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_models_give_the_bits_of_the_scalar_reference),
        cmocka_unit_test(a_product_too_deep_for_the_cache_pauses_without_changing_a_bit),
        cmocka_unit_test(a_single_row_streams_any_number_of_strips_without_changing_a_bit),
        cmocka_unit_test(every_code_gives_the_bits_of_its_widened_weights_for_one_row_and_for_many),
        cmocka_unit_test(experts_give_the_same_bits_to_a_single_row_and_to_several_blocks_of_rows),
        cmocka_unit_test(layers_may_differ_in_heads_of_up_to_512),
        cmocka_unit_test(a_window_that_has_left_whole_chunks_behind_gives_the_same_bits),
        cmocka_unit_test(the_heads_of_published_models_give_the_same_bits),
        cmocka_unit_test(picks_equal_those_of_a_sampler_that_sorts),
        cmocka_unit_test(a_set_of_another_architecture_is_unavailable_and_an_unknown_one_is_misuse),
        cmocka_unit_test(weights_that_cannot_be_read_fail_the_load_by_name),
    };

    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
