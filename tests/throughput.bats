#!/usr/bin/env bats
# The summary's rates, with and without loading.

load helpers
load checkpoints

# shard INDEX JQ-FILTER: one of two, with that done to its throughput.
shard() {
    align-generate -q -c "$FIXTURES/llama" --device cpu --ignore-eos --max-new-tokens 6 \
        --shard "$1/2" <<<$'"A"\n"B"' >whole.jsonl
    sed '$d' whole.jsonl
    tail -n 1 whole.jsonl | jq -c ".throughput |= ($2)"
}

@test "the time before the first step counts only in wall_s" {
    { sleep 0.5 && echo '"A"'; } |
        align-generate -q -c "$FIXTURES/llama" --device cpu --ignore-eos --max-new-tokens 6 >out
    assert_equal "$(summary_of out '.throughput
        | [.run_s > 0, .wall_s > .run_s, (.run_tokens_per_s - 6 / .run_s | fabs) < 0.01]')" \
        '[true,true,true]'
}

@test "a merge takes the longest run_s, and has none if a shard has none" {
    shard 0 '.run_s = 2' >short.jsonl
    shard 1 '.run_s = 3' >long.jsonl
    shard 1 'del(.run_s, .run_tokens_per_s)' >old.jsonl
    align-merge short.jsonl long.jsonl >merged
    assert_equal "$(summary_of merged '.throughput | [.run_s, .run_tokens_per_s]')" '[3,4]'
    align-merge short.jsonl old.jsonl >merged
    assert_equal "$(summary_of merged '.throughput | [has("run_s", "run_tokens_per_s")]')" '[false,false]'
}
