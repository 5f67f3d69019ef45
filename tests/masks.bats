#!/usr/bin/env bats
# A mask of tokens on its way through the engine and the devices.

load helpers
load checkpoints
load standin/standin

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    cat >prompts.jsonl <<'END'
{"prompt": "ab ab ab ab", "params": {"regex": "(ab ){6}[0-9]{4}"}}
{"prompt": "A", "params": {"choice": ["yes", "no"], "temperature": 2, "min_tokens": 1}}
{"prompt": "Free"}
{"prompt": "B", "params": {"regex": "[a-e]{30}", "temperature": 1, "top_p": 0.9, "frequency_penalty": 1}}
{"prompt": "C", "params": {"json_schema": {"type": "array", "items": {"type": "boolean"}, "maxItems": 2}}}
END
}

rows() {
    align-generate -q -c "$FIXTURES/llama" --bare --max-new-tokens 40 --logprobs 2 \
        --logprobs-mode processed --prefill-chunk 32 --n-slots 8 "$@" prompts.jsonl
}

@test "a random model writes only what its mask allows" {
    rows --device cpu >rows.jsonl
    jq -se 'map(select(.index != 2))
        | all(.finish_reason == "stop")
          and (.[0].text | test("^(ab ){6}[0-9]{4}$")) and (.[1].text | test("^(yes|no)$"))
          and (.[2].text | test("^[a-e]{30}$"))
          and (.[3].text | fromjson | length <= 2 and all(type == "boolean"))' rows.jsonl
}

@test "masks follow the tokens through drafts and small batches" {
    local way
    rows --device cpu >plain.jsonl
    for way in '--draft ngram' "--draft model:$FIXTURES/draft" '--n-slots 1' --no-cache; do
        # shellcheck disable=SC2086
        rows --device cpu $way | cmp plain.jsonl -
    done
}

@test "CUDA applies masks as the CPU does" {
    use_standin
    rows --device cpu >cpu.jsonl
    rows --device cuda --numerics exact | cmp cpu.jsonl -
}
