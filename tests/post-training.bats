#!/usr/bin/env bats
# The recipes of align-post-training(7), as they stand in the page.
# shellcheck disable=SC2016 # jq's variables

load helpers
load workflows
load checkpoints

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    export share=${SHARE:?} BASE=llama ADAPTER=run/checkpoint-10 RM=reward CUDA_VISIBLE_DEVICES=
    mkdir run evals
    ln -s "$FIXTURES/llama" "$FIXTURES/tuned/reward" .
    cp -R "$FIXTURES/tuned/lora" run/checkpoint-10
    chmod -R u+w run
    jq -nc 'range(5) | {prompt: [{role: "user", content: "Say \(.)"}],
        chosen: [{role: "assistant", content: "yes \(. * 37)"}],
        rejected: [{role: "assistant", content: ("no" * (. + 1))}]}' >pairs.jsonl
    jq -nc 'range(2) | {question: "What is \(.) + 3?", answer: "#### \(. + 3)", max_tokens: 12}' |
        tee prompts.jsonl >evals/gsm8k.jsonl
}

# recipe TITLE: runs the displays under that heading.
recipe() {
    sed -n "/^\.Ss $1\$/,/^\.S[sh]/ { /^\.Bd/,/^\.Ed/ { /^\./d; s/\\\\e/\\\\/g; p } }" \
        "$ALIGN_SRCDIR/man/align-post-training.7" >recipe.sh
    [[ -s recipe.sh ]] && bash -e -o pipefail recipe.sh 2>errors
}

# by_pair CHECKPOINT OPTION FILTER: [chosen, rejected] for each pair, from separate conversations.
by_pair() {
    jq -c '{messages: (.prompt + (.chosen, .rejected))}' pairs.jsonl |
        align-generate -q --bare -c "$1" "$2" |
        jq -sc "map($3)"' | [range(0; length; 2) as $i | .[$i:$i + 2]]'
}

@test "adapters are compared with their base, and a new one is all that runs again" {
    cp "$ALIGN_SRCDIR/tests/fixtures/evals/arc.jsonl" evals
    export MAKEFLAGS='gsm8k.shots=0 gsm8k.options=--max-new-tokens=4'
    recipe 'Compare adapters'
    cp -R "$FIXTURES/tuned/lora-qv" run/checkpoint-9
    recipe 'Compare adapters'
    assert_equal "$(awk '$1 == "generate" { print $2 }' errors | sort | xargs)" \
        'results/run--checkpoint-9/arc results/run--checkpoint-9/gsm8k'
    assert_equal "$(jq -sc 'map(select(.task == "arc")) | map(.checkpoint), (map(.fingerprint) | unique | length),
        (map(.errors) | add)' results/scores.jsonl | xargs)" '[llama,run/checkpoint-9,run/checkpoint-10] 3 0'
    assert_contains "$(<results/report.html)" run/checkpoint-9
}

@test "reward accuracy is the share of pairs whose chosen answer gets more" {
    recipe 'Reward accuracy' >out
    assert_equal "$(jq -c '[.value, .n]' out)" \
        "$(by_pair reward --classify '.logits[0]' | jq -c '[(map(select(.[0] > .[1])) | length) / 5, 5]')"
}

@test "DPO margins follow from the four scores of a pair, and are 0 for the base itself" {
    recipe 'DPO margins' >out
    jq -e --argjson policy "$(by_pair "$ADAPTER" --score .logprob)" \
        --argjson base "$(by_pair "$BASE" --score .logprob)" '
        [range(5) | ($policy[.][0] - $base[.][0] - $policy[.][1] + $base[.][1]) / 10] as $margins
        | [.margin.value - ($margins | add / 5),
           .accuracy.value - ($margins | map(select(. > 0)) | length / 5),
           .loss.value + ($margins | map(1 / (1 + (-. | exp)) | log) | add / 5)]
        | all(fabs < 1e-9) and all($margins[]; . != 0)' out
    ADAPTER=$BASE recipe 'DPO margins' | jq -e '.margin | .value == 0 and .stderr == 0'
}

@test "best-of-n keeps the sample that the reward model likes best" {
    recipe 'Best-of-n' >out
    jq -c 'select(.text) | {question: .input.question, completion: .text} | .messages =
        [{role: "user", content: .question}, {role: "assistant", content: .completion}] | del(.completion)' \
        samples.jsonl | align-generate -q --bare -c reward --classify >all.jsonl
    assert_equal "$(jq -c '[.question, .completion, .reward]' out)" \
        "$(jq -sc '.[:8], .[8:] | max_by(.logits) | [.input.messages[].content, .logits[0]]' all.jsonl)"
}

@test "rollouts have the log-probabilities that they were drawn with, and their advantages" {
    recipe Rollouts >out

    # Make one of the answers the right one.
    answer=$(align_jq '[inputs | select(.index == 0).text | final_answer | values][0]' rollouts.jsonl)
    jq -c --argjson answer "$answer" '.answer = "#### " + $answer' prompts.jsonl >evals/gsm8k.jsonl
    rm rollouts.jsonl
    recipe Rollouts >out
    jq -es '.[:8] | any(.reward == 1 and .advantage > 0) and any(.advantage < 0)
        and (map(.advantage) | add | fabs) < 1e-9' out

    jq -c '{prompt_ids, continuation_ids: .token_ids}' out |
        align-generate -q --bare -c "$ADAPTER" --score >raw.jsonl
    jq -es --slurpfile raw raw.jsonl 'length == 16 and map(.token_ids) == ($raw | map(.token_ids))
        and ([.[].logprobs[]] | add) > ([$raw[].logprobs[]] | add)' out
}
