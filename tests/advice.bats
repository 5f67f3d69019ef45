#!/usr/bin/env bats
# align-generate says, once, when a run is probably not what was meant.
# shellcheck disable=SC2154  # bats sets $stderr

load helpers
load checkpoints

# warnings_for RECORD OPTION...: of a run over three copies of it.
warnings_for() {
    jq -c 'if type == "string" then {prompt: .} else . end | .max_tokens = 1 | ., ., .' <<<"$1" \
        >prompts.jsonl
    { align-generate -q --device cpu -c "${MODEL:-$FIXTURES/llama}" "${@:2}" \
        prompts.jsonl >/dev/null; } 2>&1
}

# assert_warns TEXT RECORD OPTION...
assert_warns() {
    run -0 warnings_for "${@:2}"
    assert_equal "${#lines[@]}" 1
    assert_contains "$output" "$1"
}

assert_silent() {
    run -0 warnings_for "$@"
    assert_equal "$output" ''
}

@test "a sampling key beside params" {
    assert_warns 'prompts.jsonl:1: "temperature" is only carried' '{"prompt":"a","temperature":1}'
    assert_warns '"params": {"samples": ...}' '{"prompt":"a","n":2}'
    assert_silent '{"prompt":"a","temperature":null,"max_tokens":1,"seed":1,"params":{"seed":1}}'
}

@test "several samples that are greedy" {
    assert_warns 'give a --temperature' '"a"' -n 2 --ignore-eos
    assert_warns 'raise --top-k' '{"prompt":"a","params":{"samples":2,"top_k":1}}' --ignore-eos \
        --temperature 1
    assert_silent '{"prompt":"a","params":{"temperature":1}}' -n 2 --ignore-eos
}

@test "an end of turn that stops nothing, from a record or from its request" {
    copy_checkpoint llama
    MODEL=model
    end=$(jq -r '.added_tokens[0].content' model/tokenizer.json)
    id=$(jq '.added_tokens[0].id' model/tokenizer.json)
    template() {
        printf '{%% for m in messages %%}{{ m.role }}: {{ m.content }}%s{%% endfor %%}' "$1"
    }
    template "$end" >model/chat_template.jinja
    assert_warns "ends a turn with $end, which is no EOS" '"a"' --chat
    assert_warns "add --stop-token-id $id" '"a"' --chat
    assert_silent '"a"' --chat --stop-token-id "$id"
    assert_silent '"a"' --chat --stop "$end"
    assert_silent '"a"'
    run -0 sh -c 'align-tokenize -c model --chat -p a | align-generate -q -c model --device cpu'
    assert_contains "$output" "add --stop-token-id $id"
    template '{{ eos_token }}' >model/chat_template.jinja
    assert_silent '"a"' --chat
}

@test "prompts that were truncated" {
    local record='{"prompt_ids":[5,6,7,8,9,10],"continuation":"a"}'
    assert_warns '3 of 3 prompts were truncated' "$record" --truncate left --max-seq-len 4
    assert_warns '3 of 3 prompts were truncated' "$record" --truncate left --max-seq-len 4 --score
    assert_silent "$record" --truncate left --max-seq-len 7
}

@test "many completions at the limit, unless that was asked for" {
    assert_warns '6 of 6 completions were cut at the length limit' '"a"' -n 2 --temperature 0.01
    assert_silent '"a"' -n 2 --temperature 0.01 --ignore-eos
}
