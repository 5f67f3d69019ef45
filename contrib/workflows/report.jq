# From a list of scores, as in scores.jsonl, to what the report says: `sections`, those as
# `markdown`, and a `gnuplot` script.  Everything keeps the order of the list.

include "report-plot";

def groups(key): to_entries | group_by(.value | key) | sort_by(.[0].key) | map(map(.value));

## The scores as a grid

# Wilson's interval for 0 of $n.
def none_of($n): 1.959963984540054 | (. * . / $n) as $w | {value: 0, low: 0, high: ($w / (1 + $w))};

# An estimate or null, with a share as a percentage.
def scaled($is_share):
    if . == null then .
    elif $is_share then
        {value: (.value * 100), low: (.low | if . then . * 100 else . end),
         high: (.high | if . then . * 100 else . end), $is_share}
    else {value, low, high}
    end;

# {task, metric, is_share, leads} for each metric that some checkpoint has.  The first of a task
# leads it.
def columns:
    [groups(.task)[]
     | .[0].task as $task
     | map(.metrics | to_entries[]) | groups(.key) | to_entries[]
     | {$task, metric: .value[0].key, is_share: all(.value[]; .value.is_share),
        leads: (.key == 0)}];

# {step, run} of a checkpoint, or nothing.  Names that differ only in their numbers are one run.
def training_step:
    def parts:
        capture("^(?<before>(.*[^a-z])?)(steps?|checkpoint|ckpt|iter|iteration)[-_]?(?<step>[0-9]+)"
                + "(?<after>[^/]*)(/.*)?$"; "i")
        // capture("^(?<before>(.*/)?)(?<step>[0-9]+)/?$")
        | {step: (.step | tonumber),
           run: ((.before | sub("[-_/.]*(global_)?$"; "")) + (.after // "" | gsub("[0-9]"; "")))};
    if .step then {step, run: (.checkpoint | sub("[-_/.]*[0-9]*$"; "") | sub("/[^/]*$"; ""))}
    else first(.checkpoint, .path | strings | parts)
    end;

# {columns, rows}: a row is a checkpoint, with its `scores` by task and an estimate for each column.
# Where every record failed, a metric that is a share for other checkpoints is 0.
def grid:
    columns as $columns
    | {$columns,
       rows: [groups(.checkpoint)[]
              | (map({key: .task, value: .}) | from_entries) as $scores
              | (.[0] | {name: .checkpoint, fingerprint, gates} + ([training_step][0] // {}))
                + {$scores,
                   estimates: [$columns[] as {$task, $metric, $is_share} | $scores[$task]
                               | if $is_share and .metrics == {} then none_of(.items)
                                 else .metrics[$metric]
                                 end
                               | scaled($is_share)]}]};

## Numbers as text

def fixed($places):
    (fabs * pow(10; $places) | round | tostring) as $digits
    | ($places + 1 - ($digits | length)) as $n_zeros
    | (if $n_zeros > 0 then "0" * $n_zeros + $digits else $digits end) as $padded
    | (if . < 0 and $digits != "0" then "-" else "" end)
      + $padded[:-$places] + "." + $padded[-$places:];

def figure:
    if fabs < 100 then fixed(3)
    elif fabs < 1e6 then fixed(1)
    elif fabs > 1e308 then "overflow"
    else (fabs | log10 | floor) as $power | "\(. / pow(10; $power) | fixed(2))e\($power)"
    end;

# An estimate as `number` spells its figures, with the $unit of a share.
def estimate_text(number; $unit):
    if .value == null then "n/a"
    else .is_share as $is_share
        | [.value, .low, .high | values | if $is_share then fixed(1) else figure end | number]
        | .[0] + (if $is_share then $unit else "" end)
          + if length > 2 then " (\(.[1]) to \(.[2]))" else "" end
    end;

def signed: if startswith("-") then . else "+" + . end;

## Sections: {title, rows, notes}.  The first row is the heading.  A cell is a string that needs no
## quoting, or {text} with perhaps `code`, `link` or `verdict`.

def gates_text:
    if ([.[]] | unique | length) == 1 then first(.[])
    else to_entries | map("\(.key) \(.value)") | join(", ")
    end;

def scores_section:
    {title: "Scores",
     rows: [["Checkpoint", (.columns[] | {text: "\(.task) \(.metric)"}), "Fingerprint", "Gates"],
            (.rows[] | [{text: .name}, (.estimates[] | estimate_text(.; "%")),
                        {text: .fingerprint[:12], code: true}, (.gates | gates_text)])],
     notes: ["Intervals are 95%. Gates are the three checks of align-verify, which are PENDING",
             "until it has been run on the checkpoint."]};

def counts_section:
    {title: "Answers",
     rows: [["Checkpoint", "Task", "Records", "Rows", "Cut off", "Errors", "Empty", "Unparsed"],
            (.[] | [{text: (.checkpoint, .task)},
                    (.items, .rows, .cut_off, .errors, .empty, .unparsed
                     | . // "n/a" | tostring)])],
     notes: ["Answers cut off at the length limit are graded as they stand. Error rows count as",
             "wrong; a perplexity leaves them out. An empty answer has no text outside its",
             "thinking; in an unparsed one the grader found no answer."]};

def verdict:
    (if .lower_is_better then ["worse", "better"] else ["better", "worse"] end) as [$up, $down]
    | if .low == null or .high == null then "unclear"
      elif .low > 0 then $up
      elif .high < 0 then $down
      else "unclear"
      end;

# From a grid, {name, column, score, difference, verdict} for each metric against the baseline.
def comparisons:
    .columns as $columns
    | [.rows[] | .name as $name | $columns[] as $column | .scores[$column.task]
       | select(.baseline) | .differences[$column.metric] as $difference
       | {$name, $column, score: ., $difference, verdict: ($difference | verdict)}];

def verdict_section:
    def tasks($verdict):
        map(select(.verdict == $verdict).column.task)
        | {text: (if length > 4 then "\(length) tasks" else join(", ") end), $verdict};
    {title: "Against \(.[0].score.baseline)",
     rows: [["Checkpoint", "Better on", "Worse on", "Unclear on"],
            (map(select(.column.leads)) | groups(.name)[]
             | [{text: .[0].name}, tasks("better", "worse", "unclear")])],
     notes: ["By the first metric of each task. Better or worse means that the 95% interval of the",
             "difference leaves out 0; by chance alone, it does so on one task in twenty."]};

def differences_section:
    {title: "Differences",
     rows: [["Checkpoint", "Task", "Metric", "Difference", "Verdict", "Records", "Gained", "Lost"],
            (.[] | .column.is_share as $is_share
             | [{text: (.name, .column.task, .column.metric)},
                (.difference | scaled($is_share) | estimate_text(signed; " points")),
                {text: .verdict, verdict},
                (.difference | .n, .gained, .lost | . // "" | tostring)])],
     notes: ["The checkpoint less the baseline, record by record, on the records that both have.",
             "Gained and lost count the records on which it scores higher and lower."]};

def flips_section:
    def indexes($count): (map(tostring) | join(", ")) + if $count > length then ", ..." else "" end;
    map(select(.column.leads and .difference.gained + .difference.lost > 0))
    | select(length > 0)
    | {title: "Records that flipped",
       rows: [["Checkpoint", "Task", "Gained", "Lost", "Answers"],
              (.[] | .difference as {$gained, $lost} | .score
               | [{text: (.checkpoint, .task)}, (.first_gained | indexes($gained)),
                  (.first_lost | indexes($lost)),
                  {text: "read", link: [.folder, .task, "flips.html"]}])],
       notes: ["By their index in the data, from 0."]};

def sections:
    grid as $grid
    | [$grid | comparisons | select(length > 0)] as $compared
    | [($compared[] | verdict_section), ($grid | scores_section),
       ($compared[] | differences_section, flips_section), counts_section];

## Markdown

# An underscore between letters is no markup, and stays legible.
def markdown_text: gsub("(?<c>[\\\\`*<>|&~\\[\\]]|(?<![[:alnum:]])_|_(?![[:alnum:]]))"; "\\\(.c)");

# Padded to read as plain text too.  Names recur, and gsub is slow, so each is quoted once.
def markdown_table:
    def line: "| \(join(" | ")) |";
    ([.[][] | objects | .text] | unique | map({key: ., value: markdown_text}) | from_entries)
        as $quoted
    | map(map(if type == "string" then .
              elif .code then "`\(.text)`"
              elif .link then "[\(.text)](./\(.link | map(@uri) | join("/")))"
              else $quoted[.text]
              end))
    | [range(.[0] | length) as $i | map(.[$i] | length) + [3] | max] as $widths
    | (" " * ($widths | max)) as $blanks
    | map([range(length) as $i | .[$i] | . + $blanks[:$widths[$i] - length]])
    | (.[0] | line), ($widths | map("-" * .) | line), (.[1:][] | line);

# Two tables need no titles.
def markdown:
    sections | length as $n | to_entries[]
    | (select(.key > 0) | ""),
      (.value | (select($n > 2) | "## \(.title | markdown_text)", ""),
                (.rows | markdown_table), "", .notes[]);

def gnuplot: grid | plot;
