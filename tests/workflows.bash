# shellcheck shell=bash
# For the tests of contrib/workflows.

SHARE=$ALIGN_SRCDIR/contrib/workflows

# The make under test is not a child of the one that runs the tests.
unset MAKEFLAGS MFLAGS MAKELEVEL BASELINE DATA DEVICES OPTIONS RESULTS

# align_jq FILTER [JQ-ARGUMENT...]
align_jq() {
    jq -nc -L "$SHARE" "include \"align\"; $1" "${@:2}"
}

# Puts tests/watched-generate between the workflows and align-generate.
watch_generate() {
    mkdir -p bin
    ln -s "$ALIGN_SRCDIR/tests/watched-generate" bin/align-generate
    export WATCH=$PWD PATH=$PWD/bin:$PATH
    : >calls
}

# write_prompts N: prompts.jsonl, and in single.jsonl what one process makes of it under
# RUN_OPTIONS, whose stop string would not survive a lapse in quoting.
write_prompts() {
    RUN_OPTIONS=(-q -c "$ALIGN_SRCDIR/tests/fixtures/llama" --max-new-tokens 6 --temperature 1
        --stop $'it\'s {} {.} $HOME\n' prompts.jsonl)
    jq -nc --argjson n "$1" 'range($n) | {prompt: ("ab \(.) " * (. % 5 + 1))}' >prompts.jsonl
    "$ALIGN_BUILDDIR/align-generate" --device cpu "${RUN_OPTIONS[@]}" -o single.jsonl
}

# same_results A B: both streams are whole, with the same bytes between receipt and summary.
same_results() {
    [[ $(summary_of "$1" .rows_sha256) == "$(summary_of "$2" .rows_sha256)" ]] &&
        cmp <(sed '1d; $d' "$1") <(sed '1d; $d' "$2")
}

# has_rows N FILE-PATTERN: the files hold N completions or more.
has_rows() {
    (($(compgen -G "$2" | xargs -r cat | grep -c '"row_type":"completion"') >= $1))
}

## align.mk

# The checkpoint a, and data for gsm8k and hellaswag.
set_up_make() {
    cd "$BATS_TEST_TMPDIR" || return
    copy_checkpoint llama a
    watch_generate
    jq -nc 'range(12) | {question: "\(.) + 1?", answer: "Add.\n#### \(. + 1)"}' >gsm8k-test.jsonl
    head -n 5 gsm8k-test.jsonl >gsm8k-train.jsonl
    jq -nc 'range(4) | {query: "Count \(.)", choices: ["one", "two or three"], gold: (. % 2)}' \
        >hellaswag-val.jsonl
}

# makefile LINE...
makefile() {
    printf '%s\n' 'CHECKPOINTS = a' 'TASKS = gsm8k' 'DEVICES = cpu' 'OPTIONS = -q' \
        'gsm8k.options = --max-new-tokens 4' "$@" "include $SHARE/align.mk" >Makefile
}

# runs_again [MAKE-ARGUMENT...]: makes, and prints the CHECKPOINT/TASK of each shard that started.
runs_again() {
    : >calls
    make -j "$@" >made 2>&1 || cat made
    grep -e --shard calls | grep -o '[^/ ]*/[^/ ]*/requests.jsonl' | sed 's,/requests.jsonl,,' |
        sort | xargs
}
