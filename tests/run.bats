#!/usr/bin/env bats
# align-generate as a process: its options, receipt, input and exit status.
# shellcheck disable=SC2154 # bats sets $stderr

load helpers
load checkpoints

generate() {
    align-generate --device cpu -c "$FIXTURES/llama" --max-new-tokens 4 "$@"
}

# field FILTER OPTIONS...: from the receipt or the summary.
field() {
    generate -q "${@:2}" | jq -r "$1 // empty"
}

@test "options that make no sense are refused by name" {
    local line options
    while read -r line; do
        read -ra options <<<"$line"
        run -64 generate -p a "${options[@]}"
        assert_contains "$output" "${options[0]#--}"
    done <<'END'
--shard 4/4
--shard 1
--shard-index 1
--bare --shard 0/2
--resume
--top-p 0
--top-k -2
--unordered
--extend old --score
--logprobs-mode processed --score
--temperature nan
--temperature 1 --score
--max-new-tokens 0
--max-seq-len 2049
--stop-policy cut
--seed 18446744073709551616
--draft tree
--draft-tokens 4
--bucketed --no-cache
--bucketed --draft ngram
--kernels sse
--kernels avx2 --device cuda
--device cuda:x
--kv-memory lots
END
}

@test "what this machine lacks is exit 69" {
    local foreign=neon
    [[ $(uname -m) == x86_64 ]] || foreign=avx2
    run -69 generate -p a --kernels $foreign
    run -69 generate -p a --numerics tensor
}

@test "a missing input is exit 66, and an empty one 65, with nothing written" {
    run -66 generate nowhere.jsonl
    run -65 --separate-stderr generate </dev/null
    assert_equal "$output" ''
}

@test "error rows are exit 2 and keep the partial name, unless they are allowed" {
    printf '%s\n' '"a"' '{"nothing":1}' '"b"' >prompts.jsonl
    run -2 generate -o out.jsonl prompts.jsonl
    [[ ! -e out.jsonl ]]
    assert_equal "$(jq -r .row_type out.jsonl.partial | xargs)" 'receipt completion error completion summary'
    generate -o out.jsonl --allow-errors --resume prompts.jsonl
    assert_equal "$(summary_of out.jsonl '[.n_rows, .n_errors, .n_reused]')" '[3,1,2]'
}

@test "an input that breaks off keeps the rows before the fault, and gets no summary" {
    printf '["a", "b", oops]' >prompts.json
    run -65 generate -o out.jsonl prompts.json
    assert_equal "$(jq -r .row_type out.jsonl.partial | xargs)" 'receipt completion completion'
}

@test "too little KV memory for one request is exit 75, after the rows before it" {
    run -75 generate -p a --kv-memory 1
    printf '%s\n' '"a"' '{"prompt":"a","max_tokens":2000}' >prompts.jsonl
    run -75 generate --kv-memory 32K -o out.jsonl prompts.jsonl
    assert_contains "$output" 'prompts.jsonl:2: a sequence of 2002 tokens needs'
    assert_equal "$(jq -r .row_type out.jsonl.partial | xargs)" 'receipt completion'
}

@test "the job follows all that decides a row, and nothing else" {
    local job line options
    job=$(field .job -p a)
    for line in '--n-slots 3' '--threads 1' '--kernels generic' '--bucketed' '--shard 1/2' \
        '--draft ngram' '--hash-weights' '--temperature 0'; do
        read -ra options <<<"$line"
        assert_equal "$(field .job -p b "${options[@]}")" "$job"
    done
    for line in '--seed 1' '--stop x' '--logprobs 0' '--echo' '--kv-dtype f32' '--quantize int8' \
        '--max-seq-len 99' '--top-p 0.5' '-n 2' '--score-rolling' '--ignore-eos'; do
        read -ra options <<<"$line"
        field .job -p a "${options[@]}" 2>/dev/null
    done >jobs.txt
    assert_equal "$(echo "$job" | sort -u - jobs.txt | wc -l)" 12
}

@test "--dry-run prints the run's receipt, and touches nothing" {
    local line options
    for line in '--shard 1/2 --n-slots 3 --hash-weights' '--score-rolling --kv-memory 1M' \
        "-c $FIXTURES/qwen3_5_text --quantize int8" "-c $FIXTURES/mistral --draft model:$FIXTURES/draft"; do
        read -ra options <<<"$line"
        assert_equal "$(generate -q --dry-run "${options[@]}")" \
            "$(generate -q -p a "${options[@]}" | sed -n 1p)"
    done
    flock "$ALIGN_LOCK_FILE" align-generate --device cpu -c "$FIXTURES/llama" --dry-run --heavy-lock \
        --resume -o out <&- >receipt
    assert_equal "$(jq -r .row_type receipt) $(echo out*)" 'receipt out*'
}

@test "a build without CUDA says so on a host with a driver" {
    [[ ! -e $ALIGN_BUILDDIR/kernels/cuda/kernels.fatbin ]] || skip 'this build has CUDA'
    ln -s "$(ldd "$ALIGN_BUILDDIR/align-generate" | awk '/libm\.so/ { print $3 }')" libcuda.so.1
    LD_LIBRARY_PATH=$PWD run -0 --separate-stderr align-generate -q -c "$FIXTURES/llama" --dry-run
    assert_contains "$stderr" 'built without CUDA'
    LD_LIBRARY_PATH=$PWD run -0 --separate-stderr generate -q --dry-run
    assert_equal "$stderr" ''
}

@test "the receipt says what really ran, and the banner repeats it" {
    run --separate-stderr generate -p a --kernels generic --threads 3 --attn reference --n-slots 5 \
        --quantize int8 --shard-index 0 --num-shards 2 --hash-weights
    assert_equal "$(jq -c '[.numerics, .backend, .engine.n_slots, .shard]' <<<"${lines[0]}")" \
        '["exact-1,kv=f16,quantize=int8",{"device":"cpu","kernels":"generic","attn":"reference","threads":3},5,{"index":0,"count":2}]'
    assert_equal "$(jq -r '.checkpoint.files["model.safetensors"]' <<<"${lines[0]}")" \
        "$(sha256sum <"$FIXTURES/llama/model.safetensors" | cut -c-64)"
    assert_contains "$stderr" "$(jq -r .job <<<"${lines[0]}")"
    assert_contains "$stderr" align-verify
    run --separate-stderr generate -q -p a
    assert_equal "$stderr" ''
}

@test "the summary counts shared prompt tokens and accepted drafts" {
    jq -nc '{prompt_ids: [range(5; 45)]}' >prompt.jsonl
    assert_equal "$(field '(.throughput | values | "\(.prompt_tokens) \(.shared_prompt_tokens)")' \
        -n 3 prompt.jsonl)" '120 64'
    assert_equal "$(field .throughput.shared_prompt_tokens -n 3 --no-prefix-cache prompt.jsonl)" 0
    (($(field .throughput.accepted_draft_tokens --draft "model:$FIXTURES/llama" --ignore-eos \
        --max-new-tokens 60 --temperature 1 prompt.jsonl) >= 30))
}

@test "a draft model with another vocabulary is refused" {
    copy_checkpoint draft
    edit_json model/tokenizer.json '.model.vocab |= . + {a: .b, b: .a}'
    run -65 generate -p a --draft model:model
    assert_contains "$output" 'another vocabulary'
}

@test "rows leave while the input is still open, and a signal ends the wait" {
    local writer pid status=0
    mkfifo input
    align-generate -q --device cpu -c "$FIXTURES/llama" --max-new-tokens 4 input >out.jsonl 3>&- &
    pid=$!
    exec {writer}>input
    echo '{"prompt":"a"}' >&$writer
    wait_until grep -q '"completion"' out.jsonl
    kill -TERM $pid
    wait $pid || status=$?
    exec {writer}>&-
    assert_equal $status 143
    assert_equal "$(jq -r .row_type out.jsonl | xargs)" 'receipt completion'
}

@test "streamed text is the rows' text, and cannot drive a terminal" {
    generate -q --bare --stream -p a -p b --max-new-tokens 600 --ignore-eos --temperature 100 \
        >out.jsonl 2>streamed
    grep -q '\\u001b' out.jsonl
    run ! grep -q $'\e' streamed
    assert_contains "$(<streamed)" '\x1b'
    generate -q --bare --stream -p a -p b --max-new-tokens 600 --ignore-eos --temperature 100 \
        --stop e --stop-token-id 5 >out.jsonl 2>streamed
    assert_equal "$(LC_ALL=C tr -dc 'g-tG-Z' <streamed)" "$(jq -j .text out.jsonl | LC_ALL=C tr -dc 'g-tG-Z')"
}
