# A checkpoint against the baseline, on the records of one task that both have.  make-step runs this
# with align.jq in scope.  A pair is [grade, the baseline's grade].

# A grade's number for a metric, or null.  As in `means`, a record that failed has 0.
def number($name):
    if .errors > 0 and .metrics == {} then 0
    else .metrics[$name] | if . == true then 1 elif . == false then 0 else . end
    end;

def pairs($grades; $baseline):
    ($baseline | map({key: "\(.index)", value: .}) | from_entries) as $by_index
    | [$grades[] | [., $by_index["\(.index)"]] | select(.[1])];

# From pairs to those of their numbers.
def numbers_of($name): map(map(number($name)) | select(.[0] and .[1]));

## Differences, as estimates with a 95% interval

# What z95 becomes in Student's t with $df degrees of freedom: from 6 on, by Fisher's series.
def t95($df):
    [12.7062, 4.3027, 3.1824, 2.7764, 2.5706][$df - 1]
    // z95 + (2.37227 + (2.82250 + (2.55585 + 1.58953 / $df) / $df) / $df) / $df;

def t_interval($value; $stderr; $n):
    if $n < 2 then normal_interval($value; null)
    else (t95($n - 1) * $stderr) as $half
        | {$value, $stderr, low: ($value - $half), high: ($value + $half)}
    end
    + {$n};

# From a list of [x, y, the baseline's x, its y], the difference in f(sum of x / sum of y), with the
# delta method's error.  A mean is the case in which every y is 1, and f is the identity.
def ratio_difference(f; slope):
    length as $n
    | [range(4) as $i | map(.[$i]) | add] as [$x, $y, $base_x, $base_y]
    | [$x / $y, $base_x / $base_y] as [$r, $base_r]
    | [($r | slope) / $y, ($base_r | slope) / $base_y] as [$weight, $base_weight]
    | map($weight * (.[0] - $r * .[1]) - $base_weight * (.[2] - $base_r * .[3]))
    | (map(. * .) | add) as $sum
    | t_interval(($r | f) - ($base_r | f); $sum * $n / ([$n - 1, 1] | max) | sqrt; $n);

# Bonett and Price's interval for paired answers that are right or wrong.  It adds one flip each
# way, and so has a width when nothing flipped.
def flip_interval:
    (.n + 2) as $n | [(.gained + 1) / $n, (.lost + 1) / $n] as [$up, $down]
    | normal_interval($up - $down; ($up + $down - ($up - $down) * ($up - $down)) / $n | sqrt)
    | {low: ([.low, -1] | max), high: ([.high, 1] | min)};

def mean_difference:
    all(.[][]; . == 0 or . == 1) as $is_binary
    | (map([.[0], 1, .[1], 1]) | ratio_difference(.; 1))
      + {gained: (map(select(.[0] > .[1])) | length), lost: (map(select(.[0] < .[1])) | length)}
    | if $is_binary then . + flip_interval else . end;

# The metrics of `perplexities`, over the texts that neither checkpoint failed.
def perplexity_differences:
    def per($unit): map(map(.metrics | .nats, .[$unit]));
    map(select(all(.[]; .metrics.nats))) | select(length > 0)
    | {word_perplexity: (per("words") | ratio_difference(exp; exp)),
       byte_perplexity: (per("bytes") | ratio_difference(exp; exp)),
       bits_per_byte: (per("bytes") | ratio_difference(. / (2 | log); 1 / (2 | log))),
       token_perplexity: (per("tokens") | ratio_difference(exp; exp))}
    | map_values(. + {lower_is_better: true});

# The metrics of a score, or of the baseline's where every record failed.
def metric_names($scores): first($scores[].metrics | keys_unsorted | select(. != [])) // [];

# From pairs, the difference in each metric of the two $scores.  One that a kind's own `score` makes
# up from the grades has no interval.
def paired_differences($scores):
    . as $pairs
    | [select($scores[0].metrics.bits_per_byte) | perplexity_differences][0] as $perplexities
    | [metric_names($scores)[] as $name
       | {($name): (if any($pairs[][]; .metrics | has($name))
                    then $pairs | numbers_of($name) | select(length > 0) | mean_difference
                    else $perplexities[$name]
                         // ($scores | map(.metrics[$name].value) | select(.[0] and .[1])
                             | normal_interval(.[0] - .[1]; null))
                    end)}]
    | add // {};

## Flips

# From pairs, the records whose number for the metric differs.
def flips($metric):
    select(any(.[][]; .metrics | has($metric)))[]
    | map(number($metric)) as [$value, $baseline]
    | select($value and $baseline and $value != $baseline)
    | {index: .[0].index, $metric, $value, $baseline};

def comparison($scores):
    [metric_names($scores)[0] as $lead | select($lead) | flips($lead)] as $flips
    | {differences: paired_differences($scores), $flips};

# What an item says: each sample's text, or each choice with its log-probability.
def said:
    (.input | (objects | .choices | arrays) // []) as $choices
    | [.rows[] | .text // (.code | values | {error: .})
                 // ({choice: $choices[.sample], logprob, logits} | map_values(values))];

# The $flips with their records and both sides' answers, from the results of the checkpoint and then
# the baseline in `inputs`.
def with_answers($flips):
    ($flips | map({key: "\(.index)", value: true}) | from_entries) as $is_flip
    | [items(inputs) | select($is_flip["\(.index)"]) | {index, input, answers: said}]
    | [$flips, group_by(.index)] | transpose[]
    | .[0] + {input: .[1][0].input, answers: .[1][0].answers, baseline_answers: .[1][1].answers};
