#!/usr/bin/env bats
# Prompt files as people save them.  tests/unit/prompts.c has the finer points.
# shellcheck disable=SC2154  # bats sets $stderr

load helpers
load checkpoints

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    printf '%s\n' '{"question":"café, \"2/3\"?","id":"007"}' '{"question":"😀\nb","id":"8"}' >clean.jsonl
    tokenize clean.jsonl >expected
}

tokenize() {
    align-tokenize --tokenizer "$FIXTURES/llama" "$@"
}

# reads_as_clean FILE [OPTION...]
reads_as_clean() {
    tokenize "$@" | cmp - expected
    tokenize "${@:2}" <"$1" | cmp - expected
    dd if="$1" bs=1 status=none | tokenize "${@:2}" | cmp - expected
}

# The file is refused, and the command in the message turns it into the clean one.
converts_as_told() {
    run -65 --separate-stderr tokenize "$1"
    assert_equal "$output" ""
    assert_contains "$stderr" "$2"
    bash -c "${stderr#*convert it with: }" | tokenize | cmp - expected
}

@test "every layout and encoding gives the requests of the clean file" {
    jq -a . clean.jsonl >pretty.json
    jq -s . clean.jsonl >array.JSON
    { printf '\xef\xbb\xbf' && sed 's/$/\r\n\r/' clean.jsonl; } | head -c -4 >windows.jsonl
    iconv -f UTF-8 -t UTF-16 array.JSON >powershell.json
    iconv -f UTF-8 -t UTF-16BE clean.jsonl >unmarked.ndjson
    for file in pretty.json array.JSON windows.jsonl powershell.json; do
        reads_as_clean "$file"
    done
    reads_as_clean unmarked.ndjson --encoding utf-16be
    run -65 tokenize unmarked.ndjson
    assert_contains "$output" 'unmarked.ndjson: line 1 has a raw NUL'
    assert_contains "$output" --encoding
    run -64 tokenize --encoding klingon clean.jsonl
}

@test "a bad record is an error row in its place, and a message with its line and cause" {
    printf '%s\n' '"a"' '' $'{"prompt":"caf\xe9"}' '{"prompt":"\usepackage"}' '{"prompt":' '"b"' \
        '{"prompt":"c","x":NaN}' >mixed.jsonl
    run -2 --separate-stderr tokenize mixed.jsonl
    assert_equal "$(jq -sc 'map([.index, .code // .input])' <<<"$output")" \
        '[[0,"a"],[1,"invalid_utf8"],[2,"malformed_json"],[3,"malformed_json"],[4,"b"],[5,{"prompt":"c","x":null}]]'
    assert_contains "$stderr" "mixed.jsonl:3: byte 0xE9"
    assert_contains "$stderr" "mixed.jsonl:4: malformed JSON in column 12: bad escape"
    assert_contains "$stderr" "mixed.jsonl:5: malformed JSON: the record is cut short"
}

@test "a malformed array and an empty input are exit 65, and a missing file 66" {
    jq -s . clean.jsonl | head -n -1 >cut.json
    run -65 tokenize -o out cut.json
    [ ! -e out ]
    run -65 tokenize </dev/null
    run -66 --separate-stderr tokenize clean.jsonl absent.jsonl
    assert_equal "$output" ""
}

@test "compressed files are read, also when joined by cat, and a cut one is an error" {
    need_command gzip zstd xz bzip2
    local tool size n
    for tool in gzip zstd xz bzip2; do
        head -n 1 clean.jsonl | "$tool" >first
        tail -n 1 clean.jsonl | "$tool" | cat first - >packed
        reads_as_clean packed
        size=$(wc -c <first)
        for n in 3 10 $((size / 2)) $((size - 1)) $((size + 3)) $(($(wc -c <packed) - 1)); do
            head -c "$n" packed >cut.jsonl
            run -65 align-tokenize --records cut.jsonl
            assert_contains "$output" "cut.jsonl: the $tool archive is cut short"
        done
        "$tool" </dev/null >empty
        run -65 align-tokenize --records empty
        assert_contains "$output" "no records"
    done
}

@test "a tar archive is refused with a command that unpacks it" {
    need_command gzip tar
    tar -czf "it's packed.tgz" clean.jsonl
    converts_as_told "it's packed.tgz" "a tar archive"
}

@test "a table gives the requests of the clean file" {
    need_command gzip
    printf '\xef\xbb\xbfquestion,id\r\n"café, ""2/3""?",007\r\n"😀\nb",8\r\n' >table.csv
    reads_as_clean table.csv --input-format csv
    gzip <table.csv >TABLE.CSV.GZ
    tokenize TABLE.CSV.GZ | cmp - expected
    printf 'question\tid\r\n"café, ""2/3""?"\t007\r\n"😀\nb"\t8\r\n' | iconv -f UTF-8 -t UTF-16 >excel.txt
    reads_as_clean excel.txt --input-format tsv
}

@test "an empty or missing cell is no prompt" {
    printf '%s\n' id,prompt,question 1,,b 2,, Total >table.csv
    run -2 --separate-stderr tokenize table.csv
    assert_equal "$(jq -sc 'map(.prompt // .code), .[0].input' <<<"$output")" \
        $'["b","no_prompt","no_prompt"]\n{"id":"1","prompt":"","question":"b"}'
}

@test "--records gives plain JSON Lines without a checkpoint" {
    jq -s . clean.jsonl | align-tokenize --records | cmp - clean.jsonl
    printf 'Query;n\ncaf\xe9;01\na;b;c\n' >table.csv
    run -2 --separate-stderr align-tokenize --records --encoding latin1 table.csv
    assert_equal "$(jq -c '.code // .' <<<"$output")" $'{"Query":"café","n":"01"}\n"malformed_csv"'
    assert_contains "$stderr" "table.csv:3: the row has 3 cells"
    run -64 align-tokenize --records --chat table.csv
}

@test "a pipe and a file give the same rows for damaged JSON" {
    printf '%s\n' '{"prompt":"one' 'two"}' '{"prompt":' '{"prompt":"a"}' '{"a":1} x' '  "more"' '"b"' >torn.jsonl
    run -2 --separate-stderr align-tokenize --records torn.jsonl
    assert_equal "$(jq -sc 'map(.code? // .)' <<<"$output")" \
        '["malformed_json","malformed_json",{"prompt":"a"},"malformed_json","b"]'
    assert_equal "$(dd if=torn.jsonl status=none | align-tokenize --records)" "$output"
}
