#!/usr/bin/env bats
# The keys of each family's config: their spellings, their defaults, and what is refused.

load helpers
load checkpoints

@test "rope_scaling that is added beside rope_parameters wins, and keeps the base given there" {
    config_agrees llama-yarn '.rope_parameters = {rope_type: "default", rope_theta} | del(.rope_theta)'
    config_agrees llama-linear '.rope_parameters = {rope_type: "linear", factor: 2}'
    config_agrees qwen3-yarn '.rope_scaling = (.rope_parameters | del(.rope_theta))
        | .rope_parameters |= {rope_type: "default", rope_theta}'
    config_agrees families/mixtral '.rope_parameters = {rope_theta} | del(.rope_theta)
        | .rope_scaling = {rope_type: "linear", factor: 1}'
}

@test "dynamic RoPE is the default one, and does not run past the trained context" {
    config_agrees llama '.rope_scaling = {type: "dynamic", factor: 2}'
    run -64 align-generate -c model --device cpu -p a --max-seq-len 2049
    assert_contains "$output" "context of 2048"
}

@test "a RoPE for each kind of layer reads the same in the spellings of transformers 4 and 5" {
    config_agrees families/gemma3 '.text_config |= (.rope_parameters = {
            full_attention: (.rope_scaling + {rope_theta}),
            sliding_attention: {rope_type: "default", rope_theta: .rope_local_base_freq}}
        | del(.rope_scaling, .rope_theta, .rope_local_base_freq))'
    config_agrees families/olmo3 '.rope_parameters = {full_attention: {rope_theta},
        sliding_attention: {rope_theta}} | del(.rope_theta)'
    config_refused families/olmo3 '.rope_parameters = .rope_scaling' full_attention
}

@test "the older names of RoPE's keys and kinds are read" {
    config_agrees families/phi3 '.rope_scaling.type = "su"'
    config_agrees families/phi3 '.rope_scaling.type = "yarn"'
    config_agrees families/gpt_neox '.rope_parameters = {rope_theta: .rotary_emb_base,
        partial_rotary_factor: .rotary_pct} | del(.rotary_emb_base, .rotary_pct)'
}

@test "an original context beside the RoPE's object wins, unless there is one for each kind of layer" {
    config_agrees families/mistral3 '.text_config |= (.original_max_position_embeddings = 16
        | .rope_parameters.original_max_position_embeddings = 512)'
    config_agrees families/olmo3 '.original_max_position_embeddings = 2048'
}

@test "gpt_neox's head_dim, which would change its RoPE, must be that of its tensors" {
    configure families/gpt_neox '.head_dim = 8'
    refused query_key_value "the config calls for [48, 32]"
}

@test "a share of the head that leaves no pairs to rotate is refused by its key" {
    config_refused families/gpt_neox '.rotary_pct = 0' "rotary_pct 0"
    config_refused families/glm4_moe '.partial_rotary_factor = 0.4' "partial_rotary_factor 0.4"
}

@test "LongRoPE needs a factor for each pair" {
    config_refused families/phi3 '.rope_scaling.long_factor |= .[1:]' long_factor "list 6"
    config_refused families/phi3 '.rope_scaling.short_factor[2] = 0' short_factor
    config_refused families/phi3 '.rope_scaling.long_mscale = 1.2' long_mscale
    config_refused llama '.rope_scaling = {rope_type: "axial"}' axial
}

@test "LongRoPE warns that the whole context means the long factors" {
    local generate=(align-generate -c "$FIXTURES/families/phi3" --device cpu -p a --max-new-tokens 1)
    run -0 "${generate[@]}"
    assert_contains "$output" "long factors"
    run -0 "${generate[@]}" --max-seq-len 100
    [[ $output != *"long factors"* ]]
}

@test "under LongRoPE's short factors, a record cannot ask for more than the original context" {
    printf '{"prompt": "a", "max_tokens": 1, "params": {"max_seq_len": %d}}\n' 64 65 >prompts.jsonl
    align-generate -q -c "$FIXTURES/families/phi3" --device cpu --max-seq-len 32 \
        --allow-errors -o rows.jsonl prompts.jsonl
    assert_equal "$(jq -r .row_type rows.jsonl | xargs)" "receipt completion error summary"
}

@test "the reference gate takes LongRoPE's factors from --max-seq-len" {
    local folder=$FIXTURES/families/phi3_short
    run -0 align-verify -c "$folder" --device cpu --reference "$folder/reference.jsonl" \
        --max-seq-len 64
    run -1 align-verify -c "$folder" --device cpu --reference "$folder/reference.jsonl"
}

@test "a mistral with layer_types is a ministral, and runs inside mistral3" {
    config_agrees families/ministral '.model_type = "mistral"'
    config_agrees mistral '{model_type: "mistral3", text_config: .}'
    config_refused llama '{model_type: "mistral3", text_config: .}' "llama does not belong"
    config_refused families/gemma3 '.model_type = "gemma4"' "gemma3_text does not belong"
}

@test "a text model runs without its wrapper's config" {
    config_agrees families/gemma4 '.text_config'
}

@test "inside its wrapper, gemma3 has no cap on its logits, as in transformers" {
    config_agrees families/gemma3 '.text_config.final_logit_softcapping = 3'
    configure families/gemma3 '.text_config | .final_logit_softcapping = 3'
    run -1 agrees_with_reference model
}

@test "gemma4's heads are read from per_layer_config, which may set nothing else" {
    local moved='del(.global_head_dim, .num_global_key_value_heads)
        | .per_layer_config = {"01": {head_dim: 12, num_key_value_heads: 1}}'
    config_agrees families/gemma4_moe "$moved"
    config_refused families/gemma4_moe "$moved"' | .per_layer_config["0"].sliding_window = 3' \
        "sliding_window 3"
    config_refused families/gemma4_moe '.per_layer_config = {"2": {}}' per_layer_config
    config_refused families/gemma4 '.text_config.per_layer_config = {"1": {head_dim: 12}}' \
        "all full_attention layers"
    config_refused families/gemma2 '.per_layer_config = {"1": {head_dim: 12}}' per_layer_config
}

@test "gemma4's last layer has no window, and a layer that borrows keys needs a lender" {
    config_agrees families/gemma4_moe 'del(.layer_types)'
    config_refused families/gemma4 '.text_config.num_kv_shared_layers = 4' num_kv_shared_layers
    config_refused families/gemma4 '.text_config.vocab_size_per_layer_input = 300' \
        vocab_size_per_layer_input
}

@test "attention that looks ahead is refused, unless it does so only in images" {
    config_agrees families/gemma4_moe '.use_bidirectional_attention = "vision"'
    config_refused families/gemma4_moe '.use_bidirectional_attention = "all"' bidirectional
    config_refused families/gemma2 '.use_bidirectional_attention = true' bidirectional
}

@test "one family's feature is refused in the config of another" {
    config_refused families/gemma3 '.text_config.attn_logit_softcapping = 50' attn_logit_softcapping
    config_refused families/olmo2 '.residual_multiplier = 0.5' residual_multiplier
    config_refused families/granite '.num_local_experts = 4' num_local_experts "no experts"
    config_refused families/granite '.no_rope_layers = [1, 0]' no_rope_layers
    config_refused families/olmoe '.clip_qkv = 8' clip_qkv
}

@test "a key that transformers passes over in a family changes nothing" {
    config_agrees families/mixtral '. + {norm_topk_prob: false, mlp_only_layers: [0], n_group: 2}'
    config_agrees families/gpt_neox '. + {num_key_value_heads: 1, head_dim: 16}'
    config_agrees families/gemma2 '.hidden_act = "gelu" | .hidden_activation = null'
}

@test "an activation that we do not run is refused by name" {
    config_refused llama '.hidden_act = "relu"' hidden_act relu
    config_refused families/gpt_neox '.hidden_act = "silu"' hidden_act
    config_refused qwen3_5_text '.hidden_act = "gelu"' hidden_act
}

@test "experts are counted under any of their names" {
    config_agrees families/qwen3_moe '.num_local_experts = .num_experts | del(.num_experts)'
    config_agrees families/mixtral '.num_experts = .num_local_experts | del(.num_local_experts)'
    config_refused families/mixtral 'del(.num_local_experts)' "num_local_experts is missing"
    config_refused families/glm4_moe 'del(.n_routed_experts)' "n_routed_experts is missing"
}

@test "a routing that cannot be done is refused" {
    config_refused families/mixtral '.num_experts_per_tok = 5' num_experts_per_tok
    config_refused families/glm4_moe '.n_group = 5' n_group
    config_refused families/glm4_moe '.n_group = 12' n_group
    config_refused families/glm4_moe '.n_group = 6 | .topk_group = 1' topk_group
    config_refused families/qwen3_moe '.mlp_only_layers = 1' mlp_only_layers
    config_refused families/smollm3 '.no_rope_layers = [1, 0]' no_rope_layers
}

@test "only the layers that predict further tokens may be left over" {
    configure families/glm4_moe '.num_nextn_predict_layers = 0'
    refused "model.layers.2.eh_proj.weight has no place"
}
