#!/usr/bin/env bats
# --numerics block: one set of bytes from the CPU and from both of the stand-in's tensor cores.

load helpers
load standin/rows

# same_bytes FIXTURE OPTION...
same_bytes() {
    local sm
    rows "$@" --numerics block --device cpu >cpu.jsonl
    [[ -s cpu.jsonl ]]
    for sm in 86 90; do
        STANDIN_SM=$sm rows "$@" --numerics block --device cuda | cmp - cpu.jsonl
    done
}

@test "block rows are the same on the CPU, sm_86 and sm_90 in every family" {
    local path
    ln -s "$FIXTURES"/* .
    for path in llama mistral qwen2 qwen3 gpt2 qwen3_5 families/*/; do
        echo "$path"
        same_bytes "$path" --max-new-tokens 2
    done
}

@test "so they are with adapters and packed weights" {
    local path
    ln -s "$FIXTURES"/* . # An adapter names its base from there.
    for path in tuned/*/; do
        echo "$path"
        [[ $path == */reward* ]] || same_bytes "$path" --max-new-tokens 2
    done
}

@test "so they are with int8 weights, f32 pages, plain attention, drafts, no graphs and over two cards" {
    same_bytes qwen3_5 --quantize int8
    same_bytes gpt2 --kv-dtype f32
    same_bytes mistral --attn reference --no-graphs
    same_bytes llama --draft ngram --draft "model:$FIXTURES/draft" -n 2
    STANDIN_DEVICES=2 rows llama --numerics block --device cuda:0,1 -n 2 | cmp - cpu.jsonl
}

@test "so they are where sequences share prefixes of several chunks, under a window too" {
    jq -nc '(515, 270, 515) as $n | {prompt_ids: [range($n) | (. * 7 + (. / 9 | floor)) % 200 + 3]}' >prompts.jsonl
    same_bytes families/gpt_oss -n 2 --temperature 0.2 --max-seq-len 530
}

@test "so are scores and a classifier's logits" {
    echo '{"prompt": "Seven sheep stood in a", "choices": [" field", " row of nine"]}' >prompts.jsonl
    same_bytes qwen3 --score
    same_bytes qwen3_5 --score-rolling --max-seq-len 8
    local options=(-q -c "$FIXTURES/tuned/reward" --bare --classify --numerics block --prefill-chunk 32 -p Seven)
    align-generate "${options[@]}" --device cpu >cpu.jsonl
    align-generate "${options[@]}" --device cuda --n-slots 8 | cmp - cpu.jsonl
}

@test "a stream from one card replays on the other and on the CPU" {
    local device
    STANDIN_SM=90 align-generate -q -c "$FIXTURES/llama" --device cuda --numerics block --logprobs 2 \
        --max-new-tokens 5 --prefill-chunk 32 --n-slots 8 prompts.jsonl >run.jsonl
    for device in cuda cpu; do
        run -0 align-verify -c "$FIXTURES/llama" --device $device --replay run.jsonl prompts.jsonl
    done
}

@test "tensor rows, from plain bf16 operands, differ between the two cards" {
    STANDIN_SM=86 rows llama --device cuda --numerics tensor >ampere.jsonl
    STANDIN_SM=90 rows llama --device cuda --numerics tensor >hopper.jsonl
    run -1 cmp ampere.jsonl hopper.jsonl
}

@test "each kernel gives the CPU's bits on sm_90 too, and not from plain bf16 operands" {
    STANDIN_SM=90 env -C "$ALIGN_BUILDDIR" tests/unit/cuda_block
}

@test "block runs on tensor cores, in graphs, and never opens cuBLASLt" {
    STANDIN_TRACE=calls align-generate -q -c "$FIXTURES/llama" --device cuda --numerics block \
        --max-new-tokens 3 --prefill-chunk 32 --n-slots 8 -p A >rows.jsonl
    assert_equal "$(head -n 1 rows.jsonl | jq -r .numerics)" block-1,kv=f16,quantize=none
    grep -q ^product_block calls
    grep -q ^block_flash calls
    grep -q ^cuGraphLaunch calls
    run -1 grep -E '^(cublas|flash_)' calls
}

@test "a quantized checkpoint stays packed under block" {
    STANDIN_TRACE=calls rows tuned/fp8-block --device cuda --numerics block >rows.jsonl
    grep -q ^product_packed_block calls
    STANDIN_CORRUPT=find_steps run -69 rows tuned/fp8-block --device cuda --numerics block
}

@test "a card whose unit keeps too few bits is refused, and one with just enough is not" {
    STANDIN_UNIT_BITS=22 run -69 rows llama --device cuda --numerics block
    assert_contains "$output" 'largest sums of a product'
    STANDIN_UNIT_BITS=22 run -69 rows llama --device cuda --numerics block --quantize int8
    assert_contains "$output" 'largest sums of attention'
    STANDIN_UNIT_BITS=22 equals_cpu llama
    STANDIN_UNIT_BITS=23 same_bytes llama
}
