/* The roundings of `block` against reasoning, and the CPU's kernels at the ends of their range.
 * unit/cpu.c has the whole models. */
#include "tests/unit/unit.h"

#include "base/alloc.h"
#include "cpu/choose.h"
#include "cpu/cpu.h"
#include "kernels/block.h"
#include "tests/unit/dice.h"
#include "tests/unit/scalar.h"
#include "tests/unit/trial.h"

enum {
    N_TOKENS = 40,
    N_OUTPUTS = 50,
    HEAD = 87,
    WIDTH = 3 * HEAD, /* a query, a key and a value; or two blocks and a short one */
};

TEST(a_step_is_the_least_power_of_two_that_is_enough)
{
    assert_true(block_step(4064.0F * 4064) == 1);
    assert_true(block_step(4064.0F * 4064 + 1) == 2);
    assert_true(block_step(2032.0F * 2032) == 0.5F);
    assert_true(block_value_step(1) == 0x1p-10F && block_value_step(1.001F) == 0x1p-9F);
    assert_true(block_weight_step(16352) == 1 && block_weight_step(16353) == 2);
    assert_true(block_step(0) == 0x1p-63F && block_value_step(0x1p-149F) == 0x1p-63F);
    assert_true(block_value_step(0x1p61F) == 0x1p51F && isinf(block_value_step(0x1.01p61F)));
    assert_true(isinf(block_step(INFINITY)) && isinf(block_step(NAN)) && isinf(block_step(-NAN)));
}

TEST(a_value_is_rounded_once_to_an_integer_that_its_format_holds)
{
    /* X, to 8 bits, to 11 bits. Rounding 258.6 to 259 first would then give 260. */
    static const float cases[][3] = {{0.5F, 0, 0},       {1.5F, 2, 2},       {-2.5F, -2, -2},
                                     {255.4F, 255, 255}, {257, 256, 257},    {258.6F, 258, 259},
                                     {259, 260, 259},    {2049, 2048, 2048}, {-4051, -4048, -4052}};

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_true(block_round(cases[i][0] / 4, 4, BLOCK_BF16_DIGITS) == cases[i][1]);
        assert_true(block_round(cases[i][0] / 4, 4, BLOCK_F16_DIGITS) == cases[i][2]);
    }
}

/* Equal values all round the same way, which grows a norm the most. */
TEST(rounding_never_takes_a_norm_to_the_bound)
{
    static float x[BLOCK_MAX_HEAD];

    for (int n = 1; n <= BLOCK_MAX_HEAD; n += n < BLOCK_DEPTH ? 1 : 192) {
        for (int norm = 4030; norm < 4100; norm++) {
            for (int i = 0; i < n; i++)
                x[i] = (float)norm / sqrtf((float)n);
            block_round_run(x, x, n, n <= BLOCK_DEPTH ? BLOCK_BF16_DIGITS : BLOCK_F16_DIGITS);
            assert_true((double)n * x[0] * x[0] < 0x1p24);
        }
    }
}

/* Each row is flat, at the bound, or has outliers, around a size of 2^EXPONENT. */
static void roll_rows(float *x, int n_rows, int exponent, struct dice *dice)
{
    for (int row = 0; row < n_rows; row++) {
        float size = ldexpf(1, exponent + dice_between(dice, -4, 0));

        for (int i = 0; i < WIDTH; i++, x++) {
            *x = size * (row % 3 == 1 ? 0.7015F : 2 * dice_share(dice) - 1);
            if (row % 3 == 2 && !dice_one_in(dice, 50))
                *x *= 0x1p-9F;
        }
    }
}

/* The logits are a token's row of INPUTS times WEIGHTS, or without those its attention. */
static void make_plan(struct plan *plan, const float *inputs, const float *weights, float scale)
{
    struct matrix_part table = {.data = inputs, .n_out = N_TOKENS};
    struct matrix_part matrix = {.data = weights, .n_out = N_OUTPUTS};
    int in = plan_add_buffer(plan, WIDTH, false);
    int out = plan_add_buffer(plan, weights ? N_OUTPUTS : HEAD, false);
    int picked = plan_add_buffer(plan, weights ? N_OUTPUTS : HEAD, true);
    struct op_embed embed = {plan_add_matrix(plan, WIDTH, &table, 1), PLAN_NONE};

    plan->n_vocab = N_TOKENS;
    plan->matrices[embed.table].precise = true;
    plan_add_op(plan, (struct op){OP_EMBED, PLAN_NONE, in, .embed = embed});
    if (weights) {
        struct op_matmul matmul = {plan_add_matrix(plan, WIDTH, &matrix, 1), PLAN_NONE};

        plan_add_op(plan, (struct op){OP_MATMUL, in, out, .matmul = matmul});
    } else {
        int cache = plan_add_cache(plan, (struct plan_cache){1, HEAD});
        struct op_attention attention = {cache,     PLAN_NONE,     1, PLAN_NONE, PLAN_NONE,
                                         PLAN_NONE, .scale = scale};

        plan_add_op(plan, (struct op){OP_STORE, in, PLAN_NONE, .attention = attention});
        plan_add_op(plan, (struct op){OP_ATTEND, in, out, .attention = attention});
    }
    plan_add_op(plan, (struct op){OP_GATHER, out, picked});
    plan_add_op(plan, (struct op){OP_PICK, picked, PLAN_NONE});
}

/* The last token has a broken value, and it alone must be invalid. */
static void assert_set_agrees(const struct plan *plan, const char *set)
{
    static const int32_t pages[] = {0, 1, 2};
    struct subject subject = {
        cpu_open,
        {.n_threads = 1, .kernels = set, .numerics = NUMERICS_BLOCK, .kv_dtype = DTYPE_F16}};
    size_t n = plan_n_logits(plan);
    float logits[N_TOKENS * HEAD];
    int32_t tokens[N_TOKENS];
    struct pick picks[N_TOKENS];
    struct span span = {0, N_TOKENS, 0, pages, NULL, STATE_NONE, STATE_NONE, N_TOKENS};
    struct batch batch = {N_TOKENS, 1, N_TOKENS, 0, tokens, &span, picks};
    const struct backend_limits limits = {N_TOKENS, 1, N_TOKENS, 0, N_TOKENS};
    const struct pick_result *results;
    struct backend *backend;

    for (int i = 0; i < N_TOKENS; i++) {
        tokens[i] = i;
        picks[i] = (struct pick){i, SAMPLING_GREEDY, .logits = logits + i * n};
    }

    float *expected = scalar_logits(plan, &subject.options, tokens, N_TOKENS);

    assert_int_equal(subject_start(&backend, &subject, plan, &limits, 3, 0, NULL), 0);
    assert_int_equal(backend->ops->submit(backend, &batch, NULL), 0);
    assert_int_equal(backend->ops->wait(&results, backend, NULL), 0);
    assert_memory_equal(logits, expected, (N_TOKENS - 1) * n * sizeof *logits);
    for (int i = 0; i < N_TOKENS; i++)
        assert_int_equal(results[i].token == TOKEN_INVALID, i == N_TOKENS - 1);
    backend_close(backend);
    free(expected);
}

TEST(every_set_agrees_from_the_least_step_to_the_greatest_and_shows_a_broken_value)
{
    static const char *const sets[] = {"generic", "avx2", "avx512", "neon"};
    static const float broken[] = {NAN, INFINITY, -0x1p64F};
    static float inputs[N_TOKENS * WIDTH];
    static float weights[N_OUTPUTS * WIDTH];
    struct dice dice = {1};

    for (int round = 0; round < 60; round++) {
        int exponent = 58 - round / 2 * 5;
        float scale = ldexpf(1, exponent > -55 ? -2 * exponent : 0);
        struct plan plan = {0};
        const struct cpu_kernels *kernels;

        roll_rows(inputs, N_TOKENS, exponent, &dice);
        roll_rows(weights, N_OUTPUTS, round % 4 == 1 ? exponent : dice_between(&dice, -70, 58),
                  &dice);
        inputs[N_TOKENS * WIDTH - 1 - dice_between(&dice, 0, WIDTH - 1)] = broken[round % 3];
        make_plan(&plan, inputs, round % 2 ? weights : NULL, scale);
        for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
            if (kernels_choose(&kernels, sets[i], false, NULL) == 0)
                assert_set_agrees(&plan, sets[i]);
        plan_release(&plan);
    }
}

TEST(a_head_that_is_too_wide_is_refused)
{
    struct subject subject = {cpu_open, {.numerics = NUMERICS_BLOCK, .kv_dtype = DTYPE_F16}};
    struct plan plan = {0};
    struct backend *backend;
    struct error err;

    plan_add_cache(&plan, (struct plan_cache){1, BLOCK_MAX_HEAD + 1});
    assert_int_equal(
        subject_start(&backend, &subject, &plan, &(struct backend_limits){1, 1, 1}, 1, 0, &err),
        -1);
    assert_contains(err.message, "heads of up to 2048");
    backend_close(backend);
    plan_release(&plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_is_the_least_power_of_two_that_is_enough),
        cmocka_unit_test(a_value_is_rounded_once_to_an_integer_that_its_format_holds),
        cmocka_unit_test(rounding_never_takes_a_norm_to_the_bound),
        cmocka_unit_test(
            every_set_agrees_from_the_least_step_to_the_greatest_and_shows_a_broken_value),
        cmocka_unit_test(a_head_that_is_too_wide_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
