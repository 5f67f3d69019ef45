/* Matrices as they are stored, and as checkpoints give them to a backend. */
#include "tests/unit/unit.h"

#include <math.h>

#include "model/model.h"

TEST(codes_have_the_values_of_their_formats)
{
    static const float fp4[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};

    for (unsigned bits = 0; bits < 8; bits++) {
        assert_true(code_value(CODE_E2M1, bits) == fp4[bits]);
        assert_true(code_value(CODE_E2M1, bits | 8) == -fp4[bits]);
    }
    for (int bits = 0; bits < 0x7f; bits++) {
        float size =
            bits < 8 ? ldexpf((float)bits, -9) : ldexpf((float)(8 + bits % 8), bits / 8 - 10);

        assert_true(code_value(CODE_E4M3, (unsigned)bits) == size);
        assert_true(code_value(CODE_E4M3, (unsigned)bits | 0x80) == -size);
    }
    assert_true(code_value(CODE_E4M3, 0x7e) == 448);
}

TEST(parts_may_be_views_scaled_narrow_or_absent)
{
    static const float stored[2][5] = {{1, 2, 3, 4, 5}, {6, 7, 8, 9, 10}};
    static const float wanted[4][3] = {{2, 7, 0}, {4, 9, 0}, {0, 0, 0}, {0, 10, 20}};
    struct matrix_part whole = {.data = stored, .n_out = 5, .transposed = true, .n_in = 2};
    struct matrix_part parts[] = {
        matrix_part_view(whole, 1, 2, 1),
        {.is_zero = true, .n_out = 1},
        matrix_part_view(matrix_part_view(whole, 0, 3, 1), 2, 1, 0),
    };
    float rows[4][3];

    parts[2].first_in = 1;
    parts[2].factor = 2;

    struct matrix matrix = matrix_of(3, parts, 3);

    memset(rows, 0xff, sizeof rows);
    assert_int_equal(matrix_read(rows, &matrix, 0, 4, NULL), 0);
    assert_memory_equal(rows, wanted, sizeof wanted);
}

TEST(parts_with_blocks_of_different_sizes_stay_packed_in_the_smaller)
{
    static const float scales[] = {2, 3, 5};
    static const uint8_t codes[32] = {0x9f, [31] = 0x0a};
    struct matrix_part parts[] = {
        {codes, .n_out = 1, .packing = {CODE_U4, 1, 32, .scales = {scales}}},
        {codes, .n_out = 1, .packing = {CODE_U4, 1, 64, .scales = {scales + 2}}},
    };
    struct matrix matrix = matrix_of(64, parts, 2);
    uint8_t packed[2][32];
    float by_block[4];
    float rows[2][64];

    assert_int_equal(matrix.code, CODE_U4);
    assert_int_equal(matrix.block, 32);
    assert_int_equal(
        matrix_read_codes(&(struct matrix_codes){*packed, by_block}, &matrix, 0, 2, NULL), 0);
    assert_memory_equal(by_block, ((float[]){2, 3, 5, 5}), sizeof by_block);
    assert_int_equal(matrix_read(rows, &matrix, 0, 2, NULL), 0);
    assert_true(rows[0][0] == 7 * 2 && rows[0][1] == 1 * 2 && rows[0][62] == 2 * 3);
    assert_true(rows[0][63] == -8 * 3 && rows[1][0] == 7 * 5 && rows[1][63] == -8 * 5);

    parts[0].packing.block_in = 16;
    assert_int_equal(matrix_of(64, parts, 2).code, CODE_NONE);
}

static struct model *open_fixture(const char *name, const char *adapter)
{
    char *fixtures = unit_source_path("tests/fixtures");
    char *base = path_join(fixtures, name);
    char *folder = adapter ? path_join(fixtures, adapter) : NULL;
    struct model *model = NULL;

    assert_int_equal(model_open_adapted(&model, base, folder, NULL), 0);
    free(folder);
    free(base);
    free(fixtures);
    return model;
}

static size_t packed_weights(const char *name, const char *adapter)
{
    struct model *model = open_fixture(name, adapter);
    size_t n = 0;

    for (int i = 0; i < model->plan.n_matrices; i++)
        if (model->plan.matrices[i].code != CODE_NONE)
            n += (size_t)model->plan.matrices[i].n_out * (size_t)model->plan.matrices[i].n_in;
    model_close(model);
    return n;
}

/* The counts follow from the fixtures' sizes. In int4 the keys' matrix is not quantized. */
TEST(every_quantized_weight_stays_packed)
{
    assert_int_equal(packed_weights("tuned/fp8-block", NULL), 64 * (64 + 32 + 32 + 64 + 3 * 96));
    assert_int_equal(packed_weights("tuned/fp8-edges", NULL), 44 * (44 + 22 + 22 + 44 + 3 * 75));
    assert_int_equal(packed_weights("tuned/int4", "tuned/int4-lora"), 64 * (64 + 32 + 64 + 3 * 96));
    assert_int_equal(packed_weights("tuned/int4-experts", NULL), 32 * (96 + 4 * 3 * 64));
    assert_int_equal(packed_weights("families/gpt_oss_mxfp4", "tuned/lora-experts"),
                     2 * 4 * 3 * 32 * 32);
}

TEST(an_adapter_leaves_the_base_as_it_is_and_is_never_quantized)
{
    struct model *base = open_fixture("llama", NULL);
    struct model *adapted = open_fixture("llama", "tuned/lora");
    size_t extra = plan_weight_bytes(&adapted->plan, WEIGHTS_STORED) -
                   plan_weight_bytes(&base->plan, WEIGHTS_STORED);

    /* Two more products for each of the four in each of two layers. */
    assert_int_equal(adapted->plan.n_ops, base->plan.n_ops + 2 * 4 * 2);
    assert_int_equal(plan_weight_bytes(&adapted->plan, WEIGHTS_INT8),
                     plan_weight_bytes(&base->plan, WEIGHTS_INT8) + extra);
    model_close(base);
    model_close(adapted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(codes_have_the_values_of_their_formats),
        cmocka_unit_test(parts_may_be_views_scaled_narrow_or_absent),
        cmocka_unit_test(parts_with_blocks_of_different_sizes_stay_packed_in_the_smaller),
        cmocka_unit_test(every_quantized_weight_stays_packed),
        cmocka_unit_test(an_adapter_leaves_the_base_as_it_is_and_is_never_quantized),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
