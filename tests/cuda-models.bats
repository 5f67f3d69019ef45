#!/usr/bin/env bats
# Every family's, adapter's and quantized fixture on the stand-in driver, against the CPU.

load helpers
load standin/rows

# each_fixture FOLDER COMMAND OPTION...: COMMAND FIXTURE OPTION..., for all there that generate.
each_fixture() {
    local path
    ln -s "$FIXTURES"/* . # An adapter names its base from there.
    for path in "$1"/*/; do
        echo "$path"
        [[ $path == */reward* ]] || "$2" "$path" "${@:3}"
    done
}

# logits FIXTURE OPTION...: of a classifier, for the prompts of its reference.
logits() {
    jq -c '{prompt_ids}' "$FIXTURES/$1/reference.jsonl" |
        env -C "$FIXTURES" align-generate -q -c "$1" --bare --classify --prefill-chunk 32 --n-slots 8 "${@:2}"
}

# agrees_under_tensor FIXTURE: scores depend on no engine option, and are near the reference's.  bf16
# keeps 8 bits, and a rounding may send a token to another expert, so the worst tenth is left out.
agrees_under_tensor() {
    local options=(-q -c "$1" --bare --device cuda --score prompts.jsonl)
    [[ $1 != */phi3_short/ ]] || options+=(--max-seq-len 64) # which picks LongRoPE's frequencies
    jq -c '{prompt_ids, continuation_ids: .token_ids}' "$1/reference.jsonl" | head -n 3 >prompts.jsonl
    align-generate "${options[@]}" --prefill-chunk 32 --n-slots 4 >scores.jsonl
    align-generate "${options[@]}" --prefill-chunk 8 --n-slots 1 --no-graphs | cmp - scores.jsonl
    jq -en --slurpfile ours scores.jsonl --slurpfile theirs "$1/reference.jsonl" '
        [$ours, $theirs[:3] | map(.logprobs[])] | transpose | map(.[0] - .[1] | fabs) | sort
        | .[length * 0.9 | floor] | debug <= 0.08'
}

@test "exact rows are the CPU's in the newer families" {
    each_fixture families equals_cpu
}

@test "exact int8 rows are the CPU's in the newer families" {
    each_fixture families equals_cpu --quantize int8 --max-new-tokens 2
}

@test "tensor scores of the newer families ignore the batch, and are near those of transformers" {
    each_fixture families agrees_under_tensor
}

@test "exact rows are the CPU's with adapters and packed weights" {
    each_fixture tuned equals_cpu
}

@test "exact int8 rows are the CPU's with adapters and packed weights" {
    each_fixture tuned equals_cpu --quantize int8 --max-new-tokens 2
}

@test "tensor scores with adapters and packed weights ignore the batch, and are near those of peft" {
    each_fixture tuned agrees_under_tensor
}

@test "drafts change no tensor row of a model with experts, windows and an adapter" {
    local options=(families/gpt_oss_mxfp4 --adapter "$FIXTURES/tuned/lora-experts" --device cuda)
    rows "${options[@]}" >expected.jsonl
    rows "${options[@]}" --n-slots 3 --prefill-chunk 7 --draft ngram | cmp - expected.jsonl
}

@test "a classifier's logits are the CPU's under exact, and near those of transformers under tensor" {
    local fixture
    for fixture in tuned/reward tuned/reward-lora; do
        logits $fixture --device cpu >cpu.jsonl
        logits $fixture --device cuda --numerics exact | cmp - cpu.jsonl
        logits $fixture --device cuda >tensor.jsonl
        logits $fixture --device cuda --n-slots 1 --prefill-chunk 7 | cmp - tensor.jsonl
        jq -en --slurpfile ours tensor.jsonl --slurpfile theirs "$FIXTURES/$fixture/reference.jsonl" '
            [$ours, $theirs | map(.logits[])] | transpose | map(.[0] - .[1] | fabs) | max | debug <= 0.15'
    done
}

@test "processed log-probabilities are the CPU's" {
    equals_cpu llama --logprobs-mode processed --logprobs 9
    rows llama --device cpu --logprobs 9 >raw.jsonl
    run -1 cmp raw.jsonl gpu.jsonl
}

@test "a long sequence runs in the pages of its window" {
    jq -nc '{prompt_ids: [range(400) | . * 7 % 250]}' >prompts.jsonl
    equals_cpu mistral --n-slots 1 --kv-memory 32K
}

@test "the start-up check catches a broken kernel of any feature" {
    local fixture kernel numerics
    ln -s "$FIXTURES"/* .
    while read -r fixture numerics kernel; do
        echo "$kernel"
        STANDIN_CORRUPT=$kernel run -69 rows "$fixture" --device cuda --numerics "$numerics"
        assert_contains "$output" 'start-up check'
    done <<'END'
families/olmo2 exact norm_runs
families/gemma2 tensor mix
families/qwen3_moe exact combine
families/qwen3_moe tensor route
families/qwen3_moe tensor spread
families/gpt_oss_mxfp4 exact matmul_packed
families/gpt_oss_mxfp4 tensor product_packed_32x32
tuned/fp8-block tensor product_packed_32x8
tuned/dora exact mix
END
}
