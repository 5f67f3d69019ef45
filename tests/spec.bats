#!/usr/bin/env bats
# align against tests/spec/exact, a plain program written from align-numerics(7): every bit.

load helpers
load checkpoints

SAMPLED=(--temperature 0.9 --top-k 40 --top-p 0.9 --min-p 0.02 --repetition-penalty 1.2
    --presence-penalty 0.3 --frequency-penalty 0.1 --min-tokens 5 --seed 12345678901234567890)

# prompts LENGTH...
prompts() {
    jq -nc '$ARGS.positional[] | tonumber | {prompt_ids: [range(.) | (. * . * 7 + . + 3) % 321]}' \
        --args "$@"
}

generate() {
    align-generate -q -c model --device cpu --echo --logprobs 20 --max-new-tokens 8 "$@"
}

by_the_manual() {
    "$ALIGN_BUILDDIR/tests/spec/exact"
}

# follows_the_manual NAME...: the long prompt's output crosses from one chunk of keys to the next.
follows_the_manual() {
    local name
    for name; do
        echo "$name"
        copy_checkpoint "$name"
        prompts 1 253 | generate | by_the_manual
        prompts 2 30 | generate --kv-dtype f32 "${SAMPLED[@]}" -n 2 | by_the_manual
        prompts 19 | generate --quantize int8 | by_the_manual
        prompts 40 | generate --numerics block | by_the_manual
    done
}

# briefly_follows_the_manual FOLDER NAME...: 70 tokens are past every window and original context.
briefly_follows_the_manual() {
    local name
    for name in "${@:2}"; do
        echo "$name"
        if [[ -f $FIXTURES/$1/$name/adapter_config.json ]]; then
            copy_adapter "$name"
        else
            copy_checkpoint "$1/$name"
        fi
        prompts 70 | generate | by_the_manual
        prompts 3 | generate --quantize int8 | by_the_manual
        prompts 30 | generate --numerics block | by_the_manual
    done
}

@test "llama, with and without biases" {
    follows_the_manual llama draft
}

@test "mistral" {
    follows_the_manual mistral
}

@test "qwen2 and qwen3" {
    follows_the_manual qwen2 qwen3
}

@test "gpt2" {
    follows_the_manual gpt2 gpt2-scales
}

@test "qwen3_5" {
    follows_the_manual qwen3_5 qwen3_5_text
}

@test "scaled rotations" {
    follows_the_manual llama-linear llama-llama3 llama-yarn qwen3-yarn
}

@test "the other dense families" {
    briefly_follows_the_manual families gemma2 gemma3 gemma4 gpt_neox granite ministral mistral3 \
        olmo2 olmo3 smollm3 phi3
    prompts 30 | generate --max-seq-len 64 | by_the_manual
}

@test "mixtures of experts" {
    briefly_follows_the_manual families gemma4_moe glm4_moe gpt_oss granitemoe mixtral olmoe \
        qwen3_moe qwen3_5_moe
}

@test "quantized checkpoints" {
    briefly_follows_the_manual families gpt_oss_mxfp4
    briefly_follows_the_manual tuned fp8-block fp8-edges int4 int4-experts
}

@test "adapters" {
    briefly_follows_the_manual tuned lora lora-gpt2 lora-patterns lora-tables lora-experts \
        int4-lora dora dora-qwen3_5
}

@test "block numerics over two chunks of keys, and with the other numerics options" {
    copy_checkpoint llama
    prompts 1 253 | generate --numerics block | by_the_manual
    prompts 9 | generate --numerics block --kv-dtype f32 | by_the_manual
    prompts 9 | generate --numerics block --quantize int8 | by_the_manual
}

@test "a classifier's logits" {
    copy_adapter reward-lora
    prompts 1 20 | align-generate -q -c model --device cpu --echo --classify --quantize int8 |
        by_the_manual
    prompts 1 20 | align-generate -q -c model --device cpu --echo --classify --numerics block |
        by_the_manual
}

@test "processed log-probabilities" {
    copy_checkpoint llama
    prompts 9 | generate --logprobs-mode processed "${SAMPLED[@]}" | by_the_manual
    prompts 9 | generate --logprobs-mode processed --repetition-penalty 2 | by_the_manual
}

@test "each filter on its own, and scores" {
    copy_checkpoint llama
    for filter in --top-k=3 --top-p=0.5 --min-p=0.2 --top-k=0; do
        prompts 3 4 | generate --temperature 1.5 -n 8 "$filter" | by_the_manual
    done
    echo '{"prompt": "Two and two", "choices": [" are four", " make five"]}' |
        align-generate -q -c model --device cpu --echo --score | by_the_manual
}

@test "another token, or the last bit of a log-probability, is found" {
    copy_checkpoint llama
    prompts 5 | generate --ignore-eos >rows.jsonl
    run -0 by_the_manual <rows.jsonl
    assert_equal "$output" $((8 * (2 + 2 * 20)))

    run -1 by_the_manual < <(jq -c 'if .text then .token_ids[7] += 1 else . end' rows.jsonl)
    assert_contains "$output" 'step 7: the token is'
    run -1 by_the_manual < <(jq -c 'def next_float: . + pow(2; logb - 23);
        if .text then .logprobs[3] |= next_float else . end' rows.jsonl)
    assert_contains "$output" 'step 3: the log-probability is'
}

@test "biases, the window of the penalties, and the other filters" {
    local line options
    copy_checkpoint llama
    for line in '--top-n-sigma 1.5' '--tail-free 0.9' '--typical-p 0.4' '--mirostat 1' \
        '--mirostat 2 --mirostat-tau 3 --mirostat-eta 0.4' \
        "${SAMPLED[*]} --logit-bias 3=2.5 --logit-bias 11=-1 --penalty-last-n 6 --top-n-sigma 2 \
         --tail-free 0.99 --typical-p 0.9 --mirostat 1 --mirostat-tau 2"; do
        read -ra options <<<"$line"
        prompts 2 9 | generate --temperature 1.5 --logprobs-mode processed --max-new-tokens 30 \
            "${options[@]}" | by_the_manual
    done
}
