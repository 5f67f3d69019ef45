# shellcheck shell=bash
# For tests of what align-tokenize makes of conversations.  The tokenizer works on bytes, puts <s>
# first, and has </s> as its EOS and the special tokens <|im_start|> and <|im_end|>, which is 4.

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    export ALIGN_CHECKPOINT=$ALIGN_SRCDIR/tests/fixtures/llama
    set -o pipefail
}

# says ROLE TEXT: one message.
says() {
    printf '{"role":"%s","content":"%s"}' "$1" "$2"
}

# rows [OPTION...]: the rows of the records on stdin, under template.jinja if there is one.
rows() {
    local template=()
    [[ ! -e template.jinja ]] || template=(--chat-template template.jinja)
    align-tokenize --allow-errors "${template[@]}" "$@" 2>messages
}

# gives RECORD PROMPT [OPTION...]: PROMPT is the record's, or the code of its error row.
gives() {
    assert_equal "$(rows "${@:3}" <<<"$1" | jq -r '.prompt // .code')" "$2"
}
