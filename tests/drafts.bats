#!/usr/bin/env bats
# Drafts from an earlier stream and from other samples: most are accepted, and no byte changes.

load helpers
load checkpoints
load streams

generate() {
    align-generate -q --device cpu --threads 1 -c "$FIXTURES/llama" --temperature 5 --ignore-eos \
        --max-new-tokens 60 "$@"
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    jq -nc 'range(3) | {prompt: "word \(.)", params: {seed: .}}' >prompts.jsonl
    generate -o plain prompts.jsonl
}

# share_drafted OPTION...: in per cent, of a run whose rows must be those without drafts.
share_drafted() {
    generate "$@" -o drafted prompts.jsonl &&
        cmp <(results_of drafted) <(results_of plain) &&
        summary_of drafted '.throughput | 100 * .accepted_draft_tokens / .generated_tokens | floor'
}

@test "a stream drafts, though it is bare, shuffled, torn, on a pipe, or of changed records" {
    (($(share_drafted --draft ngram) < 10))
    (($(share_drafted --draft stream:plain) > 75))
    tac prompts.jsonl | generate --bare >shuffled
    echo '{"row_type":"completion","ind' >>shuffled
    (($(share_drafted --draft stream:<(cat shuffled)) > 75))
    jq -c '.note = 1' prompts.jsonl | generate >noted
    (($(share_drafted --draft stream:noted) > 75))
}

@test "it finds its place again after tokens that differ, are added or are missing" {
    jq -c '.token_ids? |= if . then .[:12] + [3] + .[13:24] + [4, 999999, 5] + .[24:36] + .[40:]
        else . end' plain >edited
    (($(share_drafted --draft stream:edited) > 60))
}

@test "the stream of another tokenizer drafts by its text" {
    generate --choice 'the quick brown fox jumps over the lazy dog' --temperature 0 -o plain prompts.jsonl
    jq -c 'if .tokenizer then .tokenizer = "other" else .token_ids = [] end' plain >other
    options=(--choice 'the quick brown fox jumps over the lazy dog' --temperature 0)
    (($(share_drafted "${options[@]}" --draft stream:other) > 25))
}

@test "samples of one prompt draft from each other" {
    generate -n 4 --temperature 0.001 --presence-penalty 99 -o plain prompts.jsonl 2>/dev/null
    (($(share_drafted -n 4 --temperature 0.001 --presence-penalty 99 --n-slots 1 --draft ngram) > 50))
}

@test "a stream that is missing, or holds no completion, is refused" {
    run -66 generate --draft stream:nowhere -p a
    run -65 generate --draft stream:prompts.jsonl -p a
    assert_contains "$output" 'prompts.jsonl: holds no completion'
    run -64 generate --draft stream: -p a
}
