#include "model/family.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

#define USUAL_SIZES                                                                                \
    .width = "hidden_size", .mlp_width = "intermediate_size", .n_layers = "num_hidden_layers",     \
    .n_heads = "num_attention_heads", .context_length = "max_position_embeddings"
#define USUAL_HEADS                                                                                \
    .n_kv_heads = "num_key_value_heads", .head_dim = "head_dim", .theta = "rope_theta",            \
    .rotary_share = "partial_rotary_factor"

static const struct family_keys llama_keys = {
    USUAL_SIZES,
    USUAL_HEADS,
    .epsilon = "rms_norm_eps",
    .activation = "hidden_act",
};

static const struct family_keys gemma_keys = {
    USUAL_SIZES,
    USUAL_HEADS,
    .epsilon = "rms_norm_eps",
    .activation = "hidden_activation",
};

static const struct family_keys neox_keys = {
    USUAL_SIZES,
    .head_dim = "head_dim",
    .theta = "rotary_emb_base",
    .rotary_share = "rotary_pct",
    .epsilon = "layer_norm_eps",
    .activation = "hidden_act",
};

static const struct family_keys gpt2_keys = {
    .width = "n_embd",
    .mlp_width = "n_inner",
    .n_layers = "n_layer",
    .n_heads = "n_head",
    .context_length = "n_positions",
    .epsilon = "layer_norm_epsilon",
    .activation = "activation_function",
};

#define MLP(...) (&(const struct family_mlp){__VA_ARGS__})
#define GATED_MLP(module) MLP(module ".gate_proj", module ".up_proj", module ".down_proj")

#define USUAL_ENDS .embeddings = "embed_tokens", .final_norm = "norm", .layers = "layers"
#define USUAL_NORMS .mixer_norm = "input_layernorm", .mlp_norm = "post_attention_layernorm"
#define POST_NORMS                                                                                 \
    .mixer_post_norm = "post_attention_layernorm", .mlp_post_norm = "post_feedforward_layernorm"
#define USUAL_PRODUCTS                                                                             \
    .query = "self_attn.q_proj", .key = "self_attn.k_proj", .value = "self_attn.v_proj",           \
    .output = "self_attn.o_proj", .mlp = GATED_MLP("mlp")

static const struct family_modules llama_modules = {USUAL_ENDS, USUAL_PRODUCTS, USUAL_NORMS};
static const struct family_modules olmo_modules = {USUAL_ENDS, USUAL_PRODUCTS, POST_NORMS};

static const struct family_modules gemma_modules = {
    USUAL_ENDS,
    USUAL_PRODUCTS,
    POST_NORMS,
    .mixer_norm = "input_layernorm",
    .mlp_norm = "pre_feedforward_layernorm",
};

static const struct family_modules phi3_modules = {
    USUAL_ENDS,
    USUAL_NORMS,
    .qkv = "self_attn.qkv_proj",
    .output = "self_attn.o_proj",
    .mlp = MLP(.gate_up = "mlp.gate_up_proj", .down = "mlp.down_proj"),
};

static const struct family_modules neox_modules = {
    USUAL_NORMS,
    .embeddings = "embed_in",
    .final_norm = "final_layer_norm",
    .layers = "layers",
    .qkv = "attention.query_key_value",
    .output = "attention.dense",
    .mlp = MLP(.up = "mlp.dense_h_to_4h", .down = "mlp.dense_4h_to_h"),
};

static const struct family_modules gpt2_modules = {
    .embeddings = "wte",
    .positions = "wpe",
    .final_norm = "ln_f",
    .layers = "h",
    .mixer_norm = "ln_1",
    .qkv = "attn.c_attn",
    .output = "attn.c_proj",
    .mlp_norm = "ln_2",
    .mlp = MLP(.up = "mlp.c_fc", .down = "mlp.c_proj"),
};

#define EXPERTS(n, width, ...)                                                                     \
    .experts = (&(const struct family_experts){n, width, "num_experts_per_tok", "mlp.experts",     \
                                               __VA_ARGS__})

#define ROTARY_TABLE "*rotary_emb.inv_freq"

static const char *const plain_extras[] = {ROTARY_TABLE, NULL};
static const char *const wrapped_extras[] = {
    ROTARY_TABLE,    "vision_tower.*",    "audio_tower.*",           "embed_vision.*",
    "embed_audio.*", "vision_embedder.*", "multi_modal_projector.*", NULL,
};

#define PLAIN .prefix = "model.", .extras = plain_extras
#define WRAPPED(type) .wrapper = (type), .prefix = "model.", .extras = wrapped_extras
#define LLAMA .keys = &llama_keys, .modules = &llama_modules
#define ATTENTION_BIAS .qkv_bias = BIAS_CONFIGURED, .output_bias = BIAS_CONFIGURED

#define OLMO                                                                                       \
    .keys = &llama_keys, .modules = &olmo_modules, PLAIN, ATTENTION_BIAS, .qk_norm = QK_NORM_WHOLE

#define QWEN3_5                                                                                    \
    .prefix = "model.language_model.", .extras = LIST(ROTARY_TABLE, "visual.*", "mtp.*"), LLAMA,   \
    ATTENTION_BIAS, .norm_from_one = true, .qk_norm = QK_NORM_HEADS, .gated_attention = true,      \
    .recurrent = true

#define GEMMA                                                                                      \
    .keys = &gemma_keys, .modules = &gemma_modules, ATTENTION_BIAS, .window = WINDOW_STATED,       \
    .scaled_embeddings = true
#define GEMMA_OPTIONS                                                                              \
    "'tie_word_embeddings': true, 'hidden_activation': 'gelu_pytorch_tanh', 'head_dim': 256, "     \
    "'num_attention_heads': 8, 'num_key_value_heads': 4, 'rms_norm_eps': 1e-6, "

#define GEMMA4                                                                                     \
    .full_period = 6, .ends_full = true, .rope_by_kind = true, .unscaled_scores = true,            \
    .qk_norm = QK_NORM_HEADS, .value_norm = true, .layer_scalar = true, GEMMA
#define GEMMA4_OPTIONS                                                                             \
    GEMMA_OPTIONS                                                                                  \
    "'final_logit_softcapping': null, 'use_bidirectional_attention': null, "                       \
    "'global_head_dim': 512, 'per_layer_config': null, 'num_kv_shared_layers': 0, "                \
    "'rope_parameters': {'sliding_attention': {'rope_theta': 10000}, 'full_attention': "           \
    "{'rope_type': 'proportional', 'rope_theta': 1000000, 'partial_rotary_factor': 0.25}}, "

#define GRANITE_OPTIONS                                                                            \
    "'embedding_multiplier': 1, 'residual_multiplier': 1, 'attention_multiplier': 1, "             \
    "'logits_scaling': 1"

static const struct family families[] = {
    {
        "mistral",
        LLAMA,
        WRAPPED("mistral3"),
        .window = WINDOW_STATED,
    },
    {
        "llama",
        LLAMA,
        PLAIN,
        ATTENTION_BIAS,
        .mlp_bias = BIAS_CONFIGURED,
        .predates_theta = true,
    },
    {
        "qwen2",
        LLAMA,
        PLAIN,
        .options = "'max_window_layers': null",
        .qkv_bias = BIAS_ALWAYS,
        .window = WINDOW_SWITCHED,
    },
    {
        "qwen3",
        LLAMA,
        PLAIN,
        ATTENTION_BIAS,
        .options = "'max_window_layers': null",
        .window = WINDOW_SWITCHED,
        .qk_norm = QK_NORM_HEADS,
    },
    {
        "gpt2",
        .keys = &gpt2_keys,
        .modules = &gpt2_modules,
        .prefix = "transformer.",
        .extras = LIST("*.attn.bias", "*.attn.masked_bias"),
        .options = "'tie_word_embeddings': true, 'activation_function': 'gelu_new', "
                   "'scale_attn_weights': true, 'scale_attn_by_inverse_layer_idx': false",
        .qkv_bias = BIAS_ALWAYS,
        .output_bias = BIAS_ALWAYS,
        .mlp_bias = BIAS_ALWAYS,
        .transposed = true,
        .centred_norm = true,
    },
    {
        "qwen3_5_text",
        "qwen3_5",
        QWEN3_5,
        .options = "'partial_rotary_factor': 0.25",
    },
    {
        "ministral",
        LLAMA,
        WRAPPED("mistral3"),
        .window = WINDOW_STATED,
    },
    {
        "ministral3",
        LLAMA,
        WRAPPED("mistral3"),
        .options = "'head_dim': 128, 'sliding_window': null, 'llama_4_scaling_beta': null",
        .window = WINDOW_STATED,
    },
    {
        "phi3",
        PLAIN,
        .keys = &llama_keys,
        .modules = &phi3_modules,
        .options = "'partial_rotary_factor': 1, 'original_max_position_embeddings': 4096, "
                   "'sliding_window': null",
        .window = WINDOW_STATED,
        .longrope_only = true,
    },
    {
        "smollm3",
        LLAMA,
        PLAIN,
        ATTENTION_BIAS,
        .options = "'tie_word_embeddings': true, 'sliding_window': null, 'no_rope_layers': null, "
                   "'no_rope_layer_interval': 4",
        .mlp_bias = BIAS_CONFIGURED,
        .window = WINDOW_SWITCHED,
    },
    {
        "granite",
        LLAMA,
        PLAIN,
        ATTENTION_BIAS,
        .options = GRANITE_OPTIONS,
        .mlp_bias = BIAS_CONFIGURED,
    },
    {
        "gpt_neox",
        ATTENTION_BIAS,
        .keys = &neox_keys,
        .modules = &neox_modules,
        .prefix = "gpt_neox.",
        .extras = LIST(ROTARY_TABLE, "*.attention.bias", "*.attention.masked_bias"),
        .options = "'hidden_act': 'gelu', 'attention_bias': true, 'use_parallel_residual': true, "
                   "'rotary_emb_base': 10000, 'rotary_pct': 0.25",
        .mlp_bias = BIAS_ALWAYS,
        .qkv_by_head = true,
        .centred_norm = true,
    },
    {"olmo2", OLMO},
    {
        "olmo3",
        OLMO,
        .options = "'sliding_window': 4096, 'rope_local_base_freq': 500000",
        .window = WINDOW_STATED,
        .full_period = 4,
        .rope_by_kind = true,
    },
    {
        "gemma2",
        GEMMA,
        PLAIN,
        .options = GEMMA_OPTIONS "'sliding_window': 4096, 'query_pre_attn_scalar': 256, "
                                 "'attn_logit_softcapping': 50, 'final_logit_softcapping': 30",
        .full_period = 2,
        .norm_from_one = true,
    },
    {
        "gemma3_text",
        GEMMA,
        WRAPPED("gemma3"),
        .options = GEMMA_OPTIONS "'vocab_size': 262208, 'max_position_embeddings': 131072, "
                                 "'sliding_window': 4096, 'sliding_window_pattern': 6, "
                                 "'query_pre_attn_scalar': 256, 'final_logit_softcapping': null, "
                                 "'rope_theta': 1000000, 'rope_local_base_freq': 10000",
        .rope_by_kind = true,
        .qk_norm = QK_NORM_HEADS,
        .norm_from_one = true,
        .wrapper_uncapped = true,
    },
    {
        "gemma4_text",
        GEMMA4,
        WRAPPED("gemma4"),
        .experts =
            &(const struct family_experts){"num_experts", "moe_intermediate_size", "top_k_experts",
                                           "experts", "router.proj", .beside_mlp = true},
        .options = GEMMA4_OPTIONS "'sliding_window': 512, 'enable_moe_block': false, "
                                  "'hidden_size_per_layer_input': 256, "
                                  "'vocab_size_per_layer_input': 262144",
    },
    {
        "gemma4_unified_text",
        GEMMA4,
        WRAPPED("gemma4_unified"),
        .options = GEMMA4_OPTIONS "'sliding_window': 1024",
    },
    {
        "mixtral",
        LLAMA,
        PLAIN,
        EXPERTS("num_local_experts", "intermediate_size", "mlp.gate"),
        .options = "'sliding_window': null",
        .window = WINDOW_STATED,
    },
    {
        "qwen3_moe",
        LLAMA,
        PLAIN,
        ATTENTION_BIAS,
        EXPERTS("num_experts", "moe_intermediate_size", "mlp.gate"),
        .options = "'norm_topk_prob': false, 'decoder_sparse_step': 1, 'mlp_only_layers': null",
        .window = WINDOW_SWITCHED,
        .qk_norm = QK_NORM_HEADS,
    },
    {
        "qwen3_5_moe_text",
        "qwen3_5_moe",
        QWEN3_5,
        EXPERTS("num_experts", "moe_intermediate_size", "mlp.gate", GATED_MLP("mlp.shared_expert"),
                "mlp.shared_expert_gate"),
        .options = "'partial_rotary_factor': 0.25, 'shared_expert_intermediate_size': 512",
    },
    {
        "olmoe",
        LLAMA,
        PLAIN,
        ATTENTION_BIAS,
        EXPERTS("num_experts", "intermediate_size", "mlp.gate"),
        .options = "'norm_topk_prob': false, 'rms_norm_eps': 1e-5",
        .qk_norm = QK_NORM_WHOLE,
    },
    {
        "granitemoe",
        LLAMA,
        PLAIN,
        ATTENTION_BIAS,
        EXPERTS("num_local_experts", "intermediate_size", "mlp.router"),
        .options = GRANITE_OPTIONS,
    },
    {
        "glm4_moe",
        LLAMA,
        PLAIN,
        EXPERTS("n_routed_experts", "moe_intermediate_size", "mlp.gate",
                GATED_MLP("mlp.shared_experts"), .sigmoid = true),
        .options = "'partial_rotary_factor': 0.5, 'use_qk_norm': false, 'norm_topk_prob': true, "
                   "'first_k_dense_replace': 1, 'n_shared_experts': 1, 'n_group': 1, "
                   "'topk_group': 1, 'routed_scaling_factor': 1, 'num_nextn_predict_layers': 1",
        .qkv_bias = BIAS_CONFIGURED,
    },
    {
        "gpt_oss",
        LLAMA,
        PLAIN,
        ATTENTION_BIAS,
        EXPERTS("num_local_experts", "intermediate_size", "mlp.router", .has_bias = true,
                .transposed = true),
        .options = "'head_dim': 64, 'attention_bias': true, 'sliding_window': 128, "
                   "'swiglu_alpha': 1.702, 'swiglu_limit': 7, 'rope_parameters': {'rope_type': "
                   "'yarn', 'factor': 32, 'truncate': false, "
                   "'original_max_position_embeddings': 4096}",
        .window = WINDOW_STATED,
        .full_period = 2,
        .sinks = true,
    },
};

int family_find(const struct family **out, const char *model_type, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
        const struct family *family = &families[i];

        if (strcmp(model_type, family->name) == 0 ||
            (family->wrapper && strcmp(model_type, family->wrapper) == 0)) {
            *out = family;
            return 0;
        }
    }
    error_format(err, STATUS_DATA, "model_type %s is not supported; the families are", model_type);
    for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
        const char *name = families[i].name;
        const char *suffix = strstr(name, "_text");

        error_format_suffix(err, "%s %.*s", i ? "," : "",
                            (int)(suffix ? (size_t)(suffix - name) : strlen(name)), name);
    }
    return -1;
}

struct json *family_options(const struct family *family)
{
    char *text = xasprintf("{%s}", family->options ? family->options : "");
    struct json *options = NULL;

    for (char *quote = strchr(text, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    (void)json_parse(&options, NULL, text, strlen(text), NULL, NULL);
    free(text);
    return options;
}
