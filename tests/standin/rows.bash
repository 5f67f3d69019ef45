# shellcheck shell=bash
# Rows of the tiny checkpoints on the stand-in driver.  Loaded after helpers.

load checkpoints
load standin/standin

setup() {
    use_standin
    cd "$BATS_TEST_TMPDIR" || return
    cat >prompts.jsonl <<'END'
{"prompt": "A"}
{"prompt": "Seven sheep stood in a field of clover, and two", "params": {"temperature": 0.9, "top_p": 0.9}}
{"prompt": "Seven sheep stood in a field of clover, and one", "params": {"repetition_penalty": 1.5}}
{"prompt": "ab ab ab ab ab ab", "params": {"temperature": 2, "top_k": 7, "min_tokens": 3}}
END
}

# rows FIXTURE OPTION...: small steps leave few products to try out at start-up.
rows() {
    align-generate -q -c "$FIXTURES/$1" --bare --logprobs 2 --max-new-tokens 5 \
        --prefill-chunk 32 --n-slots 8 "${@:2}" prompts.jsonl
}

# equals_cpu FIXTURE OPTION...
equals_cpu() {
    rows "$@" --device cpu >cpu.jsonl
    rows "$@" --device cuda --numerics exact >gpu.jsonl
    [[ -s cpu.jsonl ]]
    cmp cpu.jsonl gpu.jsonl
}
