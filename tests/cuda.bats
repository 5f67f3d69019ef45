#!/usr/bin/env bats
# align-generate on the stand-in driver, which runs the real kernels; see standin/standin.h.

load helpers
load standin/rows

# fails STATUS PART OPTION...: with that message, and with nothing that the stand-in objects to.
fails() {
    run "-$1" rows llama "${@:3}"
    assert_contains "$output" "$2"
    [[ $output != *stand-in* ]]
}

# survives_failures NUMERICS PATTERN: the first and the last call of each matching function fail.
survives_failures() {
    local options=(llama --device cuda --numerics "$1" --max-new-tokens 2 --n-slots 1 --prefill-chunk 8)
    local count name call
    echo '"A"' >prompts.jsonl
    STANDIN_TRACE=calls rows "${options[@]}" >expected.jsonl
    grep "$2" calls | sort | uniq -c >counts
    (($(wc -l <counts) > 10))
    while read -r count name; do
        for call in $(printf '%s\n' 1 "$count" | uniq); do
            STANDIN_FAIL=$name:$call run rows "${options[@]}"
            echo "call $call of $name: $status: ${output:0:200}"
            if ((status == 0)); then # Giving back, or a call that is made again.
                [[ $name =~ Destroy|Free|Unload|Release|Synchronize|SetCurrent|cuInit|GetCount ]]
                assert_equal "$output" "$(<expected.jsonl)"
            elif [[ $name == *Alloc* ]]; then
                [[ $status == 75 && $output == *memory* ]]
            else
                [[ $status == 69 && ($output == *"${name%_v2}"* || $output == *LAUNCH_FAILED*) ]]
            fi
        done
    done <counts
}

# rerun NUMERICS FILE PATTERN: the matching tests of another file, on the stand-in.
rerun() {
    ALIGN_TEST_OPTIONS="--device cuda --numerics $1" run -0 bats --filter "$3" "$BATS_TEST_DIRNAME/$2"
    assert_contains "$output" 'ok 1 '
}

@test "exact rows are the CPU's in every family" {
    local family
    for family in llama mistral qwen2 qwen3 gpt2 qwen3_5; do
        equals_cpu "$family"
    done
}

@test "exact rows are the CPU's with int8 weights, with f32 pages and with plain attention" {
    equals_cpu qwen3_5 --quantize int8
    equals_cpu gpt2 --quantize int8 --kv-dtype f32
    equals_cpu mistral --kv-dtype f32 --attn reference
}

@test "exact rows are the CPU's with drafts and samples" {
    equals_cpu llama --draft ngram --draft "model:$FIXTURES/draft" -n 2
    equals_cpu qwen3_5 --draft "model:$FIXTURES/qwen3_5"
}

@test "exact scores are the CPU's" {
    echo '{"prompt": "Seven sheep stood in a", "choices": [" field", " row of nine"]}' >prompts.jsonl
    equals_cpu qwen3 --score
    equals_cpu qwen3_5 --score-rolling --max-seq-len 8
}

@test "rows depend neither on the order of threads nor on when the card does its work" {
    local numerics
    local -x STANDIN_SM=90 # where kernels overlap
    for numerics in exact tensor; do
        STANDIN_ORDER=forward rows qwen3_5 --device cuda --numerics $numerics >late.jsonl
        STANDIN_ORDER=reverse STANDIN_EAGER=1 \
            rows qwen3_5 --device cuda --numerics $numerics | cmp - late.jsonl
    done
}

@test "tensor rows depend on no engine option" {
    local options
    rows qwen2 --device cuda >expected.jsonl
    for options in '--n-slots 1 --no-graphs' '--prefill-chunk 5 --no-prefix-cache' --bucketed '--draft ngram'; do
        # shellcheck disable=SC2086
        rows qwen2 --device cuda $options | cmp - expected.jsonl
    done
}

@test "the receipt says what ran, and auto takes a GPU that works" {
    STANDIN_DEVICES=2 align-generate -q -c "$FIXTURES/llama" --device cuda:1 --max-new-tokens 1 -p A >second.jsonl
    assert_equal "$(head -n 1 second.jsonl | jq -r .backend.device)" 'cuda:1 (Stand-in)'
    align-generate -q -c "$FIXTURES/llama" --max-new-tokens 1 -p A >auto.jsonl
    assert_contains "$(head -n 1 auto.jsonl | jq -c .numerics)" 'tensor-1 (Stand-in, cuBLASLt '
}

@test "without a GPU auto takes the CPU, and --device cuda says why it cannot run" {
    STANDIN_DEVICES=0 align-generate -q -c "$FIXTURES/llama" --max-new-tokens 1 -p A >auto.jsonl
    assert_equal "$(head -n 1 auto.jsonl | jq -r .backend.device)" cpu
    STANDIN_DEVICES=0 fails 69 'sees no GPU' --device cuda
    fails 69 'there is no GPU 1' --device cuda:1
}

@test "a driver that cannot be loaded is named" {
    : >libcuda.so.1
    LD_LIBRARY_PATH=$PWD fails 69 'no NVIDIA driver' --device cuda
}

@test "an old card or driver is refused, also by auto" {
    STANDIN_SM=75 fails 69 'compute capability 7.5'
    STANDIN_VERSION=11080 fails 69 'supports CUDA 11.8'
}

@test "a kernel that computes something else is caught at start-up" {
    STANDIN_CORRUPT=activate fails 69 CPU --device cuda --numerics exact
    STANDIN_CORRUPT=store fails 69 CPU --device cuda --numerics tensor
}

@test "running out of device memory says what was needed" {
    STANDIN_MEMORY_MIB=1 fails 75 'of GPU memory is needed for' --device cuda
}

@test "a call to the driver that fails is named" {
    survives_failures exact '^cu[A-Z]'
}

@test "a call to cuBLASLt that fails is named" {
    survives_failures tensor ^cublasLt
}

@test "cuBLASLt's algorithms that are not invariant are tried, and turned down" {
    local -x STANDIN_BLAS=descending
    STANDIN_TRACE=calls rows llama --device cuda --prefill-chunk 40 >expected.jsonl
    grep -qx blas_few_rows calls
    grep -qx blas_odd_last_row calls
    tac calls | sed '/^compare_rows$/q' | grep ^blas_ | sort -u >used
    grep -q ^blas_invariant used
    run -1 grep -v ^blas_invariant used
    rows llama --device cuda --prefill-chunk 7 --n-slots 1 | cmp - expected.jsonl
}

@test "tensor log-probabilities are near those of transformers" {
    local family
    for family in mistral gpt2 qwen3_5; do
        head -n 3 "$FIXTURES/$family/reference.jsonl" >reference.jsonl
        jq -c '{prompt_ids, continuation_ids: .token_ids}' reference.jsonl >prompts.jsonl
        rows "$family" --device cuda --score >scores.jsonl
        jq -n --slurpfile ours scores.jsonl --slurpfile theirs reference.jsonl '
            [$ours, $theirs | map(.logprobs[])] | transpose | map(.[0] - .[1] | fabs)
            | {mean: (add / length), max: max}' | tee gaps.json
        jq -e '.mean <= 0.03 and .max <= 0.25' gaps.json # bf16 keeps 8 bits
    done
}

@test "exact rows agree with transformers" {
    rerun exact families.bats '^(gpt2: learned|qwen3_5: the|yarn RoPE with its options)'
}

@test "the promise holds under both numerics" {
    export ALIGN_TEST_ROUNDS=${ALIGN_TEST_ROUNDS:-1} ALIGN_TEST_LENGTH=${ALIGN_TEST_LENGTH:-90}
    rerun exact promise.bats ^mistral
    rerun tensor promise.bats '^(llama|qwen3_5)'
}
