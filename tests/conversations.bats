#!/usr/bin/env bats
# Conversations as data sets and APIs store them.  tests/unit/chat.c has the templates' variables.

load helpers
load conversations

ASK='{"role":"user","content":"q"}'

# template BODY: one that writes BODY in brackets for each message m.
template() {
    echo "{% for m in messages %}[$1]{% endfor %}" >template.jinja
}

# calls CONTENT ARGUMENTS: a conversation with one call.
calls() {
    printf '{"messages":[%s,{"role":"assistant","content":%s,"tool_calls":[{"function":{"name":"f","arguments":%s}}]},%s]}' \
        "$ASK" "$1" "$2" "$(says tool r)"
}

@test "text parts are joined for a template that would print them, drop them or fail" {
    local record='{"messages":[{"role":"user","content":[{"type":"text","text":"a "},{"type":"input_text","text":"b","image":null},"c"]}]}'
    local body
    for body in '{{ m.content }}' '{{ m.content if m.content is string }}' '{{ "" + m.content }}' \
        '{{ m.content if m.content is string else m.content[0].text }}'; do
        template "$body"
        gives "$record" '[a bc]'
    done
    gives '{"messages":[{"role":"user","content":[{"type":"image_url"},{"type":"text","text":"a"}]}]}' bad_messages
    grep -q 'messages\[0\]: a part is not text (image_url)' messages
}

@test "a template that takes parts gets them, role by role, and a tool's own list stays" {
    template '{% if m.role == "user" %}{% for p in m.content %}{{ "IMAGE" if "image" in p else p.text if p.type == "text" }};{% endfor %}{% else %}{{ m.content }}{% endif %}'
    gives '{"messages":[{"role":"system","content":[{"type":"text","text":"s"}]},
        {"role":"user","content":[{"type":"text","text":"a","image":null},{"image":"x"},{"type":"input_text","text":"b"}]},
        {"role":"tool","content":[{"text":"hit"}]}]}' "[s][a;IMAGE;b;][[{'text': 'hit'}]]"
    template '{{ m.content[0].text }}'
    gives '{"messages":[{"role":"user","content":[{"type":"text","text":"a"}]}]}' '[a]'
}

@test "null content is absent, empty or None, as the template needs it" {
    template '{{ m.content | default("absent") }}{{ m.tool_calls[0].function.arguments if m.tool_calls }}'
    gives "$(calls null '"x"')" '[q][absentx][r]'
    template '{{ "" + m.content }}{{ m.tool_calls[0].function.arguments if m.tool_calls }}'
    gives "$(calls null '"x"')" '[q][x][r]'
    gives '{"messages":[{"role":"user","content":null}]}' '[]'
    template '{{ m.tool_calls[0].function.arguments if m.content is none else m.content }}'
    gives "$(calls null '"x"')" '[q][x][r]'
}

@test "arguments in JSON text are parsed, unless the template takes them as text" {
    local text='"{\"a\":1,\"b\":null}"'
    template '{{ m.tool_calls[0].function.arguments | tojson if m.tool_calls }}'
    gives "$(calls '""' "$text")" '[][{"a": 1, "b": null}][]'
    gives "$(calls '""' '""')" '[][{}][]'
    template '{% if m.tool_calls %}{% for k, v in m.tool_calls[0].function.arguments | items %}{{ k }}={{ v }};{% endfor %}{% endif %}'
    gives "$(calls '""' "$text")" '[][a=1;b=None;][]'
    template '{{ "" + m.tool_calls[0].function.arguments if m.tool_calls }}'
    gives "$(calls '""' "$text")" '[][{"a":1,"b":null}][]'
}

@test "the developer is the system, unless the template knows that role" {
    local record
    record="{\"messages\":[$(says developer d),$ASK]}"
    template '{{ m.role }}'
    gives "$record" '[system][user]' --system unused
    template '{{ "DEV" if m.role == "developer" else m.role }}'
    gives "$record" '[DEV][user]'
}

@test "Arrow's padding goes from tools and calls, and a null that means something stays" {
    echo '{{ tools | tojson }}{% for m in messages if "tool_calls" in m %}{{ m.tool_calls | tojson }}{% endfor %}' >template.jinja
    gives '{"messages":[{"role":"user","content":"q","tool_calls":[]}],"tools":[{"properties":{"a":{"enum":[1,null],"default":null},"b":null}}]}' \
        '[{"properties": {"a": {"enum": [1, null]}}}]'
    gives "{\"messages\":[$ASK],\"tools\":[{\"a\":{\"default\":null}}]}" '[{"a": {"default": null}}]'
    local call='{"role":"assistant","tool_calls":[{"arguments":{"a":1,"b":null}}]}'
    gives "{\"messages\":[{\"role\":\"user\",\"tool_calls\":null},$call,$ASK]}" 'null[{"arguments": {"a": 1}}]'
    gives "{\"messages\":[$ASK,$call,$ASK]}" 'null[{"arguments": {"a": 1, "b": null}}]'
}

@test "ShareGPT's conversations need no option" {
    template '{{ m.role }}:{{ m.content }}{{ m.tool_calls | tojson if m.tool_calls }}'
    gives '{"conversations":[{"from":"system","value":"s"},{"from":"human","value":"q"},
        {"from":"function_call","value":"{\"name\":\"f\",\"arguments\":{}}"},{"from":"observation","value":"r"},
        {"from":"GPT","value":"a"},{"from":"human","value":"b"}]}' \
        '[system:s][user:q][assistant:[{"type": "function", "function": {"name": "f", "arguments": {}}}]][tool:r][assistant:a][user:b]'
}

@test "a record's system and chat_template_kwargs come before the options" {
    template '{{ m.content }}{{ a }}{{ b }}'
    gives '{"prompt":"q","System":"own","chat_template_kwargs":{"a":1,"b":null}}' '[own13][q13]' \
        --chat --system option --template-var a=2 --template-var b=3
    gives '{"prompt":"q","system":""}' '[option][q]' --chat --system option
    gives "{\"messages\":[$(says system s),$ASK],\"system\":\"column\"}" '[s][q]'
    gives "{\"messages\":[$ASK],\"chat_template_kwargs\":{\"continue_final_message\":true}}" '[q'
    rm template.jinja
    gives '{"prompt":"q","system":"own"}' q
    grep -q '"system" has no effect on a plain prompt; add --chat' messages
}

@test "fields that hold JSON text are read, also from a table, and input stays text" {
    template '{{ m.content }}{{ tools }}{{ a }}'
    jq -nr --argjson ask "$ASK" '["Messages", "Tools", "chat_template_kwargs", "prompt"],
        [([$ask], [{n: 1}], {a: 2} | tojson), ""], ["", "", "", "p"] | @csv' >table.csv
    rows --chat table.csv >rows.jsonl
    assert_equal "$(jq -sc 'map(.prompt), (.[0].input.Tools | type)' rows.jsonl)" $'["[q[{\'n\': 1}]2]","[pNone]"]\n"string"'
    gives "{\"messages\":\"[{'role': 'user'}]\"}" bad_messages
    grep -q json.dumps messages
}

@test "a table's max_tokens and params count, also through request rows" {
    printf '%s\n' 'prompt,max_tokens,params' 'a,2,' 'a,,"{""max_new_tokens"": 3}"' >table.csv
    align-generate -q --bare --ignore-eos table.csv >direct.jsonl
    assert_equal "$(jq -j .n_generated_tokens direct.jsonl)" 23
    align-tokenize table.csv | align-generate -q --bare --ignore-eos | cmp - direct.jsonl
}

@test "a reference answer in the prompt draws one warning, and --drop-answer removes it" {
    local record
    record="{\"messages\":[$ASK,$(says assistant a)]}"
    template '{{ m.content }}'
    gives "$record"$'\n'"$record" $'[q][a]\n[q][a]'
    assert_equal "$(grep -c -- '<stdin>:1: .*reference answer.*--drop-answer' messages)$(wc -l <messages)" 11
    gives "$record" '[q][a' --continue-final-message
    [[ ! -s messages ]]
    gives "$record"$'\n{"conversations":[{"from":"human","value":"q"},{"from":"gpt","value":"a"}]}' $'[q]\n[q]' --drop-answer
    [[ ! -s messages ]]
}

@test "so does the text of an Alpaca record" {
    local record='{"instruction":"Add.","output":"2","text":"Add. 1 + 1 = 2\n"}'
    gives "$record" 'Add. 1 + 1 = 2'
    grep -q -- 'reference answer.*--drop-answer' messages
    gives "$record" 'Add. 1 + 1 = ' --drop-answer
    gives "$record" 'Add.' --field instruction
    [[ ! -s messages ]]
    gives '{"instruction":"Add.","input":"0 + 2","output":"2","text":"Add. 0 + 2 ="}' 'Add. 0 + 2 =' --drop-answer
    rows --score-rolling <<<"$record"
    [[ ! -s messages ]]
}

@test "a request says with which token its template ends a turn" {
    turn_end() {
        rows "$@" | jq -c 'if has("turn_end_id") then .turn_end_id else "plain" end'
    }
    assert_equal "$(turn_end -p a)" '"plain"'
    assert_equal "$(turn_end --chat -p a)" 4
    assert_equal "$(align-tokenize --chat -p a | turn_end)" 4
    template '{{ m.content }} <|im_end|></s>'
    assert_equal "$(turn_end --chat -p a)" 4
    template '{{ strftime_now("%Y") if messages[0].role != "system" }}{{ m.content }}<|im_end|>'
    assert_equal "$(turn_end <<<"{\"messages\":[$ASK],\"system\":\"s\"}")" 4
    template '{{ m.content }}'
    assert_equal "$(turn_end --chat -p a)" null
}
