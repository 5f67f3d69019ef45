#!/usr/bin/env bats
# Every family and feature against transformers in float64; see make-checkpoints.py and
# make-families.py in fixtures.

load helpers
load checkpoints

# variant_agrees BASE-NAME: and the weights alone do not, so the variant's config matters.
variant_agrees() {
    copy_checkpoint "$1"
    agrees_with_reference model
    run -1 agrees_with_reference "$FIXTURES/${1%%-*}" model/reference.jsonl
}

# family_agrees NAME FILTER...: that checkpoint of families/ agrees, and no longer does when any one
# FILTER takes a feature out of its text model's config.
family_agrees() {
    local filter
    agrees_with_reference "$FIXTURES/families/$1"
    copy_checkpoint "families/$1"
    for filter in "${@:2}"; do
        echo "with $filter"
        jq "if .text_config then .text_config |= ($filter) else $filter end" \
            "$FIXTURES/families/$1/config.json" >model/config.json
        run -1 agrees_with_reference model
    done
}

@test "llama: bf16 with tied embeddings and one KV head" {
    agrees_with_reference "$FIXTURES/llama"
}

@test "llama: f32 with biases everywhere" {
    agrees_with_reference "$FIXTURES/draft"
}

@test "mistral: three files, grouped queries, a window of 4, and a head_dim that is not derived" {
    agrees_with_reference "$FIXTURES/mistral"
}

@test "mistral: a null sliding_window is no window" {
    variant_agrees mistral-full
}

@test "qwen2: f16 with biases, and a window from the second layer on" {
    agrees_with_reference "$FIXTURES/qwen2"
}

@test "qwen2: a window that is switched off is no window" {
    variant_agrees qwen2-full
}

@test "qwen3: normed queries and keys" {
    agrees_with_reference "$FIXTURES/qwen3"
}

@test "gpt2: learned positions, LayerNorm, GELU and transposed weights" {
    agrees_with_reference "$FIXTURES/gpt2"
}

@test "gpt2: both options for the scale of attention" {
    variant_agrees gpt2-scales
}

@test "qwen3_5: the multimodal layout, with mixed dtypes and tensors to skip" {
    agrees_with_reference "$FIXTURES/qwen3_5"
}

@test "qwen3_5: a text-only save, with biases on the gates" {
    agrees_with_reference "$FIXTURES/qwen3_5_text"
}

@test "linear RoPE" {
    variant_agrees llama-linear
}

@test "llama3 RoPE, past the original context" {
    variant_agrees llama-llama3
}

@test "yarn RoPE with its defaults, past the original context" {
    variant_agrees llama-yarn
}

@test "yarn RoPE with its options, in rope_parameters" {
    variant_agrees qwen3-yarn
}

@test "ministral: a window in the layers that layer_types names" {
    family_agrees ministral 'del(.layer_types)'
}

@test "mistral3: ministral3 inside its wrapper, with queries that grow with the position" {
    family_agrees mistral3 '.rope_parameters.llama_4_scaling_beta = 0'
}

@test "phi3: fused matrices, partial RoPE, and LongRoPE's long factors" {
    family_agrees phi3 '.sliding_window = null' '.rope_scaling.attention_factor = 1' \
        '.rope_scaling |= (.long_factor = .short_factor)'
}

@test "phi3: LongRoPE takes its short factors when --max-seq-len is within the original context" {
    local options=${ALIGN_TEST_OPTIONS:---device cpu} folder=$FIXTURES/families/phi3_short
    ALIGN_TEST_OPTIONS="$options --max-seq-len 64" agrees_with_reference "$folder"
    ALIGN_TEST_OPTIONS="$options --max-seq-len 65" run -1 agrees_with_reference "$folder"
}

@test "smollm3: layers without RoPE, which have the window" {
    family_agrees smollm3 '.use_sliding_window = false' \
        '.no_rope_layers = [1, 1, 1] | .layer_types = (["full", "sliding", "full"] | map(. + "_attention"))'
}

@test "granite: four scalars" {
    family_agrees granite 'del(.embedding_multiplier)' 'del(.residual_multiplier)' \
        'del(.attention_multiplier)' 'del(.logits_scaling)'
}

@test "gpt_neox: a parallel residual, qkv by head, and the erf form of GELU" {
    family_agrees gpt_neox '.use_parallel_residual = false' '.hidden_act = "gelu_new"' \
        'del(.rotary_pct)' 'del(.rotary_emb_base)'
}

@test "olmo2: norms after each part of a layer, and over all queries and all keys" {
    family_agrees olmo2
}

@test "olmo3: windows in three layers of four, and yarn in the fourth" {
    family_agrees olmo3 'del(.rope_scaling)' '.sliding_window = 2048'
}

@test "gemma2: four norms a layer, soft caps, and a window in every other layer" {
    family_agrees gemma2 '.attn_logit_softcapping = null' '.final_logit_softcapping = null' \
        '.query_pre_attn_scalar = 8' '.hidden_activation = "silu"' '.sliding_window = 8'
}

@test "gemma3: inside its wrapper, with a RoPE for each kind of layer" {
    family_agrees gemma3 'del(.rope_scaling)' 'del(.rope_local_base_freq)' \
        'del(.sliding_window_pattern)'
}

@test "gemma4: embeddings for each layer, shared keys, two sizes of head and proportional RoPE" {
    family_agrees gemma4 '.rope_parameters.full_attention.partial_rotary_factor = 1' \
        '.final_logit_softcapping = null'
}

@test "gemma4: experts beside the MLP, and values from the keys' matrix" {
    family_agrees gemma4_moe '.top_k_experts = 3'
}

@test "gemma4_unified: the same text model in another wrapper" {
    family_agrees gemma4_unified '.final_logit_softcapping = null'
}

@test "mixtral: experts saved as w1, w2 and w3" {
    family_agrees mixtral '.num_experts_per_tok = 1'
}

@test "qwen3_moe: experts saved one by one, and a dense layer between" {
    family_agrees qwen3_moe 'del(.norm_topk_prob)'
}

@test "qwen3_5_moe: stacked experts, and a gated shared one" {
    family_agrees qwen3_5_moe '.num_experts_per_tok = 3'
}

@test "olmoe: the weights of a softmax over all experts" {
    family_agrees olmoe '.norm_topk_prob = true'
}

@test "granitemoe: experts saved as input_linear and output_linear" {
    family_agrees granitemoe 'del(.residual_multiplier)'
}

@test "glm4_moe: a sigmoid router with groups, shared experts, and a layer to skip" {
    family_agrees glm4_moe '.topk_group = 4' 'del(.routed_scaling_factor)' '.norm_topk_prob = false'
}

@test "gpt_oss: sinks, clamped gates, and transposed experts with biases" {
    family_agrees gpt_oss 'del(.swiglu_limit)' '.swiglu_alpha = 1' 'del(.rope_scaling)'
}

@test "gpt_oss: experts in MXFP4" {
    family_agrees gpt_oss_mxfp4
}
