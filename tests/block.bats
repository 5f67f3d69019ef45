#!/usr/bin/env bats
# --numerics block and ALIGN_NUMERICS, as a user sees them. spec.bats and numerics.bats have the bits.

load helpers
load checkpoints

# numerics OPTION...: those of the receipt.
numerics() {
    align-generate -q --device cpu -c "$FIXTURES/llama" -p a --max-new-tokens 1 "$@" |
        jq -r '.numerics // empty'
}

@test "ALIGN_NUMERICS sets the default, and the option overrides it" {
    assert_equal "$(numerics)" exact-1,kv=f16,quantize=none
    assert_equal "$(ALIGN_NUMERICS='' numerics)" exact-1,kv=f16,quantize=none
    assert_equal "$(ALIGN_NUMERICS=block numerics)" block-1,kv=f16,quantize=none
    assert_equal "$(ALIGN_NUMERICS=block numerics --numerics exact)" exact-1,kv=f16,quantize=none
    ALIGN_NUMERICS=blocks run -64 align-generate -c "$FIXTURES/llama" -p a
    assert_contains "$output" ALIGN_NUMERICS
}

@test "replay follows the receipt, whatever ALIGN_NUMERICS says" {
    local pair options=(-q --device cpu -c "$FIXTURES/llama")
    printf '"%s"\n' One 'Two and two' >prompts.jsonl
    for pair in block:exact exact:block; do
        ALIGN_NUMERICS=${pair%:*} align-generate "${options[@]}" --temperature 1 --logprobs 2 \
            --max-new-tokens 40 prompts.jsonl >stream.jsonl
        ALIGN_NUMERICS=${pair#*:} align-verify "${options[@]}" --replay stream.jsonl prompts.jsonl
    done
    run ! align-verify "${options[@]}" --numerics block --replay stream.jsonl prompts.jsonl
}

@test "rows do not depend on batches or drafts, with experts, windows, adapters or packed weights" {
    local name
    for name in llama gpt2 qwen3_5 families/{gemma4_moe,gpt_oss_mxfp4} tuned/fp8-edges; do
        keeps_the_promise "$FIXTURES/$name" --numerics block
    done
    for name in dora int4-lora; do
        copy_adapter $name
        keeps_the_promise model --numerics block
    done
}

@test "scores are near those of float32, and all three gates pass" {
    local name
    copy_checkpoint llama
    for name in 'exact --kv-dtype=f32' block; do
        # shellcheck disable=SC2086 # two words
        jq -c '{prompt_ids, continuation_ids: .token_ids}' model/reference.jsonl |
            align-generate -q --device cpu -c model --bare --score --numerics $name >"${name% *}"
    done
    jq -ne --slurpfile a exact --slurpfile b block '[[$a[].logprobs[]], [$b[].logprobs[]]]
        | transpose | map(.[0] - .[1] | fabs) | add / length | 0 < . and . < 0.03'
    align-verify -q --device cpu -c model --numerics block --reference model/reference.jsonl
}
