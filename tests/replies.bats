#!/usr/bin/env bats
# Reasoning and tool calls through the commands.  A random model never writes a marker, so its
# prompt opens the thinking, and --choice dictates its calls.

load helpers
load checkpoints

CALL='<tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>'

generate() {
    align-generate -q -c "$FIXTURES/llama" --device cpu --max-new-tokens 80 --ignore-eos "$@"
}

# template OPEN CLOSE: one whose generation prompt opens the thinking.
template() {
    cat <<END
{% for m in messages %}{{ m.role }}: {% if m.thinking %}$1{{ m.thinking }}$2{% endif %}{{ m.content }}
{% endfor %}{% if add_generation_prompt %}assistant: $1{% endif %}
END
}

write_prompts() {
    cat >prompts.jsonl <<END
{"prompt": "A <think>", "params": {"max_reasoning_tokens": 7, "regex": "[a-c]{20}"}}
{"prompt": "B <think>", "params": {"max_reasoning_tokens": 30, "temperature": 1, "samples": 2}}
{"prompt": "C <think>", "params": {"reasoning": true}}
{"prompt": "D"}
{"prompt": "E <think>", "params": {"max_reasoning_tokens": 3, "parse_tool_calls": true, "choice": $(jq -R <<<"$CALL")}}
END
}

@test "a budget ends the thinking, and the answer fits its constraint" {
    generate --bare -p 'A <think>' --max-reasoning-tokens 9 --choice yes --choice no >row.json
    generate --bare -p 'A <think>' --max-new-tokens 9 >free.json
    jq -e --slurpfile free free.json '.token_ids[:9] == $free[0].token_ids
        and (.reasoning as $part | $part != "" and ($free[0].text | contains($part)))
        and (.text | test("^(yes|no)$")) and .finish_reason == "stop"
        and .n_reasoning_tokens > 9 and .n_reasoning_tokens < .n_generated_tokens' row.json
}

@test "the keys come only where they are asked for" {
    write_prompts
    generate --bare prompts.jsonl >rows.jsonl
    assert_equal "$(jq -r '[keys[] | select(test("^(reasoning|tool_calls)"))] | join("+")' rows.jsonl |
        paste -sd ' ')" 'reasoning reasoning reasoning reasoning  reasoning+tool_calls'
    jq -se '.[3] | .text == "" and .finish_reason == "length"' rows.jsonl
    generate --bare -p A --reasoning --parse-tool-calls |
        jq -e '.reasoning == null and .n_reasoning_tokens == 0 and .tool_calls == []'
    echo '{"prompt": "A <think>", "params": {"reasoning": false}}' >off.jsonl
    generate --bare --max-reasoning-tokens 2 off.jsonl | cmp - <(generate --bare off.jsonl)
}

@test "batches and drafts change no byte, and replay agrees" {
    local way
    write_prompts
    generate --bare prompts.jsonl >plain.jsonl
    for way in '--draft ngram' "--draft model:$FIXTURES/draft" '--n-slots 1' '--prefill-chunk 3'; do
        # shellcheck disable=SC2086
        generate --bare $way prompts.jsonl | cmp plain.jsonl -
    done
    generate --out results.jsonl prompts.jsonl
    align-verify -q -c "$FIXTURES/llama" --device cpu --replay results.jsonl prompts.jsonl
}

@test "rows that were cut anywhere extend to the whole ones" {
    local length
    write_prompts
    generate --bare prompts.jsonl >whole.jsonl
    for length in 2 8 20 33; do
        generate --max-new-tokens "$length" prompts.jsonl >short.jsonl
        generate --bare --extend short.jsonl prompts.jsonl | cmp whole.jsonl -
    done
}

@test "the markers are the template's, also through a request row" {
    local markers options=(--bare --max-reasoning-tokens 0 --choice yes)
    for markers in '<think> </think>' '[THINK] [/THINK]' '<|channel>thought <channel|>' '<plan> </plan>'; do
        # shellcheck disable=SC2086
        template $markers >t.jinja
        generate "${options[@]}" --chat --chat-template t.jinja -p Q >row.json
        jq -e '.reasoning == "" and .text == "yes"' row.json
        assert_contains "$(align-tokenize -c "$FIXTURES/llama" --decode row.json)" "${markers#* }"
        align-tokenize -c "$FIXTURES/llama" --chat --chat-template t.jinja -p Q |
            generate "${options[@]}" | cmp row.json -
    done
}

@test "a prompt that was rendered elsewhere has the markers of the checkpoint's template" {
    cp -r "$FIXTURES/llama" model
    chmod u+w model
    template '[THINK]' '[/THINK]' >model/chat_template.jinja
    generate -c model --bare -p 'Q [THINK]' --max-reasoning-tokens 0 --choice yes |
        jq -e '.reasoning == "" and .text == "yes"'
}

@test "a call has OpenAI's form, and an id of its own" {
    generate --bare -p A -n 2 --max-new-tokens 200 --parse-tool-calls --choice "So: $CALL$CALL" |
        jq -se '(map(.tool_calls[].id | select(test("^call_[0-9a-f]{24}$"))) | unique | length == 4)
            and all(.text == "So:") and (.[0].tool_calls[0] | del(.id))
                == {type: "function", function: {name: "f", arguments: "{\"a\":1}"}}'
    generate --bare -p A --parse-tool-calls --choice '[TOOL_CALLS]f[ARGS]{}' |
        jq -e '.tool_calls[0].id | test("^[0-9a-f]{9}$")'
}
