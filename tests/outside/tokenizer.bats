#!/usr/bin/env bats
# align-tokenize against the tokenizers library and lm-evaluation-harness.

load ../helpers

compare() {
    need_python tokenizers
    "$PYTHON" "$ALIGN_SRCDIR/tests/outside/compare_tokenizer.py" "$@"
}

# Awkward text, very long words and, if they are at hand, the evals, with the tokenizer in $1.
agrees_on_everything() {
    local evals=()
    if has_data evals; then
        evals=("$ALIGN_TEST_DATA"/evals/*.jsonl)
    fi
    compare texts "$1" "${evals[@]}"
    compare runs "$1"
}

agrees_for_data() {
    need_data "tokenizers/$1"
    agrees_on_everything "$ALIGN_TEST_DATA/tokenizers/$1"
}

agrees_for_model() {
    need_model "$1"
    agrees_on_everything "$MODEL"
}

@test "Mistral's ids and text are the library's" {
    agrees_for_data mistral-7b-v0.3
}

@test "Phi-3's ids and text are the library's" {
    agrees_for_data phi-3-mini
}

@test "OLMo's ids and text are the library's" {
    agrees_for_data olmo1
}

@test "OLMo 2's ids and text are the library's" {
    agrees_for_data olmo2
}

@test "GPT-2's ids and text are the library's" {
    agrees_for_model openai-community/gpt2
}

@test "SmolLM2's ids and text are the library's" {
    agrees_for_model HuggingFaceTB/SmolLM2-135M-Instruct
}

@test "Pythia's ids and text are the library's" {
    agrees_for_model EleutherAI/pythia-70m
}

@test "random pipelines of the supported parts give the library's ids and text" {
    compare pipelines 60
}

@test "characters normalize as in the library" {
    compare forms
}

@test "pairs are split as lm-evaluation-harness splits them, from records and from requests" {
    need_python lm_eval
    need_data tokenizers/mistral-7b-v0.3 tokenizers/olmo2
    compare score "$ALIGN_TEST_DATA/tokenizers/mistral-7b-v0.3"
    compare score "$ALIGN_TEST_DATA/tokenizers/olmo2"
}
