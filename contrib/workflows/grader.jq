# From the lines that a TASK.grader wrote to grades.  make-step runs this with align.jq in scope.

def answers: .rows | map(select(.row_type != "error"));

# The numbers and booleans of a line.  Of one that repeats a row, those that $row does not have.
def line_metrics($row):
    if type != "object" then error("the grader wrote \(tojson[:60]), and no object of metrics")
    else (.metrics | objects) // if has("row_type") then del(.[$row | keys[]]) else . end
        | del(.index, .sample)
        | with_entries(select(.value | type == "number" or type == "boolean"))
    end;

# The metrics of an item from its $lines: means in which an error row is 0, and pass@k of booleans.
def item_metrics($lines):
    answers as $answers
    | (.rows | length) as $n
    | ($lines | map(line_metrics($answers[0]))) as $all
    | reduce ($all | add | keys_unsorted[]) as $name ({};
        [$all[][$name] | values] as $values
        | ($values | map(if . == true then 1 else . // 0 end) | add) as $sum
        | .[$name] = $sum / ($values | length) * (($answers | length) / $n)
        | if $n > 1 and ($lines | length) == ($answers | length)
             and all($values[]; type == "boolean")
          then . + ([(10, 100 | select(. < $n)), $n
                     | {"\($name) pass@\(.)": pass_at_k($n; $sum; .)}] | add)
          else .
          end);

def grade_with($lines):
    if $lines == [] and answers != [] then error("the grader wrote no line for index \(.index)")
    else answers[0] as $row
        | graded(item_metrics($lines))
        | .unparsed = ($lines | map(select(line_metrics($row // {}) == {})) | length)
    end;

# The grades of the results in `inputs`, which hold $n_answers rows that are no errors.  The $lines
# either name their records by `index`, or follow those rows one for one.
def grades($lines; $n_answers):
    if all($lines[]; type == "object" and has("index")) then
        ($lines | group_by(.index) | map({key: "\(.[0].index)", value: .}) | from_entries)
            as $by_index
        | items(inputs) | grade_with($by_index["\(.index)"] // [])
    elif ($lines | length) == $n_answers then
        foreach items(inputs) as $item ([0, 0]; [.[1], .[1] + ($item | answers | length)];
            $lines[.[0]:.[1]] as $own | $item | grade_with($own))
    else error("the grader wrote \($lines | length) lines for \($n_answers) rows; "
               + "write one for each, or give each line the row's index")
    end;
