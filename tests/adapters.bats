#!/usr/bin/env bats
# PEFT adapters: their results against peft's, how they are found, and what is refused.

load helpers
load checkpoints

TUNED=$FIXTURES/tuned
CONFIG=model/adapter_config.json
WEIGHTS=model/adapter_model.safetensors

# adapter_refused NAME FILTER PART...: with FILTER applied to its config.
adapter_refused() {
    copy_adapter "$1"
    edit_json $CONFIG "$2"
    refused "${@:3}"
}

sample() {
    align-generate -q --device cpu --max-new-tokens 6 --logprobs 1 -p "The question" "$@"
}

fingerprint_of() {
    align-fingerprint --device cpu "$@" | jq -r .fingerprint
}

@test "every adapter gives the results of peft, and its base does not" {
    local folder n=0
    for folder in "$TUNED"/*lora* "$TUNED"/dora*; do
        [[ $folder == *reward* ]] && continue
        echo "$folder"
        copy_adapter "${folder##*/}"
        agrees_with_reference model
        run -1 agrees_with_reference "$(jq -r .base_model_name_or_path $CONFIG)" \
            model/reference.jsonl
        n=$((n + 1))
    done
    ((n >= 11))
}

@test "an adapter's rows do not depend on the batch, with or without 8-bit weights" {
    local name
    for name in lora-tables lora-experts dora-qwen3_5 int4-lora; do
        copy_adapter $name
        keeps_the_promise model
        keeps_the_promise model --quantize int8
    done
}

@test "--adapter, a folder with both, and a base in the hub cache give the same rows" {
    copy_adapter lora
    sample -c model --bare >wanted
    sample -c "$FIXTURES/llama" --adapter "$TUNED/lora" --bare | cmp - wanted

    copy_checkpoint llama both
    cp "$TUNED"/lora/adapter_* both
    sample -c both --bare | cmp - wanted

    mkdir -p hub/models--org--tiny/{refs,snapshots}
    copy_checkpoint llama hub/models--org--tiny/snapshots/abc123
    printf abc123 >hub/models--org--tiny/refs/main
    edit_json $CONFIG '.base_model_name_or_path = "org/tiny"'
    HF_HUB_CACHE=hub sample -c model --bare | cmp - wanted

    edit_json $CONFIG '.revision = "fff999"'
    HF_HUB_CACHE=hub run -66 sample -c model
    assert_contains "$output" "no snapshot of fff999"
    mv hub/models--org--tiny/snapshots/{abc123,fff999}
    HF_HUB_CACHE=hub sample -c model --bare | cmp - wanted
}

@test "--adapter replaces one beside the base, with a warning, and does not stack on another" {
    copy_checkpoint llama both
    cp "$TUNED"/lora/adapter_* both
    run -0 --separate-stderr sample -c both --adapter "$TUNED/lora-qv" --bare
    assert_contains "${stderr:?}" "the adapter in this folder is not applied"
    assert_equal "$output" "$(sample -c "$FIXTURES/llama" --adapter "$TUNED/lora-qv" --bare)"
    run -64 sample -c "$TUNED/lora" --adapter "$TUNED/lora-qv"
    run -65 sample -c "$FIXTURES/llama" --adapter "$FIXTURES/llama"
    assert_contains "$output" "has no adapter_config.json"
}

@test "a base that is nowhere is exit 66, with the remedy" {
    copy_adapter lora
    edit_json $CONFIG '.base_model_name_or_path = "/on/another/host"'
    run -66 sample -c model
    assert_contains "$output" "/on/another/host: no such folder"
    assert_contains "$output" "--adapter model"
    adapter_refused lora '.base_model_name_or_path = null' "names no base"
    adapter_refused lora '.base_model_name_or_path = "model"' "no weights but an adapter's"
}

@test "the adapter's tokenizer and template win, each where it has one" {
    local chat=(--chat -p hi)
    copy_adapter lora
    align-tokenize -q -c "$FIXTURES/llama" "${chat[@]}" >base
    align-tokenize -q -c model "${chat[@]}" | cmp - base

    printf '{{ eos_token }}' >model/chat_template.jinja
    assert_equal "$(align-tokenize -q -c model "${chat[@]}" | jq -c .prompt_ids)" "[2]"
    assert_equal "$(align-generate -q --device cpu -c "$FIXTURES/llama" --adapter model --bare \
        --echo --max-new-tokens 1 "${chat[@]}" | jq -c .prompt_ids)" "[2]"

    rm model/chat_template.jinja
    jq '.added_tokens += [.added_tokens[0] + {id: 317, content: "hi"}]' \
        "$FIXTURES/llama/tokenizer.json" >model/tokenizer.json
    jq 'del(.chat_template)' "$FIXTURES/llama/tokenizer_config.json" >model/tokenizer_config.json
    align-tokenize -q -c model "${chat[@]}" | jq -e '.prompt_ids | index(3) and index(317)'

    edit_json $CONFIG '.base_model_name_or_path = "/on/another/host"'
    align-tokenize -q -c model -p hi | jq -e '.prompt_ids | index(317)'
}

@test "the adapter's generation config wins, and may name a token that it added" {
    copy_adapter lora-tables
    echo '{"eos_token_id": 325}' >model/generation_config.json
    sample -c model | head -n 1 >receipt
    rm model/generation_config.json
    [[ $(sample -c model | head -n 1 | jq .job) != "$(jq .job receipt)" ]]
}

@test "the fingerprint covers the adapter's tensors and scales, and not its place or its notes" {
    local first
    copy_adapter lora
    first=$(fingerprint_of model)
    [[ $first != "$(fingerprint_of "$FIXTURES/llama")" ]]
    assert_equal "$(fingerprint_of --adapter "$TUNED/lora" "$FIXTURES/llama")" "$first"
    edit_json $CONFIG '.lora_dropout = 0.5 | .peft_version = "9" | .target_modules |= reverse'
    assert_equal "$(fingerprint_of model)" "$first"

    edit_json $CONFIG '.alpha_pattern = {up_proj: 6}'
    [[ $(fingerprint_of model) != "$first" ]]
    copy_adapter lora
    flip_byte $WEIGHTS $(($(wc -c <$WEIGHTS) - 4))
    [[ $(fingerprint_of model) != "$first" ]]

    copy_adapter lora-tokens
    first=$(fingerprint_of model)
    edit_json $CONFIG '.trainable_token_indices |= reverse'
    [[ $(fingerprint_of model) != "$first" ]]
}

@test "the receipt names both folders, and --check, gates and replay notice another adapter" {
    local with=(-c "$FIXTURES/llama" --adapter model --device cpu)
    copy_adapter lora
    echo '"The question"' >prompts.jsonl
    align-generate -q "${with[@]}" --max-new-tokens 6 --hash-weights -o out.jsonl prompts.jsonl
    head -n 1 out.jsonl | jq -e --arg base "$FIXTURES/llama" '.checkpoint
        | .base == $base and .adapter == "model" and (.files | has("adapter_model.safetensors"))'
    sample -c "$FIXTURES/llama" | head -n 1 | jq -e '.checkpoint | keys == ["fingerprint", "path"]'
    align-fingerprint --device cpu --check out.jsonl
    align-verify -q "${with[@]}" --replay out.jsonl prompts.jsonl
    align-verify -q "${with[@]}" --reference model/reference.jsonl
    align-fingerprint "${with[@]}" | jq -e '.gates.reference == "PASS"'
    align-fingerprint --device cpu "$FIXTURES/llama" | jq -e '.gates.reference == "PENDING"'

    flip_byte $WEIGHTS $(($(wc -c <$WEIGHTS) - 4))
    run -1 align-fingerprint --device cpu --check out.jsonl
    run -1 align-verify -q "${with[@]}" --replay out.jsonl prompts.jsonl
    align-fingerprint "${with[@]}" | jq -e '.gates.reference == "PENDING"'
}

@test "what is not plain LoRA or DoRA is refused by name" {
    local start
    for start in pissa pissa_niter_4 olora corda loftq lora_ga; do
        adapter_refused lora ".init_lora_weights = \"$start\"" init_lora_weights $start
    done
    adapter_refused lora '.peft_type = "IA3"' peft_type IA3
    adapter_refused lora 'del(.peft_type)' "peft_type is missing"
    adapter_refused lora '.task_type = "TOKEN_CLS"' task_type TOKEN_CLS
    adapter_refused lora '.alora_invocation_tokens = [5]' alora_invocation_tokens
    adapter_refused lora '.layer_replication = [[0, 2], [1, 2]]' layer_replication
    adapter_refused lora '.use_qalora = true' use_qalora
    adapter_refused lora '.alpha_pattern = {"(": 2}' alpha_pattern "no regular expression"
    adapter_refused lora '.alpha_pattern = {"(.*.*)*[01]": 2}' "takes too long"
    adapter_refused lora '.r = 0' "r must be"
    adapter_refused lora '.modules_to_save = "norm"' modules_to_save
}

@test "an adapter that does not fit its base is refused" {
    run -65 sample -c "$FIXTURES/qwen3" --adapter "$TUNED/lora"
    assert_contains "$output" "lora_"
    assert_contains "$output" "is this the adapter's base?"
    run -65 sample -c "$FIXTURES/gpt2" --adapter "$TUNED/lora"
    assert_contains "$output" "has no place"

    copy_adapter lora-qv
    edit_header $WEIGHTS 'with_entries(.key |= sub("layers.1"; "layers.2"))'
    refused "layers.1.self_attn.q_proj.lora_A.weight is missing"
    copy_adapter lora-experts
    edit_header $WEIGHTS 'with_entries(.key |= sub("1.mlp.experts.lora"; "2.mlp.experts.lora"))'
    refused "layers.1.mlp.experts.down_proj" target_parameters
}

@test "tensors and a config that disagree are refused" {
    adapter_refused lora '.r = 8' "has shape [4, 32], but the config calls for [8, 32]"
    adapter_refused lora '.use_dora = true' "lora_magnitude_vector is missing"
    adapter_refused dora '.use_dora = false' lora_magnitude_vector "has no place"
    adapter_refused lora-patterns '.lora_bias = false' lora_B.bias "has no place"
    adapter_refused lora-qv '.target_modules = ["q_proj"]' v_proj "does not target"
    adapter_refused lora-gpt2 '.layers_to_transform = null' "h.0.attn.c_attn.lora_A.weight is missing"
    adapter_refused lora '.modules_to_save = ["norm"]' "norm.weight is missing"
    adapter_refused lora '.trainable_token_indices = [5]' "trainable_tokens_delta is missing"
    adapter_refused lora-tokens '.trainable_token_indices = null' "has no place"
    adapter_refused lora-tokens '.trainable_token_indices[0] = 321' "different ids below 321"
    adapter_refused lora-tokens '.trainable_token_indices |= (.[0] = .[1])' "different ids"
    adapter_refused lora '.task_type = "SEQ_CLS"' score.weight modules_to_save
    adapter_refused reward-lora '.task_type = "CAUSAL_LM"' "score.weight has no place"
}

@test "an adapter that is empty, pickled or absent is called that" {
    copy_adapter lora
    write_header '{}' >$WEIGHTS
    refused "has no tensors"
    mv $WEIGHTS model/adapter_model.bin
    refused .bin save_pretrained
    rm model/adapter_model.bin
    refused "adapter_model.safetensors is missing"
}

@test "tensors of a part that is not run draw a warning, and compiled names are read" {
    copy_adapter dora-qwen3_5
    head -c 8 /dev/zero | add_tensor $WEIGHTS base_model.model.model.visual.a.lora_A.weight F32 '[1, 2]'
    edit_header $WEIGHTS 'with_entries(.key |= sub("^base_model.model."; "base_model.model._orig_mod."))'
    agrees_with_reference model 2>warnings
    assert_contains "$(<warnings)" "visual.a.lora_A.weight"
}

@test "a classifier gives the logits of transformers however it is batched, also as an adapter" {
    local folder
    copy_adapter reward-lora
    for folder in "$TUNED/reward" model; do
        classifies_as_reference "$folder"
        mv ours.jsonl batched.jsonl
        ALIGN_TEST_OPTIONS="--device cpu --n-slots 1 --prefill-chunk 5" \
            classifies_as_reference "$folder"
        cmp ours.jsonl batched.jsonl
    done
}

@test "a classifier says how many labels it has, also as an adapter" {
    copy_adapter reward-lora
    assert_equal "$(align-fingerprint --device cpu "$TUNED/reward" model "$FIXTURES/llama" |
        jq -sc 'map(.n_labels)')" "[1,3,null]"
    configure tuned/reward '.id2label = {"0": "a", "1": "b"}'
    refused score.weight "id2label has 2"
    run -65 sample -c "$FIXTURES/llama" --draft "model:$TUNED/reward"
    assert_contains "$output" "is a classifier"
}
