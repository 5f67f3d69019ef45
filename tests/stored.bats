#!/usr/bin/env bats
# What a release wrote opens in this version, and stands for the same job.
# shellcheck disable=SC2154  # bats sets $stderr

load helpers
load checkpoints
load streams

STORED=$FIXTURES/stored-1666f90
SAMPLED=(-n 2 --temperature 0.7 --top-p 0.9 --max-new-tokens 6 --logprobs 2 --echo --truncate left
    --stop-token-id 3 --frequency-penalty 0.5)
export ALIGN_CHECKPOINT=$FIXTURES/llama

generate() {
    align-generate -q --device cpu "$@"
}

@test "its shards merge, with each other and with a new one, to the rows of a new run" {
    align-merge -o old "$STORED"/shard?.jsonl
    generate "${SAMPLED[@]}" --shard 1/2 -o shard1 "$STORED/requests.jsonl"
    align-merge -o mixed "$STORED/shard0.jsonl" shard1
    generate "${SAMPLED[@]}" --chat -o new "$STORED/prompts.jsonl"
    for file in old mixed; do
        cmp <(results_of $file) <(results_of new)
        assert_equal "$(summary_of $file .prompts_sha256)" "$(summary_of new .prompts_sha256)"
    done
}

@test "its partial file resumes, and its streams are reused and extended" {
    install -m 644 "$STORED/killed.jsonl.partial" out.partial
    generate --max-new-tokens 6 --resume -o out "$STORED/prompts.jsonl"
    assert_equal "$(summary_of out '[.n_rows, .n_reused]')" '[3,2]'
    generate --score --quantize int8 --kv-dtype f32 --reuse "$STORED/scores.jsonl" -o scores \
        "$STORED/prompts.jsonl"
    assert_equal "$(summary_of scores '[.n_rows, .n_reused]')" '[4,4]'
    generate "${SAMPLED[@]}" -n 3 --extend "$STORED/shard0.jsonl" -o more "$STORED/requests.jsonl"
    assert_equal "$(summary_of more '[.n_rows, .n_reused]')" '[9,4]'
}

@test "its streams replay" {
    align-verify -q --device cpu --chat --replay "$STORED/shard0.jsonl" "$STORED/prompts.jsonl" >rows
    align-verify -q --device cpu --replay "$STORED/scores.jsonl" "$STORED/prompts.jsonl" >>rows
    assert_equal "$(jq -r '"\(.status) \(.n_replayed)"' rows | xargs)" 'PASS 4 PASS 4'
}

@test "its gate record is read and kept, but does not vouch for another build" {
    cp -R "$STORED/gates" "$ALIGN_GATE_DIR"
    chmod -R u+w "$ALIGN_GATE_DIR"
    run -0 --separate-stderr align-generate --device cpu -p a --max-new-tokens 1
    assert_equal "$(jq -r .gates.cache <<<"${lines[0]}")" PENDING
    assert_contains "$stderr" 'the gates were last run under align 0.1.0;'
    align-verify -q --device cpu --gate cache -p a >/dev/null
    assert_equal "$(generate --dry-run | jq -r .gates.cache)" PASS
    for record in "$STORED"/gates/*; do
        cmp "$record" "$ALIGN_GATE_DIR/${record##*/}"
    done
}

@test "an option that came later is part of a job only when it is set" {
    job_of() {
        generate --dry-run "${SAMPLED[@]}" "$@" | jq -c '[.job, .sampling.logprobs_mode]'
    }
    released=$(head -n 1 "$STORED/shard0.jsonl" | jq -c '[.job, null]')
    assert_equal "$(job_of)" "$released"
    assert_equal "$(job_of --logprobs-mode raw --top-k -1 --seed 0 --wait-lock)" "$released"
    assert_contains "$(job_of --logprobs-mode processed)" '"processed"'
    run -65 generate "${SAMPLED[@]}" --logprobs-mode processed --reuse "$STORED/shard0.jsonl" -p a
    assert_contains "$output" 'logprobs_mode is null, not "processed"'
}
