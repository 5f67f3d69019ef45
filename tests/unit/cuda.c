/* The CUDA backend against the CPU, and against itself under other schedules. It runs on the
 * stand-in driver, or with ALIGN_TEST_GPU set on the real one, which adds the published shapes.
 * An argument is a pattern for the tests to run. */
#include "tests/unit/unit.h"

#include "cuda/cuda.h"
#include "tests/standin/load.h"
#include "tests/unit/cuda_models.h"
#include "tests/unit/transcript.h"

static const struct backend_options exact = {.kv_dtype = DTYPE_F16};
static const struct backend_options tensor = {.numerics = NUMERICS_TENSOR, .kv_dtype = DTYPE_F16};

static const int short_lengths[] = {1, 21, 40};
static const int wide_lengths[] = {1, 21, 120};
static const int long_lengths[] = {3, 259}; /* decoding crosses into a second chunk of keys */
static const int real_lengths[] = {1,  2,  17, 33, 64, 65, 130, 259, 515, 1100, 9, 10, 11, 12,
                                   13, 14, 15, 16, 18, 19, 20,  21,  22,  23,   8, 7,  24, 25,
                                   26, 27, 28, 29, 30, 31, 32,  34,  35,  36,   6, 5};

#define LENGTHS(array) ARRAY_SIZE(array), array

static struct backend_options with_int8(struct backend_options options)
{
    options.int8 = true;
    return options;
}

/* Every STEP-th of them. The formats of weights take turns. */
static void check_families(struct backend_options options, int step)
{
    for (int i = 0; i < SYNTHETIC_N_FAMILY_PRESETS; i += step)
        check_model(options, preset(synthetic_preset_name(i), 0), i % 3, LENGTHS(short_lengths));
}

TEST(exact_rows_are_the_cpus_in_every_family)
{
    check_families(exact, 1);
}

TEST(exact_int8_rows_are_the_cpus)
{
    check_families(with_int8(exact), 2);
}

TEST(tensor_rows_ignore_the_schedule_in_every_family)
{
    check_families(tensor, 1);
}

TEST(tensor_int8_rows_ignore_the_schedule)
{
    check_model(with_int8(tensor), preset("qwen2", 0), DTYPE_BF16, LENGTHS(short_lengths));
}

TEST(f32_pages_and_reference_attention_work_under_both_numerics)
{
    for (int i = 0; i < 4; i++) {
        struct backend_options options = i % 2 ? tensor : exact;

        options.kv_dtype = i < 2 ? DTYPE_F32 : DTYPE_F16;
        options.reference_attention = i >= 2;
        check_model(options, preset("mistral", 1), DTYPE_BF16, LENGTHS(short_lengths));
    }
}

TEST(splitting_a_long_context_changes_no_bit)
{
    check_model(exact, heads(2, 1, 16, 0), DTYPE_BF16, LENGTHS(long_lengths));
    check_model(tensor, heads(3, 1, 16, 0), DTYPE_BF16, LENGTHS(long_lengths));
    check_model(tensor, heads(2, 2, 16, 37), DTYPE_BF16, LENGTHS(long_lengths));
}

/* The full layer decides the tiles, so the windowed one meets a segment that it cannot see. */
TEST(splitting_serves_layers_with_different_windows)
{
    struct model_shape shape = heads(1, 1, 16, 2);

    shape.layers[shape.n_layers++] = (struct layer){LAYER_FULL};
    check_model(tensor, shape, DTYPE_BF16, 1, long_lengths + 1);
}

TEST(tensor_attention_takes_heads_of_any_size)
{
    const int sizes[] = {10, 80, 128, 256};

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
        check_model(tensor, heads(2, 1, sizes[i], 0), DTYPE_BF16, LENGTHS(short_lengths));
}

TEST(layers_may_differ_in_their_heads_and_borrow_keys)
{
    check_model(tensor, gemma4_heads(8, 16), DTYPE_BF16, LENGTHS(short_lengths));
    check_model(tensor, gemma4_heads(256, 512), DTYPE_BF16, 2, short_lengths);
    check_model(exact, gemma4_heads(256, 512), DTYPE_BF16, 2, short_lengths);
}

TEST(caps_and_sinks_survive_the_splitting_of_a_long_context)
{
    struct model_shape shape = experts(1, 1);

    shape.n_heads = 2;
    shape.n_kv_heads = 1;
    shape.head_dim = shape.rope.n_rotary = 16;
    shape.score_cap = 1;
    shape.window = 5;
    check_model(tensor, shape, DTYPE_BF16, LENGTHS(long_lengths));
    check_model(exact, shape, DTYPE_BF16, LENGTHS(long_lengths));
}

/* Enough k to go round the ring of stages. */
TEST(wide_matrices_keep_their_bits)
{
    struct model_shape shape = preset("llama", 1);

    shape.mlp_width = 2200;
    check_model(tensor, shape, DTYPE_BF16, 2, short_lengths);
    check_model(with_int8(exact), shape, DTYPE_BF16, 2, short_lengths);
}

static const struct packed_form packed_forms[] = {
    {CODE_E4M3, 128, false, DTYPE_F32}, {CODE_E2M1, 32, false, DTYPE_BF16},
    {CODE_U8, 96, true, DTYPE_F16},     {CODE_U4, 64, true, DTYPE_BF16},
    {CODE_U4, 1024, false, DTYPE_F32},
};

/* The steps of the schedules reach every size of tile, and the widths are no multiple of one. */
TEST(packed_weights_keep_their_bits_in_every_form)
{
    struct model_shape shape = preset("qwen2", 1);

    shape.mlp_width = 533;
    for (size_t i = 0; i < ARRAY_SIZE(packed_forms); i++) {
        int n_sequences = i % 2 ? 2 : 3;

        check_forms(exact, shape, &packed_forms[i], 0, n_sequences, wide_lengths);
        check_forms(tensor, shape, &packed_forms[i], 0, n_sequences, wide_lengths);
    }
}

TEST(a_packed_matrix_may_be_loaded_in_several_pieces)
{
    struct model_shape shape = preset("qwen2", 1);

    shape.n_vocab = 16500; /* rows of 512 bytes as f32, in pieces of 8 MiB */
    check_forms(exact, shape, &packed_forms[3], 0, 1, short_lengths);
}

TEST(adapters_keep_their_bits_on_plain_packed_and_int8_weights)
{
    for (int i = 0; i < 6; i++) {
        struct backend_options options = i % 2 ? tensor : exact;

        options.int8 = i >= 4;
        check_forms(options, preset("qwen2", 1), i >= 2 ? &packed_forms[i - 2] : NULL,
                    3 + 27 * (i / 2), LENGTHS(short_lengths));
    }
}

/* Under both numerics. */
static void check_experts(struct model_shape shape, const struct packed_form *form, bool int8,
                          const int *lengths)
{
    for (int i = 0; i < 2; i++) {
        struct backend_options options = i ? tensor : exact;

        options.int8 = int8;
        check_forms(options, shape, form, form ? 6 : 0, 3, lengths);
    }
}

/* The steps reach every size of tile, with several tiles to an expert. */
TEST(a_tokens_experts_ignore_the_other_tokens)
{
    check_experts(experts(2, 2), NULL, false, wide_lengths);
    check_experts(experts(3, 2), NULL, true, wide_lengths);
    check_experts(experts(3, 1), NULL, false, short_lengths);
    check_experts(experts(70, 3), NULL, false, short_lengths);
}

/* The CPU gives a tie to the lowest number. Experts 1 to 36 share one row of the router. */
TEST(a_router_breaks_ties_as_the_cpu_does)
{
    struct model_shape shape = preset("olmoe", 1);
    struct synthetic *model = synthetic_new(&shape, DTYPE_F32, 1);
    const struct op *op = model->plan.ops;

    while (op[1].kind != OP_ROUTE)
        op++;

    const struct matrix *router = &model->plan.matrices[op->matmul.matrix];
    float *weights = (float *)router->parts[0].data;

    for (int i = 2 * router->n_in; i < router->n_out * router->n_in; i++)
        weights[i] = weights[i - router->n_in];
    check_synthetic(&exact, model, 2, short_lengths);
}

TEST(experts_may_be_packed_and_adapted)
{
    check_experts(experts(2, 2), &packed_forms[1], false, wide_lengths);
    check_experts(experts(5, 1), &packed_forms[3], false, short_lengths);
    check_experts(experts(3, 3), &packed_forms[0], true, short_lengths);
}

TEST(a_classifier_has_logits_of_its_own_width)
{
    struct model_shape shape = preset("llama", 1);

    shape.n_labels = 7;
    check_model(with_int8(exact), shape, DTYPE_BF16, LENGTHS(short_lengths));
    shape.n_labels = 70;
    check_model(tensor, shape, DTYPE_BF16, LENGTHS(short_lengths));
}

/* Gemma 4's heads, and gpt-oss's experts, fewer of them, with its attention. */
static void check_published_features(struct backend_options options)
{
    struct model_shape gemma = gemma4_heads(256, 512);
    struct model_shape oss = experts(8, 4);

    gemma.width = 1536;
    gemma.window = 512;
    check_model(options, gemma, DTYPE_BF16, LENGTHS(real_lengths));
    oss.width = oss.experts.width = 2880;
    oss.n_heads = 64;
    oss.n_kv_heads = 8;
    oss.head_dim = oss.rope.n_rotary = 64;
    oss.window = 128;
    check_forms(options, oss, &packed_forms[1], 0, LENGTHS(real_lengths));
    check_forms(options, preset("smollm2-135m", 1), &packed_forms[0], 16, LENGTHS(real_lengths));
    check_forms(options, preset("mistral-7b", 1), &packed_forms[3], 16, LENGTHS(real_lengths));
}

static void check_published_shapes(struct backend_options options)
{
    if (!getenv("ALIGN_TEST_GPU")) {
        print_message("too large for the stand-in; set ALIGN_TEST_GPU on a host with a GPU\n");
        skip();
    }
    check_published_features(options);
    for (int i = SYNTHETIC_N_FAMILY_PRESETS; synthetic_preset_name(i); i++) {
        struct model_shape shape = preset(synthetic_preset_name(i), 0);

        shape.n_layers = shape.layers[0].kind == LAYER_RECURRENT ? 4 : 1;
        check_model(options, shape, DTYPE_BF16, LENGTHS(real_lengths));
    }
}

TEST(published_shapes_under_exact)
{
    check_published_shapes(exact);
}

TEST(published_shapes_under_exact_int8)
{
    check_published_shapes(with_int8(exact));
}

TEST(published_shapes_under_tensor)
{
    check_published_shapes(tensor);
}

/* Two steps of one sequence. The second takes its token from the first, on the card or by way of
 * the host. Returns the log-probability of the second pick. */
static float run_two_steps(struct backend *gpu, bool overlapped)
{
    const int32_t page = 0;
    int32_t token = 9;
    struct span span = {.n_rows = 1, .pages = &page, .state_in = STATE_NONE, .n_settled = 1};
    struct pick pick = {.sampling = SAMPLING_GREEDY, .want_logprob = true, .target = TARGET_PICKED};
    struct batch batch = {1, 1, 1, 0, &token, &span, &pick};
    const struct pick_result *result;

    assert_int_equal(gpu->ops->submit(gpu, &batch, NULL), 0);
    if (!overlapped)
        assert_int_equal(gpu->ops->wait(&result, gpu, NULL), 0);
    token = overlapped ? TOKEN_FROM_PICK(0) : result->token;
    span.position = 1;
    assert_int_equal(gpu->ops->submit(gpu, &batch, NULL), 0);
    for (int i = 0; i < 1 + overlapped; i++)
        assert_int_equal(gpu->ops->wait(&result, gpu, NULL), 0);
    return result->logprob;
}

static struct backend *open_small(struct synthetic **model, const struct backend_options *options)
{
    struct model_shape shape = preset("llama", 1);

    *model = synthetic_new(&shape, DTYPE_BF16, 1);
    return transcript_open(cuda_open, options,
                           &(struct script){&(*model)->plan, LENGTHS(short_lengths), 1}, 8);
}

TEST(a_step_can_take_its_token_from_the_one_in_flight)
{
    struct synthetic *model;
    struct backend *gpu = open_small(&model, &tensor);

    assert_int_equal(gpu->info.max_in_flight, 2);
    assert_true(run_two_steps(gpu, true) == run_two_steps(gpu, false));
    backend_close(gpu);
    synthetic_free(model);
}

TEST(a_step_may_outgrow_its_tables_while_another_is_in_flight)
{
    enum {
        N_LISTED = 200000
    };
    struct synthetic *model;
    struct backend *gpu = open_small(&model, &exact);
    struct adjustment *list = xcalloc(N_LISTED, sizeof *list);
    const int32_t zero = 0;
    struct span span = {.n_rows = 1, .pages = &zero, .state_in = STATE_NONE, .n_settled = 1};
    struct pick pick = {.sampling = SAMPLING_GREEDY};
    struct batch batch = {1, 1, 1, 0, &zero, &span, &pick, list};
    const struct pick_result *result;

    assert_int_equal(gpu->ops->submit(gpu, &batch, NULL), 0);
    assert_int_equal(gpu->ops->wait(&result, gpu, NULL), 0);

    int32_t best = result->token;

    assert_int_equal(gpu->ops->submit(gpu, &batch, NULL), 0);
    list[N_LISTED - 1] = (struct adjustment){best, ADJUSTMENT_BAN};
    pick.first_adjustment = N_LISTED - 1;
    pick.n_adjustments = 1;
    batch.n_adjustments = N_LISTED;
    assert_int_equal(gpu->ops->submit(gpu, &batch, NULL), 0);
    assert_int_equal(gpu->ops->wait(&result, gpu, NULL), 0);
    assert_int_equal(result->token, best);
    assert_int_equal(gpu->ops->wait(&result, gpu, NULL), 0);
    assert_true(result->token >= 0 && result->token != best);
    backend_close(gpu);
    synthetic_free(model);
    free(list);
}

TEST(the_profile_and_the_ceilings_are_measured)
{
    for (enum numerics numerics = 0; numerics <= NUMERICS_BLOCK; numerics++) {
        struct backend_options options = exact;
        struct backend_ceilings ceilings;
        struct synthetic *model;

        options.numerics = numerics;
        options.profile = true;

        struct backend *gpu = open_small(&model, &options);

        run_two_steps(gpu, true);
        assert_true(gpu->op_seconds[OP_MATMUL] > 0 && gpu->op_seconds[OP_RECUR] == 0);
        assert_int_equal(gpu->ops->measure(&ceilings, gpu, NULL), 0);
        assert_true(ceilings.bytes_per_s > 0 && ceilings.bytes_per_s < 1e14);
        assert_true(ceilings.flops_per_s > 0 && ceilings.flops_per_s < 1e17);
        backend_close(gpu);
        synthetic_free(model);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exact_rows_are_the_cpus_in_every_family),
        cmocka_unit_test(exact_int8_rows_are_the_cpus),
        cmocka_unit_test(tensor_rows_ignore_the_schedule_in_every_family),
        cmocka_unit_test(tensor_int8_rows_ignore_the_schedule),
        cmocka_unit_test(f32_pages_and_reference_attention_work_under_both_numerics),
        cmocka_unit_test(splitting_a_long_context_changes_no_bit),
        cmocka_unit_test(splitting_serves_layers_with_different_windows),
        cmocka_unit_test(tensor_attention_takes_heads_of_any_size),
        cmocka_unit_test(wide_matrices_keep_their_bits),
        cmocka_unit_test(packed_weights_keep_their_bits_in_every_form),
        cmocka_unit_test(a_packed_matrix_may_be_loaded_in_several_pieces),
        cmocka_unit_test(adapters_keep_their_bits_on_plain_packed_and_int8_weights),
        cmocka_unit_test(a_tokens_experts_ignore_the_other_tokens),
        cmocka_unit_test(a_router_breaks_ties_as_the_cpu_does),
        cmocka_unit_test(experts_may_be_packed_and_adapted),
        cmocka_unit_test(a_classifier_has_logits_of_its_own_width),
        cmocka_unit_test(layers_may_differ_in_their_heads_and_borrow_keys),
        cmocka_unit_test(caps_and_sinks_survive_the_splitting_of_a_long_context),
        cmocka_unit_test(a_step_can_take_its_token_from_the_one_in_flight),
        cmocka_unit_test(a_step_may_outgrow_its_tables_while_another_is_in_flight),
        cmocka_unit_test(the_profile_and_the_ceilings_are_measured),
        cmocka_unit_test(published_shapes_under_exact),
        cmocka_unit_test(published_shapes_under_exact_int8),
        cmocka_unit_test(published_shapes_under_tensor),
    };

    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, load_stand_ins, NULL);
}
