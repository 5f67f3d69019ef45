#!/usr/bin/env bats
# align.jq against the labels that GSM8K's authors published, and against lm-evaluation-harness.
# shellcheck disable=SC2016 # jq's variables

load ../helpers
load ../workflows

@test "all GSM8K metrics give the authors' labels for 800 model solutions" {
    need_data evals/gsm8k-model-solutions-first200.jsonl
    run -0 align_jq 'def marked: replace("\nA: "; "\n#### ");
        [inputs | {answer: (.ground_truth | marked)} as $input | .[] | objects | .is_correct as $is
         | {$input, rows: [{row_type: "completion", text: (.solution | marked)}]}
         | gsm8k_grade.metrics | map_values((. == 1) == $is)]
        | length, (map(select(.strict)), map(select(.flexible)), map(select(.equivalent)) | length)' \
        "$ALIGN_TEST_DATA/evals/gsm8k-model-solutions-first200.jsonl"
    assert_equal "${lines[*]}" '800 800 800 800'
}

@test "graders and statistics agree with lm-evaluation-harness" {
    need_python lm_eval
    need_data evals/gsm8k-model-solutions-first200.jsonl evals/math500.jsonl \
        evals/hellaswag-val-1000.jsonl
    "$PYTHON" "$BATS_TEST_DIRNAME/compare_graders.py" "$SHARE" "$ALIGN_TEST_DATA/evals"
}

@test "equivalent agrees with math-verify on 99% of answers, and accepts no near miss" {
    need_python math_verify
    need_data evals/gsm8k-model-solutions-first200.jsonl evals/math500.jsonl
    "$PYTHON" "$BATS_TEST_DIRNAME/compare_equivalent.py" "$SHARE" "$ALIGN_TEST_DATA/evals"
}

@test "hellaswag, mmlu and arc give the harness's prompts, plain and in a chat" {
    need_python lm_eval
    "$PYTHON" "$BATS_TEST_DIRNAME/compare_prompts.py" "$SHARE" "$ALIGN_SRCDIR/tests/fixtures/evals"
}

@test "every kind reads all of its public data set" {
    need_data evals/{gsm8k-test,gsm8k-train-first64,math500,hellaswag-val-1000,humaneval}.jsonl
    tasks=(gsm8k math500 hellaswag humaneval perplexity)
    make -j 2 -f "$SHARE/align.mk" CHECKPOINTS=tiny tiny.checkpoint="$ALIGN_SRCDIR/tests/fixtures/llama" \
        TASKS="${tasks[*]}" DATA="$ALIGN_TEST_DATA/evals" DEVICES=cpu gsm8k.shots=1 \
        OPTIONS='-q --limit 2 --max-new-tokens 2' perplexity.data="$ALIGN_TEST_DATA/evals/math500.jsonl"
    assert_equal "$(jq .errors results/scores.jsonl | xargs)" '0 0 0 0 0'
    for task in "${tasks[@]}"; do
        grep -vc '^{"unreadable"' "results/$task.prompts.jsonl"
    done >counts
    assert_equal "$(xargs <counts)" '1319 500 1000 164 500'
}
