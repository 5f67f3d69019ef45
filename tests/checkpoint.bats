#!/usr/bin/env bats
# What is read as a checkpoint, and what is refused.

load helpers
load checkpoints

WEIGHTS=model/model.safetensors
INDEX=model/model.safetensors.index.json

# weights_replaced_by FILE PART...
weights_replaced_by() {
    copy_checkpoint llama
    mv "$WEIGHTS" "model/$1"
    refused "${@:2}"
}

# make_hub FOLDER: a hub cache that holds org/tiny, as links to blobs.
make_hub() {
    local repository=$1/models--org--tiny file
    mkdir -p "$repository"/{refs,snapshots/{abc123,fff999}}
    copy_checkpoint mistral "$repository/blobs"
    for file in "$repository"/blobs/*; do
        ln -s "../../blobs/${file##*/}" "$repository/snapshots/abc123/"
    done
    printf abc123 >"$repository/refs/main"
}

@test "RoPE reads the same in the spellings of transformers 4 and 5" {
    config_agrees mistral '.rope_parameters = {rope_type: "default", rope_theta} | del(.rope_theta)'
    config_agrees qwen3 '.rope_theta = .rope_parameters.rope_theta | del(.rope_parameters)'
    config_agrees llama-llama3 '.rope_parameters = .rope_scaling + {rope_theta} | del(.rope_theta)'
    config_agrees llama-linear '.rope_scaling |= {rope_type: .type, factor}'
    config_agrees qwen3_5_text '.partial_rotary_factor = 0.25'
}

@test "only a llama from before rope_theta may leave it out" {
    config_agrees llama 'del(.rope_theta) | .transformers_version = "4.31.0.dev0"'
    config_refused llama 'del(.rope_theta) | .transformers_version = "4.40.0"' "rope_theta is missing"
    config_refused mistral 'del(.rope_theta)' "rope_theta is missing"
}

@test "RoPE that we do not run is refused by name" {
    config_refused qwen3 '.rope_parameters.rope_type = "longrope"' longrope
    config_refused llama-yarn '.rope_scaling.llama_4_scaling_beta = 0.1' llama_4_scaling_beta
    config_refused llama-llama3 'del(.rope_scaling.low_freq_factor)' low_freq_factor
    config_refused llama-linear 'del(.rope_scaling.type)' "no rope_type"
    config_refused llama '.partial_rotary_factor = 0.5' partial_rotary_factor
    config_refused llama '.rope_interleaved = true' rope_interleaved
}

@test "a key whose default might make another model must be there" {
    config_refused mistral 'del(.sliding_window)' "sliding_window is missing"
    config_refused mistral 'del(.rms_norm_eps)' "rms_norm_eps is missing"
    config_refused qwen2 'del(.max_window_layers)' "max_window_layers is missing"
    config_refused llama 'del(.model_type)' "model_type is missing"
}

@test "a key that published configs leave out is derived, and checked against the tensors" {
    config_agrees draft 'del(.num_key_value_heads, .hidden_act, .tie_word_embeddings)'
    configure mistral 'del(.head_dim)'
    refused "q_proj.weight has shape [32, 40], but the config calls for [40, 40]"
    configure draft 'del(.attention_bias)'
    refused "k_proj.bias has no place"
}

@test "layer_types decides which layers have the window" {
    config_agrees qwen2 '.max_window_layers = 0 | .layer_types = ["full_attention", "sliding_attention"]'
    config_agrees mistral-full '.sliding_window = 4 | .layer_types = ["full_attention", "full_attention"]'
    config_refused qwen3 '.layer_types = ["full_attention", "sliding_attention"]' "no sliding_window"
    config_refused qwen3 '.layer_types = ["full_attention", "linear_attention"]' linear_attention
    config_refused qwen3 '.layer_types = ["full_attention"]' "each of the 2 layers"
}

@test "other families and features are refused by name" {
    config_refused llama '.quantization_config = {quant_method: "awq"}' quantization_config
    config_refused llama '.final_logit_softcapping = 30' final_logit_softcapping
    config_refused llama '.sliding_window = 4' sliding_window
    config_refused mistral '.attention_bias = true' attention_bias
}

@test "keys that change nothing are passed over" {
    config_agrees llama '. + {pretraining_tp: 2, rope_interleaved: false, pruned_heads: {},
        quantization_config: null, attention_dropout: 0.1, trainer_note: "x"}'
}

@test "sizes that make no model are refused" {
    config_refused llama '.num_attention_heads = 0' num_attention_heads
    config_refused llama '.num_hidden_layers = 1e9' num_hidden_layers
    config_refused llama '.hidden_size = -32' hidden_size
    config_refused llama '.vocab_size = "321"' vocab_size "a string"
    config_refused llama '.intermediate_size = 56.5' intermediate_size
    config_refused llama '.head_dim = 15' head_dim
    config_refused mistral '.num_key_value_heads = 3' "not a multiple"
    config_refused mistral '.sliding_window = 0' sliding_window
    config_refused llama '.eos_token_id = [2, "x"]' eos_token_id
}

@test "a config that is no JSON object is refused, with its line" {
    copy_checkpoint llama
    printf '{\n"a": 1,\n}' >model/config.json
    refused config.json:3
    copy_checkpoint llama
    echo '[]' >model/generation_config.json
    refused generation_config.json "not an object"
}

@test "a head that is untied and absent is refused" {
    configure llama '.tie_word_embeddings = false'
    refused "lm_head.weight is missing"
}

@test "a head that is tied but different is used, with a warning" {
    config_agrees qwen3 '.tie_word_embeddings = true'
    run -0 align-generate -c model --device cpu -p a --max-new-tokens 1
    assert_contains "$output" "lm_head.weight differs from the embeddings"
}

@test "tied weights may be saved under both names, or as the head alone" {
    copy_checkpoint llama
    read_tensor "$WEIGHTS" model.embed_tokens.weight >embeddings
    add_tensor "$WEIGHTS" lm_head.weight BF16 '[321, 32]' <embeddings
    agrees_with_reference model
    run -0 align-generate -c model --device cpu -p a --max-new-tokens 1
    [[ $output != *lm_head* ]]

    copy_checkpoint llama
    edit_header "$WEIGHTS" 'with_entries(.key |= sub("model.embed_tokens"; "lm_head"))'
    agrees_with_reference model
}

@test "tensors may have their family's prefix or none" {
    copy_checkpoint gpt2
    edit_header "$WEIGHTS" 'del(.__metadata__) | with_entries(.key |= "transformer." + .)'
    agrees_with_reference model
    copy_checkpoint llama
    edit_header "$WEIGHTS" 'with_entries(.key |= ltrimstr("model."))'
    agrees_with_reference model
}

@test "prefixes that trainers leave on the names are passed over" {
    local prefix
    for prefix in _orig_mod. module. pretrained_model. _orig_mod.module._fsdp_wrapped_module.; do
        copy_checkpoint qwen3
        edit_header "$WEIGHTS" "del(.__metadata__) | with_entries(.key |= \"$prefix\" + .)"
        agrees_with_reference model
    done
    copy_checkpoint llama
    edit_header "$WEIGHTS" 'with_entries(.key |= sub("(?<n>[0-9])[.]"; .n + "._orig_mod."))'
    agrees_with_reference model

    for prefix in model.language_model.language_model.language_model. language_model.model.; do
        copy_checkpoint qwen3_5_text
        head -c 4 /dev/zero | add_tensor "$WEIGHTS" model.visual.a F32 '[1]'
        edit_header "$WEIGHTS" "with_entries(.key |= sub(\"^model[.]\"; \"$prefix\"))"
        agrees_with_reference model
    done
}

@test "TRL's value head is passed over, and two tensors for one place are refused" {
    copy_checkpoint llama
    head -c 64 /dev/zero | add_tensor "$WEIGHTS" v_head.summary.weight BF16 '[1, 32]'
    agrees_with_reference model
    head -c 64 /dev/zero | add_tensor "$WEIGHTS" _orig_mod.model.norm.weight BF16 '[32]'
    refused _orig_mod.model.norm.weight "have one place"
}

@test "a tensor that the model would not use is refused by name, but inv_freq is skipped" {
    copy_checkpoint llama
    head -c 32 /dev/zero | add_tensor "$WEIGHTS" model.layers.0.self_attn.rotary_emb.inv_freq F32 '[8]'
    agrees_with_reference model
    head -c 64 /dev/zero | add_tensor "$WEIGHTS" score.weight BF16 '[1, 32]'
    refused "score.weight has no place"
    configure llama '.num_hidden_layers = 1'
    refused "model.layers.1."
}

@test "a tensor that is missing, or of a dtype that we do not run, is named" {
    configure llama '.num_hidden_layers = 3'
    refused "model.layers.2.input_layernorm.weight is missing"
    copy_checkpoint llama
    edit_header "$WEIGHTS" '.["model.norm.weight"].dtype = "I16"'
    refused model.norm.weight I16
}

@test "data at an odd offset is read" {
    local header
    copy_checkpoint draft
    header=$(read_header "$WEIGHTS")
    { write_header "$header " && read_data "$FIXTURES/draft/model.safetensors"; } >"$WEIGHTS"
    (($(header_length "$WEIGHTS") % 2 == 1))
    agrees_with_reference model
}

@test "a Git LFS pointer or a cut file in place of the weights is called that" {
    copy_checkpoint llama
    printf 'version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n' >"$WEIGHTS"
    refused "Git LFS pointer" "git lfs pull"
    for size in 0 100 30000; do
        head -c "$size" "$FIXTURES/llama/model.safetensors" >"$WEIGHTS"
        refused model.safetensors "cut short" again
    done
}

@test "weights in another format are called that, with the remedy" {
    weights_replaced_by pytorch_model.bin .bin save_pretrained
    weights_replaced_by tiny-q8_0.gguf GGUF safetensors
    weights_replaced_by consolidated.safetensors consolidated
    weights_replaced_by adapter_model.safetensors adapter_config.json
    weights_replaced_by model-00001-of-00001.safetensors index.json
    rm model/config.json
    refused index.json
}

@test "tokenizer.model in place of tokenizer.json is called that" {
    copy_checkpoint llama
    mv model/tokenizer.json model/tokenizer.model
    refused tokenizer.model tokenizer.json
}

@test "an id past the tokenizer's last is kept and adds no text; past the embeddings, an error" {
    local ids
    ids=$(seq -s ' --stop-token-id ' 0 316)
    # shellcheck disable=SC2086
    align-generate -q -c "$FIXTURES/llama" --device cpu --bare -p a --max-new-tokens 3 \
        --min-tokens 3 --stop-token-id $ids >row
    assert_equal "$(jq -c '[.text, (.token_ids | length, min > 316)]' row)" '["",3,true]'
    run -2 --separate-stderr align-generate -q -c "$FIXTURES/llama" --device cpu --bare \
        --max-new-tokens 1 <<<'{"prompt_ids": [320]} {"prompt_ids": [321]}'
    assert_equal "$(jq -sc 'map(.row_type)' <<<"$output")" '["completion","error"]'
}

@test "a NaN weight gives an error row, and spares the next user of its pages" {
    local generate=(align-generate -q --device cpu --bare --n-slots 1 --max-new-tokens 4 --logprobs 0)
    local file=model/model.safetensors start
    copy_checkpoint qwen3
    start=$(read_header $file | jq '.["model.embed_tokens.weight"].data_offsets[0]')
    printf '\xc0\x7f' | dd of=$file bs=1 conv=notrunc status=none \
        seek=$((8 + $(header_length $file) + start))
    printf '%s\n' '{"prompt_ids": [0, 9, 9, 9, 9, 9, 9, 9]}' '{"prompt_ids": [7]}' >prompts.jsonl
    run -2 --separate-stderr "${generate[@]}" -c model prompts.jsonl
    assert_equal "$(jq -r .code <<<"${lines[0]}")" invalid_logits
    assert_equal "${lines[1]}" "$("${generate[@]}" -c "$FIXTURES/qwen3" prompts.jsonl | tail -n 1)"
}

@test "the index decides which files are read" {
    copy_checkpoint mistral
    cp "$FIXTURES/llama/model.safetensors" model/consolidated.safetensors
    echo junk >model/model-00004-of-00003.safetensors
    agrees_with_reference model
}

@test "an index cannot name a file outside its folder" {
    local name=model-00001-of-00003.safetensors place
    cp "$FIXTURES/mistral/$name" .
    for place in ../ "$PWD/" ./../ model/../../; do
        copy_checkpoint mistral
        edit_json "$INDEX" ".weight_map[] |= if . == \"$name\" then \"$place\" + . else . end"
        refused "outside the checkpoint's folder"
    done
}

@test "an index that does not match its files is refused" {
    copy_checkpoint mistral
    rm model/model-00002-of-00003.safetensors
    refused "model-00002-of-00003.safetensors is missing"
    copy_checkpoint mistral
    edit_json "$INDEX" '.weight_map.extra = "model-00001-of-00003.safetensors"'
    refused "extra is missing from model-00001"
    cp model/model-00001-of-00003.safetensors model/twin.safetensors
    edit_json "$INDEX" '.weight_map.extra = "twin.safetensors"'
    refused "is in both"
    edit_json "$INDEX" '.weight_map.extra = "./model-00001-of-00003.safetensors"'
    refused "are one file"
    edit_json "$INDEX" '.weight_map = []'
    refused weight_map
}

@test "what a folder holds and we do not apply draws a warning" {
    configure llama '.auto_map = {AutoModel: "custom.Model"}'
    cp "$FIXTURES/mistral/model.safetensors.index.json" model
    echo '{}' >model/adapter_config.json
    run -0 align-generate -c model --device cpu -p a --max-new-tokens 1
    assert_contains "$output" "auto_map names is not run"
    assert_contains "$output" "no adapter is applied"
    assert_contains "$output" "and not model.safetensors.index.json"
}

@test "ORG/NAME is found where huggingface_hub keeps it, through links" {
    make_hub home/.cache/huggingface/hub
    unset HF_HUB_CACHE HUGGINGFACE_HUB_CACHE HF_HOME XDG_CACHE_HOME
    HOME=$PWD/home agrees_with_reference org/tiny "$FIXTURES/mistral/reference.jsonl"
    HOME=$PWD XDG_CACHE_HOME=home/.cache align-fingerprint --device cpu org/tiny
    XDG_CACHE_HOME=$PWD HF_HOME=home/.cache/huggingface align-fingerprint --device cpu org/tiny
    HF_HOME=$PWD HF_HUB_CACHE=home/.cache/huggingface/hub align-fingerprint --device cpu org/tiny
}

@test "a checkpoint that is nowhere is exit 66" {
    make_hub hub
    export HF_HUB_CACHE=hub
    run -66 align-generate -c org/other -p a
    assert_contains "$output" "hf download org/other"
    run -66 align-generate -c /no/such/folder -p a
    assert_contains "$output" "no such folder"
    printf ../blobs >hub/models--org--tiny/refs/main
    run -66 align-generate -c org/tiny -p a
    assert_contains "$output" "no snapshot"
}

@test "every EOS id of the config and the generation config stops" {
    local second
    second=$(jq -s '.[0].token_ids[1]' "$FIXTURES/draft/reference.jsonl")
    copy_checkpoint draft
    echo "{\"eos_token_id\": [2, $second]}" >model/generation_config.json
    head -n 1 model/reference.jsonl | align-generate -q -c model --device cpu --bare >row
    assert_equal "$(jq -c '[.finish_reason, .stop_reason, .n_generated_tokens]' row)" \
        "[\"stop\",$second,2]"
}

@test "--generation-config takes the checkpoint's values, and names one that we cannot honour" {
    local generate=(align-generate -q -c model --device cpu --bare --ignore-eos -p a)
    copy_checkpoint llama
    echo '{"do_sample": true, "temperature": 1.5, "top_k": 9, "max_new_tokens": 20}' \
        >model/generation_config.json
    "${generate[@]}" --generation-config | jq .token_ids >taken
    "${generate[@]}" --temperature 1.5 --top-k 9 --max-new-tokens 20 | jq .token_ids | cmp - taken

    edit_json model/generation_config.json '.num_beams = 4'
    "${generate[@]}" --max-new-tokens 1
    run -65 "${generate[@]}" --generation-config
    assert_contains "$output" "generation_config.json: num_beams 4 is not supported"
}

@test "random-checkpoint writes a folder that runs, and overwrites no weights" {
    random-checkpoint qwen3_5 model 2
    align-generate -q -c model --device cpu --bare --chat --ignore-eos --max-new-tokens 5 -p é >row
    assert_equal "$(jq .n_generated_tokens row)" 5
    cp -R model before
    run -74 random-checkpoint llama model
    diff -r model before
}
