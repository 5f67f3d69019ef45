#!/usr/bin/env bats
# align-tokenize, and through it how every command reads a record.
# The vocabulary: <s> 0, </s> 1, ▁ 3, a 4, b 5, c 6, \n 7, ▁a 8, ▁b 9, ▁ab 10, <0x00> 11.

load helpers

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    cp -r "$ALIGN_SRCDIR/tests/fixtures/metaspace" toy
    chmod -R u+w toy
    export ALIGN_CHECKPOINT=toy
    set -o pipefail
}

# show FILTER [OPTION...]: FILTER of each row that the records on stdin give, on one line.
show() {
    align-tokenize --allow-errors --input-format json "${@:2}" 2>messages | jq -c "$1" | paste -sd ' '
}

edit_tokenizer() {
    jq "$1" "$ALIGN_SRCDIR/tests/fixtures/metaspace/tokenizer.json" >toy/tokenizer.json
}

@test "a prompt becomes a request row" {
    run -0 align-tokenize -p 'a b'
    assert_equal "$(jq -c '.tokenizer |= length' <<<"$output")" \
        '{"row_type":"request","index":0,"tokenizer":32,"prompt":"a b","prompt_ids":[0,8,9],"input":"a b"}'
}

@test "a broken link among the tokenizer's files is reported, not passed over" {
    local name
    for name in tokenizer_config.json special_tokens_map.json chat_template.jinja; do
        ln -s gone "toy/$name"
        run -66 align-tokenize --chat -p a
        assert_contains "$output" "toy/$name"
        rm "toy/$name"
    done
}

@test "no unk_token and one that the vocabulary lacks are different tokenizers" {
    edit_tokenizer '.model.unk_token = null'
    local without
    without=$(show .tokenizer <<<'"a"')
    edit_tokenizer '.model.unk_token = "<lost>"'
    [[ $(show .tokenizer <<<'"a"') != "$without" ]]
}

@test "prompts and files are counted in the order given, up to the limit" {
    printf 'b\n\nc\n' >two.txt
    run -0 align-tokenize -p a two.txt --prompts two.txt --limit 4
    assert_equal "$(jq -jr '.index, .prompt' <<<"$output")" 0a1b2c3b
}

@test "the prompt is the first usual field that is not null, by exact case first" {
    assert_equal "$(show '[.prompt, .prompt_ids]' <<<'
        {"text": "a", "question": "b"}
        {"Prompt": "a", "text": "b"}
        {"TEXT": "a", "Question": "b"}
        {"prompt": null, "problem": "b"}
        {"prompt": "a", "prompt_ids": [5, 900]}')" \
        '["b",[0,9]] ["b",[0,9]] ["b",[0,9]] ["b",[0,9]] [null,[5,900]]'
}

@test "--field picks text or ids, and a record without it is told what it has" {
    assert_equal "$(show '.prompt_ids // .code' --field query <<<'{"prompt": "a", "Query": "b"}
        {"query": [4, 5]}
        {"prompt": "a", "id": 1}')" '[0,9] [4,5] "no_prompt"'
    assert_contains "$(<messages)" '<stdin>:3: no field "query"; the record has prompt, id'
}

@test "NUL is a character, and the record is carried as it is" {
    local record='{"prompt":"a\u0000b","type":1.0,"index":9007199254740993,"input":[]}'
    run -0 align-tokenize <<<"$record"
    assert_contains "$output" '"index":0,'
    assert_contains "$output" "\"prompt_ids\":[0,8,11,5],\"input\":$record}"
}

@test "there is one BOS and not two, or none if asked" {
    assert_equal "$(show .prompt_ids <<<$'"<s> a"\n"a"')" '[0,8] [0,8]'
    assert_equal "$(show .prompt_ids --no-special-tokens <<<$'"<s> a"\n"a"')" '[0,8] [8]'
}

@test "a chat has the special tokens that its template writes, and no others" {
    echo '{"bos_token": "<s>"}' >toy/tokenizer_config.json
    printf '{{ bos_token }}{%% for m in messages %%} {{ m.content }}{%% endfor %%}' >with.jinja
    printf '{{ messages[0].content }}{{ tail }}{{ tools | length }}' >without.jinja
    assert_equal "$(show .prompt_ids --chat --system b --chat-template with.jinja <<<'"a"')" '[0,9,8]'
    assert_equal "$(show '[.prompt, .prompt_ids[0]]' --chat-template without.jinja \
        --template-var 'tail="c"' <<<'{"messages": [{"role": "user", "content": "a"}], "tools": [{}]}
            {"prompt": [{"role": "user", "content": "b"}], "tools": []}')" '["ac1",8] ["bc0",9]'
}

@test "the template is needed only when a record is a chat" {
    run -0 align-tokenize -p a
    run -65 align-tokenize --chat -p a
    assert_contains "$output" template
}

@test "a chat option that a plain prompt does not use draws one warning" {
    assert_equal "$(show .prompt --system b <<<$'"a"\n"a"')" '"a" "a"'
    assert_equal "$(grep -c -- '--system has no effect.*--chat' messages)" 1
}

@test "an option that comes too late for a request row or for ids draws one warning" {
    align-tokenize -p a -p b >requests.jsonl
    for option in --chat --field=text --no-special-tokens; do
        assert_equal "$(show .prompt "$option" <requests.jsonl)" '"a" "b"'
        assert_equal "$(grep -c -- "${option%=*} has no effect on a request row" messages)" 1
    done
    show .prompt_ids --chat <<<'{"prompt_ids": [1]}'
    grep -q -- '--chat has no effect on a prompt of token ids' messages
}

@test "a bad record is an error row in its place, and the exit is 2 unless allowed" {
    printf '%s\n' '{"prompt": 5}' '{"prompt_ids": [1, -1]}' '{"prompt_ids": [1.5]}' '{}' '"a"' >in.jsonl
    assert_equal "$(show '[.index, .code]' <in.jsonl)" \
        '[0,"bad_prompt"] [1,"bad_token_id"] [2,"bad_token_id"] [3,"no_prompt"] [4,null]'
    run -2 align-tokenize in.jsonl -o out.jsonl
    assert_contains "$output" 'align-tokenize: in.jsonl:1: "prompt" is a number'
    [[ ! -e out.jsonl ]]
    align-tokenize in.jsonl -o allowed.jsonl --allow-errors
    cmp allowed.jsonl out.jsonl.partial
}

@test "requests and error rows pass through unchanged, with gaps" {
    printf '%s\n' '{"x": 1.0}' '"a"' '"b"' '{"prompt_ids": [7]}' '""' |
        align-tokenize --allow-errors | sed 3d >rows.jsonl
    assert_equal "$(jq -j .index rows.jsonl)" 0134
    run -2 --separate-stderr align-tokenize rows.jsonl
    assert_equal "$output" "$(<rows.jsonl)"
}

@test "indexes must ascend, but a damaged row takes a free one" {
    align-tokenize -p a -p a -p a -p b -p c >rows.jsonl
    run -65 align-tokenize rows.jsonl rows.jsonl
    assert_contains "$output" 'rows.jsonl:1: index 0 comes after 4'
    assert_equal "$(sed '1,2d; 4s/.$//' rows.jsonl | show '[.index, .code]')" \
        '[2,null] [3,"malformed_json"] [4,null]'
}

@test "a request of another tokenizer is refused, and one of the same in another layout is not" {
    align-tokenize -p a >rows.jsonl
    edit_tokenizer '.model.merges |= map(split(" ")) | .model.vocab |= (to_entries | reverse | from_entries)
        | .added_tokens |= reverse | .truncation = {max_length: 1} | .padding = {strategy: {Fixed: 9}}'
    assert_equal "$(align-tokenize -p a)" "$(<rows.jsonl)"
    local change
    for change in '.model.merges |= reverse' '.model.vocab.d = 15' '.model.fuse_unk = false' \
        '.normalizer = {type: "NFC"}' '.pre_tokenizer.split = true' '.post_processor = null' \
        '.decoder.decoders[3].start = 0' '.added_tokens[1].rstrip = true'; do
        edit_tokenizer "$change"
        run -65 align-tokenize rows.jsonl
        assert_contains "$output" 'rows.jsonl:1: this request was made with another tokenizer'
    done
}

@test "--score moves trailing space to the continuation, and cuts at the context's count" {
    assert_equal "$(show '[.context_ids, .continuations]' --score <<<'
        {"prompt": "a ", "continuation": "b"}
        {"prompt": "a\n", "choices": ["b", " a"]}
        {"prompt": "a", "continuation": "bc"}
        {"prompt": "a ", "continuation_ids": [5]}
        {"prompt_ids": [4], "continuation": "b"}')" \
        '[[0,8],[[9]]] [[0,8],[[7,5],[7,8]]] [[0,8],[[6]]] [[0,8,3],[[5]]] [[4],[[9]]]'
}

@test "a token that spans the join draws one warning, and one that swallows the continuation is split" {
    local split='[.context_ids, .continuations]'
    show "$split" --score <<<'{"prompt": "a ", "continuation": "b"}'
    assert_equal "$(<messages)" ''
    assert_equal "$(show "$split" --score <<<'{"prompt": "a", "choices": ["b", "bc"]}')" '[[0,8],[[5],[6]]]'
    assert_equal "$(grep -c 'a token spans the join' messages)" 1
    show "$split" --score <<<'{"prompt": "a", "continuation": "bc"}'
    grep -q '<stdin>:1: a token spans the join.*other text' messages
}

@test "tokens are added from the files beside tokenizer.json, and only then is it another tokenizer" {
    local ids
    ids="[.tokenizer == $(show .tokenizer <<<'"a"'), .prompt_ids]"
    jq '{bos_token: "<s>", added_tokens_decoder: (.added_tokens | INDEX(.id) | map_values(del(.id)))}' \
        toy/tokenizer.json >toy/tokenizer_config.json
    echo '{"ignored": 15}' >toy/added_tokens.json
    assert_equal "$(show "$ids" <<<'"a"')" '[true,[0,8]]'
    echo '{"added_tokens_decoder": {"100": {"content": "<y>", "lstrip": true}, "15": {"content": "<x>"}},
        "additional_special_tokens": ["<z>"]}' >toy/tokenizer_config.json
    assert_equal "$(show "$ids" <<<'"a <y><x><z>"')" '[false,[0,8,16,15,17]]'
    echo '{"eos_token": "<y>"}' >toy/tokenizer_config.json
    echo '{"<y>": 16, "<x>": 15}' >toy/added_tokens.json
    assert_equal "$(show .prompt_ids <<<'"a<y><x>"')" '[0,8,16,15]'
    assert_equal "$(show .text --decode <<<'{"token_ids": [15, 16]}')" '"<x>"'
    echo '{"<y>": "last"}' >toy/added_tokens.json
    run -65 align-tokenize -p a
    assert_contains "$output" added_tokens.json
}

@test "what cannot be scored is an error, never 0" {
    assert_equal "$(show .code --score <<<'{"prompt": "a ", "continuation": ""}
        {"prompt": "a", "choices": [" b", ""]}
        {"prompt": "a", "choices": []}
        {"prompt": "a", "choices": [1]}
        "a"' | tr -d '"')" \
        "empty_continuation empty_continuation bad_continuation bad_continuation no_continuation"
    assert_equal "$(show .code --score-rolling <<<$'""\n"a"')" '"empty_prompt" null'
}

@test "an empty context is BOS, else EOS" {
    local record='{"prompt": "", "continuation": "a"}' split='.code // [.context_ids, .continuations]'
    assert_equal "$(show "$split" --score --no-special-tokens <<<"$record")" '[[0],[[8]]]'
    edit_tokenizer '.post_processor = null'
    assert_equal "$(show "$split" --score <<<"$record")" '"empty_prompt"'
    echo '{"bos_token_id": 4, "eos_token_id": 5}' >toy/config.json
    assert_equal "$(show "$split" --score <<<"$record")" '[[4],[[8]]]'
    echo '{"bos_token": null, "eos_token": {"content": "</s>"}}' >toy/tokenizer_config.json
    assert_equal "$(show "$split" --score <<<"$record")" '[[1],[[8]]]'
    echo '{"bos_token": "<s>"}' >toy/special_tokens_map.json
    assert_equal "$(show "$split" --score <<<"$record")" '[[0],[[8]]]'
}

@test "requests score as their records do, whether or not they were made with --score" {
    printf '%s\n' '{"prompt": "a ", "choices": ["b", "ab"]}' '{"prompt": "", "continuation": "a"}' \
        '{"prompt_ids": [4], "continuation": "b"}' '{"prompt": "<s>a ", "continuation": "b"}' >in.jsonl
    local option
    for option in --quiet --no-special-tokens; do
        align-tokenize --score "$option" in.jsonl >direct.jsonl
        align-tokenize "$option" in.jsonl | align-tokenize --score | cmp - direct.jsonl
        align-tokenize --score direct.jsonl | cmp - direct.jsonl
    done
}

@test "--decode sets text, in the context of the prompt if there is one" {
    assert_equal "$(show .text --decode <<<'{"token_ids": [0, 8, 9, 999], "text": "old"}
        {"prompt_ids": [8], "token_ids": [9]}
        {"token_ids": [12, 13, 14, 11]}
        {"text": "kept"}')" '"a b" " b" "€\u0000" "kept"'
    assert_equal "$(show . --decode --keep-special-tokens <<<'{"token_ids": [0, 8], "x": 1}')" \
        '{"token_ids":[0,8],"x":1,"text":"<s> a"}'
    run -2 align-tokenize --decode <<<'{"token_ids": "a"}'
    assert_contains "$output" '"code":"bad_token_id"'
}

@test "--stats gives the counts and the distribution of lengths" {
    assert_equal "$(jq -nc '{}, (range(1; 101) | {prompt_ids: [range(.)]})' | show . --stats)" \
        '{"row_type":"stats","n_prompts":101,"n_errors":1,"n_tokens":5050,"length":{"mean":50.5,"min":1,"p50":50,"p90":90,"p99":99,"max":100}}'
}

@test "a row leaves before the next record comes" {
    mkfifo in
    align-tokenize --input-format txt in >out.jsonl 3>&- &
    exec 5>in
    echo a >&5
    wait_until test -s out.jsonl
    exec 5>&-
    wait $!
}

@test "a folder without a usable tokenizer.json is explained" {
    rm toy/tokenizer.json
    run -65 align-tokenize -p a
    assert_contains "$output" 'no tokenizer.json'
    touch toy/tokenizer.model
    run -65 align-tokenize -p a
    assert_contains "$output" 'only tokenizer.model'
    printf 'version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n' >toy/tokenizer.json
    run -65 align-tokenize -p a
    assert_contains "$output" 'Git LFS pointer'
    run -66 align-tokenize --tokenizer missing -p a
}

@test "options that contradict each other, and a missing checkpoint, are usage errors" {
    run -64 align-tokenize --score --score-rolling -p a
    run -64 align-tokenize --score --classify -p a
    run -64 align-tokenize --add-eos -p a
    run -64 align-tokenize --drop-answer --continue-final-message -p a
    run -64 align-tokenize --decode --chat -p a
    run -64 align-tokenize --keep-special-tokens -p a
    run -64 align-tokenize --template-var nothing -p a
    ALIGN_CHECKPOINT='' run -64 align-tokenize -p a
}
