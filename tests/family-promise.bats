#!/usr/bin/env bats
# The promise for each checkpoint of fixtures/families: a row does not depend on the other rows of
# its steps, so neither do a token's experts.  $ALIGN_TEST_OPTIONS holds options for every run.

load helpers
load checkpoints
load streams

# Some share a start that is longer than most windows, and one repeats itself, for drafts.
write_prompts() {
    jq -nc 'def ids($n; $from):
            [limit($n; $from | recurse((. * 75 + 74) % 65537)) | 5 + (. / 7 | floor) % 312];
        ids(1; 1), ids(53; 2), ids(50; 2) + ids(9; 3), ids(270; 4), ids(53; 2),
        [limit(30; ids(4; 5) | repeat(.[]))]
        | {prompt_ids: ., params: (if length % 2 == 0 then {} else {temperature: 1} end)}'
}

generate() {
    local options
    read -ra options <<<"${ALIGN_TEST_OPTIONS:---device cpu}"
    align-generate -q --seed 7 --logprobs 2 --max-new-tokens 20 --ignore-eos "${options[@]}" "$@" \
        prompts.jsonl
}

# all_hold [JOB OPTIONS...]
all_hold() {
    local folder job
    write_prompts >prompts.jsonl
    for folder in "$FIXTURES"/families/*; do
        echo "$folder"
        job=(generate -c "$folder" "$@")
        "${job[@]}" --n-slots 1 --no-prefix-cache --prefill-chunk 512 | results_of >wanted
        assert_equal "$(grep -c '"row_type":"completion"' wanted)" 6
        "${job[@]}" --prefill-chunk 61 --draft ngram | results_of | cmp - wanted
        "${job[@]}" --n-slots 2 --prefill-chunk 7 --draft "model:$folder" >drafted
        results_of drafted | cmp - wanted
        summary_of drafted '.throughput.accepted_draft_tokens > 0'
    done
}

@test "every family gives the same rows alone, batched, shared and drafted" {
    all_hold
}

@test "every family does so with 8-bit weights" {
    all_hold --quantize int8
}
