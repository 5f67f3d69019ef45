#!/usr/bin/env bats
# A sliding window frees the pages behind it, and changes no byte.

load helpers
load checkpoints

# ids LENGTH...: prompts that start alike, and differ in their last 30 tokens.
ids() {
    jq -nc '$ARGS.positional[] | tonumber as $n
        | {prompt_ids: [range($n) | (. * . * 7 + . + if . < $n - 30 then 3 else $n end) % 321]}' \
        --args "$@"
}

generate() {
    align-generate -q -c model --device cpu --ignore-eos --logprobs 2 --max-new-tokens 40 "$@"
}

# A page of 16 tokens takes 2,048 bytes over the two layers of this model, so 40,000 tokens would
# take 5 MB. A window of 100 positions touches at most 8 pages.
long_mistral() {
    copy_checkpoint mistral
    edit_json model/config.json '.sliding_window = 100 | .max_position_embeddings = 65536'
}

@test "40,000 tokens run in the memory of the window" {
    long_mistral
    ids 39960 >long.jsonl
    generate --kv-memory 16384 long.jsonl >tight.jsonl
    assert_equal "$(head -n 1 tight.jsonl | jq .engine.kv_bytes)" 16384

    generate --bare long.jsonl >ample.jsonl
    sed -n 2p tight.jsonl | cmp - ample.jsonl
    jq -e '.n_prompt_tokens + .n_generated_tokens == 40000' ample.jsonl
}

@test "less memory than the window is refused, but for a sequence that fits in it" {
    long_mistral
    ids 200 >long.jsonl
    run -75 generate --kv-memory 14336 long.jsonl
    assert_contains "$output" 'needs 16384 bytes of KV memory, and there is room for 112 tokens'
    ids 73 | generate --kv-memory 14336
}

# Each of its two layers takes 640 bytes a page. The window of 21 touches at most 3 pages.
@test "beside full layers, only those grow with the sequence" {
    copy_checkpoint qwen2
    ids 1960 >long.jsonl
    generate --bare long.jsonl >ample.jsonl
    generate --bare --kv-memory $((640 * (128 + 3))) long.jsonl | cmp - ample.jsonl

    run -75 generate --kv-memory $((640 * (125 + 3))) long.jsonl
    assert_contains "$output" 'set --max-seq-len to that length'
    generate --bare --kv-memory $((640 * (125 + 3))) --max-seq-len 2000 long.jsonl |
        jq -c .logprobs | cmp - <(jq -c .logprobs ample.jsonl)
}

@test "sharing, drafts and short memory give the bytes of one sequence at a time" {
    local name way
    local sampled=(--bare --temperature 0.3 -n 2 prompts.jsonl)
    ids 300 310 5 330 200 301 >prompts.jsonl
    copy_checkpoint mistral windowed-draft
    for name in mistral qwen2; do
        copy_checkpoint "$name"
        generate "${sampled[@]}" --n-slots 1 --no-prefix-cache >expected.jsonl
        for way in '--prefill-chunk 7' '--kv-memory 40K' '--draft ngram --n-slots 2' \
            '--draft model:model --n-slots 2' '--draft model:windowed-draft --kv-memory 90K' '--bucketed'; do
            echo "$name $way"
            # shellcheck disable=SC2086
            generate "${sampled[@]}" $way | cmp - expected.jsonl
        done
    done
}

@test "a prefix that the window has left behind is still shared" {
    long_mistral
    ids 1000 1001 1002 1003 | generate --n-slots 1 --kv-memory 200K >rows.jsonl
    assert_equal "$(summary_of rows.jsonl .throughput.shared_prompt_tokens)" $((3 * 960))
}
