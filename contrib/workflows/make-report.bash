# shellcheck shell=bash
# The steps of make-step that compare checkpoints, and write the report.
# shellcheck disable=SC2016,SC2154 # jq's variables, and make-step's

# report_jq FILTER JQ-ARGUMENT...
report_jq() {
    jq -rs -L "$share" "include \"report\"; include \"report-page\"; $1" "${@:2}"
}

## Against the baseline

# NAME
step_baseline_key() {
    update "$target" echo "$1"
}

# BASELINE-RUN NAME BASELINE-NAME TASK
step_compare() {
    local comparison

    announce compare "$target"
    comparison=$(module_jq "$share/compare.jq" 'pairs($ours; $theirs) | comparison([inputs])' \
        --slurpfile ours "$folder/grades.jsonl" --slurpfile theirs "$1/grades.jsonl" \
        "$folder/score.json" "$1/score.json")
    write "$folder/flips.jsonl" module_jq "$share/compare.jq" 'with_answers($comparison[0].flips)' \
        --slurpfile comparison <(echo "$comparison") "$folder/results.jsonl" "$1/results.jsonl"
    write "$folder/flips.html" report_jq 'flips_page($name; $baseline; $task)' --arg name "$2" \
        --arg baseline "$3" --arg task "$4" "$folder/flips.jsonl"
    write "$target" jq -c --arg baseline "$3" '{$baseline, differences,
        first_gained: [.flips[] | select(.value > .baseline).index][:8],
        first_lost: [.flips[] | select(.value < .baseline).index][:8]}' <<<"$comparison"
}

## The report

# BASELINE TASKS CHECKPOINT...: by their folders' names.  Prints the files in the order in which
# label_scores reads them.
score_files() {
    local tasks task name

    read -ra tasks <<<"$2"
    for name in "${@:3}"; do
        for task in "${tasks[@]}"; do
            echo "$target/$name/fingerprint.json"
            echo "$target/$name/$task/score.json"
            [[ -z $1 || $name == "$1" ]] || echo "$target/$name/$task/differences.json"
        done
    done
}

# Gates come from the fingerprints, not the receipts, so a later align-verify shows without a rerun.
label_scores() {
    score_files "$@" | xargs -d '\n' cat -- | jq -nc --arg baseline "$1" --arg tasks "$2" \
        --arg folders "${*:3}" '
        ($folders / " ")[] as $folder | ($tasks / " ")[] as $task
        | input as $row | input as $score
        | {checkpoint: $row.name, $task} + ($row | {fingerprint, gates}) + $score
          + ($row | {$folder, path} + ({step} | select(.step) // {}))
          + if $baseline == "" or $baseline == $folder then {} else input end'
}

draw() {
    local script

    script=$(report_jq gnuplot "$target/scores.jsonl")
    if [[ -n $script ]] && command -v gnuplot >/dev/null; then
        update "$target/report.svg" gnuplot -d <<<"$script"
    else
        rm -f "$target/report.svg"
    fi
}

page() {
    local has_picture=false

    [[ ! -f $target/report.svg ]] || has_picture=true
    report_jq "sections | report_page($has_picture)" "$target/scores.jsonl"
}

# CHECKPOINT...: ls and patterns would pass over the folder of a name such as ../x.
link_hidden_folders() {
    local name

    for name; do
        [[ $name != .* || -L $target/_$name ]] || ln -s "$name" "$target/_$name"
    done
}

check_errors() {
    local failed

    failed=$(jq -r 'select(.errors > 0 and .errors == .rows) | "\(.checkpoint) on \(.task)"' \
        "$target/scores.jsonl")
    [[ -z $failed ]] || fail 65 "every record failed for ${failed//$'\n'/, }; \
the error rows in results.jsonl of each say why"
}

# BASELINE TASKS CHECKPOINT...
step_report() {
    local before=

    [[ ! -f $target/report.md ]] || before=$(<"$target/report.md")
    link_hidden_folders "${@:3}"
    update "$target/scores.jsonl" label_scores "$@"
    update "$target/report.md" report_jq markdown "$target/scores.jsonl"
    [[ $(<"$target/report.md") == "$before" ]] || cat "$target/report.md"
    draw
    update "$target/report.html" page
    check_errors
}
