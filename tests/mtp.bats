#!/usr/bin/env bats
# --draft mtp, with heads that have learnt by heart, in torch, the next two tokens of each answer.

load helpers
load checkpoints
load streams
load standin/standin

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    use_head dense
}

use_head() {
    copy_checkpoint "mtp/$1"
    cp "$FIXTURES"/qwen3_5/tokenizer*.json model
}

generate() {
    align-generate -q --device cpu --threads 1 -c model --ignore-eos --presence-penalty 99 \
        --max-new-tokens 31 --logprobs 2 --n-slots 4 --prefill-chunk 32 "$@"
}

# write_adapter: of rank 1, on one product, with values that the model has elsewhere.
write_adapter() {
    local file=adapter/adapter_model.safetensors module=base_model.model.model.layers.0.mlp.up_proj
    mkdir adapter
    echo '{"peft_type": "LORA", "r": 1, "lora_alpha": 4, "target_modules": ["layers.0.mlp.up_proj"]}' \
        >adapter/adapter_config.json
    write_header '{}' >$file
    read_tensor model/model.safetensors mtp.fc.weight >values
    head -c 48 values | add_tensor $file $module.lora_A.weight F16 '[1, 24]'
    tail -c 58 values | add_tensor $file $module.lora_B.weight F16 '[29, 1]'
}

# accepted LENGTH OPTION...: the drafted tokens of a run whose rows must be those without drafts.
accepted() {
    generate "${@:2}" model/prompts.jsonl >plain &&
        generate "${@:2}" --draft mtp --draft-tokens "$1" model/prompts.jsonl >drafted &&
        cmp <(results_of plain) <(results_of drafted) &&
        summary_of drafted .throughput.accepted_draft_tokens
}

# Each of two answers has a first token, and then ten rounds of two drafted tokens and one more.
@test "every draft of two is right, with and without experts, however the prompt is cut" {
    for name in dense experts; do
        use_head $name
        assert_equal "$(accepted 2)" 40
        results_of drafted | jq -se 'length == 2 and all(.token_ids == .input.answer)'
        assert_equal "$(accepted 2 --prefill-chunk 5 --no-prefix-cache)" 40
    done
}

@test "the head knows a prefix that came from the cache" {
    assert_equal "$(accepted 2 --n-slots 1)" 40
    (($(summary_of drafted .throughput.shared_prompt_tokens) == 32))
}

@test "wrong drafts, long ones, samples, masks, a chain and an adapter change no byte" {
    (($(accepted 8) >= 30))
    (($(accepted 8 --temperature 1 -n 3) > 0))
    accepted 32 --regex '[a-m ]+' --draft ngram
    write_adapter
    accepted 8 --adapter adapter
    results_of drafted | jq -se 'any(.token_ids != .input.answer)'
}

@test "a head whose norms have changed places drafts badly" {
    # shellcheck disable=SC2016
    edit_header model/model.safetensors '
        "mtp.pre_fc_norm_hidden.weight" as $a | "mtp.pre_fc_norm_embedding.weight" as $b
        | . + {($a): .[$b], ($b): .[$a]}'
    count=$(accepted 2)
    ((count < 20))
}

@test "the gates pass with it, through preemptions" {
    align-verify -q --device cpu --threads 1 -c model --no-record --gate batch --draft mtp >gates.jsonl
    jq -se '.[] | select(.gate == "batch").evidence | .preemptions > 0 and .draft_rounds > 0' gates.jsonl
}

@test "a GPU drafts the same, and so does a group of them" {
    use_standin
    for name in dense experts; do
        use_head $name
        assert_equal "$(accepted 2 --device cuda --numerics exact)" 40
    done
    (($(accepted 8 --device cuda --numerics block) >= 20))
    (($(accepted 8 --device cuda --numerics tensor) >= 20))
    export STANDIN_DEVICES=3
    assert_equal "$(accepted 2 --device cuda:2,0,1 --numerics exact)" 40
}

@test "a checkpoint without a whole head of one layer is refused by name" {
    run -65 generate -c "$FIXTURES/qwen3_5_text" --draft mtp -p a
    assert_contains "$output" "qwen3_5_text has no MTP head"
    edit_header model/model.safetensors '.["mtp.other"] = .["mtp.norm.weight"] | del(.["mtp.norm.weight"])'
    run -65 generate --draft mtp -p a
    assert_contains "$output" "tensor mtp.norm.weight is missing"
    head -c 48 /dev/zero | add_tensor model/model.safetensors mtp.layers.1.input_layernorm.weight F16 '[24]'
    run -65 generate --draft mtp -p a
    assert_contains "$output" "several layers"
}

@test "the head can be asked for once" {
    run -64 generate --draft mtp --draft mtp -p a
    assert_contains "$output" "only once"
}
