/* The parts of src/model that no command shows whole. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "format/json_writer.h"
#include "model/model.h"
#include "model/synthetic.h"

static struct json *parse(const char *text)
{
    struct json *value = NULL;

    assert_int_equal(json_parse(&value, NULL, text, strlen(text), NULL, NULL), 0);
    return value;
}

static struct model_shape preset(const char *name)
{
    struct model_shape shape;

    assert_int_equal(synthetic_preset(&shape, name, 0, NULL), 0);
    return shape;
}

TEST(frequencies_have_the_bits_of_a_correctly_rounded_power)
{
    static const double thetas[] = {2, 10000, 100000, 500000, 1e6, 1e7, 1e30};
    float frequencies[128];

    for (size_t i = 0; i < ARRAY_SIZE(thetas); i++) {
        for (int n_rotary = 2; n_rotary <= 256; n_rotary += 2) {
            rope_frequencies(frequencies,
                             &(struct rope){.n_rotary = n_rotary, .theta = thetas[i], .factor = 1});
            for (int pair = 0; pair < n_rotary / 2; pair++) {
                float exponent = (float)(2 * pair) / (float)n_rotary;

                assert_true(frequencies[pair] == 1 / (float)powl((float)thetas[i], exponent));
            }
        }
    }
    assert_true(fabs(rope_yarn_scale(4, 1) - (1 + log(4) / 10)) <= 1e-15);
}

static int count_tensor(struct matrix_part *out, void *source, const struct tensor_spec *spec,
                        struct error *err)
{
    static float zeros[1 << 15];

    (void)err;
    *(uint64_t *)source += tensor_spec_count(spec);
    assert_true(spec->n_dims == 2 || tensor_spec_count(spec) <= ARRAY_SIZE(zeros));
    out->data = spec->n_dims == 2 ? NULL : zeros;
    return 0;
}

static uint64_t count_parameters(struct model_shape shape)
{
    struct plan plan = {0};
    uint64_t count = 0;

    assert_int_equal(
        forward_build(&plan, &shape, &(struct tensor_source){count_tensor, &count}, NULL), 0);
    plan_release(&plan);
    return count;
}

/* As transformers counts them. */
TEST(the_named_shapes_have_the_parameters_of_their_models)
{
    assert_int_equal(count_parameters(preset("smollm2-135m")), 134515008);
    assert_int_equal(count_parameters(preset("mistral-7b")), 7248023552);
    assert_int_equal(count_parameters(preset("qwen3-8b")), 8190735360);
    assert_int_equal(count_parameters(preset("qwen3.5-0.8b")), 752393024);
    assert_int_equal(count_parameters(preset("granite-1b-a400m")), 1334628352);
}

/* A sparse file can hold tensors of any size at no cost. */
static int find_in_zeros(struct matrix_part *out, void *source, const struct tensor_spec *spec,
                         struct error *err)
{
    (void)spec, (void)err;
    out->fd = *(int *)source;
    return 0;
}

TEST(vectors_too_large_for_any_model_are_refused_before_they_are_read)
{
    struct model_shape shape = preset("qwen3_5");
    int fd = open("/dev/zero", O_RDONLY);
    struct plan plan = {0};
    struct error err;

    shape.recurrence = (struct plan_recurrence){0, 1024, 1024, 1024, 1024, 16};
    assert_int_equal(
        forward_build(&plan, &shape, &(struct tensor_source){find_in_zeros, &fd}, &err), -1);
    assert_contains(err.message, "convolutions have over");
    plan_release(&plan);
    close(fd);
}

TEST(a_miniature_keeps_head_sizes_groups_and_kinds_of_layer)
{
    struct model_shape shape = preset("qwen3.5-0.8b");
    struct model_shape small;

    synthetic_miniature(&small, &shape);
    struct synthetic *model = synthetic_new(&small, DTYPE_BF16, 1);
    assert_int_equal(model->plan.n_caches, 1);
    assert_int_equal(model->plan.recurrence.n_layers, 1);
    assert_int_equal(model->plan.caches->head_dim, 256);
    assert_int_equal(model->plan.rotations->n_rotary, 64);
    assert_int_equal(small.n_heads / model->plan.caches->n_kv_heads, 4);
    assert_int_equal(model->plan.recurrence.key_dim, 128);
    assert_in_range(count_parameters(small), 1, 2000000);
    synthetic_free(model);
}

static int count_ops(const struct plan *plan, enum op_kind kind)
{
    int count = 0;

    for (int i = 0; i < plan->n_ops; i++)
        count += plan->ops[i].kind == kind;
    return count;
}

TEST(a_miniature_keeps_experts_borrowed_keys_and_the_heads_of_each_kind)
{
    struct model_shape shape = preset("gemma4");
    struct model_shape small;

    shape.n_heads = 32;
    shape.n_kv_heads = 16;
    shape.layers[1].n_kv_heads = shape.layers[3].n_kv_heads = 4;
    shape.experts.n = 128;
    shape.experts.n_chosen = 8;
    synthetic_miniature(&small, &shape);

    struct synthetic *model = synthetic_new(&small, DTYPE_BF16, 1);
    assert_int_equal(model->plan.n_caches, 2);
    assert_int_equal(count_ops(&model->plan, OP_ATTEND), 4);
    assert_int_equal(count_ops(&model->plan, OP_ROUTE), 4);
    assert_int_equal(small.n_heads / model->plan.caches[0].n_kv_heads, 2);
    assert_int_equal(small.n_heads / model->plan.caches[1].n_kv_heads, 8);
    assert_int_equal(model->plan.caches[1].head_dim, 16);
    assert_in_range(small.experts.n, small.experts.n_chosen + 1, 8);
    synthetic_free(model);
}

TEST(random_tensors_have_their_mean_and_spread_and_follow_seed_and_name)
{
    enum {
        N = 40001
    };
    static float values[N];
    static float others[N];
    struct tensor_spec spec = {"a", 1, {N}, .mean = 1, .spread = 0.25F};
    double sum = 0;
    double squares = 0;

    synthetic_fill(values, &spec, DTYPE_F32, 7);
    for (int i = 0; i < N; i++) {
        sum += values[i];
        squares += (values[i] - 1) * (values[i] - 1);
    }
    assert_true(fabs(sum / N - 1) <= 0.01);
    assert_true(fabs(sqrt(squares / N) - 0.25) <= 0.02);

    synthetic_fill(others, &spec, DTYPE_F32, 7);
    assert_memory_equal(values, others, sizeof values);
    synthetic_fill(others, &spec, DTYPE_F32, 8);
    assert_memory_not_equal(values, others, sizeof values);
    spec.name[0] = 'b';
    synthetic_fill(others, &spec, DTYPE_F32, 7);
    assert_memory_not_equal(values, others, sizeof values);
}

TEST(random_tensors_have_the_same_values_in_each_dtype)
{
    enum {
        N = 5000
    };
    static float wide[N];
    static float widened[N];
    static uint16_t narrow[N];
    const struct tensor_spec spec = {"a", 1, {N}, .spread = 0.002F};

    synthetic_fill(wide, &spec, DTYPE_F32, 7);
    for (enum dtype dtype = DTYPE_F16; dtype <= DTYPE_BF16; dtype++) {
        synthetic_fill(narrow, &spec, dtype, 7);
        dtype_widen(widened, narrow, dtype, N);
        for (int i = 0; i < N; i++)
            assert_true(fabsf(widened[i] - wide[i]) <= fabsf(wide[i]) / 128 + 0x1p-24F);
    }
}

TEST(eos_ids_are_pooled_and_those_outside_the_vocabulary_are_dropped)
{
    struct json *first = parse("{\"eos_token_id\": 7, \"bos_token_id\": 100}");
    struct json *second = parse("{\"eos_token_id\": [9, 2, 7, -1, 100], \"bos_token_id\": 1}");
    struct special_ids ids = {.bos = MODEL_NO_ID};

    assert_int_equal(generation_add_ids(&ids, first, 100, NULL), 0);
    assert_int_equal(generation_add_ids(&ids, second, 100, NULL), 0);
    assert_int_equal(ids.bos, 1);
    assert_int_equal(ids.n_eos, 3);
    assert_memory_equal(ids.eos, ((int32_t[]){2, 7, 9}), 3 * sizeof(int32_t));
    json_free(first);
    json_free(second);
}

/* EXPECTED is the params, or else part of the refusal. */
static void assert_translates(const char *config_text, const char *expected)
{
    struct json *config = parse(config_text);
    struct json *params = NULL;
    struct buffer text = {0};
    struct error err;

    if (generation_params(&params, config, &err) == 0) {
        json_write_value(&text, params);
        assert_string_equal(text.data, expected);
    } else {
        assert_contains(err.message, expected);
    }
    buffer_free(&text);
    json_free(params);
    json_free(config);
}

TEST(a_generation_config_becomes_params_or_is_refused_by_name)
{
    assert_translates("{\"num_beams\": 1, \"suppress_tokens\": []}", "{}");
    assert_translates("{\"typical_p\": 0.5, \"sequence_bias\": [[[7], -2.5], [[9], 1]]}",
                      "{\"typical_p\":0.5,\"logit_bias\":{\"7\":-2.5,\"9\":1}}");
    assert_translates("{\"sequence_bias\": [[[7], 1], [[7, 8], 1]]}", "sequence_bias");
    assert_translates("{\"do_sample\": true, \"top_k\": 20}", "{\"temperature\":1,\"top_k\":20}");
    assert_translates("{\"do_sample\": false, \"temperature\": 0.6}", "{\"temperature\":0}");
    assert_translates("{\"temperature\": 0.6, \"top_p\": null}", "{\"temperature\":0.6}");
    assert_translates("{\"max_length\": 9, \"min_new_tokens\": 2}",
                      "{\"min_tokens\":2,\"max_seq_len\":9}");
    assert_translates("{\"max_length\": 9, \"max_new_tokens\": 20}", "{\"max_new_tokens\":20}");
    assert_translates("{\"num_beams\": 4}", "num_beams 4 is not supported");
    assert_translates("{\"bad_words_ids\": [[3]]}", "bad_words_ids [[3]] is not supported");
    assert_translates("{\"do_sample\": \"yes\"}", "do_sample must be true or false");
}

static char *copy_from_fixture(const char *folder, const char *name)
{
    char *fixture = unit_source_path("tests/fixtures/draft");
    char *from = path_join(fixture, name);
    char *to = path_join(folder, name);
    struct buffer bytes = {0};

    assert_int_equal(file_read(&bytes, from, 1 << 20, NULL), 0);
    assert_int_equal(file_replace(to, bytes.data, bytes.length, NULL), 0);
    buffer_free(&bytes);
    free(from);
    free(fixture);
    return to;
}

static void a_write_after_opening_is_noticed_though_size_and_time_are_kept(void **state)
{
    char *path = copy_from_fixture(*state, "model.safetensors");
    int fd = open(path, O_WRONLY);
    struct model *model = NULL;
    struct stat before;
    struct error err;

    free(copy_from_fixture(*state, "config.json"));
    assert_int_equal(fstat(fd, &before), 0);
    assert_int_equal(model_open(&model, *state, &err), 0);
    assert_int_equal(model_check_unchanged(model, &err), 0);

    /* A file's clock may tick as seldom as once in two seconds. */
    for (int i = 0; i < 300 && model_check_unchanged(model, &err) == 0; i++) {
        usleep(10000);
        assert_int_equal(pwrite(fd, "x", 1, before.st_size - 1), 1);
        assert_int_equal(futimens(fd, (struct timespec[]){before.st_atim, before.st_mtim}), 0);
    }
    assert_int_equal(model_check_unchanged(model, &err), -1);
    assert_contains(err.message, "model.safetensors changed");
    model_close(model);
    close(fd);
    free(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frequencies_have_the_bits_of_a_correctly_rounded_power),
        cmocka_unit_test(the_named_shapes_have_the_parameters_of_their_models),
        cmocka_unit_test(vectors_too_large_for_any_model_are_refused_before_they_are_read),
        cmocka_unit_test(a_miniature_keeps_head_sizes_groups_and_kinds_of_layer),
        cmocka_unit_test(a_miniature_keeps_experts_borrowed_keys_and_the_heads_of_each_kind),
        cmocka_unit_test(random_tensors_have_their_mean_and_spread_and_follow_seed_and_name),
        cmocka_unit_test(random_tensors_have_the_same_values_in_each_dtype),
        cmocka_unit_test(eos_ids_are_pooled_and_those_outside_the_vocabulary_are_dropped),
        cmocka_unit_test(a_generation_config_becomes_params_or_is_refused_by_name),
        unit_test_in_folder(a_write_after_opening_is_noticed_though_size_and_time_are_kept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
