#!/usr/bin/env bats
# The metric `equivalent`.  tests/outside/graders.bats holds it against math-verify.
# shellcheck disable=SC2016 # jq's variables, and TeX

load helpers
load workflows
load jq

ITEM='def item($answer): {input: {$answer}, rows: map({row_type: "completion", text: .})};'

@test "other spellings of a value are right, and near misses are wrong" {
    run -0 align_jq '[inputs | capture("^(?<gold>[^#].*) (?<mark>[=!])= (?<answer>.*)")]
        | length > 150, (.[] | select(equivalent(.gold; .answer) != (.mark == "=")))' \
        -R "$ALIGN_SRCDIR/tests/fixtures/answers.txt"
    assert_equal "$output" true
}

@test "the final answer is the last boxes, a marked or announced value, or the last one" {
    cat >cases <<'END'
\frac{π}{2} <- é \boxed{1}. No, wait: $\boxed{\frac{π}{2}}$ }
1, -2 <- $x = \boxed{1}$ or $x = \boxed{-2}$
3 <- \boxed{3}, \boxed{3}
\{1\} <- \fbox {\{1\}}
5 <- $\boxed 5$ of 7
1 <- \boxed{1} and then \boxed{2
null <- 7 is \boxed{\frac{1
7 <- Put it in \boxed{}. The answer is 7.
2 <- <think>\boxed{1}</think> It is 2
1,200 <- #### 1. Add\nWe get 3.\n#### 1,200\nQuestion: 4?\n#### 5
$18 <- **Final answer:** she makes $18 on 9 eggs.
7 <- The answer is 3 + 4 = 7
5 or 6 <- The answer is 5 or 6.
$10.50 <- It went from $5 to $10.50.
3 <- That leaves 10-3
-3/4 <- So x = -3/4 m^2, not m^{3}.
$2\sqrt{3}$ <- After 2 steps, $2\sqrt{3}$ is the value of $x$.
\(1\) and \(2\) <- The roots are \(1\) and \(2\).
null <- I do not know.
END
    run -0 align_jq 'inputs | split(" <- ") as [$right, $text]
        | $text | replace("\\n"; "\n") | final_answer | select(tostring != $right) | {$right, got: .}' -R cases
    assert_equal "$output" ''
}

@test "equivalent leads, and the harness's metrics keep their values beside it" {
    gives "$ITEM"'(["It is $41.00."] | item("So 41.\n#### 41") | gsm8k_grade),
                  (["\\boxed{6\\text{ or }11}"] | item("6") | math_grade) | [.gold, .answer, .metrics]' \
        '[["41", "$41.00", {"equivalent": 1, "strict": 0, "flexible": 0}],
          ["6", "6\\text{ or }11", {"equivalent": 0, "exact": 1}]]'
}

@test "spellings of one value vote together, whether it is right or wrong" {
    gives "$ITEM"'["3", "3", "1/2", "0.5", "\\frac12"] | map("\\boxed{\(.)}") | item("3", "2^{-1}")
           | math_grade.metrics | [.equivalent, .["equivalent maj@5"], .["exact maj@5"]]' \
        '[[0.4, false, false], [0.6, true, false]]'
}

# Work that grew with the square of the length, or with a number's size, would not end.
@test "long and hostile answers are graded, and wrong" {
    gives "$ITEM"'("1 " * 200000), ("$" * 200000), ("\\[" * 1000), ("\\boxed{" * 50000), ("#### " * 50000),
        ("9^{9^{9^{9}}}", "999999999!", "\\binom{10^9}{10^8}", "1e999999999", "0^{-1}", "(" * 240 + "1" + ")" * 240,
         "\\{" * 120 + "\\pm1" + "\\}" * 120, "-" * 499 + "1", "x=" * 240 + "1", "1," * 240 + "1", "1" * 5000,
         "x" + "_x" * 200, "(x=" * 120 + "1" + ")" * 120, "-(" * 120 + "5" + "%)" * 120,
         "\\begin{pmatrix}\\end{pmatrix}", "\\{\\}=\\{\\}<1", "\\frac", "\\overline{3}", "\u0000", "_^", "\\text{}"
         | "\\boxed{\(.)}")
        | [.] | item("2") | gsm8k_grade.metrics | select(any(. != 0))' '[]'
}

# An error would end the grading of the whole file.
@test "no jumble of symbols makes the grader fail" {
    gives "$ITEM"'("1 2 0 .5 x y i + - = < , ( ) ] { } \\{ \\} ^ _ ! % | : / & \\\\ \\pm \\frac \\sqrt \\infty"
         + " \\cup \\approx \\sin \\text{cm} \\begin{matrix} \\end{matrix} (1,2) x=1 10^{400} \\{\\}"
         | split(" ")) as $pieces
        | [foreach range(2400) as $_ (1; . * 48271 % 2147483647; $pieces[. % ($pieces | length)])]
        | [range(0; length; 12) as $i | .[$i:$i + 12] | [.[:4], .[4:8], .[8:] | .[:1 + $i % 5] | join(" ")]
           | .[0] as $gold | map("\\boxed{\(.)}") | item($gold) | math_grade.metrics.equivalent]
        | length, any(. > 0), any(. < 1)' '[200, true, true]'
}
