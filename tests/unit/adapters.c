/* Adapters that share steps, each held against the model that has it built in. */
#include "job/runtime_adapter.h"

#include <unistd.h>

#include "format/json_writer.h"
#include "model/adapter.h"
#include "tests/standin/load.h"

#ifndef WITH_CUDA
#define WITH_CUDA 0
#endif

enum {
    MAX_ADAPTERS = 3,
    N_PROMPTS = 2,
    N_SHARED = 2 * PAGE_TOKENS + 3, /* of the prompts' tokens */
    N_NEW = 3,
    N_VOCAB = 321,
    N_RESIZED = 330, /* the tokens of lora-tables */
    KV_BYTES = 4 << 20,
};

#define ON(where, ...)                                                                             \
    ((struct device_options){where, true, .cards = {0, 1},                                         \
                             .backend = {.n_threads = 2, .kv_dtype = DTYPE_F16, __VA_ARGS__}})

static struct error err;

#define must(call)                                                                                 \
    do {                                                                                           \
        if ((call) < 0)                                                                            \
            fail_msg("%s", err.message);                                                           \
    } while (0)

/* Makes the fixtures, and what a test saves, short names in the current folder. */
static int enter_folder(void **state)
{
    char *relative = unit_source_path("tests/fixtures");
    char *fixtures = path_resolve(relative);

    setenv("STANDIN_DEVICES", "2", 1);

    bool is_ready = (!WITH_CUDA || load_stand_ins(state) == 0) && unit_make_folder(state) == 0 &&
                    chdir(*state) == 0 && symlink(fixtures, "f") == 0;

    free(relative);
    free(fixtures);
    return is_ready ? 0 : -1;
}

static void save(const char *folder, const char *name, struct buffer *content)
{
    char *path = path_join(folder, name);

    must(file_make_folders(folder, &err));
    must(file_replace(path, content->data, content->length, &err));
    free(path);
    buffer_free(content);
}

static void save_text(const char *folder, const char *name, const char *text)
{
    struct buffer content = {0};

    buffer_append_string(&content, text);
    save(folder, name, &content);
}

/* Cut to the base's tokens, with whatever values come first. */
static void add_tensor(struct buffer *header, struct buffer *data, const char *name,
                       const struct weight *weight)
{
    const struct safetensors_tensor *tensor = weight->tensor;
    size_t n_bytes = tensor->n_bytes;

    json_member_object(header, name);
    json_member_string(header, "dtype", tensor->dtype);
    json_member_array(header, "shape");
    for (int i = 0; i < tensor->n_dims; i++) {
        uint64_t size = tensor->dims[i] == N_RESIZED ? N_VOCAB : tensor->dims[i];

        json_write_uint(header, size);
        n_bytes = n_bytes / tensor->dims[i] * size;
    }
    json_end_array(header);
    json_member_array(header, "data_offsets");
    json_write_uint(header, data->length);
    json_write_uint(header, data->length + n_bytes);
    json_end_array(header);
    json_end_object(header);
    must(weight_read(buffer_reserve(data, n_bytes), weight, 0, n_bytes, &err));
    buffer_commit(data, n_bytes);
}

/* Saves as TO just the A and B of the adapter FROM, but for those of experts, under CONFIG. With
 * LoRA on the embeddings or the head, it saves the llama's matrix too, as peft would. */
static void save_factors(const char *to, const char *from, const char *config)
{
    struct buffer header = {0}, data = {0}, file = {0};
    struct weights *weights, *llama;

    must(weights_open(&llama, "f/llama", &err));
    must(weights_open_file(&weights, from, ADAPTER_WEIGHTS, &err));
    json_begin_object(&header);
    for (size_t i = 0; i < weights->n_tensors; i++) {
        const char *name = weights->tensors[i].tensor->name;

        if (strstr(name, ".lora_") && !strstr(name, "magnitude") && !strstr(name, "experts"))
            add_tensor(&header, &data, name, &weights->tensors[i]);
        else if (strstr(name, ".base_layer.weight"))
            add_tensor(&header, &data, name, weights_find(llama, "model.embed_tokens.weight"));
    }
    json_end_object(&header);
    buffer_append(&file, &(uint64_t){header.length}, sizeof(uint64_t));
    buffer_append(&file, header.data, header.length);
    buffer_append(&file, data.data, data.length);
    save(to, ADAPTER_WEIGHTS, &file);
    save_text(to, ADAPTER_CONFIG, config);
    buffer_free(&header);
    buffer_free(&data);
    weights_close(weights);
    weights_close(llama);
}

#define LORA(rest) "{\"peft_type\":\"LORA\"," rest "}"

static struct runtime *load(const char *base, const char *adapter, struct device_options device)
{
    static const uint64_t kv_bytes = KV_BYTES;
    struct runtime_options options = {
        .checkpoint = base,
        .adapter = adapter && *adapter ? adapter : NULL,
        .device = device,
        .engine = {.n_slots = 2 * (MAX_ADAPTERS + 1), .prefill_chunk = 600, .prefix_cache = true},
        .kv_memory = &kv_bytes,
        .takes_adapters = !adapter,
    };
    struct runtime *runtime;

    must(runtime_open(&runtime, &options, &err));
    must(runtime_load(runtime, 600, 0, &err));
    return runtime;
}

static struct runtime_adapter *attach(const struct runtime *runtime, const char *folder)
{
    struct runtime_adapter *adapter;

    must(runtime_adapter_open(&adapter, runtime, folder, &err));
    must(runtime_adapter_attach(adapter, runtime, &err));
    return adapter;
}

static void drop(struct runtime_adapter *adapter, const struct runtime *runtime)
{
    runtime_adapter_detach(adapter, runtime);
    runtime_adapter_close(adapter);
}

struct reply {
    int n, ids[N_NEW];
    float logprobs[N_NEW];
};

static bool on_token(void *owner, const struct engine_token *token)
{
    struct reply *reply = owner;

    reply->ids[reply->n] = token->id;
    reply->logprobs[reply->n++] = token->logprob;
    return true;
}

static void on_end(void *owner, enum engine_end end)
{
    (void)owner;
    assert_int_equal(end, ENGINE_END_LENGTH);
}

static struct engine *start(const struct runtime *runtime)
{
    return engine_new(runtime->loaded, &runtime->engine,
                      (struct engine_listener){on_token, on_end});
}

static void ask(struct reply *out, struct engine *engine, uint64_t overlay, int n_prompt)
{
    int32_t *prompt = xcalloc((size_t)n_prompt, sizeof *prompt);
    struct engine_request request = {prompt,
                                     n_prompt,
                                     .n_new = N_NEW,
                                     .overlay = overlay,
                                     .sampling = SAMPLING_GREEDY,
                                     .want_logprob = true};

    for (int i = 0; i < n_prompt; i++)
        prompt[i] = 5 + (i < N_SHARED ? 7 * i : n_prompt * i) % 300;
    *out = (struct reply){0};
    must(engine_add(engine, &request, out, &err));
    free(prompt);
}

static void finish(struct engine *engine)
{
    while (!engine_is_idle(engine))
        must(engine_step(engine, &err));
}

/* ADAPTER is "" for the base. The prompts have from N_PROMPT tokens on. */
static void check_alone(const struct reply replies[N_PROMPTS],
                        const struct fingerprint *fingerprint, const char *base,
                        const char *adapter, struct device_options device, int n_prompt)
{
    struct runtime *runtime = load(base, adapter, device);
    struct engine *engine = start(runtime);
    struct reply alone[N_PROMPTS];

    for (int i = 0; i < N_PROMPTS; i++)
        ask(&alone[i], engine, 0, n_prompt + i);
    finish(engine);
    assert_memory_equal(replies, alone, sizeof alone);
    assert_string_equal(fingerprint->whole, runtime->fingerprint.whole);
    engine_free(engine);
    runtime_close(runtime);
}

/* The base and its adapters take turns with the same prompts. Returns the steps that they took. */
static uint64_t check_together(const char *base, const char *const folders[MAX_ADAPTERS],
                               struct device_options device, int n_prompt)
{
    struct runtime *runtime = load(base, NULL, device);
    struct engine *engine = start(runtime);
    struct runtime_adapter *adapters[MAX_ADAPTERS];
    struct reply plain[N_PROMPTS], adapted[MAX_ADAPTERS][N_PROMPTS];
    int n = 0;

    for (; n < MAX_ADAPTERS && folders[n]; n++)
        adapters[n] = attach(runtime, folders[n]);
    for (int i = 0; i < N_PROMPTS; i++) {
        ask(&plain[i], engine, 0, n_prompt + i);
        for (int j = 0; j < n; j++)
            ask(&adapted[j][i], engine, adapters[j]->overlay.id, n_prompt + i);
    }
    finish(engine);

    uint64_t n_steps = engine_stats(engine)->n_steps;

    check_alone(plain, &runtime->fingerprint, base, "", device, n_prompt);
    for (int j = 0; j < n; j++) {
        assert_memory_not_equal(adapted[j], plain, sizeof plain);
        check_alone(adapted[j], &adapters[j]->fingerprint, base, folders[j], device, n_prompt);
        drop(adapters[j], runtime);
    }
    engine_free(engine);
    runtime_close(runtime);
    return n_steps;
}

#define LIST(...) ((const char *const[MAX_ADAPTERS]){__VA_ARGS__})

static uint64_t check_llama(struct device_options device)
{
    save_factors("tables", "f/tuned/lora-tables", LORA("\"r\":2,\"lora_alpha\":4"));
    return check_together("f/llama", LIST("f/tuned/lora", "f/tuned/lora-qv", "tables"), device,
                          N_SHARED + 1);
}

/* A bias and windows; recurrent layers; positions; packed weights; experts. */
static void check_other_families(struct device_options device)
{
    save_factors("biased", "f/tuned/lora-patterns",
                 LORA("\"r\":2,\"lora_alpha\":5,\"lora_bias\":true,\"rank_pattern\":{\"k_proj\":1,"
                      "\"layers.1.mlp.up_proj\":5}"));
    save_factors("recurrent", "f/tuned/dora-qwen3_5", LORA("\"r\":1,\"lora_alpha\":2"));
    save_factors("routed", "f/tuned/lora-experts", LORA("\"r\":2,\"lora_alpha\":4"));
    save_factors("unbiased", "f/tuned/dora", LORA("\"r\":2,\"lora_alpha\":4"));
    check_together("f/qwen2", LIST("biased", "unbiased"), device, N_SHARED + 1);
    check_together("f/qwen3_5_text", LIST("recurrent"), device, N_SHARED + 1);
    check_together("f/gpt2", LIST("f/tuned/lora-gpt2"), device, N_SHARED + 1);
    check_together("f/tuned/int4", LIST("f/tuned/int4-lora"), device, N_SHARED + 1);
    check_together("f/families/gpt_oss_mxfp4", LIST("routed"), device, N_SHARED + 1);
}

TEST(adapters_share_every_step_and_keep_their_bits)
{
    assert_int_equal(check_llama(ON(DEVICE_CPU)), N_NEW);
    check_llama(ON(DEVICE_CPU, .numerics = NUMERICS_BLOCK));
    check_llama(ON(DEVICE_CPU, .int8 = true));
    check_other_families(ON(DEVICE_CPU));
    check_other_families(ON(DEVICE_CPU, .numerics = NUMERICS_BLOCK));
}

TEST(so_they_do_on_cuda)
{
    check_llama(ON(DEVICE_CUDA));
    check_llama(ON(DEVICE_CUDA, .numerics = NUMERICS_BLOCK));
    check_llama(ON(DEVICE_CUDA, .numerics = NUMERICS_TENSOR));
    check_llama(ON(DEVICE_CUDA, .numerics = NUMERICS_TENSOR, .int8 = true));
    check_llama(ON(DEVICE_CUDA, .n_cards = 2));
    check_other_families(ON(DEVICE_CUDA, .numerics = NUMERICS_TENSOR));
}

TEST(a_run_of_more_rows_than_a_card_takes_at_once_keeps_its_bits)
{
    check_together("f/llama", LIST("f/tuned/lora-qv"), ON(DEVICE_CUDA, .numerics = NUMERICS_TENSOR),
                   N_SHARED + 520);
}

TEST(neither_a_failed_load_nor_an_unload_disturbs_a_step_in_flight)
{
    struct runtime *runtime = load("f/llama", NULL, ON(DEVICE_CUDA, .n_cards = 2));
    struct runtime_adapter *adapter = attach(runtime, "f/tuned/lora");
    struct engine *engine = start(runtime);
    struct matrix vast = {.n_out = 1 << 20, .n_in = 1 << 20};
    struct runtime_adapter too_large = {.overlay.weights = {.n_matrices = 1, .matrices = &vast}};
    struct reply plain[N_PROMPTS], cancelled;

    ask(&cancelled, engine, adapter->overlay.id, N_SHARED);
    for (int i = 0; i < N_PROMPTS; i++)
        ask(&plain[i], engine, 0, N_SHARED + i);
    must(engine_step(engine, &err));
    engine_cancel(engine, &cancelled);
    drop(adapter, runtime);
    must(engine_step(engine, &err));
    assert_int_equal(runtime_adapter_attach(&too_large, runtime, &err), -1);
    assert_contains(err.message, "is needed for an adapter");
    finish(engine);
    check_alone(plain, &runtime->fingerprint, "f/llama", "", ON(DEVICE_CPU), N_SHARED);
    engine_free(engine);
    runtime_close(runtime);
}

TEST(a_new_version_of_an_adapter_starts_with_no_prefix)
{
    struct runtime *runtime = load("f/qwen3_5_text", NULL, ON(DEVICE_CPU));
    struct engine *engine = start(runtime);
    const char *configs[] = {LORA("\"r\":1,\"lora_alpha\":2"), LORA("\"r\":1,\"lora_alpha\":3")};

    for (uint64_t version = 0; version < ARRAY_SIZE(configs); version++) {
        save_factors("trained", "f/tuned/dora-qwen3_5", configs[version]);

        struct runtime_adapter *adapter = attach(runtime, "trained");
        struct reply replies[N_PROMPTS];

        for (int i = 0; i < N_PROMPTS; i++)
            ask(&replies[i], engine, adapter->overlay.id, N_SHARED + 1 + i);
        finish(engine);
        check_alone(replies, &adapter->fingerprint, "f/qwen3_5_text", "trained", ON(DEVICE_CPU),
                    N_SHARED + 1);
        assert_int_equal(engine_stats(engine)->shared_prompt_tokens,
                         (version + 1) * 2 * PAGE_TOKENS);
        drop(adapter, runtime);
    }
    engine_free(engine);
    runtime_close(runtime);
}

static void check_refused(const char *base, const char *built_in, const char *folder,
                          const char *cause)
{
    struct runtime *runtime = load(base, built_in, ON(DEVICE_CPU));
    struct runtime_adapter *adapter;

    assert_int_equal(runtime_adapter_open(&adapter, runtime, folder, &err), -1);
    assert_int_equal(err.status, STATUS_DATA);
    assert_contains(err.message, cause);
    runtime_close(runtime);
}

static void check_own_file(const char *folder, const char *name, const char *text,
                           const char *cause)
{
    save_factors(folder, "f/tuned/lora-qv", LORA("\"r\":2,\"lora_alpha\":4"));
    save_text(folder, name, text);
    check_refused("f/llama", NULL, folder, cause);
}

TEST(what_cannot_share_a_step_is_refused_by_name)
{
    struct buffer tokenizer = {0};

    check_refused("f/qwen2", NULL, "f/tuned/dora", "use_dora");
    check_refused("f/qwen2", NULL, "f/tuned/lora-patterns", "k_proj.base_layer.bias replaces");
    check_refused("f/llama", NULL, "f/tuned/lora-head", "lm_head.weight replaces");
    check_refused("f/llama", NULL, "f/tuned/lora-tables",
                  "embed_tokens.base_layer.weight replaces");
    check_refused("f/llama", NULL, "f/tuned/lora-tokens", "trainable_tokens_delta replaces");
    check_refused("f/llama", NULL, "f/tuned/reward-lora", "score.weight replaces");
    check_refused("f/families/gpt_oss_mxfp4", NULL, "f/tuned/lora-experts", "LoRA on experts");
    check_refused("f/mistral", NULL, "f/tuned/lora", "is this the adapter's base?");
    check_refused("f/llama", "f/tuned/lora", "f/tuned/lora-qv", "built in");
    check_own_file("a", "generation_config.json", "{\"eos_token_id\":9}", "generation_config.json");
    check_own_file("b", "chat_template.jinja", "{{ messages }}", "another chat template");
    must(file_read(&tokenizer, "f/gpt2/tokenizer.json", 1 << 20, &err));
    check_own_file("c", "tokenizer.json", buffer_string(&tokenizer), "another tokenizer");
    buffer_free(&tokenizer);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(adapters_share_every_step_and_keep_their_bits),
        cmocka_unit_test(a_new_version_of_an_adapter_starts_with_no_prefix),
        cmocka_unit_test(what_cannot_share_a_step_is_refused_by_name),
    };
    const struct CMUnitTest cuda_tests[] = {
        cmocka_unit_test(so_they_do_on_cuda),
        cmocka_unit_test(a_run_of_more_rows_than_a_card_takes_at_once_keeps_its_bits),
        cmocka_unit_test(neither_a_failed_load_nor_an_unload_disturbs_a_step_in_flight),
    };

    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    if (WITH_CUDA)
        return cmocka_run_group_tests(cuda_tests, enter_folder, unit_remove_folder);
    return cmocka_run_group_tests(tests, enter_folder, unit_remove_folder);
}
