#!/usr/bin/env bats
# The kinds of task.  tests/outside/graders.bats holds their prompts against the harness.
# shellcheck disable=SC2016 # jq's variables, and Markdown

load helpers
load workflows
load jq

EVALS=$ALIGN_SRCDIR/tests/fixtures/evals
CHAT=(--argjson chat true)

@test "the stop strings of few-shot prompts are not used in a chat" {
    for name in gsm8k math500 humaneval; do
        stops=$(kind $name 'options | any(test("Question:|Problem:|\ndef"))')
        gives "$stops" '[true]'
        gives "$stops" '[false]' "${CHAT[@]}"
    done
}

@test "in a chat, no metric grades the thinking" {
    grade=$(kind gsm8k '{input: {answer: "#### 42"},
        rows: [{row_type: "completion", text: "<think>#### 7\n</think>#### 42"}]} | grade.metrics')
    gives "$grade" '[{"equivalent": 1, "strict": 0, "flexible": 1}]'
    gives "$grade" '[{"equivalent": 1, "strict": 1, "flexible": 1}]' "${CHAT[@]}"
}

@test "where the template opens the thinking, only what follows its end is graded" {
    gives '{input: {answer: "42"}, rows: [{row_type: "completion", text: ("7</think>42", "It is 42")}]}
           | gsm8k_grade, graded(match_samples("own"; final_answer; "42")) | [.empty, first(.metrics[])]' \
        '[[1, 0.5], [1, 0.5]]' "${CHAT[@]}" --argjson thinks true
}

@test "in a chat, HumanEval takes the code block that has the function" {
    export=$(kind humaneval '{input: {prompt: "def helper(): pass\ndef f(n):\n"}, rows: [{text: $text}]}
        | export.completion')
    exports() {
        gives "$export" "$(jq -n --arg code "$2" '[$code]')" --arg text "$1" "${@:3}"
    }
    code=$'def f(n):\n    return n\n'
    reply=$'<think>```\ndef f(n): 0\n```</think>Run\n```sh\nls\n```\n```python\n'$code$'```\nThen\n```\nf(1)\n```'
    exports "$reply" "$reply"
    exports "$reply" "$code" "${CHAT[@]}"
    exports $'1. So:\n  ```py\n  def f(n):\n      return n\n  ```' "$code" "${CHAT[@]}"
    exports $'```python\n    return n' $'    return n\n' "${CHAT[@]}"
    exports "$code" "$code" "${CHAT[@]}"
}

@test "choices follow a plain prompt after a space, and a chat prompt without one" {
    record=$(kind choice '{query: "q", choices: ["a", "bc"], gold: 1} | record([], [.])
        | [.prompt // (.messages | map(.content)), .choices]')
    gives "$record" '[["q", [" a", " bc"]], ["q bc\n\nq", [" a", " bc"]]]'
    gives "$record" '[["q", ["a", "bc"]], [["q", "bc", "q"], ["a", "bc"]]]' "${CHAT[@]}"
}

@test "HellaSwag and ARC are read with the columns of the hub" {
    gives "$(kind hellaswag '[inputs][1] | record([]) | .prompt, .choices[1], .gold')" \
        '["Home and Garden: How to dry mint. Pick the stems. Morning is best.",
          "  Tie them up. Hang them in the shade.", 1]' "$EVALS/hellaswag.jsonl"
    gives "$(kind arc '[inputs][1] | record([]) | .prompt, .choices, .gold')" \
        '["Question: What does a bee gather? \nAnswer:", [" sand", " wool", " nectar"], 2]' "$EVALS/arc.jsonl"
}

@test "an MMLU question follows examples of its own subject" {
    gives "$(kind mmlu 'def row($subject; $question): {$subject, $question, choices: ["x", "y"], answer: "B"};
        ([row("law"; "1", "2"), row("fine_art"; "3", "4")] | pick_examples(1)) as $examples
        | row("fine_art"; "5") | record($examples) | .prompt / "\n\n", .choices, .gold')" \
        '[["The following are multiple choice questions (with answers) about fine art.",
           "3\nA. x\nB. y\nAnswer: B", "5\nA. x\nB. y\nAnswer:"], [" A", " B"], 1]'
}

@test "a record from a CSV file, all text and in other letter case, gives the same prompt" {
    for name in hellaswag arc mmlu; do
        gives "$(kind $name 'inputs | record([]) ==
            (with_entries(.key |= ascii_upcase | .value |= tostring) | record([]))')" \
            '[true, true, true]' "$EVALS/$name.jsonl"
    done
}

@test "a record whose answer is none of its choices is refused" {
    for change in 'hellaswag .label = ""' 'arc .answerKey = "F"' 'mmlu .answer = 4'; do
        name=${change%% *}
        run -5 align_jq "$(kind "$name" "input | ${change#* } | record([])")" "$EVALS/$name.jsonl"
        assert_contains "$output" 'the right answer is not one of the choices'
    done
}
