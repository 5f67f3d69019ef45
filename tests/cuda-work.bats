#!/usr/bin/env bats
# What a step costs a GPU, counted on the stand-in driver: bytes of keys and values, and launches.

load helpers
load standin/rows

# long_prompts LENGTH...: each is LENGTH ids of one sequence, and then an id of its own.
long_prompts() {
    jq -nc '$ARGS.positional | to_entries[]
        | {prompt_ids: ([range(.value) | (. * 7 + (. / 9 | floor)) % 200 + 3] + [.key + 3])}' \
        --jsonargs "$@" >prompts.jsonl
}

# last_step OPTION...: leaves the rows in rows.jsonl, and prints the last step's kernels, each with
# the bytes that it read.
last_step() {
    rm -f calls
    STANDIN_TRACE=calls rows "$@" --device cuda --ignore-eos >rows.jsonl
    tac calls | sed '/^prepare$/q' | tac |
        awk '/^blas_/ { print $1, 0 } $1 == "read" { print last, $2 } { last = $1 }'
}

attention_bytes() {
    awk '/^(attend|(block_)?flash_[0-9])/ { n += $2 } END { print n + 0 }'
}

@test "16 samples read their prompt's keys and values once, with the same bits" {
    local options=(llama --max-new-tokens 3 --temperature 1 --n-slots 16 --prefill-chunk 64)
    local numerics alone together
    long_prompts 1099
    for numerics in tensor block exact; do
        alone=$(last_step "${options[@]}" --numerics $numerics | attention_bytes)
        together=$(last_step "${options[@]}" --numerics $numerics -n 16 | attention_bytes)
        echo "$numerics: $together bytes, and $alone for one sample"
        grep -qx cuGraphLaunch calls
        # 2 layers of one KV head: 1,102 keys and as many values, of 32 bytes or more.
        ((alone >= 2 * 1102 * 2 * 32 && together > alone && 3 * together < 16 * alone))
        rows "${options[@]}" --device cuda --numerics $numerics --ignore-eos -n 16 --n-slots 1 |
            cmp - rows.jsonl
    done
    rows "${options[@]}" --device cpu --ignore-eos -n 16 | cmp - rows.jsonl
}

@test "prefixes within prefixes keep their bits, under windows and with drafts" {
    local family
    long_prompts 515 270 515 258
    for family in mistral families/gpt_oss; do
        set -- "$family" -n 2 --temperature 0.2 --max-seq-len 530 --draft ngram
        equals_cpu "$@"
        rows "$@" --device cuda >together.jsonl
        rows "$@" --device cuda --n-slots 1 | cmp - together.jsonl
    done
}

# launches OPTION...: of one layer in a step of decoding.  The fixtures have two layers, and six
# launches lie outside them: prepare, embed, gather, the last norm, the head and pick.
launches() {
    last_step "$@" --max-new-tokens 2 >step
    cut -d ' ' -f 1 step | xargs >&2
    awk 'END { print (NR - 6) / 2 }' step
}

# The half is the first layer's norm, which has no product before it.
@test "a layer of decoding takes 5 launches for a few sequences, and 7 for more" {
    local family options
    echo '"A"' >prompts.jsonl
    for family in llama qwen3; do
        for options in '--numerics tensor' '--numerics exact' '--numerics block' '--quantize int8'; do
            # shellcheck disable=SC2086
            assert_equal "$(launches $family $options) $(launches $family $options -n 32 --n-slots 32)" '5.5 7'
        done
    done
}

@test "a layer whose products cuBLASLt runs takes 9 launches" {
    echo '"A"' >prompts.jsonl
    assert_equal "$(STANDIN_BLAS=descending launches qwen3)" 9
}

@test "the receipt and the banner say when cuBLASLt's baseline is used, and the job stays the same" {
    local options=(-c "$FIXTURES/llama" --device cuda --max-new-tokens 1 --prefill-chunk 16 --n-slots 2 -p A)
    align-generate "${options[@]}" >fast.jsonl 2>banner
    run -1 grep fallback fast.jsonl banner
    STANDIN_BLAS=descending align-generate "${options[@]}" >slow.jsonl 2>banner
    head -n 1 slow.jsonl | jq -r .backend.fallback | grep -E 'baseline for ([1-9][0-9]*) of \1 sizes'
    assert_contains "$(<banner)" "fallback=cuBLASLt's baseline"
    assert_equal "$(head -n 1 slow.jsonl | jq .job)" "$(head -n 1 fast.jsonl | jq .job)"
    align-merge slow.jsonl | cmp - slow.jsonl
}
