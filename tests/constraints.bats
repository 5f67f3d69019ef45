#!/usr/bin/env bats
# --json-schema, --regex and --choice as a user meets them, on a model with random weights.

load helpers
load checkpoints

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    cat >schema.json <<'END'
{"type": "object", "required": ["grade", "why"], "additionalProperties": false,
 "properties": {"grade": {"type": "integer", "minimum": 1, "maximum": 10},
                "tags": {"type": "array", "items": {"enum": ["é", null]}, "maxItems": 2},
                "why": {"type": "string", "minLength": 2, "maxLength": 6}}}
END
    printf '{"prompt": "%s"}\n' A B 'C D' >prompts.jsonl
}

generate() {
    align-generate -q -c "$FIXTURES/llama" --device cpu "$@"
}

sample() {
    generate --temperature 1.5 -n 4 --max-new-tokens 400 "$@"
}

all_fit_the_schema() {
    jq -se 'length > 0 and all(.finish_reason == "stop" and (.text | fromjson
        | (.grade | IN(range(1; 11))) and (.why | length | IN(range(2; 7)))
          and (.tags // [] | length <= 2 and all(. == "é" or . == null))
          and (keys_unsorted - ["tags"] == ["grade", "why"])))'
}

# The llama's weights, with a tokenizer that has Metaspace and byte fallback.
make_metaspace_model() {
    mkdir model
    cp "$FIXTURES"/llama/{config.json,model.safetensors} model
    jq '("0123456789ABCDEF" / "") as $hex | .model.merges = [] | .model.vocab =
        (["<s>", "</s>", "<unk>"] + ["<0x\($hex[range(16)] as $high | $high + $hex[])>"]
         + ["▁", "▁a", "▁b", "a", "ab", "▁\"", "\":", "\",▁", "▁€", "é"]
         | to_entries | map({(.value): .key}) | add)' \
        "$FIXTURES/metaspace/tokenizer.json" >model/tokenizer.json
}

@test "a random model's output fits, under byte-level and Metaspace tokenizers" {
    local model
    make_metaspace_model
    for model in "$FIXTURES/llama" model; do
        sample -c "$model" --bare --json-schema schema.json prompts.jsonl | all_fit_the_schema
        sample -c "$model" --bare --regex ' [a-c]{2,5} (€|😀)\d' prompts.jsonl |
            jq -se 'length == 12 and all(.text | test("^ [a-c]{2,5} (€|😀)[0-9]$"))'
        sample -c "$model" --bare --choice ' a' --choice 'a b' prompts.jsonl |
            jq -se 'length == 12 and all(.text | IN(" a", "a b"))'
    done
}

@test "a leading space is kept after a prompt of BOS alone" {
    make_metaspace_model
    echo '{"prompt_ids": [0]}' | generate -c model --bare --choice ' a' | jq -e '.text == " a"'
}

@test "batches, drafts, resuming and extending change no byte, and replay agrees" {
    local way job=(--json-schema schema.json prompts.jsonl)
    sample "${job[@]}" --bare >plain.jsonl
    sample "${job[@]}" --max-new-tokens 9 >short.jsonl
    for way in '--draft ngram' '--n-slots 1' '--extend short.jsonl'; do
        # shellcheck disable=SC2086
        sample "${job[@]}" --bare $way | cmp plain.jsonl -
    done
    sample "${job[@]}" --out whole.jsonl
    align-verify -q -c "$FIXTURES/llama" --device cpu --replay whole.jsonl prompts.jsonl
    head -n 6 whole.jsonl >again.jsonl.partial
    sample "${job[@]}" --out again.jsonl --resume
    summary_of again.jsonl '.n_reused == 5'
    sed '1d;$d' again.jsonl | cmp plain.jsonl -
}

@test "another schema in the same file is another job" {
    generate --json-schema schema.json prompts.jsonl >first.jsonl
    echo '{"type": "null"}' >schema.json
    run -65 generate --json-schema schema.json --extend first.jsonl prompts.jsonl
    assert_contains "$output" json_schema
}

@test "a record's constraint takes the place of the job's" {
    cat >prompts.jsonl <<'END'
{"prompt": "A"}
{"prompt": "A", "params": {"regex": "x{3}"}}
{"prompt": "A", "params": {"json_schema": {"const": 7}}}
{"prompt": "A", "params": {"choice": [], "max_new_tokens": 1}}
{"prompt": "A", "params": {"regex": "a", "choice": ["b"]}}
{"prompt": "A", "params": {"json_schema": {"not": {}}}}
END
    run --separate-stderr generate --bare --allow-errors --choice yes prompts.jsonl
    assert_equal "$(jq -sc 'map(.code // .text) | del(.[3])' <<<"$output")" \
        '["yes","xxx","7","bad_params","bad_params"]'
    assert_equal "$(jq -s '.[3].text' <<<"$output")" \
        "$(generate --bare -p A --max-new-tokens 1 | jq .text)"
    # shellcheck disable=SC2154
    assert_contains "$stderr" '#/not is not supported'
}

@test "a row that meets the token limit says so, unless its text is complete" {
    generate --bare -p A --regex '#{9}' --max-new-tokens 4 |
        jq -e '.text == "####" and .finish_reason == "length"'
    generate --bare -p A --regex '#{4}' --max-new-tokens 4 |
        jq -e '.finish_reason == "stop" and .stop_reason == null'
    generate --bare -p A --regex '' | jq -e '.text == "" and .token_ids == []'
}

@test "a stop id comes only where the text may end, and not before --min-tokens" {
    local job=(--bare -p A --regex '#{3,6}' --logit-bias '2=100')
    generate "${job[@]}" | jq -e '.text == "###" and .stop_reason == 2'
    generate "${job[@]}" --min-tokens 5 | jq -e '.text == "#####" and .stop_reason == 2'
    generate "${job[@]}" --min-tokens 9 | jq -e '.text == "######" and .finish_reason == "stop"'
    generate "${job[@]}" --ignore-eos | jq -e '.text == "######" and .stop_reason == null'
}

@test "a text that only a stop id could write is an error row" {
    local id
    id=$(jq '.model.vocab["#"]' "$FIXTURES/llama/tokenizer.json")
    run --separate-stderr generate --bare -p A --choice 'a#' --stop-token-id "$id" --allow-errors
    jq -e '.code == "no_token_fits"' <<<"$output"
}

@test "what cannot be held is refused by name, before anything is written" {
    refused() {
        run "-$1" generate -p A --out rows.jsonl "${@:3}"
        assert_contains "$output" "$2"
        [[ ! -e rows.jsonl && ! -e rows.jsonl.partial ]]
    }
    refused 64 'give one of them' --regex a --choice b
    refused 64 --choice --choice ''
    refused 66 missing.json --json-schema missing.json
    refused 65 backreference --regex '(a)\1'
    refused 65 'too large' --regex '[ab]*a[ab]{40}'
    refused 65 'line 1' --json-schema <(echo "{'type': 'null'}")
    refused 65 '#/items/contains is not supported' --json-schema <(echo '{"items": {"contains": {}}}')
    refused 65 'no text fits' --json-schema <(echo '{"type": "integer", "minimum": 2, "maximum": 1}')
}
