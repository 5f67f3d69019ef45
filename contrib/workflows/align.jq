# Prompts, graders and statistics for align's rows; see align-tasks(7).
#
#     jq -n -L PREFIX/share/align 'include "align"; means(items(inputs) | gsm8k_grade)' FILE
#
# This runs on jq 1.6, where every number is a double, `index` counts bytes but slices count
# characters, `limit(0; f)` gives one value, and a global `match` or `gsub` is quadratic.  So long
# text is cut with `split`.  A function that takes a stream keeps one item of it at a time, unless
# it says otherwise.

import "math-answer" as answer {search: "./"};
import "math-compare" as compare {search: "./"};
import "math-parse" as parse {search: "./"};
import "math-value" as value {search: "./"};

## Text

def replace($old; $new): split($old) | join($new);

def remove($parts): reduce $parts[] as $part (.; replace($part; ""));

def after_last($mark): split($mark) | last // "";

def stripped: [match("\\S(?s:.*\\S)?").string][0] // "";

def exact_number:
    if fabs < 9007199254740992 then . else error("jq has rounded \(.); write it as a string") end;

# A record's field, in any letter case.
def field_of($field):
    if has($field) then .[$field]
    else [to_entries[] | select((.key | ascii_downcase) == ($field | ascii_downcase)).value][0]
    end;

# A field's list or object, which a CSV file holds as JSON text.
def structure_of($field):
    [field_of($field) | if type == "string" then fromjson? else . end | iterables][0]
    // error("the record has no list in \"\($field)\"");

# A field as text.  Interpolation would make "null" of one that is missing.
def text_of($field):
    field_of($field)
    | if type == "string" then .
      elif type == "number" then exact_number | tostring
      else error("the record has no text in \"\($field)\"")
      end;

## Chat

# Whether the prompts go through the chat template.  align.mk passes `--argjson chat true`.
def chat: $ARGS.named.chat == true;

# Whether the template ends each prompt inside thinking.  align.mk passes `--argjson thinks true`.
def thinks: $ARGS.named.thinks == true;

# How models open and close their thinking.
def thinking_marks:
    ["<think>", "</think>"], ["<thinking>", "</thinking>"], ["<seed:think>", "</seed:think>"],
    ["[THINK]", "[/THINK]"], ["<|channel>", "<channel|>"],
    ["<|channel|>analysis", "<|channel|>final<|message|>"];

def opens_thinking: .[-40:] | stripped | [endswith(thinking_marks[0])] | any;

# A completion's text without its thinking.  Thinking that was cut off leaves nothing.
def after_thinking($is_open):
    reduce thinking_marks as [$open, $close] ({text: ., $is_open};
        (.text | split($close)) as $parts
        | if ($parts | length) > 1 then {text: $parts[-1]} else . end
        | .text |= (split($open)[0] // ""))
    | if .is_open then "" else .text end;

def after_thinking: after_thinking(thinks);

# A row's text without its thinking, which --reasoning has taken out already.
def reply_text: if has("reasoning") then .text else .text | if . then after_thinking else . end end;

# The options of a kind that generates.  $stops keep a base model from writing one more example.
# A chat model ends its turn by itself, and may mark its thinking with special tokens.
def stop_options($stops): if chat then ["--keep-special-tokens"] else [$stops[] | "--stop", .] end;

## Few-shot prompts

# Which of a list of solved examples `record` gets.
def pick_examples($shots): .[:$shots];

# The prompt for a record, after the solved $examples, laid out as lm-evaluation-harness does.
def few_shot($examples; question; answer):
    [($examples[] | question + " " + answer), question] | join("\n\n");

# The same as a conversation, for `messages`.
def few_shot_messages($examples; question; answer):
    [($examples[] | {role: "user", content: question}, {role: "assistant", content: answer}),
     {role: "user", content: question}];

## Items

def is_result:
    .row_type | . == "completion" or . == "score" or . == "classification" or . == "error";

# The rows of each record, as {index, input, rows}.  A record that failed as a whole gets its error
# row once for each sample that the receipt asks for, so that it weighs as much as the others.
def items(rows):
    def new_item($samples):
        {index, input, rows: (if .sample == null then [range($samples) as $_ | .] else [.] end)};
    foreach ((rows | select(is_result or .row_type == "receipt")), {}) as $row ({samples: 1};
        if $row.row_type == "receipt" then {samples: ($row.sampling.samples // 1), done: .open}
        elif .open != null and .open.index == $row.index then .done = null | .open.rows += [$row]
        else .samples as $samples | {$samples, done: .open, open: ($row | new_item($samples))}
        end;
        .done // empty);

def without_thinking: .rows |= map(if .text then .text = reply_text else . end);

# An item as it is graded or exported.
def replies: if chat then without_thinking else . end;

# An item's grade: what `metrics` makes of it, with counts of its rows.  An item with nothing but
# error rows has no metrics, which `means` takes for zeros.
def graded(metrics):
    def count(condition): .rows | map(select(condition)) | length;
    replies
    | count(.row_type == "error") as $errors
    | {index,
       metrics: (if $errors == (.rows | length) then {} else metrics end),
       rows: (.rows | length),
       cut_off: count(.finish_reason == "length"),
       empty: count(.text and (.text | test("\\S") | not)),
       unparsed: 0,
       $errors};

## Several samples

# The chance that $k of $n samples, $c of them right, hold a right one (Chen et al. 2021).
def pass_at_k($n; $c; $k):
    if $k > $n then error("pass@\($k) needs \($k) samples, and there are \($n)")
    elif $n - $c < $k then 1
    else 1 - reduce range($n - $c + 1; $n + 1) as $i (1; . * (1 - $k / $i))
    end;

# The commonest value of a list.  Nulls have no vote, and a tie goes to the one that came first.
def majority:
    [to_entries[] | select(.value != null)] | group_by(.value) | min_by([-length, .[0].key])
    | .[0].value;

# Metrics under $name, from a list of each sample's answer or null.  One sample is right or wrong;
# several also give pass@k and the majority vote.
def sample_metrics($name; $gold):
    def is_right: . != null and . == $gold;
    length as $n
    | (map(select(is_right)) | length) as $c
    | [{($name): ($c / $n)},
       (select($n > 1)
        | ((10, 100 | select(. < $n)), $n | {"\($name) pass@\(.)": pass_at_k($n; $c; .)}),
          {"\($name) maj@\($n)": (majority | is_right)})]
    | add;

# An item's metrics under $name, where `answer` takes a completion's text to a value or to null.
def match_samples($name; answer; $gold):
    [.rows[] | if .row_type == "completion" then [.text | answer][0] else null end]
    | sample_metrics($name; $gold);

## Answers of equal value

# What stands between a leading "{" and its partner; null if it has none.
def braced:
    explode as $codes
    | {at: 1, depth: 1}
    | until(.depth == 0 or .at == ($codes | length);
            $codes[.at] as $code
            | {at: (.at + 1),
               depth: (.depth + if $code == 123 then 1 elif $code == 125 then -1 else 0 end)})
    | if .depth == 0 then $codes[1:.at - 1] | implode else null end;

# The answer that a text arrives at, as it is written there; null if there is none.  It ignores
# `thinks`, since inside `graded` the text has lost its thinking already.
def final_answer:
    after_thinking(false) | answer::boxed(braced) // answer::stated
    | if . == "" then null else . end;

# For exact arithmetic on residues.
def math_prime: 67108859;

# An answer as {tokens, tree, value}.  What is no formula has only its tokens, and what is too long
# for an answer only its text.
def reading:
    if length > 500 then {tokens: [.]}
    else parse::tokens
        | {tokens: .} + [(parse::tree | {tree: ., value: value::of_tree(math_prime)})?][0]
    end;

# 3:4 is three quarters, but 4:30 is not 2:15.
def same_reading($gold; $answer):
    compare::same_words($gold.tokens; $answer.tokens) as $same_words
    | if $same_words != null then $same_words
      elif $gold.tokens == $answer.tokens then $gold.tokens != []
      else $gold.value and $answer.value and any($gold, $answer; .tokens | index([":"]) | not)
           and compare::same_value($gold.value; $answer.value; math_prime)
           and compare::same_units($gold.tree; $answer.tree)
      end;

# Whether two answers, in LaTeX or plain text, have the same value.
def equivalent($gold; $answer): same_reading($gold | reading; $answer | reading);

# For each of a list of answers: true if it is right, else what it votes for; null stays null.
def verdicts($gold):
    ($gold | reading) as $right
    | map(if . == null then . else reading
          | same_reading($right; .) // (.value | values | compare::ballot) // .tokens end);

# An item's grade by the metric `equivalent` and then by `metrics`, with the reference answer in
# `gold` and the first sample's in `answer`.
def graded_by_value(gold; metrics):
    def is_unparsed: .answer == null and (reply_text // "" | test("\\S"));
    .rows |= map(.answer = (reply_text | if . then final_answer else . end))
    | graded((gold as $gold | .rows | map(.answer) | verdicts($gold)
              | sample_metrics("equivalent"; true)) + metrics)
      + {unparsed: (.rows | map(select(is_unparsed)) | length),
         gold: [gold?][0], answer: .rows[0].answer};

## GSM8K, as lm-evaluation-harness defines its two filters

def gsm8k_normal: remove([",", "$"]) | after_last("#### ") | rtrimstr(".") | ascii_downcase;

def gsm8k_strict: [match("#### (-?[0-9.,]+)").captures[0].string | gsm8k_normal][0];

# The last match of -?[$0-9.,]{2,}|-?[0-9]+, found from the end.
def gsm8k_flexible:
    [match("\\A(?s:.*)((?:-|(?<![-$0-9.,]))(?:[$0-9.,]{2,}|[0-9]))").captures[0].string
     | gsm8k_normal][0];

def gsm8k_grade:
    graded_by_value(.input | text_of("answer") | after_last("#### ");
        (.input | text_of("answer") | gsm8k_normal) as $gold
        | match_samples("strict"; gsm8k_strict; $gold)
          + match_samples("flexible"; gsm8k_flexible; $gold));

## MATH

# The contents of the last \boxed{...}, "\boxed ...$" or, failing those, \fbox{...}; else null.
def last_boxed:
    [split("\\boxed", "\\fbox") | select(length > 1) | last][0] // ""
    | if startswith("{") then braced
      elif startswith(" {") then .[1:] | braced
      elif startswith(" ") then .[1:] | split("$")[0]
      else null
      end;

# Rewrites what follows each $command.
def tex_arguments($command; rewrite):
    split($command) | .[:1] + (.[1:] | map(rewrite)) | join($command);

def tex_roots:
    tex_arguments("\\sqrt";
        if . == "" then error("no radicand")
        elif startswith("{") then .
        else "{\(.[:1])}\(.[1:])"
        end);

def tex_fractions:
    (split("\\frac")[1:] | map(select(length < 2 and . != "{"))[0]) as $short
    | if $short == "" then error("no numerator")
      elif $short then .
      else tex_arguments("\\frac";
          if startswith("{") then .
          elif .[1:2] == "{" then "{\(.[:1])}\(.[1:])"
          else "{\(.[:1])}{\(.[1:2])}\(.[2:])"
          end)
      end;

def tex_slash:
    split("/") as $parts
    | if ($parts | length) != 2 then .
      elif all($parts[]; test("^(0|-?[1-9][0-9]*)$")) then "\\frac{\($parts[0])}{\($parts[1])}"
      elif all($parts[]; test("^[-+]?[0-9]+$")) then .
      else error("no ratio of integers")
      end;

# One spelling of an answer, by the rules of Hendrycks et al. that the harness's hendrycks_math
# applies.  As there, an answer that the rules cannot read stays as it is.
def math_normal:
    def without_unit: split("\\text{ ") | if length > 2 then error("two units") else .[0] // "" end;
    def without_name: split("=") as $sides
        | if ($sides | length) == 2 and ($sides[0] | length) <= 2 then $sides[1] else . end;
    [(remove(["\n", "\\!"]) | replace("\\\\"; "\\")
      | replace("tfrac"; "frac") | replace("dfrac"; "frac")
      | remove(["\\left", "\\right", "^{\\circ}", "^\\circ", "\\$"])
      | without_unit | remove(["\\%"])
      | replace(" ."; " 0.") | replace("{."; "{0.") | if startswith(".") then "0" + . else . end
      | without_name | tex_roots | remove([" "]) | tex_fractions
      | if . == "0.5" then "1/2" else . end | tex_slash)?,
     .][0];

def math_grade:
    graded_by_value(.input | text_of("answer");
        match_samples("exact"; last_boxed | values | math_normal;
                      .input | text_of("answer") | math_normal));

## Multiple choice

# The position of the first of the largest.
def argmax: to_entries | min_by([-.value, .key]).key;

# A record for --score, from one with `choices` and the position `gold`.  A space joins each choice
# to a plain prompt, and is no part of the length that acc_norm divides by.
def choice_record($prompt):
    {$prompt, choices: (.choices | map(if chat then . else " " + . end)),
     lengths: (.choices | map(length)), gold};

# The same from {query, choices, gold}, after a $description and $examples of that shape.  In a
# chat these are the system message and earlier turns, as in lm-evaluation-harness.
def choice_record($description; $examples):
    def checked:
        structure_of("choices") as $choices | (field_of("gold") | tostring) as $gold
        | {query: text_of("query"), $choices,
           gold: ([$choices | arrays | keys[] | select(tostring == $gold)][0]
                  // error("the right answer is not one of the choices"))};
    def question: .query;
    def answer: .choices[.gold];
    ($examples | map(checked)) as $examples
    | checked
    | if chat and ($description != "" or $examples != []) then
          {messages: ([{role: "system", content: $description} | select(.content != "")]
                      + few_shot_messages($examples; question; answer))}
          + (choice_record("") | del(.prompt))
      else choice_record($description + few_shot($examples; question; answer))
      end;

def choice_grade:
    graded(.input.gold as $gold
           | (.input | .lengths // (.choices | map(length))) as $lengths
           | (.rows | map(.logprob)) as $scores
           | all($scores[]; . != null) as $whole
           | {acc: ($whole and ($scores | argmax) == $gold),
              acc_norm: ($whole and $gold == ([$scores, $lengths] | transpose
                  | map(if .[1] == 0 then -infinite else .[0] / .[1] end) | argmax))});

## Statistics: each estimate is {value, stderr, low, high}, with a 95% interval

def z95: 1.959963984540054;

def normal_interval($value; $stderr):
    {$value, $stderr, low: null, high: null}
    + if $stderr then {low: ($value - z95 * $stderr), high: ($value + z95 * $stderr)} else {} end;

# Wilson's interval, which unlike the normal one has a width at 0 of $n.
def wilson_interval($p; $n):
    (z95 * z95 / $n) as $w
    | (z95 * ($p * (1 - $p) / $n + $w / (4 * $n) | sqrt)) as $half
    | {low: (($p + $w / 2 - $half) / (1 + $w)), high: (($p + $w / 2 + $half) / (1 + $w))};

def add_value($value):
    (if $value == true then 1 else $value // 0 end) as $x
    | {n: (.n + 1), sum: (.sum + $x), squares: (.squares + $x * $x),
       is_binary: (.is_binary != false and ($x == 0 or $x == 1)),
       is_share: (.is_share != false and $x >= 0 and $x <= 1)};

# The mean of $n values: those that add_value has gathered, and zeros.
def estimate($n):
    (.sum / $n) as $mean
    | ([.squares - .sum * $mean, 0] | max) as $residual
    | normal_interval($mean; if $n > 1 then $residual / ($n - 1) / $n | sqrt else null end)
      + if .is_binary then wilson_interval($mean; $n) else {} end
      + {is_share, $n}
    | if .is_share and .low then .low |= ([., 0] | max) | .high |= ([., 1] | min) else . end;

# The estimate from a stream of numbers or booleans; null if it is empty.
def mean(values):
    reduce values as $value ({n: 0}; add_value($value))
    | if .n > 0 then estimate(.n) else null end;

def add_counts($grade):
    {items: (.items + 1), rows: (.rows + $grade.rows), cut_off: (.cut_off + $grade.cut_off),
     empty: (.empty + $grade.empty), unparsed: (.unparsed + $grade.unparsed),
     errors: (.errors + $grade.errors), metrics};

def no_counts: {items: 0, rows: 0, cut_off: 0, empty: 0, unparsed: 0, errors: 0, metrics: {}};

# The score of a stream of grades: the counts, and the mean of each metric over the items that have
# it.  An item that failed as a whole counts as 0 in every metric.
def means(grades):
    reduce grades as $grade ({score: no_counts, n_failed: 0};
        {score: (reduce ($grade.metrics | to_entries[] | select(.value != null)) as $metric
                     (.score | add_counts($grade);
                      .metrics[$metric.key] |= add_value($metric.value))),
         n_failed: (.n_failed + if $grade | .errors > 0 and .metrics == {} then 1 else 0 end)})
    | .n_failed as $n_failed | .score | .metrics |= map_values(estimate(.n + $n_failed));

## Perplexity, of rows from --score-rolling

# As many as Python's re.split(r"\s+") gives, which is what the harness counts.
def count_words:
    def is_space:
        . <= 32 and (. >= 28 or . >= 9 and . <= 13)
        or . >= 133 and (. >= 8192 and . <= 8202
                         or IN(133, 160, 5760, 8232, 8233, 8239, 8287, 12288));
    reduce (explode[] | is_space) as $space ([1, false];
        [.[0] + if $space and (.[1] | not) then 1 else 0 end, $space])
    | .[0];

def perplexity_grade:
    graded((.input | if type == "string" then . else text_of("text") end) as $text
           | {nats: (.rows | map(-.logprob) | add),
              tokens: (.rows | map(.token_ids | length) | add),
              words: ($text | count_words), bytes: ($text | utf8bytelength)});

def add_pair($x; $y):
    {n: (.n + 1), x: (.x + $x), y: (.y + $y),
     xx: (.xx + $x * $x), xy: (.xy + $x * $y), yy: (.yy + $y * $y)};

# The sum of x over the sum of y, with the delta method's error.
def ratio_estimate:
    (.x / .y) as $r
    | ([.xx - 2 * $r * .xy + $r * $r * .yy, 0] | max) as $residual
    | normal_interval($r; if .n > 1 then ($residual * .n / (.n - 1) | sqrt) / .y else null end);

# An estimate through the rising function f, whose slope is given too.
def through(f; slope):
    .value as $value
    | {value: ($value | f), stderr: (.stderr | if . then . * ($value | slope) else . end)}
      + ({low, high} | map_values(if . then f else . end));

# The score of a stream of perplexity grades.  A text that failed is counted, and left out.
def perplexities(grades):
    reduce grades as $grade (no_counts;
        reduce ($grade.metrics | select(.nats) | "words", "bytes", "tokens") as $unit
            (add_counts($grade);
             .metrics[$unit] |= add_pair($grade.metrics.nats; $grade.metrics[$unit])))
    | .metrics |= if . == {} then . else
        map_values(ratio_estimate)
        | {word_perplexity: (.words | through(exp; exp)),
           byte_perplexity: (.bytes | through(exp; exp)),
           bits_per_byte: (.bytes | through(. / (2 | log); 1 / (2 | log))),
           token_perplexity: (.tokens | through(exp; exp))}
      end;

## Two runs

# The results that differ between the two files that `rows` reads, or that one of them lacks, as
# {index, sample, rows}.  `rid` and `input` are not compared.  It holds the rest of both as text.
def differences(rows):
    [rows | select(is_result) | [.index, .sample, input_filename, (del(.rid, .input) | tojson)]]
    | group_by(.[:2])[]
    | select(length != 2 or .[0][3] != .[1][3])
    | {index: .[0][0], sample: .[0][1], rows: map({file: .[2]} + (.[3] | fromjson))};

## Other programs' formats

# What is inside each pair of Markdown's fences, without the indentation of the opening one.  The
# last may lack its end.
def code_blocks:
    split("```") as $parts
    | range(1; $parts | length; 2) as $i
    | ($parts[$i - 1] | after_last("\n") | if test("\\S") then "" else . end) as $margin
    | $parts[$i] | split("\n")[1:] | map(ltrimstr($margin)) | if last == "" then .[:-1] else . end
    | map(. + "\n") | add // empty;

# The code of a chat model's reply, to go after $prompt.  It is the last block that defines the
# prompt's function anew, else the first block, else all of the reply.
def humaneval_code($prompt):
    ([$prompt | match("(?m)^def \\w+\\("; "g").string] | last // "def ") as $head
    | [code_blocks] as $blocks
    | ($blocks | map(select(split($head) | length > 1)) | last) // $blocks[0] // .;

# An item's lines for human-eval's evaluate_functional_correctness.
def humaneval_samples:
    .input as $input | replies | .rows[] | .text // ""
    | {task_id: $input.task_id,
       completion: (if chat then humaneval_code($input.prompt // "") else . end)};

# A parameter of an OpenAI request, as {key, value}, as options.  Some names are vLLM's or
# llama.cpp's.
def openai_options:
    def option_name:
        {max_tokens: "max_new_tokens", max_completion_tokens: "max_new_tokens", n: "samples",
         stop_token_ids: "stop_token_id", thinking_token_budget: "max_reasoning_tokens",
         guided_json: "json_schema", guided_regex: "regex", guided_choice: "choice",
         repeat_last_n: "penalty_last_n", tfs_z: "tail_free"}[.]
        // .;
    def of_format:
        if . == {type: "text"} then {}
        elif . == {type: "json_object"} then {json_schema: {type: "object"}}
        else {json_schema: (select(.type? == "json_schema").json_schema.schema? | values)}
             // {response_format: .}
        end;
    .key as $key | .value
    | if $key == "stop" then {stop: ([.] | flatten)}
      elif $key == "seed" and type == "number" and fabs >= 9007199254740992
      then {seed: "rounded by jq"}
      elif $key == "response_format" then of_format
      elif $key == "reasoning_effort" then {reasoning: true}
      elif $key == "tool_choice" and (. == "auto" or . == "none") then {}
      elif . == false and ($key | IN("reasoning", "parse_tool_calls") | not) then {}
      else {($key | option_name): .}
      end;

# A line of an OpenAI batch input file as a record.  What align has no option for stays in `params`,
# so that align-generate refuses it by name, in an error row.
def from_openai_batch:
    def given($key): select(has($key)) | {($key): .[$key]};
    def conversation:
        if .reasoning_effort then .chat_template_kwargs += {reasoning_effort} else . end
        | [{messages}, given("tools", "parallel_tool_calls", "chat_template_kwargs")] | add;
    (.body // {} | with_entries(select(.value != null))) as $body
    | {custom_id, model: $body.model}
      + if .url == "/v1/chat/completions" then $body | conversation
        elif .url != "/v1/completions" then {url}
        elif ($body.prompt | type) == "array" then {prompt_ids: $body.prompt}
        else $body | {prompt}
        end
      + {params: ($body
          | reduce (del(.model, .messages, .tools, .parallel_tool_calls, .chat_template_kwargs,
                        .prompt, .user, .metadata, .store)
                    | to_entries[] | openai_options) as $options
                (if (.tools // []) == [] then {} else {parse_tool_calls: (.tool_choice != "none")} end;
                 . + $options))};

def openai_choice($is_chat):
    (.tool_calls // [])[:if .input.parallel_tool_calls == false then 1 else null end] as $calls
    | ((select(.reasoning) | {reasoning, reasoning_content: .reasoning}) // {}) as $thinking
    | ($thinking + if $calls == [] then {} else {tool_calls: $calls} end) as $parts
    | {index: .sample}
      + if $is_chat
        then {message: ({role: "assistant",
                         content: (if .text == "" and $calls != [] then null else .text end)}
                        + $parts)}
        else {text} + $parts
        end
      + {logprobs: null,
         finish_reason: (if $calls != [] and .finish_reason == "stop" then "tool_calls"
                         else .finish_reason end)};

def openai_body:
    (.input | has("messages")) as $is_chat
    | (.rows | map(.n_reasoning_tokens) | add) as $reasoning_tokens
    | {id: "align-\(.index)",
       object: (if $is_chat then "chat.completion" else "text_completion" end),
       created: 0,
       model: .input.model,
       choices: (.rows | map(openai_choice($is_chat))),
       usage: ({prompt_tokens: .rows[0].n_prompt_tokens,
                completion_tokens: (.rows | map(.n_generated_tokens) | add)}
               | .total_tokens = add
               | if $reasoning_tokens then .completion_tokens_details = {$reasoning_tokens}
                 else . end)};

# An item as a line of an OpenAI batch output file.
def to_openai_batch:
    (.rows | map(.code // empty)[0]) as $code
    | {id: "batch_req_\(.index)", custom_id: ((.input | objects | .custom_id) // null)}
      + if $code then {response: null, error: {$code, message: "align gave the error \($code)"}}
        else {response: {status_code: 200, request_id: .rows[0].request, body: openai_body},
              error: null}
        end;
