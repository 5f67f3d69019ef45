#!/usr/bin/env bats
# align.jq.  tests/outside/graders.bats holds them against the harness.
# shellcheck disable=SC2016 # jq's variables

load helpers
load workflows
load jq

@test "few-shot prompts and conversations put the examples first" {
    gives '{q: "c"} | few_shot([{q: "a", a: "b"}], []; .q; .a), few_shot_messages([{q: "a", a: "b"}]; .q; .a)' \
        '["a b\n\nc", "c", [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"},
          {"role": "user", "content": "c"}]]'
}

@test "GSM8K takes the first marked number or the last of any, as text" {
    gives '("é 5 #### 1,200.\n#### 3", "It is $-7.", "", "#### 12345678901234567891")
           | [gsm8k_strict, gsm8k_flexible]' \
        '[["1200", "3"], [null, "-7"], [null, null], ["12345678901234567891", "12345678901234567891"]]'
    run -5 align_jq '{answer: 12345678901234567891} | text_of("answer")'
    assert_contains "$output" 'write it as a string'
}

@test "the last box is found through nested braces and after wide characters" {
    gives '("π≈ \\boxed{1} é \\boxed{\\frac{π}{2}} }", "\\boxed{1} \\boxed{cut", "$\\boxed 5$", "\\fbox{}", "")
           | last_boxed' '["\\frac{π}{2}", null, "5", "", null]'
    gives '("x = \\dfrac12", "0.5", "1/2", "\\left(\\sqrt3, 90^\\circ\\right)", "\\sqrt") | math_normal' \
        '["\\frac{1}{2}", "\\frac{1}{2}", "\\frac{1}{2}", "(\\sqrt{3},90)", "\\sqrt"]'
}

@test "acc_norm divides by the choice's own length, and ties go to the first" {
    gives '{choices: ["a", "éé"], gold: 1} | choice_record("q") as $input
           | ([-2, -3], [-1, -2], [null, -1]) | {$input, rows: map({logprob: .})} | choice_grade.metrics' \
        '[{"acc": false, "acc_norm": true}, {"acc": false, "acc_norm": false},
          {"acc": false, "acc_norm": false}]'
}

@test "pass@k is the share of subsets with a right sample, and votes ignore nulls" {
    gives 'pass_at_k(5; 2; 1, 2, 4), pass_at_k(5; 0; 5), pass_at_k(2000; 1; 1000)' '[0.4, 0.7, 1, 0, 0.5]'
    gives '([null, null, "b", "a"], ["b", "a", "a"], [null], []) | majority' '["b", "a", null, null]'
}

@test "an error row is wrong, for its sample or for all samples of its record" {
    gives 'def row($index; $sample): {$index, $sample, input: {answer: "#### 1"}};
           def said($text): {row_type: "completion", $text, finish_reason: "length"};
           means(items({row_type: "receipt", sampling: {samples: 2}},
                       row(0; 0) + {row_type: "error"}, row(0; 1) + said("#### 1"),
                       row(1; null) + {row_type: "error"}, {row_type: "summary"}) | gsm8k_grade)
           | [.items, .rows, .cut_off, .errors], (.metrics | .strict, .["strict pass@2"] | .value)' \
        '[[2, 4, 1, 3], 0.25, 0.5]'
}

# Wilson's bounds are the shares from which the observed one is 1.96 of their own errors away.
@test "means have the sample's standard error and the right kind of interval" {
    gives 'mean(range(50) < 9) | .low, .high | (0.18 - .) / (. * (1 - .) / 50 | sqrt)' \
        '[1.959964, -1.959964]'
    gives '(mean(2, 4, 9) | .value, .stderr * .stderr * 3, (.high - .value) / .stderr),
           mean(7).stderr, mean(empty)' '[5, 13, 1.959964, null, null]'
}

@test "a mean is over the records that have the metric, and those that failed" {
    gives 'def grade($metrics): {$metrics, rows: 1, errors: 0};
           means(grade({a: 1, b: 1}, {a: 0}, {a: true, b: null}, {a: false, b: true}, {})),
           means(grade({b: 1}, {a: 1}), grade({}) + {errors: 1})
           | [.metrics | .a, .b | .value, .n]' '[[0.5, 4, 1, 2], [0.5, 2, 0.5, 2]]'
}

@test "empty, unparsed and cut-off answers are counted" {
    gives 'means({input: {answer: "#### 1"},
                  rows: [(" \n", "<think>1", "Who knows?", "1" | {row_type: "completion", text: .}),
                         {row_type: "completion", text: "\\boxed{1", finish_reason: "length"}]}
                 | gsm8k_grade) | [.empty, .unparsed, .cut_off]' '[[2, 2, 1]]' --argjson chat true
}

@test "thinking is cut off, whoever opened it and whether or not it ended" {
    gives '"<think>1</think>2", "1</think>2", "[THINK]1[/THINK]2", "2<think>1", "<think>1", "2"
           | after_thinking' '["2", "2", "2", "2", "", "2"]'
    gives '"1</think>2", "1" | after_thinking' '["2", ""]' --argjson thinks true
    gives '"assistant\n<think>\n", "<think>\n\n</think>\n\n", "" | opens_thinking' '[true, false, false]'
}

@test "perplexity pools the texts, and leaves out one that failed" {
    gives 'def scored($text; $logprob): {input: $text, rows: [{$logprob, token_ids: [1, 2]}]};
           perplexities(scored("a é"; -2), scored("b\u00a0 c\n"; -8), {rows: [{row_type: "error"}]}
                        | perplexity_grade)
           | .errors, (.metrics | (.word_perplexity, .byte_perplexity, .token_perplexity | .value | log),
                                  (.bits_per_byte | .value, .stderr | . * (2 | log)))' \
        '[1, 2, 1, 2.5, 1, 0.4]'
}

@test "differences names changed and missing rows, whatever the sharding" {
    generate() {
        align-generate -q -c "$ALIGN_SRCDIR/tests/fixtures/llama" --device cpu --max-new-tokens 3 "$@"
    }
    generate -p a -p b -p c -p d -p e -o a.jsonl
    generate -p a -p b -p x -p d -p e --shard 0/2 -o b.jsonl
    assert_equal "$(align_jq '[differences(inputs) | [.index, .rows[].file]]' a.jsonl b.jsonl)" \
        '[[1,"a.jsonl"],[2,"a.jsonl","b.jsonl"],[3,"a.jsonl"]]'
    assert_equal "$(align_jq 'differences(inputs)' a.jsonl a.jsonl)" ''
}

@test "an OpenAI batch is answered line for line, and what align lacks is an error" {
    generate() {
        align-generate -c "$ALIGN_SRCDIR/tests/fixtures/llama" --device cpu --allow-errors "$@"
    }
    cat >batch.jsonl <<'END'
{"custom_id": "chat", "url": "/v1/chat/completions", "body": {"model": "m", "messages": [{"role": "user", "content": "hi"}], "chat_template_kwargs": {"a": false}, "max_completion_tokens": 3, "n": 2, "temperature": 1, "stream": false, "user": "u"}}
{"custom_id": "text", "url": "/v1/completions", "body": {"prompt": "a", "max_tokens": 4, "stop": "zz", "top_p": null}}
{"custom_id": "best", "url": "/v1/completions", "body": {"prompt": "a", "best_of": 2}}
{"custom_id": "seed", "url": "/v1/completions", "body": {"prompt": "a", "seed": 9007199254740993}}
{"custom_id": "embed", "url": "/v1/embeddings", "body": {"input": "a"}}
END
    align_jq 'inputs | from_openai_batch' batch.jsonl | generate 2>errors |
        align_jq 'items(inputs) | to_openai_batch' >answers.jsonl
    assert_contains "$(<errors)" best_of
    assert_equal "$(align_jq 'input | from_openai_batch.chat_template_kwargs' batch.jsonl)" '{"a":false}'
    assert_equal "$(jq -r '.custom_id, .error.code // .response.body.object' answers.jsonl | xargs)" \
        'chat chat.completion text text_completion best bad_params seed bad_params embed no_prompt'
    assert_equal "$(jq -c '.response.body.choices[]? | .message.content // .text' answers.jsonl)" "$({
        generate -q --bare --chat -p hi --max-new-tokens 3 -n 2 --temperature 1
        generate -q --bare -p a --max-new-tokens 4
    } | jq -c .text)"
}
