#!/usr/bin/env bats
# What --score, --score-rolling and --classify make of the shapes of preference and RL data.

load helpers
load conversations

Q='{"role":"user","content":"q"}'
A='{"role":"assistant","content":"a"}'
B='{"role":"assistant","content":"b"}'
OPEN='<s><|im_start|>user~q<|im_end|>~<|im_start|>assistant~'

# The text of each row's lists of ids, with ~ for a line break and " / " between them.
spell() {
    jq -c 'if .code then {text: .code} else
        {token_ids: ((.context_ids // empty), (.continuations // .sequences // [.prompt_ids])[])} end' |
        align-tokenize --decode --keep-special-tokens | jq -rs 'map(.text | gsub("\n"; "~")) | join(" / ")'
}

# splits RECORD LISTS OPTION...: also when the request row that they give is read again.
splits() {
    rows "${@:3}" <<<"$1" >direct.jsonl
    assert_equal "$(spell <direct.jsonl)" "$2"
    align-tokenize -q --allow-errors "$3" direct.jsonl | cmp - direct.jsonl
}

@test "a conversation scores its last assistant turn, with the end of turn and nothing after" {
    splits "{\"messages\":[$Q,$A]}" "$OPEN / a<|im_end|>" --score
    [[ ! -s messages ]]
    splits "{\"messages\":[$Q,$A,$Q,$B,$Q]}" "${OPEN}a<|im_end|>~${OPEN#<s>} / b<|im_end|>" --score
    splits '{"conversations":[{"from":"human","value":"q"},{"from":"gpt","value":"a"}]}' "$OPEN / a<|im_end|>" --score
    splits "{\"messages\":[$Q]}" no_continuation --score
    splits "{\"messages\":[$Q],\"continuation\":\"a\"}" "${OPEN%\~} / ~a" --score
}

@test "the turn is found whatever else the template writes" {
    local record
    record="{\"messages\":[$(says system s),$Q,$A]}"
    echo '{% for m in messages %}{{ m.content }}<|im_end|> {% endfor %}{{ "think" if add_generation_prompt else "</s>" }}' >template.jinja
    splits "$record" 's<|im_end|> q<|im_end|> /  a<|im_end|>' --score
    echo '{% for m in messages[1:] %}{{ messages[0].content if loop.last and m.role == "user" }}[{{ m.content }}] {% endfor %}' >template.jinja
    splits "$record" '[q] [ / a]' --score
}

@test "completion, and chosen with rejected, are scored as messages" {
    local record
    for record in "{\"prompt\":[$Q],\"completion\":[$A]}" "{\"prompt\":[$Q],\"completion\":\"a\"}" \
        "{\"prompt\":\"q\",\"completion\":[$A],\"messages\":[$Q,$A]}"; do
        splits "$record" "$OPEN / a<|im_end|>" --score
    done
    for record in "{\"prompt\":[$Q],\"chosen\":[$A],\"rejected\":[$B]}" "{\"chosen\":[$Q,$A],\"rejected\":[$Q,$B]}" \
        "{\"prompt\":\"q\",\"chosen\":[$Q,$A],\"rejected\":[$Q,$B],\"messages\":[$Q,$A]}" \
        "{\"messages\":[$Q],\"chosen\":$A,\"rejected\":$B}"; do
        splits "$record" "$OPEN / a<|im_end|> / b<|im_end|>" --score
    done
    splits '{"question":"q","chosen":"a","rejected":"b"}' "$OPEN / a<|im_end|> / b<|im_end|>" --score --chat
    splits "{\"chosen\":[$Q,$A],\"rejected\":[$Q,$A]}" "$OPEN / a<|im_end|> / a<|im_end|>" --score
    splits "{\"prompt\":[$Q],\"completion\":[$A,$Q,$B]}" "$OPEN / a<|im_end|>~${OPEN#<s>}b<|im_end|>" --score
    splits "{\"prompt\":[$Q,$A],\"completion\":\"!\"}" "${OPEN}a / !<|im_end|>" --score --continue-final-message
}

@test "they are scored as text, with EOS only if that is asked for" {
    splits '{"prompt":"1:\n","completion":"2"}' '<s>1:~ / 2' --score
    splits '{"prompt":"1:","chosen":"2","rejected":"3</s>"}' '<s>1: / 2</s> / 3</s>' --score --add-eos
    splits '{"chosen":"1: é","rejected":"1: è"}' '<s>1: /  é /  è' --score
    splits '{"prompt_ids":[1],"chosen":"2","rejected":"3"}' '<s> / 2 / 3' --score
    splits '{"prompt":"pl a","completion":"n"}' "$(rows --score <<<'{"prompt":"pl ","completion":"an"}' | spell)" --score
    grep -q 'a token spans the join' messages
}

@test "answers that do not fit together are error rows" {
    splits '{"prompt":"q","chosen":"a"}' no_continuation --score
    splits '{"prompt":"q","chosen":"a","rejected":1}' bad_continuation --score
    splits '{"prompt":"q","completion":""}' empty_continuation --score
    splits '{"completion":"a"}' no_prompt --score
    splits "{\"prompt\":[$Q],\"chosen\":[$Q,$A],\"rejected\":[$B]}" bad_continuation --score
    splits "{\"chosen\":[$Q,$A],\"rejected\":[$(says user r),$A]}" no_prompt --score
    splits "{\"prompt_ids\":[1],\"completion\":[$A]}" bad_continuation --classify
    splits '{"messages":7,"completion":"a"}' bad_messages --classify
}

@test "--score-rolling adds no generation prompt" {
    splits "{\"messages\":[$Q,$A]}" "${OPEN}a<|im_end|>~" --score-rolling
    [[ ! -s messages ]]
}

@test "--classify takes each answer whole" {
    splits '"a text"' '<s>a text' --classify
    splits '{"prompt":"q","choices":["a","b"]}' '<s>qa</s> / <s>qb</s>' --classify --add-eos
    splits '{"chosen":"qa","rejected":"b"}' 'qa / b' --classify --no-special-tokens
    splits '{"prompt_ids":[1],"continuation_ids":[2]}' '<s></s>' --classify
    splits "{\"messages\":[$Q]}" '<s><|im_start|>user~q<|im_end|>~' --classify
    splits "{\"prompt\":[$Q],\"chosen\":[$A],\"rejected\":[$B]}" "${OPEN}a<|im_end|>~ / ${OPEN}b<|im_end|>~" --classify
    splits '""' empty_prompt --classify --no-special-tokens
}

@test "requests that were made for generating give what their records do" {
    printf '%s\n' "{\"messages\":[$Q,$A]}" "{\"prompt\":[$Q],\"chosen\":[$A],\"rejected\":[$B]}" \
        '{"prompt":"q","completion":"a"}' '{"prompt":"q","choices":["a","b"]}' '"text"' >in.jsonl
    local mode option
    for mode in --score --score-rolling --classify; do
        for option in --quiet --chat --no-special-tokens; do
            rows "$mode" "$option" in.jsonl >direct.jsonl
            align-tokenize "$option" in.jsonl | rows "$mode" | cmp - direct.jsonl
        done
    done
}

@test "a request that cannot be made again from its record is not given other tokens in silence" {
    align-tokenize --system s <<<"{\"prompt\":[$Q],\"completion\":[$A]}" >requests.jsonl
    assert_equal "$(rows --score requests.jsonl | spell)" bad_row
    grep -q -- 'give --score to align-tokenize' messages
    assert_contains "$(rows --score --system s requests.jsonl | spell)" 'system~s<|im_end|>'
    rows --score-rolling requests.jsonl
    grep -q -- 'generation prompt.*give --score-rolling to align-tokenize' messages
}

@test "--classify takes the completions of a result stream, each as a record" {
    printf '%s\n' '{"prompt":"q","completion":"gold","max_tokens":2}' '{}' '{"prompt":"r","max_tokens":2}' |
        align-generate -q --allow-errors --chat -n 2 --temperature 1 >results.jsonl
    rows --classify --chat results.jsonl >direct.jsonl
    assert_equal "$(jq -sc 'map([.index, .input.index, .input.sample, .code])' direct.jsonl)" \
        '[[0,0,0,null],[1,0,1,null],[2,1,null,"no_prompt"],[3,2,0,null],[4,2,1,null]]'
    jq -se 'map(select(.prompt)) | length == 4 and all(.prompt ==
        "<s><|im_start|>user\n\(.input.input.prompt)<|im_end|>\n<|im_start|>assistant\n\(.input.text)<|im_end|>\n")' direct.jsonl
    sed '1d;$d' results.jsonl | rows --classify --chat | cmp - direct.jsonl
    rows --classify direct.jsonl | cmp - direct.jsonl
    rows --classify --chat --limit 2 results.jsonl | cmp - <(head -n 2 direct.jsonl)
    run ! grep -q summary messages
    sed '$d' results.jsonl | rows --classify
    grep -q 'has no summary' messages
    grep -q -- 'with --chat, give it here too' messages
    align-generate -q -p q --max-new-tokens 1 | rows --classify
    [[ ! -s messages ]]
}
