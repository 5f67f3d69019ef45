/* The arithmetic of kernels/ against libm in double, and against its own definitions. */
#include "tests/unit/unit.h"

#include "kernels/cpu/vec.h"
#include "kernels/sample.h"
#include "tests/unit/dice.h"

enum {
    N_POINTS = 200000
};

static void assert_near(double got, double wanted, double tolerance, double x)
{
    if (!(fabs(got - wanted) <= tolerance))
        fail_msg("at %.9g: %.9g, expected %.9g within %.3g", x, got, wanted, tolerance);
}

static void assert_follows(float (*ours)(float), double (*theirs)(double), double low, double high,
                           double relative)
{
    for (int i = 0; i <= N_POINTS; i++) {
        float x = (float)(low + (high - low) * i / N_POINTS);

        assert_near(ours(x), theirs(x), relative * fabs(theirs(x)) + 1e-30, x);
    }
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double silu(double x)
{
    return x * sigmoid(x);
}

static double softplus(double x)
{
    return log1p(exp(x));
}

TEST(functions_are_within_a_few_roundings_of_double)
{
    assert_follows(exact_exp, exp, EXACT_EXP_MIN, EXACT_EXP_MAX, 3e-7);
    assert_follows(exact_log, log, 1e-3, 4, 3e-7);
    assert_follows(exact_log, log, 4, 1e38, 3e-7);
    assert_follows(exact_log1p, log1p, -0.999, 3, 5e-7);
    assert_follows(exact_log1p, log1p, -1e-6, 1e-6, 3e-7);
    assert_follows(exact_sigmoid, sigmoid, -200, 200, 5e-7);
    assert_follows(exact_silu, silu, -200, 200, 5e-7);
    assert_follows(exact_softplus, softplus, -200, 200, 8e-7);
    assert_follows(exact_tanh, tanh, -50, 50, 6e-7);
    assert_follows(exact_tanh, tanh, -0.5, 0.5, 6e-7);
    for (int i = -12000; i <= 12000; i++) {
        double x = (float)i / 1000;
        double wanted = x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));

        assert_near(exact_gelu((float)x), wanted, 3e-7 * fabs(x), x);
        assert_near(exact_gelu_erf((float)x), x / 2 * (1 + erf(x / M_SQRT2)), 4e-7 * fabs(x), x);
    }
}

TEST(exp_is_exact_at_zero_and_total_at_its_ends)
{
    assert_true(exact_exp(0) == 1 && exact_log(1) == 0);
    assert_true(exact_exp(-INFINITY) == 0 && exact_exp(-87.5F) == 0);
    assert_true(exact_exp(INFINITY) == INFINITY && exact_exp(88.5F) == INFINITY);
    assert_true(isnan(exact_exp(NAN)));
}

TEST(caps_and_clamps_hold_any_size_and_keep_a_nan)
{
    assert_true(exact_soft_cap(INFINITY, 30) == 30 && exact_soft_cap(-FLT_MAX, 30) == -30);
    assert_true(exact_gelu_erf(FLT_MAX) == FLT_MAX && exact_gelu_erf(-FLT_MAX) == 0);
    assert_near(exact_clamped_swiglu(9, -9, 1.702F, 7), 7 * sigmoid(1.702 * 7) * -6, 1e-5, 9);
    assert_near(exact_clamped_swiglu(-9, 9, 1.702F, 7), -9 * sigmoid(1.702 * -9) * 8, 1e-10, -9);
    assert_true(isnan(exact_soft_cap(NAN, 30)) && isnan(exact_gelu_erf(NAN)));
    assert_true(isnan(exact_clamped_swiglu(NAN, 0, 1, 7)));
    assert_true(isnan(exact_clamped_swiglu(0, NAN, 1, 7)));
}

TEST(rotations_hold_at_the_longest_context)
{
    struct dice dice = {1};

    for (int i = 0; i < N_POINTS; i++) {
        int position = dice_between(&dice, 0, i % 2 ? 1 << 24 : 4096);
        float frequency = dice_share(&dice);
        double angle = (float)position * frequency;
        float cosine;
        float sine;

        exact_rotation(&cosine, &sine, position, frequency, 2);
        assert_near(cosine, 2 * cos(angle), 1.3e-7, angle);
        assert_near(sine, 2 * sin(angle), 1.3e-7, angle);
    }
}

/* Every finite value from 0 up to LAST, and both sides of the middle between it and the next. */
static void assert_rounds_to_even(uint16_t (*narrow)(float), float (*widen)(uint16_t), int last)
{
    for (int bits = 0; bits < last; bits++) {
        float middle = widen(bits) / 2 + widen(bits + 1) / 2;

        assert_int_equal(narrow(widen(bits)), bits);
        assert_int_equal(narrow(-widen(bits)), bits | 0x8000);
        assert_int_equal(narrow(nextafterf(middle, 0)), bits);
        assert_int_equal(narrow(middle), bits + bits % 2);
        assert_int_equal(narrow(nextafterf(middle, INFINITY)), bits + 1);
    }
    assert_true(isnan(widen(narrow(NAN))) && isinf(widen(narrow(FLT_MAX))));
}

TEST(halves_widen_exactly_and_round_to_even)
{
    for (int bits = 0; bits < 0x7c00; bits++) {
        int exponent = bits >> 10;
        double wanted = exponent ? ldexp(1024 + bits % 1024, exponent - 25) : ldexp(bits, -24);

        assert_true(exact_from_f16(bits) == wanted);
    }
    assert_rounds_to_even(exact_to_f16, exact_from_f16, 0x7bff);
    assert_rounds_to_even(exact_to_bf16, exact_from_bf16, 0x7f7f);
    assert_int_equal(exact_to_f16(65519.99F), 0x7bff);
    assert_int_equal(exact_to_f16(65520), 0x7c00);
}

static void assert_fuses(float a, float b, float c)
{
    float got = vec_fma(vec_splat(a), vec_splat(b), vec_splat(c))[1];
    float wanted = fmaf(a, b, c);

    if (exact_bits(got) != exact_bits(wanted) && !(isnan(got) && isnan(wanted)))
        fail_msg("%a * %a + %a gave %a, not %a", a, b, c, got, wanted);
}

TEST(the_generic_multiply_add_rounds_once)
{
    struct dice dice = {2};

    /* Sums a hair off the middle between two floats, normal or not, which a double puts on it. */
    for (int exponent = -149; exponent < 100; exponent++) {
        float a = ldexpf(1 + 0x1p-23F, exponent / 2);
        float b = ldexpf(1 - 0x1p-23F, exponent - exponent / 2 - 1);

        for (int i = 0; i < 4; i++) {
            float c = ldexpf((exponent == -149 ? 0x1p20F : 0x1p23F) + (float)i, exponent);

            assert_fuses(a, b, c);
            assert_fuses(-a, b, c);
        }
    }
    for (int i = 0; i < N_POINTS; i++) {
        uint64_t bits = dice_bits(&dice);
        float a = exact_from_bits((uint32_t)bits);
        float b = exact_from_bits((uint32_t)(bits >> 32) & (i % 2 ? ~0U : 0xffff0000U));

        assert_fuses(a, b, a * b * (4 * dice_share(&dice) - 2));
    }
}

TEST(a_quantized_value_is_within_half_a_step_and_never_minus_128)
{
    struct dice dice = {3};
    int8_t integers[QUANT_GROUP];
    float x[QUANT_GROUP];

    for (int round = 0; round < 5000; round++) {
        int exponent = dice_between(&dice, -90, 120);
        int largest = 0;

        for (int i = 0; i < QUANT_GROUP; i++)
            x[i] = ldexpf(2 * dice_share(&dice) - 1, exponent);

        double scale = exact_from_bf16(quant_group(integers, x, QUANT_GROUP));

        for (int i = 0; i < QUANT_GROUP; i++) {
            assert_near(integers[i] * scale, x[i], 0.50001 * scale, x[i]);
            largest = abs(integers[i]) > largest ? abs(integers[i]) : largest;
        }
        assert_in_range(largest, 126, 127);
    }
    x[5] = INFINITY;
    assert_true(isnan(exact_from_bf16(quant_group(integers, x, QUANT_GROUP))));
    assert_memory_equal(integers, (int8_t[QUANT_GROUP]){0}, sizeof integers);
}

TEST(noise_is_gumbel_and_keeps_its_stated_bounds)
{
    struct dice dice = {4};

    for (int i = 0; i < N_POINTS; i++) {
        uint32_t bits = (uint32_t)dice_bits(&dice) >> i % 32;
        double v = (float)(((bits >> 1) + 0.5) / 0x1p31);

        if (v < 0.999)
            assert_near(noise_gumbel(bits), -log(-log1p(-v)), 2e-5, v);
    }
    for (uint32_t i = 0; i < 1000; i++)
        assert_true(noise_gumbel(i) < NOISE_GUMBEL_MAX && noise_gumbel(~i) > NOISE_GUMBEL_MIN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_are_within_a_few_roundings_of_double),
        cmocka_unit_test(exp_is_exact_at_zero_and_total_at_its_ends),
        cmocka_unit_test(caps_and_clamps_hold_any_size_and_keep_a_nan),
        cmocka_unit_test(rotations_hold_at_the_longest_context),
        cmocka_unit_test(halves_widen_exactly_and_round_to_even),
        cmocka_unit_test(the_generic_multiply_add_rounds_once),
        cmocka_unit_test(a_quantized_value_is_within_half_a_step_and_never_minus_128),
        cmocka_unit_test(noise_is_gumbel_and_keeps_its_stated_bounds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
