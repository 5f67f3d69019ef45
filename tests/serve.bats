#!/usr/bin/env bats
# What align-serve answers, held against align-generate and align-tokenize.
# shellcheck disable=SC2154,SC2016 # serve.bash sets $url and $receipt; jq's variables

load helpers
load serve

MESSAGES='[{"role": "user", "content": "Größe?"}]'
TOOLS='[{"type": "function", "function": {"name": "add", "parameters": {"type": "object",
    "properties": {"a": {"$ref": "#/$defs/digit"}}, "required": ["a"], "additionalProperties": false,
    "$defs": {"digit": {"type": "integer", "minimum": 1, "maximum": 9}}}}},
    {"type": "function", "function": {"name": "wait"}}]'

# chat MEMBERS
chat() {
    post /v1/chat/completions "{\"messages\": $MESSAGES, $1}"
}

@test "it prints its address in the receipt, and names its model and weights" {
    serve --max-seq-len 100
    [[ $url =~ ^http://127\.0\.0\.1:[1-9][0-9]*$ ]]
    fingerprint=$(align-fingerprint "$MODEL" | jq -r .fingerprint)
    assert_equal "$(jq -r '"\(.row_type) \(.checkpoint.fingerprint)"' <<<"$receipt")" \
        "receipt $fingerprint"
    get /health
    assert_equal "$(get /v1/models | jq -r '.data[] | "\(.id) \(.max_model_len)"')" "$MODEL 100"
    post /v1/completions "{\"model\": \"$MODEL\", \"prompt\": \"a\", \"ignore_eos\": true}" >reply
    assert_equal "$(jq -r .system_fingerprint reply)" "$fingerprint/$(jq -r .numerics <<<"$receipt")"
    assert_equal "$(jq .usage.completion_tokens reply)" 16
    metric_is generated_tokens_total 16
    refused 404 model_not_found post /v1/completions '{"model": "gpt-4", "prompt": "a"}'
}

@test "requests that come at once get the tokens and log-probabilities of align-generate" {
    serve --n-slots 5 --prefill-chunk 7 --draft ngram
    jq -nc 'range(24) | {prompt: ("ab " * (. + 1)), seed: ., n: (. % 3 + 1), max_tokens: (. + 3),
        temperature: [0, 0.7, 1.3][. % 4 % 3], top_k: 40, repetition_penalty: (1 + . % 2 / 4)}
        + if . % 5 == 0 then {regex: "[a-f ]{\(.),}"} else {} end' >bodies
    number=10
    while read -r body; do
        post_later "reply-$((number++))" /v1/completions \
            "${body%\}}, \"logprobs\": 2, \"return_token_ids\": true}"
        clients+=($!)
    done <bodies
    wait "${clients[@]}"
    jq -c '{prompt, max_tokens, params: (del(.prompt, .max_tokens, .n) + {samples: .n})}' bodies |
        generate --logprobs 2 | jq -c '[.text, .token_ids, .logprobs, .finish_reason]' >right
    jq -c '.choices[] | [.text, .token_ids, .logprobs.token_logprobs, .finish_reason]' reply-* |
        diff - right
    assert_equal "$(wc -l <right)" 48
    run ! grep -w null right
}

@test "a chat gets them too, whole or as a stream, with processed log-probabilities" {
    serve --logprobs-mode processed
    echo "{\"messages\": $MESSAGES, \"params\": {\"seed\": 9223372036854775807}}" |
        generate -n 2 --temperature 1 --top-k 2 --max-new-tokens 30 --logprobs 3 \
            --logprobs-mode processed --stop ee --stop 't ' |
        jq -c '[.text, .logprobs, (.top_logprobs | map(length)), .finish_reason]' >right
    asked='"seed": 9223372036854775807, "n": 2, "top_k": 2, "max_completion_tokens": 30,
        "logprobs": true, "top_logprobs": 3, "stop": ["ee", "t "]'
    chat "$asked" >whole
    jq -c '.choices[] | .logprobs.content as $all | [.message.content, ($all | map(.logprob)),
        ($all | map(.top_logprobs | length)), .finish_reason]' whole | diff - right

    chat "$asked"', "stream": true, "stream_options": {"include_usage": true}' >stream
    assert_equal "$(grep . stream | tail -n 1)" 'data: [DONE]'
    events <stream | jq -sc '[.[].choices[]] | group_by(.index)[] | [.[].logprobs.content[]] as $all
        | [(map(.delta.content) | add), ($all | map(.logprob)),
           ($all | map(.top_logprobs | length)), (map(.finish_reason) | add)]' | diff - right
    assert_equal "$(events <stream | tail -n 1 | jq -c .usage)" "$(jq -c .usage whole)"
}

@test "echo scores the prompt as align-generate --score does, in a stream too" {
    serve
    echo '{"prompt_ids": [5], "continuation_ids": [70, 300, 9, 71]}' | generate --score |
        jq -c '[null] + .logprobs' >right
    asked='"prompt": [[5, 70, 300, 9, 71], [8]], "echo": true, "logprobs": 1, "temperature": 0'
    post /v1/completions "{$asked, \"max_tokens\": 0}" >scored
    jq -c '.choices[0].logprobs.token_logprobs' scored | diff - right
    assert_equal "$(jq -c '.choices[1].logprobs.token_logprobs' scored)" '[null]'
    post /v1/completions "{$asked, \"max_tokens\": 2}" >whole
    jq -c '.choices[0].logprobs.token_logprobs[:-2]' whole | diff - right
    jq -e '.choices[0].logprobs | .token_logprobs[-1] == (.top_logprobs[-1] | [.[]] | max)
        and .token_logprobs[1] < (.top_logprobs[1] | [.[]] | max)' whole
    post /v1/completions "{$asked, \"max_tokens\": 2, \"stream\": true}" | events |
        jq -sc '[.[].choices[]] | group_by(.index)[]
            | [(map(.text) | add), [.[].logprobs.token_logprobs[]]]' |
        diff - <(jq -c '.choices[] | [.text, .logprobs.token_logprobs]' whole)
    post /v1/completions '{"prompt": "Größe", "echo": true}' | jq -e '.choices[0].text[:5] == "Größe"'
}

@test "repeats without a seed differ, and a second run gives the same set in any order" {
    ask() {
        for prompt; do
            post /v1/completions "{\"prompt\": \"$prompt\", \"ignore_eos\": true}"
        done | jq -c '.choices[0] | [.seed, .text]' | sort
    }
    serve
    ask a a a b b >first
    assert_equal "$(jq '.[1]' first | sort -u | wc -l)" 5
    stop_server
    serve
    ask b a b a a | diff - first
    post /v1/completions '{"prompt": "a"}' >reply
    jq -c '{prompt: "a", params: {seed: .choices[0].seed}}' reply |
        generate --temperature 1 --max-new-tokens 16 | jq .text | diff - <(jq '.choices[].text' reply)
    stop_server
    serve --seed 1
    assert_equal "$(ask a b | comm -12 - first)" ''
}

@test "vLLM's names for options, and fields that ask for nothing, are understood" {
    serve
    post /v1/completions '{"prompt": "a", "logit_bias": {"3": 100}, "stop_token_ids": [3], "top_k": -1,
        "skip_special_tokens": false, "include_stop_str_in_output": true, "cache_salt": "v1"}' |
        jq -e '.choices[0] | .text == "<|im_start|>" and .stop_reason == 3'
    chat '"max_tokens": 9, "max_completion_tokens": 3, "response_format": {"type": "text"}, "n": 1,
        "stop": [], "tools": [], "logprobs": false, "logit_bias": {}, "ignore_eos": true' |
        jq -e '.usage.completion_tokens == 3 and .choices[0].logprobs == null'
}

@test "the route of token ids gives ids, and tokens named by them" {
    serve
    post /inference/v1/generate '{"token_ids": [5, 6, 7], "cache_salt": "1", "sampling_params":
        {"seed": 3, "max_tokens": 6, "logprobs": 1, "skip_special_tokens": false}}' >reply
    echo '{"prompt_ids": [5, 6, 7], "params": {"seed": 3}}' |
        generate --temperature 1 --max-new-tokens 6 --logprobs 0 |
        jq -c '[.token_ids, (.token_ids | map("token_id:\(.)")), .logprobs]' >right
    jq -c '.choices[0] | [.token_ids, [.logprobs.content[].token], [.logprobs.content[].logprob]]' \
        reply | diff - right
}

@test "the tokenizer's routes agree with align-tokenize" {
    serve
    ids=$(align-tokenize -c "$MODEL" --no-special-tokens -p 'Größe 1' | jq -c .prompt_ids)
    assert_equal "$(post /tokenize '{"prompt": "Größe 1", "add_special_tokens": false}' |
        jq -c .tokens)" "$ids"
    assert_equal "$(post /detokenize "{\"tokens\": $ids}" | jq -r .prompt)" 'Größe 1'
    refused 400 tokens post /detokenize '{"tokens": [321]}'
    open='{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]'
    assert_equal "$(post /tokenize "$open, \"continue_final_message\": true}" | jq -c .tokens)" \
        "$(align-tokenize -c "$MODEL" --continue-final-message <<<"$open}" | jq -c .prompt_ids)"
    assert_equal "$(get /tokenizer_info | jq -c '[.eos_token, .chat_template]')" \
        "$(jq -c '[.eos_token, .chat_template]' "$MODEL/tokenizer_config.json")"
}

@test "response_format and tool_choice constrain even a random model" {
    serve
    chat '"response_format": {"type": "json_schema", "json_schema": {"name": "n", "strict": true,
        "schema": {"enum": [[1], [2]]}}}' | jq -e '.choices[0].message.content | fromjson | .[0] < 3'
    chat '"tool_choice": {"type": "function", "function": {"name": "add"}}, "tools": '"$TOOLS" |
        jq -e '.choices[0] | .finish_reason == "tool_calls" and .message.content == null and
            (.message.tool_calls[0].function | .name == "add" and (.arguments | fromjson.a) <= 9)'
    assert_equal "$(chat '"tool_choice": "required", "n": 16, "temperature": 100, "stream": true, "tools": '"$TOOLS" |
        events | jq -sc '[.[].choices[].delta.tool_calls[0].function.name] | unique')" '["add","wait"]'
}

@test "calls that the model writes become tool_calls, unless tool_choice is none" {
    serve
    call='<tool_call>\n{\"name\": \"add\", \"arguments\": {\"a\": 1}}\n</tool_call>'
    asked="\"tools\": $TOOLS, \"choice\": \"$call\\n$call\""
    calls='.choices[0] | [.finish_reason, .message.tool_calls[]?.function.name] | join(" ")'
    assert_equal "$(chat "$asked" | jq -r "$calls")" 'tool_calls add add'
    assert_equal "$(chat "$asked"', "parallel_tool_calls": false' | jq -r "$calls")" 'tool_calls add'
    assert_equal "$(chat "$asked"', "tool_choice": "none"' | jq -r "$calls")" 'stop'
    assert_equal "$(chat "$asked"', "stream": true' | events |
        jq -sc '[.[].choices[].delta | .tool_calls[]?.index, (.content | strings | select(. != ""))]')" \
        '[0,1]'
}

@test "thinking is split from the answer where the template has markers" {
    printf '%s' '{% for m in messages %}{% if m.reasoning_content %}' \
        '<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}{% endfor %}' \
        '{% if add_generation_prompt %}{{ reasoning_effort }}<think>{% endif %}' >template.jinja
    serve --chat-template template.jinja
    asked='"seed": 1, "max_reasoning_tokens": 5, "choice": "yes", "reasoning_effort": "low"'
    echo "{\"messages\": $MESSAGES, \"chat_template_kwargs\": {\"reasoning_effort\": \"low\"},
        \"params\": {\"seed\": 1}}" | generate --chat-template template.jinja --temperature 1 \
        --reasoning --max-reasoning-tokens 5 --choice yes | jq -c '[.reasoning, .text]' >right
    jq -e '(.[0] | length) > 0 and .[1] == "yes"' right
    chat "$asked" | jq -c '.choices[0].message | [.reasoning_content, .content]' | diff - right
    chat "$asked"', "stream": true' | events |
        jq -sc '[.[].choices[].delta] | [(map(.reasoning) | add), (map(.content) | add)]' |
        diff - right
    chat '"max_tokens": 4, "temperature": 0' | jq -e '.choices[0].message | .content == "" and .reasoning'
}

@test "a field that is not supported, or has a bad value, is a 400 that names it" {
    serve --max-samples 4 --max-logprobs 2
    for member in '"best_of": 2' '"suffix": "x"' '"use_beam_search": true' '"bad_words": ["a"]' \
        '"temperature": -1' '"n": 5' '"n": 0' '"logprobs": 3' '"max_tokens": 0' '"stream": 1' \
        '"stop_token_ids": ["a"]' '"max_seq_len": 9' '"response_format": {"type": "xml"}' \
        "\"stop\": $(jq -nc '[range(257) | tostring]')" \
        '"prompt": "b"' '"stream_options": {"continuous_usage_stats": true}'; do
        refused 400 "\"param\":${member%%:*}" post /v1/completions "{\"prompt\": \"a\", $member}"
    done
    for member in '"chat_template": "{{ 1 }}"' '"top_logprobs": 1' '"tool_choice": "required"' \
        '"audio": {}' '"echo": true' '"chat_template_kwargs": []'; do
        refused 400 "\"param\":${member%%:*}" post /v1/chat/completions \
            "{\"messages\": $MESSAGES, $member}"
    done
    refused 400 image_url post /v1/chat/completions '{"messages": [{"role": "user", "content":
        [{"type": "image_url", "image_url": {"url": "data:,"}}]}]}'
    refused 400 uniqueItems post /v1/completions \
        '{"prompt": "a", "guided_json": {"type": "array", "uniqueItems": true}}'
    for body in '{"prompt": ' '[]' '{}' '{"prompt": [1, "a"]}' '{"prompt": [321]}' '{"prompt": [[]]}'; do
        refused 400 invalid_request_error post /v1/completions "$body"
    done
    refused 404 not_found get /v1/embeddings
    refused 405 POST get /v1/completions
    post /v1/completions '{"prompt": "a", "user": "u", "best_of": 1, "suffix": null, "echo": false}'
}

@test "a prompt beyond the context, or beyond the KV memory, is a 400" {
    serve --kv-memory 16K
    length=$(get /v1/models | jq '.data[0].max_model_len')
    ((length < 2048))
    assert_contains "$(<server.err)" "limits the context to $length tokens"
    long() { jq -nc "{prompt: [range($1) | 7], max_tokens: 5000, echo: true, logprobs: 0}"; }
    refused 400 context_length_exceeded post /v1/completions "$(long "$length")"
    assert_equal "$(post /v1/completions "$(long "$length - 1")" | jq .usage.total_tokens)" "$length"
}

@test "a checkpoint without a template serves completions, and says why it cannot chat" {
    cp -r "$MODEL" plain
    chmod -R u+w plain
    jq 'del(.chat_template)' "$MODEL/tokenizer_config.json" >plain/tokenizer_config.json
    MODEL=plain serve
    post /v1/completions '{"prompt": "a"}'
    refused 400 template post /v1/chat/completions "{\"messages\": $MESSAGES}"
    run -65 align-serve --port 0 -c "$FIXTURES/tuned/reward"
    run -66 align-serve --port 0 -c "$MODEL" --chat-template missing.jinja
}
