#!/usr/bin/env bats
# Constraints, reasoning and tool calls on their way through align.jq.
# shellcheck disable=SC2016 # jq's variables

load helpers
load workflows

# params_of BODY
params_of() {
    align_jq "{url: \"/v1/chat/completions\", body: $1} | from_openai_batch.params"
}

@test "a batch request's format, tools, reasoning and samplers become options" {
    assert_equal "$(params_of '{response_format: {type: "text"}, tools: [], stream: false}')" '{}'
    assert_equal "$(params_of '{response_format: {type: "json_object"}}')" '{"json_schema":{"type":"object"}}'
    assert_equal "$(params_of '{response_format: {type: "json_schema", json_schema: {name: "n", schema: {}}}}')" \
        '{"json_schema":{}}'
    assert_equal "$(params_of '{tools: [{}], tool_choice: "auto"}')" '{"parse_tool_calls":true}'
    assert_equal "$(params_of '{tools: [{}], tool_choice: "none"}')" '{"parse_tool_calls":false}'
    assert_equal "$(params_of '{reasoning: false, tfs_z: 0.5, logit_bias: {"5": 1}}')" \
        '{"reasoning":false,"tail_free":0.5,"logit_bias":{"5":1}}'
    assert_equal "$(align_jq '{url: "/v1/chat/completions", body: {reasoning_effort: "low"}}
        | from_openai_batch | [.chat_template_kwargs, .params]')" '[{"reasoning_effort":"low"},{"reasoning":true}]'
}

@test "what align cannot do for a batch request is left for it to refuse" {
    assert_equal "$(params_of '{response_format: "json", tool_choice: "required"}')" \
        '{"response_format":"json","tool_choice":"required"}'
    assert_equal "$(params_of '{response_format: {type: "json_schema"}}')" '{"response_format":{"type":"json_schema"}}'
}

@test "a batch is answered with reasoning and tool calls" {
    cat >batch.jsonl <<'END'
{"url": "/v1/chat/completions", "body": {"messages": [{"role": "user", "content": "hi"}], "tools": [{"type": "function", "function": {"name": "f"}}], "parallel_tool_calls": false, "guided_choice": ["[TOOL_CALLS]f[ARGS]{}[TOOL_CALLS]g[ARGS]{}"]}}
{"url": "/v1/completions", "body": {"prompt": "<think>", "max_reasoning_tokens": 0, "response_format": {"type": "json_schema", "json_schema": {"schema": {"const": 1}}}, "logit_bias": {"5": 1}, "typical_p": 0.5, "top_n_sigma": 1, "tail_free": 0.9, "penalty_last_n": 4}}
END
    align_jq 'inputs | from_openai_batch' batch.jsonl |
        align-generate -q -c "$ALIGN_SRCDIR/tests/fixtures/llama" --device cpu |
        align_jq 'items(inputs) | to_openai_batch.response.body' >bodies.jsonl
    jq -se '(.[0].choices[0] | .finish_reason == "tool_calls" and .message.content == null
             and (.message.tool_calls | map(.function) == [{name: "f", arguments: "{}"}]))
        and (.[1] | .choices[0].text == "1" and .choices[0].reasoning == ""
             and .usage.completion_tokens_details.reasoning_tokens > 0)' bodies.jsonl
}

@test "a grader takes the text beside a row's reasoning for the answer" {
    cat >rows.jsonl <<'END'
{"row_type": "completion", "index": 0, "sample": 0, "text": "#### 4", "reasoning": "\\boxed{5}", "input": {"answer": "#### 4"}}
{"row_type": "completion", "index": 1, "sample": 0, "text": "", "reasoning": "#### 4", "input": {"answer": "#### 4"}}
{"row_type": "completion", "index": 2, "sample": 0, "text": "#### 4", "input": {"answer": "#### 4"}}
END
    assert_equal "$(align_jq '[items(inputs) | gsm8k_grade.metrics | [.strict, .equivalent]]' \
        --argjson chat true --argjson thinks true rows.jsonl)" '[[1,1],[0,0],[0,0]]'
}
