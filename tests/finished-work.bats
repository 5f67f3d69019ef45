#!/usr/bin/env bats
# Work that align-generate has finished is never done again, and never keeps other work waiting.
# shellcheck disable=SC2154  # bats sets $stderr

load helpers
load checkpoints
load streams

JOB=(-q -c "$FIXTURES/llama" --device cpu --threads 1 --temperature 1 --ignore-eos)

teardown() {
    [[ -z ${PID-} ]] || kill -KILL "$PID"
}

generate() {
    align-generate "${JOB[@]}" "$@"
}

# long_then_short N [PADDING]: under --no-cache, the first record takes minutes.
long_then_short() {
    jq -nc --argjson n "$1" --argjson padding "${2-1}" '{prompt: "long", max_tokens: 2000},
        (range($n) | {prompt: "short \(.)", max_tokens: 1, note: ("x" * $padding)})'
}

has_lines() {
    [[ -f $1 ]] && (($(wc -l <"$1") >= $2))
}

# stop_with SIGNAL: the run $PID must die of it.
stop_with() {
    local pid=$PID status=0

    PID=
    kill "-$1" "$pid"
    wait "$pid" || status=$?
    assert_equal "$(kill -l $status)" "$1"
}

# assert_fresh FILE OPTION...: it has the rows of a run that takes nothing over.
assert_fresh() {
    cmp <(results_of "$1") <(generate --bare "${@:2}")
}

@test "rows that finish behind a long one outlast any signal" {
    long_then_short 700 >prompts.jsonl
    for signal in TERM KILL; do
        rm -f out
        align-generate "${JOB[@]}" --no-cache -o out prompts.jsonl 3>&- &
        PID=$!
        wait_until has_lines out.partial.ahead 701
        stop_with $signal
        generate --reuse out.partial -o other prompts.jsonl
        assert_equal "$(summary_of other .n_reused)" 700
        generate --resume -o out prompts.jsonl
        assert_equal "$(summary_of out '[.n_reused, .throughput.generated_tokens]')" '[700,2000]'
        assert_equal "$(echo out*)" out
        cmp <(results_of out) <(results_of other)
    done
    assert_fresh out --n-slots 1 prompts.jsonl
}

@test "megabytes of waiting rows come out in order, in a file and on a pipe" {
    for length in 400 250 300; do
        long_then_short 600 9000 | jq -c "if .prompt == \"long\" then .max_tokens = $length else . end"
    done >prompts.jsonl
    generate --n-slots 4 -o out prompts.jsonl
    assert_equal "$(echo out*)" out
    assert_fresh out --n-slots 4 prompts.jsonl
    assert_fresh out --n-slots 1 prompts.jsonl
}

@test "however often it is killed, a run keeps less than twice its output" {
    jq -nc 'range(300) | {prompt: "p \(.)", max_tokens: (if . % 40 == 7 then 150 else 2 end)}' \
        >prompts.jsonl
    generate prompts.jsonl >whole
    for n_lines in 5 40 41 42 120 121 200 201 202 203; do
        rm -f feed && mkfifo feed && exec 8<>feed
        align-generate "${JOB[@]}" --n-slots 4 --resume -o out feed 3>&- 8>&- &
        PID=$!
        head -n 280 prompts.jsonl >&8
        wait_until has_lines out.partial $n_lines
        stop_with KILL
        exec 8>&-
        (($(cat out* | wc -c) <= 2 * $(wc -c <whole)))
    done
    generate --resume -o out prompts.jsonl
    cmp <(results_of out) <(results_of whole)
    assert_equal "$(echo out*)" out
}

@test "a resume that asks for less sets the other rows aside for the next" {
    jq -nc 'range(12) | {prompt: "p \(.)", max_tokens: 3}' >prompts.jsonl
    head -n 5 prompts.jsonl >few.jsonl
    sed 's/"p /"q /' prompts.jsonl >others.jsonl
    generate -o out prompts.jsonl
    for line in '7 --limit 5 prompts.jsonl' '6 --shard 1/2 prompts.jsonl' '7 few.jsonl'; do
        read -ra words <<<"$line"
        run -0 generate --resume -o out "${words[@]:1}"
        assert_contains "$output" "${words[0]} finished rows that this run did not ask for"
        assert_equal "$(summary_of out .n_rows)" $((12 - words[0]))
        run -0 generate --resume -o out prompts.jsonl
        assert_equal "$output $(echo out*)" ' out'
        assert_equal "$(summary_of out '[.n_reused, .throughput.generated_tokens]')" '[12,0]'
    done
    for prompts in others.jsonl prompts.jsonl; do
        generate --resume -o out $prompts
    done
    assert_equal "$(summary_of out .n_reused)" 12
    assert_fresh out prompts.jsonl
}

@test "under --unordered a script gets each answer, and each error, while it waits" {
    coproc align-generate "${JOB[@]}" --bare --unordered --no-cache --max-new-tokens 2 2>/dev/null 3>&-
    PID=$COPROC_PID
    ask() {
        echo "$1" >&"${COPROC[1]}"
        read -r -t 60 row <&"${COPROC[0]}"
        assert_equal "$(jq -c '[.index, .row_type, .code]' <<<"$row")" "$2"
    }
    long_then_short 0 >&"${COPROC[1]}"
    ask '{"prompt":"a"}' '[1,"completion",null]'
    ask '{"prompt":"torn' '[2,"error","malformed_json"]'
    ask '{"prompt":"torn",' '[3,"error","malformed_json"]'
    ask '{"prompt":"b"}' '[4,"completion",null]'
    stop_with TERM
}

@test "--unordered writes the rows of an ordered run" {
    long_then_short 40 | sed s/2000/50/ >prompts.jsonl
    generate --bare --unordered -n 2 prompts.jsonl >unordered
    assert_equal "$(tail -n 1 unordered | jq .index)" 0
    cmp <(sort unordered) <(generate --bare -n 2 prompts.jsonl | sort)
}

@test "--extend generates only what is new, and gives a fresh run's rows" {
    jq -nc 'range(6) | {prompt: "word \(.)"}' >prompts.jsonl
    for line in '--logprobs 2 --echo' '--stop e --stop-token-id 7 --min-tokens 6' \
        '--repetition-penalty 1.5 --frequency-penalty 1 --draft ngram' \
        '--logprobs 9 --logprobs-mode processed --top-k 3' "-c $FIXTURES/qwen3_5_text"; do
        read -ra options <<<"$line"
        generate "${options[@]}" -n 2 --max-new-tokens 5 -o old prompts.jsonl
        generate "${options[@]}" -n 3 --max-new-tokens 30 --extend old -o new prompts.jsonl
        assert_fresh new "${options[@]}" -n 3 --max-new-tokens 30 prompts.jsonl
        assert_equal "$(jq -s 'map(.throughput.generated_tokens // 0) | add' old new)" \
            "$(jq -s 'map(.n_generated_tokens // 0) | add' new)"
        assert_equal "$(summary_of new .n_reused)" "$(grep -c '"finish_reason":"stop"' old)"
    done
}

@test "--extend follows limits in the records, and takes nothing for a changed prompt" {
    jq -nc 'range(4) | {prompt: "word \(.)", max_tokens: 4}' >prompts.jsonl
    generate -o out prompts.jsonl
    sed -i '1s/:4/:9/; 2s/:4/:2/; 3s/word/drow/' prompts.jsonl
    generate --max-seq-len 99 --extend out --resume -o out prompts.jsonl
    assert_fresh out --max-seq-len 99 prompts.jsonl
    assert_equal "$(summary_of out '[.n_reused, .throughput.generated_tokens]')" '[2,9]'
}

@test "--extend starts again where --truncate now cuts more, and refuses another job" {
    jq -nc '{prompt_ids: [range(5; 35)]}' >prompts.jsonl
    generate --truncate left --max-seq-len 40 --max-new-tokens 5 -o old prompts.jsonl
    generate --truncate left --max-seq-len 40 --max-new-tokens 20 --extend old -o new prompts.jsonl
    assert_fresh new --truncate left --max-seq-len 40 --max-new-tokens 20 prompts.jsonl
    run -65 generate --truncate left --seed 1 --extend old prompts.jsonl
    assert_contains "$output" 'old: another job (seed is 0, not 1); --extend takes'
}

@test "SIGTERM ends a run whose reader has stopped reading" {
    long_then_short 50 9000 | tail -n +2 >prompts.jsonl
    mkfifo pipe
    exec 8<>pipe
    align-generate "${JOB[@]}" prompts.jsonl >pipe 3>&- 8>&- &
    PID=$!
    read -r -t 60 _ <&8
    sleep 0.3
    stop_with TERM
}

@test "a file system without locks gets a warning, and works" {
    "$ALIGN_BUILDDIR/tests/no-locks" true || skip 'this kernel has no seccomp filters'
    run -0 "$ALIGN_BUILDDIR/tests/no-locks" align-generate "${JOB[@]}" --heavy-lock --resume -o out -p a
    assert_contains "$output" 'warning: out: its file system has no locks'
    assert_contains "$output" 'runs without the heavy-job lock'
    run -0 "$ALIGN_BUILDDIR/tests/no-locks" align-merge -o merged out
    assert_contains "$output" 'no locks'
    assert_fresh merged -p a
}
