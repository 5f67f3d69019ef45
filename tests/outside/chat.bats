#!/usr/bin/env bats
# Chat prompts against those of transformers, byte for byte.

load ../helpers

compare() {
    need_python transformers jinja2
    run "$PYTHON" "$BATS_TEST_DIRNAME/compare_chat.py" "$@"
    echo "# ${lines[-1]}" >&3
    assert_equal "$status" 0
}

@test "the templates in \$ALIGN_TEST_TEMPLATES render as in transformers" {
    [[ -d ${ALIGN_TEST_TEMPLATES:-} ]] || skip "needs a folder of .jinja files in \$ALIGN_TEST_TEMPLATES"
    compare --tokenizer "$ALIGN_SRCDIR/tests/fixtures/llama" "$ALIGN_TEST_TEMPLATES"/*.jinja
}

@test "Phi's own template renders as in transformers" {
    need_data tokenizers/phi-3-mini
    compare "$ALIGN_TEST_DATA/tokenizers/phi-3-mini"
}

@test "the templates of the checkpoints in the hub cache render as in transformers" {
    local config folders=()
    need_model HuggingFaceTB/SmolLM2-135M-Instruct
    for config in "$MODEL"/../../../models--*/snapshots/*/tokenizer_config.json; do
        if [[ -e ${config%/*}/chat_template.jinja ]] || grep -q '"chat_template"' "$config"; then
            folders+=("${config%/*}")
        fi
    done
    compare "${folders[@]}"
}

@test "pairs are cut, whole texts encoded and tokens added as in transformers" {
    need_python transformers jinja2
    need_data tokenizers/phi-3-mini
    need_model HuggingFaceTB/SmolLM2-135M-Instruct
    "$PYTHON" -B "$BATS_TEST_DIRNAME/compare_answers.py" "$ALIGN_SRCDIR/tests/fixtures/llama" "$MODEL" \
        "$ALIGN_TEST_DATA/tokenizers/phi-3-mini"
}
