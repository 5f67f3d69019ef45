/* The presets of synthetic.h. They are configs, so they pass the checks that a checkpoint does. */
#include "model/synthetic.h"

#include <stdlib.h>
#include <string.h>

#include "model/config.h"

#define SMALL "'vocab_size': 331, 'max_position_embeddings': 2048, 'rms_norm_eps': 1e-5, "

static const struct preset {
    const char *name, *model_type;
    int n_layers;
    const char *members; /* JSON, with ' for " */
} presets[] = {
    {"llama", "llama", 2,
     SMALL "'hidden_size': 72, 'intermediate_size': 107, 'num_attention_heads': 6, "
           "'num_key_value_heads': 2, 'tie_word_embeddings': true, 'rope_theta': 10000, "
           "'rope_scaling': {'rope_type': 'llama3', 'factor': 8, 'low_freq_factor': 1, "
           "'high_freq_factor': 4, 'original_max_position_embeddings': 256}"},
    {"mistral", "mistral", 2,
     SMALL "'hidden_size': 40, 'intermediate_size': 75, 'num_attention_heads': 4, "
           "'num_key_value_heads': 1, 'head_dim': 8, 'rope_theta': 1000000, 'sliding_window': 37"},
    {"qwen2", "qwen2", 2,
     SMALL "'hidden_size': 70, 'intermediate_size': 93, 'num_attention_heads': 7, "
           "'num_key_value_heads': 1, 'rope_theta': 10000, 'use_sliding_window': true, "
           "'sliding_window': 300, 'max_window_layers': 1"},
    {"qwen3", "qwen3", 2,
     SMALL "'hidden_size': 53, 'intermediate_size': 131, 'num_attention_heads': 4, "
           "'num_key_value_heads': 2, 'head_dim': 32, 'rope_theta': 10000, 'rope_scaling': "
           "{'rope_type': 'yarn', 'factor': 4, 'original_max_position_embeddings': 512}"},
    {"gpt2", "gpt2", 2,
     "'vocab_size': 331, 'n_positions': 2048, 'layer_norm_epsilon': 1e-5, 'n_embd': 45, "
     "'n_head': 3"},
    {"qwen3_5", "qwen3_5_text", 3,
     SMALL "'hidden_size': 44, 'intermediate_size': 67, 'num_attention_heads': 4, "
           "'num_key_value_heads': 2, 'head_dim': 24, 'rope_theta': 10000, "
           "'full_attention_interval': 2, 'linear_num_key_heads': 2, 'linear_num_value_heads': 4, "
           "'linear_key_head_dim': 20, 'linear_value_head_dim': 18, 'linear_conv_kernel_dim': 4"},
    {"gpt_neox", "gpt_neox", 2,
     SMALL "'layer_norm_eps': 1e-5, 'hidden_size': 48, 'intermediate_size': 85, "
           "'num_attention_heads': 3"},
    {"olmo3", "olmo3", 4,
     SMALL "'hidden_size': 42, 'intermediate_size': 59, 'num_attention_heads': 3, "
           "'num_key_value_heads': 1, 'rope_theta': 10000, 'sliding_window': 21"},
    {"ministral3", "ministral3", 2,
     SMALL "'hidden_size': 38, 'intermediate_size': 51, 'num_attention_heads': 2, 'head_dim': 16, "
           "'rope_parameters': {'rope_theta': 10000, 'llama_4_scaling_beta': 0.3, "
           "'original_max_position_embeddings': 11}"},
    {"smollm3", "smollm3", 2,
     SMALL "'hidden_size': 36, 'intermediate_size': 49, 'num_attention_heads': 2, "
           "'rope_theta': 10000, 'no_rope_layer_interval': 2"},
    {"gemma2", "gemma2", 2,
     SMALL
     "'hidden_size': 46, 'intermediate_size': 77, 'num_attention_heads': 4, "
     "'num_key_value_heads': 2, 'head_dim': 20, 'rope_theta': 10000, 'sliding_window': 29, "
     "'query_pre_attn_scalar': 16, 'attn_logit_softcapping': 2, 'final_logit_softcapping': 3"},
    {"gemma4", "gemma4_text", 4,
     SMALL "'hidden_size': 41, 'intermediate_size': 47, 'num_attention_heads': 4, "
           "'num_key_value_heads': 2, 'head_dim': 8, 'global_head_dim': 16, 'sliding_window': 19, "
           "'attention_k_eq_v': true, 'num_global_key_value_heads': 1, 'num_kv_shared_layers': 2, "
           "'layer_types': ['sliding_attention', 'full_attention', 'sliding_attention', "
           "'full_attention'], 'use_double_wide_mlp': true, 'hidden_size_per_layer_input': 13, "
           "'vocab_size_per_layer_input': 331, 'enable_moe_block': true, 'num_experts': 5, "
           "'top_k_experts': 2, 'moe_intermediate_size': 21"},
    {"granitemoe", "granitemoe", 2,
     SMALL "'hidden_size': 48, 'intermediate_size': 35, 'num_attention_heads': 4, "
           "'rope_theta': 10000, 'num_local_experts': 7, 'num_experts_per_tok': 3, "
           "'embedding_multiplier': 1.5, 'residual_multiplier': 0.6, 'attention_multiplier': 0.2, "
           "'logits_scaling': 0.8"},
    {"olmoe", "olmoe", 2,
     SMALL "'hidden_size': 30, 'intermediate_size': 17, 'num_attention_heads': 3, "
           "'rope_theta': 10000, 'num_experts': 37, 'num_experts_per_tok': 4"},
    {"qwen3_5_moe", "qwen3_5_moe_text", 2,
     SMALL "'hidden_size': 39, 'num_attention_heads': 2, 'num_key_value_heads': 1, 'head_dim': 16, "
           "'rope_theta': 10000, 'full_attention_interval': 2, 'linear_num_key_heads': 1, "
           "'linear_num_value_heads': 2, 'linear_key_head_dim': 12, 'linear_value_head_dim': 10, "
           "'linear_conv_kernel_dim': 4, 'num_experts': 6, 'num_experts_per_tok': 2, "
           "'moe_intermediate_size': 25, 'shared_expert_intermediate_size': 33"},
    {"glm4_moe", "glm4_moe", 2,
     SMALL "'hidden_size': 43, 'intermediate_size': 55, 'num_attention_heads': 2, 'head_dim': 16, "
           "'rope_theta': 10000, 'attention_bias': true, 'use_qk_norm': true, "
           "'n_routed_experts': 12, 'num_experts_per_tok': 3, 'n_group': 4, 'topk_group': 2, "
           "'moe_intermediate_size': 19, 'routed_scaling_factor': 1.5"},
    {"gpt_oss", "gpt_oss", 2,
     SMALL "'hidden_size': 50, 'intermediate_size': 27, 'num_attention_heads': 4, "
           "'num_key_value_heads': 2, 'head_dim': 12, 'rope_theta': 150000, 'sliding_window': 17, "
           "'num_local_experts': 4, 'num_experts_per_tok': 2, 'swiglu_limit': 1.25"},
    {"smollm2-135m", "llama", 30,
     "'vocab_size': 49152, 'max_position_embeddings': 8192, 'rms_norm_eps': 1e-5, "
     "'hidden_size': 576, 'intermediate_size': 1536, 'num_attention_heads': 9, "
     "'num_key_value_heads': 3, 'tie_word_embeddings': true, 'rope_theta': 100000"},
    {"mistral-7b", "mistral", 32,
     "'vocab_size': 32768, 'max_position_embeddings': 32768, 'rms_norm_eps': 1e-5, "
     "'hidden_size': 4096, 'intermediate_size': 14336, 'num_attention_heads': 32, "
     "'num_key_value_heads': 8, 'rope_theta': 1000000, 'sliding_window': null"},
    {"qwen3-8b", "qwen3", 36,
     "'vocab_size': 151936, 'max_position_embeddings': 40960, 'rms_norm_eps': 1e-6, "
     "'hidden_size': 4096, 'intermediate_size': 12288, 'num_attention_heads': 32, "
     "'num_key_value_heads': 8, 'head_dim': 128, 'rope_theta': 1000000"},
    {"qwen3.5-0.8b", "qwen3_5_text", 24,
     "'vocab_size': 248320, 'max_position_embeddings': 262144, 'rms_norm_eps': 1e-6, "
     "'hidden_size': 1024, 'intermediate_size': 3584, 'num_attention_heads': 8, "
     "'num_key_value_heads': 2, 'head_dim': 256, 'tie_word_embeddings': true, "
     "'rope_theta': 10000000, 'full_attention_interval': 4, 'linear_num_key_heads': 16, "
     "'linear_num_value_heads': 16, 'linear_key_head_dim': 128, 'linear_value_head_dim': 128, "
     "'linear_conv_kernel_dim': 4"},
    {"granite-1b-a400m", "granitemoe", 24,
     "'vocab_size': 49155, 'max_position_embeddings': 131072, 'rms_norm_eps': 1e-6, "
     "'hidden_size': 1024, 'intermediate_size': 512, 'num_attention_heads': 16, "
     "'num_key_value_heads': 8, 'tie_word_embeddings': true, 'rope_theta': 1500000, "
     "'num_local_experts': 32, 'num_experts_per_tok': 8, 'embedding_multiplier': 12, "
     "'residual_multiplier': 0.22, 'attention_multiplier': 0.015625, 'logits_scaling': 6"},
};

const char *synthetic_preset_name(int index)
{
    return (size_t)index < ARRAY_SIZE(presets) ? presets[index].name : NULL;
}

static int write_config(char **out, const struct preset *preset, int n_layers, struct error *err)
{
    const struct family *family = NULL;

    if (family_find(&family, preset->model_type, err) < 0)
        return -1;
    *out =
        xasprintf("{'model_type': '%s', '%s': %d, %s}\n", preset->model_type,
                  family->keys->n_layers, n_layers ? n_layers : preset->n_layers, preset->members);
    for (char *quote = strchr(*out, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    return 0;
}

int synthetic_preset_config(char **out, const char *name, int n_layers, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(presets); i++)
        if (strcmp(presets[i].name, name) == 0)
            return write_config(out, &presets[i], n_layers, err);
    error_format(err, STATUS_USAGE, "there is no shape %s; the shapes are", name);
    for (size_t i = 0; i < ARRAY_SIZE(presets); i++)
        error_format_suffix(err, "%s %s", i ? "," : "", presets[i].name);
    return -1;
}

int synthetic_preset(struct model_shape *out, const char *name, int n_layers, struct error *err)
{
    char *text = NULL;
    struct json *config = NULL;
    bool failed = synthetic_preset_config(&text, name, n_layers, err) < 0 ||
                  json_parse(&config, NULL, text, strlen(text), NULL, err) < 0 ||
                  config_read(out, config, err) < 0;

    json_free(config);
    free(text);
    return failed ? -1 : 0;
}
