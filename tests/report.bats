#!/usr/bin/env bats
# What align.mk makes of the rows: graders, differences from a baseline, and the report.
# shellcheck disable=SC2016 # jq's and make's variables

load helpers
load checkpoints
load workflows

setup() {
    set_up_make
}

# report_jq FILTER: of scores.jsonl.
report_jq() {
    jq -rs -L "$SHARE" "include \"report\"; include \"report-page\"; $1" scores.jsonl
}

# scores FILTER: writes scores.jsonl, each line the usual keys and what FILTER gives.
scores() {
    align_jq '{task: "t", fingerprint: "0123456789abcdef", items: 4, rows: 4, cut_off: 1, errors: 0,
               gates: {cache: "PASS", batch: "FAIL", reference: "PENDING"}} + ('"$1"')' >scores.jsonl
}

# has_line FILE LINE: but for the padding of tables.
has_line() {
    assert_contains "$(tr -s ' ' <"$1")" "$2"
}

@test "the report keeps names as text, spells out mixed gates and shows a failed task as 0" {
    scores '{checkpoint: "a|b\u0027`x`<i>", metrics: {acc: mean(1, 0, 0, 1)}, empty: 2, unparsed: 3},
            {checkpoint: "_c_d", errors: 4, metrics: {}}'
    report_jq markdown >report.md
    has_line report.md "| a\\|b'\\\`x\\\`\\<i\\> | 50.0% (15.0 to 85.0) | \`0123456789ab\` |\
 cache PASS, batch FAIL, reference PENDING |"
    has_line report.md '| \_c_d | 0.0% (0.0 to 49.0) |'
    has_line report.md $'| Records | Rows | Cut off | Errors | Empty | Unparsed |\n'
    has_line report.md '| t | 4 | 4 | 1 | 0 | 2 | 3 |'
    run -0 report_jq 'sections | report_page(false)'
    assert_contains "$output" '`x`&lt;i&gt;'
    [[ $output != *'<i>'* ]]

    need_command gnuplot
    report_jq gnuplot | gnuplot -d >picture.svg 2>errors
    assert_contains "$(<picture.svg)" ">a|b'\`x\`&lt;i>"
    assert_equal "$(<errors)" ''
}

@test "a checkpoint's step comes from its setting, name or path" {
    scores '{metrics: {}} + ({checkpoint: ("sft/checkpoint-500", "rl/global_step_30/actor", "step1000-tokens4B",
                                           "run/7", "org/SmolLM2-135M", "gpt2", "footstep-3")},
                             {checkpoint: "best", path: "dpo/step-20/"}, {checkpoint: "sft/final", step: 900})'
    assert_equal "$(report_jq 'grid.rows[] | select(.step) | "\(.run):\(.step)"' | xargs)" \
        'sft:500 rl:30 -tokensB:1000 run:7 dpo:20 sft:900'
}

@test "steps of a run are drawn in their order, and other checkpoints as levels" {
    scores '{checkpoint: "base", metrics: {acc: mean(0, 0, 0, 1)}},
            {checkpoint: "run/step-100", metrics: {acc: mean(1, 1, 0, 1)}},
            {checkpoint: "run/step-20", metrics: {acc: mean(1, 0, 0, 1)}}'
    assert_equal "$(report_jq gnuplot | grep '^[0-9]' | cut -d ' ' -f 1,2 | paste -sd ,)" \
        '20 25,100 25,20 50,100 75'

    need_command gnuplot
    report_jq gnuplot | gnuplot -d >picture.svg 2>errors
    assert_equal "$(grep -Eo '>(training step|t acc \(%\)|base|run)<' picture.svg | sort -u | wc -l)" 4
    assert_equal "$(<errors)" ''
}

@test "a baseline gives paired differences, a verdict and the records that flipped" {
    cat >judge.jq <<'END'
{base: {right: (.index < 2), length: 5}, same: {right: (.index < 2), length: 5},
 better: {right: (.index > 0 and .index < 11), length: (5 + .index / 2)}}[$ENV.ALIGN_RUN | split("/")[1]]
END
    makefile 'CHECKPOINTS = better same' 'BASELINE = base' 'gsm8k.grader = jq -c -f judge.jq' \
        '$(foreach name,base same better,$(eval $(name).checkpoint = a))' \
        'better.options = --temperature 1'
    make -j
    has_line results/report.md $'| better | gsm8k | | |\n| same | | | gsm8k |'
    # Bonett and Price's interval, for 9 and 1 of 12 and for no flip; Student's, of 0, 0.5 ... 5.5.
    has_line results/report.md '| right | +66.7 points (+19.0 to +95.3) | better | 12 | 9 | 1 |'
    has_line results/report.md '| right | +0.0 points (-19.8 to +19.8) | unclear | 12 | 0 | 0 |'
    has_line results/report.md '| length | +2.750 (+1.605 to +3.895) | better | 12 | 11 | 0 |'
    has_line results/report.md '| 2, 3, 4, 5, 6, 7, 8, 9, ... | 0 | [read](./better/gsm8k/flips.html) |'

    assert_equal "$(jq -c 'select(.index == 10) | [.input, .answers[], .baseline_answers[]]' \
        results/better/gsm8k/flips.jsonl)" "$(jq -sc 'map(select(.index == 10)) | [.[0].input, .[].text]' \
        results/{better,base}/gsm8k/results.jsonl)"
    assert_equal "$(grep -c '<details>' results/better/gsm8k/flips.html)" 10
    assert_contains "$(<results/report.html)" '<a href="./better/gsm8k/flips.html">'

    assert_equal "$(runs_again BASELINE=better CHECKPOINTS='same better')" ''
    has_line results/report.md '| same | gsm8k | right | -66.7 points (-95.3 to -19.0) | worse | 12 | 1 | 9 |'
    make BASELINE=
    run -1 grep -i 'difference' results/report.md results/scores.jsonl
}

# compare GRADES BASELINE-GRADES SCORE FILTER: two jq streams, and the function that sums them up.
compare() {
    align_jq "$(<"$SHARE/compare.jq") [$1] as \$a | [$2] as \$b
        | pairs(\$a; \$b) | comparison([$3(\$a[]), $3(\$b[])]) | $4"
}

@test "pairs are the records that both have, and one that failed counts as 0" {
    assert_equal "$(compare '{index: 0, errors: 1, metrics: {}}, {index: (1, 2, 3), errors: 0, metrics: {acc: true}}' \
        '{index: (0, 1), errors: 0, metrics: {acc: true}}, {index: 2, errors: 0, metrics: {acc: null}}' means \
        '[(.differences.acc | .n, .value, .gained, .lost), .flips[].index]')" '[2,-0.5,0,1,0]'
}

@test "a flipped choice shows each choice's log-probability, and a failure its code" {
    assert_equal "$(align_jq "$(<"$SHARE/compare.jq") {input: {choices: [\"x\", \"y\"]},
        rows: [{sample: 0, code: \"bad\"}, {sample: 1, logprob: -2}]} | said")" \
        '[{"error":"bad"},{"choice":"y","logprob":-2}]'
}

@test "a few records get the wide interval of Student's tables" {
    assert_equal "$(align_jq "$(<"$SHARE/compare.jq") [t95(1, 5, 6, 10, 30, 1000) * 1000 | round]")" \
        '[12706,2571,2447,2228,2042,1962]'
}

@test "a lower perplexity is better, and its difference is paired too" {
    # Two texts of 10 bytes, at 10 and 20 nats against 12 and 24: 1.5 against 1.8 nats a byte.  The
    # differences are -0.2 and -0.4, with a standard error of 0.1.
    text='{index: ., errors: 0, metrics: {nats: (. * $n), bytes: 10, words: 2, tokens: 5}}'
    assert_equal "$(compare "10 as \$n | 1, 2 | $text" "12 as \$n | 1, 2 | $text" perplexities \
        '.differences | [(.bits_per_byte | .value, .stderr | . * (2 | log) * 1e6 | round),
                         (.byte_perplexity.value - (1.5 | exp) + (1.8 | exp) | fabs < 1e-9),
                         .bits_per_byte.lower_is_better]')" '[-300000,100000,true,true]'
}

@test "a grader gets the rows of a task that has no kind, and runs again when it changes" {
    jq -nc '{prompt: "a"}, {prompt: "b"}, {nothing: 0}, {prompt: "c"}' >own.jsonl
    echo '. + {passed: (.index == 0 or .sample == 1)}' >check.jq
    makefile 'TASKS = own' 'own.options = --max-new-tokens 2 -n 2 --temperature 1' \
        "own.grader = tee -a seen | jq -c -f 'check.jq'"
    make
    assert_equal "$(jq -sc 'map(.row_type) | [unique[], length]' seen)" '["completion",6]'
    assert_equal "$(jq -c '[.errors, (.metrics | map_values(.value))]' results/scores.jsonl)" \
        '[2,{"passed":0.5,"passed pass@2":0.75}]'
    make
    assert_equal "$(wc -l <seen)" 6

    echo 'if .index == 0 then {} else {score: .sample, n_prompt_tokens} end' >check.jq
    assert_equal "$(runs_again)" ''
    assert_equal "$(jq -c '[.unparsed, (.metrics | length, (.score | .n, .value * 3))]' \
        results/scores.jsonl)" '[2,2,3,1]'
}

@test "where the template opens the thinking, an answer that never ends it is empty, also to a grader" {
    echo '{{ messages[0].content }}<think>' >thinks.jinja
    makefile 'OPTIONS += --chat --chat-template thinks.jinja --limit 3' \
        "gsm8k.grader = jq -c '{length: (.text | length)}'"
    make
    jq -se 'any(.text | length > 0)' results/a/gsm8k/results.jsonl
    assert_equal "$(jq -c '[.empty, .metrics.length.value]' results/scores.jsonl)" '[3,0]'
}

@test "a grader that fails, or leaves rows out, gives no score" {
    refuses() {
        makefile "gsm8k.grader = $2"
        run -2 make
        assert_contains "$output" "$1"
        [[ ! -e results/a/gsm8k/score.json ]]
    }
    refuses 'gsm8k.grader failed with status 3' 'exit 3'
    refuses 'wrote 1 lines for 12 rows' "echo '{\"a\": 1}'"
    refuses 'wrote no line for index 3' "jq 'select(.index != 3) | {index, a: 1}'"
    refuses 'wrote true, and no object' 'jq true'
}

@test "adapters are compared with their base, and a changed base runs them again" {
    mv a llama
    mkdir run
    cp -r "$ALIGN_SRCDIR/tests/fixtures/tuned/lora-qv" run/checkpoint-10
    cp -r "$ALIGN_SRCDIR/tests/fixtures/tuned/lora" run/checkpoint-20
    makefile 'CHECKPOINTS = run/checkpoint-10 run/checkpoint-20' 'BASELINE = llama' 'TASKS = hellaswag'
    make -j
    align-generate -q -c llama --adapter run/checkpoint-20 --device cpu --score \
        results/hellaswag.prompts.jsonl -o single.jsonl
    same_results results/run--checkpoint-20/hellaswag/results.jsonl single.jsonl
    assert_equal "$(jq -sc '[(map(.fingerprint) | unique | length), .[].baseline]' results/scores.jsonl)" \
        '[3,null,"llama","llama"]'

    flip_byte llama/model.safetensors $(($(stat -c %s llama/model.safetensors) - 2))
    assert_equal "$(runs_again BASELINE= CHECKPOINTS=run/checkpoint-10)" run--checkpoint-10/hellaswag
}
