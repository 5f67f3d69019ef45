# shellcheck shell=bash
# The steps of make-step that concern a task: from its data to prompts, and from rows to a score.
# shellcheck disable=SC2016,SC2154 # jq's variables, and make-step's

## The task's settings

# find_file PATTERN...: sets `found` to the files in $data_folder that match the first pattern that
# any does.  Plain JSON Lines go first; Parquet is found so that the reader can say what to do.
find_file() {
    local -r text='.@(jsonl|ndjson|json|csv|tsv|txt)?(.gz|.zst|.xz|.bz2)'
    local ending pattern IFS='' LC_COLLATE=C

    shopt -s extglob
    for ending in '.@(jsonl)' "$text" '.@(parquet)'; do
        for pattern; do
            # shellcheck disable=SC2206 # a pattern
            found=("$data_folder/$task"$pattern$ending)
            ((${#found[@]} == 0)) || break 2
        done
        shopt -s nocaseglob
    done
    shopt -u nocaseglob
}

# TASK MODULE DATA-FOLDER DATA EXAMPLES SHOTS GRADER OPTION...
read_task() {
    task=$1 module=$2 data_folder=${3/#\~\//$HOME/} data=$4 examples=$5 shots=$6 grader=$7
    other_data=()
    sort_options "${@:8}"

    # make keeps the blanks before a comment.
    data_folder=${data_folder%"${data_folder##*[![:blank:]]}"}
    if [[ -z $examples ]]; then
        find_file '-train*' '-dev*'
        examples=${found[0]:-}
    fi
    if [[ -z $data ]]; then
        find_file '' '-test*' '-val*'
        data=${found[0]:-} other_data=("${found[@]:1}")
    fi
    [[ -n $data ]] || fail 66 "$data_folder has no $task.jsonl, $task-test*.jsonl or \
$task-val*.jsonl, nor such a file in another format; set DATA or $task.data"
}

prompts_key() {
    digest "$module" "$data" ${examples:+"$examples"}
    echo "$modules shots $shots $(quoted "${of_data[@]}")"
}

options_key() {
    digest "${template[@]}"
    quoted "$@"
}

# The grader's own programs count, but no other file that it names, which it may be writing.
grades_key() {
    local word words

    digest "$module"
    echo "$modules $grader"
    read -ra words <<<"${grader//[\"\'|;]/ }"
    for word in "${words[@]}"; do
        [[ -f $word && (-x $word || $word =~ \.(py|sh|bash|jq|js|rb|pl|awk|R)$) ]] || continue
        digest "$word"
    done
}

# MODULE ...: here and below, the rest of read_task's arguments.
step_task_keys() {
    local modules

    read_task "${target##*/}" "$@"
    modules=$(digest_modules)
    update "$target.prompts.key" prompts_key
    update "$target.options.key" options_key "${@:7}"
    update "$target.grades.key" grades_key
}

# PROMPTS MODULE ...: read_task, for the task whose prompts have that path, less its ending.
read_task_of() {
    local name=${1##*/}

    read_task "${name%.*}" "${@:2}"
    chat=false thinks=false
    [[ $name != *.chat-prompts ]] || chat=true
}

# kind_jq FILTER JQ-ARGUMENT...
kind_jq() {
    module_jq "$module" "$1" --argjson chat "$chat" --argjson thinks "$thinks" "${@:2}"
}

## Prompts

records() {
    align-tokenize -q --records "${of_data[@]}" -- "$1" ||
        fail 65 "$1: cannot be read as JSON, CSV, TSV or text"
}

# Prints a list.
solved_examples() {
    local list='[]'

    [[ -n $shots ]] || shots=$(kind_jq shots)
    [[ $shots =~ ^(0|[1-9][0-9]*)$ ]] || fail 64 "$task.shots is '$shots', not a count"
    if ((shots > 0)) && [[ -n $examples ]]; then
        list=$(records "$examples" | kind_jq "[inputs] | pick_examples($shots)")
    fi
    ((shots == 0 || $(jq length <<<"$list") >= shots)) ||
        fail 65 "$task needs $shots solved examples; set $task.examples or $task.shots"
    echo "$list"
}

# A record that the kind cannot read goes on without a prompt, and so becomes an error row.
make_prompts() {
    local list

    if [[ $module == /dev/null ]]; then
        [[ ${shots:-0} == 0 ]] || fail 64 "$task.shots needs a kind, which lays out the examples"
        records "$data"
    else
        list=$(solved_examples)
        records "$data" | kind_jq 'inputs | [try record($examples[0]) catch {unreadable: .}][]' \
            --slurpfile examples <(echo "$list")
    fi
}

# MODULE ...
step_prompts() {
    read_task_of "${target%.jsonl}" "$@"
    announce prompts "$target"
    ((${#other_data[@]} == 0)) ||
        echo "$task: only $data is read, not ${other_data[*]}; set $task.data to choose" >&2
    write "${target%.jsonl}.options" kind_jq 'options | @sh' -r
    write "$target" make_prompts
    jq -nr --arg file "$data" '[inputs | objects | .unreadable | values] | group_by(.)[]
        | "\($file): \(.[0]); records like that, which count as wrong: \(length)"' "$target" >&2
}

## Grades

answers() {
    grep -Ev '^\{"row_type":"(receipt|summary|error)"' "$folder/results.jsonl" || true
}

# A grader is spared the thinking.  Other rows reach it untouched, since jq would round long ids.
grader_input() {
    if [[ $chat == true ]]; then
        answers | kind_jq 'inputs | if .text then .text |= after_thinking else . end'
    else
        answers
    fi
}

run_grader() {
    ALIGN_RUN=$folder bash -o pipefail -c "$grader" < <(grader_input) ||
        fail 65 "$folder: $task.grader failed with status $?"
}

grade_by_grader() {
    write "$folder/grader.jsonl" run_grader
    module=$share/grader.jq
    write "$folder/grades.jsonl" kind_jq 'grades($lines; $n_answers)' \
        --slurpfile lines "$folder/grader.jsonl" --argjson n_answers "$(answers | wc -l)" \
        "$folder/results.jsonl"
}

# PROMPTS MODULE ...
step_score() {
    read_task_of "$@"
    announce grade "$target"
    [[ $chat == false ]] ||
        thinks=$(kind_jq 'first(inputs | .prompt | strings) // "" | opens_thinking' \
            "$folder/requests.jsonl")

    write "$folder/samples.jsonl" kind_jq 'items(inputs) | export' "$folder/results.jsonl"
    [[ -s $folder/samples.jsonl ]] || rm "$folder/samples.jsonl"
    if [[ -n $grader ]]; then
        grade_by_grader
    else
        write "$folder/grades.jsonl" kind_jq 'items(inputs) | grade' "$folder/results.jsonl"
    fi
    write "$target" kind_jq 'score(inputs)' "$folder/grades.jsonl"
}
